//! Who a user is. The system's own programs are asked, because a static binary cannot load the C
//! library's modules for LDAP and the like.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use rustix::process::{Gid, Uid};

use super::parse_id;

/// They run as root, so the caller's `PATH` has no say. The last folder is NixOS's.
const SYSTEM_PATH: &str = "/usr/bin:/bin:/run/current-system/sw/bin";

#[derive(Clone, Debug)]
pub struct Account {
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
    pub name: String,
    pub home: PathBuf,
    pub shell: PathBuf,
}

impl Account {
    pub(crate) fn look_up(uid: u32, gid: Option<u32>) -> Result<Self> {
        // Busybox has no `getent`. In a container the user may have no entry, or there may be no
        // database at all.
        let entries = ask("getent", &["passwd", &uid.to_string()])
            .or_else(|_| std::fs::read("/etc/passwd"))
            .unwrap_or_default();
        let entry = entries.split(|&byte| byte == b'\n').find_map(|line| Self::parse(line, uid));
        let gid = (gid.map(Gid::from_raw).or(entry.as_ref().map(|entry| entry.gid)))
            .with_context(|| format!("SUDO_GID is not set, and user {uid} has no account"))?;
        let Some(entry) = entry else {
            let (name, home, shell) = (uid.to_string(), "/".into(), "/bin/sh".into());
            return Ok(Self { uid: Uid::from_raw(uid), gid, groups: vec![gid], name, home, shell });
        };
        let mut groups = groups_of(&entry.name)
            .with_context(|| format!("cannot list the groups of user {uid} with `id -G`"))?;
        groups.retain(|&group| group != gid);
        groups.insert(0, gid);
        Ok(Self { gid, groups, ..entry })
    }

    /// A line in the form of `/etc/passwd`, if it is this user's.
    fn parse(line: &[u8], uid: u32) -> Option<Self> {
        let fields: Vec<_> = line.split(|&byte| byte == b':').collect();
        let [name, _, own, gid, .., home, shell] = fields[..] else { return None };
        Some(Self {
            uid: Uid::from_raw(parse_id(own).filter(|&own| own == uid)?),
            gid: Gid::from_raw(parse_id(gid)?),
            groups: Vec::new(),
            name: String::from_utf8_lossy(name).into(),
            home: OsStr::from_bytes(home).into(),
            shell: OsStr::from_bytes(shell).into(),
        })
    }
}

fn groups_of(name: &str) -> Result<Vec<Gid>> {
    let answer = ask("id", &["-G", "--", name])?;
    let ids = answer.trim_ascii().split(|&byte| byte == b' ');
    ids.map(|id| parse_id(id).map(Gid::from_raw).context("it gave no list")).collect()
}

/// What the program prints, which is nothing if it knows no answer.
fn ask(program: &str, arguments: &[&str]) -> io::Result<Vec<u8>> {
    let mut command = Command::new(program);
    command.args(arguments).env_clear().env("PATH", SYSTEM_PATH);
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut answer = Vec::new();
    let read = child.stdout.take().map(|mut stdout| stdout.read_to_end(&mut answer));
    // There is no status to wait for if we were started with SIGCHLD ignored.
    let _ = child.wait();
    read.transpose().map(|_| answer)
}
