//! A file system that skips every sync, for data that is thrown away.
//!
//! The lab's small memory budget makes hundreds of times more syncs for each byte than the default
//! does, so with them a run would measure little but the disk's time for a sync.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::Arc;

use memmap2::{Mmap, MmapMut};

use crate::vfs::{Lock, OsVfs, RawFile, Vfs};

pub(super) struct Unsynced(pub OsVfs);

struct UnsyncedFile(Box<dyn RawFile>);

fn unsynced(file: Box<dyn RawFile>) -> Box<dyn RawFile> {
    Box::new(UnsyncedFile(file))
}

impl Vfs for Unsynced {
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.0.create_directory(path)
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<OsString>> {
        self.0.list(directory)
    }

    fn sync_directory(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn lock(&self, path: &Path) -> io::Result<Option<Lock>> {
        self.0.lock(path)
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn RawFile>> {
        self.0.create(path).map(unsynced)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn RawFile>> {
        self.0.open(path).map(unsynced)
    }

    fn open_for_writing(&self, path: &Path) -> io::Result<Box<dyn RawFile>> {
        self.0.open_for_writing(path).map(unsynced)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.0.rename(from, to)
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.0.link(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.0.remove(path)
    }

    fn descriptor_limit(&self) -> usize {
        self.0.descriptor_limit()
    }
}

impl RawFile for UnsyncedFile {
    fn len(&self) -> io::Result<u64> {
        self.0.len()
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.0.read_exact_at(buffer, offset)
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.0.write_all_at(bytes, offset)
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        self.0.allocate(len)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn map(&self) -> Option<Arc<Mmap>> {
        self.0.map()
    }

    fn map_for_writing(&self) -> Option<MmapMut> {
        self.0.map_for_writing()
    }
}
