//! One table: its current version, and what the engine must remember of it between commits.

mod compaction_state;
mod pending_ingest;
mod write_lock;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use compaction_state::CompactionState;
use crossbeam_utils::CachePadded;
use pending_ingest::PendingIngest;
pub(crate) use write_lock::LockedTables;
use write_lock::WriteLock;

use super::manifest::TableMeta;
use super::memtable::PrefetchHint;
use super::read::{ReadSizes, ReadState, Select, Version};
use super::sstable::Purpose;
use super::wal::TableId;
use crate::clock::DatabaseClock;
use crate::error::{Error, ErrorKind, Result};
use crate::row::{ColumnId, LiveRow, RowKey};
use crate::stats::{ReadStats, WriteStats};
use crate::threading::{ArcSwap, AtomicBool, AtomicU64, spin_until};
use crate::time::Millis;

#[derive(Default)]
pub(crate) struct LsmTree {
    pub id: TableId,
    pub name: String,
    /// A write asks it as soon as it has a key, so that the wait for memory overlaps the steps before the memtable.
    pub hint: PrefetchHint,
    pub(super) version: ArcSwap<Version>,
    pub(super) ingest: PendingIngest,
    pub(super) write_lock: CachePadded<WriteLock>,
    compaction: CompactionState,
    /// The last of the columns that the table has gained since the open. It rises before any write to it.
    last_new_column: AtomicU64,
    is_dropped: AtomicBool,
    /// Set while one edit gives new rows to several tables, so that no reader sees it in some alone.
    is_installing: AtomicBool,
}

impl LsmTree {
    /// It has an empty memtable, and as yet no files.
    pub(super) fn new(id: TableId, meta: &TableMeta, sizes: ReadSizes) -> Self {
        let version = Version { memtables: vec![Arc::default()], sizes, ..Version::default() };
        version.reads.add(meta.totals.reads);
        let compaction = CompactionState::new(meta);
        let tree = Self { id, name: meta.name.clone(), compaction, ..Self::default() };
        tree.version.store(version.into());
        tree
    }

    #[inline]
    pub fn check_exists(&self) -> Result<()> {
        if self.is_dropped.load(Acquire) { Err(self.dropped_error()) } else { Ok(()) }
    }

    pub(super) fn mark_dropped(&self) {
        self.is_dropped.store(true, Release);
    }

    pub(super) fn set_installing(&self, is_installing: bool) {
        self.is_installing.store(is_installing, Release);
    }

    /// The version that a reader may use.
    #[inline(always)]
    fn shown(&self) -> arc_swap::Guard<Arc<Version>> {
        spin_until(|| (!self.is_installing.load(Acquire)).then_some(()));
        self.version.load()
    }

    /// Whether nothing has been written since `state` was taken.
    pub(super) fn is_still(&self, state: &ReadState) -> bool {
        state.is_as(&self.shown())
    }

    /// Returns once the commit or the load that has its stamps, if there is one, shows.
    pub(super) fn wait_for_writes(&self) {
        self.write_lock.wait();
        self.ingest.wait();
    }

    pub(super) fn dropped_error(&self) -> Error {
        Error::new(ErrorKind::NotFound, format_args!("table {} has been dropped", self.name))
    }

    pub fn note_last_column(&self, last: ColumnId) {
        self.last_new_column.fetch_max(last.0.into(), Release);
    }

    #[inline]
    pub(super) fn has_column_after(&self, known: ColumnId) -> bool {
        self.last_new_column.load(Acquire) > known.0.into()
    }

    /// Reads one row as it is now, as [`ReadState::get`] does, and returns what that has cost too.
    #[inline(always)]
    pub fn get<T>(
        &self,
        clock: &DatabaseClock,
        key: RowKey<'_>,
        select: Option<Select<'_>>,
        use_row: impl FnOnce(LiveRow<'_>, usize) -> Result<Option<(T, usize)>>,
    ) -> Result<(Option<T>, ReadStats)> {
        let version = self.shown();
        // A drop empties the version, so the check must come second.
        self.check_exists()?;
        let (found, stats) =
            version.look_up(key, Purpose::Query).selecting(select).query(&[], clock.now(), use_row);
        Ok((found?, stats))
    }

    /// The table as it is now.
    #[inline]
    pub fn read_state(&self, clock: &DatabaseClock) -> Result<ReadState> {
        let state = ReadState::new(arc_swap::Guard::into_inner(self.shown()), clock.now());
        self.check_exists().map(|()| state)
    }

    /// The table's latest writes as of the time `now`, for a write to depend on.
    pub fn read_state_at(&self, now: Millis) -> ReadState {
        ReadState::new(arc_swap::Guard::into_inner(self.shown()), now)
    }

    pub(super) fn reads(&self) -> ReadStats {
        self.version.load().reads.total()
    }

    /// The user and log bytes that are not yet in the manifest's totals.
    pub(super) fn unflushed(&self) -> WriteStats {
        let mut sum = WriteStats::default();
        self.version.load().memtables.iter().for_each(|memtable| sum += memtable.written());
        sum
    }
}
