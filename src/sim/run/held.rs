//! Work that is stopped halfway, so that other operations overtake it as they do in production.
//!
//! It has a thread of its own, but only one thread ever runs, so a seed replays. When the runner needs a lock
//! that held work has, that work goes on until it has let go of the lock or must wait itself. If no thread can go on, the
//! engine has a deadlock.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use super::{Verdict, describe_panic};
use crate::sim::history::Pace;
use crate::threading::cooperative::{Point, Scheduler, schedule_with};

/// How far held work may go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Until {
    End,
    NewSsTable,
    /// Past so many locks and changes to the disk. It is never held in a read, since a file is opened under
    /// a lock that the scheduler cannot see.
    Points(u8),
    /// Past so many calls to the disk. That is for another process, which shares no lock with the runner.
    DiskCalls(u8),
}

impl From<Pace> for Until {
    fn from(pace: Pace) -> Self {
        match pace {
            Pace::AtOnce => Self::End,
            Pace::Halfway => Self::NewSsTable,
            Pace::HeldAfter(points) => Self::Points(points),
        }
    }
}

/// Which held work goes on first when a thread must wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    Background,
    Write,
    /// A load changes what reads see, so it goes on only when nothing else helps.
    Load,
    /// It holds no lock that the runner could want.
    OtherProcess,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stop {
    Paused,
    Waiting { has_moved: bool },
    Ended,
}

/// The runner's side of a thread.
struct Remote {
    priority: Priority,
    orders: Sender<Until>,
    stops: Receiver<Stop>,
    last_stop: Cell<Stop>,
}

impl Remote {
    fn run(&self, until: Until) -> Stop {
        if self.last_stop.get() != Stop::Ended {
            _ = self.orders.send(until);
            // The channel closes when the work ends, also by a panic.
            self.last_stop.set(self.stops.recv().unwrap_or(Stop::Ended));
        }
        self.last_stop.get()
    }
}

thread_local! {
    /// In the order of their priorities.
    static HELD: RefCell<Vec<Rc<Remote>>> = const { RefCell::new(Vec::new()) };
    /// Threads whose work has ended. To start and end one takes longer than most held work.
    static IDLE: RefCell<Vec<Sender<Work>>> = const { RefCell::new(Vec::new()) };
}

type Work = Box<dyn FnOnce() + Send>;

fn idle_thread() -> Sender<Work> {
    IDLE.with_borrow_mut(Vec::pop).unwrap_or_else(|| {
        let (sender, works) = channel::<Work>();
        thread::spawn(move || works.into_iter().for_each(|work| work()));
        sender
    })
}

/// Lets the first held work go on that can, other than `except`.
fn let_another_go_on(except: Option<&Rc<Remote>>) {
    let is_other = |remote: &&Rc<Remote>| except.is_none_or(|own| !Rc::ptr_eq(own, remote));
    let all = HELD.with_borrow(Clone::clone);
    let mut others =
        all.iter().filter(is_other).filter(|remote| remote.priority != Priority::OtherProcess);
    let goes_on = |remote: &Rc<Remote>| {
        // The model must know when a write or a load has taken effect, so those run to their end.
        let until =
            if remote.priority == Priority::Background { Until::Points(0) } else { Until::End };
        remote.last_stop.get() != Stop::Ended
            && remote.run(until) != Stop::Waiting { has_moved: false }
    };
    assert!(
        others.any(goes_on) || thread::panicking(),
        "a deadlock: every thread waits for another"
    );
}

struct OfRunner;

impl Scheduler for OfRunner {
    fn reach(&self, _: Point) {}

    fn wait(&self) {
        let_another_go_on(None);
    }
}

struct OfWork {
    until: Cell<Until>,
    has_moved: Cell<bool>,
    orders: Receiver<Until>,
    stops: Sender<Stop>,
}

impl OfWork {
    fn stop(&self, stop: Stop) {
        _ = self.stops.send(stop);
        self.until.set(
            self.orders.recv().unwrap_or_else(|_| std::panic::resume_unwind(Box::new("abandoned"))),
        );
    }
}

impl Scheduler for OfWork {
    fn reach(&self, point: Point) {
        self.has_moved.set(true);
        match (self.until.get(), point) {
            (Until::Points(_), Point::DiskRead) | (Until::DiskCalls(_), Point::Lock) => {}
            (Until::NewSsTable, Point::NewSsTable)
            | (Until::Points(0) | Until::DiskCalls(0), _) => self.stop(Stop::Paused),
            (Until::Points(left), _) => self.until.set(Until::Points(left - 1)),
            (Until::DiskCalls(left), _) => self.until.set(Until::DiskCalls(left - 1)),
            (Until::End | Until::NewSsTable, _) => {}
        }
    }

    fn wait(&self) {
        self.stop(Stop::Waiting { has_moved: self.has_moved.replace(false) });
    }
}

pub(super) struct Held<T> {
    remote: Rc<Remote>,
    thread: Sender<Work>,
    result: Receiver<thread::Result<T>>,
}

impl<T: Send + 'static> Held<T> {
    pub fn begin(
        priority: Priority,
        until: Until,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Self {
        let (order, orders) = channel();
        let (stop, stops) = channel();
        let (report, result) = channel();
        let thread = idle_thread();
        _ = thread.send(Box::new(move || {
            let until = orders.recv().unwrap_or(Until::End).into();
            schedule_with(Some(Rc::new(OfWork {
                until,
                has_moved: true.into(),
                orders,
                stops: stop,
            })));
            _ = report.send(catch_unwind(AssertUnwindSafe(work)));
            // That closes the channel of stops.
            schedule_with(None);
        }));
        let remote =
            Rc::new(Remote { priority, orders: order, stops, last_stop: Stop::Paused.into() });
        HELD.with_borrow_mut(|all| {
            all.push(remote.clone());
            all.sort_by_key(|remote| remote.priority);
        });
        schedule_with(Some(Rc::new(OfRunner)));
        let held = Self { remote, thread, result };
        held.advance(until);
        held
    }

    pub fn finish(self) -> Verdict<T> {
        self.advance(Until::End);
        let result = self.result.recv().map_err(|_| "held work has no thread")?;
        result.map_err(|panic| describe_panic(&*panic))
    }
}

impl<T> Held<T> {
    pub fn advance(&self, until: Until) {
        while let Stop::Waiting { .. } = self.remote.run(until) {
            let_another_go_on(Some(&self.remote));
        }
    }

    /// Whether it has gone on from where it was last held, because another thread had to wait for it.
    pub fn has_moved(&self) -> bool {
        self.remote.last_stop.get() != Stop::Paused
    }

    /// It may have, because the runner had to wait for it.
    pub fn has_ended(&self) -> bool {
        self.remote.last_stop.get() == Stop::Ended
    }
}

/// Work that has not ended unwinds from where it is held, which lets go of its locks.
impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.advance(Until::End);
            IDLE.with_borrow_mut(|idle| idle.push(self.thread.clone()));
        }
        HELD.with_borrow_mut(|all| {
            all.retain(|other| !Rc::ptr_eq(other, &self.remote));
            if all.is_empty() {
                schedule_with(None);
            }
        });
    }
}
