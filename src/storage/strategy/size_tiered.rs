//! Size-tiered compaction: merge runs once several have about the same size.

use super::{Plan, Shape, Strategy};

/// Rewrites each row only a few times, at the price of more runs to read and more stale data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SizeTiered {
    runs_per_tier: u32,
}

impl Default for SizeTiered {
    fn default() -> Self {
        Self { runs_per_tier: 4 }
    }
}

impl SizeTiered {
    pub(super) const NAME: &str = "size-tiered";

    /// How many runs of similar size make a merge: 4 by default, and at least 2.
    pub fn runs_per_tier(self, runs: u32) -> Self {
        Self { runs_per_tier: runs.max(2) }
    }
}

impl Strategy for SizeTiered {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn parameters(&self) -> Vec<u64> {
        vec![self.runs_per_tier.into()]
    }

    fn plan(&self, shape: &Shape<'_>) -> Plan {
        shape.tiering(&shape.by_size(), self.runs_per_tier)
    }
}
