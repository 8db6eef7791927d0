//! Recording without privileges.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use schedtrace_tests::{Lab, Process, Recording, Report, Truth, guest, run};

const PARANOIA: &str = "/proc/sys/kernel/perf_event_paranoid";
const COMMAND: &str = "schedtrace record --force -o trace.fxt -- workload bursts -d 300ms";

/// Runs a script when it is dropped.
struct Undo(String);

impl Drop for Undo {
    fn drop(&mut self) {
        let _ = Command::new("sh").args(["-c", &self.0]).status();
    }
}

/// A lab that `user` may work in.
fn lab_at_paranoia(level: u8) -> Result<(Lab, Undo)> {
    let lab = Lab::new()?;
    lab.open_to_all()?;
    let undo = Undo(format!("echo {} > {PARANOIA}", fs::read_to_string(PARANOIA)?.trim()));
    fs::write(PARANOIA, level.to_string())?;
    Ok((lab, undo))
}

fn as_user(lab: &Lab, script: &str) -> Command {
    let mut shell = lab.command("sh", "-ec");
    shell.arg(script).uid(guest::USER_ID).gid(guest::USER_ID);
    shell
}

/// Runs a recording of `COMMAND`, and returns what it said on stderr.
fn assert_records(lab: &Lab, command: &mut Command, source: &str) -> Result<String> {
    let finished = run(command)?.success()?;
    let (trace, truth) = (lab.trace("trace.fxt"), finished.stdout.parse::<Truth>()?);
    let (report, truth) = (trace.report()?, &truth.threads[0]);
    assert!(report.complete && report.source == source, "{}", finished.stderr);
    assert!(finished.stderr.starts_with(&format!("schedtrace: using {source}, because ")));
    let running = report.thread(truth.tid)?.running_ns.context("no running time")?;
    assert!(running > truth.running_ns / 4, "{running} {truth:?}");
    trace.submit_to_perfetto()?;
    Ok(finished.stderr)
}

/// The line of `doctor` for `name`, and those up to the next verdict.
fn diagnosis(command: &mut Command, name: &str) -> Result<String> {
    let text = run(command)?.success()?.stdout;
    let mut lines = text
        .lines()
        .skip_while(|line| !line.get(5..).is_some_and(|it| it.trim_start().starts_with(name)));
    let first = lines.next().context("no such check")?;
    Ok(lines
        .take_while(|line| line.starts_with(' '))
        .fold(first.into(), |all: String, it| all + it))
}

fn notices(report: &Report) -> String {
    report.rest["notices"].to_string()
}

/// At Debian's default, a user gets `proc`, is told why and what is better, and cannot force perf.
#[test]
fn paranoid_3_falls_back_to_proc() -> Result<()> {
    let (lab, _undo) = lab_at_paranoia(3)?;
    let said = assert_records(&lab, &mut as_user(&lab, COMMAND), "proc")?;
    let line = said.lines().next().unwrap_or_default();
    assert!(
        line.contains("paranoid is 3") && line.ends_with(&format!("run: sudo {COMMAND}")),
        "{line}"
    );

    let before = fs::read(lab.path("trace.fxt"))?;
    let forced = "schedtrace record --source perf --force -o trace.fxt -- touch ran";
    let refused = run(&mut as_user(&lab, forced))?;
    assert!(!refused.status.success() && refused.stderr.lines().count() == 1, "{refused:?}");
    assert!(fs::read(lab.path("trace.fxt"))? == before && !lab.path("ran").exists());

    let perf = diagnosis(&mut as_user(&lab, "schedtrace doctor"), "perf")?;
    assert!(
        perf.starts_with("NO") && perf.ends_with("sysctl kernel.perf_event_paranoid=2"),
        "{perf}"
    );
    Ok(())
}

/// At level 2 a user gets `perf`, with no locked memory of their own.
#[test]
fn paranoid_2_gives_perf() -> Result<()> {
    let (lab, _undo) = lab_at_paranoia(2)?;
    let said =
        assert_records(&lab, &mut as_user(&lab, &format!("ulimit -l 0; {COMMAND}")), "perf")?;
    assert!(!said.contains("had only samples"), "{said}");
    Ok(())
}

/// `perf` follows a process's new children exactly, and samples threads that it has no files for.
#[test]
fn perf_follows_children_across_many_cpus() -> Result<()> {
    let (lab, _undo) = lab_at_paranoia(2)?;
    let last = std::thread::available_parallelism()?.get() - 1;
    let script = format!(
        "mkfifo go; (sleep 600 | workload server --threads 60 -d 1ms --hold > old) & \
         read line < go; workload ping-pong --rounds 200 --cpus 0,{last} --hold"
    );
    let target = Process::spawn(&mut as_user(&lab, &script))?;
    let old = || fs::read_to_string(lab.path("old")).unwrap_or_default();
    target.wait_for("its old threads", |_| Ok(old().ends_with("\n\n")))?;
    let record = format!("ulimit -n 128; exec schedtrace record -o trace.fxt -p {}", target.pid());
    let recording = Recording::start(&mut as_user(&lab, &record), lab.trace("trace.fxt"))?;
    as_user(&lab, "echo > go").status()?;
    target.wait_for("its truth", |target| Ok(target.stdout()?.ends_with("\n\n")))?;
    let trace = recording.stop()?;

    let report = trace.report()?;
    assert!(report.source == "perf" && notices(&report).contains("had only samples"));
    for thread in target.stdout()?.parse::<Truth>()?.threads {
        assert_eq!(report.thread(thread.tid)?.switches, Some(thread.switches));
    }
    for thread in old().parse::<Truth>()?.threads {
        assert!(report.thread(thread.tid)?.sleeping_ns > Some(0));
    }
    trace.submit_to_perfetto()
}

/// Under `hidepid` a user's own threads are recorded, and the trace says that others are missing.
#[test]
fn hidepid_is_told() -> Result<()> {
    let (lab, _undo) = lab_at_paranoia(3)?;
    let _undo = Undo("mount -o remount,hidepid=0 /proc".into());
    for level in [1, 2] {
        lab.shell(&format!("mount -o remount,hidepid={level} /proc"))?;
        let record = "exec schedtrace record --force -o trace.fxt -d 100ms";
        let recorder = Process::spawn(&mut as_user(&lab, record))?;
        let pid = recorder.pid();
        recorder.wait()?.success()?;
        let report = lab.trace("trace.fxt").report()?;
        assert_eq!(report.thread(pid)?.name.as_deref(), Some("schedtrace"));
        assert!(report.thread(1).is_err());
        assert!(notices(&report).contains("hides other users' processes"));
    }
    let refused = run(&mut as_user(&lab, "schedtrace record -p 1"))?;
    assert!(refused.stderr.contains("/proc hides pid 1"), "{refused:?}");
    Ok(())
}

/// A parent's quota is reported as `cpu.stat` has it, and a thread's CPU wait includes it.
#[test]
fn throttling_comes_from_cpu_stat() -> Result<()> {
    let lab = Lab::new()?;
    let _undo = Undo("rmdir /sys/fs/cgroup/quota/app /sys/fs/cgroup/quota".into());
    lab.shell(
        "cd /sys/fs/cgroup; echo +cpu > cgroup.subtree_control; mkdir -p quota/app; \
         grep -q cpu quota/cgroup.controllers",
    )?;
    let has_quotas = fs::write("/sys/fs/cgroup/quota/cpu.max", "20000 100000");
    has_quotas.context("this kernel has no CPU quotas")?;
    let throttled_ns = || {
        let stat = fs::read_to_string("/sys/fs/cgroup/quota/cpu.stat")?;
        let micros = stat.lines().find_map(|line| line.strip_prefix("throttled_usec "));
        anyhow::Ok(micros.context("no throttled_usec")?.parse::<u64>()? * 1000)
    };
    for source in ["perf", "proc"] {
        let before = throttled_ns()?;
        let options = format!("--force --source {source} --cgroup /quota");
        let recording = lab.start_recording("trace.fxt", &options)?;
        let script = "echo $$ > /sys/fs/cgroup/quota/app/cgroup.procs; exec workload spinner -d 600ms --hold";
        let spinner = Process::spawn(lab.command("sh", "-c").arg(script))?;
        spinner.wait_for("its truth", |spinner| Ok(spinner.stdout()?.ends_with("\n\n")))?;
        std::thread::sleep(std::time::Duration::from_millis(200));
        let (report, expected) = (recording.stop()?.report()?, throttled_ns()? - before);
        let truth: Truth = spinner.stdout()?.parse()?;
        spinner.wait()?;

        let found = &report.rest["throttling"][0];
        assert!(found["cgroup"] == "/quota" && found["quota_ns"] == 20_000_000, "{found}");
        let total = found["total_ns"].as_u64().context("no total")?;
        assert!(total.abs_diff(expected) <= expected / 10, "{source}: {total} {expected}");
        let thread = report.thread(truth.threads[0].tid)?;
        assert!(
            thread.throttled_ns.is_none() && thread.runnable_ns > thread.running_ns,
            "{thread:?}"
        );
    }
    Ok(())
}

/// Under lockdown, root gets `perf` on whole CPUs.
pub fn assert_lockdown_gives_perf(lab: &Lab) -> Result<()> {
    let said = assert_records(lab, lab.command("sh", "-ec").arg(COMMAND), "perf")?;
    assert!(said.contains("lockdown"), "{said}");
    let ebpf = diagnosis(&mut lab.schedtrace("doctor"), "ebpf")?;
    assert!(ebpf.starts_with("NO") && ebpf.ends_with("lockdown=integrity"), "{ebpf}");
    Ok(())
}
