//! FIFO: the oldest files are discarded once the table is large enough without them.
//!
//! A file goes only if all that it overlaps is newer. So for each key the table forgets the writes
//! up to some instant and no others, and no overwritten or deleted value can show again.

use super::job::may_hide;
use super::tiers::{MAX_RUNS_PER_JOB, Member, total};
use super::{FileInfo, Job, Plan, Run, Shape, Strategy, Target};

/// How many tiny flushes in a row are merged.
const TINY_RUNS: usize = 8;
/// Merging them makes no run larger than this share of the table, since it will go as one.
const LEAST_PARTS: u64 = 16;

/// **Discards data.** For logs and caches that should keep their newest bytes and write each once.
///
/// What goes is the oldest writes: a row that was updated since keeps only the newer cells, and no
/// older value ever comes back. A bulk load, or a run that another strategy merged, has no order of
/// time, and goes file by file in the order of its keys. The table cannot take callers'
/// timestamps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fifo {
    kept_bytes: u64,
}

impl Fifo {
    pub(crate) const NAME: &str = "fifo";

    /// Discards the oldest file whenever the others take at least `bytes` on disk.
    pub fn keeping(bytes: u64) -> Self {
        Self { kept_bytes: bytes }
    }

    fn discarding(&self, shape: &Shape<'_>) -> Option<Job> {
        let mut files: Vec<_> = shape.runs.iter().flat_map(Run::files).collect();
        let bytes: u64 = files.iter().map(|file| file.bytes_with_blob_refs()).sum();
        let mut spare = bytes.checked_sub(self.kept_bytes)?;
        files.sort_by_key(|file| (file.newest, file.number));
        let mut gone = 0;
        while let Some(&file) = files.get(gone).filter(|file| file.bytes_with_blob_refs() <= spare)
        {
            let is_entangled = |run: &&Run| {
                let mut others = run.overlapping(file.keys()).iter();
                let is_newer =
                    |own: &FileInfo| (own.newest, own.number) > (file.newest, file.number);
                others.any(|other| is_newer(other) && may_hide(file, other))
            };
            if shape.runs.iter().any(|run| is_entangled(&run)) {
                if gone > 0 {
                    break;
                }
                // Another strategy has mixed old writes with new ones.
                let own = shape.runs.iter().filter(|run| run.files.contains(file));
                let runs = own.chain(shape.runs.iter().filter(is_entangled)).take(MAX_RUNS_PER_JOB);
                return Some(Job::merge(runs.flat_map(Run::files), Target::NewRun { level: 1 }));
            }
            (gone, spare) = (gone + 1, spare - file.bytes_with_blob_refs());
        }
        (gone > 0).then(|| Job::discard(files[..gone].iter().copied()))
    }

    /// Keeps a quiet table from having a run for each flush. Only neighbours in time are merged.
    fn gathering(&self, shape: &Shape<'_>) -> Option<Job> {
        let newest = |member: &Member<'_>| member.run.files().iter().map(|file| file.newest).max();
        let mut runs = shape.by_size();
        runs.sort_by_cached_key(newest);
        let limit = shape.file_bytes.min(self.kept_bytes / LEAST_PARTS);
        let tiny = runs.windows(TINY_RUNS).find(|runs| {
            let bytes = total(runs);
            bytes <= limit && runs.iter().all(|member| member.bytes <= bytes / 3)
        })?;
        let files = tiny.iter().flat_map(|member| member.run.files());
        Some(Job::merge(files, Target::NewRun { level: 1 }))
    }
}

impl Strategy for Fifo {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn parameters(&self) -> Vec<u64> {
        vec![self.kept_bytes]
    }

    fn plan(&self, shape: &Shape<'_>) -> Plan {
        Plan::new(self.discarding(shape).or_else(|| self.gathering(shape)), 0)
    }
}
