//! The strategies on real tables.

use std::collections::BTreeMap;
use std::time::Duration;

use widerow::compaction::{Adaptive, Fifo, Plan, Shape, Strategy, TimeWindow};
use widerow::{Compression, ErrorKind};

use crate::fixture::{ALL_STRATEGIES, Fixture, Texts, assert_refused, fill, wait_until};

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_live_table_changes_from_any_strategy_to_another_and_keeps_it_and_its_rows() {
    let (mut fixture, mut random) = (Fixture::new(), fastrand::Rng::with_seed(1));
    let mut model = BTreeMap::new();
    for round in 0..20 {
        let strategy = ALL_STRATEGIES[if round < 7 { round } else { random.usize(..7) }];
        let t: Texts = strategy(fixture.builder("t")).open().unwrap();
        for c in (0..5_000).map(|_| random.i32(0..20_000)) {
            let value = (c % 20 != round as i32).then(|| format!("{round:100}"));
            value.as_ref().map_or_else(|| t.delete("a", c), |value| t.put("a", c, value)).unwrap();
            model.insert(c, value);
        }
        fixture.clock.advance(20 * SECOND);
        let name = fixture.db.stats().tables.remove(0).strategy;
        fixture.reopen();
        fixture.db.settle().unwrap();
        let table = fixture.db.stats().tables.remove(0);
        assert_eq!((table.strategy, table.debt_bytes), (name, 0));
    }
    let expected = model.into_iter().filter_map(|(c, value)| Some((c, value?)));
    assert!(fixture.texts().partition("a").map(Result::unwrap).eq(expected));
}

#[test]
fn fifo_keeps_the_newest_rows_and_at_least_its_size_also_after_a_compaction_and_a_reopen() {
    const KEPT: u64 = 1 << 20;
    let mut fixture = Fixture::new();
    let t = fixture.builder("t").compaction(Fifo::keeping(KEPT)).compression(Compression::Never);
    // The newest rows have the lowest keys, so dropping by key would show.
    fill(&t.open().unwrap(), "a", (0..20_000).map(|age| -age));
    fixture.db.compact().unwrap();
    fixture.reopen();
    fill(&fixture.texts(), "a", (20_000..24_000).map(|age| -age));
    fixture.db.settle().unwrap();

    let bytes = fixture.db.stats().total.space.sstable_bytes;
    assert!((KEPT..KEPT + (300 << 10)).contains(&bytes), "{bytes}");
    let kept: Vec<_> = fixture.texts().partition("a").map(|row| row.unwrap().0).collect();
    assert!(kept.iter().copied().eq((-23_999..).take(kept.len())));
    assert!((7_000..12_000).contains(&kept.len()), "{}", kept.len());
}

#[test]
fn fifo_brings_back_no_older_value_from_the_files_of_another_strategy() {
    for strategy in ALL_STRATEGIES {
        let (fixture, mut random) = (Fixture::new(), fastrand::Rng::with_seed(1));
        let t: Texts =
            strategy(fixture.builder("t")).compression(Compression::Never).open().unwrap();
        let mut model = BTreeMap::new();
        for write in 0..25_000 {
            let (c, value) = (random.i32(0..12_000), format!("{write:100}"));
            t.put("a", c, &value).unwrap();
            model.insert(c, value);
        }
        for kept in [1_000_000, 500_000] {
            let t: Texts = fixture.builder("t").compaction(Fifo::keeping(kept)).open().unwrap();
            fixture.db.settle().unwrap();
            assert!(t.partition("a").map(Result::unwrap).all(|(c, value)| model[&c] == value));
        }
        assert!((3_000..9_000).contains(&t.scan().count()), "{}", t.scan().count());
    }
}

#[test]
fn fifo_and_callers_timestamps_exclude_each_other_in_any_order() {
    let fixture = Fixture::new();
    let fifo = |name| fixture.builder(name).compaction(Fifo::keeping(1));
    let timed = |name| fixture.builder(name).caller_timestamps(SECOND);
    let _: [Texts; 2] = [fifo("a").open().unwrap(), timed("b").open().unwrap()];
    for builder in [timed("a"), fifo("b"), fifo("c").caller_timestamps(SECOND)] {
        assert_refused(builder.open().map(|_: Texts| ()), ErrorKind::InvalidInput, "Fifo");
    }
}

/// A user's strategy of some name, which passes on the plans of a FIFO that keeps nothing.
struct LikeFifo(&'static str);

impl Strategy for LikeFifo {
    fn name(&self) -> &str {
        self.0
    }

    fn parameters(&self) -> Vec<u64> {
        vec![1]
    }

    fn plan(&self, shape: &Shape<'_>) -> Plan {
        Fifo::keeping(1).plan(shape)
    }
}

#[test]
fn a_users_strategy_cannot_take_the_name_of_a_built_in_one() {
    let fixture = Fixture::new();
    // The last of them is not built in.
    for (at, strategy) in ALL_STRATEGIES[..7].iter().enumerate() {
        let existing = format!("t{at}");
        let _: Texts = strategy(fixture.builder(&existing)).open().unwrap();
        let table = fixture.db.stats().tables.into_iter().find(|table| table.name == existing);
        let name = &*table.unwrap().strategy.leak();
        for table in [&existing[..], "new"] {
            let opened = fixture.builder(table).compaction(LikeFifo(name)).open();
            assert_refused(opened.map(|_: Texts| ()), ErrorKind::InvalidInput, "built-in");
        }
    }
}

#[test]
fn a_users_strategy_cannot_discard_by_passing_on_the_job_of_fifo() {
    let fixture = Fixture::new();
    let t: Texts = fixture.builder("t").compaction(LikeFifo("borrowed")).open().unwrap();
    for partition in ["a", "b"] {
        fill(&t, partition, 0..10);
        fixture.db.flush().unwrap();
    }
    assert_refused(fixture.db.settle(), ErrorKind::InvalidInput, "only Fifo");
    assert_eq!(t.scan().count(), 20);
}

#[test]
fn time_windows_merge_a_series_once_and_drop_it_unread() {
    let fixture = Fixture::new();
    let t = fixture.builder("t").default_ttl(200 * SECOND).compression(Compression::Never);
    let t: Texts = t.compaction(TimeWindow::default().window(20 * SECOND)).open().unwrap();
    for second in 0..600 {
        for series in 0..10 {
            fill(&t, &format!("series {series}"), second * 10..(second + 1) * 10);
        }
        fill(&t, "late", [-second]);
        fixture.clock.advance(SECOND);
        if second % 5 == 0 {
            fixture.db.flush().unwrap();
            fixture.db.settle().unwrap();
        }
    }
    let table = fixture.db.stats().tables.remove(0);
    let written = table.usage.writes.amplification_per_flushed_byte();
    assert!((1.9..2.05).contains(&written), "{written}");
    assert!((10..16).contains(&table.runs.len()), "{:?}", table.runs);
}

#[test]
fn adaptive_leaves_runs_alone_until_reads_have_paid_for_merging_them() {
    let fixture = Fixture::new();
    let t: Texts = fixture.builder("t").compaction(Adaptive::default()).open().unwrap();
    for run in 0..6 {
        fill(&t, "a", (0..500).map(|c| 6 * c + run));
        fixture.db.flush().unwrap();
    }
    let runs = || fixture.db.stats().tables[0].runs.len();
    assert!(t.partition("a").range(100..).next().is_some());
    fixture.db.settle().unwrap();
    assert_eq!(runs(), 6);
    wait_until("one run is left", || {
        (0..100).for_each(|c| assert!(t.partition("a").range(c * 20..).next().is_some()));
        runs() == 1
    });
}
