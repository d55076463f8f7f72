//! `widerow fuzz`: runs random histories with crashes and faults on a simulated disk.

use std::collections::BTreeMap;
use std::num::{NonZeroU64, NonZeroUsize};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{panic, thread};

use anyhow::{Context, Result, anyhow};
use serde_json::json;
use widerow::sim::{BTreeHistory, Coverage, Failure, History};

use crate::amounts;
use crate::terminal::{self, counted};

const DEFAULT_TIME: Duration = Duration::from_secs(10);
/// A seed takes milliseconds, so one that takes this long has hung.
const PATIENCE: Duration = Duration::from_mins(1);
/// One seed in this many also has a history for the B-tree.
const BTREE_SHARE: u64 = 4;

#[derive(clap::Args)]
pub struct Arguments {
    /// Run this many seeds
    #[arg(long, value_name = "N", group = "extent")]
    seeds: Option<NonZeroU64>,
    /// Replay one seed, as this version of widerow runs it, and print its history
    #[arg(long, value_name = "S", group = "extent", conflicts_with = "from")]
    seed: Option<u64>,
    /// Run for a time, such as 60s or 2h [default: 10s]
    #[arg(long = "for", value_name = "TIME", group = "extent", value_parser = amounts::time)]
    time: Option<Duration>,
    /// The first seed [default: 0 with --seeds, and otherwise a new one each time]
    #[arg(long, value_name = "S")]
    from: Option<u64>,
    /// Take short histories, and crash each at every file operation
    #[arg(long)]
    every_operation: bool,
    /// Run only the lab's B-tree, which otherwise gets every fourth seed beside the engine
    #[arg(long)]
    btree: bool,
    /// How many seeds run at once [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Print one JSON object with every counter, or with the failure
    #[arg(long)]
    json: bool,
}

/// The seeds to run, which are counted from `first`.
struct Campaign {
    first: u64,
    next: AtomicU64,
    /// Lowered by a failure. Earlier seeds still finish, so the same one is always the first.
    end: AtomicU64,
    start: Instant,
    time: Duration,
    every_operation: bool,
    only_btree: bool,
    json: bool,
}

#[derive(Default)]
struct Covered {
    engine: Coverage,
    btree: Coverage,
}

/// Of the seed at an index.
enum News {
    Began(u64),
    Passed(u64, Box<Covered>),
    Failed(u64, Failure),
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let campaign = Arc::new(Campaign::new(arguments));
    let threads = arguments.threads.or(thread::available_parallelism().ok());
    let threads = threads.map_or(1, NonZeroUsize::get);
    let (seeds, Covered { engine, btree }) = campaign.gather(&campaign.start(threads)?)?;

    let seconds = campaign.start.elapsed().as_secs_f64();
    let (crashes, btree_crashes) = (engine.crashes(), btree.crashes());
    let rate = engine.recoveries() as f64 / seconds;
    let outcome = match arguments.btree {
        true => format!("{btree_crashes} crashes of the B-tree, in {seconds:.1} s"),
        false => format!(
            "{crashes} crashes, and {btree_crashes} of the B-tree, in {seconds:.1} s \
             ({rate:.0} recoveries a second)"
        ),
    };
    let mut coverage = engine;
    coverage += btree;
    if arguments.json {
        let mut counters = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (group, name, count) in coverage.counters() {
            counters.entry(group).or_default().insert(name, count);
        }
        return terminal::print(json!({
            "passed": true,
            "first_seed": campaign.first,
            "seeds": seeds,
            "seconds": seconds,
            "crashes": coverage.crashes(),
            "recoveries": coverage.recoveries(),
            "counters": counters,
        }));
    }
    match arguments.seed.filter(|_| !arguments.every_operation) {
        Some(seed) if arguments.btree => terminal::print(BTreeHistory::from_seed(seed))?,
        Some(seed) => terminal::print(History::from_seed(seed))?,
        None => {}
    }
    let (seeds, first) = (counted(seeds, "seed"), campaign.first);
    terminal::print(format_args!("{coverage}\nPassed: {seeds} from {first}, with {outcome}."))
}

impl Campaign {
    fn new(arguments: &Arguments) -> Self {
        let count = arguments.seed.map(|_| 1).or(arguments.seeds.map(NonZeroU64::get));
        let fresh = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        let (first, time) = match count {
            Some(_) => (0, Duration::MAX),
            None => (fresh as u64, arguments.time.unwrap_or(DEFAULT_TIME)),
        };
        Self {
            first: arguments.seed.or(arguments.from).unwrap_or(first),
            next: AtomicU64::new(0),
            end: AtomicU64::new(count.unwrap_or(u64::MAX)),
            start: Instant::now(),
            time,
            every_operation: arguments.every_operation,
            only_btree: arguments.btree,
            json: arguments.json,
        }
    }

    /// The threads are not joined, so that one which hangs can be left behind.
    fn start(self: &Arc<Self>, threads: usize) -> Result<Receiver<News>> {
        let (sender, receiver) = channel();
        for _ in 0..threads {
            let (campaign, sender) = (self.clone(), sender.clone());
            let work = move || {
                while let Some(index) = campaign.take_index() {
                    _ = sender.send(News::Began(index));
                    _ = sender.send(match campaign.check(index) {
                        Ok(covered) => News::Passed(index, Box::new(covered)),
                        Err(failure) => News::Failed(index, failure),
                    });
                }
            };
            thread::Builder::new().spawn(work).context("cannot start a thread")?;
        }
        Ok(receiver)
    }

    fn take_index(&self) -> Option<u64> {
        let index = self.next.fetch_add(1, Relaxed);
        let in_time = index == 0 || self.start.elapsed() < self.time;
        (in_time && index < self.end.load(Relaxed)).then_some(index)
    }

    fn check(&self, index: u64) -> Result<Covered, Failure> {
        let (seed, mut covered) = (self.first.wrapping_add(index), Covered::default());
        if !self.only_btree {
            covered.engine = match self.every_operation {
                true => History::crash_everywhere(seed)?,
                false => History::from_seed(seed).check()?,
            };
        }
        if self.only_btree || seed.is_multiple_of(BTREE_SHARE) {
            covered.btree = match self.every_operation {
                true => BTreeHistory::crash_everywhere(seed)?,
                false => BTreeHistory::from_seed(seed).check()?,
            };
        }
        Ok(covered)
    }

    /// Waits for the threads, and returns how many seeds passed and what they covered.
    fn gather(&self, news: &Receiver<News>) -> Result<(u64, Covered)> {
        let spinner = terminal::spinner("Fuzzing");
        let (mut passed, mut total) = (0, Covered::default());
        let (mut running, mut failures) = (BTreeMap::new(), BTreeMap::new());
        loop {
            match news.recv_timeout(Duration::from_secs(1)) {
                Ok(News::Began(index)) => _ = running.insert(index, Instant::now()),
                Ok(News::Passed(index, covered)) => {
                    running.remove(&index);
                    passed += 1;
                    total.engine += covered.engine;
                    total.btree += covered.btree;
                    let crashes = total.engine.crashes() + total.btree.crashes();
                    spinner.set_message(format!("Fuzzing: {crashes} crashes"));
                }
                Ok(News::Failed(index, failure)) => {
                    running.remove(&index);
                    self.end.fetch_min(index, Relaxed);
                    failures.insert(index, failure);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            if let Some((&index, _)) = running.iter().find(|(_, at)| at.elapsed() > PATIENCE) {
                return Err(self.blame(index, "hangs"));
            }
        }
        if let Some((index, failure)) = failures.pop_first() {
            spinner.set_message("Shrinking a failure");
            // A panic has been shown once, and shrinking repeats it many times.
            panic::set_hook(Box::new(|_| {}));
            let shrunk = failure.shrink();
            drop(spinner);
            let seed = self.first.wrapping_add(index);
            match self.json {
                true => terminal::print(
                    json!({"passed": false, "seed": seed, "failure": shrunk.to_string()}),
                )?,
                false => terminal::print(shrunk)?,
            }
            return Err(self.blame(index, "fails"));
        }
        match running.pop_first() {
            Some((index, _)) => Err(self.blame(index, "ended its thread")),
            None => Ok((passed, total)),
        }
    }

    fn blame(&self, index: u64, how: &str) -> anyhow::Error {
        let (seed, tried) = (self.first.wrapping_add(index), counted(index + 1, "seed"));
        let mode = if self.every_operation { " --every-operation" } else { "" };
        let subject = if self.only_btree { " --btree" } else { "" };
        let command = format!("widerow fuzz --seed {seed}{mode}{subject}");
        anyhow!("seed {seed} {how}, after {tried}. To replay it: {command}")
    }
}
