//! A shell in a real terminal of 80 by 24, which tmux provides.

use anyhow::{Context, Result};

use crate::{Lab, Process, run, wait_until};

/// Dropping it hangs up.
pub struct Terminal<'a> {
    lab: &'a Lab,
    _server: Process,
}

impl<'a> Terminal<'a> {
    pub const PROMPT: &'static str = "prompt>";

    pub fn open(lab: &'a Lab) -> Result<Self> {
        let mut server = lab.command("tmux", "-S tmux.socket -f /dev/null -D");
        let server = Process::spawn(server.env("LANG", "C.UTF-8").env_remove("TMUX"))?;
        server.wait_for("its socket", |_| Ok(lab.path("tmux.socket").exists()))?;
        let terminal = Self { lab, _server: server };
        let shell = format!("env PS1={} HISTFILE= bash --norc", Self::PROMPT);
        terminal.tmux(&format!("new-session -d -x 80 -y 24 {shell}"), &[])?;
        terminal.wait_for(Self::PROMPT)?;
        Ok(terminal)
    }

    /// Types a line, and Enter.
    pub fn enter(&self, line: &str) -> Result<()> {
        self.tmux("send-keys", &[line, "Enter"]).map(drop)
    }

    /// Presses a key such as `C-c`.
    pub fn press(&self, key: &str) -> Result<()> {
        self.tmux("send-keys", &[key]).map(drop)
    }

    pub fn screen(&self) -> Result<String> {
        self.tmux("capture-pane -p", &[])
    }

    /// The screen with the escape sequences of its colours and styles.
    pub fn styled_screen(&self) -> Result<String> {
        self.tmux("capture-pane -p -e", &[])
    }

    pub fn resize(&self, columns: u16, lines: u16) -> Result<()> {
        self.tmux(&format!("resize-window -x {columns} -y {lines}"), &[]).map(drop)
    }

    /// One of tmux's variables, such as `alternate_on` or `pane_tty`.
    pub fn variable(&self, name: &str) -> Result<String> {
        Ok(self.tmux("display-message -p", &[&format!("#{{{name}}}")])?.trim().to_owned())
    }

    /// Returns the first screen that shows `text`.
    pub fn wait_for(&self, text: &str) -> Result<String> {
        self.wait_until(text, |screen| screen.contains(text))
    }

    /// Returns the first screen of which `holds` is true.
    pub fn wait_until(&self, what: &str, holds: impl Fn(&str) -> bool) -> Result<String> {
        let mut screen = String::new();
        let shown = wait_until(what, || {
            screen = self.screen()?;
            Ok(holds(&screen))
        });
        shown.with_context(|| screen.clone()).map(|()| screen)
    }

    fn tmux(&self, command: &str, arguments: &[&str]) -> Result<String> {
        let mut client = self.lab.command("tmux", &format!("-u -N -S tmux.socket {command}"));
        Ok(run(client.args(arguments))?.success()?.stdout)
    }
}
