//! Finds how many user bytes are live, shadowed and expired: exactly by a scan, or from a sample of
//! stored rows.
//!
//! A sampled row counts as live, at its merged size, only if it is the newest version of its key. So
//! overwrites, deletes and expiry all show, and no row counts twice.

use std::collections::BTreeMap;
use std::iter::{self, Sum};
use std::sync::Arc;

use super::{Cursor, Merge, Moment};
use crate::error::Result;
use crate::row::{Direction, KeyHash, KeyRange, RowKey, State, StoredRow, Ticket};
use crate::sstable::{Purpose, SsTable};
use crate::stats::{Measure, ReadStats, SpaceStats};
use crate::vfs::FileNumber;

const SAMPLES: usize = 384;
const MIN_SAMPLES_PER_RUN: usize = 16;
/// Its multiples spread evenly, and fall in step with no pattern in the data.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

/// Tells the user's size of an encoded key.
pub(crate) type KeyBytes<'a> = &'a dyn Fn(RowKey<'_>) -> usize;

/// User bytes. What is stored, and neither live nor expired, is shadowed.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Census {
    stored: f64,
    live: f64,
    expired: f64,
    is_incomplete: bool,
}

impl Census {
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

    fn times(self, factor: f64) -> Self {
        let Self { stored, live, expired, .. } = self;
        Self { stored: stored * factor, live: live * factor, expired: expired * factor, ..self }
    }

    fn plus(self, other: Self) -> Self {
        let Self { stored, live, expired, is_incomplete } = other;
        Self {
            stored: self.stored + stored,
            live: self.live + live,
            expired: self.expired + expired,
            is_incomplete: self.is_incomplete || is_incomplete,
        }
    }
}

impl Sum for Census {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Self::plus)
    }
}

impl Moment {
    pub fn exact_census(&self, key_bytes: KeyBytes<'_>) -> Result<Census> {
        let (everything, way) = (KeyRange::default(), (Direction::Forward, Purpose::Rewrite));
        let mut census = Census::default();
        let mut cursor = Cursor::new(self, &everything, way.0, way.1)?;
        while cursor.advance()? {
            let value_bytes = cursor.row()?.user_bytes()?.unwrap_or(0);
            census.live += (key_bytes(cursor.key()) + value_bytes) as f64;
        }
        // Each source alone, so that no version hides another.
        let memtables =
            self.memtables().map(|one| Merge::new(iter::once(one), &[], &everything, way));
        let runs =
            self.view.runs.chunks(1).map(|one| Merge::new(iter::empty(), one, &everything, way));
        for rows in memtables.chain(runs) {
            let mut rows = rows?;
            while rows.advance()? {
                rows.redeem()?;
                let version = StoredRow::parse(rows.row())?;
                census = census.plus(self.weigh(key_bytes(rows.key()), version)?);
            }
        }
        Ok(census)
    }

    /// Rows that cannot be read do not count.
    pub fn estimated_census(&self, key_bytes: KeyBytes<'_>) -> Census {
        let sampled = self.view.memtables.iter().flat_map(|memtable| memtable.sample(SAMPLES));
        let in_memory = sampled.map(|(key, row, rows)| {
            self.share(key, row, key_bytes).unwrap_or(Census::UNREADABLE).times(rows)
        });
        // A few tickets among many rows may stand for most of the bytes, so their rows are sampled instead.
        let files = self.view.runs.iter().flat_map(|run| run.files.iter());
        let value_files = files.flat_map(|file| &file.value_files);
        let value_files = BTreeMap::from_iter(value_files.map(|file| (file.info.number, file)));
        let value_files = Vec::from_iter(value_files.into_values().cloned());
        let runs = self.view.runs.iter().map(|run| &run.files[..]).chain([&value_files[..]]);
        let total: u64 = runs.clone().map(plain_bytes).sum();
        let on_disk = runs.map(|run| {
            let samples = (SAMPLES as u64 * plain_bytes(run) / total.max(1)) as usize;
            self.estimate_run(run, samples.max(MIN_SAMPLES_PER_RUN), key_bytes)
        });
        in_memory.chain(on_disk).sum()
    }

    fn estimate_run(
        &self,
        run: &[Arc<SsTable>],
        samples: usize,
        key_bytes: KeyBytes<'_>,
    ) -> Census {
        let (mut census, mut weights) = (Census::default(), 0.0);
        let bytes = plain_bytes(run) as f64;
        let mut places = spread(samples as u64).map(|along| along * bytes).peekable();
        let mut start = 0.0;
        for file in run {
            let len = file.info.plain_bytes as f64;
            while let Some(place) = places.next_if(|&place| place < start + len) {
                // A file may hold only spans.
                if file.info.rows == 0 {
                    continue;
                }
                let sample = file.rows(Purpose::Query).and_then(|mut rows| {
                    let weight = rows.seek_fraction((place - start) / len)? / len;
                    let (key, row) = (rows.key(), rows.row());
                    let counts = match file.info.is_value_file {
                        true => self.has_ticket(key, file.info.number)?,
                        false => !Ticket::is(row),
                    };
                    let share = counts.then(|| self.share(key, row, key_bytes)).transpose()?;
                    Ok((weight, share.unwrap_or_default()))
                });
                let (weight, share) = sample.unwrap_or((0.0, Census::UNREADABLE));
                (census, weights) = (census.plus(share.times(weight)), weights + weight);
            }
            start += len;
        }
        let rows: u64 = run.iter().map(|file| file.info.rows).sum();
        if weights > 0.0 { census.times(rows as f64 / weights) } else { census }
    }

    fn has_ticket(&self, key: RowKey<'_>, value_file: FileNumber) -> Result<bool> {
        let files = self.view.runs.iter().filter_map(|run| run.file_for(key.bytes));
        for file in files.filter(|file| file.info.claims.contains_key(&value_file)) {
            let row = file.get(
                key.bytes,
                KeyHash::of(key.bytes),
                Purpose::Query,
                &mut ReadStats::default(),
            )?;
            if row.and_then(|row| Ticket::of(&row)).is_some_and(|ticket| ticket.file == value_file)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// All that one stored version of a row accounts for.
    fn share(&self, key: RowKey<'_>, version: &[u8], key_bytes: KeyBytes<'_>) -> Result<Census> {
        let (version, key_bytes) = (StoredRow::parse(version)?, key_bytes(key));
        let live = self.view.look_up(key, Purpose::Query).get(
            (&self.marks, self.now),
            &mut ReadStats::default(),
            |row, value_bytes| {
                if row.row.stamp() == version.stamp() { key_bytes + value_bytes } else { 0 }
            },
        )?;
        Ok(Census { live: live.unwrap_or(0) as f64, ..self.weigh(key_bytes, version)? })
    }

    /// What a version stores, and how much of that has expired. Its key expires with its last value.
    fn weigh(&self, key_bytes: usize, version: StoredRow<'_>) -> Result<Census> {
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
        Ok(Census { stored: stored as f64, expired: expired as f64, ..Census::default() })
    }
}

/// Where to take `samples` samples, as rising fractions of the whole.
pub(crate) fn spread(samples: u64) -> impl Iterator<Item = f64> {
    let place = move |n: f64| (n + (n * GOLDEN_RATIO + 0.5).fract()) / samples as f64;
    (0..samples).map(move |n| place(n as f64))
}

fn plain_bytes(run: &[Arc<SsTable>]) -> u64 {
    run.iter().map(|file| file.info.plain_bytes).sum()
}
