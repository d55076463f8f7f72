//! What each write does to the model.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::read::contains;
use super::row::{Cell, Row, Slot};
use super::{NEVER, Outcome, Stamp, Table};
use crate::sim::history::{
    Api, Change, Condition, EVERYTHING, Edit, Expected, Range, Update, Write,
};
use crate::sim::layout::{Column, Element, KEYS, Key};

/// The place of one write among all others.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub stamp: Stamp,
    /// Its commit has read, and so it must win even over a timestamp in the future.
    pub must_win: bool,
    pub now: i64,
    /// Where the first item goes that it appends to a list.
    pub list_place: i64,
    /// Whether a write that is applied later may have a stamp that is no higher.
    pub keeps_tombstones: bool,
}

const COUNT: Slot = Slot::Of(Column::Count, 0);

fn just_before(stamp: Stamp) -> Stamp {
    (stamp.0, stamp.1 - 1)
}

impl Table {
    pub(super) fn write(&mut self, write: &Write, timing: Timing) -> Outcome {
        let key = write.key;
        let ttl = write.ttl.unwrap_or(self.layout.default_ttl);
        let expires = if ttl == 0 { NEVER } else { timing.now + i64::from(ttl) };
        let cell = Cell { stamp: self.stamp_for([key], timing), value: None, expires };
        match &write.change {
            Change::Put(cells) => self.put(key, cells, cell, timing),
            Change::PutCount(count) => self.put_count(key, *count, cell, timing),
            Change::Update(update) => return self.update(write, update, expires, timing),
            Change::Increment(by) if write.api == Api::Cql => {
                _ = self.increment(key, *by, expires, timing)
            }
            Change::Increment(by) => {
                // The time to live of a handle can only shorten the row's.
                let of_row = self.marker(key, timing.now).map_or(expires, |marker| marker.expires);
                let expires = if write.ttl.is_some() { expires.min(of_row) } else { of_row };
                return Outcome::Sum(self.increment(key, *by, expires, timing));
            }
            Change::CompareAndSet(Expected::Row(row), _) if *row != self.get(key, timing.now) => {
                return Outcome::ConditionFailed;
            }
            Change::CompareAndSet(_, Some(cells)) => self.put(key, cells, cell, timing),
            Change::CompareAndSet(_, None) | Change::Delete => self.delete(key, cell.stamp, timing),
            Change::DeleteRange(range) => self.delete_all(self.keys_in(key.0, *range), timing),
            Change::DeletePartition => {
                let mut keys = self.keys_in(key.0, EVERYTHING);
                keys.extend((!self.layout.clustering.is_empty()).then_some(key.to_static()));
                self.delete_all(keys, timing);
            }
        }
        Outcome::Done
    }

    fn stamp_for(&self, keys: impl IntoIterator<Item = Key>, timing: Timing) -> Stamp {
        let rows =
            keys.into_iter().filter(|_| timing.must_win).filter_map(|key| self.rows.get(&key));
        let rival = rows.map(|row| row.newest()).max().filter(|&rival| rival > timing.stamp);
        rival.map_or(timing.stamp, |rival| (rival.0, rival.1 + 2))
    }

    fn marker(&self, key: Key, now: i64) -> Option<Cell> {
        self.rows.get(&key)?.live(Slot::Marker, now)
    }

    fn value(&self, key: Key, column: Column, now: i64) -> Option<i64> {
        let key = if column.is_static() { key.to_static() } else { key };
        self.rows.get(&key)?.live(Slot::Of(column, 0), now)?.value
    }

    fn row(&mut self, key: Key) -> &mut Row {
        Rc::make_mut(self.rows.entry(key).or_default())
    }

    fn was_dropped(&self, column: Column, stamp: Stamp) -> bool {
        self.dropped.get(&column).is_some_and(|&dropped| stamp <= dropped)
    }

    fn set(&mut self, key: Key, slot: Slot, cell: Cell) {
        if !matches!(slot, Slot::Of(column, _) if self.was_dropped(column, cell.stamp)) {
            self.row(key).set(slot, cell);
        }
    }

    fn put(&mut self, key: Key, cells: &[Element], cell: Cell, timing: Timing) {
        self.delete(key, just_before(cell.stamp), timing);
        self.set(key, Slot::Marker, Cell { value: Some(0), ..cell });
        for element in cells {
            self.set(
                key,
                Slot::Of(element.column, element.key),
                Cell { value: Some(element.value), ..cell },
            );
        }
    }

    /// The other columns keep their values. Those that would outlive the row, or that expired with it, now
    /// expire with this put.
    fn put_count(&mut self, key: Key, count: Option<i64>, put: Cell, timing: Timing) {
        if self.layout.has_only_count() {
            let count = count.map(|value| Element { column: Column::Count, key: 0, value });
            return self.put(key, count.as_slice(), put, timing);
        }
        let marker = self.marker(key, timing.now);
        let row_expired = marker.map_or(NEVER, |marker| marker.expires);
        let moves = |old: &Cell| {
            old.expires > put.expires || old.expires == row_expired && row_expired != put.expires
        };
        if marker.is_none_or(|marker| marker.stamp < put.stamp) {
            let kept: Vec<_> = self.row(key).live_cells(timing.now).collect();
            for (slot, old) in kept
                .into_iter()
                .filter(|(slot, old)| *slot != COUNT && moves(old) && old.stamp < put.stamp)
            {
                self.row(key).set(slot, Cell { value: old.value, ..put });
            }
        }
        self.set(key, COUNT, Cell { value: count, ..put });
        self.set(key, Slot::Marker, Cell { value: Some(0), ..put });
    }

    fn update(
        &mut self,
        write: &Write,
        update: &Update,
        own_expiry: i64,
        timing: Timing,
    ) -> Outcome {
        let key = write.key;
        let holds = |condition| match condition {
            Condition::RowExists(wanted) => self.get(key, timing.now).is_some() == wanted,
            Condition::Cell(column, wanted) => self.value(key, column, timing.now) == wanted,
        };
        if !update.condition.is_none_or(holds) {
            return Outcome::ConditionFailed;
        }
        let marker = self.marker(key, timing.now).filter(|_| write.takes_expiry_from_row());
        let expires = marker.map_or(own_expiry, |marker| marker.expires);

        // CQL gives the row and the static row one stamp, and Rust gives each its own.
        let has_statics = update.edits.iter().any(|(column, _)| column.is_static());
        let written = [update.writes_row().then_some(key), has_statics.then_some(key.to_static())];
        let stamp_of = |own: Key| match write.api {
            Api::Cql => self.stamp_for(written.into_iter().flatten(), timing),
            Api::Rust => self.stamp_for([own], timing),
        };
        let of_row = Cell { stamp: stamp_of(key), value: None, expires };
        let of_statics =
            Cell { stamp: stamp_of(key.to_static()), value: None, expires: own_expiry };

        let last_of_each: BTreeMap<_, _> =
            update.edits.iter().map(|(column, edit)| (*column, edit)).collect();
        for (column, edit) in last_of_each {
            let (key, cell) =
                if column.is_static() { (key.to_static(), of_statics) } else { (key, of_row) };
            if self.edit((key, column), edit, cell, write.api, timing).is_none() {
                return Outcome::Refused;
            }
        }
        if update.insert {
            self.set(key, Slot::Marker, Cell { value: Some(0), ..of_row });
        }
        if let Some(by) = update.increment {
            let stamp = (timing.stamp.0, timing.stamp.1 + 2);
            // The marker that the update has just written may have lost to an older one's timestamp.
            let marker = self.marker(key, timing.now).filter(|_| write.takes_expiry_from_row());
            self.increment(
                key,
                by,
                marker.map_or(own_expiry, |marker| marker.expires),
                Timing { stamp, ..timing },
            );
        }
        Outcome::Done
    }

    /// `None` if it names a position that the list does not have.
    fn edit(
        &mut self,
        (key, column): (Key, Column),
        edit: &Edit,
        cell: Cell,
        api: Api,
        timing: Timing,
    ) -> Option<()> {
        let is_list = column == Column::Items;
        let live = self.rows.get(&key).into_iter().flat_map(|row| row.live_cells(timing.now));
        let items: Vec<_> = live.filter(|(slot, _)| is_list && slot.is_of(column)).collect();
        let add = |table: &mut Self, entries: &[(i64, i64)], first_place: i64| {
            for (&(own, value), place) in entries.iter().zip(first_place..) {
                table.set(
                    key,
                    Slot::Of(column, if is_list { place } else { own }),
                    Cell { value: Some(value), ..cell },
                );
            }
        };
        match edit {
            Edit::Set(entries) if !column.is_collection() => {
                self.set(
                    key,
                    Slot::Of(column, 0),
                    Cell { value: entries.first().map(|entry| entry.1), ..cell },
                );
            }
            Edit::Set(_) if self.was_dropped(column, cell.stamp) => {}
            Edit::Set(entries) => {
                // Only Rust's `remove` also takes the elements that have its own timestamp.
                let is_removal = entries.is_empty() && api == Api::Rust;
                self.row(key)
                    .clear(column, if is_removal { cell.stamp } else { just_before(cell.stamp) });
                add(self, entries, if api == Api::Rust { 0 } else { timing.list_place });
            }
            Edit::Add(entries) => add(self, entries, timing.list_place),
            Edit::Prepend(entries) => add(self, entries, -timing.list_place - entries.len() as i64),
            Edit::Subtract(entries) if is_list => {
                let doomed = items
                    .iter()
                    .filter(|(_, item)| entries.iter().any(|entry| item.value == Some(entry.1)));
                doomed.for_each(|&(slot, _)| self.set(key, slot, cell));
            }
            Edit::Subtract(entries) => {
                entries.iter().for_each(|&(own, _)| self.set(key, Slot::Of(column, own), cell))
            }
            &Edit::SetItem(position, value) => {
                self.set(key, items.get(usize::from(position))?.0, Cell { value, ..cell })
            }
        }
        Some(())
    }

    fn increment(&mut self, key: Key, by: i64, expires: i64, timing: Timing) -> i64 {
        let sum = self.value(key, Column::Count, timing.now).unwrap_or(0) + by;
        self.set(
            key,
            COUNT,
            Cell { stamp: self.stamp_for([key], timing), value: Some(sum), expires },
        );
        sum
    }

    fn delete(&mut self, key: Key, stamp: Stamp, timing: Timing) {
        // If no later write can be older, nothing need be remembered.
        match self.layout.timestamps || timing.keeps_tombstones {
            true => self.row(key).delete(stamp),
            false => _ = self.rows.remove(&key),
        }
    }

    fn keys_in(&self, partition: u8, range: Range) -> Vec<Key> {
        let keys = 0..if self.layout.clustering.is_empty() { 1 } else { KEYS };
        keys.filter(|&key| contains(range, key))
            .map(|clustering| Key(partition, clustering))
            .collect()
    }

    /// A range tombstone must win only over the rows that exist.
    fn delete_all(&mut self, keys: Vec<Key>, timing: Timing) {
        let is_one_row = self.layout.clustering.is_empty();
        let exists = |key: &Key| self.rows.get(key).is_some_and(|row| row.exists(timing.now));
        let stamp =
            self.stamp_for(keys.iter().copied().filter(|key| is_one_row || exists(key)), timing);
        keys.into_iter().for_each(|key| self.delete(key, stamp, timing));
    }
}
