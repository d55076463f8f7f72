//! Work that must not hold up a connection. It runs on threads that come and go with it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// How long a thread waits for another job.
const LINGER: Duration = Duration::from_secs(1);

type Job = Box<dyn FnOnce() + Send>;

/// The most that a worker pool takes on.
#[derive(Clone, Copy)]
pub(super) struct PoolLimits {
    /// With none, a job runs at once, on the thread that brings it.
    pub threads: usize,
    /// Waiting or running.
    pub jobs: usize,
    /// One job may be larger, if it is alone.
    pub bytes: usize,
}

pub(super) struct Full;

pub(super) struct WorkerPool {
    room: PoolLimits,
    state: Mutex<State>,
    has_work: Condvar,
    has_emptied: Condvar,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<(Job, usize)>,
    jobs: usize,
    bytes: usize,
    threads: usize,
    last_end: Option<Instant>,
}

impl WorkerPool {
    pub fn new(room: PoolLimits) -> Arc<Self> {
        let (state, has_work, has_emptied) = Default::default();
        Arc::new(Self { room, state, has_work, has_emptied })
    }

    /// The job must not panic.
    pub fn push(
        self: &Arc<Self>,
        bytes: usize,
        job: impl FnOnce() + Send + 'static,
    ) -> Result<(), Full> {
        if self.room.threads == 0 {
            job();
            return Ok(());
        }
        let mut state = self.state.lock();
        if state.jobs >= self.room.jobs || state.jobs > 0 && state.bytes + bytes > self.room.bytes {
            return Err(Full);
        }
        if state.threads <= state.jobs && state.threads < self.room.threads {
            let pool = self.clone();
            match thread::Builder::new().name("widerow-lane".into()).spawn(move || pool.work()) {
                Ok(_) => state.threads += 1,
                Err(_) if state.threads > 0 => {}
                Err(_) => return Err(Full),
            }
        }
        (state.jobs, state.bytes) = (state.jobs + 1, state.bytes + bytes);
        state.waiting.push_back((Box::new(job), bytes));
        self.has_work.notify_one();
        Ok(())
    }

    fn work(&self) {
        let mut state = self.state.lock();
        loop {
            let Some((job, bytes)) = state.waiting.pop_front() else {
                if self.has_work.wait_for(&mut state, LINGER).timed_out()
                    && state.waiting.is_empty()
                {
                    state.threads -= 1;
                    return;
                }
                continue;
            };
            MutexGuard::unlocked(&mut state, job);
            (state.jobs, state.bytes) = (state.jobs - 1, state.bytes - bytes);
            state.last_end = Some(Instant::now());
            if state.jobs == 0 {
                self.has_emptied.notify_all();
            }
        }
    }

    /// When it last had work, which may be now.
    pub fn last_busy(&self) -> Option<Instant> {
        let state = self.state.lock();
        if state.jobs > 0 { Some(Instant::now()) } else { state.last_end }
    }

    pub fn wait_until_empty(&self) {
        self.has_emptied.wait_while(&mut self.state.lock(), |state| state.jobs > 0);
    }
}
