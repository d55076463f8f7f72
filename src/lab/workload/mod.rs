//! Workloads as plain data, from which a seed makes the operations.
//!
//! Records are numbered in the order of their insertion, and a record's key follows from its number.

mod generate;
mod phase;
mod presets;
#[cfg(test)]
mod tests;
mod zipf;

use std::time::Duration;

pub use phase::{Mix, Phase, Skew};
pub(super) use zipf::{YCSB_ITEMS, YCSB_THETA};

use super::failure::require;
use super::words::{counted, grouped};
use super::{Columns, Failure, Operation, Outline, Script};
use crate::value::Type;

const MAX_ROWS: u64 = 100_000_000_000;
const MAX_FIELDS: u32 = 1000;
const MAX_ROW_BYTES: u64 = 4 << 20;

/// A load of `rows` rows, then phases of mixed operations. Begin with [`Workload::named`], and
/// change what you like. The limits are checked when it is run or predicted.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Workload {
    /// A short name.
    pub name: String,
    /// What it stands for.
    pub about: String,
    /// Decides every random choice.
    pub seed: u64,
    /// How many rows are loaded first: from 1 to 10¹¹.
    pub rows: u64,
    /// The cells of a row: from 1 to 1,000.
    pub fields: u32,
    /// The size of each. Half of a value is random, so lz4 can about halve it. A row may take 4 MiB.
    pub field_bytes: u32,
    /// How records are keyed.
    pub keys: Keys,
    /// How far the simulated clock moves with each operation.
    pub interval: Duration,
    /// How long each row lives, if not for ever.
    pub ttl: Option<Duration>,
    /// What follows the load.
    pub phases: Vec<Phase>,
}

/// How a record's number becomes its key, and where a scan begins.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Keys {
    /// YCSB's: `user` and a hash, so that writes land anywhere. A scan begins at a record.
    Hashed,
    /// Each record joins a random partition, newest first. A scan reads a partition's newest.
    #[non_exhaustive]
    Timeline {
        /// How many there are.
        partitions: u32,
    },
    /// The partitions take turns, newest first. A scan reads a partition's newest.
    #[non_exhaustive]
    Series {
        /// How many there are.
        partitions: u32,
        /// The share of rows that arrive late, and so belong among older ones.
        late_share: f64,
        /// How late they are at most.
        lateness: Duration,
    },
    /// The partitions take turns, oldest first. A scan reads a partition's oldest.
    #[non_exhaustive]
    Queue {
        /// How many there are.
        partitions: u32,
    },
}

impl Keys {
    /// A [`Timeline`](Self::Timeline) in each of so many partitions.
    pub fn timeline(partitions: u32) -> Self {
        Self::Timeline { partitions }
    }

    /// A [`Series`](Self::Series) in each of so many partitions. A share of the rows, from 0 to 1,
    /// arrives up to `lateness` late.
    pub fn series(partitions: u32, late_share: f64, lateness: Duration) -> Self {
        Self::Series { partitions, late_share, lateness }
    }

    /// A [`Queue`](Self::Queue) in each of so many partitions.
    pub fn queue(partitions: u32) -> Self {
        Self::Queue { partitions }
    }

    pub(super) fn partitions(self) -> Option<u32> {
        match self {
            Self::Hashed => None,
            Self::Timeline { partitions }
            | Self::Series { partitions, .. }
            | Self::Queue { partitions } => Some(partitions),
        }
    }
}

impl Workload {
    /// About the user bytes of a key.
    pub fn key_bytes(&self) -> u64 {
        if self.keys == Keys::Hashed { 23 } else { 16 }
    }

    /// About the user bytes of a row, with its key.
    pub fn row_bytes(&self) -> u64 {
        self.key_bytes() + self.value_bytes()
    }

    fn value_bytes(&self) -> u64 {
        u64::from(self.fields) * u64::from(self.field_bytes)
    }

    /// About the most rows that are live at one time.
    pub(super) fn most_rows(&self) -> f64 {
        let (mut rows, mut most) = (self.rows as f64, self.rows as f64);
        for Phase { operations, mix, .. } in &self.phases {
            rows = (rows + *operations as f64 * (mix.insert - mix.delete)).max(1.0);
            most = most.max(rows);
        }
        self.ttl.map_or(most, |ttl| most.min(ttl.div_duration_f64(self.interval)))
    }

    fn check(&self) -> Result<(), Failure> {
        check_rows(self.rows)?;
        let fields = self.fields;
        require!(
            (1..=MAX_FIELDS).contains(&fields),
            "a row may have from 1 to 1,000 fields, not {fields}"
        );
        let bytes = self.value_bytes();
        require!(bytes <= MAX_ROW_BYTES, "a row of {bytes} bytes is over the limit of 4 MiB");
        require!(!self.interval.is_zero(), "the interval between operations is zero");
        require!(self.keys.partitions() != Some(0), "a table needs at least one partition");
        if let Keys::Series { late_share, .. } = self.keys {
            require!((0.0..=1.0).contains(&late_share), "{late_share} is no share of late rows");
        }
        self.phases.iter().try_for_each(Phase::check)
    }

    fn columns(&self) -> Columns {
        let numbered = Columns::new().partition_key("key", Type::BigInt);
        let key = match self.keys {
            Keys::Hashed => Columns::new().partition_key("key", Type::Text),
            Keys::Timeline { .. } | Keys::Series { .. } => {
                numbered.clustering_key_desc("at", Type::BigInt)
            }
            Keys::Queue { .. } => numbered.clustering_key("at", Type::BigInt),
        };
        self.field_names().fold(key, |columns, name| columns.column(&name, Type::Blob))
    }

    fn field_names(&self) -> impl Iterator<Item = String> {
        (0..self.fields).map(|field| format!("field{field}"))
    }

    fn description(&self) -> String {
        let mut phases: Vec<_> = self.phases.iter().map(Phase::description).collect();
        if phases.len() > 4 {
            phases = vec![format!("{} more phases", phases.len())];
        }
        let load = format!("{} of {} bytes", counted(self.rows, "row"), grouped(self.row_bytes()));
        format!("{}. Loads {}.", self.about, [vec![load], phases].concat().join("; then "))
    }
}

fn check_rows(rows: u64) -> Result<(), Failure> {
    require!(
        (1..=MAX_ROWS).contains(&rows),
        "a workload may load from 1 to {} rows, not {rows}",
        grouped(MAX_ROWS)
    );
    Ok(())
}

impl Script for Workload {
    fn workload(&self) -> Option<&Workload> {
        Some(self)
    }

    fn outline(&self) -> Result<Outline, Failure> {
        self.check()?;
        let phases = self.phases.iter().map(|phase| (phase.name.clone(), phase.operations));
        Ok(Outline {
            description: self.description(),
            phases: [("load".to_owned(), self.rows)].into_iter().chain(phases).collect(),
            live_bytes: (self.most_rows() * self.row_bytes() as f64) as u64,
            interval: self.interval,
            ttl: self.ttl,
            ..Outline::new(&self.name, self.columns())
        })
    }

    fn play(
        &self,
        perform: &mut dyn FnMut(&Operation) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.check()?;
        let mut generator = generate::Generator::new(self);
        (0..self.rows).try_for_each(|_| perform(&generator.insert()))?;
        self.phases.iter().try_for_each(|phase| {
            (0..phase.operations).try_for_each(|_| perform(&generator.next(phase)))
        })
    }
}
