//! Mistakes on the command line, each as one line.

use clap::error::{ContextKind, ErrorKind};

/// `None` if what clap has to say is help, or the version.
pub fn one_line(error: &clap::Error) -> Option<String> {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        return None;
    }
    let text = error.render().to_string();
    let is_footer = |line: &str| line.starts_with("Usage:") || line.starts_with("For more info");
    let mut message = String::new();
    for line in text.lines().take_while(|line| !is_footer(line)).map(str::trim) {
        // After `--`, a mistyped option would be run as a command.
        if line.is_empty() || line.starts_with("tip: to pass") {
            continue;
        }
        match line.strip_prefix("tip: ") {
            Some(tip) => message.extend(["; ", tip]),
            None => message.extend([" ", line]),
        }
    }
    let context = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    if error.kind() == ErrorKind::UnknownArgument
        && !context(ContextKind::InvalidArg).starts_with('-')
        && context(ContextKind::Usage).contains("-- <COMMAND>")
    {
        message += "; a command to run goes after --, and the output after -o";
    }
    Some(message.trim_start_matches(" error: ").into())
}
