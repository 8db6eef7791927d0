use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;

use super::*;

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/version-1.fxt.zst")
}

fn write_fixture(folder: &Path) -> Result<Exported> {
    write(Survey::of(File::open(fixture())?)?, File::open(fixture())?, folder, &Invoker::Root)
}

/// The files in each table's folder.
fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = |folder: PathBuf| folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    entries(folder.into()).flat_map(entries).collect()
}

/// The id, on which data sets rely, follows from the content alone.
#[test]
fn the_trace_id_is_stable() {
    let plain = zstd::decode_all(File::open(fixture()).unwrap()).unwrap();
    let id = |bytes: &[u8]| Origin::of(&Survey::of(bytes).unwrap()).trace_id;
    assert_eq!(id(&plain), "20270102T112218Z-68ddec20c6d5283c");
    assert_eq!(id(&fs::read(fixture()).unwrap()), id(&plain));
    assert_ne!(id(&plain[..plain.len() - 8]), id(&plain));
}

/// Exported twice, a trace has one file a table, and all is private and the invoker's.
#[test]
fn files_are_private_and_never_doubled() {
    let (parent, invoker) = (tempfile::tempdir().unwrap(), Invoker::ordinary());
    fs::set_permissions(&parent, fs::Permissions::from_mode(0o1777)).unwrap();
    let (folder, bytes) = (parent.path().join("fleet"), fs::read(fixture()).unwrap());
    for _ in 0..2 {
        write(Survey::of(&bytes[..]).unwrap(), &bytes[..], &folder, &invoker).unwrap();
    }
    assert_eq!(files(&folder).len(), TABLES.len());
    for file in files(&folder) {
        for (path, mode) in file.ancestors().zip([0o600, 0o700, 0o700]) {
            let found = path.metadata().unwrap();
            assert_eq!((found.mode() & 0o777, found.uid()), (mode, invoker.uid()));
        }
    }
}

/// An export that fails at its very end leaves no file, not even a hidden one.
#[test]
fn a_trace_that_changes_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let plain = zstd::decode_all(File::open(fixture()).unwrap()).unwrap();
    let survey = Survey::of(&plain[..]).unwrap();
    let error =
        write(survey, &plain[..plain.len() - 8], folder.path(), &Invoker::Root).err().unwrap();
    assert!(error.to_string().contains("changed"), "{error}");
    assert_eq!(files(folder.path()), [] as [PathBuf; 0]);
}

/// A trace that is cut before its first event is refused, and not taken for an empty one.
#[test]
fn a_bare_header_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (trace, fleet) = (folder.path().join("cut.fxt"), folder.path().join("fleet"));
    let plain = zstd::decode_all(File::open(fixture()).unwrap()).unwrap();
    for len in [8, 40] {
        fs::write(&trace, &plain[..len]).unwrap();
        for error in
            [export(&trace, &fleet).err(), crate::analysis::sql::Rows::of_file(&trace).err()]
        {
            assert!(format!("{:#}", error.unwrap()).contains("before its first event"));
        }
    }
    assert!(!fleet.exists());
}

/// A link in the place of a table's folder is refused, and one in a file's place is replaced.
#[test]
fn links_are_not_followed() {
    let [folder, elsewhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let sched = folder.path().join("sched");
    symlink(&elsewhere, &sched).unwrap();
    assert!(write_fixture(folder.path()).err().unwrap().to_string().contains("symbolic link"));
    fs::remove_file(&sched).unwrap();
    let file = sched.join(write_fixture(folder.path()).unwrap().trace_id + ".parquet");
    fs::remove_file(&file).unwrap();
    symlink(elsewhere.path().join("target"), &file).unwrap();
    write_fixture(folder.path()).unwrap();
    assert!(!file.is_symlink() && elsewhere.path().read_dir().unwrap().count() == 0);
}
