//! From a sample of rows, when it will pay to rewrite a file or to flush the memtables.
//!
//! The sample goes through the very rule that the rewrite would apply. So what cannot be purged yet
//! promises nothing, and a rewrite that this asks for always frees something.

use std::iter;

use crate::error::Result;
use crate::row::{BlobRef, Direction, MergedRow, RowKey, State, StoredRow};
use crate::stats::ReadStats;
use crate::storage::memtable::Memtable;
use crate::storage::read::spread;
use crate::storage::rewrite::Purge;
use crate::storage::sstable::{Purpose, SsTable};
use crate::time::{Millis, Stamp};

const SAMPLES: u64 = 64;
/// From this share on, a rewrite writes at most three bytes for each that it frees.
const WORTHWHILE_SHARE: f64 = 0.25;
/// Expired data that is less than that stays for its time to live again, and at least this long.
const LEAST_STAY_MILLIS: i64 = 3_600_000;
const LONG_AGO: Millis = Millis(i64::MIN);

/// Bytes that a rewrite frees from some time on.
struct Reclaimable {
    time: Millis,
    bytes: f64,
    /// `None` if they were deleted, or are tombstones.
    ttl_millis: Option<i64>,
}

#[derive(Default)]
pub(crate) struct GarbageEstimate {
    bytes: f64,
    reclaimable: Vec<Reclaimable>,
}

impl GarbageEstimate {
    /// `purge` is the rule for a job that takes just this file.
    pub(super) fn of_file(file: &SsTable, purge: &Purge) -> Result<Self> {
        let mut estimate = Self::default();
        let samples = SAMPLES.min(2 * file.info.rows);
        for along in spread(samples) {
            let mut rows = file.rows(Purpose::Query)?;
            let weight = rows.seek_fraction(along)? / samples as f64;
            if !BlobRef::is(rows.row()) {
                estimate.add_row(rows.key(), rows.row(), weight, purge)?;
            }
        }
        estimate.add_blobs(file, purge)?;

        let mut from = file.info.start.clone();
        let samples = SAMPLES.min(file.info.range_tombstones);
        let weight = file.info.range_tombstones as f64 / samples as f64;
        for _ in 0..samples {
            let tombstone = file.nearest_tombstone(&from, Direction::Forward, Purpose::Query)?;
            let Some(tombstone) = tombstone else { break };
            let bytes = weight * tombstone.plain_bytes() as f64;
            estimate.bytes += bytes;
            let time = purge.end_of_grace(tombstone.deletion.at);
            if time > purge.now || purge.can_drop_range_tombstone(&tombstone) {
                estimate.add(time, bytes, None);
            }
            from = tombstone.end.to_vec();
        }
        Ok(estimate)
    }

    /// A few blob references among many rows may stand for most of the bytes, so they get a sample of their own.
    fn add_blobs(&mut self, file: &SsTable, purge: &Purge) -> Result<()> {
        let blob_bytes = file.info.blob_refs.values().sum::<u64>() as f64;
        if blob_bytes == 0.0 {
            return Ok(());
        }
        let mut places = spread(SAMPLES).map(|along| along * blob_bytes).peekable();
        let (mut rows, stats) = (file.rows(Purpose::Rewrite)?, &mut ReadStats::default());
        let (mut has_row, mut passed) = (rows.seek(&[], Direction::Forward, stats)?, 0.0);
        while has_row && places.peek().is_some() {
            rows.load_row()?;
            let bytes = BlobRef::of(rows.row()).map_or(0.0, |blob_ref| blob_ref.plain_bytes.into());
            passed += bytes;
            let hits = iter::from_fn(|| places.next_if(|&place| place < passed)).count();
            if hits > 0
                && let Some(row) =
                    file.resolve_blob((rows.key().bytes, rows.row()), Purpose::Rewrite, stats)?
            {
                let weight = hits as f64 / SAMPLES as f64 * blob_bytes / bytes;
                self.add_row(rows.key(), &row, weight, purge)?;
            }
            has_row = rows.advance(Direction::Forward, stats)?;
        }
        Ok(())
    }

    /// Adds a memtable's rows, with the bytes that expire. Returns whether it is rich in deletes,
    /// whose victims can go only after a flush.
    pub fn add_memtable(&mut self, memtable: &Memtable) -> Result<bool> {
        let (sample, mut deletes) = (memtable.sample(SAMPLES as usize), 0);
        for &(key, row, weight) in &sample {
            let (stored, merged) = (StoredRow::parse(row)?, MergedRow::of([row])?);
            let values = merged.cells.iter().filter(|cell| cell.state == State::Written);
            let count = values.clone().count();
            deletes += usize::from(count == 0);
            let bytes = weight * (key.bytes.len() + row.len()) as f64;
            self.bytes += bytes;
            for cell in values.filter(|cell| cell.end != Millis::NEVER) {
                self.add(cell.end, bytes / count as f64, Some(ttl_of(stored, cell.end)));
            }
        }
        let has_range_tombstones =
            memtable.snapshot().range_tombstones.layers().any(|layer| !layer.is_empty());
        Ok(has_range_tombstones
            || deletes > 0 && deletes as f64 >= WORTHWHILE_SHARE * sample.len() as f64)
    }

    fn add(&mut self, time: Millis, bytes: f64, ttl_millis: Option<i64>) {
        self.reclaimable.extend((bytes > 0.0).then_some(Reclaimable { time, bytes, ttl_millis }));
    }

    /// `weight` is the number of rows that it stands for.
    fn add_row(&mut self, key: RowKey<'_>, row: &[u8], weight: f64, purge: &Purge) -> Result<()> {
        let cleaned = &mut Vec::new();
        let left = purge.compact_tombstones(key, row, Stamp::MIN, cleaned)?;
        let (stored, size) = (StoredRow::parse(row)?, key.bytes.len() + row.len());
        let mut rest = left.map_or(0, |left| key.bytes.len() + left.len());
        self.bytes += weight * size as f64;
        let mut add = |time, bytes: usize, expiry: Option<Millis>| {
            self.add(time, weight * bytes as f64, expiry.map(|expiry| ttl_of(stored, expiry)));
        };
        let values =
            MergedRow::of([row])?.cells.into_iter().filter(|cell| cell.state == State::Written);
        let expired = values.map(|cell| cell.end).filter(|&end| end <= purge.now).max();
        add(expired.unwrap_or(LONG_AGO), size.saturating_sub(rest), expired);

        let Some(left) = left else { return Ok(()) };
        let left = MergedRow::of([left])?;
        for cell in
            left.cells.iter().filter(|own| own.is_live(purge.now) && own.end != Millis::NEVER)
        {
            add(cell.end, cell.value.len(), Some(cell.end));
            rest -= cell.value.len();
        }
        let last = left.cells.iter().map(|cell| cell.end).max().or(left.deletion.map(|d| d.at));
        // A row that is past its grace and still there is held by another file, not by time.
        if let Some(last) = last.filter(|&last| last != Millis::NEVER && last > purge.died_by) {
            add(purge.end_of_grace(last), rest, (last > purge.now).then_some(last));
        }
        Ok(())
    }

    /// When to rewrite. If that is still to come, it is the time to look again. `all_dead` is when
    /// the last row dies, if that is known.
    pub fn due(mut self, all_dead: Millis) -> Millis {
        self.reclaimable.sort_by_key(|own| own.time);
        let later = |time: Millis, millis| Millis(time.0.saturating_add(millis));
        let stay = |own: &Reclaimable| Some(own.ttl_millis?.max(LEAST_STAY_MILLIS));
        let overdue = self.reclaimable.iter().filter_map(|own| Some(later(own.time, stay(own)?)));
        let mut freed = 0.0;
        let ripe = self.reclaimable.iter().find(|own| {
            freed += own.bytes;
            freed >= WORTHWHILE_SHARE * self.bytes
        });
        // While more is dying it pays to wait, above all if the file can then be dropped unread.
        let worthwhile = ripe.map(|ripe| {
            let limit = later(ripe.time, ripe.ttl_millis.unwrap_or(0) / 4);
            let times = self.reclaimable.iter().map(|own| own.time).chain([all_dead]);
            times.filter(|&time| time <= limit).max().unwrap_or(limit)
        });
        overdue.chain(worthwhile).min().unwrap_or(Millis::NEVER)
    }
}

fn ttl_of(row: StoredRow<'_>, expiry: Millis) -> i64 {
    let written = row.written().unwrap_or_else(|| row.stamp().millis());
    expiry.0.saturating_sub(written.0).max(0)
}
