//! Keeps the locks from blocking a thread that has a [`Scheduler`].
//!
//! The crash fuzzer runs one thread at a time, so that a seed replays. A thread that would wait for a lock
//! must therefore let the holder go on. So the fuzzer need not know who waits for whom, and it finds out when
//! a wait is missing.

#![cfg_attr(all(test, shuttle), allow(dead_code))]

use std::cell::{Cell, RefCell};
use std::rc::Rc;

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
pub(super) fn is_scheduled() -> bool {
    IS_SCHEDULED.get()
}

#[inline]
pub(super) fn scheduler() -> Option<Rc<dyn Scheduler>> {
    is_scheduled().then(|| SCHEDULER.with_borrow(Clone::clone)).flatten()
}

pub(crate) fn reach(point: Point) {
    scheduler().into_iter().for_each(|scheduler| scheduler.reach(point));
}

#[inline(always)]
pub(super) fn acquire<G>(lock: impl FnOnce() -> G, try_lock: impl Fn() -> Option<G>) -> G {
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
