//! Cassandra's native protocol, version 4, as bytes. Nothing here knows of sockets or sessions.
//!
//! A count or a length on the wire never sizes an allocation: memory grows with the bytes received.

mod frame;
mod notation;
mod refusal;
mod request;
mod response;
mod types;

pub(super) use frame::{Arrival, Envelope, Frame, Inbox, KEPT_BYTES, MAX_BODY_BYTES, Opcode};
pub(super) use refusal::{Code, ProtocolError};
pub(super) use request::{Batch, Parameters, Reading, Request, Source, Values};
pub(super) use response::{Columns, Response, markers};
