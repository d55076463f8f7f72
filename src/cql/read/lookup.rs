//! Asks an index for the rows that may have a value.
//!
//! An index keeps only the start of a long value, so the query checks each row itself.

use std::collections::VecDeque;

use super::Query;
use super::scanner::{KeySpan, KeySpans, Scanner};
use crate::cql::catalog::Table;
use crate::cql::expr::Env;
use crate::cql::interrupter::Interrupter;
use crate::cql::restrictions::{Restriction, Restrictions, Test};
use crate::error::{Malformed, Result};
use crate::row::{Direction, KeyRange, RowKey};
use crate::schema::keys::{EncodedKey, KeyBuffer, KeyLayout};
use crate::stats::ReadStats;
use crate::storage::ReadState;
use crate::table::term_of;
use crate::value::{Type, Value};

/// The keys of a range of values are sorted in memory. Past this many, the table is scanned.
const MAX_SORTED_KEYS: usize = 100_000;

/// Gives the rows in the table's order, as Cassandra does.
pub(in crate::cql) struct Lookup {
    index: Table,
    entries: Scanner,
    /// Keys that were taken from `entries` and sorted.
    sorted: VecDeque<EncodedKey>,
    has_statics: bool,
    /// The static key of the partition at hand.
    partition: EncodedKey,
    /// Whether a key span has taken in all of that partition.
    is_partition_read: bool,
    /// A row that comes after the static row of its partition.
    waiting: Option<KeySpan>,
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

/// The entries of a term from that of `last` on, and that of its static row, which stands for all.
fn legs_from(term: &[u8], last: &EncodedKey) -> KeySpans {
    let entry_of = |key: &EncodedKey| EncodedKey::of_index_entry(term, key.as_row_key());
    let mut rest = entries_of(term);
    rest.narrow(entry_of(last).bytes().to_vec(), None);
    KeySpans::from_iter([KeySpan::Row(entry_of(&last.to_static())), KeySpan::Range(rest)])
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

impl Lookup {
    /// Gives `None` where a scan of the table serves better. Leaves out the partitions before `last`.
    pub(super) fn start(
        query: &Query,
        (index, asked): &(Table, Restriction),
        read_state: ReadState,
        env: Env<'_>,
        interrupter: &Interrupter,
        last: Option<&EncodedKey>,
    ) -> Result<Option<Self>> {
        let spans = match (sought_by(asked, &query.restrictions, env)?, last) {
            (Sought::Term(term), Some(last)) => legs_from(&term, last),
            (Sought::Term(term), None) => KeySpans::from_iter([KeySpan::Range(entries_of(&term))]),
            (Sought::Between(range), _) => KeySpans::from_iter([KeySpan::Range(range)]),
        };
        let mut lookup = Self {
            index: index.clone(),
            entries: Scanner::new(index.entry.clone(), read_state, spans, Direction::Forward),
            sorted: VecDeque::new(),
            has_statics: query.table.schema.has_statics(),
            partition: EncodedKey::default(),
            is_partition_read: false,
            waiting: None,
        };
        if asked.is_bound() {
            let mut keys = Vec::new();
            while let Some(key) = lookup.next_key()? {
                interrupter.check()?;
                if keys.len() == MAX_SORTED_KEYS {
                    return Ok(None);
                }
                keys.push(key);
            }
            let start = last.map_or(&[][..], |last| last.as_row_key().partition());
            keys.retain(|key| key.bytes() >= start);
            keys.sort_unstable_by(|one, other| one.bytes().cmp(other.bytes()));
            lookup.sorted = keys.into();
        }
        Ok(Some(lookup))
    }

    fn next_key(&mut self) -> Result<Option<EncodedKey>> {
        match self.sorted.pop_front() {
            Some(key) => Ok(Some(key)),
            None => self.entries.next(|entry, _| key_in_table(&self.index.schema.keys, entry)),
        }
    }

    pub(super) fn next(&mut self) -> Result<Option<KeySpan>> {
        if let Some(span) = self.waiting.take() {
            return Ok(Some(span));
        }
        while let Some(key) = self.next_key()? {
            let (statics, is_static) = (key.to_static(), key.as_row_key().is_static());
            if self.partition.bytes() == statics.bytes() {
                if self.is_partition_read {
                    continue;
                }
                return Ok(Some(KeySpan::Row(key)));
            }
            (self.partition, self.is_partition_read) = (statics.clone(), is_static);
            return Ok(Some(if is_static {
                // What the static row has, every row of the partition has.
                KeySpan::Range(key.whole_partition())
            } else if self.has_statics {
                self.waiting = Some(KeySpan::Row(key));
                KeySpan::Row(statics)
            } else {
                KeySpan::Row(key)
            }));
        }
        Ok(None)
    }

    pub(super) fn stats(&self) -> ReadStats {
        self.entries.stats()
    }
}
