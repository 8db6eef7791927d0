//! Turns the bytes of a task's or a stack's record into a note for the merge.

use bytemuck::{Pod, Zeroable};
use schedtrace_common::{RecordKind, StackRecord, TaskRecord};

use crate::capture::merge::Merge;
use crate::capture::normaliser::Note;
use crate::clock::KernelClock;

/// The kernel sends only the part of a record that it has filled.
pub fn padded<T: Pod>(bytes: &[u8]) -> T {
    let mut value: T = Zeroable::zeroed();
    let length = bytes.len().min(size_of::<T>());
    bytemuck::bytes_of_mut(&mut value)[..length].copy_from_slice(&bytes[..length]);
    value
}

/// Returns whether it tells of a task under a CPU quota.
pub fn add_record(merge: &mut Merge<Note>, clock: KernelClock, bytes: &[u8]) -> bool {
    if padded::<RecordKind>(bytes).is_stack() {
        let record: Box<StackRecord> = padded::<StackRecord>(bytes).into();
        merge.add(clock.convert(record.time), Note::Stack(record));
        false
    } else {
        let record: Box<TaskRecord> = padded::<TaskRecord>(bytes).into();
        let has_quota = record.limited_group != 0;
        merge.add(clock.convert(record.time), Note::Task(record));
        has_quota
    }
}
