//! Finds the index block for a key, without following a pointer to each key on the way.

use std::cmp::Ordering;

use super::file::Pinned;
use super::footer::Section;
use crate::row::{abbreviate, common_prefix_len, compare};

/// For each index block of a section, eight bytes of its first key: those after the prefix that all
/// of them share.
pub(super) struct FencePointers {
    pub section: Section,
    /// One for each of its blocks.
    pub pinned: Box<[Pinned]>,
    prefix: Box<[u8]>,
    heads: Box<[u64]>,
}

impl FencePointers {
    pub fn new(section: Section) -> Self {
        let keys = section.iter().map(|(key, _)| &key[..]);
        let prefix = keys.clone().reduce(|prefix, key| &prefix[..common_prefix_len(prefix, key)]);
        let prefix: Box<[u8]> = prefix.unwrap_or_default().into();
        let pinned = section.iter().map(|_| Pinned::new()).collect();
        Self {
            pinned,
            heads: keys.map(|key| abbreviate(&key[prefix.len()..])).collect(),
            prefix,
            section,
        }
    }

    /// The index block under which `key` would lie.
    #[inline]
    pub fn index_block_for(&self, key: &[u8]) -> usize {
        let (start, suffix) = key.split_at(self.prefix.len().min(key.len()));
        let not_above = match compare(start, &self.prefix) {
            Ordering::Less => 0,
            Ordering::Greater => self.heads.len(),
            Ordering::Equal => {
                let head = abbreviate(suffix);
                let end = self.heads.partition_point(|&other| other <= head);
                let heads = &self.heads[..end];
                let is_tied = heads.last() == Some(&head);
                let tied = if is_tied { heads.partition_point(|&other| other < head) } else { end };
                tied + self.section[tied..end].partition_point(|(own, _)| compare(own, key).is_le())
            }
        };
        not_above.saturating_sub(1)
    }
}

#[cfg(test)]
mod tests {
    use super::super::footer::BlockHandle;
    use super::*;

    #[test]
    fn they_agree_with_a_search_of_the_whole_keys() {
        let mut random = fastrand::Rng::with_seed(1);
        let handle = BlockHandle { offset: 0, stored: 0, decompressed: 0, ordinal: 0 };
        for count in 0..300 {
            let shared = vec![1; random.usize(..4)];
            let mut key = |shared: &[u8]| {
                let rest = (0..random.usize(..14)).map(|_| u8::from(random.u8(..6) == 0));
                shared.iter().copied().chain(rest).collect::<Vec<_>>()
            };
            let firsts: std::collections::BTreeSet<_> =
                (0..count % 40).map(|_| key(&shared)).collect();
            let section: Section = firsts.into_iter().map(|first| (first, handle)).collect();
            let fences = FencePointers::new(section.clone());
            for probe in (0..60).map(|turn| key(&shared[..shared.len().min(turn)])).chain([vec![2]])
            {
                let expected =
                    section.partition_point(|(first, _)| *first <= probe).saturating_sub(1);
                assert_eq!(fences.index_block_for(&probe), expected, "{probe:?}");
            }
        }
    }
}
