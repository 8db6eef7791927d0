//! Every wait has its true reason. `docs/faults.md` lists the cases.

mod cgroup;
mod details;
mod edges;
mod identity;
pub mod privileges;
mod scopes;
mod signals;
mod stage;
mod throttling;
mod top;
mod wakers;
mod wakeups;
