//! A bulk load: sorts writes to one table beside the log and the memtables, writes them as SSTables,
//! and installs those in one change of the manifest.
//!
//! Until its commit a load has no stamp and no file with a name, so nothing else need know of it. The
//! commit takes its stamps first and installs last. In between the table has a *floor*: rows that old
//! are still to appear, so no tombstone from there up is purged, FIFO discards nothing, and the writes
//! that read first wait.

mod buffer;
mod sorter;
mod spill;
mod versions;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use buffer::Entry;
use sorter::Sorter;
use versions::Versions;

use super::commit::Writer;
use super::{Engine, Task, Tree};
use crate::compaction::{Destination, LAST_LEVEL, write_rows};
use crate::error::{Error, Result};
use crate::manifest::Run;
use crate::memtable::Memtable;
use crate::row::{ColumnId, StoredRow, Traits};
use crate::sstable::FileInfo;
use crate::stats::WriteStats;
use crate::threading::{AtomicBool, AtomicI64, Mutex, MutexGuard};
use crate::time::{Millis, Stamp, StampRange};
use crate::tree::View;
use crate::wal::Mutation;

/// What a [`Load`](crate::Load) has written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loaded {
    /// How many different keys it had.
    pub rows: u64,
    /// How many of its writes went to a key that it had already. Rows that the table had before do
    /// not count.
    pub overwrites: u64,
}

/// The writes of a load that is not yet committed.
pub(crate) struct PendingLoad {
    sorter: Sorter,
    writes: u64,
    static_writes: u64,
    user_bytes: u64,
    plain_bytes: u64,
    callers_stamps: StampRange,
    traits: Traits,
    /// The last column that its puts knew, where they replace whole rows only for having a field for each.
    pub known_columns: Option<ColumnId>,
}

impl PendingLoad {
    /// Call it before each write. It alone can fail for the disk, so a write to a row and its static row
    /// is taken whole or not at all.
    #[inline]
    pub fn make_room(&mut self, engine: &Engine) -> Result<()> {
        engine.check_open()?;
        self.sorter.make_room(engine)
    }

    #[inline]
    pub fn add(&mut self, mutation: &Mutation<'_>) -> Result<()> {
        let Mutation { key, row, user_bytes, .. } = *mutation;
        let stored = StoredRow::parse(row)?;
        self.sorter.push(Entry { key, row });
        if stored.written().is_some() {
            self.callers_stamps.include(stored.stamp());
        }
        self.traits.include(row);
        self.writes += 1;
        self.static_writes += u64::from(key.is_static());
        self.user_bytes += user_bytes;
        self.plain_bytes += (key.bytes.len() + row.len()) as u64;
        Ok(())
    }
}

/// What a table knows of the load that is being committed to it.
pub(super) struct Arrival {
    /// Held for as long as there is a floor, so loads of one table take turns.
    turn: Mutex<()>,
    floor: AtomicI64,
    expires: AtomicBool,
}

impl Default for Arrival {
    fn default() -> Self {
        Self {
            turn: Mutex::new(()),
            floor: AtomicI64::new(Stamp::MAX.0),
            expires: AtomicBool::new(false),
        }
    }
}

impl Arrival {
    /// The lowest stamp of the load, if there is one.
    #[inline]
    pub fn floor(&self) -> Option<Stamp> {
        Some(Stamp(self.floor.load(Acquire))).filter(|&floor| floor != Stamp::MAX)
    }

    /// Whether there is a load, and some of its cells have a time to live.
    #[inline]
    pub fn may_expire(&self) -> bool {
        self.floor().is_some() && self.expires.load(Acquire)
    }

    pub fn wait(&self) {
        drop(self.take_turn());
    }

    pub fn take_turn(&self) -> MutexGuard<'_, ()> {
        self.turn.lock()
    }
}

/// Takes the floor away, however the commit ends.
struct Floor<'a>(&'a Arrival);

impl Drop for Floor<'_> {
    fn drop(&mut self) {
        self.0.floor.store(Stamp::MAX.0, Release);
    }
}

impl Engine {
    pub fn begin_load(&self, tree: &Tree) -> Result<PendingLoad> {
        self.check_writable()?;
        tree.check_exists()?;
        let (writes, static_writes, user_bytes, plain_bytes, callers_stamps, traits) =
            Default::default();
        let sorter = Sorter::new(self);
        Ok(PendingLoad {
            sorter,
            writes,
            static_writes,
            user_bytes,
            plain_bytes,
            callers_stamps,
            traits,
            known_columns: None,
        })
    }

    pub fn commit_load(&self, tree: &Tree, mut load: PendingLoad) -> Result<Loaded> {
        self.restamp_if_needed()?;
        let _files = self.loading.read();
        let spilled_bytes = load.sorter.narrow(self)?;

        let (_turn, _floor) = (tree.arrival.take_turn(), Floor(&tree.arrival));
        let (stamps, now) = self.stamp_load(tree, &load)?;
        self.flush_frozen()?;
        let (writes, user_bytes) = (load.writes - load.static_writes, load.user_bytes);
        let (files, rows) = self
            .write_load(tree, load, stamps, now)
            .map_err(|error| self.check_open().err().unwrap_or(error))?;

        let load_bytes = spilled_bytes + files.iter().map(|file| file.bytes).sum::<u64>();
        self.install_load(
            tree,
            files,
            WriteStats { user_bytes, load_bytes, ..Default::default() },
        )?;
        self.update_debt(tree);
        self.signals.wake(Task::Compaction);
        Ok(Loaded { rows, overwrites: writes - rows })
    }

    /// Gives the load its place among the commits, and the table its floor.
    fn stamp_load(&self, tree: &Tree, load: &PendingLoad) -> Result<(StampRange, Millis)> {
        let mut writer = self.lock_sound_writer()?;
        if writer.followers.contains_key(&tree.id) {
            let message = "it has gained an index or a view since the load began; load again";
            return Err(Error::invalid(message).within(format_args!("table {}", tree.name)));
        }
        // FIFO looks only at files, so what the load hides must be in one before the load is.
        self.freeze_rows_of(tree, &mut writer)?;
        let (now, first) = self.clock.now_with_stamp();
        let last = first.max(Stamp(self.last_stamp.load(Acquire)));
        // All of its writes might go to one key.
        let newest = Stamp(last.0.saturating_add_unsigned(load.writes));
        tree.arrival.expires.store(load.traits.expires(), Release);
        // In this order, whoever sees the stamps as taken sees the floor too.
        tree.arrival.floor.store(last.next().min(load.callers_stamps.oldest).0, Release);
        self.last_stamp.store(newest.0, Release);
        if !planted!(LoadSparesTransaction) {
            writer.upset(tree.id);
        }
        Ok((StampRange { oldest: last.next(), newest }, now))
    }

    /// Returns the files, and how many keys the load has. After an error no file is left.
    fn write_load(
        &self,
        tree: &Tree,
        load: PendingLoad,
        stamps: StampRange,
        now: Millis,
    ) -> Result<(Vec<Arc<FileInfo>>, u64)> {
        let state = self.state_of(tree)?.ok_or_else(|| tree.dropped_error())?;
        let compress = self.compresses(&state, load.plain_bytes);
        let destination = Destination {
            is_hot: true,
            is_awaited: true,
            ..self.destination_in(&state, compress, &self.closed)
        };
        // The floor is for others. So a cell that the load removes leaves no tombstone without a use.
        let mut purge = state.into_purge(&Default::default());
        purge.next_stamp = stamps.newest.next();
        purge.memtables.retain(|&(_, oldest)| oldest <= stamps.newest);

        let known_columns = load.known_columns.filter(|&known| tree.has_column_after(known));
        let settles = |view: &Arc<View>| {
            load.traits.is_unsettled() && (load.traits.expires() || view.may_expire())
        };
        let stored = Some(tree.view.load_full()).filter(settles);
        let mut versions = Versions::new(stamps.oldest, now, known_columns, stored);
        let files = write_rows(&purge, &destination, |add_row| {
            load.sorter.drain(&mut |entry| {
                tree.check_exists()?;
                versions.add(entry, add_row)
            })?;
            versions.pass_on(add_row)
        })?;
        Ok((files, versions.keys))
    }

    fn install_load(
        &self,
        tree: &Tree,
        files: Vec<Arc<FileInfo>>,
        written: WriteStats,
    ) -> Result<()> {
        // That syncs the log, or a crash could keep the load and lose a commit before it.
        let (mut writer, mut ledger) =
            self.lock_for_change().inspect_err(|_| self.discard_unused(&files))?;
        let mut next = ledger.catalog.clone();
        let Some(table) = next.tables.get_mut(&tree.id) else {
            self.discard_unused(&files);
            return Err(tree.dropped_error());
        };
        table.totals.writes += written;
        if let Some(run) = table.adopt(files) {
            let level = level_for(&run, &table.runs, self.config.sizes.file_bytes);
            table.runs.push(Run { level, ..run });
        }
        // A reader that has the view without the load must see no later write either. So the
        // memtable of that view takes no more: it is frozen, or dropped while it is empty.
        if self.freeze_rows_of(tree, &mut writer)? {
            self.signals.wake(Task::Flush);
        }
        let fresh = Arc::<Memtable>::default();
        self.publish(&mut ledger, next, |id, memtables| {
            if id == tree.id {
                memtables[0] = fresh.clone();
            }
        })?;
        writer.tables.entry(tree.id).and_modify(|(_, memtable)| *memtable = fresh);
        Ok(())
    }

    /// Leaves the table's active memtable empty. Returns whether that took a freeze.
    fn freeze_rows_of(&self, tree: &Tree, writer: &mut Writer) -> Result<bool> {
        let (_, memtable) = writer.tables.get(&tree.id).ok_or_else(|| tree.dropped_error())?;
        let has_rows = memtable.bytes() > 0;
        if has_rows {
            self.freeze(writer);
        }
        Ok(has_rows)
    }
}

/// Level 0 is merged whole. So a large run goes to the deepest free level if it can stay there unread:
/// if it overlaps nothing, or makes a better last level than any other run.
fn level_for(loaded: &Run, runs: &[Run], file_bytes: u64) -> u8 {
    let is_free = |level: &u8| runs.iter().all(|run| run.level != *level);
    let is_apart = |run: &Run| loaded.files.iter().all(|f| run.overlapping(f.keys()).is_empty());
    let bytes = loaded.plain_bytes();
    let founds = is_free(&LAST_LEVEL) && runs.iter().all(|run| run.plain_bytes() <= bytes);
    let stays = bytes >= file_bytes && (founds || runs.iter().all(is_apart));
    (1..=LAST_LEVEL).rfind(is_free).filter(|_| stays).unwrap_or(0)
}
