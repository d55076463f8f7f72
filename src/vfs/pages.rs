//! A hint about the pages of a mapping. Only Linux takes it, and nothing depends on whether it does.

#![cfg_attr(not(target_os = "linux"), allow(unused_variables))]

use memmap2::MmapMut;

/// Has all pages made now, if they can be huge. Small ones would each fault again at the first store,
/// and cost more than they save.
pub(crate) fn prefault(map: &MmapMut) {
    #[cfg(target_os = "linux")]
    {
        use memmap2::Advice::{HugePage, PopulateRead};
        _ = map.advise(HugePage).and_then(|()| map.advise(PopulateRead));
    }
}
