//! Why a request failed, in the classes by which drivers decide what to do next.

use std::fmt::Display;

use super::notation::Put;
use crate::error::{Error, ErrorKind};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Code {
    Server,
    Protocol,
    Credentials,
    Overloaded,
    Function,
    Syntax,
    Unauthorized,
    Invalid,
    Configuration,
    /// With the keyspace and the table, or an empty name for the keyspace itself.
    Exists([String; 2]),
    /// With the id. The driver prepares the statement again.
    Unprepared(Vec<u8>),
}

/// A class and a message, boxed so that results stay small.
#[derive(Debug, Clone)]
pub(crate) struct ProtocolError(Box<(Code, String)>);

impl ProtocolError {
    #[cold]
    pub fn new(code: Code, message: impl Display) -> Self {
        Self(Box::new((code, message.to_string())))
    }

    pub fn protocol(message: impl Display) -> Self {
        Self::new(Code::Protocol, message)
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(Code::Invalid, message)
    }

    pub fn out_of_memory() -> Self {
        Self::new(
            Code::Overloaded,
            "the server holds all that it may of requests and unread answers: try again",
        )
    }

    pub fn too_large(bytes: usize, limit: usize) -> Self {
        Self::invalid(format_args!("a request of {bytes} bytes is over the limit of {limit} bytes"))
    }

    pub fn message(&self) -> &str {
        &self.0.1
    }

    /// Appends the body of an `ERROR`.
    pub(super) fn put(&self, out: &mut Vec<u8>) {
        let (code, message) = &*self.0;
        out.int(match code {
            Code::Server => 0x0000,
            Code::Protocol => 0x000a,
            Code::Credentials => 0x0100,
            Code::Overloaded => 0x1001,
            Code::Function => 0x1400,
            Code::Syntax => 0x2000,
            Code::Unauthorized => 0x2100,
            Code::Invalid => 0x2200,
            Code::Configuration => 0x2300,
            Code::Exists(_) => 0x2400,
            Code::Unprepared(_) => 0x2500,
        });
        out.string(message);
        match code {
            Code::Function => {
                // Its keyspace, its name and the types of its arguments. The message says where it is.
                ["system", ""].into_iter().for_each(|name| out.string(name));
                out.short(0);
            }
            Code::Exists(names) => names.iter().for_each(|name| out.string(name)),
            Code::Unprepared(id) => {
                out.short(id.len());
                out.extend_from_slice(id);
            }
            _ => {}
        }
    }
}

impl From<Error> for ProtocolError {
    #[cold]
    fn from(error: Error) -> Self {
        use ErrorKind::*;
        let code = match error.kind() {
            Syntax => Code::Syntax,
            Configuration => Code::Configuration,
            FunctionFailed => Code::Function,
            Unauthorized | ReadOnly => Code::Unauthorized,
            InvalidInput | TooLarge | SchemaMismatch | NotFound | AlreadyExists => Code::Invalid,
            Interrupted => Code::Server,
            _ => {
                tracing::error!("a request failed: {error}");
                Code::Server
            }
        };
        Self::new(code, error)
    }
}
