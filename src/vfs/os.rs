//! The operating system's file system. Each file is reached through its directory's descriptor.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{AtFlags, CWD, Dir, OFlags};
use rustix::io::{Errno, retry_on_intr};

use super::access::{Access, PRIVATE_DIRECTORY, PRIVATE_FILE};
use super::fork::ProcessLock;
use super::os_file::OsFile;
use super::{FileName, Lock, RawDirectory, RawFile, Vfs, same_kind};

pub(crate) struct OsVfs {
    pub memory_maps: bool,
}

struct OsDirectory {
    handle: File,
    memory_maps: bool,
}

/// What an ordinary user may still write to the file system of `path`.
#[cfg(feature = "lab")]
pub(crate) fn free_bytes(path: &Path) -> io::Result<u64> {
    let space = rustix::fs::statvfs(path)?;
    Ok(space.f_bavail.saturating_mul(space.f_frsize))
}

fn open_at(
    directory: impl std::os::fd::AsFd,
    name: impl AsRef<Path>,
    flags: OFlags,
) -> io::Result<File> {
    let flags = flags | OFlags::CLOEXEC;
    Ok(retry_on_intr(|| rustix::fs::openat(&directory, name.as_ref(), flags, PRIVATE_FILE))?.into())
}

/// Whether `made` made something that was missing.
fn is_new(made: io::Result<()>) -> io::Result<bool> {
    match made {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        other => other.map(|()| true),
    }
}

impl Vfs for OsVfs {
    fn open_directory(&self, path: &Path) -> io::Result<Arc<dyn RawDirectory>> {
        let handle = open_at(CWD, path, OFlags::DIRECTORY)?;
        Ok(Arc::new(OsDirectory { handle, memory_maps: self.memory_maps }))
    }

    fn create_directory(
        &self,
        path: &Path,
        copy_of: Option<&dyn RawDirectory>,
    ) -> io::Result<Arc<dyn RawDirectory>> {
        is_new(path.parent().map_or(Ok(()), fs::create_dir_all))?;
        let is_new = is_new(fs::DirBuilder::new().mode(0o700).create(path))?;
        let handle = open_at(CWD, path, OFlags::DIRECTORY)?;
        if let Some(source) = copy_of.filter(|_| is_new) {
            same_kind::<OsDirectory>(source)?
                .access()?
                .with_mode(PRIVATE_DIRECTORY)
                .give_to(&handle);
        }
        // An earlier attempt may have made any of these and died before syncing it. One that we
        // may not read, or that cannot be synced, is not of our making.
        for ancestor in fs::canonicalize(path)?.ancestors().skip(1) {
            use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
            match File::open(ancestor).and_then(|ancestor| ancestor.sync_all()) {
                Err(e)
                    if matches!(e.kind(), PermissionDenied | InvalidInput | ReadOnlyFilesystem) =>
                {
                    break;
                }
                other => other?,
            }
        }
        Ok(Arc::new(OsDirectory { handle, memory_maps: self.memory_maps }))
    }

    fn descriptor_limit(&self) -> usize {
        use rustix::process::{Resource, getrlimit};
        getrlimit(Resource::Nofile).current.and_then(|n| n.try_into().ok()).unwrap_or(usize::MAX)
    }
}

impl OsDirectory {
    fn access(&self) -> io::Result<Access> {
        Ok(Access::of(&rustix::fs::fstat(&self.handle)?))
    }

    fn access_of(&self, name: &str) -> io::Result<Access> {
        Ok(Access::of(&rustix::fs::statat(&self.handle, name, AtFlags::empty())?))
    }

    /// Every new file is like the manifest, so a writer with another user or umask shuts nobody out
    /// and lets nobody in. The first files belong to the directory's owner alone.
    fn access_of_new_files(&self) -> io::Result<Access> {
        self.access_of(&FileName::Manifest.to_string())
            .or_else(|_| self.access_of(&FileName::Mirror.to_string()))
            .or_else(|_| Ok(self.access()?.with_mode(PRIVATE_FILE)))
    }

    fn create_new(&self, name: &str) -> io::Result<File> {
        let access = self.access_of_new_files()?;
        let file = open_at(&self.handle, name, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL)?;
        access.give_to(&file);
        Ok(file)
    }

    fn file(&self, file: File) -> Box<dyn RawFile> {
        Box::new(OsFile { file, memory_maps: self.memory_maps })
    }

    /// A descriptor with a position and a lock of its own.
    fn reopen(&self) -> io::Result<File> {
        open_at(&self.handle, ".", OFlags::DIRECTORY)
    }
}

impl RawDirectory for OsDirectory {
    fn list(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in Dir::new(self.reopen()?)? {
            match entry?.file_name().to_bytes() {
                b"." | b".." => {}
                name => names.push(OsStr::from_bytes(name).to_owned()),
            }
        }
        Ok(names)
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    /// The lock that counts is on the directory, which nobody can remove as stale. Release 0.1 knows
    /// only the lock's file, so that is locked too.
    fn lock(&self) -> io::Result<Option<Lock>> {
        let Some(of_directory) = ProcessLock::take(|| self.reopen())? else { return Ok(None) };
        let name = FileName::Lock.to_string();
        is_new(self.create_new(&name).map(drop))?;
        let of_file = ProcessLock::take(|| open_at(&self.handle, &name, OFlags::RDONLY))?;
        Ok(of_file.map(|of_file| Box::new([of_file, of_directory]) as Lock))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn RawFile>> {
        // An old file is never emptied, since it may be mapped or have another name.
        let file = self.create_new(name).or_else(|cause| match cause.kind() {
            io::ErrorKind::AlreadyExists => self.remove(name).and_then(|()| self.create_new(name)),
            _ => Err(cause),
        })?;
        Ok(self.file(file))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn RawFile>> {
        Ok(self.file(open_at(&self.handle, name, OFlags::RDONLY)?))
    }

    #[cfg(feature = "lab")]
    fn open_for_writing(&self, name: &str) -> io::Result<Box<dyn RawFile>> {
        let file = open_at(&self.handle, name, OFlags::RDWR)?;
        Ok(Box::new(OsFile { file, memory_maps: false }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(rustix::fs::renameat(&self.handle, from, &self.handle, to)?)
    }

    fn link(&self, name: &str, other: &dyn RawDirectory) -> io::Result<()> {
        let other = same_kind::<Self>(other)?;
        // A link keeps the file's mode, and loses the shelter of the directories above the file.
        if !other.access()?.is_private() && !self.access_of(name)?.is_private() {
            return Err(Errno::ACCESS.into());
        }
        Ok(rustix::fs::linkat(&self.handle, name, &other.handle, name, AtFlags::empty())?)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.handle, name, AtFlags::empty())?)
    }

    fn create_inner(&self, name: &str) -> io::Result<Arc<dyn RawDirectory>> {
        let made = rustix::fs::mkdirat(&self.handle, name, PRIVATE_DIRECTORY);
        let is_new = is_new(made.map_err(Into::into))?;
        let handle = open_at(&self.handle, name, OFlags::DIRECTORY | OFlags::NOFOLLOW)?;
        if is_new {
            self.access()?.with_mode(PRIVATE_DIRECTORY).give_to(&handle);
        }
        self.sync()?;
        Ok(Arc::new(Self { handle, memory_maps: self.memory_maps }))
    }

    fn make_private(&self) {
        _ = rustix::fs::fchmod(&self.handle, PRIVATE_DIRECTORY);
    }
}
