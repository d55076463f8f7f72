//! The stages that documents can pass through after a find.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Number;

use super::order::{Ordered, compare, rounded};
use super::path::{Path, project};
use super::{Json, Match, invalid};
use crate::Result;

type Found = Result<(String, Json)>;

/// Documents with their ids, from [`Documents::find`](super::Documents::find), as they were when that
/// was called. Stages take them one at a time, but `sort` holds them all and `group` a total for each key.
///
/// ```
/// use widerow::models::{Documents, Match, Total, json};
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
///
/// let orders = Documents::open(&db, "orders")?;
/// orders.put("1", &json!({"paid": true, "lines": [{"item": "tea", "units": 2}, {"item": "jam", "units": 1}]}))?;
/// orders.put("2", &json!({"paid": true, "lines": [{"item": "tea", "units": 3}]}))?;
///
/// let mut sold = orders
///     .find(Match::equal("paid", true))?
///     .unwind("lines")
///     .group("lines.item", &[("units", Total::Sum("lines.units"))])
///     .sort_desc("units");
/// assert_eq!(sold.next().transpose()?, Some(("tea".into(), json!({"key": "tea", "units": 5}))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a pipeline's documents come by iterating it"]
pub struct Pipeline(Box<dyn Iterator<Item = Found> + Send>);

/// What [`Pipeline::group`] finds for each group, from the values that a path leads to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Total<'a> {
    /// How many documents it has.
    Count,
    /// The sum of the numbers. That of integers is exact.
    Sum(&'a str),
    /// The mean of the numbers, or null without any.
    Mean(&'a str),
    /// The lowest number or text, or null without any.
    Min(&'a str),
    /// The highest number or text, or null without any.
    Max(&'a str),
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").finish_non_exhaustive()
    }
}

impl Iterator for Pipeline {
    type Item = Found;

    fn next(&mut self) -> Option<Found> {
        self.0.next()
    }
}

impl Pipeline {
    pub(super) fn of(documents: impl Iterator<Item = Found> + Send + 'static) -> Self {
        Self(Box::new(documents))
    }

    fn of_all(documents: Result<Vec<(String, Json)>>) -> Self {
        match documents {
            Ok(documents) => Self::of(documents.into_iter().map(Ok)),
            Err(error) => Self::of(std::iter::once(Err(error))),
        }
    }

    /// Keeps the documents that match.
    pub fn matching(self, condition: Match) -> Self {
        Self::of(self.filter(move |found| {
            found.as_ref().map_or(true, |(_, document)| condition.0.holds_for(document))
        }))
    }

    /// Keeps only these fields of each document, where they lie in it.
    pub fn project(self, paths: &[&str]) -> Self {
        let paths = Vec::from_iter(paths.iter().map(|path| Path::parse(path)));
        Self::of(self.map(move |found| found.map(|(id, document)| (id, project(document, &paths)))))
    }

    /// Repeats each document for each element of an array, with that element in the array's place. Any
    /// other value counts as an array of one, and a null or missing one as empty. For an array in the elements
    /// of another, unwind the outer one first.
    pub fn unwind(self, path: &str) -> Self {
        let path = Path::parse(path);
        Self::of(self.flat_map(move |found| {
            let (id, mut rest) = match found {
                Ok(found) => found,
                Err(error) => return Self::of_all(Err(error)),
            };
            let elements = match path.get_mut(&mut rest).map_or(Json::Null, Json::take) {
                Json::Null => Vec::new(),
                Json::Array(elements) => elements,
                other => vec![other],
            };
            let path = path.clone();
            Self::of(elements.into_iter().map(move |element| {
                let mut document = rest.clone();
                path.set(&mut document, element).map(|()| (id.clone(), document))
            }))
        }))
    }

    /// One document for each value of a field, in their order, with that value as `key` and each total
    /// under its name. A missing field counts as null. The id is the key as text.
    ///
    /// A sum of integers past 64 bits, or of floats past their range, is an error of the kind
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput).
    pub fn group(mut self, path: &str, totals: &[(&str, Total<'_>)]) -> Self {
        let (path, mut groups) = (Path::parse(path), BTreeMap::<_, Vec<Tally>>::new());
        let sources = Vec::from_iter(totals.iter().map(|(_, total)| total.path().map(Path::parse)));
        let counted = self.try_for_each(|found| {
            let (_, document) = found?;
            let key = Ordered(path.pick(&document).unwrap_or_default());
            let tallies = groups.entry(key).or_insert_with(|| vec![Tally::default(); totals.len()]);
            for (tally, source) in tallies.iter_mut().zip(&sources) {
                tally.add(source.iter().flat_map(|source| source.reach(&document)));
            }
            Ok(())
        });
        let documents = groups.into_iter().map(|(Ordered(key), tallies)| {
            let id = key.as_str().map_or_else(|| key.to_string(), str::to_owned);
            let found = totals.iter().zip(tallies).map(|(&(name, total), tally)| {
                let overflow = || invalid(format_args!("the total {name} of {id:?} overflows"));
                Ok((name, tally.finish(total).ok_or_else(overflow)?))
            });
            let document = [Ok(("key", key))].into_iter().chain(found).collect::<Result<_>>()?;
            Ok((id, document))
        });
        Self::of_all(counted.and_then(|()| documents.collect()))
    }

    /// Lowest first: null or missing, false, true, numbers, text, arrays, objects. Equal ones keep their order.
    pub fn sort(self, path: &str) -> Self {
        self.sort_by(path, Ordered)
    }

    /// As [`sort`](Self::sort), but highest first.
    pub fn sort_desc(self, path: &str) -> Self {
        self.sort_by(path, |value| std::cmp::Reverse(Ordered(value)))
    }

    fn sort_by<K: Ord>(self, path: &str, key: impl Fn(Json) -> K) -> Self {
        let path = Path::parse(path);
        Self::of_all(self.collect::<Result<Vec<_>>>().map(|mut documents| {
            documents
                .sort_by_cached_key(|(_, document)| key(path.pick(document).unwrap_or_default()));
            documents
        }))
    }
}

impl<'a> Total<'a> {
    fn path(self) -> Option<&'a str> {
        match self {
            Self::Count => None,
            Self::Sum(path) | Self::Mean(path) | Self::Min(path) | Self::Max(path) => Some(path),
        }
    }
}

/// Enough of a group's values for any total.
#[derive(Clone, Default)]
struct Tally {
    documents: u64,
    numbers: u64,
    integers: i128,
    floats: Option<f64>,
    min: Json,
    max: Json,
}

impl Tally {
    fn add<'a>(&mut self, values: impl Iterator<Item = &'a Json>) {
        self.documents += 1;
        for value in values.filter(|value| value.is_number() || value.is_string()) {
            if self.min.is_null() || compare(value, &self.min).is_lt() {
                self.min = value.clone();
            }
            if compare(value, &self.max).is_gt() {
                self.max = value.clone();
            }
            let Json::Number(number) = value else { continue };
            self.numbers += 1;
            match number.as_i128() {
                Some(integer) => self.integers = self.integers.saturating_add(integer),
                None => *self.floats.get_or_insert_default() += rounded(number),
            }
        }
    }

    /// `None` if no JSON number holds it.
    fn finish(self, total: Total<'_>) -> Option<Json> {
        let sum = self.integers as f64 + self.floats.unwrap_or_default();
        Some(match total {
            Total::Count => self.documents.into(),
            Total::Sum(_) if self.floats.is_none() => Number::from_i128(self.integers)?.into(),
            Total::Sum(_) => Number::from_f64(sum)?.into(),
            Total::Mean(_) if self.numbers == 0 => Json::Null,
            Total::Mean(_) => Number::from_f64(sum / self.numbers as f64)?.into(),
            Total::Min(_) => self.min,
            Total::Max(_) => self.max,
        })
    }
}
