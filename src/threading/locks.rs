//! Locks that have a [`Rank`], and that a test can schedule.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::rank::{Held, Leaf, Rank};
use super::{Instant, backend};

#[cfg(feature = "sim")]
use super::cooperative::{acquire, is_scheduled};

#[cfg(not(feature = "sim"))]
fn is_scheduled() -> bool {
    false
}

#[cfg(not(feature = "sim"))]
#[inline(always)]
fn acquire<G>(lock: impl FnOnce() -> G, _try_lock: impl Fn() -> Option<G>) -> G {
    lock()
}

const FIRST_BACKOFF_SPINS: u32 = 64;
const BACKOFF_TRIES: u32 = if cfg!(shuttle) { 0 } else { 5 };

/// Takes a lock with a timeout, if there is one. Under a test's scheduler, time stands still.
macro_rules! within {
    ($timeout:expr, $without:expr, $with:expr) => {
        match $timeout.filter(|_| !is_scheduled()) {
            #[cfg(not(all(test, shuttle)))]
            Some(timeout) => Some(Guard { _held: Held::new::<R>(), guard: $with(timeout)? }),
            _ => Some($without),
        }
    };
}

pub(crate) struct Guard<G> {
    _held: Held,
    guard: G,
}

pub(crate) type MutexGuard<'a, T> = Guard<backend::MutexGuard<'a, T>>;
pub(crate) type ReadGuard<'a, T> = Guard<backend::RwLockReadGuard<'a, T>>;
pub(crate) type WriteGuard<'a, T> = Guard<backend::RwLockWriteGuard<'a, T>>;

impl<G: Deref> Deref for Guard<G> {
    type Target = G::Target;

    #[inline(always)]
    fn deref(&self) -> &G::Target {
        &self.guard
    }
}

impl<G: DerefMut> DerefMut for Guard<G> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut G::Target {
        &mut self.guard
    }
}

impl<T> MutexGuard<'_, T> {
    /// Hands the lock to the thread that has waited longest, so that this one cannot take it again first.
    pub fn unlock_fair(self) {
        backend::MutexGuard::unlock_fair(self.guard);
    }
}

impl<T> WriteGuard<'_, T> {
    /// Hands the lock to the threads that wait, so that no other can take it first.
    pub fn unlock_fair(self) {
        backend::RwLockWriteGuard::unlock_fair(self.guard);
    }
}

#[derive(Default)]
pub(crate) struct Mutex<R, T>(backend::Mutex<T>, PhantomData<R>);

impl<R: Rank, T> Mutex<R, T> {
    pub fn new(value: T) -> Self {
        Self(backend::Mutex::new(value), PhantomData)
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        Guard { _held: Held::new::<R>(), guard: acquire(|| self.0.lock(), || self.0.try_lock()) }
    }

    /// As [`lock`](Self::lock), for a lock that threads take back to back. Each change of hands moves the cache lines
    /// of all that it guards, which takes longer than the work. So a thread that finds it held leaves it alone for a while.
    #[inline]
    pub fn lock_with_backoff(&self) -> MutexGuard<'_, T> {
        let lock = || self.0.try_lock().unwrap_or_else(|| self.back_off());
        Guard { _held: Held::new::<R>(), guard: acquire(lock, || self.0.try_lock()) }
    }

    #[cold]
    fn back_off(&self) -> backend::MutexGuard<'_, T> {
        let attempt = |doublings: u32| {
            (0..FIRST_BACKOFF_SPINS << doublings).for_each(|_| std::hint::spin_loop());
            self.0.try_lock()
        };
        (0..BACKOFF_TRIES).find_map(attempt).unwrap_or_else(|| self.0.lock())
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        Some(Guard { _held: Held::new::<R>(), guard: self.0.try_lock()? })
    }

    /// `None` once the timeout has passed.
    pub fn lock_within(&self, timeout: Option<Duration>) -> Option<MutexGuard<'_, T>> {
        within!(timeout, self.lock(), |timeout| self.0.try_lock_for(timeout))
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut()
    }
}

/// No scheduler sees it, so it may be taken under a lock of another crate's.
#[derive(Default)]
pub(crate) struct LeafMutex<T>(parking_lot::Mutex<T>);

impl<T> LeafMutex<T> {
    pub fn new(value: T) -> Self {
        Self(parking_lot::Mutex::new(value))
    }

    pub fn lock(&self) -> Guard<parking_lot::MutexGuard<'_, T>> {
        Guard { _held: Held::new::<Leaf>(), guard: self.0.lock() }
    }
}

#[derive(Default)]
pub(crate) struct RwLock<R, T>(backend::RwLock<T>, PhantomData<R>);

impl<R: Rank, T> RwLock<R, T> {
    pub fn new(value: T) -> Self {
        Self(backend::RwLock::new(value), PhantomData)
    }

    #[inline]
    pub fn read(&self) -> ReadGuard<'_, T> {
        Guard { _held: Held::new::<R>(), guard: acquire(|| self.0.read(), || self.0.try_read()) }
    }

    /// `None` once the timeout has passed.
    pub fn read_within(&self, timeout: Option<Duration>) -> Option<ReadGuard<'_, T>> {
        within!(timeout, self.read(), |timeout| self.0.try_read_for(timeout))
    }

    #[inline]
    pub fn write(&self) -> WriteGuard<'_, T> {
        Guard { _held: Held::new::<R>(), guard: acquire(|| self.0.write(), || self.0.try_write()) }
    }
}

#[derive(Default)]
pub(crate) struct Condvar(backend::Condvar);

impl Condvar {
    pub fn notify_all(&self) {
        self.0.notify_all();
    }

    /// It may return without a notice.
    pub fn wait<T>(&self, held: &mut MutexGuard<'_, T>) {
        #[cfg(feature = "sim")]
        if let Some(scheduler) = super::cooperative::scheduler() {
            return backend::MutexGuard::unlocked(&mut held.guard, || scheduler.wait());
        }
        self.0.wait(&mut held.guard);
    }

    /// Only the background threads call it, and the crash fuzzer starts none.
    pub fn wait_while_until<T>(
        &self,
        held: &mut MutexGuard<'_, T>,
        condition: impl FnMut(&mut T) -> bool,
        deadline: Instant,
    ) {
        self.0.wait_while_until(&mut held.guard, condition, deadline);
    }
}
