//! The other projects' crates that the binary and its eBPF programs are made of.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::cmd;

use crate::binaries::Arch;
use crate::shell;

/// By name and version.
pub type Crates = BTreeMap<String, Crate>;

pub struct Crate {
    pub licence: String,
    pub folder: PathBuf,
    pub authors: String,
}

pub fn crates() -> Result<Crates> {
    let sh = shell()?;
    let host = format!("{}-unknown-linux-gnu", Arch::HOST.machine());
    let mut crates = BTreeMap::new();
    for (folder, target) in [("tracer", host.as_str()), ("tracer-ebpf", "bpfel-unknown-none")] {
        let _inside = sh.push_dir(folder);
        let tree = cmd!(
            sh,
            "cargo tree --locked --edges normal,no-proc-macro --prefix none --target {target}"
        )
        .read()?;
        let linked: BTreeSet<_> = tree.lines().filter_map(|line| line.split(" (").next()).collect();
        let metadata =
            cmd!(sh, "cargo metadata --locked --format-version 1 --filter-platform {target}")
                .read()?;
        let metadata: Value = serde_json::from_str(&metadata)?;
        for package in metadata["packages"].as_array().context("cargo lists no packages")? {
            let text = |field: &str| package[field].as_str().unwrap_or_default();
            let name = format!("{} v{}", text("name"), text("version"));
            if linked.contains(&*name) && !package["source"].is_null() {
                let authors: Vec<String> = serde_json::from_value(package["authors"].clone())?;
                let folder = Path::new(text("manifest_path")).with_file_name("");
                let (licence, authors) = (text("license").into(), authors.join(", "));
                crates.insert(name, Crate { licence, folder, authors });
            }
        }
    }
    ensure!(!crates.is_empty(), "cargo's tree and its metadata share no crate");
    Ok(crates)
}
