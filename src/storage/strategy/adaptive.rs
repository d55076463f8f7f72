//! Adaptive compaction: runs are merged when reads have paid for it.
//!
//! Keeping runs apart costs each read something, and merging them costs their bytes once. As with renting
//! or buying, merging when the read costs have reached the price is never far from the best choice. At a
//! steady mix this gives tiers whose width falls as reads rise, down to levels and then to one run.
//!
//! There is no mode to oscillate between. When reads stop, nothing is undone: merges just cease.

use super::job::Action;
use super::tiers::MAX_RUNS_PER_JOB;
use super::{Job, Plan, Run, Shape, Strategy};
use crate::time::Millis;

/// Follows the mix of reads and writes: wide tiers while nobody reads, fewer runs the more reads
/// suffer from them, and one run for a table that is only read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Adaptive {
    runs_per_tier: u32,
}

impl Default for Adaptive {
    fn default() -> Self {
        Self { runs_per_tier: 8 }
    }
}

impl Adaptive {
    pub(super) const NAME: &str = "adaptive";

    /// How many of the largest runs make a merge even if nobody reads them, which bounds the stale
    /// data: 8 by default, and at least 2. Smaller runs, and those that will soon expire, wait for
    /// twice as many.
    pub fn runs_per_tier(self, runs: u32) -> Self {
        Self { runs_per_tier: runs.max(2) }
    }
}

/// When the rows of some runs die.
#[derive(Clone, Copy)]
struct Deaths {
    first: Millis,
    last: Millis,
    last_write_millis: i64,
}

impl Deaths {
    const NONE: Self =
        Self { first: Millis::NEVER, last: Millis(i64::MIN), last_write_millis: i64::MIN };

    fn with(self, run: &Run) -> Self {
        run.files().iter().fold(self, |deaths, file| Self {
            first: deaths.first.min(file.first_death),
            last: deaths.last.max(file.last_death),
            last_write_millis: deaths.last_write_millis.max(file.newest_millis()),
        })
    }

    /// How many more times the rows are written, once mixed, to drop those that expire. Files
    /// that die within a third of their lifetime are dropped unread. Others are compacted in each
    /// quarter of it, at half their size on average.
    fn rewrites(self) -> f64 {
        let lifetime = self.last.0.saturating_sub(self.last_write_millis);
        let spread = self.last.0.saturating_sub(self.first.0);
        match self.last == Millis::NEVER || lifetime <= 0 || spread <= lifetime / 3 {
            true => 0.0,
            false => 2.0 * (spread as f64 / lifetime as f64).min(1.0),
        }
    }
}

/// Merges as many of the smallest runs as have paid for it.
fn paid_job(shape: &Shape<'_>) -> Option<Job> {
    let runs = shape.by_size();
    let (mut read_costs, mut bytes, mut deaths, mut paid) =
        (0_u64, shape.crumb_bytes(), Deaths::NONE, 0);
    for (smaller, member) in runs.iter().enumerate().take(MAX_RUNS_PER_JOB) {
        (bytes, deaths) = (bytes + member.bytes, deaths.with(member.run));
        if read_costs as f64 >= bytes as f64 * (1.0 + deaths.rewrites()) {
            paid = smaller + 1;
        }
        // One run is left after a merge, so the read cost of the largest is not spared.
        read_costs =
            read_costs.saturating_add(shape.tolls.get(member.position).copied().unwrap_or(0));
    }
    shape.merge_deeper(&runs[..paid])
}

impl Strategy for Adaptive {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn parameters(&self) -> Vec<u64> {
        vec![self.runs_per_tier.into()]
    }

    fn plan(&self, shape: &Shape<'_>) -> Plan {
        let runs = shape.by_size();
        // Only the largest runs can hold much that is stale, and not for long if they are expiring.
        let largest = runs.last().map_or(0, |member| member.bytes);
        let are_expiring = shape.runs.iter().fold(Deaths::NONE, Deaths::with).rewrites() > 0.0;
        let patient = runs.partition_point(|member| are_expiring || 2 * member.bytes < largest);
        let small = shape.tiering(&runs[..patient], self.runs_per_tier.saturating_mul(2));
        let large = shape.tiering(&runs[patient..], self.runs_per_tier);
        // Waiting saves nothing where runs can be joined unread.
        let free = || {
            let due = shape.tiering(&runs[..patient], self.runs_per_tier).job;
            due.filter(|job| job.action == Action::Move)
        };
        let job = paid_job(shape).or(small.job).or(large.job).or_else(free);
        Plan::new(job, small.debt_bytes + large.debt_bytes)
    }
}
