//! Checks that a file's layout, indexes and filter lead to each entry that a survey has found.

use std::borrow::Cow;
use std::ops::Range;

use super::Bytes;
use super::audit::Entry;
use super::block::{Block, KeyBuffer};
use super::filter::{self, Filter, FilterLayout, Portable};
use super::frame::{HEAD_BYTES, Head, Kind};
use super::layout::{BlockHandle, Layout, Section};
use super::shortcuts::Shortcuts;
use crate::error::Malformed;
use crate::prefetch::LINE_BYTES;
use crate::row::KeyHash;
use crate::time::Stamp;

/// A block's place, and what is wrong with it.
type Fault = (Range<u64>, &'static str);

/// A file's blocks, in order, without the entries.
#[derive(Default)]
pub(super) struct Outline<'a> {
    blocks: Vec<Outlined<'a>>,
    /// The first and last key of the block that is being read.
    edges: [Vec<u8>; 2],
    hashes: Vec<KeyHash>,
    last_partition: Option<KeyHash>,
}

struct Outlined<'a> {
    head: Head,
    handle: BlockHandle,
    /// Empty for a block of entries, which has `edges`.
    plain: Cow<'a, [u8]>,
    edges: [Vec<u8>; 2],
}

impl Outlined<'_> {
    fn fault(&self, problem: &'static str) -> Fault {
        (self.handle.offset..self.handle.offset + self.head.frame_len() as u64, problem)
    }
}

impl<'a> Outline<'a> {
    /// Notes the key of a block's first or last entry.
    pub fn note_edge(&mut self, position: usize, key: &[u8]) {
        self.edges[usize::from(position > 0)..].fill(key.to_vec());
    }

    pub fn add_entry(&mut self, entry: &Entry<'_>) {
        let partition = KeyHash::of(match entry {
            Entry::Row(key, _) => key.partition(),
            Entry::Span(span) => span.partition(),
        });
        if self.last_partition.replace(partition) != Some(partition) {
            self.hashes.push(partition);
        }
        if let Entry::Row(key, _) = entry
            && !key.clustering().is_empty()
        {
            self.hashes.push(KeyHash::of(key.bytes));
        }
    }

    /// Follows the block's entries.
    pub fn add_block(&mut self, offset: u64, head: Head, plain: Cow<'a, [u8]>) {
        let Head { kind, stored, decompressed } = head;
        let handle =
            BlockHandle { offset, stored, decompressed, ordinal: self.blocks.len() as u32 };
        let plain = if matches!(kind, Kind::Rows | Kind::Spans) { Cow::default() } else { plain };
        self.blocks.push(Outlined { head, handle, plain, edges: std::mem::take(&mut self.edges) });
    }

    /// The highest stamp in the file, according to its layout.
    pub fn newest(&self) -> Option<Stamp> {
        let layout = postcard::from_bytes::<Layout>(&self.of_kind(Kind::Layout).last()?.plain);
        layout.ok().map(|layout| layout.newest)
    }

    /// For a file without gaps, which therefore ends in its layout. `newest` is its entries' own.
    pub fn check(&self, newest: Stamp) -> Result<(), Fault> {
        let Some((last, others)) = self.blocks.split_last() else { return Ok(()) };
        let wrong_layout = || last.fault("the layout does not match the blocks");
        let layout: Layout = postcard::from_bytes(&last.plain).map_err(|_| wrong_layout())?;
        let shards = self.of_kind(Kind::Filter).map(|shard| &shard.handle);
        if (layout.blocks as usize, layout.newest) != (others.len(), newest)
            || !shards.eq(&layout.filter.shards)
            || !self.matches(&layout.shortcuts)
        {
            return Err(wrong_layout());
        }
        for (listed, index, entries) in [
            (&layout.rows, Kind::RowIndex, Kind::Rows),
            (&layout.spans, Kind::SpanIndex, Kind::Spans),
        ] {
            if self.check_index(index, entries)? != *listed {
                return Err(wrong_layout());
            }
        }
        let wrong_filter = self.of_kind(Kind::Filter).next().unwrap_or(last);
        match self.passes_every_key(&layout.filter) {
            Ok(true) => Ok(()),
            _ => Err(wrong_filter.fault("the filter hides a key that the file holds")),
        }
    }

    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Outlined<'a>> {
        self.blocks.iter().filter(move |block| block.head.kind == kind)
    }

    /// A shortcut is only a hint, but the blocks that it can lead to must be plain rows.
    fn matches(&self, shortcuts: &Shortcuts) -> bool {
        let lines = self.of_kind(Kind::Shortcuts).next().map_or((0, 0), |block| {
            (block.handle.offset + HEAD_BYTES as u64, block.plain.len() / LINE_BYTES)
        });
        let is_rows = |(ordinal, &(offset, stored)): (usize, &(u32, u32))| {
            let handle = BlockHandle {
                offset: offset.into(),
                stored,
                decompressed: 0,
                ordinal: ordinal as u32,
            };
            let block = self.blocks.get(ordinal).filter(|block| block.head.kind == Kind::Rows);
            stored == 0 || block.is_some_and(|block| block.handle == handle)
        };
        lines == (shortcuts.start, shortcuts.lines as usize)
            && shortcuts.blocks.iter().enumerate().all(is_rows)
    }

    /// Returns what the layout should say of the section.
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

    fn passes_every_key(&self, layout: &FilterLayout) -> Result<bool, Malformed> {
        let shards = self.of_kind(Kind::Filter).map(|shard| &*shard.plain);
        let mut probes =
            self.hashes.iter().map(|&hash| (hash, filter::bucket_of(hash, layout.buckets)));
        Ok(match layout.kind {
            Filter::None => true,
            Filter::Blocked(bits_per_key) => {
                let shards: Vec<_> = shards.collect();
                probes.all(|(hash, bucket)| {
                    let (shard, offset) = filter::locate_line(bucket);
                    let line =
                        shards.get(shard).and_then(|shard| shard.get(offset..)?.first_chunk());
                    line.is_some_and(|line| filter::line_contains(line, hash, bits_per_key))
                })
            }
            Filter::Classic(_) => {
                let shards = shards.map(filter::parse_classic).collect::<Result<Vec<_>, _>>()?;
                probes.all(|(hash, bucket)| {
                    shards.get(bucket).is_some_and(|shard| shard.check(&Portable(hash)))
                })
            }
        })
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
