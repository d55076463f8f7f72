//! One step of compaction: what a strategy may ask for, and what it does to the runs.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::{FileInfo, Run};
use crate::error::{Error, Result};
use crate::storage::rewrite::Purge;
use crate::vfs::FileNumber;

/// Files to merge or move, and where to.
///
/// It must name at least one file and none twice, all from the [`Shape`](super::Shape) that it
/// answers. They may come from any runs, and need not be whole runs or neighbours in time.
#[derive(Debug, Clone)]
pub struct Job {
    pub(crate) files: Vec<Arc<FileInfo>>,
    pub(crate) target: Target,
    pub(crate) action: Action,
    /// The blob files that it is meant to relocate. The engine may add others.
    pub(crate) relocated: BTreeSet<FileNumber>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Merge,
    Move,
    /// Rewrites one file in its place, without what the other files have deleted.
    TombstoneCompaction,
    /// Drops files in which everything is dead, unread.
    DropDead,
    /// Drops the files with all that lives in them. No public function makes such a job.
    Discard,
}

/// Where a job's files end up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// In a run of their own. See [`Target::new_run`].
    #[non_exhaustive]
    NewRun {
        /// The new run's level.
        level: u8,
    },
    /// In a run that the table has. See [`Target::run`].
    #[non_exhaustive]
    Run(usize),
}

impl Target {
    /// A run of their own, with this [level](Run::level). A large merge into a new run frees its
    /// inputs as it goes.
    pub fn new_run(level: u8) -> Self {
        Self::NewRun { level }
    }

    /// The run at this position in [`Shape::runs`](super::Shape::runs). Each of its files that
    /// overlaps the job's keys, from the lowest to the highest, must be part of the job.
    pub fn run(position: usize) -> Self {
        Self::Run(position)
    }
}

impl Job {
    /// Merges any files into sorted ones, and drops what is overwritten, deleted or expired.
    pub fn merge<'a>(files: impl IntoIterator<Item = &'a Arc<FileInfo>>, target: Target) -> Self {
        let files = files.into_iter().cloned().collect();
        Self { files, target, action: Action::Merge, relocated: BTreeSet::new() }
    }

    /// Moves files, which must not overlap each other. They are rewritten only if they are still
    /// to be compressed.
    pub fn relocate<'a>(
        files: impl IntoIterator<Item = &'a Arc<FileInfo>>,
        target: Target,
    ) -> Self {
        Self { action: Action::Move, ..Self::merge(files, target) }
    }

    pub(super) fn discard<'a>(files: impl IntoIterator<Item = &'a Arc<FileInfo>>) -> Self {
        Self { action: Action::Discard, ..Self::merge(files, Target::NewRun { level: 0 }) }
    }

    pub(crate) fn drop_dead<'a>(files: impl IntoIterator<Item = &'a Arc<FileInfo>>) -> Self {
        Self { action: Action::DropDead, ..Self::discard(files) }
    }

    /// Rewrites the first file that `is_due` picks, in its place.
    pub(crate) fn rewrite_first(runs: &[Run], is_due: impl Fn(&FileInfo) -> bool) -> Option<Self> {
        runs.iter().enumerate().find_map(|(position, run)| {
            Some(Self::merge([run.files.iter().find(|file| is_due(file))?], Target::Run(position)))
        })
    }

    pub(crate) fn compact_tombstones(file: &Arc<FileInfo>, run: usize) -> Self {
        Self { action: Action::TombstoneCompaction, ..Self::merge([file], Target::Run(run)) }
    }

    /// Removes and returns the files that the table can do without, once the rows of the job `whole`
    /// have been merged up to `key`.
    pub(crate) fn take_passed(
        &mut self,
        key: &[u8],
        whole: &Self,
        purge: &Purge,
    ) -> Vec<Arc<FileInfo>> {
        let overlap = |a: &FileInfo, b: &FileInfo| a.start < b.end && b.start < a.end;
        // Where the merge has purged, only the inputs themselves still hide the older inputs' rows.
        let purged: Vec<_> =
            whole.files.iter().filter(|file| file.first_death <= purge.died_by).collect();
        let mut passed: Vec<_> = self.files.extract_if(.., |file| *file.end <= *key).collect();
        let mut checked = 0;
        while let Some(kept) = self.files.get(checked).cloned() {
            self.files.extend(passed.extract_if(.., |file| {
                overlap(file, &kept)
                    && may_hide(file, &kept)
                    && purged.iter().any(|other| overlap(file, other))
            }));
            checked += 1;
        }
        passed
    }

    /// The keys at which the files of the next level down end. An output that ends there too will
    /// share no file of that level with its neighbour, so less is rewritten when it goes down.
    pub(crate) fn boundaries<'a>(&self, runs: &'a [Run]) -> Vec<&'a [u8]> {
        let level = match self.target {
            Target::NewRun { level } => level,
            Target::Run(position) => runs[position].level,
        };
        let below = runs.iter().filter(|run| run.level > level).min_by_key(|run| run.level);
        let files = below.zip(hull(&self.files)).map(|(run, keys)| run.overlapping(keys));
        files.unwrap_or_default().iter().map(|file| &file.end[..]).collect()
    }

    pub(crate) fn numbers(&self) -> BTreeSet<FileNumber> {
        self.files.iter().map(|file| file.number).collect()
    }

    pub(crate) fn plain_bytes(&self) -> u64 {
        plain_bytes(&self.files)
    }

    /// The most plain bytes that it reads, without those of blob files.
    pub(crate) fn bytes_to_read(&self) -> u64 {
        if matches!(self.action, Action::Discard | Action::DropDead) {
            0
        } else {
            self.plain_bytes()
        }
    }

    /// Refuses a job that would break a run's order, or bring a row back.
    pub(crate) fn check(&self, runs: &[Run]) -> Result<()> {
        let refusal = |fault| Error::invalid(format_args!("its job {fault}"));
        let keys = hull(&self.files).ok_or_else(|| refusal("has no files"))?;
        let known: BTreeSet<_> = runs.iter().flat_map(Run::files).map(Arc::as_ptr).collect();
        let numbers = self.numbers();
        let is_known = |file| known.contains(&Arc::as_ptr(file));
        if numbers.len() != self.files.len() || !self.files.iter().all(is_known) {
            return Err(refusal("names a file twice, or one that the table does not have"));
        }
        if self.action == Action::Move && !are_disjoint(&self.files) {
            return Err(refusal("moves files that overlap each other"));
        }
        let uncovers = |file: &Arc<FileInfo>| {
            let mut below = runs.iter().flat_map(|run| run.overlapping(file.keys()));
            below.any(|other| !numbers.contains(&other.number) && may_hide(file, other))
        };
        if self.action == Action::Discard && self.files.iter().any(uncovers) {
            return Err(refusal("discards a file that may hide older rows"));
        }
        if let Target::Run(position) = self.target {
            let run =
                runs.get(position).ok_or_else(|| refusal("has a target that is not a run"))?;
            if run.overlapping(keys).iter().any(|file| !numbers.contains(&file.number)) {
                return Err(refusal("leaves out a file of the target that it overlaps"));
            }
        }
        Ok(())
    }

    /// Puts `outputs` in place of the job's files. Runs may have been appended since the check.
    pub(crate) fn apply(&self, runs: &mut Vec<Run>, outputs: &[Arc<FileInfo>]) {
        let inputs = self.numbers();
        for run in runs.iter_mut() {
            run.files.retain(|file| !inputs.contains(&file.number));
        }
        let position = match self.target {
            Target::Run(position) => position,
            Target::NewRun { level } => {
                runs.push(Run { level, files: Vec::new() });
                runs.len() - 1
            }
        };
        runs[position].files.extend_from_slice(outputs);
        runs[position].files.sort_by(|a, b| a.start.cmp(&b.start));
        runs.retain(|run| !run.files.is_empty());
    }
}

/// Whether a write in `file` may have replaced or deleted one in `other`, which it overlaps.
pub(crate) fn may_hide(file: &FileInfo, other: &FileInfo) -> bool {
    file.number != other.number && other.row_stamps.oldest <= file.newest
}

pub(super) fn plain_bytes(files: &[Arc<FileInfo>]) -> u64 {
    files.iter().map(|file| file.plain_bytes).sum()
}

/// From the lowest key of any file to the highest.
pub(super) fn hull(files: &[Arc<FileInfo>]) -> Option<Range<&[u8]>> {
    let keys = files.iter().map(|file| file.keys());
    keys.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end))
}

pub(super) fn are_disjoint(files: &[Arc<FileInfo>]) -> bool {
    let mut keys: Vec<_> = files.iter().map(|file| file.keys()).collect();
    keys.sort_by_key(|keys| keys.start);
    keys.is_sorted_by(|a, b| a.end <= b.start)
}
