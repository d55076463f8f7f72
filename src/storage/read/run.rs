//! A sorted run of open files, and the walks over its rows and its range tombstones.

use std::sync::Arc;

use crate::error::Result;
use crate::row::{
    Direction, KeyHash, KeyRange, RangeTombstone, RowKey, TombstoneSource, abbreviate, compare,
};
use crate::stats::ReadStats;
use crate::storage::memtable::MemtableSnapshot;
use crate::storage::sstable::{Purpose, SectionCursor, SsTable};
use crate::time::Stamp;

#[derive(Clone)]
pub(crate) struct SortedRun {
    pub files: Arc<[Arc<SsTable>]>,
    pub newest: Stamp,
    pub may_expire: bool,
    has_range_tombstones: bool,
    /// The head of each file's end, so that finding a file visits no other.
    ends: Arc<[u64]>,
}

impl SortedRun {
    pub fn new(files: Arc<[Arc<SsTable>]>) -> Self {
        let newest = files.iter().map(|file| file.info.newest).max().unwrap_or(Stamp::MIN);
        let ends = files.iter().map(|file| abbreviate(&file.info.end)).collect();
        let may_expire = files.iter().any(|file| file.info.may_expire);
        let has_range_tombstones = files.iter().any(|file| file.info.range_tombstones > 0);
        Self { files, newest, may_expire, has_range_tombstones, ends }
    }

    #[inline(always)]
    pub fn file_for(&self, key: &[u8]) -> Option<&SsTable> {
        let file = self.files.get(self.files_below(key))?;
        compare(&file.info.start, key).is_le().then_some(file)
    }

    /// The files that overlap `start..end`.
    #[inline]
    pub fn within(&self, start: &[u8], end: Option<&[u8]>) -> &[Arc<SsTable>] {
        let rest = &self.files[self.files_below(start)..];
        let begins_in_time =
            |file: &Arc<SsTable>| end.is_none_or(|end| compare(&file.info.start, end).is_lt());
        &rest[..rest.partition_point(begins_in_time)]
    }

    #[inline(always)]
    fn files_below(&self, key: &[u8]) -> usize {
        let head = abbreviate(key);
        let below = self.ends.partition_point(|&end| end < head);
        if self.ends.get(below) != Some(&head) {
            return below;
        }
        below + self.files[below..].partition_point(|file| compare(&file.info.end, key).is_le())
    }
}

pub(crate) fn plain_bytes(files: &[Arc<SsTable>]) -> u64 {
    files.iter().map(|file| file.info.plain_bytes).sum()
}

/// Takes the next file off one end.
fn take_next<'a>(files: &mut &'a [Arc<SsTable>], direction: Direction) -> Option<&'a SsTable> {
    match direction {
        Direction::Forward => files.split_off_first(),
        Direction::Backward => files.split_off_last(),
    }
    .map(Arc::as_ref)
}

pub(crate) enum Tombstones<'a> {
    Memtable(&'a [RangeTombstone]),
    Files { files: &'a [Arc<SsTable>], partition: Option<KeyHash>, purpose: Purpose },
}

impl<'a> Tombstones<'a> {
    /// One source for each layer of the memtables, and for each run that has any.
    pub fn of(
        memtables: impl Iterator<Item = &'a MemtableSnapshot>,
        runs: &'a [SortedRun],
        range: &KeyRange,
        purpose: Purpose,
    ) -> impl Iterator<Item = Self> {
        let in_files = runs.iter().filter(|run| run.has_range_tombstones).map(move |run| {
            let files = run.within(&range.start, range.end.as_deref());
            Self::Files { files, partition: range.partition().map(KeyHash::of), purpose }
        });
        memtables.flat_map(|own| own.range_tombstones.layers()).map(Self::Memtable).chain(in_files)
    }
}

impl TombstoneSource for Tombstones<'_> {
    fn nearest(&mut self, key: &[u8], direction: Direction) -> Result<Option<RangeTombstone>> {
        let (files, partition, purpose) = match self {
            Self::Memtable(layer) => return layer.nearest(key, direction),
            Self::Files { files, partition, purpose } => (files, *partition, *purpose),
        };
        let stats = &mut ReadStats::default();
        let mut rest = *files;
        while let Some(file) = take_next(&mut rest, direction) {
            let ahead = match direction {
                Direction::Forward => *key < *file.info.end,
                Direction::Backward => *file.info.start <= *key,
            };
            if ahead
                && file.info.range_tombstones > 0
                && partition.map_or(Ok(true), |hash| file.may_hold(hash, purpose, stats))?
                && let Some(tombstone) = file.nearest_tombstone(key, direction, purpose)?
            {
                return Ok(Some(tombstone));
            }
            *files = rest;
        }
        Ok(None)
    }
}

/// Walks a run's rows one way. Between files it is *pending*: it knows a bound on its next key, and
/// opens the file only when the merge gets that far. So the newest rows of a time series are read
/// without touching older files.
pub(super) struct RunCursor<'a> {
    /// Those after the current one.
    files: &'a [Arc<SsTable>],
    pub file: Option<&'a SsTable>,
    /// `None` while pending, and while they are the merge's sole source.
    pub rows: Option<SectionCursor<'a>>,
    /// Where to seek in `file`. No row of the file comes before it in the walk.
    bound: Vec<u8>,
    range: &'a KeyRange,
    direction: Direction,
    consulted: bool,
}

impl<'a> RunCursor<'a> {
    /// `None` if no file can have rows in the range.
    pub fn new(run: &'a SortedRun, range: &'a KeyRange, direction: Direction) -> Option<Self> {
        let files = run.within(&range.start, range.end.as_deref());
        let bound = Vec::new();
        let mut cursor =
            Self { files, file: None, rows: None, bound, range, direction, consulted: false };
        cursor.next_file().then_some(cursor)
    }

    /// Starts to load what opening the first file will need.
    pub fn prefetch(&self, partition: Option<KeyHash>) {
        self.file.inspect(|file| file.prefetch_for_seek(partition, &self.bound));
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        self.rows.is_none()
    }

    #[inline(always)]
    pub fn key(&self) -> RowKey<'_> {
        match &self.rows {
            Some(rows) => rows.key(),
            None => RowKey { bytes: &self.bound, partition_len: 0 },
        }
    }

    #[inline(always)]
    pub fn row(&self) -> &[u8] {
        match &self.rows {
            Some(rows) => rows.row(),
            None => &[],
        }
    }

    /// Where the walk leaves the current file.
    pub fn far_bound(&self) -> Option<&'a [u8]> {
        let info = &self.file?.info;
        Some(if self.direction == Direction::Forward { &info.end } else { &info.start })
    }

    /// The highest stamp of any row in the current file.
    pub fn newest(&self) -> Stamp {
        self.file.map_or(Stamp::MIN, |file| file.info.row_stamps.newest)
    }

    /// Moves to the next row, or from a bound to the first row. Returns whether there may be more.
    #[inline(always)]
    pub fn advance(
        &mut self,
        partition: Option<KeyHash>,
        purpose: Purpose,
        stats: &mut ReadStats,
    ) -> Result<bool> {
        let found = match &mut self.rows {
            Some(rows) => rows.advance(self.direction, stats)?,
            None => self.open(partition, purpose, stats)?,
        };
        Ok(found || self.next_file())
    }

    /// Passes over the current file's rows up to `edge`, and over the next files that lie wholly
    /// before it with no row newer than `hidden`.
    pub fn skip_to(&mut self, edge: &[u8], hidden: Stamp) {
        let mut rest = self.files;
        let forward = self.direction == Direction::Forward;
        while let Some(SsTable { info, .. }) = take_next(&mut rest, self.direction)
            && info.row_stamps.newest <= hidden
            && if forward { *info.end <= *edge } else { *info.start >= *edge }
        {
            self.files = rest;
        }
        self.rows = None;
        // The next file's rows may begin before the edge, and may be newer.
        let far = self.far_bound().unwrap_or(edge);
        let bound = if forward { edge.min(far) } else { edge.max(far) };
        bound.clone_into(&mut self.bound);
    }

    /// Passes over all rows up to `edge`, which lies ahead. Returns whether there may be more.
    pub fn jump_to(&mut self, edge: &[u8]) -> bool {
        let forward = self.direction == Direction::Forward;
        while self.far_bound().is_some_and(|far| if forward { far <= edge } else { far >= edge }) {
            if !self.next_file() {
                return false;
            }
        }
        if (self.key().bytes < edge) == forward {
            self.rows = None;
            edge.clone_into(&mut self.bound);
        }
        true
    }

    fn open(
        &mut self,
        partition: Option<KeyHash>,
        purpose: Purpose,
        stats: &mut ReadStats,
    ) -> Result<bool> {
        let Some(file) = self.file else { return Ok(false) };
        stats.runs_consulted += u64::from(!std::mem::replace(&mut self.consulted, true));
        if !partition.map_or(Ok(true), |hash| file.may_hold(hash, purpose, stats))? {
            return Ok(false);
        }
        self.rows.insert(file.rows(purpose)?).seek(&self.bound, self.direction, stats)
    }

    pub fn next_file(&mut self) -> bool {
        self.rows = None;
        while let Some(file) = take_next(&mut self.files, self.direction) {
            if file.info.rows > 0 && self.set_bound(file) {
                self.file = Some(file);
                return true;
            }
        }
        false
    }

    /// The tightest of three bounds: the range's, the file's, and its clustering keys'. Returns
    /// false if that lies past the file, where it would be no bound on the next file's rows.
    fn set_bound(&mut self, file: &SsTable) -> bool {
        let Self { bound, direction, .. } = self;
        let info = &file.info;
        let forward = *direction == Direction::Forward;
        bound.clear();
        let outer = match forward {
            true => (&info.start[..]).max(&self.range.start),
            false => self.range.end.as_deref().map_or(&info.end[..], |end| end.min(&info.end)),
        };
        if let Some(partition) = self.range.partition() {
            bound.reserve(64);
            bound.extend_from_slice(partition);
            let clustering = if forward { &info.first_clustering } else { &info.last_clustering };
            bound.extend_from_slice(clustering);
            if !forward {
                bound.push(0);
            }
            if (**bound > *outer) == forward {
                return if forward { **bound < *info.end } else { **bound > *info.start };
            }
        }
        outer.clone_into(bound);
        true
    }
}
