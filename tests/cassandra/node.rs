//! A Cassandra node on loopback.

use std::net::Ipv4Addr;
use std::time::Duration;

use crate::answer::Answer;
use crate::client::Client;

pub struct Node(Client);

impl Node {
    /// The node whose port is in `WIDEROW_CASSANDRA_PORT`.
    pub fn connect() -> Self {
        let port = std::env::var("WIDEROW_CASSANDRA_PORT").expect("WIDEROW_CASSANDRA_PORT");
        Self(Client::connect((Ipv4Addr::LOCALHOST, port.parse().unwrap()).into()))
    }

    /// Cassandra builds an index in the background, and fails to read from it until then.
    pub fn ask(&mut self, statement: &str) -> Answer {
        for _ in 0..200 {
            match Answer::of_reply(self.0.query(statement)) {
                Answer::Error("unready", message) if message.contains("INDEX_NOT_AVAILABLE") => {
                    pause()
                }
                answer => return answer,
            }
        }
        panic!("the index is never ready for {statement}");
    }

    /// It builds views in the background too, and meanwhile reads what they have so far.
    pub fn await_view(&mut self, keyspace: &str, view: &str) {
        let query = format!(
            "SELECT * FROM system.built_views WHERE keyspace_name = '{keyspace}' AND view_name = '{view}'"
        );
        let is_built = (0..1000).any(|_| {
            pause();
            matches!(self.ask(&query), Answer::Rows(_, rows) if !rows.is_empty())
        });
        assert!(is_built, "the view {view} is never built");
    }
}

fn pause() {
    std::thread::sleep(Duration::from_millis(25));
}
