//! `schedtrace open`.

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, bail};

use super::{notify, values};
use crate::output::open::{Offer, Server, UI_PORT, Ui, browser};
use crate::output::perfetto;

#[derive(clap::Args)]
#[command(after_help = "\
The UI runs in your browser, and fetches the trace from this machine: nothing is uploaded. The browser \
is $BROWSER, or else the desktop's. Over ssh and as root, the link is only printed.")]
pub struct Args {
    /// The trace: .fxt, .fxt.gz or .fxt.zst, or - for stdin
    file: PathBuf,

    /// The Perfetto UI. No other page can fetch the trace
    #[arg(long, value_name = "URL", default_value = "https://ui.perfetto.dev")]
    ui: Ui,

    /// Give up if the UI does not fetch the trace for this long
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = values::parse_duration)]
    timeout: Duration,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let server = listen()?;
    // It has no name, so it is gone however we end.
    let scratch = || format!("cannot write a temporary file in {}", env::temp_dir().display());
    let mut file = tempfile::tempfile().with_context(scratch)?;
    let notices = perfetto::export(&args.file, &mut file)
        .map_err(|error| if error.is::<io::Error>() { error.context(scratch()) } else { error })?;
    notices.iter().for_each(notify);

    let mut offer = Offer::new(file, &args.file, args.ui)?;
    let (link, patience) = (offer.link(), humantime::format_duration(args.timeout));
    match browser::start(&link) {
        Ok(mut child) => {
            offer.keep_from_other_users();
            notify(format_args!(
                "opening this link in your browser; it works once, for {patience}"
            ));
            thread::spawn(move || {
                if let Some(status) = child.wait().ok().filter(|status| !status.success()) {
                    notify(format_args!("the browser failed ({status}); open the link yourself"));
                }
            });
        }
        Err(reason) => {
            notify(format_args!(
                "{reason}, so open this link yourself; it works once, for {patience}"
            ));
            notify(format_args!(
                "for a browser on another machine, first run there: ssh -N -L {UI_PORT}:127.0.0.1:{} {}",
                server.port()?,
                browser::ssh_destination()
            ));
        }
    }
    super::print(|out| writeln!(out, "{link}"))?;
    server.serve(offer, args.timeout, notify)?;
    notify("the UI has the trace");
    Ok(ExitCode::SUCCESS)
}

fn listen() -> Result<Server> {
    match Server::bind(UI_PORT) {
        // Only the browser's end of a forwarded port has to be the UI's.
        Err(error) if error.kind() == ErrorKind::AddrInUse && browser::is_over_ssh() => Server::bind(0),
        Err(error) if error.kind() == ErrorKind::AddrInUse => bail!(
            "port {UI_PORT} is taken, and the Perfetto UI fetches from no other; stop what holds it \
             (`ss -tlpn sport = {UI_PORT}` tells), or use `schedtrace export --to perfetto` and drop \
             the file on the UI"
        ),
        bound => bound,
    }
    .context("cannot listen on 127.0.0.1")
}
