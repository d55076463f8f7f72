//! Hints about the pages of a mapping. Only Linux takes them, and nothing depends on whether it does.

#![cfg_attr(not(target_os = "linux"), allow(unused_variables))]

use memmap2::{Mmap, MmapMut};

/// Asks that a file be read in huge pages.
pub(crate) fn read_in_huge_pages(map: &Mmap) {
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::HugePage);
}

/// Asks for huge pages as the mapping is first touched.
pub(crate) fn fill_with_huge_pages(map: &MmapMut) {
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::HugePage);
}

/// Has all pages made now, if they can be huge. Small ones would each fault again at the first store,
/// and cost more than they save.
pub(crate) fn prefault(map: &MmapMut) {
    #[cfg(target_os = "linux")]
    {
        use memmap2::Advice::{HugePage, PopulateRead};
        _ = map.advise(HugePage).and_then(|()| map.advise(PopulateRead));
    }
}
