//! Keyspaces. Their settings are kept for `DESCRIBE`, and change nothing on one machine.

use super::options::{flag, map};
use super::{Definer, check_plain, stored};
use crate::cql::catalog::{Keyspace, MAIN};
use crate::cql::syntax::ast::Property;
use crate::error::{ErrorKind, Result};

const MAX_NAME_LEN: usize = 48;
const PACKAGE: &str = "org.apache.cassandra.locator.";

fn apply(keyspace: &mut Keyspace, properties: &[Property]) -> Result<()> {
    for property in properties {
        let name = &property.name;
        match name.text.as_str() {
            "durable_writes" => keyspace.durable_writes = flag(property)?,
            "replication" => {
                let mut factors = map(property)?.clone();
                let class = factors.remove("class").unwrap_or_default();
                let class = class.trim_start_matches(PACKAGE);
                let has_fitting_keys = match class {
                    "SimpleStrategy" => {
                        factors.entry("replication_factor".to_owned()).or_insert("1".to_owned());
                        factors.len() == 1
                    }
                    class => class == "NetworkTopologyStrategy",
                };
                if !has_fitting_keys
                    || factors.values().any(|factor| factor.parse::<u16>().is_err())
                {
                    return Err(name.at.configuration(
                        "expected {'class': 'SimpleStrategy', 'replication_factor': 1}, or \
                         'NetworkTopologyStrategy' with a number for each data center",
                    ));
                }
                factors.insert("class".to_owned(), format!("{PACKAGE}{class}"));
                keyspace.replication = factors;
            }
            _ => return Err(name.at.syntax(format_args!("there is no keyspace option {name}"))),
        }
    }
    Ok(())
}

impl Definer<'_> {
    pub(super) fn create_keyspace(&mut self, properties: &[Property]) -> Result<()> {
        check_plain(self.name(), MAX_NAME_LEN, ErrorKind::InvalidInput)?;
        let mut keyspace = Keyspace::default();
        apply(&mut keyspace, properties)?;
        if properties.iter().all(|property| property.name.text != "replication") {
            return Err(self.at.invalid("a keyspace needs WITH replication = {...}"));
        }
        let mut all = self.catalog.keyspaces()?;
        match all.insert(self.keyspace.to_owned(), keyspace) {
            Some(_) => self.already_there(ErrorKind::AlreadyExists, self.name()),
            None => self.registry.alter(self.tables, Vec::new(), stored(&all)?),
        }
    }

    pub(super) fn alter_keyspace(&mut self, properties: &[Property]) -> Result<()> {
        self.check_keyspace()?;
        let mut all = self.catalog.keyspaces()?;
        apply(all.entry(self.keyspace.to_owned()).or_default(), properties)?;
        self.registry.alter(self.tables, Vec::new(), stored(&all)?)
    }

    pub(super) fn drop_keyspace(&mut self) -> Result<()> {
        self.check_keyspace()?;
        self.at.require(self.keyspace != MAIN, "the keyspace main stays: drop its tables")?;
        let mut all = self.catalog.keyspaces()?;
        all.remove(self.keyspace);
        let doomed: Vec<_> = self.tables_of_keyspace().filter_map(|table| table.entry).collect();
        self.registry.drop_tables(self.tables, &doomed, stored(&all)?)
    }
}
