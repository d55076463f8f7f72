//! Copies a database as of one instant, while writes go on.
//!
//! The copy is a closed database: the SSTables of that instant, its memtables as more SSTables, and
//! no log. A marker is its first file and the manifest its last, so a crash leaves an empty
//! directory, or one that refuses to open, or the whole copy.

use std::path::Path;
use std::sync::Arc;

use super::Engine;
use super::open::is_harmless;
use crate::compaction::{Destination, Inputs, Purge, rewrite};
use crate::error::{Error, ErrorKind, Result};
use crate::manifest::{Catalog, Compression, Draft, TableEntry};
use crate::sstable::{FileInfo, Purpose, Shelf, SsTable, copy_checked};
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

impl Engine {
    pub fn backup(&self, path: &Path) -> Result<BackupStats> {
        self.check_sound()?;
        let copy = self.directory.elsewhere(path)?;
        // Looks before locking, so that nothing is left in a directory that is not ours.
        check_empty(&copy)?;
        copy.create_if_missing()?;
        let _lock = copy.lock()?;
        check_empty(&copy)?;
        self.fill(&copy).map_err(|error| {
            _ = clear(&copy);
            // Once the database is closed, its files are no longer kept for us.
            self.check_open().err().unwrap_or(error)
        })
    }

    fn fill(&self, copy: &Directory) -> Result<BackupStats> {
        copy.create(FileName::UnfinishedBackup)?;
        copy.sync()?;
        let (mut catalog, moments) = self.capture()?;
        let (mut stats, last_file) = (BackupStats::default(), Mutex::new(catalog.last_file));
        let shelf = Arc::new(Shelf::new(copy.clone(), 0, 0));
        for (table, moment) in catalog.tables.values_mut().zip(moments) {
            // The moment keeps these from being removed.
            for file in table.files() {
                if self.link(file, &shelf) {
                    stats.linked_bytes += file.bytes;
                } else {
                    copy_checked(file, &self.directory, copy)?;
                    stats.written_bytes += file.bytes;
                }
            }
            stats.written_bytes += self.write_memtables(&moment, table, copy, &last_file)?;
        }
        catalog.last_file = *last_file.lock();
        let draft = Draft::write(copy, &catalog)?;
        draft.publish()?;
        // The copy is whole by now. If the marker stays, the first open removes it.
        _ = copy.remove(FileName::UnfinishedBackup).and_then(|()| copy.sync());
        Ok(BackupStats { written_bytes: stats.written_bytes + draft.bytes, ..stats })
    }

    /// The copy's catalog, as yet without the memtables' rows, and each of its tables as it is now.
    fn capture(&self) -> Result<(Catalog, Vec<Moment>)> {
        let (_writer, ledger) = (self.writer.lock(), self.ledger.lock());
        self.check_sound()?;
        let (mut catalog, now) = (ledger.catalog.clone(), self.clock.now());
        catalog.segments.clear();
        catalog.flushed = self.log.appended();
        self.bring_up_to_date(&ledger, &mut catalog);
        for (table, tree) in catalog.tables.values_mut().zip(ledger.trees.values()) {
            table.totals.writes += tree.unflushed();
        }
        let moments = ledger.trees.values().map(|tree| Moment::new(tree.view.load_full(), now));
        Ok((catalog, moments.collect()))
    }

    /// Links an SSTable into the directory of `copy`, and returns whether its length and layout are
    /// right there. Whatever the trouble is, a copy will then get round it or name it.
    fn link(&self, file: &Arc<FileInfo>, copy: &Arc<Shelf>) -> bool {
        self.directory.link(FileName::SsTable(file.number), &copy.directory).is_ok()
            && SsTable::new(file.clone(), Box::default(), copy.clone()).rows(Purpose::Query).is_ok()
    }

    /// Adds a run to `table` for each memtable, as a flush would, and returns their bytes.
    fn write_memtables(
        &self,
        moment: &Moment,
        table: &mut TableEntry,
        copy: &Directory,
        last_file: &Mutex<FileNumber>,
    ) -> Result<u64> {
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
            next_stamp: Stamp::MIN,
            memtables: Vec::new(),
            runs: Vec::new(),
        };
        let mut bytes = 0;
        for (memtable, mark) in moment.view.memtables.iter().zip(&moment.marks).rev() {
            let files = rewrite(Inputs::Memtable(memtable, mark), &keep_tombstones, &destination)?;
            bytes += files.iter().map(|file| file.bytes).sum::<u64>();
            let run = table.adopt(files);
            table.runs.extend(run);
        }
        table.totals.writes.flush_bytes += bytes;
        Ok(bytes)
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
