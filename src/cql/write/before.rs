//! The tables as a commit finds them. No other commit comes between this and its writes.

use crate::error::Result;
use crate::row::{Direction, KeyRange, LiveRow, RowKey};
use crate::schema::keys::EncodedKey;
use crate::sstable::Purpose;
use crate::stats::ReadStats;
use crate::table::Entry;
use crate::time::Millis;
use crate::tree::{Cursor, Moment};
use crate::wal::TableId;

pub(super) struct Before<'a> {
    /// The one row that the engine has read already.
    pub(super) at_hand: (TableId, &'a EncodedKey, Option<LiveRow<'a>>),
    pub(super) now: Millis,
}

impl Before<'_> {
    pub(super) fn read<T>(
        &self,
        entry: &Entry,
        key: &EncodedKey,
        mut read: impl FnMut(Option<LiveRow<'_>>) -> Result<T>,
    ) -> Result<T> {
        let (table, known, row) = self.at_hand;
        if (table == entry.tree.id || planted!(BatchReadsOtherTable))
            && known.bytes() == key.bytes()
        {
            return read(row);
        }
        let mut tally = ReadStats::default();
        let outcome =
            entry.tree.view.load().with_row((key.as_row_key(), self.now), &mut tally, read);
        entry.tree.reads.add(tally);
        outcome
    }

    /// What `read` makes of the first row in `range` that it takes.
    pub(super) fn first<T>(
        &self,
        entry: &Entry,
        range: &KeyRange,
        mut read: impl FnMut(RowKey<'_>, LiveRow<'_>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let moment = Moment::new(entry.tree.view.load_full(), self.now);
        let mut cursor = Cursor::new(&moment, range, Direction::Forward, Purpose::Write)?;
        let mut found = None;
        while found.is_none() && cursor.advance()? {
            found = read(cursor.key(), cursor.row()?)?;
        }
        entry.tree.reads.add(cursor.tally());
        Ok(found)
    }
}
