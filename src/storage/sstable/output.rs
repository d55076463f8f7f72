//! Frames blocks, and appends them to a file.

use lz4_flex::block::{CompressTable, compress_into_with_table, get_maximum_output_size};

use super::bloom::Filter;
use super::footer::BlockHandle;
use super::frame::{self, Head, Kind};
use super::hash_index::{HashIndex, HashIndexBuilder};
use crate::codec::place_of;
use crate::error::Result;
use crate::prefetch::LINE_BYTES;
use crate::vfs::{File, FileNumber};

/// So that they are still in the processor's cache when the kernel copies them.
const WRITE_BYTES: usize = 64 << 10;

/// Which rows are stored as columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Columns {
    Never,
    WhereSmaller,
    Always,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Format {
    pub block_bytes: u16,
    /// Whether blocks of whole rows are offered to lz4.
    pub compress: bool,
    pub columns: Columns,
    pub filter: Filter,
    pub is_blob_file: bool,
    /// Whether the disk takes each part as it is written, so that the last sync is short.
    pub sync_eagerly: bool,
    /// Whether it is one of a flush's many small SSTables, which leave the learning of symbols to their first merge.
    pub is_one_of_many: bool,
}

impl Format {
    pub fn new(block_bytes: u16, columns: Columns, filter: Filter) -> Self {
        Self {
            block_bytes,
            compress: false,
            columns,
            filter,
            is_blob_file: false,
            sync_eagerly: false,
            is_one_of_many: false,
        }
    }

    /// A blob file is reached only by references, and so needs no filter.
    pub fn for_blobs(self) -> Self {
        Self {
            is_blob_file: true,
            compress: self.compress,
            ..Self::new(self.block_bytes, Columns::Never, Filter::None)
        }
    }

    /// The limit for an index block that has `entries` so far. A small one is quicker to search, but
    /// the footer must list more of them, which pays only where reads need not decompress.
    pub(super) fn index_block_bytes(self, entries: usize) -> u16 {
        // The footer stays in memory, and with long keys it would list nearly every block.
        if entries < usize::from(self.block_bytes / 128) {
            return u16::MAX;
        }
        if self.compress { self.block_bytes } else { (self.block_bytes / 4).max(64) }
    }
}

pub(super) struct Output {
    /// `None` for a member of a compound file, which stays in memory.
    file: Option<File>,
    number: FileNumber,
    pub format: Format,
    written: u64,
    pending: Vec<u8>,
    pub blocks: u32,
    /// `None` where no read would use one.
    pub hash_index: Option<HashIndexBuilder>,
    /// The block to be written next.
    pub block: Vec<u8>,
    compressed: Vec<u8>,
    lz4: CompressTable,
}

impl Output {
    /// The blocks will lie from the offset `written` on, in the file of this number.
    pub fn new(file: Option<File>, (number, written): (FileNumber, u64), format: Format) -> Self {
        let (pending, blocks, block, compressed, lz4) = Default::default();
        let hash_index = (!format.compress && !format.is_blob_file).then(HashIndexBuilder::default);
        Self { file, number, format, written, pending, blocks, hash_index, block, compressed, lz4 }
    }

    /// What the checksums inside the next block are seeded with.
    pub fn place(&self) -> u64 {
        place_of(self.number.0, self.len())
    }

    pub fn len(&self) -> u64 {
        self.written + self.pending.len() as u64
    }

    /// Call after the last block of entries.
    pub fn write_hash_index(&mut self) -> Result<HashIndex> {
        let built = self.hash_index.take().and_then(|hash_index| hash_index.finish(self.len()));
        let Some((lines, mut hash_index)) = built else { return Ok(HashIndex::default()) };
        let handle = self.write_lines(Kind::HashIndex, lines)?;
        hash_index.start = handle.offset + frame::HEAD_BYTES as u64;
        Ok(hash_index)
    }

    /// Writes a block whose lines are the processor's.
    pub fn write_lines(&mut self, kind: Kind, lines: Vec<u8>) -> Result<BlockHandle> {
        if let Some(zeros) = frame::padding(self.len(), LINE_BYTES as u64) {
            self.block = vec![0; zeros];
            self.write_block(Kind::Padding)?;
        }
        self.block = lines;
        self.write_block(kind)
    }

    /// The length of `bytes` under lz4, if that is worth decompressing for: if it saves an eighth.
    pub fn compress(&mut self, bytes: &[u8]) -> Option<usize> {
        let room = self.compressed.len().max(get_maximum_output_size(bytes.len()));
        self.compressed.resize(room, 0);
        let len = compress_into_with_table(bytes, &mut self.compressed, &mut self.lz4);
        len.ok().filter(|&len| len < bytes.len() - bytes.len() / 8)
    }

    pub fn write_block(&mut self, kind: Kind) -> Result<BlockHandle> {
        let (offset, plain_len) = (self.len(), self.block.len());
        let mut compressed_len = None;
        if self.format.compress && matches!(kind, Kind::Rows | Kind::RangeTombstones) {
            let block = std::mem::take(&mut self.block);
            compressed_len = self.compress(&block);
            self.block = block;
        }
        let payload = compressed_len.map_or(&self.block[..], |len| &self.compressed[..len]);
        let stored = payload.len() as u32;
        let decompressed = compressed_len.map_or(0, |_| plain_len as u32);
        let head = Head { kind, stored, decompressed };
        frame::put(&mut self.pending, self.number, offset, head, payload);
        let handle = BlockHandle { offset, stored, decompressed, ordinal: self.blocks };
        self.blocks += 1;
        if let Some(hash_index) = &mut self.hash_index {
            hash_index.add_block(&handle, kind == Kind::CheckedRows);
        }
        if self.pending.len() >= WRITE_BYTES {
            self.write_pending(self.pending.len() / WRITE_BYTES * WRITE_BYTES)?;
        }
        Ok(handle)
    }

    /// Makes the file's contents durable, or returns those of a member.
    pub fn finish(mut self, trailer: &[u8]) -> Result<Vec<u8>> {
        self.pending.extend_from_slice(trailer);
        self.write_pending(self.pending.len())?;
        if let Some(file) = self.file.filter(|_| !planted!(SsTableUnsynced)) {
            file.sync()?;
        }
        Ok(self.pending)
    }

    fn write_pending(&mut self, len: usize) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        file.write_at(self.written, &self.pending[..len])?;
        if self.format.sync_eagerly {
            file.begin_sync(self.written, len);
        }
        self.written += len as u64;
        self.pending.drain(..len);
        Ok(())
    }
}
