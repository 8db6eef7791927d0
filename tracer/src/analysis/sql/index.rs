//! Orders a table's rows by some of its columns.

use rustc_hash::FxHashMap;

use super::{Cell, Column, Rows};

/// Row ids in order of the columns, and then of id. `None` if the rows already lie so.
pub(super) type Order = Option<Vec<u32>>;

/// No column may hold reals.
pub(super) fn build<'a>(
    rows: &Rows,
    len: usize,
    columns: impl DoubleEndedIterator<Item = &'a Column>,
) -> Order {
    // Stable sorts, from the least significant column to the most.
    columns.rev().fold(None, |order, column| {
        let id_at = |at: usize| order.as_ref().map_or(at as u32, |ids: &Vec<u32>| ids[at]);
        if (0..len).map(|at| (column.cell)(rows, id_at(at) as usize)).is_sorted() {
            return order;
        }
        let cells = (0..len).map(|id| (column.cell)(rows, id));
        let ids = (0..len).map(id_at);
        Some(match ranks(cells.clone()) {
            Some((ranks, distinct)) => counting_sort(ids, &ranks, distinct),
            None => sort_integers(ids, cells),
        })
    })
}

/// Each cell's rank among the distinct cells, and their number. `None` for very varied integers.
fn ranks<'a>(cells: impl ExactSizeIterator<Item = Cell<'a>>) -> Option<(Vec<u32>, usize)> {
    const MOST_INTEGERS: usize = 1 << 18;
    let mut codes = Vec::with_capacity(cells.len());
    let (mut distinct, mut seen) = (Vec::new(), FxHashMap::default());
    for cell in cells {
        // Most equal texts share their address, which is quicker to hash than they are.
        let identity = match cell {
            Cell::Integer(_) if distinct.len() > MOST_INTEGERS => return None,
            Cell::Integer(value) => (value as u64, usize::MAX),
            Cell::Text(text) => (text.as_ptr() as u64, text.len()),
            Cell::Null | Cell::Real(_) => (0, 0),
        };
        codes.push(*seen.entry(identity).or_insert_with(|| {
            distinct.push((cell, distinct.len()));
            distinct.len() as u32 - 1
        }));
    }
    distinct.sort_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(std::cmp::Ordering::Equal));
    let mut rank_of_code = vec![0; distinct.len()];
    for (equals, rank) in distinct.chunk_by(|a, b| a.0 == b.0).zip(0..) {
        equals.iter().for_each(|&(_, code)| rank_of_code[code] = rank);
    }
    codes.iter_mut().for_each(|code| *code = rank_of_code[*code as usize]);
    Some((codes, distinct.len()))
}

fn counting_sort(ids: impl Iterator<Item = u32>, ranks: &[u32], distinct: usize) -> Vec<u32> {
    let mut places = vec![0; distinct];
    ranks.iter().for_each(|&rank| places[rank as usize] += 1);
    places.iter_mut().fold(0, |before, place| before + std::mem::replace(place, before));
    let mut sorted = vec![0; ranks.len()];
    for id in ids {
        let place = &mut places[ranks[id as usize] as usize];
        sorted[*place] = id;
        *place += 1;
    }
    sorted
}

fn sort_integers<'a>(
    ids: impl Iterator<Item = u32>,
    cells: impl Iterator<Item = Cell<'a>>,
) -> Vec<u32> {
    let integer = |cell| if let Cell::Integer(value) = cell { Some(value) } else { None };
    let keys: Vec<_> = cells.map(integer).collect();
    let mut sorted: Vec<_> = ids.collect();
    sorted.sort_by_cached_key(|&id| keys[id as usize]);
    sorted
}
