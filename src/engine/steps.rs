//! Writes that depend on what is there: counters and conditions.
//!
//! They read under the commit lock, so no write of any kind can come between the read and theirs.
//! A read just before, outside the lock, keeps the disk out of that.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::commit::{Stamps, apply_mutation};
use super::{Engine, Tree};
use crate::error::Result;
use crate::memtable::Memtable;
use crate::row::{LiveRow, RowKey};
use crate::sstable::Purpose;
use crate::stats::ReadStats;
use crate::time::Millis;
use crate::tree::View;
use crate::wal::{HEADER_BYTES, Record, TableId};

/// Is given a row as the commit has left it so far, and the commit's time. It may read more, and add
/// mutations or refuse the commit.
type Decide<'a> = &'a mut dyn FnMut(Option<LiveRow<'_>>, Millis, &mut Record) -> Result<()>;

pub(crate) struct Step<'a> {
    /// How long the commit's record was when this step was added.
    pub position: usize,
    pub tree: &'a Tree,
    pub key: RowKey<'a>,
    pub decide: Decide<'a>,
}

impl Engine {
    #[inline]
    pub(super) fn warm_up(&self, steps: &[Step<'_>]) {
        for Step { tree, key, .. } in steps {
            let at = (&[][..], self.clock.last_now());
            // The read under the lock reports any error.
            _ = tree.view.load().look_up(*key, Purpose::Query).get(
                at,
                &mut ReadStats::default(),
                |_, _| (),
            );
        }
    }
}

/// A commit's record as it takes shape: stamped, and with what the steps write in their places.
#[derive(Default)]
pub(super) struct Assembly {
    record: Record,
    pending: Pending,
}

impl Assembly {
    /// Adds the mutations of `plain` and of its steps, or after an error none.
    pub fn extend(
        &mut self,
        plain: &Record,
        steps: &mut [Step<'_>],
        stamps: &mut Stamps,
    ) -> Result<()> {
        let len = self.record.len();
        self.run_steps(plain, steps, stamps).inspect_err(|_| {
            self.record.truncate(len);
            self.pending.memtables.retain(|_, (_, shown)| *shown <= len);
        })
    }

    pub fn view_of(&mut self, tree: &Tree) -> Result<Arc<View>> {
        self.pending.view_of(tree, &self.record)
    }

    pub fn into_record(self) -> Record {
        self.record
    }

    fn run_steps(
        &mut self,
        plain: &Record,
        steps: &mut [Step<'_>],
        stamps: &mut Stamps,
    ) -> Result<()> {
        let (Self { record, pending }, mut copied) = (self, HEADER_BYTES);
        for step in steps {
            copy(plain, copied..step.position, record, stamps)?;
            copied = step.position;
            let view = pending.view_of(step.tree, record)?;
            let (start, mut tally) = (record.len(), ReadStats { reads: 1, ..ReadStats::default() });
            let decided = view.look_up(step.key, Purpose::Write).get(
                (&[], stamps.now),
                &mut tally,
                |row, value_bytes| ((step.decide)(Some(row), stamps.now, record), value_bytes),
            )?;
            let (outcome, value_bytes) =
                decided.unwrap_or_else(|| ((step.decide)(None, stamps.now, record), 0));
            tally.bytes_returned = value_bytes as u64;
            step.tree.reads.add(tally);
            outcome?;
            record.stamp(start, stamps.now, || stamps.for_mutation())?;
        }
        copy(plain, copied..plain.len(), record, stamps)
    }
}

fn copy(
    from: &Record,
    range: std::ops::Range<usize>,
    to: &mut Record,
    stamps: &mut Stamps,
) -> Result<()> {
    let start = to.len();
    to.push_copies(from.mutations_in(range))?;
    Ok(to.stamp(start, stamps.now, || stamps.for_mutation())?)
}

/// The commit's own mutations so far, in memtables that nobody else sees. Only a table that is read
/// gets one.
#[derive(Default)]
pub(super) struct Pending {
    /// With how much of the record each has been shown.
    memtables: BTreeMap<TableId, (Arc<Memtable>, usize)>,
}

impl Pending {
    pub fn view_of(&mut self, tree: &Tree, record: &Record) -> Result<Arc<View>> {
        let mut view = tree.view.load_full();
        if !record.tables().contains(&tree.id) {
            return Ok(view);
        }
        let (own, shown) =
            self.memtables.entry(tree.id).or_insert_with(|| (Arc::default(), HEADER_BYTES));
        let mut mutations =
            record.mutations_in(std::mem::replace(shown, record.len())..record.len());
        while let Some(mutation) = mutations.next()? {
            if mutation.table == tree.id {
                apply_mutation(&mut own.write(), &mutation, 0)?;
            }
        }
        Arc::make_mut(&mut view).memtables.insert(0, own.clone());
        Ok(view)
    }
}
