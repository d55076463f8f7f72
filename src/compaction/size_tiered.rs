//! Size-tiered compaction: merge runs once several have about the same size.

use super::{Job, Plan, Run, Shape, Strategy, Target};

const MAX_RUNS_PER_JOB: usize = 32;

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
        let wanted = self.runs_per_tier as usize;
        let mut runs: Vec<(u64, &Run)> =
            shape.runs.iter().map(|run| (run.plain_bytes(), run)).collect();
        runs.sort_by_key(|&(bytes, _)| bytes);

        // A tier reaches up to twice its smallest run. Crumbs are all one tier.
        let (mut rest, mut tiers) = (&runs[..], Vec::new());
        while let Some(&(smallest, _)) = rest.first() {
            let limit = (2 * smallest).max(shape.file_bytes / 1024);
            let alike = rest.partition_point(|&(bytes, _)| bytes <= limit);
            if alike >= wanted {
                tiers.push(&rest[..alike]);
            }
            rest = &rest[if alike >= wanted { alike } else { 1 }..];
        }

        let debt = tiers.iter().flat_map(|tier| &tier[wanted..]).map(|&(bytes, _)| bytes).sum();
        let job = tiers.first().map(|tier| {
            let files =
                tier.iter().take(MAX_RUNS_PER_JOB.max(wanted)).flat_map(|(_, run)| run.files());
            Job::merge(files, Target::NewRun { level: 0 })
        });
        Plan::new(job, debt)
    }
}
