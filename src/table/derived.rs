//! Makes and fills the tables that are indexes and views of others.
//!
//! A new one first follows its base, and is then shown the rows that were there, a few with each
//! commit. Only then is it marked as built. An open fills anew any that is not, so a crash or a repair
//! leaves none that disagrees with its base.

use std::sync::Arc;

use super::indexes::Indexes;
use super::{Entry, Registry, Tables};
use crate::error::Result;
use crate::row::{KeyRange, LiveRow, RowKey};
use crate::schema::Schema;
use crate::storage::{
    Alteration, ConditionalWrite, IndexMaintainer, Savepoint, TxnMode, WriteBatch, WriteOptions,
};

/// The table's writers wait for each step of a build.
const MAX_ROWS_PER_STEP: usize = 512;
const BYTES_PER_STEP: usize = 1 << 20;

impl Registry {
    /// Has each commit keep up the indexes and views that a table has now.
    pub(super) fn attach_indexes(&self, tables: &Tables, base: &Arc<Entry>) {
        let derived = tables.derived_from(&base.tree.name);
        let maintainer = (!derived.is_empty())
            .then(|| Arc::new(Indexes { base: base.clone(), derived }) as Arc<dyn IndexMaintainer>);
        self.store.set_maintainer(&base.tree, maintainer);
    }

    /// Sets all indexes and views going, after an open.
    pub(super) fn resume_derived(&self) {
        let tables = self.lock_schema();
        for entry in tables.values() {
            let schema = entry.schema.load();
            let Some(derivation) = &schema.derivation else { continue };
            let Some(base) = tables.get(&derivation.base) else { continue };
            self.attach_indexes(&tables, base);
            if !derivation.is_built {
                // The base must open all the same. Queries say that this table is not built.
                let emptied = Alteration { truncate: vec![&entry.tree], ..Alteration::default() };
                _ = self.store.alter(emptied).and_then(|()| self.build(&tables, base, entry));
            }
        }
    }

    /// Sets the time back to the clock's. The next open fills each index and view anew, since their entries
    /// expire by the old time.
    pub fn reset_time(&self) -> Result<()> {
        let tables = self.lock_schema();
        for entry in tables.values().filter(|entry| entry.is_derived()) {
            self.set_built(&tables, entry, false)?;
        }
        self.store.reset_time()
    }

    /// Creates an index or a view, and returns once it is built. After an error there is none.
    #[cfg(feature = "cql")]
    pub fn create_derived(
        &self,
        tables: &mut Tables,
        (name, base): (&str, &Arc<Entry>),
        (schema, definition): (Schema, crate::storage::Definition),
    ) -> Result<()> {
        let entry = self.create(tables, name, schema, definition)?;
        if !planted!(BuildMissesWrites) {
            self.attach_indexes(tables, base);
        }
        self.build(tables, base, &entry).inspect_err(|_| {
            _ = self.drop_tables(tables, std::slice::from_ref(&entry), None);
        })
    }

    fn build(&self, tables: &Tables, base: &Arc<Entry>, entry: &Arc<Entry>) -> Result<()> {
        let maintainer = Indexes { base: base.clone(), derived: vec![entry.clone()] };
        // Only the fuzzer's memtables are small enough to lower this.
        let rows_per_step =
            (self.store.config().sizes.write_buffer_bytes / 512).clamp(1, MAX_ROWS_PER_STEP);
        if planted!(BuiltTooSoon) {
            self.set_built(tables, entry, true)?;
        }
        let mut rest = Some(KeyRange::default());
        while let Some(range) = rest.take() {
            let decide = &mut |_: Option<LiveRow<'_>>, now, batch: &mut WriteBatch| {
                // A row that has expired only by a leap of the clock may come back, and needs its entries then.
                let state = base.tree.read_state_at(self.store.purge_time());
                let mut rows = 0;
                rest = state.find_map(&range, |key, row| {
                    if rows == rows_per_step || batch.bytes() > BYTES_PER_STEP {
                        let mut start = key.bytes.to_vec();
                        start.extend(planted!(BuildSkipsRow).then_some(0));
                        return Ok(Some(KeyRange { start, ..KeyRange::default() }));
                    }
                    rows += 1;
                    maintainer.maintain(key, [None, Some(row)], now, batch).map(|()| None)
                })?;
                Ok(())
            };
            // A step reads no one row. It is a conditional write in order to reserve the table.
            let key = RowKey { bytes: &[], partition_len: 0 };
            let step = ConditionalWrite {
                at: Savepoint::START,
                tree: &base.tree,
                key,
                select: None,
                also_reads: &[],
                decide,
            };
            self.store.write(
                WriteBatch::default(),
                &mut [step],
                WriteOptions::default(),
                TxnMode::Bypass,
            )?;
        }
        if planted!(BuildMissesWrites) {
            self.attach_indexes(tables, base);
        }
        self.set_built(tables, entry, true)
    }

    fn set_built(&self, tables: &Tables, entry: &Arc<Entry>, is_built: bool) -> Result<()> {
        let mut schema = Schema::clone(&entry.schema.load());
        schema.derivation.iter_mut().for_each(|derivation| derivation.is_built = is_built);
        let definition = self.store.definition(&entry.tree)?;
        self.alter(tables, vec![(entry.clone(), schema, definition)], None)
    }
}
