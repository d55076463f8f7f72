//! The tree of pages, and the way down to a key. It knows nothing of logs or crashes.

use serde::{Deserialize, Serialize};

use super::page::{LEAF, PageId};
use super::pager::{Pager, Slot};
use crate::error::Result;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Shape {
    /// Meaningless while there are no levels.
    pub root: PageId,
    /// The pages on each level, from the leaves up.
    pub level_pages: Vec<u64>,
    pub overflow_pages: u64,
}

/// A page on the way to a key, and the cell that was taken in it.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Step {
    pub page: PageId,
    pub index: usize,
}

pub(super) struct Tree {
    pub pager: Pager,
    pub shape: Shape,
    /// The last way down, by level.
    pub path: Vec<Step>,
    /// Holds a cell that is being made, or a value that is put together from overflow pages.
    pub buffer: Vec<u8>,
}

impl Tree {
    pub fn new(pager: Pager, shape: Shape) -> Self {
        Self { pager, shape, path: Vec::new(), buffer: Vec::new() }
    }

    #[inline]
    pub fn height(&self) -> usize {
        self.shape.level_pages.len()
    }

    /// Sets the path to where `key` is or would go. Returns the leaf, if it is there.
    #[inline]
    pub fn seek(&mut self, key: &[u8]) -> Result<Option<Slot>> {
        let (mut page, height) = (self.shape.root, self.height());
        self.path.resize(height, Step::default());
        if height == 0 {
            return Ok(None);
        }
        for level in (1..height).rev() {
            let branch = self.pager.page(page, level as u8)?;
            let index = branch.search(1, key).unwrap_or_else(|after| after - 1);
            self.path[level] = Step { page, index };
            page = branch.child(index);
        }
        let leaf = self.pager.find(page, LEAF)?;
        let found = self.pager.at(leaf).search(0, key);
        let (Ok(index) | Err(index)) = found;
        self.path[0] = Step { page, index };
        Ok(found.is_ok().then_some(leaf))
    }

    /// A key's value, which does not count as a read.
    pub fn peek(&mut self, key: &[u8]) -> Result<Option<&[u8]>> {
        let Some(leaf) = self.seek(key)? else { return Ok(None) };
        if !self.pager.at(leaf).cell(self.path[0].index).spills() {
            return Ok(Some(self.pager.at(leaf).cell(self.path[0].index).payload()));
        }
        let (key_len, _) = self.gather(leaf, self.path[0])?;
        Ok(Some(&self.buffer[key_len..]))
    }

    #[inline]
    pub fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>> {
        self.count_read();
        let found = self.seek(key)?;
        self.count_pages(self.height().min(1));
        let Some(leaf) = found else { return Ok(None) };
        self.hand_out(leaf, self.path[0]).map(|(_, value)| Some(value))
    }

    /// The key and value of a leaf's cell, which count as returned.
    #[inline]
    pub fn hand_out(&mut self, leaf: Slot, step: Step) -> Result<(&[u8], &[u8])> {
        let cell = self.pager.at(leaf).cell(step.index);
        if cell.spills() {
            let (key_len, pages) = self.gather(leaf, step)?;
            self.count_pages(pages);
            self.pager.stats.reads.bytes_returned += self.buffer.len() as u64;
            return Ok(self.buffer.split_at(key_len));
        }
        self.pager.stats.reads.bytes_returned += (cell.key().len() + cell.payload().len()) as u64;
        let cell = self.pager.at(leaf).cell(step.index);
        Ok((cell.key(), cell.payload()))
    }

    #[inline]
    pub fn count_read(&mut self) {
        self.pager.stats.reads.reads += 1;
        self.pager.stats.reads.runs_consulted += self.height().min(1) as u64;
    }

    #[inline]
    pub fn count_pages(&mut self, pages: usize) {
        self.pager.stats.reads.blocks += pages as u64;
        self.pager.stats.reads.bytes_touched += (pages * self.pager.size.0) as u64;
    }
}
