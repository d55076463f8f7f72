//! Range and partition deletes. Each is one range tombstone over the keys that it deletes, inside one partition.

use std::sync::Arc;

use super::{Deletion, Direction};
use crate::error::Result;
use crate::time::Stamp;

/// Deletes the keys from `start` up to, but without, `end`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct RangeTombstone {
    pub start: Arc<[u8]>,
    pub end: Arc<[u8]>,
    /// The length of the partition, with which both keys begin.
    pub partition_len: usize,
    pub deletion: Deletion,
}

impl RangeTombstone {
    pub fn partition(&self) -> &[u8] {
        &self.start[..self.partition_len]
    }

    pub fn plain_bytes(&self) -> usize {
        self.start.len() + self.end.len() + size_of_val(&self.deletion)
    }

    pub fn covers(&self, key: &[u8]) -> bool {
        *self.start <= *key && *key < *self.end
    }

    /// Whether a cursor that has reached `key` is done with this range tombstone.
    pub fn is_behind(&self, key: &[u8], direction: Direction) -> bool {
        match direction {
            Direction::Forward => *self.end <= *key,
            Direction::Backward => *key < *self.start,
        }
    }
}

/// Range tombstones that are in order and do not overlap.
pub(crate) trait TombstoneSource {
    /// The range tombstone that covers `key`, or else the next one in `direction`.
    fn nearest(&mut self, key: &[u8], direction: Direction) -> Result<Option<RangeTombstone>>;
}

impl TombstoneSource for &[RangeTombstone] {
    fn nearest(&mut self, key: &[u8], direction: Direction) -> Result<Option<RangeTombstone>> {
        let position = match direction {
            Direction::Forward => Some(self.partition_point(|own| *own.end <= *key)),
            Direction::Backward => self.partition_point(|own| *own.start <= *key).checked_sub(1),
        };
        Ok(position.and_then(|position| self.get(position)).cloned())
    }
}

/// Moves one way through the keys, and knows the newest range tombstone over each. Sources may overlap.
pub(crate) struct RangeTombstoneCursor<S> {
    direction: Direction,
    /// Each source that has range tombstones left, with its nearest once it has been asked.
    sources: Vec<(S, Option<RangeTombstone>)>,
    /// The newest deletion over the current key, and the length of its partition.
    cover: Option<(Deletion, usize)>,
    /// Where a range tombstone next begins or ends. `cover` holds until there.
    edge: Option<Arc<[u8]>>,
}

impl<S: TombstoneSource> RangeTombstoneCursor<S> {
    pub fn new(sources: impl IntoIterator<Item = S>, direction: Direction) -> Self {
        let sources = sources.into_iter().map(|source| (source, None)).collect();
        Self { direction, sources, cover: None, edge: None }
    }

    /// The stamp up to which range tombstones hide the row at `key`. Keys must come in order.
    #[inline]
    pub fn deleted_through(&mut self, key: &[u8]) -> Result<Stamp> {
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
            if nearest.as_ref().is_none_or(|tombstone| tombstone.is_behind(key, direction)) {
                *nearest = source.nearest(key, direction)?;
            }
        }
        self.sources.retain(|(_, nearest)| nearest.is_some());
        let nearest = self.sources.iter().filter_map(|(_, nearest)| nearest.as_ref());
        let covering = nearest.clone().filter(|tombstone| tombstone.covers(key));
        self.cover = covering.map(|tombstone| (tombstone.deletion, tombstone.partition_len)).max();
        let edges =
            nearest.map(|own| if own.covers(key) == forward { &own.end } else { &own.start });
        self.edge = if forward { edges.min() } else { edges.max() }.cloned();
        Ok(())
    }
}

/// The range tombstones of many sources as one sequence without overlaps: the newest over each stretch of keys.
pub(crate) struct Fragmenter<S> {
    cursor: RangeTombstoneCursor<S>,
    position: Arc<[u8]>,
}

impl<S: TombstoneSource> Fragmenter<S> {
    /// A range tombstone that begins before `start` is cut there.
    pub fn new(sources: impl IntoIterator<Item = S>, start: &[u8]) -> Self {
        let cursor = RangeTombstoneCursor::new(sources, Direction::Forward);
        Self { cursor, position: start.into() }
    }

    pub fn next(&mut self) -> Result<Option<RangeTombstone>> {
        let mut found: Option<RangeTombstone> = None;
        loop {
            self.cursor.move_to(&self.position)?;
            let Some(end) = self.cursor.edge.clone() else { return Ok(found) };
            match (&mut found, self.cursor.cover) {
                (Some(tombstone), Some((deletion, partition_len)))
                    if tombstone.deletion == deletion
                        && tombstone.partition() == &self.position[..partition_len] =>
                {
                    tombstone.end = end.clone();
                }
                (Some(_), _) => return Ok(found),
                (None, Some((deletion, partition_len))) => {
                    let start = self.position.clone();
                    found =
                        Some(RangeTombstone { start, end: end.clone(), partition_len, deletion });
                }
                (None, None) => {}
            }
            self.position = end;
        }
    }
}
