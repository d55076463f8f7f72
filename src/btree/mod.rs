//! A paged, persistent, crash-safe B+tree, for the lab to hold the engine against.
//!
//! It shares the engine's file seam, log records and definitions, so that what differs between the
//! two is the data structure. `docs/btree.md` has its design and format.

mod change;
mod durable;
mod edit;
mod head;
mod options;
mod overflow;
mod page;
mod pager;
mod scan;
mod space;
mod stats;
#[cfg(test)]
#[cfg(feature = "sim")]
mod tests;
mod tree;

use std::fmt;
use std::ops::RangeBounds;
use std::sync::Arc;

use change::{Change, Kind};
pub(crate) use durable::LARGEST_SEGMENT_BYTES;
use durable::Syncer;
use head::Head;
pub use options::BTreeOptions;
pub(crate) use page::PageSize;
pub(crate) use pager::FRAME_OVERHEAD_BYTES;
pub use scan::BTreeScan;
use scan::Keys;
use stats::Stats;
use tree::Tree;

use crate::error::{Error, Result};
use crate::row::Direction;
use crate::storage::raw::wal::{GroupCommit, HEADER_BYTES, Record, Segment};
use crate::vfs::{Directory, Lock};

const MAX_VALUE_BYTES: usize = 256 << 20;
const REMEDY: &str = "A B-tree cannot be repaired: restore a copy, or load a new one";

/// An ordered map of bytes to bytes in a directory, for one thread at a time. It is the lab's
/// opponent, and is public so that it can itself be measured against other B-trees.
///
/// Each write is one commit. If the disk fails one, it is whole or absent, and every later call
/// fails until the tree is opened again. Dropping the tree closes it.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// let mut tree = widerow::lab::BTreeOptions::new().memory_budget(8 << 20).open(directory.path())?;
/// tree.put(b"tea", b"3")?;
/// tree.put(b"coffee", b"4")?;
/// assert_eq!(tree.get(b"tea")?, Some(&b"3"[..]));
///
/// let mut scan = tree.scan(&b"a"[..]..&b"m"[..])?;
/// while let Some((key, value)) = scan.next_entry()? {
///     assert_eq!((key, value), (&b"coffee"[..], &b"4"[..]));
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct BTree {
    tree: Tree,
    options: BTreeOptions,
    directory: Directory,
    /// As it is on disk.
    head: Head,
    head_bytes: u64,
    log: Arc<GroupCommit>,
    segment: Option<Segment>,
    next_segment_bytes: usize,
    record: Record,
    /// After it, the pages in memory may be half changed, and a sync may have dropped others.
    failure: Option<Error>,
    syncer: Syncer,
    _lock: Lock,
}

impl BTree {
    /// A key's value.
    #[inline]
    pub fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>> {
        self.check_sound()?;
        self.tree.get(key)
    }

    /// The entries of a range, from the lowest key up.
    pub fn scan<'k>(&mut self, range: impl RangeBounds<&'k [u8]>) -> Result<BTreeScan<'_>> {
        self.begin_scan(Keys::new(range), Direction::Forward)
    }

    /// The entries of a range, from the highest key down.
    pub fn scan_back<'k>(&mut self, range: impl RangeBounds<&'k [u8]>) -> Result<BTreeScan<'_>> {
        self.begin_scan(Keys::new(range), Direction::Backward)
    }

    /// Sets a key's value.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::TooLarge`](crate::ErrorKind::TooLarge) if the key is over 1 KiB, or the value
    /// over 256 MiB.
    pub fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.commit(Change { kind: Kind::Put, key, rest: value })
    }

    /// Changes a key's value by the tree's [`merger`](BTreeOptions::merger), and logs only the
    /// operand. So an update of one column does not log the whole row.
    pub(crate) fn merge(&mut self, key: &[u8], operand: &[u8]) -> Result<()> {
        self.commit(Change { kind: Kind::Merge, key, rest: operand })
    }

    /// Removes a key, if it is there.
    pub fn delete(&mut self, key: &[u8]) -> Result<()> {
        self.commit(Change { kind: Kind::Delete, key, rest: &[] })
    }

    /// Removes every key of a range, in one commit.
    pub fn delete_range<'k>(&mut self, range: impl RangeBounds<&'k [u8]>) -> Result<()> {
        self.commit(Change::deleting(&Keys::new(range)))
    }

    /// Makes every commit so far survive a power cut.
    pub fn sync(&mut self) -> Result<()> {
        self.or_stop(|this| this.log.sync(this.log.appended()))
    }

    /// Writes every changed page and drops the log, as happens unasked whenever the log is full.
    pub fn checkpoint(&mut self) -> Result<()> {
        self.or_stop(Self::write_checkpoint)
    }

    /// Closes the tree after a checkpoint. Dropping it does the same, but cannot report an error.
    pub fn close(mut self) -> Result<()> {
        self.checkpoint()
    }

    /// Judge them after a checkpoint, since until then writes are owed.
    pub(crate) fn stats(&self) -> Stats {
        let (Tree { pager, shape, .. }, disk_bytes) = (&self.tree, self.disk_bytes());
        Stats {
            disk_bytes,
            peak_disk_bytes: pager.stats.peak_disk_bytes.max(disk_bytes),
            page_bytes: pager.size.0 as u64,
            level_pages: shape.level_pages.clone(),
            overflow_pages: shape.overflow_pages,
            ..pager.stats.clone()
        }
    }

    fn begin_scan(&mut self, keys: Keys, direction: Direction) -> Result<BTreeScan<'_>> {
        self.check_sound()?;
        self.tree.count_read();
        BTreeScan::new(&mut self.tree, keys, direction)
    }

    /// The change is logged last, so the log holds nothing that recovery could not apply.
    fn commit(&mut self, change: Change<'_>) -> Result<()> {
        self.check_sound()?;
        self.check_limits(change)?;
        let merged = self.merged(change)?;
        self.record.truncate(HEADER_BYTES);
        change.encode(self.record.payload_mut());
        self.or_stop(|this| {
            this.reserve()?;
            this.apply(change, merged)?;
            this.append()
        })?;
        self.tree.pager.stats.user_bytes += (change.key.len() + change.rest.len()) as u64;
        Ok(())
    }

    fn check_limits(&self, change: Change<'_>) -> Result<()> {
        let is_stored = matches!(change.kind, Kind::Put | Kind::Merge);
        let max_key = if is_stored { self.tree.pager.size.max_key() } else { MAX_VALUE_BYTES };
        within_limit("a key", change.key, max_key)?;
        within_limit("a value", change.rest, MAX_VALUE_BYTES)
    }

    /// The value that a merge leads to. It changes nothing.
    fn merged(&mut self, change: Change<'_>) -> Result<Option<Vec<u8>>> {
        if change.kind != Kind::Merge {
            return Ok(None);
        }
        let missing = || Error::invalid("a merge needs a B-tree that was opened with a merger");
        let merger = self.options.merger.ok_or_else(missing)?;
        let value = merger(self.tree.peek(change.key)?, change.rest)?;
        within_limit("a value", &value, MAX_VALUE_BYTES)?;
        Ok(Some(value))
    }

    fn apply(&mut self, change: Change<'_>, merged: Option<Vec<u8>>) -> Result<()> {
        match change.kind {
            Kind::Put | Kind::Merge => {
                self.tree.put(change.key, merged.as_deref().unwrap_or(change.rest))
            }
            Kind::Delete => self.tree.delete(change.key).map(drop),
            Kind::DeleteBetween | Kind::DeleteFrom => self.tree.delete_range(&change.keys()),
        }
    }

    #[inline]
    fn check_sound(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Does something after whose failure only a recovery can tell what is on disk.
    fn or_stop(&mut self, act: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.check_sound()?;
        act(self).inspect_err(|error| {
            self.failure = Some(error.clone().within("open the B-tree again, after this failure"));
        })
    }
}

fn within_limit(what: &str, bytes: &[u8], limit: usize) -> Result<()> {
    if bytes.len() > limit { Err(Error::too_large(what, bytes.len(), limit)) } else { Ok(()) }
}

impl fmt::Debug for BTree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BTree").field("path", &self.directory.path()).finish_non_exhaustive()
    }
}

impl Drop for BTree {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            _ = self.checkpoint();
        }
    }
}
