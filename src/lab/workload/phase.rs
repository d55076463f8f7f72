//! One stretch of a workload: which operations it has, and which records they pick.

use std::ops::RangeInclusive;

use crate::lab::Failure;
use crate::lab::failure::require;
use crate::lab::words::counted;

const MAX_OPERATIONS: u64 = 10_000_000_000_000;

/// A stretch of operations with one mix.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Phase {
    /// A short name.
    pub name: String,
    /// How many operations it has.
    pub operations: u64,
    /// Of which kinds.
    pub mix: Mix,
    /// Which records they pick.
    pub skew: Skew,
    /// How many rows a scan asks for. Each number is as likely as the others.
    pub scan_rows: RangeInclusive<u32>,
}

impl Phase {
    /// With a uniform skew, and scans of ten rows.
    pub fn new(name: impl Into<String>, operations: u64, mix: Mix) -> Self {
        Self { name: name.into(), operations, mix, skew: Skew::Uniform, scan_rows: 10..=10 }
    }

    pub(super) fn check(&self) -> Result<(), Failure> {
        let Self { name, operations, scan_rows, .. } = self;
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
        let (least, most) = (scan_rows.start(), scan_rows.end());
        require!(least <= most, "a scan cannot ask for {least} to {most} rows");
        if let Skew::Oldest(theta) = self.skew {
            require!(theta > 0.0 && theta < 1.0, "a skew of {theta} is not between 0 and 1");
        }
        Ok(())
    }

    pub(super) fn description(&self) -> String {
        let shares = self.mix.shares().into_iter().filter(|&(_, share)| share > 0.0);
        let percent = |share: f64| (share * 1e4).round() / 100.0;
        let shares: Vec<_> =
            shares.map(|(of, share)| format!("{}% {of}", percent(share))).collect();
        let skew = match self.skew {
            Skew::Uniform => "uniform".to_owned(),
            Skew::Zipfian => "zipfian".to_owned(),
            Skew::Latest => "latest".to_owned(),
            Skew::Oldest(theta) => format!("Zipf {theta}"),
        };
        format!("{} ({}; {skew})", counted(self.operations, "operation"), shares.join(", "))
    }
}

/// The share of each kind of operation. They must add up to 1. In the default, all are 0.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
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
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Skew {
    /// All alike.
    Uniform,
    /// YCSB's "zipfian": a Zipf draw from 10¹⁰ items with θ = 0.99, hashed onto the records.
    Zipfian,
    /// YCSB's "latest": the newest record, less a Zipf draw with θ = 0.99.
    Latest,
    /// The oldest record, plus a Zipf draw with this θ, which must lie between 0 and 1.
    Oldest(f64),
}
