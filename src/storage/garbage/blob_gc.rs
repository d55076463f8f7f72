//! Gives back the space of the rows in blob files to which no reference leads any more.
//!
//! A blob file is never rewritten. A job *relocates* it: it copies the rows that its inputs refer to into a
//! new one. The file goes with the last reference to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::storage::manifest::Run;
use crate::storage::sstable::FileInfo;
use crate::storage::strategy::{Job, Target};
use crate::vfs::FileNumber;

/// A blob file is relocated once no more than this share of it is live. So reclaiming copies at most
/// a byte for each that it frees, and blob files take at most twice what they must.
const SPARSE: f64 = 0.5;
/// A manual compaction relocates it as soon as any of it is dead.
const NOT_FULL: f64 = 1.0 - f64::EPSILON;
/// A job of its own must also rewrite the blob references. It may write this many bytes for each that it frees.
const MOST_WRITTEN_PER_FREED: f64 = 3.0;
/// Blob files are gathered until they are this part of a full one.
const SMALL_PART: u64 = 16;
/// The files' worth of rows that one job moves, which bounds its time and its need of disk.
const MOST_FILES_COPIED: u64 = 4;

/// The plain bytes of one blob file.
#[derive(Clone, Copy)]
struct Occupancy {
    stored: u64,
    live: u64,
}

impl Occupancy {
    fn share(self) -> f64 {
        self.live as f64 / self.stored.max(1) as f64
    }
}

/// A blob file, and the bytes in it that the files of a job refer to.
struct Candidate {
    number: FileNumber,
    referenced: u64,
    occupancy: Occupancy,
}

/// Which blob files a job relocates.
#[derive(Clone, Copy)]
pub(crate) struct BlobGcPolicy {
    /// Those of which at most this share is live.
    share: f64,
    /// And those below this size, so that they grow together.
    least_bytes: u64,
    /// It takes no more of them once it has this much to copy.
    pub most_copied: u64,
}

impl BlobGcPolicy {
    /// A table that no longer keeps rows apart takes them all back.
    pub fn new(keeps_apart: bool, file_bytes: u64) -> Self {
        let share = if keeps_apart { SPARSE } else { f64::INFINITY };
        let least_bytes = file_bytes / SMALL_PART;
        Self { share, least_bytes, most_copied: MOST_FILES_COPIED * file_bytes }
    }
}

/// How much of each of a table's blob files is live.
pub(crate) struct BlobUsage(BTreeMap<FileNumber, Occupancy>);

impl BlobUsage {
    pub fn of(runs: &[Run], blob_files: &[Arc<FileInfo>]) -> Self {
        let mut files = BTreeMap::new();
        for file in blob_files {
            files.insert(file.number, Occupancy { stored: file.plain_bytes, live: 0 });
        }
        for (&number, bytes) in runs.iter().flat_map(Run::files).flat_map(|file| &file.blob_refs) {
            files.entry(number).and_modify(|file| file.live += bytes);
        }
        Self(files)
    }

    pub fn up_to(mut self, last: FileNumber) -> Self {
        self.0.retain(|&number, _| number <= last);
        self
    }

    pub fn dead_bytes(&self) -> u64 {
        // Between two subcompactions, some blob references are stored twice.
        self.0.values().map(|file| file.stored.saturating_sub(file.live)).sum()
    }

    /// The blob files that a rewrite of `files` should relocate.
    pub fn relocated(&self, files: &[Arc<FileInfo>], policy: BlobGcPolicy) -> BTreeSet<FileNumber> {
        self.choose(files, policy).into_iter().map(|file| file.number).collect()
    }

    /// Rewrites the file that frees the most for its cost, if that is worth it.
    pub fn job(&self, runs: &[Run], policy: BlobGcPolicy) -> Option<Job> {
        let (gain, job) = self.best_job(runs, policy)?;
        (gain * MOST_WRITTEN_PER_FREED >= 1.0).then_some(job)
    }

    /// Has a job for as long as anything is dead.
    pub fn thorough_job(&self, runs: &[Run], policy: BlobGcPolicy) -> Option<Job> {
        Some(self.best_job(runs, BlobGcPolicy { share: policy.share.max(NOT_FULL), ..policy })?.1)
    }

    /// With the bytes that it frees for each that it writes.
    fn best_job(&self, runs: &[Run], policy: BlobGcPolicy) -> Option<(f64, Job)> {
        let policy = BlobGcPolicy { least_bytes: 0, ..policy };
        let files = runs.iter().enumerate();
        let files =
            files.flat_map(|(position, run)| run.files.chunks(1).map(move |f| (position, f)));
        let gains = files.filter_map(|(position, file)| {
            let chosen = self.choose(file, policy);
            let mut freed = 0.0;
            let mut written = file[0].bytes as f64;
            for &Candidate { referenced, occupancy, .. } in &chosen {
                // Each referring file has its part in what is freed when the last has left.
                freed += referenced as f64 / occupancy.share() - referenced as f64;
                written += referenced as f64;
            }
            (!chosen.is_empty()).then_some((freed / written, position, file))
        });
        let (gain, position, file) = gains.max_by(|a, b| a.0.total_cmp(&b.0))?;
        let relocated = self.relocated(file, policy);
        Some((gain, Job { relocated, ..Job::merge(file, Target::Run(position)) }))
    }

    /// The sparsest first.
    fn choose(&self, files: &[Arc<FileInfo>], policy: BlobGcPolicy) -> Vec<Candidate> {
        let mut blob_refs = BTreeMap::<_, u64>::new();
        for (&number, bytes) in files.iter().flat_map(|file| &file.blob_refs) {
            *blob_refs.entry(number).or_default() += bytes;
        }
        let candidates = blob_refs.into_iter().filter_map(|(number, referenced)| {
            let occupancy = *self.0.get(&number)?;
            let is_due = occupancy.share() <= policy.share || occupancy.stored < policy.least_bytes;
            is_due.then_some(Candidate { number, referenced, occupancy })
        });
        let mut candidates: Vec<_> = candidates.collect();
        candidates.sort_by(|a, b| a.occupancy.share().total_cmp(&b.occupancy.share()));
        let mut copied = 0;
        candidates.retain(|candidate| {
            copied += candidate.referenced;
            copied - candidate.referenced < policy.most_copied
        });
        candidates
    }
}
