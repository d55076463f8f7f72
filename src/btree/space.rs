//! Which pages are in use. One that the last checkpoint names is never written, and is not reused
//! before the next checkpoint is durable. That is all there is to copy-on-write.

use super::page::PageId;

/// Each map has a bit for every page, and both have the same length.
pub(super) struct Space {
    /// The pages of the last checkpoint.
    stable: Vec<u8>,
    /// The pages of the tree as it is now.
    live: Vec<u8>,
    /// No earlier byte of the maps has a free page.
    search_from: usize,
}

#[inline]
fn place(id: PageId) -> (usize, u8) {
    (id.0 as usize / 8, 1 << (id.0 % 8))
}

#[inline]
fn has(map: &[u8], id: PageId) -> bool {
    let (byte, bit) = place(id);
    map.get(byte).is_some_and(|byte| byte & bit != 0)
}

impl Space {
    pub fn at_checkpoint(used: &[u8]) -> Self {
        Self { stable: used.to_vec(), live: used.to_vec(), search_from: 0 }
    }

    pub fn live(&self) -> &[u8] {
        &self.live
    }

    pub fn is_live(&self, id: PageId) -> bool {
        has(&self.live, id)
    }

    #[inline]
    pub fn is_stable(&self, id: PageId) -> bool {
        has(&self.stable, id)
    }

    /// The lowest free page, which keeps the file short. `None` once the numbers run out.
    pub fn allocate(&mut self) -> Option<PageId> {
        loop {
            let byte = self.search_from;
            if byte == self.live.len() {
                self.live.push(0);
                self.stable.push(0);
            }
            let taken = (self.live[byte] | self.stable[byte]).trailing_ones() as usize;
            if taken < 8 {
                self.live[byte] |= 1 << taken;
                return u32::try_from(byte * 8 + taken).ok().map(PageId);
            }
            self.search_from += 1;
        }
    }

    /// Frees a live page.
    pub fn free(&mut self, id: PageId) {
        let (byte, bit) = place(id);
        self.live[byte] &= !bit;
        if !self.is_stable(id) {
            self.search_from = self.search_from.min(byte);
        }
    }
}
