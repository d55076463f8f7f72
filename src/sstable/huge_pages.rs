//! Has mapped files read in huge pages, which spare reads many misses of the TLB.
//!
//! Huge pages that do not stay in memory would be read again and again, so only so many bytes of
//! files get them.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::Mmap;

use crate::vfs::pages;

pub(super) struct HugePages {
    room: Arc<AtomicUsize>,
}

/// One file's part of the room, until this is dropped.
pub(super) struct Grant {
    room: Arc<AtomicUsize>,
    bytes: usize,
}

impl HugePages {
    pub fn new(room: usize) -> Self {
        Self { room: Arc::new(room.into()) }
    }

    /// `None` if there is no room.
    pub fn ask_for(&self, map: &Mmap) -> Option<Grant> {
        self.room.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(map.len())).ok()?;
        pages::read_in_huge_pages(map);
        Some(Grant { room: self.room.clone(), bytes: map.len() })
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.room.fetch_add(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_gets_them_only_while_it_fits_beside_the_others() {
        let map = memmap2::MmapMut::map_anon(4096).unwrap().make_read_only().unwrap();
        let pages = HugePages::new(10_000);
        let grants = [(); 3].map(|()| pages.ask_for(&map));
        assert_eq!(grants.each_ref().map(Option::is_some), [true, true, false]);
        drop(grants);
        assert!(pages.ask_for(&map).is_some());
    }
}
