//! A database's directory: what its files are called, and errors that name them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use memmap2::{Mmap, MmapMut};
use serde::{Deserialize, Serialize};

use super::pins::Pin;
use super::{Lock, RawFile, Vfs};
use crate::error::{Error, ErrorKind, Result};

/// Names a log segment or an SSTable. A number that the manifest has listed is never used again.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct FileNumber(pub u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FileName {
    Lock,
    Manifest,
    ManifestDraft,
    /// A copy of the manifest.
    Mirror,
    MirrorDraft,
    /// Marks a backup until its manifest is in place.
    UnfinishedBackup,
    Log(FileNumber),
    SsTable(FileNumber),
    /// A load's sorted rows, in the instant between the making of the file and the removal of its name.
    Spill(FileNumber),
    /// A file of the lab's B-tree, and so no part of a database.
    #[cfg(feature = "lab")]
    BTree(&'static str),
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lock => f.write_str("widerow.lock"),
            Self::Manifest => f.write_str("widerow.manifest"),
            Self::ManifestDraft => f.write_str("widerow.manifest.new"),
            Self::Mirror => f.write_str("widerow.manifest.copy"),
            Self::MirrorDraft => f.write_str("widerow.manifest.copy.new"),
            Self::UnfinishedBackup => f.write_str("widerow.unfinished"),
            Self::Log(number) => write!(f, "{:06}.log", number.0),
            Self::SsTable(number) => write!(f, "{:06}.sst", number.0),
            Self::Spill(number) => write!(f, "{:06}.spill", number.0),
            #[cfg(feature = "lab")]
            Self::BTree(part) => write!(f, "btree.{part}"),
        }
    }
}

impl FileName {
    /// `None` for a file that we would not have written.
    pub fn parse(name: &OsStr) -> Option<Self> {
        let name = name.to_str()?;
        let number = FileNumber(name.split('.').next()?.parse().unwrap_or(0));
        [Self::Lock, Self::Manifest, Self::ManifestDraft, Self::Mirror, Self::MirrorDraft]
            .into_iter()
            .chain([Self::UnfinishedBackup])
            .chain([Self::Log, Self::SsTable, Self::Spill].map(|name| name(number)))
            .find(|candidate| candidate.to_string() == name)
    }
}

#[derive(Clone)]
pub(crate) struct Directory {
    pub(super) vfs: Arc<dyn Vfs>,
    pub(super) path: Arc<Path>,
    pub(super) pins: Arc<BTreeMap<FileName, Pin>>,
    pub(super) released: Arc<AtomicBool>,
}

impl Directory {
    pub fn new(vfs: Arc<dyn Vfs>, path: &Path) -> Result<Self> {
        // The process may change its working directory while the database is open.
        let absolute = std::path::absolute(path).map_err(|cause| {
            Error::invalid(format_args!("{path:?} is not a usable path: {cause}"))
        })?;
        Ok(Self { vfs, path: absolute.into(), pins: Arc::default(), released: Arc::default() })
    }

    /// Another directory on the same machine.
    pub fn elsewhere(&self, path: &Path) -> Result<Self> {
        Self::new(self.vfs.clone(), path)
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

    pub fn create_if_missing(&self) -> Result<()> {
        self.vfs.create_directory(&self.path).map_err(|e| Error::io("create", &self.path, &e))
    }

    /// Empty if the directory is missing.
    pub fn list(&self) -> Result<Vec<std::ffi::OsString>> {
        self.vfs.list(&self.path).or_else(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Ok(Vec::new()),
            io::ErrorKind::NotADirectory => Err(Error::new(
                ErrorKind::NotADatabase,
                format_args!(
                    "{} is not a directory, so it is no widerow database",
                    self.path.display()
                ),
            )),
            _ => Err(Error::io("list", &self.path, &cause)),
        })
    }

    /// The files that have names of ours.
    pub fn files(&self) -> Result<BTreeSet<FileName>> {
        Ok(self.list()?.iter().filter_map(|name| FileName::parse(name)).collect())
    }

    pub fn sync(&self) -> Result<()> {
        self.vfs.sync_directory(&self.path).map_err(|e| Error::io("sync", &self.path, &e))
    }

    pub fn lock(&self) -> Result<Lock> {
        let path = self.path_of(FileName::Lock);
        self.vfs.lock(&path).map_err(|e| Error::io("lock", &path, &e))?.ok_or_else(|| {
            let path = self.path.display();
            let message =
                format!("the database {path} is in use: close it in the program that has it open");
            Error::new(ErrorKind::InUse, message)
        })
    }

    pub fn create(&self, name: FileName) -> Result<File> {
        let path = self.path_of(name);
        let raw = self.vfs.create(&path).map_err(|e| Error::io("create", &path, &e))?;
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
        match self.vfs.open_for_writing(&path) {
            Ok(raw) => Ok(File { raw: raw.into(), path }),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Err(self.missing(name)),
            Err(cause) => Err(Error::io("open", &path, &cause)),
        }
    }

    /// Opens the file that has this name now, if there is one.
    pub fn find(&self, name: FileName) -> Result<Option<File>> {
        let path = self.path_of(name);
        match self.vfs.open(&path) {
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

    pub fn missing(&self, name: FileName) -> Error {
        if self.released.load(Acquire) {
            let message = format!("the database {} was closed during a read", self.path.display());
            return Error::new(ErrorKind::Closed, message);
        }
        Error::damage(format_args!("{} is missing", self.path_of(name).display()))
    }

    pub fn rename(&self, from: FileName, to: FileName) -> Result<()> {
        let from = self.path_of(from);
        self.vfs.rename(&from, &self.path_of(to)).map_err(|e| Error::io("rename", &from, &e))
    }

    /// Gives a file the same name in `other` too.
    pub fn link(&self, name: FileName, other: &Self) -> Result<()> {
        let path = self.path_of(name);
        self.vfs.link(&path, &other.path_of(name)).map_err(|e| Error::io("link", &path, &e))
    }

    pub fn remove(&self, name: FileName) -> Result<()> {
        let path = self.path_of(name);
        self.vfs.remove(&path).map_err(|e| Error::io("remove", &path, &e))
    }

    /// Removes a file that nothing refers to. If that fails, the next open removes it.
    pub fn discard(&self, name: FileName) {
        _ = self.remove(name);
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

    pub fn map(&self) -> Option<Arc<Mmap>> {
        self.raw.map()
    }

    pub fn map_for_writing(&self) -> Option<MmapMut> {
        self.raw.map_for_writing()
    }

    pub fn corruption(&self, offset: u64, what: impl fmt::Display) -> Error {
        Error::corruption(&self.path, offset, what)
    }
}
