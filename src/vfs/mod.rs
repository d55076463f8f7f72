//! The file seam: every byte to or from disk passes through [`Vfs`], so that a test can stand in
//! for the disk. All code that names an operating system lies in this module.

mod directory;
mod os;
pub(crate) mod pages;
mod pins;
mod remains;
#[cfg(feature = "server")]
pub(crate) mod socket;

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::Arc;

pub(crate) use directory::{Directory, File, FileName, FileNumber};
use memmap2::{Mmap, MmapMut};
pub(crate) use os::OsVfs;
#[cfg(feature = "lab")]
pub(crate) use os::free_bytes;
pub(crate) use pins::Pins;
pub(crate) use remains::Remains;

/// Keeps others out of a database until it is dropped.
pub(crate) type Lock = Box<dyn Send + Sync>;

/// A file system. No change to a directory is durable until `sync_directory`.
pub(crate) trait Vfs: Send + Sync {
    /// Creates the directory, if it is missing, and makes the way to it durable.
    fn create_directory(&self, path: &Path) -> io::Result<()>;
    fn list(&self, directory: &Path) -> io::Result<Vec<OsString>>;
    fn sync_directory(&self, path: &Path) -> io::Result<()>;
    /// `None` if another holds the lock.
    fn lock(&self, path: &Path) -> io::Result<Option<Lock>>;
    /// Opens an empty file for writing, in place of any of that name.
    fn create(&self, path: &Path) -> io::Result<Box<dyn RawFile>>;
    fn open(&self, path: &Path) -> io::Result<Box<dyn RawFile>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Gives a file a second name, which must be new.
    fn link(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Opens a file to change it in place, which only the lab's B-tree does.
    #[cfg(feature = "lab")]
    fn open_for_writing(&self, path: &Path) -> io::Result<Box<dyn RawFile>> {
        self.open(path)
    }

    /// How many files the process may have open.
    fn descriptor_limit(&self) -> usize {
        usize::MAX
    }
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
    fn map(&self) -> Option<Arc<Mmap>> {
        None
    }

    /// Maps an allocated file, where a store cannot run out of space and `sync` covers it.
    fn map_for_writing(&self) -> Option<MmapMut> {
        None
    }
}
