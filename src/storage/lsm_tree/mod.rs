//! One table: its current version, and what the engine must remember of it between commits.

mod compaction_state;
mod pending_ingest;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use compaction_state::CompactionState;
use pending_ingest::PendingIngest;

use super::manifest::TableMeta;
use super::memtable::PrefetchHint;
use super::read::{ReadState, Version};
use super::sstable::Purpose;
use super::wal::TableId;
use crate::clock::DatabaseClock;
use crate::error::{Error, ErrorKind, Result};
use crate::row::{ColumnId, LiveRow, RowKey};
use crate::stats::{ReadStats, WriteStats};
use crate::threading::{ArcSwap, AtomicBool, AtomicU64};
use crate::time::Millis;

#[derive(Default)]
pub(crate) struct LsmTree {
    pub id: TableId,
    pub name: String,
    /// A write asks it as soon as it has a key, so that the wait for memory overlaps the steps before the memtable.
    pub hint: PrefetchHint,
    pub(super) version: ArcSwap<Version>,
    pub(super) ingest: PendingIngest,
    compaction: CompactionState,
    /// The last of the columns that the table has gained since the open. It rises before any write to it.
    last_new_column: AtomicU64,
    is_dropped: AtomicBool,
}

impl LsmTree {
    /// It has an empty memtable, and as yet no files.
    pub(super) fn new(id: TableId, meta: &TableMeta) -> Self {
        let version = Version { memtables: vec![Arc::default()], ..Version::default() };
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
        use_row: impl FnOnce(LiveRow<'_>, usize) -> Result<Option<(T, usize)>>,
    ) -> Result<(Option<T>, ReadStats)> {
        let version = self.version.load();
        // A drop empties the version, so the check must come second.
        self.check_exists()?;
        let (found, stats) = version.look_up(key, Purpose::Query).query(&[], clock.now(), use_row);
        Ok((found?, stats))
    }

    /// The table as it is now.
    #[inline]
    pub fn read_state(&self, clock: &DatabaseClock) -> Result<ReadState> {
        let state = ReadState::new(self.version.load_full(), clock.now());
        self.check_exists().map(|()| state)
    }

    /// The table's latest writes as of the time `now`, for a write to depend on.
    pub fn read_state_at(&self, now: Millis) -> ReadState {
        ReadState::new(self.version.load_full(), now)
    }

    /// Shows `use_row` a row or its absence, for a write to depend on.
    #[cfg(feature = "cql")]
    pub fn read_for_write<T>(
        &self,
        key: RowKey<'_>,
        now: Millis,
        use_row: impl FnMut(Option<LiveRow<'_>>) -> Result<T>,
    ) -> Result<T> {
        self.version.load().read_for_write(key, now, use_row)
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
