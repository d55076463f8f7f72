//! What the lab asks of an engine, and the surroundings that all engines share.

mod answers;
mod btree;
mod lsm;
mod unsynced;

use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub(super) use answers::Answers;

use super::script::Order;
use super::{Columns, Contender, Counters, Lab, Level, Outline, Pace, RowId};
use crate::clock::Clock;
use crate::error::{Error, Result};
use crate::schema::rows::Row;
use crate::value::Value;
use crate::vfs::{OsVfs, Vfs};

/// A strategy that wants more jobs in a row than this, for each file, is going round in circles.
pub(super) const MAX_JOBS_PER_FILE: usize = 32;
/// How often the B-tree's expired rows are deleted, in their lifetime.
pub(super) const SWEEPS_PER_TTL: u32 = 12;

pub(super) trait Store {
    fn put(&mut self, id: &RowId, row: &Row) -> Result<()>;
    fn update(&mut self, id: &RowId, cells: &Row) -> Result<()>;
    fn delete(&mut self, id: &RowId) -> Result<()>;
    fn get(&mut self, id: &RowId, answers: &mut Answers) -> Result<()>;
    fn scan(&mut self, from: &RowId, limit: usize, answers: &mut Answers) -> Result<()>;
    /// Called after each operation, for the work that no background thread does.
    fn maintain(&mut self) -> Result<(), Trouble>;
    /// Empties the log, and finishes all work that is due.
    fn settle(&mut self) -> Result<(), Trouble>;
    fn observe(&mut self) -> Result<Observation>;
    /// Reads every row, and returns their user bytes.
    fn read_all(&mut self, answers: &mut Answers) -> Result<u64>;
}

pub(super) enum Trouble {
    Engine(Error),
    Unsettled(String),
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::Engine(error)
    }
}

/// An engine at one moment.
pub(super) struct Observation {
    pub counters: Counters,
    pub disk_bytes: u64,
    pub peak_disk_bytes: u64,
    pub estimated_live_bytes: Option<u64>,
    pub shape: Vec<Level>,
}

/// Where and how an engine is opened.
pub(super) struct Site<'a> {
    pub lab: &'a Lab,
    pub outline: &'a Outline,
    pub path: &'a Path,
    pub clock: Arc<SimulatedClock>,
}

impl Site<'_> {
    pub fn open(&self, contender: &Contender) -> Result<Box<dyn Store>> {
        match &contender.lsm {
            Some(settings) => Ok(Box::new(lsm::Lsm::open(self, settings)?)),
            None => Ok(Box::new(btree::Paged::open(self)?)),
        }
    }

    fn vfs(&self) -> Arc<dyn Vfs> {
        let os = OsVfs { memory_maps: self.lab.memory_maps };
        if self.lab.pace == Pace::Live { Arc::new(os) } else { Arc::new(unsynced::Unsynced(os)) }
    }
}

/// Moves only when it is told to, so that all engines see the same rows expire.
pub(super) struct SimulatedClock {
    micros: AtomicU64,
}

impl SimulatedClock {
    /// The first midnight of 2026.
    pub const START: Duration = Duration::from_secs(1_767_225_600);

    pub fn new() -> Self {
        Self { micros: AtomicU64::new(Self::START.as_micros() as u64) }
    }

    pub fn set(&self, since_start: Duration) {
        self.micros.store((Self::START + since_start).as_micros() as u64, Relaxed);
    }
}

impl Clock for SimulatedClock {
    fn now(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_micros(self.micros.load(Relaxed))
    }
}

type Bounds<'a> = (Bound<&'a [Value]>, Bound<&'a [Value]>);

/// The values that a scan covers: of the partition key, or of the clustering key if there is one.
fn scan_bounds<'a>(columns: &Columns, from: &'a RowId) -> Bounds<'a> {
    let first = from.clustering.get(..1).map_or(Bound::Unbounded, Bound::Included);
    match columns.clustering.first() {
        None => (Bound::Included(&from.partition), Bound::Unbounded),
        Some((_, _, Order::Ascending)) => (first, Bound::Unbounded),
        Some((_, _, Order::Descending)) => (Bound::Unbounded, first),
    }
}
