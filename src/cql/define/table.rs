//! `CREATE TABLE` and `ALTER TABLE`.

use std::sync::Arc;

use super::{Definer, check_plain, options};
use crate::cql::catalog::{Catalog, Table, stored_name};
use crate::cql::position::Position;
use crate::cql::syntax::ast::{Change, Declaration, Layout, Name, Object, Ordering};
use crate::cql::types::resolve;
use crate::error::{Error, ErrorKind, Result};
use crate::schema::derivation::Source;
use crate::schema::dropped::DropTime;
use crate::schema::keys::KeyLayout;
use crate::schema::{Codec, Column, Role, Schema, check_name};
use crate::table::Entry;
use crate::table::default_definition;
use crate::time::Stamp;
use crate::value::Type;

pub(in crate::cql) const MAX_NAME_LEN: usize = 222;

/// The key that `layout` makes of the columns that `codec_of` knows, in Cassandra's order.
pub(super) fn key_of(
    layout: &Layout,
    at: Position,
    codec_of: impl Fn(&Name) -> Result<Codec>,
) -> Result<KeyLayout> {
    let [[partition, clustering]] = layout.primary_keys.as_slice() else {
        return Err(at.invalid("a table has one PRIMARY KEY"));
    };
    let mut columns: Vec<Column> = Vec::new();
    for name in partition.iter().chain(clustering) {
        let codec = codec_of(name)?;
        let is_new = columns.iter().all(|earlier| earlier.name != name.text);
        name.at.require(is_new, format_args!("{name} is in the primary key twice"))?;
        match codec {
            Codec::Plain(of) if of.is_ordered() && of != Type::Counter => {
                columns.push(Column::of_key(&name.text, of, Role::Partition));
            }
            Codec::UuidAsBytes => {
                columns.push(Column::of_key(&name.text, Type::Uuid, Role::Partition))
            }
            Codec::Elements(_) => {
                return Err(name.at.invalid(format!("in a key, {name} must be frozen")));
            }
            _ => {
                return Err(name
                    .at
                    .invalid(format!("{name} is {codec}, which cannot be in a key")));
            }
        }
    }
    let mut clustering = columns.split_off(partition.len());
    clustering.iter_mut().for_each(|column| column.role = Role::Ascending);
    for (place, Ordering { column: name, is_descending, .. }) in
        layout.clustering_order.iter().enumerate()
    {
        match clustering.get_mut(place).filter(|column| column.name == name.text) {
            Some(column) if *is_descending => column.role = Role::Descending,
            Some(_) => {}
            None => {
                return Err(name
                    .at
                    .invalid("CLUSTERING ORDER lists the clustering columns in order"));
            }
        }
    }
    Ok(KeyLayout { partition: columns, clustering, token_order: true })
}

/// `mixed` is the kind of error for counters beside other columns.
fn add_column(
    schema: &mut Schema,
    declared: &Declaration,
    codec: Codec,
    mixed: ErrorKind,
) -> Result<()> {
    let Declaration { name, is_static, .. } = declared;
    if let Codec::Elements(Type::User(user)) = &codec {
        let is_whole = user.fields.iter().all(|field| !field.is_thawed);
        name.at
            .require(is_whole, format_args!("{codec} holds a collection: freeze one of the two"))?;
    }
    name.at.require(
        !is_static || !schema.clustering_key().is_empty(),
        "a static column needs a table with clustering columns",
    )?;
    let counts = |codec: &Codec| *codec == Codec::Plain(Type::Counter);
    let other = schema.columns().first().or(schema.dropped.first());
    if other.is_some_and(|other| counts(&other.codec) != counts(&codec)) {
        return Err(name.at.error(mixed, "beside the key, a table has only counters or none"));
    }
    let role = if *is_static { Role::Static } else { Role::Regular };
    schema.add_column(&name.text, codec, role).map_err(name.at.with_position())
}

pub(in crate::cql) fn schema_of(
    catalog: &Catalog,
    keyspace: &str,
    declared: &[Declaration],
    layout: &Layout,
    at: Position,
) -> Result<Schema> {
    let mut codecs = std::collections::HashMap::new();
    for one @ Declaration { name, of, .. } in declared {
        check_name("column", &name.text).map_err(name.at.with_position())?;
        let earlier = codecs.insert(&name.text, (one, resolve(catalog, keyspace, of)?));
        name.at.require(earlier.is_none(), format_args!("{name} is declared twice"))?;
    }
    let mut schema = Schema::new(key_of(layout, at, |name| match codecs.get(&name.text) {
        Some((declared, codec)) if !declared.is_static => Ok(codec.clone()),
        Some(_) => Err(name.at.invalid(format!("{name} is static, and cannot be in the key"))),
        None => Err(name.at.invalid(format!("the key has {name}, which is not declared"))),
    })?);
    for one in declared {
        if let Some((_, codec)) = codecs.remove(&one.name.text)
            && schema.column(&one.name.text).is_none()
        {
            add_column(&mut schema, one, codec, ErrorKind::InvalidInput)?;
        }
    }
    Ok(schema)
}

pub(super) fn check_expiry(schema: &Schema, at: Position) -> Result<()> {
    at.require(!schema.holds_counters() || schema.default_ttl.is_none(), "counters cannot expire")?;
    at.require(
        schema.derivation.is_none() || schema.default_ttl.is_none(),
        "a view's rows expire with its table's",
    )
}

impl Definer<'_> {
    pub(super) fn create_table(&mut self, declared: &[Declaration], layout: &Layout) -> Result<()> {
        self.check_keyspace()?;
        if self.exists()? {
            return self.already_there(ErrorKind::AlreadyExists, self.name());
        }
        let mut schema = schema_of(self.catalog, self.keyspace, declared, layout, self.at)?;
        let mut definition = default_definition();
        (schema.takes_timestamps, definition.settings.grace) = (true, Some(options::DEFAULT_GRACE));
        options::apply(&layout.properties, &mut schema, &mut definition)?;
        check_expiry(&schema, self.at)?;
        check_plain(self.name(), MAX_NAME_LEN, ErrorKind::Configuration)?;
        let (name, schema) =
            (stored_name(Object::Table, self.keyspace, &self.name().text), self.placed(schema));
        self.registry.create(self.tables, &name, schema, definition).map(drop)
    }

    /// Also sets the options of a view.
    pub(super) fn alter_table(&mut self, change: &Change) -> Result<()> {
        let table = self.target()?;
        let entry = table.own_entry()?.clone();
        let mut definition = self.registry.store.definition(&entry.tree)?;
        let mut schema = Schema::clone(&table.schema);
        match change {
            Change::Set(properties) => options::apply(properties, &mut schema, &mut definition)?,
            Change::Add { declarations, is_lenient } => {
                for one in declarations {
                    match schema.column(&one.name.text) {
                        Some(_) => one
                            .name
                            .at
                            .require(*is_lenient, format_args!("{} exists already", one.name))?,
                        None => self.add_later(&entry, &mut schema, one)?,
                    }
                }
            }
            Change::Remove { columns, timestamp, is_lenient } => {
                let time = self.drop_time(timestamp.as_deref())?;
                for name in columns {
                    if !is_lenient || schema.column(&name.text).is_some() {
                        self.remove_column(&table, &mut schema, name, time)?;
                    }
                }
            }
            Change::Rename { pairs, is_lenient } => {
                for (from, to) in pairs {
                    if !is_lenient || schema.column(&from.text).is_some() {
                        self.rename_column(&table, &mut schema, from, to)?;
                    }
                }
            }
            _ => {}
        }
        check_expiry(&schema, self.at)?;
        self.check_derived(&table, &schema)?;
        self.registry.alter(self.tables, vec![(entry, schema, definition)], None)?;
        // The values of a dropped column must leave the log too. If that fails, a later flush does it.
        if matches!(change, Change::Remove { .. }) {
            _ = self.registry.store.flush();
        }
        Ok(())
    }

    fn add_later(&self, entry: &Entry, schema: &mut Schema, declared: &Declaration) -> Result<()> {
        let (name, codec) = (&declared.name, resolve(self.catalog, self.keyspace, &declared.of)?);
        name.at.require(!schema.is_dynamic(), "a dynamic table takes any column as it is")?;
        if let Some(old) = schema.dropped.iter().find(|old| old.name == name.text) {
            name.at.require(
                old.codec == codec
                    && old.is_static() == declared.is_static
                    && *old.value_type() != Type::Counter,
                format_args!("{name} was dropped, and comes back only as it was, unless a counter"),
            )?;
        }
        let old_id = schema.dropped_with_later_cells(&name.text).map(|(old, _)| old.id);
        add_column(schema, declared, codec, ErrorKind::Configuration)?;
        if let Some(id) = old_id {
            self.registry.store.purge_dropped_columns(&entry.tree)?;
            schema.restore_id(id);
        }
        Ok(())
    }

    /// A timestamp in the future counts as none, or the column would swallow new writes once it is back.
    fn drop_time(&self, micros: Option<&str>) -> Result<DropTime> {
        let present = self.registry.store.present_stamp();
        let parse = |micros: &str| {
            let out_of_range =
                || self.at.invalid(format!("the timestamp {micros} is out of range"));
            let micros = micros.parse::<i64>().map_err(|_| out_of_range())?;
            Ok::<_, Error>(Stamp::from_caller(micros.max(-Stamp::MAX_MICROS)))
        };
        let given = micros.map(parse).transpose()?.flatten().filter(|&stamp| stamp < present);
        // A leap of the clock would put the drop in the future too.
        let trusted = Stamp::first_of((self.registry.store.purge_time().0 + 1) * 1000);
        Ok(DropTime {
            stamp: given.unwrap_or(present.min(trusted)),
            keeps_later_cells: given.is_some(),
        })
    }

    /// Refuses a column that an index depends on. Gives the column as it is now.
    fn unindexed(&self, table: &Table, schema: &Schema, name: &Name) -> Result<(Source, Column)> {
        let now = Table { schema: Arc::new(schema.clone()), ..table.clone() };
        let placed = now.column(name)?;
        name.at.require(!placed.is_dynamic(), format_args!("{name} is not declared"))?;
        let is_on_it =
            |derived: &Table| derived.index().is_some_and(|index| index.source == placed.source);
        match self.catalog.derived_from(table).into_iter().find(is_on_it) {
            Some(index) => {
                Err(name.at.invalid(format!("drop the index {} on {name} first", index.name)))
            }
            None => Ok((placed.source, placed.column)),
        }
    }

    fn remove_column(
        &self,
        table: &Table,
        schema: &mut Schema,
        name: &Name,
        time: DropTime,
    ) -> Result<()> {
        let (source, column) = self.unindexed(table, schema, name)?;
        name.at.require(
            matches!(source, Source::Cell(_)),
            format_args!("{name} is in the primary key"),
        )?;
        let is_thawed_type = matches!(column.codec, Codec::Elements(Type::User(_)));
        name.at
            .require(!is_thawed_type, "a column of a user type is dropped only if it is frozen")?;
        if let Some(view) = self.catalog.derived_from(table).iter().find(|one| one.view().is_some())
        {
            return Err(name.at.invalid(format!("drop the view {} first", view.name)));
        }
        schema.drop_column(column, time);
        Ok(())
    }

    fn rename_column(
        &self,
        table: &Table,
        schema: &mut Schema,
        from: &Name,
        to: &Name,
    ) -> Result<()> {
        let (source, _) = self.unindexed(table, schema, from)?;
        check_name("column", &to.text).map_err(to.at.with_position())?;
        to.at.require(schema.column(&to.text).is_none(), format_args!("{to} exists already"))?;
        let keys = Arc::make_mut(&mut schema.keys);
        let column = match source {
            Source::Partition(place) => &mut keys.partition[place],
            Source::Clustering(place) => &mut keys.clustering[place],
            Source::Cell(_) => return Err(from.at.invalid("only a key column can be renamed")),
        };
        column.name.clone_from(&to.text);
        Ok(())
    }
}
