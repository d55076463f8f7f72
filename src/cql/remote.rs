//! What a server needs of CQL, beyond what a program does: all that a driver is told of a statement,
//! batches put together by the client, and results in pages.

use std::sync::Arc;

pub(crate) use super::call::{Call, Host, SystemRow};
use super::catalog::{self, Table};
pub(crate) use super::describe::outline::{Fate, Outline, SchemaChange, Subject};
use super::expr::{self, Expr};
use super::plan::{Plan, Work};
use super::restrictions::{Restrictions, Shape, Test};
use super::rows::{Values, put_values};
use super::syntax::Parser;
pub(crate) use super::syntax::ast::BatchKind;
use super::syntax::ast::Command;
use super::write::Writes;
use super::{Param, Rows, Statement};
use crate::db::Db;
use crate::error::{Error, ErrorKind, Result};
use crate::value::{Field, Type, Value};

pub(crate) const FIRST_KEYSPACE: &str = catalog::MAIN;

/// A statement, checked against the schema of one instant.
pub(crate) struct Checked {
    statement: Arc<Statement>,
    plan: Plan,
}

/// What running a statement is like.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nature {
    Write,
    /// A query whose work is in proportion to the rows that it gives.
    BriefRead,
    /// `USE`.
    Move,
    /// What may take any time: a scan, a filter, an aggregate or a change of schema.
    Lengthy,
}

impl Checked {
    pub fn new(db: &Db, keyspace: &Arc<str>, text: &str) -> Result<Self> {
        let statement = Arc::new(Parser::new(text).sole_statement()?);
        Ok(Self { plan: Plan::new(db, keyspace, &statement)?, statement })
    }

    #[inline]
    pub fn is_current(&self, db: &Db) -> bool {
        self.plan.is_current(db)
    }

    /// The same statement, checked against the schema of now.
    pub fn again(&self, db: &Db) -> Result<Self> {
        let plan = Plan::new(db, &self.plan.catalog.current, &self.statement)?;
        Ok(Self { statement: self.statement.clone(), plan })
    }

    #[inline]
    pub fn nature(&self) -> Nature {
        match (&self.plan.work, &self.statement.command) {
            (Work::Writes(_), _) => Nature::Write,
            (Work::Query(query), _) if query.is_brief() => Nature::BriefRead,
            (_, Command::Use(_)) => Nature::Move,
            _ => Nature::Lengthy,
        }
    }

    /// Whether it is a write with `IF`.
    #[inline]
    pub fn is_conditional(&self) -> bool {
        matches!(&self.plan.work, Work::Writes(writes) if writes.is_conditional())
    }

    /// Whether it may be a part of a batch.
    pub fn is_single_write(&self) -> bool {
        matches!(self.statement.command, Command::Write(_))
    }

    /// The columns of its first table, each of which its plan may hold.
    pub fn table_width(&self) -> usize {
        self.target().map_or(0, |(table, _)| table.schema.columns().len())
    }

    #[inline]
    pub fn markers(&self) -> &[Field] {
        &self.plan.markers
    }

    /// Those of a `SELECT`, as [`Rows::fixed_columns`] has them.
    pub fn columns(&self) -> Option<Vec<Field>> {
        let Work::Query(query) = &self.plan.work else { return None };
        Some(fixed_columns(&query.columns, query.spreads()))
    }

    fn target(&self) -> Option<(&Table, Option<&Restrictions>)> {
        match &self.plan.work {
            Work::Query(query) => Some((&query.table, Some(&query.restrictions))),
            Work::Writes(writes) => writes.target(),
            Work::Other => None,
        }
    }

    /// The keyspace and the name of its first table.
    pub fn table(&self) -> [&str; 2] {
        self.target().map_or(["", ""], |(table, _)| [&table.keyspace, &table.name])
    }

    /// The keyspace that its meaning depends on, beside its text.
    pub fn keyspace(&self) -> &str {
        let names = match &self.statement.command {
            Command::Select(select) => vec![&select.table],
            Command::Write(write) => vec![&write.table],
            Command::Batch(batch) => batch.writes.iter().map(|write| &write.table).collect(),
            _ => return &self.plan.catalog.current,
        };
        if names.iter().all(|name| name.keyspace.is_some()) {
            ""
        } else {
            &self.plan.catalog.current
        }
    }

    /// The marker of each column of the partition key, if each has one. Drivers route by them.
    pub fn partition_markers(&self) -> Option<Vec<usize>> {
        let (table, keys) = self.target()?;
        let markers = keys?.partition.iter().map(|one| match (&one.test, one.shape) {
            (Test::Equal(Expr::Param(marker)), Shape::Column) => Some(*marker),
            _ => None,
        });
        markers.collect::<Option<Vec<_>>>().filter(|all| all.len() == table.partition_key().count())
    }

    /// The keyspace that a `USE` moves to.
    pub fn destination(&self) -> Result<Arc<str>> {
        match &self.statement.command {
            Command::Use(name) => self.plan.catalog.destination(name),
            _ => Ok(self.plan.catalog.current.clone()),
        }
    }

    /// What it does to the schema, if it does anything.
    pub fn schema_change(&self) -> Option<SchemaChange> {
        let Command::Define(define) = &self.statement.command else { return None };
        SchemaChange::of(define, &self.plan.catalog)
    }

    #[inline]
    pub fn run(&self, call: Call<'_>, params: Vec<Param>) -> Result<Rows> {
        self.plan.run(call, &self.statement, params)
    }
}

/// Commits [single writes](Checked::is_single_write) as one. The values of each fit its markers already.
pub(crate) fn run_batch<'a>(
    call: Call<'_>,
    kind: BatchKind,
    parts: impl Iterator<Item = (&'a Checked, &'a [Param])>,
) -> Result<Rows> {
    let parts = parts.map(|(one, params)| match &one.plan.work {
        Work::Writes(writes) => Ok((&**writes, params)),
        _ => Err(Error::new(ErrorKind::Internal, "a part of a batch is no write")),
    });
    Writes::run_as_batch(call, kind, &parts.collect::<Result<Vec<_>>>()?)
}

/// The present, as a `timeuuid` or a `timestamp`.
pub(crate) fn present(db: &Db, of: &Type) -> Result<Value> {
    expr::present(&db.registry, of)
}

fn fixed_columns(columns: &[Field], spreads: bool) -> Vec<Field> {
    columns.iter().cloned().chain(spreads.then(|| Field::new("[cells]", Type::Any))).collect()
}

impl Rows {
    /// Whether the statement gives rows at all, even if there are none.
    #[inline]
    pub(crate) fn has_columns(&self) -> bool {
        self.columns.is_some()
    }

    /// The columns of [`next_values`](Self::next_values). Those that differ from row to row are in one.
    pub(crate) fn fixed_columns(&self) -> Vec<Field> {
        fixed_columns(self.columns.as_deref().unwrap_or_default(), self.has_own_columns)
    }

    #[inline]
    pub(crate) fn next_values(&mut self) -> Result<Option<Values>> {
        match (self.ready.take(), &mut self.unread) {
            (None, Some(source)) => source.next().map_err(self.at.with_position()),
            (ready, _) => Ok(ready),
        }
    }

    /// Appends those values as they go on the wire, and returns whether there was a row.
    #[inline]
    pub(crate) fn put_next(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        match &mut self.unread {
            Some(source) => source.put_next(out).map_err(self.at.with_position()),
            None => Ok(put_values(self.ready.take(), out)),
        }
    }

    /// For [`Call::paging_state`]. Without one, the rest of the rows must be read now.
    pub(crate) fn paging_state(&self) -> Option<Vec<u8>> {
        self.unread.as_ref()?.paging_state()
    }
}
