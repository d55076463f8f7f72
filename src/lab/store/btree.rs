//! The B-tree, holding the engine's own keys and rows.
//!
//! A value is `partition_len varint | row`, as in an SSTable. A B-tree knows nothing of expiry, so reads skip
//! expired rows, and a sweep deletes them by ranges, as an application would.

use std::ops::Bound;
use std::time::Duration;

use super::{Answers, Observation, SWEEPS_PER_TTL, Site, Store, Trouble, scan_bounds};
use crate::btree::{BTree, BTreeOptions};
use crate::clock::DatabaseClock;
use crate::codec::{Decoder, put_varint};
use crate::error::{Malformed, Result};
use crate::lab::script::Order;
use crate::lab::{Columns, Counters, Level, Pace, RowId};
use crate::row::{
    KeyRange, LiveRow, MergedRow, RowBuilder, RowKey, Slot, StoredRow, WriteKind, WriteTime,
    just_after, stamp_row,
};
use crate::schema::keys::{EncodedKey, KeyLayout};
use crate::schema::rows::Row;
use crate::schema::{Codec, Column, Role, Schema, Stored};
use crate::stats::{ReadStats, WriteStats};
use crate::time::{Millis, Stamp};
use crate::value::Value;

type Untyped = Vec<Value>;

pub(super) struct Paged {
    tree: BTree,
    schema: Schema,
    columns: Columns,
    clock: DatabaseClock,
    ttl: Option<Duration>,
    last_stamp: Stamp,
    last_sweep: Millis,
    value: Vec<u8>,
    /// The tree would count encoded bytes, and the sweeps too.
    user_bytes: u64,
    reads: ReadStats,
    swept: ReadStats,
}

impl Paged {
    pub fn open(site: &Site<'_>) -> Result<Self> {
        let columns = site.outline.columns.clone();
        let mut options = BTreeOptions::new().memory_budget(site.lab.memory_budget).merger(merge);
        options.sync_interval = options.sync_interval.filter(|_| site.lab.pace == Pace::Live);
        let clock = DatabaseClock::new(site.clock.clone(), DatabaseClock::first_time(&*site.clock));
        Ok(Self {
            tree: options.open_on(site.vfs(), site.path)?,
            schema: schema_of(&columns)?,
            columns,
            ttl: site.outline.ttl,
            last_stamp: Stamp::default(),
            last_sweep: clock.now(),
            clock,
            value: Vec::new(),
            user_bytes: 0,
            reads: ReadStats::default(),
            swept: ReadStats::default(),
        })
    }

    fn key(&self, id: &RowId) -> Result<EncodedKey> {
        let mut key = EncodedKey::default();
        let values = (&&id.partition, &&id.clustering);
        self.schema.keys.encode_row::<Untyped, Untyped>(values, &mut key).map(|()| key)
    }

    /// Leaves the row in `self.value`.
    fn encode(&mut self, id: &RowId, cells: &Row, effect: WriteKind) -> Result<EncodedKey> {
        let key = self.key(id)?;
        self.value.clear();
        put_varint(&mut self.value, key.as_row_key().partition_len as u64);
        let timing = WriteTime { stamp: None, ttl_millis: self.ttl.map(Millis::count) };
        let start = self.value.len();
        let mut row = RowBuilder::begin(&mut self.value, effect, timing);
        if effect == WriteKind::Replace {
            row.set(Slot::MARKER, Some(&[]));
        }
        for (name, value) in cells.iter() {
            let place = self.schema.place(name)?;
            let value = Stored::Plain(value.as_ref());
            place.encode(value, |bytes| row.set(place.slot(), Some(bytes)))?;
        }
        self.user_bytes += (key.user_bytes + row.finish()?) as u64;
        let (now, stamp) = self.clock.now_with_stamp();
        self.last_stamp = self.last_stamp.max(stamp).next();
        stamp_row(&mut self.value[start..], self.last_stamp, now);
        Ok(key)
    }

    /// Returns the user bytes of the rows.
    fn read(&mut self, range: &KeyRange, mut limit: usize, answers: &mut Answers) -> Result<u64> {
        let (now, mut bytes) = (self.clock.now(), 0);
        if limit == 0 {
            return Ok(0);
        }
        let end = range.end.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
        let mut scan = self.tree.scan((Bound::Included(&range.start[..]), end))?;
        while limit > 0
            && let Some((key, value)) = scan.next_entry()?
        {
            let (key, row) = decode(key, value, now)?;
            match row.user_bytes()? {
                Some(value_bytes) => {
                    bytes += self.schema.keys.user_bytes(key) + value_bytes;
                    limit -= 1;
                    answers.add_row(key, row)?;
                }
                None => self.reads.dead_rows_skipped += 1,
            }
        }
        Ok(bytes as u64)
    }

    /// Its reads do not count, as a compaction's do not.
    fn sweep(&mut self) -> Result<()> {
        let (now, before) = (self.clock.now(), self.tree.stats().reads);
        let (mut dead, mut follows_dead) = (Vec::<(Vec<u8>, Vec<u8>)>::new(), false);
        let mut scan = self.tree.scan(..)?;
        while let Some((key, value)) = scan.next_entry()? {
            let is_dead = decode(key, value, now)?.1.user_bytes()?.is_none();
            match dead.last_mut() {
                Some((_, end)) if is_dead && follows_dead => *end = just_after(key),
                _ if is_dead => dead.push((key.to_vec(), just_after(key))),
                _ => {}
            }
            follows_dead = is_dead;
        }
        drop(scan);
        let after = self.tree.stats().reads;
        self.swept.reads += after.reads - before.reads;
        self.swept.blocks += after.blocks - before.blocks;
        self.swept.bytes_touched += after.bytes_touched - before.bytes_touched;
        self.last_sweep = now;
        dead.iter().try_for_each(|(start, end)| self.tree.delete_range(&start[..]..&end[..]))
    }
}

fn schema_of(columns: &Columns) -> Result<Schema> {
    let partition = columns.partition.iter();
    let partition = partition.map(|(name, of)| Column::of_key(name, of.clone(), Role::Partition));
    let clustering = columns.clustering.iter().map(|(name, of, order)| {
        let role = match order {
            Order::Ascending => Role::Ascending,
            Order::Descending => Role::Descending,
        };
        Column::of_key(name, of.clone(), role)
    });
    let mut schema = Schema::new(KeyLayout {
        partition: partition.collect(),
        clustering: clustering.collect(),
        token_order: false,
    });
    for (name, of) in &columns.values {
        schema.add_column(name, Codec::Plain(of.clone()), Role::Regular)?;
    }
    Ok(schema)
}

fn decode<'a>(key: &'a [u8], value: &'a [u8], now: Millis) -> Result<(RowKey<'a>, LiveRow<'a>)> {
    let mut input = Decoder(value);
    let partition_len = Some(input.number()?)
        .filter(|&partition_len| partition_len <= key.len())
        .ok_or(Malformed)?;
    let row = LiveRow { row: StoredRow::parse(input.0)?, deleted_through: Stamp::MIN, now };
    Ok((RowKey { bytes: key, partition_len }, row))
}

/// Lays the cells of an update over the stored row.
fn merge(old: Option<&[u8]>, cells: &[u8]) -> Result<Vec<u8>> {
    let Some(old) = old else { return Ok(cells.to_vec()) };
    let (mut old, mut new, mut row) = (Decoder(old), Decoder(cells), Vec::new());
    old.varint()?;
    new.varint()?;
    MergedRow::of([old.0, new.0])?.encode(&mut row);
    Ok([&cells[..cells.len() - new.0.len()], &row].concat())
}

impl Store for Paged {
    fn put(&mut self, id: &RowId, row: &Row) -> Result<()> {
        let key = self.encode(id, row, WriteKind::Replace)?;
        self.tree.put(key.as_row_key().bytes, &self.value)
    }

    fn update(&mut self, id: &RowId, cells: &Row) -> Result<()> {
        if cells.is_empty() {
            return Ok(());
        }
        let key = self.encode(id, cells, WriteKind::Update)?;
        self.tree.merge(key.as_row_key().bytes, &self.value)
    }

    fn delete(&mut self, id: &RowId) -> Result<()> {
        let key = self.key(id)?;
        self.user_bytes += key.user_bytes as u64;
        self.tree.delete(key.as_row_key().bytes)
    }

    fn get(&mut self, id: &RowId, answers: &mut Answers) -> Result<()> {
        let (key, now) = (self.key(id)?, self.clock.now());
        let Some(value) = self.tree.get(key.as_row_key().bytes)? else { return Ok(()) };
        let (stored, row) = decode(key.as_row_key().bytes, value, now)?;
        let Some(value_bytes) = row.user_bytes()? else {
            self.reads.dead_rows_skipped += 1;
            return Ok(());
        };
        self.reads.bytes_returned += (key.user_bytes + value_bytes) as u64;
        answers.add_row(stored, row)
    }

    fn scan(&mut self, from: &RowId, limit: usize, answers: &mut Answers) -> Result<()> {
        let (keys, bounds) = (&self.schema.keys, scan_bounds(&self.columns, from));
        let (mut range, mut partition) = (KeyRange::default(), EncodedKey::default());
        if self.columns.clustering.is_empty() {
            keys.narrow_to_partitions::<Untyped, &[Value]>(&mut range, &bounds)?;
        } else {
            keys.encode_partition::<Untyped>(&&from.partition, &mut partition)?;
            range = partition.whole_partition();
            keys.narrow_to_rows::<Untyped, &[Value]>(&mut range, &bounds)?;
        }
        self.reads.bytes_returned += self.read(&range, limit, answers)?;
        Ok(())
    }

    fn maintain(&mut self) -> Result<(), Trouble> {
        let is_due = |ttl| self.clock.now().before(ttl / SWEEPS_PER_TTL) > self.last_sweep;
        if self.ttl.is_some_and(is_due) {
            self.sweep()?;
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<(), Trouble> {
        if self.ttl.is_some() {
            self.sweep()?;
        }
        Ok(self.tree.checkpoint()?)
    }

    fn observe(&mut self) -> Result<Observation> {
        let stats = self.tree.stats();
        let writes = WriteStats {
            user_bytes: self.user_bytes,
            log_bytes: stats.log_bytes,
            manifest_bytes: stats.head_bytes,
            ..WriteStats::default()
        };
        let reads = ReadStats {
            reads: stats.reads.reads - self.swept.reads,
            runs_consulted: stats.reads.reads - self.swept.reads,
            blocks: stats.reads.blocks - self.swept.blocks,
            bytes_touched: stats.reads.bytes_touched - self.swept.bytes_touched,
            ..self.reads
        };
        let page_bytes = stats.eviction_bytes + stats.checkpoint_bytes;
        let shape =
            stats.level_pages.iter().enumerate().rev().zip(0..).map(|((up, &pages), level)| {
                let pages = pages + if up == 0 { stats.overflow_pages } else { 0 };
                Level { level, parts: pages, bytes: pages * stats.page_bytes }
            });
        Ok(Observation {
            counters: Counters { writes, page_bytes, reads },
            disk_bytes: stats.disk_bytes,
            peak_disk_bytes: stats.peak_disk_bytes,
            estimated_live_bytes: None,
            shape: shape.collect(),
        })
    }

    fn read_all(&mut self, answers: &mut Answers) -> Result<u64> {
        self.read(&KeyRange::default(), usize::MAX, answers)
    }
}
