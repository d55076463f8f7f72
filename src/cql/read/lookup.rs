//! Finds a query's rows through its indexes, in the table's order, as Cassandra does.
//!
//! Nothing tells beforehand which condition lets the fewest rows through. So the query begins with one whose
//! entries are in the table's order, or else with a scan. The entries of the others are read at the same pace, and
//! the first to end is sorted and takes over.
//!
//! Where many rows match, a scan is far quicker than a get of each. So a short scan is tried ever more seldom, and it
//! goes on in ever longer turns for as long as it passes enough entries.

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

/// These three are in rows of a slice: what it costs to scan a row by itself, to read an entry, and to get a row.
const ROW_COST: usize = 16;
const ENTRY_COST: usize = 64;
const GET_COST: usize = 256;
/// The first turns of each way cost as much as so many gets.
const FIRST_GETS: usize = 64;
const FIRST_SCAN: usize = 8;

/// The keys of the index that is being followed.
#[derive(Default)]
struct Leader {
    /// They come before the entries.
    keys: VecDeque<EncodedKey>,
    entries: Option<Entries>,
}

impl Leader {
    fn next(&mut self) -> Result<Option<EncodedKey>> {
        match (self.keys.pop_front(), &mut self.entries) {
            (None, Some(entries)) => entries.next(),
            (key, _) => Ok(key),
        }
    }

    /// Leaves out the keys before `start`, and returns whether they were at least so many.
    fn skip_to(&mut self, start: RowKey<'_>, least: usize) -> Result<bool> {
        for _ in 0..least {
            match self.next()? {
                Some(key) if key.bytes() < start.bytes => {}
                other => {
                    other.into_iter().for_each(|key| self.keys.push_front(key));
                    return Ok(false);
                }
            }
        }
        self.keys.drain(..self.keys.partition_point(|key| key.bytes() < start.bytes));
        self.entries.as_mut().map_or(Ok(()), |entries| entries.seek(start)).map(|()| true)
    }
}

#[derive(Clone, Copy)]
enum Turn {
    Gets {
        left: usize,
    },
    /// It is as long as so many gets would take.
    Scan {
        gets: usize,
        spent: usize,
    },
}

pub(in crate::cql) struct Lookup {
    leader: Option<Leader>,
    /// The other indexes, each with its keys so far.
    rivals: Vec<(Entries, Vec<EncodedKey>)>,
    /// All keys of a rival that is yet to take over.
    winner: Option<Vec<EncodedKey>>,
    turn: Turn,
    /// The length of the last turn of gets.
    gets: usize,
    /// What a scan would read.
    partitions: KeyRange,
    /// Of the entries that have been let go.
    stats: ReadStats,
    has_statics: bool,
    /// The static key of the partition at hand.
    partition: EncodedKey,
    /// Whether a key span has taken in all of that partition.
    is_partition_read: bool,
    /// The first scan, or a row that comes after the static row of its partition.
    waiting: Option<KeySpan>,
}

impl Lookup {
    /// Rows before `last` may be given all the same.
    pub(super) fn start(
        mut indexes: Vec<Entries>,
        partitions: KeyRange,
        last: Option<&EncodedKey>,
        has_statics: bool,
    ) -> Result<Self> {
        let first = indexes.iter().position(Entries::are_in_order).map(|at| indexes.remove(at));
        let mut lookup = Self {
            waiting: first.is_none().then(|| KeySpan::Range(partitions.clone())),
            turn: match first {
                Some(_) => Turn::Gets { left: FIRST_GETS },
                None => Turn::Scan { gets: usize::MAX, spent: 0 },
            },
            leader: first.map(|entries| Leader { entries: Some(entries), ..Leader::default() }),
            rivals: indexes.into_iter().map(|entries| (entries, Vec::new())).collect(),
            winner: None,
            gets: FIRST_GETS,
            partitions,
            stats: ReadStats::default(),
            has_statics,
            partition: EncodedKey::default(),
            is_partition_read: false,
        };
        lookup.keep_pace(HEAD_START)?;
        if lookup.winner.is_some() {
            lookup.hand_over(last.map_or(&[], |last| last.as_row_key().partition()));
        }
        Ok(lookup)
    }

    /// Reads so many more entries of each rival.
    fn keep_pace(&mut self, entries: usize) -> Result<()> {
        for _ in 0..entries {
            if self.rivals.is_empty() {
                break;
            }
            for (entries, keys) in &mut self.rivals {
                match entries.next()? {
                    Some(key) => keys.push(key),
                    None => self.winner = Some(std::mem::take(keys)),
                }
            }
            if self.winner.is_some() || self.rivals[0].1.len() > MAX_SORTED_KEYS {
                self.rivals.drain(..).for_each(|(entries, _)| self.stats += entries.stats());
            }
        }
        Ok(())
    }

    fn charge_scan(&mut self, cost: usize) {
        if let Turn::Scan { spent, .. } = &mut self.turn {
            *spent = spent.saturating_add(cost);
        }
    }

    /// Is told the length of each slice that a scan takes.
    pub(super) fn note_slice(&mut self, rows: usize) -> Result<()> {
        self.charge_scan(rows);
        self.keep_pace(rows.div_ceil(ENTRY_COST))
    }

    /// An index takes over at a row that comes by itself, and must see where partitions with static rows begin.
    pub(super) fn allows_slices(&self) -> bool {
        !self.has_statics && self.winner.is_none() && self.ended_scan().is_none()
    }

    /// The length of a scan's turn that is over.
    fn ended_scan(&self) -> Option<usize> {
        match self.turn {
            Turn::Scan { gets, spent } if spent / GET_COST >= gets => Some(gets),
            _ => None,
        }
    }

    /// Whether the way may change at this key. An entry of a static row stands for all of its partition, so none
    /// may be split. Gives the start of what is left.
    fn cut_at<'k>(&self, key: RowKey<'k>) -> Option<RowKey<'k>> {
        let partition = RowKey { bytes: key.partition(), ..key };
        match self.has_statics {
            true => Some(partition)
                .filter(|_| self.partition.as_row_key().partition() != key.partition()),
            false => Some(key),
        }
    }

    /// Is shown each row that a scan has found. Returns whether an index takes over from that row on.
    pub(super) fn takes_over_at(&mut self, key: RowKey<'_>) -> Result<bool> {
        self.charge_scan(ROW_COST);
        self.keep_pace(1)?;
        let Some(start) = self.cut_at(key) else { return Ok(false) };
        if self.winner.is_some() {
            self.hand_over(start.bytes);
            return Ok(true);
        }
        if let Some((gets, leader)) = self.ended_scan().zip(self.leader.as_mut()) {
            // To count all that it has passed would cost much of what it has saved.
            if !leader.skip_to(start, gets / 2)? {
                self.gets *= 2;
                self.turn = Turn::Gets { left: self.gets };
                return Ok(true);
            }
            self.turn = Turn::Scan { gets: 2 * gets, spent: 0 };
        }
        if self.has_statics {
            self.partition = EncodedKey::of(key).to_static();
        }
        Ok(false)
    }

    fn hand_over(&mut self, start: &[u8]) {
        let (mut keys, partitions) = (self.winner.take().unwrap_or_default(), &self.partitions);
        keys.retain(|key| {
            key.bytes() >= start && partitions.contains(key.as_row_key().partition())
        });
        keys.sort_unstable_by(|one, other| one.bytes().cmp(other.bytes()));
        let earlier = self.leader.replace(Leader { keys: keys.into(), entries: None });
        earlier.and_then(|leader| leader.entries).inspect(|entries| self.stats += entries.stats());
        self.gets *= 2;
        (self.turn, self.waiting) = (Turn::Gets { left: self.gets }, None);
    }

    /// `None` also once a scan has reached the end.
    fn next_key(&mut self) -> Result<Option<EncodedKey>> {
        let (Turn::Gets { left }, Some(leader)) = (&mut self.turn, &mut self.leader) else {
            return Ok(None);
        };
        *left = left.saturating_sub(1);
        let Some(key) = leader.next()? else { return Ok(None) };
        self.keep_pace(1)?;
        match self.cut_at(key.as_row_key()).filter(|_| self.winner.is_some()) {
            Some(start) => self.hand_over(start.bytes),
            None => return Ok(Some(key)),
        }
        self.next_key()
    }

    pub(super) fn next(&mut self) -> Result<Option<KeySpan>> {
        if let Some(span) = self.waiting.take() {
            return Ok(Some(span));
        }
        while let Some(key) = self.next_key()? {
            let (statics, is_static) = (key.to_static(), key.as_row_key().is_static());
            // A scan may also go on from the rows of a partition that have been got.
            let within = Some(key.as_row_key()).filter(|_| !self.is_partition_read);
            if let Turn::Gets { left: 0 } = self.turn
                && let Some(start) = self.cut_at(key.as_row_key()).or(within)
            {
                let mut rest = self.partitions.clone();
                rest.narrow(start.bytes.to_vec(), None);
                (self.turn, self.partition) = (Turn::Scan { gets: FIRST_SCAN, spent: 0 }, statics);
                return Ok(Some(KeySpan::Range(rest)));
            }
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
        let leader = self.leader.iter().flat_map(|leader| &leader.entries);
        let rivals = self.rivals.iter().map(|(entries, _)| entries);
        leader.chain(rivals).for_each(|entries| stats += entries.stats());
        stats
    }
}
