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
mod entry;
mod gaps;
mod index;
mod memory;
mod slots;
mod sorted;
mod spans;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use arena::{Address, Arena};
pub(crate) use cursor::MemtableCursor;
use entry::Entry;
#[cfg(feature = "lab")]
pub(crate) use entry::HEADER_BYTES as ENTRY_BYTES;
use gaps::Gaps;
pub(crate) use gaps::{Gap, Stage};
use index::{Index, Partition};
#[cfg(feature = "lab")]
pub(crate) use index::{PARTITION_BYTES, ROW_BYTES, WIDE_PARTITION_BYTES};
pub(crate) use slots::Whereabouts;
use sorted::{Handle, Position, Probe, Sorted};
use spans::Spans;

use crate::error::Malformed;
use crate::row::{KeyHash, RowKey, Span, StoredRow};
use crate::stats::WriteStats;
use crate::threading::{AtomicBool, RwLock, RwLockWriteGuard};
use crate::time::{Stamp, StampRange};

/// A span, its two keys' counts, and its copy while layers merge.
const SPAN_BYTES: usize = 2 * size_of::<Span>() + 64;

pub(crate) struct Memtable {
    arena: Arc<Arena>,
    /// Cleared before the first write, so that until then a get needs no lock.
    is_blank: AtomicBool,
    contents: RwLock<Contents>,
    /// The partitions that have been put in order so far, with their numbers for addresses. Locked
    /// before `contents`.
    order: RwLock<Sorted>,
}

#[derive(Default)]
struct Contents {
    index: Index,
    spans: Spans,
    row_stamps: StampRange,
    span_stamps: StampRange,
    may_expire: bool,
    written: WriteStats,
    /// Of rows and spans.
    writes: u64,
    gaps: Gaps,
}

/// A memtable as it was at one moment.
#[derive(Clone)]
pub(crate) struct Mark {
    end: Address,
    pub spans: Spans,
    pub row_stamps: StampRange,
    pub writes: u64,
    pub has_gaps: bool,
}

impl Default for Memtable {
    fn default() -> Self {
        Self::with(Index::default())
    }
}

impl Memtable {
    fn with(index: Index) -> Self {
        let contents = Contents { index, ..Contents::default() };
        let arena = contents.index.appender.arena().clone();
        Self {
            arena,
            is_blank: AtomicBool::new(true),
            contents: RwLock::new(contents),
            order: RwLock::default(),
        }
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
        self.is_blank.store(false, Release);
        MemtableWriter { arena: &self.arena, contents }
    }

    #[inline(always)]
    pub fn is_blank(&self) -> bool {
        self.is_blank.load(Acquire)
    }

    pub fn mark(&self) -> Mark {
        let contents = self.contents.read();
        Mark {
            end: contents.index.appender.end(),
            spans: contents.spans.clone(),
            row_stamps: contents.row_stamps,
            writes: contents.writes,
            has_gaps: !contents.gaps.is_empty(),
        }
    }

    /// The highest stamp of its rows and spans.
    pub fn newest(&self) -> Stamp {
        let contents = self.contents.read();
        contents.row_stamps.newest.max(contents.span_stamps.newest)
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

    /// The versions of a row that must be merged, and the stamp up to which spans hide it. Without
    /// a mark, as of now.
    #[inline]
    pub fn get(
        &self,
        key: RowKey<'_>,
        partition_hash: KeyHash,
        mark: Option<&Mark>,
    ) -> (Option<impl Iterator<Item = &[u8]> + use<'_>>, Stamp) {
        let contents = self.contents.read();
        let newest = contents.index.find_row(&self.arena, key, partition_hash);
        let hidden_up_to = mark.map_or(&contents.spans, |mark| &mark.spans).hidden_up_to(key.bytes);
        drop(contents);
        let end = mark.map_or(Address(u32::MAX), |mark| mark.end);
        let entry = newest.and_then(|newest| Entry::visible(&self.arena, newest, end));
        (entry.map(|entry| entry.versions(&self.arena)), hidden_up_to)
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

    /// The gap around `key`, if a reader at `stage` may jump it.
    pub fn gap_around(&self, key: &[u8], stage: Stage) -> Option<Gap> {
        self.contents.read().gaps.find(key, stage).cloned()
    }

    /// Keeps a gap that a reader found as of `mark`, unless more than `patience` writes since would
    /// have to be held against it.
    pub fn add_gap(&self, gap: Gap, mark: &Mark, patience: u64) {
        let Contents { index, gaps, writes, .. } = &mut *self.contents.write();
        if *writes - mark.writes <= patience {
            gaps.add(gap);
            let since = Entry::between(&self.arena, mark.end, index.appender.end());
            since.for_each(|entry| gaps.revive(entry.key.bytes));
        }
    }

    /// Puts the partitions that arrived since the last call in order. Writers wait only while
    /// their addresses are copied.
    fn update_order(&self) {
        if self.order.read().len() == self.contents.read().index.partitions() {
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
    /// Adds a fresh row, or with `span_end` the span that the row deletes. Returns the memory taken.
    #[inline]
    pub fn insert(
        &mut self,
        key: RowKey<'_>,
        span_end: Option<&[u8]>,
        row: &[u8],
    ) -> Result<usize, Malformed> {
        let (contents, parsed) = (&mut *self.contents, StoredRow::parse(row)?);
        let before = contents.index.bytes;
        contents.writes += 1;
        if let Some(end) = span_end {
            let deletion = parsed.deletion().ok_or(Malformed)?;
            contents.span_stamps.include(deletion.stamp);
            contents.spans.add(Span {
                start: key.bytes.into(),
                end: end.into(),
                split: key.split,
                deletion,
            });
            contents.index.bytes += SPAN_BYTES + key.bytes.len() + end.len();
        } else {
            contents.row_stamps.include(parsed.stamp());
            contents.may_expire |= parsed.has_expiry();
            contents.index.insert(self.arena, key, row);
            if !contents.gaps.is_empty() && !planted!(GapOutlivesWrite) {
                contents.gaps.revive(key.bytes);
            }
        }
        Ok(contents.index.bytes - before)
    }

    #[inline]
    pub fn tell(&self, whereabouts: &Whereabouts) {
        whereabouts.note(&self.contents.index.by_hash);
    }

    #[inline]
    pub fn count_written(&mut self, user_bytes: u64, log_bytes: u64) {
        let written = &mut self.contents.written;
        // In a replay it comes from disk, and may be anything.
        written.user_bytes = written.user_bytes.saturating_add(user_bytes);
        written.log_bytes += log_bytes;
    }
}
