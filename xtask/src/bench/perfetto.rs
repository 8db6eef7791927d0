//! Perfetto's recorder, with sockets and an ftrace instance of its own.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use schedtrace_tests::{Finished, Lab, Process, Signal};

use super::recorder::on_recorder_cpu;

pub const PROGRAMS: [&str; 3] = ["traced", "traced_probes", "perfetto"];

/// The tracepoints that say what a default schedtrace recording says.
const EVENTS: [&str; 8] = [
    "sched/sched_switch",
    "sched/sched_waking",
    "sched/sched_wakeup_new",
    "sched/sched_migrate_task",
    "sched/sched_process_exit",
    "sched/sched_process_free",
    "task/task_newtask",
    "task/task_rename",
];

pub struct Session {
    client: Process,
    daemons: [Process; 2],
    /// Last, because it can be removed only once the daemons have closed it.
    instance: Instance,
}

struct Instance(PathBuf);

impl Drop for Instance {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir(&self.0) {
            eprintln!("cannot remove {}: {error}", self.0.display());
        }
    }
}

impl Session {
    pub fn start(lab: &Lab, file: &str) -> Result<Self> {
        let name = format!("schedtrace-bench-{}", std::process::id());
        let path = PathBuf::from(format!("{}/instances/{name}", super::TRACEFS));
        fs::create_dir(&path).context("cannot make an ftrace instance")?;
        let instance = Instance(path);
        fs::write(instance.0.join("tracing_on"), "0")?;
        fs::write(lab.path("config"), config(&name))?;

        let [producer, consumer] = ["producer", "consumer"].map(|name| lab.path(name));
        let spawn = |program: &str, arguments: &str| {
            let mut command = on_recorder_cpu(lab, program, arguments);
            command.env("PERFETTO_PRODUCER_SOCK_NAME", &producer);
            Process::spawn(command.env("PERFETTO_CONSUMER_SOCK_NAME", &consumer))
        };
        lab.shell("rm -f producer consumer")?;
        let service = spawn("traced", "")?;
        service.wait_for("its sockets", |_| Ok(producer.exists() && consumer.exists()))?;
        let probes = spawn("traced_probes", "")?;
        let client = spawn("perfetto", &format!("--txt --config config --out {file}"))?;
        let is_set = |file: &str| anyhow::Ok(fs::read(instance.0.join(file))?.starts_with(b"1"));
        client.wait_for("tracing to start", |_| {
            Ok(is_set("events/sched/sched_switch/enable")? && is_set("tracing_on")?)
        })?;
        Ok(Self { client, daemons: [probes, service], instance })
    }

    /// Returns its three processes, and whether the kernel's buffers overran.
    pub fn stop(self) -> Result<(Vec<Finished>, bool)> {
        let mut overran = false;
        for cpu in self.instance.0.join("per_cpu").read_dir()? {
            let stats = fs::read_to_string(cpu?.path().join("stats"))?;
            overran |= !stats.lines().any(|line| line == "overrun: 0");
        }
        let mut finished = vec![self.client.stop(Signal::INT)?.success()?];
        for daemon in self.daemons {
            finished.push(daemon.stop(Signal::TERM)?);
        }
        Ok((finished, overran))
    }
}

fn config(instance: &str) -> String {
    let events = EVENTS.map(|event| format!("ftrace_events: \"{event}\"")).join("\n");
    format!(
        r#"buffers {{ size_kb: 65536 }}
        write_into_file: true
        file_write_period_ms: 1000
        data_sources {{ config {{ name: "linux.ftrace" ftrace_config {{
            instance_name: "{instance}"
            compact_sched {{ enabled: true }}
            buffer_size_kb: 16384
            drain_period_ms: 100
            {events}
        }} }} }}"#
    )
}
