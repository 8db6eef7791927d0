//! Traces of a process or a cgroup.

use anyhow::Result;
use schedtrace_tests::{Lab, Process, Report, guest};

use super::cgroup::{Group, Hierarchy};
use super::details::*;
use super::stage::*;

/// The outsider is named, and seems to run only while a target waits.
fn check_outsider(report: &Report, tid: u32) -> Result<()> {
    let outsider = report.thread(tid)?;
    let waited = number(&report.rest["total"]["runnable_ns"]);
    assert!(!outsider.in_scope && outsider.unknown_ns > Some(0), "{outsider:?}");
    assert!((1..=waited).contains(&outsider.running_ns.unwrap_or(0)), "{waited}: {outsider:?}");
    Ok(())
}

/// `-p` takes in old and new children, outlives an `exec` by a second thread, and names outsiders.
#[test]
fn a_pid_is_followed_through_children_and_exec() -> Result<()> {
    let lab = Lab::new()?;
    lab.shell("mkfifo gate")?;
    let target = Process::spawn(lab.command("sh", "-ec").arg(
        "workload sleeper --name old-child --period 10ms --cpus 0 -d 1h &
         read line < gate
         workload bursts --name new-child --cpus 0 -d 200ms
         exec workload exec --name caller -- /bin/sleep 0.3",
    ))?;
    let old_child = find_thread("old-child")?;
    let (_stranger, stranger) = start_workload(&lab, "stranger", "sleeper")?;
    let recording = lab.start_recording("trace.fxt", &format!("-p {}", target.pid()))?;
    let hog = Actor::spinner("hog", 0)?;
    let gate = lab.path("gate");
    let opener = Actor::start("opener", 1, |_| Ok(std::fs::write(gate, "\n")?))?.join()?;
    recording.process.wait()?.success()?;
    let hog = hog.stop()?;

    let report = sound_report(&recording.trace)?;
    assert_eq!(report.rest["end_reason"], "target exited");
    let lifetimes: Vec<_> = report.threads.iter().filter(|it| it.tid == target.pid()).collect();
    let names: Vec<_> = lifetimes.iter().map(|thread| thread.name.as_deref()).collect();
    assert_eq!(names, [Some("workload"), Some("sleep")]);
    let (leader, caller) = (lifetimes[0], lifetimes[1]);
    assert!(caller.sleeping_ns > Some(200 * MILLISECOND), "{caller:?}");
    assert!(leader.observed_ns + 200 * MILLISECOND < report.duration_ns, "{leader:?}");
    assert!(report.thread_named("caller").is_err());
    for thread in [leader, caller, report.thread(old_child)?, report.thread_named("new-child")?] {
        assert!(thread.in_scope, "{thread:?}");
        check_known(&report, thread)?;
    }

    assert!(wakeups(leader, |waker| waker["tid"] == opener && waker["name"] == "opener") > 0);
    check_outsider(&report, hog)?;
    assert!(report.thread(stranger).is_err());
    let text = recording.trace.text("report", "")?;
    assert!(text.split_once("OUTSIDERS").is_some_and(|(_, rest)| rest.contains("hog")), "{text}");
    recording.trace.submit_to_perfetto()
}

fn check_cgroup_scope(lab: &Lab, hierarchy: &Hierarchy) -> Result<()> {
    let (scope, other) = (hierarchy.create("scope")?, hierarchy.create("other")?);
    let below = hierarchy.create("scope/below")?;
    let start = |name, workload, group: &Group| {
        let (process, tid) = start_workload(lab, name, workload)?;
        group.adopt(process.pid())?;
        anyhow::Ok((process, tid))
    };
    let (_resident, resident) = start("resident", "bursts --burst 20ms --cpus 0", &below)?;
    let (visiting, visitor) = start("visitor", "sleeper --period 5ms --cpus 0", &other)?;
    let path = scope.directory.display();
    let recording = lab.start_recording("trace.fxt", &format!("--cgroup {path}"))?;
    let hog = Actor::spinner("hog", 0)?;

    pause(200);
    let before = std::time::Instant::now();
    below.adopt(visiting.pid())?;
    pause(400);
    other.adopt(visiting.pid())?;
    let visit_ns = before.elapsed().as_nanos() as u64;
    lab.shell(&format!(
        "echo $$ > {path}/below/cgroup.procs; /bin/dd if={} of=/dev/null count=1; exit",
        guest::SLOW_DISK
    ))?;
    pause(200);
    let trace = recording.stop()?;
    let hog = hog.stop()?;

    let report = sound_report(&trace)?;
    let resident = report.thread(resident)?;
    assert!(resident.in_scope && resident.observed_ns == report.duration_ns, "{resident:?}");
    assert_eq!(resident.rest["cgroup"], "/scope/below");
    for thread in [resident, report.thread_named("dd")?] {
        check_known(&report, thread)?;
        assert!(thread.in_scope && thread.switches > Some(0), "{thread:?}");
    }
    // The kernel tells only of the leader's move, and the sleeper is a second thread.
    for tid in [visiting.pid(), visitor] {
        let thread = report.thread(tid)?;
        let slept = thread.sleeping_ns.unwrap_or(0) + thread.runnable_ns.unwrap_or(0);
        assert!((200 * MILLISECOND..visit_ns).contains(&slept), "{visit_ns}: {thread:?}");
    }
    assert!(wakeups(report.thread(visitor)?, |waker| waker["kind"] == "timer") > 5);
    check_outsider(&report, hog)?;
    trace.submit_to_perfetto()
}

/// `--cgroup` takes in descendants, and all threads of a process for as long as it is inside.
#[test]
fn a_cgroup_is_followed_as_processes_come_and_go() -> Result<()> {
    check_cgroup_scope(&Lab::new()?, &Hierarchy::v2()?)
}

/// A service manager makes a service's cgroup anew at each restart.
#[test]
fn a_cgroup_is_followed_by_its_path() -> Result<()> {
    let (lab, hierarchy) = (Lab::new()?, Hierarchy::v2()?);
    let first = hierarchy.create("service")?;
    let recording = lab.start_recording("trace.fxt", "--cgroup /service")?;
    drop(first);
    let second = hierarchy.create("service")?;
    let (service, tid) = start_workload(&lab, "restarted", "sleeper --period 5ms")?;
    second.adopt(service.pid())?;
    pause(600);

    let report = recording.stop()?.report()?;
    let thread = report.thread(tid)?;
    assert!(thread.in_scope && thread.sleeping_ns > Some(100 * MILLISECOND), "{thread:?}");
    Ok(())
}

/// Processes are followed in version 1 too.
#[test]
fn a_cgroup_is_followed_in_cgroup_v1() -> Result<()> {
    check_cgroup_scope(&Lab::new()?, &Hierarchy::v1()?)
}
