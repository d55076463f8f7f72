//! What of a workload is timed.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::engine::Store;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Timing {
    pub operations: u64,
    /// With writes, until compaction has settled.
    pub elapsed: Duration,
    /// With writes, until the last one has returned.
    pub foreground: Option<Duration>,
    pub tail: Option<Tail>,
}

/// The time inside the slowest calls.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Tail {
    pub p999_micros: f64,
    pub slowest_micros: f64,
}

impl Timing {
    pub(super) fn of(operations: u64, work: impl FnOnce() -> Result<()>) -> Result<Self> {
        let start = Instant::now();
        work()?;
        Ok(Self { operations, elapsed: start.elapsed(), foreground: None, tail: None })
    }

    /// With the wait for all that the work leaves behind.
    pub(super) fn until_settled(
        store: &impl Store,
        operations: u64,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<Self> {
        let (work, rest) = (Self::of(operations, work)?, Self::of(0, || store.settle())?);
        Ok(Self { elapsed: work.elapsed + rest.elapsed, foreground: Some(work.elapsed), ..work })
    }

    pub fn per_second(self) -> f64 {
        self.operations as f64 / self.elapsed.as_secs_f64()
    }

    pub fn foreground_per_second(self) -> Option<f64> {
        Some(self.operations as f64 / self.foreground?.as_secs_f64())
    }
}
