//! Walks a range of keys in either direction. Leaves have no links, which copy-on-write could not
//! keep, so the way to the next one leads through the path.

use std::fmt;
use std::ops::{Bound, RangeBounds};

use super::page::LEAF;
use super::pager::Slot;
use super::tree::{Step, Tree};
use crate::error::Result;
use crate::row::{Direction, just_after};

/// From `start` up to, and without, `end`.
#[derive(Debug, Clone)]
pub(super) struct Keys {
    pub start: Vec<u8>,
    pub end: Option<Vec<u8>>,
}

impl Keys {
    pub fn new<'k>(range: impl RangeBounds<&'k [u8]>) -> Self {
        let start = match range.start_bound() {
            Bound::Included(key) => key.to_vec(),
            Bound::Excluded(key) => just_after(key),
            Bound::Unbounded => Vec::new(),
        };
        let end = match range.end_bound() {
            Bound::Included(key) => Some(just_after(key)),
            Bound::Excluded(key) => Some(key.to_vec()),
            Bound::Unbounded => None,
        };
        Self { start, end }
    }

    #[inline]
    fn ends_by(&self, key: &[u8]) -> bool {
        self.end.as_deref().is_some_and(|end| end <= key)
    }
}

/// The entries of a range of a [`BTree`](super::BTree), each lent until the next is asked for.
pub struct BTreeScan<'a> {
    /// In its leaf, the path points to the gap before a cell.
    tree: &'a mut Tree,
    keys: Keys,
    direction: Direction,
    /// `None` once the scan has ended, or failed.
    leaf: Option<Slot>,
    leaves: usize,
}

impl<'a> BTreeScan<'a> {
    pub(super) fn new(tree: &'a mut Tree, keys: Keys, direction: Direction) -> Result<Self> {
        let mut scan = Self { tree, keys, direction, leaf: None, leaves: 0 };
        if scan.tree.height() > 0 {
            match (direction, &scan.keys.end) {
                (Direction::Forward, _) => _ = scan.tree.seek(&scan.keys.start)?,
                (Direction::Backward, Some(end)) => _ = scan.tree.seek(end)?,
                (Direction::Backward, None) => {
                    _ = scan.tree.seek(&vec![0xff; scan.tree.pager.size.max_key() + 1])?;
                }
            }
            scan.leaf = Some(scan.tree.pager.find(scan.tree.path[0].page, LEAF)?);
            scan.leaves = 1;
        }
        Ok(scan)
    }

    /// The first key of a range, which does not count as a read.
    pub(super) fn first_key(tree: &mut Tree, keys: &Keys) -> Result<Option<Vec<u8>>> {
        let mut scan = BTreeScan::new(tree, keys.clone(), Direction::Forward)?;
        let found = scan.advance()?;
        scan.leaves = 0;
        Ok(found.map(|(leaf, step)| scan.tree.pager.at(leaf).key(step.index).to_vec()))
    }

    /// The next key and its value. After an error there are no more.
    #[inline]
    pub fn next_entry(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        let Some((leaf, step)) = self.advance()? else { return Ok(None) };
        if !self.tree.pager.at(leaf).cell(step.index).spills() {
            self.leaf = Some(leaf);
            return self.tree.hand_out(leaf, step).map(Some);
        }
        // Reading the overflow pages may push the leaf out of the cache.
        let key_len = self.tree.hand_out(leaf, step)?.0.len();
        self.leaf = Some(self.tree.pager.find(step.page, LEAF)?);
        Ok(Some(self.tree.buffer.split_at(key_len)))
    }

    /// Steps over the next cell of the range, and takes the leaf.
    #[inline]
    fn advance(&mut self) -> Result<Option<(Slot, Step)>> {
        let mut next = self.leaf.take();
        while let Some(leaf) = next {
            let (page, gap) = (self.tree.pager.at(leaf), &mut self.tree.path[0]);
            let (index, is_outside) = match self.direction {
                Direction::Forward if gap.index < page.count() => {
                    gap.index += 1;
                    (gap.index - 1, self.keys.ends_by(page.key(gap.index - 1)))
                }
                Direction::Backward if gap.index > 0 => {
                    gap.index -= 1;
                    (gap.index, page.key(gap.index) < &self.keys.start[..])
                }
                _ => {
                    next = self.next_leaf()?;
                    continue;
                }
            };
            return Ok((!is_outside).then_some((leaf, Step { page: gap.page, index })));
        }
        Ok(None)
    }

    /// `None` if there is none, or if a separator shows that it lies outside the range.
    fn next_leaf(&mut self) -> Result<Option<Slot>> {
        for level in 1..self.tree.height() {
            let Step { page, index } = self.tree.path[level];
            let branch = self.tree.pager.page(page, level as u8)?;
            let (index, is_outside) = match self.direction {
                Direction::Forward if index + 1 < branch.count() => {
                    (index + 1, self.keys.ends_by(branch.key(index + 1)))
                }
                Direction::Backward if index > 0 => {
                    (index - 1, branch.key(index) <= &self.keys.start[..])
                }
                _ => continue,
            };
            if is_outside {
                break;
            }
            let mut page = branch.child(index);
            self.tree.path[level].index = index;
            for level in (0..level).rev() {
                let slot = self.tree.pager.find(page, level as u8)?;
                let node = self.tree.pager.at(slot);
                let index = match self.direction {
                    Direction::Forward => 0,
                    Direction::Backward => node.count() - level.min(1),
                };
                self.tree.path[level] = Step { page, index };
                if level == 0 {
                    self.leaves += 1;
                    return Ok(Some(slot));
                }
                page = node.child(index);
            }
        }
        Ok(None)
    }
}

impl fmt::Debug for BTreeScan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { keys, direction, .. } = self;
        let mut scan = f.debug_struct("BTreeScan");
        scan.field("keys", keys).field("direction", direction).finish_non_exhaustive()
    }
}

impl Drop for BTreeScan<'_> {
    fn drop(&mut self) {
        self.tree.count_pages(self.leaves);
    }
}
