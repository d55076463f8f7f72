//! Compaction strategies: which files to merge, and when.
//!
//! A [`Strategy`] sees only metadata, and proposes a [`Job`]. The engine checks the job, runs it,
//! and alone decides what may be purged. So a strategy can cost speed or space, but it cannot lose
//! a row or bring one back. The one exception is [`Fifo`], whose purpose is to discard old rows.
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
//!         let job = (shape.runs.len() > 10).then(|| Job::merge(files, Target::NewRun { level: 1 }));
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
mod rewrite;
mod scrub;
mod size_tiered;
mod strategy;
#[cfg(test)]
mod tests;
mod tiers;
mod time_window;
mod tolls;
mod triggers;
mod unified;

use std::sync::Arc;
use std::time::Duration;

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
pub(crate) use rewrite::{AddRow, Inputs, Stretch, rewrite, rewrite_stretch, write_rows};
pub use size_tiered::SizeTiered;
pub use strategy::{LAST_LEVEL, Plan, Shape, Strategy};
pub use time_window::TimeWindow;
pub(crate) use tolls::Tolls;
pub(crate) use triggers::{Finding, Triggers};
pub use unified::Unified;

pub use crate::manifest::Run;
use crate::manifest::StrategySpec;
pub use crate::sstable::FileInfo;

pub(crate) fn spec_of(strategy: &dyn Strategy) -> StrategySpec {
    StrategySpec { name: strategy.name().to_owned(), parameters: strategy.parameters() }
}

/// The strategy that a table stored, if it is one of ours.
pub(crate) fn built_in(spec: &StrategySpec) -> Option<Arc<dyn Strategy>> {
    Some(match (&spec.name[..], &spec.parameters[..]) {
        (Leveled::NAME, &[ratio, runs, follows]) => {
            let leveled = Leveled::default().size_ratio(ratio as u32).level_zero_runs(runs as u32);
            Arc::new(leveled.follows_reads(follows != 0))
        }
        (SizeTiered::NAME, &[runs]) => Arc::new(SizeTiered::default().runs_per_tier(runs as u32)),
        (LazyLeveling::NAME, &[ratio, runs]) => {
            Arc::new(LazyLeveling::default().size_ratio(ratio as u32).runs_per_tier(runs as u32))
        }
        (Unified::NAME, numbers) => {
            Arc::new(Unified::default().scaling(numbers.iter().map(|&number| number as i32)))
        }
        (TimeWindow::NAME, &[millis, runs]) => Arc::new(
            TimeWindow::default().window(Duration::from_millis(millis)).runs_per_tier(runs as u32),
        ),
        (Fifo::NAME, &[bytes]) => Arc::new(Fifo::keeping(bytes)),
        (Adaptive::NAME, &[runs]) => Arc::new(Adaptive::default().runs_per_tier(runs as u32)),
        _ => return None,
    })
}

/// Whether a table discards its oldest rows, and so depends on the order of its writes.
pub(crate) fn discards(spec: &StrategySpec) -> bool {
    spec.name == Fifo::NAME
}
