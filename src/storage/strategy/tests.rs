//! The strategies, run on metadata alone.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::job::hull;
use super::*;
use crate::time::{Millis, Stamp, StampRange};
use crate::vfs::FileNumber;

const FILE_BYTES: u64 = 1 << 20;
const ALL_KEYS: (u64, u64) = (0, 1 << 60);

/// A table whose rows are unique, and spread evenly over each file's keys.
#[derive(Default)]
struct Table {
    runs: Vec<Run>,
    files: u64,
    now_millis: i64,
    /// What each run costs reads between two flushes.
    toll: u64,
    tolls: std::collections::BTreeMap<FileNumber, u64>,
    /// The rows' time to live. Nothing here removes them.
    ttl_millis: Option<i64>,
    flushed: u64,
    merged: u64,
}

fn number(key: &[u8]) -> u64 {
    u64::from_be_bytes(key.try_into().unwrap())
}

impl Table {
    fn files(
        &mut self,
        (start, end): (u64, u64),
        bytes: u64,
        stamps: StampRange,
    ) -> Vec<Arc<FileInfo>> {
        let count = bytes.div_ceil(FILE_BYTES).min(end - start);
        let edge = |at: u64| (start + (end - start) / count * at).to_be_bytes().to_vec();
        let death = |stamp: Stamp| {
            self.ttl_millis.map_or(Millis::NEVER, |ttl| Millis(stamp.millis().0 + ttl))
        };
        let (first_death, last_death) = (death(stamps.oldest), death(stamps.newest));
        let file = |at| {
            self.files += 1;
            let bytes = bytes / count + u64::from(at < bytes % count);
            Arc::new(FileInfo {
                number: FileNumber(self.files),
                bytes,
                plain_bytes: bytes,
                compressed: false,
                rows: bytes,
                range_tombstones: 0,
                tombstones: 0,
                start: edge(at),
                end: if at + 1 == count { end.to_be_bytes().to_vec() } else { edge(at + 1) },
                first_clustering: Vec::new(),
                last_clustering: Vec::new(),
                row_stamps: stamps,
                newest: stamps.newest,
                first_death,
                last_death,
                is_blob_file: false,
                blob_refs: Default::default(),
                dropped_columns: 0,
                compound: None,
                may_expire: false,
            })
        };
        (0..count).map(file).collect()
    }

    /// Adds a run that was written in the next second.
    fn flush(&mut self, keys: (u64, u64), bytes: u64) {
        let stamp = |millis: i64| Stamp::from_caller(1000 * millis).unwrap();
        let stamps = StampRange {
            oldest: stamp(self.now_millis + 1),
            newest: stamp(self.now_millis + 1000),
        };
        let files = self.files(keys, bytes, stamps);
        self.runs.push(Run { level: 0, files });
        (self.now_millis, self.flushed) = (self.now_millis + 1000, self.flushed + bytes);
        for run in &self.runs {
            *self.tolls.entry(run.files[0].number).or_default() += self.toll;
        }
    }

    fn bytes(&self) -> u64 {
        self.runs.iter().map(Run::plain_bytes).sum()
    }

    /// Runs the next job, after checking it. Returns false if there is none.
    fn step(&mut self, strategy: &dyn Strategy) -> bool {
        let toll = |run: &Run| self.tolls.get(&run.files[0].number).copied().unwrap_or(0);
        let tolls = &self.runs.iter().map(toll).collect::<Vec<_>>();
        let shape =
            Shape { tolls, now_millis: self.now_millis, ..Shape::new(&self.runs, FILE_BYTES) };
        let Plan { job, debt_bytes } = strategy.plan(&shape);
        let Some(job) = job else {
            assert_eq!(debt_bytes, 0, "{} is in debt, and has no job", strategy.name());
            return false;
        };
        job.check(&self.runs).unwrap_or_else(|error| panic!("{}: {error}", strategy.name()));
        let outputs = match job.action {
            Action::Discard | Action::DropDead => {
                assert_eq!(strategy.name(), Fifo::NAME);
                Vec::new()
            }
            Action::Move => job.files.clone(),
            Action::Merge | Action::TombstoneCompaction => {
                let (keys, mut stamps) = (hull(&job.files).unwrap(), StampRange::default());
                for StampRange { oldest, newest } in job.files.iter().map(|file| file.row_stamps) {
                    stamps.include(oldest);
                    stamps.include(newest);
                }
                self.merged += job.plain_bytes();
                self.files((number(keys.start), number(keys.end)), job.plain_bytes(), stamps)
            }
        };
        job.apply(&mut self.runs, &outputs);
        assert!(self.runs.iter().all(Run::is_sorted));
        true
    }

    fn settle(&mut self, strategy: &dyn Strategy) {
        let files: usize = self.runs.iter().map(|run| run.files.len()).sum();
        let ended = (0..20 * files + 20).any(|_| !self.step(strategy));
        assert!(ended, "{} does not converge", strategy.name());
    }

    /// Returns the bytes merged for each one flushed, and the average number of runs.
    fn load(
        &mut self,
        strategy: &dyn Strategy,
        flushes: u64,
        keys: impl Fn(u64) -> (u64, u64),
    ) -> (f64, f64) {
        let (before, mut runs) = ((self.merged, self.flushed), 0);
        for flush in 0..flushes {
            self.flush(keys(flush), FILE_BYTES * 3 / 4);
            self.settle(strategy);
            runs += self.runs.len();
        }
        (
            (self.merged - before.0) as f64 / (self.flushed - before.1) as f64,
            runs as f64 / flushes as f64,
        )
    }
}

fn random_load(strategy: impl Strategy, flushes: u64) -> (f64, f64) {
    Table::default().load(&strategy, flushes, |_| ALL_KEYS)
}

fn any_strategy(rng: &mut Rng) -> Box<dyn Strategy> {
    let (ratio, runs) = (rng.u32(..12), rng.u32(..10));
    match rng.u8(..7) {
        0 => Box::new(
            Leveled::default().size_ratio(ratio).level_zero_runs(runs).follows_reads(rng.bool()),
        ),
        1 => Box::new(SizeTiered::default().runs_per_tier(runs)),
        2 => Box::new(LazyLeveling::default().size_ratio(ratio).runs_per_tier(runs)),
        3 => Box::new(Unified::default().scaling((0..runs % 4).map(|_| rng.i32(-9..9)))),
        4 => Box::new(
            TimeWindow::default().window(Duration::from_secs(ratio.into())).runs_per_tier(runs),
        ),
        5 => Box::new(Fifo::keeping(rng.u64(..100 * FILE_BYTES))),
        _ => Box::new(Adaptive::default().runs_per_tier(runs)),
    }
}

#[test]
fn each_strategy_proposes_valid_jobs_and_converges_from_any_shape() {
    for seed in 0..300 {
        let (mut rng, mut table) = (Rng::with_seed(seed), Table::default());
        for _ in 0..4 {
            table.toll = rng.u64(..2) * rng.u64(..FILE_BYTES);
            for _ in 0..rng.u32(..50) {
                let start = rng.u64(..2) * rng.u64(..1 << 59);
                let (end, bytes) = (start + (1 << rng.u32(40..60)), 1 << rng.u32(6..23));
                table.flush((start, end), rng.u64(bytes..2 * bytes));
                // As a user's strategy might have labelled it.
                table.runs.last_mut().unwrap().level = rng.u8(..2) * rng.u8(..20);
            }
            let (strategy, before) = (any_strategy(&mut rng), table.bytes());
            match rng.bool() {
                true => table.settle(&*strategy),
                false => (0..rng.u8(..8)).for_each(|_| _ = table.step(&*strategy)),
            }
            let least =
                if strategy.name() == Fifo::NAME { strategy.parameters()[0] } else { before };
            assert!(table.bytes() >= least.min(before), "seed {seed}");
        }
    }
}

#[test]
fn each_strategy_is_restored_from_what_it_stores() {
    let mut rng = Rng::with_seed(1);
    for strategy in (0..100).map(|_| any_strategy(&mut rng)) {
        let spec = spec_of(&*strategy);
        assert_eq!(spec_of(&*built_in(&spec).unwrap()), spec);
    }
}

#[test]
fn tiering_writes_least_leveling_keeps_fewest_runs_and_lazy_leveling_lies_between() {
    let tiered = random_load(SizeTiered::default(), 1024);
    let lazy = random_load(LazyLeveling::default(), 1024);
    let leveled = random_load(Leveled::default().follows_reads(false), 1024);
    assert_eq!(tiered.0, 5.0, "1024 is 4 to the 5th");
    assert!(tiered.0 < lazy.0 && lazy.0 < leveled.0, "{tiered:?} {lazy:?} {leveled:?}");
    assert!(tiered.1 > lazy.1 && lazy.1 > leveled.1, "{tiered:?} {lazy:?} {leveled:?}");
}

#[test]
fn leveled_empties_small_levels_at_once_and_so_writes_less_than_its_model() {
    let mut table = Table::default();
    let (merged, _) = table.load(&Leveled::default().follows_reads(false), 700, |_| ALL_KEYS);
    // The last two levels alone would cost (10 + 1) / 2 each.
    assert!(merged < 11.0, "{merged}");
    let last = table.runs.iter().map(Run::plain_bytes).max().unwrap();
    assert!(table.bytes() - last < last / 6, "{last} of {}", table.bytes());
}

#[test]
fn leveled_writes_less_while_nothing_reads_and_keeps_fewer_runs_while_much_does() {
    let [unread, read] = [0, 8 * FILE_BYTES].map(|toll| {
        [false, true].map(|follows| {
            let leveled = Leveled::default().follows_reads(follows);
            Table { toll, ..Table::default() }.load(&leveled, 100, |_| ALL_KEYS)
        })
    });
    assert_eq!(unread[0], read[0]);
    assert!(unread[1].0 < 0.85 * unread[0].0, "{unread:?}");
    assert!(read[1].1 < read[0].1 - 1.0, "{read:?}");
}

#[test]
fn the_unified_number_trades_writes_for_runs() {
    let costs = [-8, -2, 0, 2, 8].map(|w| random_load(Unified::default().scaling([w]), 1000));
    assert!(costs.is_sorted_by(|a, b| a.0 > b.0 && a.1 < b.1), "{costs:?}");
}

#[test]
fn keys_that_arrive_in_order_are_hardly_rewritten() {
    let strategies: [&dyn Strategy; 5] = [
        &Leveled::default(),
        &SizeTiered::default(),
        &LazyLeveling::default(),
        &Unified::default().scaling([-8]),
        &Adaptive::default(),
    ];
    for strategy in strategies {
        let (merged, runs) = Table::default().load(strategy, 300, |at| (at << 40, (at + 1) << 40));
        assert!(merged < 0.1 && runs < 12.0, "{}: {merged}, {runs}", strategy.name());
    }
}

#[test]
fn a_trickle_of_tiny_flushes_leaves_few_files_at_little_cost() {
    let mut rng = Rng::with_seed(2);
    for strategy in (0..40).map(|_| any_strategy(&mut rng)).filter(|s| s.name() != TimeWindow::NAME)
    {
        let mut table = Table::default();
        for at in 0..1000 {
            table.flush((at << 40, (at + 1) << 40), 2000);
            table.settle(&*strategy);
        }
        let files: usize = table.runs.iter().map(|run| run.files.len()).sum();
        assert!(
            files < 40 && table.merged < 100 * table.flushed,
            "{:?}: {files}, {}",
            spec_of(&*strategy),
            table.merged
        );
    }
}

#[test]
fn a_time_window_is_merged_once_and_a_straggler_does_not_reopen_it() {
    let (strategy, mut table) =
        (TimeWindow::default().window(Duration::from_secs(10)), Table::default());
    let (merged, _) = table.load(&strategy, 100, |_| ALL_KEYS);
    assert_eq!((merged, table.runs.len()), (0.99, 11));
    let before = table.merged;
    table.now_millis = 25_000;
    table.flush(ALL_KEYS, 1000);
    table.now_millis = 100_000;
    table.settle(&strategy);
    assert_eq!(table.merged, before);
}

#[test]
fn fifo_writes_nothing_and_keeps_the_newest_runs() {
    let mut table = Table::default();
    let (merged, _) = table.load(&Fifo::keeping(30 * FILE_BYTES), 100, |_| ALL_KEYS);
    let seconds = table.runs.iter().map(|run| run.files[0].newest_millis() / 1000);
    assert_eq!((merged, seconds.collect::<Vec<_>>()), (0.0, (61..=100).collect()));
}

#[test]
fn adaptive_keeps_fewer_runs_the_more_reads_pay_and_undoes_nothing_when_they_stop() {
    let load = |table: &mut Table| table.load(&Adaptive::default(), 500, |_| ALL_KEYS);
    let tolls = [0, FILE_BYTES / 4, 4 * FILE_BYTES, 1000 * FILE_BYTES];
    let costs = tolls.map(|toll| load(&mut Table { toll, ..Table::default() }));
    assert!(costs.is_sorted_by(|a, b| a.0 < b.0 && a.1 > b.1), "{costs:?}");
    assert_eq!(costs[3].1, 1.0);

    let [never_read, once_read] = [0, 4 * FILE_BYTES].map(|toll| {
        let mut table = Table { toll, ..Table::default() };
        load(&mut table);
        table.toll = 0;
        load(&mut table).0
    });
    assert!(once_read <= never_read, "{once_read}, {never_read}");
}

#[test]
fn adaptive_is_slower_to_mix_rows_that_expire_far_apart() {
    let runs_after = |flushes, toll, ttl_millis| {
        let mut table = Table { toll, ttl_millis, ..Table::default() };
        table.load(&Adaptive::default(), flushes, |_| ALL_KEYS);
        table.runs.len()
    };
    let ttls = [None, Some(1_000_000), Some(2_000)];
    assert_eq!(ttls.map(|ttl| runs_after(8, 0, ttl)), [1, 1, 8]);
    // The first run has paid for a merge of two, but not for the tombstone compactions after it.
    assert_eq!(ttls.map(|ttl| runs_after(2, FILE_BYTES, ttl)), [1, 1, 2]);
}
