//! Reads one row.

use smallvec::SmallVec;

use super::View;
use crate::error::Result;
use crate::memtable::Mark;
use crate::row::{Direction, KeyHash, LiveRow, RowKey, StoredRow, Ticket, merge_versions};
use crate::sstable::{Bytes, Purpose, SsTable};
use crate::stats::ReadStats;
use crate::time::{Millis, Stamp};

/// The versions of a row found so far.
struct Found<'a> {
    versions: SmallVec<[Bytes<'a>; 2]>,
    /// By spans.
    hidden_up_to: Stamp,
    /// By spans or by those versions. A file with nothing newer has nothing to add.
    settled_up_to: Stamp,
}

impl<'a> Found<'a> {
    #[inline(always)]
    fn new() -> Self {
        Self { versions: SmallVec::new(), hidden_up_to: Stamp::MIN, settled_up_to: Stamp::MIN }
    }

    #[inline(always)]
    fn add_version(&mut self, version: Bytes<'a>) -> Result<()> {
        self.settled_up_to = self.settled_up_to.max(StoredRow::parse(&version)?.hides_up_to());
        self.versions.push(version);
        Ok(())
    }

    #[inline]
    fn add_span(&mut self, stamp: Stamp) {
        self.hidden_up_to = self.hidden_up_to.max(stamp);
        self.settled_up_to = self.settled_up_to.max(stamp);
    }

    /// Its values then matter to no read.
    fn is_dead(&self, version: &[u8], now: Millis) -> Result<bool> {
        let row = LiveRow { row: StoredRow::parse(version)?, hidden_up_to: self.hidden_up_to, now };
        Ok(row.user_bytes()?.is_none())
    }

    fn add_span_of(
        &mut self,
        file: &SsTable,
        key: &[u8],
        purpose: Purpose,
        tally: &mut ReadStats,
    ) -> Result<()> {
        let nearest = file.spans(purpose)?.nearest_span(key, Direction::Forward, tally)?;
        if let Some(span) = nearest.filter(|span| span.covers(key)) {
            self.add_span(span.deletion.stamp);
        }
        Ok(())
    }
}

/// A get whose first waits for memory have begun.
pub(crate) struct Lookup<'a> {
    view: &'a View,
    key: RowKey<'a>,
    partition_hash: KeyHash,
    key_hash: KeyHash,
    purpose: Purpose,
    /// Those whose keys include this one, from the run with the highest stamps down.
    files: SmallVec<[&'a SsTable; 8]>,
}

impl View {
    /// Shows `use_row` the newest state of a row, or its absence, for a write to depend on.
    pub fn with_row<T>(
        &self,
        (key, now): (RowKey<'_>, Millis),
        tally: &mut ReadStats,
        mut use_row: impl FnMut(Option<LiveRow<'_>>) -> Result<T>,
    ) -> Result<T> {
        let used = self
            .look_up(key, Purpose::Write)
            .get((&[], now), tally, |row, _| use_row(Some(row)))?;
        used.unwrap_or_else(|| use_row(None))
    }

    /// Asks for the lines of all filters at once. Whatever is done before [`Lookup::get`] overlaps that.
    #[inline(always)]
    pub fn look_up<'a>(&'a self, key: RowKey<'a>, purpose: Purpose) -> Lookup<'a> {
        let partition_hash = KeyHash::of(key.partition());
        let key_hash =
            if key.clustering().is_empty() { partition_hash } else { KeyHash::of(key.bytes) };
        let mut files = SmallVec::new();
        for run in &self.runs {
            if let Some(file) = run.file_for(key.bytes) {
                file.prefetch_for(key_hash);
                files.push(file);
            }
        }
        Lookup { view: self, key, partition_hash, key_hash, purpose, files }
    }
}

impl<'a> Lookup<'a> {
    /// Starts to load the row itself, once the first wait is over.
    pub fn prefetch_row(&self) {
        self.files.iter().for_each(|file| file.prefetch_row(self.key_hash));
    }

    /// Lends the row and the size of its values to `use_row`, if it lives. Without `marks`, memtables
    /// are read as they are now.
    #[inline(always)]
    pub fn get<T>(
        &self,
        (marks, now): (&[Mark], Millis),
        tally: &mut ReadStats,
        use_row: impl FnOnce(LiveRow<'_>, usize) -> T,
    ) -> Result<Option<T>> {
        let mut found = Found::new();
        self.find(marks, now, &mut found, tally)?;
        let mut merged = Vec::new();
        let bytes = match &found.versions[..] {
            [] => return Ok(None),
            [only] => only,
            several => merge_versions(several.iter().map(|version| &**version), &mut merged)?
                .map_or(&merged[..], |position| &several[position]),
        };
        let row = LiveRow { row: StoredRow::parse(bytes)?, hidden_up_to: found.hidden_up_to, now };
        let user_bytes = row.user_bytes()?;
        tally.dead_rows_skipped += u64::from(user_bytes.is_none());
        Ok(user_bytes.map(|user_bytes| use_row(row, user_bytes)))
    }

    /// Brings the row's blocks into memory. The read that follows reports any error.
    pub fn warm_up(&self, now: Millis) {
        _ = self.find(&[], now, &mut Found::new(), &mut ReadStats::default());
    }

    /// The highest stamp that a write to the row must pass, be it of a value or a tombstone.
    pub fn newest_stamp(&self) -> Result<Stamp> {
        let mut found = Found::new();
        // At the end of time the most rows are dead, and the tickets of those need no redeeming.
        self.find(&[], Millis::NEVER, &mut found, &mut ReadStats::default())?;
        let mut versions = found.versions.iter().map(|version| StoredRow::parse(version));
        versions.try_fold(found.hidden_up_to, |newest, row| Ok(newest.max(row?.stamp())))
    }

    fn find(
        &self,
        marks: &[Mark],
        now: Millis,
        found: &mut Found<'a>,
        tally: &mut ReadStats,
    ) -> Result<()> {
        let &Self { view, key, partition_hash, key_hash, purpose, .. } = self;
        for (position, memtable) in view.memtables.iter().enumerate() {
            if memtable.is_blank() {
                continue;
            }
            let (versions, hidden_up_to) = memtable.get(key, partition_hash, marks.get(position));
            found.add_span(hidden_up_to);
            for version in versions.into_iter().flatten() {
                tally.bytes_touched += (key.bytes.len() + version.len()) as u64;
                found.add_version(Bytes::borrowed(version))?;
            }
        }
        for &file in &self.files {
            // With callers' timestamps a newer file need not hold newer data: only stamps may decide.
            if file.info.newest <= found.settled_up_to {
                continue;
            }
            let (has_spans, may_hold_row) =
                (file.info.spans > 0, file.info.may_hold_clustering(key.clustering()));
            tally.runs_consulted += u64::from(has_spans || may_hold_row);
            if has_spans && file.may_contain(partition_hash, purpose, tally)? {
                found.add_span_of(file, key.bytes, purpose, tally)?;
            }
            let probes = tally.filter_probes;
            if may_hold_row && file.may_contain(key_hash, purpose, tally)? {
                match file.get(key.bytes, key_hash, purpose, tally)? {
                    Some(stored) if !Ticket::is(&stored) || found.is_dead(&stored, now)? => {
                        found.add_version(stored)?;
                    }
                    Some(stored) => {
                        let row = file.redeem((key.bytes, &stored), purpose, tally)?;
                        found.add_version(row.unwrap_or(stored))?;
                    }
                    None => tally.false_positives += tally.filter_probes - probes,
                }
            }
        }
        Ok(())
    }
}
