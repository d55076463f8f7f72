//! The snapshots of the transactions that let others write.
//!
//! One begins at no cost, however many tables there are. The first write to a table after that saves the table's
//! state for it, and a table that is read before any write is saved then.

use std::collections::BTreeMap;

use crate::storage::lsm_tree::LsmTree;
use crate::storage::read::ReadState;
use crate::storage::wal::TableId;
use crate::threading::thread::{self, ThreadId};
use crate::time::Millis;

/// Numbers snapshots in the order in which they begin.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SnapshotId(u64);

/// The commit lock guards it.
#[derive(Default)]
pub(super) struct Snapshots {
    last: SnapshotId,
    open: BTreeMap<SnapshotId, Snapshot>,
}

pub(super) struct Snapshot {
    thread: Option<ThreadId>,
    now: Millis,
    /// `None` for a table whose load had its stamps, and so came before the snapshot, but did not show yet.
    tables: BTreeMap<TableId, Option<ReadState>>,
}

impl Snapshot {
    fn save(&mut self, tree: &LsmTree, keep: fn(ReadState) -> ReadState) -> &Option<ReadState> {
        let is_whole = || !tree.ingest.is_pending() || planted!(SnapshotMissesLoad);
        self.tables
            .entry(tree.id)
            .or_insert_with(|| is_whole().then(|| keep(tree.read_state_at(self.now))))
    }
}

impl Snapshots {
    pub fn begin(&mut self, thread: Option<ThreadId>, now: Millis) -> SnapshotId {
        self.last.0 += 1;
        self.open.insert(self.last, Snapshot { thread, now, tables: BTreeMap::new() });
        self.last
    }

    /// The caller drops it without the commit lock, since it may be the last to hold some memtables.
    pub fn end(&mut self, id: SnapshotId) -> Option<Snapshot> {
        self.open.remove(&id)
    }

    #[inline]
    pub fn is_any_open(&self) -> bool {
        !self.open.is_empty()
    }

    #[inline]
    pub fn is_open_on_this_thread(&self) -> bool {
        self.is_any_open() && {
            let thread = Some(thread::current().id());
            self.open.values().any(|snapshot| snapshot.thread == thread)
        }
    }

    pub fn state_of(&mut self, id: SnapshotId, tree: &LsmTree) -> Option<ReadState> {
        self.open.get_mut(&id)?.save(tree, std::convert::identity).clone()
    }

    /// Call before a table's rows change. `served` is the table's own note of the last snapshot that has its state.
    #[inline]
    pub fn before_write(&mut self, tree: &LsmTree, served: &mut SnapshotId) {
        if *served != self.last && !planted!(SnapshotSeesLaterWrites) {
            let first = SnapshotId(std::mem::replace(served, self.last).0 + 1);
            self.open.range_mut(first..).for_each(|(_, snapshot)| {
                _ = snapshot.save(tree, ReadState::without_empty_memtable)
            });
        }
    }
}
