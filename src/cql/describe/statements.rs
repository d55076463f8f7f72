//! The statement that would create each thing again, in the layout of Cassandra's `DESCRIBE`.

use std::collections::BTreeMap;

use super::options::{options_of, text, text_map, unspelled_strategy};
use crate::codec::Decoder;
use crate::cql::catalog::{Catalog, Keyspace, Placed, Table};
use crate::cql::restrictions::names_of;
use crate::cql::syntax::ast::Object;
use crate::error::{Malformed, Result};
use crate::schema::derivation::{Condition, Index, Terms, View};
use crate::schema::keys::take_sortable;
use crate::table::Registry;
use crate::value::{Type, UserType, quote_name, quote_type_name};

pub(in crate::cql) struct Described {
    pub(in crate::cql) keyspace: String,
    pub(in crate::cql) object: Object,
    pub(in crate::cql) name: String,
    pub(in crate::cql) statement: String,
}

#[derive(Clone, Copy)]
pub(in crate::cql) struct Describer<'a> {
    pub(in crate::cql) registry: &'a Registry,
    pub(in crate::cql) catalog: &'a Catalog,
}

pub(in crate::cql) fn keyspace(name: &str, keyspace: &Keyspace) -> Described {
    let statement = format!(
        "CREATE KEYSPACE {} WITH replication = {}  AND durable_writes = {};",
        quote_name(name),
        text_map(&keyspace.replication).to_literal(),
        keyspace.durable_writes
    );
    Described {
        keyspace: name.to_owned(),
        object: Object::Keyspace,
        name: name.to_owned(),
        statement,
    }
}

pub(in crate::cql) fn field_types(user: &UserType) -> impl Iterator<Item = String> {
    let fields = user.fields.iter();
    fields.map(
        |field| if field.is_thawed { field.of.to_string() } else { field.of.frozen().to_string() },
    )
}

pub(in crate::cql) fn user_type(user: &UserType) -> Described {
    let fields = user.fields.iter().zip(field_types(user));
    let fields: Vec<_> =
        fields.map(|(field, of)| format!("    {} {of}", quote_name(&field.name))).collect();
    let (keyspace, name) = (user.keyspace.to_string(), user.name.to_string());
    let statement = format!(
        "CREATE TYPE {}.{} (\n{}\n);",
        quote_name(&keyspace),
        quote_type_name(&name),
        fields.join(",\n")
    );
    Described { keyspace, object: Object::Type, name, statement }
}

/// By name, but each after those that it holds.
pub(in crate::cql) fn user_types(keyspace: &Keyspace) -> Vec<Described> {
    fn depth(of: &Type) -> usize {
        usize::from(matches!(of, Type::User(_)))
            + of.parts().into_iter().map(depth).max().unwrap_or(0)
    }
    let mut all: Vec<_> = keyspace.types.values().collect();
    all.sort_by_cached_key(|user| depth(&Type::User((*user).clone())));
    all.into_iter().map(|user| user_type(user)).collect()
}

fn primary_key(table: &Table) -> String {
    let partition: Vec<_> = table.partition_key().collect();
    let mut parts = vec![match partition.len() {
        1 => names_of(&partition, ""),
        _ => format!("({})", names_of(&partition, ", ")),
    }];
    parts.extend(table.clustering_key().map(|column| column.to_string()));
    format!("PRIMARY KEY ({})", parts.join(", "))
}

/// What an index is on, as `CREATE INDEX` says it.
pub(in crate::cql) fn target_of(index: &Index, base: &Table) -> Result<String> {
    let column = base.schema.column_at(index.source).ok_or(Malformed)?;
    let name = quote_name(&column.name);
    Ok(match index.terms {
        Terms::Values => format!("values({name})"),
        Terms::Keys => format!("keys({name})"),
        Terms::Entries => format!("entries({name})"),
        Terms::Whole if column.value_type().is_collection() => format!("full({name})"),
        Terms::Whole | Terms::None => name,
    })
}

fn relation_of(Condition { sources, allows, bounds }: &Condition, base: &Table) -> Result<String> {
    let columns = sources.iter().map(|&source| base.schema.column_at(source).ok_or(Malformed));
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    let tuple = |parts: Vec<String>| match parts.as_slice() {
        [only] => only.clone(),
        parts => format!("({})", parts.join(", ")),
    };
    let mut operands = Vec::new();
    for bound in bounds {
        let mut bytes = Decoder(bound);
        let values = columns.iter().map(|column| take_sortable(column.value_type(), 0, &mut bytes));
        operands.push(tuple(
            values.map(|value| Ok(value?.to_literal().to_string())).collect::<Result<_>>()?,
        ));
    }
    let subject = tuple(columns.iter().map(|column| quote_name(&column.name)).collect());
    let operator = match (allows, operands.len()) {
        ([true, true, _], _) => "<=",
        ([true, ..], _) => "<",
        ([_, true, true], _) => ">=",
        ([.., true], _) => ">",
        (_, 1) => "=",
        _ => return Ok(format!("{subject} IN ({})", operands.join(", "))),
    };
    Ok(format!("{subject} {operator} {}", operands.concat()))
}

pub(in crate::cql) fn where_clause(table: &Table, view: &View, base: &Table) -> Result<String> {
    let View { key, conditions, .. } = view;
    let is_free = |source| conditions.iter().all(|condition| !condition.sources.contains(source));
    let free = table.primary_key().zip(key).filter(|(_, source)| is_free(source));
    let mut relations: Vec<_> = free.map(|(column, _)| format!("{column} IS NOT NULL")).collect();
    for condition in conditions {
        relations.push(relation_of(condition, base)?);
    }
    Ok(relations.join(" AND "))
}

impl Describer<'_> {
    pub(in crate::cql) fn base_of(self, derived: &Table) -> Result<Table> {
        Ok(self.catalog.base_of(derived).ok_or(Malformed)?)
    }

    /// A table, an index or a view.
    pub(in crate::cql) fn one(self, table: &Table) -> Result<Described> {
        let statement = match (table.index(), table.view()) {
            (Some(index), _) => self.index(table, index)?,
            (_, Some(view)) => self.view(table, view)?,
            _ => self.table(table)?,
        };
        let (keyspace, name) = (table.keyspace.clone(), table.name.clone());
        Ok(Described { keyspace, object: table.object(), name, statement })
    }

    /// A table, then its indexes, then its views.
    pub(in crate::cql) fn with_derived(self, table: &Table) -> Result<Vec<Described>> {
        let mut derived = self.catalog.derived_from(table);
        derived.sort_by_key(|one| (one.view().is_some(), one.name.clone()));
        [table].into_iter().chain(&derived).map(|one| self.one(one)).collect()
    }

    /// A keyspace and all that is in it.
    pub(in crate::cql) fn whole(self, name: &str, settings: &Keyspace) -> Result<Vec<Described>> {
        let mut all = vec![keyspace(name, settings)];
        all.append(&mut user_types(settings));
        for table in self.catalog.all() {
            if table.keyspace == name && table.object() == Object::Table {
                all.append(&mut self.with_derived(&table)?);
            }
        }
        Ok(all)
    }

    fn table(self, table: &Table) -> Result<String> {
        let has_one_key = table.primary_key().count() == 1;
        let line = |column: &Placed| {
            let suffix = match column {
                _ if column.column.is_static() => " static",
                _ if column.is_key() && has_one_key => " PRIMARY KEY",
                _ => "",
            };
            format!("    {column} {}{suffix}", column.column.codec.in_cql())
        };
        let mut columns = table.columns();
        columns.sort_by_key(|one| {
            (!one.is_key(), !one.is_key() && !one.is_shared(), one.column.is_thawed())
        });
        let mut lines: Vec<_> = columns.iter().map(line).collect();
        lines.extend((!has_one_key).then(|| format!("    {}", primary_key(table))));
        let note = if table.schema.is_dynamic() { " -- and any others: it is dynamic" } else { "" };
        let (name, options) = (table.full_name(), self.options(table)?);
        Ok(format!("CREATE TABLE {name} ({note}\n{}\n) WITH {options};", lines.join(",\n")))
    }

    fn options(self, table: &Table) -> Result<String> {
        let order = table.clustering_key().map(|column| {
            format!("{column} {}", if column.column.is_descending() { "DESC" } else { "ASC" })
        });
        let order = order.collect::<Vec<_>>().join(", ");
        let order = (!order.is_empty()).then(|| format!("CLUSTERING ORDER BY ({order})"));
        let options = options_of(self.registry, table)?.into_iter();
        let strategy = unspelled_strategy(self.registry, table)?;
        let options = options.map(|(name, value)| match (name, &strategy) {
            ("compaction", Some(own)) => {
                format!("{name} = {} -- the nearest to {}", value.to_literal(), own.escape_debug())
            }
            _ => format!("{name} = {}", value.to_literal()),
        });
        Ok(order.into_iter().chain(options).collect::<Vec<_>>().join("\n    AND "))
    }

    fn index(self, own: &Table, index: &Index) -> Result<String> {
        let base = self.base_of(own)?;
        let on = format!(
            "INDEX {} ON {} ({})",
            quote_name(&own.name),
            base.full_name(),
            target_of(index, &base)?
        );
        let with = |options: &BTreeMap<_, _>| match options.is_empty() {
            true => String::new(),
            false => format!(" WITH OPTIONS = {}", text_map(options).to_literal()),
        };
        Ok(match &index.class {
            Some(class) => format!(
                "CREATE CUSTOM {on} USING {}{};",
                text(class).to_literal(),
                with(&index.options)
            ),
            None => format!("CREATE {on} USING 'legacy_local_table';"),
        })
    }

    fn view(self, own: &Table, view: &View) -> Result<String> {
        let base = self.base_of(own)?;
        // With `*`, a static column that was added since would have the view refused.
        let columns = if view.has_all_columns && !base.schema.has_statics() {
            "*".to_owned()
        } else {
            names_of(&own.columns(), ", ")
        };
        Ok(format!(
            "CREATE MATERIALIZED VIEW {} AS\n    SELECT {columns}\n    FROM {}\n    WHERE {}\n    {}\n WITH {};",
            own.full_name(),
            base.full_name(),
            where_clause(own, view, &base)?,
            primary_key(own),
            self.options(own)?
        ))
    }
}
