//! A table's newest writes, in memory.
//!
//! Partitions are hashed, not sorted, so a write costs about one cache miss. Their order is built
//! only when a scan across partitions, or the flush, asks for it.
//!
//! One writer at a time applies a whole commit under the write lock. Readers hold the read lock
//! just to find addresses; the rows themselves never move. Addresses rise, so the arena's end at
//! some moment is all that a snapshot needs.

mod arena;
mod cursor;
mod dead_ranges;
mod entry;
mod index;
mod memory;
mod range_tombstones;
mod slots;
mod sorted;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use arena::{Address, Arena};
pub(crate) use cursor::MemtableCursor;
use dead_ranges::DeadRanges;
pub(crate) use dead_ranges::{DeadRange, Epoch};
use entry::Entry;
#[cfg(feature = "lab")]
pub(crate) use entry::HEADER_BYTES as ENTRY_BYTES;
use index::{Index, Partition};
#[cfg(feature = "lab")]
pub(crate) use index::{PARTITION_BYTES, ROW_BYTES, WIDE_PARTITION_BYTES};
use range_tombstones::RangeTombstones;
pub(crate) use slots::PrefetchHint;
use sorted::{Handle, Position, Probe, Sorted};

use crate::error::Malformed;
use crate::row::{KeyHash, RangeTombstone, RowKey, StoredRow};
use crate::stats::WriteStats;
use crate::storage::wal::Mutation;
use crate::threading::{AtomicBool, RwLock, RwLockWriteGuard, rank};
use crate::time::{Stamp, StampRange};

/// A range tombstone, its two keys' counts, and its copy while layers merge.
const RANGE_TOMBSTONE_BYTES: usize = 2 * size_of::<RangeTombstone>() + 64;

pub(crate) struct Memtable {
    arena: Arc<Arena>,
    /// Cleared before the first write, so that until then a get needs no lock.
    is_empty: AtomicBool,
    contents: RwLock<rank::Memtable, Contents>,
    /// The partitions that have been put in order so far, with their numbers for addresses. Locked
    /// before `contents`.
    order: RwLock<rank::MemtableOrder, Sorted>,
}

#[derive(Default)]
struct Contents {
    index: Index,
    range_tombstones: RangeTombstones,
    row_stamps: StampRange,
    tombstone_stamps: StampRange,
    may_expire: bool,
    written: WriteStats,
    /// Of rows and range tombstones.
    writes: u64,
    dead_ranges: DeadRanges,
}

/// A memtable as it was at one moment.
#[derive(Clone)]
pub(crate) struct MemtableSnapshot {
    end: Address,
    pub range_tombstones: RangeTombstones,
    pub row_stamps: StampRange,
    pub writes: u64,
    pub has_dead_ranges: bool,
}

impl Default for Memtable {
    fn default() -> Self {
        Self::with(Index::default())
    }
}

impl Memtable {
    fn with(index: Index) -> Self {
        let arena = index.appender.arena().clone();
        let contents = RwLock::new(Contents { index, ..Contents::default() });
        Self { arena, is_empty: true.into(), contents, order: RwLock::default() }
    }

    /// An empty one in the same memory, which spares its writer the page faults and the rehashes.
    pub fn recycled(self) -> Self {
        drop(self.arena);
        let mut index = std::mem::take(&mut self.contents.write().index);
        index.clear();
        Self::with(index)
    }

    /// Keeps readers out until the commit has been applied.
    #[inline]
    pub fn write(&self) -> MemtableWriter<'_> {
        let contents = self.contents.write();
        self.is_empty.store(false, Release);
        MemtableWriter { arena: &self.arena, contents }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.is_empty.load(Acquire)
    }

    pub fn snapshot(&self) -> MemtableSnapshot {
        let contents = self.contents.read();
        MemtableSnapshot {
            end: contents.index.appender.end(),
            range_tombstones: contents.range_tombstones.clone(),
            row_stamps: contents.row_stamps,
            writes: contents.writes,
            has_dead_ranges: !contents.dead_ranges.is_empty(),
        }
    }

    /// The highest stamp of its rows and range tombstones.
    pub fn newest(&self) -> Stamp {
        let contents = self.contents.read();
        contents.row_stamps.newest.max(contents.tombstone_stamps.newest)
    }

    /// Whether any of its cells has a time to live.
    pub fn may_expire(&self) -> bool {
        self.contents.read().may_expire
    }

    pub fn bytes(&self) -> usize {
        self.contents.read().index.bytes
    }

    /// The user and log bytes of the commits that it holds.
    pub fn written(&self) -> WriteStats {
        self.contents.read().written
    }

    /// The versions of a row that must be merged, and the stamp up to which range tombstones hide it. Without
    /// a snapshot, as of now.
    #[inline]
    pub fn get(
        &self,
        key: RowKey<'_>,
        partition_hash: KeyHash,
        snapshot: Option<&MemtableSnapshot>,
    ) -> (Option<impl Iterator<Item = &[u8]> + use<'_>>, Stamp) {
        let contents = self.contents.read();
        let newest = contents.index.find_row(&self.arena, key, partition_hash);
        let tombstones = snapshot.map_or(&contents.range_tombstones, |own| &own.range_tombstones);
        let deleted_through = tombstones.deleted_through(key.bytes);
        drop(contents);
        let end = snapshot.map_or(Address(u32::MAX), |snapshot| snapshot.end);
        let entry = newest.and_then(|newest| Entry::visible(&self.arena, newest, end));
        (entry.map(|entry| entry.versions(&self.arena)), deleted_through)
    }

    pub fn has_row(&self, key: RowKey<'_>, partition_hash: KeyHash) -> bool {
        self.contents.read().index.find_row(&self.arena, key, partition_hash).is_some()
    }

    pub fn has_partition(&self, partition: &[u8], hash: KeyHash) -> bool {
        self.contents.read().index.find_partition(&self.arena, partition, hash).is_some()
    }

    /// About `count` rows, evenly spread: each one's key, its newest version, and how many rows it
    /// stands for.
    pub fn sample(&self, count: usize) -> Vec<(RowKey<'_>, &[u8], f64)> {
        let index = &self.contents.read().index;
        let stride = index.rows.div_ceil(count).max(1);
        let rows = (0..index.partitions()).flat_map(|number| {
            let (many, only) = match index.partition(number) {
                Partition::Wide(rows) => (Some(rows.after(Position::default())), None),
                Partition::Single(only) => (None, Some(only)),
            };
            many.into_iter().flatten().map(Handle::address).chain(only)
        });
        let weight = index.rows as f64 / index.rows.div_ceil(stride) as f64;
        let entries = rows.step_by(stride).map(|address| Entry::read(&self.arena, address));
        entries.map(|entry| (entry.key, entry.row, weight)).collect()
    }

    /// The dead range around `key`, if a reader at `epoch` may jump it.
    pub fn dead_range_around(&self, key: &[u8], epoch: Epoch) -> Option<DeadRange> {
        self.contents.read().dead_ranges.find(key, epoch).cloned()
    }

    /// Keeps a dead range that a reader found as of `snapshot`, unless more than `patience` writes since would
    /// have to be held against it.
    pub fn add_dead_range(&self, range: DeadRange, snapshot: &MemtableSnapshot, patience: u64) {
        let Contents { index, dead_ranges, writes, .. } = &mut *self.contents.write();
        if *writes - snapshot.writes <= patience {
            dead_ranges.add(range);
            let since = Entry::between(&self.arena, snapshot.end, index.appender.end());
            since.for_each(|entry| dead_ranges.invalidate(entry.key.bytes));
        }
    }

    /// Puts the partitions that arrived since the last call in order. Writers wait only while
    /// their addresses are copied.
    fn update_order(&self) {
        let ordered = self.order.read().len();
        if ordered == self.contents.read().index.partitions() {
            return;
        }
        let mut order = self.order.write();
        let (ordered, contents) = (order.len(), self.contents.read());
        let numbers = ordered..contents.index.partitions();
        let firsts: Vec<_> =
            numbers.clone().map(|number| contents.index.any_row_of(number)).collect();
        drop(contents);
        let key_of =
            |number: usize| Entry::read(&self.arena, firsts[number - ordered]).key.partition();
        let mut arrivals: Vec<_> =
            numbers.map(|number| Handle::new(key_of(number), Address(number as u32))).collect();
        arrivals.sort_unstable();
        for tied in arrivals.chunk_by_mut(|a, b| a.head() == b.head()) {
            tied.sort_by_cached_key(|handle| key_of(handle.number()));
        }
        if ordered == 0 {
            return *order = Sorted::of(&arrivals);
        }
        for handle in arrivals {
            let position =
                self.position_in(&order, &self.contents.read().index, key_of(handle.number()));
            order.insert(position, handle);
        }
    }

    /// Before the first partition whose key is not below `key`.
    fn position_in(&self, order: &Sorted, index: &Index, key: &[u8]) -> Position {
        let key_at = |number: Address| index.partition_key(&self.arena, number.0 as usize);
        order.search(&Probe::new(key, key_at)).0
    }
}

pub(crate) struct MemtableWriter<'a> {
    arena: &'a Arena,
    contents: RwLockWriteGuard<'a, Contents>,
}

impl MemtableWriter<'_> {
    #[inline]
    pub fn publish(&self, hint: &PrefetchHint) {
        hint.publish(&self.contents.index.by_hash);
    }

    /// Returns the memory taken. `overhead` is what the log has spent on it beside its own bytes.
    #[inline]
    pub fn apply(&mut self, mutation: &Mutation<'_>, overhead: usize) -> Result<usize, Malformed> {
        let Mutation { key, range_end, row, user_bytes, encoded, .. } = *mutation;
        let contents = &mut *self.contents;
        let parsed = StoredRow::parse(row)?;
        // In a replay the count comes from disk, and may be anything.
        contents.written.user_bytes = contents.written.user_bytes.saturating_add(user_bytes);
        contents.written.log_bytes += (overhead + encoded.len()) as u64;
        let before = contents.index.bytes;
        contents.writes += 1;
        if let Some(end) = range_end {
            let deletion = parsed.deletion().ok_or(Malformed)?;
            contents.tombstone_stamps.include(deletion.stamp);
            contents.range_tombstones.add(RangeTombstone {
                start: key.bytes.into(),
                end: end.into(),
                partition_len: key.partition_len,
                deletion,
            });
            contents.index.bytes += RANGE_TOMBSTONE_BYTES + key.bytes.len() + end.len();
        } else {
            contents.row_stamps.include(parsed.stamp());
            contents.may_expire |= parsed.has_expiry();
            contents.index.insert(self.arena, key, row);
            if !contents.dead_ranges.is_empty() && !planted!(DeadRangeOutlivesWrite) {
                contents.dead_ranges.invalidate(key.bytes);
            }
        }
        Ok(contents.index.bytes - before)
    }
}
