//! Visits the rows that a query addresses, one slice of one partition at a time.
//!
//! A walk holds at most one scan, so its memory does not depend on how many rows or keys it visits.

use std::ops::Range;
use std::sync::Arc;

use super::columns::KeyColumn;
use super::keys::{Combinations, Slices};
use super::restrictions::Restriction;
use crate::{Reader, Result, Row, RowRef, Scan, Value};

type Key = Vec<Value>;

/// What the walks of one query share.
pub(super) struct Route {
    /// Frozen, so that all slices show one state of the table.
    pub table: Reader,
    pub partitions: Combinations,
    pub slices: Slices,
    /// Whether each slice is a whole clustering key, and so at most one row.
    pub names_rows: bool,
    pub heading: Heading,
}

/// Which way each partition is read. Partitions themselves always come in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Heading {
    AsStored,
    Reversed,
}

pub(super) struct Walk {
    source: Source,
    /// The conditions that the order of the table cannot serve.
    filters: Arc<[Restriction]>,
}

enum Source {
    Table(Scan<Key, Key, Row, (Key, Key, Row)>),
    Slices {
        route: Arc<Route>,
        /// The slices that are yet to be opened, numbered across all partitions.
        unopened: Range<usize>,
        open: Option<Scan>,
    },
}

impl Walk {
    pub fn through_table(table: &Reader, filters: Arc<[Restriction]>) -> Self {
        Self { source: Source::Table(table.scan()), filters }
    }

    /// `partitions` are indexes into those of `route`.
    pub fn along(route: Arc<Route>, partitions: Range<usize>, filters: Arc<[Restriction]>) -> Self {
        let each = route.slices.count();
        let unopened = partitions.start * each..partitions.end * each;
        Self { source: Source::Slices { route, unopened, open: None }, filters }
    }

    /// Lends the next row that passes the filters to `read`.
    pub fn next_with<T>(
        &mut self,
        mut read: impl FnMut(&mut Found) -> Result<T>,
    ) -> Result<Option<T>> {
        let filters = &self.filters;
        self.source.find_map(|row| {
            let mut found = Found { row, partition: None, clustering: None };
            for filter in filters.iter() {
                if !filter.allows(found.key(filter.key)?) {
                    return Ok(None);
                }
            }
            read(&mut found).map(Some)
        })
    }
}

impl Source {
    fn find_map<T>(
        &mut self,
        mut pick: impl FnMut(RowRef<'_>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        loop {
            let picked = match self {
                Self::Table(scan) => match scan.next_ref()? {
                    Some(row) => pick(row)?,
                    None => return Ok(None),
                },
                Self::Slices { route, open: open @ Some(_), .. } => {
                    match route.next_in(open)?.map(&mut pick) {
                        Some(picked) => picked?,
                        None => {
                            *open = None;
                            None
                        }
                    }
                }
                Self::Slices { route, unopened, open } => {
                    let Some(number) = unopened.next() else { return Ok(None) };
                    let (partition, slice) = route.locate(number);
                    if route.names_rows {
                        let clustering = route.slices.prefixes.get(slice);
                        route
                            .table
                            .get_with(partition, clustering, &mut pick)?
                            .transpose()?
                            .flatten()
                    } else {
                        *open =
                            Some(route.table.partition(partition).range(route.slices.get(slice)));
                        None
                    }
                }
            };
            if picked.is_some() {
                return Ok(picked);
            }
        }
    }
}

impl Route {
    /// The partition of a numbered slice, and the slice's index within it.
    fn locate(&self, number: usize) -> (Key, usize) {
        let each = self.slices.count();
        let slice = match self.heading {
            Heading::AsStored => number % each,
            Heading::Reversed => each - 1 - number % each,
        };
        (self.partitions.get(number / each), slice)
    }

    fn next_in<'a>(&self, scan: &'a mut Option<Scan>) -> Result<Option<RowRef<'a>>> {
        scan.as_mut().map_or(Ok(None), |scan| match self.heading {
            Heading::AsStored => scan.next_ref(),
            Heading::Reversed => scan.next_back_ref(),
        })
    }
}

/// A row where it lies. Each half of its key is decoded at most once, and only if it is asked for.
pub(super) struct Found<'a> {
    pub row: RowRef<'a>,
    partition: Option<Key>,
    clustering: Option<Key>,
}

impl Found<'_> {
    pub fn key(&mut self, column: KeyColumn) -> Result<&Value> {
        Ok(match column {
            KeyColumn::Partition(index) => {
                &decoded(&mut self.partition, || self.row.partition_key())?[index]
            }
            KeyColumn::Clustering(index) => {
                &decoded(&mut self.clustering, || self.row.clustering_key())?[index]
            }
        })
    }
}

fn decoded(key: &mut Option<Key>, decode: impl FnOnce() -> Result<Key>) -> Result<&Key> {
    match key {
        Some(key) => Ok(key),
        None => Ok(key.insert(decode()?)),
    }
}
