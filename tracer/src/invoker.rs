//! The user who typed the command. Our privileges are for tracing alone: files are written, and
//! programs run, with no more rights than that user has.

mod account;

use std::sync::OnceLock;
use std::{env, io, panic, thread};

use anyhow::{Context, Result};
use rustix::process::geteuid;
use rustix::thread::{self as credentials, CapabilitySet, CapabilitySets};

pub use self::account::Account;
use crate::text::escape;

#[derive(Clone, Debug)]
pub enum Invoker {
    /// Root, with nobody behind it.
    Root,
    /// The user that we run as. Any capabilities that we hold are not theirs.
    Unprivileged,
    Sudo(Account),
}

impl Invoker {
    /// Fails, rather than act as root, if sudo's variables make no sense.
    pub fn detect() -> Result<Self> {
        if !geteuid().is_root() {
            return Ok(Self::Unprivileged);
        }
        // The look-up starts programs, which should not happen again in the midst of a recording.
        static KNOWN: OnceLock<Invoker> = OnceLock::new();
        let invoker = match (KNOWN.get(), id_from_env("SUDO_UID")?) {
            (Some(known), _) => return Ok(known.clone()),
            (_, None | Some(0)) => Self::Root,
            (_, Some(uid)) => Self::Sudo(Account::look_up(uid, id_from_env("SUDO_GID")?)?),
        };
        Ok(KNOWN.get_or_init(|| invoker).clone())
    }

    /// Runs `job` with this user's rights. Credentials belong to a thread, so it gets its own.
    pub fn act<T: Send>(&self, job: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        thread::scope(|scope| {
            let actor = thread::Builder::new().spawn_scoped(scope, || {
                self.assume().context("cannot take on the invoking user's credentials")?;
                job()
            })?;
            actor.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
        })
    }

    /// Gives the calling thread this user's rights for good. It only makes system calls, so it may
    /// run between `fork` and `exec`.
    pub(crate) fn assume(&self) -> io::Result<()> {
        match self {
            Self::Root => return Ok(()),
            Self::Unprivileged => {}
            Self::Sudo(Account { uid, gid, groups, .. }) => {
                credentials::set_thread_groups(groups)?;
                credentials::set_thread_res_gid(*gid, *gid, *gid)?;
                credentials::set_thread_res_uid(*uid, *uid, *uid)?;
            }
        }
        // The kernel keeps the ambient set within the permitted one, so that empties too.
        let none = CapabilitySet::empty();
        let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
        Ok(credentials::set_capabilities(None, sets)?)
    }

    /// Ends an error message, for a user who expects sudo to have allowed anything.
    pub(crate) fn as_whom(&self) -> String {
        match self {
            Self::Sudo(account) => format!(" as {}, who ran sudo", escape::terminal(&account.name)),
            _ => String::new(),
        }
    }
}

fn id_from_env(variable: &str) -> Result<Option<u32>> {
    let Some(value) = env::var_os(variable).filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    parse_id(value.as_encoded_bytes()).map(Some).with_context(|| {
        format!("{variable} is '{}', which is no id", escape::terminal(value.as_encoded_bytes()))
    })
}

fn parse_id(text: &[u8]) -> Option<u32> {
    // To the kernel, the highest id means "leave it as it is".
    str::from_utf8(text).ok()?.parse().ok().filter(|&id| id != u32::MAX)
}

#[cfg(test)]
impl Invoker {
    /// Someone without rights: `nobody` behind sudo if the tests run as root, else their user.
    pub(crate) fn ordinary() -> Self {
        if !geteuid().is_root() {
            return Self::Unprivileged;
        }
        Self::Sudo(Account::look_up(65534, Some(65534)).unwrap())
    }

    pub(crate) fn uid(&self) -> u32 {
        self.act(|| Ok(geteuid().as_raw())).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use rustix::process::Gid;

    use super::*;

    /// The job has no capabilities, and the rest of the process keeps its own.
    #[test]
    fn acting_changes_one_thread_only() {
        let rights = || (geteuid(), credentials::capabilities(None).unwrap());
        let before = rights();
        let (uid, capabilities) = Invoker::ordinary().act(|| Ok(rights())).unwrap();
        assert!(!uid.is_root() && capabilities.permitted.is_empty());
        assert_eq!(rights(), before);
    }

    /// A user that no database knows gets sudo's group alone, and without that is refused.
    #[test]
    fn an_unknown_user_never_gets_roots_groups() {
        let account = Account::look_up(3_999_999, Some(77)).unwrap();
        assert_eq!(account.groups, [Gid::from_raw(77)]);
        assert!(Account::look_up(3_999_999, None).is_err());
    }
}
