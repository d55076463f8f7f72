//! Reads an SSTable, in place where it is mapped. The file is opened on first use.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::block::Block;
use super::bloom::{self, Filter, FilterIndex, Portable};
use super::cache::Cached;
use super::fence_pointers::FencePointers;
use super::footer::{BlockHandle, Footer, MAGIC, TRAILER_BYTES};
use super::{BlockCache, Bytes, FileInfo, SectionCursor, frame};
use crate::codec::Decoder;
use crate::error::{Error, Malformed, Result};
use crate::prefetch::{prefetch, prefetch_line};
use crate::row::{Direction, KeyHash, RangeTombstone};
use crate::stats::ReadStats;
use crate::time::Stamp;
use crate::vfs::{FileName, Mapping, pages};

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
    /// Those that its blob references lead to, by number. Whoever holds this file keeps them on disk too.
    pub blob_files: Box<[Arc<SsTable>]>,
    cache: Arc<BlockCache>,
    opened: OnceLock<Opened>,
}

pub(super) struct Opened {
    map: Option<Arc<Mapping>>,
    /// Its two sections have moved to `rows` and `tombstones`.
    footer: Footer,
    rows: FencePointers,
    tombstones: FencePointers,
    /// A bit for each block of the mapping whose checksum has held.
    checked: Box<[AtomicU64]>,
    resident_bytes: i64,
    huge_bytes: u64,
}

impl Drop for SsTable {
    fn drop(&mut self) {
        if let Some(opened) = self.opened.get() {
            self.cache.change_resident(-opened.resident_bytes);
            self.cache.huge_page_room.fetch_add(opened.huge_bytes, Relaxed);
        }
    }
}

impl SsTable {
    pub fn new(info: Arc<FileInfo>, blob_files: Box<[Arc<Self>]>, cache: Arc<BlockCache>) -> Self {
        Self { info, blob_files, cache, opened: OnceLock::new() }
    }

    pub fn rows(&self, purpose: Purpose) -> Result<SectionCursor<'_>> {
        Ok(SectionCursor::new(self, &self.opened()?.rows, purpose))
    }

    /// The range tombstone that covers `key`, or else the next in `direction`.
    pub fn nearest_tombstone(
        &self,
        key: &[u8],
        direction: Direction,
        purpose: Purpose,
    ) -> Result<Option<RangeTombstone>> {
        let mut cursor = SectionCursor::new(self, &self.opened()?.tombstones, purpose);
        cursor.nearest_tombstone(key, direction, &mut ReadStats::default())
    }

    /// The stamp up to which its range tombstones hide the row at `key`.
    pub fn deleted_through(
        &self,
        key: &[u8],
        purpose: Purpose,
        stats: &mut ReadStats,
    ) -> Result<Stamp> {
        let mut cursor = SectionCursor::new(self, &self.opened()?.tombstones, purpose);
        let nearest = cursor.nearest_tombstone(key, Direction::Forward, stats)?;
        Ok(nearest.filter(|own| own.covers(key)).map_or(Stamp::MIN, |own| own.deletion.stamp))
    }

    /// Starts to load what the filter and [`get`](Self::get) will need first, if that costs no I/O.
    #[inline(always)]
    pub fn prefetch_for(&self, hash: KeyHash) {
        self.prefetch_filter(hash);
        if let Some(Opened { map: Some(map), footer, .. }) = self.opened.get()
            && let Some([line, ..]) = footer.hash_index.line(map, hash)
        {
            prefetch_line(line);
        }
    }

    /// Starts to load the row itself, if the hash index leads there. It waits for what
    /// [`prefetch_for`](Self::prefetch_for) has asked for.
    #[inline]
    pub fn prefetch_row(&self, hash: KeyHash) {
        if let Some(Opened { map: Some(map), footer, .. }) = self.opened.get()
            && let Some(hint) = footer.hash_index.find(map, hash)
            && let Some(bytes) = map.get(hint.block.offset as usize + frame::HEAD_BYTES..)
        {
            hint.prefetch_in(bytes);
        }
    }

    /// Starts to load the filter, and what a seek to `key` in `partition` will need first.
    pub fn prefetch_for_seek(&self, partition: Option<KeyHash>, key: &[u8]) {
        partition.inspect(|&hash| self.prefetch_filter(hash));
        if let Some(Opened { map: Some(map), rows, .. }) = self.opened.get()
            && let Some((_, index)) = rows.section.get(rows.index_block_for(key))
            && let Ok(extent) = self.extent(index)
        {
            prefetch(&map[extent]);
        }
    }

    #[inline(always)]
    fn prefetch_filter(&self, hash: KeyHash) {
        let Some(Opened { map: Some(map), footer, .. }) = self.opened.get() else { return };
        let FilterIndex { kind: Filter::Blocked(_), buckets, shards } = &footer.filter else {
            return;
        };
        let (index, offset) = bloom::locate_line(bloom::bucket_of(hash, *buckets));
        if let Some(shard) = shards.get(index) {
            let line = (shard.offset as usize).wrapping_add(frame::HEAD_BYTES + offset);
            map.get(line).map(prefetch_line);
        }
    }

    /// Has each shard of the filter checked again at its next use.
    pub fn recheck_filter(&self) {
        let Some(Opened { footer, checked, .. }) = self.opened.get() else { return };
        for shard in footer.filter.shards.iter() {
            let word = checked.get(shard.ordinal as usize / 64);
            word.map(|word| word.fetch_and(!(1 << (shard.ordinal % 64)), Relaxed));
        }
    }

    /// Whether the filter lets a partition or a whole key through.
    #[inline(always)]
    pub fn may_hold(&self, hash: KeyHash, purpose: Purpose, stats: &mut ReadStats) -> Result<bool> {
        let filter = &self.opened()?.footer.filter;
        let shard =
            |index: usize| filter.shards.get(index).ok_or_else(|| self.malformed(self.info.bytes));
        let bucket = bloom::bucket_of(hash, filter.buckets);
        stats.filter_probes += u64::from(filter.kind != Filter::None);
        match filter.kind {
            Filter::None => Ok(true),
            Filter::Blocked(bits_per_key) => {
                let (index, offset) = bloom::locate_line(bucket);
                let handle = shard(index)?;
                let bytes = self.bytes(handle, purpose)?;
                let line = bytes.get(offset..).and_then(<[u8]>::first_chunk);
                let line = line.ok_or_else(|| self.malformed(handle.offset))?;
                Ok(bloom::line_contains(line, hash, bits_per_key))
            }
            Filter::Classic(_) => self.classic_contains(shard(bucket)?, hash),
        }
    }

    fn classic_contains(&self, handle: &BlockHandle, hash: KeyHash) -> Result<bool> {
        let parse = || {
            let shard = bloom::parse_classic(&self.bytes(handle, Purpose::Rewrite)?);
            let shard = shard.map_err(|_| self.malformed(handle.offset));
            shard.map(|shard| Cached::ClassicShard(shard.into()))
        };
        match self.cache.blocks.get_or_insert_with(&(self.info.number, handle.offset), parse)? {
            Cached::ClassicShard(shard) => Ok(shard.check(&Portable(hash))),
            Cached::Block(_) => Err(self.malformed(handle.offset)),
        }
    }

    /// The row or the blob reference at `key`, whose hash is `hash`.
    #[inline]
    pub fn get(
        &self,
        key: &[u8],
        hash: KeyHash,
        purpose: Purpose,
        stats: &mut ReadStats,
    ) -> Result<Option<Bytes<'_>>> {
        let Opened { map, footer, .. } = self.opened()?;
        if let Some(hint) = map.as_ref().and_then(|map| footer.hash_index.find(map, hash)) {
            let bytes = self.bytes(&hint.block, purpose)?;
            hint.prefetch_in(&bytes);
            let block = Block::parse(bytes).map_err(|_| self.malformed(hint.block.offset))?;
            if let Some(row) = self.row_in(block, hint.block.offset, key, stats)? {
                return Ok(Some(row));
            }
        }
        self.get_by_index(key, purpose, stats)
    }

    pub(super) fn get_by_index(
        &self,
        key: &[u8],
        purpose: Purpose,
        stats: &mut ReadStats,
    ) -> Result<Option<Bytes<'_>>> {
        let rows = &self.opened()?.rows;
        let Some((_, index_handle)) = rows.section.get(rows.index_block_for(key)) else {
            return Ok(None);
        };
        let index = self.block(index_handle, purpose)?;
        let handle = position_in_index(&index, key)
            .and_then(|position| handle_at(&index, position))
            .map_err(|_| self.malformed(index_handle.offset))?;
        self.row_in(self.block(&handle, purpose)?, handle.offset, key, stats)
    }

    /// Searches the block at `offset`.
    #[inline(always)]
    fn row_in<'a>(
        &self,
        block: Block<'a>,
        offset: u64,
        key: &[u8],
        stats: &mut ReadStats,
    ) -> Result<Option<Bytes<'a>>> {
        stats.blocks += 1;
        stats.bytes_touched += block.bytes.len() as u64;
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
            return self.copied_bytes(handle, purpose);
        };
        let word = opened.checked.get(handle.ordinal as usize / 64);
        let bit = 1 << (handle.ordinal % 64);
        let stored = &map[self.extent(handle)?];
        if purpose != Purpose::Query || word.is_none_or(|word| word.load(Relaxed) & bit == 0) {
            self.check(handle, stored)?;
            word.map(|word| word.fetch_or(bit, Relaxed));
        }
        Ok(Bytes::borrowed(&stored[frame::HEAD_BYTES..][..handle.stored as usize]))
    }

    #[inline(never)]
    fn copied_bytes(&self, handle: &BlockHandle, purpose: Purpose) -> Result<Bytes<'_>> {
        let key = (self.info.number, handle.offset);
        let bytes = if purpose == Purpose::Rewrite {
            self.copy(handle)?
        } else if let Some(Cached::Block(bytes)) = self.cache.blocks.get(&key) {
            bytes
        } else {
            let bytes = self.copy(handle)?;
            self.cache.blocks.insert(key, Cached::Block(bytes.clone()));
            bytes
        };
        Ok(Bytes::shared(bytes))
    }

    /// Reads, checks and decompresses a block.
    fn copy(&self, handle: &BlockHandle) -> Result<Arc<[u8]>> {
        let extent = self.extent(handle)?;
        let read;
        let stored = match &self.opened()?.map {
            Some(map) => &map[extent],
            None => {
                let file = self.cache.descriptor(self.info.number)?;
                read = file.read_at(handle.offset, extent.len())?;
                &read
            }
        };
        let payload = self.check(handle, stored)?;
        match handle.decompressed {
            0 => Ok(payload.into()),
            len => frame::decompress(payload, len).ok_or_else(|| self.malformed(handle.offset)),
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
        let name = FileName::SsTable(self.info.number);
        let file = self.cache.directory.open_sized(name, self.info.bytes)?;
        let trailer_start = self.info.bytes.saturating_sub(TRAILER_BYTES as u64);
        let trailer = file.read_at(trailer_start, TRAILER_BYTES)?;
        let stored = Decoder(&trailer).u32()?;
        let offset = trailer_start
            .checked_sub(u64::from(stored) + frame::OVERHEAD as u64)
            .filter(|_| trailer.ends_with(&MAGIC))
            .ok_or_else(|| self.corruption(trailer_start, "its trailer is not an SSTable's"))?;
        let handle = BlockHandle::plain(offset, stored, 0);
        let bytes = file.read_at(offset, self.extent(&handle)?.len())?;
        let mut footer =
            Footer::decode(self.check(&handle, &bytes)?).map_err(|_| self.malformed(offset))?;
        if footer.newest != self.info.newest {
            return Err(self.corruption(offset, "it is not the file that the manifest lists"));
        }

        let words = u64::from(footer.blocks).min(self.info.bytes).div_ceil(64) as usize;
        let listed = footer.rows.len() + footer.range_tombstones.len() + footer.filter.shards.len();
        let tables = footer.hash_index.blocks.len() * 2 + words * 8 + listed * 72;
        let resident_bytes = (size_of::<Self>() + bytes.len() + tables) as i64;
        Ok(self.opened.get_or_init(|| {
            self.cache.change_resident(resident_bytes);
            let checked = (0..words).map(|_| AtomicU64::new(0)).collect();
            let rows = FencePointers::new(std::mem::take(&mut footer.rows));
            let tombstones = FencePointers::new(std::mem::take(&mut footer.range_tombstones));
            let map = file.map();
            let huge_bytes = map.as_ref().map_or(0, |map| self.use_huge_pages(map));
            Opened { map, footer, rows, tombstones, checked, resident_bytes, huge_bytes }
        }))
    }

    /// Returns how much of the room for them it has taken.
    fn use_huge_pages(&self, map: &Mapping) -> u64 {
        let take = |room: u64| room.checked_sub(self.info.bytes).filter(|_| !self.info.compressed);
        let taken = self.cache.huge_page_room.fetch_update(Relaxed, Relaxed, take);
        taken.inspect(|_| pages::read_in_huge_pages(map)).map_or(0, |_| self.info.bytes)
    }

    #[cold]
    pub(super) fn malformed(&self, offset: u64) -> Error {
        self.corruption(offset, "a block is malformed")
    }

    pub(super) fn corruption(&self, offset: u64, what: &str) -> Error {
        let path = self.cache.directory.path_of(FileName::SsTable(self.info.number));
        Error::corruption(&path, offset, what)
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
