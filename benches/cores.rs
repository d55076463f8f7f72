//! What a second thread adds to reads and writes, and how long a put holds the commit lock.
//!
//! `cargo bench --bench cores`. docs/speed.md has the figures.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use widerow::{Db, Options, Result, Table};

type Rows = Table<u32, u32, String>;

const PARTITIONS: u32 = 2_000;
const ROWS: u32 = 100;
const ROUNDS: usize = 7;
const ROUND: Duration = Duration::from_millis(250);
/// They fit one memtable, so no flush takes a core from the writers.
const PUTS: u32 = 500_000;

fn open(path: &std::path::Path) -> Result<(Db, Rows)> {
    let db = Options::new().memory_budget(1 << 30).open(path)?;
    let table = db.table("t").partition_key("p").clustering_key("c").open()?;
    Ok((db, table))
}

fn on_threads(threads: u32, work: impl Fn(u32) -> Result<u32> + Sync) -> Result<f64> {
    let (start, work) = (Instant::now(), &work);
    let calls = thread::scope(|scope| {
        let all: Vec<_> = (0..threads).map(|number| scope.spawn(move || work(number))).collect();
        all.into_iter()
            .map(|own| own.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .sum::<Result<u32>>()
    })?;
    Ok(f64::from(calls) / start.elapsed().as_secs_f64())
}

/// Prints the median rates of one thread and of two, which take turns.
fn compare(name: &str, rate_of: impl Fn(u32) -> Result<f64>) -> Result<()> {
    let rounds = (0..ROUNDS).map(|_| Ok([rate_of(1)?, rate_of(2)?])).collect::<Result<Vec<_>>>()?;
    let [one, two] = [0, 1].map(|place| {
        let mut rates: Vec<_> = rounds.iter().map(|round| round[place] / 1e3).collect();
        rates.sort_by(f64::total_cmp);
        rates[ROUNDS / 2]
    });
    println!("{name:36}{one:10.0}{two:10.0}{:8.2}", two / one);
    Ok(())
}

fn compare_reads(name: &str, read: impl Fn(&mut Rng) -> Result<()> + Sync) -> Result<()> {
    let work = |number: u32| {
        let (mut random, start, mut calls) = (Rng::with_seed(number.into()), Instant::now(), 0);
        while start.elapsed() < ROUND {
            (0..100).try_for_each(|_| read(&mut random))?;
            calls += 100;
        }
        Ok(calls)
    };
    compare(name, |threads| on_threads(threads, work))
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let (db, table) = open(directory.path())?;
    let value = |n: u32| format!("{:0100}", u64::from(n) * 7919);
    (0..PARTITIONS * ROWS)
        .try_for_each(|n| table.put(n % PARTITIONS, n / PARTITIONS, &value(n)))?;
    println!("{:36}{:>10}{:>10}{:>8}", "Thousands a second", "one", "two", "ratio");
    compare_reads("arithmetic, for the machine's limit", |random| {
        Ok(_ = black_box((0..200).map(|_| random.u32(..)).max()))
    })?;
    for place in ["memtable", "file"] {
        let get =
            |random: &mut Rng| table.get(random.u32(..PARTITIONS), random.u32(..ROWS)).map(drop);
        compare_reads(&format!("gets, in a {place}"), get)?;
        compare_reads(&format!("gets of one row, in a {place}"), |_| table.get(7, 7).map(drop))?;
        compare_reads(&format!("newest ten, in a {place}"), |random| {
            table
                .partition(random.u32(..PARTITIONS))
                .rev()
                .take(10)
                .try_for_each(|row| row.map(drop))
        })?;
        db.compact()?;
    }
    let value = value(7);
    compare("puts", |threads| {
        let (_db, table) = open(&directory.path().join("puts"))?;
        table.truncate()?;
        let put = |number| {
            (number..PUTS)
                .step_by(threads as usize)
                .try_for_each(|n| table.put(n.reverse_bits(), 0, &value))
        };
        on_threads(threads, |number| put(number).map(|()| PUTS / threads))
    })?;

    // A batch of one put does outside the lock what the put does, and its commit does the rest.
    let mut under_lock = Vec::new();
    for round in 0..PUTS / 100 {
        let mut batches: Vec<_> = (0..100).map(|_| db.batch()).collect();
        for (batch, n) in batches.iter_mut().zip(100 * round..) {
            batch.put(&table, n.reverse_bits(), 0, &value)?;
        }
        let start = Instant::now();
        batches.into_iter().try_for_each(widerow::Batch::commit)?;
        under_lock.push(start.elapsed() / 100);
    }
    under_lock.sort();
    println!(
        "A put holds the commit lock for at most {:?}, in the median.",
        under_lock[under_lock.len() / 2]
    );
    Ok(())
}
