//! Copies a database as of one instant, while writes go on.
//!
//! The copy is a closed database: the SSTables of that instant, its memtables as more SSTables, and
//! no log. A marker is its first file and the manifest its last, so a crash leaves an empty
//! directory, or one that refuses to open, or the whole copy.
//!
//! Every file is checked on the way, since a copy of damage would be found only when it is needed.

use std::path::Path;

use super::Engine;
use super::compact::runs_where;
use super::dropped_columns::{jobs_for_dropped_columns, older_than_a_drop};
use super::open::is_harmless;
use crate::compaction::{Destination, Inputs, Purge, Stretch, rewrite, rewrite_stretch};
use crate::error::{Error, ErrorKind, Result};
use crate::manifest::{Catalog, Compression, Draft, Run, TableEntry};
use crate::row::DroppedColumn;
use crate::sstable::{Shared, link_or_copy_checked};
use crate::threading::{AtomicBool, Mutex};
use crate::time::{Millis, Stamp};
use crate::tree::Moment;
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

impl Engine {
    /// `dropped` adds to the settings, since those of format 1 name no dropped columns.
    pub fn backup(&self, path: &Path, dropped: Dropped<'_>) -> Result<BackupStats> {
        self.check_sound()?;
        let copy = self.directory.create_for_copy(path)?;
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
        let (mut catalog, moments) = self.capture()?;
        let mut stats = BackupStats::default();
        let first_own = FileNumber(catalog.last_file.0 + 1);
        let last_file = Mutex::new(catalog.last_file);
        for (table, moment) in catalog.tables.values_mut().zip(moments) {
            table.settings.note_dropped(dropped(&table.schema)?);
            self.write_own_files(&moment, table, copy, &last_file)?;
            // The moment keeps these from being removed.
            for file in table.files() {
                let is_own = file.number >= first_own;
                if !is_own && link_or_copy_checked(file, &self.directory, copy)? == Shared::Linked {
                    stats.linked_bytes += file.bytes;
                } else {
                    stats.written_bytes += file.bytes;
                }
            }
        }
        catalog.last_file = *last_file.lock();
        let draft = Draft::write(copy, &catalog)?;
        draft.publish()?;
        // The copy is whole by now. If the marker stays, the first open removes it.
        _ = copy.remove(FileName::UnfinishedBackup).and_then(|()| copy.sync());
        Ok(BackupStats { written_bytes: stats.written_bytes + draft.bytes, ..stats })
    }

    /// The copy's catalog, as yet without the memtables' rows, and each of its tables as it is at the
    /// trusted time.
    fn capture(&self) -> Result<(Catalog, Vec<Moment>)> {
        let (_writer, ledger) = (self.writer.lock(), self.ledger.lock());
        self.check_sound()?;
        let mut catalog = ledger.catalog.clone();
        catalog.time = self.clock.time();
        catalog.segments.clear();
        catalog.flushed = self.log.appended();
        self.bring_up_to_date(&ledger, &mut catalog);
        for (table, tree) in catalog.tables.values_mut().zip(ledger.trees.values()) {
            table.totals.writes += tree.unflushed();
        }
        let moments = ledger
            .trees
            .values()
            .map(|tree| Moment::new(tree.view.load_full(), catalog.time.trusted));
        let moments = moments.collect();
        Ok((catalog, moments))
    }

    /// Rewrites the files that may hold dropped columns, and adds a run for each memtable as a flush would.
    fn write_own_files(
        &self,
        moment: &Moment,
        table: &mut TableEntry,
        copy: &Directory,
        last_file: &Mutex<FileNumber>,
    ) -> Result<()> {
        let never = AtomicBool::new(false);
        let compress = table.settings.compression == Compression::Always;
        let next_number = Box::new(|| {
            let mut last = last_file.lock();
            last.0 += 1;
            *last
        });
        let destination = Destination {
            directory: copy,
            next_number,
            ..self.destination(&table.settings, compress, &never)
        };
        let keep_tombstones = Purge {
            now: moment.now,
            died_by: Millis(i64::MIN),
            dropped_columns: table.settings.dropped_columns.clone(),
            restamp: None,
            next_stamp: Stamp::MIN,
            memtables: Vec::new(),
            runs: Vec::new(),
        };
        let vacated = older_than_a_drop(&table.value_files, &table.settings).collect();
        let stretch = Stretch { vacated, ..Stretch::whole() };
        loop {
            let job =
                jobs_for_dropped_columns(&table.runs, &table.value_files, &table.settings).next();
            let Some(job) = job else { break };
            let inputs = runs_where(&moment.view, &job.numbers(), true);
            let (files, _) =
                rewrite_stretch(Inputs::Runs(&inputs), &stretch, &keep_tombstones, &destination)?;
            let run = table.adopt(files);
            job.apply(&mut table.runs, run.as_ref().map_or(&[], Run::files));
        }
        table.forget_unclaimed_files();
        for (memtable, mark) in moment.view.memtables.iter().zip(&moment.marks).rev() {
            if planted!(BackupSkipsFrozen) && !std::ptr::eq(memtable, &moment.view.memtables[0]) {
                continue;
            }
            let files = rewrite(Inputs::Memtable(memtable, mark), &keep_tombstones, &destination)?;
            table.totals.writes.flush_bytes += files.iter().map(|file| file.bytes).sum::<u64>();
            let run = table.adopt(files);
            table.runs.extend(run);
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
