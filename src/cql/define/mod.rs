//! `CREATE`, `ALTER` and `DROP`. Each is one change of the manifest: whole or not at all.

mod index;
mod keyspace;
pub(super) mod options;
mod storage;
mod system;
pub(super) mod table;
mod user_type;
mod view;

use std::sync::Arc;
pub(super) use system::{catalog_of, system_tables};

pub(super) use storage::{COMPACTION_PACKAGE, STRATEGIES, chance_of, filter, strategy_of};
pub(super) use table::schema_of;

use super::catalog::{Catalog, Keyspaces, MAIN, SYSTEM, Table, unchangeable};
use super::position::Position;
use super::syntax::ast::{Change, Define, Name, Object};
use crate::error::{Error, ErrorKind, Result};
use crate::schema::Schema;
use crate::table::{Registry, Tables};

/// One statement, with the schema locked for it.
struct Definer<'a> {
    registry: &'a Registry,
    tables: &'a mut Tables,
    catalog: &'a Catalog,
    statement: &'a Define,
    /// That of the statement's object.
    keyspace: &'a str,
    at: Position,
}

pub(super) fn run(registry: &Registry, current: &Arc<str>, statement: &Define) -> Result<()> {
    let tables = &mut *registry.lock_schema();
    let catalog = &catalog_of(registry, current.clone());
    let Define { object, name, change, .. } = statement;
    let keyspace = match object {
        Object::Keyspace => &name.name.text,
        _ => catalog.keyspace_of(name),
    };
    let at = name.name.at;
    if SYSTEM.contains(&keyspace) {
        return Err(at.with_position()(unchangeable(keyspace)));
    }
    let mut definer = Definer { registry, tables, catalog, statement, keyspace, at };
    let outcome = match (object, change) {
        (_, Change::CreateKeyspace(properties)) => definer.create_keyspace(properties),
        (_, Change::CreateTable(columns, layout)) => definer.create_table(columns, layout),
        (_, Change::CreateType(fields)) => definer.create_type(fields),
        (_, Change::CreateIndex(index)) => definer.create_index(index),
        (_, Change::CreateView(select, layout)) => definer.create_view(select, layout),
        _ if statement.is_lenient && !definer.exists()? => Ok(()),
        (Object::Keyspace, Change::Set(properties)) => definer.alter_keyspace(properties),
        (Object::Keyspace, _) => definer.drop_keyspace(),
        (Object::Type, Change::Drop) => definer.drop_type(),
        (Object::Type, change) => definer.alter_type(change),
        (_, Change::Drop) => {
            let doomed = definer.target()?;
            registry.drop_table(definer.tables, &doomed.own_entry()?.tree.name)
        }
        (_, change) => definer.alter_table(change),
    };
    outcome.map_err(at.with_position())
}

impl Definer<'_> {
    fn name(&self) -> &Name {
        &self.statement.name.name
    }

    /// Whether the statement's object is there.
    fn exists(&self) -> Result<bool> {
        let (keyspaces, name) = (self.catalog.keyspaces()?, &self.name().text);
        Ok(match (self.statement.object, keyspaces.get(self.keyspace)) {
            (_, None) => false,
            (Object::Keyspace, _) => true,
            (Object::Type, Some(keyspace)) => keyspace.types.contains_key(name),
            (object, _) => self.catalog.find(object, self.keyspace, name).is_some(),
        })
    }

    /// The table, view or index that the statement changes.
    fn target(&self) -> Result<Table> {
        let table = self.catalog.get(self.statement.object, &self.statement.name)?;
        let is_as_said = table.object() == self.statement.object;
        self.at.require(is_as_said, format_args!("{} is a materialized view", self.name()))?;
        Ok(table)
    }

    fn check_keyspace(&self) -> Result<()> {
        self.catalog.check_keyspace(&Name { text: self.keyspace.to_owned(), at: self.at })
    }

    /// The answer to a `CREATE` of what exists.
    fn already_there(&self, kind: ErrorKind, name: &Name) -> Result<()> {
        match self.statement.is_lenient {
            true => Ok(()),
            false => Err(name.at.error(kind, format_args!("{name} exists already"))),
        }
    }

    /// Refuses a new schema of `table` on which one of its indexes or views could not be created again,
    /// as it must be for a dump to load.
    fn check_derived(&self, table: &Table, altered: &Schema) -> Result<()> {
        let is_broken = |one: &Table| one.can_follow(&table.schema) && !one.can_follow(altered);
        match self.catalog.derived_from(table).into_iter().find(is_broken) {
            None => Ok(()),
            Some(one) => Err(self.at.invalid(format!(
                "drop the {} {} first: it cannot be keyed by a duration, or follow counters",
                one.object(),
                one.name
            ))),
        }
    }

    /// Puts a new table, index or view into the statement's keyspace.
    fn placed(&self, mut schema: Schema) -> Schema {
        schema.keyspace = (self.keyspace != MAIN).then(|| self.keyspace.to_owned());
        schema
    }

    fn tables_of_keyspace(&self) -> impl Iterator<Item = Table> {
        self.catalog.all().into_iter().filter(|table| table.keyspace == self.keyspace)
    }
}

/// The keyspaces as the manifest keeps them.
fn stored(keyspaces: &Keyspaces) -> Result<Option<Arc<[u8]>>> {
    let bytes =
        postcard::to_stdvec(keyspaces).map_err(|cause| Error::new(ErrorKind::Internal, cause))?;
    Ok(Some(bytes.into()))
}

/// Cassandra names directories after keyspaces, tables and indexes, and so keeps their names plain.
pub(super) fn flaw_of_name(name: &str, max_len: usize) -> Option<String> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    (!is_plain || !(1..=max_len).contains(&name.len()))
        .then(|| format!("use 1 to {max_len} of A to Z, a to z, 0 to 9 and _"))
}

fn check_plain(name: &Name, max_len: usize, kind: ErrorKind) -> Result<()> {
    match flaw_of_name(&name.text, max_len) {
        None => Ok(()),
        Some(rule) => Err(name.at.error(kind, format!("{name} is no name: {rule}"))),
    }
}
