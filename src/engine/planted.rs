//! The planted bugs that take more than a line.

use std::sync::Arc;

use super::commit::Writer;
use super::ledger::Ledger;
use super::{Engine, Tree};
use crate::error::Result;
use crate::memtable::Memtable;
use crate::sstable::FileInfo;
use crate::vfs::FileName;
use crate::wal::{Durability, Record, SegmentInfo};

impl Engine {
    pub(super) fn append_by_table(
        &self,
        writer: &mut Writer,
        record: &Record,
        durability: Durability,
    ) -> Result<()> {
        for &table in record.tables() {
            let mut part = Record::default();
            let mut mutations = record.mutations();
            while let Some(mutation) = mutations.next()? {
                if mutation.table == table {
                    part.push_copy(&mutation);
                }
            }
            self.append(writer, &mut part, durability)
                .inspect_err(|error| self.log.set_failure(Some(error.clone())))?;
        }
        Ok(())
    }

    pub(super) fn install_first_table_alone(
        &self,
        ledger: &mut Ledger,
        memtables: &[(Arc<Tree>, Arc<Memtable>)],
        outputs: &mut [Vec<Arc<FileInfo>>],
    ) -> Result<()> {
        let [(tree, memtable), _, ..] = memtables else { return Ok(()) };
        let mut next = ledger.catalog.clone();
        let is_shown = tree.view.load().memtables.iter().any(|shown| Arc::ptr_eq(shown, memtable));
        let Some(table) = next.tables.get_mut(&tree.id).filter(|_| is_shown) else { return Ok(()) };
        let run = table.adopt(std::mem::take(&mut outputs[0]));
        table.runs.extend(run);
        self.publish(ledger, next, |_, _| {})
            .inspect_err(|_| self.discard_unused(&outputs.concat()))
    }

    /// Only pages that an earlier sync has failed to write tell this from a flush.
    pub(super) fn recover_by_syncing(&self, segments: &[SegmentInfo]) -> Result<()> {
        segments
            .iter()
            .try_for_each(|segment| self.directory.open(FileName::Log(segment.number))?.sync())?;
        self.log.note_flushed(self.log.appended(), &[]);
        Ok(())
    }
}
