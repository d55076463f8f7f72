//! A whole database as statements that Cassandra runs, and widerow too.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;

use super::describe::Describer;
use crate::cql::catalog::MAX_TTL_SECONDS;
use crate::cql::catalog::{Keyspace, MAIN, Table};
use crate::cql::define::flaw_of_name;
use crate::cql::define::table::MAX_NAME_LEN;
use crate::cql::read::{KeySpan, KeySpans, Scanner};
use crate::cql::syntax::MAX_STATEMENT_BYTES;
use crate::cql::syntax::ast::Object;
use crate::db::Db;
use crate::error::{Error, Malformed, Result};
use crate::row::{Cell, Direction, KeyRange, LiveRow, RowKey, Slot};
use crate::schema::{Codec, Column, DYNAMIC, Role, Schema, Stored};
use crate::storage::ReadState;
use crate::time::Millis;
use crate::value::{Type, Value, quote_name};

/// Past this, each further cell of a row gets a statement of its own, and so do the further elements of a
/// collection.
const SHARED_STATEMENT_BYTES: usize = 1 << 20;

/// The statements that make a database again: its schema, then each table's rows, with the
/// timestamp of every cell and the time that it has left to live.
///
/// Each table is read as it was when the dump began, a row at a time. An error is the last item. It
/// is [`TooLarge`](crate::ErrorKind::TooLarge) for a value that no statement can hold.
pub struct Dump {
    ready: VecDeque<String>,
    tables: VecDeque<(Table, Scanner)>,
}

fn scanner(table: &Table, read_state: ReadState) -> Scanner {
    let all = KeySpans::from_iter([KeySpan::Range(KeyRange::default())]);
    Scanner::new(table.entry.clone(), read_state, all, Direction::Forward)
}

/// A dynamic table, with the columns that its rows have declared: Cassandra knows no others.
fn declared(table: &Table, read_state: ReadState) -> Result<Table> {
    let mut rows = scanner(table, read_state);
    let mut types = BTreeMap::<String, Codec>::new();
    let mut note = |_: RowKey<'_>, row: LiveRow<'_>| {
        for Piece { name, value, is_nested, .. } in pieces(&table.schema, row)? {
            let plain = value.as_ref().value_type().filter(|_| !is_nested);
            let of = plain.map_or(Codec::Nested, Codec::Plain);
            if table.schema.keys.column(&name).is_some() {
                return Err(Error::mismatch(format_args!(
                    "{name} is the name of a key column and of a cell: rename the key column"
                )));
            }
            if table.schema.column(&name).is_none()
                && *types.entry(name.clone()).or_insert(of.clone()) != of
            {
                return Err(Error::mismatch(format_args!(
                    "{name} has values of several types, which CQL cannot declare"
                )));
            }
        }
        Ok(())
    };
    while rows.next(&mut note)?.is_some() {}
    let mut schema = table.schema.without_dynamic_columns();
    for (name, of) in types {
        schema.add_column(&name, of, Role::Regular)?;
    }
    Ok(Table { schema: Arc::new(schema), ..table.clone() })
}

/// A program can put a counter where CQL takes none: beside other columns, or in a table that expires or
/// has an index or a view. Such a counter is a `bigint` in the dump.
fn without_stray_counters(table: Table, derived: &[Table]) -> Table {
    let counts = |column: &Column| *column.value_type() == Type::Counter;
    let mut schema = Schema::clone(&table.schema);
    if !schema.columns.iter().all(counts) || schema.default_ttl.is_some() || !derived.is_empty() {
        for column in schema.columns.iter_mut().filter(|column| counts(column)) {
            column.codec = Codec::Plain(Type::BigInt);
        }
    }
    Table { schema: Arc::new(schema), ..table }
}

/// Refuses a table that a dump could not create again, with its indexes and views.
fn check_creatable(table: &Table, derived: &[Table]) -> Result<()> {
    if let Some(rule) = flaw_of_name(&table.name, MAX_NAME_LEN) {
        let name = quote_name(&table.name);
        return Err(Error::invalid(format_args!(
            "CQL cannot create a table named {name}, so no dump of it would load. \
             Make a backup, or for such names {rule}"
        )));
    }
    // Release 0.1 let `ALTER TYPE` put a duration there.
    match derived.iter().find(|one| !one.can_follow(&table.schema)) {
        Some(one) => Err(Error::invalid(format_args!(
            "the {} {} is keyed by a type with a duration, so no dump of it would load. \
             Drop it, or make a backup",
            one.object(),
            one.full_name()
        ))),
        None => Ok(()),
    }
}

/// The keyspace `main` is there from the start in widerow, though not in Cassandra.
fn statements_of_main(create: &str, keyspace: &Keyspace) -> impl Iterator<Item = String> {
    let alter = (!keyspace.has_default_options()).then(|| create.replacen("CREATE", "ALTER", 1));
    [create.replacen("KEYSPACE", "KEYSPACE IF NOT EXISTS", 1)].into_iter().chain(alter)
}

impl Dump {
    pub(in crate::cql) fn new(db: &Db) -> Result<Self> {
        let registry = &*db.registry;
        // No table comes or goes between the snapshot and the schema.
        let _locked = registry.lock_schema();
        let catalog = crate::cql::define::catalog_of(registry, MAIN.into());
        let (describer, snapshot) =
            (Describer { registry, catalog: &catalog }, registry.snapshot()?);
        let (mut ready, mut tables) = (VecDeque::new(), VecDeque::new());
        for (name, keyspace) in catalog.keyspaces()? {
            let all = describer.whole(&name, &keyspace)?;
            if name == MAIN && all.len() == 1 && keyspace.has_default_options() {
                continue;
            }
            for one in all {
                let table = match one.object {
                    Object::Table => catalog.find(Object::Table, &name, &one.name),
                    _ => None,
                };
                let Some(table) = table else {
                    match one.object {
                        Object::Keyspace if name == MAIN => {
                            ready.extend(statements_of_main(&one.statement, &keyspace));
                        }
                        _ => ready.push_back(one.statement),
                    }
                    continue;
                };
                let derived = catalog.derived_from(&table);
                let table = without_stray_counters(table, &derived);
                check_creatable(&table, &derived)?;
                let read_state =
                    snapshot.get(&table.own_entry()?.tree.id).ok_or(Malformed)?.clone();
                ready.push_back(match table.schema.is_dynamic() {
                    true => describer.one(&declared(&table, read_state.clone())?)?.statement,
                    false => describer.one(&table)?.statement,
                });
                tables.push_back((table.clone(), scanner(&table, read_state)));
            }
        }
        Ok(Self { ready, tables })
    }
}

impl Iterator for Dump {
    /// One statement, with its `;`.
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            let (table, rows) = self.tables.front_mut()?;
            match rows.next(|key, row| statements_of(table, key, row)) {
                Ok(Some(statements)) => self.ready.extend(statements),
                Ok(None) => drop(self.tables.pop_front()),
                Err(error) => {
                    self.tables.clear();
                    return Some(Err(error));
                }
            }
        }
        self.ready.pop_front().map(Ok)
    }
}

impl fmt::Debug for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dump").finish_non_exhaustive()
    }
}

/// When a cell was written, and the seconds that it has left: 0 is for ever.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Times {
    written: i64,
    left: i64,
}

impl Times {
    fn of(cell: &Cell<'_>, now: Millis) -> Self {
        let left = cell.end.seconds_after(now).unwrap_or(0);
        Self { written: cell.stamp.parts().0, left: left.min(MAX_TTL_SECONDS.into()) }
    }

    fn clause(self, table: &Table) -> String {
        match self {
            _ if table.holds_counters() => String::new(),
            Self { written, left: 0 } if table.schema.default_ttl.is_none() => {
                format!(" USING TIMESTAMP {written}")
            }
            Self { written, left } => format!(" USING TIMESTAMP {written} AND TTL {left}"),
        }
    }
}

/// A column's value, or those of its elements that follow each other and have the same times.
struct Piece {
    name: String,
    value: Value,
    is_nested: bool,
    times: Times,
    /// The size of its cells.
    bytes: usize,
}

fn pieces(schema: &Schema, row: LiveRow<'_>) -> Result<Vec<Piece>> {
    let (mut cells, mut all) = (row.cells(), Vec::<Piece>::new());
    while let Some(cell) = cells.next()? {
        let Some((name, stored)) = schema.read_cell(&cell)? else {
            continue;
        };
        let (times, is_element) = (Times::of(&cell, row.now), cell.slot.column != DYNAMIC);
        let has_room = |last: &Piece| last.times == times && last.bytes < SHARED_STATEMENT_BYTES;
        let earlier = all.pop_if(|last| is_element && last.name == name && has_room(last));
        let own_bytes = cell.value.len() + cell.slot.path.map_or(0, <[u8]>::len);
        let bytes = own_bytes + earlier.as_ref().map_or(0, |piece| piece.bytes);
        let mut value = earlier.map(|piece| piece.value);
        stored.add_to(&mut value, &cell)?;
        let is_nested = matches!(stored, Stored::Nested(_));
        all.extend(value.map(|value| Piece {
            name: name.to_owned(),
            value,
            is_nested,
            times,
            bytes,
        }));
    }
    Ok(all)
}

/// What `SET` says to add a piece to what is there.
fn addition(Piece { name, value, .. }: &Piece) -> String {
    let name = quote_name(name);
    let Value::User(fields) = value else {
        return format!("{name} = {name} + {}", value.to_literal());
    };
    let set = fields.iter().filter_map(|(field, value)| {
        Some(format!("{name}.{} = {}", quote_name(field), value.as_ref()?.to_literal()))
    });
    set.collect::<Vec<_>>().join(", ")
}

fn statements_of(table: &Table, key: RowKey<'_>, row: LiveRow<'_>) -> Result<Vec<String>> {
    let (schema, target) = (&table.schema, table.full_name());
    let mut values: Vec<Value> = schema.keys.decode_partition(key)?;
    if matches!(&values[..], [only] if only.as_ref().with_bytes(<[u8]>::is_empty)) {
        return Err(Error::invalid(
            "a row has an empty partition key, which CQL refuses, so no dump of it would load. \
             Delete it, or make a backup",
        ));
    }
    if !key.is_static() {
        values.append(&mut schema.keys.decode_clustering(key)?);
    }
    let names = table.primary_key().map(|column| column.to_string());
    let key: Vec<(String, String)> =
        names.zip(values.iter().map(|value| value.to_literal().to_string())).collect();
    let equal = |(name, value): &(String, String)| format!("{name} = {value}");
    let update = |times: Times, set: String| {
        let key = key.iter().map(equal).collect::<Vec<_>>().join(" AND ");
        format!("UPDATE {target}{} SET {set} WHERE {key};", times.clause(table))
    };

    let marker = row
        .cells()
        .next()?
        .filter(|cell| cell.slot == Slot::MARKER && !table.holds_counters())
        .map(|cell| Times::of(&cell, row.now));
    let mut wholes: BTreeMap<Times, Vec<(String, String)>> =
        marker.map(|times| (times, Vec::new())).into_iter().collect();
    let (mut additions, mut bytes) = (Vec::new(), 0);
    for pieces in pieces(schema, row)?.chunk_by(|one, other| one.name == other.name) {
        let counts = schema
            .column(&pieces[0].name)
            .is_some_and(|column| *column.value_type() == Type::Counter);
        match pieces {
            [Piece { name, value, times, .. }] if !counts => {
                let cell = (quote_name(name), value.to_literal().to_string());
                bytes += cell.1.len();
                match bytes {
                    ..=SHARED_STATEMENT_BYTES => wholes.entry(*times).or_default().push(cell),
                    _ => additions.push(update(*times, equal(&cell))),
                }
            }
            _ => additions.extend(pieces.iter().map(|piece| update(piece.times, addition(piece)))),
        }
    }
    let statements = wholes.into_iter().map(|(times, cells)| {
        if Some(times) != marker {
            return update(times, cells.iter().map(equal).collect::<Vec<_>>().join(", "));
        }
        let (names, values): (Vec<_>, Vec<_>) = key.iter().cloned().chain(cells).unzip();
        format!(
            "INSERT INTO {target} ({}) VALUES ({}){};",
            names.join(", "),
            values.join(", "),
            times.clause(table)
        )
    });
    let all: Vec<String> = statements.chain(additions).collect();
    match all.iter().map(String::len).find(|&len| len > MAX_STATEMENT_BYTES) {
        Some(len) => Err(Error::too_large("the statement for one value", len, MAX_STATEMENT_BYTES)),
        None => Ok(all),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_whose_column_has_come_to_hold_a_duration_stops_the_dump() {
        let directory = tempfile::tempdir().unwrap();
        let db = Db::open(directory.path()).unwrap();
        db.execute("CREATE TABLE t (k int PRIMARY KEY, v int)").unwrap();
        db.execute("CREATE INDEX by_v ON t (v)").unwrap();
        db.registry
            .alter_unchecked("t", |schema| schema.columns[0].codec = Codec::Plain(Type::Duration));
        let refusal = db.dump().unwrap_err().to_string();
        assert!(refusal.contains("the index main.by_v is keyed by"), "{refusal}");
        db.execute("DROP INDEX by_v").unwrap();
        assert_eq!(db.dump().unwrap().count(), 2);
    }
}
