//! Which threads a person means by what they type. `docs/report.md` states the rule.

use super::escape;
use crate::timeline::{Name, ThreadInfo, Tid};

/// A tid, a name, a pool, or a name's start and `*`.
#[derive(Clone, Debug, PartialEq)]
pub struct Wanted {
    pub typed: Name,
    is_loose: bool,
}

impl<T: Into<Name>> From<T> for Wanted {
    fn from(typed: T) -> Self {
        Self { typed: typed.into(), is_loose: false }
    }
}

impl Wanted {
    /// The reading to try if no thread matches this one: a number as a name, and a name as a stem.
    pub fn loosened(&self) -> Self {
        Self { is_loose: true, ..self.clone() }
    }

    pub fn tid(&self) -> Option<Tid> {
        str::from_utf8(&self.typed.0).ok()?.trim().parse().ok().map(Tid)
    }

    pub fn is_tid(&self) -> bool {
        !self.is_loose && self.tid().is_some()
    }

    pub fn matches(&self, thread: &ThreadInfo) -> bool {
        if !self.is_loose {
            return self.names(thread.tid, &thread.name);
        }
        let typed = &self.typed;
        match self.tid() {
            Some(_) => thread.name == *typed,
            None => !bare(&typed.0).is_empty() && bare(stem(thread)) == bare(&typed.0),
        }
    }

    /// The strict reading, which needs no look at other threads.
    pub fn names(&self, tid: Option<Tid>, name: &Name) -> bool {
        if let Some(wanted) = self.tid() {
            return tid == Some(wanted);
        }
        let typed = &self.typed;
        let start = typed.0.strip_suffix(b"*").map(as_kept);
        (name == typed || *name.0 == *as_kept(&typed.0) || name.pool() == *typed)
            || start.is_some_and(|start| name.0.starts_with(start))
            || typed.0.contains(&b'\\') && self.is_spelled_out(name)
    }

    /// A name with odd bytes is typed as it was shown.
    fn is_spelled_out(&self, name: &Name) -> bool {
        [escape::text(name), escape::terminal(name)]
            .iter()
            .any(|it| it.as_bytes() == &*self.typed.0)
    }
}

/// A name less the number that tells the threads of a pool apart: `worker-12`, `kworker/u8:1`.
pub fn stem(info: &ThreadInfo) -> &[u8] {
    let name = &*info.name.0;
    let end = match name.iter().position(|&byte| byte == b'/') {
        Some(slash) if info.kernel_thread => slash + 1,
        _ => name.iter().rposition(|byte| !byte.is_ascii_digit()).map_or(name.len(), |at| at + 1),
    };
    &name[..end]
}

fn as_kept(name: &[u8]) -> &[u8] {
    &name[..name.len().min(ThreadInfo::NAME_BYTES)]
}

fn bare(name: &[u8]) -> &[u8] {
    let end = name.iter().rposition(|byte| !b"-_/:.#* ".contains(byte));
    &name[..end.map_or(0, |at| at + 1)]
}
