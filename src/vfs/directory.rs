//! A database's directory and its files, with errors that name them.
//!
//! A database is the directory that was opened. Its path is kept only for messages, since a rename or a
//! repointed link could lead that to another database.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use memmap2::MmapMut;

use super::pins::Pin;
use super::{FileName, Lock, Mapping, RawDirectory, RawFile, Vfs};
use crate::error::{Error, ErrorKind, Result};

#[derive(Clone)]
pub(crate) struct Directory {
    pub(super) vfs: Arc<dyn Vfs>,
    pub(super) raw: Arc<dyn RawDirectory>,
    pub(super) path: Arc<Path>,
    pub(super) pins: Arc<BTreeMap<FileName, Pin>>,
    pub(super) released: Arc<AtomicBool>,
}

impl Directory {
    /// Fails with [`ErrorKind::NotFound`] if the directory is missing.
    pub fn existing(vfs: Arc<dyn Vfs>, path: &Path) -> Result<Self> {
        let path = absolute(path)?;
        match vfs.open_directory(&path) {
            Ok(raw) => Ok(Self::new(vfs, raw, &path)),
            Err(cause) => Err(cannot("open", &path, &cause)),
        }
    }

    /// A directory that is missing is made, and only its owner may enter it.
    pub fn create_if_missing(vfs: Arc<dyn Vfs>, path: &Path) -> Result<Self> {
        Self::create_like(vfs, path, None)
    }

    /// Opens or makes a directory for a copy of this one. A new one has the same owner.
    pub fn create_for_copy(&self, path: &Path) -> Result<Self> {
        Self::create_like(self.vfs.clone(), path, Some(&*self.raw))
    }

    fn create_like(
        vfs: Arc<dyn Vfs>,
        path: &Path,
        copy_of: Option<&dyn RawDirectory>,
    ) -> Result<Self> {
        let path = absolute(path)?;
        match vfs.create_directory(&path, copy_of) {
            Ok(raw) => Ok(Self::new(vfs, raw, &path)),
            Err(cause) => Err(cannot("create", &path, &cause)),
        }
    }

    pub(super) fn new(vfs: Arc<dyn Vfs>, raw: Arc<dyn RawDirectory>, path: &Path) -> Self {
        Self { vfs, raw, path: path.into(), pins: Arc::default(), released: Arc::default() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn path_of(&self, name: FileName) -> PathBuf {
        self.path.join(name.to_string())
    }

    /// How many files the process may have open.
    pub fn descriptor_limit(&self) -> usize {
        self.vfs.descriptor_limit()
    }

    /// Shuts out all users but the owner, where that is allowed.
    pub fn make_private(&self) {
        self.raw.make_private();
    }

    pub fn list(&self) -> Result<Vec<std::ffi::OsString>> {
        self.raw.list().map_err(|e| Error::io("list", &self.path, &e))
    }

    /// The files that have names of ours.
    pub fn files(&self) -> Result<BTreeSet<FileName>> {
        Ok(self.list()?.iter().filter_map(|name| FileName::parse(name)).collect())
    }

    pub fn sync(&self) -> Result<()> {
        self.raw.sync().map_err(|e| Error::io("sync", &self.path, &e))
    }

    pub fn lock(&self) -> Result<Lock> {
        self.raw.lock().map_err(|e| Error::io("lock", &self.path, &e))?.ok_or_else(|| {
            let path = self.path.display();
            let message =
                format!("the database {path} is in use: close it in the program that has it open");
            Error::new(ErrorKind::InUse, message)
        })
    }

    pub fn create(&self, name: FileName) -> Result<File> {
        let path = self.path_of(name);
        let raw = self.raw.create(&name.to_string()).map_err(|e| Error::io("create", &path, &e))?;
        Ok(File { raw: raw.into(), path })
    }

    /// Opens a file that must exist.
    pub fn open(&self, name: FileName) -> Result<File> {
        match self.pins.get(&name) {
            None => self.find(name)?.ok_or_else(|| self.missing(name)),
            Some(Pin::Mapping(raw) | Pin::Descriptor(raw)) => {
                Ok(File { raw: raw.clone(), path: self.path_of(name) })
            }
            Some(Pin::Loose) => self.find(name)?.ok_or_else(|| {
                let path = self.path_of(name);
                let message = "was removed after the read-only open: open the database again";
                Error::new(ErrorKind::Outdated, format_args!("{} {message}", path.display()))
            }),
        }
    }

    /// Opens a file that must exist, to change it in place.
    #[cfg(feature = "lab")]
    pub fn open_for_writing(&self, name: FileName) -> Result<File> {
        let path = self.path_of(name);
        match self.raw.open_for_writing(&name.to_string()) {
            Ok(raw) => Ok(File { raw: raw.into(), path }),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Err(self.missing(name)),
            Err(cause) => Err(Error::io("open", &path, &cause)),
        }
    }

    /// Opens the file that has this name now, if there is one.
    pub fn find(&self, name: FileName) -> Result<Option<File>> {
        let path = self.path_of(name);
        match self.raw.open(&name.to_string()) {
            Ok(raw) => Ok(Some(File { raw: raw.into(), path })),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(Error::io("open", &path, &cause)),
        }
    }

    /// Opens a file that the manifest lists with the length `expected`.
    pub fn open_sized(&self, name: FileName, expected: u64) -> Result<File> {
        self.open(name)?.sized(expected)
    }

    /// Call before giving up the lock. The next owner may remove files under a read that is still
    /// running, and that is no damage.
    pub fn release(&self) {
        self.released.store(true, Release);
    }

    pub fn no_database(&self) -> Error {
        no_database(&self.path)
    }

    pub fn missing(&self, name: FileName) -> Error {
        if self.released.load(Acquire) {
            let message = format!("the database {} was closed during a read", self.path.display());
            return Error::new(ErrorKind::Closed, message);
        }
        Error::damage(format_args!("{} is missing", self.path_of(name).display()))
    }

    pub fn rename(&self, from: FileName, to: FileName) -> Result<()> {
        let renamed = self.raw.rename(&from.to_string(), &to.to_string());
        renamed.map_err(|e| Error::io("rename", &self.path_of(from), &e))
    }

    /// As [`rename`](Self::rename), and the errors of `file` then have the new name.
    pub fn rename_open(&self, file: &mut File, from: FileName, to: FileName) -> Result<()> {
        self.rename(from, to).map(|()| file.path = self.path_of(to))
    }

    /// Gives a file the same name in `other` too.
    pub fn link(&self, name: FileName, other: &Self) -> Result<()> {
        let path = self.path_of(name);
        self.raw.link(&name.to_string(), &*other.raw).map_err(|e| Error::io("link", &path, &e))
    }

    pub fn remove(&self, name: FileName) -> Result<()> {
        let path = self.path_of(name);
        self.raw.remove(&name.to_string()).map_err(|e| Error::io("remove", &path, &e))
    }

    /// Removes a file that nothing refers to. If that fails, the next open removes it.
    pub fn discard(&self, name: FileName) {
        _ = self.remove(name);
    }
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path)
        .map_err(|cause| Error::invalid(format_args!("{path:?} is not a usable path: {cause}")))
}

fn no_database(path: &Path) -> Error {
    let path = path.display();
    Error::new(ErrorKind::NotFound, format_args!("there is no widerow database in {path}"))
}

fn cannot(action: &str, path: &Path, cause: &io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::NotFound if action == "open" => no_database(path),
        io::ErrorKind::NotADirectory => Error::new(
            ErrorKind::NotADatabase,
            format_args!("{} is not a directory, so it is no widerow database", path.display()),
        ),
        _ => Error::io(action, path, cause),
    }
}

pub(crate) struct File {
    pub(super) raw: Arc<dyn RawFile>,
    pub(super) path: PathBuf,
}

impl File {
    pub fn len(&self) -> Result<u64> {
        self.raw.len().map_err(|e| Error::io("measure", &self.path, &e))
    }

    /// The file, if it has the length that the manifest lists.
    pub fn sized(self, expected: u64) -> Result<Self> {
        match self.len()? {
            len if len == expected => Ok(self),
            len => Err(self.corruption(len, format_args!("it should be {expected} bytes long"))),
        }
    }

    pub fn read_at(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.read_into(offset, &mut bytes).map(|()| bytes)
    }

    pub fn read_into(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        match self.raw.read_exact_at(bytes, offset) {
            Ok(()) => Ok(()),
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                Err(self.corruption(offset, "the file ends too soon"))
            }
            Err(cause) => Err(Error::io("read", &self.path, &cause)),
        }
    }

    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.raw.write_all_at(bytes, offset).map_err(|e| Error::io("write", &self.path, &e))
    }

    pub fn allocate(&self, len: u64) -> Result<()> {
        self.raw.allocate(len).map_err(|e| Error::io("allocate", &self.path, &e))
    }

    pub fn sync(&self) -> Result<()> {
        self.raw.sync().map_err(|e| Error::io("sync", &self.path, &e))
    }

    pub fn begin_sync(&self, offset: u64, len: usize) {
        self.raw.begin_sync(offset, len);
    }

    pub fn evict(&self) -> Result<()> {
        self.raw.evict().map_err(|e| Error::io("evict", &self.path, &e))
    }

    pub fn map(&self) -> Option<Arc<Mapping>> {
        self.raw.map()
    }

    pub fn map_for_writing(&self) -> Option<MmapMut> {
        self.raw.map_for_writing()
    }

    pub fn corruption(&self, offset: u64, what: impl fmt::Display) -> Error {
        Error::corruption(&self.path, offset, what)
    }
}
