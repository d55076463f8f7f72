//! Runs each contender in turn, and checks them against each other.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::advice::Scale;
use super::failure::require;
use super::store::{SimulatedClock, Site, Trouble};
use super::trial::{Record, Trial};
use super::words::{counted, grouped};
use super::{Comparison, Contender, Failure, Outcome, Outline, Script, advice, outcome};
use crate::btree::{BTreeOptions, PageSize};

const MIB: usize = 1 << 20;
const MAX_BUDGET: usize = 64 << 30;
const MAX_OPERATIONS: u64 = 2_000_000_000;
const LONGEST_TIME: Duration = Duration::from_hours(100 * 365 * 24);
/// The disk that a run may need for each live byte, with its stale data and a merge under way.
const DISK_PER_LIVE_BYTE: u64 = 4;
const OPERATIONS_PER_REPORT: u64 = 256;

/// The conditions of an experiment, which are the same for all engines.
#[derive(Debug, Clone)]
#[must_use = "a lab does nothing until `run`"]
pub struct Lab {
    pub(super) memory_budget: usize,
    pub(super) pace: Pace,
    pub(super) memory_maps: bool,
    directory: PathBuf,
}

/// How the engines do their background work.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Pace {
    /// On the caller's thread, at the end of the operation that makes it due, and without syncs.
    /// Every count of bytes repeats exactly. Timings show one core and the page cache.
    #[default]
    Repeatable,
    /// As in production, with threads and syncs. Timings include the disk, and counts vary.
    Live,
}

/// How far an experiment has come.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The engine at work.
    pub engine: &'a str,
    /// Where its files are.
    pub directory: &'a Path,
    /// The operations that it has done. The first report, with 0, comes before it is opened.
    pub done: u64,
    /// Its results, in the last report, while its files are still there. Only the comparison with
    /// the others is missing.
    pub outcome: Option<&'a Outcome>,
}

impl Default for Lab {
    fn default() -> Self {
        let directory = std::env::temp_dir();
        Self { memory_budget: 2 * MIB, pace: Pace::default(), memory_maps: true, directory }
    }
}

impl Lab {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Each engine's memory, from 1 MiB to 64 GiB. The default, 2 MiB, makes tens of megabytes
    /// behave as gigabytes do with the usual budget.
    pub fn memory_budget(self, bytes: usize) -> Self {
        Self { memory_budget: bytes, ..self }
    }

    /// How the engines do their background work.
    pub fn pace(self, pace: Pace) -> Self {
        Self { pace, ..self }
    }

    /// As [`Options::memory_maps`](crate::Options::memory_maps). Without, every byte is written by a
    /// system call, where other tools can count it.
    pub fn memory_maps(self, memory_maps: bool) -> Self {
        Self { memory_maps, ..self }
    }

    /// Where each engine gets a directory while it runs: the system's temporary one by default.
    pub fn directory(self, directory: impl Into<PathBuf>) -> Self {
        Self { directory: directory.into(), ..self }
    }

    /// Plays the script to each contender, waits until it has settled, and checks its answers.
    ///
    /// # Errors
    ///
    /// [`Failure::Refused`] at once, if a setting is past its limit or the disk is too small. Later,
    /// another [`Failure`] if an engine fails, answers differently or never settles.
    pub fn run(&self, script: &dyn Script, among: &[Contender]) -> Result<Comparison, Failure> {
        self.run_with_progress(script, among, |_| ControlFlow::Continue(()))
    }

    /// As [`run`](Self::run), and calls `progress` every few hundred operations. If that breaks,
    /// the experiment ends with [`Failure::Interrupted`].
    pub fn run_with_progress(
        &self,
        script: &dyn Script,
        among: &[Contender],
        mut progress: impl FnMut(Progress<'_>) -> ControlFlow<()>,
    ) -> Result<Comparison, Failure> {
        let outline = script.outline()?;
        self.check(&outline, among)?;
        let (mut engines, mut records) = (Vec::new(), Vec::new());
        // The first engine that keeps its data, against which all are held.
        let reference = among.iter().position(|contender| !contender.may_discard);
        for (position, contender) in among.iter().enumerate() {
            let (outcome, record) = self.try_out(script, &outline, contender, &mut progress)?;
            engines.push(Outcome { may_discard: contender.may_discard, ..outcome });
            records.push(record);
            if let Some(first) = reference.filter(|_| !contender.may_discard)
                && records[first] != records[position]
            {
                return Err(Failure::Disagreement {
                    engines: [first, position].map(|at| among[at].name.clone()),
                    operations: records[first].first_difference(&records[position]),
                });
            }
        }
        for (outcome, record) in engines.iter_mut().zip(&records) {
            outcome.discarded_data = reference.is_some_and(|first| records[first] != *record);
        }
        outcome::average_space(&mut engines);
        advice::mark_frontier(&mut engines);
        let scale = Scale::of(outline.live_bytes, self.memory_budget);
        Ok(Comparison {
            advice: advice::advise(&engines, scale),
            caveats: advice::caveats(&engines, scale),
            workload: outline,
            memory_budget: self.memory_budget,
            pace: self.pace,
            engines,
        })
    }

    /// The checks that a run shares with a prediction.
    pub(super) fn check_terms(
        &self,
        outline: &Outline,
        among: &[Contender],
    ) -> Result<(), Failure> {
        let budget = self.memory_budget;
        require!(
            (MIB..=MAX_BUDGET).contains(&budget),
            "the memory budget may be from 1 MiB to 64 GiB, not {}",
            counted(budget as u64, "byte")
        );
        let times = [Some(outline.duration()), outline.ttl];
        require!(
            times.into_iter().flatten().all(|time| time <= LONGEST_TIME),
            "the simulated time and the TTL may each be 100 years at most"
        );
        require!(
            outline.ttl != Some(Duration::ZERO),
            "the TTL is zero: for rows that never expire, give none"
        );
        require!(!among.is_empty(), "there is no engine to run");
        let mut names = BTreeSet::new();
        for Contender { name, .. } in among {
            require!(names.insert(name), "two engines are named {name}");
        }
        Ok(())
    }

    fn check(&self, outline: &Outline, among: &[Contender]) -> Result<(), Failure> {
        self.check_terms(outline, among)?;
        let operations = outline.operations();
        require!(
            (1..=MAX_OPERATIONS).contains(&operations),
            "a run may have from 1 to {} operations, not {}",
            grouped(MAX_OPERATIONS),
            grouped(operations)
        );
        let (key, limit) =
            (outline.longest_key_bytes, PageSize(BTreeOptions::new().page_bytes).max_key());
        require!(
            key <= limit as u64 || among.iter().all(|contender| contender.lsm.is_some()),
            "a key has {key} bytes, and the B-tree's may have {limit}: leave btree out of the engines"
        );
        let free = crate::vfs::free_bytes(&self.directory).map_err(|e| self.unusable(e))?;
        let needed = outline.live_bytes.saturating_mul(DISK_PER_LIVE_BYTE);
        require!(
            needed <= free,
            "the run may need {} MiB in {}, which has {} MiB free: use less data or another place",
            needed >> 20,
            self.directory.display(),
            free >> 20
        );
        Ok(())
    }

    fn unusable(&self, cause: std::io::Error) -> Failure {
        Failure::Refused(format!("cannot work in {}: {cause}", self.directory.display()))
    }

    fn try_out(
        &self,
        script: &dyn Script,
        outline: &Outline,
        contender: &Contender,
        progress: &mut dyn FnMut(Progress<'_>) -> ControlFlow<()>,
    ) -> Result<(Outcome, Record), Failure> {
        let directory = tempfile::Builder::new().prefix("widerow-lab-").tempdir_in(&self.directory);
        let directory = directory.map_err(|cause| self.unusable(cause))?;
        let (engine, path) = (contender.name(), directory.path());
        let blame = |trouble| match trouble {
            Trouble::Engine(error) => Failure::Engine { engine: engine.to_owned(), error },
            Trouble::Unsettled(reason) => Failure::Unsettled { engine: engine.to_owned(), reason },
        };
        let mut report = |done, outcome: Option<&Outcome>| {
            let flow = progress(Progress { engine, directory: path, done, outcome });
            flow.continue_value().ok_or(Failure::Interrupted)
        };

        report(0, None)?;
        let site = Site { lab: self, outline, path, clock: Arc::new(SimulatedClock::new()) };
        let mut store = site.open(contender).map_err(|error| blame(error.into()))?;
        let mut trial = Trial::new(&site, &mut *store).map_err(|error| blame(error.into()))?;
        script.play(&mut |operation| {
            trial.perform(operation).map_err(blame)?;
            match trial.done % OPERATIONS_PER_REPORT {
                0 => report(trial.done, None),
                _ => Ok(()),
            }
        })?;
        trial.check_length()?;
        let (mut outcome, record) = trial.finish(engine).map_err(blame)?;
        let alone = std::slice::from_ref(contender);
        let forecast = script.workload().and_then(|workload| self.predict(workload, alone).ok());
        outcome.predicted = forecast.and_then(|mut forecast| forecast.engines.pop());
        report(outline.operations(), Some(&outcome))?;
        Ok((outcome, record))
    }
}
