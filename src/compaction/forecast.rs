//! From a sample of rows, when it will pay to rewrite a file or to flush the memtables.
//!
//! The sample goes through the very rule that the rewrite would apply. So what cannot be purged yet
//! promises nothing, and a rewrite that this asks for always frees something.

use std::iter;

use super::Purge;
use crate::error::Result;
use crate::memtable::Memtable;
use crate::row::{Direction, KeyHash, MergedRow, RowKey, State, StoredRow, Ticket};
use crate::sstable::{Purpose, SsTable};
use crate::stats::ReadStats;
use crate::time::{Millis, Stamp};
use crate::tree::spread;

const SAMPLES: u64 = 64;
/// From this share on, a rewrite writes at most three bytes for each that it frees.
const WORTHWHILE_SHARE: f64 = 0.25;
/// Expired data that is less than that stays for its time to live again, and at least this long.
const LEAST_STAY_MILLIS: i64 = 3_600_000;
const LONG_AGO: Millis = Millis(i64::MIN);

/// Bytes that a rewrite frees from some time on.
struct Death {
    time: Millis,
    bytes: f64,
    /// `None` if they were deleted, or are tombstones.
    ttl_millis: Option<i64>,
}

#[derive(Default)]
pub(crate) struct Forecast {
    bytes: f64,
    deaths: Vec<Death>,
}

impl Forecast {
    /// `purge` is the rule for a job that takes just this file.
    pub(super) fn of_file(file: &SsTable, purge: &Purge) -> Result<Self> {
        let mut forecast = Self::default();
        let samples = SAMPLES.min(2 * file.info.rows);
        for along in spread(samples) {
            let mut rows = file.rows(Purpose::Query)?;
            let weight = rows.seek_fraction(along)? / samples as f64;
            if !Ticket::is(rows.row()) {
                forecast.add_row(rows.key(), rows.row(), weight, purge)?;
            }
        }
        forecast.add_rows_apart(file, purge)?;

        let (mut from, samples) = (file.info.start.clone(), SAMPLES.min(file.info.spans));
        for _ in 0..samples {
            let tally = &mut ReadStats::default();
            let span =
                file.spans(Purpose::Query)?.nearest_span(&from, Direction::Forward, tally)?;
            let Some(span) = span else { break };
            let bytes = span.start.len() + span.end.len() + size_of_val(&span.deletion);
            let bytes = bytes as f64 * file.info.spans as f64 / samples as f64;
            forecast.bytes += bytes;
            let time = purge.end_of_grace(span.deletion.at);
            if time > purge.now || purge.can_drop_span(&span) {
                forecast.deaths.push(Death { time, bytes, ttl_millis: None });
            }
            from = span.end.to_vec();
        }
        Ok(forecast)
    }

    /// A few tickets among many rows may stand for most of the bytes, so they get a sample of their own.
    fn add_rows_apart(&mut self, file: &SsTable, purge: &Purge) -> Result<()> {
        let claimed = file.info.claims.values().sum::<u64>() as f64;
        if claimed == 0.0 {
            return Ok(());
        }
        let mut places = spread(SAMPLES).map(|along| along * claimed).peekable();
        let (mut rows, tally) = (file.rows(Purpose::Rewrite)?, &mut ReadStats::default());
        let (mut has_row, mut passed) = (rows.seek(&[], Direction::Forward, tally)?, 0.0);
        while has_row && places.peek().is_some() {
            let bytes = Ticket::of(rows.row()).map_or(0.0, |ticket| ticket.plain_bytes.into());
            passed += bytes;
            let hits = iter::from_fn(|| places.next_if(|&place| place < passed)).count();
            if hits > 0
                && let Some(row) =
                    file.redeem((rows.key().bytes, rows.row()), Purpose::Rewrite, tally)?
            {
                let weight = hits as f64 / SAMPLES as f64 * claimed / bytes;
                self.add_row(rows.key(), &row, weight, purge)?;
            }
            has_row = rows.advance(Direction::Forward, tally)?;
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
            self.deaths.extend(values.filter(|cell| cell.end != Millis::NEVER).map(|cell| Death {
                time: cell.end,
                bytes: bytes / count as f64,
                ttl_millis: Some(ttl_of(stored, cell.end)),
            }));
        }
        let has_spans = memtable.mark().spans.layers().any(|layer| !layer.is_empty());
        Ok(has_spans || deletes > 0 && deletes as f64 >= WORTHWHILE_SHARE * sample.len() as f64)
    }

    /// `weight` is the number of rows that it stands for.
    fn add_row(&mut self, key: RowKey<'_>, row: &[u8], weight: f64, purge: &Purge) -> Result<()> {
        let cleaned = &mut Vec::new();
        let left = purge.scrub(key, row, Stamp::MIN, cleaned)?;
        let (stored, size) = (StoredRow::parse(row)?, key.bytes.len() + row.len());
        let mut rest = left.map_or(0, |left| key.bytes.len() + left.len());
        self.bytes += weight * size as f64;
        let mut add = |time, bytes: usize, expiry: Option<Millis>| {
            let ttl_millis = expiry.map(|expiry| ttl_of(stored, expiry));
            self.deaths.extend((bytes > 0).then_some(Death {
                time,
                bytes: weight * bytes as f64,
                ttl_millis,
            }));
        };
        let values =
            MergedRow::of([row])?.cells.into_iter().filter(|cell| cell.state == State::Written);
        let expired = values.map(|cell| cell.end).filter(|&end| end <= purge.now).max();
        add(expired.unwrap_or(LONG_AGO), size.saturating_sub(rest), expired);

        let Some(left) = left else { return Ok(()) };
        let left = MergedRow::of([left])?;
        for cell in
            left.cells.iter().filter(|cell| cell.is_live(purge.now) && cell.end != Millis::NEVER)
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
        self.deaths.sort_by_key(|death| death.time);
        let later = |time: Millis, millis| Millis(time.0.saturating_add(millis));
        let overdue = self
            .deaths
            .iter()
            .filter_map(|death| Some(later(death.time, death.ttl_millis?.max(LEAST_STAY_MILLIS))));
        let mut freed = 0.0;
        let ripe = self.deaths.iter().find(|death| {
            freed += death.bytes;
            freed >= WORTHWHILE_SHARE * self.bytes
        });
        // While more is dying it pays to wait, above all if the file can then be dropped unread.
        let worthwhile = ripe.map(|ripe| {
            let limit = later(ripe.time, ripe.ttl_millis.unwrap_or(0) / 4);
            let times = self.deaths.iter().map(|death| death.time).chain([all_dead]);
            times.filter(|&time| time <= limit).max().unwrap_or(limit)
        });
        overdue.chain(worthwhile).min().unwrap_or(Millis::NEVER)
    }
}

/// Whether a scrub of `file` would drop its row at `key`.
pub(super) fn would_drop(file: &SsTable, key: RowKey<'_>, purge: &Purge) -> Result<bool> {
    let row =
        file.get(key.bytes, KeyHash::of(key.bytes), Purpose::Query, &mut ReadStats::default())?;
    let Some(row) = row else { return Ok(false) };
    Ok(purge.scrub(key, &row, Stamp::MIN, &mut Vec::new())?.is_none())
}

fn ttl_of(row: StoredRow<'_>, expiry: Millis) -> i64 {
    let written = row.written().unwrap_or_else(|| row.stamp().millis());
    expiry.0.saturating_sub(written.0).max(0)
}
