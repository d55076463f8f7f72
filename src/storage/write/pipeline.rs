//! Owns the commit lock, under which commits get their order.

use std::sync::Arc;

use crossbeam_utils::CachePadded;

use super::indexes::IndexMaintainer;
use super::log_writer::LogWriter;
use super::options::{Syncer, WriteOptions};
use super::snapshots::Snapshots;
use super::state::{ActiveTable, CommitState};
use super::txn_lock::{NoTxn, TxnLock, TxnTurn, would_wait_for_itself};
use crate::error::{Malformed, Result};
use crate::storage::batch::WriteBatch;
use crate::storage::context::{Context, Reason, Task, report};
use crate::storage::flush::Flusher;
use crate::storage::lsm_tree::LsmTree;
use crate::storage::version_set::{VersionEdit, VersionSet};
use crate::storage::wal::{Durability, Mutation, TableId};
use crate::threading::{Instant, Mutex, MutexGuard, rank, thread};
use crate::time::{Millis, Stamp};
use crate::vfs::FileNumber;

pub(crate) struct WritePipeline {
    context: Arc<Context>,
    versions: Arc<VersionSet>,
    flusher: Arc<Flusher>,
    txn_lock: TxnLock,
    state: CachePadded<Mutex<rank::Commit, CommitState>>,
    log_writer: LogWriter,
}

/// While it lives, no other thread commits.
pub(crate) struct Paused<'a> {
    pipeline: &'a WritePipeline,
    state: MutexGuard<'a, CommitState>,
}

impl WritePipeline {
    pub fn new(context: Arc<Context>, versions: Arc<VersionSet>, flusher: Arc<Flusher>) -> Self {
        let mut state = CommitState::default();
        versions.trees().into_iter().for_each(|tree| state.update_table(tree));
        let log_writer = LogWriter::new(context.clone(), versions.clone());
        let state = Mutex::new(state).into();
        Self { context, versions, flusher, txn_lock: TxnLock::default(), state, log_writer }
    }

    #[inline(always)]
    pub(super) fn context(&self) -> &Context {
        &self.context
    }

    /// Pauses the other commits, once there is room in memory for one more.
    #[inline(always)]
    pub(super) fn admit(&self) -> Result<Paused<'_>> {
        loop {
            let mut paused = self.pause_when_healthy()?;
            if !paused.are_memtables_full() {
                return Ok(paused);
            }
            if self.flusher.is_idle() {
                paused.freeze();
                self.context.signals.wake(Task::Flush);
                return Ok(paused);
            }
            // This waits for the flush under way, or tries the one that has failed and reports why it does.
            drop(paused);
            let start = Instant::now();
            self.flusher.flush_frozen()?;
            // The commit's time is that of its end.
            self.context.stamps.clock.now();
            // Stalls reach the manifest, whose bytes a seed must replay.
            if self.context.config.threads {
                self.count_stall(Reason::Flush, start.elapsed());
            }
        }
    }

    fn count_stall(&self, reason: Reason, took: std::time::Duration) {
        self.context.throttle.count_stall(reason, took);
        report!(self.context, debug, ?reason, ?took, "a write has stalled");
    }

    pub(super) fn wait_for_txn(&self) -> Result<NoTxn<'_>> {
        self.txn_lock.wait(self.context.config.lock_timeout)
    }

    /// Returns once no optimistic transaction holds the table, which loads and truncations would else starve. If it has
    /// waited, the next one waits for what it returns.
    pub fn wait_for_holder(&self, tree: &LsmTree) -> Result<Option<NoTxn<'_>>> {
        self.pause().check_no_own_txn()?;
        self.txn_lock.holds(tree.id).then(|| self.wait_for_txn()).transpose()
    }

    pub(super) fn take_turn(&self) -> Result<TxnTurn<'_>> {
        self.txn_lock.take_turn(self.context.config.lock_timeout)
    }

    /// Makes every commit so far durable.
    pub fn sync(&self) -> Result<()> {
        drop(self.pause_when_healthy()?);
        self.context.log.sync(self.context.log.appended())
    }

    pub fn prepare_next_segment(&self) -> Result<()> {
        self.log_writer.prepare_next()
    }

    #[inline]
    pub fn pause(&self) -> Paused<'_> {
        Paused { pipeline: self, state: self.state.lock_with_backoff() }
    }

    /// Pauses the commits, once the log and the manifest on disk can be trusted.
    #[inline(always)]
    pub fn pause_when_healthy(&self) -> Result<Paused<'_>> {
        // A forked child must not touch the lock.
        self.context.check_open()?;
        loop {
            let paused = self.pause();
            self.context.check_writable()?;
            if !self.context.log.has_failed() && !self.versions.is_poisoned() {
                return Ok(paused);
            }
            self.replace_poisoned(paused)?;
        }
    }

    /// After a failed write or sync, nobody knows what the disk holds. So the manifest is written again, and
    /// the log is made unnecessary by a flush of all that it holds.
    #[cold]
    fn replace_poisoned(&self, mut paused: Paused<'_>) -> Result<()> {
        if !self.context.log.has_failed() {
            return self.versions.log_and_apply(&VersionEdit::default());
        }
        paused.freeze();
        drop(paused);
        self.flusher.flush_frozen()?;
        let paused = self.pause();
        if paused.state.log.segments.is_empty() && self.flusher.is_idle() {
            self.context.log.set_failure(None);
        }
        Ok(())
    }

    /// Pauses the commits with all of them durable. Without that, a crash could keep an edit that follows and
    /// lose a commit that came before it.
    pub fn pause_synced(&self) -> Result<Paused<'_>> {
        if planted!(SchemaChangeBeforeSync) {
            return self.pause_when_healthy();
        }
        // The first sync does nearly all the work, while others can still commit.
        self.sync()?;
        let paused = self.pause_when_healthy()?;
        self.context.log.sync(self.context.log.appended()).map(|()| paused)
    }
}

/// The last steps of a commit.
impl Paused<'_> {
    #[inline(always)]
    pub(super) fn table(&self, id: TableId) -> Option<&ActiveTable> {
        self.state.tables.get(&id)
    }

    pub(super) fn snapshots(&mut self) -> &mut Snapshots {
        &mut self.state.snapshots
    }

    /// A write beside a closure that may run again would be repeated, and could be the cause of its conflicts.
    #[inline(always)]
    pub fn check_no_own_txn(&self) -> Result<()> {
        if self.state.snapshots.is_open_on_this_thread() {
            Err(would_wait_for_itself())
        } else {
            Ok(())
        }
    }

    #[inline(always)]
    pub(super) fn is_kept_out(&self, tables: impl Iterator<Item = TableId>) -> bool {
        self.pipeline.txn_lock.keeps_out(tables)
    }

    /// Logs a stamped batch and shows it. It then lets go of the commit lock and of `held`, and syncs if that is asked.
    #[inline(always)]
    pub(super) fn append(
        self,
        batch: &mut WriteBatch,
        last: Stamp,
        options: WriteOptions,
        held: impl Sized,
    ) -> Result<()> {
        let Self { pipeline, mut state } = self;
        let WritePipeline { context, log_writer, .. } = pipeline;
        batch.check_size()?;
        let mut memory = 0;
        if !batch.record.is_empty() {
            let CommitState { log, memory: filled, .. } = &mut *state;
            #[cfg(planted)]
            if planted!(HalfABatch) && batch.record.tables().len() > 1 {
                let mut part = crate::storage::wal::Record::default();
                part.push_copy(&batch.record.mutations().next()?.ok_or(Malformed)?);
                log_writer.append(log, &mut part, options.durability, *filled)?;
            }
            log_writer.append(log, &mut batch.record, options.durability, *filled)?;
            memory = state.apply(&batch.record)?;
            context.stamps.raise_last(last);
        }
        let filled = state.memory;
        let pause = context.throttle.pause(&mut state.delay_owed, memory, filled);
        let pause = pause
            .filter(|_| context.config.threads)
            .map(|(reason, pause)| (reason, state.queue_pause(pause)));
        let sequence = context.log.appended();
        drop((state, held));

        let syncs = options.durability == Durability::Sync && options.syncer == Syncer::Commit;
        if syncs && !planted!(AckBeforeSync) {
            context.log.sync(sequence)?;
        }
        if let Some((reason, pause)) = pause {
            thread::sleep(pause);
            pipeline.count_stall(reason, pause);
        }
        Ok(())
    }
}

impl Paused<'_> {
    pub fn tree(&self, id: TableId) -> Option<Arc<LsmTree>> {
        self.state.tree(id)
    }

    /// Hands the active memtables to the flusher.
    pub fn freeze(&mut self) {
        let WritePipeline { context, flusher, .. } = self.pipeline;
        self.state.last_freeze = context.stamps.clock.last_now();
        self.state
            .freeze(context.log.appended(), flusher)
            .into_iter()
            .for_each(|set| flusher.push(set));
    }

    /// As [`freeze`](Self::freeze), so that the flush leaves no log at all.
    pub fn freeze_whole_log(&mut self) {
        self.pipeline.log_writer.give_up_next(&mut self.state.log);
        self.freeze();
    }

    /// Leaves the table's active memtable empty. Returns whether that took a freeze.
    pub fn freeze_rows_of(&mut self, tree: &LsmTree) -> bool {
        let has_rows =
            self.state.tables.get(&tree.id).is_some_and(|table| table.memtable.bytes() > 0);
        if has_rows {
            self.freeze();
        }
        has_rows
    }

    /// For an edit that changes which tables there are, or their active memtables.
    pub fn apply(&mut self, edit: &VersionEdit<'_>) -> Result<()> {
        edit.tables.iter().for_each(|(tree, _)| self.state.before_write(tree.id));
        self.pipeline.versions.log_and_apply(edit)?;
        let edited: Vec<_> =
            edit.tables.iter().filter_map(|(tree, _)| self.state.tree(tree.id)).collect();
        let created = edit.new_table.and_then(|_| self.pipeline.versions.last_tree());
        edited.into_iter().chain(created).for_each(|tree| self.state.update_table(tree));
        Ok(())
    }

    #[inline]
    pub fn are_memtables_full(&self) -> bool {
        self.state.memory >= self.pipeline.context.config.sizes.write_buffer_bytes
    }

    pub fn last_freeze(&self) -> Millis {
        self.state.last_freeze
    }

    pub fn trees(&self) -> impl DoubleEndedIterator<Item = &Arc<LsmTree>> {
        self.state.tables.values().map(|table| &table.tree)
    }

    /// Call before a load takes its stamps. Open snapshots then do not have it.
    pub fn before_load(&mut self, tree: &LsmTree) {
        self.state.before_write(tree.id);
    }

    /// Fails the exclusive transaction, if one is open and reads this table.
    pub fn invalidate_txn(&self, tree: &LsmTree) {
        self.pipeline.txn_lock.invalidate(tree);
    }

    pub fn set_maintainer(&mut self, tree: &LsmTree, maintainer: Option<Arc<dyn IndexMaintainer>>) {
        self.state.tables.entry(tree.id).and_modify(|table| table.maintainer = maintainer);
    }

    pub fn maintainer(&self, tree: &LsmTree) -> Option<Arc<dyn IndexMaintainer>> {
        self.table(tree.id)?.maintainer.clone()
    }

    /// Applies a mutation that recovery has found in the log.
    pub fn replay(&mut self, mutation: &Mutation<'_>, overhead: usize) -> Result<(), Malformed> {
        let table = self.state.tables.get(&mutation.table).ok_or(Malformed)?;
        let memory = table.memtable.write().apply(mutation, overhead)?;
        self.state.memory += memory;
        Ok(())
    }

    /// Freezes what has been replayed from these segments, to which nothing may be appended.
    pub fn freeze_replayed(&mut self, segments: Vec<FileNumber>) {
        self.state.log.segments = segments;
        self.freeze();
    }
}
