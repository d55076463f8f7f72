//! Finds how many user bytes are live: exactly by a scan, or from a sample of stored rows.
//!
//! A sampled row counts, at its merged size, only if it is the newest version of its key. So
//! overwrites, deletes and expiry all show, and no row counts twice.

use super::{Cursor, Moment, SortedRun};
use crate::error::Result;
use crate::row::{Direction, KeyRange, RowKey, StoredRow};
use crate::sstable::Purpose;
use crate::stats::ReadStats;

const SAMPLES: usize = 384;
const MIN_SAMPLES_PER_RUN: usize = 16;
/// Its multiples spread evenly, and fall in step with no pattern in the data.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

/// Tells the user's size of an encoded key.
pub(crate) type KeyBytes<'a> = &'a dyn Fn(RowKey<'_>) -> usize;

impl Moment {
    pub fn exact_live_bytes(&self, key_bytes: KeyBytes<'_>) -> Result<u64> {
        let everything = KeyRange::default();
        let mut cursor = Cursor::new(self, &everything, Direction::Forward, Purpose::Rewrite)?;
        let mut total = 0;
        while let Some(value_bytes) = cursor.advance()? {
            total += (key_bytes(cursor.key()) + value_bytes) as u64;
        }
        Ok(total)
    }

    /// Rows that cannot be read are not live.
    pub fn estimated_live_bytes(&self, key_bytes: KeyBytes<'_>) -> u64 {
        let sampled = self.view.memtables.iter().flat_map(|memtable| memtable.sample(SAMPLES));
        let in_memory: f64 = sampled
            .map(|(key, row, rows)| rows * self.share(key, row, key_bytes).unwrap_or(0.0))
            .sum();
        let total: u64 = self.view.runs.iter().map(plain_bytes).sum();
        let on_disk = self.view.runs.iter().map(|run| {
            let samples = (SAMPLES as u64 * plain_bytes(run) / total.max(1)) as usize;
            self.estimate_run(run, samples.max(MIN_SAMPLES_PER_RUN), key_bytes)
        });
        (in_memory + on_disk.sum::<f64>()).round() as u64
    }

    fn estimate_run(&self, run: &SortedRun, samples: usize, key_bytes: KeyBytes<'_>) -> f64 {
        let (mut live, mut weights) = (0.0, 0.0);
        let stride = plain_bytes(run) as f64 / samples as f64;
        let mut places = (0..samples)
            .map(|n| (n as f64 + (n as f64 * GOLDEN_RATIO + 0.5).fract()) * stride)
            .peekable();
        let mut start = 0.0;
        for file in run.files.iter() {
            let len = file.info.plain_bytes as f64;
            while let Some(place) = places.next_if(|&place| place < start + len) {
                let sample = file.rows(Purpose::Query).and_then(|mut rows| {
                    let weight = rows.seek_fraction((place - start) / len)? / len;
                    Ok((weight, self.share(rows.key(), rows.row(), key_bytes)?))
                });
                let (weight, share) = sample.unwrap_or_default();
                (live, weights) = (live + weight * share, weights + weight);
            }
            start += len;
        }
        let rows: u64 = run.files.iter().map(|file| file.info.rows).sum();
        if weights > 0.0 { rows as f64 * live / weights } else { 0.0 }
    }

    /// The live bytes that one stored version of a row accounts for.
    fn share(&self, key: RowKey<'_>, version: &[u8], key_bytes: KeyBytes<'_>) -> Result<f64> {
        let stamp = StoredRow::parse(version)?.stamp();
        let share = self.view.get(
            key,
            (&self.marks, self.now),
            &mut ReadStats::default(),
            |row, value_bytes| {
                if row.row.stamp() == stamp { key_bytes(key) + value_bytes } else { 0 }
            },
        )?;
        Ok(share.unwrap_or(0) as f64)
    }
}

fn plain_bytes(run: &SortedRun) -> u64 {
    run.files.iter().map(|file| file.info.plain_bytes).sum()
}
