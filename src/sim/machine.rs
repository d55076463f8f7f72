//! A simulated machine: a disk, a clock, and background work that runs only when asked.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fastrand::Rng;
use parking_lot::Mutex;

use super::disk::{Crash, Disk, Fault, Lasting, Rot};
use super::history::Setup;
use crate::clock::Clock;
use crate::storage::raw::Task;
use crate::time::Millis;
use crate::vfs::Directory;
use crate::{Db, Options, Result};

pub(super) const DIRECTORY: &str = "/simulated";
/// 2025-01-01.
const START_MILLIS: i64 = 1_735_689_600_000;

/// A machine with one database on a simulated disk, for testing how an application recovers.
///
/// All that it does follows from its seed and the calls made to it, so a failure can be replayed
/// with the same release of widerow. After a crash every [`Db`] that it has opened is cut off from the
/// disk: writes fail, and nothing more is stored. Drop it, and [`open`](Self::open) again.
///
/// ```
/// use widerow::sim::{Crash, Machine};
/// use widerow::{Db, Options, Table};
///
/// fn prices(db: &Db) -> widerow::Result<Table<String, (), i64>> {
///     db.table("prices").partition_key("item").open()
/// }
///
/// let machine = Machine::new(7);
/// let db = machine.open(Options::new())?;
/// prices(&db)?.put("tea", (), &3)?;
/// db.sync()?;
/// machine.crash(Crash::PowerCut);
///
/// let db = machine.open(Options::new())?;
/// assert_eq!(prices(&db)?.get("tea", ())?, Some(3));
/// # Ok::<(), widerow::Error>(())
/// ```
pub struct Machine {
    pub(super) disk: Disk,
    pub(super) clock: Arc<ManualClock>,
    rng: Mutex<Rng>,
}

impl fmt::Debug for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Machine")
            .field("crashes", &self.crashes())
            .field("clock_millis", &self.clock.millis)
            .finish_non_exhaustive()
    }
}

/// The database's directory, as a process sees it that starts now.
pub(super) fn directory_on(disk: &Disk) -> Result<Directory> {
    Directory::existing(disk.mount(false), Path::new(DIRECTORY))
}

pub(super) struct ManualClock {
    pub millis: AtomicI64,
}

impl Clock for ManualClock {
    fn now(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_millis(self.millis.load(Relaxed).max(0).cast_unsigned())
    }
}

impl Machine {
    /// A machine with an empty disk, whose clock stands at the start of 2025.
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let clock = Arc::new(ManualClock { millis: START_MILLIS.into() });
        Self { disk: Disk::new(rng.u64(..)), clock, rng: Mutex::new(rng) }
    }

    /// The same machine with another disk.
    pub(super) fn with_disk(&self, disk: Disk) -> Self {
        Self { disk, clock: self.clock.clone(), rng: Mutex::new(self.rng.lock().clone()) }
    }

    /// Opens the database, as [`Options::open`] does, but on this machine's disk and clock.
    ///
    /// Whatever the memory budget, memtables and files are tiny, so that a few hundred writes bring
    /// flushes and compactions. The seed picks their sizes, and whether files are mapped. There are no
    /// threads: see [`run_background`](Self::run_background).
    ///
    /// # Errors
    ///
    /// Those of [`Options::open`]. A crash in the middle of it gives [`Io`](crate::ErrorKind::Io).
    pub fn open(&self, options: Options) -> Result<Db> {
        let setup = Setup::from_seed(self.rng.lock().u64(..));
        self.open_with(options, &setup)
    }

    pub(super) fn open_with(&self, options: Options, setup: &Setup) -> Result<Db> {
        let mut options = options.clock(self.clock.clone());
        let sizes = &mut options.config.sizes;
        sizes.write_buffer_bytes = setup.write_buffer_bytes;
        sizes.reads.wide_row_bytes = setup.write_buffer_bytes / 64;
        sizes.cache_bytes = setup.cache_bytes;
        sizes.file_bytes = setup.file_bytes;
        sizes.block_bytes = setup.block_bytes;
        sizes.compound.least_members = if setup.compound_files { 2 } else { usize::MAX };
        sizes.compound.member_bytes = setup.file_bytes;
        sizes.compound.file_bytes = 4 * setup.file_bytes;
        // With the other size, the engine's own choice is tried.
        sizes.always_columns = setup.block_bytes != 128;
        options.config.threads = false;
        // The cuts of a merge follow from it, and a seed must replay on any machine.
        options = options.background_threads(2 + setup.write_buffer_bytes.ilog2() as usize % 2);
        options.open_on(self.disk.mount(setup.memory_maps), Path::new(DIRECTORY))
    }

    /// Does a random piece of what the background threads would: a flush, a compaction, a sync of
    /// the log. Call it between your application's steps.
    pub fn run_background(&self, db: &Db) {
        Self::run_in_background(db, self.rng.lock().u8(..Self::BACKGROUND_CHOICES));
    }

    pub(super) const BACKGROUND_CHOICES: u8 = 12;

    /// The task, and whether its periodic part is due too.
    pub(super) fn background_work(choice: u8) -> (Task, bool) {
        ([Task::Log, Task::Flush, Task::Compaction][usize::from(choice % 3)], choice < 3)
    }

    pub(super) fn run_in_background(db: &Db, choice: u8) {
        let (task, ticks) = Self::background_work(choice);
        if ticks {
            db.registry.store.tick(task);
        }
        db.registry.store.step(task);
    }

    /// Opens the database on this machine's disk, with its usual sizes, its threads and the clock of `options`.
    /// That is for a server whose clients are real. The seed then decides only what a crash tears.
    ///
    /// # Errors
    ///
    /// Those of [`open`](Self::open).
    pub fn open_with_threads(&self, options: Options) -> Result<Db> {
        options.open_on(self.disk.mount(false), Path::new(DIRECTORY))
    }

    /// Cuts the power under a server of this machine's database. Its connections drop, and the answers of the
    /// last few milliseconds are lost on the way. So some writes have been made that no client knows of.
    #[cfg(feature = "server")]
    pub fn cut_power_under(&self, server: crate::server::Server) {
        const ANSWERS_LOST: Duration = Duration::from_millis(20);
        server.is_muted.store(true, Relaxed);
        std::thread::sleep(ANSWERS_LOST);
        self.crash(Crash::PowerCut);
    }

    /// Crashes now.
    pub fn crash(&self, crash: Crash) {
        self.disk.crash(crash);
    }

    /// Lets `changes` more calls that change the disk pass, and crashes in the middle of the next,
    /// which may be part of a recovery. It replaces a crash that is still to come.
    pub fn crash_after(&self, changes: u32, crash: Crash) {
        self.disk.crash_after(changes, crash);
    }

    /// How many crashes there have been.
    pub fn crashes(&self) -> u64 {
        self.disk.life()
    }

    /// Lets `calls` more of those that `fault` can strike pass, and fails the next. It replaces any
    /// other fault.
    pub fn fail_after(&self, calls: u32, fault: Fault, lasting: Lasting) {
        self.disk.fail_after(calls, fault, lasting);
    }

    /// Ends a fault, or calls off one that is still to come.
    pub fn heal(&self) {
        self.disk.heal();
    }

    /// Damages one of the database's files, and returns its name. `None` if there is none yet.
    pub fn rot(&self, rot: Rot) -> Option<String> {
        self.disk.rot(rot, self.rng.lock().u64(..)).map(|name| name.to_string())
    }

    /// Moves the clock on. It stands still otherwise.
    pub fn advance_clock(&self, by: Duration) {
        let now = self.clock.millis.load(Relaxed);
        self.clock.millis.store(now.saturating_add(Millis::count(by)), Relaxed);
    }

    /// Sets the clock back, as a time server or a dead battery may.
    pub fn rewind_clock(&self, by: Duration) {
        let now = Millis(self.clock.millis.load(Relaxed));
        self.clock.millis.store(now.before(by).0, Relaxed);
    }
}
