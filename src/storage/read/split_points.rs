//! Where to cut a table into ranges of whole partitions, by a sample of its stored rows.

use super::{ReadState, spread};
use crate::error::Result;
use crate::storage::sstable::{FileInfo, Purpose};

const SAMPLES_PER_RANGE: u64 = 32;
const MAX_SAMPLES: u64 = 1 << 18;

impl ReadState {
    /// The first partition of each range but the first, so that each holds about `range_bytes`.
    pub fn split_points(&self, range_bytes: u64) -> Result<Vec<Vec<u8>>> {
        let weight_of = |file: &FileInfo| {
            file.blob_refs.values().fold(file.plain_bytes, |sum, &apart| sum.saturating_add(apart))
        };
        let in_memory = self.version.memtables.iter().map(|memtable| memtable.bytes() as u64);
        let total = self.version.files().map(|file| weight_of(&file.info)).chain(in_memory);
        let total = total.fold(0, u64::saturating_add);
        let sample_bytes = (range_bytes / SAMPLES_PER_RANGE).max(total / MAX_SAMPLES).max(1);

        let mut samples = Vec::new();
        for file in self.version.files().filter(|file| file.info.rows > 0) {
            let bytes = weight_of(&file.info);
            let (count, mut rows) = (bytes.div_ceil(sample_bytes), file.rows(Purpose::Rewrite)?);
            for along in spread(count) {
                rows.seek_fraction(along)?;
                samples.push((rows.key().partition().to_vec(), bytes as f64 / count as f64));
            }
        }
        for memtable in &self.version.memtables {
            let bytes = memtable.bytes() as u64;
            let rows = memtable.sample(bytes.div_ceil(sample_bytes).max(1) as usize);
            let weight = bytes as f64 / rows.len() as f64;
            samples.extend(rows.iter().map(|(key, ..)| (key.partition().to_vec(), weight)));
        }
        samples.sort_unstable_by(|a, b| a.0.cmp(&b.0));

        // Equal shares, so that the last range is no sliver.
        let share = total as f64 / total.div_ceil(range_bytes.max(1)) as f64;
        let (mut split_points, mut passed, mut goal) = (Vec::new(), 0.0, share);
        for partition in samples.chunk_by(|a, b| a.0 == b.0) {
            let weight: f64 = partition.iter().map(|(_, weight)| weight).sum();
            if passed > 0.0 && passed + weight / 2.0 > goal {
                split_points.push(partition[0].0.clone());
                goal = ((passed + weight / 2.0) / share).ceil() * share;
            }
            passed += weight;
        }
        Ok(split_points)
    }
}
