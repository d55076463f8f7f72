//! The engine: ties the log, memtables, files and manifest together. It knows byte keys and numbered
//! cells, and nothing of names or types.
//!
//! The memtables of all tables fill, freeze and flush together, as one *generation* with its own log
//! segments. So the SSTables always hold an exact prefix of the commits, a flush never has to wait
//! for the log, and an idle table cannot pin it.
//!
//! Locks are taken in the order of the fields below. Readers take none of them.

mod backup;
mod close;
mod commit;
mod compact;
mod dead_weight;
mod deeds;
mod dropped_columns;
mod flush;
mod follow;
mod jobs;
mod ledger;
mod load;
mod open;
#[cfg(planted)]
mod planted;
mod read_only;
mod report;
mod restamp;
mod segments;
mod snapshot;
mod steps;
mod sync;
mod tables;
#[cfg(test)]
mod tests;
mod throttle;
mod turn;
mod workers;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

pub use backup::BackupStats;
use commit::Writer;
pub(crate) use commit::{Admission, Commit, MAX_BATCH_BYTES, Stamping, Syncer};
use dead_weight::DeadWeight;
pub(crate) use deeds::Deed;
use flush::Generation;
pub(crate) use follow::Follower;
use ledger::Ledger;
pub use load::Loaded;
pub(crate) use load::PendingLoad;
use segments::Spare;
pub(crate) use steps::Step;
pub(crate) use tables::{Change, Definition, Tree};
use throttle::Throttle;
pub(crate) use turn::Turn;
use workers::Signals;
pub(crate) use workers::{Task, Workers};

use crate::clock::{Clock, DatabaseClock};
use crate::error::{Error, ErrorKind, Result};
use crate::memtable::Memtable;
use crate::sstable::Shelf;
use crate::status::{Status, StatusWriter};
use crate::threading::{AtomicBool, AtomicI64, AtomicU64, Mutex, RwLock};
use crate::vfs::{Directory, FileNumber, ProcessId};
use crate::wal::{Durability, GroupCommit, Replayed, TableId};

#[derive(Clone)]
pub(crate) struct Config {
    pub create_if_missing: bool,
    pub read_only: bool,
    pub durability: Durability,
    pub sync_interval: Duration,
    pub clock: Arc<dyn Clock>,
    pub memory_budget: usize,
    pub sizes: Sizes,
    /// Without, background work happens only in [`Engine::step`], so that a seed replays a run.
    pub threads: bool,
}

/// How the memory budget is spent, and the sizes that follow from it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sizes {
    /// Two generations are in memory at most: one that fills and one that is flushed.
    pub generation_bytes: usize,
    pub cache_bytes: usize,
    /// Of files in the system's cache. They are not paid from the budget, which only tells how much
    /// memory there surely is.
    pub huge_page_bytes: usize,
    pub file_bytes: u64,
    pub block_bytes: u16,
}

impl Sizes {
    pub fn for_budget(budget: usize) -> Self {
        let generation_bytes = (budget / 4).min(512 << 20);
        Self {
            generation_bytes,
            // An eighth is left for the buffers of a flush and a compaction.
            cache_bytes: budget - 2 * generation_bytes - generation_bytes / 2,
            huge_page_bytes: budget / 4 * 3,
            file_bytes: generation_bytes.min(64 << 20) as u64,
            block_bytes: 4096,
        }
    }
}

pub(crate) struct Engine {
    /// Held through a transaction, but not through its sync.
    turn: Mutex<()>,
    /// When the open transaction began. No other lock is taken under it.
    turn_began: Mutex<Option<crate::time::Millis>>,
    /// Shared by the loads that are making files, so that a close can wait for them.
    loading: RwLock<()>,
    /// Held through a compaction. It counts the searches for one.
    compacting: Mutex<u64>,
    /// Held through a flush.
    flushing: Mutex<()>,
    /// Held through a commit, but not through its sync.
    writer: Mutex<Writer>,
    spare: Mutex<Spare>,
    ledger: Mutex<Ledger>,
    /// Oldest first.
    frozen: Mutex<VecDeque<Arc<Generation>>>,
    /// A flushed memtable that filled its generation nearly alone, emptied for the same table.
    recycled: Mutex<Option<(TableId, Memtable)>>,
    flush_error: Mutex<Option<Error>>,
    /// Recovery found intact commits past a tear, so the log must be kept before a flush removes it.
    torn_log: Mutex<Option<Replayed>>,

    /// What the last writer said, if this is a read-only open.
    writers_status: Status,
    pub config: Config,
    pub clock: DatabaseClock,
    pub directory: Directory,
    shelf: Arc<Shelf>,
    log: GroupCommit,
    status: Arc<StatusWriter>,
    throttle: Throttle,
    dead_weight: DeadWeight,
    #[cfg(feature = "sim")]
    deeds: deeds::Deeds,
    signals: Signals,
    last_file: AtomicU64,
    /// Every stamp up to this one has reached its memtable, or belongs to a load.
    last_stamp: AtomicI64,
    /// How far restamps have lowered that, in all. It is held while they do.
    lowered_by: Mutex<i64>,
    /// A change of manifest failed halfway, so the one on disk may not be the one in memory.
    manifest_in_doubt: AtomicBool,
    /// A worker panicked, so nothing in memory can be trusted to reach the disk.
    broken: AtomicBool,
    /// A restamp has met damage, so stamps go on from where they are.
    cannot_restamp: AtomicBool,
    closed: AtomicBool,
    process: ProcessId,
}

impl Engine {
    #[inline]
    pub fn check_open(&self) -> Result<()> {
        if self.closed.load(Acquire) || self.is_in_forked_child() {
            return Err(self.closed_error());
        }
        Ok(())
    }

    /// Whether this is a child's copy of a writer, which must touch nothing. Its parent goes on with the
    /// files, and any lock may be held by a thread that the child does not have.
    #[inline(always)]
    pub fn is_in_forked_child(&self) -> bool {
        !self.process.is_current() && !self.config.read_only
    }

    #[inline]
    fn check_writable(&self) -> Result<()> {
        self.check_sound()?;
        if self.config.read_only { Err(self.read_only_error()) } else { Ok(()) }
    }

    #[inline]
    fn check_sound(&self) -> Result<()> {
        if self.broken.load(Acquire) {
            let message = "a background thread of widerow panicked: reopen the database, and please report this";
            return Err(Error::new(ErrorKind::Internal, message));
        }
        self.check_open()
    }

    #[cold]
    fn closed_error(&self) -> Error {
        let path = self.directory.path().display();
        let message = match self.is_in_forked_child() {
            true => format!(
                "the database {path} was opened before this process was forked: open it again, \
                 read-only while the parent has it"
            ),
            false => format!("the database {path} is closed"),
        };
        Error::new(ErrorKind::Closed, message)
    }

    #[cold]
    fn read_only_error(&self) -> Error {
        let path = self.directory.path().display();
        Error::new(ErrorKind::ReadOnly, format_args!("the database {path} was opened read-only"))
    }

    fn next_file_number(&self) -> FileNumber {
        FileNumber(self.last_file.fetch_add(1, Relaxed) + 1)
    }
}
