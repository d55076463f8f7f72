//! A server without sockets or threads, so that a seed replays it.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::{fmt, io};

use parking_lot::Mutex;

use super::client::Client;
use super::node::Node;
use super::protocol::Inbox;
use super::protocol_session::{ProtocolSession, Stage};
use super::response_sink::ResponseSink;
use super::settings::Settings;
use crate::db::Db;
use crate::error::Result;

#[derive(Default)]
struct Recording(Mutex<Vec<u8>>);

impl ResponseSink for Recording {
    fn send(&self, frames: &[u8]) -> io::Result<()> {
        self.0.lock().extend_from_slice(frames);
        Ok(())
    }

    fn hang_up(&self) {}
}

/// One connection to a server of its own, for a database on a [`Machine`](crate::sim::Machine). Needs
/// the feature `server` too.
///
/// ```
/// let db = widerow::sim::Machine::new(1).open(widerow::Options::new())?;
/// let options = [4, 0, 0, 7, 5, 0, 0, 0, 0];
/// let supported = widerow::sim::Wire::new(&db)?.exchange(&options);
/// assert_eq!(supported[..5], [0x84, 0, 0, 7, 6]);
/// # Ok::<(), widerow::Error>(())
/// ```
pub struct Wire {
    session: ProtocolSession,
    inbox: Inbox,
    recording: Arc<Recording>,
}

impl fmt::Debug for Wire {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wire").field("stage", &self.session.stage).finish_non_exhaustive()
    }
}

impl Wire {
    /// A connection on which nothing has been said.
    pub fn new(db: &Db) -> Result<Self> {
        let (node, recording) = (Node::new(db, Settings::new())?, Arc::<Recording>::default());
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, 9042));
        let client = Arc::new(Client::new(node, recording.clone(), address, address));
        let session = ProtocolSession::new(client, Stage::Greeting, 0);
        Ok(Self { session, inbox: Inbox::default(), recording })
    }

    /// Delivers bytes of the native protocol, all at once, and returns those sent back.
    pub fn exchange(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.inbox.tail().extend_from_slice(bytes);
        // Only sending can fail, and a recording does not.
        let _ = self.session.on_bytes(&mut self.inbox);
        std::mem::take(&mut self.recording.0.lock())
    }
}
