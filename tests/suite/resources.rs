//! Disk, memory and work stay in proportion.

use std::time::Duration;

use widerow::compaction::{Plan, Shape, Strategy};
use widerow::{Db, Options};

use crate::fixture::{Fixture, Texts, files_ending, fill};

#[test]
fn an_idle_table_does_not_pin_the_log() {
    let mut fixture = Fixture::new();
    let idle: Texts = fixture.builder("idle").open().unwrap();
    fill(&idle, "a", [1]);
    idle.truncate().unwrap();
    fill(&idle, "a", [2]);
    for memtable in 0..100 {
        fill(&fixture.texts(), "a", memtable * 1_500..(memtable + 1) * 1_500);
        assert!(fixture.db.stats().total.space.log_bytes <= 5 * (256 << 10));
    }
    assert_eq!(idle.scan().count(), 1);

    // All that a recovery replays.
    let remains = fixture.remains();
    let logs = files_ending(remains.path(), "log");
    assert!(logs.iter().map(|log| log.metadata().unwrap().len()).sum::<u64>() <= 5 * (256 << 10));
    fixture.move_to(remains);
    let idle: Texts = fixture.builder("idle").open().unwrap();
    assert_eq!(idle.scan().count(), 1);
}

#[test]
fn a_retention_loop_keeps_its_last_rows_within_the_budget() {
    let mut fixture = Fixture::new();
    let t = fixture.texts();
    let check_memory = |db: &Db| {
        let memory = db.stats().memory;
        let used = memory.memtable_bytes + memory.cache_bytes;
        assert!(used <= memory.budget_bytes + 1_000, "{memory:?}");
    };
    let work_by_quarter = [0, 25_000, 50_000, 75_000].map(|start| {
        for c in start + 1..=start + 25_000 {
            fill(&t, "a", [c]);
            t.delete_range("a", ..c - 10).unwrap();
        }
        assert_eq!(t.partition("a").count(), 11);
        check_memory(&fixture.db);
        let total = fixture.db.stats().total;
        total.writes.file_bytes() + total.reads.bytes_touched
    });
    assert!(work_by_quarter[3] < 5 * work_by_quarter[0], "{work_by_quarter:?}");
    check_memory(&fixture.options.clone().read_only(true).open(fixture.remains().path()).unwrap());
    fixture.expect_everywhere("a", &(99_990..=100_000).collect::<Vec<_>>());
}

#[test]
fn the_cache_stays_within_the_budget_without_mappings() {
    let fixture = Fixture::with(Options::new().memory_budget(1 << 20).memory_maps(false));
    let t = fixture.texts();
    fill(&t, "a", 0..50_000);
    fixture.db.compact().unwrap();
    assert_eq!(t.partition("a").rev().count(), 50_000);
    assert!((100_000..=384 << 10).contains(&fixture.db.stats().memory.cache_bytes));
}

fn skip_rows_under_a_range_delete(rows: i32) {
    Fixture::under_each_strategy(|fixture, t| {
        fill(&t, "a", 0..=rows);
        t.delete_range("a", ..rows).unwrap();
        assert!(fixture.skipped_before(&t, rows) < 500);
    });
}

fn count_deleted_and_expired_rows(rows: i32) {
    // With room for all in one memtable, so that no background work drops any.
    let fixture = Fixture::with(Options::new().memory_budget(2 << 30));
    let t = fixture.texts();
    fill(&t.using_ttl(Duration::from_secs(1)), "a", 0..rows / 2);
    fill(&t, "a", rows / 2..=rows);
    (rows / 2..rows).for_each(|c| t.delete("a", c).unwrap());
    fixture.clock.advance(Duration::from_secs(1));
    assert_eq!(fixture.skipped_before(&t, rows), rows as u64);
    fixture.db.compact().unwrap();
    assert_eq!(fixture.skipped_before(&t, rows), 0);
}

#[test]
fn rows_under_a_range_delete_are_skipped_at_once() {
    skip_rows_under_a_range_delete(50_000);
}

#[test]
fn files_under_a_range_delete_are_passed_over_unread_in_both_directions() {
    let fixture = Fixture::new();
    let t = fixture.texts();
    fill(&t, "a", 0..=30_000);
    fixture.db.compact().unwrap();
    assert!(files_ending(fixture.path(), "sst").len() > 10);
    t.delete_range("a", 1..30_000).unwrap();
    assert!(t.partition("a").map(|row| row.unwrap().0).eq([0, 30_000]));
    assert!(t.partition("a").rev().map(|row| row.unwrap().0).eq([30_000, 0]));
    let reads = fixture.db.stats().total.reads;
    assert!(reads.dead_rows_skipped <= 16, "{reads:?}");
}

#[test]
fn deleted_and_expired_rows_are_counted_until_a_compaction_drops_them() {
    count_deleted_and_expired_rows(50_000);
}

#[test]
#[ignore = "slow"]
fn a_million_dead_rows_are_skipped_or_counted_and_never_an_error() {
    skip_rows_under_a_range_delete(1_000_000);
    count_deleted_and_expired_rows(1_000_000);
}

#[test]
fn writers_slow_down_while_compaction_is_in_debt_and_the_stats_say_so() {
    struct InDebt;

    impl Strategy for InDebt {
        fn name(&self) -> &str {
            "in debt"
        }

        fn plan(&self, _: &Shape<'_>) -> Plan {
            Plan::new(None, 16 * (256 << 10))
        }
    }

    let mut fixture = Fixture::new();
    let t: Texts = fixture.builder("t").compaction(InDebt).open().unwrap();
    fill(&t, "a", [0]);
    assert_eq!(fixture.db.stats().stalls.compaction, Duration::ZERO);
    fixture.db.flush().unwrap();
    fill(&t, "a", 0..10_000);
    let stalled = fixture.db.stats().stalls.compaction;
    assert!(stalled > Duration::ZERO);
    fixture.reopen();
    assert_eq!(fixture.db.stats().stalls.compaction, stalled);
}

#[test]
fn many_brief_runs_of_a_program_leave_few_files() {
    let mut fixture = Fixture::with(Options::new());
    for c in 0..200 {
        fill(&fixture.texts(), "a", [c]);
        fixture.reopen();
        assert!(
            files_ending(fixture.path(), "sst").len() < 9
                && files_ending(fixture.path(), "log").is_empty()
        );
    }
    assert_eq!(fixture.texts().scan().count(), 200);
}

#[test]
fn long_keys_do_not_fill_the_memory_with_indexes() {
    let fixture = Fixture::with(Options::new());
    let (t, partition) = (fixture.texts(), "k".repeat(1000));
    fill(&t, &partition, 0..4000);
    fixture.db.flush().unwrap();
    assert!(t.get(&partition, 7).unwrap().is_some());
    let resident = fixture.db.stats().memory.cache_bytes;
    assert!((1..100_000).contains(&resident), "{resident} bytes for 4 MB of keys");
}

#[test]
fn only_the_rows_beyond_four_budgets_are_compressed_and_they_stay_so() {
    let mut fixture = Fixture::new();
    // Each value repeats a piece of its own, so lz4 shortens it and columns do not.
    let compacted_bytes = |fixture: &Fixture, rows: std::ops::Range<i32>| {
        let t: widerow::Table<i32, (), Vec<u8>> =
            fixture.db.table("t").partition_key("k").open().unwrap();
        for k in rows {
            let mut piece = [0; 40];
            fastrand::Rng::with_seed(k as u64).fill(&mut piece);
            t.put(k, (), &piece.repeat(25)).unwrap();
        }
        fixture.db.compact().unwrap();
        fixture.db.stats().total.space.sstable_bytes
    };
    assert!(compacted_bytes(&fixture, 0..3_000) > 3_000_000);
    let outgrown = compacted_bytes(&fixture, 3_000..20_000);
    assert!((3_000_000..6_500_000).contains(&outgrown), "{outgrown}");
    fixture.options = fixture.options.clone().memory_budget(256 << 20);
    fixture.reopen();
    let with_more_memory = compacted_bytes(&fixture, 20_000..20_001);
    assert!(with_more_memory < 6_500_000, "{with_more_memory}");
}
