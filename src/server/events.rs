//! Tells the clients that have asked when the schema changes, whoever changed it.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::protocol::{Envelope, Response};
use super::response_sink::ResponseSink;
use super::worker_pool::{Full, PoolLimits, WorkerPool};
use crate::cql::remote::Outline;
use crate::db::Db;

/// One thread keeps the events in order.
const BACKLOG: PoolLimits = PoolLimits { threads: 1, jobs: 4096, bytes: 4 << 20 };

/// A client gets events for as long as this is kept.
pub(super) struct Subscription {
    sink: Arc<dyn ResponseSink>,
    backlog: Arc<WorkerPool>,
}

#[derive(Default)]
pub(super) struct Subscribers(Mutex<State>);

#[derive(Default)]
struct State {
    /// What the subscribers know. It falls behind while there are none.
    outline: Outline,
    subscribers: Vec<Weak<Subscription>>,
}

impl Subscribers {
    pub fn subscribe(&self, db: &Db, sink: Arc<dyn ResponseSink>) -> Arc<Subscription> {
        let subscription = Arc::new(Subscription { sink, backlog: WorkerPool::new(BACKLOG) });
        let mut state = self.0.lock();
        state.announce(db);
        state.subscribers.push(Arc::downgrade(&subscription));
        subscription
    }

    /// Sends what has changed since the last call.
    pub fn announce(&self, db: &Db) {
        let mut state = self.0.lock();
        state.subscribers.retain(|one| one.strong_count() > 0);
        if !state.subscribers.is_empty() {
            state.announce(db);
        }
    }
}

impl State {
    fn announce(&mut self, db: &Db) {
        let changes = match self.outline.update(db) {
            Ok(changes) if changes.is_empty() => return,
            Ok(changes) => changes,
            Err(error) => return tracing::error!("cannot tell how the schema changed: {error}"),
        };
        let mut frames = Vec::new();
        for change in &changes {
            Envelope::EVENT.put(&mut frames, |out| Ok(Response::Event(change).put(out)));
        }
        let frames = Arc::<[u8]>::from(frames);
        for subscriber in self.subscribers.iter().filter_map(Weak::upgrade) {
            let (sink, own) = (subscriber.sink.clone(), frames.clone());
            // A driver that reconnects reads the whole schema again, so it misses nothing.
            if let Err(Full) = subscriber.backlog.push(frames.len(), move || drop(sink.send(&own)))
            {
                subscriber.sink.hang_up();
            }
        }
    }
}
