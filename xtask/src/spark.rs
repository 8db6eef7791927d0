//! The fleet's tests on Spark, which is too large and slow for every run of the tests.

use anyhow::Result;
use xshell::cmd;

use crate::binaries::Profile;
use crate::{checks, setup, shell};

const PYSPARK: &str = "pyspark==4.3.0";

pub fn run(profile: Profile) -> Result<()> {
    setup::program("java", "default-jre-headless")?;
    setup::program("ip", "iproute2")?;
    let (linters, spark) = (setup::python()?, setup::python_with("spark", &[PYSPARK])?);
    let sh = shell()?;
    // Elsewhere the script is checked without Spark's own types.
    cmd!(sh, "{linters}/mypy --strict --cache-dir /dev/null --python-executable {spark}/python")
        .arg("tests/judges/spark_sql.py")
        .run()?;
    checks::ignored_host_test("fleet::spark_matches_query", profile)
}
