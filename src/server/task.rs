//! Runs a statement or a batch whose values are bound, and writes its answer.

use std::sync::Arc;

use super::client::Client;
use super::memory::Loan;
use super::protocol::{Code, Columns, Envelope, Opcode, ProtocolError, Response};
use super::statements::Statement;
use super::traces::Begun;
use crate::cql::remote::{BatchKind, Call, Nature, SchemaChange, Subject, run_batch};
use crate::cql::{Param, Rows, Trace};
use crate::error::{Error, ErrorKind};
use crate::storage::Syncer;

pub(super) struct Task {
    pub work: Work,
    pub timestamp: Option<i64>,
    pub trace: Option<Box<Begun>>,
}

pub(super) enum Work {
    One {
        statement: Arc<Statement>,
        params: Vec<Param>,
        page_size: Option<usize>,
        paging_state: Option<Vec<u8>>,
    },
    Batch(BatchKind, Vec<(Arc<Statement>, Vec<Param>)>),
}

impl Task {
    #[inline]
    pub fn nature(&self) -> Nature {
        match &self.work {
            Work::One { statement, .. } => statement.checked.nature(),
            Work::Batch(..) => Nature::Write,
        }
    }

    #[inline]
    pub fn is_conditional(&self) -> bool {
        match &self.work {
            Work::One { statement, .. } => statement.checked.is_conditional(),
            Work::Batch(_, parts) => parts.iter().any(|(one, _)| one.checked.is_conditional()),
        }
    }

    /// A write is not synced. That is left to the caller, who can do it for many at once.
    #[inline]
    pub fn answer(self, client: &Client, envelope: Envelope, out: &mut Vec<u8>, loan: &mut Loan) {
        let call = Call {
            syncer: Syncer::Caller,
            timestamp: self.timestamp,
            host: Some(client),
            ..Call::new(&client.node.db, &client.interrupter)
        };
        let Some(begun) = self.trace else {
            return envelope.put(out, |out| self.work.run(client, call, None, out, loan));
        };
        Envelope { trace: Some(begun.id), ..envelope }.put(out, |out| {
            let (text, mut trace) = (self.work.text(), Trace::default());
            let opcode = self.work.run(client, call, Some(&mut trace), out, loan)?;
            let ends = [client.address, client.dialed];
            client.node.traces.add(call.db, *begun, &text, &trace, ends)?;
            Ok(opcode)
        });
    }
}

impl Work {
    fn text(&self) -> Arc<str> {
        match self {
            Self::One { statement, .. } => statement.text.clone(),
            Self::Batch(_, parts) => format!("a batch of {}", parts.len()).into(),
        }
    }

    #[inline]
    fn run(
        self,
        client: &Client,
        call: Call<'_>,
        trace: Option<&mut Trace>,
        out: &mut Vec<u8>,
        loan: &mut Loan,
    ) -> Result<Opcode, ProtocolError> {
        match self {
            Self::One { statement, params, page_size, paging_state } => {
                if let Some(change) = statement.checked.schema_change() {
                    return define(client, call, &statement, &change, out);
                }
                let call = Call { paging_state: paging_state.as_deref(), ..call };
                let mut rows = statement.checked.run(call, params)?;
                let opcode = match &statement.columns {
                    Some(columns) => columns.put_rows(&mut rows, page_size, out, loan),
                    None => put_unforeseen(statement.checked.table(), &mut rows, out, loan),
                };
                if let Some(trace) = trace {
                    *trace = rows.trace();
                }
                opcode
            }
            Self::Batch(kind, parts) => {
                let each = parts.iter().map(|(one, params)| (&one.checked, params.as_slice()));
                let table = parts.first().map_or(["", ""], |(first, _)| first.checked.table());
                put_unforeseen(table, &mut run_batch(call, kind, each)?, out, loan)
            }
        }
    }
}

/// A result whose columns, if any, are known only now: of a write, or of `DESCRIBE`.
#[inline]
fn put_unforeseen(
    table: [&str; 2],
    rows: &mut Rows,
    out: &mut Vec<u8>,
    loan: &mut Loan,
) -> Result<Opcode, ProtocolError> {
    match rows.has_columns() {
        true => Columns::new(table, &rows.fixed_columns()).put_rows(rows, None, out, loan),
        false => Ok(Response::Void.put(out)),
    }
}

/// Runs a change of schema, and tells of it.
fn define(
    client: &Client,
    call: Call<'_>,
    statement: &Statement,
    change: &SchemaChange,
    out: &mut Vec<u8>,
) -> Result<Opcode, ProtocolError> {
    let refusal = |error: Error| match (error.kind(), change.1.clone()) {
        (ErrorKind::AlreadyExists, Subject::Keyspace(name)) => {
            ProtocolError::new(Code::Exists([name, String::new()]), error)
        }
        (ErrorKind::AlreadyExists, Subject::Table(keyspace, name)) => {
            ProtocolError::new(Code::Exists([keyspace, name]), error)
        }
        _ => error.into(),
    };
    statement.checked.run(call, Vec::new()).map_err(refusal)?;
    // With `IF EXISTS` or `IF NOT EXISTS`, it may have done nothing.
    if statement.checked.is_current(call.db) {
        return Ok(Response::Void.put(out));
    }
    client.node.subscribers.announce(call.db);
    Ok(Response::SchemaChange(change).put(out))
}
