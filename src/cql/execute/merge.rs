//! `ORDER BY` across partitions.
//!
//! Each partition is read in that order already, so a merge holds one row from each and sorts
//! nothing. Rows that tie come in the order of their partitions, as in Cassandra.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::columns::KeyColumn;
use super::projection::Projection;
use super::rank::Rank;
use super::walk::Walk;
use crate::cql::ResultRow;
use crate::cql::syntax::ast::Direction;
use crate::{Result, Type};

/// A column of `ORDER BY`.
pub(super) struct SortColumn {
    pub key: KeyColumn,
    pub of: Type,
    pub direction: Direction,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Ascending(Rank),
    Descending(Reverse<Rank>),
}

pub(super) struct Merge {
    walks: Vec<Walk>,
    order: Vec<SortColumn>,
    projection: Projection,
    /// The next row of each walk, under its place in the order and the walk's index.
    heads: BTreeMap<(Vec<Place>, usize), ResultRow>,
    /// The walks that have no row in `heads`, and may have more.
    due: Vec<usize>,
}

impl Merge {
    pub fn new(walks: Vec<Walk>, order: Vec<SortColumn>, projection: Projection) -> Self {
        Self { due: (0..walks.len()).collect(), walks, order, projection, heads: BTreeMap::new() }
    }

    pub fn next_row(&mut self) -> Result<Option<ResultRow>> {
        while let Some(index) = self.due.pop() {
            let head = self.walks[index].next_with(|found| {
                let mut places = Vec::with_capacity(self.order.len());
                for column in &self.order {
                    let rank = Rank::of(column.of, found.key(column.key)?);
                    places.push(match column.direction {
                        Direction::Ascending => Place::Ascending(rank),
                        Direction::Descending => Place::Descending(Reverse(rank)),
                    });
                }
                Ok(((places, index), self.projection.read(found)?))
            })?;
            self.heads.extend(head);
        }
        let Some(((_, index), row)) = self.heads.pop_first() else { return Ok(None) };
        self.due.push(index);
        Ok(Some(row))
    }
}
