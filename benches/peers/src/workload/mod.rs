//! The workloads: what each does, what of it is timed, and how its reads are checked.
//!
//! To add one, give it a variant and a function here, and enter each engine's set-ups for it.

use std::fmt;
use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::contents;
use crate::dataset::{self, Dataset, Shape};
use crate::engine::{Reader, Store};

const NEWEST_EVENTS: usize = 50;
const READ_SEED: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// Put each row, under a random key
    RandomPuts,
    /// Put each row, under a key above all before it
    AscendingPuts,
    /// Append 200 events to each of many users' timelines, interleaved
    TimelineAppends,
    /// Get rows at random
    GetsHit,
    /// Get absent keys that fall among the stored ones
    GetsMiss,
    /// Read the newest 50 events of users picked at random
    #[value(name = "newest-50")]
    #[serde(rename = "newest-50")]
    Newest50,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Timing {
    pub operations: u64,
    /// For writes, until compaction has settled.
    pub elapsed: Duration,
    /// For writes, until the last one has returned.
    pub foreground: Option<Duration>,
}

impl Timing {
    pub fn per_second(self) -> f64 {
        self.operations as f64 / self.elapsed.as_secs_f64()
    }

    pub fn foreground_per_second(self) -> Option<f64> {
        Some(self.operations as f64 / self.foreground?.as_secs_f64())
    }
}

impl Workload {
    pub fn shape(self) -> Shape {
        match self {
            Self::RandomPuts | Self::GetsHit | Self::GetsMiss => Shape::Random,
            Self::AscendingPuts => Shape::Ascending,
            Self::TimelineAppends | Self::Newest50 => Shape::Timeline,
        }
    }

    /// Whether it needs a loaded database and leaves it unchanged. The others start empty.
    pub fn only_reads(self) -> bool {
        matches!(self, Self::GetsHit | Self::GetsMiss | Self::Newest50)
    }

    /// `reads` replaces the number of reads that follows from the size of the dataset.
    pub fn run(
        self,
        store: &mut impl Store,
        dataset: Dataset,
        reads: Option<NonZeroU64>,
    ) -> Result<Timing> {
        let reads_or = |usual| reads.map_or(usual, NonZeroU64::get);
        match self {
            Self::RandomPuts | Self::AscendingPuts | Self::TimelineAppends => load(store, dataset),
            Self::GetsHit => time_reads(store, dataset, reads_or(dataset.rows / 4), get_present),
            Self::GetsMiss => time_reads(store, dataset, reads_or(dataset.rows), get_absent),
            Self::Newest50 => time_reads(store, dataset, reads_or(dataset.rows / 20), read_newest),
        }
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// Writes every row, one call each, and waits for the work that this leaves behind.
pub fn load(store: &mut impl Store, dataset: Dataset) -> Result<Timing> {
    let start = Instant::now();
    for row in 0..dataset.rows {
        let value = dataset::value(row);
        match dataset.shape {
            Shape::Random | Shape::Ascending => store.put(&dataset.key(row), &value)?,
            Shape::Timeline => store.append(dataset.event(row), &value)?,
        }
    }
    let foreground = Some(start.elapsed());
    store.settle()?;
    Ok(Timing { operations: dataset.rows, elapsed: start.elapsed(), foreground })
}

/// Warms up with a scan of every row, which fills caches and mappings, and a fifth as many reads as
/// are timed. The timed reads go on with the random sequence; they do not repeat it.
fn time_reads<'a, S: Store>(
    store: &'a S,
    dataset: Dataset,
    operations: u64,
    read: impl Fn(&mut S::Reader<'a>, Dataset, &mut Rng) -> Result<()>,
) -> Result<Timing> {
    store.settle()?;
    contents::verify(store, dataset)?;
    let mut reader = store.reader();
    let mut rng = Rng::with_seed(READ_SEED);
    let mut repeat = |times| (0..times).try_for_each(|_| read(&mut reader, dataset, &mut rng));
    repeat(operations / 5)?;
    let start = Instant::now();
    repeat(operations)?;
    Ok(Timing { operations, elapsed: start.elapsed(), foreground: None })
}

fn get_present(reader: &mut impl Reader, dataset: Dataset, rng: &mut Rng) -> Result<()> {
    let row = rng.u64(..dataset.rows);
    let right = reader.get(&dataset.key(row), |value| dataset::is_value_of(row, value))?;
    ensure!(right == Some(true), "row {row} is missing or has a wrong value");
    Ok(())
}

fn get_absent(reader: &mut impl Reader, dataset: Dataset, rng: &mut Rng) -> Result<()> {
    let row = dataset.rows + rng.u64(..dataset.rows);
    let found = reader.get(&dataset.key(row), |_| ())?;
    ensure!(found.is_none(), "row {row} was found, but never written");
    Ok(())
}

fn read_newest(reader: &mut impl Reader, dataset: Dataset, rng: &mut Rng) -> Result<()> {
    let users = dataset.users();
    let newest_row = dataset.rows - 1 - rng.u64(..users);
    let user = dataset.event(newest_row).user;
    let (mut row, mut seen, mut right) = (newest_row, 0, true);
    reader.newest(user, NEWEST_EVENTS, |time, value| {
        right &= time == dataset::event_time(row) && dataset::is_value_of(row, value);
        row = row.saturating_sub(users);
        seen += 1;
    })?;
    ensure!(seen == NEWEST_EVENTS, "user {user} gave {seen} events, not {NEWEST_EVENTS}");
    ensure!(right, "user {user} gave wrong events, or in a wrong order");
    Ok(())
}

#[cfg(test)]
mod tests;
