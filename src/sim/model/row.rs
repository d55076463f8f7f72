//! One row of the model, and the rule by which its writes win.

use std::collections::BTreeMap;

use super::{NEVER, Remains, Stamp};
use crate::sim::layout::{Cells, Column, Element};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Slot {
    /// It keeps the row in existence.
    Marker,
    /// With the key of an element, or a list item's place.
    Of(Column, i64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Cell {
    pub stamp: Stamp,
    /// `None` in a tombstone.
    pub value: Option<i64>,
    pub expires: i64,
}

impl Cell {
    /// Cassandra's rule: at equal stamps a tombstone wins, then a cell that expires, then the later
    /// expiry, then the greater bytes.
    fn rank(self) -> impl Ord {
        let bytes = self.value.map(i64::to_be_bytes);
        (self.stamp, bytes.is_none(), self.expires != NEVER, self.expires, bytes)
    }

    fn is_live(self, now: i64) -> bool {
        self.value.is_some() && now < self.expires
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Row {
    /// No write up to this one counts.
    deleted: Stamp,
    /// The same, for each collection.
    cleared: BTreeMap<Column, Stamp>,
    cells: BTreeMap<Slot, Cell>,
}

impl Row {
    pub fn set(&mut self, slot: Slot, cell: Cell) {
        let cleared = if let Slot::Of(column, _) = slot { self.cleared.get(&column) } else { None };
        let is_hidden =
            cell.stamp <= self.deleted || cleared.is_some_and(|&stamp| cell.stamp <= stamp);
        if !is_hidden && self.cells.get(&slot).is_none_or(|old| old.rank() < cell.rank()) {
            self.cells.insert(slot, cell);
        }
    }

    pub fn clear(&mut self, column: Column, stamp: Stamp) {
        let cleared = self.cleared.entry(column).or_default();
        *cleared = stamp.max(*cleared);
        self.cells.retain(|slot, cell| !slot.is_of(column) || cell.stamp > stamp);
    }

    pub fn delete(&mut self, stamp: Stamp) {
        self.deleted = self.deleted.max(stamp);
        self.cleared.retain(|_, cleared| *cleared > stamp);
        self.cells.retain(|_, cell| cell.stamp > stamp);
    }

    pub fn drop_column(&mut self, column: Column) {
        self.cleared.remove(&column);
        self.cells.retain(|slot, _| !slot.is_of(column));
    }

    /// `None` if there is nothing left to forget.
    pub fn forget_oldest(&mut self) -> Option<()> {
        let oldest = self.cells.values().map(|cell| cell.stamp).min()?;
        self.cells.retain(|_, cell| cell.stamp != oldest);
        Some(())
    }

    /// Moves the stamps from the millisecond `from` on to `to`, and keeps the cells above the tombstones.
    pub fn lower_stamps(&mut self, from: i64, to: i64) {
        let tombstones =
            self.cleared.values_mut().chain([&mut self.deleted]).map(|stamp| (stamp, 0));
        let stamps = self.cells.values_mut().map(|cell| (&mut cell.stamp, 1)).chain(tombstones);
        stamps.filter(|(stamp, _)| stamp.0 >= from).for_each(|(stamp, order)| *stamp = (to, order));
    }

    pub fn newest(&self) -> Stamp {
        let stamps =
            self.cells.values().map(|cell| cell.stamp).chain(self.cleared.values().copied());
        stamps.fold(self.deleted, Stamp::max)
    }

    pub fn live(&self, slot: Slot, now: i64) -> Option<Cell> {
        self.cells.get(&slot).copied().filter(|cell| cell.is_live(now))
    }

    pub fn live_cells(&self, now: i64) -> impl Iterator<Item = (Slot, Cell)> {
        self.cells
            .iter()
            .map(|(&slot, &cell)| (slot, cell))
            .filter(move |(_, cell)| cell.is_live(now))
    }

    pub fn exists(&self, now: i64) -> bool {
        self.live_cells(now).next().is_some()
    }

    /// What a read shows of it. `None` if it is absent.
    pub fn at(&self, now: i64) -> Option<Cells> {
        let mut positions = 0..;
        let elements = self.live_cells(now).filter_map(|(slot, cell)| match slot {
            Slot::Marker => None,
            Slot::Of(column @ Column::Items, _) => {
                Some(Element { column, key: positions.next()?, value: cell.value? })
            }
            Slot::Of(column, key) => Some(Element { column, key, value: cell.value? }),
        });
        self.exists(now).then(|| elements.collect())
    }

    pub fn remains(&self, now: i64) -> Option<Remains> {
        Some(Remains { cells: self.at(now)?, has_marker: self.live(Slot::Marker, now).is_some() })
    }
}

impl Slot {
    pub fn is_of(self, column: Column) -> bool {
        matches!(self, Self::Of(own, _) if own == column)
    }
}
