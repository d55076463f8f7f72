//! Lazy leveling: tiers above, and one run in the last level, which holds most of the table.

use super::tiers::{MAX_RUNS_PER_JOB, total};
use super::{LAST_LEVEL, Plan, Shape, Strategy};

/// Keeps space nearly as tight as [`Leveled`](super::Leveled) for fewer writes. It has more runs,
/// which filters hide from a get but not from a short scan.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LazyLeveling {
    size_ratio: u32,
    runs_per_tier: u32,
}

impl Default for LazyLeveling {
    fn default() -> Self {
        Self { size_ratio: 4, runs_per_tier: 4 }
    }
}

impl LazyLeveling {
    pub(super) const NAME: &str = "lazy-leveling";

    /// How many times larger the last run stays than all others together: 4 by default, and at
    /// least 2.
    pub fn size_ratio(self, ratio: u32) -> Self {
        Self { size_ratio: ratio.max(2), ..self }
    }

    /// How many of the others, of similar size, make a merge: 4 by default, and at least 2.
    pub fn runs_per_tier(self, runs: u32) -> Self {
        Self { runs_per_tier: runs.max(2), ..self }
    }
}

impl Strategy for LazyLeveling {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn parameters(&self) -> Vec<u64> {
        vec![self.size_ratio.into(), self.runs_per_tier.into()]
    }

    fn plan(&self, shape: &Shape<'_>) -> Plan {
        let runs = shape.by_size();
        let Some((last, upper)) = runs.split_last() else { return Plan::default() };
        // A small table is not worth a merge for each flush.
        let least = shape.file_bytes * u64::from(self.runs_per_tier) / 2;
        if last.bytes < least {
            return shape.tiering(&runs, self.runs_per_tier);
        }
        let allowed = (last.bytes / u64::from(self.size_ratio)).max(least);
        let tiering = shape.tiering(upper, self.runs_per_tier);
        // What is about to go to the last level need not be merged on the way.
        let due = if tiering.job.is_some() { allowed - allowed / 8 } else { allowed };
        if upper.is_empty() || total(upper) < due {
            return tiering;
        }
        let largest = &runs[runs.len().saturating_sub(MAX_RUNS_PER_JOB)..];
        let debt = total(upper).saturating_sub(2 * allowed).max(tiering.debt_bytes);
        Plan::new(shape.merge(largest, LAST_LEVEL), debt)
    }
}
