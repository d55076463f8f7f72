//! Freezes a generation, writes its memtables to SSTables, and installs them in one change.

use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

use super::commit::Writer;
use super::{Engine, Task, Tree};
use crate::compaction::{Inputs, rewrite};
use crate::error::Result;
use crate::manifest::Compression;
use crate::memtable::Memtable;
use crate::sstable::FileInfo;
use crate::threading::{AtomicBool, Instant};
use crate::time::Stamp;
use crate::tree::View;
use crate::vfs::FileNumber;
use crate::wal::{Sequence, TableId};

const PAUSE: Duration = Duration::from_secs(1);

/// Memtables that take no more writes, and the log segments that hold the same commits.
pub(super) struct Generation {
    memtables: Vec<(Arc<Tree>, Arc<Memtable>)>,
    memory: usize,
    segments: Vec<FileNumber>,
    last: Sequence,
}

impl Engine {
    /// Writes every commit so far to SSTables, and gives the log's space back.
    pub fn flush(&self) -> Result<()> {
        let mut writer = self.lock_sound_writer()?;
        self.freeze_with_spare(&mut writer);
        drop(writer);
        self.flush_frozen()
    }

    pub(super) fn freeze(&self, writer: &mut Writer) {
        self.dead_weight.begin_generation(self.clock.last_now());
        if writer.segments.is_empty() {
            return;
        }
        let (mut memtables, mut recycled) = (Vec::new(), self.recycled.lock().take());
        for (tree, memtable) in
            writer.tables.values_mut().filter(|(_, memtable)| memtable.bytes() > 0)
        {
            let fits = |(id, _): &mut (TableId, _)| *id == tree.id && self.is_dominant(memtable);
            let next = recycled.take_if(fits).map(|(_, next)| next).unwrap_or_default();
            memtables.push((tree.clone(), std::mem::replace(memtable, Arc::new(next))));
            tree.view.rcu(|view| {
                let memtables = [&*memtable].into_iter().chain(&view.memtables).cloned().collect();
                View { memtables, ..View::clone(view) }
            });
        }
        writer.segment = None;
        let (memory, segments) =
            (std::mem::take(&mut writer.memory), std::mem::take(&mut writer.segments));
        let mut frozen = self.frozen.lock();
        frozen.push_back(Arc::new(Generation {
            memtables,
            memory,
            segments,
            last: self.log.appended(),
        }));
        self.throttle.set_flush_pending(true);
    }

    /// Flushes the generations that are frozen by now.
    pub(super) fn flush_frozen(&self) -> Result<()> {
        let Some(last) = self.frozen.lock().back().map(Arc::downgrade) else { return Ok(()) };
        let _flushing = self.flushing.lock();
        while last.strong_count() > 0 {
            let Some(oldest) = self.frozen.lock().front().cloned() else { break };
            let start = Instant::now();
            let result = self.flush_generation(&oldest);
            *self.flush_error.lock() = result.clone().err();
            self.report_background_error();
            result?;
            self.throttle.note_flush(oldest.memory, start.elapsed());
            let mut frozen = self.frozen.lock();
            frozen.pop_front();
            self.throttle.set_flush_pending(!frozen.is_empty());
            drop(frozen);
            self.recycle(oldest);
        }
        Ok(())
    }

    fn is_dominant(&self, memtable: &Memtable) -> bool {
        memtable.bytes() >= self.config.sizes.generation_bytes / 4 * 3
    }

    /// Keeps a memtable that no reader holds any more, and whose like will probably be needed again.
    fn recycle(&self, generation: Arc<Generation>) {
        let memtables = Arc::into_inner(generation).into_iter().flat_map(|own| own.memtables);
        for (tree, memtable) in memtables.filter(|(_, memtable)| self.is_dominant(memtable)) {
            let recycled = Arc::into_inner(memtable).map(|memtable| (tree.id, memtable.recycled()));
            // If a freeze has come first, a third generation would pass the budget.
            if self.frozen.lock().is_empty() {
                *self.recycled.lock() = recycled;
            }
        }
    }

    /// Gives its memory back, once the writes have paused.
    pub(super) fn release_recycled(&self) {
        let last_write = Stamp(self.last_stamp.load(Acquire)).millis();
        if self.recycled.lock().is_some() && last_write < self.clock.now().before(PAUSE) {
            let _released = self.recycled.lock().take();
        }
    }

    fn flush_generation(&self, generation: &Generation) -> Result<()> {
        self.set_torn_log_aside(&generation.segments)?;
        let mut outputs = Vec::new();
        for (tree, memtable) in &generation.memtables {
            match self.write_memtable(tree, memtable) {
                Ok(files) => outputs.push(files),
                Err(error) => {
                    self.discard_unused(&outputs.concat());
                    return Err(error);
                }
            }
        }
        self.install_flush(generation, &mut outputs)?;
        if planted!(LogRemovedEarly) {
            _ = self.directory.sync();
        }
        let last = if planted!(FlushCountsAsSync) { self.log.appended() } else { generation.last };
        self.log.note_flushed(last, &generation.segments);
        for (tree, _) in &generation.memtables {
            self.update_debt(tree);
        }
        self.signals.wake(Task::Compaction);
        Ok(())
    }

    fn write_memtable(&self, tree: &Tree, memtable: &Arc<Memtable>) -> Result<Vec<Arc<FileInfo>>> {
        let Some(mut state) = self.state_of(tree)? else { return Ok(Vec::new()) };
        state.view.memtables.retain(|other| !Arc::ptr_eq(other, memtable));
        let never = AtomicBool::new(false);
        let compress = state.settings.compression == Compression::Always;
        let destination = self.destination_in(&state, compress, &never);
        let purge = state.into_purge(&Default::default());
        rewrite(Inputs::Memtable(memtable, &memtable.mark()), &purge, &destination)
    }

    fn install_flush(
        &self,
        generation: &Generation,
        outputs: &mut [Vec<Arc<FileInfo>>],
    ) -> Result<()> {
        let mut ledger = self.ledger.lock();
        #[cfg(planted)]
        let _scope = crate::planted::Bug::LogRemovedEarly.scope();
        #[cfg(planted)]
        if planted!(TableFlushedAlone) {
            self.install_first_table_alone(&mut ledger, &generation.memtables, outputs)?;
        }
        let mut next = ledger.catalog.clone();
        next.flushed = generation.last;
        next.segments.retain(|segment| !generation.segments.contains(&segment.number));
        for ((tree, memtable), files) in generation.memtables.iter().zip(outputs) {
            let is_shown =
                tree.view.load().memtables.iter().any(|shown| Arc::ptr_eq(shown, memtable));
            let Some(table) = next
                .tables
                .get_mut(&tree.id)
                .filter(|_| is_shown || planted!(FlushAfterTruncation))
            else {
                // The table was truncated or dropped meanwhile.
                self.discard_unused(files);
                continue;
            };
            table.totals.writes += memtable.written();
            table.totals.writes.flush_bytes += files.iter().map(|file| file.bytes).sum::<u64>();
            let run = table.adopt(std::mem::take(files));
            table.runs.extend(run);
        }
        self.publish(&mut ledger, next, |id, memtables| {
            if let Ok(position) =
                generation.memtables.binary_search_by_key(&id, |(tree, _)| tree.id)
            {
                memtables
                    .retain(|memtable| !Arc::ptr_eq(memtable, &generation.memtables[position].1));
            }
        })
    }
}
