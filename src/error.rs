//! The one error type. Its kind says what a caller can do; its text says what happened and where.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;
use std::sync::Arc;

/// The result of an operation that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in terms of what to do about it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument makes no sense. Nothing was written.
    InvalidInput,
    /// A key, value or batch is over its limit. Nothing was written.
    TooLarge,
    /// A type, key or column does not match the table. Nothing was written.
    SchemaMismatch,
    /// A statement is not valid CQL.
    Syntax,
    /// A statement gives a keyspace or a table an option that it cannot have.
    Configuration,
    /// A statement would change a keyspace that the engine keeps, such as `system`.
    Unauthorized,
    /// A function in a statement failed on its values, as in a division by zero.
    FunctionFailed,
    /// A query was interrupted, as its session was told to.
    Interrupted,
    /// The database or table does not exist.
    NotFound,
    /// The table exists already, or the directory for a backup is not empty.
    AlreadyExists,
    /// The condition of a write did not hold. Nothing was written.
    ConditionFailed,
    /// Another thread's transaction has outlasted the `lock_timeout`. Nothing was written.
    TimedOut,
    /// The database is open for writing elsewhere, in this process or another.
    InUse,
    /// The database was opened read-only. Nothing was written.
    ReadOnly,
    /// A writer has removed a file that a read-only open could not hold. Open the database again.
    Outdated,
    /// The directory holds something other than a widerow database.
    NotADatabase,
    /// A later release of widerow wrote the database.
    NewerFormat,
    /// Stored bytes are damaged or missing.
    Corruption,
    /// The disk is full. Reads go on, and writes resume once there is room.
    StorageFull,
    /// A call to the file system failed. A write that reports this is either whole or absent.
    Io,
    /// The database has been closed.
    Closed,
    /// A bug in widerow stopped its background work. Reopen the database.
    Internal,
}

/// An error from widerow. Match on [`Error::kind`]; show the rest to a person.
#[derive(Clone)]
pub struct Error(Arc<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    /// What to do about damage.
    remedy: Option<&'static str>,
    /// Whether the message says where in a statement it happened.
    #[cfg_attr(not(feature = "cql"), expect(dead_code))]
    has_position: bool,
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// An error of your own, for code that is built on widerow and reports as it does.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self(Arc::new(Details {
            kind,
            message: message.to_string(),
            remedy: None,
            has_position: false,
        }))
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn mismatch(message: impl Display) -> Self {
        Self::new(ErrorKind::SchemaMismatch, message)
    }

    pub(crate) fn too_large(what: &str, bytes: usize, limit: usize) -> Self {
        let message = format!("{what} of {bytes} bytes is over the limit of {limit} bytes");
        Self::new(ErrorKind::TooLarge, message)
    }

    pub(crate) fn corruption(path: &Path, offset: u64, what: impl Display) -> Self {
        Self::damage(format_args!("{} is damaged at offset {offset}: {what}", path.display()))
    }

    pub(crate) fn damage(what: impl Display) -> Self {
        let remedy = Some("Restore a backup, or salvage what is left with `widerow repair`");
        Self(Arc::new(Details {
            kind: ErrorKind::Corruption,
            message: what.to_string(),
            remedy,
            has_position: false,
        }))
    }

    /// The same damage with another remedy, where a repair cannot help. Any other error stays as it is.
    #[cold]
    pub(crate) fn beyond_repair(self, remedy: &'static str) -> Self {
        let remedy = self.0.remedy.and(Some(remedy));
        Self(Arc::new(Details { message: self.0.message.clone(), remedy, ..*self.0 }))
    }

    pub(crate) fn io(action: &str, path: &Path, cause: &io::Error) -> Self {
        let kind = match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => ErrorKind::StorageFull,
            _ => ErrorKind::Io,
        };
        Self::new(kind, format_args!("cannot {action} {}: {cause}", path.display()))
    }

    /// The same error, with the place where it happened in front.
    #[cold]
    pub(crate) fn within(self, place: impl Display) -> Self {
        Self(Arc::new(Details { message: format!("{place}: {}", self.0.message), ..*self.0 }))
    }

    /// Says where in a statement it happened, unless it has said so more exactly.
    #[cfg(feature = "cql")]
    pub(crate) fn at(self, position: impl Display) -> Self {
        if self.0.has_position {
            return self;
        }
        let message = format!("{position}: {}", self.0.message);
        Self(Arc::new(Details { message, has_position: true, ..*self.0 }))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        self.0.remedy.map_or(Ok(()), |remedy| write!(f, ". {remedy}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

/// Bytes that passed their checksum and still do not decode.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Malformed;

impl From<Malformed> for Error {
    fn from(_: Malformed) -> Self {
        Self::new(ErrorKind::Corruption, "a stored row is malformed")
    }
}
