//! Which field of a record feeds which column of the table.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use widerow::{Schema, Type, Value, quote_name};

use super::key::Key;
use super::notation::{Notation, is_number};
use super::records::Record;
use crate::names;

pub struct Mapping {
    /// The key's columns in its order, then the others in the file's.
    pub columns: Vec<Column>,
    pub key: Key,
    pub notation: Notation,
    null: Option<String>,
    has_statics: bool,
}

pub struct Column {
    pub name: String,
    /// What the table says. Without it, the type is inferred.
    pub declared: Option<Type>,
    is_static: bool,
    field: usize,
}

impl Mapping {
    /// Matches the header with the key and, if the table exists, with its schema.
    pub fn new(
        header: &Record,
        key: Key,
        schema: Option<&Schema>,
        null: Option<&str>,
        notation: Notation,
    ) -> Result<Self> {
        let line = header.line;
        let mut others: Vec<_> = (header.fields().enumerate())
            .filter(|(_, heading)| !heading.is_empty())
            .map(|(field, heading)| Column::new(field, heading, schema))
            .collect();
        let mut columns = Vec::new();
        for name in key.names() {
            let Some(found) = others.iter().position(|column| column.name == name) else {
                bail!(
                    "the key's column {} is not in the header, line {line}, which has {}",
                    quote_name(name),
                    excerpt(header)
                );
            };
            columns.push(others.remove(found));
        }
        columns.extend(others);

        let mut fields = HashMap::new();
        for Column { name, declared, field, .. } in &columns {
            if let Some(earlier) = fields.insert(name, field) {
                let (first, second, name) = (earlier + 1, field + 1, quote_name(name));
                bail!(
                    "line {line}: fields {first} and {second} both name column {name}; rename one"
                );
            }
            if let Some(schema) = schema.filter(|schema| declared.is_none() && !schema.is_dynamic())
            {
                bail!(
                    "line {line}: the table has no column {}, only {}; rename or remove it",
                    quote_name(name),
                    names::list(columns_of(schema).map(widerow::Column::name))
                );
            }
        }
        let has_statics = columns.iter().any(|column| column.is_static);
        Ok(Self { columns, key, notation, has_statics, null: null.map(str::to_owned) })
    }

    /// A column's field, unless the cell is absent.
    pub fn text<'a>(&self, column: &Column, record: &'a Record) -> Option<&'a str> {
        let text = record.field(column.field);
        let is_there = !text.is_empty() || column.is_marked_text(record);
        (is_there && Some(text) != self.null.as_deref()).then_some(text)
    }

    /// Whether a record has static columns and no row: how a partition without rows is exported.
    pub fn is_static_only(&self, record: &Record) -> bool {
        let given = self.columns[self.key.partition_columns..].iter();
        let mut given = given.filter(|column| self.text(column, record).is_some()).peekable();
        self.has_statics && given.peek().is_some() && given.all(|column| column.is_static)
    }

    pub fn parse(&self, column: &Column, of: &Type, text: &str, record: &Record) -> Result<Value> {
        self.read(column, of, text, record).map(|(_, value)| value)
    }

    /// A column's field as CQL would spell it, and its value. Padding inside quotes counts only in text.
    #[inline]
    pub fn read<'a>(
        &self,
        column: &Column,
        of: &Type,
        text: &'a str,
        record: &Record,
    ) -> Result<(Cow<'a, str>, Value)> {
        let plain = match of {
            Type::Text | Type::Ascii => text.into(),
            _ if !column.has_notation() => text.trim().into(),
            _ => self.notation.plain(text.trim()).with_context(|| {
                format!("{}: {text:?} is not a number with a decimal comma", column.place(record))
            })?,
        };
        let value = Value::parse(of, &plain).with_context(|| column.place(record))?;
        Ok((plain, value))
    }

    /// As [`Self::text`], for a column of the key, which cannot be absent.
    pub fn key_text<'a>(&self, column: &Column, record: &'a Record) -> Result<&'a str> {
        self.text(column, record).with_context(|| {
            let found = match record.field(column.field) {
                "" => "is empty".to_owned(),
                null => format!("is {null:?}, the --null word"),
            };
            let place = column.place(record);
            format!("{place}: a key needs a value, and this {found}; fill it in or remove the line")
        })
    }
}

impl Column {
    fn new(field: usize, heading: &str, schema: Option<&Schema>) -> Self {
        let folded = names::of_column(heading);
        let known = schema.and_then(|schema| {
            let alike =
                || columns_of(schema).find(|known| names::of_column(known.name()) == folded);
            schema.column(heading).or_else(|| schema.column(&folded)).or_else(alike)
        });
        let name = known.map_or(folded, |known| known.name().to_owned());
        let declared = known.map(|known| known.value_type().clone());
        Self { name, declared, is_static: known.is_some_and(widerow::Column::is_static), field }
    }

    /// Whether the table takes its fields as they are.
    pub fn is_declared_text(&self) -> bool {
        matches!(self.declared, Some(Type::Text))
    }

    /// Whether it may hold numbers or dates, which locales spell in their own ways.
    pub fn has_notation(&self) -> bool {
        let declared = self.declared.as_ref();
        declared.is_none_or(|of| is_number(of) || matches!(of, Type::Date | Type::Timestamp))
    }

    /// Whether the file marks this field as text, and the table does not say otherwise.
    pub fn is_marked_text(&self, record: &Record) -> bool {
        matches!(self.declared, None | Some(Type::Text | Type::Ascii)) && record.is_text(self.field)
    }

    fn place(&self, record: &Record) -> String {
        format!("line {}, column {}", record.line, quote_name(&self.name))
    }
}

fn columns_of(schema: &Schema) -> impl Iterator<Item = &widerow::Column> {
    schema.partition_key().iter().chain(schema.clustering_key()).chain(schema.columns())
}

fn excerpt(header: &Record) -> String {
    let all = header.fields().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ");
    let shown = &all[..all.floor_char_boundary(300)];
    format!("{shown}{}", if shown.len() < all.len() { "..." } else { "" })
}
