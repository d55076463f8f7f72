//! A block of sorted entries, laid out to be searched where it lies.
//!
//! ```text
//! block:  count u16 | prefix length varint | prefix | head [u8; 4] * count | offset u16 * count | entry*
//! entry:  suffix length varint | the suffix after its head | value
//! ```
//!
//! A key is the block's prefix and a suffix, whose first four bytes are its head. The heads lie
//! side by side, so a search reads two or three cache lines and then just the entry that it wants.

use std::cmp::Ordering;
use std::ops::{Deref, Range};

use super::Bytes;
use crate::codec::{Decoder, put_bytes, put_varint};
use crate::error::Malformed;
use crate::row::{common_prefix_len, compare};

const HEAD_BYTES: usize = 4;
/// An entry's head, offset and suffix length.
const ENTRY_OVERHEAD: usize = 7;

/// A tail of up to this many bytes is copied by two words, without a call.
const SHORT_TAIL_BYTES: usize = 16;

#[inline]
fn split_head(suffix: &[u8]) -> ([u8; HEAD_BYTES], &[u8]) {
    match suffix.split_first_chunk() {
        Some((head, tail)) => (*head, tail),
        None => (std::array::from_fn(|index| suffix.get(index).copied().unwrap_or(0)), &[]),
    }
}

#[derive(Default)]
pub(super) struct BlockBuilder {
    bytes: Vec<u8>,
    /// Where each entry's key and value lie in `bytes`.
    entries: Vec<(Range<usize>, Range<usize>)>,
}

impl BlockBuilder {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether a block of `limit` bytes can take one more entry. An empty one takes any, so only a
    /// block's first entry can be large, and offsets fit 16 bits.
    #[inline]
    pub fn has_room(&self, entry_bytes: usize, limit: u16) -> bool {
        self.is_empty()
            || self.bytes.len() + entry_bytes + (self.entries.len() + 1) * ENTRY_OVERHEAD
                <= limit.into()
    }

    #[inline]
    pub fn add(&mut self, key: &[u8], write_value: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key);
        write_value(&mut self.bytes);
        self.entries.push((start..start + key.len(), start + key.len()..self.bytes.len()));
    }

    pub fn first_key(&self) -> &[u8] {
        self.entries.first().map_or(&[], |(key, _)| &self.bytes[key.clone()])
    }

    pub fn last_key(&self) -> &[u8] {
        self.entries.last().map_or(&[], |(key, _)| &self.bytes[key.clone()])
    }

    /// Replaces the contents of `out` with the block, and starts an empty one. `placed` learns each
    /// key and where its entry lies, and may finish its value.
    pub fn finish(&mut self, out: &mut Vec<u8>, mut placed: impl FnMut(&[u8], usize, &mut [u8])) {
        let count = self.entries.len();
        let prefix_len = common_prefix_len(self.first_key(), self.last_key());
        out.clear();
        out.extend_from_slice(&(count as u16).to_le_bytes());
        put_bytes(out, &self.first_key()[..prefix_len]);
        let (heads, offsets) = (out.len(), out.len() + count * HEAD_BYTES);
        let entries = offsets + count * 2;
        out.resize(entries, 0);
        for (index, (key, value)) in self.entries.drain(..).enumerate() {
            let suffix = &self.bytes[key.start + prefix_len..key.end];
            let ((head, tail), offset) = (split_head(suffix), (out.len() - entries) as u16);
            out[heads + index * HEAD_BYTES..][..HEAD_BYTES].copy_from_slice(&head);
            out[offsets + index * 2..][..2].copy_from_slice(&offset.to_le_bytes());
            let start = out.len();
            put_varint(out, suffix.len() as u64);
            out.extend_from_slice(&self.bytes[key.end - tail.len()..value.end]);
            let value_start = out.len() - value.len();
            placed(&self.bytes[key], start, &mut out[value_start..]);
        }
        self.bytes.clear();
    }
}

/// The key of a block's entry. Its buffer is longer, so that most steps copy a fixed number of bytes.
#[derive(Default)]
pub(super) struct KeyBuffer {
    padded: Vec<u8>,
    len: usize,
}

impl Deref for KeyBuffer {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        &self.padded[..self.len]
    }
}

impl KeyBuffer {
    /// Lets `write` change the key, which it finds as it left it.
    #[inline(always)]
    pub fn rewrite<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let outcome = write(&mut self.padded);
        self.len = self.padded.len();
        outcome
    }

    #[inline(never)]
    fn set_tail(&mut self, at: usize, tail: &[u8]) {
        self.padded.resize(self.padded.len().max(at + tail.len()), 0);
        self.padded[at..][..tail.len()].copy_from_slice(tail);
    }
}

#[derive(Default)]
pub(super) struct Block<'a> {
    pub bytes: Bytes<'a>,
    count: usize,
    prefix_len: usize,
    heads_start: usize,
    offsets_start: usize,
    entries_start: usize,
}

/// One entry, with its value as a place in the block.
struct Entry<'b> {
    suffix_len: usize,
    tail_len: usize,
    /// The tail, then the value.
    rest: &'b [u8],
    end: usize,
}

impl Entry<'_> {
    #[inline(always)]
    fn tail(&self) -> &[u8] {
        &self.rest[..self.tail_len]
    }

    #[inline(always)]
    fn value(&self) -> Range<usize> {
        self.end - (self.rest.len() - self.tail_len)..self.end
    }
}

impl<'a> Block<'a> {
    #[inline(always)]
    pub fn parse(bytes: Bytes<'a>) -> Result<Self, Malformed> {
        let mut input = Decoder(&bytes);
        let count = usize::from(u16::from_le_bytes(input.array()?));
        let prefix_len = input.bytes()?.len();
        let heads_start = bytes.len() - input.0.len();
        let offsets_start = heads_start + count * HEAD_BYTES;
        let entries_start = offsets_start + count * 2;
        if count == 0 || bytes.len() < entries_start {
            return Err(Malformed);
        }
        Ok(Self { bytes, count, prefix_len, heads_start, offsets_start, entries_start })
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.count
    }

    #[inline]
    fn prefix(&self) -> &[u8] {
        &self.bytes[self.heads_start - self.prefix_len..self.heads_start]
    }

    #[inline]
    fn heads(&self) -> &[[u8; HEAD_BYTES]] {
        self.bytes[self.heads_start..self.offsets_start].as_chunks().0
    }

    #[inline(always)]
    fn array_at<const N: usize>(&self, at: usize) -> Result<[u8; N], Malformed> {
        self.bytes.get(at..).and_then(<[u8]>::first_chunk).copied().ok_or(Malformed)
    }

    /// `index` must be below [`len`](Self::len).
    #[inline(always)]
    fn entry(&self, index: usize) -> Result<Entry<'_>, Malformed> {
        // An entry has two bytes at least, so this stays inside the block even for the last one.
        let offsets = u32::from_le_bytes(self.array_at(self.offsets_start + 2 * index)?) as usize;
        let start = self.entries_start + (offsets & 0xffff);
        let is_last = index + 1 == self.count;
        let end = if is_last { self.bytes.len() } else { self.entries_start + (offsets >> 16) };
        let mut input = Decoder(self.bytes.get(start..end).ok_or(Malformed)?);
        let suffix_len: usize = input.number()?;
        let tail_len = suffix_len.saturating_sub(HEAD_BYTES);
        let entry = Entry { suffix_len, tail_len, rest: input.0, end };
        if tail_len <= entry.rest.len() { Ok(entry) } else { Err(Malformed) }
    }

    #[inline(always)]
    pub fn value(&self, index: usize) -> Result<Range<usize>, Malformed> {
        Ok(self.entry(index)?.value())
    }

    /// Call before the first [`read`](Self::read) in this block.
    pub fn begin_key(&self, key: &mut KeyBuffer) {
        let least = self.prefix_len + HEAD_BYTES + SHORT_TAIL_BYTES;
        key.padded.resize(key.padded.len().max(least), 0);
        key.padded[..self.prefix_len].copy_from_slice(self.prefix());
    }

    /// Completes `key`, and returns the place of the value.
    #[inline(always)]
    pub fn read(&self, index: usize, key: &mut KeyBuffer) -> Result<Range<usize>, Malformed> {
        let entry = self.entry(index)?;
        let head: [u8; HEAD_BYTES] = self.array_at(self.heads_start + index * HEAD_BYTES)?;
        key.len = self.prefix_len + entry.suffix_len;
        let room = key.padded.get_mut(self.prefix_len..).and_then(<[u8]>::first_chunk_mut);
        let room: &mut [u8; HEAD_BYTES + SHORT_TAIL_BYTES] = room.ok_or(Malformed)?;
        room[..HEAD_BYTES].copy_from_slice(&head);
        match entry.rest.first_chunk::<SHORT_TAIL_BYTES>() {
            Some(padded) if entry.tail_len <= SHORT_TAIL_BYTES => {
                room[HEAD_BYTES..].copy_from_slice(padded)
            }
            _ => key.set_tail(self.prefix_len + HEAD_BYTES, entry.tail()),
        }
        Ok(entry.value())
    }

    /// The position of the first key that is not below `key`, and whether it is equal.
    #[inline]
    pub fn search(&self, key: &[u8]) -> Result<(usize, bool), Malformed> {
        let prefix = self.prefix();
        let (start, suffix) = key.split_at(prefix.len().min(key.len()));
        match compare(start, prefix) {
            Ordering::Less => return Ok((0, false)),
            Ordering::Equal => {}
            Ordering::Greater => return Ok((self.count, false)),
        }
        let ((head, tail), heads) = (split_head(suffix), self.heads());
        let below =
            |other: &[u8; HEAD_BYTES]| u32::from_be_bytes(*other) < u32::from_be_bytes(head);
        let mut low = heads.partition_point(below);
        let mut high = match heads.get(low..low + 2) {
            Some([_, next]) if *next != head => low + usize::from(heads[low] == head),
            _ => low + heads[low..].partition_point(|other| *other == head),
        };
        while low < high {
            let middle = low.midpoint(high);
            let entry = self.entry(middle)?;
            match compare(entry.tail(), tail).then(entry.suffix_len.cmp(&suffix.len())) {
                Ordering::Less => low = middle + 1,
                Ordering::Equal => return Ok((middle, true)),
                Ordering::Greater => high = middle,
            }
        }
        Ok((low, false))
    }
}
