//! Cuts sorted rows into files, and sets the large rows apart.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Error, ErrorKind, Result};
use crate::row::{RowKey, Span, Ticket, compare};
use crate::sstable::{FileInfo, Format, SsTableWriter};
use crate::threading::AtomicBool;
use crate::vfs::{Directory, FileName, FileNumber};

/// Where new files go, and how they are written.
pub(crate) struct Destination<'a> {
    pub directory: &'a Directory,
    pub next_number: Box<dyn Fn() -> FileNumber + Sync + 'a>,
    pub format: Format,
    pub file_bytes: u64,
    /// Rows of this size or more go to value files.
    pub apart_bytes: usize,
    pub compress_value_files: bool,
    /// Whether the files will be read soon and often, so that plain ones are worth huge pages.
    pub is_hot: bool,
    /// Whether a caller waits for the files, so that the disk should work while they are made.
    pub is_awaited: bool,
    /// How many columns the table has dropped, all of which the purge leaves out.
    pub dropped_columns: usize,
    /// Keys, in order, at which a file that is large enough had better end.
    pub boundaries: Vec<Vec<u8>>,
    /// Once set, the work is abandoned.
    pub cancelled: &'a AtomicBool,
}

pub(super) struct Output<'a> {
    destination: &'a Destination<'a>,
    /// Those still ahead, and how many the current file has crossed.
    boundaries: &'a [Vec<u8>],
    crossed: u64,
    writer: Option<SsTableWriter>,
    /// It ends with `writer` at the latest.
    value_writer: Option<SsTableWriter>,
    ticket: Vec<u8>,
    created: Vec<FileNumber>,
    pub finished: Vec<Arc<FileInfo>>,
}

impl<'a> Output<'a> {
    /// The files that `fill` writes, and what it returns. After an error none is left behind.
    pub fn write<T>(
        destination: &'a Destination<'a>,
        fill: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Vec<Arc<FileInfo>>, T)> {
        let mut output = Self {
            destination,
            boundaries: &destination.boundaries,
            crossed: 0,
            writer: None,
            value_writer: None,
            ticket: Vec::new(),
            created: Vec::new(),
            finished: Vec::new(),
        };
        let result = fill(&mut output).and_then(|value| output.finish_file().map(|()| value));
        if result.is_err() {
            let discard = |&number| destination.directory.discard(FileName::SsTable(number));
            output.created.iter().for_each(discard);
        }
        result.map(|value| (output.finished, value))
    }

    #[inline]
    pub fn writer(&mut self) -> Result<&mut SsTableWriter> {
        match &mut self.writer {
            Some(writer) => Ok(writer),
            none => {
                let Destination { directory, next_number, format, .. } = self.destination;
                let number = next_number();
                self.created.push(number);
                let writer = none.insert(SsTableWriter::create(directory, number, *format)?);
                if self.destination.is_hot && !format.compress {
                    writer.use_huge_pages();
                }
                if self.destination.is_awaited {
                    writer.sync_early();
                }
                Ok(writer)
            }
        }
    }

    #[inline(always)]
    pub fn add_row(&mut self, key: RowKey<'_>, row: &[u8]) -> Result<()> {
        if row.len() >= self.destination.apart_bytes && !Ticket::is(row) {
            return self.add_large_row(key, row);
        }
        self.writer()?.add_row(key, row)
    }

    #[inline(never)]
    fn add_large_row(&mut self, key: RowKey<'_>, row: &[u8]) -> Result<()> {
        let mut ticket = std::mem::take(&mut self.ticket);
        if !Ticket::draft(row, &mut ticket)? {
            return self.writer()?.add_row(key, row);
        }
        let Destination { directory, next_number, file_bytes, .. } = self.destination;
        let values = match &mut self.value_writer {
            Some(writer) => writer,
            none => {
                let (number, compress) = (next_number(), self.destination.compress_value_files);
                self.created.push(number);
                let format = Format { compress, ..self.destination.format };
                none.insert(SsTableWriter::create_value_file(directory, number, format)?)
            }
        };
        values.add_row(key, row)?;
        let plain_bytes = (key.bytes.len() + row.len()) as u32;
        Ticket { file: values.number(), plain_bytes }.fill_in(&mut ticket);
        if let Some(full) = self.value_writer.take_if(|values| values.plain_bytes() >= *file_bytes)
        {
            self.finish(full)?;
        }
        self.writer()?.add_row(key, &ticket)?;
        self.ticket = ticket;
        Ok(())
    }

    /// Adds a span that ends before the next row. No row so far lies past it, so the file may end.
    pub fn add_span(&mut self, span: &Span) -> Result<()> {
        self.check_cancelled()?;
        self.writer()?.add_span(span)?;
        if self.is_full() { self.finish_file() } else { Ok(()) }
    }

    /// Whether a boundary lies before `key`, and the file should end there. The more of them it has
    /// crossed, the sooner the next will come, so the fuller the file must be.
    #[inline]
    pub fn ends_at_boundary(&mut self, key: &[u8]) -> bool {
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
    pub fn is_full(&self) -> bool {
        self.writer
            .as_ref()
            .is_some_and(|writer| writer.plain_bytes() >= self.destination.file_bytes)
    }

    #[inline]
    pub fn check_cancelled(&self) -> Result<()> {
        match self.destination.cancelled.load(Relaxed) {
            true => {
                Err(Error::new(ErrorKind::Closed, "the database was closed during a compaction"))
            }
            false => Ok(()),
        }
    }

    pub fn finish_file(&mut self) -> Result<()> {
        self.crossed = 0;
        for writer in self.value_writer.take().into_iter().chain(self.writer.take()) {
            self.finish(writer)?;
        }
        Ok(())
    }

    fn finish(&mut self, writer: SsTableWriter) -> Result<()> {
        let dropped_columns = self.destination.dropped_columns;
        self.finished.push(Arc::new(FileInfo { dropped_columns, ..writer.finish()? }));
        Ok(())
    }
}
