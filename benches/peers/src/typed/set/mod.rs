//! The sets of rows. Each is a pure function of its size, so every engine stores the same.
//!
//! A set is written in *turns*, in each of which every partition gets one row, later than its last.

mod feed;
mod telemetry;

use std::fmt;

use anyhow::Result;
use clap::ValueEnum;
use fastrand::Rng;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::feed::Post;
pub use self::telemetry::Reading;

const SEED: u64 = 1;
/// In milliseconds since 1970.
const START: i64 = 1_700_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Set {
    /// Gauges and counters of 4,000 hosts, every ten seconds
    Telemetry,
    /// A hundred short texts for each user, about one an hour
    Feed,
}

impl fmt::Display for Set {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The row of a set.
pub trait Record: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The column that the sums add up.
    const SUMMED: &str;

    /// What a partition's next row follows from.
    type Source;

    fn partitions(rows: u64) -> u64;

    /// Returns a partition's name, and its source.
    fn source(partition: u64, rng: &mut Rng) -> (String, Self::Source);

    /// Returns the time and the row.
    fn next(source: &mut Self::Source, turn: i64, rng: &mut Rng) -> (i64, Self);

    fn summand(&self) -> f64;

    /// Reads the summand from postcard. It decodes no further and allocates nothing, as the most
    /// careful user of a peer would.
    fn summand_in(value: &[u8]) -> Result<f64>;

    /// What a timed read checks of the row. The rest is left to the hash of the contents.
    fn mark(&self) -> u64;
}

pub struct Row<R> {
    pub partition: usize,
    pub time: i64,
    pub record: R,
}

/// Yields the rows in the order of writing. It rounds their number up to whole turns.
pub struct Generator<R: Record> {
    pub names: Vec<String>,
    pub turns: usize,
    sources: Vec<R::Source>,
    yielded: usize,
    rng: Rng,
}

impl<R: Record> Generator<R> {
    pub fn new(rows: u64) -> Self {
        let (partitions, mut rng) = (R::partitions(rows), Rng::with_seed(SEED));
        let (names, sources) = (0..partitions).map(|n| R::source(n, &mut rng)).unzip();
        Self { names, turns: rows.div_ceil(partitions) as usize, sources, yielded: 0, rng }
    }
}

impl<R: Record> Iterator for Generator<R> {
    type Item = Row<R>;

    fn next(&mut self) -> Option<Row<R>> {
        let (turn, partition) = (self.yielded / self.names.len(), self.yielded % self.names.len());
        (turn < self.turns).then(|| {
            self.yielded += 1;
            let (time, record) = R::next(&mut self.sources[partition], turn as i64, &mut self.rng);
            Row { partition, time, record }
        })
    }
}
