//! What a statement gave, in a form that is the same from either side.

use widerow::cql::Rows;
use widerow::{ErrorKind, Type, Value};

use crate::client::Reply;

#[derive(Debug, Clone)]
pub enum Answer {
    Done,
    /// Each column's name and type, and each row's values.
    Rows(Vec<String>, Vec<String>),
    /// Its class, and its message, which may differ.
    Error(&'static str, String),
}

impl PartialEq for Answer {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Done, Self::Done) => true,
            (Self::Rows(columns, rows), Self::Rows(others, other_rows)) => {
                (columns, rows) == (others, other_rows)
            }
            (Self::Error(class, _), Self::Error(other, _)) => class == other,
            _ => false,
        }
    }
}

pub fn class_of(error: &widerow::Error) -> &'static str {
    match error.kind() {
        ErrorKind::Syntax => "syntax",
        ErrorKind::Configuration => "configuration",
        ErrorKind::AlreadyExists => "exists",
        ErrorKind::FunctionFailed => "function",
        ErrorKind::Unauthorized => "unauthorized",
        ErrorKind::InvalidInput
        | ErrorKind::NotFound
        | ErrorKind::SchemaMismatch
        | ErrorKind::TooLarge => "invalid",
        _ => "server",
    }
}

/// A user type has the bytes of a tuple.
fn without_names(of: &Type) -> Type {
    match of {
        Type::List(item) => Type::List(without_names(item).into()),
        Type::Set(item) => Type::Set(without_names(item).into()),
        Type::Map(key, value) => Type::Map(without_names(key).into(), without_names(value).into()),
        Type::Tuple(parts) => Type::Tuple(parts.iter().map(without_names).collect()),
        Type::User(user) => {
            Type::Tuple(user.fields.iter().map(|field| without_names(field.value_type())).collect())
        }
        other => other.clone(),
    }
}

impl Answer {
    pub fn of_reply(reply: Reply) -> Self {
        let class_of = |code| match code {
            0x1400 => "function",
            0x2000 => "syntax",
            0x2100 => "unauthorized",
            0x2200 => "invalid",
            0x2300 => "configuration",
            0x2400 => "exists",
            0x1300 => "unready",
            _ => "server",
        };
        match reply {
            Reply::Rows(rows) => Self::of_bytes(&rows.columns, rows.cells),
            Reply::Error(code, message) => Self::Error(class_of(code), message),
            _ => Self::Done,
        }
    }

    fn of_bytes(columns: &[(String, Type)], rows: Vec<Vec<Option<Vec<u8>>>>) -> Self {
        let spell = |((_, of), bytes): (&(String, Type), Option<Vec<u8>>)| match bytes {
            None => "null".to_owned(),
            Some(bytes) => Value::from_bytes(of, &bytes)
                .map_or_else(|_| format!("{bytes:?}"), |value| value.to_literal().to_string()),
        };
        let line = |row: Vec<_>| columns.iter().zip(row).map(spell).collect::<Vec<_>>().join(", ");
        let columns_spelled = columns.iter().map(|(name, of)| format!("{name} {of}"));
        Self::Rows(columns_spelled.collect(), rows.into_iter().map(line).collect())
    }

    pub fn of(outcome: widerow::Result<Rows>) -> Self {
        let read = |rows: Rows| {
            let columns = rows.columns().unwrap().iter();
            let columns: Vec<_> = columns
                .map(|one| (one.name().to_owned(), without_names(one.value_type())))
                .collect();
            let bytes = rows
                .map(|row| Ok(row?.iter().map(|(_, value)| value.map(Value::to_bytes)).collect()));
            let rows = bytes.collect::<widerow::Result<_>>()?;
            Ok(if columns.is_empty() { Self::Done } else { Self::of_bytes(&columns, rows) })
        };
        outcome.and_then(read).unwrap_or_else(|error: widerow::Error| {
            Self::Error(class_of(&error), error.to_string())
        })
    }
}
