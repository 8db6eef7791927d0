//! Headless Chromium, which can reach nothing but loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// A browser with one page, at first blank, light, and 1280 by 720 pixels.
pub struct Chromium {
    node: Child,
    replies: BufReader<ChildStdout>,
}

/// What the browser has seen since it started.
#[derive(Debug, Deserialize)]
pub struct BrowserLog {
    /// The console's errors, uncaught exceptions, and dialogs.
    pub errors: Vec<String>,
    /// Every URL that a page or a worker asked for, the pages' own included.
    pub requests: Vec<String>,
}

impl Chromium {
    pub fn start() -> Result<Self> {
        let mut node = Command::new("node")
            .arg(super::script("chromium.mjs"))
            .arg(super::tool("playwright")?)
            .arg(browser()?)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start `node`")?;
        let replies = BufReader::new(node.stdout.take().context("no stdout")?);
        Ok(Self { node, replies })
    }

    /// Goes to `url`, and waits for its `load` event.
    pub fn open(&mut self, url: &str) -> Result<()> {
        self.call("open", json!([url]))
    }

    /// The value of a JavaScript expression. A promise is waited for.
    pub fn evaluate<T: DeserializeOwned>(&mut self, expression: &str) -> Result<T> {
        self.call("evaluate", json!([expression]))
    }

    /// Waits until a JavaScript expression is truthy.
    pub fn wait_for(&mut self, condition: &str) -> Result<()> {
        let truthy = format!("(async () => Boolean(await ({condition})))()");
        let outcome = crate::wait_until(condition, || self.evaluate(&truthy));
        outcome.with_context(|| format!("{:?}", self.log()))
    }

    /// Clicks the first element that a Playwright selector finds, once it is there.
    pub fn click(&mut self, selector: &str) -> Result<()> {
        self.call("click", json!([selector]))
    }

    /// Moves the pointer to a place in the window, as for a mark on a canvas.
    pub fn point_at(&mut self, x: f64, y: f64) -> Result<()> {
        self.call("point", json!([x, y]))
    }

    pub fn resize(&mut self, width: u32, height: u32) -> Result<()> {
        self.call("resize", json!([width, height]))
    }

    pub fn prefer_dark(&mut self, dark: bool) -> Result<()> {
        self.call("scheme", json!([if dark { "dark" } else { "light" }]))
    }

    /// Writes a picture of the whole page to a `.png` file.
    pub fn screenshot(&mut self, path: &Path) -> Result<()> {
        self.call("screenshot", json!([path]))
    }

    pub fn log(&mut self) -> Result<BrowserLog> {
        self.call("log", json!([]))
    }

    fn call<T: DeserializeOwned>(&mut self, action: &str, parameters: Value) -> Result<T> {
        let request = json!([action, parameters]);
        writeln!(self.node.stdin.as_mut().context("no stdin")?, "{request}")?;
        let reply = self.replies.by_ref().lines().next().context("Chromium's driver died")??;
        let reply: Result<T, String> =
            serde_json::from_str(&reply).with_context(|| format!("{request}: {reply}"))?;
        reply.map_err(|error| anyhow!("{request}: {error}"))
    }
}

impl Drop for Chromium {
    /// Waiting closes the driver's stdin, at whose end it closes the browser.
    fn drop(&mut self) {
        let _ = self.node.wait();
    }
}

fn browser() -> Result<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .map(|folder| folder.join("chromium"))
        .find(|path| path.is_file())
        .context("`chromium` is missing: run `cargo xtask setup`")
}
