//! The tables of the system's keyspaces. Their rows are made when they are read.

use std::net::Ipv4Addr;

use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_128;

use super::amplification;
use super::options::{options_of, text, text_map};
use super::statements::{Describer, field_types, target_of, where_clause};
use crate::cql::call::{Call, Host, SystemRow as Row};
use crate::cql::catalog::{Catalog, Keyspace, Placed, SYSTEM, Table};
use crate::cql::define::system_tables;
use crate::cql::syntax::ast::System;
use crate::error::{Malformed, Result};
use crate::row::{Slot, WriteKind, WriteTime};
use crate::schema::Column;
use crate::schema::derivation::Source;
use crate::schema::keys::EncodedKey;
use crate::storage::{Destination, ReadState, TableId, WriteBatch};
use crate::value::Value;

pub(super) const CLUSTER: &str = "widerow";

/// The same for the same text, and with near certainty another for another.
fn id_of(text: &str) -> Value {
    Value::Uuid(Uuid::from_u128(xxh3_128(text.as_bytes())))
}

fn table_id(table: &Table) -> Value {
    Value::Uuid(Uuid::from_u128(table.fingerprint()))
}

fn column_row(table: &Table, Placed { column, source }: &Placed) -> Row {
    let (kind, order, position) = match *source {
        Source::Partition(place) => ("partition_key", "none", place as i32),
        Source::Clustering(place) => {
            ("clustering", if column.is_descending() { "desc" } else { "asc" }, place as i32)
        }
        Source::Cell(_) => (if column.is_static() { "static" } else { "regular" }, "none", -1),
    };
    vec![
        ("keyspace_name", text(&table.keyspace)),
        ("table_name", text(&table.name)),
        ("column_name", text(&column.name)),
        ("clustering_order", text(order)),
        ("column_name_bytes", Value::Blob(column.name.clone().into_bytes())),
        ("kind", text(kind)),
        ("position", Value::Int(position)),
        ("type", text(&column.codec.in_cql())),
    ]
}

impl Describer<'_> {
    fn local(self) -> Result<Row> {
        let schema: String =
            self.schema(System::LeftOut)?.into_iter().map(|one| one.statement).collect();
        let here = || Value::Inet(Ipv4Addr::LOCALHOST.into());
        Ok(vec![
            ("key", text("local")),
            ("bootstrapped", text("COMPLETED")),
            ("broadcast_address", here()),
            ("cluster_name", text(CLUSTER)),
            ("cql_version", text("3.4.7")),
            ("data_center", text("datacenter1")),
            ("host_id", id_of(CLUSTER)),
            ("listen_address", here()),
            ("native_protocol_version", text("4")),
            ("partitioner", text("org.apache.cassandra.dht.Murmur3Partitioner")),
            ("rack", text("rack1")),
            // Tools choose their queries by it, so it is that of the language.
            ("release_version", text("5.0.9")),
            ("rpc_address", here()),
            ("schema_version", id_of(&schema)),
            ("tokens", Value::Set(vec![text("0")])),
        ])
    }

    fn type_rows(self) -> Result<Vec<Row>> {
        let all = self.catalog.keyspaces()?;
        let rows = all.values().flat_map(|keyspace| keyspace.types.values()).map(|user| {
            let names = user.fields.iter().map(|field| text(&field.name));
            vec![
                ("keyspace_name", text(&user.keyspace)),
                ("type_name", text(&user.name)),
                ("field_names", Value::List(names.collect())),
                ("field_types", Value::List(field_types(user).map(Value::Text).collect())),
            ]
        });
        Ok(rows.collect())
    }

    fn keyspace_rows(self) -> Result<Vec<Row>> {
        let mut all = self.catalog.keyspaces()?;
        let local = [("class".to_owned(), "org.apache.cassandra.locator.LocalStrategy".to_owned())];
        let system = Keyspace { replication: local.into(), ..Keyspace::default() };
        all.extend(SYSTEM.map(|name| (name.to_owned(), system.clone())));
        let rows = all.iter().map(|(name, keyspace)| {
            vec![
                ("keyspace_name", text(name)),
                ("durable_writes", Value::Boolean(keyspace.durable_writes)),
                ("replication", text_map(&keyspace.replication)),
            ]
        });
        Ok(rows.collect())
    }

    /// What the table of `system_schema` called `name` says of `table`.
    fn table_rows(self, name: &str, table: &Table) -> Result<Vec<Row>> {
        let mut row = vec![("keyspace_name", text(&table.keyspace))];
        match (name, table.index(), table.view()) {
            ("columns", None, _) => {
                return Ok(table
                    .columns()
                    .iter()
                    .map(|column| column_row(table, column))
                    .collect());
            }
            ("indexes", Some(index), _) => {
                let (base, mut options) = (self.base_of(table)?, index.options.clone());
                options.insert("target".to_owned(), target_of(index, &base)?);
                options.extend(index.class.clone().map(|class| ("class_name".to_owned(), class)));
                row.extend([
                    ("table_name", text(&base.name)),
                    ("index_name", text(&table.name)),
                    ("kind", text(if index.class.is_some() { "CUSTOM" } else { "COMPOSITES" })),
                    ("options", text_map(&options)),
                ]);
                return Ok(vec![row]);
            }
            ("tables", None, None) => {
                let flags =
                    ["compound"].into_iter().chain(table.holds_counters().then_some("counter"));
                row.extend([
                    ("table_name", text(&table.name)),
                    ("flags", Value::Set(flags.map(text).collect())),
                ]);
            }
            ("views", _, Some(view)) => {
                let base = self.base_of(table)?;
                row.extend([
                    ("view_name", text(&table.name)),
                    ("base_table_id", table_id(&base)),
                    ("base_table_name", text(&base.name)),
                    ("default_time_to_live", Value::Int(0)),
                    ("include_all_columns", Value::Boolean(view.has_all_columns)),
                    ("where_clause", text(&where_clause(table, view, &base)?)),
                ]);
            }
            _ => return Ok(Vec::new()),
        }
        row.push(("id", table_id(table)));
        row.extend(
            ["dclocal_read_repair_chance", "read_repair_chance"]
                .map(|name| (name, Value::Double(0.0))),
        );
        row.extend(options_of(self.registry, table)?);
        Ok(vec![row])
    }
}

fn rows_of(call: Call<'_>, catalog: &Catalog, table: &Table) -> Result<Vec<Row>> {
    let describer = Describer { registry: &call.db.registry, catalog };
    let mut rows = Vec::new();
    match (table.keyspace.as_str(), table.name.as_str()) {
        ("system", "local") => {
            let (mut row, of_host) = (describer.local()?, call.host.map(Host::local));
            for (name, value) in of_host.unwrap_or_default() {
                row.retain(|(own, _)| *own != name);
                row.push((name, value));
            }
            rows.push(row);
        }
        ("system", "amplification") => rows = amplification::rows(call.db, catalog),
        ("system_schema", "keyspaces") => rows = describer.keyspace_rows()?,
        ("system_schema", "types") => rows = describer.type_rows()?,
        ("system_schema", name) => {
            for other in catalog.all().iter().chain(system_tables()) {
                rows.append(&mut describer.table_rows(name, other)?);
            }
        }
        ("system_traces", name) => rows.extend(call.host.iter().flat_map(|host| host.traces(name))),
        _ => {}
    }
    Ok(rows)
}

/// A system table as it is now, in a memtable of its own, to be read like any other.
pub(in crate::cql) fn system_rows(
    call: Call<'_>,
    catalog: &Catalog,
    table: &Table,
) -> Result<ReadState> {
    let (registry, rows) = (&call.db.registry, rows_of(call, catalog, table)?);
    let schema = &table.schema;
    let mut batch = WriteBatch::default();
    for row in rows {
        let values = |columns: &[Column]| {
            let found =
                columns.iter().map(|column| row.iter().find(|(name, _)| *name == column.name));
            found.map(|found| Ok(found.ok_or(Malformed)?.1.clone())).collect::<Result<Vec<_>>>()
        };
        let mut key = EncodedKey::default();
        schema.keys.encode_row(
            (&values(schema.partition_key())?, &values(schema.clustering_key())?),
            &mut key,
        )?;
        batch.write_row(
            Destination { table: TableId(0), key: key.as_row_key(), key_user_bytes: 0 },
            WriteKind::Update,
            WriteTime::default(),
            |out| {
                out.set(Slot::MARKER, Some(&[]));
                let mut cells = row.iter().filter(|(name, _)| schema.keys.column(name).is_none());
                cells.try_for_each(|(name, value)| {
                    schema.place(name)?.write_anywhere(value.as_ref(), out)
                })
            },
        )?;
    }
    registry.store.read_state_of(batch)
}
