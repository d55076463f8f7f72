//! Where a query reads, once its values are bound: which keys, and as of which moment.

use super::Query;
use super::entries::Entries;
use super::lookup::Lookup;
use super::paging_state::foreign;
use super::scanner::{KeySpan, KeySpans};
use crate::cql::call::Call;
use crate::cql::catalog::Catalog;
use crate::cql::describe::system_rows;
use crate::cql::expr::Env;
use crate::cql::restrictions::Keys;
use crate::error::{Malformed, Result};
use crate::row::Direction;
use crate::schema::keys::EncodedKey;
use crate::storage::ReadState;

impl Query {
    pub(super) fn read_state(&self, call: Call<'_>, catalog: &Catalog) -> Result<ReadState> {
        match &self.table.entry {
            Some(entry) => entry.tree.read_state(call.db.registry.store.clock()),
            None => system_rows(call, catalog, &self.table),
        }
    }

    /// When the table is read, and where. The partitions before that of `last` are left out.
    pub(super) fn route(
        &self,
        call: Call<'_>,
        catalog: &Catalog,
        env: Env<'_>,
        last: Option<&EncodedKey>,
    ) -> Result<(ReadState, KeySpans)> {
        if self.access_path.names_partitions {
            let mut partitions = self.restrictions.partitions(&self.table, env)?;
            if let Some(last) = last.map(|last| last.as_row_key().partition()) {
                let done = partitions.iter().position(|partition| partition.bytes() == last);
                partitions.drain(..done.ok_or_else(foreign)?);
            }
            let spans = self.spans(partitions, env)?;
            return Ok((self.read_state(call, catalog)?, KeySpans::from_iter(spans)));
        }
        let (asked, partitions) = (&self.access_path.indexes, self.stretch(call, env)?);
        if asked.is_empty() {
            let scan = KeySpans::from_iter([KeySpan::Range(partitions)]);
            return Ok((self.read_state(call, catalog)?, scan));
        }
        let tables = asked.iter().map(|(index, _)| index).chain([&self.table]);
        let trees =
            tables.map(|table| Ok(&*table.own_entry()?.tree)).collect::<Result<Vec<_>>>()?;
        trees.iter().try_for_each(|tree| tree.check_exists())?;
        let mut states = call.db.registry.store.snapshot(&trees);
        let of_table = states.pop().ok_or(Malformed)?;
        let indexes = asked.iter().zip(states).map(|(asked, state)| {
            Entries::new((asked, &self.restrictions), state, env, (&partitions, last))
        });
        let (indexes, has_statics) =
            (indexes.collect::<Result<_>>()?, self.table.schema.has_statics());
        let lookup = Lookup::start(indexes, partitions, last, has_statics)?;
        Ok((of_table, KeySpans::Indexed(lookup.into())))
    }

    /// The static row of each partition, then its rows in the order asked for.
    pub(super) fn spans(&self, mut keys: Keys, env: Env<'_>) -> Result<Vec<KeySpan>> {
        let (layout, mut spans) = (&*self.table.schema.keys, Vec::new());
        let mut add = |partition: &EncodedKey, mut rows: Vec<KeySpan>| {
            if self.direction == Direction::Backward {
                rows.reverse();
            }
            spans.extend(self.reads_statics.then(|| KeySpan::Row(partition.to_static())));
            spans.append(&mut rows);
        };
        if self.names_rows {
            self.restrictions.extend_to_rows(layout, &mut keys, env)?;
            for rows in
                keys.chunk_by_mut(|a, b| a.as_row_key().partition() == b.as_row_key().partition())
            {
                rows.sort_by(|one, other| one.bytes().cmp(other.bytes()));
                add(&rows[0], rows.iter().cloned().map(KeySpan::Row).collect());
            }
        } else {
            for (partition, slices) in
                keys.iter().zip(self.restrictions.slices(layout, &keys, env)?)
            {
                add(partition, slices.into_iter().map(KeySpan::Range).collect());
            }
        }
        Ok(spans)
    }
}
