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
mod index;
mod sorted;
mod spans;

use std::sync::Arc;

use arena::{Address, Arena};
pub(crate) use cursor::MemtableCursor;
use entry::Entry;
#[cfg(feature = "lab")]
pub(crate) use entry::HEADER_BYTES as ENTRY_BYTES;
use index::Index;
#[cfg(feature = "lab")]
pub(crate) use index::{PARTITION_BYTES, ROW_BYTES, WIDE_PARTITION_BYTES};
use sorted::{Handle, Probe, Sorted};
use spans::Spans;

use crate::error::Malformed;
use crate::row::{KeyHash, RowKey, Span, StoredRow};
use crate::stats::WriteStats;
use crate::threading::{RwLock, RwLockWriteGuard};
use crate::time::{Stamp, StampRange};

/// A span, its two keys' counts, and its copy while layers merge.
const SPAN_BYTES: usize = 2 * size_of::<Span>() + 64;

pub(crate) struct Memtable {
    arena: Arc<Arena>,
    contents: RwLock<Contents>,
    /// The partitions that have been put in order so far. Locked before `contents`.
    order: RwLock<Sorted>,
}

#[derive(Default)]
struct Contents {
    index: Index,
    spans: Spans,
    row_stamps: StampRange,
    written: WriteStats,
}

/// A memtable as it was at one moment.
#[derive(Clone)]
pub(crate) struct Mark {
    end: Address,
    pub spans: Spans,
    pub row_stamps: StampRange,
}

impl Default for Memtable {
    fn default() -> Self {
        let contents = Contents::default();
        let arena = contents.index.appender.arena().clone();
        Self { arena, contents: RwLock::new(contents), order: RwLock::default() }
    }
}

impl Memtable {
    /// Keeps readers out until the commit has been applied.
    #[inline]
    pub fn write(&self) -> MemtableWriter<'_> {
        MemtableWriter { arena: &self.arena, contents: self.contents.write() }
    }

    pub fn mark(&self) -> Mark {
        let contents = self.contents.read();
        Mark {
            end: contents.index.appender.end(),
            spans: contents.spans.clone(),
            row_stamps: contents.row_stamps,
        }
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
        let rows = index.partitions.iter().flat_map(|partition| {
            let many = partition.rows.iter().flat_map(|rows| rows.after(Default::default()));
            many.map(Handle::address).chain(partition.rows.is_none().then_some(partition.first))
        });
        let weight = index.rows as f64 / index.rows.div_ceil(stride) as f64;
        let entries = rows.step_by(stride).map(|address| Entry::read(&self.arena, address));
        entries.map(|entry| (entry.key, entry.row, weight)).collect()
    }

    fn partition_at(&self, address: Address) -> &[u8] {
        Entry::read(&self.arena, address).key.partition()
    }

    /// Puts the partitions that arrived since the last call in order. Writers wait only while
    /// their addresses are copied.
    fn update_order(&self) {
        if self.order.read().len() == self.contents.read().index.partitions.len() {
            return;
        }
        let mut order = self.order.write();
        let firsts: Vec<Address> = self.contents.read().index.partitions[order.len()..]
            .iter()
            .map(|partition| partition.first)
            .collect();
        let key_at = |address| self.partition_at(address);
        let mut arrivals: Vec<Handle> =
            firsts.into_iter().map(|first| Handle::new(key_at(first), first)).collect();
        arrivals.sort_unstable();
        for tied in arrivals.chunk_by_mut(|a, b| a.head() == b.head()) {
            tied.sort_by_cached_key(|handle| key_at(handle.address()));
        }
        let only_appending = order.len() == 0;
        for handle in arrivals {
            let position = match only_appending {
                true => order.end(),
                false => order.search(&Probe::new(key_at(handle.address()), key_at)).0,
            };
            order.insert(position, handle);
        }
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
        if let Some(end) = span_end {
            let deletion = parsed.deletion().ok_or(Malformed)?;
            contents.spans.add(Span {
                start: key.bytes.into(),
                end: end.into(),
                split: key.split,
                deletion,
            });
            contents.index.bytes += SPAN_BYTES + key.bytes.len() + end.len();
        } else {
            contents.row_stamps.include(parsed.stamp());
            contents.index.insert(self.arena, key, row);
        }
        Ok(contents.index.bytes - before)
    }

    #[inline]
    pub fn count_written(&mut self, user_bytes: u64, log_bytes: u64) {
        let written = &mut self.contents.written;
        // In a replay it comes from disk, and may be anything.
        written.user_bytes = written.user_bytes.saturating_add(user_bytes);
        written.log_bytes += log_bytes;
    }
}
