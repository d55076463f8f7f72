//! `widerow stats`: the three amplifications, and the counters behind them.

mod findings;
mod json;
pub mod metrics;
mod report;

use std::path::PathBuf;

use anyhow::Result;
use widerow::stats::Measure;

use self::metrics::Counting;
use crate::{database, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    /// The database's directory
    dir: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Print Prometheus's text format
    #[arg(long, conflicts_with = "json")]
    prometheus: bool,
    /// Find the live and dead bytes by reading every row, not from a sample
    #[arg(long)]
    exact: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let stats = database::close_after(database::open_read_only(&arguments.dir)?, |db| {
        if !arguments.exact {
            return Ok(db.stats());
        }
        let _spinner = terminal::spinner("Reading every row");
        Ok(db.exact_stats()?)
    })?;
    if let Some(error) = &stats.background_error {
        terminal::tell(format_args!("warning: background work is failing: {error}"));
    }
    if stats.total.space.measure == Measure::Incomplete {
        terminal::tell(
            "warning: some rows cannot be read, and are not counted: run `widerow verify`",
        );
    }
    match arguments {
        Arguments { json: true, .. } => terminal::print(json::render(&stats)?),
        Arguments { prometheus: true, .. } => {
            terminal::print(metrics::render(&stats, Counting::Stored)?.trim_end())
        }
        _ => terminal::print(report::render(&stats)),
    }
}
