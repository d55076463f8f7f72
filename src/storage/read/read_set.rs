//! What a transaction has read of one table, and whether a later state of the table would give it the same.
//!
//! The check compares the rows themselves. So it needs no history of the writes, and holds through flushes, loads,
//! truncations and callers' timestamps. A range is compared whole, which catches phantoms.

use std::collections::BTreeMap;

use super::{Cursor, ReadState};
use crate::error::Result;
use crate::row::{Direction, KeyRange, LiveRow, RowKey, just_after};
use crate::stats::ReadStats;
use crate::threading::LeafMutex;
use crate::time::Millis;

#[derive(Default)]
pub(crate) struct ReadSet(LeafMutex<Reads>);

#[derive(Default)]
struct Reads {
    /// Keys, with the lengths of their partitions.
    rows: BTreeMap<Vec<u8>, usize>,
    ranges: Vec<KeyRange>,
}

impl ReadSet {
    #[inline(never)]
    pub(super) fn add_row(&self, key: RowKey<'_>) {
        self.0.lock().rows.insert(key.bytes.to_vec(), key.partition_len);
    }

    /// Notes that one end of a scan has passed through `range` up to the key `reached`, or without one through all of it.
    /// `place` is where that end's part is kept.
    #[inline(never)]
    pub(super) fn add_scanned(
        &self,
        place: &mut Option<usize>,
        range: &KeyRange,
        direction: Direction,
        reached: Option<&[u8]>,
    ) {
        let mut part = range.clone();
        match (reached, direction) {
            (None, _) => {}
            (Some(key), Direction::Forward) => part.end = Some(just_after(key)),
            (Some(key), Direction::Backward) => part.start = key.to_vec(),
        }
        let ranges = &mut self.0.lock().ranges;
        match place.and_then(|place| ranges.get_mut(place)) {
            Some(earlier) => *earlier = part,
            None => {
                *place = Some(ranges.len());
                ranges.push(part);
            }
        }
    }

    /// Whether the reads of `earlier` would be the same of `later`, and stay so until the time `until`. It empties the set.
    pub fn holds(&self, [earlier, later]: [&ReadState; 2], until: Millis) -> Result<bool> {
        let Reads { rows, ranges } = std::mem::take(&mut *self.0.lock());

        for (bytes, partition_len) in &rows {
            let key = RowKey { bytes, partition_len: *partition_len };
            let is_same = earlier
                .peek(key, |old| later.peek(key, |new| are_alike([old, new], until)))???;
            if !is_same {
                return Ok(false);
            }
        }
        for range in ranges.iter().filter(|_| !planted!(PhantomsUnseen)) {
            let [old, new] =
                [earlier, later].map(|state| Cursor::new(state, range, Direction::Forward));
            let (mut old, mut new) = (old?, new?);
            loop {
                match (old.advance()?, new.advance()?) {
                    (false, false) => break,
                    (true, true)
                        if old.key() == new.key()
                            && are_alike([Some(old.row()?), Some(new.row()?)], until)? => {}
                    _ => return Ok(false),
                }
            }
        }
        Ok(true)
    }
}

impl ReadState {
    /// As `read_for_write`, but it counts as no read.
    fn peek<T>(&self, key: RowKey<'_>, use_row: impl Fn(Option<LiveRow<'_>>) -> T) -> Result<T> {
        let (lookup, stats) = (self.version.look_up(key, self.purpose), &mut ReadStats::default());
        let used = lookup.get(&self.snapshots, self.now, stats, |row, _| use_row(Some(row)))?;
        Ok(used.unwrap_or_else(|| use_row(None)))
    }
}

/// Stamps do not count, since a transaction cannot read them.
fn are_alike(rows: [Option<LiveRow<'_>>; 2], until: Millis) -> Result<bool> {
    let [Some(old), Some(new)] = rows else { return Ok(rows.iter().all(Option::is_none)) };
    let (mut old, mut new) = (old.cells(), new.cells());
    loop {
        match (old.next()?, new.next()?) {
            (None, None) => return Ok(true),
            (Some(a), Some(b))
                if (a.slot, a.value, a.end) == (b.slot, b.value, b.end) && a.end > until => {}
            _ => return Ok(false),
        }
    }
}
