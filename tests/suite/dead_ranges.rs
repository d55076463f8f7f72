//! A scan jumps the dead rows that earlier ones have stepped over, and never a live one.

use std::collections::BTreeSet;
use std::ops::Range;
use std::thread;
use std::time::Duration;

use widerow::{Options, Reader};

use crate::fixture::{Fixture, NEVER, Texts, assert_rows, fill};

const SECOND: Duration = Duration::from_secs(1);

/// With room for all in one memtable, and tombstones that no compaction may drop.
fn hoarding() -> (Fixture, Texts) {
    let fixture = Fixture::with(Options::new());
    let t = NEVER(fixture.builder("t")).caller_timestamps(Duration::from_hours(1)).open().unwrap();
    (fixture, t)
}

fn delete(t: &Texts, partition: &str, rows: Range<i32>) {
    rows.for_each(|c| t.delete(partition, c).unwrap());
}

#[test]
fn the_head_of_a_queue_costs_a_few_steps_however_many_rows_have_left() {
    for backwards in [false, true] {
        let (fixture, t) = hoarding();
        let key = |place: i32| if backwards { -place } else { place };
        for place in 0..3_000 {
            fill(&t, "a", [key(place), key(place + 1)]);
            let mut queue = t.partition("a");
            let head = if backwards { queue.next_back() } else { queue.next() };
            assert_eq!(head.unwrap().unwrap().0, key(place));
            t.delete("a", key(place)).unwrap();
        }
        let skipped = fixture.db.stats().total.reads.dead_rows_skipped;
        assert!(skipped < 4 * 3_000, "{skipped}");
    }
}

#[test]
fn a_dead_range_over_files_is_jumped_from_either_side() {
    let (fixture, t) = hoarding();
    let flush_among_others = |partition| {
        fill(&t, partition, 0..10_000);
        fixture.db.flush().unwrap();
    };
    fill(&t, "a", 0..1_000);
    flush_among_others("b");
    delete(&t, "a", 1..999);
    flush_among_others("c");
    let forwards = || assert_eq!(t.partition("a").count(), 2);
    let backwards = || assert_eq!(t.partition("a").rev().count(), 2);
    assert_eq!(fixture.dead_rows_skipped_by(forwards), 998);
    assert_eq!(fixture.dead_rows_skipped_by(forwards), 1);
    assert_eq!(fixture.dead_rows_skipped_by(backwards), 1);
}

#[test]
fn each_kind_of_write_into_a_dead_range_is_seen() {
    let writes: [fn(&Fixture, &Texts); 4] = [
        |_, t| fill(t, "a", [50]),
        |_, t| t.update("a", 50).set("value", "back").commit().unwrap(),
        |fixture, t| {
            let mut batch = fixture.db.batch();
            batch.put(t, "a", 50, &String::new()).unwrap();
            batch.commit().unwrap();
        },
        |_, t| {
            let mut load = t.load().unwrap();
            load.put("a", 50, &String::new()).unwrap();
            load.commit().unwrap();
        },
    ];
    for (write, is_flushed) in writes.into_iter().flat_map(|w| [(w, false), (w, true)]) {
        let (fixture, t) = hoarding();
        fill(&t, "a", 0..=100);
        delete(&t, "a", 0..100);
        if is_flushed {
            fixture.db.flush().unwrap();
        }
        assert_rows(&t, "a", &[100]);
        write(&fixture, &t);
        assert_rows(&t, "a", &[50, 100]);
    }
}

#[test]
fn a_scan_that_began_before_a_write_leaves_no_dead_range_over_it() {
    let (_fixture, t) = hoarding();
    fill(&t, "a", 0..=100);
    delete(&t, "a", 1..100);
    let mut early = t.partition("a").map(|row| row.unwrap().0);
    assert_eq!(early.next(), Some(0));
    fill(&t, "a", [50]);
    assert_eq!(early.next(), Some(100));
    assert_rows(&t, "a", &[0, 50, 100]);
}

#[test]
fn a_consumer_misses_nothing_that_a_producer_puts_behind_it() {
    let (_fixture, t) = hoarding();
    let mut keys = Vec::from_iter(0..3_000);
    fastrand::Rng::with_seed(1).shuffle(&mut keys);
    let consume = || {
        let heads = std::iter::from_fn(|| t.partition("a").next());
        heads.map(|head| t.delete("a", head.unwrap().0).unwrap()).count()
    };
    let consumed = thread::scope(|scope| {
        let (producer, mut consumed) = (scope.spawn(|| fill(&t, "a", keys)), 0);
        while !producer.is_finished() {
            consumed += consume();
        }
        consumed
    });
    assert_eq!(consumed + consume(), 3_000);
}

type Rows = BTreeSet<(&'static str, i32)>;

fn compare(reader: &Reader<String, i32, String>, expected: &Rows, backwards: bool, seed: u64) {
    let scan = reader.scan().map(|row| row.map(|(p, c, _)| (p, c)).unwrap());
    let mut found: Vec<_> = if backwards { scan.rev().collect() } else { scan.collect() };
    if backwards {
        found.reverse();
    }
    let found = found.iter().map(|(p, c)| (p.as_str(), *c));
    assert!(found.eq(expected.iter().copied()), "seed {seed}");
}

#[test]
fn scans_and_snapshots_agree_with_a_model_while_runs_of_rows_die_and_return() {
    for seed in 0..20 {
        let ((fixture, t), mut random) = (hoarding(), fastrand::Rng::with_seed(seed));
        let (mut live, mut brief, mut snapshots) = (Rows::new(), Rows::new(), Vec::new());
        for _ in 0..120 {
            let (p, start) = (["a", "b"][random.usize(..2)], random.i32(0..40));
            let rows = start..start + [1, 20][random.usize(..2)];
            let keys = rows.clone().map(|c| (p, c));
            let action = random.u8(..16);
            if action < 11 {
                keys.clone().for_each(|key| _ = (live.remove(&key), brief.remove(&key)));
            }
            match action {
                0..3 => fill(&t, p, rows.inspect(|&c| _ = live.insert((p, c)))),
                3..5 => fill(&t.using_ttl(SECOND), p, rows.inspect(|&c| _ = brief.insert((p, c)))),
                5..10 => delete(&t, p, rows),
                10 => t.delete_range(p, rows).unwrap(),
                11..13 => {
                    fixture.clock.advance(2 * SECOND);
                    brief.clear();
                }
                13 => fixture.db.flush().unwrap(),
                _ => snapshots.push((fixture.db.snapshot().unwrap(), &live | &brief)),
            }
            compare(&t, &(&live | &brief), random.bool(), seed);
            for (snapshot, then) in snapshots.iter().rev().take(2) {
                compare(&t.at(snapshot).unwrap(), then, random.bool(), seed);
            }
        }
    }
}
