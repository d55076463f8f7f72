//! A small database with a bit of everything, whose files an input can replace.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::sim::history::Setup;
use crate::sim::machine::directory_on;
use crate::sim::{Crash, Machine};
use crate::storage::raw::manifest::{self, ManifestState, PendingManifest};
use crate::vfs::{FileName, FileNumber};
use crate::{
    Compression, Date, Db, Error, Filter, Options, Result, Row, Schema, Table, Timestamp, Type,
    Uuid, Value,
};

/// With commits in its log, and compound files.
pub(super) static LOGGED: LazyLock<Result<Fixture>> = LazyLock::new(Fixture::logged);
/// With one table, all of it flushed.
pub(super) static FLUSHED: LazyLock<Result<Fixture>> =
    LazyLock::new(|| Fixture::flushed(Compression::Never, Filter::default()));

pub(super) struct Fixture {
    files: BTreeMap<FileName, Vec<u8>>,
    pub catalog: ManifestState,
    pub schemas: Vec<Arc<Schema>>,
}

/// The rows of the table `nested`.
#[derive(Serialize, Deserialize)]
pub(super) struct Nested {
    tags: Vec<String>,
    scores: BTreeMap<String, Option<f32>>,
    children: Vec<Nested>,
    rank: Option<u16>,
}

impl Fixture {
    fn logged() -> Result<Self> {
        let (machine, db) = fill(Compression::Cold, Filter::default(), true)?;
        write_rows(&db, 2)?;
        db.sync()?;
        Self::take(&machine, &db)
    }

    pub fn flushed(compression: Compression, filter: Filter) -> Result<Self> {
        let (machine, db) = fill(compression, filter, false)?;
        ["dynamic", "nested"].into_iter().try_for_each(|name| db.drop_table(name))?;
        Self::take(&machine, &db)
    }

    fn take(machine: &Machine, db: &Db) -> Result<Self> {
        let schema = |name: &String| db.table(name).open().map(|table: Table| table.schema());
        let schemas = db.table_names().iter().map(schema).collect::<Result<_>>()?;
        machine.crash(Crash::Kill);
        let (directory, mut files) = (directory_on(&machine.disk)?, BTreeMap::new());
        for name in directory.list()?.iter().filter_map(|name| FileName::parse(name)) {
            let file = directory.open(name)?;
            files.insert(name, file.read_at(0, file.len()? as usize)?);
        }
        Ok(Self { files, catalog: manifest::read(&directory)?.0, schemas })
    }

    pub fn file(&self, name: FileName) -> Result<&[u8]> {
        self.files.get(&name).map(Vec::as_slice).ok_or_else(incomplete)
    }

    pub fn log_number(&self) -> Result<FileNumber> {
        Ok(self.catalog.segments.first().ok_or_else(incomplete)?.number)
    }

    /// Without the blank space at its end.
    pub fn log(&self) -> Result<Vec<u8>> {
        let bytes = self.file(FileName::Log(self.log_number()?))?;
        let used = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        Ok(bytes[..used].to_vec())
    }

    /// The newest file of the first table. It has rows and spans, and lies over an older one.
    pub fn sstable_number(&self) -> Result<FileNumber> {
        let newest = self.catalog.tables.values().next().and_then(|table| table.files().last());
        Ok(newest.ok_or_else(incomplete)?.number)
    }

    pub fn sstable(&self) -> Result<Vec<u8>> {
        Ok(self.file(FileName::SsTable(self.sstable_number()?))?.to_vec())
    }

    /// A machine with a copy of the database.
    pub fn copy(&self) -> Result<Machine> {
        self.copy_with(|_| None)
    }

    pub fn with_manifest(&self, bytes: &[u8]) -> Result<Machine> {
        self.copy_with(|name| (name == FileName::Manifest).then_some(bytes))
    }

    /// The manifest learns the new length of the file, and nothing else.
    pub fn with_file(&self, name: FileName, bytes: &[u8]) -> Result<Machine> {
        let machine = self.copy_with(|other| (other == name).then_some(bytes))?;
        let (mut catalog, len) = (self.catalog.clone(), bytes.len() as u64);
        let segments = catalog.segments.iter_mut();
        segments.filter(|log| FileName::Log(log.number) == name).for_each(|log| log.bytes = len);
        let runs = catalog.tables.values_mut().flat_map(|table| &mut table.runs);
        runs.flat_map(|run| &mut run.files)
            .filter(|file| FileName::SsTable(file.number) == name)
            .for_each(|file| Arc::make_mut(file).bytes = len);
        PendingManifest::write(&directory_on(&machine.disk)?, &catalog)?.publish()?;
        Ok(machine)
    }

    fn copy_with<'a>(&self, replace: impl Fn(FileName) -> Option<&'a [u8]>) -> Result<Machine> {
        let machine = Machine::new(0);
        let directory = directory_on(&machine.disk)?;
        for (&name, bytes) in &self.files {
            directory.create(name)?.write_at(0, replace(name).unwrap_or(bytes))?;
        }
        Ok(machine)
    }
}

fn setup() -> Setup {
    Setup { write_buffer_bytes: 16 << 10, file_bytes: 4096, ..Setup::default() }
}

pub(super) fn open(machine: &Machine, memory_maps: bool) -> Result<Db> {
    machine.open_with(Options::new(), &Setup { memory_maps, ..setup() })
}

fn incomplete() -> Error {
    Error::invalid("the specimen lacks a file")
}

fn fill(compression: Compression, filter: Filter, compound_files: bool) -> Result<(Machine, Db)> {
    let machine = Machine::new(0);
    let db = machine.open_with(Options::new(), &Setup { compound_files, ..setup() })?;
    let mut declared = db.table("declared").partition_key("p").column("p", Type::Text);
    declared = declared.clustering_key("c").column("c", Type::Int).column("count", Type::Counter);
    let mut dynamic = db.table("dynamic").token_order().partition_key("p").column("p", Type::Text);
    for (position, value) in every_type().iter().enumerate() {
        let (of, key) = (type_of(value), format!("k{position}"));
        declared = declared.column(&of.to_string(), of.clone());
        dynamic = match position % 2 {
            0 => dynamic.clustering_key(&key).column(&key, of),
            _ => dynamic.clustering_key_desc(&key).column(&key, of),
        };
    }
    declared = declared.caller_timestamps(Duration::ZERO).compression(compression).filter(filter);
    let _: [Table; 2] = [declared.create()?, dynamic.create()?];
    for round in 0..2 {
        write_rows(&db, round)?;
        db.flush()?;
    }
    Ok((machine, db))
}

fn type_of(scalar: &Value) -> Type {
    scalar.as_ref().value_type().unwrap_or(Type::Blob)
}

fn write_rows(db: &Db, round: i32) -> Result<()> {
    let values = every_type();
    let named = |value: &Value| (type_of(value).to_string(), value.clone());
    let full: Row = values.iter().map(named).collect();

    let declared: Table<String, i32> = db.table("declared").open()?;
    let mut batch = db.batch();
    for clustering in 0..6 {
        batch.put(
            &declared,
            "a",
            clustering * (round + 1),
            &Row::new().with("text", "aaaaaaaaaa"),
        )?;
    }
    batch.commit()?;
    declared.put("b", round, &full)?;
    declared.update("b", 0).set("int", round).ttl(Duration::from_secs(60)).commit()?;
    declared.update("b", 0).remove("text").increment("count", 2).commit()?;
    declared.using_timestamp(round.into()).update("c", 0).set("date", Date(round)).commit()?;
    declared.delete("a", round)?;
    declared.delete_range("a", round + 2..round + 4)?;
    declared.delete_partition("c")?;
    // A scan seeks past a span that hides this many rows of an older file.
    match round {
        0 => (0..9).try_for_each(|clustering| declared.put("d", clustering, &Row::new()))?,
        _ => declared.delete_range("d", ..8)?,
    }
    db.sync()?;

    let dynamic: Table<String, Vec<Value>> = db.table("dynamic").open()?;
    dynamic.put(round.to_string(), &values[..], &full)?;

    let nested: Table<i64, (), Nested> = db.table("nested").partition_key("p").open()?;
    let (tags, scores) = (vec!["tag".to_owned()], [("score".to_owned(), Some(0.5))].into());
    let child = Nested { tags: Vec::new(), scores, children: Vec::new(), rank: None };
    let row = Nested { tags, scores: BTreeMap::new(), children: vec![child], rank: Some(7) };
    nested.put(i64::from(round), (), &row)
}

fn every_type() -> Vec<Value> {
    vec![
        Value::Boolean(true),
        Value::TinyInt(-1),
        Value::SmallInt(2),
        Value::Int(3),
        Value::BigInt(-4),
        Value::Varint(1 << 70),
        Value::Float(0.5),
        Value::Double(-0.25),
        Value::Text("é\0".to_owned()),
        Value::Blob(vec![0, 1, 255]),
        Value::Timestamp(Timestamp(5)),
        Value::Date(Date(6)),
        Value::Uuid(Uuid::from_u128(0x0123_4567_89ab_1def_8123_4567_89ab_cdef)),
    ]
}
