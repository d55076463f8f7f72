//! Why a request failed, in the classes by which drivers decide what to do next.

use std::fmt::Display;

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

#[derive(Debug, Clone)]
pub(crate) struct Refusal(pub Box<(Code, String)>);

impl Refusal {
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
}

impl From<Error> for Refusal {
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
