//! Finished files in memory, of which only the pages that are asked for are read from the disk.
//!
//! The system allows a process a fixed number of mappings, and its allocator and its threads' stacks
//! need them too. A process that has used them all aborts. So all its databases together take at most
//! half, and read their other files by descriptor.

use std::io;
use std::ops::{Deref, Range};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, LazyLock};

use memmap2::Mmap;

use super::pages;

/// Where pages are larger, some are only fetched more than once.
const PAGE_BYTES: usize = 4096;
const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Linux's default, which also serves where the system does not tell.
const USUAL_LIMIT: usize = 65_530;

static SPARE_MAPPINGS: LazyLock<AtomicUsize> = LazyLock::new(|| {
    let limit = std::fs::read_to_string("/proc/sys/vm/max_map_count").ok();
    let limit = limit.and_then(|text| text.trim().parse().ok()).unwrap_or(USUAL_LIMIT);
    AtomicUsize::new(limit / 2)
});

/// A finished file in memory.
pub(crate) struct Mapping {
    map: Mmap,
    /// A bit for each page that has been fetched.
    fetched: Box<[AtomicU64]>,
    spare: &'static AtomicUsize,
}

impl Mapping {
    /// Calls `map`, unless the process has as many mappings as it should.
    pub fn within_limit(map: impl FnOnce() -> Option<Mmap>) -> Option<Arc<Self>> {
        Self::taken_from(&SPARE_MAPPINGS, map)
    }

    fn taken_from(
        spare: &'static AtomicUsize,
        map: impl FnOnce() -> Option<Mmap>,
    ) -> Option<Arc<Self>> {
        spare.fetch_update(Relaxed, Relaxed, |spare| spare.checked_sub(1)).ok()?;
        let Some(map) = map() else {
            spare.fetch_add(1, Relaxed);
            return None;
        };
        pages::read_at_random(&map);
        let fetched = (0..map.len() / PAGE_BYTES / 64 + 1).map(|_| AtomicU64::new(0)).collect();
        Some(Arc::new(Self { map, fetched, spare }))
    }

    fn pages(&self, bytes: &Range<usize>) -> impl Iterator<Item = (&AtomicU64, u64)> {
        let pages = bytes.start / PAGE_BYTES..bytes.end.div_ceil(PAGE_BYTES);
        pages.map(|page| (&self.fetched[page / 64], 1 << (page % 64)))
    }

    /// Whether these bytes, which must lie in the file, have been fetched before.
    #[inline(always)]
    pub fn has_fetched(&self, bytes: &Range<usize>) -> bool {
        self.pages(bytes).all(|(word, bit)| word.load(Relaxed) & bit != 0)
    }

    /// Brings bytes into memory with one request to the disk. A touch would take one for each page, and would
    /// report a sector that cannot be read by a signal.
    pub fn fetch(&self, bytes: Range<usize>) -> io::Result<()> {
        self.read_ahead(bytes.clone());
        self.populate(bytes)
    }

    /// As [`fetch`](Self::fetch), for all the huge pages that these bytes would lie in.
    pub fn fetch_around(&self, bytes: &Range<usize>, in_huge_pages: bool) -> io::Result<()> {
        let end = bytes.end.next_multiple_of(HUGE_PAGE_BYTES).min(self.len());
        let around = bytes.start - bytes.start % HUGE_PAGE_BYTES..end;
        if in_huge_pages {
            pages::read_in_huge_pages(&self.map);
            self.populate(around)
        } else {
            self.fetch(around)
        }
    }

    fn populate(&self, bytes: Range<usize>) -> io::Result<()> {
        pages::populate(&self.map, &bytes)?;
        self.pages(&bytes).for_each(|(word, bit)| _ = word.fetch_or(bit, Relaxed));
        Ok(())
    }

    /// Has the disk begin on these bytes, as far as the file has them.
    pub fn read_ahead(&self, bytes: Range<usize>) {
        // The system cuts a request down to the device's own read-ahead, which is seldom less than this.
        const STEP: usize = 128 << 10;
        for start in (bytes.start..bytes.end.min(self.len())).step_by(STEP) {
            pages::will_need(&self.map, &(start..bytes.end.min(self.len()).min(start + STEP)));
        }
    }
}

impl Deref for Mapping {
    type Target = Mmap;

    #[inline(always)]
    fn deref(&self) -> &Mmap {
        &self.map
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        self.spare.fetch_add(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_past_the_limit_are_not_mapped_until_another_is_let_go() {
        static SPARE: AtomicUsize = AtomicUsize::new(2);
        let page = || memmap2::MmapMut::map_anon(4096).ok()?.make_read_only().ok();
        assert!(Mapping::taken_from(&SPARE, || None).is_none());
        let mut maps = [(); 3].map(|()| Mapping::taken_from(&SPARE, page));
        assert_eq!(maps.each_ref().map(Option::is_some), [true, true, false]);
        maps[0] = None;
        assert!(Mapping::taken_from(&SPARE, page).is_some());
    }
}
