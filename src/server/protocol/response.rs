//! The bodies of answers, apart from refusals.

use super::frame::{MAX_BODY_BYTES, Opcode};
use super::notation::{Parsed, Put};
use super::refusal::ProtocolError;
use super::types::{is_dynamic, marker_type, put_type};
use crate::cql::Rows;
use crate::cql::remote::{Checked, Fate, SchemaChange, Subject};
use crate::server::memory::{Loan, OWN_BYTES};
use crate::value::{Field, Type, Value, put_sized};

/// A page ends after the row that passes this, however many were asked for.
const PAGE_BYTES: usize = 4 << 20;
/// A result that cannot end early is refused if it goes on after the row that passes this.
const MAX_UNPAGED_BYTES: usize = 64 << 20;

const VOID: usize = 1;
const ROWS: usize = 2;
const KEYSPACE: usize = 3;
const PREPARED: usize = 4;
const SCHEMA_CHANGE: usize = 5;

const HAS_ONE_TABLE: usize = 0x01;
const HAS_MORE_PAGES: usize = 0x02;
const HAS_NO_COLUMNS: usize = 0x04;

/// Any answer but rows and refusals.
pub(crate) enum Response<'a> {
    Ready,
    Supported,
    Authenticate,
    AuthSuccess,
    Void,
    Keyspace(&'a str),
    Prepared { id: &'a [u8], markers: &'a [u8], columns: Option<&'a Columns> },
    SchemaChange(&'a SchemaChange),
    Event(&'a SchemaChange),
}

impl Response<'_> {
    #[inline]
    pub fn put(&self, out: &mut Vec<u8>) -> Opcode {
        match *self {
            Self::Ready => return Opcode::Ready,
            Self::Supported => {
                let options = [
                    ("COMPRESSION", "lz4"),
                    ("CQL_VERSION", "3.4.7"),
                    ("PROTOCOL_VERSIONS", "4/v4"),
                ];
                out.short(options.len());
                for (name, choice) in options {
                    out.string(name);
                    out.short(1);
                    out.string(choice);
                }
                return Opcode::Supported;
            }
            Self::Authenticate => {
                out.string("org.apache.cassandra.auth.PasswordAuthenticator");
                return Opcode::Authenticate;
            }
            Self::AuthSuccess => {
                put_sized(None, out);
                return Opcode::AuthSuccess;
            }
            Self::Event(change) => {
                out.string("SCHEMA_CHANGE");
                put_change(change, out);
                return Opcode::Event;
            }
            Self::Void => out.int(VOID),
            Self::Keyspace(name) => {
                out.int(KEYSPACE);
                out.string(name);
            }
            Self::Prepared { id, markers, columns } => {
                out.int(PREPARED);
                out.short(id.len());
                out.extend_from_slice(id);
                out.extend_from_slice(markers);
                out.int(if columns.is_some() { HAS_ONE_TABLE } else { HAS_NO_COLUMNS });
                out.int(columns.map_or(0, |columns| columns.count));
                out.extend(columns.iter().flat_map(|columns| &columns.specs));
            }
            Self::SchemaChange(change) => {
                out.int(SCHEMA_CHANGE);
                put_change(change, out);
            }
        }
        Opcode::Result
    }
}

fn put_change(SchemaChange(fate, subject): &SchemaChange, out: &mut Vec<u8>) {
    out.string(match fate {
        Fate::Created => "CREATED",
        Fate::Updated => "UPDATED",
        Fate::Dropped => "DROPPED",
    });
    let words: &[&str] = match subject {
        Subject::Keyspace(name) => &["KEYSPACE", name],
        Subject::Type(keyspace, name) => &["TYPE", keyspace, name],
        Subject::Table(keyspace, name) => &["TABLE", keyspace, name],
    };
    words.iter().for_each(|word| out.string(word));
}

fn put_specs(table: [&str; 2], all: &[Field], put: fn(&Type, &mut Vec<u8>), out: &mut Vec<u8>) {
    table.into_iter().for_each(|name| out.string(name));
    for field in all {
        out.string(field.name());
        put(field.value_type(), out);
    }
}

/// What a client is told of a statement's markers.
pub(crate) fn markers(statement: &Checked) -> Vec<u8> {
    let (all, mut out) = (statement.markers(), Vec::new());
    out.int(if all.is_empty() { 0 } else { HAS_ONE_TABLE });
    out.int(all.len());
    let of_key = statement.partition_markers().unwrap_or_default();
    out.int(of_key.len());
    of_key.into_iter().for_each(|marker| out.short(marker));
    if !all.is_empty() {
        put_specs(statement.table(), all, |of, out| put_type(&marker_type(of), out), &mut out);
    }
    out
}

/// What a client is told of a result's columns.
#[derive(Hash)]
pub(crate) struct Columns {
    count: usize,
    specs: Vec<u8>,
    /// The places of those that have no one type.
    as_json: Vec<usize>,
}

impl Columns {
    pub fn new(table: [&str; 2], all: &[Field]) -> Self {
        let mut specs = Vec::new();
        let put =
            |of: &Type, out: &mut _| put_type(if is_dynamic(of) { &Type::Text } else { of }, out);
        put_specs(table, all, put, &mut specs);
        let as_json = (0..all.len()).filter(|&at| is_dynamic(all[at].value_type())).collect();
        Self { count: all.len(), specs, as_json }
    }

    /// Appends a page of `rows`, which have these columns. Those are sent even to a client that says
    /// it knows them: it may know those from before a change of schema, and would mislabel values.
    pub fn put_rows(
        &self,
        rows: &mut Rows,
        page_size: Option<usize>,
        out: &mut Vec<u8>,
        loan: &mut Loan,
    ) -> Parsed<Opcode> {
        let start = out.len();
        out.int(ROWS);
        let flags_at = out.len();
        out.int(HAS_ONE_TABLE);
        out.int(self.count);
        let bookmark_at = out.len();
        out.extend_from_slice(&self.specs);
        let count_at = out.len();
        out.int(0);

        let (mut count, mut paging_state) = (0, None);
        while paging_state.is_none() {
            let is_over = out.len() - start > MAX_UNPAGED_BYTES;
            if !self.put_row(rows, out)? {
                break;
            }
            count += 1;
            let bytes = out.len() - start;
            if is_over || bytes > MAX_BODY_BYTES {
                return Err(too_large(count));
            }
            if page_size.is_some_and(|most| {
                count >= most || bytes >= PAGE_BYTES || !loan.can_spare(out.len())
            }) {
                paging_state = rows.paging_state();
            }
            // A page may end in a row that passes its connection's own room by as much again.
            if !loan
                .covers(out.len().saturating_sub(paging_state.as_ref().map_or(0, |_| OWN_BYTES)))
            {
                return Err(ProtocolError::out_of_memory());
            }
        }
        out.int_at(count_at, count);
        if let Some(paging_state) = paging_state {
            out.int_at(flags_at, HAS_ONE_TABLE | HAS_MORE_PAGES);
            let len = (paging_state.len() as u32).to_be_bytes();
            out.splice(bookmark_at..bookmark_at, [&len[..], &paging_state].concat());
        }
        Ok(Opcode::Result)
    }

    #[inline]
    fn put_row(&self, rows: &mut Rows, out: &mut Vec<u8>) -> Parsed<bool> {
        if self.as_json.is_empty() {
            return Ok(rows.put_next(out)?);
        }
        let Some(mut values) = rows.next_values()? else { return Ok(false) };
        for &at in &self.as_json {
            if let Some(Some(value)) = values.get_mut(at) {
                let json = value.to_json().to_string();
                *value = Value::Text(json);
            }
        }
        values.iter().for_each(|value| put_sized(value.as_ref(), out));
        Ok(true)
    }
}

fn too_large(rows: usize) -> ProtocolError {
    ProtocolError::invalid(match rows {
        1 => format!("a row is over the limit of {} MiB", MAX_BODY_BYTES >> 20),
        _ => format!(
            "the result is over the limit of {} MiB: ask for pages, or give a LIMIT",
            MAX_UNPAGED_BYTES >> 20
        ),
    })
}
