//! What a statement does to one column.

use std::sync::Arc;

use crate::cql::catalog::{Placed, Table};
use crate::cql::expr::{Env, Expr, Scope, apply, can_add, field_position, next_list_place};
use crate::cql::position::Position;
use crate::cql::syntax::ast::{Assignment, Inside, Part};
use crate::error::Result;
use crate::row::{LiveRow, RowBuilder, Slot};
use crate::schema::Place;
use crate::schema::elements::{ListPlace, field_path, key_path, write_elements};
use crate::table::Registry;
use crate::value::{Type, Value};

/// A part of a collection or of a user type.
pub(super) enum Element {
    /// Of a map or a set.
    Key(Expr, Type),
    /// Of a list.
    Place(Expr),
    Field(usize),
}

impl Element {
    /// Also gives the part's type, and the name of a marker for its value.
    pub(super) fn plan(
        scope: &mut Scope<'_>,
        column: &Placed,
        at: Position,
        inside: &Inside,
    ) -> Result<(Self, Type, String)> {
        let (of, name) = (column.value_type(), &column.column.name);
        let value = format!("value({name})");
        match (inside, of) {
            (Inside::Field(field), Type::User(user)) => {
                let place = field_position(of, field)?;
                Ok((
                    Self::Field(place),
                    user.fields[place].of.clone(),
                    format!("{name}.{}", field.text),
                ))
            }
            (Inside::Element(place), Type::List(item)) => {
                let place = scope.assign(place, &Type::Int, &format!("idx({name})"))?;
                Ok((Self::Place(place), Type::clone(item), value))
            }
            (Inside::Element(key), Type::Map(keys, item) | Type::Set(keys @ item)) => {
                let part = if matches!(of, Type::Set(_)) { "value" } else { "key" };
                let key = scope.assign(key, keys, &format!("{part}({name})"))?;
                Ok((Self::Key(key, Type::clone(keys)), Type::clone(item), value))
            }
            _ => Err(at.invalid(format!("{column} is of type {of}, which has no such part"))),
        }
    }
}

pub(super) enum Operation {
    Set(Expr),
    Delete,
    /// Adds to a number or to text, if there is one.
    Add(Expr),
    /// Adds to a set or a map, or to the end of a list.
    Extend(Expr),
    Prepend(Expr),
    /// Takes the given keys out of a set or a map.
    Remove(Expr, Type),
    /// Takes every item with one of the given values out of a list.
    Discard(Expr, Type),
    /// Null deletes.
    SetElement(Element, Expr),
    /// Adds to a counter, times 1 or -1.
    Count(Expr, i64),
}

pub(super) struct Edit {
    pub(super) column: Placed,
    pub(super) operation: Operation,
    pub(super) at: Position,
}

/// The cells of a list, as the write finds it.
type Items = Vec<(Vec<u8>, Vec<u8>)>;

/// What writing an edit takes.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub(super) registry: &'a Registry,
    pub(super) env: Env<'a>,
    /// The row before the statement, if an edit needs it.
    pub(super) before: Option<LiveRow<'a>>,
}

impl Edit {
    /// Without an assignment, the part is deleted.
    pub(super) fn plan(
        scope: &mut Scope<'_>,
        table: &Table,
        part: &Part,
        assignment: Option<&Assignment>,
    ) -> Result<Self> {
        let (column, at) = (table.column(&part.column)?, part.column.at);
        at.require(
            !column.is_key(),
            format_args!("{column} is in the primary key, and cannot change"),
        )?;
        let (of, name) = (column.value_type(), column.column.name.as_str());
        let is_thawed = column.column.is_thawed();
        let whole =
            || at.invalid(format!("{column} is {}: set it as a whole", column.column.codec));
        let operation = match (&part.inside, assignment, of) {
            (None, None, _) => Operation::Delete,
            (None, Some(Assignment::Add(by)), Type::Counter) => {
                Operation::Count(scope.assign(by, &Type::Counter, name)?, 1)
            }
            (None, Some(Assignment::Subtract(by)), Type::Counter) => {
                Operation::Count(scope.assign(by, &Type::Counter, name)?, -1)
            }
            (.., Type::Counter) => {
                return Err(
                    at.invalid(format!("a counter is not set: write {column} = {column} + 1"))
                );
            }
            (None, Some(Assignment::Set(value)), _) => {
                Operation::Set(scope.assign(value, of, name)?)
            }
            (None, Some(Assignment::Add(more)), _) if can_add(of) => {
                Operation::Add(scope.assign(more, of, name)?)
            }
            _ if !is_thawed => return Err(whole()),
            (Some(inside), None, _) => {
                let (element, ..) = Element::plan(scope, &column, at, inside)?;
                Operation::SetElement(element, Expr::Constant(None))
            }
            (
                Some(inside),
                Some(Assignment::Set(value)),
                Type::List(_) | Type::Map(..) | Type::User(_),
            ) => {
                let (element, of, name) = Element::plan(scope, &column, at, inside)?;
                Operation::SetElement(element, scope.assign(value, &of, &name)?)
            }
            (None, Some(Assignment::Add(more)), _) if of.is_collection() => {
                Operation::Extend(scope.assign(more, of, name)?)
            }
            (None, Some(Assignment::Prepend(more)), Type::List(_)) => {
                Operation::Prepend(scope.assign(more, of, name)?)
            }
            (None, Some(Assignment::Subtract(items)), Type::List(item)) => {
                Operation::Discard(scope.assign(items, of, name)?, Type::clone(item))
            }
            (None, Some(Assignment::Subtract(keys)), Type::Set(key) | Type::Map(key, _)) => {
                Operation::Remove(
                    scope.assign(keys, &Type::Set(Arc::clone(key)), name)?,
                    Type::clone(key),
                )
            }
            _ => return Err(at.invalid(format!("{column} is {of}, which cannot be changed so"))),
        };
        Ok(Self { column, operation, at })
    }

    pub(super) fn reads_first(&self) -> bool {
        matches!(
            self.operation,
            Operation::Add(_)
                | Operation::Discard(..)
                | Operation::SetElement(Element::Place(_), _)
                | Operation::Count(..)
        )
    }

    /// Writes all but counts, which are summed over a batch.
    pub(super) fn write(&self, context: Context<'_>, out: &mut RowBuilder<'_>) -> Result<()> {
        self.try_write(context, out).map_err(self.at.with_position())
    }

    fn try_write(&self, context: Context<'_>, out: &mut RowBuilder<'_>) -> Result<()> {
        let (Context { registry, env, before }, column) = (context, &self.column.column);
        let operand = match &self.operation {
            Operation::Count(..) => return Ok(()),
            Operation::Delete => None,
            Operation::Set(value)
            | Operation::Add(value)
            | Operation::Extend(value)
            | Operation::Prepend(value)
            | Operation::Remove(value, _)
            | Operation::Discard(value, _)
            | Operation::SetElement(_, value) => match value.is_unset(env) {
                true => return Ok(()),
                false => value.eval(env)?,
            },
        };
        let set_element = |path: &[u8], value: Option<&[u8]>, out: &mut RowBuilder<'_>| {
            out.set(Slot { column: column.id, path: Some(path) }, value);
        };
        let add = |value: &Value, out: &mut RowBuilder<'_>| {
            let first = match (value, &self.operation) {
                (Value::List(items), Operation::Prepend(_)) => {
                    next_list_place(registry, items.len()).in_front(items.len())
                }
                (Value::List(items), _) => next_list_place(registry, items.len()),
                _ => ListPlace::default(),
            };
            write_elements((column.id, column.value_type()), value, first, out);
        };
        match (&self.operation, operand.as_deref()) {
            (Operation::Set(_), value) if column.is_thawed() => {
                out.clear(column.id);
                value.into_iter().for_each(|value| add(value, out));
            }
            (Operation::Set(_), Some(value)) => {
                let place = match self.column.is_dynamic() {
                    true => Place::Dynamic(&column.name),
                    false => Place::Declared(column),
                };
                place.write_anywhere(value.as_ref(), out)?;
            }
            (Operation::Set(_) | Operation::Delete, _) => out.set(self.column.slot(), None),
            (Operation::Add(_), Some(more)) => {
                let (of, slot) = (column.value_type(), self.column.slot());
                if let Some(bytes) = before.map(|row| row.get(slot)).transpose()?.flatten() {
                    out.set(
                        slot,
                        Some(&apply('+', &Value::decode(of, bytes)?, more, of)?.to_bytes()),
                    );
                }
            }
            (Operation::Extend(_) | Operation::Prepend(_), Some(more)) => add(more, out),
            (Operation::Remove(_, of), Some(Value::Set(keys))) => {
                for key in keys {
                    set_element(&key_path(of, key), None, out);
                }
            }
            (Operation::Discard(_, of), Some(Value::List(unwanted))) => {
                for (path, bytes) in &self.items(before)? {
                    let item = Value::decode(of, bytes)?;
                    if unwanted.iter().any(|other| of.compare(other, &item).is_eq()) {
                        set_element(path, None, out);
                    }
                }
            }
            (Operation::SetElement(part, _), value) => {
                let path = self.path_of(part, context)?;
                set_element(&path, value.map(Value::to_bytes).as_deref(), out);
            }
            _ => {}
        }
        Ok(())
    }

    fn path_of(
        &self,
        element: &Element,
        Context { env, before, .. }: Context<'_>,
    ) -> Result<Vec<u8>> {
        let column = &self.column;
        let null = || self.at.invalid(format!("{column} has no element at null"));
        match element {
            Element::Field(place) => Ok(field_path(*place).to_vec()),
            Element::Key(key, of) => Ok(key_path(of, &*key.eval(env)?.ok_or_else(null)?).to_vec()),
            Element::Place(place) => {
                let Some(Value::Int(place)) = place.owned(env)? else {
                    return Err(null());
                };
                let mut items = self.items(before)?;
                match usize::try_from(place) {
                    Ok(place) if place < items.len() => Ok(items.swap_remove(place).0),
                    _ => Err(self.at.invalid(format!(
                        "{column} has {} items, and none at {place}",
                        items.len()
                    ))),
                }
            }
        }
    }

    fn items(&self, row: Option<LiveRow<'_>>) -> Result<Items> {
        let mut items = Items::new();
        if let Some(row) = row {
            let mut cells = row.cells();
            while let Some(cell) = cells.next()? {
                if let Some(path) =
                    cell.slot.path.filter(|_| cell.slot.column == self.column.column.id)
                {
                    items.push((path.to_vec(), cell.value.to_vec()));
                }
            }
        }
        Ok(items)
    }
}
