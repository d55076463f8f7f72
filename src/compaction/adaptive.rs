//! Adaptive compaction: runs are merged when reads have paid for it.
//!
//! Keeping runs apart costs reads a toll, and merging them costs their bytes once. As with renting
//! or buying, merging when the tolls have reached the price is never far from the best choice. At a
//! steady mix this gives tiers whose width falls as reads rise, down to levels and then to one run.
//!
//! There is no mode to oscillate between. When reads stop, nothing is undone: merges just cease.

use super::tiers::MAX_RUNS_PER_JOB;
use super::{Job, Plan, Shape, Strategy};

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

    /// How many runs of similar size make a merge even if nobody reads them, which bounds the stale
    /// data: 8 by default, and at least 2.
    pub fn runs_per_tier(self, runs: u32) -> Self {
        Self { runs_per_tier: runs.max(2) }
    }
}

/// Merges as many of the smallest runs as have paid for it.
fn paid_job(shape: &Shape<'_>) -> Option<Job> {
    let runs = shape.by_size();
    let (mut tolls, mut price, mut paid) = (0_u64, shape.crumb_bytes(), 0);
    for (smaller, member) in runs.iter().enumerate().take(MAX_RUNS_PER_JOB) {
        price += member.bytes;
        if tolls >= price {
            paid = smaller + 1;
        }
        // One run is left after a merge, so the toll of the largest is not spared.
        tolls = tolls.saturating_add(shape.tolls.get(member.position).copied().unwrap_or(0));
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
        let tiering = shape.tiering(&shape.by_size(), self.runs_per_tier);
        Plan::new(paid_job(shape).or(tiering.job), tiering.debt_bytes)
    }
}
