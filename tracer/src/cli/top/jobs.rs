//! What Enter and the save key do with the last seconds. Each takes too long for the screen's thread.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;

use crate::analysis::blame::{Blame, HistoryBuilder, Subject};
use crate::analysis::summary::live::Key;
use crate::output::file::Destination;
use crate::recording::flight::Clip;
use crate::text::units::duration;
use crate::timeline::{Event, Utid};

/// `threads` are those that stand for a cgroup.
pub fn explain(clip: &Clip, key: Key, mut threads: Vec<Utid>) -> Result<Box<Blame>> {
    let (mut builder, mut pid) = (HistoryBuilder::default(), None);
    clip.replay(|event| {
        match event {
            Event::Process(info) if key == Key::Process(info.upid) => pid = info.pid,
            Event::Thread(info)
                if [Key::Thread(info.utid), Key::Process(info.upid)].contains(&key) =>
            {
                threads.push(info.utid);
            }
            _ => {}
        }
        builder.event(event);
    });
    ensure!(
        !threads.is_empty(),
        "It has no thread in the {} that are kept.",
        duration(clip.duration())
    );
    let subject = pid.map_or(Subject::Threads(threads), Subject::Process);
    Ok(builder.finish().explain(&subject)?.into())
}

/// Returns the new file, and a line that tells of it.
pub fn save(clip: &Clip) -> Result<(PathBuf, String)> {
    let destination = Destination::prepare(None, false, "fxt")?;
    let (path, name) =
        (destination.path().map(PathBuf::from).unwrap_or_default(), destination.display());
    let write = |file: &mut _| clip.write(file).with_context(|| format!("cannot write {name}"));
    let size = ByteSize(destination.write_whole(write)?);
    Ok((path, format!("saved {} ({size}) to {name}", duration(clip.duration()))))
}
