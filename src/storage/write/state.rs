//! What the commit lock guards: the memtables and the log segments that take the writes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::indexes::IndexMaintainer;
use super::log_writer::ActiveLog;
use super::snapshots::{SnapshotId, Snapshots};
use crate::error::{Malformed, Result};

use crate::storage::flush::{Flusher, MemtableSet};
use crate::storage::lsm_tree::LsmTree;
use crate::storage::memtable::{Memtable, MemtableWriter};
use crate::storage::read::Version;
use crate::storage::wal::{HEADER_BYTES, Record, Sequence, TableId};
use crate::threading::Instant;
use crate::time::Millis;

/// A writer sleeps no longer than this for the pauses of others.
const LONGEST_QUEUE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct CommitState {
    pub tables: BTreeMap<TableId, ActiveTable>,
    pub snapshots: Snapshots,
    /// What the active memtables take.
    pub memory: usize,
    pub log: ActiveLog,
    pub last_freeze: Millis,
    /// Nanoseconds of back-pressure that were too few to sleep for.
    pub delay_owed: f64,
    /// When the last pause of back-pressure ends.
    pub paused_until: Option<Instant>,
}

pub(super) struct ActiveTable {
    pub tree: Arc<LsmTree>,
    /// It is the first of the tree's version.
    pub memtable: Arc<Memtable>,
    /// Set if it has indexes or views.
    pub maintainer: Option<Arc<dyn IndexMaintainer>>,
    /// The last snapshot that has its state.
    pub served: SnapshotId,
}

impl CommitState {
    /// Takes in a table that an edit has created, emptied or dropped.
    pub fn update_table(&mut self, tree: Arc<LsmTree>) {
        let earlier = self.tables.remove(&tree.id).map(|table| (table.maintainer, table.served));
        let (maintainer, served) = earlier.unwrap_or_default();
        if let Some(memtable) = tree.version.load_full().memtables.first().cloned() {
            self.tables.insert(tree.id, ActiveTable { tree, memtable, maintainer, served });
        }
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
        for ActiveTable { tree, memtable, .. } in written {
            debug_assert!(Arc::ptr_eq(memtable, &tree.version.load().memtables[0]));
            let own =
                recycled.take_if(|(id, _)| *id == tree.id && flusher.is_worth_recycling(memtable));
            let next = own.map(|(_, next)| next).unwrap_or_default().following(memtable);
            memtables.push((tree.clone(), std::mem::replace(memtable, next.into())));
            tree.version.rcu(|version| {
                let memtables =
                    [&*memtable].into_iter().chain(&version.memtables).cloned().collect();
                Version { memtables, ..Version::clone(version) }
            });
        }
        Some(MemtableSet { memtables, memory: std::mem::take(&mut self.memory), segments, last })
    }

    /// Puts a writer's pause after those of the others, or many writers would be held back no more than one is.
    /// Returns how long it is to sleep.
    #[cold]
    pub fn queue_pause(&mut self, pause: Duration) -> Duration {
        let now = Instant::now();
        let ahead =
            self.paused_until.map_or(Duration::ZERO, |end| end.saturating_duration_since(now));
        let sleep = (ahead + pause).min(LONGEST_QUEUE.max(pause));
        self.paused_until = Some(now + sleep);
        sleep
    }

    /// Call before a table's rows change in any other way than by [`apply`](Self::apply).
    pub fn before_write(&mut self, id: TableId) {
        if let Some(ActiveTable { tree, served, .. }) = self.tables.get_mut(&id) {
            self.snapshots.before_write(tree, served);
        }
    }

    /// Returns the memory taken.
    #[inline]
    pub fn apply(&mut self, record: &Record) -> Result<usize, Malformed> {
        if self.snapshots.is_any_open() {
            record.tables().iter().for_each(|&table| self.before_write(table));
        }
        let mut memtables: SmallVec<[MemtableWriter<'_>; 2]> = SmallVec::new();
        for table in record.tables() {
            let ActiveTable { tree, memtable, .. } = self.tables.get(table).ok_or(Malformed)?;
            let memtable = memtable.write();
            memtable.update_hint(&tree.hint);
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
        if memtables.len() > 1 {
            memtables.iter().for_each(MemtableWriter::hold_readers);
        }
        drop(memtables);
        self.memory += memory;
        Ok(memory)
    }
}

#[cfg(test)]
#[cfg(not(shuttle))]
mod tests {
    use super::*;

    #[test]
    fn the_pauses_of_several_writers_add_up_to_a_limit() {
        let (mut state, hour) = (CommitState::default(), Duration::from_hours(1));
        assert_eq!(state.queue_pause(hour), hour);
        assert_eq!(state.queue_pause(Duration::from_millis(1)), LONGEST_QUEUE);
    }
}
