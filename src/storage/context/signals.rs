//! Wakes the background threads.

use crate::threading::{Condvar, Instant, Mutex, rank};

/// Each has a thread, and `Help` may have several.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Task {
    /// Makes the next log segment, and syncs the log.
    Log,
    Flush,
    Compaction,
    /// Compacts other tables while a job runs, if a core is free.
    Help,
}

#[derive(Default)]
pub(crate) struct Signals {
    state: Mutex<rank::Signals, State>,
    changed: [Condvar; 4],
}

#[derive(Default)]
struct State {
    is_due: [bool; 4],
    is_stopped: bool,
}

impl Signals {
    /// The compaction thread may be in a long job, so its helpers are told too.
    pub fn wake(&self, task: Task) {
        for task in [task].into_iter().chain((task == Task::Compaction).then_some(Task::Help)) {
            self.state.lock().is_due[task as usize] = true;
            self.changed[task as usize].notify_all();
        }
    }

    /// No thread waits any more.
    pub fn stop(&self) {
        self.state.lock().is_stopped = true;
        self.changed.iter().for_each(Condvar::notify_all);
    }

    pub fn wait(&self, task: Task, deadline: Instant) {
        let mut state = self.state.lock();
        let is_idle = |state: &mut State| !state.is_due[task as usize] && !state.is_stopped;
        self.changed[task as usize].wait_while_until(&mut state, is_idle, deadline);
        state.is_due[task as usize] = false;
    }
}
