//! Finds what a column's name means in a table.

use crate::cql::quote_name;
use crate::cql::syntax::ast::Name;
use crate::{Column, ErrorKind, Result, Schema, Type};

/// Keeps the message about a missing column readable in a wide table.
const MAX_COLUMNS_LISTED: usize = 20;

/// A column of the primary key, by its place there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum KeyColumn {
    Partition(usize),
    Clustering(usize),
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Role {
    Key(KeyColumn, Type),
    /// A cell of a dynamic table has no type: each value brings its own.
    Cell(Option<Type>),
}

pub(super) fn role(schema: &Schema, name: &Name) -> Result<Role> {
    if let Some((key, column)) = key_columns(schema).find(|(_, key)| key.name() == name.text) {
        return Ok(Role::Key(key, column.value_type()));
    }
    let of = schema.column(&name.text).map(Column::value_type);
    if of.is_some() || schema.is_dynamic() {
        return Ok(Role::Cell(of));
    }
    let mut all = key_columns(schema).map(|(_, column)| column).chain(schema.columns());
    let listed = list(all.by_ref().take(MAX_COLUMNS_LISTED));
    let more = if all.next().is_some() { ", ..." } else { "" };
    let message = format_args!("there is no column {name}; the columns are {listed}{more}");
    Err(name.at.error(ErrorKind::SchemaMismatch, message))
}

/// The partition key and then the clustering key.
pub(super) fn key_columns(schema: &Schema) -> impl Iterator<Item = (KeyColumn, &Column)> {
    let partition = (0..).map(KeyColumn::Partition).zip(schema.partition_key());
    partition.chain((0..).map(KeyColumn::Clustering).zip(schema.clustering_key()))
}

pub(super) fn holds_counters(schema: &Schema) -> bool {
    let columns = schema.columns();
    !columns.is_empty() && columns.iter().all(|column| column.value_type() == Type::Counter)
}

/// The names, for a message.
pub(super) fn list<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    columns.into_iter().map(|column| quote_name(column.name())).collect::<Vec<_>>().join(", ")
}
