//! The threading seam: the locks, atomics, threads and timers through which the engine's threads meet.
//!
//! They are plain re-exports. Only the tests of a build with `--cfg shuttle` get others, whose
//! scheduler decides at each use which thread goes on.

#[cfg(all(test, shuttle))]
mod scheduled;
#[cfg(all(test, shuttle))]
pub(crate) use scheduled::*;

#[cfg(not(all(test, shuttle)))]
pub(crate) use {
    arc_swap::ArcSwap,
    parking_lot::{Condvar, Mutex, MutexGuard, RwLock, RwLockWriteGuard},
    std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64},
    std::thread,
    std::time::Instant,
};
