//! The simulated disk as one process sees it through the file seam.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::{Mmap, MmapMut};

use super::names::SharedInode;
use super::{Call, Disk, Effect, OTHER_FILE_SYSTEM, State};
use crate::vfs::{Lock, RawFile, Vfs};

#[derive(Clone)]
pub(super) struct Process {
    pub disk: Disk,
    pub life: u64,
    pub memory_maps: bool,
    pub pause: Option<Pause>,
}

pub(super) type Pause = Arc<dyn Fn() + Send + Sync>;

impl Process {
    fn call<T>(
        &self,
        call: Call,
        act: impl FnOnce(&mut State, Effect) -> io::Result<T>,
    ) -> io::Result<T> {
        self.pause.iter().for_each(|pause| pause());
        self.disk.0.lock().call(self.life, call, act)
    }

    /// A call that happens whole or not at all.
    fn atomic<T>(
        &self,
        call: Call,
        act: impl FnOnce(&mut State) -> io::Result<T>,
    ) -> io::Result<T> {
        self.call(call, |state, effect| {
            let happens = effect == Effect::Whole || call.is_change() && state.rng.bool();
            if happens { act(state) } else { Err(io::ErrorKind::Other.into()) }
        })
    }

    fn file(&self, inode: SharedInode) -> Box<dyn RawFile> {
        Box::new(OpenFile { process: self.clone(), inode })
    }
}

impl Vfs for Process {
    /// Every directory exists, and is empty at first.
    fn create_directory(&self, _: &Path) -> io::Result<()> {
        self.atomic(Call::Create, |_| Ok(()))
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<OsString>> {
        self.atomic(Call::Open, |state| Ok(state.names.list(directory)))
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        self.atomic(Call::SyncDirectory, |state| {
            state.names.sync(path);
            Ok(())
        })
    }

    fn lock(&self, path: &Path) -> io::Result<Option<Lock>> {
        let taken = self.atomic(Call::Open, |state| {
            if state.names.find(path).is_err() {
                state.names.create(path);
            }
            Ok(state.locks.insert(path.to_owned()))
        })?;
        Ok(taken.then(|| Box::new(HeldLock(self.clone(), path.to_owned())) as Lock))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn RawFile>> {
        if path.extension().is_some_and(|extension| extension == "sst") {
            let interruption = self.disk.0.lock().interruption.take();
            interruption.into_iter().for_each(|interrupt| interrupt());
        }
        self.atomic(Call::Create, |state| Ok(self.file(state.names.create(path))))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn RawFile>> {
        self.atomic(Call::Open, |state| Ok(self.file(state.names.find(path)?)))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.atomic(Call::Rename, |state| state.names.rename(from, Some(to)))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        if from.starts_with(OTHER_FILE_SYSTEM) != to.starts_with(OTHER_FILE_SYSTEM) {
            return Err(io::ErrorKind::CrossesDevices.into());
        }
        self.atomic(Call::Rename, |state| state.names.link(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.atomic(Call::Remove, |state| state.names.rename(path, None))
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
    inode: SharedInode,
}

impl RawFile for OpenFile {
    fn len(&self) -> io::Result<u64> {
        self.process.atomic(Call::Read, |_| Ok(self.inode.lock().cached.len() as u64))
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.process.atomic(Call::Read, |_| {
            let inode = self.inode.lock();
            let bytes = inode.cached.get(offset as usize..).and_then(|b| b.get(..buffer.len()));
            buffer.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
            Ok(())
        })
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let extends = offset as usize + bytes.len() > self.inode.lock().cached.len();
        self.process.call(if extends { Call::Extend } else { Call::Overwrite }, |state, effect| {
            let written = match effect {
                Effect::Whole => bytes.len(),
                _ => [0, state.rng.usize(..=bytes.len()), bytes.len()][state.rng.usize(..3)],
            };
            state.note(&bytes[..written]);
            self.inode.lock().write(offset as usize, bytes, written);
            Ok(())
        })
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        self.process.atomic(Call::Extend, |_| {
            self.inode.lock().extend_to(len as usize);
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.process.call(Call::Sync, |state, effect| {
            match effect {
                Effect::Whole => self.inode.lock().sync(),
                Effect::Botched => self.inode.lock().fail_sync(&mut state.rng),
                Effect::CutShort => {}
            }
            Ok(())
        })
    }

    fn evict(&self) -> io::Result<()> {
        self.process.atomic(Call::Read, |state| {
            state.evict(&mut self.inode.lock());
            Ok(())
        })
    }

    /// A copy will do, since the file never changes.
    fn map(&self) -> Option<Arc<Mmap>> {
        let inode = self.process.memory_maps.then(|| self.inode.lock())?;
        let mut map = MmapMut::map_anon(inode.cached.len()).ok()?;
        map.copy_from_slice(&inode.cached);
        map.make_read_only().ok().map(Arc::new)
    }
}
