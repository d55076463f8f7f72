//! Bulk loads.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use widerow::compaction::{Fifo, LAST_LEVEL};
use widerow::{
    Clock, Compression, Db, ErrorKind, Load, Loaded, Options, Row, Table, Type, Value, admin,
};

use crate::fixture::{
    ALL_STRATEGIES, Fixture, NEVER, Texts, assert_refused, assert_rows, files_ending, files_of,
};

/// Enough rows of 100 bytes to spill under the fixture's budget.
const MANY: i32 = 10_000;
const SECOND: Duration = Duration::from_secs(1);

/// A load of the rows `0..rows`, in no order.
fn load_of(table: &Texts, partition: &str, rows: i32) -> Load<String, i32, String> {
    let (mut load, mut keys) = (table.load().unwrap(), Vec::from_iter(0..rows));
    fastrand::Rng::with_seed(1).shuffle(&mut keys);
    keys.into_iter().for_each(|c| load.put(partition, c, &format!("{c:100}")).unwrap());
    load
}

fn counts(loaded: Loaded) -> (u64, u64) {
    (loaded.rows, loaded.overwrites)
}

fn value(db: &Db, partition: &str, c: i32) -> Option<String> {
    db.table("t").open::<String, i32, String>().unwrap().get(partition, c).unwrap()
}

#[test]
fn a_load_into_an_empty_store_is_visible_after_a_reopen_and_loses_to_a_later_write() {
    let mut fixture = Fixture::new();
    load_of(&fixture.texts(), "a", MANY).commit().unwrap();
    fixture.clock.rewind(3600 * SECOND);
    fixture.crash();
    let (t, snapshot) = (fixture.texts(), fixture.db.snapshot().unwrap());
    assert!(t.at(&snapshot).unwrap().partition("a").map(|row| row.unwrap().0).eq(0..MANY));
    t.put("a", 7, &"later".to_owned()).unwrap();
    fixture.everywhere(|db| assert_eq!(value(db, "a", 7).unwrap(), "later"));
    fixture.expect_everywhere("a", &Vec::from_iter(0..MANY));
}

#[test]
fn the_last_write_to_each_key_wins_in_memory_after_one_merge_and_after_several() {
    // The largest values leave room for few runs in a merge.
    for (writes, largest, passes) in [(500, 100, 0), (20_000, 100, 1), (20_000, 100_000, 2)] {
        let fixture = Fixture::new();
        let t: Table<Vec<u8>, Vec<u8>, String> = NEVER(fixture.builder("t")).open().unwrap();
        let (mut random, mut expected) = (fastrand::Rng::with_seed(writes), BTreeMap::new());
        let mut load = t.load().unwrap();
        for write in 0..writes {
            // Keys of every length around the sort's digits, which share long prefixes.
            let [p, c] = [0, 1].map(|_| {
                let mut key = vec![2; random.usize(..26)];
                key.extend((0..random.usize(..2)).map(|_| random.u8(..4)));
                key
            });
            let padding = if write % 5000 == 0 { largest } else { 50 };
            let text = format!("{write}{}", " ".repeat(padding));
            load.put(p.clone(), c.clone(), &text).unwrap();
            expected.insert((p, c), text);
        }
        let rows = expected.len() as u64;
        assert_eq!(counts(load.commit().unwrap()), (rows, writes - rows));
        let expected = expected.into_iter().map(|((p, c), text)| (p, c, text));
        assert!(t.scan().map(Result::unwrap).eq(expected));

        let usage = fixture.db.stats().total;
        let (spilled, user) =
            (usage.writes.load_bytes - usage.space.sstable_bytes, usage.writes.user_bytes);
        assert_eq!((spilled / user).min(2), passes, "{spilled} bytes spilled for {user}");
        assert_eq!(spilled == 0, passes == 0);
        assert_eq!((usage.writes.log_bytes, usage.writes.flush_bytes), (0, 0));
    }
}

#[test]
fn open_loads_share_a_quarter_of_the_budget_and_the_cache_gives_it_up_meanwhile() {
    let fixture = Fixture::with(Options::new().memory_budget(1 << 20).memory_maps(false));
    let t: Texts = NEVER(fixture.builder("t")).compression(Compression::Never).open().unwrap();
    load_of(&t, "a", MANY).commit().unwrap();
    let cache_after_a_scan = || {
        assert_eq!(t.partition("a").count(), MANY as usize);
        fixture.db.stats().memory.cache_bytes
    };
    let spilled = || {
        let usage = fixture.db.stats().total;
        usage.writes.load_bytes - usage.space.sstable_bytes
    };
    let spills = |partition| {
        let before = spilled();
        assert_eq!(load_of(&t, partition, 1_000).commit().unwrap().rows, 1_000);
        spilled() > before
    };

    let large = load_of(&t, "b", MANY);
    assert!(cache_after_a_scan() <= 128 << 10);
    assert!(spills("c"));
    drop(large);
    assert!(cache_after_a_scan() > 256 << 10);
    assert!(!spills("d"));
}

#[test]
fn a_load_wins_over_all_that_came_before_its_commit_and_earlier_snapshots_do_not_see_it() {
    let mut fixture = Fixture::new();
    let t = fixture.texts();
    let load = load_of(&t, "a", 3);
    t.truncate().unwrap();
    t.put("a", 0, &"meanwhile".to_owned()).unwrap();
    t.delete_range("a", 1..).unwrap();
    t.put("a", 3, &"kept".to_owned()).unwrap();
    let snapshot = fixture.db.snapshot().unwrap();
    load.commit().unwrap();
    let before = t.at(&snapshot).unwrap();
    assert!(before.partition("a").map(|row| row.unwrap().1).eq(["meanwhile", "kept"]));
    fixture.everywhere(|db| assert_eq!(value(db, "a", 0), Some(format!("{:100}", 0))));
    fixture.expect_everywhere("a", &[0, 1, 2, 3]);
}

#[test]
fn updates_keep_other_cells_and_a_table_may_gain_a_column_meanwhile() {
    let fixture = Fixture::new();
    let builder = || fixture.db.table("t").partition_key("id").column("a", Type::Int);
    let t: Table<i32, ()> = builder().column("b", Type::Int).open().unwrap();
    t.update(1, ()).set("a", 1).set("b", 1).commit().unwrap();
    let mut load = t.load().unwrap();
    load.update(t.update(1, ()).set("b", 9)).unwrap();
    let wider: Table<i32, ()> = builder().column("c", Type::Int).open().unwrap();
    load.update(wider.update(1, ()).set("c", 3)).unwrap();
    load.update(t.update(1, ()).set("b", 2)).unwrap();
    load.update(t.update(2, ()).set("a", 1).remove("b")).unwrap();
    assert_eq!(counts(load.commit().unwrap()), (2, 2));
    let row: Row = t.get(1, ()).unwrap().unwrap();
    assert_eq!(
        ["a", "b", "c"].map(|c| row.get(c).cloned()),
        [1, 2, 3].map(|v| Some(Value::Int(v)))
    );
}

#[test]
fn times_to_live_count_from_the_commit_and_the_highest_timestamp_wins() {
    let fixture = Fixture::new();
    let t: Texts = fixture.builder("t").caller_timestamps(3600 * SECOND).open().unwrap();
    t.using_timestamp(20).delete("a", 2).unwrap();
    let mut load = t.using_ttl(10 * SECOND).load().unwrap();
    load.put("a", 0, &"brief".to_owned()).unwrap();
    load.set_ttl(None);
    for (c, micros) in [(1, 30), (1, 10), (2, 10)] {
        load.set_timestamp(Some(micros));
        load.put("a", c, &micros.to_string()).unwrap();
    }
    fixture.clock.advance(60 * SECOND);
    load.commit().unwrap();
    fixture.clock.advance(9 * SECOND);
    assert!(t.partition("a").map(|row| row.unwrap().1).eq(["brief", "30"]));
    fixture.clock.advance(SECOND);
    assert_rows(&t, "a", &[1]);
}

#[test]
fn a_load_that_is_open_dropped_or_cut_short_shows_nothing_in_the_directory() {
    let mut fixture = Fixture::new();
    let (t, files) = (fixture.texts(), files_of(fixture.path()));
    let [dropped, closed, mut refused] = [0; 3].map(|_| load_of(&t, "a", MANY));
    assert_eq!(files_of(fixture.path()), files);
    assert!(admin::verify(fixture.path(), |_| {}).unwrap().damage.is_empty());
    drop(dropped);
    fixture.db.close().unwrap();
    assert_refused(refused.put("a", 1, &String::new()), ErrorKind::Closed, "closed");
    assert_refused(closed.commit(), ErrorKind::Closed, "closed");
    let but_the_status = files.iter().filter(|file| !file.ends_with("widerow.status"));
    assert!(files_of(fixture.path()).iter().eq(but_the_status));

    // What a crash leaves between the making of a spill and the removal of its name.
    std::fs::write(fixture.path().join("000099.spill"), "").unwrap();
    assert!(admin::verify(fixture.path(), |_| {}).unwrap().damage.is_empty());
    fixture.reopen();
    assert_eq!(files_of(fixture.path()), files);
    assert_rows(&fixture.texts(), "a", &[]);
}

#[test]
fn a_close_during_a_commit_leaves_the_load_whole_or_no_file_of_it() {
    let mut fixture = Fixture::new();
    let load = load_of(&fixture.texts(), "a", 4 * MANY);
    let commit = std::thread::spawn(|| load.commit());
    while !commit.is_finished() && files_ending(fixture.path(), "sst").is_empty() {
        std::thread::yield_now();
    }
    fixture.db.close().unwrap();
    let has_files = !files_ending(fixture.path(), "sst").is_empty();
    let outcome = commit.join().unwrap().map(|loaded| loaded.rows).map_err(|error| error.kind());
    assert_eq!(outcome, if has_files { Ok(4 * MANY as u64) } else { Err(ErrorKind::Closed) });
    fixture.reopen();
    assert_eq!(fixture.texts().scan().count() as u64, outcome.unwrap_or(0));
}

/// Each increment comes before the load and is overwritten, or sees it.
#[test]
fn no_increment_beside_a_commit_wins_over_the_load_without_having_seen_it() {
    const LOADED: i64 = 1 << 40;
    let fixture = Fixture::new();
    let t: Table<i32, (), i64> = fixture.db.table("t").partition_key("id").open().unwrap();
    let mut load = t.load().unwrap();
    (0..4 * MANY).for_each(|id| load.put(id, (), &LOADED).unwrap());
    let (commit, mut after) = (std::thread::spawn(|| load.commit()), 0);
    while !commit.is_finished() {
        after += i64::from(t.increment(0, (), "value", 1).unwrap() > LOADED);
    }
    commit.join().unwrap().unwrap();
    assert_eq!(t.get(0, ()).unwrap(), Some(LOADED + after));
}

thread_local!(static INTERRUPTION: Cell<Option<Box<dyn FnOnce()>>> = const { Cell::new(None) });

/// A read asks the time after it has taken its view, and before it looks into the memtables.
struct InterruptingClock;

impl Clock for InterruptingClock {
    fn now(&self) -> SystemTime {
        INTERRUPTION.take().into_iter().for_each(|interrupt| interrupt());
        SystemTime::now()
    }
}

#[test]
fn a_read_that_misses_a_load_misses_the_writes_after_it_too() {
    let directory = tempfile::tempdir().unwrap();
    let db = Options::new().clock(Arc::new(InterruptingClock)).open(directory.path()).unwrap();
    let t: Texts = db.table("t").partition_key("p").clustering_key("c").open().unwrap();
    let overtake = |partition: &'static str| {
        let t = t.clone();
        INTERRUPTION.set(Some(Box::new(move || {
            load_of(&t, partition, 1).commit().unwrap();
            t.put(partition, 1, &"after the load".to_owned()).unwrap();
        })));
    };
    overtake("scan");
    assert_eq!(t.partition("scan").count(), 0);
    overtake("many");
    assert_eq!(t.get_many([("many", 0), ("many", 1)]).unwrap(), [None, None]);
    overtake("get");
    assert_eq!(t.get("get", 1).unwrap(), None);
    assert_eq!(t.scan().count(), 6);
}

#[test]
fn no_strategy_rewrites_a_load_that_overlaps_nothing() {
    for strategy in ALL_STRATEGIES {
        let fixture = Fixture::new();
        let t: Texts = strategy(fixture.builder("t")).open().unwrap();
        for partition in ["a", "b", "c", "d", "e"] {
            // Whole files, but for the last, which is not small enough to be merged with a neighbour.
            load_of(&t, partition, 3_700).commit().unwrap();
        }
        fixture.db.settle().unwrap();
        let table = &fixture.db.stats().tables[0];
        assert_eq!(table.usage.writes.compaction_bytes, 0, "{}", table.strategy);
        assert_eq!(t.scan().count(), 5 * 3_700);
    }
}

#[test]
fn a_load_that_makes_a_table_large_is_compressed_at_once() {
    let bytes = |compression| {
        let fixture = Fixture::new();
        let t: Texts = fixture.builder("t").compression(compression).open().unwrap();
        load_of(&t, "a", 4 * MANY).commit().unwrap();
        fixture.db.settle().unwrap();
        let table = &fixture.db.stats().tables[0];
        assert_eq!((table.runs.len(), table.runs[0].level), (1, LAST_LEVEL));
        assert_eq!(table.usage.writes.compaction_bytes, 0);
        table.runs[0].bytes
    };
    assert!(2 * bytes(Compression::Cold) < bytes(Compression::Never));
}

#[test]
fn fifo_does_not_uncover_a_write_that_was_in_memory_when_the_load_replaced_it() {
    let fixture = Fixture::new();
    let t: Texts = fixture.builder("t").compaction(Fifo::keeping(1)).open().unwrap();
    t.put("a", 0, &"replaced".to_owned()).unwrap();
    load_of(&t, "a", MANY).commit().unwrap();
    fixture.db.settle().unwrap();
    assert_eq!(t.get("a", 0).unwrap(), None);
}

#[test]
fn what_a_load_cannot_take_is_refused_by_name_and_leaves_it_usable() {
    use ErrorKind::{InvalidInput, NotFound, ReadOnly, TooLarge};
    let fixture = Fixture::new();
    let (t, text) = (fixture.texts(), "text".to_owned());
    let other: Texts = fixture.builder("other").open().unwrap();
    let view = Options::new().read_only(true).open(fixture.path()).unwrap();
    let seen: Texts = view.table("t").open().unwrap();
    assert_refused(seen.load(), ReadOnly, "read-only");

    let mut load = t.load().unwrap();
    assert_refused(load.put(&*"k".repeat(70_000), 1, &text), TooLarge, "table t");
    assert_refused(load.update(other.update("a", 1).insert()), InvalidInput, "another table");
    assert_refused(load.update(t.update("a", 2).insert().if_absent()), InvalidInput, "conditions");
    load.set_timestamp(Some(1));
    assert_refused(load.put("a", 3, &text), InvalidInput, "timestamps");
    load.set_timestamp(None);
    load.put("a", 4, &text).unwrap();
    assert_eq!(counts(load.commit().unwrap()), (1, 0));
    assert_rows(&t, "a", &[4]);
    assert_rows(&seen, "a", &[]);
    assert_eq!(counts(t.load().unwrap().commit().unwrap()), (0, 0));

    let mut orphan = load_of(&other, "a", MANY);
    fixture.db.drop_table("other").unwrap();
    let namesake: Texts = fixture.builder("other").open().unwrap();
    assert_refused(orphan.put("a", 1, &text), NotFound, "dropped");
    assert_refused(orphan.commit(), NotFound, "dropped");
    assert_rows(&namesake, "a", &[]);
}

#[test]
fn an_update_takes_no_expiry_from_a_put_of_its_load_that_a_tombstone_hides() {
    let fixture = Fixture::new();
    let t: Texts = fixture.builder("t").caller_timestamps(100 * SECOND).open().unwrap();
    t.delete_partition("a").unwrap();
    let mut load = t.using_ttl(5 * SECOND).load().unwrap();
    load.set_timestamp(Some(1));
    load.put("a", 1, &"hidden".to_owned()).unwrap();
    load.set_timestamp(None);
    load.set_ttl(None);
    load.update(t.update("a", 1).set("value", "lasting")).unwrap();
    load.commit().unwrap();
    fixture.pass(10 * SECOND);
    assert_eq!(t.get("a", 1).unwrap().as_deref(), Some("lasting"));
}
