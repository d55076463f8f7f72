//! One order over all JSON values: by kind, and within a kind as one would expect. 2 equals 2.0.

use std::borrow::Borrow;
use std::cmp::Ordering;

use serde_json::Number;

use super::Json;

/// Indexes store these numbers.
pub(super) fn kind_of(value: &Json) -> i8 {
    match value {
        Json::Null => 0,
        Json::Bool(_) => 1,
        Json::Number(_) => 2,
        Json::String(_) => 3,
        Json::Array(_) => 4,
        Json::Object(_) => 5,
    }
}

pub(super) fn compare(a: &Json, b: &Json) -> Ordering {
    match (a, b) {
        (Json::Bool(a), Json::Bool(b)) => a.cmp(b),
        (Json::Number(a), Json::Number(b)) => compare_numbers(a, b),
        (Json::String(a), Json::String(b)) => a.cmp(b),
        (Json::Array(a), Json::Array(b)) => a.iter().map(Ordered).cmp(b.iter().map(Ordered)),
        (Json::Object(a), Json::Object(b)) => {
            // Any crate of the program can make serde_json keep fields in the order of their insertion.
            let [a, b] = [a, b].map(|fields| {
                let mut fields =
                    Vec::from_iter(fields.iter().map(|(name, value)| (name, Ordered(value))));
                fields.sort_unstable();
                fields
            });
            a.cmp(&b)
        }
        _ => kind_of(a).cmp(&kind_of(b)),
    }
}

/// It never turns the order of two numbers round, but may make large integers equal.
pub(super) fn rounded(number: &Number) -> f64 {
    // The sum turns -0 into 0.
    number.as_f64().unwrap_or_default() + 0.0
}

fn compare_numbers(a: &Number, b: &Number) -> Ordering {
    let whole = |number: &Number| number.as_i128().unwrap_or(rounded(number) as i128);
    rounded(a).total_cmp(&rounded(b)).then_with(|| whole(a).cmp(&whole(b)))
}

/// A value, or a reference to one, in that order.
pub(super) struct Ordered<J>(pub J);

impl<J: Borrow<Json>> Ord for Ordered<J> {
    fn cmp(&self, other: &Self) -> Ordering {
        compare(self.0.borrow(), other.0.borrow())
    }
}

impl<J: Borrow<Json>> PartialOrd for Ordered<J> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<J: Borrow<Json>> PartialEq for Ordered<J> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<J: Borrow<Json>> Eq for Ordered<J> {}
