//! The engines that an experiment compares.

use std::fmt;
use std::sync::Arc;

use super::Outline;
use crate::compaction::{
    Adaptive, Fifo, LazyLeveling, Leveled, SizeTiered, Strategy, TimeWindow, Unified,
};
use crate::storage::Compression;
use crate::storage::Filter;

/// An engine in an experiment: widerow with some settings, or the B-tree.
#[derive(Clone)]
pub struct Contender {
    pub(super) name: String,
    /// `None` for the B-tree.
    pub(super) lsm: Option<LsmSettings>,
    pub(super) may_discard: bool,
}

#[derive(Clone)]
pub(super) struct LsmSettings {
    pub strategy: Arc<dyn Strategy>,
    pub compression: Compression,
    pub filter: Filter,
    pub apart_bytes: Option<u32>,
}

/// The one that the models describe.
pub(super) fn textbook_leveled() -> Leveled {
    Leveled::default().follows_reads(false)
}

impl Contender {
    /// Widerow under any strategy, by that strategy's name. It compresses nothing, and keeps no
    /// rows apart.
    pub fn new(strategy: impl Strategy) -> Self {
        let name = strategy.name().to_owned();
        let (compression, filter) = (Compression::Never, Filter::default());
        let lsm =
            LsmSettings { strategy: Arc::new(strategy), compression, filter, apart_bytes: None };
        Self { name, lsm: Some(lsm), may_discard: false }
    }

    /// The B-tree, named `btree`.
    pub fn btree() -> Self {
        Self { name: "btree".to_owned(), lsm: None, may_discard: false }
    }

    /// Every built-in strategy at its defaults, then the B-tree. Leveled is that of the textbooks,
    /// which does not [follow reads](Leveled::follows_reads). Two must be sized for the script:
    /// its TTL, or else its whole length, makes 24 time windows, and FIFO keeps half as much again
    /// as its live bytes.
    pub fn all(outline: &Outline) -> Vec<Self> {
        let window = outline.ttl.unwrap_or(outline.duration()) / 24;
        vec![
            Self::new(textbook_leveled()),
            Self::new(SizeTiered::default()),
            Self::new(LazyLeveling::default()),
            Self::new(Unified::default()),
            Self::new(TimeWindow::default().window(window)),
            Self::new(Fifo::keeping(outline.live_bytes.saturating_mul(3) / 2)).may_discard(),
            Self::new(Adaptive::default()),
            Self::btree(),
        ]
    }

    /// Its name in the results.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The same under another name. No two in one experiment may share one.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The same with this compression. The B-tree has none.
    #[must_use]
    pub fn compression(self, compression: Compression) -> Self {
        Self { lsm: self.lsm.map(|lsm| LsmSettings { compression, ..lsm }), ..self }
    }

    /// The same with this filter. The B-tree needs none.
    #[must_use]
    pub fn filter(self, filter: Filter) -> Self {
        Self { lsm: self.lsm.map(|lsm| LsmSettings { filter, ..lsm }), ..self }
    }

    /// The same with [rows kept apart](crate::TableBuilder::rows_apart) from this size on. The B-tree
    /// has its overflow pages.
    #[must_use]
    pub fn rows_apart(self, from_bytes: Option<u32>) -> Self {
        Self { lsm: self.lsm.map(|lsm| LsmSettings { apart_bytes: from_bytes, ..lsm }), ..self }
    }

    /// Says that it throws data away by design, as FIFO does. Answers that differ from the others'
    /// then keep it out of the advice, and do not fail the experiment.
    #[must_use]
    pub fn may_discard(self) -> Self {
        Self { may_discard: true, ..self }
    }
}

impl fmt::Debug for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, may_discard, .. } = self;
        let mut contender = f.debug_struct("Contender");
        contender.field("name", name).field("may_discard", may_discard).finish_non_exhaustive()
    }
}
