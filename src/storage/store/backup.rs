//! Copies a database as of one instant, while writes go on.
//!
//! The copy is a closed database: the SSTables of that instant, its memtables as more SSTables, and
//! no log. A marker is its first file and the manifest its last, so a crash leaves an empty
//! directory, or one that refuses to open, or the whole copy.
//!
//! Every file is checked on the way, since a copy of damage would be found only when it is needed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Store;
use super::open::is_harmless;
use crate::error::{Error, ErrorKind, Result};
use crate::row::DroppedColumn;
use crate::storage::compaction::{has_dropped_columns, older_than_a_drop};
use crate::storage::manifest::{ManifestState, PendingManifest, Run, TableMeta};
use crate::storage::read::ReadState;
use crate::storage::rewrite::{Destination, Inputs, Purge, Subcompaction};
use crate::storage::sstable::{FileInfo, link_or_copy};
use crate::storage::version_set::output_options;
use crate::threading::AtomicBool;
use crate::time::{Millis, Stamp};
use crate::vfs::{Directory, FileName, FileNumber};

/// What a [`backup`](crate::Db::backup) holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BackupStats {
    /// The bytes of its hard links, which take no space and share the original's fate on the disk.
    pub linked_bytes: u64,
    /// The bytes of the files that are its own.
    pub written_bytes: u64,
}

/// The columns that a table has dropped, by its schema.
type Dropped<'a> = &'a dyn Fn(&[u8]) -> Result<Vec<DroppedColumn>>;

/// What a backup writes anew, of the table at some position.
enum Source {
    File(Arc<FileInfo>),
    /// By its position in the version.
    Memtable(usize),
}

impl Store {
    /// `dropped` adds to the settings, since those of format 1 name no dropped columns.
    pub fn backup(&self, path: &Path, dropped: Dropped<'_>) -> Result<BackupStats> {
        self.check_open()?;
        let copy = self.directory().create_for_copy(path)?;
        // Looks before locking, so that nothing is left in a directory that is not ours.
        check_empty(&copy)?;
        copy.make_private();
        let _lock = copy.lock()?;
        check_empty(&copy)?;
        self.fill(&copy, dropped).map_err(|error| {
            _ = clear(&copy);
            // Once the database is closed, its files are no longer kept for us.
            self.check_open().err().unwrap_or(error)
        })
    }

    fn fill(&self, copy: &Directory, dropped: Dropped<'_>) -> Result<BackupStats> {
        copy.create(FileName::UnfinishedBackup)?;
        copy.sync()?;
        let paused = self.pipeline.pause();
        self.context.check_no_panic().and_then(|()| self.check_open())?;
        let (mut manifest, read_states) = self.versions.for_backup();
        drop(paused);
        for table in manifest.tables.values_mut() {
            table.settings.note_dropped(dropped(&table.schema)?);
        }
        let last_shared = manifest.last_file;
        self.write_own_files(&mut manifest, &read_states, copy)?;
        let (mut stats, mut seen) = (BackupStats::default(), BTreeSet::new());
        // The read states keep these from being removed.
        let files = manifest.tables.values().flat_map(TableMeta::files);
        for file in files.filter(|file| seen.insert(file.file())) {
            if file.file() <= last_shared && link_or_copy(file, self.directory(), copy)? {
                stats.linked_bytes += file.file_bytes();
            } else {
                stats.written_bytes += file.file_bytes();
            }
        }
        let pending = PendingManifest::write(copy, &manifest)?;
        let manifest_bytes = pending.bytes();
        pending.publish()?;
        // The copy is whole by now. If the marker stays, the first open removes it.
        _ = copy.remove(FileName::UnfinishedBackup).and_then(|()| copy.sync());
        Ok(BackupStats { written_bytes: stats.written_bytes + manifest_bytes, ..stats })
    }

    fn write_own_files(
        &self,
        manifest: &mut ManifestState,
        states: &[ReadState],
        copy: &Directory,
    ) -> Result<()> {
        let last_file = AtomicU64::new(manifest.last_file.0);
        let next_number = || FileNumber(last_file.fetch_add(1, Relaxed) + 1);
        let mut tables: Vec<_> = manifest.tables.values_mut().collect();
        let sources = sources(&tables, states);
        let destination = Destination {
            directory: copy,
            next_number: Box::new(next_number),
            ..self.context.destination(0)
        };
        let bytes = |(table, source): &(usize, Source)| match source {
            Source::File(file) => file.plain_bytes,
            Source::Memtable(at) => states[*table].version.memtables[*at].bytes() as u64,
        };
        let outputs = destination.write_each(&sources, bytes, |(table, source), compound| {
            let (table, state, never) = (&tables[*table], &states[*table], AtomicBool::new(false));
            let mut options = output_options(&self.context, &table.settings, &never);
            (options.directory, options.compound) = (copy, compound);
            options.next_number = Box::new(next_number);
            let keep_tombstones = Purge {
                now: state.now,
                died_by: Millis(i64::MIN),
                dropped_columns: table.settings.dropped_columns.clone(),
                next_stamp: Stamp::MIN,
                ..Purge::default()
            };
            let inputs = match source {
                Source::File(file) => {
                    Inputs::Runs(&state.version.runs_with(|own| own == file.number))
                }
                Source::Memtable(at) => {
                    Inputs::Memtable(&state.version.memtables[*at], &state.snapshots[*at])
                }
            };
            let part =
                Subcompaction { relocated: older_than_a_drop(table), ..Subcompaction::whole() };
            part.rewrite(inputs, &keep_tombstones, &options).map(|(files, _)| files)
        })?;
        for ((table, source), files) in sources.into_iter().zip(outputs) {
            match source {
                Source::File(file) => {
                    let run = tables[table].adopt(files);
                    tables[table]
                        .replace(file.number, run.map(|run| run.files).unwrap_or_default());
                }
                Source::Memtable(_) => tables[table].add_flushed(files),
            }
        }
        tables.into_iter().for_each(TableMeta::forget_dead_blob_files);
        manifest.last_file = FileNumber(last_file.load(Relaxed));
        Ok(())
    }
}

/// The memtables that have rows, and the SSTables whose files hold anything that the copy must not get: a dropped
/// column, or a dead member.
fn sources(tables: &[&mut TableMeta], states: &[ReadState]) -> Vec<(usize, Source)> {
    let mut wanted_bytes = BTreeMap::<_, u64>::new();
    for table in tables {
        let has_dropped = has_dropped_columns(table);
        for file in table.runs.iter().flat_map(Run::files).filter(|file| !has_dropped(file)) {
            *wanted_bytes.entry(file.file()).or_default() += file.bytes;
        }
    }
    let mut sources = Vec::new();
    for (position, (table, state)) in tables.iter().zip(states).enumerate() {
        let files = table.runs.iter().flat_map(Run::files);
        let files = files.filter(|file| wanted_bytes.get(&file.file()) != Some(&file.file_bytes()));
        let memtables = state.version.memtables.iter().enumerate().rev();
        let memtables = memtables
            .filter(|(at, own)| own.bytes() > 0 && !(planted!(BackupSkipsFrozen) && *at > 0));
        let own =
            files.cloned().map(Source::File).chain(memtables.map(|(at, _)| Source::Memtable(at)));
        sources.extend(own.map(|source| (position, source)));
    }
    sources
}

fn check_empty(copy: &Directory) -> Result<()> {
    let mut names = copy.list()?;
    names.retain(|name| !is_harmless(name) && FileName::parse(name) != Some(FileName::Lock));
    let Some(name) = names.iter().min() else { return Ok(()) };
    let (path, name) = (copy.path().display(), name.display());
    let message = format!("{path} holds {name}: choose a new or empty directory for the backup");
    Err(Error::new(ErrorKind::AlreadyExists, message))
}

/// Undoes a backup in the reverse order, so that a crash or an error meanwhile is harmless too. The
/// lock's file stays: another process may have it open, and about to lock it.
fn clear(copy: &Directory) -> Result<()> {
    let mut names = copy.files()?;
    names.retain(|name| !matches!(name, FileName::Lock | FileName::UnfinishedBackup));
    let (manifests, others): (Vec<_>, _) =
        names.into_iter().partition(|name| matches!(name, FileName::Manifest | FileName::Mirror));
    let remove = |names: &[FileName]| {
        names.iter().try_for_each(|&name| copy.remove(name))?;
        copy.sync()
    };
    if !manifests.is_empty() {
        remove(&manifests)?;
    }
    // Also if there are none: the drive may still hold a file that a failed write has removed.
    remove(&others)?;
    remove(&[FileName::UnfinishedBackup])
}
