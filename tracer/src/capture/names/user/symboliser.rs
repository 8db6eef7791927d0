//! Names the frames of a user stack, and decides how far its chain of frame pointers can be trusted.

use std::path::Path;

use rustc_hash::FxHashMap;

use super::binary::{Binary, Pin};
use super::elf::{Elf, Link};
use super::spaces::Location;
use crate::timeline::{Frame, Stack, StackId};

/// Past this, the tables of all files are dropped, and read again as needed.
const MAX_CACHED_BYTES: usize = 256 << 20;
const DEBUG_FILES: &str = "/usr/lib/debug/.build-id";
/// Only a runtime's start-up code lies beyond these, so a stack that reaches one is whole.
const ENTRY_POINTS: [&str; 3] = ["main", "start_thread", "runtime.goexit.abi0"];

pub struct UserStack {
    pub id: StackId,
    pub locations: Vec<Location>,
}

#[derive(Default)]
pub struct Symboliser {
    /// By version. `None` if it cannot be read.
    files: FxHashMap<u64, Option<Elf>>,
    bytes: usize,
}

impl Symboliser {
    /// Also tells whether all of the stack's files could be read.
    pub fn name(&mut self, stack: &UserStack) -> (Stack, bool) {
        let (mut frames, mut link) = (Vec::new(), Link::Caller);
        let (mut cut_short, mut was_readable) = (true, true);
        for Location { binary, offset } in &stack.locations {
            if link == Link::Skips {
                frames.push(Frame::default());
            }
            let elf = self.elf(binary);
            was_readable &= elf.is_some() || !binary.has_file();
            // A call can be a function's last instruction, so a return address may lie past it.
            let inside = offset.saturating_sub((!frames.is_empty()).into());
            let function = elf.and_then(|elf| elf.function(inside));
            link = elf.map_or(Link::Caller, |elf| elf.link(inside));
            let is_whole = link == Link::Outermost
                || ENTRY_POINTS.iter().any(|name| function == Some((*name).into()));
            frames.push(Frame {
                function,
                module: Some(binary.name()),
                build_id: elf.and_then(|elf| elf.build_id.clone()),
                offset: binary.has_file().then_some(*offset),
            });
            cut_short = !is_whole;
            if is_whole || link == Link::Garbage {
                break;
            }
        }
        (Stack { id: stack.id, frames, cut_short }, was_readable)
    }

    fn elf(&mut self, binary: &Binary) -> Option<&Elf> {
        let pin = binary.pin()?;
        if self.bytes > MAX_CACHED_BYTES && !self.files.contains_key(&pin.version) {
            *self = Self::default();
        }
        let elf = self.files.entry(pin.version).or_insert_with(|| {
            let elf = read(pin, &binary.mapped.path);
            self.bytes += elf.as_ref().map_or(size_of::<Elf>(), Elf::bytes);
            elf
        });
        elf.as_ref()
    }
}

fn read(pin: &Pin, path: &Path) -> Option<Elf> {
    let log = |error: &_| log::debug!("cannot read the symbols of {path:?}: {error:#}");
    let mut elf = pin.read(Elf::read).inspect_err(log).ok()?;
    if !elf.has_all_symbols
        && let Some((folder, file)) = elf.build_id.as_ref().and_then(|id| id.split_at_checked(2))
        && let Some(pin) = Pin::open(format!("{DEBUG_FILES}/{folder}/{file}.debug").as_ref())
        && let Ok(debug_file) = pin.read(Elf::read)
    {
        elf.adopt_symbols(debug_file);
    }
    Some(elf)
}
