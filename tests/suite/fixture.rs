//! A database in a temporary directory, with a clock that the test moves and files that fill quickly.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use tempfile::TempDir;
use widerow::compaction::{
    self, Adaptive, Fifo, Job, LazyLeveling, Leveled, Plan, Shape, SizeTiered, Target, TimeWindow,
    Unified,
};
use widerow::{Clock, Compression, Db, Error, ErrorKind, Options, Table, TableBuilder};

/// `t(p text, c int, value text, PRIMARY KEY (p, c))`.
pub type Texts = Table<String, i32, String>;

/// Gives a table one of the built-in strategies.
pub type Strategy = for<'a> fn(TableBuilder<'a>) -> TableBuilder<'a>;

pub const STRATEGIES: [Strategy; 2] = [
    |table| {
        table.compaction(Leveled::default().size_ratio(3).level_zero_runs(2).follows_reads(false))
    },
    |table| table.compaction(SizeTiered::default().runs_per_tier(2)),
];

/// With a FIFO that never fills, and one of a user's.
pub const ALL_STRATEGIES: [Strategy; 8] = [
    |table| table.compaction(Leveled::default()),
    |table| table.compaction(SizeTiered::default()),
    |table| table.compaction(LazyLeveling::default()),
    |table| table.compaction(Unified::default().scaling([2, -8])),
    |table| table.compaction(TimeWindow::default().window(Duration::from_secs(30))),
    |table| table.compaction(Fifo::keeping(1 << 30)),
    |table| table.compaction(Adaptive::default()),
    NEVER,
];

/// Proposes nothing.
pub const NEVER: Strategy = |table| table.compaction(Never);

struct Never;

impl compaction::Strategy for Never {
    fn name(&self) -> &str {
        "never"
    }

    fn plan(&self, _: &Shape<'_>) -> Plan {
        Plan::default()
    }
}

/// Rewrites each flushed file once, by itself, so that no job sees both a tombstone and its victim.
pub const PIECEMEAL: Strategy = |table| table.compaction(Piecemeal);

struct Piecemeal;

impl compaction::Strategy for Piecemeal {
    fn name(&self) -> &str {
        "piecemeal"
    }

    fn plan(&self, shape: &Shape<'_>) -> Plan {
        let newest = shape.runs.iter().rfind(|run| run.level() == 0);
        Plan::new(newest.map(|run| Job::merge(&run.files()[..1], Target::new_run(1))), 0)
    }
}

pub struct TestClock(Mutex<SystemTime>);

impl TestClock {
    pub fn advance(&self, by: Duration) {
        *self.0.lock().unwrap() += by;
    }

    pub fn rewind(&self, by: Duration) {
        *self.0.lock().unwrap() -= by;
    }
}

impl Clock for TestClock {
    fn now(&self) -> SystemTime {
        *self.0.lock().unwrap()
    }
}

pub struct Fixture {
    pub db: Db,
    pub clock: Arc<TestClock>,
    pub options: Options,
    directory: TempDir,
}

impl Fixture {
    /// With the smallest budget, a memtable and a file hold 256 KiB.
    pub fn new() -> Self {
        Self::with(Options::new().memory_budget(1 << 20).background_threads(3))
    }

    pub fn with(options: Options) -> Self {
        let clock =
            Arc::new(TestClock(Mutex::new(UNIX_EPOCH + Duration::from_secs(1_800_000_000))));
        let (options, directory) = (options.clock(clock.clone()), tempfile::tempdir().unwrap());
        Self { db: options.open(directory.path()).unwrap(), clock, options, directory }
    }

    /// Runs a test once under each strategy.
    pub fn under_each_strategy(test: impl Fn(Self, Texts)) {
        for strategy in STRATEGIES {
            let fixture = Self::new();
            let table = strategy(fixture.builder("t")).open().unwrap();
            test(fixture, table);
        }
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn builder(&self, name: &str) -> TableBuilder<'_> {
        self.db.table(name).partition_key("p").clustering_key("c")
    }

    pub fn texts(&self) -> Texts {
        self.builder("t").open().unwrap()
    }

    /// As [`texts`](Self::texts), with each row stored whole, where its bytes can be found and counted.
    pub fn plain_texts(&self) -> Texts {
        self.builder("t").compression(Compression::Never).open().unwrap()
    }

    pub fn dead_rows_skipped_by(&self, read: impl FnOnce()) -> u64 {
        let skipped = || self.db.stats().total.reads.dead_rows_skipped;
        let before = skipped();
        read();
        skipped() - before
    }

    /// How many dead rows it takes to find the first of partition "a", which must be `expected`.
    pub fn skipped_before(&self, table: &Texts, expected: i32) -> u64 {
        let first = || table.partition("a").next().unwrap().unwrap().0;
        self.dead_rows_skipped_by(|| assert_eq!(first(), expected))
    }

    /// Moves the clock on in steps that are no leaps, so that what expires meanwhile may be purged.
    pub fn pass(&self, time: Duration) {
        let mut left = time;
        while !left.is_zero() {
            self.db.now();
            let step = left.min(Duration::from_mins(1));
            self.clock.advance(step);
            left -= step;
        }
        self.db.now();
    }

    pub fn reopen(&mut self) {
        self.db.close().unwrap();
        self.db = self.options.open(self.path()).unwrap();
    }

    /// The directory as the death of the process would leave it now.
    pub fn remains(&self) -> TempDir {
        let manifest = || fs::read(self.path().join("widerow.manifest")).unwrap();
        loop {
            let (before, copy) = (manifest(), tempfile::tempdir().unwrap());
            let copied = files_of(self.path())
                .iter()
                .filter(|file| !file.is_dir())
                .all(|file| fs::copy(file, copy.path().join(file.file_name().unwrap())).is_ok());
            // Background work may have changed the files under the copy.
            if copied && manifest() == before {
                return copy;
            }
        }
    }

    /// Goes on with what a recovery finds after the death of the process.
    pub fn crash(&mut self) {
        self.move_to(self.remains());
    }

    /// Goes on with the database in another directory.
    pub fn move_to(&mut self, directory: TempDir) {
        self.db.close().unwrap();
        self.db = self.options.open(directory.path()).unwrap();
        self.directory = directory;
    }

    /// Calls `check` as things are, and after a crash, a flush, a compaction and a reopen.
    pub fn everywhere(&mut self, check: impl Fn(&Db)) {
        check(&self.db);
        let remains = self.remains();
        check(&self.options.open(remains.path()).unwrap());
        self.db.flush().unwrap();
        check(&self.db);
        self.db.settle().unwrap();
        check(&self.db);
        self.db.compact().unwrap();
        check(&self.db);
        self.reopen();
        check(&self.db);
    }

    /// Checks a partition of the table `t` everywhere, as [`assert_rows`] does.
    pub fn expect_everywhere(&mut self, partition: &str, expected: &[i32]) {
        self.expect_partitions_everywhere(&[(partition, expected)]);
    }

    pub fn expect_partitions_everywhere(&mut self, partitions: &[(&str, &[i32])]) {
        self.everywhere(|db| {
            let t = db.table("t").open().unwrap();
            partitions.iter().for_each(|(partition, rows)| assert_rows(&t, partition, rows));
        });
    }
}

pub fn files_of(directory: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

/// A copy of a directory that no process is changing.
pub fn copy_of(directory: &Path) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for file in files_of(directory) {
        fs::copy(&file, copy.path().join(file.file_name().unwrap())).unwrap();
    }
    copy
}

pub fn files_ending(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let mut files = files_of(directory);
    files.retain(|file| file.extension().is_some_and(|own| own == extension));
    files
}

pub fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_mins(1), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Writes rows of about 100 bytes.
pub fn fill(table: &Texts, partition: &str, rows: impl IntoIterator<Item = i32>) {
    rows.into_iter().for_each(|c| table.put(partition, c, &format!("{c:100}")).unwrap());
}

/// Asserts a partition's clustering keys, by scans both ways and by gets around both ends of each gap.
#[track_caller]
pub fn assert_rows(table: &Texts, partition: &str, expected: &[i32]) {
    let forward: Vec<_> = table.partition(partition).map(|row| row.unwrap().0).collect();
    assert_eq!(forward, expected);
    let backward = table.partition(partition).rev().map(|row| row.unwrap().0);
    assert!(backward.eq(expected.iter().rev().copied()));
    let stretches = expected.chunk_by(|a, b| a + 1 == *b);
    let edges = stretches.flat_map(|rows| [rows[0], rows[rows.len() - 1]]).chain([1]);
    for c in edges.flat_map(|edge| edge - 1..=edge + 1) {
        assert_eq!(table.get(partition, c).unwrap().is_some(), expected.contains(&c), "row {c}");
    }
}

/// Asserts an error's kind, and that its text names the cause.
#[track_caller]
pub fn assert_refused<T>(result: Result<T, Error>, kind: ErrorKind, naming: &str) {
    let Err(error) = result else { panic!("expected {kind:?}") };
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(naming), "{error:?} does not name {naming:?}");
}
