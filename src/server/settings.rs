//! How a server is set up.

use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::protocol::MAX_BODY_BYTES;
use super::users::Users;
use crate::error::{Error, Result};

/// The lowest limit on a request, which is also that of a client who has not logged in.
pub(super) const LEAST_REQUEST_BYTES: usize = 64 << 10;
/// So that a deadline cannot overflow an `Instant`.
const LONGEST_IDLE: Duration = Duration::from_hours(24 * 365);

/// Who may connect to a [`Server`](super::Server), and its limits.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
/// use widerow::server::{Settings, Users};
///
/// let mut users = Users::default();
/// users.set("ada", "correct horse")?;
/// let server = Settings::new().users(users).max_connections(64).serve(&db, "127.0.0.1:0")?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Settings {
    pub(super) users: Option<Users>,
    pub(super) is_open_to_anyone: bool,
    pub(super) allows_clear_passwords: bool,
    pub(super) tls: Option<Arc<ServerConfig>>,
    pub(super) data_center: String,
    pub(super) max_connections: usize,
    pub(super) max_request_bytes: usize,
    pub(super) max_in_flight: usize,
    pub(super) max_buffered_bytes: usize,
    pub(super) idle_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            users: None,
            is_open_to_anyone: false,
            allows_clear_passwords: false,
            tls: None,
            data_center: "datacenter1".to_owned(),
            max_connections: 1024,
            max_request_bytes: 16 << 20,
            max_in_flight: 4096,
            max_buffered_bytes: 256 << 20,
            idle_timeout: Duration::from_mins(10),
        }
    }
}

impl Settings {
    /// The defaults: no password and no TLS, and so only loopback addresses.
    pub fn new() -> Self {
        Self::default()
    }

    /// Clients must log in as one of these. Beyond loopback, that also needs [`tls`](Self::tls).
    pub fn users(self, users: Users) -> Self {
        Self { users: Some(users), ..self }
    }

    /// Allows an address beyond loopback without [`users`](Self::users). Whoever reaches it can read,
    /// change and drop every table.
    pub fn open_to_anyone(self, is_open_to_anyone: bool) -> Self {
        Self { is_open_to_anyone, ..self }
    }

    /// Allows [`users`](Self::users) on an address beyond loopback without [`tls`](Self::tls), as behind
    /// a tunnel that encrypts. Whoever sees the traffic can read the passwords and the data.
    pub fn passwords_in_the_clear(self, allows_clear_passwords: bool) -> Self {
        Self { allows_clear_passwords, ..self }
    }

    /// Clients must use TLS 1.2 or 1.3. Both are PEM text: the server's certificate followed by any
    /// intermediate ones, and its private key, not encrypted. The cryptography is *ring*'s, unless the
    /// program has installed another default provider for rustls.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if either is missing or they do not match.
    pub fn tls(self, certificates: &str, key: &str) -> Result<Self> {
        // The parser's own messages may quote the key.
        let missing = |what: &str| Error::invalid(format_args!("found no {what} in PEM form"));
        let chain = CertificateDer::pem_slice_iter(certificates.as_bytes());
        let chain =
            chain.collect::<Result<Vec<_>, pem::Error>>().ok().filter(|all| !all.is_empty());
        let chain = chain.ok_or_else(|| missing("certificate"))?;
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
            .map_err(|_| missing("unencrypted private key"))?;
        // ring lacks post-quantum key exchange, but builds in seconds and runs on any processor.
        #[allow(deprecated)]
        let ring = || Arc::new(rustls::crypto::ring::default_provider());
        let provider = CryptoProvider::get_default().cloned().unwrap_or_else(ring);
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|cause| {
                Error::invalid(format_args!("cannot use the certificate with the key: {cause}"))
            })?;
        Ok(Self { tls: Some(Arc::new(config)), ..self })
    }

    /// The data center that the node says it is in, for drivers that insist on one. The default is
    /// `datacenter1`.
    pub fn data_center(self, name: &str) -> Self {
        Self { data_center: name.to_owned(), ..self }
    }

    /// How many clients may be connected at once. The default is 1,024. Fewer are taken if the database
    /// would be left without file descriptors.
    pub fn max_connections(self, max_connections: usize) -> Self {
        Self { max_connections, ..self }
    }

    /// The largest request, also once it is decompressed: from 64 KiB to 256 MiB. The default is 16 MiB.
    pub fn max_request_bytes(self, max_request_bytes: usize) -> Self {
        Self { max_request_bytes, ..self }
    }

    /// How many scans, aggregates and other lengthy requests a connection may have waiting. The default
    /// is 4,096. Other requests are answered before the next is read, so none of those wait.
    pub fn max_in_flight(self, max_in_flight: usize) -> Self {
        Self { max_in_flight, ..self }
    }

    /// What all connections together may hold of large requests, and of answers that their clients have not read. The
    /// default is 256 MiB. From half of it on, pages get shorter. At all of it, a large request or an answer without
    /// pages is refused as overloaded. Each connection takes up to 1 MiB beside that.
    pub fn max_buffered_bytes(self, max_buffered_bytes: usize) -> Self {
        Self { max_buffered_bytes, ..self }
    }

    /// A connection is closed once it has asked nothing, or read nothing of an answer, for so long. The
    /// default is ten minutes, and more than a year counts as a year. Drivers send heartbeats more often.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout: idle_timeout.min(LONGEST_IDLE), ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        let flaw = if !(LEAST_REQUEST_BYTES..=MAX_BODY_BYTES).contains(&self.max_request_bytes) {
            "the limit on a request is from 64 KiB to 256 MiB"
        } else if self.max_connections == 0 || self.max_in_flight == 0 {
            "the limits on connections and on requests in flight are at least 1"
        } else if self.max_buffered_bytes < self.max_request_bytes {
            "the limit on buffered bytes is at least that on a request"
        } else if self.idle_timeout.is_zero() {
            "the idle timeout cannot be zero"
        } else if self.data_center.is_empty() {
            "the data center needs a name"
        } else {
            return Ok(());
        };
        Err(Error::invalid(flaw))
    }
}
