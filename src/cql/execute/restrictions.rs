//! Turns a `WHERE` clause into the keys that it allows.
//!
//! The restrictions that the order of a table can serve are taken out, as partitions and as
//! slices. Those that are left can only be checked row by row.

use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};

use super::columns::{self, KeyColumn, Role};
use super::keys::{Combinations, Slices};
use super::literal;
use super::rank::Rank;
use crate::cql::syntax::ast::{Name, Relation, Term, Test};
use crate::{Result, Schema, Type, Value};

pub(super) struct Restrictions(BTreeMap<KeyColumn, Restriction>);

/// All that a `WHERE` clause says about one column.
pub(super) struct Restriction {
    pub key: KeyColumn,
    pub name: Name,
    of: Type,
    allowed: Allowed,
}

enum Allowed {
    OneOf(BTreeMap<Rank, Value>),
    Between(Bound<(Rank, Value)>, Bound<(Rank, Value)>),
}

impl Restrictions {
    pub fn new(schema: &Schema, relations: &[Relation]) -> Result<Self> {
        let mut restrictions = BTreeMap::new();
        for Relation { column: name, test } in relations {
            let Role::Key(key, of) = columns::role(schema, name)? else {
                return Err(name.at.unsupported(format_args!(
                    "a condition on {name}, which is not in the primary key,"
                )));
            };
            let mut allowed = Allowed::new(test, |term| {
                let value = match test {
                    Test::In(_) => literal::key(schema, key, name, of, term)?,
                    _ => literal::required(name, of, term)?,
                };
                Ok((Rank::of(of, &value), value))
            })?;
            if let Some(Restriction { allowed: earlier, .. }) = restrictions.remove(&key) {
                allowed = earlier.and(allowed).ok_or_else(|| {
                    name.at.invalid(format_args!(
                        "{name} is restricted twice; only a lower and an upper bound go together"
                    ))
                })?;
            }
            restrictions.insert(key, Restriction { key, name: name.clone(), of, allowed });
        }
        Ok(Self(restrictions))
    }

    /// Takes the partitions, in order of value, if `=` or `IN` gives the whole partition key.
    pub fn take_partitions(&mut self, schema: &Schema) -> Option<Combinations> {
        let keys = || (0..schema.partition_key().len()).map(KeyColumn::Partition);
        if !keys().all(|key| self.choices(key).is_some()) {
            return None;
        }
        keys().map(|key| self.take_choices(key)).collect::<Option<_>>().map(Combinations::new)
    }

    /// Takes `=` and `IN` on the leading clustering columns, and the bounds on the next one.
    pub fn take_slices(&mut self, schema: &Schema) -> Slices {
        let mut choices = Vec::new();
        for (index, column) in schema.clustering_key().iter().enumerate() {
            let Some(mut values) = self.take_choices(KeyColumn::Clustering(index)) else { break };
            if column.is_descending() {
                values.reverse();
            }
            choices.push(values);
        }
        let (lower, upper) = match self.0.remove(&KeyColumn::Clustering(choices.len())) {
            Some(Restriction { allowed: Allowed::Between(lower, upper), .. }) => {
                (lower.map(|(_, value)| value), upper.map(|(_, value)| value))
            }
            _ => (Bound::Unbounded, Bound::Unbounded),
        };
        Slices { prefixes: Combinations::new(choices), lower, upper }
    }

    /// Whether a clustering column is held to one value.
    pub fn is_constant(&self, index: usize) -> bool {
        self.choices(KeyColumn::Clustering(index)).is_some_and(|values| values.len() == 1)
    }

    /// What has not been taken, in the order of the primary key.
    pub fn into_rest(self) -> Vec<Restriction> {
        self.0.into_values().collect()
    }

    fn choices(&self, key: KeyColumn) -> Option<&BTreeMap<Rank, Value>> {
        match &self.0.get(&key)?.allowed {
            Allowed::OneOf(values) => Some(values),
            Allowed::Between(..) => None,
        }
    }

    fn take_choices(&mut self, key: KeyColumn) -> Option<Vec<Value>> {
        let values = self.choices(key)?.values().cloned().collect();
        self.0.remove(&key);
        Some(values)
    }
}

impl Restriction {
    pub fn allows(&self, value: &Value) -> bool {
        let rank = Rank::of(self.of, value);
        match &self.allowed {
            Allowed::OneOf(values) => values.contains_key(&rank),
            Allowed::Between(lower, upper) => {
                (lower.as_ref().map(|(rank, _)| rank), upper.as_ref().map(|(rank, _)| rank))
                    .contains(&rank)
            }
        }
    }
}

impl Allowed {
    fn new(test: &Test, ranked: impl Fn(&Term) -> Result<(Rank, Value)>) -> Result<Self> {
        use Bound::{Excluded, Included, Unbounded};
        Ok(match test {
            Test::In(terms) => Self::OneOf(terms.iter().map(ranked).collect::<Result<_>>()?),
            Test::Less(term) => Self::Between(Unbounded, Excluded(ranked(term)?)),
            Test::LessOrEqual(term) => Self::Between(Unbounded, Included(ranked(term)?)),
            Test::Greater(term) => Self::Between(Excluded(ranked(term)?), Unbounded),
            Test::GreaterOrEqual(term) => Self::Between(Included(ranked(term)?), Unbounded),
        })
    }

    /// Joins a lower bound and an upper one. CQL allows no other pair.
    fn and(self, other: Self) -> Option<Self> {
        use Bound::Unbounded;
        match (self, other) {
            (Self::Between(lower, Unbounded), Self::Between(Unbounded, upper))
            | (Self::Between(Unbounded, upper), Self::Between(lower, Unbounded)) => {
                Some(Self::Between(lower, upper))
            }
            _ => None,
        }
    }
}
