//! The tables and their files. An edit changes the manifest first and what readers see second, and a file
//! is removed only after both have let it go.

mod compounds;
mod edit;
mod stats;
mod table_state;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use compounds::Compounds;
pub(crate) use edit::{Definition, TableEdit, VersionEdit};
pub(crate) use table_state::{BUFFERS_KEPT_PLAIN, TableState, output_options, uncompressed_bytes};

use super::context::{Context, Task};
use super::lsm_tree::LsmTree;
use super::manifest::{ManifestState, ManifestWriter, ObsoleteFile, PendingManifest, TableMeta};
use super::read::{ReadState, SortedRun, Version};
use super::sstable::{FileInfo, SsTable};
use super::wal::TableId;
use crate::clock::Time;
use crate::error::{ErrorKind, Result};
use crate::threading::{AtomicBool, Mutex, rank};
use crate::vfs::{FileName, Lock};

/// Even the smallest checkpoint is followed by changes of so many blocks.
const BLOCKS_OF_CHANGES: usize = 8;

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
    /// `None` unless this process has written a checkpoint that may grow, and while the manifest is poisoned.
    writer: Option<ManifestWriter>,
    /// Of all that the manifest names, and of each compound file until it goes.
    file_bytes: u64,
    compounds: Compounds,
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
        let own = self.obsolete.iter().filter(|(_, file)| file.info.compound.is_none());
        let own = own.map(|(table, file)| ObsoleteFile::new(*table, &file.info));
        own.chain(self.pinned_by_writer.iter().copied())
    }

    fn pinned_bytes(&self, table: Option<TableId>) -> u64 {
        let files = self.pinned().filter(|file| table.is_none_or(|table| table == file.table));
        files.fold(0, |sum, file| sum.saturating_add(file.bytes))
    }

    /// The tables that an edit may change. A flush also stores what has been read of the others.
    fn tables_of(&self, edit: &VersionEdit<'_>) -> Vec<TableId> {
        let mut ids: Vec<_> = edit.tables.iter().map(|(tree, _)| tree.id).collect();
        if edit.flushed.is_some() {
            ids.extend(self.tables_read());
        }
        ids
    }

    /// Those that have been read since the manifest last counted that.
    fn tables_read(&self) -> impl Iterator<Item = TableId> {
        let tables = self.manifest.tables.values().zip(self.trees.values());
        tables.filter(|(table, tree)| table.totals.reads != tree.reads()).map(|(_, tree)| tree.id)
    }
}

/// The SSTables of `before` that are files of their own, and not among `kept`.
fn replaced(before: &ManifestState, kept: &BTreeSet<(FileName, u64)>) -> Vec<ObsoleteFile> {
    let files =
        before.tables.iter().flat_map(|(&id, table)| table.files().map(move |own| (id, own)));
    let is_gone = |file: &FileInfo| {
        file.compound.is_none() && !kept.contains(&(file.file_name(), file.bytes))
    };
    files.filter(|(_, file)| is_gone(file)).map(|(id, file)| ObsoleteFile::new(id, file)).collect()
}

fn total<'a>(files: impl IntoIterator<Item = &'a (FileName, u64)>) -> u64 {
    files.into_iter().map(|(_, bytes)| bytes).sum()
}

impl VersionSet {
    pub fn new(
        context: Arc<Context>,
        manifest: ManifestState,
        manifest_bytes: u64,
        access: Access,
    ) -> Self {
        let file_bytes = manifest.files().map(|(_, bytes)| bytes).sum();
        let ids = manifest.tables.keys().copied().collect();
        let mut state = State { manifest, manifest_bytes, file_bytes, ..State::default() };
        match access {
            Access::Writer(lock) => state.lock = Some(lock),
            Access::ReadOnly(pinned) => state.pinned_by_writer = pinned,
        }
        install_versions(&context, &mut state, ids, &VersionEdit::default());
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
        let least_room = BLOCKS_OF_CHANGES * usize::from(self.context.config.sizes.block_bytes);
        let is_checkpoint = edit.is_empty()
            || state.writer.as_ref().is_none_or(|writer| writer.needs_checkpoint(least_room));
        let previous = match is_checkpoint {
            true => state.manifest.part(state.trees.keys().copied()),
            false => state.manifest.part(state.tables_of(edit)),
        };
        let mut next = ManifestState { time, ..previous.clone() };
        if !edit.apply(&mut next, &self.context)? {
            return Ok(());
        }
        next.tables.values_mut().for_each(TableMeta::forget_dead_blob_files);
        let before: BTreeSet<_> = previous.files().collect();
        let after: BTreeSet<_> = next.files().collect();
        let new_bytes = total(after.difference(&before));
        let on_disk = state.file_bytes + new_bytes + state.pinned_bytes(None);
        next.totals.peak_disk_bytes =
            next.totals.peak_disk_bytes.max(on_disk + state.manifest_bytes);
        next.changes = next.changes.saturating_add(1);
        next.retired = replaced(&previous, &after);
        if is_checkpoint {
            next.retired.extend(state.pinned());
        }
        self.copy_counters(state, &mut next);

        let written = match &mut state.writer {
            Some(writer) if !is_checkpoint => writer
                .prepare(directory, [&previous, &next], new_bytes > 0)
                .and_then(|pending| self.poison_unless(writer.append(pending))),
            writer => match edit.is_empty() {
                true => PendingManifest::write(directory, &next),
                false => PendingManifest::write_growing(directory, &next),
            }
            .and_then(|pending| self.poison_unless(pending.publish()))
            .map(|published| writer.insert(published).bytes()),
        };
        if written.is_err() {
            state.orphans.extend(after.difference(&before).map(|&(name, _)| name));
        }
        if self.is_poisoned() {
            state.writer = None;
        } else {
            state.orphans.drain(..).for_each(|name| directory.discard(name));
        }
        next.totals.writes.manifest_bytes += written?;
        state.manifest_bytes = state.writer.as_ref().map_or(0, ManifestWriter::bytes);
        state.writer.take_if(|_| edit.is_empty());
        let gone = before.difference(&after).filter(|(name, _)| !state.compounds.contains(*name));
        state.file_bytes = state.file_bytes + new_bytes - total(gone);
        let ids = previous.tables.keys().chain(next.tables.keys()).copied().collect();
        state.manifest.replace_part(&previous, next);
        install_versions(&self.context, state, ids, edit);
        let logs = before.difference(&after).filter(|(name, _)| matches!(name, FileName::Log(_)));
        logs.for_each(|&(name, _)| directory.discard(name));
        Ok(())
    }

    fn poison_unless<T>(&self, published: Result<T>) -> Result<T> {
        self.is_poisoned.store(published.is_err(), Release);
        published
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

    /// Has the background free all dead members of compound files.
    pub fn erase_dead_members(&self) -> Result<()> {
        if self.state.lock().compounds.dead_bytes() == 0 {
            return Ok(());
        }
        self.log_and_apply(&VersionEdit { erases: true, ..VersionEdit::default() })?;
        self.context.signals.wake(Task::Compaction);
        Ok(())
    }

    /// Leaves a manifest that is one checkpoint, with all that has been read counted in it.
    pub fn write_last_checkpoint(&self) -> Result<()> {
        let mut state = self.state.lock();
        let is_poisoned = self.is_poisoned();

        if !is_poisoned && state.writer.is_none() && state.tables_read().next().is_none() {
            return Ok(());
        }
        // Reads store no time, so one under a wrong clock leaves no trace of that.
        match self.apply_at(state.manifest.time, &mut state, &VersionEdit::default()) {
            // Only the count of reads is lost.
            Err(error) if error.kind() == ErrorKind::StorageFull && !is_poisoned => Ok(()),
            other => other,
        }
    }

    /// In the order of their ids.
    pub fn trees(&self) -> Vec<Arc<LsmTree>> {
        self.state.lock().trees.values().cloned().collect()
    }

    pub fn last_tree(&self) -> Option<Arc<LsmTree>> {
        self.state.lock().trees.values().last().cloned()
    }

    pub fn manifest<T>(&self, read: impl FnOnce(&ManifestState) -> T) -> T {
        read(&self.state.lock().manifest)
    }

    /// `None` if the table has been dropped.
    pub fn table_state(&self, tree: &LsmTree) -> Result<Option<TableState>> {
        // These are read in this order and before the version, so that every write below all three is in the version.
        let next_stamp = self.context.stamps.last().next();
        let pending = tree.ingest.min_stamp();
        let load_stamp = pending.filter(|_| !planted!(PurgeIgnoresLoad));
        let reserved = tree.write_lock.reserved_from();
        let state = self.state.lock();
        if state.lock.is_none() {
            return Err(self.context.closed_error());
        }
        Ok(state.manifest.tables.get(&tree.id).map(|meta| TableState {
            meta: meta.clone(),
            version: Version::clone(&tree.version.load()),
            next_stamp: load_stamp.into_iter().chain(reserved).fold(next_stamp, Ord::min),
            awaits_ingest: pending.is_some(),
            due_members: (meta
                .files()
                .filter(|file| state.compounds.is_due(file, state.manifest.erase_through)))
            .map(|file| file.number)
            .collect(),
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
            let mut unneeded = Vec::new();
            for (_, file) in &unheld {
                if state.compounds.release(&file.info) {
                    state.file_bytes -= file.info.compound.map_or(0, |place| place.file_bytes);
                    unneeded.push(file.info.file());
                }
            }
            // Freeing a large file is slow, and no number is used twice, so this needs no lock.
            drop(state);
            // A file holds its blob files, which the next round may then find unheld.
            let held_others = unheld.iter().any(|(_, file)| !file.blob_files.is_empty());
            drop(unheld);
            unneeded.into_iter().for_each(|number| self.context.cache.discard(number));
            if !held_others {
                return;
            }
        }
    }

    /// Lets another process have the directory. Every later edit fails.
    pub fn release(&self) {
        self.context.directory.release();
        let mut state = self.state.lock();
        (state.writer, state.lock) = (None, None);
    }
}

/// Gives each of these tables a tree whose version shows its files, or takes its tree away.
fn install_versions(
    context: &Context,
    state: &mut State,
    ids: BTreeSet<TableId>,
    edit: &VersionEdit<'_>,
) {
    let State { manifest, trees, obsolete, compounds, .. } = state;
    let edits: BTreeMap<_, _> = edit.tables.iter().map(|(tree, edit)| (tree.id, edit)).collect();
    let changes_rows =
        |edit: &TableEdit<'_>| matches!(edit, TableEdit::Ingest { .. } | TableEdit::Truncate);
    let together = edit.tables.iter().filter(|(_, edit)| changes_rows(edit));
    together.clone().for_each(|(tree, _)| tree.set_installing(true));
    for id in ids {
        let meta = manifest.tables.get(&id);
        let tree = match meta {
            Some(meta) => Some(
                trees
                    .entry(id)
                    .or_insert_with(|| LsmTree::new(id, meta, context.config.sizes.reads).into())
                    .clone(),
            ),
            None => trees.remove(&id).inspect(|tree| tree.mark_dropped()),
        };
        let edit = edits.get(&id).copied();
        let replaced = tree.map(|tree| install_version(context, &tree, (meta, edit), compounds));
        for file in replaced.into_iter().flatten() {
            compounds.retire(&file.info);
            obsolete.push((id, file));
        }
    }
    together.for_each(|(tree, _)| tree.set_installing(false));
}

/// Returns the files that the tree no longer shows.
fn install_version(
    context: &Context,
    tree: &LsmTree,
    (meta, edit): (Option<&TableMeta>, Option<&TableEdit<'_>>),
    compounds: &mut Compounds,
) -> Vec<Arc<SsTable>> {
    let current = tree.version.load();
    let files = current.files().flat_map(|file| file.blob_files.iter().chain([file]));
    let mut shown: BTreeMap<_, _> = files.map(|file| (file.info.number, file.clone())).collect();

    let mut open = |info: &Arc<FileInfo>, blob_files: &BTreeMap<_, Arc<SsTable>>| {
        shown.remove(&info.number).unwrap_or_else(|| {
            compounds.add(info);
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
    let grace = meta.and_then(|meta| meta.settings.grace);
    let purged_by = grace.map(|grace| context.stamps.clock.last_now().before(grace));
    let revives = edit.is_some_and(|edit| edit.may_revive(purged_by));
    // A freeze may change the memtables meanwhile, since it does not take this module's lock.
    tree.version.rcu(|version| {
        let mut memtables = version.memtables.clone();
        edit.inspect(|edit| edit.edit_memtables(&mut memtables));
        let (reads, revivals) = (version.reads.clone(), version.revivals + u64::from(revives));
        Version { memtables, runs: runs.clone(), reads, revivals, sizes: version.sizes }
    });
    shown.into_values().collect()
}
