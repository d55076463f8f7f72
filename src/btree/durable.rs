//! What makes the tree outlive a crash: the log, checkpoints and recovery.
//!
//! A checkpoint writes the changed pages, syncs them, and replaces the head. Until then the old head
//! names only pages that nothing has touched, and its log has every commit since.

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use super::change::Change;
use super::head::{DRAFT, HEAD, Head, PAGES};
use super::page::PageSize;
use super::pager::Pager;
use super::space::Space;
use super::tree::Tree;
use super::{BTree, BTreeOptions};
use crate::error::{Error, ErrorKind, Malformed, Result};
use crate::storage::raw::wal::{self, Durability, GroupCommit, Record, Segment, SegmentInfo};
use crate::vfs::{Directory, FileName};

/// Segments grow as the engine's do.
pub(crate) const LARGEST_SEGMENT_BYTES: usize = 16 << 20;
const GROWTH: usize = 8;

/// Syncs the log in the background, until it is dropped.
pub(super) struct Syncer(Option<(Sender<()>, JoinHandle<()>)>);

impl Syncer {
    fn start(log: Arc<GroupCommit>, interval: Duration) -> std::io::Result<Self> {
        let (stop, stopped) = channel();
        let thread = Builder::new().name("btree-log".to_owned()).spawn(move || {
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                // The log keeps a failure, for the next write to find.
                _ = log.sync(log.appended());
            }
        })?;
        Ok(Self(Some((stop, thread))))
    }
}

impl Drop for Syncer {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

/// The log segments in a directory that holds a B-tree or nothing.
fn logs_in(directory: &Directory) -> Result<Vec<FileName>> {
    let (names, ours) = (directory.list()?, [HEAD, DRAFT, PAGES, FileName::Lock]);
    let log = |name| FileName::parse(name).filter(|name| matches!(name, FileName::Log(_)));
    let mut others = names.iter().filter(|&name| log(name).is_none());
    if let Some(name) = others.find(|&name| ours.iter().all(|our| *name != *our.to_string())) {
        let (path, name) = (directory.path().display(), name.display());
        let message = format!("{path} is not a B-tree: it holds {name}. Choose an empty directory");
        return Err(Error::new(ErrorKind::NotADatabase, message));
    }
    Ok(names.iter().filter_map(|name| log(name)).collect())
}

/// The head of a new tree, unless there are signs that one was lost.
fn create(directory: &Directory, page_bytes: usize) -> Result<Head> {
    let pages_len = directory.find(PAGES)?.map_or(Ok(0), |pages| pages.len())?;
    if pages_len > 0 || !logs_in(directory)?.is_empty() {
        return Err(directory.missing(HEAD));
    }
    directory.create(PAGES)?.sync()?;
    Ok(Head { page_bytes, ..Head::default() })
}

impl BTree {
    pub(super) fn recover(directory: Directory, options: BTreeOptions) -> Result<Self> {
        // Before the lock, so that a directory which is refused is not changed.
        logs_in(&directory)?;
        let lock = directory.lock()?;
        let head = match directory.find(HEAD)? {
            Some(file) => Head::read(&file)?,
            None => create(&directory, options.page_bytes)?,
        };
        let (size, space) = (PageSize(head.page_bytes), Space::at_checkpoint(&head.used));
        let pages = directory.open_for_writing(PAGES)?;
        let pager = Pager::new(pages, size, space, options.memory_budget)?;
        let mut btree = Self {
            tree: Tree::new(pager, head.shape.clone()),
            log: Arc::new(GroupCommit::new(head.checkpointed, Arc::default())),
            segment: None,
            next_segment_bytes: options.first_segment_bytes,
            record: Record::default(),
            head,
            head_bytes: 0,
            // A tree that is dropped half recovered must not make a checkpoint.
            failure: Some(Error::new(ErrorKind::Closed, "the B-tree is being opened")),
            syncer: Syncer(None),
            directory,
            options,
            _lock: lock,
        };
        // The head's rename may not be durable. If it were undone, the head before it would name
        // pages that are about to be reused.
        btree.write_head()?;
        btree.replay()?;
        btree.write_checkpoint()?;
        logs_in(&btree.directory)?.into_iter().for_each(|stray| btree.directory.discard(stray));
        if let Some(interval) = btree.options.sync_interval {
            btree.syncer = Syncer::start(btree.log.clone(), interval)
                .map_err(|e| Error::io("start a thread for", btree.directory.path(), &e))?;
        }
        btree.failure = None;
        Ok(btree)
    }

    fn replay(&mut self) -> Result<()> {
        let (directory, segments) = (self.directory.clone(), self.head.segments.clone());
        let (known, mut failure) = ((self.head.checkpointed, self.head.durable), None);
        // Replay takes any error for damage to the log, so one from the pages is kept aside.
        let replayed = wal::replay(&directory, &segments, known, None, |_, record| {
            let change = Change::decode(record.payload())?;
            self.check_limits(change).map_err(|_| Malformed)?;
            let applied = self.merged(change).and_then(|merged| self.apply(change, merged));
            applied.map_err(|error| {
                failure = Some(error);
                Malformed
            })
        });
        self.log.note_appended(replayed.map_err(|damage| failure.unwrap_or(damage))?.last);
        Ok(())
    }

    /// Makes room in the log for the record. It may take a checkpoint, so the tree must not have
    /// the record's change yet.
    pub(super) fn reserve(&mut self) -> Result<()> {
        if self.log.has_failed() {
            self.log.sync(self.log.appended())?;
        }
        let needed = self.record.len();
        if self.segment.as_ref().is_some_and(|segment| segment.room() >= needed) {
            return Ok(());
        }
        let limit = self.options.log_limit();
        if self.log_disk_bytes() as usize + needed > limit {
            self.write_checkpoint()?;
        }
        let left = limit.saturating_sub(self.log_disk_bytes() as usize);
        let bytes = self.next_segment_bytes.min(left).max(needed) as u64;
        self.next_segment_bytes = (self.next_segment_bytes * GROWTH).min(LARGEST_SEGMENT_BYTES);
        self.head.last_segment.0 += 1;
        let info = SegmentInfo { number: self.head.last_segment, bytes };
        let segment = Segment::create(&self.directory, info)?;
        self.head.segments.push(info);
        self.head.durable = self.log.durable();
        self.write_head()?;
        self.log.begin_segment(&segment);
        self.segment = Some(segment);
        Ok(())
    }

    /// Logs the record, for which there is room.
    pub(super) fn append(&mut self) -> Result<()> {
        let (sequence, durability) = (self.log.appended().next(), self.options.durability);
        let segment = self.segment.as_mut().ok_or(Malformed)?;
        segment.append(&mut self.record, sequence, self.log.durable(), durability)?;
        self.log.note_appended(sequence);
        self.tree.pager.stats.log_bytes += self.record.len() as u64;
        if durability == Durability::Sync { self.log.sync(sequence) } else { Ok(()) }
    }

    /// What the background thread does, for a tree without one.
    #[cfg(feature = "sim")]
    pub(crate) fn tick(&self) {
        _ = self.log.sync(self.log.appended());
    }

    /// Leaves no log.
    pub(super) fn write_checkpoint(&mut self) -> Result<()> {
        if self.head.segments.is_empty() {
            return Ok(());
        }
        self.tree.pager.write_all()?;
        self.note_peak();
        let retired: Vec<_> = self.head.segments.drain(..).map(|segment| segment.number).collect();
        let last = self.log.appended();
        (self.head.checkpointed, self.head.durable) = (last, last);
        self.head.shape = self.tree.shape.clone();
        self.head.used = self.tree.pager.space.live().to_vec();
        self.write_head()?;

        self.tree.pager.space = Space::at_checkpoint(&self.head.used);
        self.tree.pager.stats.checkpoints += 1;
        self.segment = None;
        self.log.note_flushed(last, &retired);
        self.log.set_failure(None);
        retired.into_iter().for_each(|number| self.directory.discard(FileName::Log(number)));
        Ok(())
    }

    fn write_head(&mut self) -> Result<()> {
        self.head_bytes = self.head.write(&self.directory)?;
        self.tree.pager.stats.head_bytes += self.head_bytes;
        Ok(())
    }

    pub(super) fn log_disk_bytes(&self) -> u64 {
        self.head.segments.iter().map(|segment| segment.bytes).sum()
    }

    pub(super) fn disk_bytes(&self) -> u64 {
        self.tree.pager.file_bytes + self.log_disk_bytes() + self.head_bytes
    }

    /// Only a checkpoint gives disk back, so a peak is just before one, or now.
    fn note_peak(&mut self) {
        let now = self.disk_bytes();
        let peak = &mut self.tree.pager.stats.peak_disk_bytes;
        *peak = now.max(*peak);
    }
}
