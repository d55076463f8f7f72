//! What the expressions of a statement read of each row.

use crate::cql::catalog::Placed;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Times {
    /// `writetime`, in microseconds.
    Written,
    /// `ttl`, in seconds.
    Left,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Input {
    Value(Placed),
    /// Of a column that is not frozen: a map from each key, place or field to its time.
    Times(Placed, Times),
    /// Every cell of a dynamic table that is not declared, by name.
    Undeclared,
}

#[derive(Default)]
pub(crate) struct Inputs(Vec<Input>);

impl Inputs {
    /// Where a row's values have `input`, which is read from now on.
    pub fn place_of(&mut self, input: Input) -> usize {
        self.0.iter().position(|known| *known == input).unwrap_or_else(|| {
            self.0.push(input);
            self.0.len() - 1
        })
    }

    /// Each at its place.
    pub fn into_vec(self) -> Vec<Input> {
        self.0
    }

    pub fn columns(&self) -> impl Iterator<Item = &Placed> {
        self.0.iter().filter_map(|input| match input {
            Input::Value(column) | Input::Times(column, _) => Some(column),
            Input::Undeclared => None,
        })
    }
}
