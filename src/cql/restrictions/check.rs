//! A restriction with its values filled in, to test rows with.

use super::restriction::{Restriction, Shape, Test};
use crate::cql::expr::Env;
use crate::error::Result;
use crate::schema::derivation::{Allows, lets_through};
use crate::schema::projection::ColumnBatch;
use crate::value::{Type, Value};

enum Wanted {
    /// Ascending.
    OneOf(Vec<Value>),
    Bound(Allows, Value),
    Contains(Value),
    ContainsKey(Value),
    Entry(Value, Value),
    Anything,
}

pub(in crate::cql) struct Check {
    /// Where a row's values have the restriction's columns.
    places: Vec<usize>,
    shape: Shape,
    of: Type,
    wanted: Wanted,
}

/// Whether a collection of type `of` has `item` among its values.
pub(in crate::cql) fn contains(of: &Type, whole: &Value, item: &Value) -> bool {
    match (of, whole) {
        (Type::List(of) | Type::Set(of), Value::List(items) | Value::Set(items)) => {
            items.iter().any(|held| of.compare(held, item).is_eq())
        }
        (Type::Map(_, of), Value::Map(entries)) => {
            (entries.iter()).any(|(_, held)| of.compare(held, item).is_eq())
        }
        _ => false,
    }
}

/// What a map of type `of` has at `key`.
pub(in crate::cql) fn value_at<'a>(of: &Type, map: &'a Value, key: &Value) -> Option<&'a Value> {
    let (Type::Map(keys, _), Value::Map(entries)) = (of, map) else {
        return None;
    };
    let found = entries.binary_search_by(|(held, _)| keys.compare(held, key));
    found.ok().map(|place| &entries[place].1)
}

impl Check {
    pub(in crate::cql) fn new(from: &Restriction, places: &[usize], env: Env<'_>) -> Result<Self> {
        let wanted = match &from.test {
            Test::Equal(_) | Test::In(_) => Wanted::OneOf(from.choices(env)?),
            Test::Bound(allows, bound) => Wanted::Bound(*allows, from.operand(bound, env)?),
            Test::Contains(item) => Wanted::Contains(from.operand(item, env)?),
            Test::ContainsKey(key) => Wanted::ContainsKey(from.operand(key, env)?),
            Test::Entry(key, value) => {
                Wanted::Entry(from.operand(key, env)?, from.operand(value, env)?)
            }
            Test::NotNull => Wanted::Anything,
        };
        let (places, shape, of) = (places.to_vec(), from.shape, from.order());
        Ok(Self { places, shape, of, wanted })
    }

    pub(in crate::cql) fn passes(&self, row: &[Option<Value>]) -> bool {
        let mut values = self.places.iter().map(|&place| &row[place]);
        match self.shape {
            Shape::Tuple => self.accepts(&Value::Tuple(values.cloned().collect())),
            _ => values.all(|value| value.as_ref().is_some_and(|value| self.accepts(value))),
        }
    }

    /// As [`passes`](Self::passes), for a row of a batch of the inputs.
    #[inline]
    pub(in crate::cql) fn passes_in(&self, batch: &ColumnBatch, row: usize) -> bool {
        let mut values =
            self.places.iter().map(|&place| batch.columns()[place].get(row).map(Value::from));
        match self.shape {
            Shape::Tuple => self.accepts(&Value::Tuple(values.collect())),
            _ => values.all(|value| value.is_some_and(|value| self.accepts(&value))),
        }
    }

    fn accepts(&self, value: &Value) -> bool {
        let of = &self.of;
        match &self.wanted {
            Wanted::OneOf(choices) => {
                (choices.binary_search_by(|choice| of.compare(choice, value))).is_ok()
            }
            Wanted::Bound(allows, bound) => lets_through(*allows, of.compare(value, bound)),
            Wanted::Contains(item) => contains(of, value, item),
            Wanted::ContainsKey(key) => value_at(of, value, key).is_some(),
            Wanted::Entry(key, wanted) => match (of, value_at(of, value, key)) {
                (Type::Map(_, of), Some(held)) => of.compare(held, wanted).is_eq(),
                _ => false,
            },
            Wanted::Anything => true,
        }
    }
}
