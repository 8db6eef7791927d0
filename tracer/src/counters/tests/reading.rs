use procfs::FromRead;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;

use super::super::table::{COUNTERS, Source};
use super::*;

/// Each kernel gives every counter, except iowait without schedstats, which is noted once.
#[test]
fn every_kernel_gives_every_counter() {
    for kernel in KERNELS {
        let tree = Tree::of(kernel);
        let notices = tree.read("default,irq").notices;
        let expected = "The kernel does not provide thread.iowait_time, thread.iowait_count (";
        assert!(notices.len() == 1 && notices[0].starts_with(expected), "{kernel}: {notices:?}");

        tree.write(
            "self/sched",
            fs::read(fixture(kernel).join("self/sched-with-schedstats")).unwrap(),
        );
        let reading = tree.read("default,irq");
        assert_eq!(reading.notices, [""; 0], "{kernel}");
        for (_, counter) in reading.selection.iter() {
            assert!(!reading.tracks(counter.name).is_empty(), "{kernel}: {}", counter.name);
        }
        assert_eq!(reading.value("thread.state"), i64::from(b'T'));
        assert_eq!(reading.value("thread.priority"), 120);
    }
}

/// Values come out in their units, unshifted by the thread's name.
#[test]
fn values_are_those_in_the_files() {
    let reading = Tree::of("5.10").read("all");
    let page = procfs::page_size() as i64;
    for (name, value) in [
        ("thread.cpu_time", 10_000_000),
        ("thread.kernel_time", 0),
        ("thread.minor_faults", 82),
        ("thread.running", 20_409_741),
        ("thread.cpu_wait", 110_648),
        ("thread.voluntary_switches", 2),
        ("thread.involuntary_switches", 1),
        ("vmstat.free", 241_296 * page),
        ("vmstat.dirty", 0),
        ("meminfo.cached", 2000 * 1024),
        ("meminfo.active", 1732 * 1024),
        ("pressure.cpu", 592_304_000),
    ] {
        assert_eq!(reading.value(name), value, "{name}");
    }
    assert_eq!(reading.tracks("process.resident"), [(Owner::Process(Upid(1)), page)]);
    assert_eq!(reading.tracks("softirq.count")[7], (Owner::Softirq(Softirq(7)), 118 + 146));
    assert_eq!(reading.tracks("irq.count")[6..], [(Owner::Irq(IrqLine(12)), 3)]);
}

/// Our parser for vmstat agrees with the procfs crate's on every line.
#[test]
fn vmstat_agrees_with_the_procfs_crate() {
    for kernel in KERNELS {
        let bytes = fs::read(fixture(kernel).join("vmstat")).unwrap();
        let mut ours = std::collections::HashMap::new();
        Source::Vmstat.parse(&bytes, |field| {
            ours.insert(String::from_utf8_lossy(field.name).into_owned(), field.value as i64);
        });
        assert_eq!(ours, procfs::VmStat::from_read(&bytes[..]).unwrap().0);
    }
}

/// Zones are summed, and fields that merely look alike are not.
#[test]
fn zoned_fields_are_summed() {
    let tree = Tree::of("7.3");
    tree.write("vmstat", "allocstall_dma 1\npgsteal_kswapd_dma 2\npgsteal_anon 50\nallocstall_normal 4\npgsteal_kswapd_normal 8\n");
    let reading = tree.read("vmstat");
    assert_eq!(reading.value("vmstat.allocstall"), 5);
    assert_eq!(reading.value("vmstat.pgsteal_kswapd"), 10 * procfs::page_size() as i64);
}

/// Milliseconds keep all their digits, and a name that looks like a field is not taken for one.
#[test]
fn sched_is_read_below_its_heading() {
    let tree = Tree::of("7.3");
    let rule = "-".repeat(67);
    tree.write(
        "self/sched",
        format!("\niowait_sum:9\n (5, #threads: 1)\n{rule}\niowait_sum   :  12.000345\n"),
    );
    assert_eq!(tree.read("sched").value("thread.iowait_time"), 12_000_345);
}

/// An offline CPU shifts no other's number, in /proc or in /sys.
#[test]
fn cpu_numbers_may_have_holes() {
    let tree = Tree::of("6.12-cpu1-offline");
    tree.edit("stat", "cpu2 4 0 84 273 0 0 0 0", "cpu2 4 0 84 273 0 1 2 3");
    tree.write("../sys/devices/system/cpu/cpu2/cpufreq/scaling_cur_freq", "2400000\n");
    tree.write("../sys/devices/system/cpu/cpu1/online", "0\n");
    let reading = tree.read("cpu,cpufreq");
    let cpu = |number| Owner::Cpu(Cpu(number));
    assert_eq!(reading.tracks("cpu.steal_time"), [(cpu(0), 0), (cpu(2), 30_000_000)]);
    assert_eq!(reading.tracks("cpufreq.frequency"), [(cpu(2), 2_400_000_000)]);
}

/// A file that was missing at the start is not tried again.
#[test]
fn what_the_kernel_lacks_is_not_retried() {
    let tree = Tree::of("6.1");
    fs::remove_file(tree.root().join("pressure/cpu")).unwrap();
    tree.write("self/schedstat", "0 0 0\n");
    let mut reading = tree.read("pressure.cpu,running");
    assert_eq!(reading.notices, ["The kernel does not provide thread.running, pressure.cpu."]);
    tree.write("pressure/cpu", fs::read(fixture("6.1").join("pressure/cpu")).unwrap());
    reading.reader.read_system(&mut reading.samples);
    assert!(reading.samples.is_empty() && !reading.reader.reads_tasks());
}

/// The kernel sees no file opened but the selected one.
#[test]
fn an_unselected_file_is_never_opened() {
    use rustix::fs::inotify;
    let tree = Tree::of("6.1");
    let watcher = inotify::init(inotify::CreateFlags::NONBLOCK).unwrap();
    for directory in ["", "self", "pressure"] {
        inotify::add_watch(&watcher, tree.root().join(directory), inotify::WatchFlags::OPEN)
            .unwrap();
    }
    let mut reading = tree.read("meminfo.dirty");
    reading.reader.read_system(&mut reading.samples);
    let mut buffer = [std::mem::MaybeUninit::uninit(); 1024];
    let mut events = inotify::Reader::new(watcher, &mut buffer);
    assert_eq!(events.next().unwrap().file_name(), Some(c"meminfo"));
    assert!(events.next().is_err());
}

/// Another namespace's /proc would give other threads' numbers, so only the system is read.
#[test]
fn a_foreign_proc_turns_threads_off() {
    let tree = Tree::of("7.3");
    tree.write("self/status", "Name:\tsh\nNSpid:\t107\t1\n");
    let reading = tree.read("default");
    assert!(reading.notices.len() == 1 && reading.notices[0].contains("pid namespace"));
    assert!(reading.tracks("thread.running").is_empty() && reading.value("meminfo.free") > 0);
}

/// A thread that is gone, or hidden, takes no other with it.
#[test]
fn a_missing_thread_is_skipped_alone() {
    let tree = Tree::of("7.3");
    let mut reading = tree.read("running");
    assert!(!reading.reader.read_task(&target(9), true, &mut reading.samples));
    assert!(reading.reader.read_task(&target(2), true, &mut reading.samples));
    assert_eq!(
        reading.tracks("thread.running"),
        [1, 2].map(|id| (Owner::Thread(Utid(id)), 22_835_007))
    );
}

/// 2^64-1 in a file never passes the gate, whatever its scale.
#[test]
fn an_impossible_value_is_dropped() {
    let tree = Tree::of("7.3");
    tree.write("vmstat", format!("pgpgin {0}\nnr_dirty {0}\npgmajfault {0}\n", u64::MAX));
    let reading = tree.read("vmstat");
    let mut changes = Changes::new(&reading.selection);
    assert!(!reading.samples.iter().any(|sample| changes.admit(sample)));
    assert_eq!(changes.dropped(), 3);
}

/// No parser panics on real files that are cut, spliced and overwritten.
#[test]
fn damaged_files_never_panic() {
    let mut files = vec![(Source::Cpufreq, b"2400000\n".to_vec())];
    let mut sources: Vec<_> = COUNTERS.iter().map(|counter| counter.source).collect();
    sources.dedup();
    for source in sources.into_iter().filter(|&source| source != Source::Cpufreq) {
        let directory = fixture("5.10").join(if source.is_per_task() { "self" } else { "" });
        let mut bytes = fs::read(directory.join(source.file())).unwrap();
        bytes.truncate(600);
        files.push((source, bytes));
    }
    let pieces =
        ["", " ", "\n", "(", ")", ":", ".", "-", "é", "18446744073709551615", "cpu65536", "some"];
    let piece = prop_oneof![
        prop::sample::select(pieces.to_vec()).prop_map(Vec::from),
        any::<[u8; 1]>().prop_map(Vec::from)
    ];
    let edits =
        prop::collection::vec((any::<Index>(), prop_oneof![0..4usize, 0..600usize], piece), 1..6);
    let survives = |edits: Vec<(Index, usize, Vec<u8>)>| {
        for (source, mut bytes) in files.clone() {
            for (at, len, piece) in &edits {
                let at = at.index(bytes.len() + 1);
                bytes.splice(at..bytes.len().min(at + len), piece.iter().copied());
            }
            source.parse(&bytes, |field| assert!(field.value.checked_mul(1 << 30).is_some()));
        }
        Ok(())
    };
    let config = ProptestConfig { cases: 2000, failure_persistence: None, ..Default::default() };
    let seeded = proptest::test_runner::TestRng::deterministic_rng(config.rng_algorithm);
    TestRunner::new_with_rng(config, seeded).run(&edits, survives).unwrap();
}
