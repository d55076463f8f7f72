//! The write amplification of leveled compaction, in widerow and in RocksDB at the same sizes.

mod rocksdb;
mod widerow;

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use comfy_table::Table;
use comfy_table::presets::ASCII_MARKDOWN;
use fastrand::Rng;
use procfs::process::Process;
use tempfile::TempDir;

use crate::dataset::{self, Dataset, Key, Shape, Value};

const SIZE_RATIO: u32 = 10;
const LEVEL_ZERO_RUNS: u32 = 4;
/// Far fewer than a memtable holds.
const ROWS_PER_PAUSE: u64 = 500;
const LEGEND: &str = "\
Log, Flush, Compaction: by the engine's own count, for each byte of keys and values. Files: their sum.
Kernel: all that the process dirtied, likewise. Per flushed: flush and compaction over flush.";

#[derive(Args)]
pub struct Comparison {
    /// The rows to put, under random keys
    #[arg(long, default_value_t = 4_000_000, value_parser = value_parser!(u64).range(1..))]
    rows: u64,

    /// The puts that follow, of rows picked at random
    #[arg(long, default_value_t = 0)]
    overwrites: u64,

    /// The size of a memtable and of a file, in KiB
    #[arg(long, default_value_t = 1024, value_parser = value_parser!(u32).range(256..=65_536))]
    memtable: u32,

    /// Let level 0 pile up, in place of waiting for each compaction that is due
    #[arg(long)]
    flat_out: bool,

    /// Where to keep the databases
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/target"))]
    dir: PathBuf,
}

/// An engine with leveled compaction, a log that is not synced, and no compression.
trait Tree {
    fn put(&mut self, key: &Key, value: &Value) -> Result<()>;
    fn flush(&self) -> Result<()>;
    /// Waits until no flush or compaction is running or due.
    fn settle(&self) -> Result<()>;
    fn count_rows(&self) -> Result<u64>;
    fn account(&self) -> Result<Account>;
}

/// An engine's own count of what it has written, in bytes, and the sizes of its levels from the top.
struct Account {
    log: u64,
    flush: u64,
    compaction: u64,
    levels: Vec<u64>,
}

type Open = Box<dyn Fn(&std::path::Path) -> Result<Box<dyn Tree>>>;

impl Comparison {
    /// A Markdown table.
    pub fn run(&self) -> Result<String> {
        let memtable = self.memtable as usize * 1024;
        let level_zero = memtable * LEVEL_ZERO_RUNS as usize;
        // RocksDB's first level is at most its base size, which by default is that of level 0.
        let rocksdb = |base| -> Open { Box::new(move |path| rocksdb::open(path, memtable, base)) };
        let entries: [(_, Open); 3] = [
            ("widerow", Box::new(move |path| widerow::open(path, memtable))),
            ("RocksDB", rocksdb(level_zero)),
            ("RocksDB, a level fewer", rocksdb(level_zero * SIZE_RATIO as usize)),
        ];
        let mut table = Table::new();
        table.load_style(ASCII_MARKDOWN);
        let figures = ["Log", "Flush", "Compaction", "Files", "Kernel", "Per flushed"];
        table.set_header(["Engine"].iter().chain(&figures).chain(&["Levels, MB"]));
        fs::create_dir_all(&self.dir)?;
        for (name, open) in entries {
            eprintln!("Writing to {name}");
            table.add_row([name.to_owned()].into_iter().chain(self.measure(&open)?));
        }
        Ok(format!("{table}\n\n{LEGEND}"))
    }

    fn measure(&self, open: &Open) -> Result<Vec<String>> {
        let directory = TempDir::with_prefix_in("leveled-", &self.dir)?;
        let dirtied = || anyhow::Ok(Process::myself()?.io()?.write_bytes);
        let (before, mut tree) = (dirtied()?, open(directory.path())?);
        let (dataset, mut rng) =
            (Dataset { shape: Shape::Random, rows: self.rows }, Rng::with_seed(1));
        let puts = self.rows + self.overwrites;
        for put in 0..puts {
            let row = if put < self.rows { put } else { rng.u64(..self.rows) };
            tree.put(&dataset.key(row), &dataset::value(row))?;
            if !self.flat_out && put % ROWS_PER_PAUSE == 0 {
                tree.settle()?;
            }
        }
        tree.flush()?;
        tree.settle()?;
        let (kernel, Account { log, flush, compaction, levels }) =
            (dirtied()? - before, tree.account()?);
        let found = tree.count_rows()?;
        ensure!(found == self.rows, "it holds {found} rows, not {}", self.rows);

        let user = puts as f64 * (size_of::<Key>() + size_of::<Value>()) as f64;
        let costs = [log, flush, compaction, log + flush + compaction, kernel];
        let per_flushed = (flush + compaction) as f64 / flush as f64;
        let figures = costs.map(|bytes| bytes as f64 / user).into_iter().chain([per_flushed]);
        let levels: Vec<_> =
            levels.iter().map(|&bytes| format!("{:.1}", bytes as f64 / 1e6)).collect();
        Ok(figures.map(|figure| format!("{figure:.2}")).chain([levels.join(", ")]).collect())
    }
}

#[test]
fn each_engine_compacts_and_accounts_for_it() {
    let directory = tempfile::tempdir().unwrap();
    let dir = directory.path().to_owned();
    let comparison =
        Comparison { rows: 30_000, overwrites: 100, memtable: 256, flat_out: false, dir };
    let table = comparison.run().unwrap();
    for row in table.lines().skip(2).take(3) {
        let costs = row.split('|').skip(2).take(3).map(|cost| cost.trim().parse::<f64>().unwrap());
        assert_eq!(costs.filter(|cost| (1.0..8.0).contains(cost)).count(), 3, "{table}");
    }
}
