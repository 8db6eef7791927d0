//! End-to-end tests measure a machine whose CPUs can be paused at any time, so one that fails gets a
//! second run by itself. Both runs are printed.

/// The arguments that run only the tests which failed in `log`, or `None` if it names none.
pub fn arguments(log: &str) -> Option<Vec<&str>> {
    let (_, list) = log.rsplit_once("\nfailures:\n")?;
    let names: Vec<&str> = list.lines().map_while(|line| line.strip_prefix("    ")).collect();
    if names.is_empty() {
        return None;
    }
    println!("RETRYING {}", names.join(", "));
    Some([&["--exact"], &*names].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_closing_list_names_tests() {
        let log = "\nfailures:\n\n---- a::b stdout ----\n    detail\n\nfailures:\n    a::b\n    c\n\nresult";
        assert_eq!(arguments(log).unwrap(), ["--exact", "a::b", "c"]);
        assert_eq!(arguments("test a::b ... "), None);
    }
}
