//! Walks a memtable's rows in key order, one way, while the writer goes on adding more.
//!
//! It takes addresses a batch at a time, and finds its place again by the last key.

use super::arena::{Address, Arena};
use super::entry::Entry;
use super::index::{Index, Partition, clustering_probe};
use super::order::PartitionOrder;
use super::{Contents, Memtable, MemtableSnapshot};
use crate::error::Malformed;
use crate::row::{Direction, KeyHash, RowKey, just_after, merge_versions};

const FIRST_BATCH: usize = 16;
const LARGEST_BATCH: usize = 256;
/// In key order, rows lie all over the arena. So each is asked for this long before its turn.
const ROWS_AHEAD: usize = 8;
const LINES_AHEAD: usize = 3;

pub(crate) struct MemtableCursor<'a> {
    index: &'a Index,
    order: &'a PartitionOrder,
    end: Address,
    direction: Direction,
    /// Set if the scan stays in one partition.
    partition: Option<(&'a [u8], KeyHash)>,
    batch: Vec<Address>,
    taken: usize,
    /// A batch shorter than this is the last.
    batch_limit: usize,
    key: RowKey<'a>,
    /// `None` while the row is in `merged`.
    row: Option<&'a [u8]>,
    merged: Vec<u8>,
}

impl<'a> MemtableCursor<'a> {
    /// `None` if nothing was ever written.
    pub fn new(
        memtable: &'a Memtable,
        snapshot: &MemtableSnapshot,
        direction: Direction,
        partition: Option<(&'a [u8], KeyHash)>,
    ) -> Option<Self> {
        let Contents { index, order, .. } = memtable.contents()?;
        if partition.is_none() {
            order.update(index);
        }
        Some(Self {
            index,
            order,
            end: snapshot.end,
            direction,
            partition,
            batch: Vec::new(),
            taken: 0,
            batch_limit: FIRST_BATCH,
            key: RowKey { bytes: &[], partition_len: 0 },
            row: None,
            merged: Vec::new(),
        })
    }

    #[inline]
    pub fn key(&self) -> RowKey<'a> {
        self.key
    }

    #[inline]
    pub fn row(&self) -> &[u8] {
        self.row.unwrap_or(&self.merged)
    }

    /// Moves to the first row at or after `from`; backward, to the last row before it. `None` is
    /// the far end. Returns whether there is such a row.
    pub fn seek(&mut self, from: Option<&[u8]>) -> Result<bool, Malformed> {
        self.batch_limit = FIRST_BATCH;
        self.fetch(from);
        self.advance()
    }

    #[inline]
    pub fn advance(&mut self) -> Result<bool, Malformed> {
        let arena = self.index.arena();
        loop {
            let Some(&newest) = self.batch.get(self.taken) else {
                if self.fetch_more() {
                    continue;
                }
                return Ok(false);
            };
            self.taken += 1;
            if let Some(&soon) = self.batch.get(self.taken + ROWS_AHEAD) {
                arena.prefetch(soon, LINES_AHEAD);
            }
            let Some(entry) = Entry::visible(arena, newest, self.end) else { continue };
            self.key = entry.key;
            let rows = || entry.versions(arena).map(|entry| entry.row);
            self.row = match entry.below {
                None => Some(entry.row),
                Some(_) => merge_versions(rows(), &mut self.merged)?.and_then(|at| rows().nth(at)),
            };
            return Ok(true);
        }
    }

    fn fetch_more(&mut self) -> bool {
        let Some(&last) = self.batch.get(self.batch_limit - 1) else { return false };
        let last = Entry::read(self.index.arena(), last).key.bytes;
        self.batch_limit = (self.batch_limit * 4).min(LARGEST_BATCH);
        match self.direction {
            Direction::Forward => self.fetch(Some(&just_after(last))),
            Direction::Backward => self.fetch(Some(last)),
        }
        true
    }

    fn fetch(&mut self, from: Option<&[u8]>) {
        self.fill_batch(from);
        let first = self.batch.iter().take(ROWS_AHEAD + 1);
        first.for_each(|&address| self.index.arena().prefetch(address, LINES_AHEAD));
    }

    fn fill_batch(&mut self, from: Option<&[u8]>) {
        let (index, direction, arena) = (self.index, self.direction, self.index.arena());
        self.batch.clear();
        self.batch.reserve(self.batch_limit);
        self.taken = 0;
        let mut batch =
            Batch { addresses: &mut self.batch, limit: self.batch_limit, arena, direction };
        if let Some((partition, hash)) = self.partition {
            if let Some(number) = index.find_partition(partition, hash) {
                let clustering = from.and_then(|from| from.strip_prefix(partition));
                batch.add(index.partition(number), clustering);
            }
            return;
        }

        // A key inside a partition sorts just after that partition's own key.
        let before =
            from.and_then(|_| self.order.collect(index, from, Direction::Backward, 1).next());
        let inside = before.zip(from).and_then(|(number, from)| {
            Some((number, from.strip_prefix(index.partition_key(number))?))
        });
        if let Some((number, clustering)) = inside {
            batch.add(index.partition(number), Some(clustering));
        }
        let room = batch.limit - batch.addresses.len();
        if room > 0 {
            let others = self.order.collect(index, from, direction, room + 1);
            let whole = others.filter(|&number| inside.is_none_or(|(own, _)| own != number));
            whole.for_each(|number| batch.add(index.partition(number), None));
        }
    }
}

struct Batch<'a> {
    addresses: &'a mut Vec<Address>,
    limit: usize,
    arena: &'a Arena,
    direction: Direction,
}

impl Batch<'_> {
    /// Adds a partition's rows, from a clustering key on.
    #[inline(always)]
    fn add(&mut self, partition: Partition<'_>, from: Option<&[u8]>) {
        let room = self.limit - self.addresses.len();
        let forward = self.direction == Direction::Forward;
        if room == 0 {
            return;
        }
        let rows = match partition {
            Partition::Wide(rows) => rows,
            Partition::Single(only) => {
                let clustering = || Entry::read(self.arena, only).key.clustering();
                if from.is_none_or(|from| (clustering() >= from) == forward) {
                    self.addresses.push(only);
                }
                return;
            }
        };
        let from = from.map(|from| clustering_probe(self.arena, from));
        rows.collect(from.as_ref(), self.direction, self.addresses, self.limit);
    }
}
