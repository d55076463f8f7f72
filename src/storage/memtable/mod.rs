//! A table's newest writes, in memory.
//!
//! Partitions are hashed, not sorted, so a write costs about one cache miss.
//!
//! One writer at a time adds a whole commit, and readers take no lock. Rows never move and their addresses rise, so
//! the arena's end after the last commit tells what may be seen. The writer publishes that in one word, which is
//! also all that a snapshot needs.

mod arena;
mod cursor;
mod dead_ranges;
mod entry;
mod handle;
mod index;
mod leaf;
mod memory;
mod order;
mod pool;
mod published;
mod range_tombstones;
mod slots;
mod sorted;
#[cfg(test)]
#[cfg(not(shuttle))]
mod tests;

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use arena::Address;
use crossbeam_utils::CachePadded;
pub(crate) use cursor::MemtableCursor;
use dead_ranges::DeadRanges;
pub(crate) use dead_ranges::{DeadRange, Epoch};
use entry::Entry;
#[cfg(feature = "lab")]
pub(crate) use entry::HEADER_BYTES as ENTRY_BYTES;
use index::{Index, IndexWriter, Partition, clustering_probe};
#[cfg(feature = "lab")]
pub(crate) use index::{PARTITION_BYTES, ROW_BYTES, WIDE_PARTITION_BYTES};
use order::PartitionOrder;
use published::{Position, Published};
use range_tombstones::RangeTombstones;
pub(crate) use slots::PrefetchHint;

use crate::error::Malformed;
use crate::row::{Direction, KeyHash, KeyRange, RangeTombstone, RowKey, StoredRow};
use crate::stats::WriteStats;
use crate::storage::wal::Mutation;
use crate::threading::{Mutex, MutexGuard, RwLock, rank};
use crate::time::{Millis, Stamp, StampRange};

/// A range tombstone, its two keys' counts, and its copy while layers merge.
const RANGE_TOMBSTONE_BYTES: usize = 2 * size_of::<RangeTombstone>() + 64;

#[derive(Default)]
pub(crate) struct Memtable {
    /// The first write makes them, so an idle table costs little.
    contents: OnceLock<Box<Contents>>,
    /// The sum of the last positions of the table's earlier memtables, so that epochs go on rising.
    writes_before: u64,
    has_dead_ranges: AtomicBool,
    dead_ranges: CachePadded<RwLock<rank::DeadRanges, DeadRanges>>,
    writer: CachePadded<Mutex<rank::Memtable, Writer>>,
}

/// What readers use.
struct Contents {
    index: Index,
    order: PartitionOrder,
    published: Published,
}

#[derive(Default)]
struct Writer {
    index: IndexWriter,
    range_tombstones: RangeTombstones,
    range_tombstone_count: u32,
    row_stamps: StampRange,
    tombstone_stamps: StampRange,
    may_expire: bool,
    first_write: Option<Millis>,
    written: WriteStats,
}

/// A memtable as it was at one moment.
#[derive(Clone, Default)]
pub(crate) struct MemtableSnapshot {
    end: Address,
    pub range_tombstones: RangeTombstones,
    /// It may take in later rows too.
    pub row_stamps: StampRange,
    /// It rises with each commit to the table.
    pub writes: u64,
    pub has_dead_ranges: bool,
}

impl Contents {
    fn new(index: Index) -> Box<Self> {
        Self { index, order: PartitionOrder::default(), published: Published::default() }.into()
    }
}

impl Memtable {
    #[inline(always)]
    fn contents(&self) -> Option<&Contents> {
        self.contents.get().map(Box::as_ref)
    }

    /// An empty one in the same memory, which spares its writer the page faults and the rehashes.
    pub fn recycled(mut self) -> Self {
        let Some(Contents { mut index, .. }) = self.contents.take().map(|own| *own) else {
            return Self::default();
        };
        let mut writer = std::mem::take(&mut self.writer.get_mut().index);
        index.clear(&mut writer);
        let writer = Mutex::new(Writer { index: writer, ..Writer::default() }).into();
        Self { contents: Contents::new(index).into(), writer, ..Self::default() }
    }

    /// Makes this empty memtable the one that takes a table's writes after `frozen`.
    pub fn following(mut self, frozen: &Self) -> Self {
        let _no_new_range = frozen.writer.lock();
        let dead_ranges = frozen.dead_ranges.write().hand_on();
        self.writes_before = frozen.writes();
        self.has_dead_ranges = (!dead_ranges.is_empty()).into();
        self.dead_ranges = RwLock::new(dead_ranges).into();
        self
    }

    /// Readers see what it adds once it is dropped.
    #[inline]
    pub fn write(&self) -> MemtableWriter<'_> {
        let writer = self.writer.lock();
        let contents = self.contents.get_or_init(|| Contents::new(Index::new(&writer.index)));
        MemtableWriter { memtable: self, contents, writer }
    }

    /// As [`MemtableSnapshot::writes`], now.
    pub fn writes(&self) -> u64 {
        self.writes_before + self.contents().map_or(0, |own| own.published.position().writes())
    }

    #[inline]
    pub fn snapshot(&self) -> MemtableSnapshot {
        let (writes, has_dead_ranges) = (self.writes_before, self.has_dead_ranges.load(Acquire));
        let Some(Contents { published, .. }) = self.contents() else {
            return MemtableSnapshot { writes, has_dead_ranges, ..MemtableSnapshot::default() };
        };
        let (position, range_tombstones) = published.read(RangeTombstones::clone);
        MemtableSnapshot {
            end: position.end,
            range_tombstones: range_tombstones.unwrap_or_default(),
            row_stamps: published.row_stamps(),
            writes: writes + position.writes(),
            has_dead_ranges,
        }
    }

    /// The highest stamp of its rows and range tombstones.
    pub fn newest(&self) -> Stamp {
        let writer = self.writer.lock();
        writer.row_stamps.newest.max(writer.tombstone_stamps.newest)
    }

    /// Whether any of its cells has a time to live.
    pub fn may_expire(&self) -> bool {
        self.contents().is_some_and(|own| own.published.may_expire())
    }

    /// None of its cells or tombstones has died before this time.
    pub fn first_write(&self) -> Millis {
        self.writer.lock().first_write.unwrap_or(Millis::NEVER)
    }

    pub fn bytes(&self) -> usize {
        self.writer.lock().index.bytes
    }

    /// The user and log bytes of the commits that it holds.
    pub fn written(&self) -> WriteStats {
        self.writer.lock().written
    }

    /// The versions of a row that must be merged, and the stamp up to which range tombstones hide it. Without
    /// a snapshot, as of now.
    #[inline]
    pub fn get(
        &self,
        key: RowKey<'_>,
        partition_hash: KeyHash,
        snapshot: Option<&MemtableSnapshot>,
    ) -> (Option<impl Iterator<Item = Entry<'_>> + Clone + use<'_>>, Stamp) {
        let Some(Contents { index, published, .. }) = self.contents() else {
            return (None, Stamp::MIN);
        };
        let find = || index.find_partition(key.partition(), partition_hash);
        let mut partition = find();
        let (end, deleted_through) = match snapshot {
            Some(own) => (own.end, own.range_tombstones.deleted_through(key.bytes)),
            // So a get that misses does not take the writer's cache line from it.
            None if partition.is_none() && !published.has_range_tombstones() => {
                return (None, Stamp::MIN);
            }
            None => {
                let (position, deleted_through) =
                    published.read(|all| all.deleted_through(key.bytes));
                // One commit may have deleted the row and then written it.
                partition = partition.or_else(|| deleted_through.and_then(|_| find()));
                (position.end, deleted_through.unwrap_or(Stamp::MIN))
            }
        };
        let newest = partition.and_then(|number| index.find_row(number, key));
        let entry = newest.and_then(|newest| Entry::visible(index.arena(), newest, end));
        (entry.map(|entry| entry.versions(index.arena())), deleted_through)
    }

    pub fn has_row(&self, key: RowKey<'_>, partition_hash: KeyHash) -> bool {
        self.contents().is_some_and(|Contents { index, .. }| {
            let partition = index.find_partition(key.partition(), partition_hash);
            partition.and_then(|number| index.find_row(number, key)).is_some()
        })
    }

    pub fn has_partition(&self, partition: &[u8], hash: KeyHash) -> bool {
        self.contents().is_some_and(|own| own.index.find_partition(partition, hash).is_some())
    }

    /// About `count` rows, evenly spread: each one's key, its newest version, and how many rows it
    /// stands for.
    pub fn sample(&self, count: usize) -> Vec<(RowKey<'_>, &[u8], f64)> {
        let Some(Contents { index, .. }) = self.contents() else { return Vec::new() };
        let mut rows = Vec::new();
        for number in 0..index.partitions() {
            match index.partition(number) {
                Partition::Single(only) => rows.push(only),
                Partition::Wide(all) => {
                    let from = clustering_probe(index.arena(), &[]);
                    all.collect(Some(&from), Direction::Forward, &mut rows, usize::MAX);
                }
            }
        }
        let stride = rows.len().div_ceil(count).max(1);
        let weight = rows.len() as f64 / rows.len().div_ceil(stride) as f64;
        let entries =
            rows.iter().step_by(stride).map(|&address| Entry::read(index.arena(), address));
        entries.map(|entry| (entry.key, entry.row, weight)).collect()
    }

    /// The dead range around `key`, if a reader at `epoch` may jump it.
    pub fn dead_range_around(&self, key: &[u8], epoch: Epoch) -> Option<DeadRange> {
        self.dead_ranges.read().find(key, epoch).cloned()
    }

    /// Takes off the ends of `range` what a reader at `epoch` may jump.
    pub fn skip_dead_ranges(&self, range: &mut KeyRange, epoch: Epoch) {
        self.dead_ranges.read().narrow(range, epoch);
    }

    /// Keeps a dead range that a reader found as of `snapshot`, unless a commit is under way, or more than `patience`
    /// writes since would have to be held against it.
    pub fn add_dead_range(
        &self,
        range: DeadRange,
        snapshot: &MemtableSnapshot,
        patience: usize,
        most_bytes: usize,
    ) {
        let Some(writer) = self.writer.try_lock() else { return };
        let appender = &writer.index.appender;
        let since = || Entry::between(appender.arena(), snapshot.end, appender.end());
        if since().nth(patience).is_none() {
            let mut dead_ranges = self.dead_ranges.write();
            dead_ranges.add(range, most_bytes);
            since().for_each(|entry| dead_ranges.invalidate(entry.key.bytes));
            self.has_dead_ranges.store(true, Release);
        }
    }
}

pub(crate) struct MemtableWriter<'a> {
    memtable: &'a Memtable,
    contents: &'a Contents,
    writer: MutexGuard<'a, Writer>,
}

impl MemtableWriter<'_> {
    #[inline]
    pub fn update_hint(&self, hint: &PrefetchHint) {
        hint.publish(&self.contents.index.by_hash);
    }

    /// Has readers wait until it is dropped. A commit to several memtables does that to all before it drops any,
    /// so that nobody sees half of it.
    pub fn hold_readers(&self) {
        self.contents.published.withdraw();
    }

    /// Returns the memory taken. `overhead` is what the log has spent on it beside its own bytes.
    #[inline]
    pub fn apply(&mut self, mutation: &Mutation<'_>, overhead: usize) -> Result<usize, Malformed> {
        let Mutation { key, range_end, row, user_bytes, encoded, .. } = *mutation;
        let writer = &mut *self.writer;
        let parsed = StoredRow::parse(row)?;
        // In a replay the count comes from disk, and may be anything.
        writer.written.user_bytes = writer.written.user_bytes.saturating_add(user_bytes);
        writer.written.log_bytes += (overhead + encoded.len()) as u64;
        writer
            .first_write
            .get_or_insert_with(|| parsed.written().unwrap_or(parsed.stamp().millis()));
        let before = writer.index.bytes;
        if let Some(end) = range_end {
            let deletion = parsed.deletion().ok_or(Malformed)?;
            writer.tombstone_stamps.include(deletion.stamp);
            writer.range_tombstones.add(RangeTombstone {
                start: key.bytes.into(),
                end: end.into(),
                partition_len: key.partition_len,
                deletion,
            });
            writer.range_tombstone_count += 1;
            self.contents.published.expect_range_tombstones();
            writer.index.bytes += RANGE_TOMBSTONE_BYTES + key.bytes.len() + end.len();
        } else {
            writer.row_stamps.include(parsed.stamp());
            writer.may_expire |= parsed.has_expiry();
            self.contents.index.insert(&mut writer.index, key, row);
            if self.memtable.has_dead_ranges.load(Relaxed) && !planted!(DeadRangeOutlivesWrite) {
                self.memtable.dead_ranges.write().invalidate(key.bytes);
            }
        }
        Ok(writer.index.bytes - before)
    }
}

impl Drop for MemtableWriter<'_> {
    #[inline]
    fn drop(&mut self) {
        let Writer {
            index, range_tombstones, range_tombstone_count, row_stamps, may_expire, ..
        } = &*self.writer;
        let position =
            Position { end: index.appender.end(), range_tombstones: *range_tombstone_count };
        self.contents.published.publish(position, range_tombstones, *row_stamps, *may_expire);
    }
}
