//! Gathers the statistics.

use std::sync::atomic::Ordering::Relaxed;

use super::ledger::Ledger;
use super::{Engine, Tree};
use crate::compaction::reclaim::Claims;
use crate::manifest::TableEntry;
use crate::stats::{ApartStats, MemoryStats, RunStats, SpaceStats, Stats, TableStats, Usage, sum};

impl Engine {
    /// All but the live and dead bytes, which take a table's types to measure.
    pub fn stats(&self) -> Stats {
        self.sweep();
        let ledger = self.ledger.lock();
        let catalog = &ledger.catalog;
        let tables = catalog.tables.values().zip(ledger.trees.values());
        let mut tables: Vec<_> =
            tables.map(|(table, tree)| table_stats(&ledger, table, tree)).collect();
        tables.sort_by(|a, b| a.name.cmp(&b.name));

        let space = SpaceStats {
            sstable_bytes: catalog.tables.values().map(TableEntry::bytes).sum(),
            pinned_bytes: ledger.pinned_bytes(None),
            log_bytes: catalog.segments.iter().map(|segment| segment.bytes).sum(),
            manifest_bytes: ledger.manifest_bytes + self.status.bytes() + self.writers_status.bytes,
            ..SpaceStats::default()
        };
        let space = with_sums(space, catalog.totals.peak_disk_bytes);
        let mut total = Usage { writes: catalog.totals.writes, reads: catalog.totals.reads, space };
        for table in &tables {
            total.writes += table.usage.writes;
            total.reads += table.usage.reads;
        }

        let memtable_bytes =
            |tree: &Tree| tree.view.load().memtables.iter().map(|m| m.bytes() as u64).sum::<u64>();
        let memory = MemoryStats {
            budget_bytes: self.config.memory_budget as u64,
            memtable_bytes: ledger.trees.values().map(|tree| memtable_bytes(tree)).sum(),
            cache_bytes: self.shelf.bytes(),
        };
        Stats {
            total,
            tables,
            memory,
            stalls: self.throttle.stalls(),
            background_error: self.background_error(&ledger),
            clock_lag: self.clock.lag(),
        }
    }

    fn background_error(&self, ledger: &Ledger) -> Option<String> {
        let of_panic = || self.check_sound().err().filter(|_| self.broken.load(Relaxed));
        let of_compaction = || {
            ledger.trees.values().find_map(|tree| Some(tree.setback.lock().as_ref()?.error.clone()))
        };
        let own = self.flush_error.lock().clone().or_else(of_panic).or_else(of_compaction);
        own.map(|error| error.to_string()).or_else(|| self.writers_status.failure.clone())
    }

    /// Tells the process's log and other processes when background work begins to fail, or ceases to.
    pub(super) fn report_background_error(&self) {
        // Two reports must not overtake each other, so the lock is held until the end.
        let ledger = self.ledger.lock();
        let error = self.background_error(&ledger);
        if ledger.lock.is_some() && self.status.set_failure(error.as_deref()) {
            let database = self.directory.path().display();
            match error {
                Some(error) => tracing::error!(%database, "background work is failing: {error}"),
                None => tracing::info!(%database, "background work succeeds again"),
            }
        }
    }
}

fn table_stats(ledger: &Ledger, table: &TableEntry, tree: &Tree) -> TableStats {
    let (mut writes, unflushed) = (table.totals.writes, tree.unflushed());
    writes += unflushed;
    let space = SpaceStats {
        sstable_bytes: table.bytes(),
        pinned_bytes: ledger.pinned_bytes(Some(tree.id)),
        log_bytes: unflushed.log_bytes,
        ..SpaceStats::default()
    };
    let runs = table.runs.iter().map(|run| RunStats {
        level: run.level,
        files: run.files.len(),
        bytes: run.files.iter().map(|file| file.bytes).sum(),
    });
    let mut runs: Vec<_> = runs.collect();
    runs.sort_by_key(|run| run.level);
    TableStats {
        name: table.name.clone(),
        strategy: table.settings.strategy.name.clone(),
        runs,
        apart: ApartStats {
            files: table.value_files.len(),
            bytes: table.value_files.iter().map(|file| file.bytes).sum(),
            unclaimed_bytes: Claims::of(&table.runs, &table.value_files).unclaimed_bytes(),
        },
        unflushed,
        debt_bytes: tree.debt.load(Relaxed),
        usage: Usage {
            writes,
            reads: tree.reads.total(),
            space: with_sums(space, table.totals.peak_disk_bytes),
        },
    }
}

fn with_sums(space: SpaceStats, earlier_peak: u64) -> SpaceStats {
    let disk_bytes =
        sum([space.sstable_bytes, space.pinned_bytes, space.log_bytes, space.manifest_bytes]);
    SpaceStats { disk_bytes, peak_disk_bytes: earlier_peak.max(disk_bytes), ..space }
}
