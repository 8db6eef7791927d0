//! `schedtrace completions` and `schedtrace man`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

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
    let page = clap_mangen::Man::new(command.clone())
        .source(format!("{NAME} {}", env!("CARGO_PKG_VERSION")));
    super::print(|out| page.render(out)).map(|()| ExitCode::SUCCESS)
}
