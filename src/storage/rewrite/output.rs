//! Cuts sorted rows into files, and sets the large rows apart.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Compound;
use crate::error::{Error, ErrorKind, Result};
use crate::row::{BlobRef, RangeTombstone, RowKey, compare};
use crate::storage::sstable::{FileInfo, Format, SsTableWriter};
use crate::threading::AtomicBool;
use crate::vfs::{Directory, FileName, FileNumber};

/// Where new files go, and how they are written.
pub(crate) struct OutputOptions<'a> {
    pub directory: &'a Directory,
    pub next_number: Box<dyn Fn() -> FileNumber + Sync + 'a>,
    /// Takes all but the blob files as its members.
    pub compound: Compound<'a>,
    pub format: Format,
    /// How many more bytes of rows may stay plain. The files that begin after those are compressed.
    pub plain_room: AtomicU64,
    pub file_bytes: u64,
    /// Rows of this size or more go to blob files.
    pub apart_bytes: usize,
    pub blob_format: Format,

    /// How many columns the table has dropped, all of which the purge leaves out.
    pub dropped_columns: usize,
    /// Keys, in order, at which a file that is large enough had better end.
    pub boundaries: Vec<Vec<u8>>,
    /// Once set, the work is abandoned.
    pub cancelled: &'a AtomicBool,
}

impl OutputOptions<'_> {
    fn create(&self, created: &mut Vec<FileNumber>, format: Format) -> Result<SsTableWriter> {
        let compress =
            format.compress || !format.is_blob_file && self.plain_room.load(Relaxed) == 0;
        let format = Format { compress, ..format };
        let number = (self.next_number)();
        if let Some(compound) = self.compound.filter(|_| !format.is_blob_file) {
            return Ok(compound.lock().begin_member(number, format));
        }
        created.push(number);
        SsTableWriter::create(self.directory, number, format)
    }
}

pub(super) struct Output<'a> {
    options: &'a OutputOptions<'a>,
    /// Those still ahead, and how many the current file has crossed.
    boundaries: &'a [Vec<u8>],
    crossed: u64,
    writer: Option<SsTableWriter>,
    /// It ends with `writer` at the latest.
    blob_writer: Option<SsTableWriter>,
    blob_ref: Vec<u8>,
    created: Vec<FileNumber>,
    pub finished: Vec<Arc<FileInfo>>,
}

impl<'a> Output<'a> {
    /// The files that `fill` writes, and what it returns. After an error none is left behind.
    pub fn write<T>(
        options: &'a OutputOptions<'a>,
        fill: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Vec<Arc<FileInfo>>, T)> {
        let mut output = Self {
            options,
            boundaries: &options.boundaries,
            crossed: 0,
            writer: None,
            blob_writer: None,
            blob_ref: Vec::new(),
            created: Vec::new(),
            finished: Vec::new(),
        };
        let result = fill(&mut output).and_then(|value| output.finish_file().map(|()| value));
        if result.is_err() {
            let discard = |&number| options.directory.discard(FileName::SsTable(number));
            output.created.iter().for_each(discard);
        }
        result.map(|value| (output.finished, value))
    }

    #[inline]
    pub fn writer(&mut self) -> Result<&mut SsTableWriter> {
        match &mut self.writer {
            Some(writer) => Ok(writer),
            none => Ok(none.insert(self.options.create(&mut self.created, self.options.format)?)),
        }
    }

    #[inline(always)]
    pub fn add_row(&mut self, key: RowKey<'_>, row: &[u8]) -> Result<()> {
        if row.len() >= self.options.apart_bytes && !BlobRef::is(row) {
            return self.add_large_row(key, row);
        }
        self.writer()?.add_row(key, row)
    }

    #[inline(never)]
    fn add_large_row(&mut self, key: RowKey<'_>, row: &[u8]) -> Result<()> {
        let mut blob_ref = std::mem::take(&mut self.blob_ref);
        if !BlobRef::draft(row, &mut blob_ref)? {
            return self.writer()?.add_row(key, row);
        }
        let OutputOptions { blob_format, file_bytes, .. } = self.options;
        let values = match &mut self.blob_writer {
            Some(writer) => writer,
            none => none.insert(self.options.create(&mut self.created, *blob_format)?),
        };
        values.add_row(key, row)?;
        let plain_bytes = (key.bytes.len() + row.len()) as u32;
        BlobRef { file: values.number(), plain_bytes }.fill_in(&mut blob_ref);
        if let Some(full) = self.blob_writer.take_if(|values| values.plain_bytes() >= *file_bytes) {
            self.finish(full)?;
        }
        self.writer()?.add_row(key, &blob_ref)?;
        self.blob_ref = blob_ref;
        Ok(())
    }

    /// Adds a range tombstone that ends before the next row. No row so far lies past it, so the file may end.
    pub fn add_range_tombstone(&mut self, tombstone: &RangeTombstone) -> Result<()> {
        self.check_cancelled()?;
        self.writer()?.add_range_tombstone(tombstone)?;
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
            ends |= 100 * writer.plain_bytes() >= percent * self.options.file_bytes;
            self.crossed += 1;
        }
        ends
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.writer.as_ref().is_some_and(|writer| {
            writer.plain_bytes() >= self.options.file_bytes
                || writer.uncompressed_bytes() > self.options.plain_room.load(Relaxed)
        })
    }

    #[inline]
    pub fn check_cancelled(&self) -> Result<()> {
        let closed =
            || Error::new(ErrorKind::Closed, "the database was closed during a compaction");
        if self.options.cancelled.load(Relaxed) { Err(closed()) } else { Ok(()) }
    }

    pub fn finish_file(&mut self) -> Result<()> {
        self.crossed = 0;
        for writer in self.blob_writer.take().into_iter().chain(self.writer.take()) {
            self.finish(writer)?;
        }
        Ok(())
    }

    fn finish(&mut self, writer: SsTableWriter) -> Result<()> {
        let dropped_columns = self.options.dropped_columns;
        let whole_bytes = writer.uncompressed_bytes();
        let info = match self.options.compound.filter(|_| writer.is_member()) {
            Some(compound) => compound.lock().add_member(writer)?,
            None => writer.finish()?,
        };
        let info = FileInfo { dropped_columns, ..info };
        let spent = if info.is_packed() { whole_bytes } else { info.plain_bytes };
        self.options.plain_room.update(Relaxed, Relaxed, |room| room.saturating_sub(spent));
        self.finished.push(Arc::new(info));
        Ok(())
    }
}
