//! Finds a memtable's rows: a hash table of partitions, each with its rows in order.

use super::arena::{Address, Appender, Arena};
use super::entry::Entry;
use super::slots::Slots;
use super::sorted::{Handle, Position, Probe, Sorted};
use crate::row::{KeyHash, MergedRow, RowKey, StoredRow, abbreviate, compare};
use crate::time::Stamp;

/// What a partition and a further row cost beside their entries, with their containers' slack.
pub(crate) const PARTITION_BYTES: usize = 56;
pub(crate) const WIDE_PARTITION_BYTES: usize = 160;
pub(crate) const ROW_BYTES: usize = 24;
/// Updates to a small row pile up to this many bytes before they are folded.
const MIN_UNFOLDED_BYTES: usize = 256;

/// The address of its one row or, from [`WIDE`] up, its place among the wide ones. It is so small
/// because a flush visits these in the order of their keys, and so at random.
#[derive(Clone, Copy)]
struct Link(u32);

/// No memtable has 16 GiB, so no address gets this far.
const WIDE: u32 = 1 << 31;

struct Wide {
    /// Of any row, to tell the partition's key.
    first: Address,
    /// The length and the head of that key. A short one is then told without a visit to the arena.
    key_len: u32,
    key_head: u64,
    rows: Sorted,
}

#[derive(Clone, Copy)]
pub(super) enum Partition<'a> {
    /// The newest version of its one row.
    Single(Address),
    Wide(&'a Sorted),
}

#[derive(Default)]
pub(super) struct Index {
    pub appender: Appender,
    /// Leads to places in `partitions`.
    pub by_hash: Slots,
    /// In the order of their arrival.
    partitions: Vec<Link>,
    wide: Vec<Wide>,
    pub rows: usize,
    pub bytes: usize,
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
        self.by_hash.find(hash, |number| match self.partitions[number] {
            Link(link @ WIDE..) if partition.len() <= size_of::<u64>() => {
                let wide = &self.wide[(link - WIDE) as usize];
                (wide.key_len as usize, wide.key_head) == (partition.len(), abbreviate(partition))
            }
            _ => compare(self.partition_key(arena, number), partition).is_eq(),
        })
    }

    #[inline(always)]
    pub fn partition_key<'a>(&self, arena: &'a Arena, number: usize) -> &'a [u8] {
        Entry::read(arena, self.any_row_of(number)).key.partition()
    }

    pub fn clear(&mut self) {
        self.appender.clear();
        self.by_hash.clear();
        self.partitions.clear();
        self.wide.clear();
        (self.rows, self.bytes) = (0, 0);
    }

    pub fn partitions(&self) -> usize {
        self.partitions.len()
    }

    #[inline(always)]
    pub fn partition(&self, number: usize) -> Partition<'_> {
        match self.partitions[number] {
            Link(link @ WIDE..) => Partition::Wide(&self.wide[(link - WIDE) as usize].rows),
            Link(address) => Partition::Single(Address(address)),
        }
    }

    #[inline(always)]
    pub fn any_row_of(&self, number: usize) -> Address {
        match self.partitions[number] {
            Link(link @ WIDE..) => self.wide[(link - WIDE) as usize].first,
            Link(address) => Address(address),
        }
    }

    /// The newest version of the row at `key`. The hash is its partition's.
    #[inline]
    pub fn find_row(&self, arena: &Arena, key: RowKey<'_>, hash: KeyHash) -> Option<Address> {
        match self.partition(self.find_partition(arena, key.partition(), hash)?) {
            Partition::Wide(rows) => {
                rows.search(&clustering_probe(arena, key.clustering())).1.map(Handle::address)
            }
            Partition::Single(only) => {
                compare(Entry::read(arena, only).key.bytes, key.bytes).is_eq().then_some(only)
            }
        }
    }

    #[inline]
    pub fn insert(&mut self, arena: &Arena, key: RowKey<'_>, row: &[u8]) {
        let hash = KeyHash::of(key.partition());
        let Some(number) = self.find_partition(arena, key.partition(), hash) else {
            return self.insert_partition(key, row, hash);
        };
        let entry = Entry { key, row, previous: None, fold_after: 0 };
        let (appender, bytes) = (&mut self.appender, &mut self.bytes);
        let Link(link) = &mut self.partitions[number];
        if *link < WIDE {
            let (first, mut rows) = (Address(*link), Sorted::default());
            let only = Entry::read(arena, first).key;
            if compare(only.bytes, key.bytes).is_eq() {
                *link = append_version(arena, appender, bytes, entry, first).0;
                return;
            }
            *bytes += WIDE_PARTITION_BYTES;
            rows.insert(Position::default(), Handle::new(only.clustering(), first));
            *link = WIDE + self.wide.len() as u32;
            let key_head = abbreviate(key.partition());
            self.wide.push(Wide { first, key_len: key.partition_len as u32, key_head, rows });
        }
        let rows = &mut self.wide[(*link - WIDE) as usize].rows;
        match rows.search(&clustering_probe(arena, key.clustering())) {
            (position, Some(previous)) => {
                let address = append_version(arena, appender, bytes, entry, previous.address());
                rows.replace(position, Handle::new(key.clustering(), address));
            }
            (position, None) => {
                let address = append(appender, bytes, entry);
                rows.insert(position, Handle::new(key.clustering(), address));
                *bytes += ROW_BYTES;
                self.rows += 1;
            }
        }
    }

    #[inline]
    fn insert_partition(&mut self, key: RowKey<'_>, row: &[u8], hash: KeyHash) {
        let number = self.partitions.len() as u32;
        let entry = Entry { key, row, previous: None, fold_after: 0 };
        let first = append(&mut self.appender, &mut self.bytes, entry);
        self.partitions.push(Link(first.0));
        self.by_hash.insert(hash, number);
        self.bytes += PARTITION_BYTES;
        self.rows += 1;
    }
}

#[inline]
fn append(appender: &mut Appender, bytes: &mut usize, entry: Entry<'_>) -> Address {
    *bytes += entry.len();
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
    let older = Entry::read(arena, previous);
    let entry = Entry { previous: Some(previous), ..entry };
    let hidden = StoredRow::parse(entry.row).map_or(Stamp::MIN, |row| row.hides_up_to());
    if older.versions(arena).all(|old| StoredRow::parse(old).is_ok_and(|old| old.stamp() <= hidden))
    {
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
        return append(appender, bytes, Entry { row: &merged.encoded(), ..entry });
    }
    append(appender, bytes, Entry { fold_after: fold_after.max(1) as u32, ..entry })
}
