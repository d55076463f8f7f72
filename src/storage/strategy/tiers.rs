//! What the strategies that merge whole runs share: finding runs of like size, and merging them
//! with the least work.

use std::sync::Arc;

use super::job::{are_disjoint, hull};
use super::{FileInfo, Job, LAST_LEVEL, Plan, Run, Shape, Target};

/// A merge reads from all its runs at once.
pub(super) const MAX_RUNS_PER_JOB: usize = 32;

/// A run, with its place in the shape and its plain bytes.
#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub position: usize,
    pub bytes: u64,
    pub run: &'a Run,
}

pub(super) fn total(runs: &[Member<'_>]) -> u64 {
    runs.iter().map(|member| member.bytes).sum()
}

impl<'a> Shape<'a> {
    /// The runs, the smallest first.
    pub(super) fn by_size(&self) -> Vec<Member<'a>> {
        let member =
            |(position, run): (_, &'a Run)| Member { position, bytes: run.plain_bytes(), run };
        let mut runs: Vec<_> = self.runs.iter().enumerate().map(member).collect();
        runs.sort_by_key(|member| member.bytes);
        runs
    }

    /// Below this size a job costs more in syncs than in bytes, so such runs are all alike.
    pub(super) fn crumb_bytes(&self) -> u64 {
        (self.file_bytes / 1024).max(1)
    }

    pub(super) fn is_small(&self, file: &FileInfo) -> bool {
        file.plain_bytes < self.file_bytes / 4
    }

    /// Merges the lowest tier of `wanted` runs among `runs`, which come by size. A tier reaches up to
    /// twice its smallest run.
    pub(super) fn tiering(&self, runs: &[Member<'_>], wanted: u32) -> Plan {
        let (wanted, mut rest, mut tiers) = (wanted as usize, runs, Vec::new());
        while let Some(smallest) = rest.first() {
            let limit = (2 * smallest.bytes).max(self.crumb_bytes());
            let alike = rest.partition_point(|member| member.bytes <= limit);
            if alike >= wanted {
                tiers.push(&rest[..alike]);
            }
            rest = &rest[if alike >= wanted { alike } else { 1 }..];
        }
        let debt = tiers.iter().map(|tier| total(&tier[wanted..])).sum();
        let job = tiers.first().map(|tier| &tier[..tier.len().min(MAX_RUNS_PER_JOB.max(wanted))]);
        Plan::new(job.and_then(|tier| self.merge_deeper(tier)), debt)
    }

    /// Makes one run of `runs`, which come by size. If that is much larger than any of them, it lies
    /// a level below them.
    pub(super) fn merge_deeper(&self, runs: &[Member<'_>]) -> Option<Job> {
        let level = runs.iter().map(|member| member.run.level).max()?;
        let grows = 2 * total(runs) >= 3 * runs.last()?.bytes;
        self.merge(runs, if grows { level.saturating_add(1).min(LAST_LEVEL) } else { level })
    }

    /// Makes one run of `runs`, which come by size. Files that overlap no others are left unread, so
    /// keys that arrive in order are written once.
    pub(super) fn merge(&self, runs: &[Member<'_>], level: u8) -> Option<Job> {
        let files_of = |runs: &[Member<'_>]| -> Vec<_> {
            runs.iter().flat_map(|member| member.run.files()).cloned().collect()
        };
        let (largest, others) = runs.split_last()?;
        let (all, others) = (files_of(runs), files_of(others));
        // Each run may end in a small file, but those must not become the rule.
        let fills_files = total(runs) / all.len() as u64 >= self.file_bytes / 4;
        if fills_files && are_disjoint(&all) {
            return Some(Job::relocate(&all, Target::NewRun { level }));
        }
        let touched = self.overlap_and_small_neighbours(largest.run, &others);
        Some(match 2 * touched.len() <= largest.run.files.len() && !others.is_empty() {
            true => Job::merge(others.iter().chain(touched), Target::Run(largest.position)),
            false => Job::merge(&all, Target::NewRun { level }),
        })
    }

    /// The files of `run` that a merge of `files` into it takes. Without the small neighbours, a
    /// trickle of ascending keys would leave countless files.
    pub(super) fn overlap_and_small_neighbours<'r>(
        &self,
        run: &'r Run,
        files: &[Arc<FileInfo>],
    ) -> &'r [Arc<FileInfo>] {
        let (Some(keys), below) = (hull(files), run.files()) else { return &[] };
        let mut start = below.partition_point(|file| file.keys().end <= keys.start);
        let mut end = start + run.overlapping(keys).len();
        start -= usize::from(below[..start].last().is_some_and(|file| self.is_small(file)));
        end += usize::from(below.get(end).is_some_and(|file| self.is_small(file)));
        &below[start..end]
    }
}
