//! A statement that has been checked against the schema, and how each kind is run.

use std::sync::Arc;

use super::call::Call;
use super::catalog::Catalog;
use super::expr::Scope;
use super::params::{self, Param};
use super::read::Query;
use super::rows::Rows;
use super::syntax::ast::Command;
use super::write::Writes;
use super::{Statement, define, describe};
use crate::db::Db;
use crate::error::Result;
use crate::value::Field;

pub(super) struct Plan {
    /// The schema that it holds for.
    pub catalog: Catalog,
    pub markers: Vec<Field>,
    pub written_keys: Vec<usize>,
    pub work: Work,
}

pub(super) enum Work {
    Query(Arc<Query>),
    Writes(Box<Writes>),
    /// Whatever is checked as it runs.
    Other,
}

impl Plan {
    pub fn new(db: &Db, keyspace: &Arc<str>, statement: &Statement) -> Result<Self> {
        let catalog = crate::cql::define::catalog_of(&db.registry, keyspace.clone());
        let mut scope = Scope::new(&catalog, Some(&db.registry), statement.markers);
        let work = match &statement.command {
            Command::Select(select) => Work::Query(Query::plan(&mut scope, select)?.into()),
            Command::Write(write) => Work::Writes(Writes::of_one(&mut scope, write)?.into()),
            Command::Batch(batch) => {
                Work::Writes(Writes::of_batch(&mut scope, batch, statement.at)?.into())
            }
            _ => {
                let Statement { markers, at, .. } = *statement;
                at.require(markers == 0, "this statement takes no bind markers")?;
                Work::Other
            }
        };
        let (markers, written_keys) = scope.into_markers();
        Ok(Self { markers, written_keys, catalog, work })
    }

    /// Whether the schema is still the one that it holds for.
    #[inline]
    pub fn is_current(&self, db: &Db) -> bool {
        Arc::ptr_eq(&self.catalog.published, &db.registry.published.load())
    }

    #[inline]
    pub fn run(
        &self,
        call: Call<'_>,
        statement: &Statement,
        mut params: Vec<Param>,
    ) -> Result<Rows> {
        let (db, at) = (call.db, statement.at);
        db.registry.store.check_open().map_err(at.with_position())?;
        params::conform(&mut params, &self.markers).map_err(at.with_position())?;
        match &self.work {
            Work::Query(query) => {
                query.run(call, &self.catalog, params, at).map_err(at.with_position())
            }
            Work::Writes(writes) => writes.run(call, &params).map_err(at.with_position()),
            Work::Other => self.run_other(db, statement),
        }
    }

    fn run_other(&self, db: &Db, Statement { command, at, .. }: &Statement) -> Result<Rows> {
        match command {
            Command::Define(change) => define::run(&db.registry, &self.catalog.current, change)?,
            Command::Truncate(name) => {
                let table = self.catalog.table(name)?;
                at.require(table.view().is_none(), "a view is emptied with its table")?;
                let entry = table.own_entry().map_err(at.with_position())?;
                db.registry.truncate(entry).map_err(at.with_position())?;
            }
            Command::Describe(what) => return describe::run(&db.registry, &self.catalog, what),
            _ => return Err(at.invalid("USE needs a session to last for, and cannot be prepared")),
        }
        Ok(Rows::none())
    }
}
