//! How the timeline's enumerations are spelled in a file. Each table serves both directions.

use super::key::Key;
use super::wire::ThreadState;
use crate::timeline::{Source, StackRole, State, TriggerKind, Visibility};

/// A value that is stored as a fixed string.
pub trait Keyed: Sized {
    fn key(self) -> Key;
    fn from_key(key: Key) -> Option<Self>;
}

macro_rules! keyed {
    ($type:ident: $($variant:ident),*) => {
        impl Keyed for $type {
            #[inline]
            fn key(self) -> Key {
                match self { $(Self::$variant => Key::$variant,)* }
            }

            #[inline]
            fn from_key(key: Key) -> Option<Self> {
                match key { $(Key::$variant => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

keyed!(Source: Ebpf, Perf, Proc, Foreign);
keyed!(TriggerKind: CpuWait, Throttled, Uninterruptible, Signal);
keyed!(StackRole: Kernel, User, WakerKernel, WakerUser);
keyed!(State: Running, Runnable, Preempted, Waking, Sleeping, Uninterruptible, UninterruptibleIo,
    Stopped, Traced, Dead, Zombie, Idle, Parked, Unknown);

macro_rules! visibility {
    ($($field:ident),*) => {
        /// Each field under its name. A field that is missing here does not compile.
        fn sights(sees: &mut Visibility) -> Vec<(&'static str, &mut bool)> {
            let Visibility { $($field),* } = sees;
            vec![$((stringify!($field), $field)),*]
        }
    };
}

visibility!(
    uninterruptible,
    migrations,
    enqueue,
    syscalls,
    blocked_functions,
    throttling,
    stacks,
    only_totals,
    only_samples
);

/// The names of the fields that are set, with commas between.
pub fn visibility_text(mut sees: Visibility) -> String {
    let set = sights(&mut sees).into_iter().filter(|(_, is_set)| **is_set);
    set.map(|(name, _)| name).collect::<Vec<_>>().join(",")
}

pub fn parse_visibility(text: &str) -> Visibility {
    let mut sees = Visibility::default();
    for (name, is_set) in sights(&mut sees) {
        *is_set = text.split(',').any(|word| word == name);
    }
    sees
}

/// The nearest of the format's own states.
#[inline]
pub fn thread_state(state: State) -> ThreadState {
    match state {
        State::Running | State::Runnable | State::Preempted | State::Waking => ThreadState::RUNNING,
        State::Sleeping
        | State::Uninterruptible
        | State::UninterruptibleIo
        | State::Idle
        | State::Parked => ThreadState::BLOCKED,
        State::Stopped | State::Traced => ThreadState::SUSPENDED,
        State::Zombie => ThreadState::DYING,
        State::Dead => ThreadState::DEAD,
        State::Unknown => ThreadState::UNDEFINED,
    }
}

/// What one of the format's states means when no argument refines it.
#[inline]
pub fn plain_state(state: ThreadState) -> State {
    match state {
        ThreadState::NEW => State::Runnable,
        ThreadState::RUNNING => State::Preempted,
        ThreadState::SUSPENDED => State::Stopped,
        ThreadState::BLOCKED => State::Sleeping,
        ThreadState::DYING => State::Zombie,
        ThreadState::DEAD => State::Dead,
        _ => State::Unknown,
    }
}
