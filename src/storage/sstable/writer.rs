//! Writes one SSTable, from rows and range tombstones that each come in key order.

use super::bloom::{self, FilterIndex};
use super::footer::{Footer, MAGIC, encode_tombstone};
use super::frame::Kind;
use super::info::{CompoundPlace, FileInfo};
use super::output::{Format, Output};
use super::row_writer::RowWriter;
use super::section_writer::SectionWriter;
use crate::error::{Error, ErrorKind, Result};
use crate::row::{KeyHash, RangeTombstone, RowKey, compare, just_after};
use crate::vfs::{Directory, FileName, FileNumber};

/// Only updates to ever more cells can grow a row this far.
const MAX_ROW_BYTES: usize = 2 << 30;

pub(crate) struct SsTableWriter {
    output: Output,
    rows: RowWriter,
    last_key: Vec<u8>,
    range_tombstones: SectionWriter,
    /// Of the partitions.
    hashes: Vec<KeyHash>,
    last_partition: Option<KeyHash>,
    info: FileInfo,
}

impl SsTableWriter {
    pub fn create(directory: &Directory, number: FileNumber, format: Format) -> Result<Self> {
        let file = directory.create(FileName::SsTable(number))?;
        Ok(Self::new(Output::new(Some(file), (number, 0), format), number, None))
    }

    pub(super) fn for_member(number: FileNumber, place: CompoundPlace, format: Format) -> Self {
        Self::new(Output::new(None, (place.file, place.offset), format), number, Some(place))
    }

    fn new(output: Output, number: FileNumber, compound: Option<CompoundPlace>) -> Self {
        let Format { is_blob_file, compress, .. } = output.format;
        Self {
            output,
            rows: RowWriter::default(),
            last_key: Vec::new(),
            range_tombstones: SectionWriter::default(),
            hashes: Vec::new(),
            last_partition: None,
            info: FileInfo { is_blob_file, compound, ..FileInfo::new(number, compress) },
        }
    }

    pub fn is_member(&self) -> bool {
        self.info.compound.is_some()
    }

    pub fn number(&self) -> FileNumber {
        self.info.number
    }

    pub fn plain_bytes(&self) -> u64 {
        self.info.plain_bytes
    }

    /// The plain bytes of the rows so far that are neither columns nor offered to lz4.
    #[inline]
    pub fn uncompressed_bytes(&self) -> u64 {
        if self.output.format.compress { 0 } else { self.rows.whole_bytes }
    }

    #[inline]
    pub fn add_row(&mut self, key: RowKey<'_>, row: &[u8]) -> Result<()> {
        if row.len() > MAX_ROW_BYTES {
            return Err(Error::too_large("a row", row.len(), MAX_ROW_BYTES));
        }
        if self.info.rows > 0 && compare(&self.last_key, key.bytes).is_ge() {
            return Err(out_of_order());
        }
        key.bytes.clone_into(&mut self.last_key);
        self.info.add_row(key, row)?;
        self.add_partition(key.partition());
        self.rows.add(&mut self.output, key, row)
    }

    pub fn add_range_tombstone(&mut self, tombstone: &RangeTombstone) -> Result<()> {
        if self.info.range_tombstones > 0 && *tombstone.end <= *self.info.end {
            return Err(out_of_order());
        }
        self.info.add_range_tombstone(tombstone);
        if !planted!(RangeTombstoneNotInFilter) {
            self.add_partition(tombstone.partition());
        }
        let bytes = tombstone.start.len() + 19;
        let encode = |out: &mut _| encode_tombstone(tombstone, out);
        self.range_tombstones.add(
            &mut self.output,
            (&tombstone.end, bytes),
            |_| Kind::RangeTombstones,
            encode,
        )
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
        self.end().map(|(info, _)| info)
    }

    /// As [`finish`](Self::finish), with the bytes of a member.
    pub(super) fn end(self) -> Result<(FileInfo, Vec<u8>)> {
        let Self {
            mut output, mut rows, mut range_tombstones, mut hashes, mut info, last_key, ..
        } = self;
        if info.rows > 0 {
            info.end = info.end.max(just_after(&last_key));
        }
        rows.end_blocks(&mut output)?;
        range_tombstones.end_block(&mut output)?;
        hashes.append(&mut rows.hashes);

        // For a few rows among columns, it would cost every other get a page.
        if 2 * rows.whole_bytes < info.plain_bytes {
            output.hash_index = None;
        }
        let hash_index = output.write_hash_index()?;
        let (rows, additions) = rows.finish(&mut output)?;
        let range_tombstones = range_tombstones.finish(&mut output, Kind::RangeTombstoneIndex)?;
        let kind = output.format.filter;
        let (buckets, shards) = bloom::build(kind, &hashes)?;
        let shards = shards.into_iter().map(|shard| output.write_lines(Kind::Filter, shard));
        let filter = FilterIndex { kind, buckets, shards: shards.collect::<Result<_>>()? };

        let blocks = output.blocks;
        let footer = Footer {
            rows,
            range_tombstones,
            filter,
            hash_index,
            blocks,
            newest: info.newest,
            additions,
        };
        output.block = footer.encode();
        let handle = output.write_block(Kind::Footer)?;
        let trailer = [handle.stored.to_le_bytes(), MAGIC].concat();
        let bytes = output.len() + trailer.len() as u64 - info.extent().start;
        Ok((FileInfo { bytes, ..info }, output.finish(&trailer)?))
    }
}

#[cold]
fn out_of_order() -> Error {
    Error::new(ErrorKind::Corruption, "stored rows are out of order")
}
