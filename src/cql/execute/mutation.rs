//! Checks an `INSERT`, `UPDATE` or `DELETE` against its table: which keys, and what befalls them.

use std::collections::{BTreeMap, HashMap};

use super::columns::{self, KeyColumn, Role};
use super::keys::{self, Combinations, Slices};
use super::literal;
use super::restrictions::Restrictions;
use crate::cql::position::Position;
use crate::cql::syntax::ast::{Action, Assignment, Name, Operator, Relation, Term, Write};
use crate::{Column, Error, Result, Schema, Type, Value};

pub(super) struct Mutation<'a> {
    pub partitions: Combinations,
    /// Whole clustering keys, unless the effect is on ranges or partitions.
    pub slices: Slices,
    pub effect: Effect<'a>,
}

pub(super) enum Effect<'a> {
    /// Unlike an update, it keeps the row alive even with no cells.
    Insert(Changes<'a>),
    Update(Changes<'a>),
    DeleteRows,
    DeleteRanges,
    DeletePartitions,
}

/// At most one change for each column.
pub(super) type Changes<'a> = BTreeMap<&'a str, Change>;

pub(super) enum Change {
    Set(Value),
    Remove,
    Add(i64),
}

impl<'a> Mutation<'a> {
    pub fn new(schema: &Schema, write: &'a Write) -> Result<Self> {
        let at = write.table.at;
        let (changes, relations) = match &write.action {
            Action::Insert(pairs) => return Self::insert(schema, pairs, at),
            Action::Update { assignments, relations } => {
                (assigned(schema, assignments)?, relations)
            }
            Action::Delete { columns, relations } => (removed(schema, columns)?, relations),
        };
        let (partitions, slices) = addressed(schema, relations, at)?;
        let open_columns = &schema.clustering_key()[slices.fixed_columns()..];
        let effect = match (changes.is_empty(), open_columns.is_empty()) {
            (true, _) if slices.is_whole_partition() => Effect::DeletePartitions,
            (true, false) => Effect::DeleteRanges,
            (true, true) => Effect::DeleteRows,
            (false, true) => Effect::Update(changes),
            (false, false) => return Err(needs_values("a write to cells", open_columns, at)),
        };
        Ok(Self { partitions, slices, effect })
    }

    fn insert(schema: &Schema, pairs: &'a [(Name, Term)], at: Position) -> Result<Self> {
        let (mut key_values, mut changes) = (HashMap::new(), Changes::new());
        for (name, term) in pairs {
            let is_repeated = match columns::role(schema, name)? {
                Role::Key(key, of) => {
                    key_values.insert(key, literal::key(schema, key, name, of, term)?).is_some()
                }
                Role::Cell(of) => changes.insert(&name.text, set(name, of, term)?).is_some(),
            };
            if is_repeated {
                return Err(name.at.invalid(format_args!("{name} is named twice")));
            }
        }
        if columns::holds_counters(schema) {
            return Err(at.invalid("a table of counters takes UPDATE, not INSERT"));
        }
        let (mut partition, mut clustering) = (Vec::new(), Vec::new());
        for (key, column) in columns::key_columns(schema) {
            let value = key_values.remove(&key).ok_or_else(|| {
                let name = columns::list([column]);
                at.invalid(format_args!("INSERT needs a value for {name}, of the primary key"))
            })?;
            match key {
                KeyColumn::Partition(_) => partition.push(vec![value]),
                KeyColumn::Clustering(_) => clustering.push(vec![value]),
            }
        }
        Ok(Self {
            partitions: Combinations::new(partition),
            slices: Slices::under(Combinations::new(clustering)),
            effect: Effect::Insert(changes),
        })
    }

    pub fn increments(&self) -> bool {
        let Effect::Update(changes) = &self.effect else { return false };
        changes.values().any(|change| matches!(change, Change::Add(_)))
    }
}

fn addressed(
    schema: &Schema,
    relations: &[Relation],
    at: Position,
) -> Result<(Combinations, Slices)> {
    for Relation { column, .. } in relations {
        if let Role::Cell(_) = columns::role(schema, column)? {
            return Err(column.at.invalid(format_args!(
                "a write picks its rows by the primary key, and {column} is not in it"
            )));
        }
    }
    let mut restrictions = Restrictions::new(schema, relations)?;
    let partitions = restrictions
        .take_partitions(schema)
        .ok_or_else(|| needs_values("a write", schema.partition_key(), at))?;
    let slices = restrictions.take_slices(schema);
    if let Some(stray) = restrictions.into_rest().first() {
        return Err(stray.name.at.invalid(format_args!(
            "{} can be restricted only if each clustering column before it has = or IN",
            stray.name
        )));
    }
    keys::check_count(&partitions, &slices, at)?;
    Ok((partitions, slices))
}

fn needs_values(subject: &str, key: &[Column], at: Position) -> Error {
    at.invalid(format_args!("{subject} needs = or IN on {}", columns::list(key)))
}

fn assigned<'a>(schema: &Schema, assignments: &'a [Assignment]) -> Result<Changes<'a>> {
    let mut changes = Changes::new();
    for Assignment { column, operator, term } in assignments {
        let of = cell_type(schema, column)?;
        let change = match (operator, changes.get(column.text.as_str())) {
            (Operator::Set, None) => set(column, of, term)?,
            (Operator::Add | Operator::Subtract, None) => add(0, column, of, *operator, term)?,
            (Operator::Add | Operator::Subtract, Some(&Change::Add(so_far))) => {
                add(so_far, column, of, *operator, term)?
            }
            _ => return Err(column.at.syntax(format_args!("{column} is set twice"))),
        };
        changes.insert(&column.text, change);
    }
    Ok(changes)
}

fn removed<'a>(schema: &Schema, names: &'a [Name]) -> Result<Changes<'a>> {
    let removal = |name: &'a Name| cell_type(schema, name).map(|_| (&*name.text, Change::Remove));
    names.iter().map(removal).collect()
}

fn cell_type(schema: &Schema, name: &Name) -> Result<Option<Type>> {
    match columns::role(schema, name)? {
        Role::Cell(of) => Ok(of),
        Role::Key(..) => {
            Err(name.at.invalid(format_args!("{name} is in the primary key, and cannot change")))
        }
    }
}

fn set(column: &Name, of: Option<Type>, term: &Term) -> Result<Change> {
    if of == Some(Type::Counter) {
        return Err(column.at.invalid(format_args!(
            "a counter can only be added to, as in UPDATE ... SET {column} = {column} + 1"
        )));
    }
    Ok(literal::cell(column, of, term)?.map_or(Change::Remove, Change::Set))
}

fn add(
    so_far: i64,
    column: &Name,
    of: Option<Type>,
    operator: Operator,
    term: &Term,
) -> Result<Change> {
    if of != Some(Type::Counter) {
        return Err(column.at.invalid(format_args!("cannot add to {column}: it is not a counter")));
    }
    let sign = if operator == Operator::Subtract { -1 } else { 1 };
    let amount = literal::required(column, Type::Counter, term)?.as_ref().as_integer();
    let total = amount.and_then(|amount| (i128::from(so_far) + sign * amount).try_into().ok());
    total.map(Change::Add).ok_or_else(|| {
        column.at.invalid(format_args!("the amount added to {column} does not fit in 64 bits"))
    })
}
