//! How a schema has changed, in the terms in which drivers are told.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use super::statements::{self, Describer};
use crate::cql::catalog::{Catalog, MAIN};
use crate::cql::syntax::ast::Object;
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
        let published = db.registry.published.load_full();
        let of = Arc::downgrade(&published);
        if of.ptr_eq(&self.of) {
            return Ok(Vec::new());
        }
        let catalog = Catalog { published, current: MAIN.into() };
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
            let statement = self.one(&table)?.statement;
            let owner = if table.object() == Object::Index { self.base_of(&table)? } else { table };
            *all.entry(Subject::Table(owner.keyspace, owner.name)).or_default() += &statement;
        }
        Ok(all)
    }
}
