//! Writes the blocks of one section, rows or range tombstones, and the index over them.

use super::block::BlockBuilder;
use super::footer::{BlockHandle, ROW_CHECKSUM_BYTES, Section, row_checksum};
use super::frame::Kind;
use super::output::Output;
use crate::error::Result;
use crate::row::{KeyHash, common_prefix_len};

#[derive(Default)]
pub(super) struct SectionWriter {
    entries: BlockBuilder,
    /// That of the block in `entries`.
    kind: Option<Kind>,
    /// The last key of the last block that has been written.
    previous_key: Option<Vec<u8>>,
    index: BlockBuilder,
    /// Each under its first key. They are written together at the end, where one request reads them all.
    index_blocks: Vec<(Vec<u8>, Vec<u8>)>,
}

impl SectionWriter {
    /// Keys must rise. `kind` is asked for that of a new block. It is told the mean size of the last one's
    /// entries, or else this one's.
    #[inline]
    pub fn add(
        &mut self,
        output: &mut Output,
        (key, value_bytes): (&[u8], usize),
        kind: impl FnOnce(usize) -> Kind,
        write_value: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        let mut mean_bytes = key.len() + value_bytes;
        if !self.entries.has_room(mean_bytes + ROW_CHECKSUM_BYTES, output.format.block_bytes) {
            mean_bytes = usize::from(output.format.block_bytes) / self.entries.len();
            self.end_block(output)?;
        }
        let is_checked = *self.kind.get_or_insert_with(|| kind(mean_bytes)) == Kind::CheckedRows;
        self.entries.add(key, |out| {
            write_value(out);
            if is_checked {
                out.extend_from_slice(&[0; ROW_CHECKSUM_BYTES]);
            }
        });
        Ok(())
    }

    /// Writes the entries that wait, if there are any.
    pub fn end_block(&mut self, output: &mut Output) -> Result<()> {
        let Some(kind) = self.kind.take() else { return Ok(()) };
        let separator =
            separate(&mut self.previous_key, self.entries.first_key(), self.entries.last_key());
        let place = output.place();
        let mut hash_index = output.hash_index.as_mut().filter(|_| kind == Kind::CheckedRows);
        self.entries.finish(&mut output.block, |key, offset, value| {
            if let Some((hash_index, (value, checksum))) =
                hash_index.as_mut().zip(value.split_last_chunk_mut())
            {
                let hash = KeyHash::of(key);
                hash_index.add_row(hash, offset);
                *checksum = row_checksum(place, hash, value);
            }
        });
        let handle = output.write_block(kind)?;
        self.add_to_index(output, &separator, handle);
        Ok(())
    }

    /// Writes a column block, with these first and last keys. No entries may wait.
    pub fn add_columns(
        &mut self,
        output: &mut Output,
        [first, last]: [&[u8]; 2],
        payload: Vec<u8>,
    ) -> Result<()> {
        let separator = separate(&mut self.previous_key, first, last);
        output.block = payload;
        let handle = output.write_block(Kind::Columns)?;
        self.add_to_index(output, &separator, handle);
        Ok(())
    }

    fn add_to_index(&mut self, output: &Output, separator: &[u8], handle: BlockHandle) {
        let (handle, limit) = (handle.encode(), output.format.index_block_bytes(self.index.len()));
        if !self.index.has_room(separator.len() + handle.len(), limit) {
            self.end_index_block();
        }
        self.index.add(separator, |out| out.extend_from_slice(&handle));
    }

    fn end_index_block(&mut self) {
        let (first_key, mut block) = (self.index.first_key().to_vec(), Vec::new());
        self.index.finish(&mut block, |_, _, _| {});
        self.index_blocks.push((first_key, block));
    }

    /// Writes the index. No entries may wait.
    pub fn finish(mut self, output: &mut Output, index_kind: Kind) -> Result<Section> {
        if !self.index.is_empty() {
            self.end_index_block();
        }
        let write = |(first_key, block)| {
            output.block = block;
            Ok((first_key, output.write_block(index_kind)?))
        };
        self.index_blocks.into_iter().map(write).collect()
    }
}

/// The shortest key that is above the block that ended in `previous`, and not above `first`.
fn separate(previous: &mut Option<Vec<u8>>, first: &[u8], last: &[u8]) -> Vec<u8> {
    let needed =
        previous.as_ref().map_or(first.len(), |previous| common_prefix_len(previous, first) + 1);
    last.clone_into(previous.get_or_insert_default());
    first[..needed.min(first.len())].to_vec()
}
