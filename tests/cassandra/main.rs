//! CQL against Cassandra's own answers, and against itself after dumps and crashes.
//!
//! The tests that need a running Cassandra are ignored unless asked for; see `docs/cassandra.md`.

mod answer;
mod differential;
mod generate;
mod node;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

/// Creates a keyspace and moves into it.
fn new_keyspace(name: &str) -> [String; 2] {
    let replication = "{'class': 'SimpleStrategy', 'replication_factor': 1}";
    [format!("CREATE KEYSPACE {name} WITH replication = {replication}"), format!("USE {name}")]
}
