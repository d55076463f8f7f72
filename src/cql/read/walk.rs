//! Visits the stored rows that a query leads to, leg by leg, all at one moment.

use std::sync::Arc;

use self_cell::self_cell;

use super::bookmark::rest_of;
use super::lookup::Lookup;
use crate::error::Result;
use crate::row::{Direction, KeyRange, LiveRow, RowKey};
use crate::schema::keys::EncodedKey;
use crate::stats::ReadStats;
use crate::table::Entry;
use crate::tree::{Cursor, Moment};

/// To read past this many rows costs about what it does to seek past any number.
const ROWS_WORTH_A_SEEK: usize = 16;

/// One get, or one scan.
pub(in crate::cql) enum Leg {
    Row(EncodedKey),
    Range(KeyRange),
}

impl Leg {
    /// The one partition that it lies in.
    pub(super) fn partition(&self) -> Option<&[u8]> {
        match self {
            Self::Row(key) => Some(key.as_row_key().partition()),
            Self::Range(range) => range.partition(),
        }
    }
}

pub(in crate::cql) enum Legs {
    Listed(std::vec::IntoIter<Leg>),
    Indexed(Box<Lookup>),
}

impl FromIterator<Leg> for Legs {
    fn from_iter<I: IntoIterator<Item = Leg>>(legs: I) -> Self {
        Self::Listed(Vec::from_iter(legs).into_iter())
    }
}

self_cell!(
    struct Scan {
        owner: (Moment, KeyRange),
        #[covariant]
        dependent: Cursor,
    }
);

/// Where a page of results starts.
struct Resumed {
    /// The last row of the page before.
    last: EncodedKey,
    /// A leg to take before the others.
    first: Option<Leg>,
}

pub(in crate::cql) struct Walk {
    /// Whose statistics the reads go to. A system table has none.
    entry: Option<Arc<Entry>>,
    moment: Moment,
    direction: Direction,
    legs: Legs,
    scan: Option<Scan>,
    /// A partition of which no more rows are wanted, and how many have been passed since.
    skipped: Option<(Vec<u8>, usize)>,
    resumed: Option<Box<Resumed>>,
    tally: ReadStats,
}

impl Walk {
    pub(in crate::cql) fn new(
        entry: Option<Arc<Entry>>,
        moment: Moment,
        legs: Legs,
        direction: Direction,
    ) -> Self {
        let tally = ReadStats { reads: 1, ..ReadStats::default() };
        Self { entry, moment, direction, legs, scan: None, skipped: None, resumed: None, tally }
    }

    /// Takes the leg `first`, and then goes on after the row `last`.
    pub(super) fn resume(&mut self, last: EncodedKey, first: Option<Leg>) {
        self.resumed = Some(Box::new(Resumed { last, first }));
    }

    pub(super) fn resumes_in(&self, partition: &[u8]) -> bool {
        self.resumed.as_ref().is_some_and(|at| at.last.as_row_key().partition() == partition)
    }

    /// Hands the next row to `read`, and gives what that makes of it. `None` is the end.
    pub(in crate::cql) fn next<T>(
        &mut self,
        mut read: impl FnMut(RowKey<'_>, LiveRow<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.find_map(|key, row| read(key, row).map(Some))
    }

    /// Hands rows to `read` until it makes something of one.
    pub(super) fn find_map<T>(
        &mut self,
        read: impl FnMut(RowKey<'_>, LiveRow<'_>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        self.advance(read).map_err(|error| match &self.entry {
            Some(entry) => entry.blame(error),
            None => error,
        })
    }

    fn advance<T>(
        &mut self,
        mut read: impl FnMut(RowKey<'_>, LiveRow<'_>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        loop {
            if let Some(scan) = &mut self.scan {
                if !scan.with_dependent_mut(|_, cursor| cursor.advance())? {
                    self.end_scan();
                    continue;
                }
                let cursor = scan.borrow_dependent();
                let (key, row) = (cursor.key(), cursor.row()?);
                match &mut self.skipped {
                    Some((partition, passed)) if partition == key.partition() => {
                        *passed += 1;
                        if *passed > ROWS_WORTH_A_SEEK {
                            let after = EncodedKey::of(key).whole_partition().end;
                            self.seek(after)?;
                        }
                    }
                    _ => {
                        if let Some(made) = read(key, row)? {
                            return Ok(Some(made));
                        }
                    }
                }
                continue;
            }
            match self.next_leg()? {
                None => return Ok(None),
                Some(Leg::Range(range)) => self.start_scan(range)?,
                Some(Leg::Row(key)) => {
                    let (Moment { view, marks, now, purpose }, key) =
                        (&self.moment, key.as_row_key());
                    if self.skipped.as_ref().is_some_and(|(done, _)| done == key.partition()) {
                        continue;
                    }
                    let read = |row: LiveRow<'_>, _| read(key, row);
                    let found =
                        view.look_up(key, *purpose).get((marks, *now), &mut self.tally, read)?;
                    if let Some(made) = found.transpose()?.flatten() {
                        return Ok(Some(made));
                    }
                }
            }
        }
    }

    fn next_leg(&mut self) -> Result<Option<Leg>> {
        if let Some(first) = self.resumed.as_mut().and_then(|resumed| resumed.first.take()) {
            return Ok(Some(first));
        }
        loop {
            let leg = match &mut self.legs {
                Legs::Listed(legs) => legs.next(),
                Legs::Indexed(lookup) => lookup.next()?,
            };
            let (leg, last) = match (leg, &self.resumed) {
                (Some(leg), Some(resumed)) => (leg, &resumed.last),
                (leg, _) => return Ok(leg),
            };
            if let Some(rest) = rest_of(leg, last, self.direction) {
                return Ok(Some(rest));
            }
        }
    }

    fn start_scan(&mut self, range: KeyRange) -> Result<()> {
        if !range.is_empty() {
            self.scan = Some(Scan::try_new((self.moment.clone(), range), |(moment, range)| {
                Cursor::new(moment, range, self.direction, moment.purpose)
            })?);
        }
        Ok(())
    }

    fn end_scan(&mut self) -> Option<KeyRange> {
        let scan = self.scan.take()?;
        self.tally += scan.borrow_dependent().tally();
        Some(scan.into_owner().1)
    }

    /// Goes on at `start`, the end of a partition. A backward scan stays in one, so it ends.
    fn seek(&mut self, start: Option<Vec<u8>>) -> Result<()> {
        let Some((mut rest, start)) = self.end_scan().zip(start) else {
            return Ok(());
        };
        rest.narrow(start, None);
        self.start_scan(rest)
    }

    /// Leaves out what is left of `partition`.
    pub(super) fn skip(&mut self, partition: &[u8]) {
        self.skipped = Some((partition.to_vec(), 0));
    }

    pub(super) fn count_returned(&mut self, bytes: usize) {
        self.tally.bytes_returned += bytes as u64;
    }

    /// What has been read so far.
    pub(super) fn tally(&self) -> ReadStats {
        let mut tally = self.own_tally();
        if let Legs::Indexed(lookup) = &self.legs {
            tally += lookup.tally();
        }
        tally
    }

    fn own_tally(&self) -> ReadStats {
        let mut tally = self.tally;
        self.scan.iter().for_each(|scan| tally += scan.borrow_dependent().tally());
        tally
    }
}

impl Drop for Walk {
    fn drop(&mut self) {
        self.entry.iter().for_each(|entry| entry.tree.reads.add(self.own_tally()));
    }
}
