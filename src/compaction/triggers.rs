//! Finds the files that are worth a scrub, under any strategy: those that are rich in expired or
//! deleted data, and those whose dead rows scans keep stepping over.
//!
//! Metadata says which files may have changed for the worse, and only those are sampled. Nothing here
//! is stored: after an open, each file that may hold dead data is looked at once more.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::forecast::{Forecast, would_drop};
use super::job::may_hide;
use super::{FileInfo, Job, Purge, Run};
use crate::error::Result;
use crate::row::{KeyHash, RowKey};
use crate::sstable::{Purpose, SsTable};
use crate::stats::ReadStats;
use crate::time::Millis;
use crate::tree::{Crawl, View};
use crate::vfs::FileNumber;

/// A file is sampled again once new tombstones may have deleted this share of it.
const THREAT_WORTH_A_LOOK: f64 = 1.0 / 16.0;
/// How many whole files a file's spans are suspected of deleting.
const THREAT_OF_SPANS: f64 = 4.0;
/// So that the strategy's jobs need not wait long.
const MAX_LOOKS_PER_TURN: usize = 16;
/// After a sample or a scrub has failed.
const RETRY_MILLIS: i64 = 60_000;

struct Watch {
    file: Arc<FileInfo>,
    next_look: Millis,
    /// The share of it that tombstones may have deleted since the last look.
    threat: f64,
    /// The dead rows that scans have skipped in it, and the latest of them.
    crawl: Option<Crawl>,
}

impl Watch {
    /// Whether scans have spent about as much on it as a scrub would cost.
    fn has_costly_crawl(&self) -> bool {
        self.crawl.as_ref().is_some_and(|crawl| crawl.rows >= self.file.rows)
    }

    fn is_due(&self, now: Millis) -> bool {
        self.next_look <= now || self.threat >= THREAT_WORTH_A_LOOK || self.has_costly_crawl()
    }
}

pub(crate) enum Finding {
    Scrub {
        job: Job,
        is_for_reads: bool,
    },
    /// There are more files to look at.
    Unfinished,
    Nothing,
}

#[derive(Default)]
pub(crate) struct Triggers {
    watches: BTreeMap<FileNumber, Watch>,
}

impl Triggers {
    /// Takes note of the files that have come and gone.
    pub fn follow(&mut self, runs: &[Run], value_files: &[Arc<FileInfo>], now: Millis) {
        let files = || runs.iter().flat_map(Run::files);
        if files().count() == self.watches.len()
            && files().all(|file| self.watches.contains_key(&file.number))
        {
            return;
        }
        let (mut gone, mut new) = (std::mem::take(&mut self.watches), Vec::new());
        for file in files() {
            let watch = gone.remove(&file.number).unwrap_or_else(|| {
                new.push(file.number);
                Watch { file: file.clone(), next_look: file.first_death, threat: 0.0, crawl: None }
            });
            self.watches.insert(file.number, watch);
        }
        new.sort_unstable();
        let is_new = |file: &FileInfo| new.binary_search(&file.number).is_ok();

        let value_files = value_files.iter().map(|file| (file.number, &**file)).collect();
        for killer in files().filter(|file| file.tombstones > 0) {
            let spans = if killer.spans > 0 { THREAT_OF_SPANS } else { 0.0 };
            for overlapped in runs.iter().map(|run| run.overlapping(killer.keys())) {
                let victims = overlapped.iter().filter(|file| may_hide(killer, file));
                for victim in victims.filter(|file| is_new(file) || is_new(killer)) {
                    let threat =
                        spans + killer.tombstones as f64 * share_of_a_row(victim, &value_files);
                    self.watches.entry(victim.number).and_modify(|watch| {
                        watch.threat += threat / overlapped.len() as f64;
                    });
                }
            }
        }
        // Tombstones may have been waiting for the rows of a file that is gone.
        for Watch { file: victim, .. } in gone.values() {
            let overlapping = runs.iter().flat_map(|run| run.overlapping(victim.keys()));
            for file in overlapping.filter(|file| file.first_death <= now && may_hide(file, victim))
            {
                self.watches.entry(file.number).and_modify(|watch| watch.next_look = now);
            }
        }
    }

    /// Charges the scans' notes to the files that hold those rows. Returns how many of the dead rows
    /// lie in the memtable that takes the writes.
    pub fn charge_crawls(&mut self, view: &View) -> u64 {
        let mut in_memory = 0;
        for crawl in view.crawls.take() {
            let key = RowKey { bytes: &crawl.key, split: crawl.split };
            let (hash, partition) = (KeyHash::of(key.bytes), KeyHash::of(key.partition()));
            if view.memtables.first().is_some_and(|memtable| memtable.has_row(key, partition)) {
                in_memory += crawl.rows;
            }
            let files = view.runs.iter().filter_map(|run| run.file_for(key.bytes));
            let holds = |file: &&SsTable| {
                file.info.may_hold_clustering(key.clustering())
                    && file
                        .may_contain(hash, Purpose::Query, &mut ReadStats::default())
                        .unwrap_or(false)
            };
            for file in files.filter(holds) {
                self.watches.entry(file.info.number).and_modify(|watch| {
                    let rows = crawl.rows + watch.crawl.as_ref().map_or(0, |earlier| earlier.rows);
                    watch.crawl = Some(Crawl { key: crawl.key.clone(), rows, ..crawl });
                });
            }
        }
        in_memory
    }

    /// Looks at the files that are due. `open` gives a file, and the rule for a job that takes just it.
    pub fn look(
        &mut self,
        runs: &[Run],
        now: Millis,
        open: impl Fn(FileNumber) -> Option<(Arc<SsTable>, Purge)>,
    ) -> Finding {
        let mut due: Vec<_> = self.watches.values_mut().filter(|watch| watch.is_due(now)).collect();
        // Victims first, so that their tombstones are rewritten just once.
        due.sort_by_key(|watch| watch.file.newest);
        let unfinished = due.len() > MAX_LOOKS_PER_TURN;
        for watch in due.into_iter().take(MAX_LOOKS_PER_TURN) {
            let (is_for_reads, retry) = (watch.has_costly_crawl(), Millis(now.0 + RETRY_MILLIS));
            let crawl = watch.crawl.take_if(|_| is_for_reads);
            let time = open(watch.file.number).map(|(file, purge)| due_time(&file, crawl, &purge));
            let time = time.and_then(Result::ok).unwrap_or(retry);
            (watch.next_look, watch.threat) = (if time <= now { retry } else { time }, 0.0);
            let holds = |run: &Run| run.overlapping(watch.file.keys()).contains(&watch.file);
            if let Some(run) = runs.iter().position(holds).filter(|_| time <= now) {
                return Finding::Scrub { job: Job::scrub(&watch.file, run), is_for_reads };
            }
        }
        if unfinished { Finding::Unfinished } else { Finding::Nothing }
    }
}

/// How much of a file a tombstone deletes. Where rows are kept apart, it may well hit one of those.
fn share_of_a_row(file: &FileInfo, value_files: &BTreeMap<FileNumber, &FileInfo>) -> f64 {
    let claimed = file.claims.keys().filter_map(|number| value_files.get(number));
    let large_row = claimed.map(|values| values.plain_bytes / values.rows.max(1)).max();
    let bytes = file.plain_bytes + file.claims.values().sum::<u64>();
    (large_row.unwrap_or(0) as f64 / bytes.max(1) as f64).max(1.0 / file.rows.max(1) as f64)
}

/// When to scrub a file: now if that drops the row of a costly crawl, and else as its sample says.
fn due_time(file: &SsTable, crawl: Option<Crawl>, purge: &Purge) -> Result<Millis> {
    if let Some(Crawl { key, split, .. }) = crawl
        && would_drop(file, RowKey { bytes: &key, split }, purge)?
    {
        return Ok(purge.now);
    }
    Ok(Forecast::of_file(file, purge)?.due(file.info.last_death))
}
