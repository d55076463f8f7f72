//! JSON documents. Each is a partition with a row for each value, and a write stores only the rows that
//! differ from those that are there.

mod index;
mod matching;
mod nodes;
mod order;
mod path;
mod pipeline;

use std::sync::Arc;

use index::Indexes;
pub use matching::Match;
use nodes::Node;
use path::Path;
pub use pipeline::{Pipeline, Total};

use super::scope::{Instant, Run, view};
use super::{Json, Scope, invalid, opening};
use crate::{Batch, Db, Error, ErrorKind, Result, Table, Transaction};

/// JSON objects under text ids.
///
/// A *path* names a field by the names on the way to it, between dots: `address.city`. Within an array, a
/// number is a position and any other name applies to each element. A backslash goes before a dot or a
/// backslash that is part of a name.
///
/// ```
/// use widerow::models::{Documents, Match, json};
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
///
/// let people = Documents::open(&db, "people")?;
/// people.create_index("homes.city")?;
/// people.put("ada", &json!({"homes": [{"city": "London"}, {"city": "Ockham"}]}))?;
/// people.set("ada", "homes.1.city", "Porlock")?;
///
/// let (id, _) = people.find(Match::equal("homes.city", "Porlock"))?.next().ok_or("nobody")??;
/// assert_eq!(id, "ada");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Documents<S = Db> {
    tables: Arc<Tables>,
    scope: S,
}

struct Tables {
    nodes: Table<String, Vec<u8>, String>,
    indexes: Indexes,
}

view!(Documents, nodes);

impl Documents {
    /// Opens the view, and creates it if it is missing.
    pub fn open(db: &Db, name: &str) -> Result<Self> {
        let (nodes, [paths, entries]) = opening::tables(db, name, ["indexes", "entries"])?;
        let nodes = nodes.partition_key("id").clustering_key("path").open()?;
        let indexes = Indexes::open(paths, entries)?;
        Ok(Self { tables: Arc::new(Tables { nodes, indexes }), scope: db.clone() })
    }

    /// Indexes the numbers, text, booleans and nulls that a path leads to, unless that has been done.
    ///
    /// Other threads can write meanwhile. After a crash or an error no find uses the index, and the next
    /// call goes on with it.
    pub fn create_index(&self, path: &str) -> Result<()> {
        let (Tables { nodes, indexes }, path) = (&*self.tables, Path::parse(path).to_string());
        let mut is_built = indexes.is_built(&path)?;
        while !is_built {
            is_built = self.scope.change(|transaction, batch| {
                indexes.build_further(transaction, batch, &path, &transaction.read(nodes)?)
            })?;
        }
        Ok(())
    }

    /// Removes an index, if there is one.
    pub fn drop_index(&self, path: &str) -> Result<()> {
        self.scope
            .change(|_, batch| self.tables.indexes.remove(batch, &Path::parse(path).to_string()))
    }
}

impl<S: Scope> Documents<S> {
    /// A document. Its fields come in the order of their names.
    pub fn get(&self, id: &str) -> Result<Option<Json>> {
        nodes::put_together(id, &nodes::read(&*self.scope.read(&self.tables.nodes)?, id)?)
    }

    /// One field of a document. Through an array, it is an array of the elements' fields.
    pub fn field(&self, id: &str, path: &str) -> Result<Option<Json>> {
        let path = Path::parse(path);
        Ok(self.top_fields(id, std::slice::from_ref(&path))?.and_then(|part| path.pick(&part)))
    }

    /// A document with only these fields, where they lie in it. Its other top-level fields are not read.
    pub fn project(&self, id: &str, paths: &[&str]) -> Result<Option<Json>> {
        let paths = Vec::from_iter(paths.iter().map(|path| Path::parse(path)));
        Ok(self.top_fields(id, &paths)?.map(|part| path::project(part, &paths)))
    }

    /// The documents that match, in the order of their ids.
    ///
    /// An index is used for an `equal` or a `range` on its path, for the first such among an `and`
    /// (`equal` before `range`), and for an `or` of such. Otherwise all documents are read.
    pub fn find(&self, condition: Match) -> Result<Pipeline> {
        let instant = self.scope.instant()?;
        let nodes = instant.read(&self.tables.nodes)?;
        let candidates = match self.tables.indexes.candidates(&instant, &condition.0)? {
            None => Pipeline::of(nodes::documents_from(&nodes, "")),
            Some(ids) => Pipeline::of(ids.into_iter().filter_map(move |id| {
                let document =
                    nodes::read(&nodes, &id).and_then(|rows| nodes::put_together(&id, &rows));
                Some(document.transpose()?.map(|document| (id, document)))
            })),
        };
        Ok(candidates.matching(condition))
    }

    /// Stores a document, in place of any other.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidInput`] if it is no object, or is nested more than 128 deep.
    pub fn put(&self, id: &str, document: &Json) -> Result<()> {
        if !document.is_object() {
            return Err(invalid(format_args!("document {id:?} is not a JSON object")));
        }
        self.replace(id, document).map(drop)
    }

    /// Removes a document, and returns whether it was there.
    pub fn delete(&self, id: &str) -> Result<bool> {
        self.replace(id, &Json::Null)
    }

    /// Sets one field, and makes the objects that are missing on the way to it. The position after an
    /// array's last appends to it. It reads the top-level field, and writes only what changes.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::NotFound`] if there is no such document, and [`ErrorKind::InvalidInput`] if the path
    /// leads through a plain value, or into an array by anything but such a position.
    pub fn set(&self, id: &str, path: &str, value: impl Into<Json>) -> Result<()> {
        let (path, value) = (Path::parse(path), value.into());
        let is_set = self.edit(id, &path, |part| path.set(part, value.clone()))?;
        is_set.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format_args!("there is no document {id:?}"))
        })
    }

    /// Removes one field, or one element and closes the gap, and returns what it was.
    pub fn unset(&self, id: &str, path: &str) -> Result<Option<Json>> {
        let path = Path::parse(path);
        Ok(self.edit(id, &path, |part| Ok(path.remove(part)))?.flatten())
    }

    fn top_fields(&self, id: &str, paths: &[Path]) -> Result<Option<Json>> {
        let table = self.scope.read(&self.tables.nodes)?.snapshot()?;
        nodes::put_together(id, &nodes::read_fields(&table, id, paths.iter().map(Path::top_field))?)
    }

    /// Null stands for no document. Returns whether there was one.
    fn replace(&self, id: &str, new: &Json) -> Result<bool> {
        self.scope.change(|transaction, batch| {
            let stored = nodes::read(&transaction.read(&self.tables.nodes)?, id)?;
            // Rows that a repair has left in pieces must not stand in the way of new ones.
            let old = nodes::put_together(id, &stored).ok().flatten().unwrap_or_default();
            self.tables.write(transaction, batch, id, &stored, [&old, new])?;
            Ok(!stored.is_empty())
        })
    }

    /// Lets `edit` change the top-level field of `path`. `None` if there is no such document.
    fn edit<T>(
        &self,
        id: &str,
        path: &Path,
        edit: impl Fn(&mut Json) -> Result<T>,
    ) -> Result<Option<T>> {
        self.scope.change(|transaction, batch| {
            let stored =
                nodes::read_fields(&transaction.read(&self.tables.nodes)?, id, [path.top_field()])?;
            let Some(old) = nodes::put_together(id, &stored)? else { return Ok(None) };
            let mut new = old.clone();
            let outcome = edit(&mut new)?;
            self.tables.write(transaction, batch, id, &stored, [&old, &new])?;
            Ok(Some(outcome))
        })
    }
}

impl Tables {
    /// Turns the `stored` nodes into those of the new state. `states` are the old one and the new.
    fn write(
        &self,
        transaction: &Transaction<'_>,
        batch: &mut Batch,
        id: &str,
        stored: &[Node],
        states @ [_, new]: [&Json; 2],
    ) -> Result<()> {
        let wanted = if new.is_null() { Vec::new() } else { nodes::take_apart(new)? };
        for (key, _) in stored {
            if wanted.binary_search_by_key(&key, |(key, _)| key).is_err() {
                batch.delete(&self.nodes, id, key)?;
            }
        }
        for (key, text) in wanted.iter().filter(|node| stored.binary_search(node).is_err()) {
            batch.put(&self.nodes, id, key, text)?;
        }
        self.indexes.follow(transaction, batch, id, states)
    }
}
