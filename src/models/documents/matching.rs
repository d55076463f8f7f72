//! Conditions on a document.

use std::ops::{Bound, Not, RangeBounds};

use super::Json;
use super::order::{Ordered, kind_of};
use super::path::Path;

/// A condition on a document, for [`Documents::find`](super::Documents::find). `!` negates one.
///
/// Where a path leads to or through an array, it is enough that one element matches. Two conditions may
/// be met by different elements.
#[derive(Debug, Clone, PartialEq)]
pub struct Match(pub(super) Condition);

pub(super) type Bounds = (Bound<Json>, Bound<Json>);

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Condition {
    Within(Path, Bounds),
    All(Vec<Self>),
    Any(Vec<Self>),
    Not(Box<Self>),
}

impl Match {
    /// Every document.
    pub fn all() -> Self {
        Self(Condition::All(Vec::new()))
    }

    /// The field has this value. A missing field is not null. JSON makes null of NaN and the infinities.
    pub fn equal(path: &str, value: impl Into<Json>) -> Self {
        let value = value.into();
        let bounds = (Bound::Included(value.clone()), Bound::Included(value));
        Self(Condition::Within(Path::parse(path), bounds))
    }

    /// The field lies within `bounds`, and is of their kind: a number for numbers, text for text. An
    /// infinity, which JSON makes null, leaves its side open.
    pub fn range<T: Clone + Into<Json>>(path: &str, bounds: impl RangeBounds<T>) -> Self {
        let as_json = |bound: Bound<&T>, extreme: f64| match bound.cloned().map(T::into) {
            Bound::Included(Json::Null) | Bound::Excluded(Json::Null) => {
                Bound::Included(extreme.into())
            }
            other => other,
        };
        let bounds =
            (as_json(bounds.start_bound(), f64::MIN), as_json(bounds.end_bound(), f64::MAX));
        Self(Condition::Within(Path::parse(path), bounds))
    }

    /// The field has any value, even null.
    pub fn exists(path: &str) -> Self {
        Self::range::<Json>(path, ..)
    }

    /// Both hold.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        // A long chain stays flat, so that its length does not become a depth of recursion.
        let mut all = if let Condition::All(all) = self.0 { all } else { vec![self.0] };
        all.push(other.0);
        Self(Condition::All(all))
    }

    /// At least one holds.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        let mut any = if let Condition::Any(any) = self.0 { any } else { vec![self.0] };
        any.push(other.0);
        Self(Condition::Any(any))
    }
}

impl Not for Match {
    type Output = Self;

    fn not(self) -> Self {
        Self(Condition::Not(self.0.into()))
    }
}

impl Condition {
    pub fn is_equality(&self) -> bool {
        matches!(self, Self::Within(_, (low, high)) if low == high)
    }

    pub fn holds_for(&self, document: &Json) -> bool {
        match self {
            Self::Within(path, bounds) => {
                path.reach(document).into_iter().any(|value| is_within(value, bounds))
            }
            Self::All(all) => all.iter().all(|each| each.holds_for(document)),
            Self::Any(any) => any.iter().any(|each| each.holds_for(document)),
            Self::Not(other) => !other.holds_for(document),
        }
    }
}

pub(super) fn limits((low, high): &Bounds) -> [Option<&Json>; 2] {
    [low, high].map(|bound| match bound {
        Bound::Included(limit) | Bound::Excluded(limit) => Some(limit),
        Bound::Unbounded => None,
    })
}

fn is_within(value: &Json, bounds: &Bounds) -> bool {
    let ordered = (bounds.0.as_ref().map(Ordered), bounds.1.as_ref().map(Ordered));
    limits(bounds).into_iter().flatten().all(|limit| kind_of(limit) == kind_of(value))
        && ordered.contains(&Ordered(value))
}
