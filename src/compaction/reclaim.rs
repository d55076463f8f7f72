//! Gives back the space in value files that no ticket claims any more.
//!
//! A value file is never rewritten. A job *vacates* it: it copies the rows that it has tickets for to a
//! new one. The file goes when its last ticket has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{FileInfo, Job, Run, Target};
use crate::vfs::FileNumber;

/// A value file is vacated once no more than this share of it is claimed. So reclaiming copies at most
/// a byte for each that it frees, and value files take at most twice what they must.
const SPARSE: f64 = 0.5;
/// A manual compaction vacates it as soon as any of it is unclaimed.
const NOT_FULL: f64 = 1.0 - f64::EPSILON;
/// A job of its own must also rewrite the tickets. It may write this many bytes for each that it frees.
const MOST_WRITTEN_PER_FREED: f64 = 3.0;
/// Value files are gathered until they are this part of a full one.
const SMALL_PART: u64 = 16;
/// The files' worth of rows that one job moves, which bounds its time and its need of disk.
const MOST_FILES_COPIED: u64 = 4;

/// The plain bytes of one value file.
#[derive(Clone, Copy)]
struct Occupancy {
    stored: u64,
    claimed: u64,
}

impl Occupancy {
    fn share(self) -> f64 {
        self.claimed as f64 / self.stored.max(1) as f64
    }
}

/// A value file, and what the files of a job claim of it.
struct Candidate {
    number: FileNumber,
    claim: u64,
    occupancy: Occupancy,
}

/// Which value files a job vacates.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    /// Those of which at most this share is claimed.
    share: f64,
    /// And those below this size, so that they grow together.
    least_bytes: u64,
    /// It takes no more of them once it has this much to copy.
    pub most_copied: u64,
}

impl Terms {
    /// A table that no longer keeps rows apart takes them all back.
    pub fn new(keeps_apart: bool, file_bytes: u64) -> Self {
        let share = if keeps_apart { SPARSE } else { f64::INFINITY };
        Self {
            share,
            least_bytes: file_bytes / SMALL_PART,
            most_copied: MOST_FILES_COPIED * file_bytes,
        }
    }
}

/// How much of each of a table's value files is claimed.
pub(crate) struct Claims(BTreeMap<FileNumber, Occupancy>);

impl Claims {
    pub fn of(runs: &[Run], value_files: &[Arc<FileInfo>]) -> Self {
        let empty = |file: &Arc<FileInfo>| {
            (file.number, Occupancy { stored: file.plain_bytes, claimed: 0 })
        };
        let mut files: BTreeMap<_, _> = value_files.iter().map(empty).collect();
        for (&number, bytes) in runs.iter().flat_map(Run::files).flat_map(|file| &file.claims) {
            files.entry(number).and_modify(|file| file.claimed += bytes);
        }
        Self(files)
    }

    pub fn up_to(mut self, last: FileNumber) -> Self {
        self.0.retain(|&number, _| number <= last);
        self
    }

    pub fn unclaimed_bytes(&self) -> u64 {
        // Between two stretches of a merge, some tickets are stored twice.
        self.0.values().map(|file| file.stored.saturating_sub(file.claimed)).sum()
    }

    /// The value files that a rewrite of `files` should vacate.
    pub fn to_vacate(&self, files: &[Arc<FileInfo>], terms: Terms) -> BTreeSet<FileNumber> {
        self.choose(files, terms).into_iter().map(|file| file.number).collect()
    }

    /// Rewrites the file that frees the most for its cost, if that is worth it.
    pub fn job(&self, runs: &[Run], terms: Terms) -> Option<Job> {
        let (gain, job) = self.best_job(runs, terms)?;
        (gain * MOST_WRITTEN_PER_FREED >= 1.0).then_some(job)
    }

    /// Has a job for as long as anything is unclaimed.
    pub fn thorough_job(&self, runs: &[Run], terms: Terms) -> Option<Job> {
        Some(self.best_job(runs, Terms { share: terms.share.max(NOT_FULL), ..terms })?.1)
    }

    /// With the bytes that it frees for each that it writes.
    fn best_job(&self, runs: &[Run], terms: Terms) -> Option<(f64, Job)> {
        let terms = Terms { least_bytes: 0, ..terms };
        let files = runs.iter().enumerate();
        let files =
            files.flat_map(|(position, run)| run.files.chunks(1).map(move |f| (position, f)));
        let gains = files.filter_map(|(position, file)| {
            let chosen = self.choose(file, terms);
            let (mut freed, mut written) = (0.0, file[0].bytes as f64);
            for &Candidate { claim, occupancy, .. } in &chosen {
                // Each claimant has its part in what is freed when the last has left.
                freed += claim as f64 / occupancy.share() - claim as f64;
                written += claim as f64;
            }
            (!chosen.is_empty()).then_some((freed / written, position, file))
        });
        let (gain, position, file) = gains.max_by(|a, b| a.0.total_cmp(&b.0))?;
        let vacated = self.to_vacate(file, terms);
        Some((gain, Job { vacated, ..Job::merge(file, Target::Run(position)) }))
    }

    /// The sparsest first.
    fn choose(&self, files: &[Arc<FileInfo>], terms: Terms) -> Vec<Candidate> {
        let mut claims = BTreeMap::<_, u64>::new();
        for (&number, bytes) in files.iter().flat_map(|file| &file.claims) {
            *claims.entry(number).or_default() += bytes;
        }
        let candidates = claims.into_iter().filter_map(|(number, claim)| {
            let occupancy = *self.0.get(&number)?;
            let is_due = occupancy.share() <= terms.share || occupancy.stored < terms.least_bytes;
            is_due.then_some(Candidate { number, claim, occupancy })
        });
        let mut candidates: Vec<_> = candidates.collect();
        candidates.sort_by(|a, b| a.occupancy.share().total_cmp(&b.occupancy.share()));
        let (mut chosen, mut copied) = (Vec::new(), 0);
        for candidate in candidates {
            if copied >= terms.most_copied {
                break;
            }
            copied += candidate.claim;
            chosen.push(candidate);
        }
        chosen
    }
}
