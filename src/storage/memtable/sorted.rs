//! An ordered set of arena entries: a list of short sorted leaves.
//!
//! Adding at either end takes constant time, which is what a timeline does. Anywhere else it takes
//! two binary searches and a short move, however many entries there are.

use std::cmp::Ordering;
use std::collections::VecDeque;

use smallvec::SmallVec;

use super::arena::Address;
use crate::row::{abbreviate, compare};

const LEAF_HANDLES: usize = 128;
const FIRST_CAPACITY: usize = 4;

/// An entry's address behind the first 12 bytes of its key, which settle most comparisons without
/// a visit to the arena.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Handle(u128);

impl Handle {
    #[inline]
    pub fn new(key: &[u8], address: Address) -> Self {
        let rest = key.get(8..).map_or(0, |rest| match rest.first_chunk() {
            Some(&four) => u32::from_be_bytes(four),
            None => rest.iter().zip([24, 16, 8]).map(|(&byte, up)| u32::from(byte) << up).sum(),
        });
        let head = u128::from(abbreviate(key)) << 64 | u128::from(rest) << 32;
        Self(head | u128::from(address.0))
    }

    #[inline]
    pub fn address(self) -> Address {
        Address(self.0 as u32)
    }

    /// Of a handle that has a partition's number for its address.
    #[inline]
    pub fn number(self) -> usize {
        self.0 as u32 as usize
    }

    #[inline]
    pub fn head(self) -> u128 {
        self.0 >> 32
    }
}

/// A key to search for, and the way from an address to the key that it is compared with.
pub(super) struct Probe<'k, F> {
    head: u128,
    key: &'k [u8],
    key_at: F,
}

impl<'k, 'a, F: Fn(Address) -> &'a [u8]> Probe<'k, F> {
    #[inline]
    pub fn new(key: &'k [u8], key_at: F) -> Self {
        Self { head: Handle::new(key, Address::default()).head(), key, key_at }
    }

    /// How the key of `handle` compares with ours.
    #[inline]
    fn order_of(&self, handle: Handle) -> Ordering {
        let by_key = || compare((self.key_at)(handle.address()), self.key);
        handle.head().cmp(&self.head).then_with(by_key)
    }
}

/// A place between two handles, named by the one after it.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Position {
    leaf: usize,
    index: usize,
}

struct Leaf {
    /// A copy of the last handle, so that finding a leaf visits no other.
    last: Handle,
    handles: VecDeque<Handle>,
}

#[derive(Default)]
pub(super) struct Sorted {
    leaves: SmallVec<[Leaf; 1]>,
    /// A copy of the first handle, so that adding before it waits for no leaf.
    first: Handle,
    len: usize,
}

impl Sorted {
    /// `handles` must be in order.
    pub fn of(handles: &[Handle]) -> Self {
        let leaf = |own: &[Handle]| Leaf { last: own[own.len() - 1], handles: own.to_vec().into() };
        Self {
            leaves: handles.chunks(LEAF_HANDLES).map(leaf).collect(),
            first: handles.first().copied().unwrap_or_default(),
            len: handles.len(),
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn end(&self) -> Position {
        let leaf = self.leaves.len().saturating_sub(1);
        Position { leaf, index: self.leaves.last().map_or(0, |leaf| leaf.handles.len()) }
    }

    /// The position before the first key that is not below the probe's, and that key's handle if
    /// it is equal.
    #[inline]
    pub fn search<'a>(
        &self,
        probe: &Probe<'_, impl Fn(Address) -> &'a [u8]>,
    ) -> (Position, Option<Handle>) {
        if self.leaves.last().is_none_or(|leaf| probe.order_of(leaf.last).is_lt()) {
            return (self.end(), None);
        }
        if probe.order_of(self.first).is_gt() {
            return (Position::default(), None);
        }
        let leaf = self.leaves.partition_point(|leaf| probe.order_of(leaf.last).is_lt());
        let handles = &self.leaves[leaf].handles;
        match handles.binary_search_by(|&handle| probe.order_of(handle)) {
            Ok(index) => (Position { leaf, index }, Some(handles[index])),
            Err(index) => (Position { leaf, index }, None),
        }
    }

    /// Points the handle after `position` at a newer entry of the same key.
    #[inline]
    pub fn replace(&mut self, position: Position, handle: Handle) {
        self.leaves[position.leaf].handles[position.index] = handle;
    }

    #[inline]
    pub fn insert(&mut self, position: Position, handle: Handle) {
        self.len += 1;
        if (position.leaf, position.index) == (0, 0) {
            self.first = handle;
        }
        match self.leaves.get_mut(position.leaf) {
            Some(leaf) if leaf.handles.len() < LEAF_HANDLES => leaf.insert(position.index, handle),
            _ => self.insert_with_new_leaf(position, handle),
        }
    }

    fn insert_with_new_leaf(&mut self, Position { leaf, index }: Position, handle: Handle) {
        let alone = || {
            let mut handles = VecDeque::with_capacity(FIRST_CAPACITY);
            handles.push_back(handle);
            Leaf { last: handle, handles }
        };
        // At the two ends, leave the full leaf full: the next key will go the same way.
        if leaf == 0 && index == 0 {
            return self.leaves.insert(0, alone());
        }
        if index == LEAF_HANDLES {
            return self.leaves.push(alone());
        }
        let (lower, half) = (&mut self.leaves[leaf], LEAF_HANDLES / 2);
        let mut upper = Leaf { last: lower.last, handles: lower.handles.split_off(half) };
        lower.last = lower.handles[half - 1];
        match index.checked_sub(half) {
            Some(index) => upper.insert(index, handle),
            None => lower.insert(index, handle),
        }
        self.leaves.insert(leaf + 1, upper);
    }

    pub fn after(&self, Position { leaf, index }: Position) -> impl Iterator<Item = Handle> {
        let first = self.leaves.get(leaf).map(|leaf| leaf.handles.range(index..));
        let rest = self.leaves.iter().skip(leaf + 1).flat_map(|leaf| &leaf.handles);
        first.into_iter().flatten().chain(rest).copied()
    }

    /// Nearest first.
    pub fn before(&self, Position { leaf, index }: Position) -> impl Iterator<Item = Handle> {
        let first = self.leaves.get(leaf).map(|leaf| leaf.handles.range(..index).rev());
        let rest = self.leaves[..leaf].iter().rev().flat_map(|leaf| leaf.handles.iter().rev());
        first.into_iter().flatten().chain(rest).copied()
    }
}

impl Leaf {
    #[inline]
    fn insert(&mut self, index: usize, handle: Handle) {
        if index == self.handles.len() {
            self.last = handle;
            self.handles.push_back(handle);
        } else if index == 0 {
            self.handles.push_front(handle);
        } else {
            self.handles.insert(index, handle);
        }
    }
}
