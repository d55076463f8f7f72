//! Writes one SSTable, from rows and spans that each come in key order.

use lz4_flex::block::{CompressTable, compress_into_with_table, get_maximum_output_size};

use super::FileInfo;
use super::block::BlockBuilder;
use super::filter::{self, Filter, FilterLayout};
use super::frame::{self, Head, Kind};
use super::layout::{BlockHandle, Layout, MAGIC, Section, encode_span};
use super::shortcuts::{Shortcuts, ShortcutsBuilder};
use crate::codec::put_varint;
use crate::error::{Error, ErrorKind, Result};
use crate::prefetch::LINE_BYTES;
use crate::row::{KeyHash, RowKey, Span, common_prefix_len, compare, just_after};
use crate::vfs::{Directory, File, FileName, FileNumber};

/// So that they are still in the processor's cache when the kernel copies them.
const WRITE_BYTES: usize = 64 << 10;
const HUGE_PAGE_BYTES: usize = 2 << 20;
/// Only updates to ever more cells can grow a row this far.
const MAX_ROW_BYTES: usize = 2 << 30;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Format {
    pub block_bytes: u16,
    pub compress: bool,
    pub filter: Filter,
}

impl Format {
    /// The limit for an index block that has `entries` so far. A small one is quicker to search, but
    /// the layout must list more of them, which pays only where reads need not decompress.
    fn index_block_bytes(self, entries: usize) -> u16 {
        // The layout stays in memory, and with long keys it would list nearly every block.
        if entries < usize::from(self.block_bytes / 128) {
            return u16::MAX;
        }
        if self.compress { self.block_bytes } else { (self.block_bytes / 4).max(64) }
    }
}

pub(crate) struct SsTableWriter {
    output: Output,
    rows: SectionWriter,
    spans: SectionWriter,
    hashes: Vec<KeyHash>,
    last_partition: Option<KeyHash>,
    info: FileInfo,
}

impl SsTableWriter {
    pub fn create(directory: &Directory, number: FileNumber, format: Format) -> Result<Self> {
        let output = Output {
            file: directory.create(FileName::SsTable(number))?,
            number,
            format,
            written: 0,
            pending: Vec::new(),
            write_bytes: WRITE_BYTES,
            syncs_early: false,
            blocks: 0,
            shortcuts: (!format.compress).then(ShortcutsBuilder::default),
            block: Vec::new(),
            compressed: Vec::new(),
            lz4: CompressTable::default(),
        };
        Ok(Self {
            output,
            rows: SectionWriter::new(Kind::Rows, Kind::RowIndex),
            spans: SectionWriter::new(Kind::Spans, Kind::SpanIndex),
            hashes: Vec::new(),
            last_partition: None,
            info: FileInfo::new(number, format.compress),
        })
    }

    /// Lets Linux cache the file in huge pages. That slows the writing, and spares reads in place
    /// some misses in the TLB, so it pays for a plain file that will live long.
    pub fn use_huge_pages(&mut self) {
        self.output.write_bytes = HUGE_PAGE_BYTES;
    }

    /// Has the disk take each part as it is written, so that the last sync is short.
    pub fn sync_early(&mut self) {
        self.output.syncs_early = true;
    }

    /// One that is reached only by tickets, and so needs no filter.
    pub fn create_value_file(
        directory: &Directory,
        number: FileNumber,
        format: Format,
    ) -> Result<Self> {
        let mut writer =
            Self::create(directory, number, Format { filter: Filter::None, ..format })?;
        writer.info.is_value_file = true;
        Ok(writer)
    }

    pub fn number(&self) -> FileNumber {
        self.info.number
    }

    pub fn plain_bytes(&self) -> u64 {
        self.info.plain_bytes
    }

    #[inline]
    pub fn add_row(&mut self, key: RowKey<'_>, row: &[u8]) -> Result<()> {
        if row.len() > MAX_ROW_BYTES {
            return Err(Error::too_large("a row", row.len(), MAX_ROW_BYTES));
        }
        self.info.add_row(key, row)?;
        self.add_partition(key.partition());
        if !key.clustering().is_empty() {
            self.hashes.push(KeyHash::of(key.bytes));
        }
        self.rows.add(&mut self.output, key.bytes, row.len() + 3, |out| {
            put_varint(out, key.split as u64);
            out.extend_from_slice(row);
        })
    }

    pub fn add_span(&mut self, span: &Span) -> Result<()> {
        self.info.add_span(span);
        if !planted!(RangeTombstoneNotInFilter) {
            self.add_partition(span.partition());
        }
        self.spans
            .add(&mut self.output, &span.end, span.start.len() + 19, |out| encode_span(span, out))
    }

    #[inline]
    fn add_partition(&mut self, partition: &[u8]) {
        let hash = KeyHash::of(partition);
        if self.last_partition.replace(hash) != Some(hash) {
            self.hashes.push(hash);
        }
    }

    /// Makes the file's contents durable. Its name is not, until the directory is synced.
    pub fn finish(self) -> Result<FileInfo> {
        let Self { mut output, rows, spans, hashes, mut info, .. } = self;
        if info.rows > 0 {
            info.end = info.end.max(just_after(rows.entries.last_key()));
        }
        let (rows, spans) = (rows.finish(&mut output)?, spans.finish(&mut output)?);

        let shortcuts = output.write_shortcuts()?;
        let kind = output.format.filter;
        let (buckets, shards) = filter::build(kind, &hashes)?;
        let mut filter = FilterLayout { kind, buckets, shards: Vec::new() };
        for shard in shards {
            filter.shards.push(output.write_lines(Kind::Filter, shard)?);
        }

        let layout =
            Layout { rows, spans, filter, shortcuts, blocks: output.blocks, newest: info.newest };
        output.block =
            postcard::to_stdvec(&layout).map_err(|cause| Error::new(ErrorKind::Internal, cause))?;
        let handle = output.write_block(Kind::Layout)?;
        output.pending.extend_from_slice(&handle.stored.to_le_bytes());
        output.pending.extend_from_slice(&MAGIC);
        output.write_pending(output.pending.len())?;
        if !planted!(SsTableUnsynced) {
            output.file.sync()?;
        }
        Ok(FileInfo { bytes: output.written, ..info })
    }
}

struct SectionWriter {
    entry_kind: Kind,
    index_kind: Kind,
    entries: BlockBuilder,
    /// The last key of the block before `entries`.
    previous_key: Option<Vec<u8>>,
    index: BlockBuilder,
    section: Section,
}

impl SectionWriter {
    fn new(entry_kind: Kind, index_kind: Kind) -> Self {
        let (entries, previous_key, index, section) = Default::default();
        Self { entry_kind, index_kind, entries, previous_key, index, section }
    }

    #[inline]
    fn add(
        &mut self,
        output: &mut Output,
        key: &[u8],
        value_bytes: usize,
        write_value: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        if !self.entries.is_empty() && compare(self.entries.last_key(), key).is_ge() {
            return Err(Error::new(ErrorKind::Corruption, "stored rows are out of order"));
        }
        if !self.entries.has_room(key.len() + value_bytes, output.format.block_bytes) {
            self.write_entries(output)?;
        }
        self.entries.add(key, write_value);
        Ok(())
    }

    fn write_entries(&mut self, output: &mut Output) -> Result<()> {
        // The shortest key that is above the previous block and not above this one.
        let first = self.entries.first_key();
        let needed = self
            .previous_key
            .as_ref()
            .map_or(first.len(), |last| common_prefix_len(last, first) + 1);
        let separator = first[..needed.min(first.len())].to_vec();
        self.entries.last_key().clone_into(self.previous_key.get_or_insert_default());
        let mut shortcuts = output.shortcuts.as_mut().filter(|_| self.entry_kind == Kind::Rows);
        self.entries.finish(&mut output.block, |key, offset| {
            if let Some(shortcuts) = &mut shortcuts {
                shortcuts.add_row(KeyHash::of(key), offset);
            }
        });
        let handle = output.write_block(self.entry_kind)?.encode();
        let limit = output.format.index_block_bytes(self.index.len());
        if !self.index.has_room(separator.len() + handle.len(), limit) {
            self.write_index(output)?;
        }
        self.index.add(&separator, |out| out.extend_from_slice(&handle));
        Ok(())
    }

    fn write_index(&mut self, output: &mut Output) -> Result<()> {
        let first_key = self.index.first_key().to_vec();
        self.index.finish(&mut output.block, |_, _| {});
        self.section.push((first_key, output.write_block(self.index_kind)?));
        Ok(())
    }

    fn finish(mut self, output: &mut Output) -> Result<Section> {
        if !self.entries.is_empty() {
            self.write_entries(output)?;
            self.write_index(output)?;
        }
        Ok(self.section)
    }
}

/// Turns blocks into bytes of the file.
struct Output {
    file: File,
    number: FileNumber,
    format: Format,
    written: u64,
    pending: Vec<u8>,
    /// Each write but the last is a multiple of this.
    write_bytes: usize,
    syncs_early: bool,
    blocks: u32,
    shortcuts: Option<ShortcutsBuilder>,
    /// The block to be written next.
    block: Vec<u8>,
    compressed: Vec<u8>,
    lz4: CompressTable,
}

impl Output {
    fn len(&self) -> u64 {
        self.written + self.pending.len() as u64
    }

    /// Call after the last block of entries.
    fn write_shortcuts(&mut self) -> Result<Shortcuts> {
        let built = self.shortcuts.take().and_then(|shortcuts| shortcuts.finish(self.len()));
        let Some((lines, mut shortcuts)) = built else { return Ok(Shortcuts::default()) };
        let handle = self.write_lines(Kind::Shortcuts, lines)?;
        shortcuts.start = handle.offset + frame::HEAD_BYTES as u64;
        Ok(shortcuts)
    }

    /// Writes a block whose lines are the processor's.
    fn write_lines(&mut self, kind: Kind, lines: Vec<u8>) -> Result<BlockHandle> {
        if let Some(zeros) = frame::padding(self.len(), LINE_BYTES as u64) {
            self.block = vec![0; zeros];
            self.write_block(Kind::Padding)?;
        }
        self.block = lines;
        self.write_block(kind)
    }

    fn write_block(&mut self, kind: Kind) -> Result<BlockHandle> {
        let (offset, plain_len) = (self.len(), self.block.len());
        let mut compressed_len = None;
        if self.format.compress && matches!(kind, Kind::Rows | Kind::Spans) {
            self.compressed
                .resize(self.compressed.len().max(get_maximum_output_size(plain_len)), 0);
            // Saving less than an eighth is not worth decompressing for.
            compressed_len =
                compress_into_with_table(&self.block, &mut self.compressed, &mut self.lz4)
                    .ok()
                    .filter(|&len| len < plain_len - plain_len / 8);
        }
        let payload = compressed_len.map_or(&self.block[..], |len| &self.compressed[..len]);
        let (stored, decompressed) =
            (payload.len() as u32, compressed_len.map_or(0, |_| plain_len as u32));
        let head = Head { kind, stored, decompressed };
        frame::put(&mut self.pending, self.number, offset, head, payload);
        let handle = BlockHandle { offset, stored, decompressed, ordinal: self.blocks };
        self.blocks += 1;
        if let Some(shortcuts) = &mut self.shortcuts {
            shortcuts.add_block(&handle, kind == Kind::Rows);
        }
        if self.pending.len() >= self.write_bytes {
            self.write_pending(self.pending.len() / self.write_bytes * self.write_bytes)?;
        }
        Ok(handle)
    }

    fn write_pending(&mut self, len: usize) -> Result<()> {
        self.file.write_at(self.written, &self.pending[..len])?;
        if self.syncs_early {
            self.file.begin_sync(self.written, len);
        }
        self.written += len as u64;
        self.pending.drain(..len);
        Ok(())
    }
}
