//! Picks the selected columns out of a stored row.

use std::sync::Arc;

use super::columns::{self, KeyColumn, Role};
use super::walk::Found;
use crate::cql::ResultRow;
use crate::cql::syntax::ast::{Selected, Selector};
use crate::{Result, Row, Schema, Value};

pub(super) struct Projection {
    names: Arc<[String]>,
    sources: Vec<Source>,
    /// `*` of a dynamic table: each row goes on with whatever cells it has.
    open_ended: bool,
}

#[derive(PartialEq)]
enum Source {
    Key(KeyColumn),
    Cell(String),
    /// Filled in once all rows are seen.
    Count,
}

impl Projection {
    /// `*`: the primary key, then the other columns by name.
    pub fn all(schema: &Schema) -> Self {
        let mut cells: Vec<_> = schema.columns().iter().map(|column| column.name()).collect();
        cells.sort_unstable();
        let keys =
            columns::key_columns(schema).map(|(key, column)| (column.name(), Source::Key(key)));
        let cells = cells.into_iter().map(|name| (name, Source::Cell(name.to_owned())));
        let (names, sources): (Vec<_>, _) =
            keys.chain(cells).map(|(name, source)| (name.to_owned(), source)).unzip();
        Self { names: names.into(), sources, open_ended: schema.is_dynamic() }
    }

    pub fn of(schema: &Schema, selection: &[Selected]) -> Result<Self> {
        let (mut names, mut sources) = (Vec::new(), Vec::new());
        for Selected { selector, alias } in selection {
            let (name, source) = match selector {
                Selector::CountRows => ("count", Source::Count),
                Selector::Column(name) => match columns::role(schema, name)? {
                    Role::Key(key, _) => (&*name.text, Source::Key(key)),
                    Role::Cell(_) => (&*name.text, Source::Cell(name.text.clone())),
                },
            };
            names.push(alias.as_ref().map_or(name, |alias| &alias.text).to_owned());
            sources.push(source);
        }
        Ok(Self { names: names.into(), sources, open_ended: false })
    }

    /// The names of the result's columns, if every row has the same.
    pub fn columns(&self) -> Option<Arc<[String]>> {
        (!self.open_ended).then(|| self.names.clone())
    }

    pub fn counts_rows(&self) -> bool {
        self.sources.contains(&Source::Count)
    }

    pub fn read(&self, found: &mut Found) -> Result<ResultRow> {
        let mut values = Vec::with_capacity(self.sources.len());
        for source in &self.sources {
            values.push(match source {
                Source::Key(key) => Some(found.key(*key)?.clone()),
                Source::Cell(name) => found.row.get(name)?.map(Value::from),
                Source::Count => None,
            });
        }
        if !self.open_ended {
            return Ok(ResultRow { names: self.names.clone(), values });
        }
        let row: Row = found.row.decode()?;
        let mut cells: Vec<_> = row.iter().collect();
        cells.sort_unstable_by_key(|&(name, _)| name);
        values.extend(cells.iter().map(|&(_, value)| Some(value.clone())));
        let cell_names = cells.iter().map(|&(name, _)| name.to_owned());
        Ok(ResultRow { names: self.names.iter().cloned().chain(cell_names).collect(), values })
    }

    /// The one row of an aggregate. As in Cassandra, plain columns show the first row's values.
    pub fn summary(&self, first: Option<ResultRow>, count: i64) -> ResultRow {
        let mut values = first.map_or_else(|| vec![None; self.sources.len()], |row| row.values);
        for (value, source) in values.iter_mut().zip(&self.sources) {
            if *source == Source::Count {
                *value = Some(Value::BigInt(count));
            }
        }
        ResultRow { names: self.names.clone(), values }
    }
}
