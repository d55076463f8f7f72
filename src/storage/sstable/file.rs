//! Opens an SSTable on first use, and hands out its blocks.
//!
//! Bytes of a mapping may rot between two reads, since the system drops pages and reads them again. So each read
//! checks what it takes from there. Only copies in our own memory are checked once.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::cache::Cached;
use super::columnar::{Origin, Symbols};
use super::fence_pointers::FencePointers;
use super::fetch::Fetches;
use super::footer::{BlockHandle, Footer, MAGIC, TRAILER_BYTES};
use super::frame::{self, Kind};
use super::{BlockCache, Bytes, FileInfo};
use crate::codec::{Decoder, place_of};
use crate::error::{Error, Result};
use crate::prefetch::{prefetch, prefetch_line};
use crate::vfs::{File, FileNumber, Mapping};

/// The end of a file is read at once, since so much mostly holds its whole footer.
const TAIL_BYTES: u64 = 4 << 10;

/// Why blocks are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Query,
    /// A query for a few columns, which leaves the other sections of a block unread.
    Projection,
    /// They are read once, so none is cached.
    Rewrite,
}

pub(crate) struct SsTable {
    pub info: Arc<FileInfo>,
    /// Those that its blob references lead to, by number. Whoever holds this file keeps them on disk too.
    pub blob_files: Box<[Arc<SsTable>]>,
    pub(super) cache: Arc<BlockCache>,
    /// The file that holds it, and where it ends there. Each read needs both.
    file: FileNumber,
    end: u64,
    opened: OnceLock<Opened>,
    /// How many pieces of its wide rows have ever been cached.
    pub(super) cached_pieces: AtomicU64,
}

/// A checked copy of an index block or a filter's shard, if the cache had room for it.
pub(super) type Pinned = OnceLock<Box<[u8]>>;

pub(super) struct Opened {
    pub map: Option<Arc<Mapping>>,
    /// Its two sections have moved to `rows` and `tombstones`.
    pub footer: Footer,
    pub rows: FencePointers,
    pub tombstones: FencePointers,
    pub shards: Box<[Pinned]>,
    resident_bytes: AtomicU64,
    pub fetches: Fetches,
}

/// A block, as near as it can be had without a copy.
pub(super) enum Stored<'a> {
    /// Its whole frame, unchecked.
    Mapped(&'a [u8]),
    /// Its payload, checked and decompressed.
    Copied(Kind, Arc<[u8]>),
}

impl Stored<'_> {
    /// Rot in a mapped block's kind makes the checksum fail that the wrong kind leads to.
    #[inline(always)]
    pub fn kind(&self) -> Kind {
        match self {
            Self::Mapped(frame) => Kind::of_frame(frame).unwrap_or(Kind::Rows),
            Self::Copied(kind, _) => *kind,
        }
    }
}

impl Drop for SsTable {
    fn drop(&mut self) {
        if let Some(opened) = self.opened.get() {
            self.cache.change_resident(-opened.resident_bytes.load(Relaxed).cast_signed());
            self.cache.hot_files.remove(&opened.fetches, self.info.bytes);
        }
    }
}

impl Origin for SsTable {
    fn symbols(&self, purpose: Purpose) -> Result<Arc<Symbols>> {
        let [first, second] = &self.opened()?.footer.additions.symbols[..] else {
            return Err(self.malformed(self.end));
        };
        let parse = || {
            // Every text of the file depends on them, so either copy serves. The second lies beside the index.
            let (_, bytes) = self.copy(second).or_else(|_| self.copy(first))?;
            Symbols::parse(&bytes).map(Arc::from).map_err(|_| self.malformed(first.offset))
        };
        if purpose == Purpose::Rewrite {
            return parse();
        }
        let key = (self.info.number, first.offset);
        match self.cache.blocks.get_or_insert_with(&key, || parse().map(Cached::Symbols))? {
            Cached::Symbols(symbols) => Ok(symbols),
            _ => Err(self.malformed(first.offset)),
        }
    }

    fn corruption(&self, offset: u64, what: &str) -> Error {
        Error::corruption(&self.cache.directory.path_of(self.info.file_name()), offset, what)
    }
}

impl SsTable {
    pub fn new(info: Arc<FileInfo>, blob_files: Box<[Arc<Self>]>, cache: Arc<BlockCache>) -> Self {
        let (file, end) = (info.file(), info.extent().end);
        Self {
            info,
            blob_files,
            cache,
            file,
            end,
            opened: OnceLock::new(),
            cached_pieces: 0.into(),
        }
    }

    /// What the checksums inside a block are seeded with.
    #[inline(always)]
    pub(super) fn place_of(&self, handle: &BlockHandle) -> u64 {
        place_of(self.file.0, handle.offset)
    }

    #[inline(always)]
    pub(super) fn stored(&self, handle: &BlockHandle, purpose: Purpose) -> Result<Stored<'_>> {
        match &self.opened()?.map {
            Some(map) if handle.decompressed == 0 => {
                let frame = self.fetched(map, self.extent(handle)?)?;
                // It mostly lies in two pages, whose places are so looked up at the same time.
                prefetch_line(&frame[frame.len() - 1]);
                if purpose != Purpose::Projection {
                    prefetch(frame);
                }
                Ok(Stored::Mapped(frame))
            }
            _ => self.cached(handle, purpose).map(|(kind, payload)| Stored::Copied(kind, payload)),
        }
    }

    /// The payload of an index block or a filter's shard.
    #[inline(always)]
    pub(super) fn pinned<'a>(
        &self,
        pinned: &'a Pinned,
        handle: &BlockHandle,
        purpose: Purpose,
    ) -> Result<Bytes<'a>> {
        pinned
            .get()
            .map_or_else(|| self.pin(pinned, handle, purpose), |bytes| Ok(Bytes::borrowed(bytes)))
    }

    #[inline(never)]
    fn pin<'a>(
        &self,
        pinned: &'a Pinned,
        handle: &BlockHandle,
        purpose: Purpose,
    ) -> Result<Bytes<'a>> {
        let (opened, len) = (self.opened()?, handle.stored as usize);
        if purpose == Purpose::Rewrite || !self.cache.try_pin(len) {
            return Ok(Bytes::shared(self.cached(handle, purpose)?.1));
        }
        let is_new = self.copy(handle).map(|(_, payload)| pinned.set(payload[..].into()).is_ok());
        match is_new {
            Ok(true) => _ = opened.resident_bytes.fetch_add(len as u64, Relaxed),
            _ => self.cache.change_resident(-(len as i64)),
        }
        is_new.map(|_| Bytes::borrowed(pinned.get().map_or(&[], |bytes| bytes)))
    }

    #[inline(never)]
    fn cached(&self, handle: &BlockHandle, purpose: Purpose) -> Result<(Kind, Arc<[u8]>)> {
        let key = (self.info.number, handle.offset);
        if purpose == Purpose::Rewrite {
            return self.copy(handle);
        }
        if let Some(Cached::Block(kind, payload)) = self.cache.blocks.get(&key) {
            return Ok((kind, payload));
        }
        let (kind, payload) = self.copy(handle)?;
        self.cache.blocks.insert(key, Cached::Block(kind, payload.clone()));
        Ok((kind, payload))
    }

    /// Reads, checks and decompresses a block.
    pub(super) fn copy(&self, handle: &BlockHandle) -> Result<(Kind, Arc<[u8]>)> {
        let extent = self.extent(handle)?;
        let read;
        let frame = match &self.opened()?.map {
            Some(map) => self.fetched(map, extent)?,
            None => {
                let file = self.cache.descriptor(self.file)?;
                read = file.read_at(handle.offset, extent.len())?;
                &read
            }
        };
        let payload = &frame[self.check(handle, frame)?];
        let payload = match handle.decompressed {
            0 => Some(payload.into()),
            len => frame::decompress(payload, len),
        };
        Kind::of_frame(frame).zip(payload).ok_or_else(|| self.malformed(handle.offset))
    }

    /// Where a block's frame lies.
    #[inline]
    pub(super) fn extent(&self, handle: &BlockHandle) -> Result<Range<usize>> {
        match handle.offset.checked_add(u64::from(handle.stored) + frame::OVERHEAD as u64) {
            Some(end) if end <= self.end => Ok(handle.offset as usize..end as usize),
            _ => Err(self.malformed(handle.offset)),
        }
    }

    /// Returns where the payload lies in the frame.
    #[inline]
    pub(super) fn check(&self, handle: &BlockHandle, frame: &[u8]) -> Result<Range<usize>> {
        match frame::checked_payload(self.file, handle.offset, frame) {
            Some(payload) => Ok(frame::HEAD_BYTES..frame::HEAD_BYTES + payload.len()),
            None => Err(self.corruption(handle.offset, "a block fails its checksum")),
        }
    }

    /// `None` before its first use.
    #[inline(always)]
    pub(super) fn if_opened(&self) -> Option<&Opened> {
        self.opened.get()
    }

    #[inline]
    pub(super) fn opened(&self) -> Result<&Opened> {
        self.opened.get().map_or_else(|| self.open(), Ok)
    }

    /// A compound file that has lost its end still serves the members before that.
    fn open_file(&self) -> Result<Arc<File>> {
        if self.info.compound.is_none() {
            return self.cache.directory.open_sized(self.info.file_name(), self.end).map(Arc::new);
        }
        let file = self.cache.descriptor(self.file)?;
        match file.len()? {
            len if len < self.end => Err(file.corruption(len, "the file ends too soon")),
            _ => Ok(file),
        }
    }

    fn map(&self, file: &File) -> Option<Arc<Mapping>> {
        let map = match self.info.compound {
            Some(_) => self.cache.compound_mapping(self.file, file),
            None => file.map(),
        };
        map.filter(|map| map.len() as u64 >= self.end)
    }

    #[cold]
    fn open(&self) -> Result<&Opened> {
        let (file, len) = (self.open_file()?, self.info.bytes);
        let tail_len = len.min(TAIL_BYTES);
        let tail = file.read_at(self.end - tail_len, tail_len as usize)?;
        let (tail, trailer) = tail.split_at(tail.len().saturating_sub(TRAILER_BYTES));
        let (stored, trailer_start) = (Decoder(trailer).u32()?, self.end - trailer.len() as u64);
        let offset = trailer_start
            .checked_sub(u64::from(stored) + frame::OVERHEAD as u64)
            .filter(|_| trailer.len() == TRAILER_BYTES && trailer.ends_with(&MAGIC))
            .ok_or_else(|| self.corruption(trailer_start, "its trailer is not an SSTable's"))?;
        let (handle, frame_len) =
            (BlockHandle::plain(offset, stored, 0), (trailer_start - offset) as usize);
        let frame = match tail.len().checked_sub(frame_len) {
            Some(start) => tail[start..].to_vec(),
            None => file.read_at(offset, frame_len)?,
        };
        let mut footer = Footer::decode(&frame[self.check(&handle, &frame)?])
            .map_err(|_| self.malformed(offset))?;
        if footer.newest != self.info.newest {
            return Err(self.corruption(offset, "it is not the file that the manifest lists"));
        }

        let listed = footer.rows.len() + footer.range_tombstones.len() + footer.filter.shards.len();
        let tables = footer.hash_index.blocks.len() * 2 + listed * 96 + (len >> 15) as usize;
        let resident_bytes = size_of::<Self>() + frame.len() + tables;
        Ok(self.opened.get_or_init(|| {
            self.cache.change_resident(resident_bytes as i64);
            let map = self.cache.mapped_reads.then(|| self.map(&file)).flatten();
            let first = footer.additions.symbols.last().or(footer.rows.first().map(|(_, own)| own));
            let fetches = Fetches::begin(
                map.as_deref(),
                first.map_or(offset, |own| own.offset) as usize..offset as usize,
            );
            Opened {
                map,
                rows: FencePointers::new(std::mem::take(&mut footer.rows)),
                tombstones: FencePointers::new(std::mem::take(&mut footer.range_tombstones)),
                shards: footer.filter.shards.iter().map(|_| Pinned::new()).collect(),
                footer,
                resident_bytes: (resident_bytes as u64).into(),
                fetches,
            }
        }))
    }

    #[cold]
    pub(super) fn malformed(&self, offset: u64) -> Error {
        self.corruption(offset, "a block is malformed")
    }
}
