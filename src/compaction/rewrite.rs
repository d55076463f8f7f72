//! Merges memtables or files into a run of new files. A flush, a compaction and a load differ only
//! in their inputs.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::output::Output;
use super::{Destination, Purge};
use crate::error::Result;
use crate::memtable::{Mark, Memtable};
use crate::row::{Coalesced, Direction, KeyRange, MergedRow, RowKey, Span, Ticket};
use crate::sstable::{FileInfo, Purpose};
use crate::stats::ReadStats;
use crate::time::Stamp;
use crate::tree::{Merge, SortedRun, SpansOf};
use crate::vfs::FileNumber;

pub(crate) enum Inputs<'a> {
    Memtable(&'a Memtable, &'a Mark),
    Runs(&'a [SortedRun]),
}

/// A part of a compaction.
#[derive(Clone)]
pub(crate) struct Stretch {
    pub start: Vec<u8>,
    pub end: Option<Vec<u8>>,
    /// It ends before `end` once it has written this many files.
    pub files: u64,
    /// Whether each row is also looked up in the files outside the job.
    pub scrubs: bool,
    /// The value files out of which it moves the rows that it has tickets for.
    pub vacated: BTreeSet<FileNumber>,
}

impl Stretch {
    pub fn whole() -> Self {
        Self {
            start: Vec::new(),
            end: None,
            files: u64::MAX,
            scrubs: false,
            vacated: BTreeSet::new(),
        }
    }

    #[inline(always)]
    fn clean<'a>(
        &self,
        purge: &Purge,
        (key, row): (RowKey<'_>, &'a [u8]),
        hidden_up_to: Stamp,
        cleaned: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>> {
        match self.scrubs {
            true => purge.scrub(key, row, hidden_up_to, cleaned),
            false => purge.clean(key, row, hidden_up_to, cleaned),
        }
    }

    /// As `clean`, for the ticket that `rows` stand on. Its row is read only if that is to move, or
    /// has lost some of its cells.
    #[inline(never)]
    fn clean_ticket<'a>(
        &self,
        purge: &Purge,
        (rows, ticket): (&'a Merge<'_>, Ticket),
        hidden_up_to: Stamp,
        cleaned: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>> {
        let (key, stored, file, scratch) = (rows.key(), rows.row(), rows.file()?, &mut Vec::new());
        let Some(left) = self.clean(purge, (key, stored), hidden_up_to, scratch)? else {
            return Ok(None);
        };
        let left = MergedRow::of([left])?;
        if !left.has_values() {
            left.encode(cleaned);
            return Ok(Some(cleaned));
        }
        if left == MergedRow::of([stored])? && !self.vacated.contains(&ticket.file) {
            return file.value_file(ticket).map(|_| Some(stored));
        }
        let row = file.redeem((key.bytes, stored), Purpose::Rewrite, &mut ReadStats::default())?;
        let (row, scratch) = (row.as_deref().unwrap_or(stored), &mut Vec::new());
        Ok(self.clean(purge, (key, row), hidden_up_to, scratch)?.map(|left| {
            left.clone_into(cleaned);
            &cleaned[..]
        }))
    }
}

/// New files, and the key at which the next stretch starts, if any is left.
pub(super) type Written = (Vec<Arc<FileInfo>>, Option<Vec<u8>>);

/// Returns the new files, synced and in key order, with their value files among them. After an error
/// none is left behind.
pub(crate) fn rewrite(
    inputs: Inputs<'_>,
    purge: &Purge,
    destination: &Destination<'_>,
) -> Result<Vec<Arc<FileInfo>>> {
    rewrite_stretch(inputs, &Stretch::whole(), purge, destination).map(|(files, _)| files)
}

pub(crate) fn rewrite_stretch(
    inputs: Inputs<'_>,
    stretch: &Stretch,
    purge: &Purge,
    destination: &Destination<'_>,
) -> Result<Written> {
    Output::write(destination, |output| merge_into(output, inputs, stretch, purge))
}

pub(crate) type AddRow<'a> = &'a mut dyn FnMut(RowKey<'_>, &[u8]) -> Result<()>;

/// As [`rewrite`], for the rows that `feed` gives in key order.
pub(crate) fn write_rows(
    purge: &Purge,
    destination: &Destination<'_>,
    feed: impl FnOnce(AddRow<'_>) -> Result<()>,
) -> Result<Vec<Arc<FileInfo>>> {
    let mut cleaned = Vec::new();
    let written = Output::write(destination, |output| {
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
    stretch: &Stretch,
    purge: &Purge,
) -> Result<Option<Vec<u8>>> {
    let (memtable, runs) = match inputs {
        Inputs::Memtable(memtable, mark) => (Some((memtable, mark)), &[][..]),
        Inputs::Runs(runs) => (None, runs),
    };
    let memtables = memtable.into_iter();
    let range = KeyRange { start: stretch.start.clone(), end: stretch.end.clone(), split: None };
    let spans = memtables.clone().flat_map(|(_, mark)| mark.spans.layers()).map(SpansOf::Memtable);
    let mut spans = Coalesced::new(
        spans.chain(runs.iter().filter_map(|run| run.spans(&range, Purpose::Rewrite))),
    )
    .starting_at(&stretch.start);
    let mut rows = Merge::new(memtables, runs, &range, (Direction::Forward, Purpose::Rewrite))?;

    // The first span that reaches past the rows so far, and whether it is to be written.
    let mut next_span = || -> Result<_> {
        Ok(spans.next()?.filter(|span| range.ends_after(&span.start)).map(|mut span| {
            if let Some(end) = range.end.as_deref().filter(|&end| *end < *span.end) {
                span.end = end.into();
            }
            let keep = !purge.can_drop_span(&span);
            (span, keep)
        }))
    };
    let (mut ahead, mut cleaned) = (next_span()?, Vec::new());
    loop {
        let has_row = match rows.advance() {
            Err(_) if planted!(ReadErrorEndsInput) => false,
            other => other?,
        };
        let key = has_row.then(|| rows.key());
        while let Some((span, keep)) =
            ahead.take_if(|(span, _)| key.is_none_or(|key| *span.end <= *key.bytes))
        {
            if keep {
                output.add_span(&purge.restamped(span))?;
            }
            ahead = next_span()?;
        }
        let Some(key) = key else { return Ok(stretch.end.clone()) };
        let covering = ahead.as_mut().filter(|(span, _)| *span.start <= *key.bytes);
        let hidden_up_to = covering.as_ref().map_or(Stamp::MIN, |(span, _)| span.deletion.stamp);
        output.check_cancelled()?;
        let row = match Ticket::of(rows.row()) {
            None => stretch.clean(purge, (key, rows.row()), hidden_up_to, &mut cleaned)?,
            Some(ticket) => {
                stretch.clean_ticket(purge, (&rows, ticket), hidden_up_to, &mut cleaned)?
            }
        };
        let Some(row) = row else { continue };
        if output.ends_at_boundary(key.bytes) || output.is_full() {
            // Files of a run must not overlap, so a span over the cut is cut too.
            if let Some((span, true)) = covering.filter(|(span, _)| *span.start < *key.bytes) {
                let cut: Arc<[u8]> = key.bytes.into();
                output
                    .writer()?
                    .add_span(&purge.restamped(Span { end: cut.clone(), ..span.clone() }))?;
                span.start = cut;
            }
            output.finish_file()?;
            if output.finished.len() as u64 >= stretch.files {
                return Ok(Some(key.bytes.to_vec()));
            }
        }
        output.add_row(key, row)?;
    }
}
