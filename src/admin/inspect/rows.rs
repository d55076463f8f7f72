//! A stored row or range tombstone as one line: by names and values where the schema is known, else as bytes.

use std::fmt::{self, Display};

use crate::admin::tables::{keys_between, named};
use crate::admin::text::{name, prefix, value};
use crate::error::Malformed;
use crate::row::{BlobRef, Cell, Deletion, RowKey, Slot, State, StoredRow};
use crate::schema::Schema;
use crate::time::{Millis, Stamp};
use crate::value::{Timestamp, Value, ValueRef};
use crate::vfs::FileName;

#[derive(Clone, Copy)]
pub(super) struct RowFormatter<'a>(pub Option<&'a Schema>);

impl RowFormatter<'_> {
    /// `put (user = 7), stamp 1767258000000000.2: kind = "login"`.
    pub fn row(self, key: RowKey<'_>, row: &[u8]) -> String {
        let key = match self.0 {
            Some(schema) => {
                prefix(&named(schema, schema.keys.leading_values(key.bytes))).to_string()
            }
            None => bytes(key.bytes).to_string(),
        };
        self.change(&key, row).unwrap_or_else(|_| format!("malformed {key}: {}", bytes(row)))
    }

    pub fn range_tombstone(self, start: &[u8], end: &[u8], deletion: Deletion) -> String {
        format!("delete rows {}, {}", self.keys(start, end), stamped(deletion.stamp))
    }

    pub fn keys(self, start: &[u8], end: &[u8]) -> String {
        match self.0 {
            Some(schema) => keys_between(schema, start, end).to_string(),
            None => format!("from {} and before {}", bytes(start), bytes(end)),
        }
    }

    fn change(self, key: &str, row: &[u8]) -> Result<String, Malformed> {
        let (blob_ref, row) = (BlobRef::of(row), StoredRow::parse(row)?);
        let (mut stored, mut cells) = (row.cells(), Vec::new());
        while let Some(cell) = stored.next()? {
            cells.push(self.cell(&cell, row.stamp(), blob_ref)?);
        }
        let (at, cells) = (stamped(row.stamp()), cells.join(", "));
        Ok(match row.deletion() {
            None => format!("update {key}, {at}: {cells}"),
            Some(deletion) if cells.is_empty() => {
                format!("delete {key}, {}", stamped(deletion.stamp))
            }
            Some(deletion) if deletion.stamp.next() == row.stamp() => {
                format!("put {key}, {at}: {cells}")
            }
            Some(deletion) => {
                format!("delete {key}, {}; update, {at}: {cells}", stamped(deletion.stamp))
            }
        })
    }

    fn cell(
        self,
        cell: &Cell<'_>,
        row_stamp: Stamp,
        blob_ref: Option<BlobRef>,
    ) -> Result<String, Malformed> {
        let column = match (self.0.and_then(|schema| schema.name_of(cell.slot)), cell.slot) {
            (Some(column), _) => name(column).to_string(),
            (None, Slot::MARKER) => "(row marker)".to_owned(),
            (None, Slot { column, path: None }) => format!("#{}", column.0),
            (None, Slot { column, path: Some(path) }) => format!("#{}[{}]", column.0, bytes(path)),
        };
        let mut text = match cell.state {
            State::Deleted => format!("{column} deleted"),
            State::Expired => format!("{column} expired"),
            State::Written if cell.slot == Slot::MARKER => column,
            State::Written if let Some(blob_ref) = blob_ref => {
                format!("{column} in {}", FileName::SsTable(blob_ref.file))
            }
            State::Written => {
                let typed = self.0.map(|schema| schema.read_cell(cell)).transpose()?.flatten();
                let mut own = None;
                typed.map(|(_, stored)| stored.add_to(&mut own, cell)).transpose()?;
                let own = own.as_ref().map_or(ValueRef::Blob(cell.value), Value::as_ref);
                format!("{column} = {}", value(own))
            }
        };
        if cell.stamp != row_stamp {
            text += &format!(" [{}]", stamped(cell.stamp));
        }
        if cell.state != State::Deleted && cell.end != Millis::NEVER {
            text += &format!(" [until {}]", instant(cell.end));
        }
        Ok(text)
    }
}

pub(super) fn instant(time: Millis) -> impl Display {
    value(ValueRef::Timestamp(Timestamp(time.0)))
}

/// Microseconds since 1970, as CQL's `WRITETIME` gives them, and the tick.
pub(super) fn stamped(stamp: Stamp) -> impl Display {
    let (micros, tick) = stamp.parts();
    fmt::from_fn(move |f| write!(f, "stamp {micros}.{tick}"))
}

fn bytes(bytes: &[u8]) -> impl Display {
    value(ValueRef::Blob(bytes))
}
