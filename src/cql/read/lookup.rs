//! Asks an index for the rows that may have a value.
//!
//! An index keeps only the start of a long value, so the query checks each row itself.

use std::collections::VecDeque;

use super::walk::{Leg, Legs, Walk};
use crate::cql::catalog::Table;
use crate::cql::expr::Env;
use crate::cql::restrictions::{Restriction, Restrictions, Test};
use crate::cql::session::Interrupter;
use crate::error::{Malformed, Result};
use crate::row::{Direction, KeyRange, RowKey};
use crate::schema::keys::{EncodedKey, KeyLayout};
use crate::stats::ReadStats;
use crate::table::term_of;
use crate::tree::Moment;
use crate::value::{Type, Value};

/// The keys of a range of values are sorted in memory. Past this many, the table is scanned.
const MAX_SORTED_KEYS: usize = 100_000;

/// Gives the rows in the table's order, as Cassandra does.
pub(in crate::cql) struct Lookup {
    index: Table,
    entries: Walk,
    /// Keys that were taken from `entries` and sorted.
    sorted: VecDeque<EncodedKey>,
    has_statics: bool,
    /// The static key of the partition at hand, and whether all of it has been read.
    partition: (EncodedKey, bool),
    waiting: Option<Leg>,
}

fn entries_of<'a>(term: impl IntoIterator<Item = (&'a Type, &'a Value)>) -> Result<KeyRange> {
    Ok(EncodedKey::of_index_term(&term_of(term)).whole_partition())
}

/// The entries that may answer `asked`, and the other bound of the same column.
fn range_of(asked: &Restriction, all: &Restrictions, env: Env<'_>) -> Result<KeyRange> {
    let operand = |expr| asked.operand(expr, env);
    match (&asked.test, &asked.of) {
        (Test::Contains(item), Type::List(of) | Type::Set(of) | Type::Map(_, of))
        | (Test::ContainsKey(item), Type::Map(of, _)) => entries_of([(&**of, &operand(item)?)]),
        (Test::Entry(key, value), Type::Map(keys, values)) => {
            entries_of([(&**keys, &operand(key)?), (&**values, &operand(value)?)])
        }
        (Test::Bound(..), of) => {
            let mut range = KeyRange::default();
            for one in all.of_columns().filter(|one| one.columns == asked.columns) {
                if let Test::Bound([less, ..], bound) = &one.test {
                    let KeyRange { start, end, .. } = entries_of([(of, &operand(bound)?)])?;
                    if *less { range.narrow(Vec::new(), end) } else { range.narrow(start, None) }
                }
            }
            Ok(range)
        }
        (_, of) => entries_of(asked.choices(env)?.iter().map(|value| (of, value))),
    }
}

fn key_in_table(index: &KeyLayout, entry: RowKey<'_>) -> Result<EncodedKey> {
    match index.decode_clustering::<Vec<Value>>(entry)?.as_slice() {
        [Value::Blob(partition), Value::Blob(clustering)] => {
            let bytes = [partition.as_slice(), clustering].concat();
            Ok(EncodedKey::of(RowKey { bytes: &bytes, split: partition.len() }))
        }
        _ => Err(Malformed.into()),
    }
}

impl Lookup {
    /// Gives `None` where a scan of the table serves better.
    pub(super) fn start(
        (table, all): (&Table, &Restrictions),
        ((index, asked), moment): (&(Table, Restriction), Moment),
        (env, interrupter): (Env<'_>, &Interrupter),
    ) -> Result<Option<Self>> {
        let legs = Legs::from_iter([Leg::Range(range_of(asked, all, env)?)]);
        let mut lookup = Self {
            index: index.clone(),
            entries: Walk::new((index.entry.clone(), moment), legs, Direction::Forward),
            sorted: VecDeque::new(),
            has_statics: table.schema.has_statics(),
            partition: Default::default(),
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

    pub(super) fn next(&mut self) -> Result<Option<Leg>> {
        if let Some(leg) = self.waiting.take() {
            return Ok(Some(leg));
        }
        while let Some(key) = self.next_key()? {
            let (statics, is_static) = (key.to_static(), key.as_row_key().is_static());
            if self.partition.0.bytes() == statics.bytes() {
                if self.partition.1 {
                    continue;
                }
                return Ok(Some(Leg::Row(key)));
            }
            self.partition = (statics.clone(), is_static);
            return Ok(Some(if is_static {
                // What the static row has, every row of the partition has.
                Leg::Range(key.whole_partition())
            } else if self.has_statics {
                self.waiting = Some(Leg::Row(key));
                Leg::Row(statics)
            } else {
                Leg::Row(key)
            }));
        }
        Ok(None)
    }

    pub(super) fn tally(&self) -> ReadStats {
        self.entries.tally()
    }
}
