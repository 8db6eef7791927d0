//! Readers of our files that we did not write. `cargo xtask setup` installs them.

mod agreement;
mod chromium;
mod engines;
mod fxt;
mod perfetto;
mod perfetto_ui;
mod rpc;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

pub use agreement::Agreement;
pub use chromium::{BrowserLog, Chromium};
pub use engines::{Engine, Row};
pub use fxt::count_fxt_records;
pub use perfetto::Perfetto;
pub use perfetto_ui::PerfettoUi;

/// Where downloaded tools are kept: `$SCHEDTRACE_TOOLS`, or `~/.cache/schedtrace-tools`.
pub fn tools_folder() -> PathBuf {
    let default = || std::env::home_dir().unwrap_or_default().join(".cache/schedtrace-tools");
    std::env::var_os("SCHEDTRACE_TOOLS").map_or_else(default, PathBuf::from)
}

fn tool(name: &str) -> Result<PathBuf> {
    let path = tools_folder().join(name);
    ensure!(path.exists(), "{} is missing: run `cargo xtask setup`", path.display());
    Ok(path)
}

fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("judges").join(name)
}
