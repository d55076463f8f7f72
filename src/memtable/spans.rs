//! A memtable's spans, as an immutable value that a reader can keep while more are added.
//!
//! They lie in a few sorted layers, each at most half the size of the one before. Adding a span
//! merges the small layers, so its cost is logarithmic on average, and overlaps melt away.

use std::sync::Arc;

use crate::row::{Coalesced, Span};
use crate::time::Stamp;

#[derive(Clone, Default)]
pub(crate) struct Spans(Option<Arc<[Arc<[Span]>]>>);

impl Spans {
    pub(super) fn add(&mut self, span: Span) {
        let mut layers = self.0.as_deref().unwrap_or_default().to_vec();
        let mut newest: Arc<[Span]> = Arc::new([span]);
        while let Some(older) = layers.pop_if(|older| older.len() < 2 * newest.len()) {
            let mut merged = Coalesced::new([&*older, &*newest]);
            // Spans in memory cannot fail to be read.
            newest = std::iter::from_fn(|| merged.next().ok().flatten()).collect();
        }
        layers.push(newest);
        self.0 = Some(layers.into());
    }

    #[inline]
    pub fn layers(&self) -> impl Iterator<Item = &[Span]> {
        self.0.as_deref().unwrap_or_default().iter().map(|layer| &**layer)
    }

    #[inline]
    pub(super) fn hidden_up_to(&self, key: &[u8]) -> Stamp {
        let covering = self.layers().filter_map(|layer| {
            layer
                .get(layer.partition_point(|span| *span.end <= *key))
                .filter(|span| span.covers(key))
        });
        covering.map(|span| span.deletion.stamp).max().unwrap_or(Stamp::MIN)
    }
}
