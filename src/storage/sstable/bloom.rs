//! Bloom filters. One filter per file holds its partitions and their whole keys.

use std::hash::{Hash, Hasher};

use bloomfilter::Bloom;
use serde::{Deserialize, Serialize};

use super::footer::BlockHandle;
use crate::error::Malformed;
use crate::prefetch::LINE_BYTES;
use crate::row::KeyHash;

/// A filter is stored in shards of this size at most, so that the cache can hold any of them.
const SHARD_BYTES: usize = 16 << 10;
const SHARD_LINES: usize = SHARD_BYTES / LINE_BYTES;
/// Fixed, so that a file's bytes follow from its rows. Equal halves would triple the false positives.
const CLASSIC_SEED: [u8; 32] = *b"widerow: partitions, keys & bits";

/// The kind of bloom filter in a table's files, and its bits for each key. Ten bits let a read skip
/// about 99% of the files that lack its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Filter {
    /// No filter.
    None,
    /// A key's bits share one cache line. The default, with 10 bits.
    Blocked(u8),
    /// A key's bits lie anywhere: slightly fewer false positives, and slower to ask.
    Classic(u8),
}

impl Default for Filter {
    fn default() -> Self {
        Self::Blocked(10)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct FilterIndex {
    pub kind: Filter,
    /// The cache lines of a blocked filter, or the shards of a classic one.
    pub buckets: u32,
    pub shards: Vec<BlockHandle>,
}

/// Feeds a hash to `bloomfilter` as the same bytes on every machine.
pub(super) struct Portable(pub KeyHash);

impl Hash for Portable {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(&self.0.0.to_le_bytes());
    }
}

pub(super) type ClassicShard = Bloom<Portable>;

/// Stands for all keys of a partition that has many rows, written in order. Its runs then hold different
/// stretches of it, which their bounds mostly tell apart, and bits for each key would be a tenth of the file.
#[inline]
pub(super) fn wide(partition: KeyHash) -> KeyHash {
    KeyHash(partition.0.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29))
}

#[inline]
pub(super) fn bucket_of(hash: KeyHash, buckets: u32) -> usize {
    (((hash.0 >> 32) * u64::from(buckets)) >> 32) as usize
}

/// The shard of a blocked filter that holds a line, and the line's offset in it.
#[inline]
pub(super) fn locate_line(line: usize) -> (usize, usize) {
    (line / SHARD_LINES, line % SHARD_LINES * LINE_BYTES)
}

/// The bits of a line that stand for `hash`, each as a word's index and a place in that.
#[inline]
fn bits(hash: KeyHash, bits_per_key: u8) -> impl Iterator<Item = (usize, u32)> {
    let probes = (u32::from(bits_per_key) * 2 / 3).clamp(1, 12);
    let mut state = hash.0 as u32;
    (0..probes).map(move |_| {
        state = state.wrapping_mul(0x9e37_79b9);
        ((state >> 29) as usize, state >> 23 & 63)
    })
}

#[inline(always)]
pub(super) fn line_contains(line: &[u8; LINE_BYTES], hash: KeyHash, bits_per_key: u8) -> bool {
    let word = |index: usize| u64::from_le_bytes(line.as_chunks().0[index]);
    bits(hash, bits_per_key).fold(1, |all, (index, place)| all & word(index) >> place) != 0
}

pub(super) fn parse_classic(bytes: &[u8]) -> Result<ClassicShard, Malformed> {
    let shard = Bloom::from_slice(bytes).map_err(|_| Malformed)?;
    let usable = shard.len() >= 8 && shard.number_of_hash_functions() <= 256;
    usable.then_some(shard).ok_or(Malformed)
}

/// Returns the number of buckets, and the shards.
pub(super) fn build(kind: Filter, hashes: &[KeyHash]) -> Result<(u32, Vec<Vec<u8>>), Malformed> {
    let size =
        |bits_per_key: u8| (hashes.len() * usize::from(bits_per_key)).div_ceil(8).max(LINE_BYTES);
    match kind {
        Filter::None => Ok((0, Vec::new())),
        Filter::Blocked(bits_per_key) => {
            let mut lines = vec![[0_u64; LINE_BYTES / 8]; size(bits_per_key).div_ceil(LINE_BYTES)];
            let count = lines.len() as u32;
            for &hash in hashes {
                let line = &mut lines[bucket_of(hash, count)];
                bits(hash, bits_per_key).for_each(|(index, place)| line[index] |= 1 << place);
            }
            let bytes: Vec<_> =
                lines.as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect();
            Ok((count, bytes.chunks(SHARD_BYTES).map(Vec::from).collect()))
        }
        Filter::Classic(bits_per_key) => {
            let count = size(bits_per_key).div_ceil(SHARD_BYTES);
            // Sized as if the smallest filter were full, which keeps the number of probes sane.
            let shard_bytes = size(bits_per_key).div_ceil(count);
            let keys = (shard_bytes * 8 / usize::from(bits_per_key.max(1))).max(1);
            let empty = |_| ClassicShard::new_with_seed(shard_bytes, keys, &CLASSIC_SEED).ok();
            let mut shards: Vec<_> =
                (0..count).map(empty).collect::<Option<_>>().ok_or(Malformed)?;
            for &hash in hashes {
                shards[bucket_of(hash, count as u32)].set(&Portable(hash));
            }
            Ok((count as u32, shards.into_iter().map(Bloom::into_bytes).collect()))
        }
    }
}
