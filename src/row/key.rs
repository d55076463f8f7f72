//! Keys as the engine sees them: a partition part and a clustering part, compared as plain bytes.
//!
//! Two rules, which the table layer's encoding keeps, let one `memcmp` order them:
//! no partition of a table is a prefix of another, and no clustering part begins with 0xff.

use xxhash_rust::xxh3::xxh3_64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct RowKey<'a> {
    pub bytes: &'a [u8],
    /// Where the clustering part begins. At most `bytes.len()`.
    pub split: usize,
}

impl<'a> RowKey<'a> {
    #[inline]
    pub fn partition(self) -> &'a [u8] {
        &self.bytes[..self.split]
    }

    #[inline]
    pub fn clustering(self) -> &'a [u8] {
        &self.bytes[self.split..]
    }
}

/// The hash of a partition or a whole key. Filters store it, so it is part of the file format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct KeyHash(pub u64);

impl KeyHash {
    #[inline]
    pub fn of(bytes: &[u8]) -> Self {
        Self(xxh3_64(bytes))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Forward,
    Backward,
}

/// The keys from `start` up to, but without, `end`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct KeyRange {
    pub start: Vec<u8>,
    pub end: Option<Vec<u8>>,
    /// The length of the partition, if `start` and `end` lie in the same one.
    pub split: Option<usize>,
}

impl KeyRange {
    #[inline]
    pub fn partition(&self) -> Option<&[u8]> {
        self.split.map(|split| &self.start[..split])
    }

    #[inline]
    pub fn ends_after(&self, key: &[u8]) -> bool {
        self.end.as_deref().is_none_or(|end| key < end)
    }

    pub fn is_empty(&self) -> bool {
        !self.ends_after(&self.start)
    }

    /// Keeps only the keys that are also in `start..end`.
    pub fn narrow(&mut self, start: Vec<u8>, end: Option<Vec<u8>>) {
        if start > self.start {
            self.start = start;
        }
        if end.as_deref().is_some_and(|end| self.ends_after(end)) {
            self.end = end;
        }
    }
}

/// The lowest key above `key`.
pub(crate) fn just_after(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

pub(crate) fn common_prefix_len(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
