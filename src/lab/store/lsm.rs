//! Widerow itself, through its tables.

use std::sync::Arc;
use std::time::Duration;

use super::{Answers, MAX_JOBS_PER_FILE, Observation, Site, Store, Trouble, scan_bounds};
use crate::db::Db;
use crate::error::{Error, Result};
use crate::lab::contender::LsmSettings;
use crate::lab::script::Order;
use crate::lab::{Columns, Counters, Level, Pace, RowId};
use crate::options::Options;
use crate::schema::rows::Row;
use crate::stats::RunStats;
use crate::storage::LsmTree;
use crate::storage::raw::{Task, version_of};
use crate::table::{Scan, Table};
use crate::value::Value;

/// How often compaction looks for work when nothing is flushed, as its thread does each second.
const OPERATIONS_PER_TICK: u64 = 1000;

pub(super) struct Lsm {
    db: Db,
    table: Table,
    tree: Arc<LsmTree>,
    columns: Columns,
    pace: Pace,
    operations: u64,
    ttl: Duration,
}

impl Lsm {
    pub fn open(site: &Site<'_>, settings: &LsmSettings) -> Result<Self> {
        let (pace, columns) = (site.lab.pace, site.outline.columns.clone());
        let mut options =
            Options::new().memory_budget(site.lab.memory_budget).clock(site.clock.clone());
        options.config.threads = pace == Pace::Live;
        let db = options.open_on(site.vfs(), site.path)?;

        let mut table = (db.table("lab").fixed_columns())
            .shared_compaction(settings.strategy.clone())
            .compression(settings.compression)
            .filter(settings.filter)
            .rows_apart(settings.apart_bytes)
            .default_ttl(site.outline.ttl.unwrap_or(Duration::ZERO));
        for (name, of) in &columns.partition {
            table = table.partition_key(name).column(name, of.clone());
        }
        for (name, of, order) in &columns.clustering {
            table = match order {
                Order::Ascending => table.clustering_key(name).column(name, of.clone()),
                Order::Descending => table.clustering_key_desc(name).column(name, of.clone()),
            };
        }
        for (name, of) in &columns.values {
            table = table.column(name, of.clone());
        }
        let table = table.create()?;
        let tree = db.registry.store.trees().remove(0);
        let ttl = site.outline.ttl.filter(|ttl| !ttl.is_zero()).unwrap_or(crate::FOREVER);
        Ok(Self { db, table, tree, columns, pace, operations: 0, ttl })
    }

    fn compact_until_idle(&self) -> Result<(), Trouble> {
        let store = &self.db.registry.store;
        let files: usize = version_of(&self.tree).runs.iter().map(|run| run.files.len()).sum();
        let limit = MAX_JOBS_PER_FILE * (files + 1);
        store.step(Task::Flush);
        if (0..limit).all(|_| store.step(Task::Compaction)) {
            return Err(Trouble::Unsettled(format!("it still had a job after {limit} in a row")));
        }
        // A step keeps its error to itself.
        Ok(self.db.settle()?)
    }
}

fn read<T>(
    mut scan: Scan<Vec<Value>, Vec<Value>, Row, T>,
    limit: usize,
    answers: &mut Answers,
) -> Result<()> {
    for _ in 0..limit {
        let Some(row) = scan.next_ref()? else { break };
        let (key, row) = row.encoded();
        answers.add_row(key, row)?;
    }
    Ok(())
}

impl Store for Lsm {
    fn put(&mut self, id: &RowId, row: &Row) -> Result<()> {
        self.table.put(&id.partition, &id.clustering, row)
    }

    fn update(&mut self, id: &RowId, cells: &Row) -> Result<()> {
        // An update renews its cells, as the other stores' do.
        let update = self.table.update(&id.partition, &id.clustering).ttl(self.ttl);
        cells.iter().fold(update, |update, (name, value)| update.set(name, value)).commit()
    }

    fn delete(&mut self, id: &RowId) -> Result<()> {
        self.table.delete(&id.partition, &id.clustering)
    }

    fn get(&mut self, id: &RowId, answers: &mut Answers) -> Result<()> {
        let found = self.table.get_with(&id.partition, &id.clustering, |row| {
            let (key, row) = row.encoded();
            answers.add_row(key, row)
        });
        found?.unwrap_or(Ok(()))
    }

    fn scan(&mut self, from: &RowId, limit: usize, answers: &mut Answers) -> Result<()> {
        let bounds = scan_bounds(&self.columns, from);
        if self.columns.clustering.is_empty() {
            read(self.table.partitions::<&[Value]>(bounds), limit, answers)
        } else {
            read(self.table.partition(&from.partition).range::<&[Value]>(bounds), limit, answers)
        }
    }

    fn maintain(&mut self) -> Result<(), Trouble> {
        if self.pace == Pace::Live {
            return Ok(());
        }
        self.operations += 1;
        let ticks = self.operations.is_multiple_of(OPERATIONS_PER_TICK);
        if ticks {
            self.db.registry.store.tick(Task::Compaction);
        }
        let has_frozen = version_of(&self.tree).memtables.len() > 1;
        if ticks || has_frozen { self.compact_until_idle() } else { Ok(()) }
    }

    fn settle(&mut self) -> Result<(), Trouble> {
        self.db.flush()?;
        self.compact_until_idle()?;
        match self.db.stats().tables.iter().map(|table| table.debt_bytes).sum() {
            0u64 => Ok(()),
            debt => Err(Trouble::Unsettled(format!("it has no job for its debt of {debt} bytes"))),
        }
    }

    fn observe(&mut self) -> Result<Observation> {
        let mut stats = self.db.stats();
        let runs = stats.tables.pop().ok_or_else(|| Error::invalid("its table is gone"))?.runs;
        let (writes, space) = (stats.total.writes, stats.total.space);
        let level =
            |run: &RunStats| Level { level: run.level, parts: run.files as u64, bytes: run.bytes };
        Ok(Observation {
            counters: Counters { writes, page_bytes: 0, reads: stats.total.reads },
            disk_bytes: space.disk_bytes,
            peak_disk_bytes: space.peak_disk_bytes,
            estimated_live_bytes: Some(space.live_bytes),
            shape: runs.iter().map(level).collect(),
        })
    }

    fn read_all(&mut self, answers: &mut Answers) -> Result<u64> {
        read(self.table.scan(), usize::MAX, answers)?;
        Ok(self.db.exact_stats()?.total.space.live_bytes)
    }
}
