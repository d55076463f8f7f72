//! Merges memtables and runs into one sequence with one version of each row. Scans, flushes and
//! compactions all read through it.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::SortedRun;
use super::run::RunCursor;
use crate::error::{Malformed, Result};
use crate::memtable::{Mark, Memtable, MemtableCursor};
use crate::row::{
    Direction, KeyHash, KeyRange, MergedRow, RowKey, Ticket, compare, head_of, sole_survivor,
};
use crate::sstable::{Bytes, Purpose, SectionCursor, SsTable};
use crate::stats::ReadStats;
use crate::time::Stamp;

const SOURCES_AHEAD: usize = 4;
/// Taking the lead costs a few steps' time, which would not pay where the sources take turns.
const WINS_BEFORE_LEAD: u32 = 12;
/// Within a partition they seldom do.
const WINS_BEFORE_LEAD_IN_PARTITION: u32 = 1;

enum Source<'a> {
    /// With the highest stamp of its rows.
    Memtable(MemtableCursor<'a>, Stamp),
    Run(RunCursor<'a>),
}

impl<'a> Source<'a> {
    #[inline(always)]
    fn key(&self) -> RowKey<'_> {
        match self {
            Self::Memtable(cursor, _) => cursor.key(),
            Self::Run(cursor) => cursor.key(),
        }
    }

    #[inline(always)]
    fn row(&self) -> &[u8] {
        match self {
            Self::Memtable(cursor, _) => cursor.row(),
            Self::Run(cursor) => cursor.row(),
        }
    }

    fn file(&self) -> Option<&'a SsTable> {
        match self {
            Self::Memtable(..) => None,
            Self::Run(cursor) => cursor.file,
        }
    }

    #[inline]
    fn is_pending(&self) -> bool {
        matches!(self, Self::Run(cursor) if cursor.is_pending())
    }
}

#[derive(Clone, Copy)]
struct Rank {
    /// Of the source's key, and inverted in a backward merge. It settles most comparisons.
    head: u64,
    source: usize,
}

pub(crate) struct Merge<'a> {
    /// The rows of the first source, taken out of it while it stays first. A step then touches no
    /// other source, and compares just with `lead_limit`.
    lead: Option<SectionCursor<'a>>,
    /// The nearest of the next source's key, the end of the range and the end of the lead's file.
    lead_limit: SmallVec<[u8; 48]>,
    /// The steps for which the first source has stayed first.
    wins: u32,
    sources: Vec<Source<'a>>,
    /// The sources that have rows left, the next one first.
    order: Vec<Rank>,
    /// How many of them, from the front, are at the current key.
    current: usize,
    /// The source that has the current row, unless it is in `merged`.
    winner: Option<usize>,
    merged: Vec<u8>,
    range: &'a KeyRange,
    partition: Option<KeyHash>,
    direction: Direction,
    purpose: Purpose,
    pub tally: ReadStats,
}

impl<'a> Merge<'a> {
    pub fn new(
        memtables: impl Iterator<Item = (&'a Memtable, &'a Mark)>,
        runs: &'a [SortedRun],
        range: &'a KeyRange,
        (direction, purpose): (Direction, Purpose),
    ) -> Result<Self> {
        let partition = range.partition().map(|partition| (partition, KeyHash::of(partition)));
        let from = if direction == Direction::Forward {
            Some(&range.start[..])
        } else {
            range.end.as_deref()
        };
        let mut sources = Vec::with_capacity(runs.len() + 1);
        for (memtable, mark) in memtables.filter(|(_, mark)| mark.row_stamps.newest > Stamp::MIN) {
            let mut cursor = MemtableCursor::new(memtable, mark, direction, partition);
            if cursor.seek(from)? {
                sources.push(Source::Memtable(cursor, mark.row_stamps.newest));
            }
        }
        sources.extend(
            runs.iter().filter_map(|run| RunCursor::new(run, range, direction)).map(Source::Run),
        );
        let mut merge = Self {
            lead: None,
            lead_limit: SmallVec::new(),
            wins: 0,
            order: (0..sources.len()).map(|source| Rank { head: 0, source }).collect(),
            sources,
            current: 0,
            winner: None,
            merged: Vec::new(),
            range,
            partition: partition.map(|(_, hash)| hash),
            direction,
            purpose,
            tally: ReadStats::default(),
        };
        (0..merge.order.len()).rev().for_each(|rank| _ = merge.sink(rank));
        // So that the waits of the first seeks overlap.
        for rank in 0..merge.order.len().min(SOURCES_AHEAD) {
            if let Source::Run(cursor) = merge.ranked(rank) {
                cursor.prefetch(merge.partition);
            }
        }
        Ok(merge)
    }

    #[inline(always)]
    fn ranked(&self, rank: usize) -> &Source<'a> {
        &self.sources[self.order[rank].source]
    }

    #[inline(always)]
    pub fn key(&self) -> RowKey<'_> {
        match &self.lead {
            Some(lead) => lead.key(),
            None => self.ranked(0).key(),
        }
    }

    /// It may be a ticket.
    #[inline(always)]
    pub fn row(&self) -> &[u8] {
        match (&self.lead, self.winner) {
            (Some(lead), _) => lead.row(),
            (None, Some(rank)) => self.ranked(rank).row(),
            (None, None) => &self.merged,
        }
    }

    /// The file that has the current row as it is stored.
    pub fn file(&self) -> Result<&'a SsTable> {
        Ok(self.winner.and_then(|rank| self.ranked(rank).file()).ok_or(Malformed)?)
    }

    /// If the current row is a ticket, puts the row itself in its place.
    pub fn redeem(&mut self) -> Result<()> {
        if !Ticket::is(self.row()) {
            return Ok(());
        }
        self.end_lead();
        let row = self.redeemed(self.winner.ok_or(Malformed)?)?.ok_or(Malformed)?;
        row[..].clone_into(&mut self.merged);
        (self.winner, self.wins) = (None, 0);
        Ok(())
    }

    /// `None` if the source stands on no ticket.
    fn redeemed(&mut self, rank: usize) -> Result<Option<Bytes<'a>>> {
        let source = &self.sources[self.order[rank].source];
        let Some(file) = source.file() else { return Ok(None) };
        file.redeem((source.key().bytes, source.row()), self.purpose, &mut self.tally)
    }

    /// Moves to the next row, and returns whether there is one.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<bool> {
        let Some(lead) = &mut self.lead else { return self.advance_first() };
        let found = lead.advance(self.direction, &mut self.tally)?;
        let order = || compare(lead.key().bytes, &self.lead_limit);
        let is_ahead = found
            && match self.direction {
                Direction::Forward => order().is_lt(),
                Direction::Backward => order().is_gt(),
            };
        if is_ahead { Ok(true) } else { self.advance_after_lead(found) }
    }

    #[inline(never)]
    fn advance_first(&mut self) -> Result<bool> {
        // Mostly one source holds each row.
        if self.current == 1 {
            let source = self.order[0].source;
            let is_alone = self.step(0)?
                || match self.order[..] {
                    [first, second, ..] => first.head < second.head,
                    _ => !self.order.is_empty(),
                };
            if is_alone && !self.ranked(0).is_pending() {
                self.wins =
                    if self.order[0].source == source { self.wins.saturating_add(1) } else { 0 };
                self.winner = Some(0);
                let has_row = self.arrive();
                let enough =
                    self.partition.map_or(WINS_BEFORE_LEAD, |_| WINS_BEFORE_LEAD_IN_PARTITION);
                if has_row && (self.wins >= enough || self.order.len() == 1) {
                    self.begin_lead();
                }
                return Ok(has_row);
            }
            self.current = 0;
        }
        self.advance_all()
    }

    fn begin_lead(&mut self) {
        let Source::Run(cursor) = &self.sources[self.order[0].source] else { return };
        let rival = self.order.get(1).map(|rank| self.sources[rank.source].key().bytes);
        let limits = rival.into_iter().chain(cursor.far_bound());
        let limit = match self.direction {
            Direction::Forward => limits.chain(self.range.end.as_deref()).min(),
            Direction::Backward => limits.chain([&self.range.start[..]]).max(),
        };
        self.lead_limit = SmallVec::from_slice(limit.unwrap_or_default());
        if let Source::Run(cursor) = &mut self.sources[self.order[0].source] {
            self.lead = cursor.rows.take();
        }
    }

    /// Gives the first source its rows back, if they are in the lead.
    fn end_lead(&mut self) -> Option<&mut RunCursor<'a>> {
        let rows = self.lead.take()?;
        let Source::Run(cursor) = &mut self.sources[self.order[0].source] else { return None };
        cursor.rows = Some(rows);
        Some(cursor)
    }

    /// Finishes the step in which the lead reached its limit or, unless `found`, its file's end.
    #[inline(never)]
    fn advance_after_lead(&mut self, found: bool) -> Result<bool> {
        let more = self.end_lead().is_some_and(|cursor| found || cursor.next_file());
        self.reorder(0, more);
        self.current = 0;
        self.advance_all()
    }

    fn advance_all(&mut self) -> Result<bool> {
        self.wins = 0;
        for rank in (0..std::mem::take(&mut self.current)).rev() {
            self.step(rank)?;
        }
        let tied = loop {
            if self.order.is_empty() || !self.may_be_in_range() {
                self.order.clear();
                return Ok(false);
            }
            let tied =
                1 + (1..self.order.len()).take_while(|&rank| self.compare(0, rank).is_eq()).count();
            match (0..tied).find(|&rank| self.ranked(rank).is_pending()) {
                Some(rank) => _ = self.step(rank)?,
                None => break tied,
            }
        };
        self.current = tied;
        self.winner = Some(0);
        if tied > 1 {
            self.merge_current()?;
        }
        Ok(self.arrive())
    }

    fn merge_current(&mut self) -> Result<()> {
        self.winner = sole_survivor((0..self.current).map(|rank| self.ranked(rank).row()))?;
        if self.winner.is_none() {
            let redeemed = (0..self.current).map(|rank| self.redeemed(rank));
            let redeemed = redeemed.collect::<Result<SmallVec<[_; 4]>>>()?;
            let versions = redeemed.iter().zip(&self.order).map(|(redeemed, rank)| {
                redeemed.as_deref().unwrap_or_else(|| self.sources[rank.source].row())
            });
            MergedRow::of(versions)?.encode(&mut self.merged);
        }
        Ok(())
    }

    /// Passes over the rows up to `edge`, from the current one on, in the sources that have that one
    /// and nothing newer than `hidden`.
    pub fn skip_hidden(&mut self, edge: &[u8], hidden: Stamp) -> Result<()> {
        self.end_lead();
        // The current row is hidden in all sources that have it, so each may move on.
        for rank in (0..std::mem::take(&mut self.current)).rev() {
            match &mut self.sources[self.order[rank].source] {
                Source::Run(cursor) if cursor.newest() <= hidden => {
                    cursor.skip_to(edge, hidden);
                    self.sink(rank);
                }
                Source::Memtable(cursor, newest)
                    if *newest <= hidden || planted!(SkipPassesNewerRows) =>
                {
                    let more = cursor.seek(Some(edge))?;
                    self.reorder(rank, more);
                }
                _ => _ = self.step(rank)?,
            }
        }
        Ok(())
    }

    /// Passes over all rows up to `edge`, which lies past the current one.
    pub fn jump_to(&mut self, edge: &[u8]) -> Result<()> {
        self.end_lead();
        self.current = 0;
        let forward = self.direction == Direction::Forward;
        let leaves_range =
            if forward { !self.range.ends_after(edge) } else { *edge <= *self.range.start };
        if leaves_range {
            self.order.clear();
        }
        for rank in (0..self.order.len()).rev() {
            let source = &mut self.sources[self.order[rank].source];
            if compare(source.key().bytes, edge).is_lt() == forward {
                let more = match source {
                    Source::Memtable(cursor, _) => cursor.seek(Some(edge))?,
                    Source::Run(cursor) => cursor.jump_to(edge),
                };
                self.reorder(rank, more);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn arrive(&mut self) -> bool {
        if !self.may_be_in_range() {
            self.order.clear();
            self.current = 0;
            return false;
        }
        if let Source::Memtable(cursor, _) = self.ranked(0) {
            self.tally.bytes_touched += (cursor.key().bytes.len() + cursor.row().len()) as u64;
        }
        true
    }

    #[inline(always)]
    fn may_be_in_range(&self) -> bool {
        match self.direction {
            Direction::Forward => self.range.ends_after(self.key().bytes),
            Direction::Backward => compare(self.key().bytes, &self.range.start).is_ge(),
        }
    }

    /// Advances one source. Returns whether it is still strictly ahead of those behind it.
    #[inline(always)]
    fn step(&mut self, rank: usize) -> Result<bool> {
        let more = match &mut self.sources[self.order[rank].source] {
            Source::Memtable(cursor, _) => cursor.advance()?,
            Source::Run(cursor) => cursor.advance(self.partition, self.purpose, &mut self.tally)?,
        };
        Ok(self.reorder(rank, more))
    }

    #[inline(always)]
    fn reorder(&mut self, rank: usize, more: bool) -> bool {
        if !more {
            self.order.remove(rank);
        }
        more && self.sink(rank)
    }

    /// `Less` if the first comes sooner.
    #[inline(always)]
    fn compare(&self, rank: usize, other: usize) -> Ordering {
        self.order[rank].head.cmp(&self.order[other].head).then_with(|| {
            let order = compare(self.ranked(rank).key().bytes, self.ranked(other).key().bytes);
            if self.direction == Direction::Forward { order } else { order.reverse() }
        })
    }

    /// Moves a source back to its place. Returns whether it is strictly ahead of those behind it
    /// without having moved.
    #[inline(always)]
    fn sink(&mut self, start: usize) -> bool {
        let (mut rank, source) = (start, self.order[start].source);
        let head = head_of(self.sources[source].key().bytes);
        let head = if self.direction == Direction::Forward { head } else { !head };
        // Swaps would read back what they had just stored, and stall.
        while let Some(&next) = self.order.get(rank + 1).filter(|next| next.head < head) {
            self.order[rank] = next;
            rank += 1;
        }
        self.order[rank] = Rank { head, source };
        while self.order.get(rank + 1).is_some_and(|next| next.head == head) {
            match self.compare(rank, rank + 1) {
                Ordering::Less => break,
                Ordering::Equal => return false,
                Ordering::Greater => self.order.swap(rank, rank + 1),
            }
            rank += 1;
        }
        rank == start
    }
}
