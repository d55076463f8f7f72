//! Opens a database: creates it, or finds it as it was closed, or recovers it from a crash.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use super::Store;
use crate::clock::DatabaseClock;
use crate::error::{Error, ErrorKind, Result};
use crate::storage::context::Config;
use crate::storage::manifest::{self, ManifestState};
use crate::storage::version_set::Access;
use crate::vfs::{Directory, FileName, Vfs};

impl Store {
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
        manifest::secure(&directory)?;
        let (state, manifest_bytes) = manifest::read(&directory)?;
        manifest::check_current(&directory, &state)?;
        // A process that died after renaming the manifest may have left the old one on the disk.
        directory.sync()?;
        let orphans = orphans(&directory, &state)?;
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

        let store = Self::new(directory, config, state, manifest_bytes, Access::Writer(lock));
        store.recover()?;
        // On a full disk, the first commit tries again.
        _ = store.context.status.prepare(store.directory());
        Ok(store)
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
            let fault = format!("{path} is not a widerow database: it holds {name}");
            let message = format!("{fault}. Choose a new or empty directory");
            Err(Error::new(ErrorKind::NotADatabase, message))
        }
    }
}

/// What an interrupted flush, compaction or load left, if every file that is needed is there.
fn orphans(directory: &Directory, state: &ManifestState) -> Result<BTreeSet<FileName>> {
    let mut orphans = directory.files()?;
    if let Some((name, _)) = state.files().find(|(name, _)| !orphans.remove(name)) {
        return Err(directory.missing(name));
    }
    for name in [FileName::Lock, FileName::Manifest, FileName::Mirror, FileName::Status] {
        orphans.remove(&name);
    }
    Ok(orphans)
}
