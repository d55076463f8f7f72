//! What the last traced requests touched, for `system_traces` and so for cqlsh's `TRACING ON`.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Instant;

use parking_lot::Mutex;
use uuid::Uuid;

use crate::cql::Trace;
use crate::cql::remote::{SystemRow, present};
use crate::db::Db;
use crate::error::{Malformed, Result};
use crate::value::{Type, Value};

const KEPT: usize = 256;
const MAX_TEXT_BYTES: usize = 1024;

/// A traced request that has begun.
pub(super) struct Begun {
    pub id: Uuid,
    started_at: Value,
    start: Instant,
}

/// For each request, newest first, its row of `sessions` and its rows of `events`.
#[derive(Default)]
pub(super) struct Traces(Mutex<VecDeque<(SystemRow, Vec<SystemRow>)>>);

impl Begun {
    pub fn now(db: &Db) -> Result<Self> {
        let Value::Uuid(id) = present(db, &Type::TimeUuid)? else { return Err(Malformed.into()) };
        Ok(Self { id, started_at: present(db, &Type::Timestamp)?, start: Instant::now() })
    }
}

fn activities(Trace { access, rows_read, reads }: &Trace) -> Vec<String> {
    let Some(access) = access else { return vec!["Ran the statement".to_owned()] };
    vec![
        format!("Read {access}"),
        format!("Rows: {rows_read} live, {} dead", reads.dead_rows_skipped),
        format!("Runs consulted: {}, blocks: {}", reads.runs_consulted, reads.blocks),
        format!("Bytes: {} touched, {} returned", reads.bytes_touched, reads.bytes_returned),
    ]
}

impl Traces {
    pub fn add(
        &self,
        db: &Db,
        begun: Begun,
        text: &str,
        trace: &Trace,
        [client, server]: [SocketAddr; 2],
    ) -> Result<()> {
        let micros = Value::Int(begun.start.elapsed().as_micros().try_into().unwrap_or(i32::MAX));
        let (id, port) = (("session_id", Value::Uuid(begun.id)), Value::Int(server.port().into()));
        let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
        let session = vec![
            id.clone(),
            ("client", Value::Inet(client.ip())),
            ("command", "QUERY".into()),
            ("coordinator", Value::Inet(server.ip())),
            ("coordinator_port", port.clone()),
            ("duration", micros.clone()),
            ("parameters", Value::Map(vec![("query".into(), text.into())])),
            ("request", "Execute CQL3 query".into()),
            ("started_at", begun.started_at),
        ];
        let event = |activity| {
            Ok(vec![
                id.clone(),
                ("event_id", present(db, &Type::TimeUuid)?),
                ("activity", Value::Text(activity)),
                ("source", Value::Inet(server.ip())),
                ("source_elapsed", micros.clone()),
                ("source_port", port.clone()),
                ("thread", "widerow".into()),
            ])
        };
        let events = activities(trace).into_iter().map(event).collect::<Result<_>>()?;
        let mut all = self.0.lock();
        all.truncate(KEPT - 1);
        all.push_front((session, events));
        Ok(())
    }

    pub fn rows(&self, table: &str) -> Vec<SystemRow> {
        let all = self.0.lock();
        match table {
            "sessions" => all.iter().map(|(session, _)| session.clone()).collect(),
            _ => all.iter().flat_map(|(_, events)| events.clone()).collect(),
        }
    }
}
