//! A second process, which opens the database read-only.
//!
//! Its open can be stopped before any call to the disk, so that the writer overtakes it. It has a
//! thread of its own for that, but only one thread ever runs, so a seed replays.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use super::{Runner, Verdict, describe_panic};
use crate::sim::coverage::Event;
use crate::sim::machine::DIRECTORY;
use crate::sim::oracle::{Loss, State};
use crate::{Db, ErrorKind, Result};

#[derive(Default)]
pub(super) struct Visitor {
    /// The disk's life in which it began. A crash ends it too.
    life: u64,
    opening: Option<Opening>,
    pub view: Option<Box<Runner>>,
}

struct Opening {
    /// Each message lets one call pass, and dropping it lets all.
    permits: Option<Sender<()>>,
    /// Has a message when the open waits for a permit, or is over.
    stopped: Receiver<Stop>,
    thread: Option<JoinHandle<Result<Db>>>,
    /// All that the database may have been in since the open began.
    states: Vec<State>,
    was_overtaken: bool,
}

#[derive(PartialEq, Eq)]
enum Stop {
    BeforeCall,
    AtEnd,
}

/// Reports the end of an open, also by a panic.
struct Ending(Sender<Stop>);

impl Drop for Ending {
    fn drop(&mut self) {
        _ = self.0.send(Stop::AtEnd);
    }
}

impl Opening {
    /// Lets `calls` pass, or all, and returns what came of the open if it is over then.
    fn advance(&mut self, calls: Option<u8>) -> Option<thread::Result<Result<Db>>> {
        let permit = |permits: &Sender<()>| {
            permits.send(()).is_ok() && self.stopped.recv() == Ok(Stop::BeforeCall)
        };
        if calls.is_some_and(|calls| (0..calls).all(|_| self.permits.as_ref().is_some_and(permit)))
        {
            return None;
        }
        self.permits = None;
        self.thread.take().map(JoinHandle::join)
    }
}

impl Drop for Opening {
    fn drop(&mut self) {
        self.advance(None);
    }
}

impl Runner {
    /// Lets the open make `calls` more calls, or finish. If none is under way, it reads the last view
    /// once more, and begins another.
    pub(super) fn visit(&mut self, calls: Option<u8>) -> Verdict {
        let changes = self.machine.disk.trace().changes;
        self.go_on_visiting(calls).map_err(|what| format!("in a read-only view: {what}"))?;
        match self.machine.disk.trace().changes == changes {
            true => Ok(()),
            false => Err("a read-only view has changed the disk".to_owned()),
        }
    }

    fn go_on_visiting(&mut self, calls: Option<u8>) -> Verdict {
        if let Some(mut view) = self.visitor.view.take() {
            view.check_other()?;
        }
        let mut opening = self.visitor.opening.take().unwrap_or_else(|| self.begin_visit());
        self.before = self.machine.disk.trace();
        let Some(opened) = opening.advance(calls) else {
            self.visitor.opening = Some(opening);
            return Ok(());
        };
        let states = std::mem::take(&mut opening.states);
        let may_be_missing = states.iter().any(|state| state.model.tables.is_empty());
        match opened.map_err(|panic| describe_panic(&*panic))? {
            Ok(db) => {
                let mut view = self.other(db, states)?;
                view.scan_other()?;
                self.visitor.view = Some(Box::new(view));
                let unrecovered = self.known.life < self.machine.disk.life();
                self.coverage.count(Event::View);
                self.coverage.count_if(Event::ViewAfterCrash, unrecovered);
                self.coverage.count_if(Event::ViewOvertaken, opening.was_overtaken);
                Ok(())
            }
            Err(error) if error.kind() == ErrorKind::NotFound && may_be_missing => Ok(()),
            Err(error) => self.excuse(&error),
        }
    }

    fn begin_visit(&mut self) -> Opening {
        let ((permits, permitted), (report, stopped)) = (channel(), channel());
        let (ending, permitted) = (Ending(report.clone()), Mutex::new(permitted));
        let pause = Arc::new(move || {
            _ = report.send(Stop::BeforeCall);
            _ = permitted.lock().recv();
        });
        let vfs = self.machine.disk.mount_paced(self.setup.memory_maps, Some(pause));
        let options = self.other_options().read_only(true);
        let thread = thread::spawn(move || {
            let _ending = ending;
            options.open_on(vfs, Path::new(DIRECTORY))
        });
        _ = stopped.recv();
        self.visitor.life = self.machine.disk.life();
        let (permits, thread, states) = (Some(permits), Some(thread), self.states_on_disk());
        Opening { permits, stopped, thread, states, was_overtaken: false }
    }

    /// Call whenever the database may have changed.
    pub(super) fn keep_visitor_posted(&mut self) {
        if self.visitor.life != self.machine.disk.life() {
            self.visitor = Visitor::default();
        }
        let Some(mut opening) = self.visitor.opening.take() else { return };
        for state in self.states_on_disk() {
            if opening.states.iter().all(|known| known.model != state.model) {
                opening.states.push(state);
                opening.was_overtaken = true;
            }
        }
        self.visitor.opening = Some(opening);
    }

    /// What the files may hold now, which includes a write that failed and that no read has shown.
    fn states_on_disk(&self) -> Vec<State> {
        let mut oracle = self.oracle.clone();
        oracle.fall_back(self.possible_loss().max(self.rotten.unwrap_or(Loss::Nothing)));
        oracle.present().to_vec()
    }
}
