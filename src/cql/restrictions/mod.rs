//! The `WHERE` clause: what it may say, and which keys it leads to.

mod access_path;
mod check;
mod keys;
mod restriction;

pub(super) use access_path::{AccessPath, Filtering};
pub(super) use check::{Check, contains, value_at};
pub(super) use keys::{Keys, rows_of};
pub(super) use restriction::{
    Choices, EQUAL, Restriction, Shape, Test, allowed_by, contained, names_of, sole_operand,
};

use super::catalog::{Placed, Table};
use super::expr::{Expr, Scope};
use super::position::Position;
use super::syntax::ast::Relation;
use crate::error::Result;
use crate::schema::derivation::Source;

/// The relations of a statement, by the part of the row that they restrict.
#[derive(Default)]
pub(super) struct Restrictions {
    pub(super) tokens: Vec<Restriction>,
    /// In the key's order.
    pub(super) partition: Vec<Restriction>,
    /// In the key's order.
    pub(super) clustering: Vec<Restriction>,
    pub(super) others: Vec<Restriction>,
    /// The columns said to be `IS NOT NULL`.
    pub(super) not_null: Vec<Restriction>,
}

impl Restrictions {
    /// The `WHERE` clause of a view, which alone may say `IS NOT NULL`.
    pub(super) fn of_view(
        scope: &mut Scope<'_>,
        table: &Table,
        relations: &[Relation],
    ) -> Result<Self> {
        let mut all = Self::default();
        for relation in relations {
            let next = Restriction::plan(scope, table, relation)?;
            let group = match (&next.test, next.shape, next.column().source) {
                (Test::NotNull, ..) => &mut all.not_null,
                (_, Shape::Token, _) => &mut all.tokens,
                (.., Source::Partition(_)) => &mut all.partition,
                (.., Source::Clustering(_)) => &mut all.clustering,
                (.., Source::Cell(_)) => &mut all.others,
            };
            (group.iter()).try_for_each(|earlier| next.check_beside(earlier))?;
            group.push(next);
        }
        all.partition.sort_by_key(|one| one.column().source);
        all.clustering.sort_by_key(|one| one.column().source);
        Ok(all)
    }

    pub(super) fn plan(scope: &mut Scope<'_>, table: &Table, all: &[Relation]) -> Result<Self> {
        let all = Self::of_view(scope, table, all)?;
        match all.not_null.first() {
            Some(first) => Err(first.at.invalid("IS NOT NULL is for materialized views alone")),
            None => Ok(all),
        }
    }

    /// The `WHERE` clause of an `UPDATE` or a `DELETE`: whole partitions, or rows in them.
    pub(super) fn of_write(
        scope: &mut Scope<'_>,
        table: &Table,
        relations: &[Relation],
        at: Position,
    ) -> Result<Self> {
        let all = Self::plan(scope, table, relations)?;
        if let Some(other) = all.others.first() {
            let column = other.column();
            return Err(other.at.invalid(format!(
                "{column} is not in the primary key, by which a write finds its rows: \
                 test it with IF"
            )));
        }
        if let Some(token) = all.tokens.first() {
            return Err(token.at.invalid("a write cannot find its rows by token()"));
        }
        if let Some(open) = all.first_open(table.partition_key()) {
            return Err(
                at.invalid(format!("a write needs = or IN on {open}, of the partition key"))
            );
        }
        match all.clustering.get(all.sliced()) {
            Some(stray) => Err(stray.at.invalid(all.why_not_sliced(table, stray))),
            None => Ok(all),
        }
    }

    /// The key of an `INSERT`.
    pub(super) fn of_key(values: Vec<(Placed, Expr, Position)>) -> Result<Self> {
        let mut all = Self::default();
        for (column, value, at) in values {
            let is_new = !all.of_columns().any(|earlier| *earlier.column() == column);
            at.require(is_new, format_args!("{column} is set twice"))?;
            let group = if column.is_shared() { &mut all.partition } else { &mut all.clustering };
            let (of, test) = (column.value_type().clone(), Test::Equal(value));
            group.push(Restriction { columns: vec![column], shape: Shape::Column, test, of, at });
            group.sort_by_key(|one| one.column().source);
        }
        Ok(all)
    }

    /// Every restriction of a column.
    pub(super) fn of_columns(&self) -> impl Iterator<Item = &Restriction> {
        self.partition.iter().chain(&self.clustering).chain(&self.others)
    }

    /// The first of `columns` that has neither `=` nor `IN`.
    pub(super) fn first_open(&self, mut columns: impl Iterator<Item = Placed>) -> Option<Placed> {
        columns.find(|column| {
            !(self.of_columns()).any(|one| one.names_values() && one.is_about(column.source))
        })
    }

    /// Whether `=` holds a column to one value.
    pub(super) fn fixes(&self, column: &Placed) -> bool {
        (self.of_columns()).any(|one| one.is_about(column.source) && one.is_equality())
    }

    /// How many of the clustering restrictions, from the first, make ranges of keys.
    pub(super) fn sliced(&self) -> usize {
        let mut next = 0;
        let is_next = |one: &Restriction, next| one.column().source == Source::Clustering(next);
        let named = self.clustering.iter().take_while(|one| {
            let follows = one.names_values() && is_next(one, next);
            next += if follows { one.columns.len() } else { 0 };
            follows
        });
        let named = named.count();
        let bounds = self.clustering[named..].iter();
        named + bounds.take_while(|one| one.is_bound() && is_next(one, next)).count()
    }

    /// Why a clustering restriction makes no range of keys.
    fn why_not_sliced(&self, table: &Table, stray: &Restriction) -> String {
        let column = stray.column();
        let earlier = table.clustering_key().take_while(|one| one != column);
        match self.first_open(earlier) {
            Some(open) => format!("to restrict {column}, the query needs = or IN on {open}"),
            None => format!("the key does not lead to what {column} contains"),
        }
    }
}
