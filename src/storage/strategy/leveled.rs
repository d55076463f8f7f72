//! Leveled compaction: one run for each level, each smaller than the one below.
//!
//! A large level goes down file by file. A small one is cheaper to empty at once: when it cannot hold
//! what comes from level 0, that merge takes it along to the next, like a carry in an addition.

use std::sync::Arc;

use super::job::{are_disjoint, hull, plain_bytes};
use super::tiers::MAX_RUNS_PER_JOB;
use super::{FileInfo, Job, LAST_LEVEL, Plan, Run, Shape, Strategy, Target};

/// The most files' worth of bytes that a merge from level 0 grows to by taking levels along.
const MOST_FILES_CARRIED: u64 = 64;
/// Levels of up to this many files only double, since a merge can take them along.
const SMALL_LEVEL_FILES: u64 = 24;
/// A byte that a reader waits for counts as this many that the background merges.
const WEIGHT_OF_READS: u64 = 8;
/// Even the smallest merge costs several syncs.
const LEAST_READ_COST: u64 = 4 << 20;

/// Keeps reads cheap and space tight, at the price of rewriting each row several times. The default.
///
/// Levels are sized from the last one up, so about `1 / size_ratio` of a large table is ever stale,
/// and up to a quarter of a small one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Leveled {
    size_ratio: u32,
    level_zero_runs: u32,
    follows_reads: bool,
}

impl Default for Leveled {
    fn default() -> Self {
        Self { size_ratio: 10, level_zero_runs: 4, follows_reads: true }
    }
}

impl Leveled {
    pub(super) const NAME: &str = "leveled";

    /// How many times larger the last level is than the one above, and any other at most: 10 by
    /// default, and at least 2.
    pub fn size_ratio(self, ratio: u32) -> Self {
        Self { size_ratio: ratio.max(2), ..self }
    }

    /// How many flushed runs gather before they are merged down: 4 by default, and at least 1.
    pub fn level_zero_runs(self, runs: u32) -> Self {
        Self { level_zero_runs: runs.max(1), ..self }
    }

    /// Whether [`level_zero_runs`](Self::level_zero_runs) follows the reads, as it does by default.
    /// Twice as many runs then gather while no read suffers from them, and fewer are merged down
    /// once the reads since the last flush have paid for it. Without, this is the leveled
    /// compaction of the textbooks.
    pub fn follows_reads(self, follows_reads: bool) -> Self {
        Self { follows_reads, ..self }
    }
}

/// How many bytes each level may hold.
struct Limits {
    bytes: [u64; LAST_LEVEL as usize + 1],
    /// The highest level that may hold any.
    base: u8,
}

impl Limits {
    /// They follow from the last level's size, and none is less than `least`.
    fn new(shape: &Shape<'_>, ratio: u64, least: u64) -> Self {
        let last = shape.runs.iter().filter(|run| run.level == LAST_LEVEL);
        let last: u64 = last.map(Run::plain_bytes).sum();
        let mut limits = Self { bytes: Default::default(), base: LAST_LEVEL };
        limits.bytes[usize::from(LAST_LEVEL)] = u64::MAX;
        // A small table may be a quarter stale, or every merge from level 0 would rewrite all of it.
        let mut size = (last / ratio).max(least.min(last / 4));
        while size >= least && limits.base > 1 {
            limits.base -= 1;
            limits.bytes[usize::from(limits.base)] = size;
            size = (size / ratio).max((size / 2).min(SMALL_LEVEL_FILES * shape.file_bytes));
        }
        limits
    }

    fn of(&self, level: u8) -> u64 {
        self.bytes[usize::from(level)]
    }
}

/// A table's runs, sorted into levels.
struct Levels<'a> {
    shape: &'a Shape<'a>,
    /// The position of each level's run.
    positions: [Option<usize>; LAST_LEVEL as usize + 1],
    /// Level 0, and whatever another strategy left that fits no level.
    fresh: Vec<&'a Run>,
}

impl<'a> Levels<'a> {
    fn new(shape: &'a Shape<'a>) -> Self {
        let mut levels = Self { shape, positions: Default::default(), fresh: Vec::new() };
        for (position, run) in shape.runs.iter().enumerate() {
            match levels.positions.get_mut(usize::from(run.level)) {
                Some(free @ None) if run.level > 0 => *free = Some(position),
                _ => levels.fresh.push(run),
            }
        }
        levels
    }

    fn run(&self, level: u8) -> Option<&'a Run> {
        self.positions[usize::from(level)].map(|position| &self.shape.runs[position])
    }

    fn bytes(&self, level: u8) -> u64 {
        self.run(level).map_or(0, Run::plain_bytes)
    }

    fn overlap(&self, files: &[Arc<FileInfo>], level: u8) -> &'a [Arc<FileInfo>] {
        self.run(level).zip(hull(files)).map_or(&[], |(run, keys)| run.overlapping(keys))
    }

    /// Takes `files` down to `level`, along with what they overlap there.
    fn push_down(&self, files: &[Arc<FileInfo>], level: u8) -> Job {
        let target =
            self.positions[usize::from(level)].map_or(Target::NewRun { level }, Target::Run);
        if self.overlap(files, level).is_empty()
            && are_disjoint(files)
            && !files.iter().any(|file| self.shape.is_small(file))
        {
            return Job::relocate(files, target);
        }
        let below = self.run(level).map(|run| self.shape.overlap_and_small_neighbours(run, files));
        let below = below.unwrap_or_default();
        // A merge into a new run frees its inputs as it goes.
        let is_whole = self.run(level).is_some_and(|run| run.files().len() == below.len());
        let target = if is_whole { Target::NewRun { level } } else { target };
        Job::merge(files.iter().chain(below), target)
    }

    /// Takes down the file that makes the least work for each of its bytes.
    fn cheapest_job(&self, level: u8, base: u8) -> Option<Job> {
        // A level above the base should be empty, and its files need not visit the next ones.
        let below = (level + 1..base).find(|&below| self.run(below).is_some());
        let below = below.unwrap_or(base.max(level + 1));
        let cost = |file: &[Arc<FileInfo>]| {
            plain_bytes(self.overlap(file, below)) as f64 / plain_bytes(file).max(1) as f64
        };
        let costs = self.run(level)?.files().chunks(1).map(|file| (cost(file), file));
        let (_, file) = costs.min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(self.push_down(file, below))
    }

    /// Takes over from another strategy, whose largest run serves as the last level as it is.
    fn founding_job(&self) -> Option<Job> {
        let largest = self.shape.runs.iter().max_by_key(|run| run.plain_bytes())?;
        (self.run(LAST_LEVEL).is_none() && largest.level > 0)
            .then(|| Job::relocate(largest.files(), Target::NewRun { level: LAST_LEVEL }))
    }

    /// Takes level 0 down to the first level that can hold it. `None` if it is too little to rewrite
    /// the base level for.
    fn fresh_job(&self, limits: &Limits, size_ratio: u64) -> Option<Job> {
        let file_bytes = self.shape.file_bytes;
        let worthwhile_job = |files: &[Arc<FileInfo>], level| {
            let most = plain_bytes(files).saturating_mul(2 * size_ratio).max(file_bytes / 64);
            Some(self.push_down(files, level)).filter(|job| job.plain_bytes() <= most)
        };
        let mut files = self.fresh_files();
        let mut job = worthwhile_job(&files, limits.base)?;
        for level in limits.base..LAST_LEVEL {
            if self.bytes(level) + plain_bytes(&files) <= limits.of(level) {
                break;
            }
            files.clone_from(&job.files);
            match worthwhile_job(&files, level + 1) {
                Some(deeper) if deeper.plain_bytes() <= MOST_FILES_CARRIED * file_bytes => {
                    job = deeper;
                }
                _ => break,
            }
        }
        Some(job)
    }

    /// Those of the oldest fresh runs, as many as one job takes.
    fn fresh_files(&self) -> Vec<Arc<FileInfo>> {
        let oldest = self.fresh.iter().take(MAX_RUNS_PER_JOB);
        oldest.flat_map(|run| run.files()).cloned().collect()
    }

    fn fresh_read_costs(&self) -> impl Iterator<Item = u64> {
        let tolls = self.shape.runs.iter().zip(self.shape.tolls);
        tolls.filter(|(run, _)| run.level == 0).map(|(_, &toll)| toll)
    }

    /// Takes level 0 down, if the reads since its youngest run have paid for that.
    fn paid_job(&self, base: u8) -> Option<Job> {
        let spared = self.fresh.len().min(self.shape.runs.len().checked_sub(1)?) as u64;
        let paid = self.fresh_read_costs().min()?.saturating_mul(spared);
        let paid = paid.checked_sub(LEAST_READ_COST)?.saturating_mul(WEIGHT_OF_READS);
        Some(self.push_down(&self.fresh_files(), base)).filter(|job| job.plain_bytes() <= paid)
    }

    /// Lets the runs of like size on level 0 grow together.
    fn gathering_job(&self) -> Option<Job> {
        let mut runs = self.fresh.clone();
        runs.sort_by_key(|run| run.plain_bytes());
        let first =
            runs.windows(2).position(|pair| pair[1].plain_bytes() <= 2 * pair[0].plain_bytes())?;
        let mut gathered = runs[first].plain_bytes();
        let alike = runs[first..].iter().take(MAX_RUNS_PER_JOB).take_while(|run| {
            let joins = run.plain_bytes() <= 2 * gathered;
            gathered += run.plain_bytes();
            joins
        });
        Some(Job::merge(alike.flat_map(|run| run.files()), Target::NewRun { level: 0 }))
    }
}

impl Strategy for Leveled {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn parameters(&self) -> Vec<u64> {
        vec![self.size_ratio.into(), self.level_zero_runs.into(), self.follows_reads.into()]
    }

    fn plan(&self, shape: &Shape<'_>) -> Plan {
        let (levels, ratio) = (Levels::new(shape), u64::from(self.size_ratio));
        if let Some(job) = levels.founding_job() {
            return Plan::new(Some(job), 0);
        }
        let least = shape.file_bytes * u64::from(self.level_zero_runs);
        let limits = Limits::new(shape, ratio, least);
        let (mut debt, mut urgent) = (0, Vec::new());
        for level in 1..LAST_LEVEL {
            let (bytes, allowed) = (levels.bytes(level), limits.of(level));
            if bytes > allowed {
                debt += bytes - allowed;
                urgent.push((bytes as f64 / allowed.max(least) as f64, level));
            }
        }
        let is_unread = self.follows_reads && levels.fresh_read_costs().all(|toll| toll == 0);
        let gathered = self.level_zero_runs as usize * if is_unread { 2 } else { 1 };
        if levels.fresh.len() >= gathered {
            let mut sizes: Vec<_> = levels.fresh.iter().map(|run| run.plain_bytes()).collect();
            sizes.sort_unstable();
            debt += sizes.iter().rev().skip(gathered - 1).sum::<u64>();
            urgent.push((sizes.len() as f64 / gathered as f64, 0));
        }

        urgent.sort_by(|a, b| b.0.total_cmp(&a.0));
        let job = urgent.iter().find_map(|&(_, level)| match level {
            0 => levels.fresh_job(&limits, ratio).or_else(|| levels.gathering_job()),
            _ => levels.cheapest_job(level, limits.base),
        });
        let debt = if job.is_some() { debt } else { 0 };
        let paid = || self.follows_reads.then(|| levels.paid_job(limits.base)).flatten();
        Plan::new(job.or_else(paid), debt)
    }
}
