//! An ordered set of arena entries, for one writer and any readers: a directory of short sorted leaves.
//!
//! Adding at either end takes constant time, which is what a timeline does. Anywhere else it takes
//! two binary searches and a short move, however many entries there are.
//!
//! Readers store nothing. As under a sequence lock, they check afterwards that nothing has moved in the directory
//! or in the leaves that they have read, and else read again. A word of the pool never changes its meaning, so even
//! a torn read leads only to real entries.
//!
//! ```text
//! head:   directory | its room | a copy of the first handle | the first directory, of one entry
//! entry:  a copy of the leaf's last handle | leaf
//! ```

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::arena::Address;
use super::handle::{Handle, Probe};
use super::leaf::{LEAF_HANDLES, Leaf};
use super::pool::Pool;
use crate::row::Direction;
use crate::threading::spin_until;

const FIRST_CAPACITY: usize = 4;

/// Where the entries begin, and how many there are. Their number rises with each change.
const DIRECTORY: usize = 0;
/// The words within which the directory can grow.
const ROOM: usize = 1;
const FIRST: usize = 2;
const FIRST_DIRECTORY: usize = FIRST + Handle::WORDS;
pub(super) const HEAD_WORDS: usize = FIRST_DIRECTORY + ENTRY_WORDS;

const LEAF: usize = Handle::WORDS;
const ENTRY_WORDS: usize = LEAF + 1;
type DirectoryEntry = [AtomicU64; ENTRY_WORDS];

/// Stands for the directory while its entries move.
const CHANGING: u64 = 0;

fn pack(high: usize, low: usize) -> u64 {
    (high as u64) << 32 | low as u64
}

#[inline(always)]
fn unpack(word: u64) -> (usize, usize) {
    ((word >> 32) as usize, word as u32 as usize)
}

/// A place between two handles, named by the one after it.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Position {
    leaf: usize,
    index: usize,
}

/// It is never empty.
#[derive(Clone, Copy)]
pub(super) struct Sorted<'a> {
    pool: &'a Pool<AtomicU64>,
    head: &'a [AtomicU64],
}

impl<'a> Sorted<'a> {
    #[inline(always)]
    pub fn at(pool: &'a Pool<AtomicU64>, head: usize) -> Self {
        Self { pool, head: pool.get(head, HEAD_WORDS) }
    }

    /// Makes a set of one in the [`HEAD_WORDS`] at `head`.
    pub fn create(pool: &'a Pool<AtomicU64>, used: &mut usize, head: usize, only: Handle) -> Self {
        let (set, entry) = (Self::at(pool, head), head + FIRST_DIRECTORY);
        only.store(&set.head[FIRST..]);
        fill(&set.head[FIRST_DIRECTORY..], Leaf::new(pool, used, FIRST_CAPACITY).filled([only]));
        set.head[ROOM].store(pack(entry, entry + ENTRY_WORDS), Relaxed);
        set.head[DIRECTORY].store(pack(entry, 1), Release);
        set
    }

    /// The address of any of its entries.
    #[inline(always)]
    pub fn any(self) -> Address {
        Handle::load(&self.head[FIRST..]).address()
    }

    #[inline(always)]
    fn entries(self, directory: u64) -> &'a [DirectoryEntry] {
        let (start, len) = unpack(directory);
        self.pool.get(start, len * ENTRY_WORDS).as_chunks().0
    }

    /// Calls `read` until it succeeds while the directory stands still.
    #[inline(always)]
    fn read<T>(self, mut read: impl FnMut(&'a [DirectoryEntry]) -> Option<T>) -> T {
        spin_until(|| {
            let directory =
                Some(self.head[DIRECTORY].load(Acquire)).filter(|&own| own != CHANGING)?;
            read(self.entries(directory))
                .filter(|_| self.head[DIRECTORY].load(Acquire) == directory)
        })
    }

    #[inline]
    pub fn find<'k>(self, probe: &Probe<'_, impl Fn(Address) -> &'k [u8]>) -> Option<Address> {
        self.read(|entries| {
            let word = &entries[leaf_for(entries, probe)][LEAF];
            let leaf = Leaf::load(self.pool, word);
            let (_, found) = probe.search(leaf.len(), |index| leaf.get(index));
            leaf.has_stood_still(word).then(|| found.map(Handle::address))
        })
    }

    /// Adds addresses to `out` until that has `limit`: those from the probe's key on or, backward, those before it.
    #[inline]
    pub fn collect<'k>(
        self,
        from: Option<&Probe<'_, impl Fn(Address) -> &'k [u8]>>,
        direction: Direction,
        out: &mut Vec<Address>,
        limit: usize,
    ) {
        let (kept, forward) = (out.len(), direction == Direction::Forward);
        self.read(|entries| {
            out.truncate(kept);
            let far_end = if forward { 0 } else { entries.len() - 1 };
            let (mut number, mut from) =
                (from.map_or(far_end, |from| leaf_for(entries, from)), from);
            while let Some(entry) = entries.get(number).filter(|_| out.len() < limit) {
                let leaf = Leaf::load(self.pool, &entry[LEAF]);
                let cut = from.take().map(|from| from.search(leaf.len(), |at| leaf.get(at)).0);
                let (address, room) = (|index| leaf.get(index).address(), limit - out.len());
                match forward {
                    true => out.extend((cut.unwrap_or(0)..leaf.len()).take(room).map(address)),
                    false => {
                        out.extend((0..cut.unwrap_or(leaf.len())).rev().take(room).map(address))
                    }
                }
                leaf.has_stood_still(&entry[LEAF]).then_some(())?;
                number = if forward { number + 1 } else { number.wrapping_sub(1) };
            }
            Some(())
        });
    }
}

/// The first leaf whose last key is not below the probe's, or else the last. The copy in the last entry changes
/// without notice to readers, so it is not looked at.
#[inline(always)]
fn leaf_for<'k>(
    entries: &[DirectoryEntry],
    probe: &Probe<'_, impl Fn(Address) -> &'k [u8]>,
) -> usize {
    probe.search(entries.len() - 1, |number| Handle::load(&entries[number])).0
}

fn fill(entry: &[AtomicU64], leaf: Leaf<'_>) {
    leaf.get(leaf.len() - 1).store(entry);
    leaf.store(&entry[LEAF]);
}

/// What only the writer may call.
impl<'a> Sorted<'a> {
    #[inline(always)]
    fn own_entries(self) -> &'a [DirectoryEntry] {
        self.entries(self.head[DIRECTORY].load(Relaxed))
    }

    #[inline(always)]
    pub fn end(self) -> Position {
        let entries = self.own_entries();
        let leaf = entries.len() - 1;
        Position { leaf, index: Leaf::load(self.pool, &entries[leaf][LEAF]).len() }
    }

    /// The position before the first key that is not below the probe's, and that key's handle if it is equal.
    #[inline(always)]
    pub fn search<'k>(
        self,
        probe: &Probe<'_, impl Fn(Address) -> &'k [u8]>,
    ) -> (Position, Option<Handle>) {
        let entries = self.own_entries();
        if probe.order_of(Handle::load(&entries[entries.len() - 1])).is_lt() {
            return (self.end(), None);
        }
        if probe.order_of(Handle::load(&self.head[FIRST..])).is_gt() {
            return (Position::default(), None);
        }
        let number = leaf_for(entries, probe);
        let leaf = Leaf::load(self.pool, &entries[number][LEAF]);
        let (index, found) = probe.search(leaf.len(), |index| leaf.get(index));
        (Position { leaf: number, index }, found)
    }

    /// Points the handle after `position` at a newer entry of the same key.
    #[inline]
    pub fn replace(self, position: Position, handle: Handle) {
        Leaf::load(self.pool, &self.own_entries()[position.leaf][LEAF]).set(position.index, handle);
    }

    #[inline(always)]
    pub fn insert(self, used: &mut usize, position: Position, handle: Handle) {
        if (position.leaf, position.index) == (0, 0) {
            handle.store(&self.head[FIRST..]);
        }
        let entry = &self.own_entries()[position.leaf];
        let leaf = Leaf::load(self.pool, &entry[LEAF]);
        if leaf.len() == leaf.capacity() {
            return self.insert_into_full(used, position, handle);
        }
        if position.index == leaf.len() {
            handle.store(entry);
        }
        leaf.insert(&entry[LEAF], position.index, handle);
    }

    #[inline(never)]
    fn insert_into_full(self, used: &mut usize, position: Position, handle: Handle) {
        let Position { leaf: number, index } = position;
        let word = &self.own_entries()[number][LEAF];
        let full = Leaf::load(self.pool, word);
        let handles = |range: Range<usize>| range.map(|index| full.get(index));
        let new = Leaf::new(self.pool, used, (2 * full.capacity()).min(LEAF_HANDLES));
        if full.capacity() < LEAF_HANDLES {
            new.filled(handles(0..full.len())).counting_on_from(full).store(word);
            return self.insert(used, position, handle);
        }
        // At the two ends, leave the full leaf full: the next key will go the same way.
        if (number, index) == (0, 0) {
            return self.replace_leaf(used, 0, [new.filled([handle]), full]);
        }
        if index == LEAF_HANDLES {
            return self.replace_leaf(used, number, [full, new.filled([handle])]);
        }
        let half = LEAF_HANDLES / 2;
        let halves = [full.truncated(half), new.filled(handles(half..LEAF_HANDLES))];
        self.replace_leaf(used, number, halves);
        let upper = index.checked_sub(half).map(|index| Position { leaf: number + 1, index });
        self.insert(used, upper.unwrap_or(position), handle);
    }

    /// Puts two leaves in the place of one. It moves the fewer entries, or all if there is no room on their side.
    fn replace_leaf(self, used: &mut usize, number: usize, leaves: [Leaf<'_>; 2]) {
        let (start, len) = unpack(self.head[DIRECTORY].load(Relaxed));
        let (room_start, room_end) = unpack(self.head[ROOM].load(Relaxed));
        let (old, words) = (self.own_entries(), (len + 1) * ENTRY_WORDS);
        let mut new_start = match number < len / 2 {
            true => start.checked_sub(ENTRY_WORDS).filter(|&start| start >= room_start),
            false => Some(start).filter(|start| start + words <= room_end),
        };
        let new_start = *new_start.get_or_insert_with(|| {
            let room = self.pool.allocate(used, 3 * words);
            self.head[ROOM].store(pack(room, room + 3 * words), Relaxed);
            room + words
        });
        let new = self.entries(pack(new_start, len + 1));
        let copy = |from: usize, to: usize| {
            let pairs = old[from].iter().zip(&new[to]);
            pairs.for_each(|(from, to)| to.store(from.load(Relaxed), Release));
        };
        self.head[DIRECTORY].store(CHANGING, Relaxed);
        if new_start != start {
            (0..number).for_each(|at| copy(at, at));
        }
        if new_start + ENTRY_WORDS != start {
            (number + 1..len).rev().for_each(|at| copy(at, at + 1));
        }
        new[number..].iter().zip(leaves).for_each(|(entry, leaf)| fill(entry, leaf));
        self.head[DIRECTORY].store(pack(new_start, len + 1), Release);
    }
}
