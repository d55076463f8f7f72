//! Gathers the statistics of the files and the memory.

use super::{State, VersionSet};
use crate::stats::{ApartStats, MemoryStats, RunStats, SpaceStats, Stats, TableStats, Usage, sum};
use crate::storage::garbage::BlobUsage;
use crate::storage::lsm_tree::LsmTree;
use crate::storage::manifest::TableMeta;
use crate::storage::sstable::bytes_of;
use crate::storage::wal::Status;

impl VersionSet {
    /// All but the columns and the live and dead bytes, which take a table's types to measure. `of_writer` is what the
    /// writer has told a read-only open.
    pub fn stats(&self, of_writer: &Status) -> Stats {
        self.delete_obsolete_files();
        let context = &self.context;
        let state = self.state.lock();
        let manifest = &state.manifest;
        let tables = manifest.tables.values().zip(state.trees.values());
        let mut tables: Vec<_> =
            tables.map(|(table, tree)| table_stats(&state, table, tree)).collect();
        tables.sort_by(|a, b| a.name.cmp(&b.name));

        let space = SpaceStats {
            sstable_bytes: manifest.tables.values().map(TableMeta::bytes).sum(),
            pinned_bytes: state.pinned_bytes(None) + state.compounds.dead_bytes(),
            log_bytes: manifest.segments.iter().map(|segment| segment.bytes).sum(),
            manifest_bytes: state.manifest_bytes + context.status.bytes() + of_writer.bytes,
            ..SpaceStats::default()
        };
        let space = with_sums(space, manifest.totals.peak_disk_bytes);
        let mut total =
            Usage { writes: manifest.totals.writes, reads: manifest.totals.reads, space };
        for table in &tables {
            total.writes += table.usage.writes;
            total.reads += table.usage.reads;
        }

        let memtable_bytes = |tree: &LsmTree| {
            tree.version.load().memtables.iter().map(|m| m.bytes() as u64).sum::<u64>()
        };
        let memory = MemoryStats {
            budget_bytes: context.config.memory_budget as u64,
            memtable_bytes: state.trees.values().map(|tree| memtable_bytes(tree)).sum(),
            cache_bytes: context.cache.bytes(),
        };
        Stats {
            total,
            tables,
            memory,
            stalls: context.throttle.stalls(),
            background_error: context.background_error().or_else(|| of_writer.failure.clone()),
            clock_lag: context.stamps.clock.lag(),
        }
    }
}

fn table_stats(state: &State, table: &TableMeta, tree: &LsmTree) -> TableStats {
    let unflushed = tree.unflushed();
    let mut writes = table.totals.writes;
    writes += unflushed;
    let space = SpaceStats {
        sstable_bytes: table.bytes(),
        pinned_bytes: state.pinned_bytes(Some(tree.id)),
        log_bytes: unflushed.log_bytes,
        ..SpaceStats::default()
    };
    let space = with_sums(space, table.totals.peak_disk_bytes);
    let runs = table.runs.iter().map(|run| RunStats {
        level: run.level,
        files: run.files.len(),
        bytes: bytes_of(&run.files),
    });
    let mut runs: Vec<_> = runs.collect();
    runs.sort_by_key(|run| run.level);
    TableStats {
        name: table.name.clone(),
        strategy: table.settings.strategy.name.clone(),
        runs,
        apart: ApartStats {
            files: table.blob_files.len(),
            bytes: bytes_of(&table.blob_files),
            unclaimed_bytes: BlobUsage::of(&table.runs, &table.blob_files).dead_bytes(),
        },
        columns: Vec::new(),
        unflushed,
        debt_bytes: tree.debt(),
        usage: Usage { writes, reads: tree.reads(), space },
    }
}

fn with_sums(space: SpaceStats, earlier_peak: u64) -> SpaceStats {
    let disk_bytes =
        sum([space.sstable_bytes, space.pinned_bytes, space.log_bytes, space.manifest_bytes]);
    SpaceStats { disk_bytes, peak_disk_bytes: earlier_peak.max(disk_bytes), ..space }
}
