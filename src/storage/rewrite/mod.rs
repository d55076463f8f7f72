//! Merges memtables or files into a run of new files. A flush, a compaction and a load differ only
//! in their inputs.

mod many;
mod output;
mod parallel;
mod purge;
mod restamp;
mod tombstone_compaction;

use std::collections::BTreeSet;
use std::sync::Arc;

pub(crate) use many::{Compound, CompoundSizes, Destination};
use output::Output;
pub(crate) use output::OutputOptions;
pub(crate) use parallel::ParallelSubcompactions;
pub(crate) use purge::Purge;
pub(crate) use restamp::{Expiries, Restamp};

use crate::error::Result;
use crate::row::{BlobRef, Direction, Fragmenter, KeyRange, MergedRow, RangeTombstone, RowKey};
use crate::stats::ReadStats;
use crate::storage::memtable::{Memtable, MemtableSnapshot};
use crate::storage::read::{Merge, SortedRun, Tombstones};
use crate::storage::sstable::{FileInfo, Purpose};
use crate::time::Stamp;
use crate::vfs::FileNumber;

pub(crate) enum Inputs<'a> {
    Memtable(&'a Memtable, &'a MemtableSnapshot),
    Runs(&'a [SortedRun]),
}

/// A part of a compaction.
#[derive(Clone, Default)]
pub(crate) struct Subcompaction {
    pub start: Vec<u8>,
    pub end: Option<Vec<u8>>,
    /// It ends before `end` once it has written this many files.
    pub files: u64,

    /// The blob files out of which it moves the rows that its inputs refer to.
    pub relocated: BTreeSet<FileNumber>,
}

impl Subcompaction {
    pub fn whole() -> Self {
        Self { files: u64::MAX, ..Self::default() }
    }

    /// As [`rewrite`], for this part alone.
    pub fn rewrite(
        &self,
        inputs: Inputs<'_>,
        purge: &Purge,
        options: &OutputOptions<'_>,
    ) -> Result<Written> {
        Output::write(options, |output| merge_into(output, inputs, self, purge))
    }

    /// As [`Purge::clean`], for the blob reference that `rows` stand on. Its row is read only if that is to move, or
    /// has lost some of its cells.
    #[inline(never)]
    fn clean_blob_ref<'a>(
        &self,
        purge: &Purge,
        (rows, blob_ref): (&'a Merge<'_>, BlobRef),
        deleted_through: Stamp,
        cleaned: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>> {
        let (key, stored, file, scratch) = (rows.key(), rows.row(), rows.file()?, &mut Vec::new());
        let Some(left) = purge.clean(key, stored, deleted_through, scratch)? else {
            return Ok(None);
        };
        let left = MergedRow::of([left])?;
        if !left.has_values() {
            left.encode(cleaned);
            return Ok(Some(cleaned));
        }
        if left == MergedRow::of([stored])? && !self.relocated.contains(&blob_ref.file) {
            return file.blob_file(blob_ref).map(|_| Some(stored));
        }
        let row =
            file.resolve_blob((key.bytes, stored), Purpose::Rewrite, &mut ReadStats::default())?;
        let (row, scratch) = (row.as_deref().unwrap_or(stored), &mut Vec::new());
        let left = purge.clean(key, row, deleted_through, scratch)?;
        Ok(left.map(|left| copied(left, cleaned)))
    }
}

/// New files, and the key at which the next subcompaction starts, if any is left.
pub(super) type Written = (Vec<Arc<FileInfo>>, Option<Vec<u8>>);

/// Returns the new files, synced and in key order, with their blob files among them. After an error
/// none is left behind.
pub(crate) fn rewrite(
    inputs: Inputs<'_>,
    purge: &Purge,
    options: &OutputOptions<'_>,
) -> Result<Vec<Arc<FileInfo>>> {
    Subcompaction::whole().rewrite(inputs, purge, options).map(|(files, _)| files)
}

pub(crate) type AddRow<'a> = &'a mut dyn FnMut(RowKey<'_>, &[u8]) -> Result<()>;

/// As [`rewrite`], for the rows that `feed` gives in key order.
pub(crate) fn write_rows(
    purge: &Purge,
    options: &OutputOptions<'_>,
    feed: impl FnOnce(AddRow<'_>) -> Result<()>,
) -> Result<Vec<Arc<FileInfo>>> {
    let mut cleaned = Vec::new();
    let written = Output::write(options, |output| {
        feed(&mut |key, row| {
            output.check_cancelled()?;
            let Some(row) = purge.clean(key, row, Stamp::MIN, &mut cleaned)? else { return Ok(()) };
            if output.is_full() {
                output.finish_file()?;
            }
            output.add_row(key, row)
        })
    });
    written.map(|(files, ())| files)
}

fn merge_into(
    output: &mut Output<'_>,
    inputs: Inputs<'_>,
    part: &Subcompaction,
    purge: &Purge,
) -> Result<Option<Vec<u8>>> {
    let (memtable, runs) = match inputs {
        Inputs::Memtable(memtable, snapshot) => (Some((memtable, snapshot)), &[][..]),
        Inputs::Runs(runs) => (None, runs),
    };
    let memtables = memtable.into_iter();
    let range = KeyRange { start: part.start.clone(), end: part.end.clone(), partition_len: None };
    let snapshots = memtables.clone().map(|(_, snapshot)| snapshot);
    let sources = Tombstones::of(snapshots, runs, &range, Purpose::Rewrite);
    let mut tombstones = Fragmenter::new(sources, &part.start);
    let mut rows = Merge::new(memtables, runs, &range, (Direction::Forward, Purpose::Rewrite))?;

    // The first range tombstone that reaches past the rows so far, and whether it is to be written.
    let mut next_tombstone = || -> Result<_> {
        let next = tombstones.next()?.filter(|next| range.ends_after(&next.start));
        let Some(mut tombstone) = next else { return Ok(None) };
        if let Some(end) = range.end.as_deref().filter(|&end| *end < *tombstone.end) {
            tombstone.end = end.into();
        }
        let keep = !purge.can_drop_range_tombstone(&tombstone);
        Ok(Some((tombstone, keep)))
    };
    let mut ahead = next_tombstone()?;
    let cleaned = &mut Vec::new();
    loop {
        let has_row = match rows.advance() {
            Err(_) if planted!(ReadErrorEndsInput) => false,
            other => other?,
        };
        let key = has_row.then(|| rows.key());
        while let Some((tombstone, keep)) =
            ahead.take_if(|(tombstone, _)| key.is_none_or(|key| *tombstone.end <= *key.bytes))
        {
            if keep {
                output.add_range_tombstone(&purge.restamped(tombstone))?;
            }
            ahead = next_tombstone()?;
        }
        let Some(key) = key else { return Ok(part.end.clone()) };
        let covering = ahead.as_mut().filter(|(tombstone, _)| *tombstone.start <= *key.bytes);
        let deleted_through = covering.as_ref().map_or(Stamp::MIN, |(own, _)| own.deletion.stamp);
        output.check_cancelled()?;
        let row = match BlobRef::of(rows.row()) {
            None => purge.clean(key, rows.row(), deleted_through, cleaned)?,
            Some(blob) => part.clean_blob_ref(purge, (&rows, blob), deleted_through, cleaned)?,
        };
        let Some(row) = row else { continue };
        if output.ends_at_boundary(key.bytes) || output.is_full() {
            // Files of a run must not overlap, so a range tombstone over the cut is cut too.
            if let Some((tombstone, true)) = covering.filter(|(own, _)| *own.start < *key.bytes) {
                let before = RangeTombstone { end: key.bytes.into(), ..tombstone.clone() };
                tombstone.start = before.end.clone();
                output.writer()?.add_range_tombstone(&purge.restamped(before))?;
            }
            output.finish_file()?;
            if output.finished.len() as u64 >= part.files {
                return Ok(Some(key.bytes.to_vec()));
            }
        }
        output.add_row(key, row)?;
    }
}

fn copied<'a>(row: &[u8], into: &'a mut Vec<u8>) -> &'a [u8] {
    row.clone_into(into);
    into
}
