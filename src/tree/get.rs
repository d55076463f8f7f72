//! Reads one row.

use smallvec::SmallVec;

use super::View;
use crate::error::Result;
use crate::memtable::Mark;
use crate::row::{Direction, KeyHash, LiveRow, RowKey, StoredRow, merge_versions};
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
    #[inline]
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

    fn add_span_of(&mut self, file: &SsTable, key: &[u8], tally: &mut ReadStats) -> Result<()> {
        let nearest = file.spans(Purpose::Query)?.nearest_span(key, Direction::Forward, tally)?;
        if let Some(span) = nearest.filter(|span| span.covers(key)) {
            self.add_span(span.deletion.stamp);
        }
        Ok(())
    }
}

impl View {
    /// Lends the row at `key` and the size of its values to `use_row`, if it lives. Without `marks`,
    /// memtables are read as they are now.
    #[inline]
    pub fn get<T>(
        &self,
        key: RowKey<'_>,
        (marks, now): (&[Mark], Millis),
        tally: &mut ReadStats,
        use_row: impl FnOnce(LiveRow<'_>, usize) -> T,
    ) -> Result<Option<T>> {
        let mut found = Found {
            versions: SmallVec::new(),
            hidden_up_to: Stamp::MIN,
            settled_up_to: Stamp::MIN,
        };
        self.find(key, marks, &mut found, tally)?;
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

    /// Starts to load what the gets of `keys` will need from files. A get waits first for the filters and
    /// shortcuts and then for the row, and here all keys share each of those waits.
    pub fn prefetch<'k>(&self, keys: impl Iterator<Item = RowKey<'k>>) {
        let mut probes = SmallVec::<[(&SsTable, KeyHash); 64]>::new();
        for key in keys {
            let hash = KeyHash::of(key.bytes);
            for file in self.runs.iter().filter_map(|run| run.file_for(key.bytes)) {
                file.prefetch_for(hash);
                probes.push((file, hash));
            }
        }
        probes.iter().for_each(|(file, hash)| file.prefetch_row(*hash));
    }

    fn find<'a>(
        &'a self,
        key: RowKey<'_>,
        marks: &[Mark],
        found: &mut Found<'a>,
        tally: &mut ReadStats,
    ) -> Result<()> {
        let partition_hash = KeyHash::of(key.partition());
        let key_hash =
            if key.clustering().is_empty() { partition_hash } else { KeyHash::of(key.bytes) };
        for (position, memtable) in self.memtables.iter().enumerate() {
            let (versions, hidden_up_to) = memtable.get(key, partition_hash, marks.get(position));
            found.add_span(hidden_up_to);
            for version in versions.into_iter().flatten() {
                tally.bytes_touched += (key.bytes.len() + version.len()) as u64;
                found.add_version(Bytes::Borrowed(version))?;
            }
        }
        // With callers' timestamps a newer file need not hold newer data: only stamps may decide.
        let runs = self.runs.iter().take_while(|run| run.newest > found.settled_up_to);
        let mut files = SmallVec::<[&SsTable; 16]>::new();
        for file in runs.filter_map(|run| run.file_for(key.bytes)) {
            // So that the waits for all the filters overlap.
            file.prefetch_for(key_hash);
            files.push(file);
        }
        for &file in &files {
            if file.info.newest <= found.settled_up_to {
                continue;
            }
            let (has_spans, may_hold_row) =
                (file.info.spans > 0, file.info.may_hold_clustering(key.clustering()));
            tally.runs_consulted += u64::from(has_spans || may_hold_row);
            if has_spans && file.may_contain(partition_hash, tally)? {
                found.add_span_of(file, key.bytes, tally)?;
            }
            let probes = tally.filter_probes;
            if may_hold_row && file.may_contain(key_hash, tally)? {
                match file.get(key.bytes, key_hash, tally)? {
                    Some(stored) => {
                        let row = file.redeem((key.bytes, &stored), Purpose::Query, tally)?;
                        found.add_version(row.unwrap_or(stored))?;
                    }
                    None => tally.false_positives += tally.filter_probes - probes,
                }
            }
        }
        Ok(())
    }
}
