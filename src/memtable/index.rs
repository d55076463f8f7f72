//! Finds a memtable's rows: a hash table of partitions, each with its rows in order.

use hashbrown::HashTable;

use super::arena::{Address, Appender, Arena};
use super::entry::{self, Entry};
use super::sorted::{Handle, Position, Probe, Sorted};
use crate::row::{KeyHash, MergedRow, RowKey, StoredRow, compare};

/// What a partition and a further row cost beside their entries, with their containers' slack.
pub(crate) const PARTITION_BYTES: usize = 56;
pub(crate) const WIDE_PARTITION_BYTES: usize = 160;
pub(crate) const ROW_BYTES: usize = 24;
/// Updates to a small row pile up to this many bytes before they are folded.
const MIN_UNFOLDED_BYTES: usize = 256;

pub(super) struct Partition {
    /// The newest version of the partition's first row. Any would do to tell its key.
    pub first: Address,
    /// All of its rows, once there are two.
    pub rows: Option<Box<Sorted>>,
}

#[derive(Default)]
pub(super) struct Index {
    pub appender: Appender,
    /// Half of a partition's hash, which spares a rehash the keys, and its place in `partitions`.
    by_hash: HashTable<(u32, u32)>,
    /// In the order of their arrival.
    pub partitions: Vec<Partition>,
    pub rows: usize,
    pub bytes: usize,
}

#[inline]
fn spread(half: u32) -> u64 {
    u64::from(half).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

pub(super) fn clustering_probe<'k, 'a>(
    arena: &'a Arena,
    clustering: &'k [u8],
) -> Probe<'k, impl Fn(Address) -> &'a [u8] + use<'a>> {
    Probe::new(clustering, move |address| Entry::read(arena, address).key.clustering())
}

impl Index {
    #[inline]
    pub fn find_partition(&self, arena: &Arena, partition: &[u8], hash: KeyHash) -> Option<usize> {
        let half = hash.0 as u32;
        let matches = |&(other, number): &(u32, u32)| {
            other == half
                && compare(
                    Entry::read(arena, self.partitions[number as usize].first).key.partition(),
                    partition,
                )
                .is_eq()
        };
        self.by_hash.find(spread(half), matches).map(|&(_, number)| number as usize)
    }

    /// The newest version of the row at `key`.
    #[inline]
    pub fn find_row(
        &self,
        arena: &Arena,
        key: RowKey<'_>,
        partition_hash: KeyHash,
    ) -> Option<Address> {
        let partition =
            &self.partitions[self.find_partition(arena, key.partition(), partition_hash)?];
        match &partition.rows {
            Some(rows) => {
                rows.search(&clustering_probe(arena, key.clustering())).1.map(Handle::address)
            }
            None => (Entry::read(arena, partition.first).key == key).then_some(partition.first),
        }
    }

    #[inline]
    pub fn insert(&mut self, arena: &Arena, key: RowKey<'_>, row: &[u8]) {
        let hash = KeyHash::of(key.partition());
        let Some(number) = self.find_partition(arena, key.partition(), hash) else {
            return self.insert_partition(key, row, hash);
        };
        let entry = Entry { key, row, partition: number as u32, previous: None, fold_after: 0 };
        let (appender, bytes) = (&mut self.appender, &mut self.bytes);
        let partition = &mut self.partitions[number];
        let rows = match &mut partition.rows {
            Some(rows) => rows,
            None => {
                let only = Entry::read(arena, partition.first).key;
                if only == key {
                    partition.first =
                        append_version(arena, appender, bytes, entry, partition.first);
                    return;
                }
                *bytes += WIDE_PARTITION_BYTES;
                let rows = partition.rows.insert(Box::default());
                rows.insert(Position::default(), Handle::new(only.clustering(), partition.first));
                rows
            }
        };
        match rows.search(&clustering_probe(arena, key.clustering())) {
            (position, Some(previous)) => {
                let address = append_version(arena, appender, bytes, entry, previous.address());
                rows.replace(position, Handle::new(key.clustering(), address));
            }
            (position, None) => {
                rows.insert(
                    position,
                    Handle::new(key.clustering(), append(appender, bytes, entry)),
                );
                *bytes += ROW_BYTES;
                self.rows += 1;
            }
        }
    }

    #[inline]
    fn insert_partition(&mut self, key: RowKey<'_>, row: &[u8], hash: KeyHash) {
        let (half, number) = (hash.0 as u32, self.partitions.len() as u32);
        let entry = Entry { key, row, partition: number, previous: None, fold_after: 0 };
        let first = append(&mut self.appender, &mut self.bytes, entry);
        self.partitions.push(Partition { first, rows: None });
        self.by_hash.insert_unique(spread(half), (half, number), |&(half, _)| spread(half));
        self.bytes += PARTITION_BYTES;
        self.rows += 1;
    }
}

#[inline]
fn append(appender: &mut Appender, bytes: &mut usize, entry: Entry<'_>) -> Address {
    *bytes += entry::HEADER_BYTES + entry.key.bytes.len() + entry.row.len();
    entry.append_to(appender)
}

/// Appends a newer version of a row. A read merges the updates since the last whole version, so
/// they are folded into a new one once they outweigh it: that bounds both the read and the copying.
fn append_version(
    arena: &Arena,
    appender: &mut Appender,
    bytes: &mut usize,
    entry: Entry<'_>,
    previous: Address,
) -> Address {
    let (older, entry) =
        (Entry::read(arena, previous), Entry { previous: Some(previous), ..entry });
    let stamp_of = |row| StoredRow::parse(row).map(|row| row.stamp());
    let hides_all = StoredRow::parse(entry.row).is_ok_and(|row| {
        older
            .versions(arena)
            .all(|older| stamp_of(older).is_ok_and(|stamp| stamp <= row.hides_up_to()))
    });
    if hides_all {
        return append(appender, bytes, entry);
    }
    let allowance = match older.fold_after {
        0 => older.row.len().max(MIN_UNFOLDED_BYTES),
        left => left as usize,
    };
    let fold_after = allowance.saturating_sub(entry.row.len());
    if fold_after == 0
        && let Ok(merged) = MergedRow::of(older.versions(arena).chain([entry.row]))
    {
        let mut folded = Vec::new();
        merged.encode(&mut folded);
        return append(appender, bytes, Entry { row: &folded, ..entry });
    }
    append(appender, bytes, Entry { fold_after: fold_after.max(1) as u32, ..entry })
}
