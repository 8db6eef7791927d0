//! A chain of processes. Each passes a request on and waits for the reply, and the last computes it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::crew::{Crew, monotonic_ns};
use crate::slowdowns::compute;

#[derive(clap::Args)]
pub struct Options {
    /// The thread of each process, in order
    #[arg(required = true)]
    names: Vec<String>,
    /// Use loopback TCP instead of Unix sockets
    #[arg(long)]
    tcp: bool,
    /// Take requests from standard input
    #[arg(long, hide = true)]
    serve: bool,
}

impl Options {
    pub fn spawn(self, crew: &mut Crew) -> Result<()> {
        let upstream = self.serve.then(|| io::stdin().as_fd().try_clone_to_owned()).transpose()?;
        let mut upstream = upstream.map(File::from);
        let mut downstream = (self.names.len() > 1).then(|| self.start_next()).transpose()?;
        crew.spawn(self.names[0].clone(), move |worker| {
            let mut busy_ns = 0;
            while match &mut upstream {
                Some(upstream) => upstream.read(&mut [0])? > 0,
                None => worker.has_time(),
            } {
                match &mut downstream {
                    Some((next, _)) => {
                        next.write_all(&[0]).and_then(|()| next.read_exact(&mut [0]))?
                    }
                    None => {
                        let start_ns = monotonic_ns();
                        compute(Duration::from_millis(10))?;
                        busy_ns += monotonic_ns() - start_ns;
                    }
                }
                upstream.iter_mut().try_for_each(|upstream| upstream.write_all(&[0]))?;
            }
            worker.report("served_until_ns", monotonic_ns() as f64);
            worker.report("busy_ns", busy_ns as f64);
            if let Some((next, mut child)) = downstream {
                drop(next);
                ensure!(child.wait()?.success(), "the next process failed");
            }
            Ok(())
        })
    }

    fn start_next(&self) -> Result<(File, Child)> {
        let (ours, theirs): (OwnedFd, OwnedFd) = if self.tcp {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            (TcpStream::connect(listener.local_addr()?)?.into(), listener.accept()?.0.into())
        } else {
            UnixStream::pair().map(|(ours, theirs)| (ours.into(), theirs.into()))?
        };
        let mut next = Command::new(std::env::current_exe()?);
        next.args(["relay", "--serve"]).args(self.tcp.then_some("--tcp")).args(&self.names[1..]);
        Ok((ours.into(), next.stdin(theirs).spawn()?))
    }
}
