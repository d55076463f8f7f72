//! Cleans a row by what the table's other files hold, so that one file can be rewritten by itself.
//!
//! A merge drops a deleted row only when the tombstone is in the same job. A scrub looks the tombstone
//! up. Once the victims' files have been scrubbed, the tombstones' own can be. So dead data goes
//! without any change to the shape that the strategy has built.
//!
//! That is safe because the file with the tombstone is durable, and keeps it for as long as anything
//! that it hides exists.

use smallvec::SmallVec;

use super::Purge;
use crate::error::Result;
use crate::row::{Cell, Direction, KeyHash, MergedRow, RowKey, State, StoredRow};
use crate::sstable::{Bytes, Purpose};
use crate::stats::ReadStats;
use crate::time::Stamp;

/// What the files outside the job hold of one row. A ticket will do, since no value matters here.
struct Elsewhere<'a> {
    versions: SmallVec<[Bytes<'a>; 2]>,
    hidden_up_to: Stamp,
}

impl Purge {
    /// As [`clean`](Self::clean), but also without the cells that other files have deleted. And no
    /// tombstone is kept for a filter's false positive.
    pub(super) fn scrub<'a>(
        &self,
        key: RowKey<'_>,
        row: &'a [u8],
        hidden_up_to: Stamp,
        cleaned: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>> {
        // Another file's damage must not stop this one's job.
        let Ok(elsewhere) = self.look_up(key) else {
            return self.clean(key, row, hidden_up_to, cleaned);
        };
        let hidden_up_to = hidden_up_to.max(elsewhere.hidden_up_to);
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
            return self.clean_by(oldest, row, hidden_up_to, cleaned);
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
        let left = self.clean_by(oldest, &trimmed, hidden_up_to, &mut scratch)?;
        Ok(left.map(|left| {
            left.clone_into(cleaned);
            &cleaned[..]
        }))
    }

    fn look_up(&self, key: RowKey<'_>) -> Result<Elsewhere<'_>> {
        let mut found = Elsewhere { versions: SmallVec::new(), hidden_up_to: Stamp::MIN };
        let (hash, tally) = (KeyHash::of(key.bytes), &mut ReadStats::default());
        for file in self.runs.iter().filter_map(|run| run.file_for(key.bytes)) {
            if file.info.spans > 0
                && file.may_contain(KeyHash::of(key.partition()), Purpose::Query, tally)?
            {
                let span = file.spans(Purpose::Write)?.nearest_span(
                    key.bytes,
                    Direction::Forward,
                    tally,
                )?;
                if let Some(span) = span.filter(|span| span.covers(key.bytes)) {
                    found.hidden_up_to = found.hidden_up_to.max(span.deletion.stamp);
                }
            }
            if file.info.may_hold_clustering(key.clustering())
                && file.may_contain(hash, Purpose::Query, tally)?
            {
                found.versions.extend(file.get(key.bytes, hash, Purpose::Write, tally)?);
            }
        }
        Ok(found)
    }
}
