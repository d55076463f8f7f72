//! Compaction strategies: which files to merge, and when.
//!
//! A [`Strategy`] sees only metadata, and proposes a [`Job`]. The engine checks the job, runs it,
//! and alone decides what may be purged. So a strategy can cost speed or space, but it cannot lose
//! a row or bring one back. The one exception is [`Fifo`], whose purpose is to discard old rows.
//!
//! Give a table one of those here, or your own, by
//! [`TableBuilder::compaction`](crate::TableBuilder::compaction):
//!
//! ```
//! use widerow::compaction::{Job, Plan, Shape, Strategy, Target};
//!
//! /// Merges everything whenever there are more than ten runs.
//! struct AllAtOnce;
//!
//! impl Strategy for AllAtOnce {
//!     fn name(&self) -> &str {
//!         "all-at-once"
//!     }
//!
//!     fn plan(&self, shape: &Shape<'_>) -> Plan {
//!         let files = shape.runs.iter().flat_map(|run| run.files());
//!         let job = (shape.runs.len() > 10).then(|| Job::merge(files, Target::new_run(1)));
//!         Plan::new(job, 0)
//!     }
//! }
//! ```

mod adaptive;
mod fifo;
mod forecast;
mod halves;
mod job;
mod lazy_leveling;
mod leveled;
mod output;
mod purge;
pub(crate) mod reclaim;
mod restamp;
mod rewrite;
mod scrub;
mod size_tiered;
mod stored;
mod strategy;
#[cfg(test)]
mod tests;
mod tiers;
mod time_window;
mod tolls;
mod triggers;
mod unified;

pub use adaptive::Adaptive;
pub use fifo::Fifo;
pub(crate) use forecast::Forecast;
pub(crate) use halves::Halves;
pub(crate) use job::Action;
pub use job::{Job, Target};
pub use lazy_leveling::LazyLeveling;
pub use leveled::Leveled;
pub(crate) use output::Destination;
pub(crate) use purge::Purge;
pub(crate) use restamp::{Expiries, Restamp};
pub(crate) use rewrite::{AddRow, Inputs, Stretch, rewrite, rewrite_stretch, write_rows};
pub use size_tiered::SizeTiered;
pub(crate) use stored::{built_in, check_name, discards, spec_of};
pub use strategy::{LAST_LEVEL, Plan, Shape, Strategy};
pub use time_window::TimeWindow;
pub(crate) use tolls::Tolls;
pub(crate) use triggers::{Finding, Triggers};
pub use unified::Unified;

pub use crate::manifest::Run;
pub use crate::sstable::FileInfo;
