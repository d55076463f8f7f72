//! Changes the manifest, then what readers see, and removes a file only after both have let it go.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Engine, Tree};
use crate::clock::Time;
use crate::error::Result;
use crate::manifest::{Catalog, Draft, Retired, TableEntry};
use crate::memtable::Memtable;
use crate::sstable::{FileInfo, SsTable};
use crate::time::Stamp;
use crate::tree::{SortedRun, View};
use crate::vfs::{FileName, FileNumber, Lock};
use crate::wal::TableId;

pub(super) struct Ledger {
    /// What the manifest says. Each tree's view shows the same files.
    pub catalog: Catalog,
    pub manifest_bytes: u64,
    pub trees: BTreeMap<TableId, Arc<Tree>>,
    /// Replaced files, which a reader may still hold.
    pub obsolete: Vec<(TableId, Arc<SsTable>)>,
    /// Those that the writer still held when a read-only open looked.
    pub pinned_by_writer: Vec<Retired>,
    /// Files that only a manifest in doubt refers to.
    pub strays: Vec<FileName>,
    /// `None` once the directory is no longer ours to touch.
    pub lock: Option<Lock>,
}

impl Ledger {
    pub fn pinned_bytes(&self, table: Option<TableId>) -> u64 {
        let files = self.pinned().filter(|file| table.is_none_or(|table| table == file.table));
        files.fold(0, |sum, file| sum.saturating_add(file.bytes))
    }

    fn pinned(&self) -> impl Iterator<Item = Retired> {
        let own = self.obsolete.iter().map(|(table, file)| Retired::new(*table, &file.info));
        own.chain(self.pinned_by_writer.iter().copied())
    }

    /// The files that readers may hold once the manifest names only `kept`.
    fn retired_by(&self, kept: &BTreeSet<(FileName, u64)>) -> Vec<Retired> {
        let tables = self.catalog.tables.iter();
        let files = tables.flat_map(|(&id, table)| table.files().map(move |f| Retired::new(id, f)));
        let replaced = files.filter(|f| !kept.contains(&(FileName::SsTable(f.number), f.bytes)));
        self.pinned().chain(replaced).collect()
    }
}

impl Engine {
    /// Makes `next` the manifest, then shows its files to readers. In the same step for them,
    /// `edit_memtables` may change each table's memtables. After an error nothing has changed, and
    /// the files that only `next` names are gone or will be.
    pub(super) fn publish(
        &self,
        ledger: &mut Ledger,
        next: Catalog,
        edit_memtables: impl Fn(TableId, &mut Vec<Arc<Memtable>>),
    ) -> Result<()> {
        self.publish_as_of(self.clock.time(), ledger, next, edit_memtables)
    }

    /// `time` must be trusted as far as anything in `next` was purged.
    pub(super) fn publish_as_of(
        &self,
        time: Time,
        ledger: &mut Ledger,
        mut next: Catalog,
        edit_memtables: impl Fn(TableId, &mut Vec<Arc<Memtable>>),
    ) -> Result<()> {
        if ledger.lock.is_none() {
            return Err(self.closed_error());
        }
        next.tables.values_mut().for_each(TableEntry::forget_unclaimed_files);
        let before: BTreeSet<_> = ledger.catalog.files().collect();
        let after: BTreeSet<_> = next.files().collect();
        let on_disk =
            before.union(&after).map(|(_, bytes)| bytes).sum::<u64>() + ledger.pinned_bytes(None);
        next.totals.peak_disk_bytes =
            next.totals.peak_disk_bytes.max(on_disk + ledger.manifest_bytes);
        next.changes = ledger.catalog.changes.saturating_add(1);
        next.time = time;
        next.retired = ledger.retired_by(&after);
        self.bring_up_to_date(ledger, &mut next);

        let written = Draft::write(&self.directory, &next).and_then(|draft| {
            let published = draft.publish();
            self.manifest_in_doubt.store(published.is_err(), Release);
            published.map(|()| draft.bytes)
        });
        if written.is_err() {
            ledger.strays.extend(after.difference(&before).map(|&(name, _)| name));
        }
        if !self.manifest_in_doubt.load(Acquire) {
            ledger.strays.drain(..).for_each(|name| self.directory.discard(name));
        }
        ledger.manifest_bytes = written?;
        next.totals.writes.manifest_bytes += ledger.manifest_bytes;
        ledger.catalog = next;

        for (&id, tree) in &ledger.trees {
            let table = ledger.catalog.tables.get(&id);
            let replaced = self.show(tree, table, |memtables| edit_memtables(id, memtables));
            ledger.obsolete.extend(replaced.into_iter().map(|file| (id, file)));
        }
        for &(name, _) in
            before.difference(&after).filter(|(name, _)| matches!(name, FileName::Log(_)))
        {
            self.directory.discard(name);
        }
        Ok(())
    }

    /// Copies in what changes without the ledger's lock.
    pub(super) fn bring_up_to_date(&self, ledger: &Ledger, next: &mut Catalog) {
        next.last_file = FileNumber(self.last_file.load(Relaxed));
        // Until recovery has flushed, the log knows less than the manifest did.
        next.durable = next.durable.max(self.log.durable()).max(next.flushed);
        let lowered_by = self.lowered_by.lock();
        next.last_stamp = Stamp(self.last_stamp.load(Acquire));
        next.lowered_by = *lowered_by;
        drop(lowered_by);
        next.stalls = self.throttle.stalls();
        for (id, table) in &mut next.tables {
            let Some(tree) = ledger.trees.get(id) else { continue };
            table.totals.reads = tree.reads.total();
            let before = ledger.catalog.tables.get(id).into_iter().flat_map(|table| table.files());
            let files: BTreeMap<_, _> =
                before.chain(table.files()).map(|file| (file.number, file.bytes)).collect();
            let on_disk = files.values().sum::<u64>() + ledger.pinned_bytes(Some(*id));
            table.totals.peak_disk_bytes = table.totals.peak_disk_bytes.max(on_disk);
        }
    }

    /// Gives a tree a view of the files of `table`, and returns the files that it no longer shows.
    pub(super) fn show(
        &self,
        tree: &Tree,
        table: Option<&TableEntry>,
        edit_memtables: impl Fn(&mut Vec<Arc<Memtable>>),
    ) -> Vec<Arc<SsTable>> {
        let view = tree.view.load();
        let files = view.runs.iter().flat_map(|run| run.files.iter());
        let files = files.flat_map(|file| file.value_files.iter().chain([file]));
        let mut shown: BTreeMap<_, _> =
            files.map(|file| (file.info.number, file.clone())).collect();
        let mut has_new_files = false;
        let mut open = |info: &Arc<FileInfo>, value_files: &BTreeMap<_, Arc<SsTable>>| {
            shown.remove(&info.number).unwrap_or_else(|| {
                has_new_files = true;
                let claimed = info.claims.keys().filter_map(|number| value_files.get(number));
                Arc::new(SsTable::new(info.clone(), claimed.cloned().collect(), self.shelf.clone()))
            })
        };
        let value_files = table.iter().flat_map(|table| &table.value_files);
        let value_files =
            value_files.map(|info| (info.number, open(info, &BTreeMap::new()))).collect();
        let mut runs: Vec<_> = (table.iter().flat_map(|table| &table.runs))
            .map(|run| SortedRun::new(run.files.iter().map(|f| open(f, &value_files)).collect()))
            .collect();
        runs.sort_by_key(|run| std::cmp::Reverse(run.newest));
        // A freeze may change the memtables meanwhile.
        tree.view.rcu(|view| {
            let mut memtables = view.memtables.clone();
            edit_memtables(&mut memtables);
            let same_memtables =
                memtables.iter().map(Arc::as_ptr).eq(view.memtables.iter().map(Arc::as_ptr));
            let has_changed = has_new_files || !shown.is_empty() || !same_memtables;
            let number = view.number + u64::from(has_changed);
            View { memtables, runs: runs.clone(), crawls: view.crawls.clone(), number }
        });
        shown.into_values().collect()
    }

    /// Removes the replaced files that no reader holds any more.
    pub(super) fn sweep(&self) {
        while !self.is_in_forked_child() {
            let mut ledger = self.ledger.lock();
            if ledger.lock.is_none() {
                return;
            }
            let unheld: Vec<_> =
                ledger.obsolete.extract_if(.., |(_, file)| Arc::strong_count(file) == 1).collect();
            // Freeing a large file is slow, and no number is used twice, so this needs no lock.
            drop(ledger);
            let held_others = unheld.iter().any(|(_, file)| !file.value_files.is_empty());
            unheld.into_iter().for_each(|(_, file)| self.shelf.discard(file.info.number));
            if !held_others {
                return;
            }
        }
    }

    /// Removes files that no manifest has named.
    pub(super) fn discard_unused(&self, files: &[Arc<FileInfo>]) {
        files.iter().for_each(|file| self.shelf.discard(file.number));
    }
}
