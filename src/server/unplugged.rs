//! A server without sockets or threads, so that a seed replays it.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::{fmt, io};

use parking_lot::Mutex;

use super::client::Client;
use super::conversation::{Conversation, Stage};
use super::node::Node;
use super::outlet::Outlet;
use super::protocol::Inbox;
use super::settings::Settings;
use crate::db::Db;
use crate::error::Result;

#[derive(Default)]
struct Recording(Mutex<Vec<u8>>);

impl Outlet for Recording {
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
    conversation: Conversation,
    inbox: Inbox,
    recording: Arc<Recording>,
}

impl fmt::Debug for Wire {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wire").field("stage", &self.conversation.stage).finish_non_exhaustive()
    }
}

impl Wire {
    /// A connection on which nothing has been said.
    pub fn new(db: &Db) -> Result<Self> {
        let (node, recording) = (Node::new(db, Settings::new())?, Arc::<Recording>::default());
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, 9042));
        let client = Arc::new(Client::new(node, recording.clone(), address, address));
        let conversation = Conversation::new(client, Stage::Greeting, 0);
        Ok(Self { conversation, inbox: Inbox::default(), recording })
    }

    /// Delivers bytes of the native protocol, all at once, and returns those sent back.
    pub fn exchange(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.inbox.tail().extend_from_slice(bytes);
        // Only sending can fail, and a recording does not.
        let _ = self.conversation.hear(&mut self.inbox);
        std::mem::take(&mut self.recording.0.lock())
    }
}
