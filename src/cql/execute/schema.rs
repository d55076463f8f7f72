//! `CREATE TABLE`, `ALTER TABLE` and `DROP TABLE`.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::{columns, open, options};
use crate::cql::position::Position;
use crate::cql::syntax::ast::{
    AddColumns, ColumnDefinition, CreateTable, Direction, Name, PrimaryKey, TableOption,
};
use crate::{Db, ErrorKind, Result, Table, Type};

const DEFAULT_GC_GRACE: Duration = Duration::from_hours(10 * 24);

pub(super) fn create_table(db: &Db, create: &CreateTable) -> Result<()> {
    let CreateTable { table, columns, .. } = create;
    if !table.text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err(table.at.invalid("a table's name may hold only letters, digits and _"));
    }
    let [key] = &create.primary_keys[..] else {
        return Err(table.at.invalid("a table needs exactly one PRIMARY KEY"));
    };
    let cells = cell_types(columns, key)?;
    let holds_counters = check_counters(cells.into_values(), table.at)?;

    let mut builder =
        db.table(&table.text).fixed_columns().token_order().caller_timestamps(DEFAULT_GC_GRACE);
    for name in &key.partition {
        builder = builder.partition_key(&name.text);
    }
    for (name, direction) in key.clustering.iter().zip(directions(create, key)?) {
        builder = match direction {
            Direction::Ascending => builder.clustering_key(&name.text),
            Direction::Descending => builder.clustering_key_desc(&name.text),
        };
    }
    for ColumnDefinition { name, of } in columns {
        builder = builder.column(&name.text, *of);
    }
    let created: Result<Table> = options::apply(builder, &create.options, holds_counters)?.create();
    match created {
        Err(error) if create.if_not_exists && error.kind() == ErrorKind::AlreadyExists => Ok(()),
        created => created.map(drop).map_err(table.at.blame()),
    }
}

pub(super) fn add_columns(db: &Db, add: &AddColumns) -> Result<()> {
    let at = add.table.at;
    let schema = match open(db, &add.table) {
        Err(error) if add.if_exists && error.kind() == ErrorKind::NotFound => return Ok(()),
        table => table?.schema(),
    };
    if schema.is_dynamic() {
        return Err(at.invalid("this table is dynamic: a write may name any column as it is"));
    }
    let mut builder = db.table(&add.table.text);
    let mut added = HashSet::new();
    let mut types = Vec::new();
    for ColumnDefinition { name, of } in &add.columns {
        if schema.column(&name.text).is_none() && added.insert(&name.text) {
            builder = builder.column(&name.text, *of);
            types.push(*of);
        } else if !add.if_not_exists {
            return Err(name.at.invalid(format_args!("there is a column {name} already")));
        }
    }
    // The table stays what it was, of counters or not, even if it has no regular column yet.
    let was = if columns::holds_counters(&schema) { Type::Counter } else { Type::Blob };
    check_counters(types.into_iter().chain([was]), at)?;
    builder.open().map(|_: Table| ()).map_err(at.blame())
}

pub(super) fn set_options(
    db: &Db,
    table: &Name,
    if_exists: bool,
    options: &[TableOption],
) -> Result<()> {
    let holds_counters = match open(db, table) {
        Err(error) if if_exists && error.kind() == ErrorKind::NotFound => return Ok(()),
        table => columns::holds_counters(&table?.schema()),
    };
    let builder = options::apply(db.table(&table.text), options, holds_counters)?;
    builder.open().map(|_: Table| ()).map_err(table.at.blame())
}

pub(super) fn drop_table(db: &Db, table: &Name, if_exists: bool) -> Result<()> {
    match db.drop_table(&table.text) {
        Err(error) if if_exists && error.kind() == ErrorKind::NotFound => Ok(()),
        dropped => dropped.map_err(table.at.blame()),
    }
}

/// Checks the names, and gives the types of the columns outside the primary key.
fn cell_types<'a>(
    columns: &'a [ColumnDefinition],
    key: &PrimaryKey,
) -> Result<HashMap<&'a str, Type>> {
    let mut types = HashMap::new();
    for ColumnDefinition { name, of } in columns {
        if types.insert(name.text.as_str(), *of).is_some() {
            return Err(name.at.invalid(format_args!("{name} is defined twice")));
        }
    }
    for name in key.partition.iter().chain(&key.clustering) {
        let fault = match types.remove(name.text.as_str()) {
            Some(Type::Counter) => "is a counter, and cannot be in the primary key",
            Some(_) => continue,
            None if columns.iter().any(|column| column.name.text == name.text) => {
                "is in the primary key twice"
            }
            None => "is in the primary key, but is not defined",
        };
        return Err(name.at.invalid(format_args!("{name} {fault}")));
    }
    Ok(types)
}

/// Whether these regular columns are counters. It must be all of them or none.
fn check_counters(types: impl Iterator<Item = Type>, at: Position) -> Result<bool> {
    let kinds: HashSet<bool> = types.map(|of| of == Type::Counter).collect();
    if kinds.len() > 1 {
        return Err(at.invalid("outside its key, a table holds only counters or no counters"));
    }
    Ok(kinds.contains(&true))
}

/// The direction of each clustering column. Those after the last that is named ascend.
fn directions(create: &CreateTable, key: &PrimaryKey) -> Result<Vec<Direction>> {
    let mut directions = vec![Direction::Ascending; key.clustering.len()];
    for (index, ordering) in create.clustering_order.iter().enumerate() {
        if key.clustering.get(index).is_none_or(|name| name.text != ordering.column.text) {
            return Err(ordering.column.at.invalid(
                "CLUSTERING ORDER BY must name clustering columns, in the primary key's order",
            ));
        }
        directions[index] = ordering.direction;
    }
    Ok(directions)
}
