//! Reads an SSTable, in place where it is mapped. The file is opened on first use.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::block::Block;
use super::cache::Cached;
use super::filter::{self, Filter, Portable};
use super::frame::{self, LZ4_MAX_RATIO};
use super::huge_pages::Grant;
use super::layout::{BlockHandle, Layout, MAGIC, TRAILER_BYTES};
use super::signposts::Signposts;
use super::{Bytes, FileInfo, SectionCursor, Shelf};
use crate::codec::Decoder;
use crate::error::{Error, Malformed, Result};
use crate::prefetch::{prefetch, prefetch_line};
use crate::row::KeyHash;
use crate::stats::ReadStats;
use crate::vfs::{FileName, Mapping};

/// Why blocks are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A mapped block is checked on first touch only, and any other is cached.
    Query,
    /// What is read decides a write. A mapped block is checked each time, or rot since its first read
    /// would gain a fresh checksum.
    Write,
    /// Each block is checked, for the same reason. None is cached.
    Rewrite,
}

pub(crate) struct SsTable {
    pub info: Arc<FileInfo>,
    /// Those that its tickets lead to, by number. Whoever holds this file keeps them on disk too.
    pub value_files: Box<[Arc<SsTable>]>,
    shelf: Arc<Shelf>,
    opened: OnceLock<Opened>,
}

pub(super) struct Opened {
    map: Option<Arc<Mapping>>,
    pub layout: Layout,
    row_posts: Signposts,
    span_posts: Signposts,
    /// A bit for each block of the mapping whose checksum has held.
    checked: Box<[AtomicU64]>,
    resident_bytes: i64,
    _huge_pages: Option<Grant>,
}

impl Drop for SsTable {
    fn drop(&mut self) {
        if let Some(opened) = self.opened.get() {
            self.shelf.change_resident(-opened.resident_bytes);
        }
    }
}

impl SsTable {
    pub fn new(info: Arc<FileInfo>, value_files: Box<[Arc<Self>]>, shelf: Arc<Shelf>) -> Self {
        Self { info, value_files, shelf, opened: OnceLock::new() }
    }

    pub fn rows(&self, purpose: Purpose) -> Result<SectionCursor<'_>> {
        let opened = self.opened()?;
        Ok(SectionCursor::new(self, (&opened.layout.rows, &opened.row_posts), purpose))
    }

    pub fn spans(&self, purpose: Purpose) -> Result<SectionCursor<'_>> {
        let opened = self.opened()?;
        Ok(SectionCursor::new(self, (&opened.layout.spans, &opened.span_posts), purpose))
    }

    /// Starts to load what the filter and [`get`](Self::get) will need first, if that costs no I/O.
    #[inline(always)]
    pub fn prefetch_for(&self, hash: KeyHash) {
        self.prefetch_filter(hash);
        if let Some(Opened { map: Some(map), layout, .. }) = self.opened.get()
            && let Some([line, ..]) = layout.shortcuts.line(map, hash)
        {
            prefetch_line(line);
        }
    }

    /// Starts to load the row itself, if a shortcut leads there. It waits for what
    /// [`prefetch_for`](Self::prefetch_for) has asked for.
    #[inline]
    pub fn prefetch_row(&self, hash: KeyHash) {
        if let Some(Opened { map: Some(map), layout, .. }) = self.opened.get()
            && let Some(shortcut) = layout.shortcuts.find(map, hash)
            && let Some(bytes) = map.get(shortcut.block.offset as usize + frame::HEAD_BYTES..)
        {
            shortcut.prefetch_in(bytes);
        }
    }

    /// Starts to load the filter, and what a seek to `key` in `partition` will need first.
    pub fn prefetch_for_seek(&self, partition: Option<KeyHash>, key: &[u8]) {
        partition.inspect(|&hash| self.prefetch_filter(hash));
        if let Some(Opened { map: Some(map), layout, row_posts, .. }) = self.opened.get()
            && let Some((_, index)) = layout.rows.get(row_posts.index_block_for(&layout.rows, key))
            && let Ok(extent) = self.extent(index)
        {
            prefetch(&map[extent]);
        }
    }

    #[inline(always)]
    fn prefetch_filter(&self, hash: KeyHash) {
        let Some(Opened { map: Some(map), layout, .. }) = self.opened.get() else { return };
        if let Filter::Blocked(_) = layout.filter.kind
            && let (index, offset) =
                filter::locate_line(filter::bucket_of(hash, layout.filter.buckets))
            && let Some(shard) = layout.filter.shards.get(index)
            && let Some(line) =
                map.get((shard.offset as usize).wrapping_add(frame::HEAD_BYTES + offset))
        {
            prefetch_line(line);
        }
    }

    /// Has each shard of the filter checked again at its next use.
    pub fn recheck_filter(&self) {
        let Some(Opened { layout, checked, .. }) = self.opened.get() else { return };
        for shard in layout.filter.shards.iter() {
            let word = checked.get(shard.ordinal as usize / 64);
            word.map(|word| word.fetch_and(!(1 << (shard.ordinal % 64)), Relaxed));
        }
    }

    /// Whether the filter lets a partition or a whole key through.
    #[inline(always)]
    pub fn may_contain(
        &self,
        hash: KeyHash,
        purpose: Purpose,
        tally: &mut ReadStats,
    ) -> Result<bool> {
        let filter = &self.opened()?.layout.filter;
        let shard =
            |index: usize| filter.shards.get(index).ok_or_else(|| self.malformed(self.info.bytes));
        let bucket = filter::bucket_of(hash, filter.buckets);
        tally.filter_probes += u64::from(filter.kind != Filter::None);
        match filter.kind {
            Filter::None => Ok(true),
            Filter::Blocked(bits_per_key) => {
                let (index, offset) = filter::locate_line(bucket);
                let handle = shard(index)?;
                let bytes = self.bytes(handle, purpose)?;
                let line = bytes.get(offset..).and_then(<[u8]>::first_chunk);
                Ok(filter::line_contains(
                    line.ok_or_else(|| self.malformed(handle.offset))?,
                    hash,
                    bits_per_key,
                ))
            }
            Filter::Classic(_) => self.classic_contains(shard(bucket)?, hash),
        }
    }

    fn classic_contains(&self, handle: &BlockHandle, hash: KeyHash) -> Result<bool> {
        let cached =
            self.shelf.blocks.get_or_insert_with(&(self.info.number, handle.offset), || {
                let shard = filter::parse_classic(&self.bytes(handle, Purpose::Rewrite)?);
                shard
                    .map(|shard| Cached::ClassicShard(shard.into()))
                    .map_err(|_| self.malformed(handle.offset))
            })?;
        match cached {
            Cached::ClassicShard(shard) => Ok(shard.check(&Portable(hash))),
            Cached::Block(_) => Err(self.malformed(handle.offset)),
        }
    }

    /// The row or the ticket at `key`, whose hash is `hash`.
    #[inline]
    pub fn get(
        &self,
        key: &[u8],
        hash: KeyHash,
        purpose: Purpose,
        tally: &mut ReadStats,
    ) -> Result<Option<Bytes<'_>>> {
        let Opened { map, layout, .. } = self.opened()?;
        if let Some(shortcut) = map.as_ref().and_then(|map| layout.shortcuts.find(map, hash)) {
            let bytes = self.bytes(&shortcut.block, purpose)?;
            shortcut.prefetch_in(&bytes);
            let block = Block::parse(bytes).map_err(|_| self.malformed(shortcut.block.offset))?;
            if let Some(row) = self.row_in(block, shortcut.block.offset, key, tally)? {
                return Ok(Some(row));
            }
        }
        self.get_by_index(key, purpose, tally)
    }

    pub(super) fn get_by_index(
        &self,
        key: &[u8],
        purpose: Purpose,
        tally: &mut ReadStats,
    ) -> Result<Option<Bytes<'_>>> {
        let Opened { layout: Layout { rows, .. }, row_posts, .. } = self.opened()?;
        let Some((_, index_handle)) = rows.get(row_posts.index_block_for(rows, key)) else {
            return Ok(None);
        };
        let index = self.block(index_handle, purpose)?;
        let handle = position_in_index(&index, key)
            .and_then(|position| handle_at(&index, position))
            .map_err(|_| self.malformed(index_handle.offset))?;
        self.row_in(self.block(&handle, purpose)?, handle.offset, key, tally)
    }

    /// Searches the block at `offset`.
    #[inline(always)]
    fn row_in<'a>(
        &self,
        block: Block<'a>,
        offset: u64,
        key: &[u8],
        tally: &mut ReadStats,
    ) -> Result<Option<Bytes<'a>>> {
        tally.blocks += 1;
        tally.bytes_touched += block.bytes.len() as u64;
        let row = place_of_row(&block, key).map_err(|_| self.malformed(offset))?;
        Ok(row.map(|row| block.bytes.slice(row)))
    }

    #[inline(always)]
    pub(super) fn block(&self, handle: &BlockHandle, purpose: Purpose) -> Result<Block<'_>> {
        let bytes = self.bytes(handle, purpose)?;
        // A search needs three lines, each of which names the next. All of them cost less at once.
        prefetch(&bytes);
        Block::parse(bytes).map_err(|_| self.malformed(handle.offset))
    }

    #[inline(always)]
    fn bytes(&self, handle: &BlockHandle, purpose: Purpose) -> Result<Bytes<'_>> {
        let opened = self.opened()?;
        let Some(map) = opened.map.as_ref().filter(|_| handle.decompressed == 0) else {
            return self.copied_bytes(handle, opened.map.as_deref(), purpose);
        };
        let (word, bit) =
            (opened.checked.get(handle.ordinal as usize / 64), 1 << (handle.ordinal % 64));
        let stored = &map[self.extent(handle)?];
        if purpose != Purpose::Query || word.is_none_or(|word| word.load(Relaxed) & bit == 0) {
            self.check(handle, stored)?;
            word.map(|word| word.fetch_or(bit, Relaxed));
        }
        Ok(Bytes::borrowed(&stored[frame::HEAD_BYTES..][..handle.stored as usize]))
    }

    #[inline(never)]
    fn copied_bytes(
        &self,
        handle: &BlockHandle,
        map: Option<&Mapping>,
        purpose: Purpose,
    ) -> Result<Bytes<'_>> {
        let key = (self.info.number, handle.offset);
        let bytes = if purpose == Purpose::Rewrite {
            self.copy(handle, map)?
        } else if let Some(Cached::Block(bytes)) = self.shelf.blocks.get(&key) {
            bytes
        } else {
            let bytes = self.copy(handle, map)?;
            self.shelf.blocks.insert(key, Cached::Block(bytes.clone()));
            bytes
        };
        Ok(Bytes::shared(bytes))
    }

    /// Reads, checks and decompresses a block.
    fn copy(&self, handle: &BlockHandle, map: Option<&Mapping>) -> Result<Arc<[u8]>> {
        let extent = self.extent(handle)?;
        let read;
        let stored = match map {
            Some(map) => &map[extent],
            None => {
                read = self
                    .shelf
                    .descriptor(self.info.number)?
                    .read_at(handle.offset, extent.len())?;
                &read
            }
        };
        let payload = self.check(handle, stored)?;
        if handle.decompressed == 0 {
            return Ok(payload.into());
        }
        if u64::from(handle.decompressed) > u64::from(handle.stored) * LZ4_MAX_RATIO {
            return Err(self.malformed(handle.offset));
        }
        let mut plain: Arc<[u8]> = std::iter::repeat_n(0, handle.decompressed as usize).collect();
        match lz4_flex::block::decompress_into(payload, Arc::make_mut(&mut plain)) {
            Ok(len) if len == plain.len() => Ok(plain),
            _ => Err(self.malformed(handle.offset)),
        }
    }

    /// Where a block's frame lies.
    #[inline]
    fn extent(&self, handle: &BlockHandle) -> Result<Range<usize>> {
        match handle.offset.checked_add(u64::from(handle.stored) + frame::OVERHEAD as u64) {
            Some(end) if end <= self.info.bytes => Ok(handle.offset as usize..end as usize),
            _ => Err(self.malformed(handle.offset)),
        }
    }

    #[inline(never)]
    fn check<'b>(&self, handle: &BlockHandle, stored: &'b [u8]) -> Result<&'b [u8]> {
        frame::checked_payload(self.info.number, handle.offset, stored)
            .ok_or_else(|| self.corruption(handle.offset, "a block fails its checksum"))
    }

    #[inline]
    pub(super) fn opened(&self) -> Result<&Opened> {
        self.opened.get().map_or_else(|| self.open(), Ok)
    }

    #[cold]
    fn open(&self) -> Result<&Opened> {
        let file = self
            .shelf
            .directory
            .open_sized(FileName::SsTable(self.info.number), self.info.bytes)?;
        let trailer_start = self.info.bytes.saturating_sub(TRAILER_BYTES as u64);
        let trailer = file.read_at(trailer_start, TRAILER_BYTES)?;
        let stored = Decoder(&trailer).u32()?;
        let offset = trailer_start
            .checked_sub(u64::from(stored) + frame::OVERHEAD as u64)
            .filter(|_| trailer.ends_with(&MAGIC))
            .ok_or_else(|| self.corruption(trailer_start, "its trailer is not an SSTable's"))?;
        let handle = BlockHandle { offset, stored, decompressed: 0, ordinal: 0 };
        let bytes = file.read_at(offset, self.extent(&handle)?.len())?;
        let layout: Layout = postcard::from_bytes(self.check(&handle, &bytes)?)
            .map_err(|_| self.malformed(offset))?;
        if layout.newest != self.info.newest {
            return Err(self.corruption(offset, "it is not the file that the manifest lists"));
        }

        let words = u64::from(layout.blocks).min(self.info.bytes).div_ceil(64) as usize;
        let listed = layout.rows.len() + layout.spans.len() + layout.filter.shards.len();
        let resident_bytes = (bytes.len()
            + layout.shortcuts.blocks.len() * 2
            + words * 8
            + listed * 72
            + size_of::<Self>()) as i64;
        Ok(self.opened.get_or_init(|| {
            self.shelf.change_resident(resident_bytes);
            let checked = (0..words).map(|_| AtomicU64::new(0)).collect();
            let (row_posts, span_posts) =
                (Signposts::new(&layout.rows), Signposts::new(&layout.spans));
            let map = file.map();
            let plain = map.as_deref().filter(|_| !self.info.compressed);
            let _huge_pages = plain.and_then(|map| self.shelf.huge_pages.ask_for(map));
            Opened { map, layout, row_posts, span_posts, checked, resident_bytes, _huge_pages }
        }))
    }

    #[cold]
    pub(super) fn malformed(&self, offset: u64) -> Error {
        self.corruption(offset, "a block is malformed")
    }

    pub(super) fn corruption(&self, offset: u64, what: &str) -> Error {
        Error::corruption(
            &self.shelf.directory.path_of(FileName::SsTable(self.info.number)),
            offset,
            what,
        )
    }
}

#[inline(always)]
fn place_of_row(block: &Block<'_>, key: &[u8]) -> Result<Option<Range<usize>>, Malformed> {
    let (position, true) = block.search(key)? else { return Ok(None) };
    let value = block.value(position)?;
    let mut row = Decoder(&block.bytes[value.clone()]);
    row.varint()?;
    Ok(Some(value.end - row.0.len()..value.end))
}

/// The entry of an index block under which `key` would lie.
#[inline]
pub(super) fn position_in_index(index: &Block<'_>, key: &[u8]) -> Result<usize, Malformed> {
    let (position, equal) = index.search(key)?;
    Ok(if equal { position } else { position.saturating_sub(1) })
}

#[inline]
pub(super) fn handle_at(index: &Block<'_>, position: usize) -> Result<BlockHandle, Malformed> {
    BlockHandle::decode(&index.bytes[index.value(position)?])
}
