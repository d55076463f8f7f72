//! Finds a query's rows through its indexes, in the table's order, as Cassandra does.
//!
//! Nothing tells beforehand which condition lets the fewest rows through. So the query begins with one whose
//! entries are in the table's order, or else with a scan. The entries of the others are read at the same pace, and
//! the first to end is sorted and takes over. That costs at most a few times what the best way would have.

use std::collections::VecDeque;

use super::entries::Entries;
use super::scanner::KeySpan;
use crate::error::Result;
use crate::row::{KeyRange, RowKey};
use crate::schema::keys::EncodedKey;
use crate::stats::ReadStats;

/// An index that has more entries for a query than this does not take over.
const MAX_SORTED_KEYS: usize = 100_000;
/// So many entries cost about what the start of a scan does.
const HEAD_START: usize = 32;

pub(in crate::cql) struct Lookup {
    /// Without it and without sorted keys, the table is being scanned.
    leader: Option<Entries>,
    /// The other indexes, each with its keys so far.
    rivals: Vec<(Entries, Vec<EncodedKey>)>,
    /// All keys of a rival that is yet to take over.
    winner: Option<Vec<EncodedKey>>,
    /// Those of the rival that has.
    sorted: VecDeque<EncodedKey>,
    /// Of the entries that have been let go.
    stats: ReadStats,
    has_statics: bool,
    /// The static key of the partition at hand.
    partition: EncodedKey,
    /// Whether a key span has taken in all of that partition.
    is_partition_read: bool,
    /// The scan, or a row that comes after the static row of its partition.
    waiting: Option<KeySpan>,
}

impl Lookup {
    /// `partitions` is what a scan would read. Rows before `last` may be given all the same.
    pub(super) fn start(
        mut indexes: Vec<Entries>,
        partitions: KeyRange,
        last: Option<&EncodedKey>,
        has_statics: bool,
    ) -> Result<Self> {
        let leader = indexes.iter().position(|own| own.are_in_order).map(|at| indexes.remove(at));
        let mut lookup = Self {
            waiting: leader.is_none().then_some(KeySpan::Range(partitions)),
            leader,
            rivals: indexes.into_iter().map(|entries| (entries, Vec::new())).collect(),
            winner: None,
            sorted: VecDeque::new(),
            stats: ReadStats::default(),
            has_statics,
            partition: EncodedKey::default(),
            is_partition_read: false,
        };
        lookup.keep_pace(HEAD_START)?;
        if lookup.has_winner() {
            lookup.hand_over(last.map_or(&[], |last| last.as_row_key().partition()));
        }
        Ok(lookup)
    }

    /// Reads so many more entries of each rival.
    pub(super) fn keep_pace(&mut self, entries: usize) -> Result<()> {
        for _ in 0..entries {
            if self.rivals.is_empty() {
                break;
            }
            self.step()?;
        }
        Ok(())
    }

    fn step(&mut self) -> Result<()> {
        for (entries, keys) in &mut self.rivals {
            match entries.next()? {
                Some(key) => keys.push(key),
                None => self.winner = Some(std::mem::take(keys)),
            }
        }
        if self.has_winner() || self.rivals[0].1.len() > MAX_SORTED_KEYS {
            self.rivals.drain(..).for_each(|(entries, _)| self.stats += entries.stats());
        }
        Ok(())
    }

    pub(super) fn has_winner(&self) -> bool {
        self.winner.is_some()
    }

    /// Is shown each row that the scan or the leader has found. Returns whether a rival takes over from that row on.
    pub(super) fn takes_over_at(&mut self, key: RowKey<'_>) -> Result<bool> {
        self.keep_pace(1)?;
        // An entry of a static row stands for all of its partition, so none may be split.
        let is_within =
            self.has_statics && self.partition.as_row_key().partition() == key.partition();
        if self.has_winner() && !is_within {
            self.hand_over(if self.has_statics { key.partition() } else { key.bytes });
            return Ok(true);
        }
        if self.leader.is_none() && !self.rivals.is_empty() && self.has_statics && !is_within {
            self.partition = EncodedKey::of(key).to_static();
        }
        Ok(false)
    }

    fn hand_over(&mut self, start: &[u8]) {
        let mut keys = self.winner.take().unwrap_or_default();
        keys.retain(|key| key.bytes() >= start);
        keys.sort_unstable_by(|one, other| one.bytes().cmp(other.bytes()));
        self.leader.take().inspect(|leader| self.stats += leader.stats());
        (self.sorted, self.waiting) = (keys.into(), None);
    }

    fn next_key(&mut self) -> Result<Option<EncodedKey>> {
        let key = self.leader.as_mut().map(Entries::next).transpose()?.flatten();
        Ok(match key {
            Some(key) if !self.takes_over_at(key.as_row_key())? => Some(key),
            _ => self.sorted.pop_front(),
        })
    }

    pub(super) fn next(&mut self) -> Result<Option<KeySpan>> {
        if let Some(span) = self.waiting.take() {
            return Ok(Some(span));
        }
        while let Some(key) = self.next_key()? {
            let (statics, is_static) = (key.to_static(), key.as_row_key().is_static());
            if self.partition.bytes() == statics.bytes() {
                if self.is_partition_read {
                    continue;
                }
                return Ok(Some(KeySpan::Row(key)));
            }
            (self.partition, self.is_partition_read) = (statics.clone(), is_static);
            return Ok(Some(if is_static {
                // What the static row has, every row of the partition has.
                KeySpan::Range(key.whole_partition())
            } else if self.has_statics {
                self.waiting = Some(KeySpan::Row(key));
                KeySpan::Row(statics)
            } else {
                KeySpan::Row(key)
            }));
        }
        Ok(None)
    }

    pub(super) fn stats(&self) -> ReadStats {
        let mut stats = self.stats;
        let rivals = self.rivals.iter().map(|(entries, _)| entries);
        self.leader.iter().chain(rivals).for_each(|entries| stats += entries.stats());
        stats
    }
}
