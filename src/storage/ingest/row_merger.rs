//! Gives a load's sorted writes their times, and makes one row of those that share a key.

use std::ops::Range;
use std::sync::Arc;

use super::buffer::Entry;
use crate::error::Result;
use crate::row::{
    ColumnId, LiveRow, MergedRow, RowKey, WriteKind, compare, keeping_new_columns, merge_versions,
    stamp_row,
};
use crate::stats::ReadStats;
use crate::storage::read::Version;
use crate::storage::rewrite::AddRow;
use crate::storage::sstable::Purpose;
use crate::time::{Millis, Stamp};

/// The writes so far to one key.
#[derive(Default)]
pub(super) struct RowMerger {
    /// Each key's first write gets this stamp, and its later ones those that follow. Where nearly all
    /// rows share one, it compresses to nothing.
    first_stamp: Stamp,
    now: Millis,
    /// Set if the table has gained columns after this one, which its puts must not erase.
    known_columns: Option<ColumnId>,
    /// The table without the load, if the expiry of some writes depends on it.
    stored: Option<Arc<Version>>,
    stamp: Stamp,
    key: Vec<u8>,
    partition_len: usize,
    bytes: Vec<u8>,
    rows: Vec<Range<usize>>,
    merged: Vec<u8>,
    /// How many have been passed on, apart from static rows.
    pub keys: u64,
}

impl RowMerger {
    pub fn new(
        first_stamp: Stamp,
        now: Millis,
        known_columns: Option<ColumnId>,
        stored: Option<Arc<Version>>,
    ) -> Self {
        Self { first_stamp, now, known_columns, stored, ..Self::default() }
    }

    #[inline]
    pub fn add(&mut self, entry: Entry<'_>, add_row: AddRow<'_>) -> Result<()> {
        if self.rows.is_empty() || compare(&self.key, entry.key.bytes).is_ne() {
            self.pass_on(add_row)?;
            entry.key.bytes.clone_into(&mut self.key);
            (self.partition_len, self.stamp) = (entry.key.partition_len, self.first_stamp);
        }
        let start = self.bytes.len();
        self.bytes.extend_from_slice(entry.row);
        stamp_row(&mut self.bytes[start..], self.stamp, self.now);
        if let Some(stored) = &self.stored
            && let Some(kind) = WriteKind::unsettled_in(entry.row)
            && let Some(row) = self.settle(kind, &self.bytes[start..], stored)?
        {
            self.bytes.splice(start.., row);
        }
        if let Some(known) = self.known_columns
            && !planted!(LoadErasesNewColumn)
            && let Some(row) = keeping_new_columns(&self.bytes[start..], known)?
        {
            self.bytes.splice(start.., row);
        }
        self.stamp = self.stamp.next();
        self.rows.push(start..self.bytes.len());
        // Merging at each doubling keeps time linear and memory small, however often a key repeats.
        if self.bytes.len() >= 2 * self.rows[0].len() { self.merge() } else { Ok(()) }
    }

    /// Ends the current key, if there is one.
    #[inline]
    pub fn pass_on(&mut self, add_row: AddRow<'_>) -> Result<()> {
        if self.rows.len() > 1 {
            self.merge()?;
        }
        if self.rows.pop().is_some() {
            let key = RowKey { bytes: &self.key, partition_len: self.partition_len };
            add_row(key, &self.bytes)?;
            self.bytes.clear();
            self.keys += u64::from(!key.is_static());
        }
        Ok(())
    }

    fn settle(&self, kind: WriteKind, stamped: &[u8], stored: &Version) -> Result<Option<Vec<u8>>> {
        let key = RowKey { bytes: &self.key, partition_len: self.partition_len };
        let earlier =
            MergedRow::of(self.rows.iter().map(|row| &self.bytes[row.clone()]))?.encoded();
        let lookup = stored.look_up(key, Purpose::Query);
        let settle = |stored: LiveRow<'_>, _| {
            stored.with_versions([&earlier[..]], Stamp::MIN, |old| kind.settle(stamped, old))
        };
        Ok(lookup.get_stored(self.now, &mut ReadStats::default(), settle)???)
    }

    fn merge(&mut self) -> Result<()> {
        let versions = self.rows.iter().map(|row| &self.bytes[row.clone()]);
        if let Some(winner) = merge_versions(versions, &mut self.merged)? {
            self.bytes[self.rows[winner].clone()].clone_into(&mut self.merged);
        }
        std::mem::swap(&mut self.bytes, &mut self.merged);
        self.rows.clear();
        self.rows.push(0..self.bytes.len());
        Ok(())
    }
}
