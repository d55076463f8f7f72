//! The schedule: which trials run, in what order, and on which database.
//!
//! One trial runs at a time. A workload's cells take turns, round after round, so that a slow spell
//! of the machine falls on all of them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::dataset::{Shape, Size};
use crate::engine::Engine;
use crate::trial::{Measurement, Trial};
use crate::workload::{Start, Workload};

pub struct Race {
    pub workloads: Vec<Workload>,
    pub engines: Vec<Engine>,
    pub size: Size,
    pub rounds: NonZeroUsize,
}

pub struct Cell {
    pub workload: Workload,
    pub engine: Engine,
    pub setup: &'static str,
    /// One for each round.
    pub measurements: Vec<Measurement>,
}

/// The databases that workloads share. Each is loaded once, and copied for every trial.
type Loaded = HashMap<(Engine, &'static str, Shape), TempDir>;

impl Race {
    /// Keeps its databases under `scratch`, and removes them. The cells come back grouped by
    /// workload, then by engine.
    pub fn run(&self, scratch: &Path) -> Result<Vec<Cell>> {
        fs::create_dir_all(scratch).with_context(|| format!("creating {}", scratch.display()))?;
        let mut loaded = Loaded::new();
        let mut finished = Vec::new();
        for &workload in &self.workloads {
            loaded.retain(|&(_, _, shape), _| shape == workload.shape());
            let mut cells = self.cells(workload);
            let pace = if workload == Workload::PacedPuts {
                self.top_rate_of_rocksdb(scratch)?
            } else {
                None
            };
            for round in 1..=self.rounds.get() {
                for cell in &mut cells {
                    let (engine, setup) = (cell.engine, cell.setup);
                    let measurement = self
                        .measure(cell, pace, scratch, &mut loaded)
                        .with_context(|| format!("{workload} on {engine} ({setup})"))?;
                    let rate = measurement.timing.per_second();
                    eprintln!("{workload} {round}/{}: {engine} ({setup}) {rate:.0}/s", self.rounds);
                    cell.measurements.push(measurement);
                }
            }
            finished.append(&mut cells);
        }
        Ok(finished)
    }

    fn cells(&self, workload: Workload) -> Vec<Cell> {
        let mut cells = Vec::new();
        for &engine in &self.engines {
            for setup in engine.setups(workload) {
                cells.push(Cell { workload, engine, setup, measurements: Vec::new() });
            }
        }
        cells
    }

    fn top_rate_of_rocksdb(&self, scratch: &Path) -> Result<Option<NonZeroU64>> {
        let (engine, workload, mut top) = (Engine::Rocksdb, Workload::RandomPuts, 0.0);
        for setup in engine.setups(workload) {
            let cell = Cell { workload, engine, setup, measurements: Vec::new() };
            top = self
                .measure(&cell, None, scratch, &mut Loaded::new())?
                .timing
                .per_second()
                .max(top);
        }
        Ok(NonZeroU64::new(top as u64))
    }

    fn measure(
        &self,
        cell: &Cell,
        pace: Option<NonZeroU64>,
        scratch: &Path,
        loaded: &mut Loaded,
    ) -> Result<Measurement> {
        let &Cell { workload, engine, setup, .. } = cell;
        let new_directory = || TempDir::with_prefix_in(format!("{engine}-"), scratch);
        let trial = |directory: &TempDir| {
            let (directory, setup) = (directory.path().to_owned(), Some(setup.to_owned()));
            Trial {
                engine,
                workload,
                directory,
                setup,
                size: self.size,
                load: false,
                reads: None,
                pace,
            }
        };
        if workload.start() == Start::Empty {
            let directory = new_directory()?;
            return trial(&directory).spawn();
        }
        let original = match loaded.entry((engine, setup, workload.shape())) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                eprintln!("{workload}: loading {engine} ({setup})");
                let directory = entry.insert(new_directory()?);
                Trial { load: true, ..trial(directory) }.spawn()?;
                directory
            }
        };
        // Even reads get a copy, since they may lead an engine to compact.
        let copy = new_directory()?;
        // It keeps the holes in LMDB's file, which is as large as its map.
        let status = Command::new("cp").arg("-aT").args([original.path(), copy.path()]).status()?;
        ensure!(status.success(), "copying the database failed with {status}");
        trial(&copy).spawn()
    }
}
