//! The flags that choose a workload.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use widerow::lab::{Mix, Phase, Script, Skew, Workload};

use super::file::{FileScript, Kind};
use crate::import::{Key, Reading};

const GROWN_ROWS: u64 = 10_000_000;
const READ_SHARE: f64 = 0.1;
const SCAN_SHARE: f64 = 0.5;
/// Of a file's operations. More would make its rows a rounding error.
const MAX_FILE_READ_SHARE: f64 = 0.99;

#[derive(clap::Args)]
#[command(next_help_heading = "The workload")]
#[command(group = clap::ArgGroup::new("source").args(["workload", "growth", "csv", "replay"]))]
#[command(group = clap::ArgGroup::new("file").args(["csv", "replay"]).requires("key"))]
#[command(group = clap::ArgGroup::new("of_file").args(["key", "null", "decimal", "dates", "escapes"]).multiple(true).requires("file"))]
pub struct Choice {
    /// One of the lab's workloads [default: mixed]
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(Workload::names()))]
    workload: Option<String>,
    /// Show the cost of one write as a table grows from a thousand rows to ten million
    #[arg(long)]
    pub growth: bool,
    /// How many rows to load, or to grow to [default: some tens of megabytes of them]
    #[arg(long, value_name = "N", conflicts_with = "file")]
    rows: Option<u64>,
    /// How many operations follow the load [default: in proportion to the rows]
    #[arg(long, value_name = "N", conflicts_with_all = ["file", "growth"])]
    operations: Option<u64>,
    /// The size of a row's value [default: 100]
    #[arg(long, value_name = "SIZE", value_parser = crate::amounts::size, conflicts_with = "source")]
    value_size: Option<u64>,
    /// The share of operations that read, from 0 to 1; the others write a row [default: 0.1]
    #[arg(long, value_name = "SHARE", value_parser = share, conflicts_with_all = ["workload", "growth", "replay"])]
    read_share: Option<f64>,
    /// The share of reads that scan ten rows; the others get one [default: 0.5]
    #[arg(long, value_name = "SHARE", value_parser = share, conflicts_with_all = ["workload", "growth", "replay"])]
    scan_share: Option<f64>,
    /// uniform, zipfian or latest as in YCSB, or a Zipf exponent below 1 [default: uniform]
    #[arg(long, value_parser = skew, conflicts_with = "source")]
    skew: Option<Skew>,
    /// Decides every random choice
    #[arg(long, value_name = "S", default_value_t = 1)]
    seed: u64,
    /// Load this CSV file, or - for standard input, and read its rows meanwhile
    #[arg(long, value_name = "FILE", help_heading = "Your own file")]
    csv: Option<PathBuf>,
    /// Replay this CSV file, whose column `op` says put, update, delete, get or scan
    #[arg(long, value_name = "FILE", help_heading = "Your own file")]
    replay: Option<PathBuf>,
    /// The file's primary key, such as '(a), b desc'
    #[arg(long, help_heading = "Your own file")]
    key: Option<Key>,
    #[command(flatten, next_help_heading = "Your own file")]
    reading: Reading,
}

impl Choice {
    pub fn is_file(&self) -> bool {
        self.key.is_some()
    }

    pub fn script(&self) -> Result<Box<dyn Script>> {
        let Some((path, key)) = self.csv.as_ref().or(self.replay.as_ref()).zip(self.key.as_ref())
        else {
            return Ok(Box::new(self.workload()?));
        };
        let (read_share, scan_share) = self.shares();
        ensure!(
            read_share <= MAX_FILE_READ_SHARE,
            "with a file, --read-share may be {MAX_FILE_READ_SHARE} at most"
        );
        let kind = match self.replay {
            Some(_) => Kind::Trace,
            None => Kind::Rows { read_share, scan_share, seed: self.seed },
        };
        Ok(Box::new(FileScript::open(path, key, &self.reading, kind)?))
    }

    fn shares(&self) -> (f64, f64) {
        (self.read_share.unwrap_or(READ_SHARE), self.scan_share.unwrap_or(SCAN_SHARE))
    }

    fn workload(&self) -> Result<Workload> {
        let is_custom = self.value_size.is_some()
            || self.skew.is_some()
            || self.read_share.or(self.scan_share).is_some();
        let mut workload = match &self.workload {
            Some(name) => Workload::named(name, self.rows)?,
            None if self.growth => Workload::growth(self.rows.unwrap_or(GROWN_ROWS))?,
            None if is_custom => self.custom()?,
            None => Workload::named("mixed", self.rows)?,
        };
        workload.seed = self.seed;
        if let Some(operations) = self.operations {
            share_out(operations, &mut workload.phases);
        }
        Ok(workload)
    }

    fn custom(&self) -> Result<Workload> {
        let usual = Workload::named("mixed", None)?;
        let value_bytes = self.value_size.unwrap_or(usual.field_bytes.into());
        let field_bytes = value_bytes.try_into().ok().context("a value may take 4 MiB at most")?;
        // As much data as usual, however large the rows are.
        let rows = usual.rows * usual.row_bytes() / (usual.key_bytes() + value_bytes);
        let mut workload = Workload::named("mixed", self.rows.or(Some(rows.max(1))))?;
        (workload.name, workload.about) = ("custom".into(), "Rows at random keys".into());
        workload.field_bytes = field_bytes;
        let ((reads, scans), mut mix) = (self.shares(), Mix::default());
        (mix.get, mix.scan, mix.overwrite) = (reads * (1.0 - scans), reads * scans, 1.0 - reads);
        for phase in &mut workload.phases {
            phase.mix = mix;
            phase.skew = self.skew.unwrap_or(phase.skew);
        }
        Ok(workload)
    }
}

/// Gives the phases so many operations in all, in the proportions that they have.
fn share_out(operations: u64, phases: &mut [Phase]) {
    let mut planned: u64 = phases.iter().map(|phase| phase.operations).sum();
    let mut left = operations;
    for phase in phases {
        let own = u128::from(left) * u128::from(phase.operations);
        let own = own.checked_div(planned.into()).unwrap_or(0) as u64;
        (left, planned) = (left - own, planned - phase.operations);
        phase.operations = own;
    }
}

fn share(text: &str) -> Result<f64> {
    let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.context("a share is a number from 0 to 1, such as 0.95")
}

fn skew(text: &str) -> Result<Skew> {
    Ok(match (text, text.parse()) {
        ("uniform", _) | (_, Ok(0.0)) => Skew::Uniform,
        ("zipfian", _) => Skew::Zipfian,
        ("latest", _) => Skew::Latest,
        (_, theta) => {
            Skew::Oldest(theta.context("it is not uniform, zipfian, latest or a number")?)
        }
    })
}
