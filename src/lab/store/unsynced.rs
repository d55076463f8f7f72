//! A file system that skips every sync, for data that is thrown away.
//!
//! The lab's small memory budget makes hundreds of times more syncs for each byte than the default
//! does, so with them a run would measure little but the disk's time for a sync.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::Arc;

use memmap2::MmapMut;

use crate::vfs::{Lock, Mapping, OsVfs, RawDirectory, RawFile, Vfs};

pub(super) struct Unsynced(pub OsVfs);

struct UnsyncedDirectory(Arc<dyn RawDirectory>);

struct UnsyncedFile(Box<dyn RawFile>);

fn unsynced(file: Box<dyn RawFile>) -> Box<dyn RawFile> {
    Box::new(UnsyncedFile(file))
}

impl Vfs for Unsynced {
    fn open_directory(&self, path: &Path) -> io::Result<Arc<dyn RawDirectory>> {
        Ok(Arc::new(UnsyncedDirectory(self.0.open_directory(path)?)))
    }

    fn create_directory(
        &self,
        path: &Path,
        _: Option<&dyn RawDirectory>,
    ) -> io::Result<Arc<dyn RawDirectory>> {
        Ok(Arc::new(UnsyncedDirectory(self.0.create_directory(path, None)?)))
    }

    fn descriptor_limit(&self) -> usize {
        self.0.descriptor_limit()
    }
}

impl RawDirectory for UnsyncedDirectory {
    fn list(&self) -> io::Result<Vec<OsString>> {
        self.0.list()
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn lock(&self) -> io::Result<Option<Lock>> {
        self.0.lock()
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn RawFile>> {
        self.0.create(name).map(unsynced)
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn RawFile>> {
        self.0.open(name).map(unsynced)
    }

    fn open_for_writing(&self, name: &str) -> io::Result<Box<dyn RawFile>> {
        self.0.open_for_writing(name).map(unsynced)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.0.rename(from, to)
    }

    fn link(&self, name: &str, other: &dyn RawDirectory) -> io::Result<()> {
        self.0.link(name, other)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.remove(name)
    }

    fn create_inner(&self, name: &str) -> io::Result<Arc<dyn RawDirectory>> {
        self.0.create_inner(name)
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

    fn map(&self) -> Option<Arc<Mapping>> {
        self.0.map()
    }

    fn map_for_writing(&self) -> Option<MmapMut> {
        self.0.map_for_writing()
    }
}
