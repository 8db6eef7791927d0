//! End-to-end tests measure a machine whose CPUs can be paused at any time, so one that fails is run
//! again by itself. Every run is printed.

use anyhow::{Context, Result, bail};

const RERUNS: usize = 2;
/// Of what the tests that still fail said. The rest is further up in the output.
const QUOTED_LINES: usize = 24;

/// `run` is given the test binary's arguments, and returns its log if it fails.
pub fn until_passed(
    mut arguments: Vec<String>,
    mut run: impl FnMut(&[String]) -> Result<Option<String>>,
) -> Result<()> {
    let mut reruns = 0;
    while let Some(log) = run(&arguments)? {
        let (reasons, names) = failures(&log).context("the tests did not finish")?;
        if reruns == RERUNS {
            let reasons: Vec<_> = reasons.lines().take(QUOTED_LINES).collect();
            bail!("{} failed in every run:\n{}", names.join(", "), reasons.join("\n"));
        }
        println!("RETRYING {}", names.join(", "));
        arguments = ["--exact"].into_iter().chain(names).map(Into::into).collect();
        reruns += 1;
    }
    Ok(())
}

/// What the failed tests said, and their names.
fn failures(log: &str) -> Option<(&str, Vec<&str>)> {
    const HEADING: &str = "\nfailures:\n";
    let (reasons, list) = log.split_once(HEADING)?.1.rsplit_once(HEADING)?;
    let names: Vec<&str> = list.lines().map_while(|line| line.strip_prefix("    ")).collect();
    (!names.is_empty()).then_some((reasons.trim(), names))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: &str =
        "\nfailures:\n\n---- a::b stdout ----\n    detail\n\nfailures:\n    a::b\n    c\n\nresult";

    /// Only the tests in the closing list are run again, and the error quotes what they said.
    #[test]
    fn a_test_that_keeps_failing_is_named() {
        let mut runs = Vec::new();
        let outcome = until_passed(vec!["a".into()], |arguments| {
            runs.push(arguments.join(" "));
            Ok(Some(LOG.into()))
        });
        assert_eq!(runs, ["a", "--exact a::b c", "--exact a::b c"]);
        let error = outcome.unwrap_err().to_string();
        assert!(error.starts_with("a::b, c failed") && error.ends_with("detail"), "{error}");
    }

    /// A crash names no test, and is not excused.
    #[test]
    fn a_crash_fails_at_once() {
        assert!(until_passed(Vec::new(), |_| Ok(Some("test a::b ... ".into()))).is_err());
    }
}
