//! What each read of the model gives.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::ops::Bound;

use super::Table;
use crate::sim::history::{Edge, Range, Read, Scope, Walk};
use crate::sim::layout::{Cells, ColumnType, Derived, Element, KEYS, Key};

/// For each partition key, where it comes in a scan.
pub(in crate::sim) type PartitionOrder = [u8; KEYS as usize];

impl Table {
    pub fn get(&self, key: Key, now: i64) -> Option<Cells> {
        self.rows.get(&key)?.at(now)
    }

    /// The rows that a read gives, in the order in which it gives them.
    pub fn answer(&self, read: Read, order: &PartitionOrder, now: i64) -> Vec<(Key, Cells)> {
        let row = |&key: &Key| Some((key, self.get(key, now)?));
        match read {
            Read::Get(_, key) => Vec::from_iter(row(&key)),
            Read::GetMany(_, keys) => keys.iter().filter_map(row).collect(),
            Read::Scan(_, scope, walk) => {
                let keys = self.keys_in_order(order, now, |key| match scope {
                    _ if key.is_static() => false,
                    Scope::Partition(partition, range) => {
                        key.0 == partition && contains(range, key.1)
                    }
                    Scope::Partitions(range) => contains(range, key.0),
                });
                walked(keys.into(), walk).iter().filter_map(row).collect()
            }
            Read::Select(_, partition) => {
                let mut keys =
                    self.keys_in_order(order, now, |key| partition.is_none_or(|own| own == key.0));
                // A static row stands by itself only in a partition without other rows.
                keys.dedup_by(|later, earlier| later.is_static() && later.0 == earlier.0);
                let with_statics = |(key, mut cells): (Key, Cells)| {
                    cells.extend(
                        self.get(key.to_static(), now)
                            .filter(|_| !key.is_static())
                            .into_iter()
                            .flatten(),
                    );
                    (key, cells)
                };
                keys.iter().filter_map(row).map(with_statics).collect()
            }
        }
    }

    /// Of the rows that exist. A static row comes last in its partition.
    fn keys_in_order(
        &self,
        order: &PartitionOrder,
        now: i64,
        is_wanted: impl Fn(Key) -> bool,
    ) -> Vec<Key> {
        let rows = self.rows.iter().filter(|&(&key, row)| is_wanted(key) && row.exists(now));
        let mut keys: Vec<_> = rows.map(|(&key, _)| key).collect();
        keys.sort_by_key(|key| (order[usize::from(key.0)], key.is_static(), self.place_of(key.1)));
        keys
    }

    fn place_of(&self, clustering: u8) -> [i16; 2] {
        let signed =
            |value: u8, descending| if descending { -i16::from(value) } else { value.into() };
        match self.layout.clustering[..] {
            [(_, first), (_, second)] => {
                [signed(clustering / 4, first), signed(clustering % 4, second)]
            }
            [(_, descending)] => [signed(clustering, descending), 0],
            _ => [0, 0],
        }
    }
}

fn walked(mut keys: VecDeque<Key>, walk: Walk) -> Vec<Key> {
    let taken = walk.rows().map_while(|row| {
        if let Some(range) = walk.narrowing_before(row) {
            keys.retain(|key| contains(range, key.1));
        }
        if walk.takes_from_back(row) { keys.pop_back() } else { keys.pop_front() }
    });
    taken.collect()
}

/// Of the rows that CQL shows of a table, those that a view has, or that an index finds for `wanted`. An
/// index without it finds all that have the column.
pub(in crate::sim) fn rows_through(
    derived: Derived,
    wanted: Option<Element>,
    rows: &[(Key, Cells)],
) -> Vec<(Key, Cells)> {
    let matches = |element: &Element| {
        let is_wanted = |wanted: Element| match element.column.of_type() {
            ColumnType::Set => element.key == wanted.key,
            _ => element.value == wanted.value,
        };
        Some(element.column) == derived.column() && wanted.is_none_or(is_wanted)
    };
    let mut found: Vec<_> = rows
        .iter()
        .filter(|(_, cells)| derived == Derived::Copy || cells.iter().any(matches))
        .cloned()
        .collect();
    if derived.is_view() {
        found.retain(|(key, _)| !key.is_static());
        found.iter_mut().for_each(|(_, cells)| cells.retain(|element| !element.column.is_static()));
    }
    found.sort();
    found
}

pub(super) fn contains((lower, upper): Range, key: u8) -> bool {
    let compare = |edge| match edge {
        Edge::Whole(other) => key.cmp(&other),
        Edge::Prefix(other) => (key / 4).cmp(&(other / 4)),
    };
    let admits = |bound, inside: Ordering| match bound {
        Bound::Included(edge) => compare(edge) != inside.reverse(),
        Bound::Excluded(edge) => compare(edge) == inside,
        Bound::Unbounded => true,
    };
    admits(lower, Ordering::Greater) && admits(upper, Ordering::Less)
}
