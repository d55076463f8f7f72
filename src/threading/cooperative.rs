//! Locks that never block a thread which has a [`Scheduler`].
//!
//! The crash fuzzer runs one thread at a time, so that a seed replays. A thread that would wait for a lock
//! must therefore let the holder go on. So the fuzzer need not know who waits for whom, and it finds out when
//! a wait is missing. On any other thread these are parking_lot's locks.

#![cfg_attr(all(test, shuttle), allow(dead_code))]

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Instant;

use parking_lot::{MutexGuard, RwLockReadGuard, RwLockWriteGuard};

/// What a thread is about to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Point {
    Lock,
    DiskRead,
    DiskChange,
    NewSsTable,
}

pub(crate) trait Scheduler {
    /// May let other threads run first.
    fn reach(&self, point: Point);
    /// Returns once another thread has made progress.
    fn wait(&self);
}

thread_local! {
    /// It spares other threads all but one load.
    static IS_SCHEDULED: Cell<bool> = const { Cell::new(false) };
    static SCHEDULER: RefCell<Option<Rc<dyn Scheduler>>> = const { RefCell::new(None) };
}

/// Sets this thread's scheduler.
pub(crate) fn schedule_with(scheduler: Option<Rc<dyn Scheduler>>) {
    IS_SCHEDULED.set(scheduler.is_some());
    SCHEDULER.set(scheduler);
}

#[inline]
fn scheduler() -> Option<Rc<dyn Scheduler>> {
    IS_SCHEDULED.get().then(|| SCHEDULER.with_borrow(Clone::clone)).flatten()
}

pub(crate) fn reach(point: Point) {
    scheduler().into_iter().for_each(|scheduler| scheduler.reach(point));
}

#[inline(always)]
fn acquire<G>(lock: impl FnOnce() -> G, try_lock: impl Fn() -> Option<G>) -> G {
    match scheduler() {
        None => lock(),
        Some(scheduler) => acquire_in_turn(&*scheduler, try_lock),
    }
}

#[cold]
fn acquire_in_turn<G>(scheduler: &dyn Scheduler, try_lock: impl Fn() -> Option<G>) -> G {
    scheduler.reach(Point::Lock);
    loop {
        match try_lock() {
            Some(guard) => return guard,
            None => scheduler.wait(),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(parking_lot::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(parking_lot::Mutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        acquire(|| self.0.lock(), || self.0.try_lock())
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock()
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut()
    }
}

#[derive(Debug, Default)]
pub(crate) struct RwLock<T>(parking_lot::RwLock<T>);

impl<T> RwLock<T> {
    pub fn new(value: T) -> Self {
        Self(parking_lot::RwLock::new(value))
    }

    #[inline]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        acquire(|| self.0.read(), || self.0.try_read())
    }

    #[inline]
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        acquire(|| self.0.write(), || self.0.try_write())
    }
}

#[derive(Debug, Default)]
pub(crate) struct Condvar(parking_lot::Condvar);

impl Condvar {
    pub fn notify_all(&self) {
        self.0.notify_all();
    }

    /// It may return without a notice.
    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        match scheduler() {
            None => self.0.wait(guard),
            Some(scheduler) => MutexGuard::unlocked(guard, || scheduler.wait()),
        }
    }

    /// Only the background threads call it, and the fuzzer starts none.
    pub fn wait_while_until<T>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        condition: impl FnMut(&mut T) -> bool,
        deadline: Instant,
    ) {
        self.0.wait_while_until(guard, condition, deadline);
    }
}
