//! Gives what was written under a clock that was ahead stamps from just before the present.
//!
//! The merge must take every file of the table that has such stamps. It then leaves just the winners
//! among them, whose order no longer matters, except that each cell must stay above the tombstones that
//! it has survived. So all cells get one stamp, and the tombstones the two below it.

use crate::row::{Deletion, MergedRow, RangeTombstone, State, StoredRow};
use crate::storage::sstable::FileInfo;
use crate::time::{Millis, Stamp};

/// What a restamp does to times to live.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expiries {
    /// It may be the clock of the present that is wrong, and a cell must not die early on a guess.
    Kept,
    /// Those that were counted from a time in the future begin anew.
    Restarted,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Restamp {
    pub present: Stamp,
    /// The engine's highest. A stamp above it is in the future because a caller meant it to be.
    pub last: Stamp,
    pub expiries: Expiries,
}

/// A client takes its timestamp before its write arrives, and that write must still win.
const BACKDATING_MICROS: i64 = 1_000_000;
const BELOW_CELLS: i64 = 1;
const BELOW_ROW_TOMBSTONES: i64 = 2;

impl Restamp {
    /// Whether the merge must take this file.
    pub fn concerns(&self, file: &FileInfo) -> bool {
        file.newest.0 >= self.target().0 - BELOW_ROW_TOMBSTONES
            || self.expiries == Expiries::Restarted && file.may_expire
    }

    pub(super) fn apply_to_row(&self, stored: StoredRow<'_>, row: &mut MergedRow<'_>) {
        let now = self.present.millis();
        // Where cells differ, `written` tells only of the row's tombstone.
        let written = stored.written().filter(|_| stored.uniform_expiry().is_some());
        for cell in &mut row.cells {
            let own_time = (!cell.stamp.has_top_tick()).then(|| cell.stamp.millis());
            let start = written.or(own_time).filter(|&start| now < start && start < cell.end);
            match (cell.state, start) {
                (State::Deleted, _) => cell.end = cell.end.min(now),
                (_, Some(start))
                    if self.expiries == Expiries::Restarted && cell.end != Millis::NEVER =>
                {
                    cell.end.0 -= start.0 - now.0;
                }
                _ => {}
            }
            let hides_elements = cell.state == State::Deleted && cell.slot.path.is_none();
            if hides_elements || cell.stamp >= self.present {
                cell.stamp = self.lower(cell.stamp, if hides_elements { BELOW_CELLS } else { 0 });
            }
        }
        row.deletion.iter_mut().for_each(|deletion| self.apply_to(deletion, BELOW_CELLS));
        row.drop_hidden_cells();
    }

    pub(super) fn apply_to_range_tombstone(&self, tombstone: &mut RangeTombstone) {
        self.apply_to(&mut tombstone.deletion, BELOW_ROW_TOMBSTONES);
    }

    fn apply_to(&self, deletion: &mut Deletion, below: i64) {
        deletion.stamp = self.lower(deletion.stamp, below);
        deletion.at = deletion.at.min(self.present.millis());
    }

    fn target(&self) -> Stamp {
        Stamp::first_of(self.present.millis().0 * 1000 - BACKDATING_MICROS)
    }

    fn lower(&self, stamp: Stamp, below: i64) -> Stamp {
        if stamp <= self.last { stamp.min(Stamp(self.target().0 - below)) } else { stamp }
    }
}
