//! All that is known of a living thread, in one place, since each further place is a cache miss.

use super::*;

#[derive(Debug)]
pub(super) struct Watch {
    pub in_scope: bool,
    /// It was out of scope during some of its open interval.
    pub was_outside: bool,
    pub kernel_thread: bool,
    pub is_carrier: bool,
    /// The last plain wait that it ended. The next is mostly alike.
    pub last_ended: Option<(State, Option<SyscallId>, WaitId)>,
    pub hindsight: Hindsight,
    /// These become its `Life`.
    pub track: Draft<Doing>,
    pub observed: Stretch,
    pub was_in_scope: bool,
    pub unseen: Option<Box<Unseen>>,
}

impl Watch {
    pub fn new(track: Draft<Doing>) -> Self {
        Self {
            in_scope: false,
            was_outside: false,
            kernel_thread: false,
            is_carrier: false,
            last_ended: None,
            hindsight: Hindsight::default(),
            track,
            observed: Stretch::default(),
            was_in_scope: false,
            unseen: None,
        }
    }
}
