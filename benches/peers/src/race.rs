//! The schedule: which trials run, in what order, and on which database.
//!
//! One trial runs at a time. A workload's cells take turns, round after round, so that a slow spell
//! of the machine falls on all of them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs;
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::dataset::{Shape, Size};
use crate::engine::Engine;
use crate::trial::{Measurement, Trial};
use crate::workload::Workload;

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

/// The databases that read workloads share. Each is loaded once, and reopened by every trial.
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
            for round in 1..=self.rounds.get() {
                for cell in &mut cells {
                    let (engine, setup) = (cell.engine, cell.setup);
                    let measurement = self
                        .measure(cell, scratch, &mut loaded)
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

    fn measure(&self, cell: &Cell, scratch: &Path, loaded: &mut Loaded) -> Result<Measurement> {
        let &Cell { workload, engine, setup, .. } = cell;
        let new_directory = || TempDir::with_prefix_in(format!("{engine}-"), scratch);
        let trial = |directory: &TempDir| {
            let directory = directory.path().to_owned();
            let setup = Some(setup.to_owned());
            Trial { engine, workload, directory, setup, size: self.size, load: false, reads: None }
        };
        if !workload.only_reads() {
            let directory = new_directory()?;
            return trial(&directory).spawn();
        }
        let directory = match loaded.entry((engine, setup, workload.shape())) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                eprintln!("{workload}: loading {engine} ({setup})");
                let directory = entry.insert(new_directory()?);
                Trial { load: true, ..trial(directory) }.spawn()?;
                directory
            }
        };
        trial(directory).spawn()
    }
}
