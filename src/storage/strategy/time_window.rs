//! Time-window compaction: runs are merged only with those written in the same stretch of time.
//!
//! A run belongs to the window of its latest write. So a late row lands in the open window and
//! disturbs no other, and a window's rows expire together, which lets its files go unread.

use std::collections::BTreeMap;
use std::time::Duration;

use super::tiers::{MAX_RUNS_PER_JOB, Member, total};
use super::{LAST_LEVEL, Plan, Shape, Strategy};
use crate::time::Millis;

/// For time series whose rows expire: each row is flushed, merged once when its window closes, and
/// dropped unread.
///
/// Each window stays a run, so choose a length that gives a few dozen in the rows' lifetime.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimeWindow {
    window_millis: i64,
    runs_per_tier: u32,
}

impl Default for TimeWindow {
    fn default() -> Self {
        Self { window_millis: Millis::count(Duration::from_hours(24)), runs_per_tier: 16 }
    }
}

impl TimeWindow {
    pub(super) const NAME: &str = "time-window";

    /// The length of a window: a day by default, and at least a millisecond.
    pub fn window(self, length: Duration) -> Self {
        Self { window_millis: Millis::count(length).max(1), ..self }
    }

    /// How many runs of similar size make a merge in the open window: 16 by default, and at least 2.
    pub fn runs_per_tier(self, runs: u32) -> Self {
        Self { runs_per_tier: runs.max(2), ..self }
    }
}

impl Strategy for TimeWindow {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn parameters(&self) -> Vec<u64> {
        vec![self.window_millis.cast_unsigned(), self.runs_per_tier.into()]
    }

    fn plan(&self, shape: &Shape<'_>) -> Plan {
        let mut windows = BTreeMap::<i64, Vec<Member<'_>>>::new();
        for member in shape.by_size() {
            let newest = member.run.files().iter().map(|file| file.newest_millis()).max();
            let window = newest.unwrap_or_default().div_euclid(self.window_millis);
            windows.entry(window).or_default().push(member);
        }
        // While history is loaded with its own timestamps, the open window is not the present one.
        let present = shape.now_millis.div_euclid(self.window_millis);
        let open = windows.last_key_value().map_or(present, |(&latest, _)| latest.min(present));

        let mut plan = Plan::default();
        for (&window, runs) in windows.iter().rev() {
            // Once a window has had its merge, stragglers must not bring another each.
            let is_sealed = runs.iter().any(|member| member.run.level == LAST_LEVEL);
            let own = if window < open && !is_sealed && runs.len() > 1 {
                let level = if runs.len() <= MAX_RUNS_PER_JOB { LAST_LEVEL } else { 1 };
                let job = shape.merge(&runs[..runs.len().min(MAX_RUNS_PER_JOB)], level);
                // The merge of the window that has just closed is on time, and so no debt.
                Plan::new(job, if window + 1 < open { total(runs) } else { 0 })
            } else {
                shape.tiering(runs, self.runs_per_tier)
            };
            plan = Plan::new(plan.job.or(own.job), plan.debt_bytes + own.debt_bytes);
        }
        plan
    }
}
