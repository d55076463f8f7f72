//! The tables and their files. An edit changes the manifest first and what readers see second, and a file
//! is removed only after both have let it go.

mod edit;
mod stats;
mod table_state;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

pub(crate) use edit::{Definition, TableEdit, VersionEdit};
pub(crate) use table_state::{BUFFERS_KEPT_PLAIN, TableState, output_options, uncompressed_bytes};

use super::context::Context;
use super::lsm_tree::LsmTree;
use super::manifest::{ManifestState, ObsoleteFile, PendingManifest, TableMeta};
use super::read::{ReadState, SortedRun, Version};
use super::sstable::{FileInfo, SsTable};
use super::wal::TableId;
use crate::clock::Time;
use crate::error::{ErrorKind, Result};
use crate::threading::{AtomicBool, Mutex, rank};
use crate::vfs::{FileName, Lock};

pub(crate) struct VersionSet {
    context: Arc<Context>,
    state: Mutex<rank::Versions, State>,
    /// An edit has failed halfway, so the manifest on disk may not be the one in memory.
    is_poisoned: AtomicBool,
}

#[derive(Default)]
struct State {
    /// Each tree's version shows the same files.
    manifest: ManifestState,
    manifest_bytes: u64,
    trees: BTreeMap<TableId, Arc<LsmTree>>,
    /// Replaced files, which a reader may still hold.
    obsolete: Vec<(TableId, Arc<SsTable>)>,
    /// Those that the writer still held when a read-only open looked.
    pinned_by_writer: Vec<ObsoleteFile>,
    /// Files that only a poisoned manifest may name.
    orphans: Vec<FileName>,
    /// `None` if the directory is not ours to change.
    lock: Option<Lock>,
}

/// How a process has the directory.
pub(crate) enum Access {
    Writer(Lock),
    /// With the obsolete files that the writer still holds.
    ReadOnly(Vec<ObsoleteFile>),
}

impl State {
    fn pinned(&self) -> impl Iterator<Item = ObsoleteFile> {
        let own = self.obsolete.iter().map(|(table, file)| ObsoleteFile::new(*table, &file.info));
        own.chain(self.pinned_by_writer.iter().copied())
    }

    fn pinned_bytes(&self, table: Option<TableId>) -> u64 {
        let files = self.pinned().filter(|file| table.is_none_or(|table| table == file.table));
        files.fold(0, |sum, file| sum.saturating_add(file.bytes))
    }

    /// The files that readers may hold once the manifest names only `kept`.
    fn pinned_beside(&self, kept: &BTreeSet<(FileName, u64)>) -> Vec<ObsoleteFile> {
        let tables = self.manifest.tables.iter();
        let files =
            tables.flat_map(|(&id, table)| table.files().map(move |f| ObsoleteFile::new(id, f)));
        let replaced = files.filter(|f| !kept.contains(&(FileName::SsTable(f.number), f.bytes)));
        self.pinned().chain(replaced).collect()
    }
}

impl VersionSet {
    pub fn new(
        context: Arc<Context>,
        mut manifest: ManifestState,
        manifest_bytes: u64,
        access: Access,
    ) -> Self {
        manifest.totals.writes.manifest_bytes += manifest_bytes;
        let mut state = State { manifest, manifest_bytes, ..State::default() };
        match access {
            Access::Writer(lock) => state.lock = Some(lock),
            Access::ReadOnly(pinned) => state.pinned_by_writer = pinned,
        }
        install_versions(&context, &mut state, &VersionEdit::default());
        Self { context, state: Mutex::new(state), is_poisoned: false.into() }
    }

    /// Makes the edit durable, and then shows it to readers. Its new files must have been synced. After an
    /// error nothing has changed, and those files are gone or will be.
    pub fn log_and_apply(&self, edit: &VersionEdit<'_>) -> Result<()> {
        let mut state = self.state.lock();
        // The time is taken now, since it must be trusted as far as anything in the edit was purged.
        self.apply_at(self.context.stamps.clock.time(), &mut state, edit)
    }

    fn apply_at(&self, time: Time, state: &mut State, edit: &VersionEdit<'_>) -> Result<()> {
        let directory = &self.context.directory;
        if state.lock.is_none() {
            return Err(self.context.closed_error());
        }
        let mut next = ManifestState { time, ..state.manifest.clone() };
        if !edit.apply(&mut next, &self.context)? {
            return Ok(());
        }
        next.tables.values_mut().for_each(TableMeta::forget_dead_blob_files);
        let before: BTreeSet<_> = state.manifest.files().collect();
        let after: BTreeSet<_> = next.files().collect();
        let on_disk =
            before.union(&after).map(|(_, bytes)| bytes).sum::<u64>() + state.pinned_bytes(None);
        next.totals.peak_disk_bytes =
            next.totals.peak_disk_bytes.max(on_disk + state.manifest_bytes);
        next.changes = next.changes.saturating_add(1);
        next.retired = state.pinned_beside(&after);
        self.copy_counters(state, &mut next);

        let written = PendingManifest::write(directory, &next).and_then(|pending| {
            let published = pending.publish();
            self.is_poisoned.store(published.is_err(), Release);
            published.map(|()| pending.bytes)
        });
        if written.is_err() {
            state.orphans.extend(after.difference(&before).map(|&(name, _)| name));
        }
        if !self.is_poisoned() {
            state.orphans.drain(..).for_each(|name| directory.discard(name));
        }
        state.manifest_bytes = written?;
        next.totals.writes.manifest_bytes += state.manifest_bytes;
        state.manifest = next;
        install_versions(&self.context, state, edit);
        let logs = before.difference(&after).filter(|(name, _)| matches!(name, FileName::Log(_)));
        logs.for_each(|&(name, _)| directory.discard(name));
        Ok(())
    }

    /// Copies in what changes without an edit.
    fn copy_counters(&self, state: &State, next: &mut ManifestState) {
        next.last_file = self.context.last_file_number();
        // Until recovery has flushed, the log knows less than the manifest did.
        next.durable = next.durable.max(self.context.log.durable()).max(next.flushed);
        next.stalls = self.context.throttle.stalls();
        self.context.stamps.copy_into(next);
        for (id, table) in &mut next.tables {
            let Some(tree) = state.trees.get(id) else { continue };
            table.totals.reads = tree.reads();
            let before = state.manifest.tables.get(id).into_iter().flat_map(TableMeta::files);
            let files: BTreeMap<_, _> =
                before.chain(table.files()).map(|file| (file.number, file.bytes)).collect();
            let on_disk = files.values().sum::<u64>() + state.pinned_bytes(Some(*id));
            table.totals.peak_disk_bytes = table.totals.peak_disk_bytes.max(on_disk);
        }
    }

    #[inline]
    pub fn is_poisoned(&self) -> bool {
        self.is_poisoned.load(Acquire)
    }

    /// A leap that stayed in the manifest would seem to have held, if the clock leapt again while the
    /// database was closed.
    pub fn store_time_if_back(&self) -> Result<()> {
        let stored = self.state.lock().manifest.time.now;
        let is_back = stored > self.context.stamps.clock.now();
        if is_back { self.log_and_apply(&VersionEdit::default()) } else { Ok(()) }
    }

    pub fn store_read_counters(&self) -> Result<()> {
        let mut state = self.state.lock();
        let is_poisoned = self.is_poisoned();
        let mut tables = state.manifest.tables.values().zip(state.trees.values());
        if !is_poisoned && tables.all(|(table, tree)| table.totals.reads == tree.reads()) {
            return Ok(());
        }
        // Reads store no time, so one under a wrong clock leaves no trace of that.
        match self.apply_at(state.manifest.time, &mut state, &VersionEdit::default()) {
            // A program that only read should not fail for want of room to count its reads.
            Err(error) if error.kind() == ErrorKind::StorageFull && !is_poisoned => Ok(()),
            other => other,
        }
    }

    /// In the order of their ids.
    pub fn trees(&self) -> Vec<Arc<LsmTree>> {
        self.state.lock().trees.values().cloned().collect()
    }

    pub fn manifest<T>(&self, read: impl FnOnce(&ManifestState) -> T) -> T {
        read(&self.state.lock().manifest)
    }

    /// `None` if the table has been dropped.
    pub fn table_state(&self, tree: &LsmTree) -> Result<Option<TableState>> {
        // These two are read in this order and before the version, so that every write below both is in the version.
        let next_stamp = self.context.stamps.last().next();
        let pending = tree.ingest.min_stamp();
        let load_stamp = pending.filter(|_| !planted!(PurgeIgnoresLoad));
        let state = self.state.lock();
        if state.lock.is_none() {
            return Err(self.context.closed_error());
        }
        Ok(state.manifest.tables.get(&tree.id).map(|meta| TableState {
            meta: meta.clone(),
            version: Version::clone(&tree.version.load()),
            next_stamp: next_stamp.min(load_stamp.unwrap_or(next_stamp)),
            awaits_ingest: pending.is_some(),
            purge_time: self.context.stamps.purge_time(),
            now: self.context.stamps.clock.now(),
        }))
    }

    /// Asks the strategy for the table's debt, after its files have changed.
    pub fn update_debt(&self, tree: &LsmTree) {
        let runs =
            self.manifest(|manifest| manifest.tables.get(&tree.id).map(|table| table.runs.clone()));
        // The compaction thread reports a strategy's faults.
        _ = tree.plan(&self.context, &runs.unwrap_or_default());
    }

    /// The manifest of a copy without a log, as yet without the memtables' rows, and each of its tables as
    /// it is at the trusted time. Commits must be paused.
    pub fn for_backup(&self) -> (ManifestState, Vec<ReadState>) {
        let state = self.state.lock();
        let time = self.context.stamps.clock.time();
        let flushed = self.context.log.appended();
        let mut manifest =
            ManifestState { time, flushed, segments: Vec::new(), ..state.manifest.clone() };
        self.copy_counters(&state, &mut manifest);
        for (table, tree) in manifest.tables.values_mut().zip(state.trees.values()) {
            table.totals.writes += tree.unflushed();
        }
        let tables = state.trees.values().map(|tree| tree.read_state_at(time.trusted));
        (manifest, tables.collect())
    }

    /// Removes the replaced files that no reader holds any more.
    pub fn delete_obsolete_files(&self) {
        while !self.context.is_in_forked_child() {
            let mut state = self.state.lock();
            if state.lock.is_none() {
                return;
            }
            let unheld: Vec<_> =
                state.obsolete.extract_if(.., |(_, file)| Arc::strong_count(file) == 1).collect();
            // Freeing a large file is slow, and no number is used twice, so this needs no lock.
            drop(state);
            // A file holds its blob files, which the next round may then find unheld.
            let held_others = unheld.iter().any(|(_, file)| !file.blob_files.is_empty());
            unheld.into_iter().for_each(|(_, file)| self.context.cache.discard(file.info.number));
            if !held_others {
                return;
            }
        }
    }

    /// Lets another process have the directory. Every later edit fails.
    pub fn release(&self) {
        self.context.directory.release();
        self.state.lock().lock = None;
    }
}

/// Gives each table of the manifest a tree whose version shows its files.
fn install_versions(context: &Context, state: &mut State, edit: &VersionEdit<'_>) {
    let State { manifest, trees, obsolete, .. } = state;
    for (&id, meta) in &manifest.tables {
        trees.entry(id).or_insert_with(|| LsmTree::new(id, meta).into());
    }
    let edits: BTreeMap<_, _> = edit.tables.iter().map(|(tree, edit)| (tree.id, edit)).collect();
    trees.retain(|id, tree| {
        let meta = manifest.tables.get(id);
        if meta.is_none() {
            tree.mark_dropped();
        }
        let replaced = install_version(context, tree, meta, edits.get(id).copied());
        obsolete.extend(replaced.into_iter().map(|file| (*id, file)));
        meta.is_some()
    });
}

/// Returns the files that the tree no longer shows.
fn install_version(
    context: &Context,
    tree: &LsmTree,
    meta: Option<&TableMeta>,
    edit: Option<&TableEdit<'_>>,
) -> Vec<Arc<SsTable>> {
    let current = tree.version.load();
    let files = current.files().flat_map(|file| file.blob_files.iter().chain([file]));
    let mut shown: BTreeMap<_, _> = files.map(|file| (file.info.number, file.clone())).collect();
    let mut has_new_files = false;
    let mut open = |info: &Arc<FileInfo>, blob_files: &BTreeMap<_, Arc<SsTable>>| {
        shown.remove(&info.number).unwrap_or_else(|| {
            has_new_files = true;
            let referenced = info.blob_refs.keys().filter_map(|number| blob_files.get(number));
            SsTable::new(info.clone(), referenced.cloned().collect(), context.cache.clone()).into()
        })
    };
    let blob_files = meta.iter().flat_map(|meta| &meta.blob_files);
    let blob_files = blob_files.map(|info| (info.number, open(info, &BTreeMap::new()))).collect();
    let mut runs: Vec<_> = (meta.iter().flat_map(|meta| &meta.runs))
        .map(|run| SortedRun::new(run.files.iter().map(|f| open(f, &blob_files)).collect()))
        .collect();
    runs.sort_by_key(|run| std::cmp::Reverse(run.newest));
    // A freeze may change the memtables meanwhile, since it does not take this module's lock.
    tree.version.rcu(|version| {
        let mut memtables = version.memtables.clone();
        edit.inspect(|edit| edit.edit_memtables(&mut memtables));
        let same_memtables =
            memtables.iter().map(Arc::as_ptr).eq(version.memtables.iter().map(Arc::as_ptr));
        let has_changed = has_new_files || !shown.is_empty() || !same_memtables;
        let number = version.number + u64::from(has_changed);
        Version { memtables, runs: runs.clone(), reads: version.reads.clone(), number }
    });
    shown.into_values().collect()
}
