//! A server for Cassandra's drivers and cqlsh, over an open [`Db`]. Needs the feature `server`.
//!
//! ```
//! # let directory = tempfile::tempdir()?;
//! let db = widerow::Db::open(directory.path())?;
//! let server = db.serve("127.0.0.1:0")?;
//! println!("cqlsh {} {}", server.address().ip(), server.address().port());
//!
//! // The program goes on using the database.
//! db.execute("CREATE TABLE notes (id int PRIMARY KEY, note text)")?;
//!
//! server.stop();
//! db.close()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! It logs through the crate `tracing`. `docs/server.md` has the limits, and what is out of scope.

// The `listener` gives each `connection` a thread. Bytes from its `transport` go to a `session`,
// which reads them as the `protocol` says, binds `statements`, runs each `task` and gathers `replies`.
// All share one `node`. What may take long runs in a `pool`.

mod client;
mod connection;
mod events;
mod listener;
#[cfg(feature = "sim")]
pub(crate) mod loopback;
mod memory;
mod node;
mod protocol;
mod protocol_session;
mod replies;
mod response_sink;
mod settings;
mod statements;
mod task;
mod traces;
mod transport;
mod users;
mod worker_pool;

use std::io::{self, PipeWriter};
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::thread::{self, JoinHandle};

pub use settings::Settings;
pub use users::Users;

use self::node::Node;
use crate::db::Db;
use crate::error::{Error, ErrorKind, Result};
use crate::vfs::socket::{StopSignal, set_backlog};

/// Connections that may wait to be accepted, as when many clients start at once.
const BACKLOG: i32 = 4096;
/// File descriptors that connections must leave to the database and the program.
const SPARED_DESCRIPTORS: usize = 96 + listener::MAX_UNWANTED;

/// A running server, from [`Db::serve`] or [`Settings::serve`]. Dropping it [stops](Self::stop) it.
#[derive(Debug)]
#[must_use = "the server stops when this is dropped"]
pub struct Server {
    address: SocketAddr,
    #[cfg(feature = "sim")]
    pub(crate) is_muted: std::sync::Arc<std::sync::atomic::AtomicBool>,
    /// The trigger of the [`StopSignal`], and the listener's thread.
    running: Option<(PipeWriter, JoinHandle<()>)>,
}

impl Db {
    /// Serves this database on a loopback address, in the background. Port 0 takes a free one.
    ///
    /// A write is acknowledged once it has the database's [`Durability`](crate::Durability).
    ///
    /// # Errors
    ///
    /// Those of [`Settings::serve`], which takes other addresses too.
    pub fn serve(&self, address: impl ToSocketAddrs) -> Result<Server> {
        Settings::new().serve(self, address)
    }
}

impl Settings {
    /// As [`Db::serve`], with these settings.
    ///
    /// # Errors
    ///
    /// Those of [`resolve`](Self::resolve), [`InvalidInput`](ErrorKind::InvalidInput) for a limit out of
    /// its range or an empty list of users, [`InUse`](ErrorKind::InUse) if the port is taken, and else
    /// [`Io`](ErrorKind::Io).
    pub fn serve(mut self, db: &Db, address: impl ToSocketAddrs) -> Result<Server> {
        db.registry.store.check_open()?;
        let addresses = self.resolve(address)?;
        self.warn_if_exposed(&addresses);
        let limit = db.registry.store.directory().descriptor_limit();
        let room = limit.saturating_sub(SPARED_DESCRIPTORS).max(1);
        if room < self.max_connections {
            tracing::warn!("taking {room} connections, since the process may open {limit} files");
            self.max_connections = room;
        }
        let node = Node::new(db, self)?;
        let start = || {
            let socket = TcpListener::bind(addresses.as_slice())?;
            set_backlog(&socket, BACKLOG)?;
            socket.set_nonblocking(true)?;
            let (address, (stop, trigger)) = (socket.local_addr()?, StopSignal::new()?);
            #[cfg(feature = "sim")]
            let is_muted = node.is_muted.clone();
            let thread = thread::Builder::new().name("widerow-listen".into());
            let thread = thread.spawn(move || listener::run(socket, node, stop))?;
            tracing::info!(%address, "listening");
            Ok(Server {
                address,
                #[cfg(feature = "sim")]
                is_muted,
                running: Some((trigger, thread)),
            })
        };
        start().map_err(|cause: io::Error| {
            let is_taken = cause.kind() == io::ErrorKind::AddrInUse;
            let all = addresses.iter().map(SocketAddr::to_string).collect::<Vec<_>>().join(" or ");
            let message = format_args!("cannot listen on {all}: {cause}");
            Error::new(if is_taken { ErrorKind::InUse } else { ErrorKind::Io }, message)
        })
    }

    /// The addresses that `address` stands for, if these settings allow them. It opens no socket, so a
    /// program can refuse its configuration before it opens a database.
    ///
    /// # Errors
    ///
    /// [`Unauthorized`](ErrorKind::Unauthorized) for an address beyond loopback with neither
    /// [`users`](Self::users) nor [`open_to_anyone`](Self::open_to_anyone), or with users and neither
    /// [`tls`](Self::tls) nor [`passwords_in_the_clear`](Self::passwords_in_the_clear).
    /// [`InvalidInput`](ErrorKind::InvalidInput) for what is no address.
    pub fn resolve(&self, address: impl ToSocketAddrs) -> Result<Vec<SocketAddr>> {
        let all = Vec::from_iter(address.to_socket_addrs().map_err(|cause| {
            Error::invalid(format_args!("expected an address such as 127.0.0.1:9042: {cause}"))
        })?);
        let Some(far) = beyond_loopback(&all) else { return Ok(all) };
        let danger = match (&self.users, &self.tls) {
            (None, _) if !self.is_open_to_anyone => "there is no password",
            (Some(_), None) if !self.allows_clear_passwords => {
                "without TLS their passwords would travel in the clear"
            }
            _ => return Ok(all),
        };
        let why = format_args!("other machines may reach {far}, and {danger}");
        Err(Error::new(ErrorKind::Unauthorized, why))
    }

    fn warn_if_exposed(&self, addresses: &[SocketAddr]) {
        let Some(far) = beyond_loopback(addresses) else { return };
        if self.users.is_none() {
            tracing::warn!("whoever reaches {far} may read and drop any table");
        } else if self.tls.is_none() {
            tracing::warn!("without TLS, passwords and data travel to {far} in the clear");
        }
    }
}

fn beyond_loopback(addresses: &[SocketAddr]) -> Option<SocketAddr> {
    addresses.iter().copied().find(|one| !one.ip().to_canonical().is_loopback())
}

impl Server {
    /// Where it listens, with the port that it was given for 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Takes no more connections, answers the requests that have arrived, and returns when every
    /// connection is closed. Queries that still run after ten seconds are interrupted. The database
    /// stays open.
    pub fn stop(self) {}
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((trigger, thread)) = self.running.take() {
            drop(trigger);
            // A panic has been reported already.
            drop(thread.join());
        }
    }
}
