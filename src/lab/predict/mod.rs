//! Predicts an experiment without running it, so that its size hardly matters.

mod btree;
mod distinct;
mod files;
mod lsm;
mod packing;
mod popularity;
mod sizes;

use distinct::Writes;
use files::Calendar;
use lsm::Lsm;
use packing::Packing;
use serde::Serialize;

use super::failure::require;
use super::outcome::null_if_zero;
use super::store::SimulatedClock;
use super::{Contender, Counters, Failure, Lab, Level, Outline, Script, Workload};
use crate::btree::{BTreeOptions, LARGEST_SEGMENT_BYTES};
use crate::compaction::{Adaptive, Strategy};
use crate::stats::{ReadStats, WriteStats};

use crate::storage::Sizes;

/// Where rates drift, a phase is taken in at least so many steps.
const PERIOD_STEPS: f64 = 200.0;
/// A prediction's time grows with the flushes. This many take about a minute.
const MAX_FLUSHES: f64 = 500_000.0;
/// The largest segment of a log, in the engine as in the B-tree.
const SEGMENT_BYTES: f64 = LARGEST_SEGMENT_BYTES as f64;

/// What is predicted of all engines on one workload.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Forecast {
    /// The workload.
    pub workload: Outline,
    /// The bytes of memory that each engine would have.
    pub memory_budget: usize,
    /// In the order of the contenders.
    pub engines: Vec<Prediction>,
    /// What the reader should know before trusting the figures.
    pub caveats: Vec<String>,
}

/// What is predicted of one engine, by the definitions of an [`Outcome`](super::Outcome).
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Prediction {
    /// The contender's name.
    pub name: String,
    /// Bytes written to files ÷ user bytes written.
    #[serde(serialize_with = "null_if_zero")]
    pub write_amplification: f64,
    /// Bytes touched by reads ÷ user bytes returned. It is rougher than the other two.
    #[serde(serialize_with = "null_if_zero")]
    pub read_amplification: f64,
    /// Bytes on disk ÷ live user bytes.
    #[serde(serialize_with = "null_if_zero")]
    pub space_amplification: f64,
    /// What it would write and read.
    #[serde(flatten)]
    pub counters: Counters,
    /// The size of its files at the end.
    pub disk_bytes: u64,
    /// Its sorted runs at the end, by level, or the B-tree's levels from the root down.
    pub shape: Vec<Level>,
}

/// An engine's counters, which need not be whole.
#[derive(Default)]
struct Tally {
    log: f64,
    flush: f64,
    compaction: f64,
    manifest: f64,
    pages: f64,
    reads: f64,
    runs_consulted: f64,
    blocks: f64,
    touched: f64,
    returned: f64,
    disk: f64,
    shape: Vec<Level>,
}

impl Tally {
    fn read(&mut self, reads: f64, runs_consulted: f64, blocks: f64, block_bytes: f64) {
        self.reads += reads;
        self.runs_consulted += runs_consulted;
        self.blocks += blocks;
        self.touched += blocks * block_bytes;
    }

    fn reads(&self) -> ReadStats {
        ReadStats {
            reads: self.reads as u64,
            runs_consulted: self.runs_consulted as u64,
            blocks: self.blocks as u64,
            bytes_touched: self.touched as u64,
            bytes_returned: self.returned as u64,
            ..ReadStats::default()
        }
    }

    fn into_prediction(self, name: &str, writes: &Writes) -> Prediction {
        let ratio = |cost: f64, use_: f64| if use_ > 0.0 { cost / use_ } else { 0.0 };
        let user = writes.total(|write| write.user);
        let written = self.log + self.flush + self.compaction + self.manifest + self.pages;
        let causes = WriteStats {
            user_bytes: user as u64,
            log_bytes: self.log as u64,
            flush_bytes: self.flush as u64,
            compaction_bytes: self.compaction as u64,
            load_bytes: 0,
            manifest_bytes: self.manifest as u64,
        };
        Prediction {
            name: name.to_owned(),
            write_amplification: ratio(written, user),
            read_amplification: ratio(self.touched, self.returned),
            space_amplification: ratio(
                self.disk,
                writes.live_at(writes.end()) * writes.sizes.put.user,
            ),
            counters: Counters {
                writes: causes,
                page_bytes: self.pages as u64,
                reads: self.reads(),
            },
            disk_bytes: self.disk as u64,
            shape: self.shape,
        }
    }
}

impl Lab {
    /// Predicts what [`run`](Self::run) would measure. It touches the disk only for a contender that compresses,
    /// to store a sample of 2 MiB.
    ///
    /// Each strategy's own `plan` is run on files that are only metadata, whose sizes come from
    /// counting distinct keys. The B-tree has a formula.
    ///
    /// ```
    /// use widerow::compaction::Leveled;
    /// use widerow::lab::{Contender, Lab, Workload};
    ///
    /// let ten_gigabytes = Workload::named("ycsb-a", Some(10_000_000))?;
    /// let among = [Contender::new(Leveled::default()), Contender::btree()];
    /// let forecast = Lab::new().memory_budget(256 << 20).predict(&ten_gigabytes, &among)?;
    /// println!("{:.1}", forecast.engines[0].write_amplification);
    /// # Ok::<(), widerow::lab::Failure>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Failure::Refused`] if a contender keeps rows apart, which is not modelled,
    /// or if there would be over 500,000 flushes. [`Failure::Unsettled`] if a strategy proposes an
    /// unsound job, or never runs out of jobs.
    pub fn predict(&self, workload: &Workload, among: &[Contender]) -> Result<Forecast, Failure> {
        let outline = workload.outline()?;
        self.check_terms(&outline, among)?;
        let sizes = Sizes::for_budget(self.memory_budget);
        let writes = Writes::new(workload, sizes.write_buffer_bytes as f64);
        let flushes =
            writes.total(|write| writes.sizes.in_memtable(write)) / sizes.write_buffer_bytes as f64;
        require!(
            flushes <= MAX_FLUSHES,
            "{flushes:.0} flushes are over the {MAX_FLUSHES} that can be predicted: give the \
             engines more memory, as they would have for so much data"
        );
        let calendar = Calendar {
            start_micros: SimulatedClock::START.as_micros() as f64,
            micros_per_operation: workload.interval.as_secs_f64() * 1e6,
        };
        let predict = |Contender { name, lsm, .. }: &Contender| {
            let tally = match lsm {
                None => {
                    btree::predict(&writes, &BTreeOptions::new().memory_budget(self.memory_budget))
                }
                Some(settings) => {
                    require!(
                        settings.apart_bytes.is_none(),
                        "the engine {name} keeps rows apart, and that cannot be predicted"
                    );
                    let unsettled = |reason| Failure::Unsettled { engine: name.clone(), reason };
                    let packing =
                        Packing::of(self, workload, writes.sizes.put.plain, settings.compression)?;
                    Lsm::new(&*settings.strategy, &writes, sizes, calendar, packing)
                        .run()
                        .map_err(unsettled)?
                }
            };
            Ok(tally.into_prediction(name, &writes))
        };
        let engines = among.iter().map(predict).collect::<Result<_, _>>()?;

        let caveats = self.doubts(&writes, &outline, among);
        Ok(Forecast { workload: outline, memory_budget: self.memory_budget, engines, caveats })
    }

    /// Where the model is known to be rough.
    fn doubts(&self, writes: &Writes, outline: &Outline, among: &[Contender]) -> Vec<String> {
        let file_bytes = Sizes::for_budget(self.memory_budget).file_bytes as f64;
        let has_large_partitions =
            writes.partitions.is_some_and(|count| count * file_bytes < outline.live_bytes as f64);
        let has_adaptive = among
            .iter()
            .flat_map(|contender| &contender.lsm)
            .any(|lsm| lsm.strategy.name() == Adaptive::default().name());
        let has_btree = among.iter().any(|contender| contender.lsm.is_none());
        let doubts = [
            (
                has_large_partitions,
                "The model spreads each flush over all keys. With partitions larger than a file, as \
                 here, merges skip more than it expects.",
            ),
            (
                has_adaptive,
                "adaptive merges a whole table at once. A run may have one such merge more or fewer, \
                 which changes its write amplification by about 1.",
            ),
            (
                has_btree && btree::is_near_a_cliff(writes, self.memory_budget),
                "The B-tree's busiest pages barely fit its cache, so it may write several times as \
                 much as predicted.",
            ),
        ];
        doubts.into_iter().filter(|&(holds, _)| holds).map(|(_, doubt)| doubt.to_owned()).collect()
    }
}
