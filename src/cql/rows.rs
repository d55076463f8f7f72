//! The result of a statement.

use std::fmt;
use std::iter::{self, FusedIterator};
use std::sync::Arc;

use crate::error::Result;
use crate::value::{Value, ValueRef};

/// The rows that a statement gives, read as they are asked for.
///
/// They show the table as it was when the statement ran. An error is the last item.
pub struct Rows {
    columns: Option<Arc<[String]>>,
    /// Dropped at the end, to let go of the files that it reads.
    unread: Option<Box<dyn Iterator<Item = Result<ResultRow>> + Send>>,
}

impl Rows {
    pub(super) fn new(
        columns: Option<Arc<[String]>>,
        rows: impl Iterator<Item = Result<ResultRow>> + Send + 'static,
    ) -> Self {
        Self { columns, unread: Some(Box::new(rows)) }
    }

    /// The result of a statement that is not a query.
    pub(super) fn none() -> Self {
        Self::new(Some(Arc::default()), iter::empty())
    }

    /// The names of the columns, which are none for a statement that is not a query.
    ///
    /// `None` where they differ from row to row: in `SELECT *` from a dynamic table.
    pub fn columns(&self) -> Option<&[String]> {
        self.columns.as_deref()
    }
}

impl Iterator for Rows {
    type Item = Result<ResultRow>;

    fn next(&mut self) -> Option<Self::Item> {
        let row = self.unread.as_mut()?.next();
        if !matches!(row, Some(Ok(_))) {
            self.unread = None;
        }
        row
    }
}

impl FusedIterator for Rows {}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("columns", &self.columns).finish_non_exhaustive()
    }
}

/// One row of a result.
#[derive(Debug, Clone, PartialEq)]
pub struct ResultRow {
    pub(super) names: Arc<[String]>,
    pub(super) values: Vec<Option<Value>>,
}

impl ResultRow {
    /// Each column's name and value, in order. `None` is CQL's null.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, Option<&Value>)> {
        self.names.iter().map(String::as_str).zip(self.values.iter().map(Option::as_ref))
    }

    /// The value in the first column of that name, unless it is null or there is no such column.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.iter().find(|&(column, _)| column == name)?.1
    }

    /// The row as one JSON object, as Cassandra's `SELECT JSON` writes it.
    pub fn to_json(&self) -> String {
        let members = fmt::from_fn(|f| {
            for (index, (name, value)) in self.iter().enumerate() {
                f.write_str(if index == 0 { "" } else { ", " })?;
                // A name that case folding would change keeps its CQL quotes inside the JSON ones.
                let quoted = name.chars().any(char::is_uppercase).then(|| format!("\"{name}\""));
                let key = ValueRef::Text(quoted.as_deref().unwrap_or(name)).json();
                match value {
                    Some(value) => write!(f, "{key}: {}", value.as_ref().json())?,
                    None => write!(f, "{key}: null")?,
                }
            }
            Ok(())
        });
        format!("{{{members}}}")
    }
}
