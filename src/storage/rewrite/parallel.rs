//! Splits a subcompaction in two, so that a second core can take half of it.

use std::sync::Arc;

use super::{Inputs, OutputOptions, Purge, Subcompaction, Written};
use crate::error::Result;
use crate::storage::read::{SortedRun, plain_bytes};
use crate::storage::sstable::{Purpose, SsTable};
use crate::threading;
use crate::vfs::FileName;

pub(crate) struct ParallelSubcompactions([Subcompaction; 2]);

impl ParallelSubcompactions {
    /// They meet where a file of the longest run starts, or in its middle if it is one file.
    /// Each ends in a short file, so to keep those few, the two cover twice as much as `whole` would.
    /// No file of `runs` may end before `whole` starts.
    pub fn of(whole: &Subcompaction, runs: &[SortedRun], file_bytes: u64) -> Option<Self> {
        let longest = &runs.iter().max_by_key(|run| run.files.len())?.files[..];
        let all: u64 = runs.iter().map(|run| plain_bytes(&run.files)).sum();
        let pairs_left = all.div_ceil(whole.files.saturating_mul(2 * file_bytes)).max(1);
        // The other runs are taken to lie over the keys as the longest one does.
        let share = plain_bytes(longest) / (2 * pairs_left);
        let files_in_share = |files: &[Arc<SsTable>]| {
            let mut bytes = 0;
            (1..files.len()).min_by_key(|count| {
                bytes += files[count - 1].info.plain_bytes;
                bytes.abs_diff(share)
            })
        };
        let (cut, end) = match files_in_share(longest) {
            Some(count) => {
                let rest = &longest[count..];
                let last = files_in_share(rest).filter(|_| pairs_left > 1);
                (rest[0].info.start.clone(), last.map(|count| rest[count].info.start.clone()))
            }
            None if all < 2 * file_bytes => return None,
            None => (middle_key(longest.first()?).filter(|key| *key > whole.start)?, None),
        };
        let half = |start, end| Subcompaction { start, end, files: u64::MAX, ..whole.clone() };
        Some(Self([half(whole.start.clone(), Some(cut.clone())), half(cut, end)]))
    }

    /// As [`Subcompaction::rewrite`] for both, on two threads if `at_once`.
    pub fn rewrite(
        &self,
        runs: &[SortedRun],
        purge: &Purge,
        options: &OutputOptions<'_>,
        at_once: bool,
    ) -> Result<Written> {
        let rewrite = |half: usize| self.0[half].rewrite(Inputs::Runs(runs), purge, options);
        let halves = match at_once {
            true => threading::both("widerow-merge", rewrite),
            false => [0, 1].map(rewrite),
        };
        match halves {
            [Ok((first, _)), Ok((second, next))] => Ok(([first, second].concat(), next)),
            [Ok((files, _)), Err(error)] | [Err(error), Ok((files, _))] => {
                let unused = files.iter().map(|file| FileName::SsTable(file.number));
                unused.for_each(|name| options.directory.discard(name));
                Err(error)
            }
            [Err(error), Err(_)] => Err(error),
        }
    }
}

/// `None` also on an error, which the merge will meet by itself.
fn middle_key(file: &SsTable) -> Option<Vec<u8>> {
    let mut rows = file.rows(Purpose::Rewrite).ok().filter(|_| file.info.rows > 0)?;
    rows.seek_fraction(0.5).ok().map(|_| rows.key().bytes.to_vec())
}
