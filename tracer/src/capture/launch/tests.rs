use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::{SigSet, Signal};
use rustix::process::{Resource, getrlimit, setrlimit};
use tempfile::{TempDir, tempdir};

use super::*;

/// A directory that anybody may use, with one script in it.
fn directory_with(name: &str, mode: u32, script: &str) -> TempDir {
    let directory = tempdir().unwrap();
    fs::set_permissions(&directory, Permissions::from_mode(0o777)).unwrap();
    // Written by a child, since a descriptor that another test's fork inherits would make it busy.
    let mut write = std::process::Command::new("sh");
    write.args(["-c", &format!("printf '{script}' > {name}; chmod {mode:o} {name}")]);
    assert!(write.current_dir(&directory).status().unwrap().success());
    directory
}

fn prepare(argv: &[&OsStr]) -> Result<Launch> {
    Launch::prepare_as(Invoker::ordinary(), &argv.iter().map(Into::into).collect::<Vec<_>>())
}

/// What a program prints when it is launched.
async fn output_of(program: &str) -> String {
    let directory = directory_with("out", 0o666, "");
    let out = directory.path().join("out");
    let script = format!("exec {program} > \"$0\"");
    let launch = prepare(&["sh".as_ref(), "-c".as_ref(), script.as_ref(), out.as_ref()]).unwrap();
    assert_eq!(launch.name(), "sh".into());
    assert!(launch.spawn(false).unwrap().wait().await.unwrap().success());
    fs::read_to_string(out).unwrap()
}

fn field<'a>(text: &'a str, name: &str) -> Vec<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)).unwrap().split_whitespace().collect()
}

/// The command has the invoker's ids and environment, no capabilities, and none of our files.
#[tokio::test]
async fn the_command_runs_as_the_invoker() {
    let invoker = Invoker::ordinary();
    let status = output_of("cat /proc/self/status").await;
    assert_eq!(field(&status, "Uid:"), [invoker.uid().to_string().as_str(); 4]);
    for set in ["CapInh:", "CapPrm:", "CapEff:", "CapAmb:"] {
        assert_eq!(field(&status, set), ["0000000000000000"]);
    }
    let ours = File::open("/dev/full").unwrap();
    if let Invoker::Sudo(account) = invoker {
        assert_eq!(field(&status, "Gid:"), ["65534"; 4]);
        assert_eq!(field(&status, "Groups:"), ["65534"]);
        let expected = format!("{}\n{1}\n{1}\n", account.home.display(), account.name);
        assert_eq!(output_of("printenv HOME USER LOGNAME").await, expected);
        rustix::io::fcntl_setfd(&ours, rustix::io::FdFlags::empty()).unwrap();
    }
    assert!(!output_of("ls -l /proc/self/fd/").await.contains("/dev/full"));
}

/// The limits and the signal mask that we have changed do not reach the command, nor does the
/// SIGPIPE that Rust ignores.
#[tokio::test]
async fn the_command_gets_our_first_limits_and_signals() {
    let mut limit = getrlimit(Resource::Nofile);
    let first = limit.current.unwrap();
    raise_limits();
    assert_eq!(getrlimit(Resource::Nofile).current, limit.maximum);
    limit.current = Some(first - 1);
    setrlimit(Resource::Nofile, limit).unwrap();
    assert_eq!(
        field(&output_of("cat /proc/self/limits").await, "Max open files")[0],
        first.to_string()
    );

    SigSet::from(Signal::SIGUSR2).thread_block().unwrap();
    // Without a shell, which would clear the mask. Each pattern is the hex digit of that signal.
    for pattern in ["^SigBlk:.*[0-7]..$", "^SigIgn:.*[02468ace]...$"] {
        let grep = prepare(&["grep", "-q", pattern, "/proc/self/status"].map(OsStr::new)).unwrap();
        assert!(grep.spawn(false).unwrap().wait().await.unwrap().success(), "{pattern}");
    }
}

/// A program that cannot start gives the status that a shell would.
#[tokio::test]
async fn failures_have_a_shells_status() {
    let status = |program: &Path| {
        let error =
            prepare(&[program.as_ref()]).and_then(|launch| launch.spawn(false)).unwrap_err();
        error.downcast_ref::<LaunchError>().unwrap().exit_code()
    };
    let plain = directory_with("tool", 0o644, "");
    let orphan = directory_with("tool", 0o755, "#!/no/such/interpreter\n");
    assert_eq!(status("no-such-program".as_ref()), 127);
    assert_eq!(status("".as_ref()), 127);
    assert_eq!(status(&plain.path().join("missing")), 127);
    assert_eq!(status(&orphan.path().join("tool")), 127);
    assert_eq!(status(&plain.path().join("tool")), 126);
    assert_eq!(status(plain.path()), 126);
}

/// A file that is not executable does not hide a later one that is.
#[test]
fn the_search_passes_over_plain_files() {
    let (plain, runnable) = (directory_with("tool", 0o644, ""), directory_with("tool", 0o755, ""));
    let both = env::join_paths([plain.path(), runnable.path()]).unwrap();
    assert_eq!(resolve("tool".as_ref(), &both).unwrap(), runnable.path().join("tool"));
    let error = resolve("tool".as_ref(), plain.path().as_ref()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::PermissionDenied);
}
