//! Runs the command under trace as if the invoking user's shell had started it.

mod inherited;

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fmt, fs};

use anyhow::{Context, Result};
use rustix::fs::{Access, access};
use tokio::process::{Child, Command};

use crate::invoker::Invoker;
use crate::text::escape;
use crate::timeline::Name;

pub use inherited::raise_limits;

/// What `execvp` searches when `PATH` is not set.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// A command whose program has been found.
#[derive(Debug)]
pub struct Launch {
    invoker: Invoker,
    program: PathBuf,
    argv: Vec<OsString>,
    /// With it, the command keeps off the terminal: it reads nothing there, and writes here.
    pub log: Option<fs::File>,
}

/// Why a command cannot start. Downcast to it for the status that a shell would give.
#[derive(Debug)]
pub struct LaunchError {
    message: String,
    found: bool,
}

impl Launch {
    pub fn prepare(argv: &[OsString]) -> Result<Self> {
        Self::prepare_as(Invoker::detect()?, argv)
    }

    fn prepare_as(invoker: Invoker, argv: &[OsString]) -> Result<Self> {
        let name = argv.first().context("no command to run")?;
        let search_path = env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
        let program = invoker.act(|| Ok(resolve(name, &search_path)))?.map_err(|error| {
            let found = error.kind() != ErrorKind::NotFound;
            let cause = match invoker {
                _ if found => error.to_string(),
                _ if is_path(name) => "no such file".into(),
                Invoker::Sudo(_) => "command not found in sudo's PATH; give its full path".into(),
                _ => "command not found".into(),
            };
            LaunchError::new(name, &invoker, &cause, found)
        })?;
        Ok(Self { invoker, program, argv: argv.into(), log: None })
    }

    /// The program's file name. Its arguments may hold secrets, so they are not on offer.
    pub fn name(&self) -> Name {
        self.program.file_name().unwrap_or_default().as_encoded_bytes().into()
    }

    /// In a shell from `sudo -i`, it is a surprise that a command does not run as root.
    pub fn as_whom(&self) -> String {
        self.invoker.as_whom()
    }

    /// Forks from the calling thread, which must be inside a tokio runtime.
    pub fn spawn(self, stdout_to_stderr: bool) -> Result<Child> {
        let mut command = Command::new(&self.program);
        command.arg0(&self.argv[0]).args(&self.argv[1..]);
        if stdout_to_stderr {
            command.stdout(io::stderr());
        }
        if let Some(log) = &self.log {
            command.stdout(log.try_clone()?);
            if io::stderr().is_terminal() {
                command.stderr(log.try_clone()?);
            }
            if io::stdin().is_terminal() {
                command.stdin(Stdio::null());
            }
        }
        if let Invoker::Sudo(account) = &self.invoker {
            command.env("HOME", &account.home).env("SHELL", &account.shell);
            command.env("USER", &account.name).env("LOGNAME", &account.name);
            for variable in ["SUDO_COMMAND", "SUDO_GID", "SUDO_HOME", "SUDO_UID", "SUDO_USER"] {
                command.env_remove(variable);
            }
        }
        inherited::restore_in_child(&mut command, self.invoker.clone());
        command.spawn().map_err(|error| {
            let found = error.kind() != ErrorKind::NotFound;
            let cause = if found { error.to_string() } else { "its interpreter is missing".into() };
            LaunchError::new(&self.argv[0], &self.invoker, &cause, found).into()
        })
    }
}

impl LaunchError {
    fn new(name: &OsStr, invoker: &Invoker, cause: &str, found: bool) -> Self {
        let name = escape::terminal(name.as_encoded_bytes());
        Self { message: format!("cannot run '{name}'{}: {cause}", invoker.as_whom()), found }
    }

    /// 127 if the program was not found, and 126 if it cannot be executed.
    pub fn exit_code(&self) -> u8 {
        if self.found { 126 } else { 127 }
    }
}

impl fmt::Display for LaunchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for LaunchError {}

fn is_path(name: &OsStr) -> bool {
    name.as_encoded_bytes().contains(&b'/')
}

/// The first executable of that name. As in a shell, a file that is not executable is passed over,
/// and blamed only if there is no other.
fn resolve(name: &OsStr, search_path: &OsStr) -> io::Result<PathBuf> {
    if is_path(name) {
        return check_executable(name.as_ref()).map(|()| name.into());
    }
    let mut failure = ErrorKind::NotFound.into();
    // An empty entry means the working directory.
    let candidates =
        env::split_paths(search_path).map(|entry| Path::new(".").join(entry).join(name));
    for candidate in candidates.filter(|candidate| candidate.is_file()) {
        match check_executable(&candidate) {
            Ok(()) => return Ok(candidate),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

fn check_executable(path: &Path) -> io::Result<()> {
    if fs::metadata(path)?.is_dir() {
        return Err(ErrorKind::IsADirectory.into());
    }
    Ok(access(path, Access::EXEC_OK)?)
}

#[cfg(test)]
mod tests;
