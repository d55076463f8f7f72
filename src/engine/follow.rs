//! Adds to a commit what its writes mean for other tables: the upkeep of indexes and views.
//!
//! It happens under the commit lock, after stamping, so it sees which of two writes has won.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::commit::{Stamps, Writer};
use super::steps::Pending;
use super::{Engine, MAX_BATCH_BYTES, Tree};
use crate::error::{Error, ErrorKind, Result};
use crate::row::{Direction, LiveRow, RowKey};
use crate::sstable::Purpose;
use crate::stats::ReadStats;
use crate::time::Millis;
use crate::tree::{Cursor, Moment, View};
use crate::wal::Record;

/// Is shown each row of a table that a commit may change.
pub(crate) trait Follower: Send + Sync {
    /// Appends the mutations that follow from a row's state before the commit and after it. Their
    /// times to live count from `now`, the commit's time.
    fn follow(
        &self,
        key: RowKey<'_>,
        states: [Option<LiveRow<'_>>; 2],
        now: Millis,
        out: &mut Record,
    ) -> Result<()>;
}

impl Engine {
    /// From its return on, `follower` sees every change to the table but a truncation.
    pub fn set_follower(&self, tree: &Tree, follower: Option<Arc<dyn Follower>>) {
        // A load that has its stamps must show first, since no follower will see it.
        let _no_load = tree.arrival.take_turn();
        let mut writer = self.writer.lock();
        match follower {
            Some(follower) => writer.followers.insert(tree.id, follower),
            None => writer.followers.remove(&tree.id),
        };
    }

    pub fn is_followed(&self, tree: &Tree) -> bool {
        self.writer.lock().followers.contains_key(&tree.id)
    }
}

impl Writer {
    /// Rows are shown as of `purge_time`. A cell that has expired only by a leap of the clock may come
    /// back, and its entries must be right then.
    #[inline(never)]
    pub(super) fn follow(
        &self,
        record: &mut Record,
        stamps: &mut Stamps,
        purge_time: Millis,
    ) -> Result<()> {
        let (mut pending, mut derived) = (Pending::default(), Record::default());
        for (id, follower) in
            record.tables().iter().filter_map(|id| self.followers.get_key_value(id))
        {
            let Some((tree, _)) = self.tables.get(id) else { continue };
            let after = pending.view_of(tree, record)?;
            let before = Moment::new(tree.view.load_full(), purge_time.min(stamps.now));
            let changes = Changes { tree, before: &before, after: &after, now: stamps.now };
            let (mut mutations, mut seen) = (record.mutations(), BTreeSet::new());
            while let Some(mutation) = mutations.next()? {
                let key = mutation.key;
                if mutation.table != *id {
                    continue;
                }
                let Some(range) = mutation.span() else {
                    if seen.insert(key.bytes) && !(planted!(StaticRowNotIndexed) && key.is_static())
                    {
                        changes.show(key, &**follower, &mut derived)?;
                    }
                    continue;
                };
                let mut cursor = Cursor::new(&before, &range, Direction::Forward, Purpose::Write)?;
                while cursor.advance()? && !planted!(RangeDeleteNotIndexed) {
                    changes.show(cursor.key(), &**follower, &mut derived)?;
                }
            }
        }
        let start = record.len();
        record.push_copies(derived.mutations())?;
        Ok(record.stamp(start, stamps.now, || stamps.fresh())?)
    }
}

struct Changes<'a> {
    tree: &'a Tree,
    before: &'a Moment,
    after: &'a View,
    now: Millis,
}

impl Changes<'_> {
    fn show(&self, key: RowKey<'_>, follower: &dyn Follower, out: &mut Record) -> Result<()> {
        let [mut of_before, mut of_after] = [ReadStats { reads: 1, ..ReadStats::default() }; 2];
        let shown = self.before.view.with_row((key, self.before.now), &mut of_before, |before| {
            let follow =
                |after: Option<LiveRow<'_>>| follower.follow(key, [before, after], self.now, out);
            self.after.with_row((key, self.before.now), &mut of_after, follow)
        });
        of_before += of_after;
        self.tree.reads.add(of_before);
        shown?;
        if out.len() <= MAX_BATCH_BYTES {
            return Ok(());
        }
        let message = format!(
            "table {}: this write would log over {MAX_BATCH_BYTES} bytes for its indexes and views; \
             change fewer rows at once",
            self.tree.name
        );
        Err(Error::new(ErrorKind::TooLarge, message))
    }
}
