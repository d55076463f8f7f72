//! The operating system's file system.

#![allow(unsafe_code)]

use std::ffi::OsString;
use std::fs::{self, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use memmap2::{Mmap, MmapMut};

use super::{Lock, RawFile, Vfs};

pub(crate) struct OsVfs {
    pub memory_maps: bool,
}

struct OsFile {
    file: fs::File,
    memory_maps: bool,
}

/// Unlocks by hand: a child process between fork and exec shares the descriptor, so closing ours
/// would not be enough.
struct OsLock(fs::File);

impl Drop for OsLock {
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}

/// What an ordinary user may still write to the file system of `path`.
#[cfg(feature = "lab")]
pub(crate) fn free_bytes(path: &Path) -> io::Result<u64> {
    let space = rustix::fs::statvfs(path)?;
    Ok(space.f_bavail.saturating_mul(space.f_frsize))
}

impl Vfs for OsVfs {
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)?;
        // An earlier attempt may have made any of these and died before syncing it. One that we
        // may not read, or that cannot be synced, is not of our making.
        for ancestor in fs::canonicalize(path)?.ancestors().skip(1) {
            use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
            match self.sync_directory(ancestor) {
                Err(e)
                    if matches!(e.kind(), PermissionDenied | InvalidInput | ReadOnlyFilesystem) =>
                {
                    break;
                }
                other => other?,
            }
        }
        Ok(())
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<OsString>> {
        fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name())).collect()
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        fs::File::open(path)?.sync_all()
    }

    fn lock(&self, path: &Path) -> io::Result<Option<Lock>> {
        let file = OpenOptions::new().write(true).create(true).truncate(false).open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Box::new(OsLock(file)))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn RawFile>> {
        let create = || OpenOptions::new().read(true).write(true).create_new(true).open(path);
        // An old file is never emptied, since it may be mapped or have another name.
        let file = create().or_else(|cause| match cause.kind() {
            io::ErrorKind::AlreadyExists => fs::remove_file(path).and_then(|()| create()),
            _ => Err(cause),
        })?;
        Ok(Box::new(OsFile { file, memory_maps: self.memory_maps }))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn RawFile>> {
        Ok(Box::new(OsFile { file: fs::File::open(path)?, memory_maps: self.memory_maps }))
    }

    #[cfg(feature = "lab")]
    fn open_for_writing(&self, path: &Path) -> io::Result<Box<dyn RawFile>> {
        let file = OpenOptions::new().read(true).write(true).open(path)?;
        Ok(Box::new(OsFile { file, memory_maps: false }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn descriptor_limit(&self) -> usize {
        use rustix::process::{Resource, getrlimit};
        getrlimit(Resource::Nofile).current.and_then(|n| n.try_into().ok()).unwrap_or(usize::MAX)
    }
}

impl RawFile for OsFile {
    fn len(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read_exact_at(buffer, offset)
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file.write_all_at(bytes, offset).map_err(|cause| match cause.kind() {
            // When btrfs is full, a write into allocated space can report EAGAIN.
            io::ErrorKind::WouldBlock if self.is_on_btrfs() => io::ErrorKind::StorageFull.into(),
            _ => cause,
        })
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{FallocateFlags, fallocate};
            use rustix::io::{Errno, retry_on_intr};
            match retry_on_intr(|| fallocate(&self.file, FallocateFlags::empty(), 0, len)) {
                Err(Errno::OPNOTSUPP) => {}
                other => return Ok(other?),
            }
        }
        self.file.set_len(len)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    #[cfg(target_os = "linux")]
    fn begin_sync(&self, offset: u64, len: usize) {
        // Without a flag to wait, it takes no error of the disk away from the sync.
        let (file, flag) =
            (std::os::fd::AsRawFd::as_raw_fd(&self.file), libc::SYNC_FILE_RANGE_WRITE);
        // SAFETY: it is given no memory, and the descriptor is open.
        unsafe { libc::sync_file_range(file, offset as _, len as _, flag) };
    }

    #[cfg(target_os = "linux")]
    fn evict(&self) -> io::Result<()> {
        Ok(rustix::fs::fadvise(&self.file, 0, None, rustix::fs::Advice::DontNeed)?)
    }

    fn map(&self) -> Option<Arc<Mmap>> {
        // SAFETY: no instance of widerow writes or shortens a finished file.
        self.memory_maps.then(|| unsafe { Mmap::map(&self.file) }.ok().map(Arc::new))?
    }

    fn map_for_writing(&self) -> Option<MmapMut> {
        if !self.memory_maps || !self.stores_cannot_fail() {
            return None;
        }
        // SAFETY: the file keeps its length for life, and only the owner of this mapping writes it.
        let map = unsafe { MmapMut::map_mut(&self.file) }.ok()?;
        Some(map)
    }
}

impl OsFile {
    /// Whether every byte has a block that a write will reuse. A copy-on-write file system needs a
    /// new block for each write, and reports a full disk to a mapping as SIGBUS. So does XFS, once
    /// a plain `cp` has shared the file's blocks.
    #[cfg(target_os = "linux")]
    fn stores_cannot_fail(&self) -> bool {
        use std::os::unix::fs::MetadataExt;
        const EXT4: u32 = 0xef53;
        const TMPFS: u32 = 0x0102_1994;
        let in_place = |fs: rustix::fs::StatFs| matches!(fs.f_type as u32, EXT4 | TMPFS);
        rustix::fs::fstatfs(&self.file).is_ok_and(in_place)
            && self.file.metadata().is_ok_and(|file| file.blocks() * 512 >= file.len())
    }

    #[cfg(not(target_os = "linux"))]
    fn stores_cannot_fail(&self) -> bool {
        false
    }

    fn is_on_btrfs(&self) -> bool {
        cfg_select! {
            target_os = "linux" => {
                const BTRFS: u32 = 0x9123_683e;
                rustix::fs::fstatfs(&self.file).is_ok_and(|fs| fs.f_type as u32 == BTRFS)
            }
            _ => false,
        }
    }
}
