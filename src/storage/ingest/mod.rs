//! A bulk load: sorts writes to one table beside the log and the memtables, writes them as SSTables,
//! and installs those in one change of the manifest.
//!
//! Until its commit a load has no stamp and no file with a name, so nothing else need know of it. The commit
//! takes its stamps first and installs last. In between, the table has a pending ingest.

mod buffer;
mod row_merger;
mod sorter;
mod spill;

use std::collections::HashSet;
use std::sync::Arc;

use buffer::Entry;
use row_merger::RowMerger;
use sorter::Sorter;

use super::batch::WriteBatch;
use super::context::{Context, Task, report};
use super::flush::Flusher;
use super::lsm_tree::LsmTree;
use super::read::Version;
use super::rewrite::write_rows;
use super::sstable::FileInfo;
use super::version_set::{TableEdit, VersionEdit, VersionSet};
use super::wal::Mutation;
use super::write::WritePipeline;
use crate::error::{Error, Result};
use crate::row::{ColumnId, StoredRow, Traits};
use crate::stats::WriteStats;
use crate::threading::{RwLock, rank};
use crate::time::{Millis, Stamp, StampRange};

/// What a [`Load`](crate::Load) has written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loaded {
    /// How many different keys it had.
    pub rows: u64,
    /// How many of its writes went to a key that it had already. Rows that the table had before do
    /// not count.
    pub overwrites: u64,
}

impl Loaded {
    /// For a load that is committed as a batch.
    pub(crate) fn of(batch: &WriteBatch) -> Result<Self> {
        let mut keys = Vec::new();
        let mut mutations = batch.record.mutations();
        while let Some(Mutation { key, .. }) = mutations.next()? {
            keys.extend((!key.is_static()).then_some(key.bytes));
        }
        let rows = HashSet::<_>::from_iter(&keys).len() as u64;
        Ok(Self { rows, overwrites: keys.len() as u64 - rows })
    }
}

/// The writes of a load that is not yet committed.
pub(crate) struct Ingest {
    sorter: Sorter,
    summary: Summary,
    /// The last column that its puts knew, where they replace whole rows only for having a field for each.
    known_columns: Option<ColumnId>,
}

#[derive(Default, Clone, Copy)]
struct Summary {
    writes: u64,
    static_writes: u64,
    user_bytes: u64,

    callers_stamps: StampRange,
    traits: Traits,
}

pub(crate) struct Ingester {
    context: Arc<Context>,
    versions: Arc<VersionSet>,
    flusher: Arc<Flusher>,
    pipeline: Arc<WritePipeline>,
    /// Shared by the loads that are making files, so that a close or a restamp can wait for them.
    making_files: RwLock<rank::Ingests, ()>,
}

impl Ingester {
    pub fn new(
        context: Arc<Context>,
        versions: Arc<VersionSet>,
        flusher: Arc<Flusher>,
        pipeline: Arc<WritePipeline>,
    ) -> Self {
        Self { context, versions, flusher, pipeline, making_files: RwLock::default() }
    }

    /// Runs `work` while no load makes files or commits.
    pub fn exclusively<T>(&self, work: impl FnOnce() -> T) -> T {
        let _no_load = self.making_files.write();
        work()
    }

    /// `None` if the table has an index or a view, which only a batch keeps up.
    pub fn begin(&self, tree: &LsmTree, known_columns: Option<ColumnId>) -> Result<Option<Ingest>> {
        self.context.check_writable()?;
        tree.check_exists()?;
        let has_indexes = self.pipeline.pause().has_indexes(tree);
        let sorter = Sorter::new(&self.context);
        Ok((!has_indexes).then(|| Ingest { sorter, summary: Summary::default(), known_columns }))
    }

    /// Takes the writes of `batch`, or after an error none.
    #[inline]
    pub fn add(&self, ingest: &mut Ingest, batch: &WriteBatch) -> Result<()> {
        let Ingest { sorter, summary, .. } = ingest;
        self.context.check_open()?;
        // Only a spill can fail, so it comes before the first write.
        while sorter.is_full(&self.context) {
            let _making_files = self.making_files.read();
            sorter.spill_buffer(&self.context)?;
        }
        let mut mutations = batch.record.mutations();
        while let Some(Mutation { key, row, user_bytes, .. }) = mutations.next()? {
            let stored = StoredRow::parse(row)?;
            sorter.push(Entry { key, row });
            if stored.written().is_some() {
                summary.callers_stamps.include(stored.stamp());
            }
            summary.traits.include(row);
            summary.writes += 1;
            summary.static_writes += u64::from(key.is_static());
            summary.user_bytes += user_bytes;
        }
        Ok(())
    }

    pub fn commit(&self, tree: &LsmTree, mut ingest: Ingest) -> Result<Loaded> {
        let context = &*self.context;
        let _making_files = self.making_files.read();
        let summary = ingest.summary;
        let load_bytes = ingest.sorter.narrow(context)?;
        let rows = tree.ingest.exclusively(|| {
            let (stamps, now) = self.stamp(tree, &summary)?;
            self.flusher.flush_frozen()?;
            let written = self.write(tree, ingest, stamps, now);
            let (files, rows) =
                written.map_err(|error| context.check_open().err().unwrap_or(error))?;
            let user_bytes = summary.user_bytes;
            let written = WriteStats { user_bytes, load_bytes, ..WriteStats::default() };
            let mut paused =
                self.pipeline.pause_synced().inspect_err(|_| context.discard(&files))?;
            // The edit replaces the active memtable, so that must be empty.
            if paused.freeze_rows_of(tree) {
                context.signals.wake(Task::Flush);
            }
            let edit = VersionEdit::of(tree, TableEdit::Ingest { files, written });
            paused.apply(&edit).map(|()| rows)
        })?;
        self.versions.update_debt(tree);
        context.signals.wake(Task::Compaction);
        report!(context, debug, table = tree.name, rows, "loaded");
        Ok(Loaded { rows, overwrites: summary.writes - summary.static_writes - rows })
    }

    /// Gives the load its place among the commits, and tells the table that it is pending.
    fn stamp(&self, tree: &LsmTree, summary: &Summary) -> Result<(StampRange, Millis)> {
        let mut paused = self.pipeline.pause_when_healthy()?;
        tree.check_exists()?;
        if paused.has_indexes(tree) {
            let message = "it has gained an index or a view since the load began; load again";
            return Err(Error::invalid(message).within(format_args!("table {}", tree.name)));
        }
        // FIFO looks only at files, so what the load hides must be in one before the load is.
        paused.freeze_rows_of(tree);
        let stamps = self.context.stamps.begin_commit();
        let oldest = stamps.last.next();
        // All of its writes might go to one key, and then each needs a stamp of its own.
        let newest = Stamp(stamps.last.0.saturating_add_unsigned(summary.writes));
        // In this order, whoever sees the stamps as taken sees the load as pending too.
        tree.ingest.announce(oldest.min(summary.callers_stamps.oldest), summary.traits.expires());
        self.context.stamps.raise_last(newest);
        if !planted!(LoadSparesTransaction) {
            paused.invalidate_txn(tree);
        }
        Ok((StampRange { oldest, newest }, stamps.now))
    }

    /// Returns the files, and how many keys the load has. After an error no file is left.
    fn write(
        &self,
        tree: &LsmTree,
        ingest: Ingest,
        stamps: StampRange,
        now: Millis,
    ) -> Result<(Vec<Arc<FileInfo>>, u64)> {
        let context = &*self.context;
        let Ingest { sorter, summary, known_columns } = ingest;
        let state = self.versions.table_state(tree)?.ok_or_else(|| tree.dropped_error())?;
        let plain_room = state.plain_room(context, &[]);
        let mut options = state.output_options(context, plain_room, &context.is_closed);
        options.format.sync_eagerly = true;
        // A pending load keeps other jobs from purging tombstones with its stamps. It need not keep itself
        // from that, or each cell that it removes would leave a tombstone that hides nothing.
        let mut purge = state.into_purge(&Default::default());
        purge.next_stamp = stamps.newest.next();
        purge.memtables.retain(|&(_, oldest)| oldest <= stamps.newest);

        let known_columns = known_columns.filter(|&known| tree.has_column_after(known));
        let inherits_expiry = |version: &Arc<Version>| {
            summary.traits.is_unsettled() && (summary.traits.expires() || version.may_expire())
        };
        let stored = Some(tree.version.load_full()).filter(inherits_expiry);
        let mut merger = RowMerger::new(stamps.oldest, now, known_columns, stored);
        let files = write_rows(&purge, &options, |add_row| {
            sorter.drain(&mut |entry| merger.add(entry, add_row).and(tree.check_exists()))?;
            merger.pass_on(add_row)
        })?;
        Ok((files, merger.keys))
    }
}
