//! What an experiment measured.

use serde::{Serialize, Serializer};

use super::{Advice, Outline, Pace, Prediction};
use crate::stats::{ReadStats, WriteStats};

/// The results of all engines on one script.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// What the script said of itself.
    pub workload: Outline,
    /// The bytes of memory that each engine had.
    pub memory_budget: usize,
    /// How they were run.
    pub pace: Pace,
    /// In the order of the contenders.
    pub engines: Vec<Outcome>,
    /// Which to choose for what. Empty if the data fits in the memory budget, as a caveat then says.
    pub advice: Vec<Advice>,
    /// What the reader should know before trusting the figures.
    pub caveats: Vec<String>,
}

impl Comparison {
    /// The outcome of the engine with this name.
    pub fn engine(&self, name: &str) -> Option<&Outcome> {
        self.engines.iter().find(|outcome| outcome.name == name)
    }
}

/// One engine's results, over the whole script and once compaction had settled.
///
/// A ratio is 0 where there is nothing to divide by, and is then serialised as null.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The contender's name.
    pub name: String,
    /// Bytes written to files ÷ user bytes written.
    #[serde(serialize_with = "null_if_zero")]
    pub write_amplification: f64,
    /// Bytes touched by reads ÷ user bytes returned.
    #[serde(serialize_with = "null_if_zero")]
    pub read_amplification: f64,
    /// Bytes on disk ÷ live user bytes, found exactly.
    #[serde(serialize_with = "null_if_zero")]
    pub space_amplification: f64,
    /// The most bytes ever on disk ÷ the same live bytes, those at the end. So where the data grows,
    /// it can be below the mean.
    #[serde(serialize_with = "null_if_zero")]
    pub peak_space_amplification: f64,
    /// Bytes on disk ÷ estimated live bytes, both summed over the second half of the samples. The
    /// end may fall just before a large merge or just after, so engines are ranked by this.
    #[serde(serialize_with = "null_if_zero")]
    pub mean_space_amplification: f64,
    /// Bytes written to files plus bytes touched by reads, ÷ the operations.
    pub total_cost: f64,
    /// Operations ÷ the time inside the engine, settling included.
    #[serde(serialize_with = "null_if_zero")]
    pub operations_per_second: f64,
    /// How long operations took.
    pub latency: Latency,
    /// Whether it is free to throw data away. It is then never advised.
    pub may_discard: bool,
    /// Whether it threw data away, and so answered differently from the others.
    pub discarded_data: bool,
    /// Whether it keeps all data, and no other that does is as good in write, read and mean space
    /// amplification, and 2% better in one.
    pub on_frontier: bool,
    /// What it wrote and read.
    #[serde(flatten)]
    pub counters: Counters,
    /// The size of its files.
    pub disk_bytes: u64,
    /// The most that they took.
    pub peak_disk_bytes: u64,
    /// The keys and values of the rows that remain.
    pub live_bytes: u64,
    /// The most levels that held data at one sample. For the B-tree, its height.
    pub levels: usize,
    /// Its sorted runs at the end, by level, or the B-tree's levels from the root down.
    pub shape: Vec<Level>,
    /// What [`Lab::predict`](super::Lab::predict) makes of the same workload, where it can.
    pub predicted: Option<Prediction>,
    /// Each phase by itself. The last includes the settling.
    pub phases: Vec<PhaseOutcome>,
    /// The counters as they grew.
    pub samples: Vec<Sample>,
}

impl Outcome {
    /// The blocks that the average read touched, if there was any read.
    pub fn blocks_per_read(&self) -> Option<f64> {
        let reads = self.counters.reads;
        (reads.reads > 0).then(|| reads.blocks_per_read())
    }
}

/// A sorted run, or a level of the B-tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Level {
    /// The strategy's label, which several runs may share, or the depth below the B-tree's root.
    pub level: u8,
    /// Its files, or its pages.
    pub parts: u64,
    /// Their size.
    pub bytes: u64,
}

/// What an engine has written and read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counters {
    /// Bytes written, by cause. The B-tree's head counts as its manifest.
    pub writes: WriteStats,
    /// One more cause: the B-tree's pages.
    pub page_bytes: u64,
    /// The work of reads. The B-tree's blocks are its leaves and overflow pages.
    pub reads: ReadStats,
}

impl Counters {
    /// All bytes written to files.
    pub fn file_bytes(&self) -> u64 {
        self.writes.file_bytes() + self.page_bytes
    }
}

/// The time that operations took, in microseconds.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[non_exhaustive]
pub struct Latency {
    /// The median.
    #[serde(serialize_with = "null_if_zero")]
    pub p50_micros: f64,
    /// One in a hundred took longer.
    #[serde(serialize_with = "null_if_zero")]
    pub p99_micros: f64,
    /// One in a thousand took longer.
    #[serde(serialize_with = "null_if_zero")]
    pub p999_micros: f64,
    /// The longest.
    #[serde(serialize_with = "null_if_zero")]
    pub max_micros: f64,
}

/// The results of one phase. Its flushes and compactions count, whichever writes caused them.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct PhaseOutcome {
    /// The phase's name.
    pub name: String,
    /// Its operations.
    pub operations: u64,
    /// Bytes written to the log.
    pub log_bytes: u64,
    /// Bytes written to all files, the log too.
    pub file_bytes: u64,
    /// Bytes touched by reads.
    pub bytes_touched: u64,
    /// As [`Outcome::total_cost`]. `None` if it has no operations.
    pub total_cost: Option<f64>,
    /// Operations ÷ the time inside the engine.
    #[serde(serialize_with = "null_if_zero")]
    pub operations_per_second: f64,
    /// How long operations took.
    pub latency: Latency,
}

/// An engine after some of the operations.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Sample {
    /// After how many.
    pub operations: u64,
    /// Since the start.
    #[serde(serialize_with = "null_if_zero")]
    pub write_amplification: f64,
    /// Since the sample before, if any row was read meanwhile.
    pub read_amplification: Option<f64>,
    /// The size of its files.
    pub disk_bytes: u64,
    /// From a few hundred rows. The B-tree has no estimate.
    pub estimated_live_bytes: Option<u64>,
}

/// All engines that keep their data hold the same rows, so one estimate of them serves all.
pub(super) fn average_space(engines: &mut [Outcome]) {
    let later = |of: &Outcome| of.samples[of.samples.len() / 2..].to_vec();
    let estimate = |of: &Outcome| later(of).iter().map(|at| at.estimated_live_bytes).sum();
    let shared: Option<u64> = engines.iter().filter(|of| !of.discarded_data).find_map(estimate);
    for engine in engines {
        let live = if engine.discarded_data { estimate(engine) } else { shared };
        let samples = later(engine);
        let live = live.unwrap_or(engine.live_bytes * samples.len() as u64);
        engine.mean_space_amplification = ratio(samples.iter().map(|at| at.disk_bytes).sum(), live);
    }
}

/// 0 where there is nothing to divide by.
pub(super) fn ratio(cost: u64, use_: u64) -> f64 {
    if use_ == 0 { 0.0 } else { cost as f64 / use_ as f64 }
}

/// For a figure that is never truly 0, where a program would take a 0 for a perfect score.
pub(super) fn null_if_zero<S: Serializer>(figure: &f64, output: S) -> Result<S::Ok, S::Error> {
    (*figure != 0.0).then_some(figure).serialize(output)
}
