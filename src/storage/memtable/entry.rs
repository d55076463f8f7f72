//! One version of a row in the arena, linked to the version before it.

use super::arena::{Address, Appender, Arena};
use crate::row::RowKey;

pub(crate) const HEADER_BYTES: usize = 20;
const NO_PREVIOUS: u32 = u32::MAX;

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

    #[inline]
    pub fn append_to(&self, appender: &mut Appender) -> Address {
        let header = [
            self.key.bytes.len() as u32,
            self.key.partition_len as u32,
            self.row.len() as u32,
            self.previous.map_or(NO_PREVIOUS, |address| address.0),
            self.fold_after,
        ];
        appender.append([header.map(u32::to_ne_bytes).as_flattened(), self.key.bytes, self.row])
    }

    /// All that were appended from `start` up to `end`.
    pub fn between(arena: &'a Arena, start: Address, end: Address) -> impl Iterator<Item = Self> {
        let mut next = start;
        std::iter::from_fn(move || {
            let address = arena.first_from(next, end)?;
            let entry = Self::read(arena, address);
            next = address.after(HEADER_BYTES + entry.key.bytes.len() + entry.row.len());
            Some(entry)
        })
    }

    /// The row's newest version below `end`, starting from its newest of all.
    #[inline]
    pub fn visible(arena: &'a Arena, mut address: Address, end: Address) -> Option<Self> {
        loop {
            let entry = Self::read(arena, address);
            if address < end {
                return Some(entry);
            }
            address = entry.previous?;
        }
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
