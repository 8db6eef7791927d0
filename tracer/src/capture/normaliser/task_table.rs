//! The tasks by key. Every event looks up two, so a remembered position spares most of the hashing.

use rustc_hash::FxHashMap;
use schedtrace_common::{BUCKETS, TaskKey};

use super::task::Task;
use crate::prefetch::prefetch;

#[repr(align(64))]
struct Entry(TaskKey, Task);

const _: () = assert!(size_of::<Entry>() == 64);

pub struct TaskTable {
    entries: Vec<Entry>,
    positions: FxHashMap<TaskKey, u32>,
    /// By bucket: where a task of that bucket last was. It may be out of date.
    hints: Box<[u32; BUCKETS as usize]>,
    latest: usize,
}

impl Default for TaskTable {
    fn default() -> Self {
        let hints = Box::new([0; BUCKETS as usize]);
        Self { entries: Vec::new(), positions: FxHashMap::default(), hints, latest: 0 }
    }
}

impl TaskTable {
    #[inline(always)]
    fn hinted(&self, key: TaskKey) -> Option<usize> {
        let position = self.hints[key.bucket() as usize] as usize;
        (self.entries.get(position)?.0 == key).then_some(position)
    }

    #[inline(never)]
    fn position(&self, key: TaskKey) -> Option<usize> {
        self.positions.get(&key).map(|position| *position as usize)
    }

    #[inline(always)]
    pub fn get(&self, key: &TaskKey) -> Option<&Task> {
        Some(&self.entries[self.hinted(*key).or_else(|| self.position(*key))?].1)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: &TaskKey) -> Option<&mut Task> {
        let position = self.find(*key)?;
        Some(&mut self.entries[position].1)
    }

    #[inline(always)]
    fn find(&mut self, key: TaskKey) -> Option<usize> {
        self.hinted(key).or_else(|| {
            let position = self.position(key)?;
            self.hints[key.bucket() as usize] = position as u32;
            Some(position)
        })
    }

    /// For the task that holds a CPU, which is mostly the one that was last switched to.
    #[inline(always)]
    pub fn current_mut(&mut self, key: &TaskKey) -> Option<&mut Task> {
        if self.entries.get(self.latest).is_some_and(|entry| entry.0 == *key) {
            return Some(&mut self.entries[self.latest].1);
        }
        self.get_mut(key)
    }

    #[inline(always)]
    pub fn next_mut(&mut self, key: &TaskKey) -> Option<&mut Task> {
        self.latest = self.find(*key)?;
        Some(&mut self.entries[self.latest].1)
    }

    /// The task is about to be looked up.
    #[inline(always)]
    pub fn expect(&mut self, key: TaskKey) {
        if let Some(&position) = self.positions.get(&key) {
            self.hints[key.bucket() as usize] = position;
            prefetch(&self.entries[position as usize]);
        }
    }

    pub fn insert(&mut self, key: TaskKey, task: Task) {
        self.remove(&key);
        self.positions.insert(key, self.entries.len() as u32);
        self.entries.push(Entry(key, task));
    }

    pub fn remove(&mut self, key: &TaskKey) -> Option<Task> {
        let position = self.positions.remove(key)?;
        let Entry(_, task) = self.entries.swap_remove(position as usize);
        if let Some(Entry(moved, _)) = self.entries.get(position as usize) {
            self.positions.insert(*moved, position);
        }
        Some(task)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&TaskKey, &Task)> {
        self.entries.iter().map(|Entry(key, task)| (key, task))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Task> {
        self.entries.iter_mut().map(|Entry(_, task)| task)
    }
}
