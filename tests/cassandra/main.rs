//! CQL and the server, against Cassandra's own answers, and against itself after dumps and crashes.
//!
//! The tests that need a running Cassandra are ignored unless asked for; see `docs/cassandra.md`.

#![cfg(all(feature = "server", feature = "sim"))]
#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a panic is how a test fails")]

mod answer;
mod client;
mod crashes;
mod differential;
mod dumps;
mod generate;
mod node;
#[path = "../suite/public_data.rs"]
mod public_data;
mod recorded;
mod server;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

/// Creates a keyspace and moves into it.
fn new_keyspace(name: &str) -> [String; 2] {
    let replication = "{'class': 'SimpleStrategy', 'replication_factor': 1}";
    [format!("CREATE KEYSPACE {name} WITH replication = {replication}"), format!("USE {name}")]
}
