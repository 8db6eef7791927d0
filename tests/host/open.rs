//! `open`, judged by Perfetto's UI in Chromium. Every test names a UI on loopback.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use schedtrace_tests::judge::{Chromium, PerfettoUi};
use schedtrace_tests::{Lab, Process, run, wait_until};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tracer/fixtures/version-1.fxt.zst");
/// For tests that play the browser themselves. Nothing connects to it.
const UI: &str = "http://localhost:10000";
const HOST: &str = "127.0.0.1:9001";
const NOBODY: u32 = 65534;

/// A lab with the trace, a copy of the binary that anybody can run, and a browser that takes notes.
fn lab() -> Result<Lab> {
    let lab = Lab::new()?;
    lab.open_to_all()?;
    fs::copy(FIXTURE, lab.path("my trace.fxt.zst"))?;
    fs::copy(lab.binary("schedtrace"), lab.path("schedtrace"))?;
    fs::write(
        lab.path("browser"),
        "#!/bin/sh\necho \"$@\" > browsed.part; mv browsed.part browsed",
    )?;
    fs::set_permissions(lab.path("browser"), fs::Permissions::from_mode(0o755))?;
    Ok(lab)
}

fn open(lab: &Lab, ui: &str) -> Command {
    let mut command = lab.command(lab.path("schedtrace"), &format!("open --ui {ui}"));
    command.arg("my trace.fxt.zst").env("BROWSER", lab.path("browser")).env("TMPDIR", lab.path(""));
    command.env_remove("SSH_CONNECTION").env_remove("SSH_TTY");
    command
}

/// Returns the link that it prints.
fn start(command: &mut Command) -> Result<(Process, String)> {
    let process = Process::spawn(command)?;
    process.wait_for("its link", |process| Ok(process.stdout()?.ends_with('\n')))?;
    let link = process.stdout()?.trim().to_owned();
    Ok((process, link))
}

fn path_in(link: &str) -> Result<&str> {
    Ok(link.split_once(HOST).context("the link names another port")?.1)
}

fn send(address: &str, request: &str, host: &str, origin: Option<&str>) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(address)?;
    let origin = origin.map(|origin| format!("Origin: {origin}\r\n")).unwrap_or_default();
    stream.write_all(format!("{request} HTTP/1.1\r\nHost: {host}\r\n{origin}\r\n").as_bytes())?;
    Ok(stream)
}

/// The reply's head and body.
fn receive(mut stream: TcpStream) -> Result<(String, Vec<u8>)> {
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply)?;
    let end = reply.windows(4).position(|it| it == b"\r\n\r\n").context("no reply")?;
    Ok((String::from_utf8(reply[..end + 2].into())?, reply[end + 4..].into()))
}

/// The real UI fetches the trace from the link, and has its runs, its states and tracks for them.
#[test]
fn the_ui_loads_the_trace() -> Result<()> {
    let (lab, ui) = (lab()?, PerfettoUi::serve()?);
    let (server, link) = start(&mut open(&lab, &ui.url))?;
    let mut chromium = Chromium::start()?;
    chromium.open(&link)?;
    chromium.wait_for("document.body.innerText.includes('CPU 1 Scheduling')")?;
    server.wait()?.success()?;

    for sql in [
        "SELECT count(*) n FROM sched JOIN thread USING (utid)
         WHERE dur > 100 AND name NOT GLOB '<*' AND NOT is_idle",
        "SELECT count(*) n FROM thread_state WHERE io_wait AND blocked_function NOT NULL",
        "SELECT count(*) n FROM thread_state WHERE irq_context AND dur > 100",
    ] {
        let shown: u64 = chromium.evaluate(&format!(
            "app.trace.engine.query(`{sql}`).then(it => it.firstRow({{n: 0}}).n)"
        ))?;
        let ours =
            run(lab.schedtrace("query --format csv").args([FIXTURE, sql]))?.success()?.stdout;
        assert!(
            shown > 0 && ours.lines().last() == Some(&shown.to_string()),
            "{sql}: {shown}, {ours}"
        );
    }
    let text: String = chromium.evaluate("document.body.innerText")?;
    assert!(text.contains("my_trace.pftrace") && text.contains("workload"), "{text}");

    let woken = "SELECT sched.id FROM thread_state s JOIN sched ON sched.utid = s.utid
                 AND sched.ts = s.ts + s.dur WHERE waker_id NOT NULL AND s.dur > 100 AND sched.dur > 100";
    chromium.evaluate::<()>(&format!(
        "app.trace.engine.query(`{woken}`)
           .then(it => app.trace.selection.selectSqlEvent('sched_slice', it.firstRow({{id: 0}}).id))"
    ))?;
    chromium.wait_for("/Wakeup @/.test(document.body.innerText)")?;
    Ok(())
}

/// Only the UI's origin gets the trace, by its secret path, and only a whole fetch ends the server.
#[test]
fn nobody_else_gets_the_trace() -> Result<()> {
    let lab = lab()?;
    let files = || Ok::<_, anyhow::Error>(fs::read_dir(lab.path(""))?.count());
    let before = files()?;
    let (server, link) = start(&mut open(&lab, UI))?;
    assert_eq!(files()?, before, "the temporary file has a name");
    let listeners = procfs::net::tcp()?.into_iter().chain(procfs::net::tcp6()?);
    let mut addresses = listeners.map(|it| it.local_address).filter(|it| it.port() == 9001);
    assert!(addresses.all(|address| address.ip().is_loopback()));

    let path = path_in(&link)?;
    let get = format!("GET {path}");
    for (request, host, origin, status) in [
        ("GET /my_trace.pftrace", HOST, Some(UI), "404"),
        ("POST /status", HOST, Some(UI), "404"),
        (&get, "rebound.example:9001", Some(UI), "404"),
        (&get, HOST, Some("http://localhost:10001"), "403"),
        (&get, HOST, Some("null"), "403"),
        (&get, HOST, None, "403"),
        (&format!("OPTIONS {path}"), HOST, Some("https://other.example"), "403"),
    ] {
        let (head, body) = receive(send(HOST, request, host, origin)?)?;
        assert!(
            head.contains(status) && !head.contains("access-control") && body.is_empty(),
            "{head}"
        );
    }
    let allowed = format!("access-control-allow-origin: {UI}\r\n");
    let (head, _) = receive(send(HOST, &format!("OPTIONS {path}"), HOST, Some(UI))?)?;
    assert!(head.contains(&allowed) && head.contains("allow-private-network: true"), "{head}");
    send(HOST, &get, HOST, Some(UI))?.read_exact(&mut [0; 1000])?;

    let _idle = TcpStream::connect(HOST)?;
    let (head, body) = receive(send(HOST, &get, HOST, Some(UI))?)?;
    let finished = server.wait()?.success()?;
    lab.shell("schedtrace export my*.zst --to perfetto -o export")?;
    assert!(head.contains(&allowed) && body == fs::read(lab.path("export"))?, "{head}");
    assert!(finished.stderr.contains("refused a request from http://localhost:10001"));

    let again = run(open(&lab, UI).arg("--timeout=100ms"))?;
    assert!(!again.stdout.contains(path) && again.status.code() == Some(1), "{again:?}");
    assert!(again.stderr.contains("not fetched the trace in 100ms"), "{again:?}");
    Ok(())
}

/// A user's browser gets the link, which then serves no other user. Root starts no browser.
#[test]
fn only_a_user_starts_a_browser() -> Result<()> {
    let lab = lab()?;
    for sudo in ["", "65534"] {
        let mut command = open(&lab, UI);
        let finished = run(command.env("SUDO_UID", sudo).arg("--timeout=200ms"))?;
        assert!(finished.stderr.contains("no browser is started as root"), "{finished:?}");
        assert!(!lab.path("browsed").exists());
    }

    let (server, link) = start(open(&lab, UI).uid(NOBODY).gid(NOBODY))?;
    wait_until("the browser", || Ok(lab.path("browsed").exists()))?;
    assert_eq!(fs::read_to_string(lab.path("browsed"))?.trim(), link);
    let request =
        format!("GET {} HTTP/1.1\r\nHost: {HOST}\r\nOrigin: {UI}\r\n\r\n", path_in(&link)?);
    let bytes_for = |user| {
        let script = r#"exec 3<> /dev/tcp/127.0.0.1/9001; trap '' PIPE; printf %s "$0" >&3; cat <&3 | wc -c"#;
        let finished = run(lab.command("bash", "-c").args([script, &request]).uid(user).gid(user))?;
        Ok::<u64, anyhow::Error>(finished.stdout.trim().parse()?)
    };
    assert_eq!(bytes_for(NOBODY - 1)?, 0);
    assert!(bytes_for(NOBODY)? > 10_000);
    server.wait()?.success().map(drop)
}

/// A taken port is an error with a remedy, except over ssh, where another can be forwarded.
#[test]
fn a_taken_port_is_explained() -> Result<()> {
    let lab = lab()?;
    let _holder = TcpListener::bind(HOST)?;
    let finished = run(&mut open(&lab, UI))?;
    assert_eq!((finished.status.code(), &*finished.stdout), (Some(1), ""));
    assert!(finished.stderr.contains("port 9001 is taken"), "{finished:?}");

    let mut over_ssh = open(&lab, UI);
    over_ssh.env("SSH_CONNECTION", "127.0.0.1 50000 127.0.0.1 22").uid(NOBODY).gid(NOBODY);
    let (server, link) = start(&mut over_ssh)?;
    let advice = server.stderr()?;
    let address = advice.split("ssh -N -L 9001:").nth(1).and_then(|it| it.split(' ').next());
    let request = format!("GET {}", path_in(&link)?);
    let (_, body) = receive(send(address.context(advice.clone())?, &request, HOST, Some(UI))?)?;
    server.wait()?.success()?;
    assert!(body.len() > 10_000 && !lab.path("browsed").exists());
    Ok(())
}
