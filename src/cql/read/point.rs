//! One row by its key, with nothing to sift, group or join: the commonest query, in fewest steps.

use super::Query;
use crate::cql::expr::Env;
use crate::cql::rows::{Trace, Values};
use crate::error::Result;
use crate::row::LiveRow;
use crate::sstable::Purpose;
use crate::table::Entry;
use crate::time::Millis;

impl Query {
    pub(super) fn read_one(
        &self,
        entry: &Entry,
        now: Millis,
        env: Env<'_>,
        trace: &mut Trace,
    ) -> Result<Option<Values>> {
        let mut keys = self.restrictions.partitions(&self.table, env)?;
        self.restrictions.extend_to_rows(&self.table.schema.keys, &mut keys, env)?;
        let (key, view) = (&keys[0], entry.tree.view.load());
        entry.tree.check_exists()?;
        let mut inputs = self.decoder.blank();
        let read = |row: LiveRow<'_>, _| self.decoder.read_cells(row, &mut inputs);
        let found =
            view.look_up(key.as_row_key(), Purpose::Query).get((&[], now), &mut trace.reads, read);
        let bytes =
            found.and_then(Option::transpose).map_err(|error| entry.blame(error))?.flatten();
        trace.reads.reads = 1;
        trace.reads.bytes_returned = bytes.map_or(0, |bytes| bytes + key.user_bytes) as u64;
        entry.tree.reads.add(trace.reads);
        if bytes.is_none() {
            return Ok(None);
        }
        trace.rows_read = 1;
        self.decoder.read_key(key.as_row_key(), &mut inputs)?;
        self.result_of(inputs, env).map(Some)
    }
}
