//! Writes frozen memtables to SSTables.
//!
//! The memtables of all tables fill, freeze and flush together, with log segments of their own. So the
//! SSTables always hold an exact prefix of the commits, a flush never has to wait for the log, and an idle
//! table cannot pin it.

use std::collections::VecDeque;
use std::sync::Arc;

use super::context::{Context, Source, Task, report};
use super::lsm_tree::LsmTree;
use super::memtable::Memtable;
use super::rewrite::{Compound, Inputs, rewrite};
use super::sstable::{FileInfo, bytes_of};
use super::version_set::{TableEdit, VersionEdit, VersionSet};
use super::wal::{Replayed, Sequence, TableId};
use crate::error::Result;
use crate::threading::{AtomicBool, Condvar, Instant, LeafMutex, Mutex, rank};
use crate::time::Stamp;
use crate::vfs::{FileName, FileNumber};

/// Memtables that take no more writes, and the log segments that hold the same commits.
pub(crate) struct MemtableSet {
    pub memtables: Vec<(Arc<LsmTree>, Arc<Memtable>)>,
    pub memory: usize,
    pub segments: Vec<FileNumber>,
    pub last: Sequence,
}

/// How far a torn log was replayed, and all its segments.
type TornLog = (Replayed, Vec<FileNumber>);

/// A table's last memtable, emptied for its next freeze.
pub(crate) type Recycled = Option<(TableId, Memtable)>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tombstones {
    MayGo,
    /// They may hide a commit that has been made, and is in no memtable yet.
    Stay,
}

pub(crate) struct Flusher {
    context: Arc<Context>,
    versions: Arc<VersionSet>,
    /// Held through a flush, which a close can so wait for. It holds what recovery has found, if the log must be kept before a flush removes it.
    torn_log: Mutex<rank::Flush, Option<TornLog>>,
    queue: Mutex<rank::FlushQueue, Queue>,
    /// A set has been flushed, or a thread has stopped flushing.
    progress: Condvar,
    recycled: LeafMutex<Recycled>,
}

#[derive(Default)]
struct Queue {
    /// Oldest first.
    frozen: VecDeque<Arc<MemtableSet>>,
    is_flushing: bool,
}

impl Queue {
    fn oldest_up_to(&self, last: Sequence) -> Option<&Arc<MemtableSet>> {
        self.frozen.front().filter(|set| set.last <= last)
    }
}

/// One thread's turn to flush. It ends after a panic too, or the others would wait for ever.
struct Turn<'a>(&'a Flusher);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.queue.lock().is_flushing = false;
        self.0.progress.notify_all();
    }
}

impl Flusher {
    pub fn new(context: Arc<Context>, versions: Arc<VersionSet>) -> Self {
        let (torn_log, queue, progress, recycled) = Default::default();
        Self { context, versions, torn_log, queue, progress, recycled }
    }

    pub fn push(&self, set: MemtableSet) {
        let mut queue = self.queue.lock();
        queue.frozen.push_back(set.into());
        self.context.throttle.set_flush_pending(true);
    }

    pub fn is_idle(&self) -> bool {
        self.queue.lock().frozen.is_empty()
    }

    /// Runs `work` while no flush is under way.
    pub fn exclusively<T>(&self, work: impl FnOnce() -> T) -> T {
        let _flushing = self.torn_log.lock();
        work()
    }

    pub fn begin_recovery(&self, replayed: Replayed, segments: Vec<FileNumber>) {
        *self.torn_log.lock() = (replayed.stranded > 0).then_some((replayed, segments));
    }

    /// Flushes the sets that are frozen by now.
    pub fn flush_frozen(&self) -> Result<()> {
        self.flush_all(Tombstones::MayGo)
    }

    /// As [`flush_frozen`](Self::flush_frozen), while the rest of the log is still to be replayed.
    pub fn flush_part_of_log(&self) -> Result<()> {
        self.flush_all(Tombstones::Stay)
    }

    fn flush_all(&self, tombstones: Tombstones) -> Result<()> {
        let mut queue = self.queue.lock();
        let Some(last) = queue.frozen.back().map(|set| set.last) else { return Ok(()) };
        // To wait for a lock instead would be to wait for the flushes of later sets too.
        while queue.is_flushing {
            self.progress.wait(&mut queue);
            if queue.oldest_up_to(last).is_none() {
                return Ok(());
            }
        }
        queue.is_flushing = true;
        drop(queue);
        let _turn = Turn(self);
        let mut torn_log = self.torn_log.lock();
        let oldest = || self.queue.lock().oldest_up_to(last).cloned();
        while let Some(set) = oldest() {
            let result = self.set_aside(&mut torn_log).and_then(|()| self.flush(&set, tombstones));
            self.context.set_background_error(Source::Flush, result.as_ref().err());
            result?;
            let mut queue = self.queue.lock();
            queue.frozen.pop_front();
            self.context.throttle.set_flush_pending(!queue.frozen.is_empty());
            drop(queue);
            self.progress.notify_all();
            // Only a memtable that no reader holds can be recycled.
            let memtables = Arc::into_inner(set).into_iter().flat_map(|set| set.memtables);
            for (tree, memtable) in memtables.filter(|(_, own)| self.is_worth_recycling(own)) {
                let recycled = Arc::into_inner(memtable).map(|own| (tree.id, own.recycled()));
                // If a freeze has come first, a third memtable would pass the memory budget.
                *self.recycled.lock() = recycled.filter(|_| self.is_idle());
            }
        }
        Ok(())
    }

    /// Whether it has taken most of a set's memory, so that the table's next one will probably do so too.
    pub fn is_worth_recycling(&self, memtable: &Memtable) -> bool {
        memtable.bytes() >= self.context.config.sizes.write_buffer_bytes / 4 * 3
    }

    #[cfg(all(test, feature = "sim"))]
    pub fn has_recycled(&self) -> bool {
        self.recycled.lock().is_some()
    }

    pub fn take_recycled(&self) -> Recycled {
        self.recycled.lock().take()
    }

    fn flush(&self, set: &MemtableSet, tombstones: Tombstones) -> Result<()> {
        let context = &*self.context;
        let start = Instant::now();
        let _own_core = context.cores.take();
        let outputs = context.destination(set.memtables.len().saturating_sub(1)).write_each(
            &set.memtables,
            |(_, memtable)| memtable.bytes() as u64,
            |(tree, memtable), compound| self.write_files(tree, memtable, tombstones, compound),
        )?;
        let bytes = bytes_of(outputs.iter().flatten());
        let tables = set.memtables.iter().zip(outputs);
        let tables =
            tables.map(|((tree, memtable), files)| (&**tree, TableEdit::Flush { memtable, files }));
        let flushed = Some((set.last, &set.segments[..]));
        let edit = VersionEdit { flushed, tables: tables.collect(), ..VersionEdit::default() };
        #[cfg(planted)]
        let (_scope, edit) =
            (crate::planted::Bug::LogRemovedEarly.scope(), self.install_first_alone(edit)?);
        self.versions.log_and_apply(&edit)?;
        if planted!(LogRemovedEarly) {
            _ = context.directory.sync();
        }
        let durable = if planted!(FlushCountsAsSync) { context.log.appended() } else { set.last };
        context.log.note_flushed(durable, &set.segments);
        set.memtables.iter().for_each(|(tree, _)| self.versions.update_debt(tree));
        context.signals.wake(Task::Compaction);
        context.throttle.note_flush(set.memory, start.elapsed());
        report!(context, debug, bytes, took = ?start.elapsed(), "flushed");
        Ok(())
    }

    fn write_files(
        &self,
        tree: &LsmTree,
        memtable: &Arc<Memtable>,
        tombstones: Tombstones,
        compound: Compound<'_>,
    ) -> Result<Vec<Arc<FileInfo>>> {
        let Some(mut state) = self.versions.table_state(tree)? else { return Ok(Vec::new()) };
        state.version.memtables.retain(|other| !Arc::ptr_eq(other, memtable));
        let never = AtomicBool::new(false);
        let mut options = state.output_options(&self.context, u64::MAX, &never);
        (options.compound, options.format.is_one_of_many) = (compound, compound.is_some());
        let mut purge = state.into_purge(&Default::default());
        if tombstones == Tombstones::Stay {
            purge.next_stamp = Stamp::MIN;
        }
        rewrite(Inputs::Memtable(memtable, &memtable.snapshot()), &purge, &options)
    }

    /// Keeps a log that has intact commits past a tear. After a power cut they must be dropped, but rot
    /// looks the same, and only the user knows which it was.
    fn set_aside(&self, torn_log: &mut Option<TornLog>) -> Result<()> {
        let Some((Replayed { last, stranded }, segments)) = &*torn_log else { return Ok(()) };
        let directory = &self.context.directory;
        let aside = directory.create_aside()?;
        let text = format!(
            "The log was torn after commit {}, where it was not known to have been synced. The intact \
             commits past the tear, {stranded} in all, were left out, which is right after a power cut. \
             `widerow inspect` prints them from the logs in {}.",
            last.0,
            aside.path().display()
        );
        let names =
            segments.iter().map(|&number| FileName::Log(number)).chain([FileName::Manifest]);
        directory.keep_in(&aside, names, &text).inspect_err(|_| aside.discard_all())?;
        report!(self.context, warn, "{text}");
        *torn_log = None;
        Ok(())
    }

    #[cfg(planted)]
    fn install_first_alone<'a>(&self, mut edit: VersionEdit<'a>) -> Result<VersionEdit<'a>> {
        if planted!(TableFlushedAlone) && edit.tables.len() > 1 {
            let (tree, first) = edit.tables.remove(0);
            self.versions.log_and_apply(&VersionEdit::of(tree, first))?;
        }
        Ok(edit)
    }
}
