//! Reads one row.

use smallvec::SmallVec;

use super::selected::{Cut, Select};
use super::{ReadState, Version};
use crate::error::Result;
use crate::row::{BlobRef, KeyHash, LiveRow, RowKey, StoredRow, merge_versions};
use crate::stats::ReadStats;
use crate::storage::memtable::MemtableSnapshot;
use crate::storage::sstable::{Bytes, Purpose, SsTable};
use crate::time::{Millis, Stamp};

/// How many gets overlap their waits. What is loaded for them must fit the nearest cache.
pub(crate) const GETS_AT_ONCE: usize = 16;

/// What a get's caller makes of a row and the size of its values: something to return, and how many bytes of
/// the user's that is. With `None` the row counts as absent.
type Returned<T> = Result<Option<(T, usize)>>;

/// The versions of a row found so far.
pub(super) struct Found<'a> {
    pub versions: SmallVec<[Bytes<'a>; 2]>,
    /// By range tombstones.
    pub deleted_through: Stamp,
    /// By range tombstones or by those versions. A file with nothing newer has nothing to add.
    settled_up_to: Stamp,
}

impl<'a> Found<'a> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { versions: SmallVec::new(), deleted_through: Stamp::MIN, settled_up_to: Stamp::MIN }
    }

    #[inline(always)]
    fn add_version(&mut self, version: Bytes<'a>) -> Result<()> {
        self.settled_up_to = self.settled_up_to.max(StoredRow::parse(&version)?.hides_up_to());
        self.versions.push(version);
        Ok(())
    }

    #[inline]
    fn add_range_tombstone(&mut self, stamp: Stamp) {
        self.deleted_through = self.deleted_through.max(stamp);
        self.settled_up_to = self.settled_up_to.max(stamp);
    }

    /// The row that its versions make, dead or alive. It lies in `merged` unless one of them hides the others.
    #[inline(always)]
    pub fn row<'r>(&'r self, now: Millis, merged: &'r mut Vec<u8>) -> Result<Option<LiveRow<'r>>> {
        let bytes = match &self.versions[..] {
            [] => return Ok(None),
            [only] => only,
            several => merge_versions(several.iter().map(|version| &**version), merged)?
                .map_or(&merged[..], |position| &several[position]),
        };
        Ok(Some(LiveRow {
            row: StoredRow::parse(bytes)?,
            deleted_through: self.deleted_through,
            now,
        }))
    }

    /// Whether this version is deleted or expired, so that its blob need not be read.
    fn is_dead(&self, version: &[u8], now: Millis) -> Result<bool> {
        let row =
            LiveRow { row: StoredRow::parse(version)?, deleted_through: self.deleted_through, now };
        Ok(row.user_bytes()?.is_none())
    }
}

/// A get whose first waits for memory have begun.
pub(crate) struct Lookup<'a> {
    version: &'a Version,
    key: RowKey<'a>,
    partition_hash: KeyHash,
    key_hash: KeyHash,
    purpose: Purpose,
    pub(super) select: Option<Select<'a>>,
    /// Those whose keys include this one, from the run with the highest stamps down.
    files: SmallVec<[&'a SsTable; 8]>,
}

impl ReadState {
    #[inline(always)]
    pub fn get<T>(
        &self,
        key: RowKey<'_>,
        use_row: impl FnOnce(LiveRow<'_>, usize) -> Returned<T>,
    ) -> Result<Option<T>> {
        self.look_up(key).query(&self.snapshots, self.now, use_row).0
    }

    #[inline(always)]
    pub(in crate::storage) fn look_up<'a>(&'a self, key: RowKey<'a>) -> Lookup<'a> {
        self.read_set.iter().for_each(|read_set| read_set.add_row(key));
        self.version.look_up(key, self.purpose)
    }

    /// Shows `use_row` a row or its absence, for a write to depend on.
    pub fn read_for_write<T>(
        &self,
        key: RowKey<'_>,
        select: Option<Select<'_>>,
        mut use_row: impl FnMut(Option<LiveRow<'_>>) -> Result<T>,
    ) -> Result<T> {
        let lend = |row: LiveRow<'_>, bytes| Ok(Some((use_row(Some(row)), bytes)));
        let (used, _) = self.look_up(key).selecting(select).query(&self.snapshots, self.now, lend);
        used?.unwrap_or_else(|| use_row(None))
    }

    /// Gets up to [`GETS_AT_ONCE`] rows, whose waits for memory overlap. `use_row` is told the key's position.
    pub fn get_many<'k, T>(
        &self,
        keys: impl Iterator<Item = RowKey<'k>>,
        rows: &mut Vec<Option<T>>,
        use_row: impl Fn(usize, LiveRow<'_>, usize) -> Returned<T>,
    ) -> Result<()> {
        let lookups: SmallVec<[_; GETS_AT_ONCE]> = keys.map(|key| self.look_up(key)).collect();
        lookups.iter().for_each(Lookup::prefetch_row);
        for (position, lookup) in lookups.iter().enumerate() {
            let use_row = |row: LiveRow<'_>, bytes| use_row(position, row, bytes);
            rows.push(lookup.query(&self.snapshots, self.now, use_row).0?);
        }
        Ok(())
    }
}

impl Version {
    /// Asks for the lines of all filters at once. Whatever is done before [`Lookup::get`] overlaps that.
    #[inline(always)]
    pub fn look_up<'a>(&'a self, key: RowKey<'a>, purpose: Purpose) -> Lookup<'a> {
        let partition_hash = KeyHash::of(key.partition());
        let key_hash =
            if key.clustering().is_empty() { partition_hash } else { KeyHash::of(key.bytes) };
        let mut files = SmallVec::new();
        for run in &self.runs {
            if let Some(file) = run.file_for(key.bytes) {
                file.prefetch_for(key_hash);
                files.push(file);
            }
        }
        Lookup { version: self, key, partition_hash, key_hash, purpose, select: None, files }
    }
}

impl<'a> Lookup<'a> {
    /// Of a wide row it may then lend only the selected cells, and some others.
    #[inline(always)]
    pub fn selecting(self, select: Option<Select<'a>>) -> Self {
        Self { select, ..self }
    }

    pub(super) fn wide_row_bytes(&self) -> usize {
        self.version.sizes.wide_row_bytes
    }

    /// Starts to load the row itself, once the first wait is over.
    fn prefetch_row(&self) {
        self.files.iter().for_each(|file| file.prefetch_row(self.key_hash));
    }

    /// As [`get`](Self::get), and counts it as one of the table's reads.
    #[inline(always)]
    pub fn query<T>(
        &self,
        snapshots: &[MemtableSnapshot],
        now: Millis,
        use_row: impl FnOnce(LiveRow<'_>, usize) -> Returned<T>,
    ) -> (Result<Option<T>>, ReadStats) {
        let mut stats = ReadStats { reads: 1, ..ReadStats::default() };
        let found =
            self.get(snapshots, now, &mut stats, use_row).and_then(|used| used.unwrap_or(Ok(None)));
        if let Ok(Some((_, bytes))) = found {
            stats.bytes_returned = bytes as u64;
        }
        self.version.reads.add(stats);
        (found.map(|found| found.map(|(value, _)| value)), stats)
    }

    /// Lends the row and the size of its values to `use_row`, if it lives. Without `snapshots`, memtables
    /// are read as they are now.
    #[inline(always)]
    pub fn get<T>(
        &self,
        snapshots: &[MemtableSnapshot],
        now: Millis,
        stats: &mut ReadStats,
        use_row: impl FnOnce(LiveRow<'_>, usize) -> T,
    ) -> Result<Option<T>> {
        let mut found = Found::new();
        match self.select {
            None => self.find(snapshots, now, &mut found, None, stats)?,
            Some(select) => {
                let cut = Cut::new(select, now, self.wide_row_bytes());
                self.find_selected(cut, snapshots, &mut found, stats)?;
            }
        }
        let mut merged = Vec::new();
        let Some(row) = found.row(now, &mut merged)? else { return Ok(None) };
        let user_bytes = row.user_bytes()?;
        stats.dead_rows_skipped += u64::from(user_bytes.is_none());
        Ok(user_bytes.map(|user_bytes| use_row(row, user_bytes)))
    }

    /// Brings the row's blocks into memory. The read that follows reports any error.
    pub fn warm_up(&self, now: Millis) {
        let cut = &mut self.select.map(|select| Cut::new(select, now, self.wide_row_bytes()));
        _ = self.find(&[], now, &mut Found::new(), cut.as_mut(), &mut ReadStats::default());
    }

    /// The highest stamp that a write to the row must pass, be it of a value or a tombstone.
    pub fn newest_stamp(&self) -> Result<Stamp> {
        let mut found = Found::new();
        // At the end of time the most rows are dead, and the blob references of those need no resolving.
        self.find(&[], Millis::NEVER, &mut found, None, &mut ReadStats::default())?;
        let mut versions = found.versions.iter().map(|version| StoredRow::parse(version));
        versions.try_fold(found.deleted_through, |newest, row| Ok(newest.max(row?.stamp())))
    }

    /// With `cut`, wide versions are cut down as they are found.
    pub(super) fn find(
        &self,
        snapshots: &[MemtableSnapshot],
        now: Millis,
        found: &mut Found<'a>,
        mut cut: Option<&mut Cut<'_>>,
        stats: &mut ReadStats,
    ) -> Result<()> {
        let &Self { version, key, partition_hash, key_hash, purpose, .. } = self;

        for (position, memtable) in version.memtables.iter().enumerate() {
            let (versions, deleted_through) =
                memtable.get(key, partition_hash, snapshots.get(position));
            found.add_range_tombstone(deleted_through);
            for entry in versions.into_iter().flatten() {
                let version = match &mut cut {
                    Some(cut) if entry.row.len() >= cut.least_bytes => {
                        cut.of_row(entry.row, entry.anchors())?
                    }
                    _ => Bytes::borrowed(entry.row),
                };
                stats.bytes_touched += (key.bytes.len() + version.len()) as u64;
                found.add_version(version)?;
            }
        }
        for &file in &self.files {
            // With callers' timestamps a newer file need not hold newer data: only stamps may decide.
            if file.info.newest <= found.settled_up_to {
                continue;
            }
            let has_range_tombstones = file.info.range_tombstones > 0;
            let may_hold_row = file.info.may_hold_clustering(key.clustering());
            stats.runs_consulted += u64::from(has_range_tombstones || may_hold_row);
            if has_range_tombstones && file.may_hold(partition_hash, purpose, stats)? {
                found.add_range_tombstone(file.deleted_through(key.bytes, purpose, stats)?);
            }
            let probes = stats.filter_probes;
            if !may_hold_row || !file.may_hold_row(key, key_hash, purpose, stats)? {
                continue;
            }
            if let Some(cut) = &mut cut
                && let Some(cells) = cut.of_cached(file, key.bytes, key_hash)?
            {
                stats.bytes_touched += (key.bytes.len() + cells.len()) as u64;
                found.add_version(cells)?;
                continue;
            }
            let Some(mut version) = file.get(key.bytes, key_hash, purpose, stats)? else {
                stats.false_positives += stats.filter_probes - probes;
                continue;
            };
            if BlobRef::is(&version) && !found.is_dead(&version, now)? {
                version =
                    file.resolve_blob((key.bytes, &version), purpose, stats)?.unwrap_or(version);
            }
            if let Some(cut) = &mut cut
                && version.len() >= cut.least_bytes
                && !BlobRef::is(&version)
            {
                version = match version.len() >= self.wide_row_bytes() {
                    true => cut.of_stored(file, key.bytes, key_hash, &version)?,
                    false => cut.of_row(&version, &[])?,
                };
            }
            found.add_version(version)?;
        }
        Ok(())
    }
}
