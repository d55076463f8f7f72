//! The definitions of the system's tables.

use std::sync::{Arc, LazyLock};

use super::options::{OPTIONS, Takes};
use super::schema_of;
use crate::cql::catalog::{Catalog, SYSTEM, Table};
use crate::cql::syntax::Parser;
use crate::cql::syntax::ast::{Change, Command, Define};
use crate::error::Result;
use crate::schema::{Codec, Role};
use crate::table::Registry;
use crate::value::Type;

/// A database's schema as it is now, with the system's tables.
pub(in crate::cql) fn catalog_of(registry: &Registry, current: Arc<str>) -> Catalog {
    Catalog { published: registry.published.load_full(), current, system_tables }
}

pub(in crate::cql) fn system_tables() -> &'static [Table] {
    // A test sees to it that they parse.
    static TABLES: LazyLock<Vec<Table>> = LazyLock::new(|| parse().unwrap_or_default());
    &TABLES
}

fn parse() -> Result<Vec<Table>> {
    let catalog = Catalog { current: SYSTEM[0].into(), ..Catalog::empty() };
    let (mut parser, mut tables) = (Parser::new(include_str!("system.cql")), Vec::new());
    while let Some(statement) = parser.next_statement()? {
        let Command::Define(define) = &statement.command else {
            continue;
        };
        let Define { name, change: Change::CreateTable(columns, layout), .. } = &**define else {
            continue;
        };
        let (keyspace, name) = (catalog.keyspace_of(name), name.name.text.as_str());
        let mut schema = schema_of(&catalog, keyspace, columns, layout, statement.at)?;
        let has_options = keyspace == "system_schema" && ["tables", "views"].contains(&name);
        for (option, takes) in OPTIONS.into_iter().filter(|_| has_options) {
            let of = match takes {
                _ if schema.column(option).is_some() => continue,
                Takes::Text(_) => Type::Text,
                Takes::Flag(_) => Type::Boolean,
                Takes::Count(_) => Type::Int,
                Takes::Chance(_) => Type::Double,
                Takes::Map(_) => Type::Map(Type::Text.into(), Type::Text.into()),
            };
            schema.add_column(option, Codec::Plain(of), Role::Regular)?;
        }
        let (keyspace, name) = (keyspace.to_owned(), name.to_owned());
        tables.push(Table { entry: None, schema: schema.into(), keyspace, name });
    }
    Ok(tables)
}
