//! Work that is stopped halfway, so that other operations overtake it as they do in production.
//!
//! It has a thread of its own, but only one thread ever runs, so a seed replays.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Sender, channel};
use std::thread::{self, JoinHandle};

use super::{Verdict, describe_panic};
use crate::sim::disk::Disk;

pub(super) struct Held<T> {
    /// Dropping it lets the work go on.
    hold: Sender<()>,
    thread: JoinHandle<T>,
    /// False if the work wrote no SSTable, and so has ended already.
    pub is_waiting: bool,
}

impl<T: Send + 'static> Held<T> {
    /// Runs `work` until it is about to create its first SSTable, or ends.
    pub fn begin(disk: &Disk, work: impl FnOnce() -> T + Send + 'static) -> Self {
        let ((report, stopped), (hold, held)) = (channel(), channel::<()>());
        let (disk, report_halfway) = (disk.clone(), report.clone());
        disk.interrupt_next_sstable(Some(Box::new(move || {
            _ = report_halfway.send(());
            _ = held.recv();
        })));
        let thread = thread::spawn(move || {
            let outcome = catch_unwind(AssertUnwindSafe(work));
            // If it wrote no file, this drops the last sender and so ends the wait below.
            disk.interrupt_next_sstable(None);
            drop(report);
            outcome.unwrap_or_else(|panic| resume_unwind(panic))
        });
        Self { hold, thread, is_waiting: stopped.recv().is_ok() }
    }

    pub fn finish(self) -> Verdict<T> {
        drop(self.hold);
        self.thread.join().map_err(|panic| describe_panic(&*panic))
    }
}
