//! Starts the user's browser.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{geteuid, getuid};

use crate::invoker::Invoker;
use crate::text::escape;

pub fn is_over_ssh() -> bool {
    ["SSH_CONNECTION", "SSH_TTY"].into_iter().any(|name| variable(name).is_some())
}

/// This machine, as `ssh` would take it. The address that a client reached may be one behind NAT,
/// so the name is the better guess.
pub fn ssh_destination() -> String {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let user = variable("SUDO_USER").or_else(|| variable("USER"));
    escape::shell(user.map_or(host.clone(), |user| format!("{user}@{host}")).as_bytes())
}

/// The error says why no browser was started.
pub fn start(link: &str) -> Result<Child, String> {
    if is_over_ssh() {
        return Err("this is an ssh session".into());
    }
    if geteuid().is_root() || getuid().is_root() {
        return Err("no browser is started as root".into());
    }
    let has_screen = ["DISPLAY", "WAYLAND_DISPLAY"].into_iter().any(|it| variable(it).is_some());
    let choices = variable("BROWSER").or_else(|| has_screen.then(|| "xdg-open".into()));
    let choices = choices.ok_or("there is no display")?;
    let mut failure = "BROWSER names no program".to_owned();
    for mut command in choices.split(':').filter_map(|choice| command(choice, link)) {
        // In a group of its own it outlives a Ctrl-C, and it gets none of our capabilities.
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        match Invoker::Unprivileged.act(|| Ok(command.spawn()?)) {
            Ok(child) => return Ok(child),
            Err(error) => {
                failure = format!("cannot run {}: {error}", command.get_program().display())
            }
        }
    }
    Err(failure)
}

/// One entry of `BROWSER`: a path, or words in which `%s` stands for the link.
fn command(choice: &str, link: &str) -> Option<Command> {
    let is_path = choice.starts_with('/') && std::path::Path::new(choice).is_file();
    let words: Vec<_> = if is_path { vec![choice] } else { choice.split_whitespace().collect() };
    let (program, arguments) = words.split_first()?;
    let mut command = Command::new(program);
    command.args(arguments.iter().map(|word| word.replace("%s", link)));
    command.args((!choice.contains("%s")).then_some(link));
    Some(command)
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The link is always one argument, and no shell sees it.
    #[test]
    fn browser_entries_take_the_link() {
        let words = |choice| format!("{:?}", command(choice, "http://a/#!/?b").unwrap());
        assert_eq!(words("firefox"), r#""firefox" "http://a/#!/?b""#);
        assert_eq!(words(" chromium --app=%s -n"), r#""chromium" "--app=http://a/#!/?b" "-n""#);
        assert!(command(" ", "link").is_none());
    }
}
