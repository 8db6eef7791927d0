//! `fixtures` holds /proc files from QEMU guests with Debian's kernels. In each, `self` is a stopped
//! shell whose name holds `)`, a newline and a byte that is not UTF-8.

mod choosing;
mod reading;
mod sampling;

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::{TempDir, tempdir};

use super::reader::Reader;
use super::*;
use crate::timeline::*;

const KERNELS: [&str; 6] = ["5.10", "6.1", "6.1-rt", "6.12-arm64", "6.12-cpu1-offline", "7.3"];

fn fixture(kernel: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src/counters/tests/fixtures").join(kernel)
}

fn select(list: &str) -> Selection {
    list.parse().unwrap()
}

fn id_of(selection: &Selection, name: &str) -> CounterId {
    selection.iter().find(|(_, counter)| counter.name == name).unwrap().0
}

/// A thread of process 1.
fn target(tid: u32) -> Target {
    Target {
        thread: Utid(tid),
        process: Upid(1),
        tid: Tid(tid),
        pid: Pid(1),
        name: "worker".into(),
    }
}

/// A copy of a fixture that a test may change. Threads 1 and 2 are its `self`.
struct Tree(TempDir);

impl Tree {
    fn of(kernel: &str) -> Self {
        let tree = Self(tempdir().unwrap());
        copy(&fixture(kernel), &tree.root());
        fs::create_dir_all(tree.root().join("1/task")).unwrap();
        for thread in ["1/task/1", "1/task/2"] {
            std::os::unix::fs::symlink("../../self", tree.root().join(thread)).unwrap();
        }
        tree
    }

    fn root(&self) -> PathBuf {
        self.0.path().join("proc")
    }

    fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        let path = self.root().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn edit(&self, file: &str, from: &str, to: &str) {
        let text = fs::read_to_string(self.root().join(file)).unwrap();
        assert!(text.contains(from));
        self.write(file, text.replace(from, to));
    }

    /// Reads the system and thread 1 once.
    fn read(&self, list: &str) -> Reading {
        let (selection, mut samples, mut notices) = (select(list), Vec::new(), Vec::new());
        let mut reader = Reader::open(&self.root(), &selection, &mut samples, &mut notices);
        assert!(reader.read_task(&target(1), true, &mut samples));
        Reading { selection, reader, samples, notices }
    }
}

fn copy(from: &Path, to: &Path) {
    if from.is_file() {
        fs::copy(from, to).unwrap();
        return;
    }
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().flatten() {
        copy(&entry.path(), &to.join(entry.file_name()));
    }
}

struct Reading {
    selection: Selection,
    reader: Reader,
    samples: Vec<Sample>,
    notices: Vec<String>,
}

impl Reading {
    fn tracks(&self, name: &str) -> Vec<(Owner, i64)> {
        let id = id_of(&self.selection, name);
        let samples = self.samples.iter().filter(|sample| sample.counter == id);
        samples.map(|sample| (sample.owner, sample.value)).collect()
    }

    fn value(&self, name: &str) -> i64 {
        let [(_, value)] = self.tracks(name)[..] else { panic!("{name} has not one sample") };
        value
    }
}
