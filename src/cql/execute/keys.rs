//! The partitions, and the ranges within them, that a statement addresses.
//!
//! `IN` on several columns multiplies, so each key is put together only when it is needed.

use std::ops::Bound;

use crate::cql::position::Position;
use crate::{ErrorKind, Result, Value};

/// How many keys the `IN` lists of one statement may multiply into.
const MAX_COMBINATIONS: usize = 65_536;

pub(super) fn check_count(partitions: &Combinations, slices: &Slices, at: Position) -> Result<()> {
    if partitions.count().saturating_mul(slices.count().max(1)) > MAX_COMBINATIONS {
        let message = format_args!("the IN lists multiply into more than {MAX_COMBINATIONS} keys");
        return Err(at.error(ErrorKind::TooLarge, message));
    }
    Ok(())
}

/// Every key that takes one value from each list of choices, in the order of the lists.
#[derive(Debug)]
pub(super) struct Combinations {
    choices: Vec<Vec<Value>>,
}

impl Combinations {
    pub fn new(choices: Vec<Vec<Value>>) -> Self {
        Self { choices }
    }

    pub fn count(&self) -> usize {
        self.choices.iter().map(Vec::len).fold(1, usize::saturating_mul)
    }

    /// `index` is below `count`.
    pub fn get(&self, mut index: usize) -> Vec<Value> {
        let mut key = Vec::with_capacity(self.choices.len());
        for values in self.choices.iter().rev() {
            key.push(values[index % values.len()].clone());
            index /= values.len();
        }
        key.reverse();
        key
    }

    pub fn iter(&self) -> impl Iterator<Item = Vec<Value>> {
        (0..self.count()).map(|index| self.get(index))
    }
}

/// Ranges of clustering keys, in stored order: under each prefix, bounds on the next column.
#[derive(Debug)]
pub(super) struct Slices {
    pub prefixes: Combinations,
    pub lower: Bound<Value>,
    pub upper: Bound<Value>,
}

impl Slices {
    /// Everything under each prefix.
    pub fn under(prefixes: Combinations) -> Self {
        Self { prefixes, lower: Bound::Unbounded, upper: Bound::Unbounded }
    }

    pub fn count(&self) -> usize {
        self.prefixes.count()
    }

    /// `index` is below `count`.
    pub fn get(&self, index: usize) -> (Bound<Vec<Value>>, Bound<Vec<Value>>) {
        let prefix = self.prefixes.get(index);
        let under_prefix = |bound: &Bound<Value>| match bound {
            Bound::Unbounded if !prefix.is_empty() => Bound::Included(prefix.clone()),
            _ => bound.as_ref().map(|last| prefix.iter().chain([last]).cloned().collect()),
        };
        (under_prefix(&self.lower), under_prefix(&self.upper))
    }

    /// How many leading clustering columns are held to given values.
    pub fn fixed_columns(&self) -> usize {
        self.prefixes.choices.len()
    }

    pub fn is_whole_partition(&self) -> bool {
        self.fixed_columns() == 0
            && matches!((&self.lower, &self.upper), (Bound::Unbounded, Bound::Unbounded))
    }
}
