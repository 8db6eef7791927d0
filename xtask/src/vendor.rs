//! Copies the HTML report's chart library into the tracer, so that building needs no npm.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::{cache, setup, shell};

const FOLDER: &str = "tracer/src/output/html/vendor";

/// Name, version, and the SHA-256 of npm's tarball. ECharts' bundle has zrender in it.
const PACKAGES: [(&str, &str, &str); 2] = [
    ("echarts", "6.1.0", "681aff88cc1038c3fa941a3a53d1b177a52250b05335efc607d6105ae13be481"),
    ("zrender", "6.1.0", "38f2fb722a638be016ca0175b139c40c886ef47fc2afdb741b2e7e7ae9683f9c"),
];
const LICENCES: [&str; 4] =
    ["echarts/NOTICE", "echarts/LICENSE", "echarts/licenses/LICENSE-d3", "zrender/LICENSE"];

pub fn refresh(check: bool) -> Result<()> {
    let (sh, packages) = (shell()?, packages()?);
    let mut licences = PACKAGES.map(|(name, version, _)| format!("{name} {version}\n")).concat();
    for file in LICENCES {
        licences +=
            &format!("\n==== {file}\n\n{}\n", sh.read_file(packages.join(file))?.trim_end());
    }
    let library = sh.read_file(packages.join("echarts/dist/echarts.min.js"))?;
    let markup = ["</script", "<!--"].map(|it| library.to_lowercase().contains(it));
    ensure!(markup == [false; 2], "the library cannot stand inside a script element");
    for (name, content) in [("echarts.min.js", library), ("LICENSES.txt", licences)] {
        let path = format!("{FOLDER}/{name}");
        if sh.read_file(&path).ok().as_ref() != Some(&content) {
            ensure!(!check, "{path} is not the pinned release's: run `cargo xtask vendor`");
            sh.write_file(&path, content)?;
            eprintln!("Wrote {path}");
        }
    }
    Ok(())
}

/// A folder with each package unpacked, type declarations included.
pub fn packages() -> Result<PathBuf> {
    cache::provide("echarts", &format!("{PACKAGES:?}"), |folder| {
        PACKAGES.iter().try_for_each(|(name, version, sha256)| {
            setup::unpack_npm(&format!("{name}@{version}"), sha256, "package", &folder.join(name))
        })
    })
}
