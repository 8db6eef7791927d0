//! Downloads, kept between runs and shared between checkouts.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use schedtrace_tests::judge::tools_folder;

/// Returns the cache's folder `name`, which `fill` fills unless it has already done so from the
/// same `recipe`.
pub fn provide(
    name: &str,
    recipe: &str,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let _lock = lock(name)?;
    let folder = tools_folder().join(name);
    let stamp = folder.join(".recipe");
    if fs::read_to_string(&stamp).ok().as_deref() != Some(recipe) {
        eprintln!("Fetching {name}");
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir(&folder)?;
        fill(&folder).with_context(|| format!("cannot fetch {name}"))?;
        fs::write(stamp, recipe)?;
    }
    Ok(folder)
}

/// Keeps other runs out of `name` until the file is dropped.
pub fn lock(name: &str) -> Result<File> {
    let folder = tools_folder().join("locks");
    fs::create_dir_all(&folder)?;
    let file = File::create(folder.join(name))?;
    file.lock()?;
    Ok(file)
}
