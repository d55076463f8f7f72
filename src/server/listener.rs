//! Accepts connections, keeps count of them, and sees them off when the server stops.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::client::Client;
use super::connection;
use super::node::Node;
use super::protocol_session::Stage;
use super::transport::Transport;
use crate::vfs::socket::{StopSignal, Woken};

/// Connections past the limit that are kept until they have been told so. Any more are just closed.
pub(super) const MAX_UNWANTED: usize = 32;
/// How soon drivers learn of a change of schema that the embedding program made.
const SCHEMA_CHECK: Duration = Duration::from_secs(1);
/// How long requests in flight have to finish when the server stops.
const GRACE: Duration = Duration::from_secs(10);
/// How often it looks, meanwhile, whether they have.
const GRACE_CHECK: Duration = Duration::from_millis(5);
/// A lack of descriptors or threads lasts a while, and must not fill the log.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// A connection whose thread has not been seen to end.
struct Open {
    client: Arc<Client>,
    is_wanted: bool,
    thread: JoinHandle<()>,
}

struct Listener {
    node: Arc<Node>,
    stop: Arc<StopSignal>,
    open: Vec<Open>,
}

/// Returns once `stop` is signalled and every connection has ended.
pub(super) fn run(socket: TcpListener, node: Arc<Node>, stop: StopSignal) {
    let mut listener = Listener { node, stop: Arc::new(stop), open: Vec::new() };
    loop {
        let accepted = match listener.stop.wait(&socket, Instant::now() + SCHEMA_CHECK) {
            Ok(Woken::Stopping) => break,
            woken => woken.and_then(|_| socket.accept()),
        };
        listener.forget_the_ended();
        match accepted.and_then(|(socket, address)| listener.welcome(socket, address)) {
            Err(error) if error.kind() != ErrorKind::WouldBlock => {
                tracing::warn!("cannot take a connection: {error}");
                thread::sleep(PAUSE_AFTER_ERROR);
            }
            _ => listener.node.subscribers.announce(&listener.node.db),
        }
    }
    drop(socket);
    listener.see_off();
}

impl Listener {
    fn forget_the_ended(&mut self) {
        self.open.retain(|one| !one.thread.is_finished());
    }

    fn welcome(&mut self, socket: TcpStream, address: SocketAddr) -> io::Result<()> {
        let settings = &self.node.settings;
        let wanted = self.open.iter().filter(|one| one.is_wanted).count();
        let is_wanted = wanted < settings.max_connections;
        if !is_wanted && self.open.len() - wanted >= MAX_UNWANTED {
            return Ok(());
        }
        let dialed = socket.local_addr()?;
        let transport = Arc::new(Transport::new(socket, &self.node)?);
        let (node, sink) = (self.node.clone(), transport.clone());
        let client = Arc::new(Client::new(node, sink, address, dialed));
        let (own, stop) = (client.clone(), self.stop.clone());
        let stage = if is_wanted { Stage::Greeting } else { Stage::Unwanted };
        let thread = thread::Builder::new()
            .name("widerow-client".into())
            .spawn(move || connection::serve(&own, &transport, stage, &stop))?;
        self.open.push(Open { client, is_wanted, thread });
        Ok(())
    }

    fn see_off(mut self) {
        tracing::info!(connections = self.open.len(), "stopping");
        let start = Instant::now();
        while self.open.iter().any(|one| !one.thread.is_finished()) && start.elapsed() < GRACE {
            thread::sleep(GRACE_CHECK);
        }
        self.forget_the_ended();
        if !self.open.is_empty() {
            tracing::warn!(connections = self.open.len(), "cut off after {GRACE:?}");
        }
        self.open.iter().for_each(|one| one.client.abandon());
        // A panic has been reported already.
        self.open.into_iter().for_each(|one| drop(one.thread.join()));
    }
}
