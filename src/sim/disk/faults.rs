//! What can go wrong, and which calls each fault strikes.

use std::{fmt, io};

use crate::sim::coverage::Event;

/// How a process ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Crash {
    /// The process dies. What it wrote stays readable, and stays unsynced.
    Kill,
    /// As `Kill`, and the page cache then forgets what a [`Fault::SyncFails`] left unwritten.
    KillAndEvict,
    /// The power fails. Each unsynced sector is old, new, zero or garbage, a file's length varies
    /// apart from its data, and any subset of the unsynced creates, renames and removals survives.
    PowerCut,
}

/// As a sentence, such as "the power fails".
impl fmt::Display for Crash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kill => "the process is killed",
            Self::KillAndEvict => "the process is killed and the page cache is emptied",
            Self::PowerCut => "the power fails",
        })
    }
}

/// How calls to the file system fail. One that fails may have taken effect, whole or in part.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// `ENOSPC`, from whatever needs new space.
    DiskFull,
    /// `ENOSPC`, from every change, as where a file system copies on write.
    DiskFullCopyOnWrite,
    /// `EROFS`, from every change.
    ReadOnly,
    /// `EMFILE`, from whatever needs a descriptor.
    NoDescriptors,
    /// `EINTR`, from any call.
    Interrupted,
    /// `EIO`, from any call.
    Io,
    /// `EIO`, from reads.
    ReadFails,
    /// `EIO`, from writes, which may be short.
    WriteFails,
    /// `EIO`, from syncs. Some sectors are then never written, though they read back and a second
    /// sync succeeds, as on ext4.
    SyncFails,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Call {
    /// Also stands for listing and locking.
    Open,
    Read,
    Create,
    Overwrite,
    Extend,
    Sync,
    SyncDirectory,
    /// Also stands for linking.
    Rename,
    Remove,
}

impl Call {
    /// What a process does in it to the file whose name follows.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Open => "opening",
            Self::Read => "reading",
            Self::Create => "creating",
            Self::Overwrite | Self::Extend => "writing",
            Self::Sync | Self::SyncDirectory => "syncing",
            Self::Rename => "renaming",
            Self::Remove => "removing",
        }
    }

    pub fn is_change(self) -> bool {
        !matches!(self, Self::Open | Self::Read)
    }
}

impl Fault {
    /// Every fault. Later releases may add to them.
    pub const ALL: &[Self] = &[
        Self::DiskFull,
        Self::DiskFullCopyOnWrite,
        Self::ReadOnly,
        Self::NoDescriptors,
        Self::Interrupted,
        Self::Io,
        Self::ReadFails,
        Self::WriteFails,
        Self::SyncFails,
    ];

    pub(super) fn injected_faults(self, call: Call) -> bool {
        match self {
            Self::DiskFull => matches!(call, Call::Create | Call::Extend | Call::Rename),
            Self::DiskFullCopyOnWrite | Self::ReadOnly => call.is_change(),
            Self::NoDescriptors => matches!(call, Call::Open | Call::Create | Call::SyncDirectory),
            Self::Interrupted | Self::Io => true,
            Self::ReadFails => call == Call::Read,
            Self::WriteFails => matches!(call, Call::Overwrite | Call::Extend),
            Self::SyncFails => matches!(call, Call::Sync | Call::SyncDirectory),
        }
    }

    pub(super) fn error(self) -> io::Error {
        match self {
            Self::DiskFull | Self::DiskFullCopyOnWrite => io::ErrorKind::StorageFull.into(),
            Self::ReadOnly => io::ErrorKind::ReadOnlyFilesystem.into(),
            Self::Interrupted => io::ErrorKind::Interrupted.into(),
            Self::NoDescriptors => io::Error::other("too many open files"),
            _ => io::Error::other("input/output error"),
        }
    }

    pub(crate) fn event(self) -> Event {
        match self {
            Self::DiskFull => Event::DiskFull,
            Self::DiskFullCopyOnWrite => Event::DiskFullCopyOnWrite,
            Self::ReadOnly => Event::ReadOnly,
            Self::NoDescriptors => Event::NoDescriptors,
            Self::Interrupted => Event::Interrupted,
            Self::Io => Event::IoError,
            Self::ReadFails => Event::FailedRead,
            Self::WriteFails => Event::FailedWrite,
            Self::SyncFails => Event::FailedSync,
        }
    }
}

/// As a sentence, such as "the disk is full".
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DiskFull => "the disk is full",
            Self::DiskFullCopyOnWrite => "the disk is too full even for overwrites",
            Self::ReadOnly => "the file system is read-only",
            Self::NoDescriptors => "no descriptor is left",
            Self::Interrupted => "a call is interrupted",
            Self::Io => "a call fails",
            Self::ReadFails => "a read fails",
            Self::WriteFails => "a write fails",
            Self::SyncFails => "a sync fails",
        })
    }
}

/// How long a [`Fault`] lasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lasting {
    /// It fails one call.
    Once,
    /// It fails every call that it can, even after a crash, until the disk is healed.
    UntilHealed,
}
