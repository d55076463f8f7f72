//! Splits a stretch of a merge in two, so that a second core can take half of it.

use std::sync::Arc;

use super::rewrite::Written;
use super::{Destination, Inputs, Purge, Stretch, rewrite_stretch};
use crate::error::Result;
use crate::sstable::SsTable;
use crate::threading;
use crate::tree::SortedRun;
use crate::vfs::FileName;

pub(crate) struct Halves([Stretch; 2]);

impl Halves {
    /// They meet where a file of the longest run starts, so there are none if each run is one file.
    /// Each ends in a short file, so to keep those few, the two cover twice as much as `whole` would.
    /// No file of `runs` may end before `whole` starts.
    pub fn of(whole: &Stretch, runs: &[SortedRun], file_bytes: u64) -> Option<Self> {
        let guide = &runs.iter().max_by_key(|run| run.files.len())?.files[..];
        let all: u64 = runs.iter().map(|run| plain_bytes(&run.files)).sum();
        let pairs_left = all.div_ceil(whole.files.saturating_mul(2 * file_bytes)).max(1);
        // The other runs are taken to lie over the keys as the guide does.
        let share = plain_bytes(guide) / (2 * pairs_left);
        let files_in_share = |files: &[Arc<SsTable>]| {
            let mut bytes = 0;
            (1..files.len()).min_by_key(|count| {
                bytes += files[count - 1].info.plain_bytes;
                bytes.abs_diff(share)
            })
        };
        let rest = &guide[files_in_share(guide)?..];
        let end = files_in_share(rest)
            .filter(|_| pairs_left > 1)
            .map(|count| rest[count].info.start.clone());
        let half = |start: &Vec<u8>, end| Stretch {
            start: start.clone(),
            end,
            files: u64::MAX,
            ..whole.clone()
        };
        let cut = &rest[0].info.start;
        Some(Self([half(&whole.start, Some(cut.clone())), half(cut, end)]))
    }

    /// As [`rewrite_stretch`] for both, on two threads if `at_once`.
    pub fn rewrite(
        &self,
        runs: &[SortedRun],
        purge: &Purge,
        destination: &Destination<'_>,
        at_once: bool,
    ) -> Result<Written> {
        let rewrite =
            |half: usize| rewrite_stretch(Inputs::Runs(runs), &self.0[half], purge, destination);
        let halves = match at_once {
            true => threading::both("widerow-merge", rewrite),
            false => [0, 1].map(rewrite),
        };
        match halves {
            [Ok((first, _)), Ok((second, next))] => Ok(([first, second].concat(), next)),
            [Ok((files, _)), Err(error)] | [Err(error), Ok((files, _))] => {
                let unused = files.iter().map(|file| FileName::SsTable(file.number));
                unused.for_each(|name| destination.directory.discard(name));
                Err(error)
            }
            [Err(error), Err(_)] => Err(error),
        }
    }
}

fn plain_bytes(files: &[Arc<SsTable>]) -> u64 {
    files.iter().map(|file| file.info.plain_bytes).sum()
}
