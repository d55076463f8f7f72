//! What the expressions of a statement read of each row.

use super::Expr;
use crate::cql::catalog::Placed;
use crate::value::Type;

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
pub(crate) struct Inputs {
    all: Vec<Input>,
    uses: Vec<Use>,
}

/// What one term needs of the input at a place.
pub(in crate::cql) struct Use {
    pub place: usize,
    /// The key and its type, if the term needs only that element of a set or a map.
    pub element: Option<(Expr, Type)>,
}

impl Inputs {
    /// Where a row's values have `input`, which is read from now on.
    pub fn place_of(&mut self, input: Input) -> usize {
        let place = self.all.iter().position(|known| *known == input).unwrap_or_else(|| {
            self.all.push(input);
            self.all.len() - 1
        });
        self.uses.push(Use { place, element: None });
        place
    }

    /// Notes that the last term to ask for `whole` takes only the element at `key` of it.
    pub(super) fn note_element(&mut self, whole: &Expr, key: &Expr, of: &Type) {
        if let (&Expr::Input(place), Expr::Constant(_) | Expr::Param(_)) = (whole, key)
            && matches!(&self.all[place], Input::Value(column) if column.column.is_thawed())
            && let Some(last) = self.uses.last_mut().filter(|last| last.place == place)
        {
            last.element = Some((key.clone(), of.clone()));
        }
    }

    /// Each at its place, and what is needed of them.
    pub(in crate::cql) fn into_parts(self) -> (Vec<Input>, Vec<Use>) {
        (self.all, self.uses)
    }

    pub fn columns(&self) -> impl Iterator<Item = &Placed> {
        self.all.iter().filter_map(|input| match input {
            Input::Value(column) | Input::Times(column, _) => Some(column),
            Input::Undeclared => None,
        })
    }
}
