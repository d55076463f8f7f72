//! Tests that run the `widerow` binary as a user does.

#![allow(clippy::unwrap_used)] // Clippy allows it only inside `#[test]` functions.

mod admin;
mod backup;
#[allow(dead_code, reason = "the library's tests use the rest")]
#[path = "../../../tests/cassandra/client.rs"]
mod client;
mod cql;
mod export;
mod fuzz;
mod import;
mod import_dialects;
mod import_escapes;
mod import_json;
mod import_keys;
mod import_notation;
mod import_types;
mod lab;
mod lab_report;
mod maintenance;
mod manual;
mod many_calls;
#[path = "../../../tests/suite/public_data.rs"]
mod public_data;
mod read_only;
mod real_data;
mod round_trip;
mod sandbox;
mod serve;
mod shell;
mod stats;
