//! What the manifest and the files can hold beside rows: settings, loads, and tables that were emptied or dropped.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use widerow::{Compression, Db, Filter, Table, TableBuilder};

use super::{HOUR, Opened, texts};
use crate::fixture::{ALL_STRATEGIES, Fixture, Texts, assert_rows, fill};

/// Enough for two shards of a filter.
const LOADED_ROWS: i32 = 15_000;
const LOADED: [(&str, Filter); 2] =
    [("loaded", Filter::Blocked(10)), ("classic", Filter::Classic(10))];
/// Enough for a run of several files, and for several blocks of a file's index.
const WIDE_ROWS: i32 = 1_000;

/// Each way in which serde's types become cells.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    state: State,
    payment: Payment,
    lines: BTreeMap<String, Vec<u16>>,
    total: u64,
    digest: [u8; 2],
    note: Option<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum State {
    Sent,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Payment {
    Card { last_digits: u16 },
}

fn order() -> Order {
    Order {
        state: State::Sent,
        payment: Payment::Card { last_digits: 1234 },
        lines: [("tea".to_owned(), vec![1, 300])].into(),
        total: u64::MAX,
        digest: [0, 0xff],
        note: None,
    }
}

/// One table for each strategy.
fn tuned(db: &Db) -> impl Iterator<Item = TableBuilder<'_>> {
    ALL_STRATEGIES.iter().enumerate().map(|(at, strategy)| {
        let table = db.table(&format!("tuned {at}")).partition_key("p").clustering_key("c");
        strategy(table).filter(Filter::None).rows_apart(None)
    })
}

/// It does not fit the first segment of a log.
fn large_text() -> String {
    "large ".repeat(12_000)
}

fn wide_text(c: i32) -> String {
    format!("{c:3000}")
}

/// Returns what writes one partition.
pub fn create(fixture: &Fixture) -> impl Fn(i32) {
    let db = &fixture.db;
    tuned(db).for_each(|table| fill(&table.open().unwrap(), "p", [1]));
    let orders: Table<i32, (), Order> = db.table("orders").partition_key("p").open().unwrap();
    let large: Texts = fixture.builder("large").compression(Compression::Always).open().unwrap();

    let wide: Texts = fixture.builder("wide").compression(Compression::Always).open().unwrap();
    (0..WIDE_ROWS).for_each(|c| wide.put(format!("{c:04}"), c, &wide_text(c)).unwrap());
    let lapsed: Texts = fixture.builder("lapsed").caller_timestamps(24 * HOUR).open().unwrap();
    let lapsing = lapsed.using_timestamp(-5).using_ttl(Duration::from_secs(1));
    lapsing.update("p", 1).set("value", "gone").commit().unwrap();

    move |p| {
        for (name, filter) in LOADED.into_iter().filter(|_| p == 0) {
            let loaded = db.table(name).partition_key("p").compression(Compression::Always);
            let loaded: Table<i32, (), ()> = loaded.filter(filter).open().unwrap();
            let mut load = loaded.load().unwrap();
            (0..LOADED_ROWS).for_each(|p| load.put(p, (), &()).unwrap());
            load.commit().unwrap();
        }
        large.update("brief", p).set("value", large_text()).ttl(HOUR).commit().unwrap();
        orders.put(p, (), &order()).unwrap();
        large.put("p", p, &large_text()).unwrap();

        // The log keeps rows of these two that a replay must skip.
        let [emptied, dropped] =
            ["emptied", "dropped"].map(|name| fixture.builder(name).open().unwrap());
        fill(&dropped, "p", [1]);
        db.drop_table("dropped").unwrap();
        fill(&emptied, "p", [1]);
        emptied.truncate().unwrap();
        fill(&emptied, "p", [2]);
    }
}

/// Opening a table changes the manifest unless its settings are those that are stored.
pub fn assert_settings_are_kept(db: &Db) {
    db.settle().unwrap();
    let manifest_bytes = || db.stats().total.writes.manifest_bytes;
    let before = manifest_bytes();
    tuned(db).for_each(|table| assert_rows(&table.open().unwrap(), "p", &[1]));
    assert_eq!(manifest_bytes(), before);
    let _: Texts = db.table("tuned 0").rows_apart(Some(99)).open().unwrap();
    assert!(manifest_bytes() > before);
}

/// Before any compaction.
pub fn assert_shape(db: &Db) {
    let stats = db.stats();
    let table = |name| stats.tables.iter().find(|table| table.name == name).unwrap();
    let bytes = |name| table(name).usage.space.sstable_bytes;
    assert!(bytes("packed") * 2 < bytes("plain"));
    assert_eq!(table("roomy").apart.files, 1);
    assert!((1..10_000).contains(&table("large").apart.bytes));
    assert!(table("wide").runs[0].files > 1);
    assert_eq!(table("loaded").usage.writes.load_bytes, bytes("loaded"));
}

pub fn assert_whole(db: &Db, opened: Opened) {
    let orders: Table<i32, (), Order> = db.table("orders").open().unwrap();
    for p in [0, 1] {
        assert_eq!(orders.get(p, ()).unwrap(), Some(order()));
        assert_eq!(texts(db, "large").get("p", p).unwrap(), Some(large_text()));
        let brief = (opened == Opened::AtOnce).then(large_text);
        assert_eq!(texts(db, "large").get("brief", p).unwrap(), brief);
    }
    for (name, _) in LOADED {
        let loaded: Table<i32, (), ()> = db.table(name).open().unwrap();
        assert!(loaded.scan().map(|row| row.unwrap().0).eq(0..LOADED_ROWS));
        assert!((0..LOADED_ROWS).step_by(97).all(|p| loaded.get(p, ()).unwrap().is_some()));
    }
    let wide = texts(db, "wide");
    assert!((0..WIDE_ROWS).all(|c| wide.get(format!("{c:04}"), c).unwrap() == Some(wide_text(c))));
    // What is left of the expired cell must hide an older write.
    texts(db, "lapsed").using_timestamp(-6).update("p", 1).set("value", "late").commit().unwrap();
    assert_rows(&texts(db, "lapsed"), "p", &[]);
    assert_rows(&texts(db, "emptied"), "p", &[2]);
    assert!(!db.table_names().contains(&"dropped".to_owned()));
}
