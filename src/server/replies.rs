//! The answers to requests that arrived together. They share one sync of the log, and one send.
//!
//! No answer to a write leaves before the write is as durable as the database promises.

use std::io;
use std::time::{Duration, Instant};

use super::client::Client;
use super::memory::{Loan, OWN_BYTES};
use super::protocol::{Envelope, ProtocolError};
use super::task::Task;
use crate::storage::Durability;

/// So much is gathered before it is sent, and kept as room afterwards.
const GATHERED_BYTES: usize = 64 << 10;

pub(super) struct Replies {
    ready: Vec<u8>,
    /// Answers to writes that must wait, for a sync or for the clock.
    held: Vec<u8>,
    unsynced_streams: Vec<i16>,
    not_before: Option<Instant>,
    loan: Loan,
}

impl Replies {
    pub fn new(client: &Client) -> Self {
        let (ready, held, unsynced_streams, not_before) = Default::default();
        // An answer may begin just before they are full.
        let loan = client.node.memory.loan(GATHERED_BYTES + OWN_BYTES);
        Self { ready, held, unsynced_streams, not_before, loan }
    }

    /// Runs a read, and keeps its answer.
    #[inline]
    pub fn read(&mut self, task: Task, client: &Client, to: Envelope) {
        task.answer(client, to, &mut self.ready, &mut self.loan);
    }

    /// Where to put an answer that promises nothing.
    #[inline]
    pub fn ready(&mut self) -> &mut Vec<u8> {
        &mut self.ready
    }

    /// Runs a write, and keeps its answer.
    #[inline]
    pub fn write(&mut self, task: Task, client: &Client, to: Envelope) {
        let store = &client.node.db.registry.store;
        let (syncs, has_if) =
            (store.config().durability == Durability::Sync, task.is_conditional());
        let out = if syncs || has_if { &mut self.held } else { &mut self.ready };
        task.answer(client, to, out, &mut self.loan);
        if syncs {
            self.unsynced_streams.push(to.stream);
        }
        // A write with `IF` is stamped by our clock, and some drivers' clocks count whole milliseconds.
        // Until this millisecond is over, their next write would seem the older, and be lost.
        if has_if {
            let (micros, _) = store.present_stamp().parts();
            let rest = Duration::from_micros(1000 - micros.unsigned_abs() % 1000);
            self.not_before = Some(Instant::now() + rest);
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.ready.len() + self.held.len() >= GATHERED_BYTES
    }

    pub fn send(&mut self, client: &Client) -> io::Result<()> {
        send(&mut self.ready, client)?;
        if !self.unsynced_streams.is_empty()
            && let Err(error) = client.node.db.sync()
        {
            let refusal = ProtocolError::from(error);
            self.held.clear();
            for &stream in &self.unsynced_streams {
                Envelope::plain(stream).refuse(refusal.clone(), &mut self.held);
            }
        }
        self.unsynced_streams.clear();
        if let Some(instant) = self.not_before.take() {
            std::thread::sleep(instant.saturating_duration_since(Instant::now()));
        }
        send(&mut self.held, client).map(|()| self.loan.give_back())
    }
}

fn send(frames: &mut Vec<u8>, client: &Client) -> io::Result<()> {
    let sent = if frames.is_empty() { Ok(()) } else { client.sink.send(frames) };
    frames.clear();
    frames.shrink_to(2 * GATHERED_BYTES);
    sent
}
