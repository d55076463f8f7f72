//! Cleans a row by what the table's other files hold, so that one file can be rewritten by itself.
//!
//! A merge drops a deleted row only when the tombstone is in the same job. A tombstone compaction looks the tombstone
//! up. Once the files of the deleted rows have been compacted, the tombstones' own can be. So dead data goes
//! without any change to the shape that the strategy has built.
//!
//! That is safe because the file with the tombstone is durable, and keeps it for as long as anything
//! that it hides exists.

use smallvec::SmallVec;

use super::{Purge, copied};
use crate::error::Result;
use crate::row::{Cell, KeyHash, MergedRow, RowKey, State, StoredRow};
use crate::stats::ReadStats;
use crate::storage::sstable::{Bytes, Purpose};
use crate::time::Stamp;

/// What the files outside the job hold of one row. A blob reference will do, since no value matters here.
struct Elsewhere<'a> {
    versions: SmallVec<[Bytes<'a>; 2]>,
    deleted_through: Stamp,
}

impl Purge {
    /// As [`clean`](Self::clean), but also without the cells that other files have deleted. And no
    /// tombstone is kept for a filter's false positive.
    pub fn compact_tombstones<'a>(
        &self,
        key: RowKey<'_>,
        row: &'a [u8],
        deleted_through: Stamp,
        cleaned: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>> {
        // Another file's damage must not stop this one's job.
        let Ok(elsewhere) = self.look_up(key) else {
            return self.clean_by(|| self.oldest_version_of(key), row, deleted_through, cleaned);
        };
        let deleted_through = deleted_through.max(elsewhere.deleted_through);
        let others = elsewhere.versions.iter().map(|version| &**version);
        let mut oldest_value = Stamp::MAX;
        for version in others.clone() {
            let mut cells = StoredRow::parse(version)?.cells();
            while let Some(cell) = cells.next()? {
                if cell.state == State::Written {
                    oldest_value = oldest_value.min(cell.stamp);
                }
            }
        }
        let oldest = || oldest_value.min(self.oldest_in_memory(key));
        if elsewhere.versions.is_empty() {
            return self.clean_by(oldest, row, deleted_through, cleaned);
        }

        // What a live value has overwritten is the strategy's business.
        let (mut own, all) = (MergedRow::of([row])?, MergedRow::of(others.chain([row]))?);
        own.cells.retain(|cell| {
            let winner = all.cells.binary_search_by_key(&cell.slot, |other| other.slot);
            let winner: Option<&Cell<'_>> = winner.ok().map(|position| &all.cells[position]);
            winner.is_some_and(|winner| winner == cell || winner.is_live(self.now))
        });
        if own.cells.is_empty() && own.deletion < all.deletion.or(own.deletion) || own.is_empty() {
            return Ok(None);
        }
        let (mut trimmed, mut scratch) = (Vec::new(), Vec::new());
        own.encode(&mut trimmed);
        let left = self.clean_by(oldest, &trimmed, deleted_through, &mut scratch)?;
        Ok(left.map(|left| copied(left, cleaned)))
    }

    fn look_up(&self, key: RowKey<'_>) -> Result<Elsewhere<'_>> {
        let mut found = Elsewhere { versions: SmallVec::new(), deleted_through: Stamp::MIN };
        let (hash, stats) = (KeyHash::of(key.bytes), &mut ReadStats::default());
        for file in self.runs.iter().filter_map(|run| run.file_for(key.bytes)) {
            if file.info.range_tombstones > 0
                && file.may_hold(KeyHash::of(key.partition()), Purpose::Query, stats)?
            {
                let stamp = file.deleted_through(key.bytes, Purpose::Query, stats)?;
                found.deleted_through = found.deleted_through.max(stamp);
            }
            if file.info.may_hold_clustering(key.clustering())
                && file.may_hold_row(key, hash, Purpose::Query, stats)?
            {
                found.versions.extend(file.get(key.bytes, hash, Purpose::Query, stats)?);
            }
        }
        Ok(found)
    }
}
