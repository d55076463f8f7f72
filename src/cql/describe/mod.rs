//! The schema, told back: by `DESCRIBE` and by the system tables.

mod amplification;
mod options;
#[cfg(feature = "server")]
pub(super) mod outline;
mod statements;
mod system;

pub(super) use statements::Describer;
pub(super) use system::system_rows;

use self::options::text;
use self::statements::Described;
use super::catalog::{Catalog, SYSTEM};
use super::define::system_tables;
use super::position::Position;
use super::rows::Rows;
use super::syntax::ast::{Describe, Name, Object, Qualified, System};
use crate::error::Result;
use crate::table::Registry;
use crate::value::{Field, Type};

fn rows_of(columns: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Rows {
    let rows = rows.map(|row| row.iter().take(columns.len()).map(|one| Some(text(one))).collect());
    Rows::of(columns.iter().map(|name| Field::new(name, Type::Text)).collect(), rows.collect())
}

pub(super) fn run(registry: &Registry, catalog: &Catalog, what: &Describe) -> Result<Rows> {
    let describer = Describer { registry, catalog };
    let all = match what {
        Describe::Cluster => {
            let row = [system::CLUSTER, "Murmur3Partitioner", "SimpleSnitch"].map(str::to_owned);
            return Ok(rows_of(&["cluster", "partitioner", "snitch"], [row.to_vec()].into_iter()));
        }
        Describe::Schema(system) => describer.schema(*system)?,
        Describe::List(object) => {
            let mut all = describer.schema(System::Included)?;
            let is_here = |one: &Described| {
                !SYSTEM.contains(&one.keyspace.as_str()) || one.keyspace == *catalog.current
            };
            all.retain(|one| {
                Some(one.object) == *object && (one.object == Object::Keyspace || is_here(one))
            });
            all
        }
        Describe::Keyspace { name, is_alone } => {
            let current = Name { text: catalog.current.to_string(), at: Position::START };
            let mut all = describer.keyspace(name.as_ref().unwrap_or(&current))?;
            all.truncate(if *is_alone { 1 } else { all.len() });
            all
        }
        Describe::One(Some(Object::Type), name) => {
            vec![statements::user_type(&*catalog.user_type(name)?)]
        }
        Describe::One(Some(object), name) => {
            describer.with_derived(&catalog.get(*object, name)?)?
        }
        Describe::One(None, name) => describer.anything(name)?,
    };
    let columns = ["keyspace_name", "type", "name", "create_statement"];
    let columns = if matches!(what, Describe::List(_)) { &columns[..3] } else { &columns };
    let row = |one: Described| {
        vec![one.keyspace, one.object.to_string().replace(' ', "_"), one.name, one.statement]
    };
    Ok(rows_of(columns, all.into_iter().map(row)))
}

impl Describer<'_> {
    fn schema(self, system: System) -> Result<Vec<Described>> {
        let mut names: Vec<_> = self.catalog.keyspaces()?.into_keys().collect();
        if system == System::Included {
            names.extend(SYSTEM.map(str::to_owned));
        }
        names.sort();
        let each = names.into_iter().map(|text| self.keyspace(&Name { text, at: Position::START }));
        Ok(each.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn keyspace(self, name: &Name) -> Result<Vec<Described>> {
        self.catalog.check_keyspace(name)?;
        let settings = self.catalog.keyspaces()?.remove(&name.text).unwrap_or_default();
        let mut all = self.whole(&name.text, &settings)?;
        for table in system_tables().iter().filter(|table| table.keyspace == name.text) {
            all.push(self.one(table)?);
        }
        Ok(all)
    }

    /// A keyspace of that name, or else a table or a view, or else an index.
    fn anything(self, name: &Qualified) -> Result<Vec<Described>> {
        if name.keyspace.is_none() && self.catalog.check_keyspace(&name.name).is_ok() {
            return self.keyspace(&name.name);
        }
        let index = || self.catalog.get(Object::Index, name);
        self.with_derived(
            &self.catalog.table(name).or_else(|missing| index().map_err(|_| missing))?,
        )
    }
}
