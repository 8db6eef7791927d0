//! Serves one file on loopback, at a secret path, to one origin, once.

use std::cell::Cell;
use std::convert::Infallible;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::{Result, bail};
use hyper::body::{Body, Bytes, Frame, SizeHint};
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use rustix::rand::{GetRandomFlags, getrandom};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinSet, LocalSet};
use tokio::time::{Instant, sleep_until};

use super::{UI_PORT, Ui};

const CHUNK_BYTES: u64 = 256 << 10;
const MAX_CONNECTIONS: usize = 64;

/// A port that is ours. Nothing is answered on it before `serve`.
pub struct Server(std::net::TcpListener);

pub struct Offer {
    file: File,
    size: u64,
    path: String,
    ui: Ui,
    /// With it, other users' connections are dropped.
    only_user: Option<u32>,
}

struct Serving {
    offer: Offer,
    last_progress: Cell<Instant>,
    /// Hears of the first page that knew the path and was refused all the same.
    on_refusal: Cell<Option<fn(String)>>,
}

impl Offer {
    /// The UI takes its title from `trace`'s name.
    pub fn new(file: File, trace: &Path, ui: Ui) -> Result<Self> {
        let mut secret = [0_u8; 16];
        // The kernel never cuts a request this small short.
        getrandom(&mut secret, GetRandomFlags::empty())?;
        let name = trace.file_name().unwrap_or_default().to_string_lossy();
        let stem = name.split(".fxt").next().filter(|stem| !["", "-"].contains(stem));
        let is_plain = |it: char| it.is_ascii_alphanumeric() || ".-".contains(it);
        let stem = stem.unwrap_or("trace").replace(|it| !is_plain(it), "_");
        let path = format!("/{}/{stem}.pftrace", hex::encode(secret));
        Ok(Self { size: file.metadata()?.len(), file, path, ui, only_user: None })
    }

    pub fn link(&self) -> String {
        self.ui.link(&self.path)
    }

    /// For a link that was on a command line, where every user of the machine can read it.
    pub fn keep_from_other_users(&mut self) {
        self.only_user = Some(rustix::process::geteuid().as_raw());
    }
}

impl Server {
    /// Port 0 is any free one.
    pub fn bind(port: u16) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        listener.set_nonblocking(true)?;
        Ok(Self(listener))
    }

    pub fn port(&self) -> io::Result<u16> {
        Ok(self.0.local_addr()?.port())
    }

    /// Returns once the file has been taken whole, and fails if none of it is taken for `patience`.
    pub fn serve(self, offer: Offer, patience: Duration, on_refusal: fn(String)) -> Result<()> {
        let (last_progress, on_refusal) = (Cell::new(Instant::now()), Cell::new(Some(on_refusal)));
        let serving = Rc::new(Serving { offer, last_progress, on_refusal });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        LocalSet::new().block_on(&runtime, async {
            let (listener, mut connections) = (TcpListener::from_std(self.0)?, JoinSet::new());
            loop {
                let since = serving.last_progress.get();
                let deadline = since.checked_add(patience);
                tokio::select! {
                    Ok((stream, peer)) = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                        connections.spawn_local(serving.clone().converse(stream, peer));
                    }
                    Some(delivered) = connections.join_next() => if delivered? {
                        return Ok(());
                    },
                    () = sleep_until(deadline.unwrap_or(since)), if deadline.is_some() => {
                        if serving.last_progress.get() == since {
                            let waited = humantime::format_duration(patience);
                            bail!("the UI has not fetched the trace in {waited}; --timeout waits longer");
                        }
                    }
                }
            }
        })
    }
}

impl Serving {
    /// Whether the peer has read the whole file.
    async fn converse(self: Rc<Self>, mut stream: TcpStream, peer: SocketAddr) -> bool {
        if let Some(user) = self.offer.only_user
            && stream.local_addr().is_ok_and(|own| is_another_users(peer, own, user))
        {
            self.refused("a connection from another user of this machine".into());
            return false;
        }
        let has_file = Cell::new(false);
        let answer = service_fn(|request| {
            let response = self.answer(&request);
            has_file.set(response.body().size_hint().lower() > 0);
            async { Ok::<_, Infallible>(response) }
        });
        let mut http = http1::Builder::new();
        let sent = http.keep_alive(false).serve_connection(TokioIo::new(&mut stream), answer).await;
        sent.is_ok() && has_file.get() && closes_in_order(&stream).await
    }

    fn answer<B>(self: &Rc<Self>, request: &Request<B>) -> Response<Contents> {
        let Offer { size, path, ui, .. } = &self.offer;
        let text = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
        let mut response = Response::new(Contents { serving: self.clone(), unsent: 0..0 });
        // Behind a forwarded port, too, the browser names the UI's. Any other name is a rebound one.
        let is_our_host = text(header::HOST) == Some(&format!("127.0.0.1:{UI_PORT}"));
        if !is_our_host || request.uri().path() != path {
            *response.status_mut() = StatusCode::NOT_FOUND;
            return response;
        }
        let origin = request.headers().get(header::ORIGIN).filter(|origin| **origin == *ui.origin);
        let Some(origin) = origin else {
            let sender = text(header::ORIGIN).unwrap_or("no web page");
            self.refused(format!("a request from {sender}, since the UI is {}", ui.origin));
            *response.status_mut() = StatusCode::FORBIDDEN;
            return response;
        };
        response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
        let (status, headers): (_, &[_]) = match *request.method() {
            Method::GET => {
                response.body_mut().unsent = 0..*size;
                let kind = ("content-type", "application/octet-stream");
                (StatusCode::OK, &[kind, ("cache-control", "no-store")])
            }
            // A browser asks before it lets a public page reach loopback.
            Method::OPTIONS => {
                let private = ("access-control-allow-private-network", "true");
                (StatusCode::NO_CONTENT, &[private, ("access-control-allow-methods", "GET")])
            }
            _ => (StatusCode::METHOD_NOT_ALLOWED, &[("allow", "GET, OPTIONS")]),
        };
        for &(name, value) in headers {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        *response.status_mut() = status;
        response
    }

    fn refused(&self, what: String) {
        self.on_refusal.take().inspect(|tell| tell(format!("refused {what}")));
    }
}

/// Sent bytes can still lie in buffers. A peer that leaves them unread resets the connection.
async fn closes_in_order(stream: &TcpStream) -> bool {
    while stream.readable().await.is_ok() {
        match stream.try_read(&mut [0; 256]) {
            Ok(0) => return true,
            Err(error) if error.kind() != ErrorKind::WouldBlock => break,
            _ => {}
        }
    }
    false
}

/// Root can read the trace anyway, and owns the relays of some virtual machines.
fn is_another_users(peer: SocketAddr, own: SocketAddr, user: u32) -> bool {
    let plain = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
    let mut sockets = [procfs::net::tcp(), procfs::net::tcp6()].into_iter().flatten().flatten();
    sockets.any(|socket| {
        (plain(socket.local_address), plain(socket.remote_address)) == (peer, own)
            && ![0, user].contains(&socket.uid)
    })
}

struct Contents {
    serving: Rc<Serving>,
    unsent: std::ops::Range<u64>,
}

impl Body for Contents {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if self.unsent.is_empty() {
            return Poll::Ready(None);
        }
        let mut chunk = vec![0; self.size_hint().lower().min(CHUNK_BYTES) as usize];
        self.serving.offer.file.read_exact_at(&mut chunk, self.unsent.start)?;
        self.unsent.start += chunk.len() as u64;
        self.serving.last_progress.set(Instant::now());
        Poll::Ready(Some(Ok(Frame::data(chunk.into()))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.unsent.end - self.unsent.start)
    }
}
