//! A row that is read where it lies.

use std::marker::PhantomData;

use super::Binding;
use crate::error::Result;
use crate::row::{LiveRow, RowKey};
use crate::schema::keys::Key;
use crate::schema::rows::{Row, RowType};
use crate::schema::{Place, Schema};
use crate::time::Millis;
use crate::value::{Timestamp, Value, ValueRef};

/// Names a table's types without owning one, so that a handle is `Send` whatever they are.
pub(super) type Types<P, C, R> = PhantomData<fn() -> (P, C, R)>;

/// A borrowed row, from [`Reader::get_with`](super::Reader::get_with) or
/// [`Scan::next_ref`](super::Scan::next_ref). Only what is asked for is decoded.
pub struct RowRef<'a, P = Vec<Value>, C = Vec<Value>, R = Row> {
    binding: &'a Binding,
    schema: &'a Schema,
    key: RowKey<'a>,
    row: LiveRow<'a>,
    types: Types<P, C, R>,
}

impl<'a, P: Key, C: Key, R: RowType> RowRef<'a, P, C, R> {
    #[inline]
    pub(super) fn new(
        binding: &'a Binding,
        schema: &'a Schema,
        key: RowKey<'a>,
        row: LiveRow<'a>,
    ) -> Self {
        Self { binding, schema, key, row, types: PhantomData }
    }

    /// The cell of a column outside the key. A type that [`ValueRef`] has no variant for is an error.
    #[inline(always)]
    pub fn get(&self, column: &str) -> Result<Option<ValueRef<'a>>> {
        self.blamed(self.place(column)?.lend(&self.row))
    }

    /// When the cell of a column expires. `None` if it never does, or if there is none.
    pub fn expiry(&self, column: &str) -> Result<Option<Timestamp>> {
        let end = self.row.cell(self.place(column)?.slot())?.map(|cell| cell.end);
        Ok(end.filter(|&end| end != Millis::NEVER).map(|end| Timestamp(end.0)))
    }

    #[inline(always)]
    fn place<'n>(&self, column: &'n str) -> Result<Place<'n>>
    where
        'a: 'n,
    {
        self.blamed(self.binding.shape.place_in(self.schema, column, Some(&self.row)))
    }

    /// The whole row.
    #[inline]
    pub fn decode(&self) -> Result<R> {
        self.blamed(R::read(self.schema, &self.binding.shape, &self.row))
    }

    /// Its partition key.
    #[inline(always)]
    pub fn partition_key(&self) -> Result<P> {
        self.blamed(self.schema.keys.decode_partition(self.key))
    }

    /// Its clustering key.
    #[inline(always)]
    pub fn clustering_key(&self) -> Result<C> {
        self.blamed(self.schema.keys.decode_clustering(self.key))
    }

    #[inline(always)]
    pub(super) fn item<T: super::scan::Item<P, C, R>>(&self) -> Result<T> {
        let row = || R::read(self.schema, &self.binding.shape, &self.row);
        self.blamed(T::join(&self.schema.keys, self.key, row))
    }

    /// Its key and its cells as they are stored.
    #[cfg(feature = "lab")]
    pub(crate) fn encoded(&self) -> (RowKey<'a>, LiveRow<'a>) {
        (self.key, self.row)
    }

    #[inline(always)]
    fn blamed<T>(&self, mut result: Result<T>) -> Result<T> {
        // It is changed in place, so that a large value need not move.
        if let Err(error) = &mut result {
            *error = self.binding.entry.with_table(error.clone());
        }
        result
    }
}

impl<P, C, R> std::fmt::Debug for RowRef<'_, P, C, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("RowRef").field(&self.binding.entry.tree.name).finish_non_exhaustive()
    }
}
