//! tests/data/format-1 is a database that format version 1 wrote. It must open whole for ever.
//!
//! Until the first release, a deliberate change of the format writes it anew:
//!
//! ```sh
//! WIDEROW_REWRITE_FORMAT=1 cargo test --test suite format::
//! ```

use std::fs;
use std::path::Path;
use std::time::Duration;

use widerow::compaction::SizeTiered;
use widerow::{Compression, Date, Db, Filter, Options, Row, Table, Timestamp, Type, Uuid, Value};

use crate::fixture::{Fixture, Texts, assert_rows, copy_of, files_ending, files_of, fill};

const STORED: &str = "tests/data/format-1";
const HOUR: Duration = Duration::from_hours(1);
const ROOMY_ROWS: i32 = 16;
const LONG_TABLES: [(&str, Compression, Filter); 2] = [
    ("plain", Compression::Never, Filter::Blocked(10)),
    ("packed", Compression::Always, Filter::Classic(10)),
];

/// A column of each type, named after it.
fn columns() -> Vec<(Type, Value)> {
    let uuid = |bits| Value::Uuid(Uuid::from_u128(bits));
    vec![
        (Type::Boolean, Value::Boolean(true)),
        (Type::TinyInt, Value::TinyInt(-8)),
        (Type::SmallInt, Value::SmallInt(-1_600)),
        (Type::Int, Value::Int(-320_000)),
        (Type::BigInt, Value::BigInt(-64 << 40)),
        (Type::Varint, Value::Varint(-128 << 100)),
        (Type::Float, Value::Float(-1.5)),
        (Type::Double, Value::Double(2.25e100)),
        (Type::Text, Value::Text("é\0\u{1}".into())),
        (Type::Blob, Value::Blob(vec![0, 1, 0xff])),
        (Type::Timestamp, Value::Timestamp(Timestamp(-1_000))),
        (Type::Date, Value::Date(Date(20_000))),
        (Type::Uuid, uuid(0x0123_4567_89ab_4def_8123_4567_89ab_cdef)),
        (Type::TimeUuid, uuid(0x0123_4567_89ab_1def_8123_4567_89ab_cdef)),
    ]
}

fn row_of_each_type() -> Row {
    columns().into_iter().map(|(of, value)| (of.to_string(), value)).collect()
}

fn key_of_each_type() -> Vec<Value> {
    columns().into_iter().map(|(_, value)| value).collect()
}

/// Writes all of it twice: to partition 0, which is flushed, and to 1, which stays in the log.
/// What only CQL makes: a keyspace, a user type, every other type in a key and in a cell, a
/// dropped column, indexes and a view.
const SHOP: &str = "
    CREATE KEYSPACE shop WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 2};
    USE shop;
    CREATE TYPE point (x int, y text);
    CREATE TABLE t (
        k int, c tuple<decimal, inet, time, varint, point, list<int>, map<text, set<int>>>,
        s int STATIC, gone int, v text, d duration, e vector<float, 2>, l list<text>,
        m map<decimal, inet>, p point, t set<time>, PRIMARY KEY (k, c)
    ) WITH CLUSTERING ORDER BY (c DESC) AND comment = 'kept';
    CREATE INDEX ON t (v);
    CREATE INDEX ON t (entries(m));
    INSERT INTO t (k, c, s, gone, v, d, e, l, m, p, t) VALUES (
        1, (-1.5, '::1', '01:02:03', 1234567890123456789012345678901234567890, {x: 1}, [2], {'a': {3}}),
        4, 5, 'v', 1mo2d3s, [0.5, 1], ['b'], {2.5: '10.0.0.1'}, {y: 'y'}, {'04:05:06'});
    ALTER TABLE t DROP gone;
    CREATE MATERIALIZED VIEW by_v AS SELECT v, k, c, l FROM t
        WHERE v IS NOT NULL AND k > 0 AND c IS NOT NULL PRIMARY KEY (v, k, c);";

fn assert_shop_is_whole(db: &Db) {
    let rows = |query: &str| {
        let rows = db.execute(query).unwrap().map(|row| row.unwrap().into_values());
        rows.flatten().map(|value| value.unwrap().to_string()).collect::<Vec<_>>().join(" | ")
    };
    let key = "(-1.5, '0:0:0:0:0:0:0:1', '01:02:03.000000000', 1234567890123456789012345678901234567890, \
               {x: 1, y: null}, [2], {'a': {3}})";
    let cells = "4 | 1mo2d3s | [0.5, 1.0] | ['b'] | {2.5: '10.0.0.1'} | {x: null, y: 'y'} | \
                 {'04:05:06.000000000'} | v";
    for relation in ["k = 1", "v = 'v'", "m[2.5] = '10.0.0.1'"] {
        assert_eq!(
            rows(&format!("SELECT * FROM shop.t WHERE {relation}")),
            format!("1 | {key} | {cells}")
        );
    }
    assert_eq!(
        rows(&format!("SELECT l FROM shop.by_v WHERE v = 'v' AND k = 1 AND c = {key}")),
        "['b']"
    );
    let described = rows("DESCRIBE KEYSPACE shop");
    for part in ["'replication_factor': '2'", "CREATE TYPE shop.point", "'kept'", "k > 0"] {
        assert!(described.contains(part), "{described}");
    }
}

fn write(fixture: &Fixture) {
    let db = &fixture.db;
    let mut session = db.session();
    for statement in widerow::cql::Script::parse(SHOP).unwrap().statements() {
        session.run(&statement).unwrap();
    }
    let declare = |name| {
        let table = db.table(name).partition_key("p").column("p", Type::Int);
        columns().iter().fold(table, |table, (of, _)| table.column(&of.to_string(), of.clone()))
    };
    let typed: Table = declare("typed").token_order().open().unwrap();
    let keyed = columns().into_iter().enumerate().fold(declare("keyed"), |table, (at, (of, _))| {
        let name = &of.to_string();
        if at % 2 == 0 { table.clustering_key(name) } else { table.clustering_key_desc(name) }
    });
    let keyed: Table = keyed.open().unwrap();
    let dynamic: Table<i32, ()> = db.table("dynamic").partition_key("p").open().unwrap();
    let counters = db.table("counters").partition_key("p").column("value", Type::Counter);
    let counters: Table<i32, (), i64> = counters.compaction(SizeTiered::default()).open().unwrap();
    let stamped: Texts = fixture.builder("stamped").caller_timestamps(24 * HOUR).open().unwrap();
    let brief: Texts = fixture.builder("brief").default_ttl(HOUR).open().unwrap();
    let long = LONG_TABLES.map(|(name, compression, filter)| {
        let t: Texts =
            fixture.builder(name).compression(compression).filter(filter).open().unwrap();
        ["0", "1", "gone 0", "gone 1"].iter().for_each(|p| fill(&t, p, 0..20));
        t
    });
    // Enough blocks of large enough rows for the file to have shortcuts.
    let roomy: Texts = fixture.builder("roomy").open().unwrap();
    (0..ROOMY_ROWS).for_each(|c| roomy.put("p", c, &roomy_text(c)).unwrap());
    // One that lies in a value file.
    roomy.put("apart", 0, &roomy_text(0).repeat(3)).unwrap();
    db.compact().unwrap();

    for p in [0, 1] {
        db.flush().unwrap();
        typed.put(p, (), &row_of_each_type()).unwrap();
        keyed.put(p, key_of_each_type(), &Row::new()).unwrap();
        dynamic.put(p, (), &row_of_each_type().with("removed", 1)).unwrap();
        dynamic.update(p, ()).remove("removed").set("token", "x").ttl(HOUR).commit().unwrap();
        counters.increment(p, (), "value", 40).unwrap();
        counters.increment(0, (), "value", 1).unwrap();

        let p = &p.to_string();
        fill(&stamped.using_timestamp(100), p, [1]);
        stamped.using_timestamp(200).delete(p, 2).unwrap();
        fill(&brief, p, [1]);
        fill(&brief.using_ttl(Duration::ZERO), p, [2]);
        let mut batch = db.batch();
        for t in &long {
            batch.delete_range(t, p, 3..18).unwrap();
            batch.delete(t, p, 0).unwrap();
            batch.delete_partition(t, format!("gone {p}")).unwrap();
        }
        batch.commit().unwrap();
    }
}

fn roomy_text(c: i32) -> String {
    format!("{c:02}").repeat(900)
}

fn texts(db: &Db, name: &str) -> Texts {
    db.table(name).open().unwrap()
}

fn untyped(db: &Db, name: &str) -> Table {
    db.table(name).open().unwrap()
}

fn assert_whole(db: &Db, ttl_has_passed: bool) {
    let names =
        ["brief", "counters", "dynamic", "keyed", "packed", "plain", "roomy", "stamped", "typed"];
    let (in_shop, in_main): (Vec<_>, Vec<_>) =
        db.table_names().into_iter().partition(|name| name.starts_with("shop."));
    assert_eq!(in_main, names);
    assert!(in_shop.contains(&"shop.t".to_owned()));
    assert_shop_is_whole(db);
    let rows = names.map(|name| untyped(db, name).scan().map(Result::unwrap).count());
    assert_eq!(rows, [if ttl_has_passed { 2 } else { 4 }, 2, 2, 2, 8, 8, 17, 2, 2]);
    assert_eq!(texts(db, "roomy").get("apart", 0).unwrap(), Some(roomy_text(0).repeat(3)));
    for c in 0..ROOMY_ROWS {
        assert_eq!(texts(db, "roomy").get("p", c).unwrap(), Some(roomy_text(c)));
    }

    let counters: Table<i32, (), i64> = db.table("counters").open().unwrap();
    for (p, count) in [(0, 42), (1, 40)] {
        let each_type = row_of_each_type();
        assert_eq!(untyped(db, "typed").get(p, ()).unwrap(), Some(each_type.clone()));
        let dynamic = if ttl_has_passed { each_type } else { each_type.with("token", "x") };
        assert_eq!(untyped(db, "dynamic").get(p, ()).unwrap(), Some(dynamic));
        let keyed = untyped(db, "keyed");
        assert_eq!(keyed.partition(p).next().unwrap().unwrap().0, key_of_each_type());
        assert!(keyed.get(p, key_of_each_type()).unwrap().is_some());
        assert_eq!(counters.get(p, ()).unwrap(), Some(count));

        let p = &p.to_string();
        // Its tombstone must still hide a write that arrives late.
        fill(&texts(db, "stamped").using_timestamp(150), p, [2]);
        assert_rows(&texts(db, "stamped"), p, &[1]);
        assert_rows(&texts(db, "brief"), p, if ttl_has_passed { &[2] } else { &[1, 2] });
        for (name, ..) in LONG_TABLES {
            assert_rows(&texts(db, name), p, &[1, 2, 18, 19]);
            assert_eq!(texts(db, name).get(p, 19).unwrap(), Some(format!("{:100}", 19)));
        }
    }
}

#[test]
fn a_database_in_format_version_1_opens_whole() {
    let (mut fixture, stored) = (Fixture::with(Options::new()), Path::new(STORED));
    if std::env::var_os("WIDEROW_REWRITE_FORMAT").is_some() {
        write(&fixture);
        let remains = fixture.remains();
        _ = fs::remove_dir_all(stored);
        fs::create_dir_all(stored).unwrap();
        for file in files_of(remains.path()) {
            fs::copy(&file, stored.join(file.file_name().unwrap())).unwrap();
        }
    }
    assert!(!files_ending(stored, "log").is_empty());

    // A writer would soon compact the deleted rows away.
    let stats = Options::new().read_only(true).open(copy_of(stored).path()).unwrap().stats();
    let table = |name| stats.tables.iter().find(|table| table.name == name).unwrap();
    let bytes = |name| table(name).usage.space.sstable_bytes;
    assert!(bytes("packed") * 2 < bytes("plain"));
    assert_ne!(table("counters").strategy, table("plain").strategy);

    fixture.move_to(copy_of(stored));
    fixture.everywhere(|db| assert_whole(db, false));

    fixture.move_to(copy_of(stored));
    fixture.clock.advance(HOUR);
    fixture.everywhere(|db| assert_whole(db, true));
}
