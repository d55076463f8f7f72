//! Indexes of documents. Each is a partition with a row for each plain value that its path leads to.
//!
//! A row's key holds that value only roughly, so an index names all documents that match and perhaps a
//! few more. Each is checked when it is read.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::matching::{Bounds, Condition, limits};
use super::nodes::{Nodes, documents_from};
use super::order::{kind_of, rounded};
use super::path::Path;
use super::{Instant, Json};
use crate::{Batch, Reader, Result, Table, TableBuilder, Transaction};

/// An entry holds no more of a text.
const TERM_CHARACTERS: usize = 128;
/// While an index is built, other writers wait for each step of so many.
const DOCUMENTS_PER_COMMIT: usize = 128;

/// The kind of a value, its number, its text, and the document's id.
type Entry = (i8, f64, String, String);

pub(super) struct Indexes {
    paths: Table<String, (), Progress>,
    entries: Table<String, Entry, ()>,
}

/// Writes keep an index up from its first step on, and finds use it after its last.
#[derive(Serialize, Deserialize)]
struct Progress {
    /// The first document that the build has not reached.
    next_id: Option<String>,
}

fn is_built(paths: &Reader<String, (), Progress>, path: &str) -> Result<bool> {
    Ok(paths.get(path, ())?.is_some_and(|progress| progress.next_id.is_none()))
}

/// An entry without its id. The number is in bits, which can be compared.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Term<'a>(i8, u64, &'a str);

impl<'a> Term<'a> {
    /// Objects and arrays have none.
    fn of(value: &'a Json) -> Option<Self> {
        let (number, text) = match value {
            Json::Null => (0.0, ""),
            Json::Bool(truth) => (f64::from(*truth), ""),
            Json::Number(number) => (rounded(number), ""),
            Json::String(text) => (
                0.0,
                text.char_indices().nth(TERM_CHARACTERS).map_or(&text[..], |(end, _)| &text[..end]),
            ),
            Json::Array(_) | Json::Object(_) => return None,
        };
        Some(Self(kind_of(value), number.to_bits(), text))
    }

    fn key(self) -> (i8, f64, &'a str) {
        (self.0, f64::from_bits(self.1), self.2)
    }
}

impl Indexes {
    pub fn open(paths: TableBuilder<'_>, entries: TableBuilder<'_>) -> Result<Self> {
        let entries = entries.partition_key("path").clustering_key("kind").clustering_key("number");
        Ok(Self {
            paths: paths.partition_key("path").open()?,
            entries: entries.clustering_key("text").clustering_key("id").open()?,
        })
    }

    pub fn is_built(&self, path: &str) -> Result<bool> {
        is_built(&self.paths, path)
    }

    /// Begins an index or adds the next documents to it, and returns whether it now has them all.
    pub fn build_further(
        &self,
        transaction: &Transaction<'_>,
        batch: &mut Batch,
        path: &str,
        nodes: &Nodes,
    ) -> Result<bool> {
        let progress = transaction.read(&self.paths)?.get(path, ())?;
        let Some(start) = progress.map_or(Some(String::new()), |progress| progress.next_id) else {
            return Ok(true);
        };
        let mut documents = documents_from(nodes, &start);
        for found in documents.by_ref().take(DOCUMENTS_PER_COMMIT) {
            let (id, document) = found?;
            self.follow_at(batch, path, &id, [&Json::Null, &document])?;
        }
        let progress = Progress { next_id: documents.next().transpose()?.map(|(id, _)| id) };
        batch.put(&self.paths, path, (), &progress).map(|()| progress.next_id.is_none())
    }

    pub fn remove(&self, batch: &mut Batch, path: &str) -> Result<()> {
        batch.delete(&self.paths, path, ())?;
        batch.delete_partition(&self.entries, path)
    }

    /// Brings all indexes up to date with a change. What is absent before or after it is null.
    pub fn follow(
        &self,
        transaction: &Transaction<'_>,
        batch: &mut Batch,
        id: &str,
        states: [&Json; 2],
    ) -> Result<()> {
        let mut paths = transaction.read(&self.paths)?.scan();
        paths.try_for_each(|row| self.follow_at(batch, &row?.0, id, states))
    }

    fn follow_at(&self, batch: &mut Batch, path: &str, id: &str, states: [&Json; 2]) -> Result<()> {
        let parsed = Path::parse(path);
        let [before, after] = states
            .map(|state| BTreeSet::from_iter(parsed.reach(state).into_iter().filter_map(Term::of)));
        for (kind, number, text) in before.difference(&after).map(|term| term.key()) {
            batch.delete(&self.entries, path, (kind, number, text, id))?;
        }
        for (kind, number, text) in after.difference(&before).map(|term| term.key()) {
            batch.put(&self.entries, path, (kind, number, text, id), &())?;
        }
        Ok(())
    }

    /// The ids of all documents that may match, or `None` if no index can tell.
    pub fn candidates(
        &self,
        instant: &Instant<'_>,
        condition: &Condition,
    ) -> Result<Option<BTreeSet<String>>> {
        let search =
            Search { paths: instant.read(&self.paths)?, entries: instant.read(&self.entries)? };
        search.candidates(condition)
    }
}

struct Search {
    paths: Reader<String, (), Progress>,
    entries: Reader<String, Entry, ()>,
}

impl Search {
    fn candidates(&self, condition: &Condition) -> Result<Option<BTreeSet<String>>> {
        match condition {
            Condition::Within(path, bounds) => self.within(&path.to_string(), bounds),
            Condition::All(all) => {
                let (equalities, others): (Vec<_>, Vec<_>) =
                    all.iter().partition(|each| each.is_equality());
                equalities
                    .into_iter()
                    .chain(others)
                    .find_map(|each| self.candidates(each).transpose())
                    .transpose()
            }
            Condition::Any(any) => {
                let each: Option<Vec<_>> =
                    any.iter().map(|each| self.candidates(each)).collect::<Result<_>>()?;
                Ok(each.map(|each| each.into_iter().flatten().collect()))
            }
            Condition::Not(_) => Ok(None),
        }
    }

    fn within(&self, path: &str, bounds: &Bounds) -> Result<Option<BTreeSet<String>>> {
        let [low, high] = limits(bounds).map(|limit| limit.and_then(Term::of).map(Term::key));
        let Some((kind, ..)) = low.or(high) else { return Ok(None) };
        if !is_built(&self.paths, path)? {
            return Ok(None);
        }
        let terms = low.unwrap_or((kind, f64::NEG_INFINITY, ""))
            ..=high.unwrap_or((kind, f64::INFINITY, ""));
        self.entries.partition(path).range(terms).map(|row| Ok(Some(row?.0.3))).collect()
    }
}
