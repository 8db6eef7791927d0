//! What a recording may write, as whom, and how much.

use std::fs;
use std::os::unix::fs::MetadataExt;

use schedtrace_tests::run;

use super::*;

const NOBODY: u32 = 65534;

/// Runs as root, as sudo does when `nobody` calls it.
fn as_under_sudo(lab: &Lab, text: &str) -> Command {
    let mut command = script(lab, text);
    let id = NOBODY.to_string();
    command.env("SUDO_UID", &id).env("SUDO_GID", &id).env("SUDO_USER", "nobody");
    command
}

/// Default names never collide, and the files are private whatever the umask.
#[test]
fn new_files_are_private_and_distinct() -> Result<()> {
    let lab = Lab::new()?;
    lab.shell("umask 0; for _ in 1 2 3; do schedtrace record -d 10ms & done; wait")?;
    let names = lab.shell("ls -A")?;
    assert_eq!(names.lines().count(), 3, "{names}");
    for name in names.lines() {
        assert_eq!(fs::metadata(lab.path(name))?.mode() & 0o7777, 0o600);
        assert_whole(&lab.trace(name).report()?, "duration reached");
    }
    Ok(())
}

/// `--force` makes a new private file, and leaves the old one's other names alone.
#[test]
fn force_replaces_only_the_name() -> Result<()> {
    let lab = Lab::new()?;
    lab.shell("echo precious > trace.fxt; chmod 666 trace.fxt; ln trace.fxt other")?;
    let (trace, _) = lab.record("trace.fxt", "--force -- true")?;
    assert_eq!(fs::metadata(&trace.path)?.mode() & 0o7777, 0o600);
    assert_eq!(fs::read_to_string(lab.path("other"))?, "precious\n");
    Ok(())
}

/// Even with stacks, the file holds no argument, no environment and no kernel address.
#[test]
fn the_file_can_be_shared() -> Result<()> {
    let lab = Lab::new()?;
    let mut command = lab.record_command("trace.fxt", "-a --stacks -- sh -c");
    run(command.args(["sleep 0.3; true", "hunter2"]).env("TOKEN", "hunter2"))?.success()?;
    let report = lab.trace("trace.fxt").report()?;
    assert!(!report.rest["stacks"].as_object().unwrap().is_empty());

    let bytes = fs::read(lab.path("trace.fxt"))?;
    let text = String::from_utf8_lossy(&bytes);
    assert!(text.contains("sleep"));
    for secret in ["hunter2", "sleep 0.3", "ffffffff", "ffff8"] {
        assert!(!text.contains(secret), "{secret}");
    }
    // Between the kernel's data and its code lie arguments that hold a small negative number.
    let kernel =
        [0xffff_0000 << 32..0xffff_ff00 << 32, 0xffff_ffff_8000_0000..0xffff_ffff_ff00_0000];
    for word in bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)) {
        assert!(!kernel.iter().any(|range| range.contains(&word)), "{word:x}");
    }
    Ok(())
}

/// Under sudo, the file is the user's, and the command has only that user's rights and stdio.
#[test]
fn sudo_lends_root_to_tracing_alone() -> Result<()> {
    let lab = Lab::new()?;
    lab.open_to_all()?;
    let command = "id -u; id -G; echo $USER$SUDO_UID; ls /proc/$$/fd; cat /proc/$$/status";
    let text = format!("schedtrace record -o trace.fxt -- sh -c '{command}' 5< /dev/null");
    let seen = run(&mut as_under_sudo(&lab, &text))?.success()?.stdout;
    let expected = format!("{NOBODY}\n{}nobody\n0\n1\n2\nName:", lab.shell("id -G nobody")?);
    assert!(seen.starts_with(&expected), "{seen}");
    for ids in ["Uid", "Gid"] {
        assert!(seen.contains(&format!("{ids}:{}\n", format!("\t{NOBODY}").repeat(4))), "{seen}");
    }
    for set in ["Inh", "Prm", "Eff", "Amb"] {
        assert!(seen.contains(&format!("Cap{set}:\t0000000000000000")), "{seen}");
    }
    let file = fs::metadata(lab.path("trace.fxt"))?;
    assert_eq!((file.uid(), file.gid(), file.mode() & 0o7777), (NOBODY, NOBODY, 0o600));
    assert_whole(&lab.trace("trace.fxt").report()?, "command exited");
    Ok(())
}

/// Under sudo, nothing is written or run that the user could not write or run.
#[test]
fn sudo_opens_no_doors() -> Result<()> {
    let lab = Lab::new()?;
    lab.open_to_all()?;
    lab.shell(
        "mkdir -m 755 roots; echo precious | tee old > roots/old; install -m 700 /bin/true private",
    )?;
    let listing = || lab.shell("ls -AR; cat old roots/old");
    let before = listing()?;
    for arguments in ["-o roots/new", "--force -o roots/old", "--force -o old", "-- ./private"] {
        let text = format!("schedtrace record -d 10ms {arguments}");
        let finished = run(&mut as_under_sudo(&lab, &text))?;
        assert!(!finished.status.success(), "{finished:?}");
        assert!(finished.stderr.contains("as nobody, who ran sudo"), "{finished:?}");
        assert_eq!(listing()?, before);
    }
    Ok(())
}

/// A file fills most of `--max-size` and never more, ends whole, and says why.
#[test]
fn max_size_is_kept() -> Result<()> {
    const LIMIT: u64 = 1_000_000;
    let lab = Lab::new()?;
    let storm = storm(&lab)?;
    for file in FORMATS {
        let (trace, finished) = lab.record(file, &format!("--max-size 1MB -p {}", storm.pid()))?;
        let size = fs::metadata(&trace.path)?.len();
        assert!((LIMIT * 9 / 10..=LIMIT).contains(&size), "{file} has {size} bytes");
        assert!(finished.stdout.contains("--max-size reached"), "{finished:?}");
        assert_whole(&trace.report()?, "--max-size reached");
    }
    Ok(())
}

/// A limit that the list of threads alone would pass is kept too.
#[test]
fn max_size_is_kept_with_many_threads() -> Result<()> {
    let lab = Lab::new()?;
    let (_, crowd) = lab.run_workload_and_hold("server --threads 1000 -d 1ms")?;
    for limit in [65_536, 200_000, 300_000, 400_000] {
        let arguments = format!("--force --max-size {limit} -d 5s -p {}", crowd.pid());
        let (trace, _) = lab.record("trace.fxt", &arguments)?;
        assert!(fs::metadata(&trace.path)?.len() <= limit);
        assert_whole(&trace.report()?, "--max-size reached");
    }
    Ok(())
}

/// A shell's process substitution takes the trace, although its path is a symbolic link.
#[test]
fn a_pipe_from_the_shell_is_an_output() -> Result<()> {
    let lab = Lab::new()?;
    lab.shell("bash -c 'schedtrace record -d 10ms -o >(cat > trace.fxt) && wait $!'")?;
    assert_whole(&lab.trace("trace.fxt").report()?, "duration reached");
    Ok(())
}

/// With `--force`, a command that cannot start and an export that fails leave the old file alone.
#[test]
fn a_failure_replaces_nothing() -> Result<()> {
    let lab = Lab::new()?;
    lab.shell("echo precious > old; echo '#!/missing' > script; chmod +x script")?;
    for failing in [
        "record --force -o old -- ./script",
        "record -o new -- ./script",
        "export script --to perfetto --force -o old",
        "report script --force --html old",
    ] {
        assert!(!run(&mut lab.schedtrace(failing))?.status.success(), "{failing}");
        assert_eq!(lab.shell("ls -A; cat old")?, "old\nscript\nprecious\n", "{failing}");
    }
    Ok(())
}
