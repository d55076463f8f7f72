//! Reads one row.

use smallvec::SmallVec;

use super::{ReadState, Version};
use crate::error::Result;
use crate::row::{BlobRef, KeyHash, LiveRow, MergedRow, RowKey, StoredRow, merge_versions};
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
struct Found<'a> {
    versions: SmallVec<[Bytes<'a>; 2]>,
    /// By range tombstones.
    deleted_through: Stamp,
    /// By range tombstones or by those versions. A file with nothing newer has nothing to add.
    settled_up_to: Stamp,
}

impl<'a> Found<'a> {
    #[inline(always)]
    fn new() -> Self {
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
        self.version.look_up(key, self.purpose).query(&self.snapshots, self.now, use_row).0
    }

    /// Gets up to [`GETS_AT_ONCE`] rows, whose waits for memory overlap. `use_row` is told the key's position.
    pub fn get_many<'k, T>(
        &self,
        keys: impl Iterator<Item = RowKey<'k>>,
        rows: &mut Vec<Option<T>>,
        use_row: impl Fn(usize, LiveRow<'_>, usize) -> Returned<T>,
    ) -> Result<()> {
        let lookups: SmallVec<[_; GETS_AT_ONCE]> =
            keys.map(|key| self.version.look_up(key, self.purpose)).collect();
        lookups.iter().for_each(Lookup::prefetch_row);
        for (position, lookup) in lookups.iter().enumerate() {
            let use_row = |row: LiveRow<'_>, bytes| use_row(position, row, bytes);
            rows.push(lookup.query(&self.snapshots, self.now, use_row).0?);
        }
        Ok(())
    }
}

impl Version {
    /// Shows `use_row` the newest state of a row, or its absence, for a write to depend on.
    pub fn read_for_write<T>(
        &self,
        key: RowKey<'_>,
        now: Millis,
        mut use_row: impl FnMut(Option<LiveRow<'_>>) -> Result<T>,
    ) -> Result<T> {
        let lookup = self.look_up(key, Purpose::Query);
        let (used, _) = lookup.query(&[], now, |row, bytes| Ok(Some((use_row(Some(row)), bytes))));
        used?.unwrap_or_else(|| use_row(None))
    }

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
        Lookup { version: self, key, partition_hash, key_hash, purpose, files }
    }
}

impl<'a> Lookup<'a> {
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
        self.find(snapshots, now, &mut found, stats)?;
        let mut merged = Vec::new();
        let bytes = match &found.versions[..] {
            [] => return Ok(None),
            [only] => only,
            several => merge_versions(several.iter().map(|version| &**version), &mut merged)?
                .map_or(&merged[..], |position| &several[position]),
        };
        let row =
            LiveRow { row: StoredRow::parse(bytes)?, deleted_through: found.deleted_through, now };
        let user_bytes = row.user_bytes()?;
        stats.dead_rows_skipped += u64::from(user_bytes.is_none());
        Ok(user_bytes.map(|user_bytes| use_row(row, user_bytes)))
    }

    /// Shows `use_row` the row as it would be with `more` versions, which its tombstones may hide.
    pub fn get_with<T>(
        &self,
        more: &[u8],
        now: Millis,
        use_row: impl FnOnce(LiveRow<'_>) -> T,
    ) -> Result<T> {
        let mut found = Found::new();
        self.find(&[], now, &mut found, &mut ReadStats::default())?;
        let row = MergedRow::of(found.versions.iter().map(|own| &**own).chain([more]))?.encoded();
        let deleted_through = found.deleted_through;
        Ok(use_row(LiveRow { row: StoredRow::parse(&row)?, deleted_through, now }))
    }

    /// Brings the row's blocks into memory. The read that follows reports any error.
    pub fn warm_up(&self, now: Millis) {
        _ = self.find(&[], now, &mut Found::new(), &mut ReadStats::default());
    }

    /// The highest stamp that a write to the row must pass, be it of a value or a tombstone.
    pub fn newest_stamp(&self) -> Result<Stamp> {
        let mut found = Found::new();
        // At the end of time the most rows are dead, and the blob references of those need no resolving.
        self.find(&[], Millis::NEVER, &mut found, &mut ReadStats::default())?;
        let mut versions = found.versions.iter().map(|version| StoredRow::parse(version));
        versions.try_fold(found.deleted_through, |newest, row| Ok(newest.max(row?.stamp())))
    }

    fn find(
        &self,
        snapshots: &[MemtableSnapshot],
        now: Millis,
        found: &mut Found<'a>,
        stats: &mut ReadStats,
    ) -> Result<()> {
        let &Self { version, key, partition_hash, key_hash, purpose, .. } = self;
        for (position, memtable) in version.memtables.iter().enumerate() {
            if memtable.is_empty() {
                continue;
            }
            let (versions, deleted_through) =
                memtable.get(key, partition_hash, snapshots.get(position));
            found.add_range_tombstone(deleted_through);
            for version in versions.into_iter().flatten() {
                stats.bytes_touched += (key.bytes.len() + version.len()) as u64;
                found.add_version(Bytes::borrowed(version))?;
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
            if may_hold_row && file.may_hold_row(key, key_hash, purpose, stats)? {
                match file.get(key.bytes, key_hash, purpose, stats)? {
                    Some(stored) if !BlobRef::is(&stored) || found.is_dead(&stored, now)? => {
                        found.add_version(stored)?;
                    }
                    Some(stored) => {
                        let row = file.resolve_blob((key.bytes, &stored), purpose, stats)?;
                        found.add_version(row.unwrap_or(stored))?;
                    }
                    None => stats.false_positives += stats.filter_probes - probes,
                }
            }
        }
        Ok(())
    }
}
