//! A commit that changes very many entries of indexes and views, such as the delete of a large partition.
//!
//! It is written as a load is, past the log, so it may be of any size. Only its own tables wait meanwhile.

use super::{Derived, Ingester, NewFiles};
use crate::error::{Malformed, Result};
use crate::stats::WriteStats;
use crate::storage::batch::WriteBatch;
use crate::storage::context::{CommitStamps, Event};
use crate::storage::rewrite::{Inputs, rewrite};
use crate::storage::wal::Record;
use crate::storage::write::{LargeCommit, Overlay};
use crate::threading::ReadGuard;

struct AsFiles<'a> {
    ingester: &'a Ingester,
    derived: Derived,
    _making_files: ReadGuard<'a, ()>,
}

impl Ingester {
    pub fn begin_large_commit(&self) -> Box<dyn LargeCommit + '_> {
        self.context.note(Event::LargeCommit);
        Box::new(AsFiles {
            ingester: self,
            derived: Derived::default(),
            _making_files: self.making_files.read(),
        })
    }
}

impl LargeCommit for AsFiles<'_> {
    fn add(&mut self, derived: &mut WriteBatch) -> Result<()> {
        self.derived.add(&self.ingester.context, derived)
    }

    fn commit(self: Box<Self>, record: &Record, stamps: CommitStamps) -> Result<()> {
        let Self { ingester, derived, _making_files } = *self;
        let mut paused = ingester.pipeline.pause_when_healthy()?;
        let trees: Vec<_> = record
            .tables()
            .iter()
            .map(|&id| paused.tree(id))
            .collect::<Option<_>>()
            .ok_or(Malformed)?;
        // As before a load, what it hides must be in files first.
        trees.iter().for_each(|tree| _ = paused.freeze_rows_of(tree));
        drop(paused);
        ingester.flusher.flush_frozen()?;
        let mut files = NewFiles { context: &ingester.context, tables: Vec::new() };
        for tree in &trees {
            let memtable = Overlay::default().memtable_of(tree.id, record)?.clone();
            let written =
                WriteStats { user_bytes: memtable.written().user_bytes, ..WriteStats::default() };
            ingester.write_files(tree, written, &mut files, |purge, options| {
                rewrite(Inputs::Memtable(&memtable, &memtable.snapshot()), &purge, options)
            })?;
        }
        ingester.install(files, derived, stamps)
    }
}
