//! The keyspaces, types, tables, indexes and views of a database, by their names in CQL.
//!
//! The engine has one space of names. A table or a view is `keyspace.name` there, or just `name` in the
//! keyspace `main`, which always exists. An index also has [`INDEX`] at its end.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::position::suggestion;
use super::syntax::ast::{Name, Object, Qualified};
use super::syntax::native_names;
use crate::error::{Error, ErrorKind, Result};
use crate::row::Slot;
use crate::schema::derivation::{Derivation, Index, Rule, Source, View};
use crate::schema::{Codec, Column, DYNAMIC, Role, Schema};
use crate::table::{Entry, Published};
use crate::value::{Type, UserType, quote_name};

pub(super) const MAIN: &str = "main";
/// Twenty years, as in Cassandra.
pub(super) const MAX_TTL_SECONDS: i32 = 630_720_000;
pub(super) const SYSTEM: [&str; 4] =
    ["system", "system_schema", "system_traces", "system_virtual_schema"];
const INDEX: &str = "#index";

// The order of the fields is part of the file format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Keyspace {
    pub replication: BTreeMap<String, String>,
    pub durable_writes: bool,
    pub types: BTreeMap<String, Arc<UserType>>,
}

impl Default for Keyspace {
    fn default() -> Self {
        let replication =
            [("class", "org.apache.cassandra.locator.SimpleStrategy"), ("replication_factor", "1")];
        let replication = replication.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        Self { replication, durable_writes: true, types: BTreeMap::new() }
    }
}

impl Keyspace {
    pub fn has_default_options(&self) -> bool {
        self.durable_writes && self.replication == Self::default().replication
    }
}

pub(super) type Keyspaces = BTreeMap<String, Keyspace>;

/// The schema as of one instant, as a session sees it.
#[derive(Clone)]
pub(super) struct Catalog {
    pub published: Arc<Published>,
    /// For the names that have no keyspace.
    pub current: Arc<str>,
    /// They are parsed only when one is first asked for.
    pub system_tables: fn() -> &'static [Table],
}

impl Catalog {
    /// That of no database, for text that names nothing in one.
    pub fn empty() -> Self {
        Self { published: Arc::default(), current: MAIN.into(), system_tables: || &[] }
    }

    pub fn keyspaces(&self) -> Result<Keyspaces> {
        let mut keyspaces = match &*self.published.keyspaces {
            [] => Keyspaces::new(),
            bytes => postcard::from_bytes(bytes)
                .map_err(|_| Error::new(ErrorKind::Corruption, "the keyspaces are malformed"))?,
        };
        keyspaces.entry(MAIN.to_owned()).or_default();
        Ok(keyspaces)
    }

    pub fn keyspace_of<'a>(&'a self, name: &'a Qualified) -> &'a str {
        name.keyspace.as_ref().map_or(&self.current, |keyspace| &keyspace.text)
    }

    /// Every table, view and index, by keyspace and name.
    pub fn all(&self) -> Vec<Table> {
        let mut all: Vec<_> = self.published.tables.values().map(Table::of).collect();
        all.sort_by(|a, b| (&a.keyspace, &a.name).cmp(&(&b.keyspace, &b.name)));
        all
    }

    /// A view is also found as a table.
    pub fn find(&self, object: Object, keyspace: &str, name: &str) -> Option<Table> {
        if SYSTEM.contains(&keyspace) {
            let mut tables = (self.system_tables)().iter();
            return tables.find(|table| table.keyspace == keyspace && table.name == name).cloned();
        }
        let table = Table::of(self.published.tables.get(&stored_name(object, keyspace, name))?);
        (table.keyspace == keyspace && table.answers_to(object)).then_some(table)
    }

    pub fn table(&self, name: &Qualified) -> Result<Table> {
        self.get(Object::Table, name)
    }

    pub fn get(&self, object: Object, name: &Qualified) -> Result<Table> {
        let keyspace = self.keyspace_of(name);
        self.find(object, keyspace, &name.name.text).ok_or_else(|| {
            let all = self.all().into_iter().chain((self.system_tables)().iter().cloned());
            let near = all.filter(|table| table.keyspace == keyspace && table.answers_to(object));
            self.missing(object, name, near.map(|table| table.name))
        })
    }

    pub fn user_type(&self, name: &Qualified) -> Result<Arc<UserType>> {
        let types = self.keyspaces()?.remove(self.keyspace_of(name)).unwrap_or_default().types;
        let known = native_names().chain(types.keys().cloned());
        types.get(&name.name.text).cloned().ok_or_else(|| self.missing(Object::Type, name, known))
    }

    /// Fails unless it is the system's or a user's.
    pub fn check_keyspace(&self, name: &Name) -> Result<()> {
        let keyspaces = self.keyspaces()?;
        if keyspaces.contains_key(&name.text) || SYSTEM.contains(&name.text.as_str()) {
            return Ok(());
        }
        let hint = suggestion(&name.text, keyspaces.keys().map(|known| quote_name(known)));
        Err(name.at.error(ErrorKind::NotFound, format_args!("there is no keyspace {name}{hint}")))
    }

    /// The keyspace that `USE name` moves to.
    pub fn destination(&self, name: &Name) -> Result<Arc<str>> {
        self.check_keyspace(name).map(|()| name.text.as_str().into())
    }

    fn missing(
        &self,
        object: Object,
        name: &Qualified,
        known: impl Iterator<Item = String>,
    ) -> Error {
        let (keyspace, name) = (self.keyspace_of(name), &name.name);
        if let Err(error) = self.check_keyspace(&Name { text: keyspace.to_owned(), at: name.at }) {
            return error;
        }
        let place = if keyspace == MAIN { String::new() } else { format!(" in {keyspace}") };
        let hint = suggestion(&name.text, known.map(|known| quote_name(&known)));
        name.at.error(ErrorKind::NotFound, format_args!("there is no {object} {name}{place}{hint}"))
    }

    /// A table's indexes and views.
    pub fn derived_from(&self, table: &Table) -> Vec<Table> {
        let Some(entry) = &table.entry else { return Vec::new() };
        self.published.tables.derived_from(&entry.tree.name).iter().map(Table::of).collect()
    }

    pub fn base_of(&self, derived: &Table) -> Option<Table> {
        self.published.tables.get(&derived.schema.derivation.as_ref()?.base).map(Table::of)
    }
}

pub(super) fn stored_name(object: Object, keyspace: &str, name: &str) -> String {
    let suffix = if object == Object::Index { INDEX } else { "" };
    if keyspace == MAIN { format!("{name}{suffix}") } else { format!("{keyspace}.{name}{suffix}") }
}

/// A table, a view or an index.
#[derive(Clone)]
pub(super) struct Table {
    /// `None` for a table of the system, whose rows are made when they are asked for.
    pub entry: Option<Arc<Entry>>,
    pub schema: Arc<Schema>,
    pub keyspace: String,
    pub name: String,
}

/// A column of a known table.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Placed {
    pub column: Column,
    pub source: Source,
}

impl Table {
    fn of(entry: &Arc<Entry>) -> Self {
        let (schema, stored) = (entry.schema.load_full(), entry.tree.name.as_str());
        let prefix = schema.keyspace.as_ref().map_or(0, |keyspace| keyspace.len() + 1);
        let name = stored.get(prefix..).unwrap_or(stored);
        let name = name.strip_suffix(INDEX).filter(|_| entry.is_derived()).unwrap_or(name);
        let keyspace = schema.keyspace.as_deref().unwrap_or(MAIN).to_owned();
        Self { entry: Some(entry.clone()), name: name.to_owned(), schema, keyspace }
    }

    /// Its entry, unless it is the system's, which nobody may change.
    pub fn own_entry(&self) -> Result<&Arc<Entry>> {
        self.entry.as_ref().ok_or_else(|| unchangeable(&self.keyspace))
    }

    /// As CQL spells it: `keyspace.name`.
    pub fn full_name(&self) -> String {
        format!("{}.{}", quote_name(&self.keyspace), quote_name(&self.name))
    }

    /// Tells it from any other table, and from an earlier one of its name. It outlasts a restart.
    pub fn fingerprint(&self) -> u128 {
        let id = self.entry.as_ref().map(|entry| entry.tree.id.0);
        xxh3_128(format!("{} {id:?}", self.full_name()).as_bytes())
    }

    pub fn object(&self) -> Object {
        match self.schema.derivation {
            Some(Derivation { rule: Rule::Index(_), .. }) => Object::Index,
            Some(_) => Object::View,
            None => Object::Table,
        }
    }

    /// A view is read as a table is.
    fn answers_to(&self, object: Object) -> bool {
        self.object() == object || (self.object(), object) == (Object::View, Object::Table)
    }

    pub fn index(&self) -> Option<&Index> {
        match &self.schema.derivation {
            Some(Derivation { rule: Rule::Index(index), .. }) => Some(index),
            _ => None,
        }
    }

    pub fn view(&self) -> Option<&View> {
        match &self.schema.derivation {
            Some(Derivation { rule: Rule::View(view), .. }) => Some(view),
            _ => None,
        }
    }

    /// Whether this index or view could be created on a table of the schema `base`.
    pub fn can_follow(&self, base: &Schema) -> bool {
        let of_view = self.view().into_iter().flat_map(|view| &view.key);
        let sources = self.index().map(|index| &index.source).into_iter().chain(of_view);
        let mut columns = sources.filter_map(|&source| base.column_at(source));
        columns.all(|column| column.value_type().is_ordered()) && !base.holds_counters()
    }

    pub fn is_built(&self) -> bool {
        self.schema.derivation.as_ref().is_none_or(|derivation| derivation.is_built)
    }

    pub fn holds_counters(&self) -> bool {
        self.schema.holds_counters()
    }

    pub fn partition_key(&self) -> impl Iterator<Item = Placed> {
        let columns = self.schema.partition_key().iter().cloned().enumerate();
        columns.map(|(at, column)| Placed { column, source: Source::Partition(at) })
    }

    pub fn clustering_key(&self) -> impl Iterator<Item = Placed> {
        let columns = self.schema.clustering_key().iter().cloned().enumerate();
        columns.map(|(at, column)| Placed { column, source: Source::Clustering(at) })
    }

    pub fn primary_key(&self) -> impl Iterator<Item = Placed> {
        self.partition_key().chain(self.clustering_key())
    }

    /// As `SELECT *` has them: the key, the static columns by name, and the others by name.
    pub fn columns(&self) -> Vec<Placed> {
        let mut cells = self.schema.columns().to_vec();
        cells.sort_by(|a, b| (!a.is_static(), &a.name).cmp(&(!b.is_static(), &b.name)));
        self.primary_key().chain(cells.into_iter().map(Placed::cell)).collect()
    }

    pub fn column(&self, name: &Name) -> Result<Placed> {
        match self.schema.column(&name.text) {
            Some(column) if matches!(column.role, Role::Regular | Role::Static) => {
                Ok(Placed::cell(column.clone()))
            }
            None if self.schema.is_dynamic() => {
                crate::schema::check_name("column", &name.text).map_err(name.at.with_position())?;
                let (name, codec) = (name.text.clone(), Codec::Plain(Type::Any));
                Ok(Placed::cell(Column { name, codec, role: Role::Regular, id: DYNAMIC }))
            }
            _ => self.primary_key().find(|key| key.column.name == name.text).ok_or_else(|| {
                let known: Vec<_> = self.columns().iter().map(Placed::to_string).collect();
                let hint = match suggestion(&name.text, &known) {
                    none if none.is_empty() => format!("; its columns are {}", known.join(", ")),
                    hint => hint,
                };
                let table = quote_name(&self.name);
                let message = format_args!("{table} has no column {name}{hint}");
                name.at.error(ErrorKind::SchemaMismatch, message)
            }),
        }
    }
}

pub(super) fn unchangeable(keyspace: &str) -> Error {
    Error::new(ErrorKind::Unauthorized, format_args!("the keyspace {keyspace} cannot be changed"))
}

impl Placed {
    fn cell(column: Column) -> Self {
        Self { source: Source::Cell(column.id), column }
    }

    pub fn value_type(&self) -> &Type {
        self.column.value_type()
    }

    pub fn is_key(&self) -> bool {
        !matches!(self.source, Source::Cell(_))
    }

    /// Whether it has one value for a whole partition.
    pub fn is_shared(&self) -> bool {
        matches!(self.column.role, Role::Partition | Role::Static)
    }

    pub fn is_dynamic(&self) -> bool {
        self.source == Source::Cell(DYNAMIC)
    }

    pub fn slot(&self) -> Slot<'_> {
        Slot {
            column: self.column.id,
            path: self.is_dynamic().then_some(self.column.name.as_bytes()),
        }
    }
}

impl std::fmt::Display for Placed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&quote_name(&self.column.name))
    }
}
