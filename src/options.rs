//! How a database is opened.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use crate::clock::{Clock, SystemClock};
use crate::db::Db;
use crate::error::{Error, Result};
use crate::storage::Durability;
use crate::storage::{Config, Sizes, Store};
use crate::vfs::{OsVfs, Vfs};

const DEFAULT_BUDGET: usize = 256 << 20;
const SMALLEST_BUDGET: usize = 1 << 20;
const MOST_THREADS: usize = 64;
/// A background thread takes some 8 MiB beside the budget, in its buffers and in what the allocator keeps for it.
const BUDGET_PER_THREAD: usize = 64 << 20;
/// Asking reads several files, so it is done once.
static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
const SYNC_INTERVALS: RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_hours(24);

/// Settings for opening a database. None is stored, so each may differ from one open to the next.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// use widerow::{Durability, Options};
///
/// let db = Options::new().memory_budget(64 << 20).durability(Durability::Sync).open(directory.path())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use = "options do nothing until `open`"]
pub struct Options {
    pub(crate) config: Config,
    memory_maps: bool,
    background_threads: Option<usize>,
}

impl Default for Options {
    fn default() -> Self {
        let config = Config {
            create_if_missing: true,
            read_only: false,
            durability: Durability::default(),
            sync_interval: Duration::from_secs(1),
            clock: Arc::new(SystemClock),
            memory_budget: DEFAULT_BUDGET,
            mapped_reads: true,
            sizes: Sizes::for_budget(DEFAULT_BUDGET),
            threads: true,
            most_threads: 1,
            lock_timeout: None,
        };
        Self { config, memory_maps: true, background_threads: None }
    }
}

impl std::fmt::Debug for Options {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Options")
            .field("memory_budget", &self.config.memory_budget)
            .field("durability", &self.config.durability)
            .field("sync_interval", &self.config.sync_interval)
            .field("background_threads", &self.background_threads)
            .field("lock_timeout", &self.config.lock_timeout)
            .field("create_if_missing", &self.config.create_if_missing)
            .field("read_only", &self.config.read_only)
            .field("memory_maps", &self.memory_maps)
            .field("mapped_reads", &self.config.mapped_reads)
            .finish_non_exhaustive()
    }
}

impl Options {
    /// The defaults, which [`Db::open`] uses.
    pub fn new() -> Self {
        Self::default()
    }

    /// The bytes that memtables, caches, indexes and filters may take together: 256 MiB by default,
    /// and at least 1 MiB. Memory is taken only as it is needed.
    pub fn memory_budget(mut self, bytes: usize) -> Self {
        (self.config.memory_budget, self.config.sizes) = (bytes, Sizes::for_budget(bytes));
        self
    }

    /// What a commit has survived when it returns, unless it says otherwise.
    pub fn durability(mut self, durability: Durability) -> Self {
        self.config.durability = durability;
        self
    }

    /// How often the log is synced in the background, which bounds what a power cut can take from
    /// [`Durability::Process`]: every second by default, and from 1 ms to a day.
    pub fn sync_interval(mut self, interval: Duration) -> Self {
        self.config.sync_interval = interval;
        self
    }

    /// How many threads may flush and compact at once, up to 64: by default one for each core, and no more than one for each
    /// 64 MiB of the memory budget. They start only when there is work for them. One flush and one compaction can always run side by side.
    pub fn background_threads(mut self, threads: usize) -> Self {
        self.background_threads = Some(threads);
        self
    }

    /// How long a write or a new transaction waits for other threads' transactions, before it fails with
    /// [`TimedOut`](crate::ErrorKind::TimedOut). By default it waits for as long as they take.
    pub fn lock_timeout(mut self, timeout: Duration) -> Self {
        self.config.lock_timeout = Some(timeout);
        self
    }

    /// Whether a missing database is created, as it is by default.
    pub fn create_if_missing(mut self, create: bool) -> Self {
        self.config.create_if_missing = create;
        self
    }

    /// Whether the database is only read, which it is not by default.
    ///
    /// A read-only open takes no lock, starts no thread and changes no file. So it works beside a
    /// writer in this or another process, on a read-only file system, and after a crash. Each change
    /// fails with [`ReadOnly`](crate::ErrorKind::ReadOnly), and a missing database is not created.
    ///
    /// It gives a **fixed view**: a prefix of the commits, with all that were acknowledged before
    /// the open began. Open again to see later ones. The commits that were still in the log are
    /// held in memory, whatever the budget.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let path = directory.path();
    /// use widerow::{Db, Options, Table};
    ///
    /// let prices: Table<String, (), i32> = Db::open(path)?.table("prices").partition_key("item").open()?;
    /// prices.put("tea", (), &3)?;
    ///
    /// let view = Options::new().read_only(true).open(path)?;
    /// prices.put("tea", (), &4)?;
    /// let earlier: Table<String, (), i32> = view.table("prices").open()?;
    /// assert_eq!(earlier.get("tea", ())?, Some(3));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.config.read_only = read_only;
        self
    }

    /// Whether SSTables are read through their mappings, as they are by default. Without, gets are slower, but a
    /// sector that cannot be read always gives an error. With, one that fails only after its first read raises SIGBUS.
    pub fn mapped_reads(mut self, mapped_reads: bool) -> Self {
        self.config.mapped_reads = mapped_reads;
        self
    }

    /// Whether any file is mapped into memory, as by default. Without, reads are as without
    /// [`mapped_reads`](Self::mapped_reads), and each commit takes a system call.
    pub fn memory_maps(self, memory_maps: bool) -> Self {
        Self { memory_maps, ..self }
    }

    /// The source of time, in place of the system's.
    pub fn clock(mut self, clock: Arc<dyn Clock>) -> Self {
        self.config.clock = clock;
        self
    }

    /// Opens the database in a directory, as [`Db::open`] does.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Db> {
        self.open_on(Arc::new(OsVfs { memory_maps: self.memory_maps }), path.as_ref())
    }

    pub(crate) fn open_on(&self, vfs: Arc<dyn Vfs>, path: &Path) -> Result<Db> {
        let Config { memory_budget, sync_interval, .. } = self.config;
        if memory_budget < SMALLEST_BUDGET {
            return Err(Error::invalid(format_args!(
                "a memory budget of {memory_budget} bytes is below the least, 1 MiB"
            )));
        }
        if !SYNC_INTERVALS.contains(&sync_interval) {
            return Err(Error::invalid(format_args!(
                "a sync interval of {sync_interval:?} is not between 1 ms and a day"
            )));
        }
        let threads =
            self.background_threads.unwrap_or_else(|| CORES.min(memory_budget / BUDGET_PER_THREAD));
        let config = Config { most_threads: threads.clamp(1, MOST_THREADS), ..self.config.clone() };
        Db::start(Store::open(vfs, path, config)?)
    }
}

impl Db {
    /// Opens the database in a directory, with the default [`Options`]. It is created if the
    /// directory is missing or empty, and recovered if it was not closed.
    ///
    /// # Errors
    ///
    /// [`InUse`](crate::ErrorKind::InUse) if it is open for writing already,
    /// [`NotADatabase`](crate::ErrorKind::NotADatabase) if the directory holds other files,
    /// [`NewerFormat`](crate::ErrorKind::NewerFormat) and [`Corruption`](crate::ErrorKind::Corruption).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().open(path)
    }
}
