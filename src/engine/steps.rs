//! Writes that depend on what is there: counters, conditions, and edits that expire with their row.
//!
//! They read under the commit lock, so no write of any kind can come between the read and theirs.
//! A read just before, outside the lock, keeps the disk out of that.
//!
//! A counter or a condition must also win over what it has read, or it would report success and change nothing. Where a
//! caller has given a row a timestamp in the future, the write is therefore stamped just above that.

use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::SmallVec;

use super::commit::{Stamps, apply_mutation};
use super::{Engine, Tree};
use crate::error::Result;
use crate::memtable::Memtable;
use crate::row::{
    Direction, Effect, LiveRow, RowKey, StoredRow, stamp_fresh_row, with_callers_stamp,
};
use crate::sstable::Purpose;
use crate::stats::ReadStats;
use crate::time::{Millis, Stamp};
use crate::tree::{Cursor, Moment, View};
use crate::wal::{HEADER_BYTES, Mutation, Record, TableId};

/// Is given a row as the commit has left it so far, and the commit's time. It may read more, and add
/// mutations or refuse the commit.
type Decide<'a> = &'a mut dyn FnMut(Option<LiveRow<'_>>, Millis, &mut Record) -> Result<()>;

type TreeOf<'a> = &'a dyn Fn(TableId) -> Option<Arc<Tree>>;

pub(crate) struct Step<'a> {
    /// How long the commit's record was when this step was added.
    pub position: usize,
    pub tree: &'a Tree,
    pub key: RowKey<'a>,
    pub decide: Decide<'a>,
}

impl Engine {
    #[inline]
    pub(super) fn warm_up(&self, tree: &Tree, key: RowKey<'_>) {
        let view = tree.view.load();
        if !view.runs.is_empty() {
            view.look_up(key, Purpose::Query).warm_up(self.clock.last_now());
        }
    }

    /// Reads the rows of `trees` whose expiry the record depends on.
    pub(super) fn warm_up_expiries(&self, record: &Record, trees: &[Arc<Tree>]) -> Result<()> {
        let mut mutations = record.mutations();
        while let Some(mutation) = mutations.next()? {
            let tree = trees.iter().find(|tree| tree.id == mutation.table);
            if let (Some(tree), Some(_)) = (tree, Effect::unsettled_in(mutation.row)) {
                self.warm_up(tree, mutation.key);
            }
        }
        Ok(())
    }
}

impl Tree {
    /// Where nothing expires, edits need not read their rows.
    #[inline]
    pub(super) fn settles_expiries_of(&self, record: &Record) -> bool {
        let traits = record.traits();
        traits.is_unsettled()
            && (traits.expires() || self.arrival.may_expire() || self.view.load().may_expire())
    }
}

/// How the mutations of a commit are stamped.
pub(super) struct Rules<'a> {
    pub tree_of: TreeOf<'a>,
    /// Whether they must win over all that their rows hold.
    pub must_win: bool,
}

/// A commit's record as it takes shape: stamped, and with what the steps write in their places.
#[derive(Default)]
pub(super) struct Assembly {
    record: Record,
    pending: Pending,
}

impl Assembly {
    /// Adds the mutations of `plain` and of its steps, or after an error none.
    pub fn extend(
        &mut self,
        plain: &Record,
        steps: &mut [Step<'_>],
        stamps: &mut Stamps,
        rules: &Rules<'_>,
    ) -> Result<()> {
        let len = self.record.len();
        self.run_steps(plain, steps, stamps, rules).inspect_err(|_| {
            if !planted!(RefusedBatchStillRead) {
                self.record.truncate(len);
            }
            self.pending.memtables.retain(|_, (_, shown)| *shown <= len);
        })
    }

    pub fn view_of(&mut self, tree: &Tree) -> Result<Arc<View>> {
        self.pending.view_of(tree, &self.record)
    }

    pub fn into_record(self) -> Record {
        self.record
    }

    fn run_steps(
        &mut self,
        plain: &Record,
        steps: &mut [Step<'_>],
        stamps: &mut Stamps,
        rules: &Rules<'_>,
    ) -> Result<()> {
        let mut copied = HEADER_BYTES;
        let mut start = self.record.len();
        for step in steps {
            self.record.push_copies(plain.mutations_in(copied..step.position))?;
            copied = step.position;
            start = self.stamp_from(start, stamps, rules)?;
            let view = self.view_of(step.tree)?;
            decide(step, &view, stamps.now, &mut self.record)?;
            start = self.stamp_from(start, stamps, rules)?;
        }
        self.record.push_copies(plain.mutations_in(copied..plain.len()))?;
        self.stamp_from(start, stamps, rules).map(drop)
    }

    /// Stamps the mutations from offset `start` on, and returns the record's new length.
    fn stamp_from(
        &mut self,
        start: usize,
        stamps: &mut Stamps,
        rules: &Rules<'_>,
    ) -> Result<usize> {
        if start == self.record.len() {
            return Ok(start);
        }
        let mut settles = false;
        let mut has_later_stamps = rules.must_win && self.record.traits().has_callers_stamp();
        for tree in self.record.tables().iter().filter_map(|&id| (rules.tree_of)(id)) {
            settles |= tree.settles_expiries_of(&self.record);
            has_later_stamps |= rules.must_win && tree.view.load().newest() > stamps.before_commit;
        }
        match settles || has_later_stamps {
            true => self.stamp_after_reading(
                start,
                stamps,
                &Rules { must_win: has_later_stamps, ..*rules },
            )?,
            false => self.record.stamp(start, stamps.now, || stamps.for_mutation())?,
        }
        Ok(self.record.len())
    }

    fn stamp_after_reading(
        &mut self,
        start: usize,
        stamps: &mut Stamps,
        rules: &Rules<'_>,
    ) -> Result<()> {
        let mut unstamped = Record::default();
        unstamped.push_copies(self.record.mutations_in(start..self.record.len()))?;
        self.record.truncate(start);
        let mut mutations = unstamped.mutations();
        let mutations = std::iter::from_fn(|| mutations.next().transpose());
        let mutations = mutations.collect::<Result<SmallVec<[_; 1]>, _>>()?;
        // Mutations that share a stamp must go on sharing one.
        let together = if stamps.shared.is_some() { usize::MAX } else { 1 };
        for group in mutations.chunks(together) {
            let mut rival = Stamp::MIN;
            for mutation in group.iter().filter(|_| rules.must_win) {
                let Some(tree) = (rules.tree_of)(mutation.table) else { continue };
                rival = rival.max(newest_under(mutation, self.view_of(&tree)?, stamps.now)?);
            }
            for mutation in group {
                let mut row = match StoredRow::parse(mutation.row)?.written() {
                    // A put's tombstone lies one tick below its cells, and must pass the rival too.
                    None if rival > stamps.last && !planted!(ConditionLosesToTimestamp) => {
                        with_callers_stamp(mutation.row, rival.next().next())
                    }
                    _ => mutation.row.to_vec(),
                };
                stamp_fresh_row(&mut row, stamps.for_mutation(), stamps.now);
                if let Some(effect) = Effect::unsettled_in(mutation.row)
                    && let Some(tree) = (rules.tree_of)(mutation.table)
                {
                    let view = self.view_of(&tree)?;
                    let old = view.look_up(mutation.key, Purpose::Write);
                    let settle = |old: LiveRow<'_>, _| effect.settle(&row, old);
                    let settled = old.get((&[], stamps.now), &mut ReadStats::default(), settle)?;
                    row = settled.transpose()?.flatten().unwrap_or(row);
                }
                self.record.push_with_row(mutation, &row);
            }
        }
        Ok(())
    }
}

fn decide(step: &mut Step<'_>, view: &View, now: Millis, record: &mut Record) -> Result<()> {
    let mut tally = ReadStats { reads: 1, ..ReadStats::default() };
    let decided = view.look_up(step.key, Purpose::Write).get(
        (&[], now),
        &mut tally,
        |row, value_bytes| ((step.decide)(Some(row), now, record), value_bytes),
    )?;
    let (outcome, value_bytes) = decided.unwrap_or_else(|| ((step.decide)(None, now, record), 0));
    tally.bytes_returned = value_bytes as u64;
    step.tree.reads.add(tally);
    outcome
}

/// The highest stamp in the row that a mutation writes, or in the live rows that it deletes.
fn newest_under(mutation: &Mutation<'_>, view: Arc<View>, now: Millis) -> Result<Stamp> {
    let Some(range) = mutation.span() else {
        return view.look_up(mutation.key, Purpose::Write).newest_stamp();
    };
    let moment = Moment::new(view, now);
    let mut cursor = Cursor::new(&moment, &range, Direction::Forward, Purpose::Write)?;
    let mut newest = Stamp::MIN;
    while cursor.advance()? {
        newest = newest.max(cursor.row()?.row.stamp());
    }
    Ok(newest)
}

/// The commit's own mutations so far, in memtables that nobody else sees. Only a table that is read
/// gets one.
#[derive(Default)]
pub(super) struct Pending {
    /// With how much of the record each has been shown.
    memtables: BTreeMap<TableId, (Arc<Memtable>, usize)>,
}

impl Pending {
    pub fn view_of(&mut self, tree: &Tree, record: &Record) -> Result<Arc<View>> {
        let mut view = tree.view.load_full();
        if !record.tables().contains(&tree.id) {
            return Ok(view);
        }
        let (own, shown) =
            self.memtables.entry(tree.id).or_insert_with(|| (Arc::default(), HEADER_BYTES));
        let mut mutations =
            record.mutations_in(std::mem::replace(shown, record.len())..record.len());
        while let Some(mutation) = mutations.next()? {
            if mutation.table == tree.id {
                apply_mutation(&mut own.write(), &mutation, 0)?;
            }
        }
        Arc::make_mut(&mut view).memtables.insert(0, own.clone());
        Ok(view)
    }
}
