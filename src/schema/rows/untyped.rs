//! A row whose columns are chosen at run time.

use std::collections::BTreeMap;

use crate::value::Value;

/// Named values, in the order of their names.
///
/// ```
/// use widerow::{Row, Value};
///
/// let row = Row::new().with("city", "Lima").with("altitude", 161);
/// assert_eq!(row.get("altitude"), Some(&Value::Int(161)));
/// ```
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Row(BTreeMap<String, Value>);

impl Row {
    /// A row without cells.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a cell.
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<Value>) {
        self.0.insert(name.into(), value.into());
    }

    /// This row, with a cell set.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.set(name, value);
        self
    }

    /// A cell's value.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    /// Takes a cell out.
    pub fn remove(&mut self, name: &str) -> Option<Value> {
        self.0.remove(name)
    }

    /// Each cell's name and value.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// How many cells it has.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether it has no cells.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<N: Into<String>, V: Into<Value>> FromIterator<(N, V)> for Row {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(cells: I) -> Self {
        Self(cells.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}
