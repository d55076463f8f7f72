//! Asks one index for the keys of the rows that may have a value.
//!
//! An index keeps only the start of a long value, so the query checks each row itself.

use super::scanner::{KeySpan, KeySpans, Scanner};
use crate::cql::catalog::Table;
use crate::cql::expr::Env;
use crate::cql::restrictions::{Restriction, Restrictions, Test};
use crate::error::{Malformed, Result};
use crate::row::{Direction, KeyRange, RowKey};
use crate::schema::keys::{EncodedKey, KeyBuffer, KeyLayout};
use crate::stats::ReadStats;
use crate::storage::ReadState;
use crate::table::term_of;
use crate::value::{Type, Value};

pub(super) struct Entries {
    index: Table,
    scanner: Scanner,
    /// The one term, if they are not those of a range.
    term: Option<KeyBuffer>,
}

/// The entries that may answer a restriction.
enum Sought {
    /// Those of one term, which are in the table's order.
    Term(KeyBuffer),
    Between(KeyRange),
}

fn entries_of(term: &[u8]) -> KeyRange {
    EncodedKey::of_index_term(term).whole_partition()
}

/// What may answer `asked`, and the other bound of the same column.
fn sought_by(asked: &Restriction, all: &Restrictions, env: Env<'_>) -> Result<Sought> {
    let operand = |expr| asked.operand(expr, env);
    Ok(Sought::Term(match (&asked.test, &asked.order()) {
        (Test::Contains(item), Type::List(of) | Type::Set(of) | Type::Map(_, of))
        | (Test::ContainsKey(item), Type::Map(of, _)) => term_of([(&**of, &operand(item)?)]),
        (Test::Entry(key, value), Type::Map(keys, values)) => {
            term_of([(&**keys, &operand(key)?), (&**values, &operand(value)?)])
        }
        (Test::Bound(..), of) => {
            let mut range = KeyRange::default();
            for one in all.of_columns().filter(|one| one.columns == asked.columns) {
                if let Test::Bound([less, ..], bound) = &one.test {
                    let KeyRange { start, end, .. } =
                        entries_of(&term_of([(of, &operand(bound)?)]));
                    if *less { range.narrow(Vec::new(), end) } else { range.narrow(start, None) }
                }
            }
            return Ok(Sought::Between(range));
        }
        (_, of) => term_of(asked.choices(env)?.iter().map(|value| (of, value))),
    }))
}

/// The entries of a term within `partitions`. With `last`, they are those from its own on, and that of its static
/// row, which stands for all.
fn spans_of(term: &[u8], partitions: &KeyRange, last: Option<&EncodedKey>) -> KeySpans {
    let entry_of = |key| EncodedKey::of_index_entry(term, key);
    let bound = |bytes| entry_of(RowKey { bytes, partition_len: bytes.len() }).bytes().to_vec();
    let mut rest = entries_of(term);
    rest.narrow(bound(&partitions.start), partitions.end.as_deref().map(bound));
    last.inspect(|last| rest.narrow(entry_of(last.as_row_key()).bytes().to_vec(), None));
    let statics = last.map(|last| EncodedKey::of_index_entry(term, last.to_static().as_row_key()));
    statics.map(KeySpan::Row).into_iter().chain([KeySpan::Range(rest)]).collect()
}

fn key_in_table(index: &KeyLayout, entry: RowKey<'_>) -> Result<EncodedKey> {
    match index.decode_clustering::<Vec<Value>>(entry)?.as_slice() {
        [Value::Blob(partition), Value::Blob(clustering)] => {
            let bytes = [partition.as_slice(), clustering].concat();
            Ok(EncodedKey::of(RowKey { bytes: &bytes, partition_len: partition.len() }))
        }
        _ => Err(Malformed.into()),
    }
}

impl Entries {
    /// It may leave out those outside `partitions`, and those before `last`.
    pub fn new(
        ((index, asked), all): (&(Table, Restriction), &Restrictions),
        read_state: ReadState,
        env: Env<'_>,
        (partitions, last): (&KeyRange, Option<&EncodedKey>),
    ) -> Result<Self> {
        let (spans, term) = match sought_by(asked, all, env)? {
            Sought::Term(term) => (spans_of(&term, partitions, last), Some(term)),
            Sought::Between(range) => (KeySpans::from_iter([KeySpan::Range(range)]), None),
        };
        let scanner = Scanner::new(index.entry.clone(), read_state, spans, Direction::Forward);
        Ok(Self { index: index.clone(), scanner, term })
    }

    /// Whether they are in the table's order.
    pub fn are_in_order(&self) -> bool {
        self.term.is_some()
    }

    /// Goes on at the entry that this key would have. They must be in order, and at least two must have been read.
    pub fn seek(&mut self, key: RowKey<'_>) -> Result<()> {
        let term = self.term.as_ref().ok_or(Malformed)?;
        self.scanner.seek(Some(EncodedKey::of_index_entry(term, key).bytes().to_vec()))
    }

    pub fn next(&mut self) -> Result<Option<EncodedKey>> {
        self.scanner.next(|entry, _| key_in_table(&self.index.schema.keys, entry))
    }

    pub fn stats(&self) -> ReadStats {
        self.scanner.stats()
    }
}
