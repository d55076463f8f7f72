//! The life of one connection, on a thread of its own.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::client::Client;
use super::protocol::Inbox;
use super::protocol_session::{ProtocolSession, Stage};
use super::transport::Transport;
use crate::vfs::socket::{self, StopSignal, Woken};

/// How many of a connection's lengthy requests run at once.
const LENGTHY_AT_ONCE: usize = 4;
/// The most that is read at once, and so shares a sync.
const BUFFER_BYTES: usize = 128 << 10;
/// From connecting until logged in.
const GREETING_TIME: Duration = Duration::from_secs(30);
/// For a client to ask what will be refused, or to read its last answers.
const PARTING_TIME: Duration = Duration::from_secs(1);

struct Connection<'a> {
    transport: &'a Transport,
    session: ProtocolSession,
    inbox: Inbox,
    buffer: Vec<u8>,
}

/// Returns once none of the client's requests is running.
pub(super) fn serve(client: &Arc<Client>, transport: &Transport, stage: Stage, stop: &StopSignal) {
    let _span = tracing::info_span!("connection", client = %client.address).entered();
    tracing::debug!("connected");
    let session = ProtocolSession::new(client.clone(), stage, LENGTHY_AT_ONCE);
    let (inbox, buffer) = (Inbox::default(), vec![0; BUFFER_BYTES]);
    let mut connection = Connection { transport, session, inbox, buffer };
    let idle = client.node.settings.idle_timeout;
    match connection.listen(stop, idle).and_then(|()| connection.part()) {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
            tracing::info!("closed, since the client does not read its answers");
        }
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            tracing::info!("closed, since TLS failed: {error}");
        }
        Err(error) if error.kind() != ErrorKind::UnexpectedEof => tracing::debug!("lost: {error}"),
        _ => tracing::debug!("closed"),
    }
    client.abandon();
    connection.session.pool.wait_until_empty();
}

impl Connection<'_> {
    /// Returns `Ok` when the server ends the conversation, and `UnexpectedEof` when the client does.
    fn listen(&mut self, stop: &StopSignal, idle: Duration) -> io::Result<()> {
        let patience = match self.session.stage {
            Stage::Unwanted => PARTING_TIME,
            _ => GREETING_TIME.min(idle),
        };
        let mut deadline = Instant::now() + patience;
        while self.session.stage != Stage::Ended {
            match (stop.wait(&self.transport.socket, deadline)?, self.session.stage) {
                (Woken::Readable, _) => {
                    self.receive()?;
                    let has_heard = self.session.on_bytes(&mut self.inbox)?;
                    if has_heard && self.session.stage == Stage::Ready {
                        deadline = Instant::now() + idle;
                    }
                }
                (Woken::Stopping, _) => return self.answer_what_has_arrived(),
                (Woken::Late, Stage::Ready) => {
                    let busy = self.session.pool.last_busy();
                    match busy.map(|last| last + idle).filter(|later| *later > Instant::now()) {
                        Some(later) => deadline = later,
                        None => self.session.dismiss(&format!("closed after {idle:?} idle"))?,
                    }
                }
                (Woken::Late, _) => {
                    self.session.dismiss(&format!("closed, not logged in after {patience:?}"))?;
                }
            }
        }
        Ok(())
    }

    fn receive(&mut self) -> io::Result<usize> {
        match self.transport.receive(&mut self.buffer, self.inbox.tail())? {
            0 => Err(ErrorKind::UnexpectedEof.into()),
            len => Ok(len),
        }
    }

    fn answer_what_has_arrived(&mut self) -> io::Result<()> {
        let mut left = socket::unread_bytes(&self.transport.socket)?;
        while left > 0 && self.session.stage != Stage::Ended {
            left = left.saturating_sub(self.receive()? as u64);
            self.session.on_bytes(&mut self.inbox)?;
        }
        Ok(())
    }

    /// Sends the last answers, and then reads what the client still says: to close a socket with bytes
    /// unread would reset it, and destroy answers that are on their way.
    fn part(&mut self) -> io::Result<()> {
        self.session.pool.wait_until_empty();
        self.transport.finish()?;
        let (mut socket, start) = (&self.transport.socket, Instant::now());
        socket.set_read_timeout(Some(PARTING_TIME / 10))?;
        while start.elapsed() < PARTING_TIME && matches!(socket.read(&mut self.buffer), Ok(1..)) {}
        Ok(())
    }
}
