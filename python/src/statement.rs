//! A prepared statement, which refuses to write a key that its type would round.
//!
//! The engine tells only the name and the type of a marker. So the first value that would be rounded
//! makes this file find the tables that the statement writes, and the column of each marker.

use std::sync::OnceLock;

use pyo3::prelude::*;
use widerow::Field;
use widerow::cql::{Param, Prepared, Session};

use crate::errors::Result;
use crate::fit::{has_timestamps_as_keys, too_precise};
use crate::objects::params_of;

/// A table's name ends within so many spaces and brackets of the keyword before it.
const MOST_CUTS: usize = 16;

pub struct Statement {
    pub prepared: Prepared,
    cql: String,
    session: Session,
    targets: OnceLock<Targets>,
}

struct Targets {
    /// The tables that it inserts into or updates, as it spells them.
    tables: Vec<String>,
    /// The statement with `?` for each `:name`, whose markers are therefore named after their columns.
    unnamed: Option<Prepared>,
}

impl Statement {
    pub fn prepare(session: Session, cql: &str) -> widerow::Result<Self> {
        let prepared = session.prepare(cql)?;
        Ok(Self { prepared, cql: cql.to_owned(), session, targets: OnceLock::new() })
    }

    pub fn bind(&self, values: &Bound<'_, PyAny>) -> Result<Vec<Param>> {
        let markers = self.prepared.markers();
        params_of(values, &markers, |at| match self.writes_key(&markers, at) {
            true => Err(too_precise(markers[at].name())),
            false => Ok(()),
        })
    }

    /// Whether the marker `at` is the key of a row that is written, or of an element of a collection.
    fn writes_key(&self, markers: &[Field], at: usize) -> bool {
        let Targets { tables, unnamed } = self.targets.get_or_init(|| Targets {
            tables: self.tables(),
            unnamed: self.session.prepare(&without_names(&self.cql, markers)).ok(),
        });
        let unnamed = unnamed.as_ref().map(Prepared::markers);
        let marker = unnamed.iter().find_map(|all| all.get(at)).unwrap_or(&markers[at]);
        let name = marker.name();
        let is_element = name.starts_with("key(") || has_timestamps_as_keys(marker.value_type());
        let column = name.strip_prefix("in(").and_then(|rest| rest.strip_suffix(')'));
        tables.iter().flat_map(|table| self.session.table(table)).any(|table| {
            let schema = table.schema();
            let mut key = schema.partition_key().iter().chain(schema.clustering_key());
            is_element || key.any(|one| one.name() == column.unwrap_or(name))
        })
    }

    /// The engine's parser judges what follows each keyword, so a match in a string does no harm.
    fn tables(&self) -> Vec<String> {
        let lower = self.cql.to_ascii_lowercase();
        let keywords = ["into", "update"].into_iter().flat_map(|word| lower.match_indices(word));
        let tables = keywords.filter_map(|(start, word)| {
            let rest = self.cql[start + word.len()..].trim_start();
            let cuts = rest.match_indices(|c: char| c.is_whitespace() || c == '(').take(MOST_CUTS);
            cuts.map(|(end, _)| &rest[..end]).find(|name| self.session.table(name).is_ok())
        });
        tables.map(str::to_owned).collect()
    }
}

/// The result is prepared and never run, so a change within a string does no harm.
fn without_names(cql: &str, markers: &[Field]) -> String {
    let mut pieces = cql.split(':');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let word = piece.trim_start();
        let in_name = |c: char| c.is_alphanumeric() || c == '_';
        let parts = match word.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"'),
            None => Some(word.split_at(word.find(|c| !in_name(c)).unwrap_or(word.len()))),
        };
        let is_marker = |name| markers.iter().any(|one| one.name().eq_ignore_ascii_case(name));
        text.extend(match parts {
            Some((name, rest)) if is_marker(name) => ["?", rest],
            _ => [":", piece],
        });
    }
    text
}
