//! How a schema has changed, in the terms in which drivers are told.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use super::statements::{self, Describer};
use crate::cql::catalog::{Catalog, MAIN};
use crate::cql::syntax::ast::{Change, Define, Object};
use crate::db::Db;
use crate::error::Result;
use crate::table::Published;

/// In the order in which they are created. A view is a table, and an index is a part of its table.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Keyspace(String),
    Type(String, String),
    Table(String, String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Created,
    Updated,
    Dropped,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct SchemaChange(pub Fate, pub Subject);

impl SchemaChange {
    /// What a statement will do, if it does anything. `None` for the drop of an index that is not there.
    pub(in crate::cql) fn of(statement: &Define, catalog: &Catalog) -> Option<Self> {
        let Define { object, name, change, .. } = statement;
        let (keyspace, name) = (catalog.keyspace_of(name).to_owned(), name.name.text.clone());
        let fate = match change {
            _ if *object == Object::Index => Fate::Updated,
            Change::CreateKeyspace(_)
            | Change::CreateTable(..)
            | Change::CreateType(_)
            | Change::CreateView(..) => Fate::Created,
            Change::Drop => Fate::Dropped,
            _ => Fate::Updated,
        };
        let subject = match (object, change) {
            (Object::Keyspace, _) => Subject::Keyspace(name),
            (Object::Type, _) => Subject::Type(keyspace, name),
            (Object::Index, Change::Drop) => {
                let base = catalog.base_of(&catalog.find(Object::Index, &keyspace, &name)?)?;
                Subject::Table(keyspace, base.name)
            }
            _ => Subject::Table(keyspace, name),
        };
        Some(Self(fate, subject))
    }
}

/// The statements that would create each thing, as of one instant.
#[derive(Default)]
pub(crate) struct Outline {
    /// Weak, or it would keep dropped tables in memory.
    of: Weak<Published>,
    statements: BTreeMap<Subject, String>,
}

impl Outline {
    /// Catches up with `db`, and tells what has changed.
    pub fn update(&mut self, db: &Db) -> Result<Vec<SchemaChange>> {
        let catalog = crate::cql::define::catalog_of(&db.registry, MAIN.into());
        let of = Arc::downgrade(&catalog.published);
        if of.ptr_eq(&self.of) {
            return Ok(Vec::new());
        }
        let statements = Describer { registry: &db.registry, catalog: &catalog }.outline()?;
        let (old, new) = (std::mem::replace(self, Self { of, statements }), &self.statements);
        let dropped = old.statements.keys().rev().filter(|subject| !new.contains_key(subject));
        let others = new.iter().filter_map(|(subject, now)| match old.statements.get(subject) {
            None => Some((Fate::Created, subject)),
            Some(before) => (before != now).then_some((Fate::Updated, subject)),
        });
        let all = dropped.map(|subject| (Fate::Dropped, subject)).chain(others);
        Ok(all.map(|(fate, subject)| SchemaChange(fate, subject.clone())).collect())
    }
}

impl Describer<'_> {
    fn outline(self) -> Result<BTreeMap<Subject, String>> {
        let mut all = BTreeMap::new();
        for (name, keyspace) in self.catalog.keyspaces()? {
            for user in statements::user_types(&keyspace) {
                all.insert(Subject::Type(user.keyspace, user.name), user.statement);
            }
            let statement = statements::keyspace(&name, &keyspace).statement;
            all.insert(Subject::Keyspace(name), statement);
        }
        for table in self.catalog.all() {
            let mut statement = self.one(&table)?.statement;
            // The statement of a view may say `*`, which stays as it is when the view gains a column.
            statement.extend(table.columns().iter().map(|column| format!(" {column}")));
            let owner = if table.object() == Object::Index { self.base_of(&table)? } else { table };
            *all.entry(Subject::Table(owner.keyspace, owner.name)).or_default() += &statement;
        }
        Ok(all)
    }
}
