//! One file's bytes, twice: as the page cache shows them, and as the drive holds them.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;

pub(super) const SECTOR_BYTES: usize = 512;

/// A clone shares the bytes until either is written.
#[derive(Clone, Default)]
pub(super) struct Inode {
    pub cached: Arc<Vec<u8>>,
    stored: Arc<Vec<u8>>,
    /// Written and not yet synced, in the order of writing.
    dirty: Vec<Range<usize>>,
    /// Given up by a failed sync. They read back until evicted, and no later sync stores them.
    dropped: Vec<Range<usize>>,
    /// These two count whole writes only: part of a record vouches for nothing.
    last_dirty_write: Option<Range<usize>>,
    pub last_synced_write: Range<usize>,
}

impl Inode {
    pub fn durable(bytes: Arc<Vec<u8>>) -> Self {
        Self { stored: bytes.clone(), cached: bytes, ..Self::default() }
    }

    pub fn extend_to(&mut self, len: usize) {
        if len > self.cached.len() {
            Arc::make_mut(&mut self.cached).resize(len, 0);
        }
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8], written: usize) {
        let range = offset..offset + written;
        self.extend_to(range.end);
        Arc::make_mut(&mut self.cached)[range.clone()].copy_from_slice(&bytes[..written]);
        if written == bytes.len() {
            self.last_dirty_write = Some(range.clone());
        }
        self.dropped.retain(|other| other.end <= range.start || range.end <= other.start);
        self.dirty.push(range);
    }

    pub fn sync(&mut self) {
        if let Some(write) = self.last_dirty_write.take() {
            self.last_synced_write = write;
        }
        self.store();
    }

    fn store(&mut self) {
        // Most files are written once and then synced, and need no second copy.
        if self.stored.is_empty() && self.dropped.is_empty() {
            self.stored = self.cached.clone();
            return self.dirty.clear();
        }
        let stored = Arc::make_mut(&mut self.stored);
        stored.resize(self.cached.len(), 0);
        for range in self.dirty.drain(..) {
            stored[range.clone()].copy_from_slice(&self.cached[range]);
        }
    }

    /// Stores some sectors and gives up the others, which count as clean all the same.
    pub fn fail_sync(&mut self, rng: &mut Rng) {
        let (dropped, stored): (Vec<_>, _) =
            self.take_dirty_sectors().into_iter().partition(|_| rng.bool());
        self.dropped.extend(dropped);
        (self.dirty, self.last_dirty_write) = (stored, None);
        self.store();
    }

    /// Empties the cache of clean pages. Returns whether that changed what a read gives.
    pub fn evict(&mut self) -> bool {
        let any = !self.dropped.is_empty();
        for range in self.dropped.drain(..) {
            Arc::make_mut(&mut self.cached)[range.clone()].copy_from_slice(&self.stored[range]);
        }
        any
    }

    /// Leaves what a power cut might. Returns whether any sector is neither old nor new.
    pub fn cut_power(&mut self, rng: &mut Rng) -> bool {
        let (old_len, new_len) = (self.stored.len(), self.cached.len());
        if self.dirty.is_empty() && self.dropped.is_empty() && old_len == new_len {
            return false;
        }
        let sectors = self.take_dirty_sectors();
        let mut image = Arc::unwrap_or_clone(std::mem::take(&mut self.stored));
        image.resize(new_len, 0);
        // Independent fates alone would hardly ever keep or lose a long stretch.
        let (intact, rest_is_lost) = match rng.u8(..5) {
            0 => (0, true),
            1 => (sectors.len(), true),
            2 => (0, false),
            _ => (rng.usize(..=sectors.len()), rng.bool()),
        };
        let mut garbled = false;
        for (position, range) in sectors.into_iter().enumerate() {
            let (sector, new) = (&mut image[range.clone()], &self.cached[range]);
            match rng.u8(..6) {
                _ if position < intact => sector.copy_from_slice(new),
                _ if rest_is_lost => {}
                0 => {}
                1 => sector.fill(0),
                2 => {
                    rng.fill(sector);
                    garbled = true;
                }
                _ => sector.copy_from_slice(new),
            }
        }
        image.truncate([old_len, new_len, new_len, rng.usize(old_len..=new_len)][rng.usize(..4)]);
        *self = Self {
            last_synced_write: self.last_synced_write.clone(),
            ..Self::durable(image.into())
        };
        garbled
    }

    /// Each unsynced write, cut at the sector boundaries.
    fn take_dirty_sectors(&mut self) -> Vec<Range<usize>> {
        let sectors = self.dirty.drain(..).flat_map(|Range { start, end }| {
            let firsts = (start - start % SECTOR_BYTES..end).step_by(SECTOR_BYTES);
            firsts.map(move |first| first.max(start)..(first + SECTOR_BYTES).min(end))
        });
        sectors.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_was_cut_short_is_not_the_last_that_was_synced() {
        for written in [0, 5] {
            let mut inode = Inode::default();
            inode.write(0, &[1; 10], 10);
            inode.write(10, &[2; 10], written);
            inode.sync();
            assert_eq!(inode.last_synced_write, 0..10);
        }
    }
}
