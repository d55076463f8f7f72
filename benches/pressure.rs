//! How the engine holds up when memory is short or the disk is slow. Linux only.
//!
//! `cargo bench --bench pressure -- memory` puts 2 GiB through a budget of 64 MiB.
//! `cargo bench --bench pressure -- stalls` writes flat out, and prints each second's rate.
//! docs/durability.md has the figures, and the command that slows the disk.
//! `cargo bench --bench pressure -- bulk` races a bulk load against puts, for docs/tables.md.

use std::error::Error;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use widerow::{Db, Options, Table};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;
type Rows = Table<u32, u32, String>;

const MIB: u64 = 1 << 20;
const BUDGET: u64 = 64 * MIB;
/// The peak that docs/durability.md promises.
const MOST_MEMORY: u64 = BUDGET * 3 / 2;
const TABLES: u32 = 50;
const ROW_BYTES: u64 = 256;
const ALL_ROWS: u32 = (2048 * MIB / ROW_BYTES) as u32;
const WIDE_ROWS: u32 = (500 * MIB / ROW_BYTES) as u32;
const BULK_ROWS: usize = 2_000_000;

fn main() -> Result {
    let wanted = |name| {
        let mut names = env::args().skip(1).filter(|word| !word.starts_with('-')).peekable();
        names.peek().is_none() || names.any(|word| word == name)
    };
    if wanted("memory") {
        memory()?;
    }
    if wanted("stalls") {
        stalls()?;
    }
    if wanted("bulk") {
        bulk()?;
    }
    Ok(())
}

fn table(db: &Db, number: u32) -> widerow::Result<Rows> {
    db.table(&format!("t{number}")).partition_key("p").clustering_key("c").open()
}

/// Values that compress to about half.
fn values() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = || (0..120).map(|_| random.alphanumeric()).collect::<String>();
    (0..1_009).map(|_| format!("{:248}", noise())).collect()
}

/// The resident memory that no file backs, which the system cannot take back.
fn anonymous_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.split_once("RssAnon:")?.1.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}

/// Runs a phase, and prints and returns the most memory seen, looking every millisecond.
fn peak_of(name: &str, phase: impl FnOnce() -> Result) -> Result<u64> {
    anonymous_bytes().ok_or("/proc/self/status has no RssAnon")?;
    let (peak, done, start) = (AtomicU64::new(0), AtomicBool::new(false), Instant::now());
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                peak.fetch_max(anonymous_bytes().unwrap_or(0), Relaxed);
                thread::sleep(Duration::from_millis(1));
            }
        });
        let outcome = phase();
        done.store(true, Relaxed);
        outcome
    })?;
    let peak = peak.into_inner();
    println!("{name:20} {:4} MiB {:8.1?}", peak.div_ceil(MIB), start.elapsed());
    Ok(peak)
}

fn memory() -> Result {
    let (directory, values) = (tempfile::tempdir()?, values());
    let options = Options::new().memory_budget(BUDGET as usize);
    let db = options.open(directory.path())?;
    let tables =
        (0..TABLES).map(|number| table(&db, number)).collect::<widerow::Result<Vec<_>>>()?;
    let value = |row: u32| &values[row as usize % values.len()];
    // The rows that are not in the wide partition go to every table in turn.
    let scattered = |row: u32| (&tables[(row % TABLES) as usize], 1 + row % 100_003);
    let load = |rows: std::ops::Range<u32>| {
        rows.into_iter().try_for_each(|row| {
            let (table, partition) = if row < WIDE_ROWS { (&tables[0], 0) } else { scattered(row) };
            table.put(partition, row, value(row))
        })
    };
    let scan_backwards = |table: &Rows| {
        let rows = table.partition(0).rev().try_fold(0, |rows, row| row.map(|_| rows + 1))?;
        if rows == WIDE_ROWS { Ok(()) } else { Err("the wide partition has lost rows".into()) }
    };
    let get = || {
        for row in (WIDE_ROWS..ALL_ROWS).step_by(31) {
            let (table, partition) = scattered(row);
            table.get(partition, row)?.ok_or("a row is missing")?;
        }
        Ok(())
    };

    println!("Peak anonymous memory, with a budget of {} MiB", BUDGET / MIB);
    let peaks = [
        peak_of("load", || Ok(load(0..ALL_ROWS)?))?,
        peak_of("scan backwards", || scan_backwards(&tables[0]))?,
        peak_of("get", get)?,
        peak_of("load, cache full", || Ok(load(WIDE_ROWS - 300_000..WIDE_ROWS + 300_000)?))?,
        peak_of("compact", || Ok(db.compact()?))?,
        peak_of("close", move || Ok(db.close()?))?,
    ];
    drop(tables);
    let reopened = peak_of("reopen and scan", || {
        scan_backwards(&table(&options.open(directory.path())?, 0)?)
    })?;
    let unmapped = peak_of("likewise, unmapped", || {
        scan_backwards(&table(&options.clone().memory_maps(false).open(directory.path())?, 0)?)
    })?;
    match peaks.into_iter().chain([reopened, unmapped]).all(|peak| peak <= MOST_MEMORY) {
        true => Ok(()),
        false => Err(format!("the peak is over {} MiB", MOST_MEMORY / MIB).into()),
    }
}

/// Each way ends with its rows in SSTables and no compaction due.
fn bulk() -> Result {
    type Way<'a> = &'a dyn Fn(&Rows) -> widerow::Result<()>;
    let values = values();
    let rows = || {
        let mut random = fastrand::Rng::with_seed(1);
        values.iter().cycle().take(BULK_ROWS).map(move |v| (random.u32(..), random.u32(..), v))
    };
    let load: Way<'_> = &|table| {
        let mut load = table.load()?;
        rows().try_for_each(|(p, c, value)| load.put(p, c, value))?;
        load.commit().map(drop)
    };
    let put: Way<'_> = &|table| rows().try_for_each(|(p, c, value)| table.put(p, c, value));

    println!("{BULK_ROWS} random rows, with a budget of {} MiB", BUDGET / MIB);
    for (name, write) in [("bulk load", load), ("puts", put)] {
        let directory = tempfile::tempdir()?;
        let db = Options::new().memory_budget(BUDGET as usize).open(directory.path())?;
        let table = table(&db, 0)?;
        peak_of(name, || Ok(write(&table)?))?;
        peak_of("  flush and settle", || Ok(db.flush().and_then(|()| db.settle())?))?;
        println!("  {} MiB written", db.stats().total.writes.file_bytes() / MIB);
        if table.scan().count() != BULK_ROWS {
            return Err("rows are missing".into());
        }
    }
    Ok(())
}

fn stalls() -> Result {
    let (directory, values) = (tempfile::tempdir()?, values());
    let db = Options::new().memory_budget(BUDGET as usize).open(directory.path())?;
    let (rows, mut random) = (table(&db, 0)?, fastrand::Rng::with_seed(1));
    println!("second   MiB/s   longest commit   stalled so far by flush, by compaction");
    for second in 1..=30 {
        let (start, mut commits, mut longest) = (Instant::now(), 0, Duration::ZERO);
        let mut last = start;
        while last - start < Duration::from_secs(1) {
            rows.put(random.u32(..), 0, &values[commits % values.len()])?;
            let now = Instant::now();
            (commits, longest, last) = (commits + 1, longest.max(now - last), now);
        }
        let rate = commits as f64 * ROW_BYTES as f64 / MIB as f64 / (last - start).as_secs_f64();
        let stalls = db.stats().stalls;
        println!(
            "{second:6} {rate:7.1} {longest:16.1?} {:25.1?} {:14.1?}",
            stalls.flush, stalls.compaction
        );
    }
    Ok(())
}
