use super::super::table::COUNTERS;
use super::*;

fn names(list: &str) -> Vec<String> {
    select(list).declarations().into_iter().map(|counter| counter.name).collect()
}

/// Names, groups and the kernel's own words select counters, however they are typed.
#[test]
fn lists_are_read_as_people_type_them() {
    assert_eq!(names(" MemFree, cpu-wait,,thread.cpu_wait "), ["thread.cpu_wait", "meminfo.free"]);
    assert_eq!(names("schedstat"), ["thread.running", "thread.cpu_wait"]);
    assert_eq!(names("cpu"), ["cpu.irq_time", "cpu.softirq_time", "cpu.steal_time"]);
    assert_eq!(names("system"), names("vmstat,meminfo,pressure"));
    assert_eq!(names("default,irq,cpufreq"), names("all"));
    assert_eq!(names("default").len(), COUNTERS.len() - 2);
    assert!(names("none").is_empty());
}

/// A typo gets the word that was meant, or the groups.
#[test]
fn a_bad_list_says_what_would_do() {
    for (list, advice) in [
        ("thread,presure", "did you mean 'pressure'?"),
        ("zzz\x1b", r"'zzz\u{1b}'; the groups are all, cpu, "),
        ("none,cpu", "cannot be combined"),
        (",", "`none` turns them off"),
    ] {
        let message = list.parse::<Selection>().unwrap_err().to_string();
        assert!(message.contains(advice), "{message}");
    }
}

/// A task's own counts land on the selected counters, and an unknown one on none.
#[test]
fn task_counts_use_the_selections_ids() {
    let mut counts = TaskCounts {
        running_ns: 1,
        waiting_ns: Some(2),
        voluntary_switches: 3,
        involuntary_switches: 4,
        minor_faults: 5,
        major_faults: 6,
    };
    let values: Vec<_> = select("all").pick(&counts).map(|(_, value)| value).collect();
    assert_eq!(values, [5, 6, 1, 2, 3, 4]);
    counts.waiting_ns = None;
    assert_eq!(select("state,schedstat").pick(&counts).collect::<Vec<_>>(), [(CounterId(1), 1)]);
}

/// A thread is excluded by its tid, its name, its pool, or the long name that the kernel cut.
#[test]
fn exclusion_is_by_tid_or_name() {
    let exclude = ["42", "gc", "a-very-long-thread-name", "pool-*-io"].map(Into::into).into();
    let config = Config { exclude, ..Config::default() };
    let matches = |tid: Option<u32>, name: &str| config.excludes(tid.map(Tid), &name.into());
    assert!(matches(Some(42), "x") && matches(None, "gc") && matches(Some(1), "a-very-long-thr"));
    assert!(matches(None, "pool-12-io") && matches(None, "42"));
    assert!(!matches(None, "x") && !matches(Some(1), "gc2") && !matches(Some(1), "a-very"));
}

/// Levels pass when they change. A fall of a cumulative counter does not, unless it lasts.
#[test]
fn only_possible_changes_pass() {
    let selection = select("priority,running");
    let mut changes = Changes::new(&selection);
    let mut admitted = |name, values: &[i64]| {
        let (counter, owner) = (id_of(&selection, name), Owner::Thread(Utid(0)));
        changes.forget(owner);
        let sample = |value| Sample { ts: Timestamp(0), counter, owner, value };
        values.iter().copied().filter(|&value| changes.admit(&sample(value))).collect::<Vec<_>>()
    };
    assert_eq!(admitted("thread.priority", &[5, 5, -1, 5]), [5, -1, 5]);
    assert_eq!(admitted("thread.running", &[5, 5, 4, -1, i64::MAX, 6, 0, 6, 0, 0, 7]), [5, 6, 7]);
    assert_eq!(admitted("thread.running", &[5, 1 << 60, 6, 7, 8, 9]), [5, 1 << 60, 8, 9]);
    assert_eq!(changes.dropped(), 8);
}

/// The manual lists every counter as the table has it.
#[test]
fn the_manual_matches_the_table() {
    let manual = include_str!("../../../../docs/counters.md");
    for CounterInfo { name, unit, cumulative, description, .. } in select("all").declarations() {
        let kind = if cumulative { "total" } else { "level" };
        let row = format!("| `{name}` | {unit} | {kind} | {description} |");
        assert!(manual.contains(&row), "docs/counters.md lacks\n{row}");
    }
}
