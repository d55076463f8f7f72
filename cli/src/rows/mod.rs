//! A query's rows under one header, as a [`table`] or as [`csv`], even where each has its own columns.

pub mod csv;
pub mod table;

use std::collections::HashSet;

use anyhow::Result;
use widerow::Value;
use widerow::cql::{ResultRow, Rows};

/// The names of a result's columns. Where its rows differ, the query is run `again` to find them
/// all, in the order in which they appear.
pub fn columns_of(
    rows: &Rows,
    again: impl FnOnce() -> widerow::Result<Rows>,
) -> Result<Vec<String>> {
    if let Some(columns) = rows.columns() {
        return Ok(columns.iter().map(|column| column.name().to_owned()).collect());
    }
    let (mut names, mut seen) = (Vec::new(), HashSet::new());
    for row in again()? {
        for (name, _) in row?.iter() {
            if !seen.contains(name) {
                seen.insert(name.to_owned());
                names.push(name.to_owned());
            }
        }
    }
    Ok(names)
}

/// A row's value for each of the result's columns.
fn cells<'a>(row: &'a ResultRow, columns: &'a [String]) -> impl Iterator<Item = Option<&'a Value>> {
    // By position where that fits, since two columns may have one name.
    let mut in_order = row.iter();
    columns.iter().map(move |column| match in_order.next() {
        Some((name, value)) if name == column => value,
        _ => row.get(column),
    })
}
