//! The way of a write: wait for room, take stamps, append to the log, apply to the memtables.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use smallvec::SmallVec;

use super::steps::{Assembly, Rules};
use super::throttle::Reason;
use super::turn::Holder;
use super::{Engine, Follower, Step, Task, Tree, Turn};
use crate::error::{Error, ErrorKind, Malformed, Result};
use crate::memtable::{Memtable, MemtableWriter};
use crate::row::{ColumnId, keeping_new_columns};
use crate::threading::{Instant, MutexGuard};
use crate::time::{Millis, Stamp};
use crate::vfs::FileNumber;
use crate::wal::{Durability, HEADER_BYTES, Mutation, Record, Segment, TableId};

/// The most that one commit may log.
pub(crate) const MAX_BATCH_BYTES: usize = 256 << 20;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Stamping {
    /// Each mutation wins over those before it.
    #[default]
    InOrder,
    /// All have one stamp, as in CQL.
    #[cfg_attr(not(feature = "cql"), allow(dead_code))]
    Shared,
}

/// Who syncs a commit of [`Durability::Sync`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syncer {
    Commit,
    /// By [`Engine::sync`], for many commits at once, before it acknowledges any.
    #[cfg_attr(not(feature = "server"), allow(dead_code))]
    Caller,
}

/// What a commit does about an open transaction.
pub(crate) enum Admission<'a, 'e> {
    Wait,
    /// It is that transaction's, and ends the turn.
    Own(&'a mut Option<Turn<'e>>),
    /// It fills an index, which no transaction reads, under a lock that one may be waiting for.
    Overtake,
}

pub(crate) struct Commit<'a, 's> {
    pub record: Record,
    pub steps: &'a mut [Step<'s>],
    pub stamping: Stamping,
    pub durability: Durability,
}

/// The generation that is being filled.
#[derive(Default)]
pub(super) struct Writer {
    pub tables: BTreeMap<TableId, (Arc<Tree>, Arc<Memtable>)>,
    pub followers: BTreeMap<TableId, Arc<dyn Follower>>,
    pub holder: Option<Holder>,
    pub memory: usize,
    pub segment: Option<Segment>,
    /// All of its segments, the current one too.
    pub segments: Vec<FileNumber>,
    pub spare_requested: bool,
    /// Nanoseconds of back-pressure that were too few to sleep for.
    pub delay_owed: f64,
}

/// Hands out a commit's stamps.
pub(super) struct Stamps {
    pub now: Millis,
    /// No stamp that the engine has given before lies above this.
    pub before_commit: Stamp,
    pub last: Stamp,
    pub shared: Option<Stamp>,
}

impl Stamps {
    #[inline]
    pub fn for_mutation(&mut self) -> Stamp {
        self.shared.unwrap_or_else(|| self.fresh())
    }

    #[inline]
    pub fn fresh(&mut self) -> Stamp {
        self.last = self.last.next();
        self.last
    }
}

impl Engine {
    pub fn commit(
        &self,
        commit: Commit<'_, '_>,
        admission: Admission<'_, '_>,
        syncer: Syncer,
    ) -> Result<()> {
        let Commit { mut record, steps, stamping, durability } = commit;
        steps.iter().for_each(|step| self.warm_up(step.tree, step.key));
        let mut settling = Vec::new();
        let (mut writer, mut stamps) = loop {
            let writer = self.admit(&admission)?;
            let stamps = self.next_stamps();
            if let Some(step) = steps.iter().find(|step| step.tree.arrival.floor().is_some())
                && !planted!(ConditionMissesLoad)
            {
                // A step must not miss a load over which its write would win.
                drop(writer);
                step.tree.arrival.wait();
            } else if record.traits().is_unsettled()
                && writer.has_more_to_settle(&record, &mut settling)
            {
                drop(writer);
                settling
                    .iter()
                    .filter(|tree| tree.arrival.floor().is_some())
                    .for_each(|tree| tree.arrival.wait());
                self.warm_up_expiries(&record, &settling)?;
            } else if self.needs_restamp(stamps.last, stamps.now) {
                drop(writer);
                self.restamp_if_needed()?;
            } else {
                break (writer, stamps);
            }
        };
        if let Admission::Own(Some(turn)) = &admission {
            turn.check_reads(&writer)?;
            if !planted!(TransactionCommitsLater) {
                stamps.now = turn.now();
            }
        }
        stamps.shared = (stamping == Stamping::Shared).then(|| stamps.fresh());
        let must_win = !steps.is_empty() || matches!(admission, Admission::Own(_));
        if !must_win && settling.is_empty() {
            record.stamp(HEADER_BYTES, stamps.now, || stamps.for_mutation())?;
        } else {
            let tree_of = |id| writer.tables.get(&id).map(|(tree, _)| tree.clone());
            let mut assembly = Assembly::default();
            assembly.extend(&record, steps, &mut stamps, &Rules { tree_of: &tree_of, must_win })?;
            let known_columns = record.known_columns;
            record = assembly.into_record();
            record.known_columns = known_columns;
        }
        while let Some(&(table, known)) =
            record.known_columns.iter().find(|puts| writer.is_outgrown(puts))
        {
            record = keep_new_columns(&record, table, known)?;
        }
        if !writer.followers.is_empty() {
            writer.follow(&mut record, &mut stamps, self.purge_time())?;
        }
        if record.len() > MAX_BATCH_BYTES {
            return Err(Error::too_large("a batch", record.len(), MAX_BATCH_BYTES));
        }
        if record.tables().iter().any(|table| !writer.tables.contains_key(table)) {
            return Err(Error::new(
                ErrorKind::NotFound,
                "a table that this commit writes to has been dropped",
            ));
        }

        let mut memory = 0;
        if !record.is_empty() {
            match () {
                #[cfg(planted)]
                () if planted!(HalfABatch) => {
                    self.append_by_table(&mut writer, &record, durability)?
                }
                () => self.append(&mut writer, &mut record, durability)?,
            }
            memory = writer.apply(&record)?;
            self.last_stamp.store(stamps.last.0, Release);
        }
        let filled = writer.memory;
        let pause = self.throttle.pause(&mut writer.delay_owed, memory, filled);
        let sequence = self.log.appended();
        drop(writer);
        if let Admission::Own(turn) = admission {
            *turn = None;
        }

        if durability == Durability::Sync && syncer == Syncer::Commit && !planted!(AckBeforeSync) {
            self.log.sync(sequence)?;
        }
        if let Some(pause) = pause.filter(|_| self.config.threads) {
            self.throttle.sleep(pause);
        }
        Ok(())
    }

    /// They may be handed out only under the commit lock.
    #[inline]
    pub(super) fn next_stamps(&self) -> Stamps {
        let (now, first) = self.clock.now_with_stamp();
        let last = first.max(Stamp(self.last_stamp.load(Acquire)));
        Stamps { now, before_commit: last, last, shared: None }
    }

    /// The commit lock, with room in memory for one more commit.
    #[inline]
    fn admit(&self, admission: &Admission<'_, '_>) -> Result<MutexGuard<'_, Writer>> {
        // Kept until the commit lock is had, or transactions could overtake this commit for ever.
        let mut _turn = None;
        loop {
            let mut writer = self.lock_sound_writer()?;
            if writer.holder.is_some() && matches!(admission, Admission::Wait) {
                drop(writer);
                _turn = Some(self.wait_for_turn()?);
                continue;
            }
            if writer.memory < self.config.sizes.generation_bytes {
                return Ok(writer);
            }
            if self.frozen.lock().is_empty() {
                self.freeze(&mut writer);
                self.signals.wake(Task::Flush);
                return Ok(writer);
            }
            // Waits for the flush under way, or tries the one that failed and reports why it does.
            drop(writer);
            let start = Instant::now();
            self.flush_frozen()?;
            // Stalls reach the manifest, whose bytes a seed must replay.
            if self.config.threads {
                self.throttle.count_stall(Reason::Flush, start.elapsed());
            }
        }
    }
}

impl Writer {
    #[inline]
    fn is_outgrown(&self, &(table, known): &(TableId, ColumnId)) -> bool {
        self.tables.get(&table).is_some_and(|(tree, _)| tree.has_column_after(known))
    }

    /// Adds to `settling` the tables whose rows must be read for their expiry. Returns whether there is
    /// anything to do without the commit lock first: to read those of a new one, or to wait for a load.
    fn has_more_to_settle(&self, record: &Record, settling: &mut Vec<Arc<Tree>>) -> bool {
        let known = settling.len();
        for (tree, _) in record.tables().iter().filter_map(|id| self.tables.get(id)) {
            if tree.settles_expiries_of(record)
                && !settling.iter().any(|other| other.id == tree.id)
                && record.is_unsettled_in(tree.id)
            {
                settling.push(tree.clone());
            }
        }
        settling.len() > known || settling.iter().any(|tree| tree.arrival.floor().is_some())
    }

    /// Returns the memory taken. All memtables are locked first, so no reader sees half a batch.
    #[inline]
    fn apply(&mut self, record: &Record) -> Result<usize, Malformed> {
        let mut memtables: SmallVec<[MemtableWriter<'_>; 2]> = SmallVec::new();
        for table in record.tables() {
            let (tree, memtable) = self.tables.get(table).ok_or(Malformed)?;
            let memtable = memtable.write();
            memtable.tell(&tree.whereabouts);
            memtables.push(memtable);
        }
        let (mut memory, mut header_bytes) = (0, HEADER_BYTES);
        let mut mutations = record.mutations();
        while let Some(mutation) = mutations.next()? {
            let position = record.tables().binary_search(&mutation.table).map_err(|_| Malformed)?;
            memory += apply_mutation(
                &mut memtables[position],
                &mutation,
                std::mem::take(&mut header_bytes),
            )?;
        }
        drop(memtables);
        self.memory += memory;
        Ok(memory)
    }
}

/// The table has gained columns since its puts were staged, and they must not erase what they could not know.
#[cold]
fn keep_new_columns(record: &Record, table: TableId, known: ColumnId) -> Result<Record> {
    let mut kept = Record::default();
    kept.known_columns
        .extend(record.known_columns.iter().copied().filter(|&(other, _)| other != table));
    let mut mutations = record.mutations();
    while let Some(mutation) = mutations.next()? {
        let is_row = mutation.table == table && mutation.span_end.is_none();
        match is_row.then(|| keeping_new_columns(mutation.row, known)).transpose()?.flatten() {
            Some(row) => kept.push_with_row(&mutation, &row),
            None => kept.push_copy(&mutation),
        }
    }
    Ok(kept)
}

/// A record's first mutation also answers for the record's header.
#[inline]
pub(super) fn apply_mutation(
    memtable: &mut MemtableWriter<'_>,
    mutation: &Mutation<'_>,
    header_bytes: usize,
) -> Result<usize, Malformed> {
    memtable.count_written(mutation.user_bytes, (header_bytes + mutation.encoded.len()) as u64);
    memtable.insert(mutation.key, mutation.span_end, mutation.row)
}
