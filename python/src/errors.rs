//! widerow's errors as the exceptions of `package/widerow/errors.py`.

use std::fmt::Display;

use pyo3::prelude::*;
use widerow::{Error, ErrorKind};

pub type Result<T> = std::result::Result<T, Failure>;

/// It becomes an exception only when it reaches Python, so it can be made without the GIL.
pub enum Failure {
    Engine(Error),
    Python(PyErr),
}

pub fn invalid(message: impl Display) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

pub fn mismatch(message: impl Display) -> Error {
    Error::new(ErrorKind::SchemaMismatch, message)
}

/// Puts where an error happened in front of its message.
pub fn at(place: impl Display) -> impl FnOnce(Error) -> Error {
    move |error| Error::new(error.kind(), format_args!("{place}: {error}"))
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Engine(error)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Python(error) => error,
            Failure::Engine(error) => Python::attach(|py| {
                let class =
                    py.import("widerow.errors").and_then(|all| all.getattr(class_of(&error)));
                let exception = class.and_then(|class| class.call1((error.to_string(),)));
                exception.map_or_else(|failure| failure, Self::from_value)
            }),
        }
    }
}

fn class_of(error: &Error) -> &'static str {
    use ErrorKind::*;
    match error.kind() {
        Syntax => "CqlSyntaxError",
        InvalidInput | TooLarge | Configuration | Unauthorized | FunctionFailed => "InvalidError",
        SchemaMismatch => "MismatchError",
        NotFound => "NotFoundError",
        AlreadyExists => "AlreadyExistsError",
        InUse => "InUseError",
        ReadOnly => "ReadOnlyError",
        Closed => "ClosedError",
        NotADatabase | NewerFormat => "FormatError",
        Corruption => "CorruptionError",
        StorageFull => "StorageFullError",
        Io | Outdated => "StorageError",
        _ => "Error",
    }
}
