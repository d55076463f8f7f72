//! Opens a database: creates it, or finds it as it was closed, or recovers it from a crash.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::commit::{Writer, apply_mutation};
use super::ledger::Ledger;
use super::throttle::Throttle;
use super::{Config, Engine};
use crate::error::{Error, ErrorKind, Malformed, Result};
use crate::manifest::{self, Catalog};
use crate::row::{StoredRow, Ticket};
use crate::sstable::Shelf;
use crate::threading::Mutex;
use crate::time::SteadyClock;
use crate::vfs::{Directory, FileName, Lock};
use crate::wal::{self, GroupCommit, HEADER_BYTES, Mutation, Sequence};

impl Engine {
    pub fn open(directory: Directory, config: Config) -> Result<Self> {
        if config.read_only {
            return Self::open_read_only(&directory, Config { threads: false, ..config });
        }
        // Looks before locking, so that nothing is left in a directory that is not ours.
        if !has_manifest(&directory)? {
            if !config.create_if_missing {
                return Err(no_database(&directory));
            }
            directory.create_if_missing()?;
        }
        let lock = directory.lock()?;
        if !has_manifest(&directory)? {
            manifest::create(&directory)?;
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
            clock: SteadyClock::new(config.clock.clone(), catalog.last_time),
            shelf: Arc::new(Shelf::new(
                directory.clone(),
                config.sizes.cache_bytes as u64,
                config.sizes.huge_page_bytes,
            )),
            log: GroupCommit::new(catalog.flushed),
            throttle: Throttle::new(config.sizes.generation_bytes, catalog.stalls),
            dead_weight: Default::default(),
            #[cfg(any(test, feature = "sim"))]
            deeds: Default::default(),
            signals: Default::default(),
            last_file: catalog.last_file.0.into(),
            last_stamp: catalog.last_stamp.0.into(),
            manifest_in_doubt: false.into(),
            broken: false.into(),
            closed: false.into(),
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
        self.replay_log(&self.directory, None)?;
        let segments = self.ledger.lock().catalog.segments.clone();
        let mut writer = self.writer.lock();
        writer.segments = segments.iter().map(|segment| segment.number).collect();
        self.freeze(&mut writer);
        drop(writer);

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
        let last =
            wal::replay(&self.directory, &segments, (flushed, durable), None, |_, _| Ok(()))?;
        Ok(last == self.log.appended())
    }

    /// Brings the tables to life, with the commits of the log in `logs` as their memtables.
    pub(super) fn replay_log(&self, logs: &Directory, until: Option<Sequence>) -> Result<()> {
        let (mut writer, mut ledger) = (self.writer.lock(), self.ledger.lock());
        let catalog = ledger.catalog.clone();
        for &id in catalog.tables.keys() {
            self.plant(&mut writer, &mut ledger, id);
        }
        drop(ledger);

        let known = (catalog.flushed, catalog.durable);
        let last =
            wal::replay(logs, &catalog.segments, known, until, |sequence, mut mutations| {
                let mut header_bytes = HEADER_BYTES;
                while let Some(mutation) = mutations.next()? {
                    let header_bytes = std::mem::take(&mut header_bytes);
                    if catalog
                        .tables
                        .get(&mutation.table)
                        .is_some_and(|table| sequence > table.truncated)
                    {
                        self.replay(&mut writer, &mutation, header_bytes)?;
                    }
                }
                Ok(())
            })?;
        self.log.note_appended(last);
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
        self.clock.raise(row.written().unwrap_or_else(|| row.stamp().millis()));
        if row.written().is_none() {
            self.last_stamp.store(self.last_stamp.load(Relaxed).max(row.stamp().0), Release);
        }
        let (_, memtable) = writer.tables.get(&mutation.table).ok_or(Malformed)?;
        writer.memory += apply_mutation(&mut memtable.write(), mutation, header_bytes)?;
        Ok(())
    }
}

pub(super) fn no_database(directory: &Directory) -> Error {
    let path = directory.path().display();
    Error::new(ErrorKind::NotFound, format_args!("there is no widerow database in {path}"))
}

/// Whether other programs leave such a file in a directory that is otherwise empty.
pub(super) fn is_harmless(name: &OsStr) -> bool {
    ["lost+found", ".DS_Store", ".gitkeep", ".gitignore"].iter().any(|harmless| name == *harmless)
}

/// Without a manifest, the directory may hold only what an interrupted creation leaves.
pub(super) fn has_manifest(directory: &Directory) -> Result<bool> {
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
    orphans.retain(|name| !matches!(name, FileName::Lock | FileName::Manifest | FileName::Mirror));
    Ok(orphans)
}
