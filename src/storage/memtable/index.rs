//! Finds a memtable's rows: a hash table of partitions, each with its rows in order.
//!
//! One writer adds rows while any threads read. Whatever it stores is complete before the word that leads there.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use crossbeam_utils::CachePadded;

use super::arena::{Address, Appender, Arena};
use super::entry::Entry;
use super::handle::{Handle, Probe};
use super::pool::Pool;
use super::slots::Slots;
use super::sorted::{HEAD_WORDS, Sorted};
use crate::row::{KeyHash, RowKey, abbreviate, compare};

/// What a partition and a further row cost beside their entries, with their containers' slack.
pub(crate) const PARTITION_BYTES: usize = 56;
pub(crate) const WIDE_PARTITION_BYTES: usize = 160;
pub(crate) const ROW_BYTES: usize = 32;

/// A partition's link is the address of its one row or, from this up, the place of its words. It is so small
/// because a flush visits the links in the order of their keys, and so at random. No address gets this far.
const WIDE: u32 = 1 << 31;

/// A wide partition's words begin with the length and the head of its key. A short one is so told without a visit
/// to the arena.
const KEY_WORDS: usize = 2;

#[derive(Clone, Copy)]
pub(super) enum Partition<'a> {
    /// The newest version of its one row.
    Single(Address),
    Wide(Sorted<'a>),
}

#[derive(Default)]
pub(super) struct Index {
    /// It is the writer's.
    arena: Option<Arc<Arena>>,
    /// Leads to places in `links`.
    pub by_hash: Slots,
    /// In the order of the partitions' arrival.
    links: Pool<AtomicU32>,
    words: Pool<AtomicU64>,
    partitions: CachePadded<AtomicUsize>,
}

/// What only the writer needs of an [`Index`].
#[derive(Default)]
pub(super) struct IndexWriter {
    pub appender: Appender,
    words_used: usize,

    pub bytes: usize,
}

pub(super) fn clustering_probe<'k, 'a>(
    arena: &'a Arena,
    clustering: &'k [u8],
) -> Probe<'k, impl Fn(Address) -> &'a [u8] + use<'a>> {
    Probe::new(clustering, move |address| Entry::read(arena, address).key.clustering())
}

impl Index {
    pub fn new(writer: &IndexWriter) -> Self {
        Self { arena: Some(writer.appender.arena().clone()), ..Self::default() }
    }

    /// Starts again in the same memory.
    pub fn clear(&mut self, writer: &mut IndexWriter) {
        self.arena = None;
        writer.appender.clear();
        (writer.words_used, writer.bytes) = (0, 0);
        self.arena = Some(writer.appender.arena().clone());
        self.by_hash.clear();
        *self.partitions.get_mut() = 0;
    }

    #[inline(always)]
    pub fn arena(&self) -> &Arena {
        self.arena.as_deref().unwrap_or(Arena::empty())
    }

    pub fn partitions(&self) -> usize {
        self.partitions.load(Acquire)
    }

    #[inline(always)]
    fn link(&self, number: usize) -> &AtomicU32 {
        &self.links.get(number, 1)[0]
    }

    #[inline(always)]
    pub fn partition(&self, number: usize) -> Partition<'_> {
        match self.link(number).load(Acquire) {
            link @ WIDE.. => {
                Partition::Wide(Sorted::at(&self.words, (link - WIDE) as usize + KEY_WORDS))
            }
            address => Partition::Single(Address(address)),
        }
    }

    #[inline(always)]
    pub fn partition_key(&self, number: usize) -> &[u8] {
        let any_row = match self.partition(number) {
            Partition::Wide(rows) => rows.any(),
            Partition::Single(only) => only,
        };
        Entry::read(self.arena(), any_row).key.partition()
    }

    #[inline]
    pub fn find_partition(&self, partition: &[u8], hash: KeyHash) -> Option<usize> {
        self.by_hash.find(hash, |number| match self.link(number).load(Acquire) {
            link @ WIDE.. if partition.len() <= size_of::<u64>() => {
                let key = self.words.get((link - WIDE) as usize, KEY_WORDS);
                [key[0].load(Relaxed), key[1].load(Relaxed)] == key_words(partition)
            }
            _ => compare(self.partition_key(number), partition).is_eq(),
        })
    }

    /// The newest version of the row at `key`, which lies in partition `number`.
    #[inline]
    pub fn find_row(&self, number: usize, key: RowKey<'_>) -> Option<Address> {
        match self.partition(number) {
            Partition::Wide(rows) => rows.find(&clustering_probe(self.arena(), key.clustering())),
            Partition::Single(only) => {
                compare(Entry::read(self.arena(), only).key.bytes, key.bytes)
                    .is_eq()
                    .then_some(only)
            }
        }
    }

    #[inline]
    pub fn insert(&self, writer: &mut IndexWriter, key: RowKey<'_>, row: &[u8]) {
        let (arena, hash) = (self.arena(), KeyHash::of(key.partition()));
        let Some(number) = self.find_partition(key.partition(), hash) else {
            return self.insert_partition(writer, key, row, hash);
        };
        let rows = match self.partition(number) {
            Partition::Wide(rows) => rows,
            Partition::Single(only) => {
                let only_key = Entry::read(arena, only).key;
                if compare(only_key.bytes, key.bytes).is_eq() {
                    let newer = writer.append_version(arena, key, row, only);
                    return self.link(number).store(newer.0, Release);
                }
                self.widen(writer, number, only_key, only)
            }
        };
        match rows.search(&clustering_probe(arena, key.clustering())) {
            (position, Some(previous)) => {
                let address = writer.append_version(arena, key, row, previous.address());
                rows.replace(position, Handle::new(key.clustering(), address));
            }
            (position, None) => {
                let address = writer.append(Entry::first(key, row));
                rows.insert(
                    &mut writer.words_used,
                    position,
                    Handle::new(key.clustering(), address),
                );
                writer.bytes += ROW_BYTES;
            }
        }
    }

    fn widen(
        &self,
        writer: &mut IndexWriter,
        number: usize,
        key: RowKey<'_>,
        only: Address,
    ) -> Sorted<'_> {
        let start = self.words.allocate(&mut writer.words_used, KEY_WORDS + HEAD_WORDS);
        let words = self.words.get(start, KEY_WORDS).iter().zip(key_words(key.partition()));
        words.for_each(|(word, value)| word.store(value, Relaxed));
        let only = Handle::new(key.clustering(), only);
        let rows = Sorted::create(&self.words, &mut writer.words_used, start + KEY_WORDS, only);
        self.link(number).store(WIDE + start as u32, Release);
        writer.bytes += WIDE_PARTITION_BYTES;
        rows
    }

    #[inline]
    fn insert_partition(
        &self,
        writer: &mut IndexWriter,
        key: RowKey<'_>,
        row: &[u8],
        hash: KeyHash,
    ) {
        let number = self.links.allocate(&mut self.partitions.load(Relaxed), 1);
        self.link(number).store(writer.append(Entry::first(key, row)).0, Release);
        self.partitions.store(number + 1, Release);
        self.by_hash.insert(hash, number);
        writer.bytes += PARTITION_BYTES;
    }
}

#[inline(always)]
fn key_words(partition: &[u8]) -> [u64; KEY_WORDS] {
    [partition.len() as u64, abbreviate(partition)]
}

impl IndexWriter {
    #[inline(always)]
    fn append(&mut self, entry: Entry<'_>) -> Address {
        let (address, bytes) = entry.append_to(&mut self.appender);
        self.bytes += bytes;
        address
    }

    fn append_version(
        &mut self,
        arena: &Arena,
        key: RowKey<'_>,
        row: &[u8],
        previous: Address,
    ) -> Address {
        let folded = &mut Vec::new();
        self.append(Entry::first(key, row).on_top_of(arena, previous, folded))
    }
}
