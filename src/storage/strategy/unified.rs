//! Unified compaction, after Cassandra 5's: one signed number for each level slides it from leveled
//! to tiered.
//!
//! A run's size alone decides its level, so a change of the numbers needs no other work. It is runs
//! that are counted and not overlapping files, so it makes no difference whether keys are hashed.

use super::tiers::{MAX_RUNS_PER_JOB, total};
use super::{LAST_LEVEL, Plan, Shape, Strategy};

const MAX_SCALING: i32 = 1000;

/// Leveled, tiered or anything between, level by level.
///
/// A level whose number is `w` holds runs that differ in size up to `2 + |w|` times. If `w` is
/// negative it is merged as soon as it has two runs, and otherwise when it has `2 + w`. So -8 is
/// Cassandra's `L10`, 0 its `N` and 2 its `T4`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unified {
    /// Never empty.
    scaling: Vec<i32>,
}

impl Default for Unified {
    fn default() -> Self {
        Self { scaling: vec![2] }
    }
}

impl Unified {
    pub(super) const NAME: &str = "unified";

    /// The number of each level, from the one that takes the flushes down. The last stands for all
    /// deeper levels. It is 2 for all by default, and lies within ±1000.
    pub fn scaling(self, numbers: impl IntoIterator<Item = i32>) -> Self {
        let numbers = numbers.into_iter().take(usize::from(LAST_LEVEL) + 1);
        let scaling: Vec<_> = numbers.map(|w| w.clamp(-MAX_SCALING, MAX_SCALING)).collect();
        if scaling.is_empty() { self } else { Self { scaling } }
    }

    fn number(&self, level: i32) -> i32 {
        self.scaling[(level.max(0) as usize).min(self.scaling.len() - 1)]
    }

    /// Levels go on above level 0, so that a quiet table's tiny flushes do not each rewrite a run
    /// that is a thousand times as large.
    fn level_of(&self, bytes: u64, shape: &Shape<'_>) -> i32 {
        let fanout = |level| 2 + u64::from(self.number(level).unsigned_abs());
        let (mut level, mut floor) = (0, (shape.file_bytes / 2).max(1));
        while bytes < floor && floor > shape.crumb_bytes() {
            (level, floor) = (level - 1, floor / fanout(0));
        }
        while floor > 0 && bytes / fanout(level) >= floor {
            (level, floor) = (level + 1, floor * fanout(level));
        }
        level
    }
}

impl Strategy for Unified {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn parameters(&self) -> Vec<u64> {
        self.scaling.iter().map(|&number| number.cast_unsigned().into()).collect()
    }

    fn plan(&self, shape: &Shape<'_>) -> Plan {
        let (runs, level_of) = (shape.by_size(), |bytes| self.level_of(bytes, shape));
        let mut plan = Plan::default();
        for members in runs.chunk_by(|a, b| level_of(a.bytes) == level_of(b.bytes)) {
            let wanted = 2 + self.number(level_of(members[0].bytes)).max(0) as usize;
            if members.len() < wanted {
                continue;
            }
            plan.debt_bytes += total(&members[..members.len() - wanted]);
            let members = &members[..members.len().min(MAX_RUNS_PER_JOB.max(wanted))];
            let level = level_of(total(members)).clamp(0, LAST_LEVEL.into()) as u8;
            plan.job = plan.job.or_else(|| shape.merge(members, level));
        }
        plan
    }
}
