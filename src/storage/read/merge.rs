//! Merges memtables and runs into one sequence with one version of each row. Scans, flushes and
//! compactions all read through it.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::SortedRun;
use super::run::RunCursor;
use crate::error::{Malformed, Result};
use crate::row::{
    BlobRef, Direction, KeyHash, KeyRange, MergedRow, RowKey, abbreviate, compare, sole_survivor,
};
use crate::stats::ReadStats;
use crate::storage::memtable::{Memtable, MemtableCursor, MemtableSnapshot};
use crate::storage::sstable::{Bytes, Purpose, SectionCursor, Slice, SsTable};
use crate::time::{Millis, Stamp};

const SOURCES_AHEAD: usize = 4;
/// A source that has given so many rows in a row becomes the sole one. That costs a few steps' time, which
/// would not pay where the sources take turns.
const STREAK: u32 = 12;
/// Sources seldom take turns within a partition, so there it pays at once.
const STREAK_IN_PARTITION: u32 = 1;

#[expect(
    clippy::large_enum_variant,
    reason = "a box would cost each short scan an allocation for each run"
)]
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

    #[inline(always)]
    fn load_row(&mut self) -> Result<()> {
        match self {
            Self::Run(RunCursor { rows: Some(rows), .. }) => rows.load_row(),
            _ => Ok(()),
        }
    }

    #[inline]
    fn is_in_columns(&self) -> bool {
        matches!(self, Self::Run(RunCursor { rows: Some(rows), .. }) if rows.is_in_columns())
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
    prefix: u64,
    source: usize,
}

pub(crate) struct Merge<'a> {
    /// The rows of the first source, taken out of it while it stays first. A step then touches no
    /// other source, and compares just with `sole_limit`.
    sole: Option<SectionCursor<'a>>,
    /// The nearest of the next source's key, the end of the range and the end of the sole source's file.
    sole_limit: SmallVec<[u8; 48]>,
    /// The steps for which the first source has stayed first.
    streak: u32,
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
    pub stats: ReadStats,
}

impl<'a> Merge<'a> {
    pub fn new(
        memtables: impl Iterator<Item = (&'a Memtable, &'a MemtableSnapshot)>,
        runs: &'a [SortedRun],
        range: &'a KeyRange,
        (direction, purpose): (Direction, Purpose),
    ) -> Result<Self> {
        let partition = range.partition().map(|partition| (partition, KeyHash::of(partition)));
        let forward = direction == Direction::Forward;
        let from = if forward { Some(&range.start[..]) } else { range.end.as_deref() };
        let mut sources = Vec::with_capacity(runs.len() + 1);
        let with_rows = memtables.filter(|(_, snapshot)| snapshot.row_stamps.newest > Stamp::MIN);
        for (memtable, snapshot) in with_rows {
            if let Some(mut cursor) = MemtableCursor::new(memtable, snapshot, direction, partition)
                && cursor.seek(from)?
            {
                sources.push(Source::Memtable(cursor, snapshot.row_stamps.newest));
            }
        }
        let cursors = runs.iter().filter_map(|run| RunCursor::new(run, range, direction));
        sources.extend(cursors.map(Source::Run));
        let mut merge = Self {
            sole: None,
            sole_limit: SmallVec::new(),
            streak: 0,
            order: (0..sources.len()).map(|source| Rank { prefix: 0, source }).collect(),
            sources,
            current: 0,
            winner: None,
            merged: Vec::new(),
            range,
            partition: partition.map(|(_, hash)| hash),
            direction,
            purpose,
            stats: ReadStats::default(),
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
        match &self.sole {
            Some(sole) => sole.key(),
            None => self.ranked(0).key(),
        }
    }

    /// It may be a blob reference.
    #[inline(always)]
    pub fn row(&self) -> &[u8] {
        match (&self.sole, self.winner) {
            (Some(sole), _) => sole.row(),
            (None, Some(rank)) => self.ranked(rank).row(),
            (None, None) => &self.merged,
        }
    }

    /// The file that has the current row as it is stored.
    pub fn file(&self) -> Result<&'a SsTable> {
        Ok(self.winner.and_then(|rank| self.ranked(rank).file()).ok_or(Malformed)?)
    }

    /// If the current row is a blob reference, puts the row itself in its place.
    pub fn resolve_blob(&mut self) -> Result<()> {
        if !BlobRef::is(self.row()) {
            return Ok(());
        }
        self.return_sole_source();
        let row = self.resolved(self.winner.ok_or(Malformed)?)?.ok_or(Malformed)?;
        row[..].clone_into(&mut self.merged);
        (self.winner, self.streak) = (None, 0);
        Ok(())
    }

    /// `None` if the source stands on no blob reference.
    fn resolved(&mut self, rank: usize) -> Result<Option<Bytes<'a>>> {
        let source = &self.sources[self.order[rank].source];
        let Some(file) = source.file() else { return Ok(None) };
        file.resolve_blob((source.key().bytes, source.row()), self.purpose, &mut self.stats)
    }

    /// Moves to the next row, and returns whether there is one.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<bool> {
        if self.advance_key()? { self.load_row().map(|()| true) } else { Ok(false) }
    }

    /// Completes [`advance_key`](Self::advance_key).
    #[inline(always)]
    pub fn load_row(&mut self) -> Result<()> {
        match &mut self.sole {
            Some(sole) => sole.load_row(),
            None if self.current == 1 => self.sources[self.order[0].source].load_row(),
            None => Ok(()),
        }
    }

    /// Whether the current row has one version, which lies in a column block.
    #[inline(always)]
    pub fn is_in_columns(&self) -> bool {
        match &self.sole {
            Some(sole) => sole.is_in_columns(),
            None => self.current == 1 && self.ranked(0).is_in_columns(),
        }
    }

    /// Where it [is in columns](Self::is_in_columns): the rows from the current one on that lie in one column block and
    /// live at `now`, short of `edge` and of any other source's next key.
    #[inline]
    pub fn slice(
        &mut self,
        edge: Option<&[u8]>,
        most: usize,
        now: Millis,
    ) -> Result<Option<Slice<'_, 'a>>> {
        if self.sole.is_none() {
            self.take_sole_source();
        }
        let Some(sole) = &mut self.sole else { return Ok(None) };
        let is_nearer =
            |edge: &&[u8]| (**edge < *self.sole_limit) == (self.direction == Direction::Forward);
        sole.slice(self.direction, edge.filter(is_nearer).unwrap_or(&self.sole_limit), most, now)
    }

    /// As [`SectionCursor::skip`].
    pub fn skip(&mut self, rows: usize, reads_key: bool) -> Result<()> {
        self.sole.as_mut().ok_or(Malformed)?.skip(rows, self.direction, reads_key)
    }

    /// As [`advance`](Self::advance), but a row that lies in columns is not yet put together.
    #[inline(always)]
    pub fn advance_key(&mut self) -> Result<bool> {
        let Some(sole) = &mut self.sole else { return self.advance_first() };
        let found = sole.advance(self.direction, &mut self.stats)?;
        let order = || compare(sole.key().bytes, &self.sole_limit);
        let is_ahead = found
            && match self.direction {
                Direction::Forward => order().is_lt(),
                Direction::Backward => order().is_gt(),
            };
        if is_ahead { Ok(true) } else { self.advance_past_limit(found) }
    }

    #[inline(never)]
    fn advance_first(&mut self) -> Result<bool> {
        // Mostly one source holds each row.
        if self.current == 1 {
            let source = self.order[0].source;
            let is_alone = self.step(0)?
                || match self.order[..] {
                    [first, second, ..] => first.prefix < second.prefix,
                    _ => !self.order.is_empty(),
                };
            if is_alone && !self.ranked(0).is_pending() {
                self.streak =
                    if self.order[0].source == source { self.streak.saturating_add(1) } else { 0 };
                self.winner = Some(0);
                let has_row = self.arrive();
                let enough = self.partition.map_or(STREAK, |_| STREAK_IN_PARTITION);
                if has_row && (self.streak >= enough || self.order.len() == 1) {
                    self.take_sole_source();
                }
                return Ok(has_row);
            }
            self.current = 0;
        }
        self.advance_all()
    }

    fn take_sole_source(&mut self) {
        let Source::Run(cursor) = &self.sources[self.order[0].source] else { return };
        let runner_up = self.order.get(1).map(|rank| self.sources[rank.source].key().bytes);
        let limits = runner_up.into_iter().chain(cursor.far_bound());
        let limit = match self.direction {
            Direction::Forward => limits.chain(self.range.end.as_deref()).min(),
            Direction::Backward => limits.chain([&self.range.start[..]]).max(),
        };
        self.sole_limit = SmallVec::from_slice(limit.unwrap_or_default());
        if let Source::Run(cursor) = &mut self.sources[self.order[0].source] {
            self.sole = cursor.rows.take();
        }
    }

    /// Gives the first source its rows back, if it is the sole one.
    fn return_sole_source(&mut self) -> Option<&mut RunCursor<'a>> {
        let rows = self.sole.take()?;
        let Source::Run(cursor) = &mut self.sources[self.order[0].source] else { return None };
        cursor.rows = Some(rows);
        Some(cursor)
    }

    /// Finishes the step in which the sole source reached its limit or, unless `found`, its file's end.
    #[inline(never)]
    fn advance_past_limit(&mut self, found: bool) -> Result<bool> {
        let more = self.return_sole_source().is_some_and(|cursor| found || cursor.next_file());
        self.reorder(0, more);
        self.current = 0;
        self.advance_all()
    }

    fn advance_all(&mut self) -> Result<bool> {
        self.streak = 0;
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
        self.order[..self.current]
            .iter()
            .try_for_each(|rank| self.sources[rank.source].load_row())?;
        self.winner = sole_survivor((0..self.current).map(|rank| self.ranked(rank).row()))?;
        if self.winner.is_none() {
            let resolved = (0..self.current).map(|rank| self.resolved(rank));
            let resolved = resolved.collect::<Result<SmallVec<[_; 4]>>>()?;
            let versions = resolved.iter().zip(&self.order).map(|(resolved, rank)| {
                resolved.as_deref().unwrap_or_else(|| self.sources[rank.source].row())
            });
            MergedRow::of(versions)?.encode(&mut self.merged);
        }
        Ok(())
    }

    /// Passes over the rows up to `edge`, from the current one on, in the sources that have that one
    /// and nothing newer than `hidden`.
    pub fn skip_hidden(&mut self, edge: &[u8], hidden: Stamp) -> Result<()> {
        self.return_sole_source();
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
        self.return_sole_source();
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
            self.stats.bytes_touched += (cursor.key().bytes.len() + cursor.row().len()) as u64;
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
            Source::Run(cursor) => cursor.advance(self.partition, self.purpose, &mut self.stats)?,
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
        self.order[rank].prefix.cmp(&self.order[other].prefix).then_with(|| {
            let order = compare(self.ranked(rank).key().bytes, self.ranked(other).key().bytes);
            if self.direction == Direction::Forward { order } else { order.reverse() }
        })
    }

    /// Moves a source back to its place. Returns whether it is strictly ahead of those behind it
    /// without having moved.
    #[inline(always)]
    fn sink(&mut self, start: usize) -> bool {
        let (mut rank, source) = (start, self.order[start].source);
        let prefix = abbreviate(self.sources[source].key().bytes);
        let prefix = if self.direction == Direction::Forward { prefix } else { !prefix };
        // Swaps would read back what they had just stored, and stall.
        while let Some(&next) = self.order.get(rank + 1).filter(|next| next.prefix < prefix) {
            self.order[rank] = next;
            rank += 1;
        }
        self.order[rank] = Rank { prefix, source };
        while self.order.get(rank + 1).is_some_and(|next| next.prefix == prefix) {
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
