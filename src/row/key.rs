//! Keys as the engine sees them: a partition part and a clustering part, compared as plain bytes.
//!
//! Two rules, which the table layer's encoding keeps, let one `memcmp` order them:
//! no partition of a table is a prefix of another, and no clustering part begins with 0xff.

use std::cmp::Ordering;

use xxhash_rust::xxh3::xxh3_64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct RowKey<'a> {
    pub bytes: &'a [u8],
    /// Where the clustering part begins. At most `bytes.len()`.
    pub partition_len: usize,
}

impl<'a> RowKey<'a> {
    /// The clustering part of a static row.
    pub const STATIC: u8 = 0x00;

    #[inline]
    pub fn partition(self) -> &'a [u8] {
        &self.bytes[..self.partition_len]
    }

    #[inline]
    pub fn clustering(self) -> &'a [u8] {
        &self.bytes[self.partition_len..]
    }

    /// Whether this is the row that its whole partition shares, and no row of a user's.
    #[inline]
    pub fn is_static(self) -> bool {
        self.clustering() == [Self::STATIC]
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
    pub partition_len: Option<usize>,
}

impl KeyRange {
    #[inline]
    pub fn partition(&self) -> Option<&[u8]> {
        self.partition_len.map(|len| &self.start[..len])
    }

    #[inline]
    pub fn ends_after(&self, key: &[u8]) -> bool {
        self.end.as_deref().is_none_or(|end| compare(key, end).is_lt())
    }

    #[cfg(feature = "cql")]
    #[inline]
    pub fn contains(&self, key: &[u8]) -> bool {
        *self.start <= *key && self.ends_after(key)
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

/// The first eight bytes. Keys whose heads differ compare as those do.
#[inline(always)]
pub(crate) fn abbreviate(key: &[u8]) -> u64 {
    let padded = || std::array::from_fn(|index| key.get(index).copied().unwrap_or(0));
    u64::from_be_bytes(key.first_chunk().copied().unwrap_or_else(padded))
}

#[inline]
pub(crate) fn common_prefix_len(a: &[u8], b: &[u8]) -> usize {
    let mut len = 0;
    for (a, b) in a.as_chunks().0.iter().zip(b.as_chunks().0) {
        match u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b) {
            0 => len += 8,
            difference => return len + difference.trailing_zeros() as usize / 8,
        }
    }
    len + a[len..].iter().zip(&b[len..]).take_while(|(a, b)| a == b).count()
}

/// As `a.cmp(b)`, but without a call to `memcmp`. Keys are short, and the vectorised `memcmp` takes
/// a hundred nanoseconds over the dangling pointer of an empty `Vec`.
#[inline(always)]
pub(crate) fn compare(a: &[u8], b: &[u8]) -> Ordering {
    let (len, by_length) = (a.len().min(b.len()), a.len().cmp(&b.len()));
    let (mut a, mut b) = (&a[..len], &b[..len]);
    let (Some(last_a), Some(last_b)) = (a.last_chunk(), b.last_chunk()) else {
        let (mut x, mut y) = (0u64, 0u64);
        for at in 0..len {
            (x, y) = (x << 8 | u64::from(a[at]), y << 8 | u64::from(b[at]));
        }
        return x.cmp(&y).then(by_length);
    };
    while let (Some((x, rest_a)), Some((y, rest_b))) =
        (a.split_first_chunk(), b.split_first_chunk())
    {
        if x != y {
            return u64::from_be_bytes(*x).cmp(&u64::from_be_bytes(*y));
        }
        (a, b) = (rest_a, rest_b);
    }
    // The last word overlaps those before it, which were equal.
    u64::from_be_bytes(*last_a).cmp(&u64::from_be_bytes(*last_b)).then(by_length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_compare_and_share_prefixes_as_their_bytes_do() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let shared: Vec<u8> = (0..random.usize(..20)).map(|_| random.u8(..)).collect();
            let mut key = || {
                let rest = (0..random.usize(..12)).map(|_| [0, 1, 0xff][random.usize(..3)]);
                shared.iter().copied().chain(rest).collect::<Vec<_>>()
            };
            let (a, b) = (key(), key());
            assert_eq!(compare(&a, &b), a.cmp(&b), "{a:?} {b:?}");
            let same = a.iter().zip(&b).take_while(|(a, b)| a == b).count();
            assert_eq!(common_prefix_len(&a, &b), same, "{a:?} {b:?}");
        }
    }
}
