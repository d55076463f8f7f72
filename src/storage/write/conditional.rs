//! Writes that depend on what is there: counters, conditions, and edits that expire with their row.
//!
//! They read while their tables are reserved, so no write of any kind can come between the read and theirs.
//! A read just before keeps the disk out of that.
//!
//! A counter or a condition must also win over what it has read, or it would report success and change nothing.
//! Where a caller has given a row a timestamp in the future, the write is therefore stamped just above that.

use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::error::Result;
use crate::row::{LiveRow, RowKey, Selection, StoredRow, WriteKind, stamp_row, with_callers_stamp};
use crate::stats::ReadStats;
use crate::storage::batch::{Savepoint, WriteBatch};
use crate::storage::context::CommitStamps;
use crate::storage::lsm_tree::LsmTree;
use crate::storage::memtable::Memtable;
use crate::storage::read::{ReadState, Select};
use crate::storage::sstable::Purpose;
use crate::storage::wal::{HEADER_BYTES, Mutation, Record, TableId};
use crate::time::{Millis, Stamp};

/// Is given a row as the commit has left it so far, and the commit's time. It may add writes or refuse the commit.
type Decide<'a> = &'a mut dyn FnMut(Option<LiveRow<'_>>, Millis, &mut WriteBatch) -> Result<()>;

/// The tables that a commit or a transaction writes to.
pub(super) trait Tables {
    /// `None` if it has been dropped.
    fn tree(&self, id: TableId) -> Option<Arc<LsmTree>>;
    /// What its writes come on top of.
    fn state(&self, tree: &LsmTree, now: Millis) -> Result<ReadState>;
}

impl Tables for &[Arc<LsmTree>] {
    fn tree(&self, id: TableId) -> Option<Arc<LsmTree>> {
        self.binary_search_by_key(&id, |tree| tree.id).ok().map(|place| self[place].clone())
    }

    fn state(&self, tree: &LsmTree, now: Millis) -> Result<ReadState> {
        Ok(tree.read_state_at(now))
    }
}

/// A read-modify-write of one row.
pub(crate) struct ConditionalWrite<'a> {
    /// Where it comes among the writes of its batch.
    pub at: Savepoint,
    pub tree: &'a LsmTree,
    pub key: RowKey<'a>,
    /// The cells that `decide` needs, unless it needs all.
    pub select: Option<Select<'a>>,
    /// The other tables that `decide` reads.
    pub also_reads: &'a [&'a LsmTree],
    pub decide: Decide<'a>,
}

impl ConditionalWrite<'_> {
    pub(in crate::storage) fn trees(&self) -> impl Iterator<Item = &LsmTree> {
        self.also_reads.iter().copied().chain([self.tree])
    }
}

/// Brings a row's blocks into memory, for a read while its table is reserved.
pub(super) fn warm_up(tree: &LsmTree, key: RowKey<'_>, select: Option<Select<'_>>, now: Millis) {
    let version = tree.version.load();
    if !version.runs.is_empty() {
        version.look_up(key, Purpose::Query).selecting(select).warm_up(now);
    }
}

/// Selects the cells that a write names. One that is malformed fails its commit later.
pub(super) fn cells_of(row: &[u8]) -> impl Fn(&mut Selection) {
    move |selection| _ = StoredRow::parse(row).and_then(|row| selection.add_slots_of(row))
}

/// Whether the record has edits that take their expiry from their rows. Where nothing expires, they need not read those.
#[inline]
pub(super) fn may_inherit_expiry(record: &Record, tree: &LsmTree) -> bool {
    let traits = record.traits();
    traits.is_unsettled()
        && (traits.expires() || tree.ingest.may_expire() || tree.version.load().may_expire())
}

/// How the mutations of a commit are stamped.
pub(super) struct Stamper<'a> {
    pub stamps: &'a mut CommitStamps,
    pub tables: &'a dyn Tables,
    /// Whether they must win over all that their rows hold.
    pub must_win: bool,
}

/// A batch that is stamped as it grows, and that reads can see before it is committed.
#[derive(Default)]
pub(super) struct IndexedBatch {
    batch: WriteBatch,
    overlay: Overlay,
}

impl IndexedBatch {
    /// Adds the mutations of `plain` and of its conditional writes, or after an error none.
    pub fn extend(
        &mut self,
        plain: &Record,
        conditionals: &mut [ConditionalWrite<'_>],
        stamper: &mut Stamper<'_>,
    ) -> Result<()> {
        let start = self.batch.savepoint();
        let mut add_all = || {
            let now = stamper.stamps.now;
            let mut copied = HEADER_BYTES;
            let mut stamped = self.batch.record.len();
            for ConditionalWrite { at, tree, key, select, decide, .. } in &mut *conditionals {
                self.batch.record.push_copies(plain.mutations_in(copied..at.0))?;
                copied = at.0;
                stamped = self.stamp_from(stamped, stamper)?;
                self.state_of(stamper.tables.state(tree, now)?, tree.id)?.read_for_write(
                    *key,
                    *select,
                    |row| decide(row, now, &mut self.batch),
                )?;
                stamped = self.stamp_from(stamped, stamper)?;
            }
            self.batch.record.push_copies(plain.mutations_in(copied..plain.len()))?;
            self.stamp_from(stamped, stamper).map(drop)
        };
        add_all().inspect_err(|_| {
            if !planted!(RefusedBatchStillRead) {
                self.batch.roll_back(start);
            }
            self.overlay.0.retain(|_, (_, applied)| *applied <= start.0);
        })
    }

    pub fn into_record(self) -> Record {
        self.batch.record
    }

    /// A table as it will be once this batch is committed on top of `state`.
    pub fn state_of(&mut self, state: ReadState, table: TableId) -> Result<ReadState> {
        if !self.batch.record.tables().contains(&table) {
            return Ok(state);
        }
        Ok(state.under(self.overlay.memtable_of(table, &self.batch.record)?.clone()))
    }

    /// Stamps the mutations from offset `start` on, and returns the record's new length.
    fn stamp_from(&mut self, start: usize, stamper: &mut Stamper<'_>) -> Result<usize> {
        let Stamper { stamps, tables, must_win } = stamper;
        let record = &mut self.batch.record;
        if start == record.len() {
            return Ok(start);
        }
        let mut inherits = false;
        let mut has_later_stamps = *must_win && record.traits().has_callers_stamp();
        for tree in record.tables().iter().filter_map(|&id| tables.tree(id)) {
            inherits |= may_inherit_expiry(record, &tree);
            has_later_stamps |= *must_win && tree.version.load().newest() > stamps.before_commit;
        }
        if inherits || has_later_stamps {
            let stamper = Stamper { stamps, tables: *tables, must_win: has_later_stamps };
            self.stamp_after_reading(start, stamper)?;
        } else {
            record.stamp(start, stamps.now, || stamps.for_mutation())?;
        }
        Ok(self.batch.record.len())
    }

    fn stamp_after_reading(&mut self, start: usize, stamper: Stamper<'_>) -> Result<()> {
        let Stamper { stamps, tables, must_win } = stamper;
        let mut unstamped = Record::default();
        unstamped.push_copies(self.batch.record.mutations_in(start..self.batch.record.len()))?;
        self.batch.record.truncate(start);
        let mut mutations = unstamped.mutations();
        let mutations = std::iter::from_fn(|| mutations.next().transpose());
        let mutations = mutations.collect::<Result<SmallVec<[_; 1]>, _>>()?;
        // Mutations that share a stamp must go on sharing one.
        let together = if stamps.shared.is_some() { usize::MAX } else { 1 };
        for group in mutations.chunks(together) {
            let mut newest_stored = Stamp::MIN;
            for mutation in group.iter().filter(|_| must_win) {
                let Some(tree) = tables.tree(mutation.table) else { continue };
                let state = self.state_of(tree.read_state_at(stamps.now), tree.id)?;
                newest_stored = newest_stored.max(newest_under(mutation, &state)?);
            }
            for mutation in group {
                let mut row = match StoredRow::parse(mutation.row)?.written() {
                    // A put's tombstone lies one tick below its cells, and must pass what is stored too.
                    None if newest_stored > stamps.last && !planted!(ConditionLosesToTimestamp) => {
                        with_callers_stamp(mutation.row, newest_stored.next().next())
                    }
                    _ => mutation.row.to_vec(),
                };
                stamp_row(&mut row, stamps.for_mutation(), stamps.now);
                if let Some(kind) = WriteKind::unsettled_in(mutation.row)
                    && let Some(tree) = tables.tree(mutation.table)
                {
                    let state = self.state_of(tables.state(&tree, stamps.now)?, tree.id)?;
                    let named = cells_of(mutation.row);
                    let select = (kind != WriteKind::PartialPut).then_some(&named as Select<'_>);
                    let old = state.version.look_up(mutation.key, Purpose::Query).selecting(select);
                    let stats = &mut ReadStats::default();
                    let settled = old.get(&state.snapshots, stamps.now, stats, |old, _| {
                        kind.settle(&row, old)
                    })?;
                    row = settled.transpose()?.flatten().unwrap_or(row);
                }
                self.batch.record.push_with_row(mutation, &row);
            }
        }
        Ok(())
    }
}

/// The highest stamp in the row that a mutation writes, or in the live rows that it deletes.
fn newest_under(mutation: &Mutation<'_>, state: &ReadState) -> Result<Stamp> {
    let Some(range) = mutation.range() else {
        return state.version.look_up(mutation.key, Purpose::Query).newest_stamp();
    };
    let mut newest = Stamp::MIN;
    state.find_map(&range, |_, row| {
        newest = newest.max(row.row.stamp());
        Ok(None::<()>)
    })?;
    Ok(newest)
}

/// A commit's own mutations, in memtables that nobody else sees. Only a table that is read gets one, and
/// with it the length of the record that has been applied to it.
#[derive(Default)]
pub(crate) struct Overlay(BTreeMap<TableId, (Arc<Memtable>, usize)>);

impl Overlay {
    /// What `record` writes to a table.
    pub fn memtable_of(&mut self, table: TableId, record: &Record) -> Result<&Arc<Memtable>> {
        let (own, applied) = self.0.entry(table).or_insert_with(|| (Arc::default(), HEADER_BYTES));
        let mut mutations =
            record.mutations_in(std::mem::replace(applied, record.len())..record.len());
        let mut writer = own.write();
        while let Some(mutation) = mutations.next()? {
            if mutation.table == table {
                writer.apply(&mutation, 0)?;
            }
        }
        drop(writer);
        Ok(own)
    }
}
