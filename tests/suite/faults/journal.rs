//! A workload in which any lost, torn, repeated or revived commit shows.
//!
//! Each writer numbers its commits. One commit adds an entry, deletes an old one, trims a second
//! table by a range delete and increments a counter in a third. So the counter says exactly what
//! the other two must hold.

use std::path::Path;
use std::thread;

use widerow::{Db, Durability, Options, Result, Snapshot, Table};

use super::process::report;
use crate::fixture::STRATEGIES;

pub const WRITERS: usize = 4;
/// How many commits of each writer there are.
pub type Counts = [i64; WRITERS];

const ENTRIES_KEPT: i64 = 300;
const RECENT_KEPT: i64 = 10;
const ENTRY_BYTES: usize = 1_000;
pub const MEMTABLE_BYTES: u64 = 256 << 10;
/// No fewer commits than this fill a memtable, and mostly more than one.
pub const COMMITS_PER_MEMTABLE: i64 = MEMTABLE_BYTES as i64 / ENTRY_BYTES as i64;

/// The smallest budget, for memtables of [`MEMTABLE_BYTES`].
pub fn small() -> Options {
    Options::new().memory_budget(4 * MEMTABLE_BYTES as usize)
}

pub struct Journal {
    pub db: Db,
    entries: Table<u8, i64, String>,
    recent: Table<u8, i64, ()>,
    counts: Table<u8, (), i64>,
}

/// Half of it is noise, so that compression leaves something.
fn entry(writer: u8, number: i64) -> String {
    let mut random = fastrand::Rng::with_seed(number as u64 * 256 + u64::from(writer));
    let noise: String = (0..ENTRY_BYTES / 2).map(|_| random.alphanumeric()).collect();
    format!("{noise:ENTRY_BYTES$}")
}

impl Journal {
    pub fn open(options: &Options, directory: &Path) -> Self {
        Self::of(options.open(directory).unwrap()).unwrap()
    }

    pub fn of(db: Db) -> Result<Self> {
        let table = |name| db.table(name).partition_key("writer");
        Ok(Self {
            entries: STRATEGIES[0](table("entries").clustering_key("number")).open()?,
            recent: STRATEGIES[1](table("recent").clustering_key("number")).open()?,
            counts: table("counts").open()?,
            db,
        })
    }

    /// Makes a writer's next commit, and returns how many it has made.
    pub fn append(&self, writer: usize, durability: Durability) -> Result<i64> {
        let writer = writer as u8;
        let (number, mut batch) = (self.counts.get(writer, ())?.unwrap_or(0), self.db.batch());
        batch.put(&self.entries, writer, number, &entry(writer, number))?;
        batch.delete(&self.entries, writer, number - ENTRIES_KEPT)?;
        batch.put(&self.recent, writer, number, &())?;
        batch.delete_range(&self.recent, writer, ..=number - RECENT_KEPT)?;
        batch.update(self.counts.update(writer, ()).increment("value", 1))?;
        batch.commit_with(durability).map(|()| number + 1)
    }

    /// As [`Self::append`], and reports a success to the test.
    pub fn append_and_report(&self, writer: usize, durability: Durability) -> Result<()> {
        let count = self.append(writer, durability)?;
        report(&format!("{writer} {count} {durability:?}"));
        Ok(())
    }

    /// Makes `commits` commits, for each writer in turn.
    pub fn extend(&self, commits: i64) -> Result<()> {
        (0..commits as usize)
            .try_for_each(|turn| self.append(turn % WRITERS, Durability::Process).map(drop))
    }

    /// Asserts that the tables agree with each other now.
    #[track_caller]
    pub fn audit(&self) -> Counts {
        self.audit_at(&self.db.snapshot().unwrap())
    }

    #[track_caller]
    pub fn audit_at(&self, snapshot: &Snapshot) -> Counts {
        let (entries, recent) =
            (self.entries.at(snapshot).unwrap(), self.recent.at(snapshot).unwrap());
        std::array::from_fn(|writer| {
            let writer = writer as u8;
            let count = self.counts.at(snapshot).unwrap().get(writer, ()).unwrap().unwrap_or(0);
            let last = |kept: i64| (count - kept).max(0)..count;
            let found = entries.partition(writer).map(Result::unwrap);
            let expected = last(ENTRIES_KEPT).map(|number| (number, entry(writer, number)));
            assert!(
                found.eq(expected),
                "the entries of writer {writer} are not its last of {count}"
            );
            let found: Vec<_> = recent.partition(writer).rev().map(|row| row.unwrap().0).collect();
            assert_eq!(found, last(RECENT_KEPT).rev().collect::<Vec<_>>(), "writer {writer}");
            count
        })
    }
}

/// Runs `write` on a thread for each writer.
pub fn on_each_writer(write: impl Fn(usize) + Sync) {
    thread::scope(|scope| {
        for writer in 0..WRITERS {
            let write = &write;
            scope.spawn(move || write(writer));
        }
    });
}

/// What a program's reports have promised.
#[derive(Debug, Clone, Copy, Default)]
pub struct Promises {
    pub committed: Counts,
    pub synced: Counts,
}

impl Promises {
    pub fn note(&mut self, reports: &[String]) {
        for report in reports {
            let [writer, count, durability] = report.split(' ').collect::<Vec<_>>()[..] else {
                panic!("{report:?} is no commit");
            };
            self.committed[writer.parse::<usize>().unwrap()] = count.parse().unwrap();
            // A commit that was reported before this one may still have been made after it.
            if durability == "Sync" {
                self.synced[writer.parse::<usize>().unwrap()] = count.parse().unwrap();
            }
        }
    }
}

#[track_caller]
pub fn assert_holds(found: Counts, promised: Counts) {
    let holds = found.iter().zip(promised).all(|(&found, promised)| found >= promised);
    assert!(holds, "found {found:?} commits, and {promised:?} were promised");
}
