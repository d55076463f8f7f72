//! Checks one `INSERT`, `UPDATE` or `DELETE` against its table.

use super::condition::Requirement;
use super::edit::{Edit, Operation};
use crate::cql::catalog::{Placed, Table};
use crate::cql::expr::{Env, Expr, Scope};
use crate::cql::position::Position;
use crate::cql::restrictions::{Restriction, Restrictions};
use crate::cql::syntax::ast::{Action, Name, Omitted, Term, Using, Write};
use crate::error::Result;
use crate::value::{Type, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Keeps the row there even when it has no cells.
    Insert,
    /// Changes or deletes cells.
    Update,
    /// Deletes rows, ranges of rows or partitions.
    DeleteRows,
}

/// Which rows a statement changes, and how.
pub(super) struct Edits {
    pub(super) kind: Kind,
    pub(super) keys: Restrictions,
    /// Whether `keys` leads to single rows, and not to ranges or to static rows alone.
    pub(super) names_rows: bool,
    pub(super) of_rows: Vec<Edit>,
    pub(super) of_statics: Vec<Edit>,
    /// Whether two edits are of one column. They then meet as two writes would.
    pub(super) overlap: bool,
}

pub(super) enum Body {
    Known(Edits),
    /// `INSERT JSON`, whose columns come with its value.
    Json(Expr, Omitted),
}

/// One `INSERT`, `UPDATE` or `DELETE`, with its markers still open.
pub(super) struct Change {
    pub(super) table: Table,
    pub(super) body: Body,
    pub(super) ttl: Option<Expr>,
    pub(super) timestamp: Option<Expr>,
    pub(super) requirement: Option<Requirement>,
    pub(super) at: Position,
}

pub(super) fn timestamp_of(scope: &mut Scope<'_>, using: &Using) -> Result<Option<Expr>> {
    let term = using.timestamp.as_ref();
    term.map(|term| scope.assign(term, &Type::BigInt, "[timestamp]")).transpose()
}

impl Change {
    pub(super) fn plan(scope: &mut Scope<'_>, write: &Write) -> Result<Self> {
        let (table, at) = (scope.catalog.table(&write.table)?, write.at);
        table.own_entry().map_err(at.with_position())?;
        at.require(table.view().is_none(), "a view changes with its table: write to that")?;
        scope.table = Some(table.clone());
        let ttl = write.using.ttl.as_ref();
        let ttl = ttl.map(|term| scope.assign(term, &Type::Int, "[ttl]")).transpose()?;
        let timestamp = timestamp_of(scope, &write.using)?;
        let condition = write.condition.as_ref();
        let requirement = condition.map(|all| Requirement::plan(scope, &table, all)).transpose()?;
        at.require(
            timestamp.is_none() || requirement.is_none(),
            "a write with IF takes its own TIMESTAMP",
        )?;
        if table.holds_counters() {
            let is_insert = matches!(write.action, Action::Insert(..) | Action::InsertJson(..));
            at.require(!is_insert, "a table of counters takes UPDATE, not INSERT")?;
            at.require(
                ttl.is_none() && timestamp.is_none() && requirement.is_none(),
                "a table of counters takes no TTL, TIMESTAMP or IF",
            )?;
        }
        scope.writes_rows = !matches!(write.action, Action::Delete(_));
        let body = match &write.action {
            Action::Insert(names, terms) => {
                Body::Known(Edits::of_values(scope, &table, names, terms, at)?)
            }
            Action::InsertJson(json, omitted) => {
                Body::Json(scope.assign(json, &Type::Text, "[json]")?, *omitted)
            }
            Action::Update(all) => {
                let edits = all.iter().map(|(part, to)| Edit::plan(scope, &table, part, Some(to)));
                let edits = edits.collect::<Result<_>>()?;
                Body::Known(Edits::of_where(scope, &table, write, edits, requirement.as_ref())?)
            }
            Action::Delete(parts) => {
                let edits = parts.iter().map(|part| Edit::plan(scope, &table, part, None));
                let edits = edits.collect::<Result<_>>()?;
                Body::Known(Edits::of_where(scope, &table, write, edits, requirement.as_ref())?)
            }
        };
        scope.writes_rows = false;
        Ok(Self { table, body, ttl, timestamp, requirement, at })
    }

    pub(super) fn lists_rows(&self) -> bool {
        let Body::Known(Edits { keys, .. }) = &self.body else { return false };
        keys.clustering.iter().any(Restriction::is_list)
    }

    pub(super) fn touches_rows(&self) -> bool {
        self.table.schema.clustering_key().is_empty()
            || !matches!(&self.body, Body::Known(edits) if edits.keys.clustering.is_empty())
    }

    pub(super) fn touches_statics(&self) -> bool {
        !matches!(&self.body, Body::Known(edits) if edits.of_statics.is_empty())
    }

    pub(super) fn reads_first(&self) -> bool {
        let edits_read =
            |edits: &Edits| edits.of_rows.iter().chain(&edits.of_statics).any(Edit::reads_first);
        self.requirement.is_some() || matches!(&self.body, Body::Known(edits) if edits_read(edits))
    }
}

impl Edits {
    fn new(kind: Kind, table: &Table, keys: Restrictions, edits: Vec<Edit>) -> Result<Self> {
        let mut sorted: Vec<&Edit> = edits.iter().collect();
        sorted.sort_by_key(|edit| &edit.column.column.name);
        let mut overlap = false;
        for pair in sorted.windows(2).filter(|pair| pair[0].column == pair[1].column) {
            let is_set = pair.iter().any(|edit| matches!(edit.operation, Operation::Set(_)));
            pair[1].at.require(!is_set, format_args!("{} is set twice", pair[1].column))?;
            overlap = true;
        }
        let names_rows = keys.first_open(table.clustering_key()).is_none();
        let (of_statics, of_rows) = edits.into_iter().partition(|edit| edit.column.is_shared());
        Ok(Self { kind, keys, names_rows, of_rows, of_statics, overlap })
    }

    fn of_values(
        scope: &mut Scope<'_>,
        table: &Table,
        names: &[Name],
        terms: &[Term],
        at: Position,
    ) -> Result<Self> {
        at.require(
            names.len() == terms.len(),
            format_args!("there are {} columns and {} values", names.len(), terms.len()),
        )?;
        let values = names.iter().zip(terms).map(|(name, term)| {
            let column = table.column(name)?;
            let value = scope.assign(term, column.value_type(), &name.text)?;
            Ok((column, value, name.at))
        });
        Self::of_insert(table, values.collect::<Result<_>>()?, at)
    }

    pub(super) fn of_json(
        table: &Table,
        json: &Expr,
        omitted: Omitted,
        env: Env<'_>,
        at: Position,
    ) -> Result<Self> {
        let Some(Value::Text(json)) = json.owned(env)? else {
            return Err(at.invalid("INSERT JSON takes an object, not null"));
        };
        let mut values = Vec::new();
        for (text, member) in Value::json_members(&json)? {
            let column = table.column(&Name { text, at })?;
            let value = Value::from_json(column.value_type(), member)
                .map_err(|error| at.invalid(format!("{column}: {error}")))?;
            values.push((column, Expr::Constant(value), at));
        }
        let mut others = table.columns();
        others.retain(|column| column.is_key() || omitted == Omitted::Null);
        others.retain(|column| values.iter().all(|(given, ..)| given != column));
        values.extend(others.into_iter().map(|column| (column, Expr::Constant(None), at)));
        Self::of_insert(table, values, at)
    }

    fn of_insert(
        table: &Table,
        values: Vec<(Placed, Expr, Position)>,
        at: Position,
    ) -> Result<Self> {
        let (keys, cells): (Vec<_>, Vec<_>) =
            values.into_iter().partition(|(column, ..)| column.is_key());
        let keys = Restrictions::of_key(keys)?;
        let set = |(column, value, at)| Edit { column, operation: Operation::Set(value), at };
        let edits = Self::new(Kind::Insert, table, keys, cells.into_iter().map(set).collect())?;
        let is_static = edits.keys.clustering.is_empty() && edits.is_static();
        match edits.keys.first_open(table.primary_key()) {
            Some(open) if open.is_shared() || !is_static => {
                Err(at.invalid(format!("INSERT needs a value for {open}, of the primary key")))
            }
            _ => Ok(edits),
        }
    }

    fn of_where(
        scope: &mut Scope<'_>,
        table: &Table,
        write: &Write,
        edits: Vec<Edit>,
        requirement: Option<&Requirement>,
    ) -> Result<Self> {
        let (at, kind) = (write.at, if edits.is_empty() { Kind::DeleteRows } else { Kind::Update });
        let keys = Restrictions::of_write(scope, table, &write.relations, at)?;
        let edits = Self::new(kind, table, keys, edits)?;
        let mut all = edits.of_rows.iter().chain(&edits.of_statics);
        if let Some(edit) = all.find(|edit| matches!(edit.operation, Operation::Add(_))) {
            let refusal = format!("{} is no counter, so adding to it needs an IF", edit.column);
            edit.at.require(requirement.is_some(), refusal)?;
        }
        let tests_rows = requirement.is_some_and(Requirement::tests_rows);
        if edits.is_static() && !tests_rows {
            at.require(
                edits.keys.clustering.is_empty(),
                "a write of static columns alone cannot restrict clustering columns",
            )?;
        } else if (kind == Kind::Update || requirement.is_some())
            && let Some(open) = edits.keys.first_open(table.clustering_key())
        {
            return Err(
                at.invalid(format!("the write needs = or IN on {open}, of the primary key"))
            );
        }
        at.require(
            requirement.is_none() || !edits.keys.of_columns().any(Restriction::is_list),
            "a write with IF is of one row: use = in place of IN",
        )?;
        Ok(edits)
    }

    fn is_static(&self) -> bool {
        self.of_rows.is_empty() && !self.of_statics.is_empty()
    }
}
