use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;
use crate::fxt::tests::{encode, foreign};
use crate::timeline::testing::{Observed, config, stream};
use crate::timeline::{Occupant, State};

type Tables = BTreeMap<&'static str, Vec<String>>;

fn add(tables: &mut Tables, table: &Table, rows: &Rows) {
    let cells = |row| table.columns.iter().map(|it| (it.cell)(rows, row)).collect::<Vec<_>>();
    let lines = tables.entry(table.name).or_default();
    lines.extend((0..(table.len)(rows)).map(|row| format!("{:?}", cells(row))));
    // Its rows have no id, and so no order.
    if table.name == "state_sample" {
        lines.sort();
    }
}

fn load(file: &[u8]) -> Rows {
    let saved = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&saved, file).unwrap();
    Rows::of_file(saved.path()).unwrap()
}

fn assert_batches_add_up(file: &[u8], batch_rows: usize) {
    let (mut whole, mut batched, rows) = (Tables::new(), Tables::new(), load(file));
    TABLES.iter().for_each(|table| add(&mut whole, table, &rows));
    let collect = |table, rows: &Rows| {
        add(&mut batched, table, rows);
        Ok(())
    };
    Survey::with_batches_of(batch_rows, file).unwrap().stream(file, collect).unwrap();
    assert_eq!(batched, whole);
}

proptest! {
    #![proptest_config(config(40))]

    /// However small the batches, they hold the whole trace's rows, with the same ids. That includes
    /// what another program has added to the file.
    #[test]
    fn batches_add_up_to_the_whole(events in stream(), batch_rows in 1..12usize) {
        assert_batches_add_up(&encode(&events), batch_rows);
        assert_batches_add_up(&[encode(&events), foreign::sample()].concat(), batch_rows);
        assert_batches_add_up(&foreign::sample(), batch_rows);
    }

    /// Slots leave the rows in order of time, with every run and all idle time.
    #[test]
    fn rows_are_in_order_of_time(events in stream()) {
        let (rows, observed) = (load(&encode(&events)), Observed::of(&events));
        prop_assert!(rows.states.is_sorted_by_key(|row| row.ts));
        prop_assert!(rows.runs().is_sorted_by_key(|row| row.ts));
        let idle = observed.slices.iter().filter(|it| it.occupant == Occupant::Idle).count();
        let runs = observed.intervals.iter().filter(|it| it.state == State::Running).count();
        prop_assert_eq!(rows.runs().len(), idle + runs);
    }
}
