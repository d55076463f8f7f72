//! A bulk load: sorts writes to one table beside the log and the memtables, writes them as SSTables,
//! and installs those in one change of the manifest.
//!
//! Until its commit a load has no stamp and no file with a name, so nothing else need know of it. The commit
//! takes its stamps first and installs last. In between, the table has a pending ingest.
//!
//! What a load means for indexes and views is sorted in the same way, and installed with it.

mod buffer;
mod large_commit;
mod row_merger;
mod sorter;
mod spill;

use std::collections::BTreeMap;
use std::sync::Arc;

use buffer::Entry;
use row_merger::RowMerger;
use sorter::Sorter;

use super::batch::{Savepoint, WriteBatch};
use super::context::{CommitStamps, Context, Task, report};
use super::flush::Flusher;
use super::lsm_tree::{LockedTables, LsmTree};
use super::read::Version;
use super::rewrite::{OutputOptions, Purge, write_rows};
use super::sstable::FileInfo;
use super::version_set::{TableEdit, VersionEdit, VersionSet};
use super::wal::{Mutation, TableId};
use super::write::{IndexMaintainer, Upkeep, WritePipeline};
use crate::error::{Malformed, Result};
use crate::row::{ColumnId, RowKey, StoredRow, Traits};
use crate::stats::WriteStats;
use crate::threading::{RwLock, rank};
use crate::time::{Stamp, StampRange};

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

/// The writes of a load that is not yet committed.
pub(crate) struct Ingest {
    sorter: Sorter,
    summary: Summary,
    /// The last column that its puts knew, where they replace whole rows only for having a field for each.
    known_columns: Option<ColumnId>,
    spilled_bytes: u64,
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

    pub fn begin(&self, tree: &LsmTree, known_columns: Option<ColumnId>) -> Result<Ingest> {
        self.context.check_writable()?;
        tree.check_exists()?;
        Ok(Ingest::new(&self.context, known_columns))
    }

    /// Takes the writes of `batch`, or after an error none.
    #[inline]
    pub fn add(&self, ingest: &mut Ingest, batch: &WriteBatch) -> Result<()> {
        self.context.check_open()?;
        // Only a spill can fail, so it comes before the first write.
        while ingest.sorter.is_full(&self.context) {
            let _making_files = self.making_files.read();
            ingest.sorter.spill_buffer(&self.context)?;
        }
        let mut mutations = batch.record.mutations();
        while let Some(mutation) = mutations.next()? {
            ingest.push(&mutation)?;
        }
        Ok(())
    }

    pub fn commit(&self, tree: &Arc<LsmTree>, mut ingest: Ingest) -> Result<Loaded> {
        let context = &*self.context;
        let summary = ingest.summary;
        let making_files = self.making_files.read();
        ingest.narrow(context)?;
        drop(making_files);
        drop(self.pipeline.wait_for_holder(tree)?);
        let mut locked = Some(LockedTables::lock([&**tree]));
        let _making_files = self.making_files.read();
        let rows = tree.ingest.exclusively(|| {
            let (stamps, maintainer) = self.stamp(tree, &summary)?;
            // A truncation or a dropped index must wait, or it would falsify what the load changes in the indexes.
            locked.take_if(|_| maintainer.is_none());
            self.flusher.flush_frozen()?;
            let mut files = NewFiles { context, tables: Vec::new() };
            let (mut derived, mut batch) = (Derived::default(), WriteBatch::default());
            let purge_time = context.stamps.purge_time();
            let maintainer = maintainer.as_deref().filter(|_| !planted!(LoadNotIndexed));
            let mut upkeep = maintainer.map(|own| Upkeep::new(tree, own, purge_time, stamps.now));
            let follow = |key: RowKey<'_>, row: &[u8]| {
                let Some(upkeep) = &mut upkeep else { return Ok(()) };
                upkeep.follow_row(key, &[row], Stamp::MIN, &mut batch)?;
                derived.add(context, &mut batch)
            };
            let rows = self.write(tree, ingest, &stamps, &mut files, follow)?;
            self.install(files, derived, stamps).map(|()| rows)
        })?;
        report!(context, debug, table = tree.name, rows, "loaded");
        Ok(Loaded { rows, overwrites: summary.writes - summary.static_writes - rows })
    }

    /// Gives the load its place among the commits, and tells the table that it is pending. Its stamps follow `last`.
    fn stamp(
        &self,
        tree: &LsmTree,
        summary: &Summary,
    ) -> Result<(CommitStamps, Option<Arc<dyn IndexMaintainer>>)> {
        let mut paused = self.pipeline.pause_when_healthy()?;
        tree.check_exists()?;
        paused.before_load(tree);
        // FIFO looks only at files, so what the load hides must be in one before the load is.
        paused.freeze_rows_of(tree);
        let stamps = self.context.stamps.begin_commit();
        let StampRange { oldest, newest } = summary.stamps_after(stamps.last);
        // In this order, whoever sees the stamps as taken sees the load as pending too.
        tree.ingest.announce(oldest.min(summary.callers_stamps.oldest), summary.traits.expires());
        self.context.stamps.raise_last(newest);
        if !planted!(LoadSparesTransaction) {
            paused.invalidate_txn(tree);
        }
        Ok((stamps, paused.maintainer(tree)))
    }

    /// Adds the load's files to `files`, and shows `follow` each row. Returns how many keys it has.
    fn write(
        &self,
        tree: &Arc<LsmTree>,
        ingest: Ingest,
        &CommitStamps { now, last, .. }: &CommitStamps,
        files: &mut NewFiles<'_>,
        mut follow: impl FnMut(RowKey<'_>, &[u8]) -> Result<()>,
    ) -> Result<u64> {
        let Ingest { sorter, summary, known_columns, spilled_bytes } = ingest;
        let stamps = summary.stamps_after(last);
        let known_columns = known_columns.filter(|&known| tree.has_column_after(known));
        let inherits_expiry = |version: &Arc<Version>| {
            summary.traits.is_unsettled() && (summary.traits.expires() || version.may_expire())
        };
        let stored = Some(tree.version.load_full()).filter(inherits_expiry);
        let mut merger = RowMerger::new(stamps.oldest, now, known_columns, stored);
        let written = WriteStats {
            user_bytes: summary.user_bytes,
            load_bytes: spilled_bytes,
            ..WriteStats::default()
        };
        self.write_files(tree, written, files, |mut purge, options| {
            // A pending load keeps other jobs from purging tombstones with its stamps. It need not keep itself
            // from that, or each cell that it removes would leave a tombstone that hides nothing.
            purge.next_stamp = stamps.newest.next();
            purge.memtables.retain(|&(_, oldest)| oldest <= stamps.newest);
            write_rows(&purge, options, |add_row| {
                let add_row = &mut |key: RowKey<'_>, row: &[u8]| {
                    follow(key, row).and_then(|()| add_row(key, row))
                };
                sorter.drain(&mut |entry| merger.add(entry, add_row).and(tree.check_exists()))?;
                merger.pass_on(add_row)
            })
        })?;
        Ok(merger.keys)
    }

    fn write_files(
        &self,
        tree: &Arc<LsmTree>,
        written: WriteStats,
        files: &mut NewFiles<'_>,
        write: impl FnOnce(Purge, &OutputOptions<'_>) -> Result<Vec<Arc<FileInfo>>>,
    ) -> Result<()> {
        let context = &*self.context;
        let state = self.versions.table_state(tree)?.ok_or_else(|| tree.dropped_error())?;
        let mut options =
            state.output_options(context, state.plain_room(context, &[]), &context.is_closed);
        options.format.sync_eagerly = true;
        let new = write(state.into_purge(&Default::default()), &options);
        files.tables.push((
            tree.clone(),
            new.map_err(|error| context.check_open().err().unwrap_or(error))?,
            written,
        ));
        Ok(())
    }

    /// Writes the files of the indexes and views, and shows those with `files`.
    fn install(
        &self,
        mut files: NewFiles<'_>,
        derived: Derived,
        stamps: CommitStamps,
    ) -> Result<()> {
        let (context, mut last) = (&*self.context, stamps.last);
        for (id, mut ingest) in derived.0 {
            let Some(tree) = self.pipeline.pause().tree(id) else { continue };
            last = last.max(ingest.summary.stamps_after(stamps.last).newest);
            ingest.narrow(context)?;
            self.write(&tree, ingest, &stamps, &mut files, |_, _| Ok(()))?;
        }
        let mut paused = self.pipeline.pause_synced()?;
        context.stamps.raise_last(context.stamps.after_reserved(last));
        let tables = std::mem::take(&mut files.tables);
        let mut edit = VersionEdit::default();
        for (tree, files, written) in &tables {
            // The edit replaces the active memtable, so that must be empty.
            if paused.freeze_rows_of(tree) {
                context.signals.wake(Task::Flush);
            }
            edit.tables.push((tree, TableEdit::Ingest { files: files.clone(), written: *written }));
        }
        paused.apply(&edit)?;
        drop(paused);
        tables.iter().for_each(|(tree, ..)| self.versions.update_debt(tree));
        context.signals.wake(Task::Compaction);
        Ok(())
    }
}

impl Summary {
    /// All of its writes might go to one key, and then each needs a stamp of its own.
    fn stamps_after(&self, last: Stamp) -> StampRange {
        StampRange {
            oldest: last.next(),
            newest: Stamp(last.0.saturating_add_unsigned(self.writes)),
        }
    }
}

impl Ingest {
    fn new(context: &Context, known_columns: Option<ColumnId>) -> Self {
        Self {
            sorter: Sorter::new(context),
            summary: Summary::default(),
            known_columns,
            spilled_bytes: 0,
        }
    }

    #[inline]
    fn push(
        &mut self,
        &Mutation { key, row, user_bytes, .. }: &Mutation<'_>,
    ) -> Result<(), Malformed> {
        let (stored, summary) = (StoredRow::parse(row)?, &mut self.summary);
        self.sorter.push(Entry { key, row });
        if stored.written().is_some() {
            summary.callers_stamps.include(stored.stamp());
        }
        summary.traits.include(row);
        summary.writes += 1;
        summary.static_writes += u64::from(key.is_static());
        summary.user_bytes += user_bytes;
        Ok(())
    }

    fn narrow(&mut self, context: &Context) -> Result<()> {
        self.sorter.narrow(context).map(|bytes| self.spilled_bytes = bytes)
    }
}

/// What a load or a large commit writes to indexes and views.
#[derive(Default)]
struct Derived(BTreeMap<TableId, Ingest>);

impl Derived {
    /// Takes the writes of `batch`, and leaves it empty.
    fn add(&mut self, context: &Context, batch: &mut WriteBatch) -> Result<()> {
        let mut mutations = batch.record.mutations();
        while let Some(mutation) = mutations.next()? {
            let ingest = self.0.entry(mutation.table).or_insert_with(|| Ingest::new(context, None));
            while ingest.sorter.is_full(context) {
                context.check_open()?;
                ingest.sorter.spill_buffer(context)?;
            }
            ingest.push(&mutation)?;
        }
        batch.roll_back(Savepoint::START);
        Ok(())
    }
}

/// Files that no edit has named yet. They go with it.
struct NewFiles<'a> {
    context: &'a Context,
    tables: Vec<(Arc<LsmTree>, Vec<Arc<FileInfo>>, WriteStats)>,
}

impl Drop for NewFiles<'_> {
    fn drop(&mut self) {
        self.context.discard(self.tables.iter().flat_map(|(_, files, _)| files));
    }
}
