//! Switches on each planted bug in turn, and runs the seeds of `widerow fuzz` against it.
//!
//!     hunt SEEDS PATCH…

use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, fs, panic, thread};

use widerow::planted::plant;
use widerow::sim::History;

/// A bug that the first seeds miss is hunted up to this one.
const LAST_RESORT: u64 = 50_000;

fn main() -> ExitCode {
    let mut arguments = env::args().skip(1);
    let seeds: u64 = arguments.next().and_then(|n| n.parse().ok()).expect("no number of seeds");
    let bugs: Vec<_> = arguments.map(|patch| describe(&patch)).collect();
    // A panic in the engine is a catch like any other.
    panic::set_hook(Box::new(|_| {}));

    println!("bug  seeds to catch  caught by, of {seeds}");
    let (mut caught, mut tried, mut first) = (0, seeds, None);
    for (number, title) in &bugs {
        plant(*number);
        let (count, end) = (failures(0..seeds), LAST_RESORT.max(seeds));
        let mut later =
            (seeds..end).step_by(500).map(|start| failures(start..end.min(start + 500)));
        first = count.first().copied().or_else(|| later.find_map(|found| found.first().copied()));
        let needed = first.map_or("MISSED".to_owned(), |seed| (seed + 1).to_string());
        println!("{number:>3}  {needed:>14}  {:>9}  {title}", count.len());
        caught += usize::from(first.is_some());
        tried = tried.max(first.map_or(0, |seed| seed + 1));
    }
    if let ([_], Some(seed)) = (&bugs[..], first) {
        println!("\n{}\n", History::from_seed(seed).check().unwrap_err().shrink());
    }

    // A catch counts only if the same seed passes without the bug.
    plant(0);
    if let Some(seed) = failures(0..tried).first() {
        eprintln!("error: seed {seed} fails with no bug switched on");
        return ExitCode::FAILURE;
    }
    println!("Caught {caught} of {}. With no bug switched on, all {tried} seeds pass.", bugs.len());
    if caught == bugs.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// A patch begins with its bug's number and title.
fn describe(patch: &str) -> (u8, String) {
    let text = fs::read_to_string(patch).expect("cannot read a patch");
    let heading = text.lines().next().and_then(|line| line.split_once(". "));
    let parsed = heading.and_then(|(number, title)| Some((number.parse().ok()?, title.to_owned())));
    parsed.expect("a patch has no heading")
}

/// The seeds that fail, in order.
fn failures(seeds: std::ops::Range<u64>) -> Vec<u64> {
    let (next, failed) = (AtomicU64::new(seeds.start), Mutex::new(Vec::new()));
    let work = || {
        let mine = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        for seed in mine.take_while(|seed| seeds.contains(seed)) {
            if History::from_seed(seed).check().is_err() {
                failed.lock().unwrap().push(seed);
            }
        }
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| (0..cores).for_each(|_| _ = scope.spawn(work)));
    let mut failed = failed.into_inner().unwrap();
    failed.sort_unstable();
    failed
}
