//! One run of one cell, in a process of its own, so that it inherits no heap, cache or thread.
//!
//! The race starts the command `trial`, which prints its [`Measurement`]. A profiler can do the same.

use std::env::current_exe;
use std::fs::File;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::dataset::Size;
use crate::engine::{Engine, Store, Task};
use crate::footprint::Footprint;
use crate::workload::{Start, Terms, Timing, Workload};

#[derive(Args)]
pub struct Trial {
    pub engine: Engine,

    pub workload: Workload,

    /// The database, which is kept: new for --load and for a workload that starts empty, else loaded
    pub directory: PathBuf,

    /// One of the engine's set-ups [default: its first for the workload]
    #[arg(long)]
    pub setup: Option<String>,

    #[command(flatten)]
    pub size: Size,

    /// Only load the database, for later trials
    #[arg(long)]
    pub load: bool,

    /// The reads to time, in place of the workload's own number
    #[arg(long)]
    pub reads: Option<NonZeroU64>,

    /// The puts a second of paced-puts [default: flat out]
    #[arg(long)]
    pub pace: Option<NonZeroU64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Measurement {
    pub timing: Timing,
    pub footprint: Footprint,
}

impl Trial {
    /// Runs the trial in a child process and waits for it.
    pub fn spawn(&self) -> Result<Measurement> {
        let Self { engine, workload, directory, setup, size, load, reads, pace } = self;
        let mut command = Command::new(current_exe()?);
        command
            .args(["trial", &format!("--rows={}", size.rows)])
            .args(setup.as_ref().map(|setup| format!("--setup={setup}")))
            .args(reads.map(|reads| format!("--reads={reads}")))
            .args(pace.map(|pace| format!("--pace={pace}")))
            .args(load.then_some("--load"))
            .args(["--", &engine.to_string(), &workload.to_string()]);
        report_of(command, directory)
    }

    /// Runs the trial in this process.
    pub fn measure(&self) -> Result<Measurement> {
        let is_new = is_new(&self.directory);
        let directory = self.directory.display();
        if self.workload.start() != Start::Empty && !self.load {
            ensure!(!is_new, "{directory} holds no database: run this trial with --load first");
        } else {
            ensure!(is_new, "{directory} is not empty, and this trial needs a new database");
        }
        self.engine.dispatch(self)
    }
}

/// Runs `command` with `directory` as its last argument, and reads the JSON that it prints.
pub fn report_of<T: DeserializeOwned>(mut command: Command, directory: &Path) -> Result<T> {
    // No trial should pay for writing back what an earlier one left dirty.
    rustix::fs::syncfs(File::open(directory)?)?;
    let output = command.arg(directory).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the trial failed with {}", output.status);
    Ok(serde_json::from_slice(&output.stdout)?)
}

pub fn is_new(directory: &Path) -> bool {
    directory.read_dir().map_or(true, |mut files| files.next().is_none())
}

impl Task for &Trial {
    type Output = Result<Measurement>;

    fn run<S: Store>(self) -> Result<Measurement> {
        let &Trial { engine, workload, .. } = self;
        let setup = S::SETUPS.iter().find(|setup| match &self.setup {
            Some(name) => setup.name == name,
            None => setup.workloads.contains(&workload),
        });
        let setup = setup.with_context(|| {
            format!("{engine}'s set-ups for {workload} are {:?}", engine.setups(workload))
        })?;
        let open = || S::open(&self.directory, &setup.tuning, workload);
        let terms = Terms {
            rows: self.size.rows,
            reads: self.reads,
            pace: self.pace,
            directory: &self.directory,
        };
        let (store, contents, timing) =
            if self.load { workload.load(open, terms)? } else { workload.run(open, terms)? };
        let footprint = Footprint::measure(&self.directory)?;
        if self.load {
            store.prepare_for_reads()?;
        } else {
            contents.verify(&store)?;
        }
        Ok(Measurement { timing, footprint })
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    fn trial(engine: Engine, workload: Workload, directory: &Path) -> Trial {
        let (directory, size) = (directory.to_owned(), Size { rows: 1_234 });
        Trial {
            engine,
            workload,
            directory,
            setup: None,
            size,
            load: false,
            reads: None,
            pace: None,
        }
    }

    #[test]
    fn every_engine_enters_its_workloads_and_passes_its_checks() {
        for &engine in Engine::value_variants() {
            for &workload in Workload::value_variants() {
                let setups = engine.setups(workload);
                let races_all = matches!(engine, Engine::Widerow | Engine::Rocksdb | Engine::Fjall);
                assert!(!races_all || !setups.is_empty(), "{engine} has no set-up for {workload}");
                for setup in setups {
                    let directory = tempfile::tempdir().unwrap();
                    let mut trial = trial(engine, workload, directory.path());
                    trial.setup = Some(setup.to_owned());
                    let mut measure = |load| {
                        trial.load = load;
                        if let Err(error) = trial.measure() {
                            panic!("{workload} on {engine} ({setup}): {error:#}");
                        }
                    };
                    if workload.start() != Start::Empty {
                        measure(true);
                    }
                    measure(false);
                }
            }
        }
    }

    #[test]
    fn reads_need_a_loaded_database_and_writes_a_new_one() {
        let directory = tempfile::tempdir().unwrap();
        let measure = |workload| trial(Engine::Widerow, workload, directory.path()).measure();
        assert!(measure(Workload::GetsHit).unwrap_err().to_string().contains("--load"));
        measure(Workload::RandomPuts).unwrap();
        assert!(measure(Workload::RandomPuts).unwrap_err().to_string().contains("not empty"));
    }
}
