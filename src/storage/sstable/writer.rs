//! Writes one SSTable, from rows and range tombstones that each come in key order.

use lz4_flex::block::{CompressTable, compress_into_with_table, get_maximum_output_size};

use super::FileInfo;
use super::block::BlockBuilder;
use super::bloom::{self, Filter, FilterIndex};
use super::footer::{BlockHandle, Footer, MAGIC, Section, encode_tombstone};
use super::frame::{self, Head, Kind};
use super::hash_index::{HashIndex, HashIndexBuilder};
use crate::codec::put_varint;
use crate::error::{Error, ErrorKind, Result};
use crate::prefetch::LINE_BYTES;
use crate::row::{KeyHash, RangeTombstone, RowKey, common_prefix_len, compare, just_after};
use crate::vfs::{Directory, File, FileName, FileNumber};

/// So that they are still in the processor's cache when the kernel copies them.
const WRITE_BYTES: usize = 64 << 10;
/// Only updates to ever more cells can grow a row this far.
const MAX_ROW_BYTES: usize = 2 << 30;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Format {
    pub block_bytes: u16,
    pub compress: bool,
    pub filter: Filter,
    pub is_blob_file: bool,
    /// Whether the disk takes each part as it is written, so that the last sync is short.
    pub sync_eagerly: bool,
}

impl Format {
    pub fn new(block_bytes: u16, compress: bool, filter: Filter) -> Self {
        Self { block_bytes, compress, filter, is_blob_file: false, sync_eagerly: false }
    }

    /// A blob file is reached only by references, and so needs no filter.
    pub fn for_blobs(self, compress: bool) -> Self {
        Self { is_blob_file: true, ..Self::new(self.block_bytes, compress, Filter::None) }
    }

    /// The limit for an index block that has `entries` so far. A small one is quicker to search, but
    /// the footer must list more of them, which pays only where reads need not decompress.
    fn index_block_bytes(self, entries: usize) -> u16 {
        // The footer stays in memory, and with long keys it would list nearly every block.
        if entries < usize::from(self.block_bytes / 128) {
            return u16::MAX;
        }
        if self.compress { self.block_bytes } else { (self.block_bytes / 4).max(64) }
    }
}

pub(crate) struct SsTableWriter {
    output: Output,
    rows: SectionWriter,
    range_tombstones: SectionWriter,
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

            blocks: 0,
            hash_index: (!format.compress).then(HashIndexBuilder::default),
            block: Vec::new(),
            compressed: Vec::new(),
            lz4: CompressTable::default(),
        };
        Ok(Self {
            output,
            rows: SectionWriter::new(Kind::Rows, Kind::RowIndex),
            range_tombstones: SectionWriter::new(Kind::RangeTombstones, Kind::RangeTombstoneIndex),
            hashes: Vec::new(),
            last_partition: None,
            info: FileInfo {
                is_blob_file: format.is_blob_file,
                ..FileInfo::new(number, format.compress)
            },
        })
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
            put_varint(out, key.partition_len as u64);
            out.extend_from_slice(row);
        })
    }

    pub fn add_range_tombstone(&mut self, tombstone: &RangeTombstone) -> Result<()> {
        self.info.add_range_tombstone(tombstone);
        if !planted!(RangeTombstoneNotInFilter) {
            self.add_partition(tombstone.partition());
        }
        let bytes = tombstone.start.len() + 19;
        let encode = |out: &mut _| encode_tombstone(tombstone, out);
        self.range_tombstones.add(&mut self.output, &tombstone.end, bytes, encode)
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
        let Self { mut output, rows, range_tombstones, hashes, mut info, .. } = self;
        if info.rows > 0 {
            info.end = info.end.max(just_after(rows.entries.last_key()));
        }
        let rows = rows.finish(&mut output)?;
        let range_tombstones = range_tombstones.finish(&mut output)?;

        let hash_index = output.write_hash_index()?;
        let kind = output.format.filter;
        let (buckets, shards) = bloom::build(kind, &hashes)?;
        let shards = shards.into_iter().map(|shard| output.write_lines(Kind::Filter, shard));
        let filter = FilterIndex { kind, buckets, shards: shards.collect::<Result<_>>()? };

        let blocks = output.blocks;
        let footer =
            Footer { rows, range_tombstones, filter, hash_index, blocks, newest: info.newest };
        output.block =
            postcard::to_stdvec(&footer).map_err(|cause| Error::new(ErrorKind::Internal, cause))?;
        let handle = output.write_block(Kind::Footer)?;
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
        let previous = self.previous_key.as_ref();
        let needed = previous.map_or(first.len(), |last| common_prefix_len(last, first) + 1);
        let separator = first[..needed.min(first.len())].to_vec();
        self.entries.last_key().clone_into(self.previous_key.get_or_insert_default());
        let mut hash_index = output.hash_index.as_mut().filter(|_| self.entry_kind == Kind::Rows);
        self.entries.finish(&mut output.block, |key, offset| {
            hash_index.iter_mut().for_each(|index| index.add_row(KeyHash::of(key), offset));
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

    blocks: u32,
    hash_index: Option<HashIndexBuilder>,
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
    fn write_hash_index(&mut self) -> Result<HashIndex> {
        let built = self.hash_index.take().and_then(|hash_index| hash_index.finish(self.len()));
        let Some((lines, mut hash_index)) = built else { return Ok(HashIndex::default()) };
        let handle = self.write_lines(Kind::HashIndex, lines)?;
        hash_index.start = handle.offset + frame::HEAD_BYTES as u64;
        Ok(hash_index)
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
        if self.format.compress && matches!(kind, Kind::Rows | Kind::RangeTombstones) {
            let room = self.compressed.len().max(get_maximum_output_size(plain_len));
            self.compressed.resize(room, 0);
            let len = compress_into_with_table(&self.block, &mut self.compressed, &mut self.lz4);
            // Saving less than an eighth is not worth decompressing for.
            compressed_len = len.ok().filter(|&len| len < plain_len - plain_len / 8);
        }
        let payload = compressed_len.map_or(&self.block[..], |len| &self.compressed[..len]);
        let stored = payload.len() as u32;
        let decompressed = compressed_len.map_or(0, |_| plain_len as u32);
        let head = Head { kind, stored, decompressed };
        frame::put(&mut self.pending, self.number, offset, head, payload);
        let handle = BlockHandle { offset, stored, decompressed, ordinal: self.blocks };
        self.blocks += 1;
        if let Some(hash_index) = &mut self.hash_index {
            hash_index.add_block(&handle, kind == Kind::Rows);
        }
        if self.pending.len() >= WRITE_BYTES {
            self.write_pending(self.pending.len() / WRITE_BYTES * WRITE_BYTES)?;
        }
        Ok(handle)
    }

    fn write_pending(&mut self, len: usize) -> Result<()> {
        self.file.write_at(self.written, &self.pending[..len])?;
        if self.format.sync_eagerly {
            self.file.begin_sync(self.written, len);
        }
        self.written += len as u64;
        self.pending.drain(..len);
        Ok(())
    }
}
