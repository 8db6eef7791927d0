//! What an installed binary needs of its machine, and what it offers to shells.

use anyhow::Result;
use schedtrace_tests::{Lab, run};

/// A sudo user whom only a module of the C library knows, as with LDAP, keeps name, home and groups.
#[test]
fn a_directory_user_keeps_their_account() -> Result<()> {
    let lab = Lab::new()?;
    lab.open_to_all()?;
    let script = r#"
        mkdir users
        echo 'remote:x:54321:54321::/far/away:/bin/dash' > users/passwd
        printf 'remote:x:54321:\nteam:x:54399:remote\n' > users/group
        printf 'passwd: files extrausers\ngroup: files extrausers\n' > nsswitch.conf
        mount --bind users /var/lib/extrausers
        mount --bind nsswitch.conf /etc/nsswitch.conf
        export SUDO_UID=54321 SUDO_GID=54321
        schedtrace record -o run.fxt -- sh -c 'echo $USER $HOME $SHELL $(id -u) $(id -G)'
        stat -c %u run.fxt"#;
    let finished = run(lab.command("unshare", "--mount sh -ec").arg(script))?.success()?;
    assert_eq!(finished.stdout, "remote /far/away /bin/dash 54321 54321 54399\n54321\n");
    Ok(())
}

/// Bash completes a command, an option and a value.
#[test]
fn bash_completes() -> Result<()> {
    let script = r#"
        source <(schedtrace completions bash)
        for line in 'rec' 'record --stac' 'export --to parq'; do
            COMP_WORDS=(schedtrace $line); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _schedtrace schedtrace "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"
        done"#;
    let finished =
        run(Lab::new()?.command("bash", "-c").arg(script).current_dir("/"))?.success()?;
    assert_eq!(finished.stdout, "record\n--stacks\nparquet\n");
    Ok(())
}
