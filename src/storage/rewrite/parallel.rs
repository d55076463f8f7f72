//! Splits a subcompaction, so that several cores can each take a part.

use super::{Inputs, OutputOptions, Purge, Subcompaction, Written};
use crate::error::Result;

use crate::storage::read::{SortedRun, plain_bytes};
use crate::storage::sstable::{Purpose, SsTable};
use crate::threading::Taken;
use crate::vfs::FileName;

pub(crate) struct ParallelSubcompactions(Vec<Subcompaction>);

impl ParallelSubcompactions {
    /// Up to `most` parts, which meet where files of the longest run start, or within it if it is one file.
    /// Each ends in a short file, so to keep those few, together they cover twice as much as `whole` would.
    /// No file of `runs` may end before `whole` starts.
    pub fn of(
        whole: &Subcompaction,
        runs: &[SortedRun],
        file_bytes: u64,
        most: usize,
    ) -> Option<Self> {
        let longest = &runs.iter().max_by_key(|run| run.files.len())?.files[..];
        let all: u64 = runs.iter().map(|run| plain_bytes(&run.files)).sum();
        let rounds_left = all.div_ceil(whole.files.saturating_mul(2 * file_bytes)).max(1);
        let mut cuts = Vec::new();
        if let [only] = longest {
            let parts = (all / file_bytes).min(most as u64);
            cuts.extend((1..parts).filter_map(|part| key_at(only, part as f64 / parts as f64)));
            cuts.retain(|key| *key > whole.start);
            cuts.dedup();
        }
        // The other runs are taken to lie over the keys as the longest one does.
        let (share, mut rest) = (plain_bytes(longest) / (most as u64 * rounds_left), longest);
        while rest.len() > 1 && cuts.len() + usize::from(rounds_left == 1) < most {
            let mut bytes = 0;
            let count = (1..rest.len()).min_by_key(|count| {
                bytes += rest[count - 1].info.plain_bytes;
                bytes.abs_diff(share)
            })?;
            rest = &rest[count..];
            cuts.push(rest[0].info.start.clone());
        }
        let starts = [whole.start.clone()].into_iter().chain(cuts.clone());
        let ends = cuts.into_iter().map(Some).chain([None]);
        let part = |(start, end)| Subcompaction { start, end, files: u64::MAX, ..whole.clone() };
        Some(Self(starts.zip(ends).take(most).map(part).collect()))
            .filter(|parts| parts.0.len() > 1)
    }

    /// As [`Subcompaction::rewrite`] for all, on this thread and the cores of `helpers`.
    pub fn rewrite(
        &self,
        runs: &[SortedRun],
        purge: &Purge,
        options: &OutputOptions<'_>,
        helpers: &Taken<'_>,
    ) -> Result<Written> {
        let parts = helpers
            .map("widerow-merge", &self.0, |part| part.rewrite(Inputs::Runs(runs), purge, options));
        let files = Vec::from_iter(parts.iter().flatten().flat_map(|(files, _)| files).cloned());
        let next = parts.into_iter().try_fold(None, |_, part| part.map(|(_, next)| next));
        let discard = |_: &_| {
            files.iter().for_each(|file| options.directory.discard(FileName::SsTable(file.number)))
        };
        next.inspect_err(discard).map(|next| (files, next))
    }
}

/// `None` also on an error, which the merge will meet by itself.
fn key_at(file: &SsTable, fraction: f64) -> Option<Vec<u8>> {
    let mut rows = file.rows(Purpose::Rewrite).ok().filter(|_| file.info.rows > 0)?;
    rows.seek_fraction(fraction).ok().map(|_| rows.key().bytes.to_vec())
}
