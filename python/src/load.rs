//! Bulk loads an Arrow stream, into a table that may have to be made for it.

use std::time::{Duration, Instant};

use parking_lot::RwLock;
use pyo3::prelude::*;
use siphasher::sip::SipHasher13;
use widerow::cql::Session;
use widerow::{Column, ErrorKind, Loaded, Schema, Table, Type, quote_name};

use crate::arrow::{Columns, Incoming, cql_type_of};
use crate::errors::{Result, at, mismatch};

/// Each check waits for the GIL.
const BETWEEN_SIGNALS: Duration = Duration::from_millis(100);

/// The columns of a primary key. None at all stand for whatever the table has.
pub struct Key {
    pub partition: Vec<String>,
    pub clustering: Vec<String>,
}

/// Whoever may write holds `writers` for reading.
pub fn run(
    mut session: Session,
    writers: &RwLock<()>,
    name: &str,
    key: &Key,
    batches: Incoming,
) -> Result<Loaded> {
    let writing = writers.read();
    let is_new = match session.table(name) {
        Err(error) if error.kind() == ErrorKind::NotFound && key.partition.is_empty() => {
            let hint = format_args!("{error}; with a partition_key, the load creates the table");
            return Err(widerow::Error::new(error.kind(), hint).into());
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {
            match create(&mut session, name, key, &batches.schema()) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => false,
                created => created.map(|()| true)?,
            }
        }
        found => found.map(|_| false)?,
    };
    let table = session.table(name)?;
    key.check(&table.schema()).map_err(at(name))?;
    let loaded = fill(&table, batches);
    drop(writing);
    // A table that was made in vain is dropped, so that the next try can have another key. It must be
    // empty: a failed commit may be whole, and other threads may have written to it.
    if is_new
        && loaded.is_err()
        && let Some(_alone) = writers.try_write()
        && table.scan().next().is_none()
    {
        _ = session.execute(&format!("DROP TABLE {name}"));
    }
    loaded
}

impl Key {
    fn check(&self, schema: &Schema) -> widerow::Result<()> {
        let own = [schema.partition_key(), schema.clustering_key()]
            .map(|key| Vec::from_iter(key.iter().map(Column::name)));
        let given = [&self.partition, &self.clustering]
            .map(|key| Vec::from_iter(key.iter().map(|name| name_in(schema, name))));
        let [partition, clustering] = &own;
        match own == given || given.iter().all(Vec::is_empty) {
            true => Ok(()),
            false => Err(mismatch(format_args!(
                "it has the partition key {partition:?}, and the clustering key {clustering:?}"
            ))),
        }
    }
}

/// `name` has been parsed as a table's, so it can stand in a statement.
fn create(
    session: &mut Session,
    name: &str,
    key: &Key,
    schema: &arrow_schema::Schema,
) -> widerow::Result<()> {
    if let Some(missing) =
        key.partition.iter().chain(&key.clustering).find(|name| schema.index_of(name).is_err())
    {
        let known = Vec::from_iter(schema.fields().iter().map(|field| field.name()));
        return Err(mismatch(format_args!(
            "the data has no column {missing:?} for the key, only {known:?}"
        )));
    }
    let keyspace = name.rfind('.').map_or("", |point| &name[..=point]);
    let mut name_type = |fields: &str| {
        // Named after its fields, so that an older type of the same name is the same type.
        let name = format!("struct_{:016x}", stable_hash(fields));
        session
            .execute(&format!("CREATE TYPE IF NOT EXISTS {keyspace}{name} ({fields})"))
            .map(|_| name)
    };
    let mut columns = String::new();
    for field in schema.fields() {
        let of = cql_type_of(field, &mut name_type).map_err(at(field.name()))?;
        columns += &format!("{} {of}, ", quote_name(field.name()));
    }
    let partition = Vec::from_iter(key.partition.iter().map(|name| quote_name(name))).join(", ");
    let clustering =
        String::from_iter(key.clustering.iter().map(|name| format!(", {}", quote_name(name))));
    session
        .execute(&format!("CREATE TABLE {name} ({columns}PRIMARY KEY (({partition}){clustering}))"))
        .map(drop)
}

/// Databases hold names made of it, so it must never change: SipHash-1-3 with a key of zeros, of the
/// text and a byte of ones.
fn stable_hash(text: &str) -> u64 {
    SipHasher13::new().hash(&[text.as_bytes(), &[0xff]].concat())
}

/// A table's own name for a column of the data. CQL folds the names that it is given to lower case.
pub fn name_in<'a>(schema: &'a Schema, given: &'a str) -> &'a str {
    schema
        .column(given)
        .or_else(|| schema.column(&given.to_lowercase()))
        .map_or(given, Column::name)
}

fn fill(table: &Table, batches: Incoming) -> Result<Loaded> {
    let (schema, given) = (table.schema(), batches.schema());
    let names = Vec::from_iter(given.fields().iter().map(|field| name_in(&schema, field.name())));
    let type_of =
        |name: &&str| schema.column(name).map_or(Type::Any, |column| column.value_type().clone());
    let types = Vec::from_iter(names.iter().map(type_of));
    let key = Vec::from_iter(
        schema.partition_key().iter().chain(schema.clustering_key()).map(Column::name),
    );

    let (mut load, mut done, mut checked) = (table.load()?, 0, Instant::now());
    let mut inserts = load.inserts(&names)?;
    let check_signals = || Python::attach(|py| py.check_signals());
    for batch in batches {
        let batch = batch?;
        let columns = Columns::new(&batch, &types, |place| key.contains(&names[place]))?;
        for start in columns.chunk_starts() {
            columns.visit_chunk(start, done, |values| inserts.add(values))?;
            if checked.elapsed() > BETWEEN_SIGNALS {
                check_signals()?;
                checked = Instant::now();
            }
        }
        done += batch.num_rows();
    }
    check_signals()?;
    Ok(load.commit()?)
}
