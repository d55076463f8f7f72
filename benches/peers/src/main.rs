//! Races widerow against other embedded storage engines. Start it with the script `run`.
//!
//! A *cell* is one workload on one set-up of one engine. [`race`] runs each cell several times,
//! each a [`trial`] in a process of its own; [`standings`] picks each engine's best set-up.
//! [`typed`] is a second race, on rows that are structs.

mod chart;
mod contents;
mod dataset;
mod engine;
mod footprint;
mod leveled;
mod race;
mod standings;
mod table;
mod trial;
mod typed;
mod workload;

use std::io::{Write, read_to_string, stdin, stdout};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand, ValueEnum};

use crate::dataset::Size;
use crate::engine::Engine;
use crate::leveled::Comparison;
use crate::race::Race;
use crate::trial::Trial;
use crate::workload::Workload;

/// Races widerow against RocksDB, fjall, SurrealKV, LMDB and redb. Progress goes to standard error.
#[derive(Parser)]
#[command(
    bin_name = "run",
    args_conflicts_with_subcommands = true,
    after_help = "`run --lint` and `run --test` check the race's own code."
)]
struct Arguments {
    /// The workloads to race [default: all]
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<Workload>,

    /// Print one JSON array in place of the table
    #[arg(long)]
    json: bool,

    /// The engines to race, separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    engines: Vec<Engine>,

    #[command(flatten)]
    size: Size,

    /// How often to run each cell; the median counts
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,

    /// Where to keep the databases during the race
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/target"))]
    dir: PathBuf,

    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Run one workload once on one engine, in this process, as for a profiler
    Trial(Trial),
    /// Race on typed rows, against RocksDB, fjall and SurrealKV
    Typed(typed::Race),
    /// Measure one engine on one set of typed rows, in this process, as for a profiler
    TypedTrial(typed::Trial),
    /// Measure the write amplification of leveled compaction beside RocksDB's, at the same sizes
    Leveled(Comparison),
    /// Draw the ratios of a race as SVG. It reads what --json printed from standard input
    Chart,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let report = match &arguments.command {
        Some(Command::Leveled(comparison)) => comparison.run()?.to_string(),
        Some(Command::Chart) => match read_to_string(stdin())? {
            race if typed::chart::is_typed(&race) => typed::chart::draw(&race)?,
            race => chart::draw(&race)?,
        },
        Some(Command::Typed(race)) => race.report()?,
        Some(Command::TypedTrial(trial)) => serde_json::to_string(&trial.measure()?)?,
        Some(Command::Trial(trial)) => {
            let measurement = trial.measure()?;
            let mut report = serde_json::to_value(measurement)?;
            report["per_second"] = measurement.timing.per_second().into();
            report.to_string()
        }
        None => race(&arguments)?,
    };
    Ok(writeln!(stdout(), "{report}")?)
}

fn race(arguments: &Arguments) -> Result<String> {
    let race = Race {
        workloads: chosen_or_all(&arguments.workloads),
        engines: chosen_or_all(&arguments.engines),
        size: arguments.size,
        rounds: arguments.rounds,
    };
    let standings = standings::rank(&race.run(&arguments.dir)?);
    match arguments.json {
        true => Ok(serde_json::to_string_pretty(&standings)?),
        false => Ok(table::render(&standings)),
    }
}

/// In the order of declaration, without repeats.
fn chosen_or_all<T: ValueEnum + PartialEq>(chosen: &[T]) -> Vec<T> {
    let all = T::value_variants().iter();
    all.filter(|variant| chosen.is_empty() || chosen.contains(variant)).cloned().collect()
}
