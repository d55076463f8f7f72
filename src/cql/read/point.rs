//! One row by its key, with nothing to sift, group or join: the commonest query, in fewest steps.

use super::Query;
use crate::clock::DatabaseClock;
use crate::cql::expr::Env;
use crate::cql::rows::{Trace, Values};
use crate::error::Result;
use crate::row::LiveRow;
use crate::table::Entry;

impl Query {
    pub(super) fn read_one(
        &self,
        entry: &Entry,
        clock: &DatabaseClock,
        env: Env<'_>,
        trace: &mut Trace,
    ) -> Result<Option<Values>> {
        let mut keys = self.restrictions.partitions(&self.table, env)?;
        self.restrictions.extend_to_rows(&self.table.schema.keys, &mut keys, env)?;
        let key = &keys[0];
        let mut inputs = self.decoder.blank();
        let read = |row: LiveRow<'_>, _| {
            Ok(self.decoder.read_cells(row, &mut inputs)?.map(|bytes| ((), bytes + key.user_bytes)))
        };
        let select = |selection: &mut _| self.decoder.select(env, selection);
        let (found, stats) = entry
            .tree
            .get(clock, key.as_row_key(), Some(&select), read)
            .map_err(|error| entry.with_table(error))?;
        trace.reads = stats;
        if found.is_none() {
            return Ok(None);
        }
        trace.rows_read = 1;
        self.decoder.read_key(key.as_row_key(), &mut inputs)?;
        self.result_of(inputs, env).map(Some)
    }
}
