//! Asks an SSTable's filter, and finds a row or a range tombstone in it.

use std::ops::Range;

use super::block::Block;
use super::bloom::{self, Filter, FilterIndex, Portable};
use super::cache::Cached;
use super::columnar::{ColumnCursor, SectionUsage};
use super::fence_pointers::FencePointers;
use super::file::{Opened, Stored};
use super::footer::{BlockHandle, ROW_CHECKSUM_BYTES, row_checksum};
use super::frame::{self, Kind};
use super::{Bytes, Purpose, SectionCursor, SsTable};
use crate::codec::Decoder;
use crate::error::{Malformed, Result};
use crate::prefetch::{LINE_BYTES, prefetch, prefetch_line};
use crate::row::{Direction, KeyHash, RangeTombstone, RowKey};
use crate::stats::ReadStats;
use crate::time::Stamp;

impl SsTable {
    /// What its rows' bytes are spent on. A file of format 1 does not tell.
    pub fn usage(&self) -> Result<&[SectionUsage]> {
        Ok(&self.opened()?.footer.additions.usage)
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
        if let Some(Opened { map: Some(map), footer, .. }) = self.if_opened()
            && let Some(line) = footer.hash_index.line(map.len(), hash)
        {
            prefetch_line(&map[line.start]);
        }
    }

    /// Starts to load the row itself, if the hash index leads there. It waits for what
    /// [`prefetch_for`](Self::prefetch_for) has asked for.
    #[inline]
    pub fn prefetch_row(&self, hash: KeyHash) {
        if let Some(Opened { map: Some(map), footer, .. }) = self.if_opened()
            && footer.hash_index.line(map.len(), hash).is_some_and(|line| map.has_fetched(&line))
            && let Some(hint) = footer.hash_index.find(map, hash)
            && let Some(bytes) = map.get(hint.block.offset as usize + frame::HEAD_BYTES..)
        {
            hint.prefetch_in(bytes);
        }
    }

    /// Starts to load the filter, and what a seek to `key` in `partition` will need first.
    pub fn prefetch_for_seek(&self, partition: Option<KeyHash>, key: &[u8]) {
        partition.inspect(|&hash| self.prefetch_filter(hash));
        if let Some(Opened { rows, .. }) = self.if_opened()
            && let Some(index) =
                rows.pinned.get(rows.index_block_for(key)).and_then(|index| index.get())
        {
            prefetch(index);
        }
    }

    #[inline(always)]
    fn prefetch_filter(&self, hash: KeyHash) {
        let Some(Opened { footer, shards, .. }) = self.if_opened() else { return };
        let FilterIndex { kind: Filter::Blocked(_), buckets, .. } = footer.filter else { return };
        let (index, offset) = bloom::locate_line(bloom::bucket_of(hash, buckets));
        // A copy in our own memory is not aligned, so its line may lie in two of the processor's.
        if let Some(line) =
            shards.get(index).and_then(|shard| shard.get()?.get(offset..offset + LINE_BYTES))
        {
            prefetch_line(&line[0]);
            prefetch_line(&line[LINE_BYTES - 1]);
        }
    }

    /// Whether the filter lets the row through whose key has the hash `hash`.
    #[inline(always)]
    pub fn may_hold_row(
        &self,
        key: RowKey<'_>,
        hash: KeyHash,
        purpose: Purpose,
        stats: &mut ReadStats,
    ) -> Result<bool> {
        // No more bits would spare a get in a wide partition its block, so this probe is not counted.
        let is_wide = self.opened()?.footer.additions.has_wide_partitions
            && self.may_hold(
                bloom::wide(KeyHash::of(key.partition())),
                purpose,
                &mut ReadStats::default(),
            )?;
        Ok(is_wide || self.may_hold(hash, purpose, stats)?)
    }

    /// Whether the filter lets a partition through.
    #[inline(always)]
    pub fn may_hold(&self, hash: KeyHash, purpose: Purpose, stats: &mut ReadStats) -> Result<bool> {
        let Opened { footer, shards, .. } = self.opened()?;
        let filter = &footer.filter;
        let shard = |index: usize| {
            filter.shards.get(index).ok_or_else(|| self.malformed(self.info.extent().end))
        };
        let bucket = bloom::bucket_of(hash, filter.buckets);
        stats.filter_probes += u64::from(filter.kind != Filter::None);
        match filter.kind {
            Filter::None => Ok(true),
            Filter::Blocked(bits_per_key) => {
                let (index, offset) = bloom::locate_line(bucket);
                let handle = shard(index)?;
                let bytes = self.pinned(&shards[index], handle, purpose)?;
                let line = bytes.get(offset..).and_then(<[u8]>::first_chunk);
                let line = line.ok_or_else(|| self.malformed(handle.offset))?;
                Ok(bloom::line_contains(line, hash, bits_per_key))
            }
            Filter::Classic(_) => self.classic_contains(shard(bucket)?, hash),
        }
    }

    fn classic_contains(&self, handle: &BlockHandle, hash: KeyHash) -> Result<bool> {
        let parse = || {
            let shard = bloom::parse_classic(&self.copy(handle)?.1);
            let shard = shard.map_err(|_| self.malformed(handle.offset));
            shard.map(|shard| Cached::ClassicShard(shard.into()))
        };
        match self.cache.blocks.get_or_insert_with(&(self.info.number, handle.offset), parse)? {
            Cached::ClassicShard(shard) => Ok(shard.check(&Portable(hash))),
            _ => Err(self.malformed(handle.offset)),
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
        if let Some(map) = map.as_ref().filter(|_| footer.additions.has_checked_rows)
            && let Some(line) = footer.hash_index.line(map.len(), hash)
            && self.fetched(map, line).is_ok()
            && let Some(hint) = footer.hash_index.find(map, hash)
        {
            let payload = &self.fetched(map, self.extent(&hint.block)?)?[frame::HEAD_BYTES..]
                [..hint.block.stored as usize];
            hint.prefetch_in(payload);
            if let Some(row) = checked_row(payload, self.place_of(&hint.block), key, hash) {
                stats.blocks += 1;
                stats.bytes_touched += payload.len() as u64;
                return Ok(Some(Bytes::borrowed(row)));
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
        if rows.section.is_empty() {
            return Ok(None);
        }
        let (index, offset) = self.index_block(rows, rows.index_block_for(key), purpose)?;
        let handle = position_in_index(&index, key)
            .and_then(|position| handle_at(&index, position))
            .map_err(|_| self.malformed(offset))?;
        let stored = self.stored(&handle, purpose)?;
        stats.blocks += 1;
        stats.bytes_touched += u64::from(handle.stored.max(handle.decompressed));
        let kind = stored.kind();
        if kind == Kind::Columns {
            let mut columns = ColumnCursor::new(self, purpose);
            self.open_columns(&mut columns, &handle, stored)?;
            let row = columns.get(key)?.map(|row| Bytes::shared(row.into()));
            columns.recycle();
            return Ok(row);
        }
        let payload = match stored {
            Stored::Mapped(frame) => Bytes::borrowed(&frame[self.check(&handle, frame)?]),
            Stored::Copied(_, payload) => Bytes::shared(payload),
        };
        let row = Block::parse(payload).and_then(|block| {
            let (position, true) = block.search(key)? else { return Ok(None) };
            let row = row_within(&block.bytes, block.value(position)?, kind)?.1;
            Ok(Some(block.bytes.slice(row)))
        });
        row.map_err(|_| self.malformed(handle.offset))
    }

    /// Has `columns` read all of a block.
    #[inline(always)]
    pub(super) fn open_columns(
        &self,
        columns: &mut ColumnCursor<'_>,
        handle: &BlockHandle,
        stored: Stored<'_>,
    ) -> Result<()> {
        columns.open_whole(handle.offset, |copy| {
            copy.clear();
            match stored {
                Stored::Mapped(frame) => {
                    copy.extend_from_slice(frame);
                    self.check(handle, copy)
                }
                Stored::Copied(_, payload) => {
                    copy.extend_from_slice(&payload);
                    Ok(0..payload.len())
                }
            }
        })
    }

    /// One of a section's index blocks, and its offset.
    #[inline(always)]
    pub(super) fn index_block<'a>(
        &self,
        fences: &'a FencePointers,
        number: usize,
        purpose: Purpose,
    ) -> Result<(Block<'a>, u64)> {
        let (_, handle) = fences.section.get(number).ok_or(Malformed)?;
        let bytes = self.pinned(&fences.pinned[number], handle, purpose)?;
        // A search needs three lines, each of which names the next. All of them cost less at once.
        prefetch(&bytes);
        Ok((Block::parse(bytes).map_err(|_| self.malformed(handle.offset))?, handle.offset))
    }
}

/// Searches a block that has not been checked. `None` says nothing, since anything on the way may have rotted.
#[inline(always)]
fn checked_row<'a>(payload: &'a [u8], place: u64, key: &[u8], hash: KeyHash) -> Option<&'a [u8]> {
    let block = Block::parse(Bytes::borrowed(payload)).ok()?;
    let (position, true) = block.search(key).ok()? else { return None };
    let (value, checksum) = payload[block.value(position).ok()?].split_last_chunk()?;
    let mut row = Decoder(value);
    (*checksum == row_checksum(place, hash, value) && row.varint().is_ok()).then_some(row.0)
}

/// The length of an entry's partition, and where its row lies, for its value at `value` in a block of this kind.
#[inline(always)]
pub(super) fn row_within(
    block: &[u8],
    value: Range<usize>,
    kind: Kind,
) -> Result<(usize, Range<usize>), Malformed> {
    let mut input = Decoder(&block[value.clone()]);
    let partition_len = input.number()?;
    let checksum_len = if kind == Kind::CheckedRows { ROW_CHECKSUM_BYTES } else { 0 };
    let len = input.0.len().checked_sub(checksum_len).ok_or(Malformed)?;
    let start = value.end - input.0.len();
    Ok((partition_len, start..start + len))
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
