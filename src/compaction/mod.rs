//! Compaction strategies: which files to merge, and when.
//!
//! A [`Strategy`] sees only metadata, and proposes a [`Job`]. The engine checks the job, runs it,
//! and alone decides what may be purged. So a strategy can cost speed or space, but it cannot lose
//! a row or bring one back.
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

mod job;
mod leveled;
mod purge;
mod rewrite;
mod size_tiered;
mod strategy;

use std::sync::Arc;

pub use job::{Job, Target};
pub use leveled::Leveled;
pub(crate) use purge::Purge;
pub(crate) use rewrite::{Destination, Inputs, rewrite};
pub use size_tiered::SizeTiered;
pub use strategy::{LAST_LEVEL, Plan, Shape, Strategy};

pub use crate::manifest::Run;
use crate::manifest::StrategySpec;
pub use crate::sstable::FileInfo;

pub(crate) fn spec_of(strategy: &dyn Strategy) -> StrategySpec {
    StrategySpec { name: strategy.name().to_owned(), parameters: strategy.parameters() }
}

/// The strategy that a table stored, if it is one of ours.
pub(crate) fn built_in(spec: &StrategySpec) -> Option<Arc<dyn Strategy>> {
    match (&spec.name[..], &spec.parameters[..]) {
        (Leveled::NAME, &[ratio, runs]) => {
            Some(Arc::new(Leveled::default().size_ratio(ratio as u32).level_zero_runs(runs as u32)))
        }
        (SizeTiered::NAME, &[runs]) => {
            Some(Arc::new(SizeTiered::default().runs_per_tier(runs as u32)))
        }
        _ => None,
    }
}
