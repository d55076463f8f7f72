//! The partitions, rows and ranges of keys that restrictions lead to, once values are bound.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::Restrictions;
use super::restriction::{EQUAL, Restriction, Shape, Test};
use crate::cql::catalog::Table;
use crate::cql::expr::Env;
use crate::error::{Error, ErrorKind, Result};
use crate::row::{KeyRange, just_after};
use crate::schema::derivation::Allows;
use crate::schema::keys::{EncodedKey, KeyLayout};
use crate::value::Value;

/// The most keys that the `IN`s of a statement may multiply to.
const MAX_KEYS: usize = 65_536;

/// Usually one.
pub(in crate::cql) type Keys = SmallVec<[EncodedKey; 1]>;

type Equalities<'a> = SmallVec<[Cow<'a, Value>; 4]>;

/// The operands of `restrictions`, if each is `column = value`: no list to multiply out.
#[inline]
fn equalities<'a>(restrictions: &'a [Restriction], env: Env<'a>) -> Result<Option<Equalities<'a>>> {
    let mut values = Equalities::new();
    for one in restrictions {
        let (Test::Equal(value), Shape::Column) = (&one.test, one.shape) else {
            return Ok(None);
        };
        values.push(value.eval(env).map_err(one.at.with_position())?.ok_or_else(|| one.null())?);
    }
    Ok(Some(values))
}

/// Every way to take one choice of each restriction. Each will make `copies` keys.
fn combinations(all: &[Restriction], copies: usize, env: Env<'_>) -> Result<Vec<Vec<Value>>> {
    let mut combinations = vec![Vec::new()];
    for one in all {
        let choices = one.choices(env)?;
        let count = (combinations.len().saturating_mul(choices.len())).saturating_mul(copies);
        if count > MAX_KEYS {
            let message = format_args!("IN may lead to {MAX_KEYS} keys, and here leads to {count}");
            return Err(one.at.error(ErrorKind::TooLarge, message));
        }
        let longer = combinations.iter().flat_map(|start: &Vec<Value>| {
            (choices.iter()).map(move |choice| [start.clone(), one.spread(choice.clone())].concat())
        });
        combinations = longer.collect();
    }
    Ok(combinations)
}

/// The rows of a partition, without its static row.
pub(in crate::cql) fn rows_of(layout: &KeyLayout, partition: &EncodedKey) -> KeyRange {
    let mut range = partition.whole_partition();
    if !layout.clustering.is_empty() {
        range.start = just_after(partition.to_static().bytes());
    }
    range
}

/// The rows of a partition whose clustering key starts with `prefix`.
fn rows_with(layout: &KeyLayout, partition: &EncodedKey, prefix: &[Value]) -> Result<KeyRange> {
    let mut range = rows_of(layout, partition);
    if !prefix.is_empty() {
        layout.narrow_to_rows(&mut range, &(prefix..=prefix))?;
    }
    Ok(range)
}

/// The rows that start with `prefix` and whose next columns compare with `bound` as `allows`
/// says, in the order of their keys. Columns that sort both ways make several ranges.
fn rows_within(
    layout: &KeyLayout,
    partition: &EncodedKey,
    prefix: &[Value],
    ([less, equal, greater], bound): &(Allows, Vec<Value>),
) -> Result<Vec<KeyRange>> {
    let mut prefix = prefix.to_vec();
    let mut outer = rows_with(layout, partition, &prefix)?;
    let mut ranges = Vec::new();
    for (value, column) in bound.iter().zip(&layout.clustering[prefix.len()..]) {
        prefix.push(value.clone());
        let inner = rows_with(layout, partition, &prefix)?;
        let takes_earlier = if column.is_descending() { *greater } else { *less };
        if takes_earlier {
            outer.end = Some(inner.start.clone());
            ranges.push(outer);
        } else if let Some(after) = &inner.end {
            outer.start.clone_from(after);
            ranges.push(outer);
        }
        outer = inner;
    }
    ranges.extend(equal.then_some(outer));
    Ok(joined(ranges))
}

/// Sorts ranges that do not overlap, drops the empty ones and joins those that touch.
fn joined(mut ranges: Vec<KeyRange>) -> Vec<KeyRange> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by(|one, other| one.start.cmp(&other.start));
    ranges.dedup_by(|next, earlier| {
        let touches = earlier.end.as_ref() == Some(&next.start);
        if touches {
            earlier.end = next.end.take();
        }
        touches
    });
    ranges
}

impl Restrictions {
    /// The partitions that `=` and `IN` name, in the order of their values.
    pub(in crate::cql) fn partitions(&self, table: &Table, env: Env<'_>) -> Result<Keys> {
        let layout = &table.schema.keys;
        let has_rows =
            |key: &EncodedKey| table.entry.as_ref().map_or(Ok(false), |own| own.keys.has_rows(key));
        let mut keys = Keys::new();
        if let Some(values) = equalities(&self.partition, env)? {
            keys.push(EncodedKey::default());
            layout.encode_stored_partition(&values.as_slice(), &mut keys[0], has_rows)?;
        } else {
            for values in combinations(&self.partition, 1, env)? {
                let mut key = EncodedKey::default();
                layout.encode_stored_partition(&values, &mut key, has_rows)?;
                keys.push(key);
            }
        }
        match keys.iter().any(|key| layout.is_empty_partition(key)) {
            true => Err(Error::invalid("a partition key of one column cannot be empty")),
            false => Ok(keys),
        }
    }

    /// Turns the keys of partitions into those of the rows that `=` and `IN` name in them.
    #[inline]
    pub(in crate::cql) fn extend_to_rows(
        &self,
        layout: &KeyLayout,
        keys: &mut Keys,
        env: Env<'_>,
    ) -> Result<()> {
        if let Some(values) = equalities(&self.clustering, env)? {
            return keys
                .iter_mut()
                .try_for_each(|key| layout.encode_clustering(&values.as_slice(), key));
        }
        let all = combinations(&self.clustering, keys.len(), env)?;
        for partition in std::mem::take(keys) {
            for values in &all {
                let mut key = partition.clone();
                layout.encode_clustering(values, &mut key)?;
                keys.push(key);
            }
        }
        Ok(())
    }

    /// The ranges of rows to read in each of `partitions`, in the order of their keys.
    pub(in crate::cql) fn slices(
        &self,
        layout: &KeyLayout,
        partitions: &[EncodedKey],
        env: Env<'_>,
    ) -> Result<Vec<Vec<KeyRange>>> {
        let sliced = &self.clustering[..self.sliced()];
        let (named, bounded) = sliced.split_at(sliced.partition_point(Restriction::names_values));
        let prefixes = combinations(named, partitions.len(), env)?;
        let mut bounds = Vec::new();
        for one in bounded {
            if let Test::Bound(allows, bound) = &one.test {
                bounds.push((*allows, one.spread(one.operand(bound, env)?)));
            }
        }
        let slices_of = |partition| {
            let mut slices = Vec::new();
            for prefix in &prefixes {
                let mut ranges = vec![rows_with(layout, partition, prefix)?];
                for bound in &bounds {
                    let allowed = rows_within(layout, partition, prefix, bound)?;
                    let pairs =
                        ranges.iter().flat_map(|one| allowed.iter().map(move |to| (one, to)));
                    let shared = pairs.map(|(one, other)| {
                        let mut shared = one.clone();
                        shared.narrow(other.start.clone(), other.end.clone());
                        shared
                    });
                    ranges = shared.collect();
                }
                slices.append(&mut ranges);
            }
            Ok(joined(slices))
        };
        partitions.iter().map(slices_of).collect()
    }

    /// The keys that the restrictions of `token()` leave.
    pub(in crate::cql) fn token_range(&self, env: Env<'_>) -> Result<KeyRange> {
        let mut range = KeyRange::default();
        let first_key = |token: i64| (token ^ i64::MIN).to_be_bytes().to_vec();
        for one in &self.tokens {
            let ([less, equal, greater], bound) = match &one.test {
                Test::Equal(token) => (EQUAL, token),
                Test::Bound(allows, token) => (*allows, token),
                _ => continue,
            };
            let Value::BigInt(token) = one.operand(bound, env)? else {
                continue;
            };
            // The least token stands for both ends of the ring.
            if token == i64::MIN {
                continue;
            }
            let (at, after) = (first_key(token), token.checked_add(1).map(first_key));
            if !greater {
                range.narrow(Vec::new(), if equal { after.clone() } else { Some(at.clone()) });
            }
            match (less, equal, after) {
                (true, ..) => {}
                (_, true, _) => range.narrow(at, None),
                (.., Some(after)) => range.narrow(after, None),
                (.., None) => range.narrow(at.clone(), Some(at)),
            }
        }
        Ok(range)
    }
}
