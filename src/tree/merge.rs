//! Merges memtables and runs into one sequence with one version of each row. Scans, flushes and
//! compactions all read through it.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::SortedRun;
use super::run::RunCursor;
use crate::error::{Malformed, Result};
use crate::memtable::{Mark, Memtable, MemtableCursor};
use crate::row::{Direction, KeyHash, KeyRange, MergedRow, RowKey, Ticket, compare, sole_survivor};
use crate::sstable::{Bytes, Purpose, SectionCursor, SsTable};
use crate::stats::ReadStats;
use crate::time::Stamp;

const SOURCES_AHEAD: usize = 4;
/// Taking the lead costs a few steps' time, which would not pay where the sources take turns.
const WINS_BEFORE_LEAD: u32 = 2;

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
    order: SmallVec<[u32; 16]>,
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
            order: (0..sources.len() as u32).collect(),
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
            if let (Source::Run(cursor), Some(partition)) = (merge.ranked(rank), merge.partition) {
                cursor.prefetch(partition);
            }
        }
        Ok(merge)
    }

    #[inline(always)]
    fn ranked(&self, rank: usize) -> &Source<'a> {
        &self.sources[self.order[rank] as usize]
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
    #[inline(always)]
    pub fn redeem(&mut self) -> Result<()> {
        if Ticket::is(self.row()) { self.redeem_ticket() } else { Ok(()) }
    }

    #[inline(never)]
    fn redeem_ticket(&mut self) -> Result<()> {
        self.end_lead();
        let row = self.redeemed(self.winner.ok_or(Malformed)?)?.ok_or(Malformed)?;
        row[..].clone_into(&mut self.merged);
        (self.winner, self.wins) = (None, 0);
        Ok(())
    }

    /// `None` if the source stands on no ticket.
    fn redeemed(&mut self, rank: usize) -> Result<Option<Bytes<'a>>> {
        let source = &self.sources[self.order[rank] as usize];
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
        // Mostly one source holds the row, and it stays ahead of the others.
        if self.current == 1 {
            if self.step(0)? && !self.ranked(0).is_pending() {
                (self.winner, self.wins) = (Some(0), self.wins.saturating_add(1));
                let has_row = self.arrive();
                if has_row && self.wins >= WINS_BEFORE_LEAD {
                    self.begin_lead();
                }
                return Ok(has_row);
            }
            self.current = 0;
        }
        self.advance_all()
    }

    fn begin_lead(&mut self) {
        let Source::Run(cursor) = &self.sources[self.order[0] as usize] else { return };
        let rival = self.order.get(1).map(|&source| self.sources[source as usize].key().bytes);
        let limits = rival.into_iter().chain(cursor.far_bound());
        let limit = match self.direction {
            Direction::Forward => limits.chain(self.range.end.as_deref()).min(),
            Direction::Backward => limits.chain([&self.range.start[..]]).max(),
        };
        self.lead_limit = SmallVec::from_slice(limit.unwrap_or_default());
        if let Source::Run(cursor) = &mut self.sources[self.order[0] as usize] {
            self.lead = cursor.rows.take();
        }
    }

    /// Gives the first source its rows back, if they are in the lead.
    fn end_lead(&mut self) -> Option<&mut RunCursor<'a>> {
        let rows = self.lead.take()?;
        let Source::Run(cursor) = &mut self.sources[self.order[0] as usize] else { return None };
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
            let key = self.key().bytes;
            let tied = 1
                + (1..self.order.len())
                    .take_while(|&rank| compare(self.ranked(rank).key().bytes, key).is_eq())
                    .count();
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
            let versions = redeemed.iter().zip(&self.order).map(|(redeemed, &source)| {
                redeemed.as_deref().unwrap_or_else(|| self.sources[source as usize].row())
            });
            MergedRow::of(versions)?.encode(&mut self.merged);
        }
        Ok(())
    }

    /// Passes over the rows up to `edge` in every source whose rows a span hides, from the current
    /// row on and up to the stamp `hidden`.
    pub fn skip_hidden(&mut self, edge: &[u8], hidden: Stamp) -> Result<()> {
        self.end_lead();
        // The current row is hidden in all sources that have it, so each may move on.
        for rank in (0..std::mem::take(&mut self.current)).rev() {
            match &mut self.sources[self.order[rank] as usize] {
                Source::Run(cursor) if cursor.newest() <= hidden => {
                    cursor.skip_to(edge, hidden);
                    self.sink(rank);
                }
                Source::Memtable(cursor, newest) if *newest <= hidden => {
                    let more = cursor.seek(Some(edge))?;
                    self.reorder(rank, more);
                }
                _ => _ = self.step(rank)?,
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
        let more = match &mut self.sources[self.order[rank] as usize] {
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

    /// Moves a source back to its place. Returns whether it is strictly ahead of those behind it
    /// without having moved.
    #[inline(always)]
    fn sink(&mut self, start: usize) -> bool {
        let mut rank = start;
        while rank + 1 < self.order.len() {
            let order = compare(self.ranked(rank).key().bytes, self.ranked(rank + 1).key().bytes);
            match if self.direction == Direction::Forward { order } else { order.reverse() } {
                Ordering::Less => break,
                Ordering::Equal => return false,
                Ordering::Greater => self.order.swap(rank, rank + 1),
            }
            rank += 1;
        }
        rank == start
    }
}
