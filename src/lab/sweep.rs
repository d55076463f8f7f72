//! Varies one setting, and holds the others at their defaults.

use super::Contender;
use super::contender::textbook_leveled;
use crate::compaction::SizeTiered;
use crate::storage::Compression;
use crate::storage::Filter;

/// A setting to vary. [`Outcome::on_frontier`](super::Outcome::on_frontier) marks the values that
/// are worth having.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sweep {
    /// How many times larger each level is than the one above, under leveled compaction.
    SizeRatio,
    /// How many runs of similar size make a merge, under size-tiered compaction.
    RunsPerTier,
    /// The filter's bits for each key, under size-tiered compaction, which has most runs to ask.
    FilterBits,
    /// No filter, a blocked one or a classic one, under size-tiered compaction.
    FilterKind,
    /// Which files are compressed, under leveled compaction.
    Compression,
    /// The size from which rows are kept apart, under leveled compaction.
    RowsApart,
}

impl Sweep {
    /// One contender for each value.
    pub fn contenders(self) -> Vec<Contender> {
        let filtered = |filter| Contender::new(SizeTiered::default()).filter(filter);
        let compressed = |compression| Contender::new(textbook_leveled()).compression(compression);
        match self {
            Self::SizeRatio => Vec::from([2, 3, 4, 6, 10, 20].map(|ratio| {
                Contender::new(textbook_leveled().size_ratio(ratio)).named(format!("ratio {ratio}"))
            })),
            Self::RunsPerTier => Vec::from([2, 3, 4, 6, 8, 12].map(|runs| {
                let strategy = SizeTiered::default().runs_per_tier(runs);
                Contender::new(strategy).named(format!("{runs} runs"))
            })),
            Self::FilterBits => Vec::from(
                [2, 4, 6, 10, 14, 20]
                    .map(|bits| filtered(Filter::Blocked(bits)).named(format!("{bits} bits"))),
            ),
            Self::FilterKind => vec![
                filtered(Filter::None).named("no filter"),
                filtered(Filter::Blocked(10)).named("blocked"),
                filtered(Filter::Classic(10)).named("classic"),
            ],
            Self::Compression => vec![
                compressed(Compression::Never).named("never"),
                compressed(Compression::Cold).named("cold"),
                compressed(Compression::Always).named("always"),
            ],
            Self::RowsApart => Vec::from([None, Some(4096), Some(1024), Some(100)].map(|bytes| {
                let name = bytes.map_or("never".to_owned(), |bytes| format!("from {bytes} B"));
                Contender::new(textbook_leveled()).rows_apart(bytes).named(name)
            })),
        }
    }
}
