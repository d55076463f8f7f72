//! Wakes the background threads.

use crate::threading::{Condvar, Instant, Mutex, rank};

/// Each has a thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Task {
    /// Makes the next log segment, and syncs the log.
    Log,
    Flush,
    Compaction,
}

#[derive(Default)]
pub(crate) struct Signals {
    due: Mutex<rank::Signals, [bool; 3]>,
    changed: Condvar,
}

impl Signals {
    pub fn wake(&self, task: Task) {
        self.due.lock()[task as usize] = true;
        self.changed.notify_all();
    }

    pub fn wait(&self, task: Task, deadline: Instant) {
        let mut due = self.due.lock();
        self.changed.wait_while_until(&mut due, |due| !due[task as usize], deadline);
        due[task as usize] = false;
    }
}
