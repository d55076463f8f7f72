//! Background work, as steps that threads call in production and a test calls by hand.

use std::cell::OnceCell;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::Store;
use crate::error::{Error, Result};
use crate::storage::compaction::Caller;
use crate::storage::context::{Context, Task};
use crate::storage::wal::Sequence;
use crate::threading::Instant;
use crate::threading::thread::{Builder, JoinHandle};

/// How often failed work is tried again, and expired or released files are looked for.
const TICK: Duration = Duration::from_secs(1);
/// Reads wake nobody, yet they may call for a compaction. So its thread looks this soon after any
/// activity, and ever less often while there is none.
const SOONEST_LOOK: Duration = Duration::from_millis(10);
/// With many files a look takes long, so the thread also rests this many times as long as it looked.
const REST_PER_LOOK: u32 = 50;

impl Store {
    /// Does one piece of a task, and returns whether more may be due. A failure is kept for the
    /// statistics, or for the next commit, which it concerns.
    #[cfg(any(feature = "lab", feature = "sim"))]
    pub fn step(&self, task: Task) -> bool {
        self.step_with(task, &|| ())
    }

    fn step_with(&self, task: Task, on_job: &dyn Fn()) -> bool {
        match task {
            Task::Log => _ = self.pipeline.prepare_next_segment(),
            Task::Flush => _ = self.flusher.flush_frozen(),
            Task::Compaction | Task::Help => {
                let cores = &self.context.cores;
                let core = if task == Task::Help { cores.take_free(1) } else { cores.take() };
                return core.count > 0
                    && self.compactor.compact_once(Caller::Background, on_job).unwrap_or(true);
            }
        }
        false
    }

    /// What a task does as time passes.
    pub fn tick(&self, task: Task) {
        let context = &*self.context;
        match task {
            // Only this sync also lets the sync marker survive a power cut.
            Task::Log => {
                _ = context.log.sync(context.log.appended()).map(|()| context.status.sync_marker())
            }
            Task::Flush => {
                // This also looks at the clock, which would seem to leap if nobody did for a while.
                _ = self.versions.store_time_if_back();
                // Only a flush can make a failed log's commits durable, and no commit may come to ask for one.
                if context.log.has_failed() {
                    self.pipeline.pause().freeze();
                }
                // A recycled memtable is kept only while the writes go on.
                if context.stamps.last().millis() < self.clock().now().before(TICK) {
                    drop(self.flusher.take_recycled());
                }
                self.garbage_flush.look(context, &self.pipeline, &self.flusher);
                self.versions.delete_obsolete_files();
            }
            Task::Compaction => self.trees().iter().for_each(|tree| tree.shorten_backoff()),
            Task::Help => {}
        }
    }

    /// Changes with each commit and each read.
    fn activity(&self) -> (Sequence, u64) {
        let reads = self.trees().into_iter().map(|tree| tree.reads().reads);
        (self.context.log.appended(), reads.fold(0, u64::wrapping_add))
    }

    fn work(&self, task: Task, on_job: &dyn Fn()) {
        let period = if task == Task::Log { self.config().sync_interval } else { TICK };
        let mut next_tick = Instant::now() + period;
        let mut pause = period;
        let mut activity = Default::default();
        let mut last_step = Duration::ZERO;
        loop {
            if task == Task::Compaction {
                let before = std::mem::replace(&mut activity, self.activity());
                pause = if before == activity { (2 * pause).min(period) } else { SOONEST_LOOK };
                pause = pause.max(last_step * REST_PER_LOOK);
            }
            let next_look = Instant::now() + pause;
            let deadline = if next_look < next_tick { next_look } else { next_tick };
            self.context.signals.wait(task, deadline);
            loop {
                if self.check_open().is_err() {
                    return;
                }
                if Instant::now() >= next_tick {
                    self.tick(task);
                    next_tick = Instant::now() + period;
                }
                let start = Instant::now();
                if !self.step_with(task, on_job) {
                    last_step = start.elapsed();
                    break;
                }
            }
        }
    }
}

/// A thread that compacts starts a helper for the other tables at its first job, if it may have any of those.
fn spawn(store: Arc<Store>, task: Task, name: &str, helpers: usize) -> io::Result<JoinHandle<()>> {
    Builder::new().name(format!("widerow-{name}")).spawn(move || {
        let helper = OnceCell::new();
        let on_job = || {
            if helpers > 0 {
                helper.get_or_init(|| spawn(store.clone(), Task::Help, "compact", helpers - 1));
            }
            store.context.signals.wake(Task::Help);
        };
        if catch_unwind(AssertUnwindSafe(|| store.work(task, &on_job))).is_err() {
            store.context.note_panic();
        }
        _ = helper.into_inner().and_then(io::Result::ok).map(JoinHandle::join);
    })
}

#[derive(Default)]
pub(crate) struct Workers(Vec<JoinHandle<()>>);

impl Workers {
    pub fn start(&mut self, store: &Arc<Store>) -> Result<()> {
        let tasks = [(Task::Log, "log"), (Task::Flush, "flush"), (Task::Compaction, "compact")];
        for (task, name) in tasks.into_iter().filter(|_| store.config().threads) {
            let spawned =
                spawn(store.clone(), task, name, store.config().most_threads.saturating_sub(1));
            let failure = |cause| Error::io("start a thread for", store.directory().path(), &cause);
            self.0.push(spawned.map_err(failure)?);
        }
        Ok(())
    }

    /// Call once the engine is marked closed.
    pub(super) fn stop(&mut self, context: &Context) {
        context.signals.stop();
        for thread in self.0.drain(..) {
            _ = thread.join();
        }
    }
}
