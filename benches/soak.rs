//! A long run of 64 threads over rows that expire, with an index and backups. Linux only.
//!
//! `cargo bench --bench soak --features cql -- MINUTES` prints twelve periods, by default of an hour. It fails if memory,
//! disk, files or the 99.9th percentile is a quarter higher in the last four than in the four after the first two.

use std::error::Error;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use widerow::cql::Prepared;
use widerow::{Db, Options, Table};

type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const THREADS: u64 = 64;
/// Each thread makes this many calls, and then pauses. So the load stays the same whatever the engine's speed.
const BURST: usize = 10;
const PAUSE: Duration = Duration::from_millis(20);
const PERIODS: u32 = 12;
const DEVICES: i64 = 10_000;
const ACCOUNTS: i64 = 1_000;
/// Slower calls count as this slow, except for the slowest.
const MOST_MICROS: usize = 100_000;
const FIGURES: [&str; 4] = ["memory, MiB", "disk, MiB", "files", "99.9%, µs"];

#[derive(Serialize, Deserialize)]
struct Event {
    tag: i64,
    note: String,
}

struct Soak {
    db: Db,
    events: Table<i64, i64, Event>,
    accounts: Table<i64, (), i64>,
    by_tag: Prepared,
    start: Instant,
    /// The period's calls, by their microseconds. A list of them would add its own growth to the memory.
    latencies: Vec<AtomicU64>,
    longest_millis: AtomicU64,
    is_over: AtomicBool,
}

impl Soak {
    fn open(path: &Path, ttl: Duration) -> Result<Self> {
        let (db, ttl) = (Options::new().memory_budget(64 << 20).open(path)?, ttl.as_secs());
        db.execute(&format!(
            "CREATE TABLE events (device bigint, at bigint, tag bigint, note text, PRIMARY KEY (device, at)) \
             WITH default_time_to_live = {ttl} AND gc_grace_seconds = {ttl}"
        ))?;
        db.execute("CREATE INDEX ON events (tag)")?;
        Ok(Self {
            events: db.table("events").open()?,
            accounts: db.table("accounts").partition_key("id").open()?,
            by_tag: db.prepare("SELECT at FROM events WHERE tag = ? LIMIT 5")?,
            start: Instant::now(),
            latencies: (0..=MOST_MICROS).map(|_| 0.into()).collect(),
            longest_millis: 0.into(),
            is_over: false.into(),
            db,
        })
    }

    fn call(&self, random: &mut Rng) -> Result {
        let (device, tag) = (random.i64(0..DEVICES), random.i64(0..1_000_000));
        let at = self.start.elapsed().as_micros() as i64;
        match random.u8(..100) {
            0..65 => {
                let note = (0..100).map(|_| random.alphanumeric()).collect();
                self.events.put(device, at, &Event { tag, note })?;
            }
            65 => self.events.delete_range(device, ..at - 10_000_000)?,
            66..85 => {
                self.events.partition(device).rev().take(10).try_for_each(|row| row.map(drop))?
            }
            85..90 => self.by_tag.execute((tag,))?.try_for_each(|row| row.map(drop))?,
            _ => self.db.transact(|transaction| {
                [(device % ACCOUNTS, -1), (tag % ACCOUNTS, 1)].into_iter().try_for_each(
                    |(id, by)| {
                        let had = transaction.read(&self.accounts)?.get(id, ())?.unwrap_or(0);
                        transaction.write(|batch| batch.put(&self.accounts, id, (), &(had + by)))
                    },
                )
            })?,
        }
        Ok(())
    }

    fn work(&self, seed: u64) -> Result {
        let mut random = Rng::with_seed(seed);
        while !self.is_over.load(Relaxed) {
            for _ in 0..BURST {
                let start = Instant::now();
                self.call(&mut random)?;
                let took = start.elapsed();
                self.latencies[MOST_MICROS.min(took.as_micros() as usize)].fetch_add(1, Relaxed);
                self.longest_millis.fetch_max(took.as_millis() as u64, Relaxed);
            }
            thread::sleep(PAUSE);
        }
        Ok(())
    }

    fn check_backup(&self) -> Result {
        let copy = tempfile::tempdir()?;
        self.db.backup(copy.path())?;
        let db = Options::new().read_only(true).open(copy.path())?;
        let accounts: Table<i64, (), i64> = db.table("accounts").open()?;
        let sum = accounts.scan().map(|row| Ok(row?.2)).sum::<Result<i64>>()?;
        if sum == 0 { Ok(()) } else { Err("a backup has half a transfer".into()) }
    }

    /// The means of a period, and its percentile. It makes five backups.
    fn watch(&self, path: &Path, period: Duration) -> Result<[f64; 4]> {
        let (start, mut samples, mut backups) = (Instant::now(), Vec::new(), 0);
        while start.elapsed() < period {
            if start.elapsed() > period / 5 * backups {
                self.check_backup()?;
                backups += 1;
            }
            thread::sleep(Duration::from_secs(1));
            let status = fs::read_to_string("/proc/self/status")?;
            let memory =
                status.split_once("RssAnon:").and_then(|(_, rest)| rest.split_whitespace().next());
            let files = fs::read_dir(path)?.filter_map(|entry| entry.ok()?.metadata().ok());
            let sizes: Vec<_> = files.map(|file| file.len() as f64 / f64::from(1 << 20)).collect();
            samples.push([
                memory.ok_or("no RssAnon")?.parse::<f64>()? / 1024.0,
                sizes.iter().sum(),
                sizes.len() as f64,
            ]);
        }
        let counts: Vec<_> = self.latencies.iter().map(|count| count.swap(0, Relaxed)).collect();
        let (calls, longest) = (counts.iter().sum::<u64>(), self.longest_millis.swap(0, Relaxed));
        let [memory, disk, files] =
            [0, 1, 2].map(|figure| mean(samples.iter().map(|sample| sample[figure])));
        let mut slower = calls;
        let tail = counts.iter().position(|count| {
            slower -= count;
            slower < calls / 1000
        });
        let tail = tail.ok_or("too few calls have ended")?;
        let rate = calls as f64 / start.elapsed().as_secs_f64();
        println!("{memory:12.0}{disk:12.0}{files:12.0}{tail:12}{longest:12}{rate:12.0}");
        Ok([memory, disk, files, tail as f64])
    }
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

fn main() -> Result {
    let minutes = env::args().find_map(|word| word.parse().ok()).unwrap_or(60);
    let (directory, period) = (tempfile::tempdir()?, Duration::from_mins(minutes) / PERIODS);
    let soak = &Soak::open(directory.path(), period / 2)?;
    FIGURES.iter().chain(&["most, ms", "calls/s"]).for_each(|name| print!("{name:>12}"));
    println!();
    let periods = thread::scope(|scope| {
        let threads: Vec<_> =
            (0..THREADS).map(|seed| scope.spawn(move || soak.work(seed))).collect();
        let periods: Result<Vec<_>> =
            (0..PERIODS).map(|_| soak.watch(directory.path(), period)).collect();
        soak.is_over.store(true, Relaxed);
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().map_err(|_| "a thread has panicked")?)?;
        periods
    })?;
    let mut is_flat = true;
    for (figure, name) in FIGURES.iter().enumerate() {
        let [early, late] =
            [2..6, 8..12].map(|range| mean(periods[range].iter().map(|own| own[figure])));
        println!("{name}: {early:.0} early, {late:.0} late");
        is_flat &= late <= 1.25 * early;
    }
    if is_flat { Ok(()) } else { Err("a figure has grown".into()) }
}
