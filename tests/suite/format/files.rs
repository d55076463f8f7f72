//! What the manifest and the files can hold beside rows: settings, loads, and tables that were emptied or dropped.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use widerow::{Compression, Db, Filter, Table, TableBuilder};

use super::texts;
use crate::fixture::{ALL_STRATEGIES, Fixture, Texts, assert_rows, fill};

/// Enough for several blocks of the index, and two shards of the filter.
const LOADED_ROWS: i32 = 15_000;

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

fn large_text() -> String {
    "large ".repeat(1000)
}

/// Returns what writes one partition.
pub fn create(fixture: &Fixture) -> impl Fn(i32) {
    let db = &fixture.db;
    tuned(db).for_each(|table| fill(&table.open().unwrap(), "p", [1]));
    let orders: Table<i32, (), Order> = db.table("orders").partition_key("p").open().unwrap();
    let large: Texts = fixture.builder("large").compression(Compression::Always).open().unwrap();

    move |p| {
        if p == 0 {
            let loaded = db.table("loaded").partition_key("p").compression(Compression::Always);
            let loaded: Table<i32, (), ()> = loaded.open().unwrap();
            let mut load = loaded.load().unwrap();
            (0..LOADED_ROWS).for_each(|p| load.put(p, (), &()).unwrap());
            load.commit().unwrap();
        }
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

/// `db` is read-only, so a table opens with settings only if they are those that it has.
pub fn assert_settings_are_kept(db: &Db) {
    tuned(db).for_each(|table| assert_rows(&table.open().unwrap(), "p", &[1]));

    let stats = db.stats();
    let table = |name| stats.tables.iter().find(|table| table.name == name).unwrap();
    let bytes = |name| table(name).usage.space.sstable_bytes;
    assert!(bytes("packed") * 2 < bytes("plain"));
    assert_eq!(table("roomy").apart.files, 1);
    assert!((1..1000).contains(&table("large").apart.bytes));
    assert_eq!(table("loaded").usage.writes.load_bytes, bytes("loaded"));
}

pub fn assert_whole(db: &Db) {
    let orders: Table<i32, (), Order> = db.table("orders").open().unwrap();
    for p in [0, 1] {
        assert_eq!(orders.get(p, ()).unwrap(), Some(order()));
        assert_eq!(texts(db, "large").get("p", p).unwrap(), Some(large_text()));
    }
    let loaded: Table<i32, (), ()> = db.table("loaded").open().unwrap();
    assert!(loaded.scan().map(|row| row.unwrap().0).eq(0..LOADED_ROWS));
    assert!((0..LOADED_ROWS).step_by(97).all(|p| loaded.get(p, ()).unwrap().is_some()));
    assert_rows(&texts(db, "emptied"), "p", &[2]);
    assert!(!db.table_names().contains(&"dropped".to_owned()));
}
