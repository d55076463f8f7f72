//! Merges memtables or files into a run of new files. A flush, a compaction and a load differ only
//! in their inputs.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Purge;
use crate::error::{Error, ErrorKind, Result};
use crate::memtable::{Mark, Memtable};
use crate::row::{Coalesced, Direction, KeyRange, RowKey, Span, compare};
use crate::sstable::{FileInfo, Format, Purpose, SsTableWriter};
use crate::threading::AtomicBool;
use crate::time::Stamp;
use crate::tree::{Merge, SortedRun, SpansOf};
use crate::vfs::{Directory, FileName, FileNumber};

pub(crate) enum Inputs<'a> {
    Memtable(&'a Memtable, &'a Mark),
    Runs(&'a [SortedRun]),
}

pub(crate) struct Destination<'a> {
    pub directory: &'a Directory,
    pub next_number: Box<dyn Fn() -> FileNumber + 'a>,
    pub format: Format,
    pub file_bytes: u64,
    /// Keys, in order, at which a file that is large enough had better end.
    pub boundaries: Vec<Vec<u8>>,
    /// Once set, the work is abandoned.
    pub cancelled: &'a AtomicBool,
}

/// A part of a compaction.
pub(crate) struct Stretch {
    pub start: Vec<u8>,
    /// It ends once it has written this many.
    pub files: u64,
    /// Whether each row is also looked up in the files outside the job.
    pub scrubs: bool,
}

/// New files, and the key at which the next stretch starts, if any is left.
type Written = (Vec<Arc<FileInfo>>, Option<Vec<u8>>);

/// Returns the new files, synced and in key order. After an error none is left behind.
pub(crate) fn rewrite(
    inputs: Inputs<'_>,
    purge: &Purge,
    destination: &Destination<'_>,
) -> Result<Vec<Arc<FileInfo>>> {
    let whole = Stretch { start: Vec::new(), files: u64::MAX, scrubs: false };
    rewrite_stretch(inputs, &whole, purge, destination).map(|(files, _)| files)
}

pub(crate) fn rewrite_stretch(
    inputs: Inputs<'_>,
    stretch: &Stretch,
    purge: &Purge,
    destination: &Destination<'_>,
) -> Result<Written> {
    let huge_pages = matches!(inputs, Inputs::Runs(_)) && !destination.format.compress;
    Output::write(destination, huge_pages, |output| merge_into(output, inputs, stretch, purge))
}

pub(crate) type AddRow<'a> = &'a mut dyn FnMut(RowKey<'_>, &[u8]) -> Result<()>;

/// As [`rewrite`], for the rows that `feed` gives in key order.
pub(crate) fn write_rows(
    purge: &Purge,
    destination: &Destination<'_>,
    feed: impl FnOnce(AddRow<'_>) -> Result<()>,
) -> Result<Vec<Arc<FileInfo>>> {
    let mut cleaned = Vec::new();
    let written = Output::write(destination, !destination.format.compress, |output| {
        feed(&mut |key, row| {
            output.check_cancelled()?;
            let Some(row) = purge.clean(key, row, Stamp::MIN, &mut cleaned)? else { return Ok(()) };
            if output.is_full() {
                output.finish_file()?;
            }
            output.writer()?.add_row(key, row)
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
    let (mut range, memtables) = (KeyRange::default(), memtable.into_iter());
    range.start.clone_from(&stretch.start);
    let spans = memtables.clone().flat_map(|(_, mark)| mark.spans.layers()).map(SpansOf::Memtable);
    let mut spans = Coalesced::new(
        spans.chain(runs.iter().filter_map(|run| run.spans(&range, Purpose::Rewrite))),
    )
    .starting_at(&stretch.start);
    let mut rows = Merge::new(memtables, runs, &range, (Direction::Forward, Purpose::Rewrite))?;

    // The first span that reaches past the rows so far, and whether it is to be written.
    let mut next_span = || -> Result<_> {
        Ok(spans.next()?.map(|span| {
            let keep = !purge.can_drop_span(&span);
            (span, keep)
        }))
    };
    let (mut ahead, mut cleaned) = (next_span()?, Vec::new());
    loop {
        let key = rows.advance()?.then(|| rows.key());
        while let Some((span, keep)) =
            ahead.take_if(|(span, _)| key.is_none_or(|key| *span.end <= *key.bytes))
        {
            if keep {
                output.add_span(&span)?;
            }
            ahead = next_span()?;
        }
        let Some(key) = key else { return Ok(None) };
        let covering = ahead.as_mut().filter(|(span, _)| *span.start <= *key.bytes);
        let hidden_up_to = covering.as_ref().map_or(Stamp::MIN, |(span, _)| span.deletion.stamp);
        output.check_cancelled()?;
        let row = match stretch.scrubs {
            true => purge.scrub(key, rows.row(), hidden_up_to, &mut cleaned)?,
            false => purge.clean(key, rows.row(), hidden_up_to, &mut cleaned)?,
        };
        let Some(row) = row else { continue };
        if output.ends_at_boundary(key.bytes) || output.is_full() {
            // Files of a run must not overlap, so a span over the cut is cut too.
            if let Some((span, true)) = covering.filter(|(span, _)| *span.start < *key.bytes) {
                let cut: Arc<[u8]> = key.bytes.into();
                output.writer()?.add_span(&Span { end: cut.clone(), ..span.clone() })?;
                span.start = cut;
            }
            output.finish_file()?;
            if output.finished.len() as u64 >= stretch.files {
                return Ok(Some(key.bytes.to_vec()));
            }
        }
        output.writer()?.add_row(key, row)?;
    }
}

struct Output<'a> {
    destination: &'a Destination<'a>,
    huge_pages: bool,
    /// Those still ahead, and how many the current file has crossed.
    boundaries: &'a [Vec<u8>],
    crossed: u64,
    writer: Option<SsTableWriter>,
    created: Vec<FileNumber>,
    finished: Vec<Arc<FileInfo>>,
}

impl<'a> Output<'a> {
    /// The files that `fill` writes, and what it returns. After an error none is left behind.
    fn write<T>(
        destination: &'a Destination<'a>,
        huge_pages: bool,
        fill: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Vec<Arc<FileInfo>>, T)> {
        let (writer, created, finished) = Default::default();
        let boundaries = &destination.boundaries[..];
        let mut output =
            Self { destination, huge_pages, boundaries, crossed: 0, writer, created, finished };
        let result = fill(&mut output).and_then(|value| output.finish_file().map(|()| value));
        if result.is_err() {
            let discard = |&number| destination.directory.discard(FileName::SsTable(number));
            output.created.iter().for_each(discard);
        }
        result.map(|value| (output.finished, value))
    }

    #[inline]
    fn writer(&mut self) -> Result<&mut SsTableWriter> {
        match &mut self.writer {
            Some(writer) => Ok(writer),
            none => {
                let Destination { directory, next_number, format, .. } = self.destination;
                let number = next_number();
                self.created.push(number);
                let writer = none.insert(SsTableWriter::create(directory, number, *format)?);
                if self.huge_pages {
                    writer.use_huge_pages();
                }
                Ok(writer)
            }
        }
    }

    /// Adds a span that ends before the next row. No row so far lies past it, so the file may end.
    fn add_span(&mut self, span: &Span) -> Result<()> {
        self.check_cancelled()?;
        self.writer()?.add_span(span)?;
        if self.is_full() { self.finish_file() } else { Ok(()) }
    }

    /// Whether a boundary lies before `key`, and the file should end there. The more of them it has
    /// crossed, the sooner the next will come, so the fuller the file must be.
    #[inline]
    fn ends_at_boundary(&mut self, key: &[u8]) -> bool {
        let mut ends = false;
        while self.boundaries.first().is_some_and(|next| compare(next, key).is_le()) {
            self.boundaries = &self.boundaries[1..];
            let Some(writer) = &self.writer else { continue };
            let percent = (50 + 5 * self.crossed).min(90);
            ends |= 100 * writer.plain_bytes() >= percent * self.destination.file_bytes;
            self.crossed += 1;
        }
        ends
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.writer
            .as_ref()
            .is_some_and(|writer| writer.plain_bytes() >= self.destination.file_bytes)
    }

    #[inline]
    fn check_cancelled(&self) -> Result<()> {
        match self.destination.cancelled.load(Relaxed) {
            true => {
                Err(Error::new(ErrorKind::Closed, "the database was closed during a compaction"))
            }
            false => Ok(()),
        }
    }

    fn finish_file(&mut self) -> Result<()> {
        self.crossed = 0;
        if let Some(writer) = self.writer.take() {
            self.finished.push(Arc::new(writer.finish()?));
        }
        Ok(())
    }
}
