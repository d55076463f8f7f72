//! How a query gets to its rows, and whether it has to say `ALLOW FILTERING`.
//!
//! The rules are Cassandra's to the letter, so that a query that runs here runs there.

use super::Restrictions;
use super::restriction::{Choices, Restriction, Shape, Test, names_of};
use crate::cql::catalog::{Placed, Table};
use crate::cql::position::Position;
use crate::error::{Error, Result};
use crate::schema::derivation::{Index, Source, Terms};
use crate::value::Type;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::cql) enum Filtering {
    Allowed,
    Refused,
}

pub(in crate::cql) struct AccessPath {
    /// Whether the query names its partitions.
    pub(in crate::cql) names_partitions: bool,
    /// Whether Cassandra counts it as a query of an index, which limits its other clauses.
    pub(in crate::cql) is_indexed: bool,
    /// The indexes to ask, and what to ask each.
    pub(in crate::cql) indexes: Vec<(Table, Restriction)>,
}

fn serves(index: &Index, restriction: &Restriction) -> bool {
    let has_order = !matches!(
        restriction.of,
        Type::Text | Type::Ascii | Type::Boolean | Type::Uuid | Type::Blob
    ) && restriction.of.parts().is_empty();
    restriction.is_about(index.source)
        && match (&restriction.test, index.terms) {
            (Test::Equal(_), Terms::Whole)
            | (Test::Contains(_), Terms::Values)
            | (Test::ContainsKey(_), Terms::Keys)
            | (Test::Entry(..), Terms::Entries) => true,
            (Test::In(Choices::Each(each)), Terms::Whole) => each.len() == 1,
            (Test::Bound(..), Terms::Whole) => index.class.is_some() && has_order,
            _ => false,
        }
}

struct Indexes<'a>(&'a [Table]);

impl Indexes<'_> {
    fn each(&self) -> impl Iterator<Item = (&Table, &Index)> {
        (self.0.iter()).filter_map(|table| Some((table, table.index()?)))
    }

    fn serve(&self, restriction: &Restriction) -> bool {
        self.each().any(|(_, index)| serves(index, restriction))
    }

    /// Storage-attached indexes work together; each of the others works alone.
    fn cover(&self, filters: &[&Restriction]) -> bool {
        let attached = || self.each().filter(|(_, index)| index.class.is_some());
        let together = |one: &&Restriction| {
            let mut of_column = filters.iter().filter(|other| other.columns == one.columns);
            of_column.any(|other| attached().any(|(_, index)| serves(index, other)))
        };
        filters.iter().all(together) || matches!(filters, [only] if self.serve(only))
    }

    /// One index for each restriction that has any. The two bounds of a column count as one.
    fn serving(&self, all: &Restrictions) -> Vec<(Table, Restriction)> {
        let mut pairs: Vec<(Table, Restriction)> = Vec::new();
        for one in all.of_columns().filter(|one| one.shape == Shape::Column) {
            let is_other_bound = |(_, other): &(_, Restriction)| {
                one.is_bound() && other.is_bound() && other.columns == one.columns
            };
            let found = self.each().find(|(table, index)| table.is_built() && serves(index, one));
            if let Some((table, _)) = found.filter(|_| !pairs.iter().any(is_other_bound)) {
                pairs.push((table.clone(), one.clone()));
            }
        }
        pairs
    }
}

impl Restrictions {
    /// Decides how a `SELECT` reads `table`, from which `derived` are derived.
    pub(in crate::cql) fn access_path(
        &self,
        table: &Table,
        derived: &[Table],
        filtering: Filtering,
        at: Position,
    ) -> Result<AccessPath> {
        let indexes = Indexes(derived);
        let is_of_vectors = |one: &&Restriction| {
            indexes
                .each()
                .any(|(_, index)| matches!(one.of, Type::Vector(..)) && one.is_about(index.source))
        };
        if let Some(one) = self.of_columns().find(is_of_vectors) {
            return Err(one
                .at
                .invalid("a column with an index of vectors is searched with ANN OF"));
        }
        let has_index = self.of_columns().any(|one| indexes.serve(one));
        let refusal = || self.refusal(table, derived, at);
        let names_partitions = self.first_open(table.partition_key()).is_none();
        let sifts_partitions = !names_partitions && !self.partition.is_empty();
        let sifts_rows = self.sliced() < self.clustering.len();
        if filtering == Filtering::Refused {
            let mut after_bound = self.clustering.iter().skip_while(|one| !one.is_bound());
            let bounded = after_bound.next().map(Restriction::column);
            let is_stray = |one: &Restriction| Some(one.column()) != bounded && !indexes.serve(one);
            let sifts = sifts_partitions || sifts_rows || !self.others.is_empty();
            if after_bound.any(is_stray) || (sifts && !has_index) {
                return Err(refusal());
            }
        }

        let mut filters: Vec<&Restriction> = Vec::new();
        let mut is_indexed = has_index && !names_partitions;
        if is_indexed || sifts_partitions {
            filters.extend(&self.partition);
        }
        is_indexed |= has_index && sifts_rows;
        if is_indexed || sifts_rows {
            filters.extend(&self.clustering);
        }
        is_indexed |= has_index && !self.others.is_empty();
        filters.extend(&self.others);

        for one in &filters {
            one.at.require(
                one.shape != Shape::Tuple || one.is_equality(),
                "a tuple that filters or asks an index is compared with = alone",
            )?;
        }
        if is_indexed && let Some(listed) = self.partition.iter().find(|one| one.is_list()) {
            return Err(listed.at.invalid("IN on the partition key does not go with an index"));
        }
        if filtering == Filtering::Refused && (is_indexed || !names_partitions) {
            let is_covered = match filters.is_empty() {
                true => self.clustering.is_empty(),
                false => indexes.cover(&filters),
            };
            if !is_covered {
                return Err(refusal());
            }
        }
        // Within a partition, the rows are nearer than the index.
        let indexes = if names_partitions { Vec::new() } else { indexes.serving(self) };
        Ok(AccessPath { names_partitions, is_indexed, indexes })
    }

    /// Says what the query lacks, and what would serve it.
    fn refusal(&self, table: &Table, derived: &[Table], at: Position) -> Error {
        let indexes = Indexes(derived);
        let stray_row = self.clustering.get(self.sliced());
        let unserved = self.others.iter().find(|one| !indexes.serve(one));
        let (at, cause) = match (unserved, self.first_open(table.partition_key()), stray_row) {
            (Some(one), ..) => (one.at, format!("no key or index leads to {}", one.column())),
            (_, Some(open), _) => (at, format!("the query needs = or IN on {open}")),
            (.., Some(stray)) => (stray.at, self.why_not_sliced(table, stray)),
            _ => (at, "no one index serves all that the query asks".to_owned()),
        };
        let remedy = (self.view_that_serves(derived))
            .or_else(|| self.index_that_would_serve(table, &indexes))
            .unwrap_or_else(|| "write the rows to a table with another key".to_owned());
        at.invalid(format!("{cause}: {remedy}, or add ALLOW FILTERING to read and sift the rows"))
    }

    fn view_that_serves(&self, derived: &[Table]) -> Option<String> {
        let restricts = |column: &Placed| {
            (self.of_columns()).any(|one| one.column().column.name == column.column.name)
        };
        let view = derived.iter().find(|table| {
            table.view().is_some() && table.partition_key().all(|column| restricts(&column))
        })?;
        Some(format!("ask the view {}", view.name))
    }

    fn index_that_would_serve(&self, table: &Table, indexes: &Indexes<'_>) -> Option<String> {
        let mut candidates = (self.others.iter().chain(&self.clustering)).chain(&self.partition);
        let one = candidates.find(|one| one.shape == Shape::Column && !indexes.serve(one))?;
        let (column, name) = (one.column(), table.full_name());
        let (terms, target) = match &one.test {
            Test::ContainsKey(_) => (Terms::Keys, format!("keys({column})")),
            Test::Entry(..) => (Terms::Entries, format!("entries({column})")),
            Test::Contains(_) => (Terms::Values, column.to_string()),
            _ if one.of.is_collection() => (Terms::Whole, format!("full({column})")),
            _ => (Terms::Whole, column.to_string()),
        };
        let (source, class) = (column.source, Some("sai".to_owned()));
        let index = Index { source, terms, class, options: Default::default() };
        let is_sole_key = source == Source::Partition(0) && table.partition_key().count() == 1;
        let fits = column.column.is_thawed() == one.looks_inside();
        if table.view().is_some() || column.is_dynamic() || table.holds_counters() || is_sole_key {
            None
        } else if fits && serves(&index, one) {
            Some(format!("CREATE INDEX ON {name} ({target})"))
        } else if fits && !column.is_key() && !column.is_shared() && one.names_values() {
            let rest = names_of(&table.primary_key().collect::<Vec<_>>(), ", ");
            Some(format!("create a materialized view with PRIMARY KEY ({column}, {rest})"))
        } else {
            None
        }
    }
}
