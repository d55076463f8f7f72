//! Compares the values of a key column exactly as the table orders them.

use crate::schema::keys;
use crate::{Type, Value};

/// A value's place among those of its type, lowest first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank(Vec<u8>);

impl Rank {
    pub fn of(of: Type, value: &Value) -> Self {
        Self(keys::sortable(of, value.as_ref()))
    }
}
