//! Owns the commit lock, under which commits get their order.

use std::sync::Arc;

use super::conditional::{ConditionalWrite, IndexedBatch, Stamper, may_inherit_expiry, warm_up};
use super::indexes::{self, IndexMaintainer};
use super::log_writer::LogWriter;
use super::state::{ActiveTable, CommitState};
use super::txn::{TxnLock, WriteTxn};
use crate::error::{Error, ErrorKind, Malformed, Result};
use crate::row::WriteKind;
use crate::storage::batch::WriteBatch;
use crate::storage::context::{CommitStamps, Context, Reason, Task, report};
use crate::storage::flush::Flusher;
use crate::storage::lsm_tree::LsmTree;
use crate::storage::version_set::{VersionEdit, VersionSet};
use crate::storage::wal::{Durability, HEADER_BYTES, Mutation, Record};
use crate::threading::{Instant, Mutex, MutexGuard, rank, thread};
use crate::time::Millis;
use crate::vfs::FileNumber;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct WriteOptions {
    pub durability: Durability,
    pub stamping: Stamping,
    pub syncer: Syncer,
}

impl From<Durability> for WriteOptions {
    fn from(durability: Durability) -> Self {
        Self { durability, ..Self::default() }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Stamping {
    /// Each write wins over those before it.
    #[default]
    InOrder,
    /// All have one stamp, as in CQL.
    #[cfg_attr(not(feature = "cql"), allow(dead_code))]
    Shared,
}

/// Who syncs a commit of [`Durability::Sync`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Syncer {
    #[default]
    Commit,
    /// The caller syncs once for many commits, before it acknowledges any.
    #[cfg_attr(not(feature = "server"), allow(dead_code))]
    Caller,
}

/// What a commit does about an open transaction.
pub(crate) enum TxnMode<'a> {
    Wait,
    /// It is that transaction's commit, and ends it.
    Owner(Box<WriteTxn<'a>>),
    /// The build of an index must not wait. It holds the schema's lock, which the transaction's thread may
    /// want. It need not either, since no transaction reads an index.
    Bypass,
}

pub(crate) struct WritePipeline {
    context: Arc<Context>,
    versions: Arc<VersionSet>,
    flusher: Arc<Flusher>,
    txn_lock: TxnLock,
    state: Mutex<rank::Commit, CommitState>,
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
        let state = Mutex::new(state);
        Self { context, versions, flusher, txn_lock: TxnLock::default(), state, log_writer }
    }

    /// `restamp` is called without the commit lock, if a leap of the clock has left the stamps in the future.
    pub fn commit(
        &self,
        mut batch: WriteBatch,
        conditionals: &mut [ConditionalWrite<'_>],
        options: WriteOptions,
        txn: TxnMode<'_>,
        restamp: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let context = &*self.context;
        for write in &*conditionals {
            warm_up(write.tree, write.key, context.stamps.clock.last_now());
        }
        // The tables in which edits take their expiry from their rows, once those rows have been warmed up.
        let mut inheriting = Vec::new();
        // Whatever must wait or read the disk lets go of the lock, and starts again.
        let (mut state, mut stamps) = loop {
            let state = self.admit(&txn)?.state;
            let stamps = context.stamps.begin_commit();
            let mut read = conditionals.iter().flat_map(ConditionalWrite::trees);
            if let Some(tree) =
                read.find(|tree| tree.ingest.is_pending() && !planted!(ConditionMissesLoad))
            {
                drop(state);
                tree.ingest.wait();
            } else if batch.record.traits().is_unsettled()
                && find_inheriting(&state, &batch.record, &mut inheriting)
            {
                drop(state);
                self.warm_up_expiries(&batch.record, &inheriting)?;
            } else if context.stamps.needs_restamp(&stamps) {
                drop(state);
                restamp()?;
            } else {
                break (state, stamps);
            }
        };

        let mut must_win = !conditionals.is_empty();
        if let TxnMode::Owner(txn) = &txn {
            txn.check_reads()?;
            must_win = true;
            if !planted!(TransactionCommitsLater) {
                stamps.now = txn.now();
            }
        }
        stamps.shared = (options.stamping == Stamping::Shared).then(|| stamps.fresh());
        if must_win || !inheriting.is_empty() {
            let mut indexed = IndexedBatch::default();
            let stamper =
                &mut Stamper { stamps: &mut stamps, tree_of: &|id| state.tree(id), must_win };
            indexed.extend(&batch.record, conditionals, stamper)?;
            batch.record = indexed.batch.record;
        } else {
            batch.record.stamp(HEADER_BYTES, stamps.now, || stamps.for_mutation())?;
        }
        state.keep_new_columns(&mut batch)?;
        if !state.maintainers.is_empty() {
            self.maintain_indexes(&state, &mut batch.record, &mut stamps)?;
        }
        batch.check_size()?;
        if batch.record.tables().iter().any(|table| !state.tables.contains_key(table)) {
            let message = "a table that this commit writes to has been dropped";
            return Err(Error::new(ErrorKind::NotFound, message));
        }

        let mut memory = 0;
        if !batch.record.is_empty() {
            let CommitState { log, memory: filled, .. } = &mut *state;
            #[cfg(planted)]
            if planted!(HalfABatch) && batch.record.tables().len() > 1 {
                let mut part = Record::default();
                part.push_copy(&batch.record.mutations().next()?.ok_or(Malformed)?);
                self.log_writer.append(log, &mut part, options.durability, *filled)?;
            }
            self.log_writer.append(log, &mut batch.record, options.durability, *filled)?;
            memory = state.apply(&batch.record)?;
            context.stamps.raise_last(stamps.last);
        }
        let filled = state.memory;
        let pause = context.throttle.pause(&mut state.delay_owed, memory, filled);
        let sequence = context.log.appended();
        match txn {
            // The next step of a build follows at once.
            TxnMode::Bypass => state.unlock_fair(),
            _ => drop(state),
        }
        drop(txn);

        let syncs = options.durability == Durability::Sync && options.syncer == Syncer::Commit;
        if syncs && !planted!(AckBeforeSync) {
            context.log.sync(sequence)?;
        }
        if let Some((reason, pause)) = pause.filter(|_| context.config.threads) {
            thread::sleep(pause);
            self.count_stall(reason, pause);
        }
        Ok(())
    }

    /// Pauses the other commits, once there is room in memory for one more.
    #[inline(always)]
    fn admit(&self, txn: &TxnMode<'_>) -> Result<Paused<'_>> {
        // It is kept until the commit lock is had, or transactions could overtake this commit for ever.
        let mut _no_txn = None;
        loop {
            let mut paused = self.pause_when_healthy()?;
            if matches!(txn, TxnMode::Wait) && self.txn_lock.is_open() {
                drop(paused);
                _no_txn = Some(self.txn_lock.wait()?);
                continue;
            }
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

    fn warm_up_expiries(&self, record: &Record, trees: &[Arc<LsmTree>]) -> Result<()> {
        trees.iter().for_each(|tree| tree.ingest.wait());
        let mut mutations = record.mutations();
        while let Some(mutation) = mutations.next()? {
            let tree = trees.iter().find(|tree| tree.id == mutation.table);
            if let (Some(tree), Some(_)) = (tree, WriteKind::unsettled_in(mutation.row)) {
                warm_up(tree, mutation.key, self.context.stamps.clock.last_now());
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn maintain_indexes(
        &self,
        state: &CommitState,
        record: &mut Record,
        stamps: &mut CommitStamps,
    ) -> Result<()> {
        let times = [self.context.stamps.purge_time().min(stamps.now), stamps.now];
        let mut derived = WriteBatch::default();
        for id in record.tables() {
            if let Some((table, maintainer)) = state.tables.get(id).zip(state.maintainers.get(id)) {
                indexes::maintain(&table.tree, &**maintainer, record, times, &mut derived)?;
            }
        }
        let start = record.len();
        record.push_copies(derived.record.mutations())?;
        Ok(record.stamp(start, stamps.now, || stamps.fresh())?)
    }

    pub fn begin_txn(&self) -> Result<WriteTxn<'_>> {
        self.context.check_open()?;
        let no_txn = self.txn_lock.wait()?;
        let _paused = self.pause();
        self.context.check_writable()?;
        Ok(self.txn_lock.open(no_txn, &self.context, Box::new(|id| self.state.lock().tree(id))))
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
        Paused { pipeline: self, state: self.state.lock() }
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

/// Adds to `found` the tables whose rows must be read for their expiry. Returns whether there is anything
/// to do without the commit lock first: to read those of a new one, or to wait for a load.
fn find_inheriting(state: &CommitState, record: &Record, found: &mut Vec<Arc<LsmTree>>) -> bool {
    let known = found.len();
    for ActiveTable { tree, .. } in record.tables().iter().filter_map(|id| state.tables.get(id)) {
        let is_known = found.iter().any(|other| other.id == tree.id);
        if !is_known && may_inherit_expiry(record, tree) && record.is_unsettled_in(tree.id) {
            found.push(tree.clone());
        }
    }
    found.len() > known || found.iter().any(|tree| tree.ingest.is_pending())
}

impl Paused<'_> {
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

    /// Fails the open transaction, if it reads this table.
    pub fn invalidate_txn(&self, tree: &LsmTree) {
        self.pipeline.txn_lock.invalidate(tree);
    }

    pub fn set_maintainer(&mut self, tree: &LsmTree, maintainer: Option<Arc<dyn IndexMaintainer>>) {
        self.state.maintainers.remove(&tree.id);
        self.state.maintainers.extend(maintainer.map(|maintainer| (tree.id, maintainer)));
    }

    pub fn has_indexes(&self, tree: &LsmTree) -> bool {
        self.state.maintainers.contains_key(&tree.id)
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
