//! One version of a row in the arena, linked to the version before it.
//!
//! A version that has one before it ends in a skip link, as in a Fenwick tree. So an old snapshot finds its version
//! of a hot row in a few steps.

use super::arena::{Address, Appender, Arena};
use crate::row::RowKey;

pub(crate) const HEADER_BYTES: usize = 20;
const NO_PREVIOUS: u32 = u32::MAX;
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
        let bytes = &arena.bytes_from(address)[entry.len() - SKIP_BYTES..][..SKIP_BYTES];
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
pub(super) struct Entry<'a> {
    pub key: RowKey<'a>,
    pub row: &'a [u8],
    pub previous: Option<Address>,
    /// Zero if this version says all that the memtable knows of the row. Otherwise, how many more
    /// bytes of updates may pile on before they are folded into one.
    pub fold_after: u32,
}

impl<'a> Entry<'a> {
    #[inline(always)]
    pub fn read(arena: &'a Arena, address: Address) -> Self {
        let (header, rest) = arena.bytes_from(address).split_at(HEADER_BYTES);
        let field = |index: usize| u32::from_ne_bytes(header.as_chunks().0[index]);
        let (key, rest) = rest.split_at(field(0) as usize);
        Self {
            key: RowKey { bytes: key, partition_len: field(1) as usize },
            row: &rest[..field(2) as usize],
            previous: (field(3) != NO_PREVIOUS).then_some(Address(field(3))),
            fold_after: field(4),
        }
    }

    /// What it takes in the arena.
    #[inline(always)]
    pub fn len(&self) -> usize {
        HEADER_BYTES
            + self.key.bytes.len()
            + self.row.len()
            + self.previous.map_or(0, |_| SKIP_BYTES)
    }

    #[inline]
    pub fn append_to(&self, appender: &mut Appender) -> Address {
        let header = [
            self.key.bytes.len() as u32,
            self.key.partition_len as u32,
            self.row.len() as u32,
            self.previous.map_or(NO_PREVIOUS, |address| address.0),
            self.fold_after,
        ];
        let header = header.map(u32::to_ne_bytes);
        let Some(previous) = self.previous else {
            return appender.append([header.as_flattened(), self.key.bytes, self.row]);
        };
        let Skip { depth, to } = Skip::after(appender.arena(), previous);
        let skip = [depth, to.0].map(u32::to_ne_bytes);
        appender.append([header.as_flattened(), self.key.bytes, self.row, skip.as_flattened()])
    }

    /// All that were appended from `start` up to `end`.
    pub fn between(arena: &'a Arena, start: Address, end: Address) -> impl Iterator<Item = Self> {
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
    pub fn visible(arena: &'a Arena, mut address: Address, end: Address) -> Option<Self> {
        while address >= end {
            address = older(arena, address, end)?;
        }
        Some(Self::read(arena, address))
    }

    /// This version and the older ones that must be merged with it.
    #[inline]
    pub fn versions(self, arena: &'a Arena) -> impl Iterator<Item = &'a [u8]> + Clone {
        let older = move |entry: &Self| match entry.fold_after {
            0 => None,
            _ => entry.previous.map(|address| Self::read(arena, address)),
        };
        std::iter::successors(Some(self), older).map(|entry| entry.row)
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
            let entry = Entry { key, row: &version.to_le_bytes(), previous, fold_after: 0 };
            previous = Some(entry.append_to(&mut appender));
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
