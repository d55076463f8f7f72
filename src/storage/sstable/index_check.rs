//! Checks that a file's footer, indexes and filter lead to each entry that a salvage scan has found.

use std::ops::Range;

use super::Bytes;
use super::block::{Block, KeyBuffer};
use super::bloom::{self, Filter, FilterIndex, Portable};
use super::footer::{BlockHandle, Footer, Section};
use super::frame::{HEAD_BYTES, Head, Kind};
use super::hash_index::HashIndex;
use super::verify::Entry;
use crate::error::Malformed;
use crate::prefetch::LINE_BYTES;
use crate::row::KeyHash;
use crate::time::Stamp;

/// A block's place, and what is wrong with it.
type Fault = (Range<u64>, &'static str);

/// A file's blocks, in order, without the entries.
#[derive(Default)]
pub(super) struct IndexCheck<'a> {
    blocks: Vec<Found<'a>>,
    /// The first and last key of the block that is being read.
    edges: [Vec<u8>; 2],
    /// Each partition's and each key's, with another that would let the key through.
    hashes: Vec<[KeyHash; 2]>,
    last_partition: Option<KeyHash>,
}

struct Found<'a> {
    head: Head,
    handle: BlockHandle,
    /// Empty for a block of entries, which has `edges`.
    plain: Bytes<'a>,
    edges: [Vec<u8>; 2],
}

impl Found<'_> {
    fn fault(&self, problem: &'static str) -> Fault {
        (self.handle.offset..self.handle.offset + self.head.frame_len() as u64, problem)
    }
}

impl<'a> IndexCheck<'a> {
    /// Notes the key of a block's first or last entry.
    pub fn note_edge(&mut self, position: usize, key: &[u8]) {
        self.edges[usize::from(position > 0)..].fill(key.to_vec());
    }

    pub fn add_entry(&mut self, entry: &Entry<'_>) {
        let partition = KeyHash::of(match entry {
            Entry::Row(key, _) => key.partition(),
            Entry::RangeTombstone(tombstone) => tombstone.partition(),
        });
        if self.last_partition.replace(partition) != Some(partition) {
            self.hashes.push([partition; 2]);
        }
        if let Entry::Row(key, _) = entry
            && !key.clustering().is_empty()
        {
            self.hashes.push([KeyHash::of(key.bytes), bloom::wide(partition)]);
        }
    }

    /// Follows the block's entries.
    pub fn add_block(&mut self, offset: u64, head: Head, plain: Bytes<'a>) {
        let Head { kind, stored, decompressed } = head;
        let handle =
            BlockHandle { offset, stored, decompressed, ordinal: self.blocks.len() as u32 };
        let plain = if kind.holds_rows() || kind == Kind::RangeTombstones {
            Bytes::default()
        } else {
            plain
        };
        self.blocks.push(Found { head, handle, plain, edges: std::mem::take(&mut self.edges) });
    }

    /// The highest stamp in the file, according to its footer.
    pub fn newest(&self) -> Option<Stamp> {
        Some(Footer::decode(&self.of_kind(Kind::Footer).last()?.plain).ok()?.newest)
    }

    /// For a file without gaps, which therefore ends in its footer. `newest` is its entries' own.
    pub fn check(&self, newest: Stamp) -> Result<(), Fault> {
        let Some((last, others)) = self.blocks.split_last() else { return Ok(()) };
        let wrong_footer = || last.fault("the footer does not match the blocks");
        let footer = Footer::decode(&last.plain).map_err(|_| wrong_footer())?;
        let shards = self.of_kind(Kind::Filter).map(|shard| &shard.handle);
        if (footer.blocks as usize, footer.newest) != (others.len(), newest)
            || !shards.eq(&footer.filter.shards)
            || !self
                .of_kind(Kind::Symbols)
                .map(|symbols| &symbols.handle)
                .eq(&footer.additions.symbols)
            || !self.matches(&footer.hash_index)
        {
            return Err(wrong_footer());
        }
        for (listed, index, entries) in [
            (&footer.rows, Kind::RowIndex, Kind::Rows),
            (&footer.range_tombstones, Kind::RangeTombstoneIndex, Kind::RangeTombstones),
        ] {
            if self.check_index(index, entries)? != *listed {
                return Err(wrong_footer());
            }
        }
        let wrong_filter = self.of_kind(Kind::Filter).next().unwrap_or(last);
        match self.passes_every_key(&footer) {
            Ok(true) => Ok(()),
            _ => Err(wrong_filter.fault("the filter hides a key that the file holds")),
        }
    }

    /// All that hold rows count as one kind.
    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Found<'a>> {
        let is_alike = move |own: Kind| own == kind || own.holds_rows() && kind.holds_rows();
        self.blocks.iter().filter(move |block| is_alike(block.head.kind))
    }

    /// A hash index is only a hint, but the blocks that it can lead to must be plain rows.
    fn matches(&self, hash_index: &HashIndex) -> bool {
        let lines = self.of_kind(Kind::HashIndex).next().map_or((0, 0), |block| {
            (block.handle.offset + HEAD_BYTES as u64, block.plain.len() / LINE_BYTES)
        });
        let is_rows = |(ordinal, &(offset, stored)): (usize, &(u32, u32))| {
            let handle = BlockHandle::plain(offset.into(), stored, ordinal);
            let block = self
                .blocks
                .get(ordinal)
                .filter(|block| matches!(block.head.kind, Kind::Rows | Kind::CheckedRows));
            stored == 0 || block.is_some_and(|block| block.handle == handle)
        };
        lines == (hash_index.start, hash_index.lines as usize)
            && hash_index.blocks.iter().enumerate().all(is_rows)
    }

    /// Returns what the footer should say of the section.
    fn check_index(&self, index_kind: Kind, entry_kind: Kind) -> Result<Section, Fault> {
        let (mut blocks, mut section) = (self.of_kind(entry_kind), Section::new());
        let mut previous: Option<&Vec<u8>> = None;
        for index in self.of_kind(index_kind) {
            let wrong = || index.fault("an index does not match the blocks under it");
            let entries = index_entries(&index.plain).map_err(|_| wrong())?;
            for (separator, handle) in &entries {
                let block = blocks.next().filter(|block| block.handle == *handle);
                let [first, last] = &block.ok_or_else(wrong)?.edges;
                if separator > first || previous.replace(last) >= Some(separator) {
                    return Err(wrong());
                }
            }
            section.extend(entries.into_iter().next().map(|(first, _)| (first, index.handle)));
        }
        blocks.next().map_or(Ok(section), |block| Err(block.fault("a block is in no index")))
    }

    fn passes_every_key(&self, footer: &Footer) -> Result<bool, Malformed> {
        let FilterIndex { kind, buckets, .. } = footer.filter;
        let shards = Vec::from_iter(self.of_kind(Kind::Filter).map(|shard| &*shard.plain));
        let classic = shards.iter().filter(|_| matches!(kind, Filter::Classic(_)));
        let classic =
            classic.map(|shard| bloom::parse_classic(shard)).collect::<Result<Vec<_>, _>>()?;
        let passes = |hash| match (kind, bloom::bucket_of(hash, buckets)) {
            (Filter::None, _) => true,
            (Filter::Blocked(bits_per_key), bucket) => {
                let (shard, offset) = bloom::locate_line(bucket);
                let line = shards.get(shard).and_then(|own| own.get(offset..)?.first_chunk());
                line.is_some_and(|line| bloom::line_contains(line, hash, bits_per_key))
            }
            (Filter::Classic(_), bucket) => {
                classic.get(bucket).is_some_and(|shard| shard.check(&Portable(hash)))
            }
        };
        let has_wide = footer.additions.has_wide_partitions;
        Ok(self.hashes.iter().all(|&[own, wide]| passes(own) || has_wide && passes(wide)))
    }
}

fn index_entries(plain: &[u8]) -> Result<Section, Malformed> {
    let block = Block::parse(Bytes::borrowed(plain))?;
    let entry = |position| {
        let mut key = KeyBuffer::default();
        block.begin_key(&mut key);
        let value = block.read(position, &mut key)?;
        Ok((key.to_vec(), BlockHandle::decode(&block.bytes[value])?))
    };
    (0..block.len()).map(entry).collect()
}
