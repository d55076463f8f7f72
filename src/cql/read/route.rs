//! Where a query reads, once its values are bound: which keys, and as of which moment.

use super::Query;
use super::lookup::Lookup;
use super::paging_state::foreign;
use super::scanner::{KeySpan, KeySpans};
use crate::cql::call::Call;
use crate::cql::catalog::Catalog;
use crate::cql::describe::system_rows;
use crate::cql::expr::Env;
use crate::cql::restrictions::Keys;
use crate::error::Result;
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
        if let Some(asked) = &self.access_path.index {
            let trees = [&*self.table.own_entry()?.tree, &*asked.0.own_entry()?.tree];
            trees.iter().try_for_each(|tree| tree.check_exists())?;
            let [of_table, of_index] = call.db.registry.store.snapshot_of(trees);
            if let Some(lookup) = Lookup::start(self, asked, of_index, env, call.interrupter, last)?
            {
                return Ok((of_table, KeySpans::Indexed(Box::new(lookup))));
            }
        }
        let scan = KeySpan::Range(self.stretch(call, env)?);
        Ok((self.read_state(call, catalog)?, KeySpans::from_iter([scan])))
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
