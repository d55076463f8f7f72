//! Tables of the typed API: each plain type in a key and in a cell, and each kind of write.

use widerow::{Compression, Date, Db, Filter, Row, Table, Timestamp, Type, Uuid, Value};

use super::{HOUR, Opened, texts};
use crate::fixture::{Fixture, Texts, assert_rows, fill};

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

/// With the types that only a dynamic table or CQL can hold.
fn dynamic_row() -> Row {
    let others = [
        (Type::Time, "01:02:03"),
        (Type::Inet, "10.0.0.1"),
        (Type::Decimal, "-1.50"),
        (Type::Duration, "1mo2d3s"),
    ];
    let with = |row: Row, (of, text): (Type, _)| {
        row.with(of.to_string(), Value::parse(&of, text).unwrap())
    };
    others.into_iter().fold(row_of_each_type(), with)
}

fn key_of_each_type() -> Vec<Value> {
    columns().into_iter().map(|(_, value)| value).collect()
}

/// Returns what writes one partition.
pub fn create(fixture: &Fixture) -> impl Fn(i32) {
    let db = &fixture.db;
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
    let counters: Table<i32, (), i64> = counters.open().unwrap();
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
    // One that lies in a blob file.
    roomy.put("apart", 0, &roomy_text(0).repeat(3)).unwrap();

    move |p| {
        typed.put(p, (), &row_of_each_type()).unwrap();
        keyed.put(p, key_of_each_type(), &Row::new()).unwrap();
        dynamic.put(p, (), &dynamic_row().with("removed", 1)).unwrap();
        dynamic.update(p, ()).set_serialized("nested", &[(1, "a")]).commit().unwrap();
        dynamic.update(p, ()).remove("removed").set("token", "x").ttl(HOUR).commit().unwrap();
        counters.increment(p, (), "value", 40).unwrap();
        counters.increment(0, (), "value", 1).unwrap();

        let p = &p.to_string();
        fill(&stamped.using_timestamp(100), p, [1]);
        stamped.using_timestamp(200).delete(p, 2).unwrap();
        fill(&brief, p, [1]);
        fill(&brief.using_ttl(widerow::FOREVER), p, [2]);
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

fn untyped(db: &Db, name: &str) -> Table {
    db.table(name).open().unwrap()
}

pub fn assert_whole(db: &Db, opened: Opened) {
    let ttl_has_passed = opened == Opened::AnHourLater;
    let names =
        ["brief", "counters", "dynamic", "keyed", "packed", "plain", "roomy", "stamped", "typed"];
    let rows = names.map(|name| untyped(db, name).scan().map(Result::unwrap).count());
    assert_eq!(rows, [if ttl_has_passed { 2 } else { 4 }, 2, 2, 2, 8, 8, 17, 2, 2]);
    assert_eq!(texts(db, "roomy").get("apart", 0).unwrap(), Some(roomy_text(0).repeat(3)));
    for c in 0..ROOMY_ROWS {
        assert_eq!(texts(db, "roomy").get("p", c).unwrap(), Some(roomy_text(c)));
    }

    let counters: Table<i32, (), i64> = db.table("counters").open().unwrap();
    for (p, count) in [(0, 42), (1, 40)] {
        assert_eq!(untyped(db, "typed").get(p, ()).unwrap(), Some(row_of_each_type()));
        let dynamic = dynamic_row().with("nested", vec![0x91, 0x92, 1, 0xa1, b'a']);
        let dynamic = if ttl_has_passed { dynamic } else { dynamic.with("token", "x") };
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
