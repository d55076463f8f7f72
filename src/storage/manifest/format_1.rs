//! The manifest of release 0.1. The order of the fields here is that format.
//!
//! Its other files are valid in format 2 as they are. So the migration is the next change of the manifest,
//! which is atomic like any other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::state::{self, Compression, ObsoleteFile, StrategySpec, Totals};
use crate::clock::Time;
use crate::stats::StallStats;
use crate::storage::sstable::{self, Filter};
use crate::storage::wal::{SegmentInfo, Sequence, TableId};
use crate::time::{Millis, Stamp, StampRange};
use crate::vfs::FileNumber;

#[derive(Deserialize)]
pub(super) struct ManifestState {
    changes: u64,
    last_file: FileNumber,
    last_table: TableId,
    flushed: Sequence,
    durable: Sequence,
    last_stamp: Stamp,
    last_time: Millis,
    segments: Vec<SegmentInfo>,
    tables: BTreeMap<TableId, TableMeta>,
    keyspaces: Arc<[u8]>,
    totals: Totals,
    stalls: StallStats,
    retired: Vec<ObsoleteFile>,
}

impl ManifestState {
    pub fn upgrade(self) -> state::ManifestState {
        state::ManifestState {
            changes: self.changes,
            last_file: self.last_file,
            last_table: self.last_table,
            flushed: self.flushed,
            durable: if planted!(UpgradeLosesLog) { self.flushed } else { self.durable },
            last_stamp: self.last_stamp,
            lowered_by: 0,
            // Release 0.1 purged by this time.
            time: Time::trusted(self.last_time),
            segments: if planted!(UpgradeLosesLog) { Vec::new() } else { self.segments },
            tables: self.tables.into_iter().map(|(id, table)| (id, table.upgrade())).collect(),
            keyspaces: self.keyspaces,
            totals: self.totals,
            stalls: self.stalls,
            erase_through: FileNumber::default(),
            retired: self.retired,
        }
    }
}

#[derive(Deserialize)]
struct TableMeta {
    name: String,
    schema: Arc<[u8]>,
    settings: Settings,
    truncated: Sequence,
    runs: Vec<Run>,
    blob_files: Vec<FileInfo>,
    totals: Totals,
}

#[derive(Deserialize)]
struct Settings {
    strategy: StrategySpec,
    compression: Compression,
    filter: Filter,
    apart_bytes: Option<u32>,
    grace: Option<Duration>,
}

#[derive(Deserialize)]
struct Run {
    level: u8,
    files: Vec<FileInfo>,
}

impl TableMeta {
    fn upgrade(self) -> state::TableMeta {
        let files = |files: Vec<FileInfo>| files.into_iter().map(FileInfo::upgrade).collect();
        let run = |run: Run| state::Run { level: run.level, files: files(run.files) };
        let Settings { strategy, compression, filter, apart_bytes, grace } = self.settings;
        let dropped_columns = Vec::new();
        let settings =
            state::Settings { strategy, compression, filter, apart_bytes, grace, dropped_columns };
        state::TableMeta {
            name: self.name,
            schema: self.schema,
            settings,
            truncated: self.truncated,
            runs: self.runs.into_iter().map(run).collect(),
            blob_files: files(self.blob_files),
            totals: self.totals,
        }
    }
}

#[derive(Deserialize)]
struct FileInfo {
    number: FileNumber,
    bytes: u64,
    plain_bytes: u64,
    compressed: bool,
    rows: u64,
    range_tombstones: u64,
    tombstones: u64,
    start: Vec<u8>,
    end: Vec<u8>,
    first_clustering: Vec<u8>,
    last_clustering: Vec<u8>,
    row_stamps: StampRange,
    newest: Stamp,
    first_death: Millis,
    last_death: Millis,
    is_blob_file: bool,
    blob_refs: BTreeMap<FileNumber, u64>,
}

impl FileInfo {
    fn upgrade(self) -> Arc<sstable::FileInfo> {
        let loses_tombstones = planted!(UpgradeLosesRangeTombstones);
        Arc::new(sstable::FileInfo {
            number: self.number,
            bytes: self.bytes,
            plain_bytes: self.plain_bytes,
            compressed: self.compressed,
            rows: self.rows,
            range_tombstones: if loses_tombstones { 0 } else { self.range_tombstones },
            tombstones: self.tombstones,
            start: self.start,
            end: self.end,
            first_clustering: self.first_clustering,
            last_clustering: self.last_clustering,
            row_stamps: self.row_stamps,
            newest: self.newest,
            first_death: self.first_death,
            last_death: self.last_death,
            may_expire: self.first_death != Millis::NEVER && !planted!(UpgradeLosesExpiry),
            is_blob_file: self.is_blob_file,
            blob_refs: self.blob_refs,
            dropped_columns: 0,
            compound: None,
        })
    }
}
