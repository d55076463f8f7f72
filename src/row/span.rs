//! Range and partition deletes. Both are a span of keys inside one partition.

use std::sync::Arc;

use super::{Deletion, Direction};
use crate::error::Result;
use crate::time::Stamp;

/// Deletes the keys from `start` up to, but without, `end`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: Arc<[u8]>,
    pub end: Arc<[u8]>,
    /// The length of the partition, with which both keys begin.
    pub split: usize,
    pub deletion: Deletion,
}

impl Span {
    pub fn partition(&self) -> &[u8] {
        &self.start[..self.split]
    }

    pub fn covers(&self, key: &[u8]) -> bool {
        *self.start <= *key && *key < *self.end
    }

    /// Whether a sweep that has reached `key` is done with this span.
    pub fn is_behind(&self, key: &[u8], direction: Direction) -> bool {
        match direction {
            Direction::Forward => *self.end <= *key,
            Direction::Backward => *key < *self.start,
        }
    }
}

/// Spans that are in order and do not overlap.
pub(crate) trait SpanSource {
    /// The span that covers `key`, or else the next one in `direction`.
    fn nearest(&mut self, key: &[u8], direction: Direction) -> Result<Option<Span>>;
}

impl SpanSource for &[Span] {
    fn nearest(&mut self, key: &[u8], direction: Direction) -> Result<Option<Span>> {
        let position = match direction {
            Direction::Forward => Some(self.partition_point(|span| *span.end <= *key)),
            Direction::Backward => self.partition_point(|span| *span.start <= *key).checked_sub(1),
        };
        Ok(position.and_then(|position| self.get(position)).cloned())
    }
}

/// Moves one way through the keys, and knows the newest span over each. Sources may overlap.
pub(crate) struct Sweep<S> {
    direction: Direction,
    /// Each source that has spans left, with its nearest once it has been asked.
    sources: Vec<(S, Option<Span>)>,
    /// The newest deletion over the current key, and the length of its partition.
    cover: Option<(Deletion, usize)>,
    /// Where a span next begins or ends. `cover` holds until there.
    edge: Option<Arc<[u8]>>,
}

impl<S: SpanSource> Sweep<S> {
    pub fn new(sources: impl IntoIterator<Item = S>, direction: Direction) -> Self {
        let sources = sources.into_iter().map(|source| (source, None)).collect();
        Self { direction, sources, cover: None, edge: None }
    }

    /// The stamp up to which spans hide the row at `key`. Keys must come in order.
    #[inline]
    pub fn hidden_up_to(&mut self, key: &[u8]) -> Result<Stamp> {
        if self.sources.is_empty() {
            return Ok(Stamp::MIN);
        }
        self.move_to(key)?;
        Ok(self.cover.map_or(Stamp::MIN, |(deletion, _)| deletion.stamp))
    }

    /// How far the last answer holds.
    pub fn edge(&self) -> Option<&Arc<[u8]>> {
        self.edge.as_ref()
    }

    #[inline(never)]
    fn move_to(&mut self, key: &[u8]) -> Result<()> {
        let direction = self.direction;
        let forward = direction == Direction::Forward;
        if self.edge.as_deref().is_some_and(|edge| (key < edge) == forward) {
            return Ok(());
        }
        for (source, nearest) in &mut self.sources {
            if nearest.as_ref().is_none_or(|span| span.is_behind(key, direction)) {
                *nearest = source.nearest(key, direction)?;
            }
        }
        self.sources.retain(|(_, nearest)| nearest.is_some());
        let spans = self.sources.iter().filter_map(|(_, nearest)| nearest.as_ref());
        let covering = spans.clone().filter(|span| span.covers(key));
        self.cover = covering.map(|span| (span.deletion, span.split)).max();
        let edges =
            spans.map(|span| if span.covers(key) == forward { &span.end } else { &span.start });
        self.edge = if forward { edges.min() } else { edges.max() }.cloned();
        Ok(())
    }
}

/// The spans of many sources as one sequence without overlaps: the newest over each stretch of keys.
pub(crate) struct Coalesced<S> {
    sweep: Sweep<S>,
    position: Arc<[u8]>,
}

impl<S: SpanSource> Coalesced<S> {
    pub fn new(sources: impl IntoIterator<Item = S>) -> Self {
        Self { sweep: Sweep::new(sources, Direction::Forward), position: Arc::default() }
    }

    /// A span that begins before `key` is cut there.
    pub fn starting_at(self, key: &[u8]) -> Self {
        Self { position: key.into(), ..self }
    }

    pub fn next(&mut self) -> Result<Option<Span>> {
        let mut found: Option<Span> = None;
        loop {
            self.sweep.move_to(&self.position)?;
            let Some(end) = self.sweep.edge.clone() else { return Ok(found) };
            match (&mut found, self.sweep.cover) {
                (Some(span), Some((deletion, split)))
                    if span.deletion == deletion && span.partition() == &self.position[..split] =>
                {
                    span.end = end.clone();
                }
                (Some(_), _) => return Ok(found),
                (None, Some((deletion, split))) => {
                    found = Some(Span {
                        start: self.position.clone(),
                        end: end.clone(),
                        split,
                        deletion,
                    });
                }
                (None, None) => {}
            }
            self.position = end;
        }
    }
}
