//! The answers to requests that arrived together. They share one sync of the log, and one send.
//!
//! No answer to a write leaves before the write is as durable as the database promises.

use std::io;

use super::node::Client;
use super::protocol::{Envelope, Refusal};
use crate::wal::Durability;

/// So much is gathered before it is sent, and kept as room afterwards.
const GATHERED_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Replies {
    ready: Vec<u8>,
    /// Answers to writes that are not synced yet, and their streams.
    held: Vec<u8>,
    held_streams: Vec<i16>,
}

impl Replies {
    /// Where to put an answer that promises nothing.
    #[inline]
    pub fn ready(&mut self) -> &mut Vec<u8> {
        &mut self.ready
    }

    /// Where to put the answer to a write.
    #[inline]
    pub fn of_write(&mut self, client: &Client, stream: i16) -> &mut Vec<u8> {
        match client.node.db.registry.engine.config.durability {
            Durability::Process => &mut self.ready,
            Durability::Sync => {
                self.held_streams.push(stream);
                &mut self.held
            }
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.ready.len() + self.held.len() >= GATHERED_BYTES
    }

    pub fn send(&mut self, client: &Client) -> io::Result<()> {
        send(&mut self.ready, client)?;
        if !self.held_streams.is_empty()
            && let Err(error) = client.node.db.sync()
        {
            let refusal = Refusal::from(error);
            self.held.clear();
            for &stream in &self.held_streams {
                Envelope::plain(stream).refuse(refusal.clone(), &mut self.held);
            }
        }
        self.held_streams.clear();
        send(&mut self.held, client)
    }
}

fn send(frames: &mut Vec<u8>, client: &Client) -> io::Result<()> {
    let sent = if frames.is_empty() { Ok(()) } else { client.outlet.send(frames) };
    frames.clear();
    frames.shrink_to(4 * GATHERED_BYTES);
    sent
}
