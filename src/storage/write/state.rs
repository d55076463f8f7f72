//! What the commit lock guards: the memtables and the log segments that take the writes.

use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::SmallVec;

use super::indexes::IndexMaintainer;
use super::log_writer::ActiveLog;
use crate::error::{Malformed, Result};
use crate::row::keeping_new_columns;
use crate::storage::batch::WriteBatch;
use crate::storage::flush::{Flusher, MemtableSet};
use crate::storage::lsm_tree::LsmTree;
use crate::storage::memtable::{Memtable, MemtableWriter};
use crate::storage::read::Version;
use crate::storage::wal::{HEADER_BYTES, Record, Sequence, TableId};
use crate::time::Millis;

#[derive(Default)]
pub(super) struct CommitState {
    pub tables: BTreeMap<TableId, ActiveTable>,
    /// Of the tables that have indexes or views.
    pub maintainers: BTreeMap<TableId, Arc<dyn IndexMaintainer>>,
    /// What the active memtables take.
    pub memory: usize,
    pub log: ActiveLog,
    pub last_freeze: Millis,
    /// Nanoseconds of back-pressure that were too few to sleep for.
    pub delay_owed: f64,
}

pub(super) struct ActiveTable {
    pub tree: Arc<LsmTree>,
    /// It is the first of the tree's version.
    pub memtable: Arc<Memtable>,
}

impl CommitState {
    /// Takes in a table that an edit has created, emptied or dropped.
    pub fn update_table(&mut self, tree: Arc<LsmTree>) {
        let Some(memtable) = tree.version.load().memtables.first().cloned() else {
            self.tables.remove(&tree.id);
            self.maintainers.remove(&tree.id);
            return;
        };
        self.tables.insert(tree.id, ActiveTable { tree, memtable });
    }

    pub fn tree(&self, id: TableId) -> Option<Arc<LsmTree>> {
        self.tables.get(&id).map(|table| table.tree.clone())
    }

    /// Gives each table that has been written a new memtable. `None` if nothing has been logged.
    pub fn freeze(&mut self, last: Sequence, flusher: &Flusher) -> Option<MemtableSet> {
        let segments = self.log.take_segments()?;
        let mut memtables = Vec::new();
        let mut recycled = flusher.take_recycled();
        let written = self.tables.values_mut().filter(|table| table.memtable.bytes() > 0);
        for ActiveTable { tree, memtable } in written {
            debug_assert!(Arc::ptr_eq(memtable, &tree.version.load().memtables[0]));
            let own =
                recycled.take_if(|(id, _)| *id == tree.id && flusher.is_worth_recycling(memtable));
            let next = own.map(|(_, next)| next).unwrap_or_default();
            memtables.push((tree.clone(), std::mem::replace(memtable, next.into())));
            tree.version.rcu(|version| {
                let memtables =
                    [&*memtable].into_iter().chain(&version.memtables).cloned().collect();
                Version { memtables, ..Version::clone(version) }
            });
        }
        Some(MemtableSet { memtables, memory: std::mem::take(&mut self.memory), segments, last })
    }

    /// Returns the memory taken. All memtables are locked first, so no reader sees half a batch.
    #[inline]
    pub fn apply(&mut self, record: &Record) -> Result<usize, Malformed> {
        let mut memtables: SmallVec<[MemtableWriter<'_>; 2]> = SmallVec::new();
        for table in record.tables() {
            let ActiveTable { tree, memtable } = self.tables.get(table).ok_or(Malformed)?;
            let memtable = memtable.write();
            memtable.publish(&tree.hint);
            memtables.push(memtable);
        }
        let mut memory = 0;
        // The first mutation answers for the record's header in the statistics.
        let mut header_bytes = HEADER_BYTES;
        let mut mutations = record.mutations();
        while let Some(mutation) = mutations.next()? {
            let position = record.tables().binary_search(&mutation.table).map_err(|_| Malformed)?;
            memory += memtables[position].apply(&mutation, std::mem::take(&mut header_bytes))?;
        }
        drop(memtables);
        self.memory += memory;
        Ok(memory)
    }

    /// A table may have gained columns since the batch's puts were made. Those must not erase what they
    /// could not know, so they get a tombstone for each known column in place of the row's.
    #[inline]
    pub fn keep_new_columns(&self, batch: &mut WriteBatch) -> Result<()> {
        for &(table, known) in &batch.known_columns {
            if self.tables.get(&table).is_some_and(|active| active.tree.has_column_after(known)) {
                let mut kept = Record::default();
                let mut mutations = batch.record.mutations();
                while let Some(mutation) = mutations.next()? {
                    let is_row = mutation.table == table && mutation.range_end.is_none();
                    let row = if is_row { keeping_new_columns(mutation.row, known)? } else { None };
                    kept.push_with_row(&mutation, row.as_deref().unwrap_or(mutation.row));
                }
                batch.record = kept;
            }
        }
        Ok(())
    }
}
