//! The file of pages, and the cache in front of it.
//!
//! A changed page is written when the clock evicts it or at a checkpoint, whichever comes first. No
//! page is pinned: a [`Slot`] is good until the next call that takes the pager mutably.

use foldhash::fast::FixedState;
use hashbrown::HashMap;

use super::REMEDY;
use super::page::{LEAF, OVERFLOW, Page, PageId, PageSize};
use super::space::Space;
use super::stats::Stats;
use crate::error::{Error, ErrorKind, Result};
use crate::vfs::File;

/// What the cache spends on a page beside its bytes: the frame, the table's entry and the allocator's.
pub(crate) const FRAME_OVERHEAD_BYTES: usize = 64;
/// A checkpoint joins neighbouring pages into writes of up to this size.
const WRITE_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub(super) struct Slot(u32);

struct Frame {
    page: Page,
    id: PageId,
    dirty: bool,
    /// The passes of the clock's hand that it will survive.
    credit: u8,
}

pub(super) struct Pager {
    pub size: PageSize,
    pub space: Space,
    pub stats: Stats,
    pub file_bytes: u64,
    file: File,
    frames: Vec<Frame>,
    max_frames: usize,
    slots: HashMap<PageId, Slot, FixedState>,
    vacant: Vec<Slot>,
    hand: usize,
}

/// A branch serves a hundred leaves, so it should be the last to go.
#[inline]
fn credit(level: u8) -> u8 {
    if matches!(level, LEAF | OVERFLOW) { 1 } else { 4 }
}

impl Pager {
    pub fn new(file: File, size: PageSize, space: Space, budget: usize) -> Result<Self> {
        Ok(Self {
            size,
            space,
            stats: Stats::default(),
            file_bytes: file.len()?,
            file,
            frames: Vec::new(),
            max_frames: (budget / (size.0 + FRAME_OVERHEAD_BYTES)).max(1),
            slots: HashMap::default(),
            vacant: Vec::new(),
            hand: 0,
        })
    }

    #[cfg(test)]
    pub fn cache_bytes(&self) -> u64 {
        (self.frames.len() * (self.size.0 + FRAME_OVERHEAD_BYTES)) as u64
    }

    fn offset(&self, id: PageId) -> u64 {
        u64::from(id.0) * self.size.0 as u64
    }

    #[cold]
    pub fn damage(&self, id: PageId, what: &str) -> Error {
        self.file.corruption(self.offset(id), what).beyond_repair(REMEDY)
    }

    #[inline]
    pub fn at(&self, slot: Slot) -> &Page {
        &self.frames[slot.0 as usize].page
    }

    /// Brings a page into the cache. Its level is checked, so no pointer can lead in a circle.
    #[inline]
    pub fn find(&mut self, id: PageId, level: u8) -> Result<Slot> {
        let slot = match self.slots.get(&id) {
            Some(&slot) => slot,
            None => self.load(id)?,
        };
        let frame = &mut self.frames[slot.0 as usize];
        frame.credit = credit(level);
        if frame.page.level() != level {
            return Err(self.damage(id, "the page is of the wrong level"));
        }
        Ok(slot)
    }

    #[inline]
    pub fn page(&mut self, id: PageId, level: u8) -> Result<&Page> {
        self.find(id, level).map(|slot| self.at(slot))
    }

    /// A page that the last checkpoint does not name, to be changed.
    pub fn page_mut(&mut self, id: PageId, level: u8) -> Result<&mut Page> {
        if self.space.is_stable(id) {
            return Err(self.damage(id, "the page points to one that was free"));
        }
        let slot = self.find(id, level)?;
        let frame = &mut self.frames[slot.0 as usize];
        frame.dirty = true;
        Ok(&mut frame.page)
    }

    pub fn create(&mut self, level: u8) -> Result<(PageId, &mut Page)> {
        let (id, slot) = (self.allocate()?, self.vacate()?);
        let frame = self.occupy(slot, id);
        (frame.dirty, frame.credit) = (true, credit(level));
        frame.page.reset(level);
        Ok((id, &mut frame.page))
    }

    /// Gives a page a new place, where it may be changed.
    pub fn relocate(&mut self, old: PageId, level: u8) -> Result<PageId> {
        let (slot, new) = (self.find(old, level)?, self.allocate()?);
        self.slots.remove(&old);
        self.space.free(old);
        self.occupy(slot, new).dirty = true;
        Ok(new)
    }

    /// Frees a page that has just been read.
    pub fn free(&mut self, id: PageId) {
        self.space.free(id);
        if let Some(slot) = self.slots.remove(&id) {
            self.frames[slot.0 as usize].dirty = false;
            self.vacant.push(slot);
        }
    }

    /// Makes every live page durable.
    pub fn write_all(&mut self) -> Result<()> {
        let dirty = self.frames.iter().enumerate().filter(|(_, frame)| frame.dirty);
        let mut dirty: Vec<_> = dirty.map(|(slot, frame)| (frame.id, slot)).collect();
        dirty.sort_unstable();
        let stretches = dirty.chunk_by(|(one, _), (next, _)| one.0 + 1 == next.0);
        let (mut bytes, most) = (Vec::new(), WRITE_BYTES / self.size.0);
        for stretch in stretches.flat_map(|stretch| stretch.chunks(most)) {
            bytes.clear();
            for &(id, slot) in stretch {
                let frame = &mut self.frames[slot];
                frame.page.seal(id);
                frame.dirty = false;
                bytes.extend_from_slice(&frame.page.0);
            }
            let offset = self.offset(stretch[0].0);
            self.file.write_at(offset, &bytes)?;
            self.file_bytes = self.file_bytes.max(offset + bytes.len() as u64);
            self.stats.checkpoint_bytes += bytes.len() as u64;
        }
        self.file.sync()
    }

    fn allocate(&mut self) -> Result<PageId> {
        let full = || Error::new(ErrorKind::TooLarge, "a B-tree can have at most 2^32 pages");
        self.space.allocate().ok_or_else(full)
    }

    fn occupy(&mut self, slot: Slot, id: PageId) -> &mut Frame {
        self.slots.insert(id, slot);
        let frame = &mut self.frames[slot.0 as usize];
        frame.id = id;
        frame
    }

    fn load(&mut self, id: PageId) -> Result<Slot> {
        if !self.space.is_live(id) {
            return Err(self.damage(id, "the page is free, and yet another points to it"));
        }
        let (slot, offset) = (self.vacate()?, self.offset(id));
        let page = &mut self.frames[slot.0 as usize].page;
        let error = match self.file.read_into(offset, &mut page.0) {
            Ok(()) if page.is_sound(id) => {
                self.occupy(slot, id);
                return Ok(slot);
            }
            Ok(()) => self.damage(id, "the page fails its checks"),
            Err(error) => error.beyond_repair(REMEDY),
        };
        self.vacant.push(slot);
        Err(error)
    }

    /// A clean frame that holds no page.
    fn vacate(&mut self) -> Result<Slot> {
        if let Some(slot) = self.vacant.pop() {
            return Ok(slot);
        }
        if self.frames.len() < self.max_frames {
            let page = Page(vec![0; self.size.0].into());
            self.frames.push(Frame { page, id: PageId::default(), dirty: false, credit: 0 });
            return Ok(Slot(self.frames.len() as u32 - 1));
        }
        loop {
            self.hand = (self.hand + 1) % self.frames.len();
            match &mut self.frames[self.hand].credit {
                0 => return self.evict(Slot(self.hand as u32)),
                credit => *credit -= 1,
            }
        }
    }

    fn evict(&mut self, slot: Slot) -> Result<Slot> {
        let offset = self.offset(self.frames[slot.0 as usize].id);
        let frame = &mut self.frames[slot.0 as usize];
        if frame.dirty {
            frame.page.seal(frame.id);
            self.file.write_at(offset, &frame.page.0)?;
            frame.dirty = false;
            self.file_bytes = self.file_bytes.max(offset + self.size.0 as u64);
            self.stats.eviction_bytes += self.size.0 as u64;
        }
        self.slots.remove(&frame.id);
        Ok(slot)
    }
}
