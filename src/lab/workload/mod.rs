//! Workloads as plain data, from which a seed makes the operations.
//!
//! Records are numbered in the order of their insertion, and a record's key follows from its number.

mod generate;
mod presets;
#[cfg(test)]
mod tests;
mod zipf;

use std::time::Duration;

use serde::Serialize;

use super::failure::require;
use super::{Columns, Failure, Operation, Outline, Script};
use crate::value::Type;

const MAX_ROWS: u64 = 100_000_000_000;
const MAX_OPERATIONS: u64 = 10_000_000_000_000;
const MAX_FIELDS: u32 = 1000;
const MAX_ROW_BYTES: u64 = 4 << 20;

/// A load of `rows` rows, then phases of mixed operations. Begin with [`Workload::named`].
#[derive(Debug, Clone, PartialEq, Serialize)]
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
    /// How long each row lives.
    pub ttl: Option<Duration>,
    /// What follows the load.
    pub phases: Vec<Phase>,
}

/// How a record's number becomes its key, and where a scan begins.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Keys {
    /// YCSB's: `user` and a hash, so that writes land anywhere. A scan begins at a record.
    Hashed,
    /// Each record joins a random partition, newest first. A scan reads a partition's newest.
    Timeline {
        /// How many there are.
        partitions: u32,
    },
    /// The partitions take turns, newest first. A scan reads a partition's newest.
    Series {
        /// How many there are.
        partitions: u32,
        /// The share of rows that arrive late, and so belong among older ones.
        late_share: f64,
        /// How late they are at most.
        lateness: Duration,
    },
    /// The partitions take turns, oldest first. A scan reads a partition's oldest.
    Queue {
        /// How many there are.
        partitions: u32,
    },
}

/// A stretch of operations with one mix.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Phase {
    /// A short name.
    pub name: String,
    /// How many operations it has.
    pub operations: u64,
    /// Of which kinds.
    pub mix: Mix,
    /// Which records they pick.
    pub skew: Skew,
    /// The least and the most rows that a scan asks for.
    pub scan_rows: (u32, u32),
}

/// The share of each kind of operation. They add up to 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Mix {
    /// Reads a record.
    pub get: f64,
    /// Reads several in order.
    pub scan: f64,
    /// Writes a new record.
    pub insert: f64,
    /// Writes a whole record again.
    pub overwrite: f64,
    /// Writes one field of a record.
    pub update: f64,
    /// Reads a record and writes one field.
    pub read_modify_write: f64,
    /// Deletes the oldest record.
    pub delete: f64,
}

impl Mix {
    fn shares(&self) -> [(&'static str, f64); 7] {
        [
            ("gets", self.get),
            ("scans", self.scan),
            ("inserts", self.insert),
            ("overwrites", self.overwrite),
            ("updates of one field", self.update),
            ("read-modify-writes", self.read_modify_write),
            ("deletes", self.delete),
        ]
    }
}

/// How often each record is picked.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Skew {
    /// All alike.
    Uniform,
    /// YCSB's "zipfian": a Zipf draw from 10¹⁰ items with θ = 0.99, hashed onto the records.
    Zipfian,
    /// YCSB's "latest": the newest record, less a Zipf draw with θ = 0.99.
    Latest,
    /// Plain Zipf, the oldest record first, with this θ between 0 and 1.
    Zipf(f64),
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
        let Self { rows, fields, .. } = *self;
        require!(
            (1..=MAX_ROWS).contains(&rows),
            "a workload may load from 1 to {} rows, not {rows}",
            grouped(MAX_ROWS)
        );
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
        let clustering = match self.keys {
            Keys::Hashed => None,
            Keys::Timeline { .. } | Keys::Series { .. } => Some(true),
            Keys::Queue { .. } => Some(false),
        };
        let of = if clustering.is_some() { Type::BigInt } else { Type::Text };
        Columns {
            partition: vec![("key".to_owned(), of.clone())],
            clustering: clustering.map(|down| ("at".to_owned(), of, down)).into_iter().collect(),
            values: (0..self.fields).map(|field| (format!("field{field}"), Type::Blob)).collect(),
        }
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

impl Keys {
    pub(super) fn partitions(self) -> Option<u32> {
        match self {
            Self::Hashed => None,
            Self::Timeline { partitions }
            | Self::Series { partitions, .. }
            | Self::Queue { partitions } => Some(partitions),
        }
    }
}

impl Phase {
    fn check(&self) -> Result<(), Failure> {
        let Self { name, operations, scan_rows: (least, most), .. } = self;
        let shares = self.mix.shares().map(|(_, share)| share);
        require!(
            shares.iter().all(|&share| share >= 0.0)
                && (shares.iter().sum::<f64>() - 1.0).abs() < 1e-6,
            "the shares of phase {name} must be at least 0 and add up to 1"
        );
        require!(
            *operations <= MAX_OPERATIONS,
            "{operations} operations are over the limit of {MAX_OPERATIONS}"
        );
        require!(least <= most, "a scan cannot ask for {least} to {most} rows");
        if let Skew::Zipf(theta) = self.skew {
            require!(theta > 0.0 && theta < 1.0, "a skew of {theta} is not between 0 and 1");
        }
        Ok(())
    }

    fn description(&self) -> String {
        let shares = self.mix.shares().into_iter().filter(|&(_, share)| share > 0.0);
        let percent = |share: f64| (share * 1e4).round() / 100.0;
        let shares: Vec<_> =
            shares.map(|(of, share)| format!("{}% {of}", percent(share))).collect();
        let skew = match self.skew {
            Skew::Zipf(theta) => format!("Zipf {theta}"),
            named => format!("{named:?}").to_lowercase(),
        };
        format!("{} ({}; {skew})", counted(self.operations, "operation"), shares.join(", "))
    }
}

/// A number with commas between its thousands.
pub(super) fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

impl Script for Workload {
    fn workload(&self) -> Option<&Workload> {
        Some(self)
    }

    fn outline(&self) -> Result<Outline, Failure> {
        self.check()?;
        let phases = self.phases.iter().map(|phase| (phase.name.clone(), phase.operations));
        Ok(Outline {
            name: self.name.clone(),
            description: self.description(),
            columns: self.columns(),
            phases: [("load".to_owned(), self.rows)].into_iter().chain(phases).collect(),
            live_bytes: (self.most_rows() * self.row_bytes() as f64) as u64,
            interval: self.interval,
            ttl: self.ttl,
            ..Outline::default()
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
