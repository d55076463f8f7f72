//! Hints about the pages of a mapping. Only Linux takes them, and nothing depends on whether it does.

#![cfg_attr(not(target_os = "linux"), allow(unused_variables))]

use memmap2::{Mmap, MmapMut};

pub(crate) fn read_in_huge_pages(map: &Mmap) {
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::HugePage);
}

/// Zeroed memory, in huge pages wherever one fits.
pub(crate) fn anonymous(bytes: usize) -> Option<MmapMut> {
    let map = MmapMut::map_anon(bytes).ok()?;
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::HugePage);
    Some(map)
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
