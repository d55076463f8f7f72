//! Makes and fills the tables that are indexes and views of others.
//!
//! A new one first follows its base, and is then shown the rows that were there, a few with each
//! commit. Only then is it marked as built. An open fills anew any that is not, so a crash or a repair
//! leaves none that disagrees with its base.

use std::sync::Arc;

use super::followers::Followers;
use super::registry::Tables;
use super::{Entry, Registry};
use crate::engine::{Admission, Change, Commit, Follower, Stamping, Step, Syncer};
use crate::error::Result;
use crate::row::{Direction, KeyRange, LiveRow, RowKey};
use crate::schema::Schema;
use crate::sstable::Purpose;
use crate::tree::{Cursor, Moment};
use crate::wal::{Durability, Record};

/// Writers wait for each step of a build.
const MAX_ROWS_PER_STEP: usize = 512;
const BYTES_PER_STEP: usize = 1 << 20;

/// The indexes and views of a table.
pub(crate) fn derived_from(tables: &Tables, base: &str) -> Vec<Arc<Entry>> {
    let follows = |entry: &&Arc<Entry>| {
        entry.schema.load().derivation.as_ref().is_some_and(|derivation| derivation.base == base)
    };
    tables.values().filter(follows).cloned().collect()
}

impl Registry {
    /// Brings a table's followers up to date with the indexes and views that it has.
    pub(super) fn attach_followers(&self, tables: &Tables, base: &Arc<Entry>) {
        let derived = derived_from(tables, &base.tree.name);
        let followers = (!derived.is_empty())
            .then(|| Arc::new(Followers { base: base.clone(), derived }) as Arc<dyn Follower>);
        self.engine.set_follower(&base.tree, followers);
    }

    /// Sets all indexes and views going, after an open.
    pub(super) fn resume_derived(&self) {
        let tables = self.tables.lock();
        for entry in tables.values() {
            let schema = entry.schema.load();
            let Some(derivation) = &schema.derivation else { continue };
            let Some(base) = tables.get(&derivation.base) else { continue };
            self.attach_followers(&tables, base);
            if !derivation.is_built {
                // The base must open all the same. Queries say that this table is not built.
                let emptied = Change { truncate: vec![&entry.tree], ..Change::default() };
                _ = self.engine.change(emptied).and_then(|()| self.build(&tables, base, entry));
            }
        }
    }

    /// Sets the time back to the clock's. The next open fills each index and view anew, since their entries
    /// expire by the old time.
    pub fn reset_time(&self) -> Result<()> {
        let tables = self.tables.lock();
        for entry in tables.values().filter(|entry| entry.is_derived()) {
            self.set_built(&tables, entry, false)?;
        }
        self.engine.reset_time()
    }

    /// Creates an index or a view, and returns once it is built. After an error there is none.
    #[cfg(feature = "cql")]
    pub fn create_derived(
        &self,
        tables: &mut Tables,
        (name, base): (&str, &Arc<Entry>),
        (schema, definition): (Schema, crate::engine::Definition),
    ) -> Result<()> {
        let entry = self.create(tables, name, schema, definition)?;
        if !planted!(BuildMissesWrites) {
            self.attach_followers(tables, base);
        }
        self.build(tables, base, &entry).inspect_err(|_| {
            _ = self.drop_tables(tables, std::slice::from_ref(&entry), None);
        })
    }

    fn build(&self, tables: &Tables, base: &Arc<Entry>, entry: &Arc<Entry>) -> Result<()> {
        let follower = Followers { base: base.clone(), derived: vec![entry.clone()] };
        // Only the fuzzer's memtables are small enough to lower this.
        let rows_per_step =
            (self.engine.config.sizes.generation_bytes / 512).clamp(1, MAX_ROWS_PER_STEP);
        if planted!(BuiltTooSoon) {
            self.set_built(tables, entry, true)?;
        }
        let mut rest = Some(KeyRange::default());
        while let Some(range) = rest.take() {
            let decide = &mut |_: Option<LiveRow<'_>>, now, record: &mut Record| {
                // A row that has expired only by a leap of the clock may come back.
                let moment = Moment::new(base.tree.view.load_full(), self.engine.purge_time());
                let mut cursor = Cursor::new(&moment, &range, Direction::Forward, Purpose::Write)?;
                let mut rows = 0;
                while cursor.advance()? {
                    if rows == rows_per_step || record.len() > BYTES_PER_STEP {
                        let mut start = cursor.key().bytes.to_vec();
                        start.extend(planted!(BuildSkipsRow).then_some(0));
                        rest = Some(KeyRange { start, ..KeyRange::default() });
                        break;
                    }
                    follower.follow(cursor.key(), [None, Some(cursor.row()?)], now, record)?;
                    rows += 1;
                }
                Ok(())
            };
            let (record, key) = (Record::default(), RowKey { bytes: &[], split: 0 });
            let steps = &mut [Step { position: record.len(), tree: &base.tree, key, decide }];
            let (stamping, durability) = (Stamping::InOrder, Durability::Process);
            let commit = Commit { record, steps, stamping, durability };
            self.engine.commit(commit, Admission::Overtake, Syncer::Commit)?;
        }
        if planted!(BuildMissesWrites) {
            self.attach_followers(tables, base);
        }
        self.set_built(tables, entry, true)
    }

    fn set_built(&self, tables: &Tables, entry: &Arc<Entry>, is_built: bool) -> Result<()> {
        let mut schema = Schema::clone(&entry.schema.load());
        schema.derivation.iter_mut().for_each(|derivation| derivation.is_built = is_built);
        let definition = self.engine.definition(&entry.tree)?;
        self.alter(tables, vec![(entry.clone(), schema, definition)], None)
    }
}
