//! Copies a database as of one instant, while writes go on.
//!
//! The copy is a closed database: the SSTables of that instant, its memtables as more SSTables, and
//! no log. A marker is its first file and the manifest its last, so a crash leaves an empty
//! directory, or one that refuses to open, or the whole copy.
//!
//! Every file is checked on the way, since a copy of damage would be found only when it is needed.

use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Store;
use super::open::is_harmless;
use crate::error::{Error, ErrorKind, Result};
use crate::row::DroppedColumn;
use crate::storage::compaction::{job_for_dropped_columns, older_than_a_drop};
use crate::storage::manifest::{PendingManifest, Run, TableMeta};
use crate::storage::read::ReadState;
use crate::storage::rewrite::{Inputs, Purge, Subcompaction, rewrite};
use crate::storage::sstable::link_or_copy;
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
        let mut stats = BackupStats::default();
        let first_own = FileNumber(manifest.last_file.0 + 1);
        let last_file = AtomicU64::new(manifest.last_file.0);
        for (table, state) in manifest.tables.values_mut().zip(read_states) {
            table.settings.note_dropped(dropped(&table.schema)?);
            self.write_own_files(&state, table, copy, &last_file)?;
            // The read state keeps these from being removed.
            for file in table.files() {
                let is_own = file.number >= first_own;
                if !is_own && link_or_copy(file, self.directory(), copy)? {
                    stats.linked_bytes += file.bytes;
                } else {
                    stats.written_bytes += file.bytes;
                }
            }
        }
        manifest.last_file = FileNumber(last_file.into_inner());
        let pending = PendingManifest::write(copy, &manifest)?;
        let manifest_bytes = pending.bytes();
        pending.publish()?;
        // The copy is whole by now. If the marker stays, the first open removes it.
        _ = copy.remove(FileName::UnfinishedBackup).and_then(|()| copy.sync());
        Ok(BackupStats { written_bytes: stats.written_bytes + manifest_bytes, ..stats })
    }

    /// Rewrites the files that may hold dropped columns, and adds a run for each memtable as a flush would.
    fn write_own_files(
        &self,
        state: &ReadState,
        table: &mut TableMeta,
        copy: &Directory,
        last_file: &AtomicU64,
    ) -> Result<()> {
        let never = AtomicBool::new(false);
        let mut options = output_options(&self.context, &table.settings, &never);
        options.directory = copy;
        options.next_number = Box::new(|| FileNumber(last_file.fetch_add(1, Relaxed) + 1));
        let keep_tombstones = Purge {
            now: state.now,
            died_by: Millis(i64::MIN),
            dropped_columns: table.settings.dropped_columns.clone(),
            next_stamp: Stamp::MIN,
            ..Purge::default()
        };
        let part = Subcompaction { relocated: older_than_a_drop(table), ..Subcompaction::whole() };
        while let Some(job) = job_for_dropped_columns(table) {
            let inputs = state.version.runs_with(|file| job.numbers().contains(&file));
            let (files, _) = part.rewrite(Inputs::Runs(&inputs), &keep_tombstones, &options)?;
            let run = table.adopt(files);
            job.apply(&mut table.runs, run.as_ref().map_or(&[], Run::files));
        }
        table.forget_dead_blob_files();
        for (memtable, snapshot) in state.version.memtables.iter().zip(&state.snapshots).rev() {
            if planted!(BackupSkipsFrozen) && !std::ptr::eq(memtable, &state.version.memtables[0]) {
                continue;
            }
            let inputs = Inputs::Memtable(memtable, snapshot);
            table.add_flushed(rewrite(inputs, &keep_tombstones, &options)?);
        }
        Ok(())
    }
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
