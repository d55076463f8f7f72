//! `CREATE INDEX`. Both of Cassandra's kinds are one table here, and differ in what they serve.

use std::collections::BTreeMap;

use super::table::MAX_NAME_LEN;
use super::{Definer, check_plain, options};
use crate::cql::catalog::{Placed, Table, stored_name};
use crate::cql::expr::Measure;
use crate::cql::position::Position;
use crate::cql::syntax::ast::{CreateIndex, Name, Object};
use crate::error::{ErrorKind, Result};
use crate::schema::derivation::{Derivation, Index, Rule, Source, Terms};
use crate::schema::keys::KeyLayout;
use crate::schema::{Codec, Column, Role, Schema};
use crate::table::default_definition;
use crate::value::Type;

const STORAGE_ATTACHED: [&str; 3] =
    ["sai", "storageattachedindex", "org.apache.cassandra.index.sai.storageattachedindex"];

fn terms_of(column: &Placed, target: Option<&str>, at: Position) -> Result<Terms> {
    let (of, is_thawed) = (column.value_type(), column.column.is_thawed());
    at.require(of.is_ordered(), "an index cannot hold durations")?;
    Ok(match (target, of) {
        (_, Type::User(_)) if is_thawed => {
            return Err(at.invalid("an index needs a user type frozen"));
        }
        (None | Some("values"), _) if is_thawed => Terms::Values,
        (Some("keys"), Type::Map(..)) if is_thawed => Terms::Keys,
        (Some("entries"), Type::Map(..)) if is_thawed => Terms::Entries,
        (Some("full"), _) if of.is_collection() && !is_thawed => Terms::Whole,
        (None, _) if !of.is_collection() => Terms::Whole,
        _ => {
            return Err(at.invalid(format!(
                "{column} is {}: full() is for a frozen collection, values() for another, and \
                 keys() and entries() for a map that is not frozen",
                column.column.codec
            )));
        }
    })
}

fn has_blob_terms(of: &Type, terms: Terms) -> bool {
    match (terms, of) {
        (Terms::Whole, of) => *of == Type::Blob,
        (Terms::Keys, Type::Map(of, _)) | (Terms::Values, Type::Map(_, of)) => **of == Type::Blob,
        _ => of.parts().contains(&&Type::Blob),
    }
}

fn options_of(written: &CreateIndex) -> Result<BTreeMap<String, String>> {
    let mut all = BTreeMap::new();
    for property in &written.properties {
        let at = property.name.at;
        if property.name.text != "options" {
            return Err(at.syntax("an index takes WITH OPTIONS = {...}"));
        }
        all = options::map(property)?.clone();
        for (key, value) in &all {
            match (key.as_str(), value.to_lowercase().as_str()) {
                ("similarity_function", name) if Measure::named(name).is_some() => {}
                ("maximum_node_connections" | "construction_beam_width" | "optimize_for", _)
                | ("case_sensitive", "true")
                | ("normalize" | "ascii", "false") => {}
                _ => return Err(at.unsupported(format!("an index with '{key}': '{value}'"))),
            }
        }
    }
    Ok(all)
}

fn index_of(table: &Table, written: &CreateIndex) -> Result<Index> {
    let (column, at) = (table.column(&written.column)?, written.column.at);
    at.require(
        table.view().is_none() && !table.holds_counters(),
        "views and counters have no indexes",
    )?;
    let is_plain = !column.is_dynamic() && column.column.codec != Codec::Nested;
    at.require(is_plain, format_args!("{column} has no declared type to index it by"))?;
    at.require(
        column.source != Source::Partition(0) || table.partition_key().count() > 1,
        format_args!("{column} is the partition key, and needs no index"),
    )?;
    let class = match written.class.as_ref().map(|class| class.to_lowercase()).as_deref() {
        None => Some("sai".to_owned()),
        Some("legacy_local_table") => None,
        Some(class) if STORAGE_ATTACHED.contains(&class) => written.class.clone(),
        Some(_) => return Err(at.configuration("an index is USING 'sai' or 'legacy_local_table'")),
    };
    let (mut terms, options) = (terms_of(&column, written.target, at)?, options_of(written)?);
    match (&class, column.value_type()) {
        (None, _) => at.require(options.is_empty(), "only an index USING 'sai' takes options")?,
        _ if has_blob_terms(column.value_type(), terms) => {
            return Err(at.invalid("an index of blobs needs USING 'legacy_local_table'"));
        }
        (_, Type::Vector(of, _)) => {
            at.require(**of == Type::Float, "an index of vectors needs floats")?;
            terms = Terms::None;
        }
        _ => {}
    }
    Ok(Index { source: column.source, terms, class, options })
}

impl Definer<'_> {
    pub(super) fn create_index(&mut self, written: &CreateIndex) -> Result<()> {
        let table = self.catalog.table(&self.statement.name)?;
        let is_taken = |name: &str| self.catalog.find(Object::Index, self.keyspace, name).is_some();
        if let Some(name) = written.name.as_ref().filter(|name| is_taken(&name.text)) {
            return self.already_there(ErrorKind::InvalidInput, name);
        }
        let index = index_of(&table, written)?;
        let is_twin = |other: &Table| {
            other.index().is_some_and(|other| {
                (other.source, other.terms, other.class.is_some())
                    == (index.source, index.terms, index.class.is_some())
            })
        };
        if let Some(twin) = self.catalog.derived_from(&table).into_iter().find(is_twin) {
            return self
                .already_there(ErrorKind::InvalidInput, &Name { text: twin.name, at: self.at });
        }
        let name = written.name.clone().unwrap_or_else(|| {
            let mut stem = format!("{}_{}_idx", table.name, written.column.text);
            stem.retain(|char| char.is_ascii_alphanumeric() || char == '_');
            let mut names = [stem.clone()].into_iter().chain((1..).map(|n| format!("{stem}_{n}")));
            Name { text: names.find(|name| !is_taken(name)).unwrap_or_default(), at: self.at }
        });
        check_plain(&name, MAX_NAME_LEN, ErrorKind::Configuration)?;

        let blob = |name, role| Column::of_key(name, Type::Blob, role);
        let mut schema = self.placed(Schema::new(KeyLayout {
            partition: vec![blob("term", Role::Partition)],
            clustering: vec![
                blob("partition", Role::Ascending),
                blob("clustering", Role::Ascending),
            ],
            token_order: false,
        }));
        let base = table.own_entry()?;
        schema.derivation = Some(Derivation {
            base: base.tree.name.clone(),
            rule: Rule::Index(index),
            is_built: false,
        });
        let name = stored_name(Object::Index, self.keyspace, &name.text);
        self.registry.create_derived(self.tables, (&name, base), (schema, default_definition()))
    }
}
