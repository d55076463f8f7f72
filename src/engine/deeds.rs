//! Tells the fuzzer what the background has done, so that it can count what it has reached.

use super::Engine;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Deed {
    /// A job of the strategy that has this name.
    Planned(String),
    Scrub,
    ScrubForReads,
    /// A job only for the sake of sparse value files.
    Reclaim,
    /// A merge freed some of its inputs before its end.
    Stretch,
    Halves,
    EarlyFlush,
    Restamp,
    /// A load spilled more runs than one merge takes.
    MergePass,
}

#[cfg(feature = "sim")]
pub(super) type Deeds = std::sync::Mutex<std::collections::BTreeSet<Deed>>;

impl Engine {
    #[cfg(not(any(test, feature = "sim")))]
    pub(super) fn note(&self, _: Deed) {}

    #[cfg(feature = "sim")]
    pub(super) fn note(&self, deed: Deed) {
        _ = self.deeds.lock().map(|mut deeds| deeds.insert(deed));
    }

    /// The kinds of deed since the last call.
    #[cfg(feature = "sim")]
    pub fn take_deeds(&self) -> std::collections::BTreeSet<Deed> {
        self.deeds.lock().map(|mut deeds| std::mem::take(&mut *deeds)).unwrap_or_default()
    }
}
