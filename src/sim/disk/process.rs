//! The simulated disk as one process sees it through the VFS.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::MmapMut;

use super::names::SharedInode;
use super::{Call, Disk, OTHER_FILE_SYSTEM, State, WriteKind};
use crate::threading::cooperative::{Point, reach};
use crate::vfs::{FileName, Lock, Mapping, RawDirectory, RawFile, Vfs, same_kind};

#[derive(Clone)]
pub(super) struct Process {
    pub disk: Disk,
    pub life: u64,
    pub memory_maps: bool,
}

const DIRECTORY: &str = "the directory";

impl Process {
    fn call<T>(
        &self,
        call: Call,
        file: &str,
        act: impl FnOnce(&mut State, WriteKind) -> io::Result<T>,
    ) -> io::Result<T> {
        reach(match call {
            Call::Create if file.ends_with(".sst") => Point::NewSsTable,
            _ if call.is_change() => Point::DiskChange,
            _ => Point::DiskRead,
        });
        self.disk.0.lock().call(self.life, call, file, act)
    }

    /// A call that happens whole or not at all.
    fn atomic<T>(
        &self,
        call: Call,
        file: &str,
        act: impl FnOnce(&mut State) -> io::Result<T>,
    ) -> io::Result<T> {
        self.call(call, file, |state, effect| {
            let happens = effect == WriteKind::Whole || call.is_change() && state.rng.bool();
            if happens { act(state) } else { Err(io::ErrorKind::Other.into()) }
        })
    }

    fn file(&self, name: &str, inode: SharedInode) -> Box<dyn RawFile> {
        Box::new(OpenFile { process: self.clone(), name: name.into(), inode })
    }
}

/// Every directory exists, and is empty at first.
impl Vfs for Process {
    fn open_directory(&self, path: &Path) -> io::Result<Arc<dyn RawDirectory>> {
        Ok(Arc::new(OpenDirectory { process: self.clone(), path: path.to_owned() }))
    }

    fn create_directory(
        &self,
        path: &Path,
        _: Option<&dyn RawDirectory>,
    ) -> io::Result<Arc<dyn RawDirectory>> {
        self.atomic(Call::Create, DIRECTORY, |_| self.open_directory(path))
    }
}

struct OpenDirectory {
    process: Process,
    path: PathBuf,
}

impl RawDirectory for OpenDirectory {
    fn list(&self) -> io::Result<Vec<OsString>> {
        self.process.atomic(Call::Open, DIRECTORY, |state| Ok(state.names.list(&self.path)))
    }

    fn sync(&self) -> io::Result<()> {
        self.process.atomic(Call::SyncDirectory, DIRECTORY, |state| {
            state.names.sync(&self.path);
            Ok(())
        })
    }

    fn lock(&self) -> io::Result<Option<Lock>> {
        let path = self.path.join(FileName::Lock.to_string());
        let taken = self.process.atomic(Call::Open, DIRECTORY, |state| {
            if state.names.find(&path).is_err() {
                state.names.create(&path);
            }
            Ok(state.locks.insert(path.clone()))
        })?;
        Ok(taken.then(|| Box::new(HeldLock(self.process.clone(), path)) as Lock))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn RawFile>> {
        let Self { process, path } = self;
        process.atomic(Call::Create, name, |state| {
            Ok(process.file(name, state.names.create(&path.join(name))))
        })
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn RawFile>> {
        let Self { process, path } = self;
        process.atomic(Call::Open, name, |state| {
            Ok(process.file(name, state.names.find(&path.join(name))?))
        })
    }

    #[cfg(feature = "lab")]
    fn open_for_writing(&self, name: &str) -> io::Result<Box<dyn RawFile>> {
        self.open(name)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let [old, new] = [from, to].map(|name| self.path.join(name));
        self.process.atomic(Call::Rename, from, |state| state.names.rename(&old, Some(&new)))
    }

    fn link(&self, name: &str, other: &dyn RawDirectory) -> io::Result<()> {
        let [from, to] = [self, same_kind(other)?].map(|directory| directory.path.join(name));
        if from.starts_with(OTHER_FILE_SYSTEM) != to.starts_with(OTHER_FILE_SYSTEM) {
            return Err(io::ErrorKind::CrossesDevices.into());
        }
        self.process.atomic(Call::Rename, name, |state| state.names.link(&from, &to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.process
            .atomic(Call::Remove, name, |state| state.names.rename(&self.path.join(name), None))
    }

    fn create_inner(&self, name: &str) -> io::Result<Arc<dyn RawDirectory>> {
        self.process.create_directory(&self.path.join(name), None)
    }
}

struct HeldLock(Process, PathBuf);

impl Drop for HeldLock {
    fn drop(&mut self) {
        let Self(process, path) = self;
        let mut state = process.disk.0.lock();
        if state.life == process.life {
            state.locks.remove(path);
        }
    }
}

struct OpenFile {
    process: Process,
    name: Box<str>,
    inode: SharedInode,
}

impl RawFile for OpenFile {
    fn len(&self) -> io::Result<u64> {
        self.process.atomic(Call::Read, &self.name, |_| Ok(self.inode.lock().cached.len() as u64))
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.process.atomic(Call::Read, &self.name, |_| {
            let inode = self.inode.lock();
            let bytes = inode.cached.get(offset as usize..).and_then(|b| b.get(..buffer.len()));
            buffer.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
            Ok(())
        })
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let extends = offset as usize + bytes.len() > self.inode.lock().cached.len();
        self.process.call(
            if extends { Call::Extend } else { Call::Overwrite },
            &self.name,
            |state, effect| {
                let written = match effect {
                    WriteKind::Whole => bytes.len(),
                    _ => [0, state.rng.usize(..=bytes.len()), bytes.len()][state.rng.usize(..3)],
                };
                state.note(&bytes[..written]);
                self.inode.lock().write(offset as usize, bytes, written);
                Ok(())
            },
        )
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        self.process.atomic(Call::Extend, &self.name, |_| {
            self.inode.lock().extend_to(len as usize);
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.process.call(Call::Sync, &self.name, |state, effect| {
            match effect {
                WriteKind::Whole => self.inode.lock().sync(),
                WriteKind::Botched => self.inode.lock().fail_sync(&mut state.rng),
                WriteKind::CutShort => {}
            }
            Ok(())
        })
    }

    fn evict(&self) -> io::Result<()> {
        self.process.atomic(Call::Read, &self.name, |state| {
            state.evict(&mut self.inode.lock());
            Ok(())
        })
    }

    /// A copy will do, since the file never changes.
    fn map(&self) -> Option<Arc<Mapping>> {
        let inode = self.process.memory_maps.then(|| self.inode.lock())?;
        let mut map = MmapMut::map_anon(inode.cached.len()).ok()?;
        map.copy_from_slice(&inode.cached);
        Mapping::within_limit(|| map.make_read_only().ok())
    }
}
