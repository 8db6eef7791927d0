//! `schedtrace completions` and `schedtrace man`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use super::Cli;

const NAME: &str = env!("CARGO_PKG_NAME");

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  schedtrace completions bash > ~/.local/share/bash-completion/completions/schedtrace
  schedtrace completions zsh > \"${fpath[1]}/_schedtrace\"
  schedtrace completions fish > ~/.config/fish/completions/schedtrace.fish")]
pub struct CompletionsArgs {
    /// The shell that will read them
    shell: Shell,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  schedtrace man record | man -l -")]
pub struct ManArgs {
    /// The command to describe. Without it, the page lists them all
    command: Option<String>,
}

pub fn completions(args: CompletionsArgs) -> Result<ExitCode> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), NAME, &mut script);
    super::print(|out| out.write_all(&script)).map(|()| ExitCode::SUCCESS)
}

pub fn man(args: ManArgs) -> Result<ExitCode> {
    let mut all = Cli::command().disable_help_subcommand(true);
    all.build();
    let command = match args.command {
        None => &all,
        Some(name) => all.find_subcommand(&name).with_context(|| {
            let names: Vec<_> = all.get_subcommands().map(|command| command.get_name()).collect();
            format!("there is no command '{name}'; the commands are {}", names.join(", "))
        })?,
    };
    super::print(|out| page(command.clone()).render(out)).map(|()| ExitCode::SUCCESS)
}

/// The synopsis is that of `--help`, since the generator's own leaves out each option's value.
fn page(mut command: Command) -> Man {
    let usage = command.render_usage().to_string();
    let synopsis = usage.trim_start_matches("Usage: ").to_owned();
    Man::new(command.override_usage(synopsis))
        .source(format!("{NAME} {}", env!("CARGO_PKG_VERSION")))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A synopsis shows what must be typed: an option with its value, and `--` before a command.
    #[test]
    fn a_synopsis_can_be_typed() {
        let (mut all, mut text) = (Cli::command(), Vec::new());
        all.build();
        let watch = all.find_subcommand("watch").unwrap().clone();
        page(watch).render_synopsis_section(&mut text).unwrap();
        let text = String::from_utf8(text).unwrap().replace(r"\-", "-");
        assert!(text.contains(r"watch\fR [OPTIONS] --output <DIR> [-- <COMMAND>...]"), "{text}");
    }
}
