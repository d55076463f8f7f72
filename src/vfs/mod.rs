//! The file seam: every byte to or from disk passes through [`Vfs`], so that a test can stand in
//! for the disk. All code that names an operating system lies in this module.

mod access;
mod aside;
mod directory;
mod fork;
mod mapping;
mod name;
mod os;
mod os_file;
pub(crate) mod pages;
mod pins;
mod salvage;
#[cfg(feature = "server")]
pub(crate) mod socket;

use std::any::Any;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::Arc;

pub(crate) use directory::{Directory, File};
pub(crate) use fork::ProcessId;
pub(crate) use mapping::Mapping;
use memmap2::MmapMut;
pub(crate) use name::{FileName, FileNumber};
pub(crate) use os::OsVfs;
#[cfg(feature = "lab")]
pub(crate) use os::free_bytes;
pub(crate) use pins::Pins;
pub(crate) use salvage::SalvageReader;

/// Keeps others out of a database until it is dropped.
pub(crate) type Lock = Box<dyn Send + Sync>;

/// A file system. Only a directory is reached by its path, and only once.
pub(crate) trait Vfs: Send + Sync {
    fn open_directory(&self, path: &Path) -> io::Result<Arc<dyn RawDirectory>>;

    /// Opens a directory, and makes the way to it durable. One that is missing is made private, and
    /// given to the owner of `copy_of`.
    fn create_directory(
        &self,
        path: &Path,
        copy_of: Option<&dyn RawDirectory>,
    ) -> io::Result<Arc<dyn RawDirectory>>;

    /// How many files the process may have open.
    fn descriptor_limit(&self) -> usize {
        usize::MAX
    }
}

/// An open directory, which stays the same one wherever its name goes. No change to it is durable
/// until `sync`.
pub(crate) trait RawDirectory: Any + Send + Sync {
    fn list(&self) -> io::Result<Vec<OsString>>;
    fn sync(&self) -> io::Result<()>;
    /// `None` if another holds the lock.
    fn lock(&self) -> io::Result<Option<Lock>>;
    /// Opens an empty file for writing, in place of any of that name.
    fn create(&self, name: &str) -> io::Result<Box<dyn RawFile>>;
    fn open(&self, name: &str) -> io::Result<Box<dyn RawFile>>;
    /// Opens a file to change it in place, which only the lab's B-tree does.
    #[cfg(feature = "lab")]
    fn open_for_writing(&self, name: &str) -> io::Result<Box<dyn RawFile>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Gives a file the same name in `other`, where that name must be new.
    fn link(&self, name: &str, other: &dyn RawDirectory) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Opens a directory inside this one. One that is missing is made private, and durably so.
    fn create_inner(&self, name: &str) -> io::Result<Arc<dyn RawDirectory>>;

    /// Shuts out all users but the owner, where that is allowed.
    fn make_private(&self) {}
}

/// The directory as the type that its file system opens. Two file systems share no links.
pub(crate) fn same_kind<D: RawDirectory>(directory: &dyn RawDirectory) -> io::Result<&D> {
    (directory as &dyn Any).downcast_ref().ok_or_else(|| io::ErrorKind::CrossesDevices.into())
}

/// An open file. No write is durable until `sync`.
pub(crate) trait RawFile: Send + Sync {
    fn len(&self) -> io::Result<u64>;
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Extends an empty file with zeros, and reserves the space where the file system can.
    fn allocate(&self, len: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;

    /// Hints that these bytes will be synced, so that the disk may begin. The sync reports any error.
    fn begin_sync(&self, _offset: u64, _len: usize) {}

    /// Drops the file's synced pages from the cache, so that reads show what the disk holds.
    fn evict(&self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Maps a file that will never change again, where that is possible.
    fn map(&self) -> Option<Arc<Mapping>> {
        None
    }

    /// Maps an allocated file, where a store cannot run out of space and `sync` covers it.
    fn map_for_writing(&self) -> Option<MmapMut> {
        None
    }
}
