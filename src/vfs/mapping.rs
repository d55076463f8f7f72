//! Maps only so many files at once.
//!
//! The system allows a process a fixed number of mappings, and its allocator and its threads' stacks
//! need them too. A process that has used them all aborts. So all its databases together take at most
//! half, and read their other files by descriptor.

use std::ops::Deref;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use memmap2::Mmap;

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
        Some(Arc::new(Self { map, spare }))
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
