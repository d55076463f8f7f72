//! A file of the operating system's.

#![allow(unsafe_code)]

use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::{fs, io};

use memmap2::{Mmap, MmapMut};

use super::{Mapping, RawFile};

pub(super) struct OsFile {
    pub file: fs::File,
    pub memory_maps: bool,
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

    fn map(&self) -> Option<Arc<Mapping>> {
        // SAFETY: no instance of widerow writes or shortens a finished file.
        let map = || unsafe { Mmap::map(&self.file) }.ok();
        self.memory_maps.then(|| Mapping::within_limit(map))?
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
    /// a plain `cp` has shared the file's blocks. An overlay does not say what lies under it, but passes on whether
    /// blocks can be shared there. Of those that copy on write, only ZFS cannot always, and it allocates nothing ahead.
    #[cfg(target_os = "linux")]
    fn stores_cannot_fail(&self) -> bool {
        use std::os::unix::fs::MetadataExt;
        const EXT4: u32 = 0xef53;
        const TMPFS: u32 = 0x0102_1994;
        const XFS: u32 = 0x5846_5342;
        const OVERLAY: u32 = 0x794c_7630;
        let in_place = |fs: rustix::fs::StatFs| match fs.f_type as u32 {
            EXT4 | TMPFS => true,
            XFS | OVERLAY => !self.can_share_blocks(),
            _ => false,
        };
        rustix::fs::fstatfs(&self.file).is_ok_and(in_place)
            && self.file.metadata().is_ok_and(|file| file.blocks() * 512 >= file.len())
    }

    /// It asks for the file to be cloned onto itself. Where blocks can be shared, that is refused as an overlap.
    #[cfg(target_os = "linux")]
    fn can_share_blocks(&self) -> bool {
        rustix::fs::ioctl_ficlone(&self.file, &self.file) != Err(rustix::io::Errno::OPNOTSUPP)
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
