//! Tests on this machine's kernel, as root: `cargo xtask host-test`.
//!
//! They may use the judges. They never change cgroups, sysctls or CPUs: that is for `kernel`.

mod findings;
mod fleet;
mod harness;
mod html;
mod install;
mod open;
mod perfetto;
mod query;
mod record;
mod sources;
mod stacks;
mod top;
mod watch;
mod why;
