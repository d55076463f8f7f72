//! The locks and threads under shuttle's scheduler. Time stands still in it, so a schedule replays exactly, and a
//! lost wake-up is a deadlock that no timeout hides.

use std::ops::{Add, Deref};
use std::time::Duration;

pub(crate) use shuttle::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
pub(crate) use shuttle::thread;
pub(crate) use shuttle_parking_lot::{
    Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard,
};

/// parking_lot's, which shuttle does not offer.
#[derive(Default)]
pub(crate) struct Condvar {
    notices: shuttle::sync::Mutex<u64>,
    noticed: shuttle::sync::Condvar,
}

impl Condvar {
    pub fn notify_all(&self) {
        *self.notices.lock().unwrap() += 1;
        self.noticed.notify_all();
    }

    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        let seen = *self.notices.lock().unwrap();
        MutexGuard::unlocked(guard, || {
            drop(self.noticed.wait_while(self.notices.lock().unwrap(), |now| *now == seen));
        });
    }

    pub fn wait_while_until<T>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        mut condition: impl FnMut(&mut T) -> bool,
        _: Instant,
    ) {
        while condition(guard) {
            self.wait(guard);
        }
    }
}

/// The real one, with a chance for other threads before each use.
#[derive(Default)]
pub(crate) struct ArcSwap<T>(arc_swap::ArcSwap<T>);

impl<T> Deref for ArcSwap<T> {
    type Target = arc_swap::ArcSwap<T>;

    fn deref(&self) -> &Self::Target {
        thread::sleep(Duration::ZERO);
        &self.0
    }
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Instant(Duration);

impl Instant {
    pub fn now() -> Self {
        Self(Duration::ZERO)
    }

    pub fn elapsed(self) -> Duration {
        Duration::ZERO
    }

    pub fn saturating_duration_since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0 + span)
    }
}

/// The parts share nothing that the scheduler could reorder to any effect.
pub(crate) fn in_parallel(_: &str, _: usize, work: impl Fn()) {
    work();
}
