//! Switches on each planted bug in turn, and runs the seeds of `widerow fuzz` against it. `run` builds it.

use std::process::ExitCode;

#[cfg(not(planted))]
fn main() -> ExitCode {
    eprintln!("error: this build has no planted bugs: use fuzz/planted/run");
    ExitCode::FAILURE
}

#[cfg(planted)]
fn main() -> ExitCode {
    hunt::run().map_or_else(
        |message| {
            eprintln!("error: {message}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

#[cfg(planted)]
mod hunt {
    use std::collections::{BTreeMap, BTreeSet};
    use std::sync::atomic::AtomicU64;
    use std::sync::atomic::Ordering::Relaxed;
    use std::{env, panic, thread};

    use parking_lot::Mutex;
    use widerow::planted::{BUGS, plant};
    use widerow::sim::{Failure, History};

    const SEEDS: u64 = 500;
    const LEAST_CATCHES: usize = 5;

    pub fn run() -> Result<(), String> {
        let mut names: BTreeSet<_> = env::args().skip(1).collect();
        let enough = if names.remove("--count") { usize::MAX } else { LEAST_CATCHES };
        let is_chosen =
            |(bug, _): &&(_, _)| names.is_empty() || names.contains(&format!("{bug:?}"));
        let bugs: Vec<_> = BUGS.iter().filter(is_chosen).collect();
        if bugs.len() < names.len() {
            return Err("no such bug: src/planted.rs has their names".to_owned());
        }
        // A catch counts only if the same seed passes without the bug.
        if let Some((seed, failure)) = failures(1).pop_first() {
            return Err(format!(
                "seed {seed} fails with no bug switched on:\n{}",
                failure.shrink()
            ));
        }
        // A panic in the engine is a catch like any other.
        panic::set_hook(Box::new(|_| {}));

        println!("first seed  catches  bug");
        let mut missed = Vec::new();
        for &&(bug, title) in &bugs {
            plant(Some(bug));
            let mut caught = failures(enough);
            let first = caught.keys().next().map_or("none".to_owned(), u64::to_string);
            println!("{first:>10}  {:>7}  {bug:?}: {title}", caught.len().min(enough));
            missed.extend((caught.len() < LEAST_CATCHES).then_some(bug));
            if let (1, Some((_, failure))) = (bugs.len(), caught.pop_first()) {
                println!("\n{}\n", failure.shrink());
            }
        }
        if !missed.is_empty() {
            return Err(format!("fewer than {LEAST_CATCHES} of {SEEDS} seeds catch {missed:?}"));
        }
        println!(
            "Each of {} bugs is caught by at least {LEAST_CATCHES} of the first {SEEDS} seeds.",
            bugs.len()
        );
        Ok(())
    }

    /// The seeds that fail, until there are `enough`.
    fn failures(enough: usize) -> BTreeMap<u64, Failure> {
        let next = AtomicU64::new(0);
        let failed = Mutex::new(BTreeMap::new());
        let work = || {
            let seeds = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
            for seed in seeds.take_while(|&seed| seed < SEEDS && failed.lock().len() < enough) {
                if let Err(failure) = History::from_seed(seed).check() {
                    failed.lock().insert(seed, failure);
                }
            }
        };
        let cores = thread::available_parallelism().map_or(1, usize::from);
        thread::scope(|scope| (0..cores).for_each(|_| _ = scope.spawn(work)));
        failed.into_inner()
    }
}
