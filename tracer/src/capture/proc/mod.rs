//! Threads as /proc shows them. A `Census` sweeps those in scope, and the `Roster` turns what it
//! finds into events.

mod census;
mod files;
mod ledger;
mod members;
mod quotas;
mod roster;
mod sweeper;
mod view;

pub use self::census::Census;
pub use self::files::{Identity, Sighting, TaskId, check};
pub use self::ledger::Place;
pub use self::members::Adoption;
pub use self::roster::Roster;
pub use self::sweeper::{Outcome, Sweeper};
pub use self::view::*;
use crate::timeline::*;

/// What a sweep finds.
pub enum Note {
    /// A thread that is new since the last sweep, dated to its creation. `Seen` follows.
    Born(Box<Sighting>),
    Seen(Box<Sighting>),
    Gone(Tid),
    /// It is no longer in scope.
    Left(Tid),
    Swept {
        began: Timestamp,
    },
    Cgroup(Box<CgroupInfo>),
    CgroupGone(CgroupId),
    Throttled {
        cgroup: CgroupId,
        time: Nanos,
        periods: u64,
    },
    Finished(Box<Outcome>),
}
