//! The schedule. One trial runs at a time, and the entrants take turns, round after round, so that
//! a slow spell of the machine falls on all of them.

use std::env::current_exe;
use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::Args;
use tempfile::TempDir;

use super::cell::Figures;
use super::engine::Engine;
use super::set::Set;
use super::standings::{self, Entrant};
use super::table;
use crate::chosen_or_all;
use crate::dataset::Size;
use crate::trial::report_of;

#[derive(Args)]
pub struct Race {
    /// Print one JSON array in place of the tables
    #[arg(long)]
    json: bool,

    /// The sets of rows, separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    sets: Vec<Set>,

    /// The engines to race, separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    engines: Vec<Engine>,

    #[command(flatten)]
    size: Size,

    /// How often to run each trial; the median counts
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,

    /// Where to keep the databases during the race
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/target"))]
    dir: PathBuf,
}

impl Race {
    pub fn report(&self) -> Result<String> {
        fs::create_dir_all(&self.dir)
            .with_context(|| format!("creating {}", self.dir.display()))?;
        let mut standings = Vec::new();
        for set in chosen_or_all(&self.sets) {
            standings.extend(standings::rank(set, &self.run(set)?));
        }
        match self.json {
            true => Ok(serde_json::to_string_pretty(&standings)?),
            false => Ok(table::render(&standings)),
        }
    }

    fn run(&self, set: Set) -> Result<Vec<Entrant>> {
        let mut entrants = Vec::new();
        for engine in chosen_or_all(&self.engines) {
            let setups = engine.setups().into_iter();
            entrants.extend(setups.map(|setup| Entrant { engine, setup, rounds: Vec::new() }));
        }
        for round in 1..=self.rounds.get() {
            for Entrant { engine, setup, rounds } in &mut entrants {
                let trial = format!("{set} {round}/{}: {engine} ({setup})", self.rounds);
                let start = Instant::now();
                rounds.push(self.spawn(set, *engine, setup).context(trial.clone())?);
                eprintln!("{trial} took {:.1?}", start.elapsed());
            }
        }
        Ok(entrants)
    }

    fn spawn(&self, set: Set, engine: Engine, setup: &str) -> Result<Figures> {
        let directory = TempDir::with_prefix_in(format!("{engine}-"), &self.dir)?;
        let mut command = Command::new(current_exe()?);
        command.args(["typed-trial", &format!("--rows={}", self.size.rows), "--setup", setup]);
        command.args(["--", &engine.to_string(), &set.to_string()]);
        report_of(command, directory.path())
    }
}
