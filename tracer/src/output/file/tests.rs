use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::UnixListener;

use rustix::fs::{CWD, Mode, mkfifoat};
use tempfile::{TempDir, tempdir};

use super::*;

fn directory(mode: u32) -> TempDir {
    let directory = tempdir().unwrap();
    fs::set_permissions(&directory, Permissions::from_mode(mode)).unwrap();
    directory
}

fn prepare(path: impl AsRef<Path>, force: bool) -> Result<Destination> {
    Destination::prepare_as(Invoker::ordinary(), path.as_ref(), force)
}

fn refusal(path: impl AsRef<Path>, force: bool) -> String {
    format!("{:#}", prepare(path, force).unwrap_err())
}

fn entries(directory: &TempDir) -> usize {
    fs::read_dir(directory).unwrap().count()
}

/// The file appears only at `open`, private, and owned by the invoking user.
#[test]
fn a_new_file_is_the_invokers_alone() {
    let directory = directory(0o777);
    let destination = prepare(directory.path().join("a.fxt"), false).unwrap();
    assert_eq!(entries(&directory), 0);
    assert!(destination.free_space().unwrap() > 0);
    let file = destination.open().unwrap().metadata().unwrap();
    assert_eq!((file.mode() & 0o7777, file.uid()), (0o600, Invoker::ordinary().uid()));
}

/// Only an opened, forced destination replaces a file, and even then its other link is unharmed.
#[test]
fn force_replaces_the_name_and_not_the_content() {
    let directory = directory(0o777);
    let (path, link) = (directory.path().join("a"), directory.path().join("b"));
    fs::write(&path, "old").unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o666)).unwrap();
    fs::hard_link(&path, &link).unwrap();

    assert!(refusal(&path, false).contains("--force"));
    drop(prepare(&path, true).unwrap());
    assert_eq!(fs::read(&path).unwrap(), b"old");

    prepare(&path, true).unwrap().open().unwrap().write_all(b"new").unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"new");
    assert_eq!(fs::metadata(&path).unwrap().mode() & 0o7777, 0o600);
    assert_eq!(fs::read(&link).unwrap(), b"old");
    assert_eq!(entries(&directory), 2);
}

/// A symbolic link is not followed, whether it is there at the check or appears after it.
#[test]
fn a_symbolic_link_is_never_written_through() {
    for force in [false, true] {
        let directory = directory(0o777);
        let (path, target) = (directory.path().join("a"), directory.path().join("target"));
        let checked = prepare(&path, force).unwrap();
        symlink(&target, &path).unwrap();
        assert!(refusal(&path, force).contains("symbolic link"));
        assert_eq!(checked.open().is_ok(), force);
        assert!(!target.exists());
    }
}

/// Each bad path is refused at the check, in one line that names the cause.
#[test]
fn bad_paths_name_their_cause() {
    let (open, closed) = (directory(0o777), directory(0o555));
    let _socket = UnixListener::bind(open.path().join("socket")).unwrap();
    for (path, cause) in [
        (closed.path().join("a"), "Permission denied"),
        (open.path().join("missing\n/a"), r"missing\n does not exist"),
        (open.path().join("new/"), "names a directory"),
        (open.path().into(), "names a directory"),
        (open.path().join("n".repeat(300)), "too long"),
        (open.path().join("socket"), "socket or"),
        (PathBuf::new(), "empty"),
    ] {
        let message = refusal(&path, true);
        assert!(message.contains(cause) && !message.contains('\n'), "{message}");
    }
    assert_eq!((entries(&open), entries(&closed)), (1, 0));
}

/// A FIFO and /dev/null are written to as they are, and need no --force.
#[test]
fn streams_are_written_in_place() {
    let directory = directory(0o777);
    let fifo = directory.path().join("fifo");
    mkfifoat(CWD, &fifo, Mode::empty()).unwrap();
    fs::set_permissions(&fifo, Permissions::from_mode(0o666)).unwrap();
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| fs::read(&fifo).unwrap());
        for path in [&fifo, Path::new("/dev/null")] {
            let destination = prepare(path, false).unwrap();
            assert!(!destination.is_regular_file() && destination.free_space().is_none());
            destination.open().unwrap().write_all(b"trace").unwrap();
        }
        assert_eq!(reader.join().unwrap(), b"trace");
    });
}

/// Two default names chosen at the same moment differ.
#[test]
fn default_names_differ() {
    assert_ne!(fresh_name("fxt"), fresh_name("fxt"));
    assert_eq!(fresh_name("fxt").extension().unwrap(), "fxt");
}

/// While an export is written its folder shows nothing, so no kill can leave anything there. It
/// then appears private, and never in the place of a file that came meanwhile.
#[test]
fn a_whole_file_has_no_name_until_it_is_whole() {
    let directory = directory(0o777);
    let path = directory.path().join("out");
    let [first, second] = [(); 2].map(|()| prepare(&path, false).unwrap());
    let late = first.write_whole(|_| {
        second.write_whole(|file| {
            file.write_all(b"second")?;
            assert_eq!(entries(&directory), 0);
            Ok(())
        })
    });
    assert!(late.unwrap_err().to_string().contains("appeared meanwhile"));
    assert_eq!((entries(&directory), fs::read(&path).unwrap()), (1, b"second".into()));
    let file = path.metadata().unwrap();
    assert_eq!((file.mode() & 0o7777, file.uid()), (0o600, Invoker::ordinary().uid()));
}
