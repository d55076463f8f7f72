//! A history's writes and reads as CQL statements.

use std::fmt::Write as _;
use std::ops::Bound;

use super::handle::{Handle, table_name};
use crate::cql::Param;
use crate::sim::history::{Change, Condition, Edit, Update, Write};
use crate::sim::layout::{Column, ColumnType, Derived, Element, Layout, TableNumber};
use crate::sim::model::Outcome;
use crate::sim::values::{text, value_of};
use crate::sim::words::joined;
use crate::{Db, ErrorKind, Result, Value};

#[derive(Default)]
pub(super) struct Statement {
    text: String,
    params: Vec<Param>,
}

impl Statement {
    fn add(
        &mut self,
        text: impl std::fmt::Display,
        values: impl IntoIterator<Item = Option<Value>>,
    ) {
        _ = write!(self.text, "{text}");
        self.params.extend(values.into_iter().map(Param::from));
    }

    pub fn batch(statements: impl Iterator<Item = Self>) -> Self {
        let mut batch = Self { text: "BEGIN UNLOGGED BATCH ".to_owned(), params: Vec::new() };
        for Self { text, params } in statements {
            batch.add(format_args!("{text}; "), []);
            batch.params.extend(params);
        }
        batch.add("APPLY BATCH", []);
        batch
    }

    /// `timestamp` is the one that the write's skew stands for.
    pub fn of_write(handle: &Handle, write: &Write, timestamp: Option<i64>) -> Self {
        let table = table_name(write.table);
        let ttl = write.ttl.map(|millis| format!("TTL {}", millis / 1000));
        let times: Vec<_> =
            ttl.into_iter().chain(timestamp.map(|micros| format!("TIMESTAMP {micros}"))).collect();
        let using = if times.is_empty() {
            String::new()
        } else {
            format!(" USING {}", times.join(" AND "))
        };
        let mut statement = Self::default();
        match &write.change {
            Change::Update(update) if update.insert => {
                statement.insert(handle, write, update);
                statement.add(using, []);
                return statement;
            }
            Change::Update(update) => {
                statement.add(format_args!("UPDATE {table}{using} SET "), []);
                for (position, (column, edit)) in update.edits.iter().enumerate() {
                    statement.add(if position == 0 { "" } else { ", " }, []);
                    statement.assign(*column, edit);
                }
            }
            Change::Increment(by) => statement
                .add(format_args!("UPDATE {table} SET count = count + ?"), [Some((*by).into())]),
            _ => statement.add(format_args!("DELETE FROM {table}{using}"), []),
        }
        statement.name_partition(handle, write.key.0);
        statement.name_rows(handle, write);
        statement
    }

    fn insert(&mut self, handle: &Handle, write: &Write, update: &Update) {
        let key = [handle.partitions.values(write.key.0), handle.clusterings.values(write.key.1)]
            .concat();
        let mut names =
            [handle.layout.partition_names(), handle.layout.clustering_names()].concat();
        let mut values: Vec<_> = key.into_iter().map(Some).collect();
        for (column, edit) in &update.edits {
            let Edit::Set(entries) = edit else { continue };
            names.push(column.name());
            values.push(value_of(*column, entries.iter().copied()));
        }
        let (table, markers) = (table_name(write.table), markers(values.len()));
        self.add(
            format_args!("INSERT INTO {table} ({}) VALUES ({markers})", names.join(", ")),
            values,
        );
        self.add(if update.condition.is_some() { " IF NOT EXISTS" } else { "" }, []);
    }

    fn assign(&mut self, column: Column, edit: &Edit) {
        let name = column.name();
        let of = |column, entries: &[(i64, i64)]| [value_of(column, entries.iter().copied())];
        match edit {
            Edit::Set(entries) => self.add(format_args!("{name} = ?"), of(column, entries)),
            Edit::Add(entries) => {
                self.add(format_args!("{name} = {name} + ?"), of(column, entries))
            }
            Edit::Prepend(entries) => {
                self.add(format_args!("{name} = ? + {name}"), of(column, entries))
            }
            Edit::Subtract(entries) => {
                let as_if = if column == Column::Items { column } else { Column::Tags };
                self.add(format_args!("{name} = {name} - ?"), of(as_if, entries));
            }
            Edit::SetItem(position, item) => {
                self.add(format_args!("{name}[{position}] = ?"), [item.map(text)])
            }
        }
    }

    fn name_partition(&mut self, handle: &Handle, partition: u8) {
        let relations = joined(
            handle.layout.partition_names().iter().map(|name| format!("{name} = ?")),
            " AND ",
        );
        self.add(
            format_args!(" WHERE {relations}"),
            handle.partitions.values(partition).iter().cloned().map(Some),
        );
    }

    /// Ends with the condition, if there is one.
    fn name_rows(&mut self, handle: &Handle, write: &Write) {
        let names = handle.layout.clustering_names();
        let update = match &write.change {
            Change::DeletePartition => return,
            Change::Update(update) if !update.writes_row() => return,
            Change::DeleteRange(range) => {
                let (lower, upper) = handle.clusterings.bounds(*range);
                for (bound, sign) in [(lower, '>'), (upper, '<')] {
                    let (Bound::Included(values) | Bound::Excluded(values)) = bound else {
                        continue;
                    };
                    let or_equal = if matches!(bound, Bound::Included(_)) { "=" } else { "" };
                    let (columns, markers) =
                        (names[..values.len()].join(", "), markers(values.len()));
                    self.add(
                        format_args!(" AND ({columns}) {sign}{or_equal} ({markers})"),
                        values.iter().cloned().map(Some),
                    );
                }
                return;
            }
            Change::Update(update) => Some(update),
            _ => None,
        };
        for (name, value) in names.iter().zip(handle.clusterings.values(write.key.1)) {
            self.add(format_args!(" AND {name} = ?"), [Some(value.clone())]);
        }
        match update.and_then(|update| update.condition) {
            None => {}
            Some(Condition::RowExists(_)) => self.add(" IF EXISTS", []),
            Some(Condition::Cell(column, value)) => {
                self.add(
                    format_args!(" IF {} = ?", column.name()),
                    [value_of(column, value.map(|value| (0, value)))],
                );
            }
        }
    }

    pub fn select(handle: &Handle, table: TableNumber, partition: Option<u8>) -> Self {
        let mut statement =
            Self { text: format!("SELECT * FROM {}", table_name(table)), params: Vec::new() };
        partition.into_iter().for_each(|partition| statement.name_partition(handle, partition));
        statement
    }

    /// All of a view, or what an index finds for `wanted`, or without it for any count.
    pub fn through(table: TableNumber, derived: Derived, wanted: Option<Element>) -> Self {
        let mut statement = Self::default();
        let Derived::Index(column) = derived else {
            statement.add(format_args!("SELECT * FROM {}", derived.name(table)), []);
            return statement;
        };
        let (operator, value) = match (column.of_type(), wanted) {
            (_, None) => (">=", Value::BigInt(i64::MIN)),
            (ColumnType::Number, Some(wanted)) => ("=", Value::BigInt(wanted.value)),
            (ColumnType::Text, Some(wanted)) => ("=", text(wanted.value)),
            (ColumnType::Set, Some(wanted)) => ("CONTAINS", Value::BigInt(wanted.key)),
            (ColumnType::Map | ColumnType::List, Some(wanted)) => ("CONTAINS", text(wanted.value)),
        };
        statement.add(
            format_args!(
                "SELECT * FROM {} WHERE {} {operator} ?",
                table_name(table),
                column.name()
            ),
            [Some(value)],
        );
        statement
    }

    pub fn run(self, db: &Db) -> Result<crate::cql::Rows> {
        db.prepare(&self.text)?.execute(self.params)
    }

    pub fn commit(self, db: &Db) -> Result<Outcome> {
        match self.run(db).and_then(|mut rows| rows.next().transpose()) {
            Ok(Some(row)) if row.get("[applied]") == Some(&Value::Boolean(false)) => {
                Ok(Outcome::ConditionFailed)
            }
            Ok(_) => Ok(Outcome::Done),
            Err(error)
                if error.kind() == ErrorKind::InvalidInput
                    && error.to_string().contains("items") =>
            {
                Ok(Outcome::Refused)
            }
            Err(error) => Err(error),
        }
    }
}

fn markers(count: usize) -> String {
    vec!["?"; count].join(", ")
}

pub(super) fn create_table(table: TableNumber, layout: &Layout) -> String {
    let types = layout.partition.iter().chain(layout.clustering.iter().map(|(of, _)| of));
    let key = [layout.partition_names(), layout.clustering_names()].concat();
    let columns = key.iter().zip(types).map(|(name, of)| format!("{name} {of}"));
    let columns =
        joined(columns.chain(layout.columns.iter().map(|column| column.declaration())), ", ");
    let primary_key = primary_key(layout.partition_names(), layout.clustering_names());
    let order = layout.clustering_names().iter().zip(&layout.clustering);
    let order = joined(
        order.map(|(name, (_, descends))| {
            format!("{name} {}", if *descends { "DESC" } else { "ASC" })
        }),
        ", ",
    );
    let order =
        if order.is_empty() { order } else { format!(" AND CLUSTERING ORDER BY ({order})") };
    let (name, ttl) = (table_name(table), layout.default_ttl / 1000);
    format!(
        "CREATE TABLE {name} ({columns}, {primary_key}) WITH default_time_to_live = {ttl}{order}"
    )
}

pub(super) fn create_derived(table: TableNumber, layout: &Layout, derived: Derived) -> String {
    let (name, base) = (derived.name(table), table_name(table));
    let (mut partition, mut clustering) =
        (layout.partition_names().to_vec(), layout.clustering_names().to_vec());
    match derived {
        Derived::Index(column) => {
            return format!("CREATE INDEX {name} ON {base} ({})", column.name());
        }
        Derived::ViewBy(Column::Count) => {
            _ = clustering.splice(..0, std::mem::replace(&mut partition, vec!["count"]))
        }
        Derived::ViewBy(column) => clustering.insert(0, column.name()),
        Derived::Copy => {}
    }
    let not_null = joined(
        partition.iter().chain(&clustering).map(|name| format!("{name} IS NOT NULL")),
        " AND ",
    );
    let primary_key = primary_key(&partition, &clustering);
    format!(
        "CREATE MATERIALIZED VIEW {name} AS SELECT * FROM {base} WHERE {not_null} {primary_key}"
    )
}

fn primary_key(partition: &[&str], clustering: &[&str]) -> String {
    format!(
        "PRIMARY KEY (({}){})",
        partition.join(", "),
        joined(clustering.iter().map(|name| format!(", {name}")), "")
    )
}
