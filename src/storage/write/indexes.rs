//! Finds what a commit's writes mean for other tables: the upkeep of indexes and views.
//!
//! It happens while the table is reserved, and after stamping, so it sees which of two writes has won.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::conditional::Overlay;
use crate::error::Result;
use crate::row::{KeyHash, LiveRow, RowKey, Selection, StoredRow};
use crate::stats::ReadStats;
use crate::storage::batch::WriteBatch;
use crate::storage::lsm_tree::LsmTree;
use crate::storage::read::{ReadState, Select};
use crate::storage::sstable::Purpose;
use crate::storage::wal::Record;
use crate::time::{Millis, Stamp};

/// Is shown each row of a table that a commit may change.
pub(crate) trait IndexMaintainer: Send + Sync {
    /// Adds the writes that follow from a row's state before the commit and after it. Their times to live
    /// count from `now`, the commit's time.
    fn maintain(
        &self,
        key: RowKey<'_>,
        states: [Option<LiveRow<'_>>; 2],
        now: Millis,
        out: &mut WriteBatch,
    ) -> Result<()>;

    /// Selects the cells that it needs of a wide row, beside those that a commit names.
    fn select(&self, selection: &mut Selection);

    /// As [`maintain`](Self::maintain), for states that have only those cells. Returns false if it needs the whole rows.
    fn maintain_cells(
        &self,
        key: RowKey<'_>,
        states: [Option<LiveRow<'_>>; 2],
        now: Millis,
        out: &mut WriteBatch,
    ) -> Result<bool>;
}

/// Shows a maintainer the rows of its table.
pub(crate) struct Upkeep<'a> {
    maintainer: &'a dyn IndexMaintainer,
    /// It is as of the purge time. A cell that has expired only by a leap of the clock may come back, and its entries
    /// must be right then.
    before: ReadState,
    now: Millis,
    stats: ReadStats,
}

impl<'a> Upkeep<'a> {
    pub fn new(
        tree: &LsmTree,
        maintainer: &'a dyn IndexMaintainer,
        purge_time: Millis,
        now: Millis,
    ) -> Self {
        let before = tree.read_state_at(purge_time.min(now));
        Self { maintainer, before, now, stats: ReadStats::default() }
    }

    /// Adds to `out` what the record's writes to `tree` mean, and calls `drain` after each row.
    pub fn follow_record(
        &mut self,
        tree: &LsmTree,
        record: &Record,
        out: &mut WriteBatch,
        mut drain: impl FnMut(&mut WriteBatch) -> Result<()>,
    ) -> Result<()> {
        let mut overlay = Overlay::default();
        let written = overlay.memtable_of(tree.id, record)?;
        let writes_to = |key: RowKey<'_>| written.get(key, KeyHash::of(key.partition()), None);
        let mut seen = BTreeSet::new();
        let mut mutations = record.mutations();
        while let Some(mutation) = mutations.next()? {
            let key = mutation.key;
            match mutation.range() {
                _ if mutation.table != tree.id => {}
                Some(_) if planted!(RangeDeleteNotIndexed) => {}
                Some(range) => {
                    self.before.find_map(&range, |key, old| {
                        // A row that is also written gets its turn by that write.
                        if let (None, stamp) = writes_to(key) {
                            let new =
                                LiveRow { deleted_through: stamp.max(old.deleted_through), ..old };
                            self.maintainer.maintain(key, [Some(old), Some(new)], self.now, out)?;
                        }
                        drain(out).map(|()| None::<()>)
                    })?;
                }
                None if planted!(StaticRowNotIndexed) && key.is_static() => {}
                None if seen.insert(key.bytes) => {
                    let (versions, deleted_through) = writes_to(key);
                    let versions = versions.into_iter().flatten().map(|entry| entry.row);
                    self.follow_row(
                        key,
                        &SmallVec::<[_; 2]>::from_iter(versions),
                        deleted_through,
                        out,
                    )?;
                    drain(out)?;
                }
                None => {}
            }
        }
        Ok(())
    }

    /// Adds to `out` what it means that a row gets these versions, and a range tombstone of this stamp.
    pub fn follow_row(
        &mut self,
        key: RowKey<'_>,
        versions: &[&[u8]],
        deleted_through: Stamp,
        out: &mut WriteBatch,
    ) -> Result<()> {
        let rows = || versions.iter().filter_map(|version| StoredRow::parse(version).ok());
        let maintainer = self.maintainer;
        let named = |selection: &mut Selection| {
            maintainer.select(selection);
            rows().for_each(|row| _ = selection.add_slots_of(row));
        };
        let deletes = deleted_through > Stamp::MIN || rows().any(|row| row.deletion().is_some());
        let Self { before, now, stats, .. } = self;
        let start = out.savepoint();
        for select in [(!deletes).then_some(&named as Select<'_>), None] {
            stats.reads += 1;
            let lookup = before.version.look_up(key, Purpose::Query).selecting(select);
            let is_done = lookup.get_stored(before.now, stats, |old, is_cut| {
                old.with_versions(versions.iter().copied(), deleted_through, |new| {
                    let states = [Some(old), Some(new)];
                    match is_cut {
                        true => maintainer.maintain_cells(key, states, *now, out),
                        false => maintainer.maintain(key, states, *now, out).map(|()| true),
                    }
                })
            })???;
            if is_done {
                break;
            }
            out.roll_back(start);
        }
        Ok(())
    }
}

impl Drop for Upkeep<'_> {
    fn drop(&mut self) {
        self.before.version.reads.add(self.stats);
    }
}
