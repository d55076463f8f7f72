//! An embeddable, persistent LSM wide-column storage engine.

#[cfg(feature = "cql")]
pub mod cql;
mod error;
mod value;

pub use error::{Error, ErrorKind, Result};
pub use uuid::Uuid;
pub use value::{Date, Scalar, Timestamp, Type, Value, ValueRef};
