//! Finds how many user bytes are live, shadowed and expired: exactly by a scan, or from a sample of
//! stored rows.
//!
//! A sampled row counts as live, at its merged size, only if it is the newest version of its key. So
//! overwrites, deletes and expiry all show, and no row counts twice.

use std::collections::BTreeMap;
use std::iter;
use std::sync::Arc;

use super::{Cursor, Merge, ReadState, plain_bytes};
use crate::error::Result;
use crate::row::{BlobRef, Direction, KeyHash, KeyRange, RowKey, State, StoredRow};
use crate::stats::{Measure, ReadStats, SpaceStats};
use crate::storage::sstable::{Purpose, SsTable};
use crate::vfs::FileNumber;

const SAMPLES: usize = 384;
const MIN_SAMPLES_PER_RUN: usize = 16;
/// Its multiples spread evenly, and fall in step with no pattern in the data.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

/// Tells the user's size of an encoded key.
pub(crate) type KeyBytes<'a> = &'a dyn Fn(RowKey<'_>) -> usize;

/// User bytes. What is stored, and neither live nor expired, is shadowed.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct SpaceEstimate {
    stored: f64,
    live: f64,
    expired: f64,
    is_incomplete: bool,
}

impl SpaceEstimate {
    const UNREADABLE: Self = Self { stored: 0.0, live: 0.0, expired: 0.0, is_incomplete: true };

    pub fn add_to(self, space: &mut SpaceStats) {
        let add = |sum: &mut u64, bytes: f64| *sum = sum.saturating_add(bytes.round() as u64);
        add(&mut space.live_bytes, self.live);
        add(&mut space.shadowed_bytes, self.stored - self.live - self.expired);
        add(&mut space.expired_bytes, self.expired);
        if self.is_incomplete {
            space.measure = Measure::Incomplete;
        }
    }

    fn add(&mut self, other: Self, weight: f64) {
        self.stored += weight * other.stored;
        self.live += weight * other.live;
        self.expired += weight * other.expired;
        self.is_incomplete |= other.is_incomplete;
    }
}

impl ReadState {
    pub fn exact_space(&self, key_bytes: KeyBytes<'_>) -> Result<SpaceEstimate> {
        let (everything, way) = (KeyRange::default(), (Direction::Forward, Purpose::Rewrite));
        let mut estimate = SpaceEstimate::default();
        let uncached = Self { purpose: Purpose::Rewrite, ..self.clone() };
        let mut cursor = Cursor::new(&uncached, &everything, Direction::Forward)?;
        while cursor.advance()? {
            let value_bytes = cursor.row()?.user_bytes()?.unwrap_or(0);
            estimate.live += (key_bytes(cursor.key()) + value_bytes) as f64;
        }
        // Each source alone, so that no version hides another.
        let memtables =
            self.memtables().map(|one| Merge::new(iter::once(one), &[], &everything, way));
        let runs =
            self.version.runs.chunks(1).map(|one| Merge::new(iter::empty(), one, &everything, way));
        for rows in memtables.chain(runs) {
            let mut rows = rows?;
            while rows.advance()? {
                rows.resolve_blob()?;
                let version = StoredRow::parse(rows.row())?;
                estimate.add(self.weigh(key_bytes(rows.key()), version)?, 1.0);
            }
        }
        Ok(estimate)
    }

    /// Rows that cannot be read do not count.
    pub fn estimated_space(&self, key_bytes: KeyBytes<'_>) -> SpaceEstimate {
        let mut estimate = SpaceEstimate::default();
        for (key, row, rows) in self.version.memtables.iter().flat_map(|own| own.sample(SAMPLES)) {
            estimate
                .add(self.share(key, row, key_bytes).unwrap_or(SpaceEstimate::UNREADABLE), rows);
        }
        // A few blob references among many rows may stand for most of the bytes, so their rows are sampled instead.
        let blob_files = self.version.files().flat_map(|file| &file.blob_files);
        let blob_files = BTreeMap::from_iter(blob_files.map(|file| (file.info.number, file)));
        let blob_files = Vec::from_iter(blob_files.into_values().cloned());
        let runs = self.version.runs.iter().map(|run| &run.files[..]).chain([&blob_files[..]]);
        let total: u64 = runs.clone().map(plain_bytes).sum();
        for run in runs {
            let samples = (SAMPLES as u64 * plain_bytes(run) / total.max(1)) as usize;
            let (sample, weight) = self.sample(run, samples.max(MIN_SAMPLES_PER_RUN), key_bytes);
            estimate.add(sample, weight);
        }
        estimate
    }

    /// The sum of a run's samples, and the factor that scales it to the whole run.
    fn sample(
        &self,
        run: &[Arc<SsTable>],
        samples: usize,
        key_bytes: KeyBytes<'_>,
    ) -> (SpaceEstimate, f64) {
        let mut estimate = SpaceEstimate::default();
        let mut weights = 0.0;
        let bytes = plain_bytes(run) as f64;
        let mut places = spread(samples as u64).map(|along| along * bytes).peekable();
        let mut start = 0.0;
        for file in run {
            let len = file.info.plain_bytes as f64;
            while let Some(place) = places.next_if(|&place| place < start + len) {
                // A file may hold only range tombstones.
                if file.info.rows == 0 {
                    continue;
                }
                let sample = file.rows(Purpose::Query).and_then(|mut rows| {
                    let weight = rows.seek_fraction((place - start) / len)? / len;
                    let (key, row) = (rows.key(), rows.row());
                    let counts = match file.info.is_blob_file {
                        true => self.has_blob_ref(key, file.info.number)?,
                        false => !BlobRef::is(row),
                    };
                    let share = counts.then(|| self.share(key, row, key_bytes)).transpose()?;
                    Ok((weight, share.unwrap_or_default()))
                });
                let (weight, share) = sample.unwrap_or((0.0, SpaceEstimate::UNREADABLE));
                estimate.add(share, weight);
                weights += weight;
            }
            start += len;
        }
        let rows: u64 = run.iter().map(|file| file.info.rows).sum();
        (estimate, if weights > 0.0 { rows as f64 / weights } else { 1.0 })
    }

    fn has_blob_ref(&self, key: RowKey<'_>, blob_file: FileNumber) -> Result<bool> {
        let files = self.version.runs.iter().filter_map(|run| run.file_for(key.bytes));
        for file in files.filter(|file| file.info.blob_refs.contains_key(&blob_file)) {
            let stats = &mut ReadStats::default();
            let row = file.get(key.bytes, KeyHash::of(key.bytes), Purpose::Query, stats)?;
            if row.and_then(|row| BlobRef::of(&row)).is_some_and(|own| own.file == blob_file) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// All that one stored version of a row accounts for.
    fn share(&self, key: RowKey<'_>, row: &[u8], key_bytes: KeyBytes<'_>) -> Result<SpaceEstimate> {
        let version = StoredRow::parse(row)?;
        let key_bytes = key_bytes(key);
        let lookup = self.version.look_up(key, Purpose::Query);
        let live =
            lookup.get(&self.snapshots, self.now, &mut ReadStats::default(), |row, bytes| {
                if row.row.stamp() == version.stamp() { key_bytes + bytes } else { 0 }
            })?;
        Ok(SpaceEstimate { live: live.unwrap_or(0) as f64, ..self.weigh(key_bytes, version)? })
    }

    /// What a version stores, and how much of that has expired. Its key expires with its last value.
    fn weigh(&self, key_bytes: usize, version: StoredRow<'_>) -> Result<SpaceEstimate> {
        let (mut stored, mut expired, mut any_live) = (key_bytes, None, false);
        let mut cells = version.cells();
        while let Some(cell) = cells.next()? {
            let bytes = cell.value.len() + cell.slot.path.map_or(0, <[u8]>::len);
            stored += bytes;
            if cell.is_live(self.now) {
                any_live = true;
            } else if cell.state != State::Deleted {
                *expired.get_or_insert(0) += bytes;
            }
        }
        let expired = expired.map_or(0, |bytes| if any_live { bytes } else { key_bytes + bytes });
        Ok(SpaceEstimate { stored: stored as f64, expired: expired as f64, ..Default::default() })
    }
}

/// Where to take `samples` samples, as rising fractions of the whole.
pub(crate) fn spread(samples: u64) -> impl Iterator<Item = f64> {
    let place = move |n: f64| (n + (n * GOLDEN_RATIO + 0.5).fract()) / samples as f64;
    (0..samples).map(move |n| place(n as f64))
}
