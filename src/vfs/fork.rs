//! Keeps a forked child out of its parent's databases.
//!
//! A child shares its parent's descriptors, and with them each `flock`. It could keep a database in
//! use after the parent's death, or unlock it under a parent that lives. So each fork closes the child's
//! copies of the locks. The child also shares the log's mapping and has none of the background threads,
//! so a writer asks [`ProcessId`] whether it is still in the process that opened it.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

/// The standard mutex can be unlocked in a child, where parking_lot's may wait for a lost thread.
static LOCKED_FILES: Mutex<Vec<File>> = Mutex::new(Vec::new());
static FORKS: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static HELD_THROUGH_FORK: Cell<Option<MutexGuard<'static, Vec<File>>>> = const { Cell::new(None) };
}

fn locked_files() -> MutexGuard<'static, Vec<File>> {
    LOCKED_FILES.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn before_fork() {
    HELD_THROUGH_FORK.set(Some(locked_files()));
}

extern "C" fn in_parent() {
    HELD_THROUGH_FORK.take();
}

extern "C" fn in_child() {
    FORKS.fetch_add(1, Relaxed);
    if let Some(mut files) = HELD_THROUGH_FORK.take() {
        files.clear();
    }
}

/// Tells a process from those that it forks, at the cost of no system call.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ProcessId(u32);

impl ProcessId {
    pub fn current() -> Self {
        static WATCH: Once = Once::new();
        WATCH.call_once(|| {
            // SAFETY: the handlers live as long as the process. The child's only closes descriptors
            // and unlocks a mutex that its own thread holds.
            unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
        });
        Self(FORKS.load(Relaxed))
    }

    #[inline(always)]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}

/// An exclusive `flock` that no child inherits.
pub(super) struct ProcessLock {
    process: ProcessId,
    descriptor: RawFd,
}

impl ProcessLock {
    /// Locks the file that `open` gives. `None` if another holds the lock.
    pub fn take(open: impl FnOnce() -> io::Result<File>) -> io::Result<Option<Self>> {
        let process = ProcessId::current();
        // A fork between the open and the push would leave the child a copy that it never closes.
        let mut files = locked_files();
        let file = open()?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { process, descriptor: files.push_mut(file).as_raw_fd() })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for ProcessLock {
    fn drop(&mut self) {
        if !self.process.is_current() {
            return;
        }
        for file in locked_files().extract_if(.., |file| file.as_raw_fd() == self.descriptor) {
            // `posix_spawn` runs no handlers, so its child shares the descriptor until it executes.
            _ = file.unlock();
        }
    }
}
