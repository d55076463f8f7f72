//! What becomes of a dropped column's cells.
//!
//! They are purged from the files, and a column that is added again gets a new id, so none shows again. Only
//! a drop with a timestamp keeps the later cells, and then the column comes back with its old id.

use serde::{Deserialize, Serialize};

use super::{Column, DYNAMIC, Schema};
use crate::error::Result;
use crate::row::{ColumnId, DroppedColumn, LiveRow, RowBuilder, Selection};
use crate::time::Stamp;

/// When a column was dropped. A write to its name with a timestamp up to then has no effect, as in Cassandra.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct DropTime {
    pub stamp: Stamp,
    pub keeps_later_cells: bool,
}

impl Schema {
    #[cfg(feature = "cql")]
    pub(crate) fn drop_column(&mut self, column: Column, mut time: DropTime) {
        self.columns.retain(|other| other.id != column.id);
        self.index_columns();
        let earlier = self.drop_times.get(&column.name);
        time.stamp = earlier.map_or(time.stamp, |earlier| earlier.stamp.max(time.stamp));
        self.drop_times.insert(column.name.clone(), time);
        self.dropped.retain(|older| older.name != column.name);
        self.dropped.push(column);
    }

    /// Tells a read of some cells which others keep no row in existence.
    pub(crate) fn exclude_dropped(&self, selection: &mut Selection) {
        if !self.dropped.is_empty() {
            let ids = (DYNAMIC.0 + 1..=self.last_column.0).map(ColumnId);
            selection.dropped.extend(ids.filter(|&id| !self.knows(id)));
        }
    }

    /// The dropped column of this name, if it has cells that come back with it.
    pub(crate) fn dropped_with_later_cells(&self, name: &str) -> Option<(&Column, Stamp)> {
        let time = self.drop_times.get(name).filter(|time| time.keeps_later_cells)?;
        Some((self.dropped.iter().find(|column| column.name == name)?, time.stamp))
    }

    /// Gives the column that was just added the id that it had before, and with it its later cells. The
    /// others must have been purged.
    #[cfg(feature = "cql")]
    pub(crate) fn restore_id(&mut self, id: ColumnId) {
        self.columns.last_mut().into_iter().for_each(|column| column.id = id);
        self.columns.sort_by_key(|column| column.id);
        self.index_columns();
    }

    /// What the table's files must lose. An index or a view has no cells of its own.
    pub(crate) fn cells_to_purge(&self) -> impl Iterator<Item = DroppedColumn> {
        let ids = (DYNAMIC.0 + 1..=self.last_column.0).map(ColumnId);
        let kept = |id| {
            let name = &self.dropped.iter().find(|column| column.id == id)?.name;
            Some(self.dropped_with_later_cells(name)?.1)
        };
        ids.take_while(|_| !self.dropped.is_empty() && self.derivation.is_none())
            .filter(|&id| !self.knows(id))
            .map(move |column| DroppedColumn { column, up_to: kept(column).unwrap_or(Stamp::MAX) })
    }

    /// `row`, unless only cells of dropped columns are left of it. Those are there until they are purged.
    #[inline]
    pub(crate) fn existing<'a>(&self, row: Option<LiveRow<'a>>) -> Result<Option<LiveRow<'a>>> {
        match row {
            Some(row) if !self.dropped.is_empty() && !self.knows_a_cell_of(row)? => Ok(None),
            other => Ok(other),
        }
    }

    #[inline(never)]
    fn knows_a_cell_of(&self, row: LiveRow<'_>) -> Result<bool> {
        let mut cells = row.cells();
        while let Some(cell) = cells.next()? {
            if self.knows(cell.slot.column) || planted!(DroppedCellsKeepRow) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Leaves out of a write with a caller's `stamp` the columns that have been dropped since.
    #[inline]
    pub(crate) fn leave_out_dropped(&self, stamp: Stamp, row: &mut RowBuilder<'_>) -> Result<()> {
        if self.drop_times.values().all(|time| time.stamp < stamp) || planted!(WriteFromBeforeDrop)
        {
            return Ok(());
        }
        let time_of = |id| self.drop_times.get(&self.column_with_id(id)?.name);
        Ok(row.retain(|id| time_of(id).is_none_or(|time| time.stamp < stamp))?)
    }
}
