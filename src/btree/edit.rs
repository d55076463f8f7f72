//! Puts and deletes, with the splits and merges that follow. An error leaves the tree half changed.
//!
//! A page moves when it is first changed after a checkpoint, and is changed in place from then on.
//! So the parent of a page that has moved has moved too.

use super::page::{Cell, LEAF, PageId};
use super::scan::{BTreeScan, Keys};
use super::tree::{Step, Tree};
use crate::error::Result;

/// After this many inserts side by side, more are taken to follow.
const STEADY_TREND: i8 = 3;

impl Tree {
    pub fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        if self.height() == 0 {
            self.add_level(&[])?;
        }
        let old = self.seek(key)?;
        if let Some(leaf) = old {
            self.free_overflow(leaf, self.path[0])?;
        }
        let mut cell = std::mem::take(&mut self.buffer);
        self.make_cell(&mut cell, key, value)?;
        self.unshare_path()?;
        let Step { page, index } = self.path[0];
        let leaf = self.pager.page_mut(page, LEAF)?;
        if old.is_none() {
            let trend = leaf.note_insert(index);
            self.insert(0, index, Cell(&cell), trend)?;
        } else if !leaf.overwrite(index, Cell(&cell)) {
            leaf.remove(index);
            self.insert(0, index, Cell(&cell), 0)?;
        }
        self.buffer = cell;
        Ok(())
    }

    /// Returns whether the key was there.
    pub fn delete(&mut self, key: &[u8]) -> Result<bool> {
        let Some(leaf) = self.seek(key)? else { return Ok(false) };
        self.free_overflow(leaf, self.path[0])?;
        self.unshare_path()?;
        self.remove(0, self.path[0].index)?;
        while self.height() > 1 {
            let (root, level) = (self.shape.root, self.height() as u8 - 1);
            let page = self.pager.page(root, level)?;
            if page.count() > 1 {
                break;
            }
            self.shape.root = page.child(0);
            self.shape.level_pages.pop();
            self.pager.free(root);
        }
        Ok(true)
    }

    pub fn delete_range(&mut self, keys: &Keys) -> Result<()> {
        while let Some(key) = BTreeScan::first_key(self, keys)? {
            if !self.delete(&key)? {
                return Err(self.pager.damage(self.path[0].page, "the keys are out of order"));
            }
        }
        Ok(())
    }

    /// Moves the pages of the path that the last checkpoint names.
    fn unshare_path(&mut self) -> Result<()> {
        let is_stable = |step: &&Step| self.pager.space.is_stable(step.page);
        for level in (0..self.path.iter().take_while(is_stable).count()).rev() {
            let moved = self.pager.relocate(self.path[level].page, level as u8)?;
            self.path[level].page = moved;
            match self.path.get(level + 1) {
                Some(&Step { page, index }) => {
                    self.pager.page_mut(page, level as u8 + 1)?.set_child(index, moved);
                }
                None => self.shape.root = moved,
            }
        }
        Ok(())
    }

    fn add_level(&mut self, cells: &[Cell<'_>]) -> Result<()> {
        let (root, page) = self.pager.create(self.shape.level_pages.len() as u8)?;
        page.refill(cells);
        self.shape.root = root;
        self.shape.level_pages.push(1);
        Ok(())
    }

    /// Adds a cell to the path's page on `level`.
    fn insert(&mut self, level: usize, index: usize, cell: Cell<'_>, trend: i8) -> Result<()> {
        let (left, capacity) = (self.path[level].page, self.pager.size.capacity());
        let page = self.pager.page_mut(left, level as u8)?;
        if page.insert(index, cell) {
            return Ok(());
        }
        let full = page.clone();
        let mut cells: Vec<_> = full.cells().collect();
        cells.insert(index, cell);
        let cut = cut_for_trend(level, index, trend)
            .map(|cut| cut.clamp(1, cells.len() - 1))
            .filter(|&cut| footprint(&cells[..cut]).max(footprint(&cells[cut..])) <= capacity)
            .unwrap_or_else(|| even_cut(&cells));

        page.refill(&cells[..cut]);
        if index < cut {
            page.set_trend(index, trend);
        }
        let (right, page) = self.pager.create(level as u8)?;
        page.refill(&cells[cut..]);
        if index >= cut {
            page.set_trend(index - cut, trend);
        }
        self.shape.level_pages[level] = self.shape.level_pages[level].saturating_add(1);

        let (below, above) = (cells[cut - 1].key(), cells[cut].key());
        let pointer =
            Cell::pointing(if level == 0 { separator(below, above) } else { above }, right);
        match self.path.get(level + 1) {
            Some(&Step { page, index }) => {
                let trend = self.pager.page_mut(page, level as u8 + 1)?.note_insert(index + 1);
                self.insert(level + 1, index + 1, Cell(&pointer), trend)
            }
            None => self.add_level(&[Cell(&Cell::pointing(&[], left)), Cell(&pointer)]),
        }
    }

    /// Takes a cell out of the path's page on `level`.
    fn remove(&mut self, level: usize, index: usize) -> Result<()> {
        let (id, capacity) = (self.path[level].page, self.pager.size.capacity());
        let page = self.pager.page_mut(id, level as u8)?;
        page.remove(index);
        let (is_empty, is_sparse) = (page.count() == 0, page.used() < capacity / 2);
        match self.path.get(level + 1).copied() {
            None if is_empty => {
                self.pager.free(id);
                self.shape.level_pages.clear();
            }
            Some(parent) if is_empty => {
                self.free_node(id, level);
                self.remove(level + 1, parent.index)?;
            }
            Some(parent) if is_sparse => {
                for right in [parent.index, parent.index + 1] {
                    if self.merge(level, right)? {
                        return self.remove(level + 1, right);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Joins the parent's children `right - 1` and `right` in the one that is on the path, if they
    /// leave enough room that the next few puts will not split them again.
    fn merge(&mut self, level: usize, right: usize) -> Result<bool> {
        let (kept, parent_id) = (self.path[level].page, self.path[level + 1].page);
        let parent = self.pager.page(parent_id, level as u8 + 1)?;
        if !(1..parent.count()).contains(&right) {
            return Ok(false);
        }
        let (ids, between) =
            ([right - 1, right].map(|at| parent.child(at)), parent.key(right).to_vec());
        let mut used = if level == 0 { 0 } else { between.len() };
        for id in ids {
            used += self.pager.page(id, level as u8)?.used();
        }
        if used > self.pager.size.capacity() * 7 / 8 {
            return Ok(false);
        }
        let low = self.pager.page(ids[0], level as u8)?.clone();
        let high = self.pager.page(ids[1], level as u8)?.clone();
        let mut cells: Vec<_> = low.cells().chain(high.cells()).collect();
        let pointer = (level > 0).then(|| Cell::pointing(&between, high.child(0)));
        if let Some(pointer) = &pointer {
            cells[low.count()] = Cell(pointer);
        }
        self.pager.page_mut(kept, level as u8)?.refill(&cells);
        self.free_node(if ids[0] == kept { ids[1] } else { ids[0] }, level);
        self.pager.page_mut(parent_id, level as u8 + 1)?.set_child(right - 1, kept);
        Ok(true)
    }

    fn free_node(&mut self, id: PageId, level: usize) {
        self.pager.free(id);
        self.shape.level_pages[level] = self.shape.level_pages[level].saturating_sub(1);
    }
}

fn footprint(cells: &[Cell<'_>]) -> usize {
    cells.iter().map(|cell| cell.footprint()).sum()
}

/// Keys that come in order split a page where they arrive, and so leave full pages behind. That
/// holds at the tree's right edge, and at either end of each of many series.
fn cut_for_trend(level: usize, index: usize, trend: i8) -> Option<usize> {
    match trend {
        STEADY_TREND.. => Some(index + 1),
        // In a branch, the child that goes on growing is the one before the new cell.
        _ if trend <= -STEADY_TREND => Some(index - level.min(1)),
        _ => None,
    }
}

/// The cut that leaves the larger side smallest.
fn even_cut(cells: &[Cell<'_>]) -> usize {
    let (total, mut left) = (footprint(cells), 0);
    let larger_sides = cells.iter().map(|cell| {
        left += cell.footprint();
        left.max(total - left)
    });
    larger_sides.zip(1..cells.len()).min().map_or(1, |(_, cut)| cut)
}

/// The shortest key that is over `below` and not over `above`.
fn separator<'a>(below: &[u8], above: &'a [u8]) -> &'a [u8] {
    let shared = below.iter().zip(above).take_while(|(one, other)| one == other).count();
    above.get(..=shared).unwrap_or(above)
}
