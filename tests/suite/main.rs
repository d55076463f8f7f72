//! Tests of the public API. They share one binary, so that the suite links once.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a panic is how a test fails")]

#[cfg(feature = "cql")]
mod cql;
