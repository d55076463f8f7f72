//! A memtable's range tombstones, as an immutable value that a reader can keep while more are added.
//!
//! They lie in a few sorted layers, each at most half the size of the one before. Adding a range tombstone
//! merges the small layers, so its cost is logarithmic on average, and overlaps melt away.

use std::sync::Arc;

use crate::row::{Fragmenter, RangeTombstone};
use crate::time::Stamp;

#[derive(Clone, Default)]
pub(crate) struct RangeTombstones(Option<Arc<[Arc<[RangeTombstone]>]>>);

impl RangeTombstones {
    pub(super) fn add(&mut self, tombstone: RangeTombstone) {
        let mut layers = self.0.as_deref().unwrap_or_default().to_vec();
        let mut newest: Arc<[RangeTombstone]> = Arc::new([tombstone]);
        while let Some(older) = layers.pop_if(|older| older.len() < 2 * newest.len()) {
            let mut merged = Fragmenter::new([&*older, &*newest], &[]);
            // Range tombstones in memory cannot fail to be read.
            newest = std::iter::from_fn(|| merged.next().ok().flatten()).collect();
        }
        layers.push(newest);
        self.0 = Some(layers.into());
    }

    #[inline]
    pub fn layers(&self) -> impl Iterator<Item = &[RangeTombstone]> {
        self.0.as_deref().unwrap_or_default().iter().map(|layer| &**layer)
    }

    #[inline]
    pub(super) fn deleted_through(&self, key: &[u8]) -> Stamp {
        let nearest =
            self.layers().filter_map(|all| all.get(all.partition_point(|own| *own.end <= *key)));
        let covering = nearest.filter(|tombstone| tombstone.covers(key));
        covering.map(|tombstone| tombstone.deletion.stamp).max().unwrap_or(Stamp::MIN)
    }
}
