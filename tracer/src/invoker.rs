//! The user who typed the command. Our privileges are for tracing alone: files are written, and
//! programs run, with no more rights than that user has.

use std::ffi::CString;
use std::path::PathBuf;
use std::{env, io, panic, thread};

use anyhow::{Context, Result};
use nix::unistd::{User, getgrouplist};
use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{self as credentials, CapabilitySet, CapabilitySets};

use crate::output::escape;

#[derive(Clone, Debug)]
pub enum Invoker {
    /// Root, with nobody behind it.
    Root,
    /// The user that we run as. Any capabilities that we hold are not theirs.
    Unprivileged,
    Sudo(Account),
}

#[derive(Clone, Debug)]
pub struct Account {
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
    pub name: String,
    pub home: PathBuf,
    pub shell: PathBuf,
}

impl Invoker {
    /// Fails, rather than act as root, if sudo's variables make no sense.
    pub fn detect() -> Result<Self> {
        if !geteuid().is_root() {
            return Ok(Self::Unprivileged);
        }
        match id_from_env("SUDO_UID")? {
            None | Some(0) => Ok(Self::Root),
            Some(uid) => Account::look_up(uid, id_from_env("SUDO_GID")?).map(Self::Sudo),
        }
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

impl Account {
    pub(crate) fn look_up(uid: u32, gid: Option<u32>) -> Result<Self> {
        // In a container the user may have no entry, or there may be no database at all.
        let entry = User::from_uid(uid.into()).ok().flatten();
        let gid = gid
            .or(entry.as_ref().map(|user| user.gid.as_raw()))
            .with_context(|| format!("SUDO_GID is not set, and user {uid} has no account"))?;
        let (groups, name, home, shell) = match entry {
            Some(user) => {
                let groups = getgrouplist(&CString::new(user.name.as_str())?, gid.into())
                    .with_context(|| format!("cannot list the groups of user {uid}"))?;
                (groups, user.name, user.dir, user.shell)
            }
            None => (vec![gid.into()], uid.to_string(), "/".into(), "/bin/sh".into()),
        };
        let groups = groups.iter().map(|group| Gid::from_raw(group.as_raw())).collect();
        Ok(Self { uid: Uid::from_raw(uid), gid: Gid::from_raw(gid), groups, name, home, shell })
    }
}

fn id_from_env(variable: &str) -> Result<Option<u32>> {
    let Some(value) = env::var_os(variable).filter(|value| !value.is_empty()) else {
        return Ok(None);
    };
    // To the kernel, the highest id means "leave it as it is".
    let id = value.to_str().and_then(|text| text.parse().ok()).filter(|&id| id != u32::MAX);
    id.map(Some).with_context(|| {
        format!("{variable} is '{}', which is no id", escape::terminal(value.as_encoded_bytes()))
    })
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
