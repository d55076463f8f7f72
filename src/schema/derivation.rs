//! What makes a table an index or a view of another. The order of fields and variants is the file format.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Column, Schema};
use crate::row::ColumnId;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Derivation {
    /// The table that it follows.
    pub base: String,
    pub rule: Rule,
    /// Whether it has all of the base's rows. If not, the next open fills it anew.
    pub is_built: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Rule {
    Index(Index),
    View(View),
}

/// A column, in a way that outlasts a change of its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Source {
    Partition(usize),
    Clustering(usize),
    Cell(ColumnId),
}

/// Its keys are a term, then the base row's partition and clustering bytes. Its rows are empty.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Index {
    pub source: Source,
    pub terms: Terms,
    /// As they were given to `USING` and `WITH OPTIONS`.
    pub class: Option<String>,
    pub options: BTreeMap<String, String>,
}

/// Which parts of a value an index finds it by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Terms {
    Whole,
    /// A list's or a set's items, or a map's values.
    Values,
    Keys,
    Entries,
    /// Nearest vectors are found by a scan.
    None,
}

/// Each of its rows is one cell that holds the base row's cells, with their own stamps and expiry.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct View {
    /// In the base, for each of its key columns.
    pub key: Vec<Source>,
    /// It was made by `SELECT *`, and so gains the columns that the base does.
    pub has_all_columns: bool,
    pub conditions: Vec<Condition>,
}

/// Holds if the sortable bytes of some key columns compare with one of `bounds` in an allowed way.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Condition {
    pub sources: Vec<Source>,
    pub allows: Allows,
    pub bounds: Vec<Vec<u8>>,
}

/// Whether a value may be less than, equal to and greater than a bound.
pub(crate) type Allows = [bool; 3];

pub(crate) fn lets_through([less, equal, greater]: Allows, order: Ordering) -> bool {
    match order {
        Ordering::Less => less,
        Ordering::Equal => equal,
        Ordering::Greater => greater,
    }
}

impl Schema {
    /// This view's schema, with the names, types and columns that its base has now.
    pub(crate) fn in_step_with(&self, base: &Self) -> Self {
        let mut own = self.clone();
        let Some(Derivation { rule: Rule::View(view), .. }) = &self.derivation else { return own };
        let keys = Arc::make_mut(&mut own.keys);
        for (column, &source) in
            keys.partition.iter_mut().chain(&mut keys.clustering).zip(&view.key)
        {
            if let Some(original) = base.column_at(source) {
                *column =
                    Column::of_key(&original.name, original.value_type().clone(), column.role);
            }
        }
        let is_kept = |column: &&Column| {
            (view.has_all_columns || self.knows(column.id))
                && !column.is_static()
                && !view.key.contains(&Source::Cell(column.id))
        };
        own.columns = base.columns.iter().filter(is_kept).cloned().collect();
        own.index_columns();
        own
    }
}
