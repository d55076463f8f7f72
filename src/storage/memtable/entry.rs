//! One version of a row in the arena, linked to the version before it.
//!
//! A version that has one before it ends in a skip link, as in a Fenwick tree. So an old snapshot finds its version
//! of a hot row in a few steps.
//!
//! ```text
//! entry:  header | key | row | [skip link] | [number of anchors u32 | anchor u32*]
//! ```

use smallvec::SmallVec;

use super::arena::{Address, Appender, Arena};
use crate::row::{Anchors, MergedRow, RowKey, StoredRow, WIDE_ROW_BYTES, anchors_of};
use crate::time::Stamp;

pub(crate) const HEADER_BYTES: usize = 20;
const NONE: u32 = u32::MAX;
/// A read merges the updates since a row's last whole version. So many of one tier are folded into one, and the sizes
/// of two tiers differ by as much. That bounds both the read and the copying by the logarithm of the row's size.
const FAN_IN: usize = 8;
const LOWEST_TIER_BYTES: usize = 256;
const SKIP_BYTES: usize = 8;

#[derive(Clone, Copy)]
struct Skip {
    /// How many versions come before this one.
    depth: u32,
    /// The version whose depth is that without its lowest bit.
    to: Address,
}

impl Skip {
    /// `None` for the first version of a row.
    #[inline]
    fn read(arena: &Arena, address: Address) -> Option<Self> {
        let entry = Entry::read(arena, address);
        entry.previous?;
        let bytes = &entry.rest[..SKIP_BYTES];
        let field = |index: usize| u32::from_ne_bytes(bytes.as_chunks().0[index]);
        Some(Self { depth: field(0), to: Address(field(1)) })
    }

    /// For the version after `previous`.
    fn after(arena: &Arena, previous: Address) -> Self {
        let depth = Self::read(arena, previous).map_or(0, |skip| skip.depth) + 1;
        let back = |to, _| Self::read(arena, to).map_or(to, |skip| skip.to);
        Self { depth, to: (0..depth.trailing_zeros()).fold(previous, back) }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub key: RowKey<'a>,
    pub row: &'a [u8],
    previous: Option<Address>,
    /// The next older version that must be merged with this one, unless this says all that the memtable knows.
    pub(super) below: Option<Address>,
    /// What follows the row in the arena.
    rest: &'a [u8],
}

impl<'a> Entry<'a> {
    #[inline(always)]
    pub(super) fn read(arena: &'a Arena, address: Address) -> Self {
        let (header, rest) = arena.bytes_from(address).split_at(HEADER_BYTES);
        let field = |index: usize| u32::from_ne_bytes(header.as_chunks().0[index]);
        let (key, rest) = rest.split_at(field(0) as usize);
        let (row, rest) = rest.split_at(field(2) as usize);
        let link = |index: usize| (field(index) != NONE).then_some(Address(field(index)));
        let key = RowKey { bytes: key, partition_len: field(1) as usize };
        Self { key, row, previous: link(3), below: link(4), rest }
    }

    /// The first version of a row, to be appended.
    #[inline(always)]
    pub fn first(key: RowKey<'a>, row: &'a [u8]) -> Self {
        Self { key, row, previous: None, below: None, rest: &[] }
    }

    /// The same write as the version after `previous`. Its row lies in `folded` if it has taken in older ones.
    pub(super) fn on_top_of(
        self,
        arena: &'a Arena,
        previous: Address,
        folded: &'a mut Vec<u8>,
    ) -> Self {
        let older = Self::read(arena, previous).versions(arena);
        let hidden = StoredRow::parse(self.row).map_or(Stamp::MIN, |row| row.hides_up_to());
        let is_hidden =
            |old: Self| StoredRow::parse(old.row).is_ok_and(|old| old.stamp() <= hidden);
        let below = Some(previous).filter(|_| !older.clone().all(is_hidden));
        let entry = Self { previous: Some(previous), below, ..self };

        // A fold may fill the next tier, whose versions then join it.
        let tier = |bytes: usize| (bytes / LOWEST_TIER_BYTES * FAN_IN).max(1).ilog(FAN_IN);
        let (mut taken, mut bytes) = (0, self.row.len());
        while below.is_some() {
            let peers =
                older.clone().skip(taken).take_while(|old| tier(old.row.len()) <= tier(bytes));
            // Updates mostly overwrite each other, so only the merge tells how large they are together.
            match peers.count() {
                peers if peers + 1 >= FAN_IN => taken += peers,
                _ => break,
            }
            let rows = older.clone().take(taken).map(|old| old.row).chain([self.row]);
            let Ok(merged) = MergedRow::of(rows) else { return entry };
            merged.encode(folded);
            bytes = folded.len();
        }
        match taken.checked_sub(1).and_then(|last| older.clone().nth(last)) {
            Some(oldest) => Self { row: folded, below: oldest.below, ..entry },
            None => entry,
        }
    }

    /// Where some of a wide row's cells begin.
    pub fn anchors(&self) -> &'a Anchors {
        let words = self.rest[self.skip_bytes()..].as_chunks().0;
        match words.split_first().filter(|_| self.row.len() >= WIDE_ROW_BYTES) {
            Some((&count, anchors)) => &anchors[..u32::from_ne_bytes(count) as usize],
            None => &[],
        }
    }

    #[inline(always)]
    fn skip_bytes(&self) -> usize {
        self.previous.map_or(0, |_| SKIP_BYTES)
    }

    /// What it takes in the arena.
    fn len(&self) -> usize {
        let words = usize::from(self.row.len() >= WIDE_ROW_BYTES) + self.anchors().len();
        HEADER_BYTES + self.key.bytes.len() + self.row.len() + self.skip_bytes() + 4 * words
    }

    /// Returns where it lies, and how many bytes it takes.
    #[inline(always)]
    pub(super) fn append_to(&self, appender: &mut Appender) -> (Address, usize) {
        let link = |address: Option<Address>| address.map_or(NONE, |address| address.0);
        let (key, row) = (self.key.bytes, self.row);
        let lengths = [key.len(), self.key.partition_len, row.len()].map(|len| len as u32);
        let header = [lengths[0], lengths[1], lengths[2], link(self.previous), link(self.below)];
        let (header, bytes) = (header.map(u32::to_ne_bytes), HEADER_BYTES + key.len() + row.len());
        if self.previous.is_none() && row.len() < WIDE_ROW_BYTES {
            return (appender.append([header.as_flattened(), key, row]), bytes);
        }
        let mut rest = SmallVec::<[[u8; 4]; 8]>::new();
        if let Some(previous) = self.previous {
            let Skip { depth, to } = Skip::after(appender.arena(), previous);
            rest.extend([depth, to.0].map(u32::to_ne_bytes));
        }
        if row.len() >= WIDE_ROW_BYTES {
            let count = rest.len();
            rest.extend([[0; 4]].into_iter().chain(anchors_of(row)));
            rest[count] = ((rest.len() - count - 1) as u32).to_ne_bytes();
        }
        let rest = rest.as_flattened();
        (appender.append([header.as_flattened(), key, row, rest]), bytes + rest.len())
    }

    /// All that were appended from `start` up to `end`.
    pub(super) fn between(
        arena: &'a Arena,
        start: Address,
        end: Address,
    ) -> impl Iterator<Item = Self> {
        let mut next = start;
        std::iter::from_fn(move || {
            let address = arena.first_from(next, end)?;
            let entry = Self::read(arena, address);
            next = address.after(entry.len());
            Some(entry)
        })
    }

    /// The row's newest version below `end`, starting from its newest of all.
    #[inline]
    pub(super) fn visible(arena: &'a Arena, mut address: Address, end: Address) -> Option<Self> {
        while address >= end {
            address = older(arena, address, end)?;
        }
        Some(Self::read(arena, address))
    }

    /// This version and the older ones that must be merged with it.
    #[inline]
    pub(super) fn versions(self, arena: &'a Arena) -> impl Iterator<Item = Self> + Clone {
        std::iter::successors(Some(self), move |entry| {
            entry.below.map(|below| Self::read(arena, below))
        })
    }
}

/// An older version than that at `address`, which is no older than the newest below `end`.
#[inline(never)]
fn older(arena: &Arena, address: Address, end: Address) -> Option<Address> {
    let far = Some(Skip::read(arena, address)?.to).filter(|&far| far >= end);
    far.or_else(|| Entry::read(arena, address).previous)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_snapshot_of_a_hot_row_finds_its_version_in_few_steps() {
        let (mut appender, mut previous, mut ends) = (Appender::default(), None, Vec::new());
        let key = RowKey { bytes: b"key", partition_len: 1 };
        for version in 0..20_000_u32 {
            let row = version.to_le_bytes();
            previous =
                Some(Entry { previous, ..Entry::first(key, &row) }.append_to(&mut appender).0);
            ends.push(appender.end());
        }
        let (arena, newest) = (appender.arena(), previous.unwrap());
        for (version, end) in (0_u32..).zip(ends) {
            assert_eq!(Entry::visible(arena, newest, end).unwrap().row, version.to_le_bytes());
            let step = |&at: &Address| older(arena, at, end).filter(|_| at >= end);
            assert!(std::iter::successors(Some(newest), step).count() < 150, "{version}");
        }
    }
}
