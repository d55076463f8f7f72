//! One set on one set-up of one engine, in a process of its own: the load, and then every read.
//!
//! The race starts the command `typed-trial`, which prints its [`Figures`]. A profiler can do the same.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use fastrand::Rng;

use super::answers::Answers;
use super::cell::{Cell, Figures};
use super::engine::{Engine, Store, Task};
use super::load::load;
use super::reads::{self, Read};
use super::set::{Generator, Post, Reading, Record, Set};
use crate::dataset::Size;
use crate::footprint::{allocated_bytes, bytes_read};
use crate::trial::is_new;
use crate::workload::evict;

#[derive(Args)]
pub struct Trial {
    pub engine: Engine,

    pub set: Set,

    /// The database, which is kept. If it is loaded already, --only must name no cell of the load
    pub directory: PathBuf,

    /// One of the engine's set-ups [default: its first]
    #[arg(long)]
    pub setup: Option<String>,

    #[command(flatten)]
    pub size: Size,

    /// The cells to measure [default: all]
    #[arg(long, value_name = "CELL", num_args = 1.., value_delimiter = ',')]
    pub only: Vec<Cell>,

    /// How long to time each warm read, in milliseconds
    #[arg(long, default_value_t = 800)]
    pub millis: u64,
}

impl Trial {
    /// Runs the trial in this process.
    pub fn measure(&self) -> Result<Figures> {
        let (engine, setups) = (self.engine, self.engine.setups());
        ensure!(setups.contains(&self.setup()), "{engine}'s set-ups are {setups:?}");
        let only_reads = !self.only.is_empty() && !self.only.iter().any(|cell| cell.is_of_load());
        ensure!(
            only_reads || is_new(&self.directory),
            "{} is not empty: name a new directory, or ask for reads alone with --only",
            self.directory.display()
        );
        match self.set {
            Set::Telemetry => engine.dispatch::<Reading, _>(self),
            Set::Feed => engine.dispatch::<Post, _>(self),
        }
    }

    fn setup(&self) -> &str {
        self.setup.as_deref().unwrap_or(self.engine.setups()[0])
    }

    fn wants(&self, cell: Cell) -> bool {
        self.only.is_empty() || self.only.contains(&cell)
    }

    fn open<R: Record, S: Store<R>>(&self) -> Result<S> {
        S::open(&self.directory, self.setup())
    }

    fn load_if_new<R: Record, S: Store<R>>(&self) -> Result<(Answers, Figures)> {
        let generator = Generator::new(self.size.rows);
        if !is_new(&self.directory) {
            return Ok((Answers::of(generator)?, Figures::new()));
        }
        let store: S = self.open()?;
        let loaded = load(&store, generator, &self.directory)?;
        store.prepare_for_reads()?;
        store.close()?;
        Ok(loaded)
    }

    fn read_warm<R: Record, S: Store<R>>(&self, answers: &Answers) -> Result<Figures> {
        let (store, span) = (self.open::<R, S>()?, Duration::from_millis(self.millis));
        // It also fills caches and mappings.
        answers.verify(&store).and_then(|()| store.settle())?;
        let mut figures = Figures::new();
        for (cell, read) in [
            (Cell::Gets, Read::Get),
            (Cell::Newest50, Read::Newest),
            (Cell::Window100, Read::Window),
        ] {
            if self.wants(cell) {
                let (mut client, mut rng) = (store.client(), Rng::with_seed(cell as u64));
                let step = || reads::batch(&mut client, read, answers, &mut rng);
                figures.insert(cell, reads::warm_rate(span, step)?);
            }
        }
        if self.wants(Cell::Sum) {
            let step = || reads::sum(answers, || store.sum());
            figures.insert(Cell::Sum, reads::warm_rate(span, step)?);
        }
        if let Some(cql_sum) = S::CQL_SUM.filter(|_| self.wants(Cell::CqlSum)) {
            let step = || reads::sum(answers, || cql_sum(&store));
            figures.insert(Cell::CqlSum, reads::warm_rate(span, step)?);
        }
        store.close()?;
        Ok(figures)
    }

    fn read_cold<R: Record, S: Store<R>>(&self, answers: &Answers) -> Result<Figures> {
        let mut figures = Figures::new();
        for (rate, cost, read) in [
            (Cell::ColdGets, Cell::ColdGetsKb, Read::Get),
            (Cell::ColdNewest50, Cell::ColdNewest50Kb, Read::Newest),
        ] {
            if self.wants(rate) || self.wants(cost) {
                evict(&self.directory)?;
                let (store, mut rng) = (self.open::<R, S>()?, Rng::with_seed(rate as u64));
                let before = bytes_read()?;
                let (done, took) = reads::batch(&mut store.client(), read, answers, &mut rng)?;
                figures.insert(cost, (bytes_read()? - before) as f64 / 1e3 / done as f64);
                figures.insert(rate, done as f64 / took.as_secs_f64());
                store.close()?;
            }
        }
        Ok(figures)
    }
}

impl<R: Record> Task<R> for &Trial {
    type Output = Result<Figures>;

    fn run<S: Store<R>>(self) -> Result<Figures> {
        let (answers, mut figures) = self.load_if_new::<R, S>()?;
        let disk_bytes = allocated_bytes(&self.directory)?;
        figures.insert(Cell::DiskBytes, disk_bytes as f64 / answers.rows() as f64);
        figures.extend(self.read_warm::<R, S>(&answers)?);
        figures.extend(self.read_cold::<R, S>(&answers)?);
        Ok(figures)
    }
}
