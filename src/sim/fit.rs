//! Fits a write or a read to the table that it meets, which a history cannot know beforehand.

use std::ops::Bound;

use super::history::{
    COLUMNS, Cells, Change, Condition, EVERYTHING, Edge, Expected, Key, Layout, Range, Read, Scope,
    Walk, Write,
};

impl Layout {
    pub fn fit_write(&self, write: &Write) -> Write {
        let mut write = Write { key: self.fit_key(write.key), ..write.clone() };
        match &mut write.change {
            Change::Put(cells) => self.fit_cells(cells),
            Change::Update(update) => {
                update.cells.retain(|&(column, _)| column < self.width());
                update.condition.take_if(
                    |condition| matches!(*condition, Condition::Cell(column, _) if column >= self.width()),
                );
            }
            Change::CompareAndSet(expected, new) => {
                if let Expected::Row(Some(cells)) = expected {
                    self.fit_cells(cells);
                }
                new.iter_mut().for_each(|cells| self.fit_cells(cells));
            }
            Change::DeleteRange(range) => *range = self.fit_rows(*range),
            Change::PutCount(_)
            | Change::Increment(_)
            | Change::Delete
            | Change::DeletePartition => {}
        }
        write.skew.take_if(|_| write.change.reads_first() || !self.timestamps);
        write
    }

    pub fn fit_read(&self, read: Read) -> Read {
        match read {
            Read::Get(table, key) => Read::Get(table, self.fit_key(key)),
            Read::GetMany(table, keys) => Read::GetMany(table, keys.map(|key| self.fit_key(key))),
            Read::Scan(table, Scope::Partition(partition, range), walk) => {
                let narrow = walk.narrow.map(|(after, range)| (after, self.fit_rows(range)));
                let scope = Scope::Partition(partition, self.fit_rows(range));
                Read::Scan(table, scope, Walk { narrow, ..walk })
            }
            Read::Scan(table, Scope::Partitions(range), walk) => {
                let range = match self.partition.len() {
                    _ if self.token_order => EVERYTHING,
                    1 => with_edges(range, Edge::Whole),
                    _ => range,
                };
                Read::Scan(table, Scope::Partitions(range), Walk { narrow: None, ..walk })
            }
        }
    }

    fn width(&self) -> usize {
        self.columns.unwrap_or(COLUMNS)
    }

    fn fit_key(&self, Key(partition, clustering): Key) -> Key {
        Key(partition, if self.clustering.is_empty() { 0 } else { clustering })
    }

    fn fit_cells(&self, cells: &mut Cells) {
        cells[self.width()..].fill(None);
    }

    fn fit_rows(&self, range: Range) -> Range {
        let first_column = |bound: Bound<Edge>| match bound {
            Bound::Included(edge) | Bound::Excluded(edge) => Some(edge.key() / 4),
            Bound::Unbounded => None,
        };
        match self.clustering[..] {
            [] => EVERYTHING,
            [_] => with_edges(range, Edge::Whole),
            // One range cannot span two columns that are stored in opposite orders.
            [(_, a), (_, b)] if a != b && first_column(range.0) != first_column(range.1) => {
                with_edges(range, Edge::Prefix)
            }
            _ => range,
        }
    }
}

fn with_edges((lower, upper): Range, kind: fn(u8) -> Edge) -> Range {
    (lower.map(|edge| kind(edge.key())), upper.map(|edge| kind(edge.key())))
}
