//! What it costs to spread the same puts over many tables.
//!
//! `cargo bench --bench tables -- ROWS`, by default three million. docs/speed.md has the figures.

use std::time::{Duration, Instant};

use fastrand::Rng;
use widerow::{Db, Result, Table};

const TEXT_BYTES: usize = 200;

/// Prints a line, and returns the rate.
fn measure(
    directory: &std::path::Path,
    tables: usize,
    rows: i64,
    of_one: Option<f64>,
) -> Result<f64> {
    let (db, mut random) = (Db::open(directory)?, Rng::with_seed(1));
    let open = |n| db.table(&format!("t{n}")).partition_key("p").clustering_key("c").open();
    let tables: Vec<Table<i64, i64, String>> = (0..tables).map(open).collect::<Result<_>>()?;
    let letters: String = (0..1 << 20).map(|_| random.alphanumeric()).collect();
    let (before, start, mut longest) = (db.stats().total.writes, Instant::now(), Duration::ZERO);
    for c in 0..rows {
        let text = letters[random.usize(..letters.len() - TEXT_BYTES)..][..TEXT_BYTES].to_owned();
        let began = Instant::now();
        tables[random.usize(..tables.len())].put(random.i64(0..100), c, &text)?;
        longest = longest.max(began.elapsed());
    }
    let rate = rows as f64 / start.elapsed().as_secs_f64();
    db.settle()?;
    let after = db.stats().total.writes;
    let manifests = after.manifest_bytes - before.manifest_bytes;
    let all = after.log_bytes + after.flush_bytes + after.compaction_bytes + manifests;
    println!(
        "{:>8}{:>12.0}{:>12.2}{:>14}{:>14.2}",
        tables.len(),
        rate / 1e3,
        rate / of_one.unwrap_or(rate),
        longest.as_millis(),
        100.0 * manifests as f64 / all as f64
    );
    db.close().map(|()| rate)
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let rows = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(3_000_000);
    println!("  tables  1,000s / s      to one   longest, ms  manifests, %");
    let mut of_one = None;
    for tables in [1, 100, 1_000, 10_000] {
        let rate = measure(tempfile::tempdir()?.path(), tables, rows, of_one)?;
        of_one.get_or_insert(rate);
    }
    Ok(())
}
