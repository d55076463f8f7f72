//! A database with its three background threads, on a simulated disk, under shuttle's schedulers.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use shuttle::rand::{Rng, thread_rng};
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, Runner};

use crate::compaction::SizeTiered;
use crate::sim::disk::Disk;
use crate::sim::machine::{DIRECTORY, ManualClock};
use crate::vfs::FileName;
use crate::{Db, Durability, Options, Reader, Result, Snapshot, Table};

pub const WRITERS: usize = 3;
const ROWS_KEPT: i64 = 2;

/// Runs `test` under many schedules. Random ones find short races. Those of PCT leave a thread
/// standing for long, at a few random points.
pub fn explore(test: fn()) {
    let schedules = std::env::var("WIDEROW_SCHEDULES").map_or(10_000, |n| n.parse().unwrap());
    let mut config = Config::new();
    (config.stack_size, config.silence_warnings) = (1 << 20, true);
    Runner::new(RandomScheduler::new_from_seed(1, schedules / 2), config.clone()).run(test);
    Runner::new(PctScheduler::new_from_seed(1, 12, schedules / 2), config).run(test);
}

/// A number below `limit`, which is part of the schedule.
pub fn draw(limit: u32) -> u32 {
    thread_rng().gen_range(0..limit)
}

/// A writer's commit adds a row to one table, deletes an older one, and counts itself in another.
pub struct World {
    pub disk: Disk,
    pub db: Db,
    pub rows: Table<u8, i64, ()>,
    pub counts: Table<u8, (), i64>,
    /// Each writer's commits that have returned. The scheduler does not see these.
    acknowledged: [AtomicI64; WRITERS],
}

impl World {
    pub fn new() -> Self {
        Self::on(Disk::new(draw(u32::MAX).into()))
    }

    pub fn on(disk: Disk) -> Self {
        let mut options = Options::new().clock(Arc::new(ManualClock { millis: 1.into() }));
        // A generation, and a log segment, for each commit or for every few.
        options.config.sizes.write_buffer_bytes = [100, 400, 1_000][draw(3) as usize];
        options.config.sizes.cache_bytes = 4_096;
        options = options.background_threads(3);
        let db = options.open_on(disk.mount(false), Path::new(DIRECTORY)).unwrap();
        let eager = SizeTiered::default().runs_per_tier(2);
        let table = |name| db.table(name).partition_key("writer").compaction(eager.clone());
        let rows = table("rows").clustering_key("number").open().unwrap();
        let counts = table("counts").open().unwrap();
        Self { disk, db, rows, counts, acknowledged: Default::default() }
    }

    pub fn commit(&self, writer: usize, durability: Durability) -> Result<()> {
        let (key, mut batch) = (writer as u8, self.db.batch());
        let number = self.counts.get(key, ())?.unwrap_or(0);
        assert!(number >= self.acknowledged()[writer], "a writer cannot see its own commit");
        batch.put(&self.rows, key, number, &())?;
        batch.delete(&self.rows, key, number - ROWS_KEPT)?;
        batch.update(self.counts.update(key, ()).increment("value", 1))?;
        batch.commit_with(durability)?;
        self.acknowledged[writer].store(number + 1, Relaxed);
        Ok(())
    }

    pub fn has_log(&self) -> bool {
        let names = crate::sim::machine::directory_on(&self.disk).unwrap().list().unwrap();
        names.iter().any(|name| matches!(FileName::parse(name), Some(FileName::Log(_))))
    }

    pub fn acknowledged(&self) -> [i64; WRITERS] {
        self.acknowledged.each_ref().map(|count| count.load(Relaxed))
    }

    /// Asserts that the tables agree now and hold the commits `promised`, and counts their commits.
    pub fn verify(&self, promised: [i64; WRITERS]) -> Result<[i64; WRITERS]> {
        let counts = self.audit_at(&self.db.snapshot()?)?;
        let holds = counts.iter().zip(promised).all(|(&count, promised)| count >= promised);
        assert!(holds, "found {counts:?} commits, and {promised:?} were promised");
        Ok(counts)
    }

    pub fn audit_at(&self, snapshot: &Snapshot) -> Result<[i64; WRITERS]> {
        let mut counts = [0; WRITERS];
        for (writer, count) in (0..).zip(&mut counts) {
            *count = self.counts.at(snapshot)?.get(writer, ())?.unwrap_or(0);
            assert_eq!(commits_in(&self.rows.at(snapshot)?, writer)?, *count, "half a batch");
        }
        Ok(counts)
    }
}

/// How many commits a writer has made, by one scan of its rows, which must be its last ones.
pub fn commits_in(rows: &Reader<u8, i64, ()>, writer: u8) -> Result<i64> {
    let found = rows.partition(writer).map(|row| Ok(row?.0)).collect::<Result<Vec<_>>>()?;
    let count = found.last().map_or(0, |last| last + 1);
    assert_eq!(found, ((count - ROWS_KEPT).max(0)..count).collect::<Vec<_>>());
    Ok(count)
}
