//! What reads have paid for each run's being a run of its own.
//!
//! It is worked out from the table's read counters, so reads do nothing more for it.

use std::collections::BTreeMap;

use super::Run;
use crate::prefetch::LINE_BYTES;
use crate::stats::ReadStats;
use crate::vfs::FileNumber;

#[derive(Debug, Default)]
pub(crate) struct ReadCosts {
    charged: ReadStats,
    by_run: BTreeMap<FileNumber, u64>,
}

/// A run that takes in new files counts as a new run.
fn identity(run: &Run) -> FileNumber {
    run.files.iter().map(|file| file.number).max().unwrap_or_default()
}

impl ReadCosts {
    /// Charges nothing for the reads so far.
    pub fn since(reads: ReadStats) -> Self {
        Self { charged: reads, by_run: BTreeMap::new() }
    }

    /// Shares out among `runs` what the reads since the last call would have been spared by a single
    /// run: the further filters, and the blocks beyond one for each read and those that it returned.
    pub fn charge(&mut self, runs: &[Run], reads: ReadStats, block_bytes: u16) {
        let before = std::mem::replace(&mut self.charged, reads);
        let new = |counter: fn(&ReadStats) -> u64| counter(&reads).saturating_sub(counter(&before));
        let (count, block_bytes) = (new(|stats| stats.reads), u64::from(block_bytes));
        let further_runs = new(|stats| stats.runs_consulted).saturating_sub(count);
        let needed = count.saturating_add(new(|stats| stats.bytes_returned) / block_bytes);
        let further_blocks = new(|stats| stats.blocks).saturating_sub(needed).min(further_runs);
        let bytes = further_blocks.saturating_mul(block_bytes);
        let bytes = bytes.saturating_add(further_runs.saturating_mul(LINE_BYTES as u64));

        let share = bytes.checked_div(runs.len().saturating_sub(1) as u64).unwrap_or(0);
        let costs = self.of(runs).into_iter().map(|cost| cost.saturating_add(share));
        self.by_run = runs.iter().map(identity).zip(costs).collect();
    }

    pub fn of(&self, runs: &[Run]) -> Vec<u64> {
        runs.iter().map(|run| self.by_run.get(&identity(run)).copied().unwrap_or(0)).collect()
    }
}
