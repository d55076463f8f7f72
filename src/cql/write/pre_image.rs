//! The tables as a commit finds them. No other commit comes between this and its writes.

use crate::error::Result;
use crate::row::{KeyRange, LiveRow, RowKey};
use crate::schema::keys::EncodedKey;
use crate::storage::{Select, TableId};
use crate::table::Entry;
use crate::time::Millis;

pub(super) struct PreImage<'a> {
    /// The one row that the engine has read already.
    pub(super) at_hand: (TableId, &'a EncodedKey, Option<LiveRow<'a>>),
    /// The cells that the commit needs of any row.
    pub(super) select: Select<'a>,
    pub(super) now: Millis,
}

impl PreImage<'_> {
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
        entry.tree.read_state_at(self.now).read_for_write(key.as_row_key(), Some(self.select), read)
    }

    /// What `read` makes of the first row in `range` that it takes.
    pub(super) fn first<T>(
        &self,
        entry: &Entry,
        range: &KeyRange,
        read: impl FnMut(RowKey<'_>, LiveRow<'_>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        entry.tree.read_state_at(self.now).find_map(range, read)
    }
}
