//! The threads that `--exclude` leaves unsampled.

use crate::timeline::{Name, ThreadInfo, Tid};

/// Collect it from the option's values. Each is a tid or a name.
#[derive(Clone, Debug, Default)]
pub struct Exclude(Vec<(Option<Tid>, Name)>);

impl Exclude {
    /// A name that is typed in full also matches what the kernel kept of it.
    pub fn matches(&self, tid: Option<Tid>, name: &Name) -> bool {
        self.0.iter().any(|(excluded_tid, excluded)| {
            (tid.is_some() && tid == *excluded_tid)
                || excluded == name
                || excluded.0.get(..ThreadInfo::NAME_BYTES) == Some(&name.0)
        })
    }
}

impl<S: AsRef<std::ffi::OsStr>> FromIterator<S> for Exclude {
    fn from_iter<I: IntoIterator<Item = S>>(threads: I) -> Self {
        let entry = |thread: S| {
            let thread = thread.as_ref();
            let tid = thread.to_str().and_then(|text| text.trim().parse().ok()).map(Tid);
            (tid, thread.as_encoded_bytes().into())
        };
        Self(threads.into_iter().map(entry).collect())
    }
}
