//! Opens a database: creates it, or finds it as it was closed, or recovers it from a crash.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::commit::{Writer, apply_mutation};
use super::ledger::Ledger;
use super::throttle::Throttle;
use super::{Config, Engine};
use crate::clock::DatabaseClock;
use crate::error::{Error, ErrorKind, Malformed, Result};
use crate::manifest::{self, Catalog};
use crate::row::{StoredRow, Ticket};
use crate::sstable::Shelf;
use crate::status::{Status, StatusWriter};
use crate::threading::Mutex;
use crate::vfs::{Directory, FileName, FileNumber, Lock, ProcessId, Vfs};
use crate::wal::{self, GroupCommit, HEADER_BYTES, Mutation, Replayed, Sequence};

impl Engine {
    pub fn open(vfs: Arc<dyn Vfs>, path: &Path, config: Config) -> Result<Self> {
        if config.read_only {
            let directory = find_database(vfs, path)?;
            return Self::open_read_only(&directory, Config { threads: false, ..config });
        }
        // Looks before locking, so that nothing is left in a directory that is not ours.
        let directory = match find_database(vfs.clone(), path) {
            Err(error) if error.kind() == ErrorKind::NotFound && config.create_if_missing => {
                Directory::create_if_missing(vfs, path)?
            }
            found => found?,
        };
        let lock = directory.lock()?;
        if !has_manifest(&directory)? {
            manifest::create(&directory, DatabaseClock::first_time(&*config.clock))?;
        }
        let (catalog, manifest_bytes) = manifest::read(&directory)?;
        manifest::check_current(&directory, &catalog)?;
        // A process that died after renaming the manifest may have left the old one on the disk.
        directory.sync()?;
        let orphans = orphans(&directory, &catalog)?;
        let mend_mirror = || match manifest::mend_mirror(&directory) {
            Err(error) if error.kind() == ErrorKind::StorageFull => Ok(false),
            other => other.map(|()| true),
        };
        // A stale mirror may name some of the orphans. On a full disk, they must first make room for
        // it, and if that is too little, it stays stale until the next change.
        let is_mended = mend_mirror()?;
        orphans.into_iter().for_each(|name| directory.discard(name));
        if !is_mended {
            mend_mirror()?;
        }

        let engine = Self::new(directory, config, catalog, manifest_bytes, Some(lock));
        engine.recover()?;
        // On a full disk, the first commit tries again.
        _ = engine.status.prepare(&engine.directory);
        Ok(engine)
    }

    pub(super) fn new(
        directory: Directory,
        config: Config,
        mut catalog: Catalog,
        manifest_bytes: u64,
        lock: Option<Lock>,
    ) -> Self {
        catalog.totals.writes.manifest_bytes += manifest_bytes;
        let (trees, obsolete, pinned_by_writer, strays) = Default::default();
        let status = Arc::<StatusWriter>::default();
        Self {
            turn: Mutex::new(()),
            turn_began: Mutex::new(None),
            loading: Default::default(),
            compacting: Mutex::default(),
            flushing: Mutex::default(),
            writer: Mutex::default(),
            spare: Mutex::default(),
            frozen: Mutex::default(),
            recycled: Mutex::default(),
            flush_error: Mutex::default(),
            torn_log: Mutex::default(),
            writers_status: Status::default(),
            clock: DatabaseClock::new(config.clock.clone(), catalog.time),
            shelf: Arc::new(Shelf::new(
                directory.clone(),
                config.sizes.cache_bytes as u64,
                config.sizes.huge_page_bytes,
            )),
            log: GroupCommit::new(catalog.flushed, status.clone()),
            status,
            throttle: Throttle::new(config.sizes.generation_bytes, catalog.stalls),
            dead_weight: Default::default(),
            #[cfg(feature = "sim")]
            deeds: Default::default(),
            signals: Default::default(),
            last_file: catalog.last_file.0.into(),
            last_stamp: if planted!(StampsFromLog) { 0 } else { catalog.last_stamp.0 }.into(),
            lowered_by: Mutex::new(catalog.lowered_by),
            manifest_in_doubt: false.into(),
            broken: false.into(),
            cannot_restamp: false.into(),
            closed: false.into(),
            process: ProcessId::current(),
            ledger: Mutex::new(Ledger {
                catalog,
                manifest_bytes,
                trees,
                obsolete,
                pinned_by_writer,
                strays,
                lock,
            }),
            directory,
            config,
        }
    }

    /// Replays the log and flushes it. Nothing is ever appended after a torn tail, and nothing is
    /// shown that exists only in the page cache.
    fn recover(&self) -> Result<()> {
        let marker = Status::read(&self.directory)?.marker;
        let durable = self.ledger.lock().catalog.durable_with(marker);
        let replayed = self.replay_log(&self.directory, durable, None)?;
        *self.torn_log.lock() = Some(replayed).filter(|replayed| replayed.stranded > 0);
        let segments = self.ledger.lock().catalog.segments.clone();
        let mut writer = self.writer.lock();
        writer.segments = segments.iter().map(|segment| segment.number).collect();
        self.freeze(&mut writer);
        drop(writer);

        #[cfg(planted)]
        if planted!(PageCacheTrusted) {
            return self.recover_by_syncing(&segments);
        }
        match self.flush_frozen() {
            // Reads can still be served. The first write tries the flush again.
            Err(full) if full.kind() == ErrorKind::StorageFull && self.secure_log()? => {
                self.log.set_failure(Some(full));
                Ok(())
            }
            other => other,
        }
    }

    /// Syncs the log, and returns whether the disk then holds every commit that was replayed. The
    /// sync alone does not prove it: one that failed earlier may have left pages only in the cache.
    fn secure_log(&self) -> Result<bool> {
        let Catalog { segments, flushed, durable, .. } = self.ledger.lock().catalog.clone();
        for segment in &segments {
            let file = self.directory.open(FileName::Log(segment.number))?;
            file.sync()?;
            if file.evict().is_err() {
                return Ok(false);
            }
        }
        let replayed =
            wal::replay(&self.directory, &segments, (flushed, durable), None, |_, _| Ok(()))?;
        Ok(replayed.last == self.log.appended())
    }

    /// Brings the tables to life, with the commits of the log in `logs` as their memtables.
    pub(super) fn replay_log(
        &self,
        logs: &Directory,
        durable: Sequence,
        until: Option<Sequence>,
    ) -> Result<Replayed> {
        let (mut writer, mut ledger) = (self.writer.lock(), self.ledger.lock());
        let catalog = ledger.catalog.clone();
        for &id in catalog.tables.keys() {
            self.plant(&mut writer, &mut ledger, id);
        }
        drop(ledger);

        let known = (catalog.flushed, durable);
        let replayed =
            wal::replay(logs, &catalog.segments, known, until, |sequence, mut mutations| {
                let mut header_bytes = HEADER_BYTES;
                while let Some(mutation) = mutations.next()? {
                    let header_bytes = std::mem::take(&mut header_bytes);
                    if catalog.tables.get(&mutation.table).is_some_and(|table| {
                        sequence > table.truncated || planted!(ReplayIgnoresTruncation)
                    }) {
                        self.replay(&mut writer, &mutation, header_bytes)?;
                    }
                }
                Ok(())
            })?;
        self.log.note_appended(replayed.last);
        Ok(replayed)
    }

    /// Keeps a log that has intact commits past a tear. After a power cut they must be dropped, but rot
    /// looks the same, and only the user knows which it was.
    pub(super) fn set_torn_log_aside(&self, segments: &[FileNumber]) -> Result<()> {
        let mut torn_log = self.torn_log.lock();
        let Some(Replayed { last, stranded }) = *torn_log else { return Ok(()) };
        let aside = self.directory.create_aside()?;
        let report = format!(
            "The log was torn after commit {}, where it was not known to have been synced. The intact \
             commits past the tear, {stranded} in all, were left out, which is right after a power cut. \
             `widerow inspect` prints them from the logs in {}.",
            last.0,
            aside.path().display()
        );
        let names =
            segments.iter().map(|&number| FileName::Log(number)).chain([FileName::Manifest]);
        self.directory.keep_in(&aside, names, &report).inspect_err(|_| aside.discard_all())?;
        tracing::warn!("{report}");
        *torn_log = None;
        Ok(())
    }

    fn replay(
        &self,
        writer: &mut Writer,
        mutation: &Mutation<'_>,
        header_bytes: usize,
    ) -> Result<(), Malformed> {
        if Ticket::is(mutation.row) {
            return Err(Malformed);
        }
        let row = StoredRow::parse(mutation.row)?;
        let mut cells = row.cells();
        while cells.next()?.is_some() {}
        self.clock.replay(row.written().unwrap_or_else(|| row.stamp().millis()));
        if row.written().is_none() {
            self.last_stamp.store(self.last_stamp.load(Relaxed).max(row.stamp().0), Release);
        }
        let (_, memtable) = writer.tables.get(&mutation.table).ok_or(Malformed)?;
        writer.memory += apply_mutation(&mut memtable.write(), mutation, header_bytes)?;
        Ok(())
    }
}

/// Fails with [`ErrorKind::NotFound`] if the directory is missing or empty.
fn find_database(vfs: Arc<dyn Vfs>, path: &Path) -> Result<Directory> {
    let directory = Directory::existing(vfs, path)?;
    if has_manifest(&directory)? { Ok(directory) } else { Err(directory.no_database()) }
}

/// Whether other programs leave such a file in a directory that is otherwise empty.
pub(super) fn is_harmless(name: &OsStr) -> bool {
    ["lost+found", ".DS_Store", ".gitkeep", ".gitignore"].iter().any(|harmless| name == *harmless)
}

/// Without a manifest, the directory may hold only what an interrupted creation leaves.
fn has_manifest(directory: &Directory) -> Result<bool> {
    let names = directory.list()?;
    let ours: BTreeSet<_> = names.iter().filter_map(|name| FileName::parse(name)).collect();
    // A listing may miss a name that another process is renaming.
    if ours.contains(&FileName::Manifest) || directory.find(FileName::Manifest)?.is_some() {
        return Ok(true);
    }
    if ours.contains(&FileName::UnfinishedBackup) {
        let path = directory.path().display();
        let message = format!("{path} is an unfinished backup: if it is not being made, remove it");
        return Err(Error::new(ErrorKind::NotADatabase, message));
    }
    let is_data = |name: &FileName| matches!(name, FileName::Log(_) | FileName::SsTable(_));
    let has_data = ours.contains(&FileName::Lock) && ours.iter().any(is_data);
    if has_data || ours.contains(&FileName::Mirror) {
        return Err(manifest::with_remedy(directory, directory.missing(FileName::Manifest)));
    }
    let foreign = names.iter().filter(|name| !is_harmless(name));
    match foreign.filter(|name| FileName::parse(name).is_none_or(|name| is_data(&name))).min() {
        None => Ok(false),
        Some(name) => {
            let (path, name) = (directory.path().display(), name.display());
            let message = format!(
                "{path} is not a widerow database: it holds {name}. Choose a new or empty directory"
            );
            Err(Error::new(ErrorKind::NotADatabase, message))
        }
    }
}

/// What an interrupted flush, compaction or load left, if every file that is needed is there.
fn orphans(directory: &Directory, catalog: &Catalog) -> Result<BTreeSet<FileName>> {
    let mut orphans = directory.files()?;
    if let Some((name, _)) = catalog.files().find(|(name, _)| !orphans.remove(name)) {
        return Err(directory.missing(name));
    }
    for name in [FileName::Lock, FileName::Manifest, FileName::Mirror, FileName::Status] {
        orphans.remove(&name);
    }
    Ok(orphans)
}
