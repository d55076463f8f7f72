//! Background work, as steps that three threads call in production and a test calls by hand.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use super::Engine;
use crate::error::{Error, Result};
use crate::threading::thread::{Builder, JoinHandle};
use crate::threading::{Condvar, Instant, Mutex};
use crate::wal::Sequence;

/// How often failed work is tried again, and expired or released files are looked for.
const TICK: Duration = Duration::from_secs(1);
/// Reads wake nobody, yet they may call for a compaction. So its thread looks this soon after any
/// activity, and ever less often while there is none.
const SOONEST_LOOK: Duration = Duration::from_millis(10);
/// With many files a look takes long, so the thread also rests this many times as long as it looked.
const REST_PER_LOOK: u32 = 50;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Task {
    /// Makes the next log segment.
    Log,
    Flush,
    Compaction,
}

#[derive(Default)]
pub(super) struct Signals {
    due: Mutex<[bool; 3]>,
    changed: Condvar,
}

impl Signals {
    pub fn wake(&self, task: Task) {
        self.due.lock()[task as usize] = true;
        self.changed.notify_all();
    }

    fn wait(&self, task: Task, deadline: Instant) {
        let mut due = self.due.lock();
        self.changed.wait_while_until(&mut due, |due| !due[task as usize], deadline);
        due[task as usize] = false;
    }
}

impl Engine {
    /// Does one piece of a task, and returns whether more may be due. A failure is kept for the
    /// statistics, or for the next commit, which it concerns.
    pub fn step(&self, task: Task) -> bool {
        match task {
            Task::Log => _ = self.prepare_spare(),
            Task::Flush => _ = self.flush_frozen(),
            Task::Compaction => return self.compact_in_background().unwrap_or(true),
        }
        false
    }

    /// What a task does as time passes.
    pub fn tick(&self, task: Task) {
        match task {
            Task::Log => self.sync_with_marker(),
            Task::Flush => {
                // A clock that nobody looked at for a while would seem to leap. A failure is tried again.
                _ = self.store_time_if_back();
                // Only a flush can make a failed log's commits durable, and no commit may come to
                // ask for one.
                if self.log.has_failed() {
                    self.freeze(&mut self.writer.lock());
                }
                self.freeze_dead_weight();
                self.release_recycled();
                self.sweep();
            }
            Task::Compaction => self.shorten_rests(),
        }
    }

    /// Changes with each commit and each read.
    fn activity(&self) -> (Sequence, u64) {
        let trees = self.trees().into_iter().map(|tree| tree.reads.total().reads);
        (self.log.appended(), trees.fold(0, u64::wrapping_add))
    }

    fn work(&self, task: Task) {
        let period = if task == Task::Log { self.config.sync_interval } else { TICK };
        let mut next_tick = Instant::now() + period;
        let (mut pause, mut activity, mut last_step) = (period, Default::default(), Duration::ZERO);
        loop {
            if task == Task::Compaction {
                let before = std::mem::replace(&mut activity, self.activity());
                pause = if before == activity { (2 * pause).min(period) } else { SOONEST_LOOK };
                pause = pause.max(last_step * REST_PER_LOOK);
            }
            let next_look = Instant::now() + pause;
            self.signals.wait(task, if next_look < next_tick { next_look } else { next_tick });
            loop {
                if self.closed.load(Acquire) {
                    return;
                }
                if Instant::now() >= next_tick {
                    self.tick(task);
                    next_tick = Instant::now() + period;
                }
                let start = Instant::now();
                if !self.step(task) {
                    last_step = start.elapsed();
                    break;
                }
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Workers(Vec<(Task, JoinHandle<()>)>);

impl Workers {
    pub fn start(&mut self, engine: &Arc<Engine>) -> Result<()> {
        let tasks = [
            (Task::Log, "widerow-log"),
            (Task::Flush, "widerow-flush"),
            (Task::Compaction, "widerow-compact"),
        ];
        for (task, name) in tasks.into_iter().filter(|_| engine.config.threads) {
            let own = engine.clone();
            let spawned = Builder::new().name(name.to_owned()).spawn(move || {
                if catch_unwind(AssertUnwindSafe(|| own.work(task))).is_err() {
                    own.broken.store(true, Release);
                    own.report_background_error();
                }
            });
            self.0.push((
                task,
                spawned
                    .map_err(|e| Error::io("start a thread for", engine.directory.path(), &e))?,
            ));
        }
        Ok(())
    }

    /// Call once the engine is marked closed.
    pub(super) fn stop(&mut self, engine: &Engine) {
        self.0.iter().for_each(|&(task, _)| engine.signals.wake(task));
        for (_, thread) in self.0.drain(..) {
            _ = thread.join();
        }
    }
}
