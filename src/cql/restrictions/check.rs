//! A restriction with its values filled in, to test rows with.

use super::restriction::{EQUAL, Restriction, Shape, Test};
use crate::cql::expr::Env;
use crate::error::Result;
use crate::row::compare;
use crate::schema::derivation::{Allows, lets_through};
use crate::schema::projection::{ColumnBatch, ColumnValues};
use crate::value::{Timestamp, Type, Value, compare_floats};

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

    /// As [`passes`](Self::passes) for each row of a batch of the inputs. It clears the places of those that fail.
    pub(in crate::cql) fn apply(&self, batch: &ColumnBatch, passing: &mut [bool]) {
        let columns = || self.places.iter().map(|&place| &batch.columns()[place]);
        if let Shape::Tuple = self.shape {
            for (row, passes) in passing.iter_mut().enumerate().filter(|(_, passes)| **passes) {
                let values = columns().map(|values| values.get(row).map(Value::from));
                *passes = self.accepts(&Value::Tuple(values.collect()));
            }
            return;
        }
        for values in columns() {
            let nulls = values.nulls().unwrap_or_default();
            passing.iter_mut().zip(nulls).for_each(|(passes, is_null)| *passes &= !is_null);
            if self.apply_to_scalars(values, passing).is_none() {
                for (passes, value) in passing.iter_mut().zip(values.iter()) {
                    *passes = *passes && value.is_some_and(|value| self.accepts(&value.into()));
                }
            }
        }
    }

    /// The quick way, for a comparison of numbers or texts with one value. `None` for any other.
    fn apply_to_scalars(&self, values: &ColumnValues, passing: &mut [bool]) -> Option<()> {
        fn keep(passing: &mut [bool], kept: impl Iterator<Item = bool>) {
            passing.iter_mut().zip(kept).for_each(|(passes, is_kept)| *passes &= is_kept);
        }
        let (allows, operand) = match &self.wanted {
            Wanted::OneOf(choices) if let [only] = &choices[..] => (EQUAL, only),
            Wanted::Bound(allows, bound) => (*allows, bound),
            _ => return None,
        };
        let allowed = |order| lets_through(allows, order);
        let integer = match *operand {
            Value::Text(ref text) => {
                let texts = values.texts()?;
                keep(passing, texts.map(|own| allowed(compare(own.as_bytes(), text.as_bytes()))));
                return Some(());
            }
            Value::Double(number) => {
                let doubles = values.doubles()?.iter();
                keep(passing, doubles.map(|&own| allowed(compare_floats(own, number))));
                return Some(());
            }
            Value::Timestamp(Timestamp(millis)) => millis,
            _ => operand.as_ref().as_integer()?.try_into().ok()?,
        };
        keep(passing, values.integers()?.iter().map(|own| allowed(own.cmp(&integer))));
        Some(())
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
