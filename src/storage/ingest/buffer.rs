//! A load's rows in memory, and their sort.
//!
//! ```text
//! entry:  split varint | key bytes | row bytes
//! ```

use std::ops::Range;

use crate::codec::{Decoder, put_bytes, put_varint};
use crate::error::{Malformed, Result};
use crate::prefetch::prefetch_lines;
use crate::row::{RowKey, compare};

/// How many bytes of its key a [`Slot`] holds.
const DIGIT_BYTES: usize = 11;
/// In sorted order the entries lie all over the buffer, so each is asked for this many turns early.
const LOOK_AHEAD: usize = 8;

/// One write of a load. Its row has no times yet.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub key: RowKey<'a>,
    pub row: &'a [u8],
}

impl<'a> Entry<'a> {
    #[inline]
    pub fn encode(self, out: &mut Vec<u8>) {
        put_varint(out, self.key.partition_len as u64);
        put_bytes(out, self.key.bytes);
        put_bytes(out, self.row);
    }

    #[inline(always)]
    pub fn decode(input: &mut Decoder<'a>) -> Result<Self, Malformed> {
        let key = RowKey { partition_len: input.number()?, bytes: input.bytes()? };
        Ok(Self { key, row: input.bytes()? })
    }
}

/// Stands for an entry in the sort, which so compares plain numbers. From the top, it holds a digit of
/// the key, how many bytes the key has from there, and the entry's offset. The offset keeps the writes
/// to one key in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Slot(u128);

impl Slot {
    #[inline]
    fn new(rest_of_key: &[u8], offset: u32) -> Self {
        let (mut bytes, len) = ([0; 16], rest_of_key.len().min(DIGIT_BYTES));
        bytes[..len].copy_from_slice(&rest_of_key[..len]);
        bytes[DIGIT_BYTES] = rest_of_key.len().min(DIGIT_BYTES + 1) as u8;
        Self(u128::from_be_bytes(bytes) | u128::from(offset))
    }

    fn offset(self) -> u32 {
        self.0 as u32
    }

    fn digit(self) -> u128 {
        self.0 >> u32::BITS
    }

    fn key_goes_on(self) -> bool {
        usize::from(self.digit() as u8) > DIGIT_BYTES
    }
}

/// Its owner keeps it far below 4 GiB.
#[derive(Default)]
pub(super) struct Buffer {
    entries: Vec<u8>,
    slots: Vec<Slot>,
}

impl Buffer {
    #[inline]
    pub fn push(&mut self, entry: Entry<'_>) {
        self.slots.push(Slot::new(&[], self.entries.len() as u32));
        entry.encode(&mut self.entries);
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.entries.len() + size_of_val(&self.slots[..])
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.slots.clear();
    }

    /// Visits the entries by key, and those of one key in the order in which they came.
    pub fn in_order(&mut self, mut visit: impl FnMut(Entry<'_>) -> Result<()>) -> Result<()> {
        self.sort()?;
        let from = |slot: &Slot| &self.entries[slot.offset() as usize..];
        for (position, slot) in self.slots.iter().enumerate() {
            if let Some(later) = self.slots.get(position + LOOK_AHEAD) {
                prefetch_lines(from(later), 2);
            }
            visit(Entry::decode(&mut Decoder(from(slot)))?)?;
        }
        Ok(())
    }

    /// Sorts by the first digit, then each stretch of equals by the next. So a prefix that many keys
    /// share, such as their partition, is read once for each, and not at each comparison.
    fn sort(&mut self) -> Result<(), Malformed> {
        // For each digit, the slots that are sorted by it and may still hold equals.
        let mut unsettled = vec![self.sort_digit(0..self.slots.len(), 0)?];
        while let Some(rest) = unsettled.last_mut() {
            let mut stretches = self.slots[rest.clone()].chunk_by(|a, b| a.digit() == b.digit());
            let Some(equals) = stretches.next() else {
                unsettled.pop();
                continue;
            };
            let range = rest.start..rest.start + equals.len();
            rest.start = range.end;
            if equals.len() > 1 && equals[0].key_goes_on() {
                unsettled.push(self.sort_digit(range, unsettled.len())?);
            }
        }
        Ok(())
    }

    /// Returns the slots that later digits may still have to sort.
    fn sort_digit(&mut self, range: Range<usize>, digit: usize) -> Result<Range<usize>, Malformed> {
        let slots = &mut self.slots[range.clone()];
        // The rows of a partition often come in order, as in a time series.
        let mut last_in_order = Some(&[][..]);
        for position in 0..slots.len() {
            if let Some(later) = slots.get(position + LOOK_AHEAD) {
                prefetch_lines(&self.entries[later.offset() as usize..], 1);
            }
            let slot = &mut slots[position];
            let entry = Entry::decode(&mut Decoder(&self.entries[slot.offset() as usize..]))?;
            let rest = &entry.key.bytes[digit * DIGIT_BYTES..];
            *slot = Slot::new(rest, slot.offset());
            last_in_order = last_in_order.filter(|last| compare(last, rest).is_lt()).map(|_| rest);
        }
        if last_in_order.is_some() {
            return Ok(0..0);
        }
        slots.sort_unstable();
        Ok(range)
    }
}
