//! Hints about the pages of a mapping. Only Linux takes all of them.

#![cfg_attr(not(target_os = "linux"), allow(unused_variables))]

use std::io;
use std::ops::Range;

use memmap2::{Mmap, MmapMut};

/// Otherwise a fault reads as much around its page as the device's read-ahead, which may be megabytes.
pub(super) fn read_at_random(map: &Mmap) {
    _ = map.advise(memmap2::Advice::Random);
}

pub(super) fn will_need(map: &Mmap, bytes: &Range<usize>) {
    _ = map.advise_range(memmap2::Advice::WillNeed, bytes.start, bytes.len());
}

/// Fails where a touch of these bytes would raise SIGBUS. Linux can tell from 5.14 on.
pub(super) fn populate(map: &Mmap, bytes: &Range<usize>) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if let Err(error) = map.advise_range(memmap2::Advice::PopulateRead, bytes.start, bytes.len())
        && matches!(error.raw_os_error(), Some(libc::EFAULT | libc::EHWPOISON))
    {
        return Err(io::Error::from_raw_os_error(libc::EIO));
    }
    Ok(())
}

pub(super) fn read_in_huge_pages(map: &Mmap) {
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
