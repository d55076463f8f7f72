//! Decides how much of a mapped SSTable is brought in from the disk at once.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::SsTable;
use super::file::Opened;
use crate::error::{Error, Result};
use crate::vfs::Mapping;

/// After so many first reads of its blocks, a file of plain rows is hot: it is likely to be wanted whole.
const FETCHES_BEFORE_HOT: usize = 96;

/// So many times the memory budget is likely to stay in the page cache.
const HOT_BUDGETS: u64 = 4;

/// So many bytes of a file's symbols, index and filter are read at its open, in one request.
const SMALL_INDEX_BYTES: usize = 160 << 10;
/// Larger ones are read whole once the file has had a fetch for each so many of their bytes, which so adds no more
/// than this to a read.
const INDEX_BYTES_PER_FETCH: usize = 8 << 10;

pub(super) struct Fetches {
    /// Where the symbols, the index and the filter lie.
    index: Range<usize>,
    count: AtomicUsize,
    /// It is set once the file counts as hot, and says whether it gets huge pages.
    in_huge_pages: OnceLock<bool>,
}

impl Fetches {
    pub fn begin(map: Option<&Mapping>, index: Range<usize>) -> Self {
        map.filter(|_| index.len() <= SMALL_INDEX_BYTES)
            .inspect(|map| map.read_ahead(index.clone()));
        Self { index, count: 0.into(), in_huge_pages: OnceLock::new() }
    }
}

/// The files that are fetched megabytes at a time.
pub(super) struct HotFiles {
    bytes: AtomicU64,
    memory_budget: u64,
}

impl HotFiles {
    pub fn new(memory_budget: u64) -> Self {
        Self { bytes: 0.into(), memory_budget }
    }

    /// They may take as much as is likely to stay in the page cache. Fewer get huge pages, since one of those that
    /// did not stay would be read whole again at each touch.
    fn add(&self, fetches: &Fetches, bytes: u64) {
        let most = self.memory_budget.saturating_mul(HOT_BUDGETS);
        let add = |all: u64| all.checked_add(bytes).filter(|&all| all <= most);
        if let Ok(before) = self.bytes.fetch_update(Relaxed, Relaxed, add) {
            _ = fetches.in_huge_pages.set(before + bytes <= self.memory_budget / 4 * 3);
        }
    }

    pub fn remove(&self, fetches: &Fetches, bytes: u64) {
        if fetches.in_huge_pages.get().is_some() {
            self.bytes.fetch_sub(bytes, Relaxed);
        }
    }
}

impl SsTable {
    #[inline(always)]
    pub(super) fn fetched<'m>(&self, map: &'m Mapping, bytes: Range<usize>) -> Result<&'m [u8]> {
        if !map.has_fetched(&bytes) {
            self.fetch(map, bytes.clone())?;
        }
        Ok(&map[bytes])
    }

    #[cold]
    fn fetch(&self, map: &Mapping, bytes: Range<usize>) -> Result<()> {
        let Opened { fetches, footer, .. } = self.opened()?;
        let (count, index) = (fetches.count.fetch_add(1, Relaxed), &fetches.index);
        if index.len() > SMALL_INDEX_BYTES && count == index.len() / INDEX_BYTES_PER_FETCH {
            map.read_ahead(index.clone());
        }
        if count == FETCHES_BEFORE_HOT && footer.hash_index.lines > 0 {
            self.cache.hot_files.add(fetches, self.info.bytes);
        }
        // A bad sector nearby must not fail a read that does not need it.
        if fetches.in_huge_pages.get().is_some_and(|&huge| map.fetch_around(&bytes, huge).is_ok()) {
            return Ok(());
        }
        let path = || self.cache.directory.path_of(self.info.file_name());
        map.fetch(bytes).map_err(|cause| Error::io("read", &path(), &cause))
    }

    /// Has the disk begin on bytes that a scan will come to. Those in `soon` are waited for, since one fetch of
    /// many blocks is cheaper than one of each. The scan finds any error by itself.
    pub(super) fn read_ahead(&self, soon: Range<usize>, later: usize) {
        if let Some(Opened { map: Some(map), .. }) = self.if_opened() {
            let soon = soon.start.min(map.len())..soon.end.min(map.len());
            let later = later.min(map.len())..(later + soon.len()).min(map.len());
            if !map.has_fetched(&later) {
                map.read_ahead(later);
            }
            if !map.has_fetched(&soon) {
                _ = map.fetch(soon);
            }
        }
    }
}
