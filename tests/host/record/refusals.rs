//! Bad input: one line, a status that is not 0, and nothing changed.

use std::fs;

use schedtrace_tests::run;

use super::*;

/// No mistake runs the command, replaces the old file, or leaves a new one.
#[test]
fn a_mistake_gets_one_line_and_changes_nothing() -> Result<()> {
    let lab = Lab::new()?;
    lab.shell("echo precious > old; ln -s old link; ln -s nowhere dangling; mkdir folder")?;
    let listing = || lab.shell("ls -AR; cat old");
    let before = listing()?;
    let bad_options = [
        ("-p 4194305", "no process with pid 4194305"),
        ("-p 0", "no process with pid 0"),
        ("-p -1", "a pid is a positive number"),
        ("-p nginx", "a pid is a positive number"),
        ("-p ''", "a pid is a positive number"),
        ("-p", "a value is required for '--pid"),
        ("-d soon", "not a duration"),
        ("-d -1", "not a duration"),
        ("-d $'\\e[2J\\n'", "not a duration"),
        ("-d 0", "more than zero"),
        ("--max-size big", "not a size"),
        ("--max-size -1", "not a size"),
        ("--max-size 100", "must be at least"),
        ("--buffer-size 1", "--buffer-size must be from"),
        ("--buffer-size 1TB", "--buffer-size must be from"),
        ("--counters bogus", "no counter is called 'bogus'"),
        ("--source magic", "possible values: auto"),
        ("--source ebpf --btf old", "cannot read the kernel's types from old"),
        ("--cgroup /no/such", "no cgroup /no/such"),
        ("-a --cgroup /", "cannot be used with"),
        ("--dur 3", "a similar argument exists: '--duration'"),
        ("make", "goes after --"),
    ]
    .map(|(options, cause)| (format!("--force -o old {options} -- touch ran"), cause, None));
    let bad_outputs = [
        ("-o old", "it exists; --force replaces it"),
        ("--force -o link", "symbolic link"),
        ("--force -o dangling", "symbolic link"),
        ("--force -o folder", "names a directory"),
        ("-o no/such/file", "does not exist"),
        ("-o old/file", "Not a directory"),
        ("-o /proc/file", "cannot write /proc/file"),
        ("-o ''", "a value is required for '--output"),
    ]
    .map(|(options, cause)| (format!("{options} -- touch ran"), cause, None));
    let bad_commands = [
        ("no-such-program", "command not found", 127),
        ("./missing", "no such file", 127),
        ("./old", "Permission denied", 126),
        ("./folder", "directory", 126),
    ]
    .map(|(command, cause, code)| (format!("--force -o old -- {command}"), cause, Some(code)));

    for (arguments, cause, code) in bad_options.into_iter().chain(bad_outputs).chain(bad_commands) {
        let finished = run(&mut script(&lab, &format!("schedtrace record {arguments}")))?;
        let line = finished.stderr.strip_suffix('\n').unwrap_or_default();
        assert!(line.starts_with("schedtrace: ") && line.contains(cause), "{arguments}: {line}");
        assert!(!line.contains(char::is_control) && finished.stdout.is_empty(), "{line}");
        assert!(!finished.status.success(), "{arguments}");
        assert!(code.is_none() || finished.status.code() == code, "{finished:?}");
        assert_eq!(listing()?, before, "{arguments}");
    }
    Ok(())
}

/// Without the privilege to record, the command does not run.
#[test]
fn a_command_does_not_start_unless_recording_has() -> Result<()> {
    let lab = Lab::new()?;
    let arguments = "--bounding-set -all schedtrace record --source ebpf -- touch ran";
    let finished = run(&mut lab.command("setpriv", arguments))?;
    assert!(!finished.status.success() && finished.stderr.contains("CAP_BPF"), "{finished:?}");
    assert_eq!(fs::read_dir(lab.path(""))?.count(), 0);
    Ok(())
}
