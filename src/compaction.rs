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

pub use crate::storage::{
    Adaptive, Fifo, FileInfo, Job, LAST_LEVEL, LazyLeveling, Leveled, Plan, Run, Shape, SizeTiered,
    Strategy, Target, TimeWindow, Unified,
};
