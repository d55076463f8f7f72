//! What the manifest says. The order of fields and variants here is the file format.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::clock::Time;
use crate::row::DroppedColumn;
use crate::stats::{ReadStats, StallStats, WriteStats};

use crate::storage::sstable::{FileInfo, Filter, bytes_of};
use crate::storage::wal::{SegmentInfo, Sequence, SyncMarker, TableId};
use crate::time::Stamp;
use crate::vfs::{FileName, FileNumber};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct ManifestState {
    /// How often the state has changed.
    pub changes: u64,
    pub last_file: FileNumber,
    pub last_table: TableId,
    /// The SSTables hold exactly the commits up to this one, for all tables.
    pub flushed: Sequence,
    /// The log must reach at least this far, or it is damaged.
    pub durable: Sequence,
    /// No stamp that the engine has given lies above this.
    pub last_stamp: Stamp,
    /// How far restamps have lowered that, in all.
    pub lowered_by: i64,
    pub time: Time,
    /// The log, oldest first.
    pub segments: Vec<SegmentInfo>,
    pub tables: BTreeMap<TableId, TableMeta>,
    /// The part of the schema that belongs to no table. Opaque to the engine.
    pub keyspaces: Arc<[u8]>,
    /// The manifest's own bytes and those of dropped tables. Its peak is the whole database's.
    pub totals: Totals,
    pub stalls: StallStats,
    /// Compound files up to this one may hold what has been dropped, so none of them may keep a dead member.
    pub erase_through: FileNumber,
    /// For the statistics of other processes. None of them is needed, and most are gone already.
    pub retired: Vec<ObsoleteFile>,
}

/// An SSTable that has been replaced, and stays on disk for as long as a reader holds it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct ObsoleteFile {
    pub table: TableId,
    pub number: FileNumber,
    pub bytes: u64,
}

impl ObsoleteFile {
    pub fn new(table: TableId, file: &FileInfo) -> Self {
        Self { table, number: file.number, bytes: file.bytes }
    }
}

impl ManifestState {
    /// A copy with only these of its tables, and no retired files.
    pub fn part(&self, ids: impl IntoIterator<Item = TableId>) -> Self {
        let table = |id| Some((id, self.tables.get(&id)?.clone()));
        Self {
            tables: ids.into_iter().filter_map(table).collect(),
            segments: self.segments.clone(),
            keyspaces: self.keyspaces.clone(),
            retired: Vec::new(),
            ..*self
        }
    }

    /// Becomes `after` in all that its [part](Self::part) `before` has.
    pub fn replace_part(&mut self, before: &Self, mut after: Self) {
        let mut tables = std::mem::take(&mut self.tables);
        before.tables.keys().for_each(|id| _ = tables.remove(id));
        tables.extend(std::mem::take(&mut after.tables));
        *self = Self { tables, ..after };
    }

    /// Whether nothing has happened since the database was created.
    pub fn is_new(&self) -> bool {
        (self.last_file, self.last_table) == Default::default()
    }

    /// The last commit that the log must hold, by this manifest or by the sync marker.
    pub fn durable_with(&self, marker: Option<SyncMarker>) -> Sequence {
        // A marker says nothing of a log without its segment, since a recovery or a repair may have
        // numbered the commits anew.
        let marker =
            marker.filter(|marker| self.segments.iter().any(|own| own.number == marker.segment));
        self.durable.max(Sequence(marker.map_or(0, |marker| marker.sequence)))
    }

    /// Every log segment and every file that holds an SSTable, once, with its size.
    pub fn files(&self) -> impl Iterator<Item = (FileName, u64)> {
        let segments =
            self.segments.iter().map(|segment| (FileName::Log(segment.number), segment.bytes));
        let sstables = self.tables.values().flat_map(TableMeta::files);
        let mut compounds = BTreeSet::new();
        let sstables =
            sstables.filter(move |file| file.compound.is_none_or(|own| compounds.insert(own.file)));
        segments.chain(sstables.map(|file| (file.file_name(), file.file_bytes())))
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct TableMeta {
    pub name: String,
    /// Opaque to the engine.
    pub schema: Arc<[u8]>,
    pub settings: Settings,
    /// Replay skips this table's commits up to here.
    pub truncated: Sequence,
    pub runs: Vec<Run>,
    /// Those that the runs' blob references lead to.
    pub blob_files: Vec<Arc<FileInfo>>,
    /// Its user and log bytes count only commits that replay would not count again.
    pub totals: Totals,
}

impl TableMeta {
    /// All of its SSTables, the blob files first.
    pub fn files(&self) -> impl Iterator<Item = &Arc<FileInfo>> {
        self.blob_files.iter().chain(self.runs.iter().flat_map(Run::files))
    }

    /// Takes in the blob files among new `files`, and returns the others as a run on level 0.
    pub fn adopt(&mut self, mut files: Vec<Arc<FileInfo>>) -> Option<Run> {
        self.blob_files.extend(files.extract_if(.., |file| file.is_blob_file));
        (!files.is_empty()).then_some(Run { level: 0, files })
    }

    pub fn add_flushed(&mut self, files: Vec<Arc<FileInfo>>) {
        self.totals.writes.flush_bytes += bytes_of(&files);
        let run = self.adopt(files);
        self.runs.extend(run);
    }

    /// Puts `outputs` in the place of one SSTable, whose kind and keys they must keep to.
    pub fn replace(&mut self, number: FileNumber, outputs: Vec<Arc<FileInfo>>) {
        for files in self.runs.iter_mut().map(|run| &mut run.files).chain([&mut self.blob_files]) {
            if let Some(at) = files.iter().position(|own| own.number == number) {
                files.splice(at..=at, outputs);
                break;
            }
        }
        self.runs.retain(|run| !run.files.is_empty());
    }

    pub fn live_blob_files(&self) -> BTreeSet<FileNumber> {
        let skipped = usize::from(planted!(BlobFileRemovedEarly) && self.runs.len() > 1);
        let files = self.runs.iter().skip(skipped).flat_map(Run::files);
        files.flat_map(|file| file.blob_refs.keys().copied()).collect()
    }

    pub fn forget_dead_blob_files(&mut self) {
        let live = self.live_blob_files();
        self.blob_files.retain(|file| live.contains(&file.number));
    }

    pub fn bytes(&self) -> u64 {
        bytes_of(self.files())
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub writes: WriteStats,
    pub reads: ReadStats,
    pub peak_disk_bytes: u64,
}

/// How a table's files are written and compacted.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub strategy: StrategySpec,
    pub compression: Compression,
    pub filter: Filter,
    /// The size from which a row is kept apart, if any is.
    pub apart_bytes: Option<u32>,
    /// How long tombstones are kept. `None` if the table takes no callers' timestamps, so that no
    /// later write can be older than a tombstone.
    pub grace: Option<Duration>,
    /// Oldest first. It only grows, so a count tells which of them a file was written without.
    pub dropped_columns: Vec<DroppedColumn>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StrategySpec {
    pub name: String,
    pub parameters: Vec<u64>,
}

/// How a table's files are compressed. Rows are stored as columns where that is much smaller, and other blocks may be
/// given to lz4.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Compression {
    /// No columns and no lz4: each row is stored as it is.
    Never,
    /// Columns from the first flush on. Of the other rows, four times the memory budget stays plain, and is read
    /// in place, several times faster. Compactions give the rest to lz4, and what has been compressed stays so.
    #[default]
    Cold,
    /// Columns, and lz4 for all other blocks.
    Always,
}

/// A sorted run: files in key order that do not overlap. A read consults one file of each run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub(crate) level: u8,
    /// Never empty.
    pub(crate) files: Vec<Arc<FileInfo>>,
}

impl Run {
    /// A label for the strategy's own use. A flush makes a run on level 0.
    pub fn level(&self) -> u8 {
        self.level
    }

    /// Its files, in key order.
    pub fn files(&self) -> &[Arc<FileInfo>] {
        &self.files
    }

    /// The sum of its files' [`plain_bytes`](FileInfo::plain_bytes).
    pub fn plain_bytes(&self) -> u64 {
        self.files.iter().map(|file| file.plain_bytes).sum()
    }

    /// Its files that overlap `keys`.
    pub fn overlapping(&self, keys: std::ops::Range<&[u8]>) -> &[Arc<FileInfo>] {
        let rest = &self.files[self.files.partition_point(|file| *file.end <= *keys.start)..];
        &rest[..rest.partition_point(|file| *file.start < *keys.end)]
    }
}

impl Settings {
    pub fn note_dropped(&mut self, columns: impl IntoIterator<Item = DroppedColumn>) {
        for column in columns {
            if !self.dropped_columns.contains(&column) {
                self.dropped_columns.push(column);
            }
        }
    }
}
