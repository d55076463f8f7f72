//! Rows that are stored as columns read just as whole rows do, through every interface.

use std::fs::{self, File};
use std::num::NonZeroUsize;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use widerow::{
    Compression, Date, Db, ErrorKind, Options, Result, Row, Scan, Table, Timestamp, Uuid, Value,
    admin,
};

use crate::fixture::{Fixture, NEVER, assert_refused, files_ending};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Reading {
    gauge: f64,
    single: f32,
    count: u64,
    small: i8,
    is_up: bool,
    day: Date,
    seen: Timestamp,
    label: String,
    note: Option<String>,
    id: Option<Uuid>,
    tags: Vec<i32>,
}

type Readings = Table<String, i32, Reading>;

const NAMES: [&str; 13] = [
    "p", "c", "tags", "gauge", "single", "count", "small", "is_up", "day", "seen", "label", "note",
    "id",
];

fn reading(random: &mut Rng, c: i32) -> Reading {
    let words = ["disk ", "full ", "again ", "résumé ", "ok "];
    Reading {
        gauge: f64::from(random.i32(-5000..5000)) / 100.0,
        single: f32::from(random.i8(..)) / 4.0,
        count: if random.u16(..) < 50 { u64::MAX } else { random.u64(..70_000) },
        small: random.i8(-3..3),
        is_up: random.bool(),
        day: Date(c / 100 - 3),
        seen: Timestamp(i64::from(c) * 1000),
        label: ["", "web", "database"][random.usize(..3)].to_owned(),
        note: random
            .bool()
            .then(|| (0..random.usize(..9)).map(|_| words[random.usize(..5)]).collect()),
        id: (random.u8(..) < 30).then(|| Uuid::from_u128(random.u128(..))),
        tags: vec![1; random.usize(..2)],
    }
}

/// The tables `packed` and `whole`, which get the same writes: long runs of puts, and all that interrupts those.
fn twins(seed: u64) -> (Fixture, [Readings; 2]) {
    let (fixture, random) = (Fixture::with(Options::new()), &mut Rng::with_seed(seed));
    let tables = [("packed", Compression::Cold), ("whole", Compression::Never)].map(
        |(name, compression)| {
            let table = fixture.db.table(name).partition_key("p").compression(compression);
            let table = if seed.is_multiple_of(2) {
                table.clustering_key("c")
            } else {
                table.clustering_key_desc("c")
            };
            NEVER(table).open().unwrap()
        },
    );
    let both = |write: &dyn Fn(&Readings) -> Result<()>| tables.iter().try_for_each(write).unwrap();
    for round in 0..4 {
        for p in ["a", "b", "c"] {
            let ttl = [widerow::FOREVER, Duration::from_secs(30), Duration::from_hours(1)]
                [random.usize(..3)];
            let start = random.i32(-300..600);
            for c in (start..start + 400).step_by(random.usize(1..3)) {
                let row = reading(random, c);
                both(&|t| t.using_ttl(ttl).put(p, c, &row));
            }
            let (c, row) = (start + random.i32(0..400), reading(random, 0));
            both(&|t| t.put(p, c, &row));
            both(&|t| t.update(p, c).set("gauge", 0.1 + 0.2).commit());
            let c = random.i32(-300..900);
            both(&|t| t.delete(p, c));
            both(&|t| t.delete_range(p, c + 50..c + 70));
        }
        match round {
            1 => fixture.db.compact().unwrap(),
            0 | 2 => fixture.db.flush().unwrap(),
            _ => {}
        }
    }
    assert!(
        !fixture.db.stats().tables[0].columns.is_empty()
            && fixture.db.stats().tables[1].columns.is_empty()
    );
    (fixture, tables)
}

/// Checks before and after some rows expire, and once all lie in one run.
fn at_each_stage(check: impl Fn(&Db, &[Readings; 2], &mut Rng)) {
    for seed in 0..6 {
        let ((fixture, tables), random) = (twins(seed), &mut Rng::with_seed(seed));
        check(&fixture.db, &tables, random);
        fixture.clock.advance(Duration::from_secs(40));
        check(&fixture.db, &tables, random);
        fixture.db.compact().unwrap();
        check(&fixture.db, &tables, random);
    }
}

fn all<T>(rows: impl Iterator<Item = Result<T>>) -> Vec<T> {
    rows.map(Result::unwrap).collect()
}

#[test]
fn structs_are_the_same_from_either_end_and_wherever_a_scan_turns() {
    at_each_stage(|_, [packed, whole], random| {
        assert_eq!(all(packed.scan()), all(whole.scan()));
        assert_eq!(all(packed.scan().rev()), all(whole.scan().rev()));
        for _ in 0..30 {
            let (start, count) = (random.i32(-400..900), random.usize(..120));
            assert_eq!(packed.get("b", start).unwrap(), whole.get("b", start).unwrap());
            let [mut one, mut other] =
                [packed, whole].map(|t| t.partition("b").range(start..start + 200));
            for _ in 0..count {
                match random.u8(..40) {
                    0 => assert_eq!(
                        all(one.next_back().into_iter()),
                        all(other.next_back().into_iter())
                    ),
                    1 => assert_eq!(
                        one.next_ref().unwrap().map(|row| row.decode().unwrap()),
                        other.next_ref().unwrap().map(|row| row.decode().unwrap())
                    ),
                    2 => (one, other) = (one.range(start + 5..), other.range(start + 5..)),
                    _ => assert_eq!(all(one.next().into_iter()), all(other.next().into_iter())),
                }
            }
            assert_eq!(all(one.take(count)), all(other.take(count)));
        }
    });
}

fn by_columns<P: widerow::Key, C: widerow::Key, R: widerow::RowType, T>(
    scan: Scan<P, C, R, T>,
    names: &[&str],
) -> Vec<Vec<Option<Value>>> {
    let (mut scan, mut rows) = (scan.columns(names).unwrap(), Vec::new());
    while let Some(batch) = scan.next_batch().unwrap() {
        for values in batch.columns() {
            let nulls = Vec::from_iter(values.iter().map(|value| value.is_none()));
            assert_eq!(values.nulls(), nulls.contains(&true).then_some(&nulls[..]));
        }
        let row =
            |at| batch.columns().iter().map(|values| values.get(at).map(Value::from)).collect();
        rows.extend((0..batch.len()).map(row));
    }
    rows
}

#[test]
fn a_column_scan_has_the_rows_of_a_scan() {
    at_each_stage(|db, [packed, _], random| {
        let untyped: Table = db.table("whole").open().unwrap();
        let expected = Vec::from_iter(all(untyped.scan()).into_iter().map(|(p, c, row)| {
            let cells = NAMES[2..].iter().map(|name| row.get(name).cloned());
            Vec::from_iter(p.into_iter().chain(c).map(Some).chain(cells))
        }));
        assert_eq!(by_columns(packed.scan(), &NAMES), expected);

        let start = random.i32(-400..900);
        let mut scan = packed.partition("c").range(start..);
        let rest = all(packed.partition("c").range(start..).skip(3));
        scan.nth(2);
        let (mut scan, mut read) = (scan.columns(["c", "gauge"]).unwrap(), Vec::new());
        while let Some([c, gauge]) = scan.next_batch().unwrap().map(|batch| batch.columns()) {
            read.extend(
                c.integers().unwrap().iter().copied().zip(gauge.doubles().unwrap().iter().copied()),
            );
        }
        assert_eq!(read, Vec::from_iter(rest.iter().map(|(c, row)| (i64::from(*c), row.gauge))));
    });
}

fn answer(db: &Db, query: &str) -> Vec<Vec<Option<Value>>> {
    db.execute(query).unwrap().map(|row| row.unwrap().into_values()).collect()
}

#[test]
fn queries_give_the_same_answers() {
    at_each_stage(|db, _, _| {
        for query in [
            "SELECT * FROM {}",
            "SELECT c, note FROM {} WHERE p IN ('a', 'c') AND c > 17 LIMIT 333",
            "SELECT c, label FROM {} WHERE p = 'b' ORDER BY c DESC LIMIT 50",
            "SELECT count(*), count(note), sum(gauge), avg(single), sum(count), avg(count), avg(small) FROM {}",
            "SELECT min(label), max(note), min(day), max(seen), max(id), min(gauge), max(c), label FROM {}",
            "SELECT p, count(*), sum(gauge) FROM {} GROUP BY p",
            "SELECT p, c, count(*) FROM {} GROUP BY p, c LIMIT 200",
            "SELECT sum(gauge) FROM {} WHERE p = 'a' ORDER BY c DESC",
            "SELECT sum(CAST(small AS int)) FROM {}",
            "SELECT p, avg(gauge), count(id) FROM {} WHERE label = 'web' AND gauge > 0 GROUP BY p ALLOW FILTERING",
            "SELECT c, gauge FROM {} WHERE c < 100 AND is_up = true AND note > 'disk' ALLOW FILTERING",
            "SELECT count(*), max(gauge), min(c) FROM {} WHERE label IN ('web', 'db', 'x') AND c >= 9 ALLOW FILTERING",
            "SELECT c, p FROM {} WHERE gauge <= 12.5 AND count >= 3 AND seen > 0 ALLOW FILTERING",
            "SELECT c FROM {} PER PARTITION LIMIT 40",
            "SELECT ttl(gauge), gauge FROM {} WHERE p = 'c'",
        ] {
            assert_eq!(
                answer(db, &query.replace("{}", "packed")),
                answer(db, &query.replace("{}", "whole")),
                "{query}"
            );
        }
    });
}

#[test]
fn lent_batches_and_lent_rows_together_are_the_result() {
    at_each_stage(|db, _, random| {
        let query = "SELECT p, note, c, count FROM packed LIMIT 1500";
        let (mut rows, mut read, mut in_batches) = (db.execute(query).unwrap(), Vec::new(), 0);
        loop {
            let most = NonZeroUsize::new(random.usize(1..2000)).unwrap();
            let row_of = |batch: &widerow::ColumnBatch, at| {
                Vec::from_iter(batch.columns().iter().map(|values| values.get(at).map(Value::from)))
            };
            let lent = rows
                .lend_batch(most, |batch| read.extend((0..batch.len()).map(|at| row_of(batch, at))))
                .unwrap();
            in_batches += lent;
            let start = read.len();
            let take = |row: usize, place: usize, value: widerow::ValueRef<'_>| {
                read.resize(start + row + 1, vec![None; 4]);
                read[start + row][place] = Some(value.into());
            };
            if lent == 0 && rows.lend(most, take).unwrap() == 0 {
                break;
            }
        }
        assert_eq!(read, answer(db, &query.replace("packed", "whole")));
        assert!(in_batches > 0);
    });
}

#[test]
fn a_column_scan_takes_collections_and_dynamic_cells_and_refuses_what_is_not_there() {
    let fixture = Fixture::new();
    for statement in [
        "CREATE TABLE t (p int, c int, s int STATIC, tags set<int>, price decimal, PRIMARY KEY (p, c))",
        "INSERT INTO t (p, c, s, tags, price) VALUES (1, 2, 3, {4, 5}, 6.5)",
        "INSERT INTO t (p, c) VALUES (1, 3)",
    ] {
        answer(&fixture.db, statement);
    }
    let t: Table = fixture.db.table("t").open().unwrap();
    assert_eq!(
        by_columns(t.scan(), &["price", "tags", "c"]),
        answer(&fixture.db, "SELECT price, tags, c FROM t")
    );
    assert_refused(t.scan().columns(["s"]), ErrorKind::SchemaMismatch, "s is static");
    assert_refused(t.scan().columns(["tag"]), ErrorKind::SchemaMismatch, "no column tag");

    let dynamic: Table<String, i32, Row> = fixture.builder("dynamic").open().unwrap();
    dynamic.update("a", 1).set("x", 1).commit().unwrap();
    dynamic.update("a", 2).set("x", "one").commit().unwrap();
    assert_eq!(
        by_columns(dynamic.scan(), &["x", "y"]),
        [[Some(1.into()), None], [Some("one".into()), None]]
    );
}

#[test]
fn a_column_scan_reads_a_field_from_the_newest_of_its_aliases() {
    #[derive(Serialize, Deserialize)]
    struct Both {
        x: Option<i64>,
        y: Option<i64>,
    }
    #[derive(Serialize, Deserialize)]
    struct One {
        #[serde(alias = "x")]
        y: Option<i64>,
    }
    let fixture = Fixture::new();
    let both: Table<String, i32, Both> = fixture.builder("t").open().unwrap();
    for (c, x, y) in [(1, Some(1), None), (2, None, Some(2)), (3, None, Some(0)), (4, None, None)] {
        both.put("a", c, &Both { x, y }).unwrap();
    }
    both.update("a", 3).set("x", 3_i64).commit().unwrap();
    let one: Table<String, i32, One> = fixture.builder("t").open().unwrap();
    let expected = [Some(1_i64), Some(2), Some(3), None].map(|y| [y.map(Value::from)]);
    assert_eq!(by_columns(one.scan(), &["y"]), expected);
}

#[test]
fn whole_rows_among_columns_stay_plain_in_a_small_table() {
    let fixture = Fixture::with(Options::new());
    let t: Table<String, i32, Vec<u8>> = fixture.builder("t").open().unwrap();
    for c in 0..40_000 {
        t.put("a", c, &i64::from(c).to_be_bytes().to_vec()).unwrap();
    }
    // It is too large for a block of columns, and lz4 would all but remove it.
    let t: Table<String, i32, Vec<u8>> = fixture.builder("t").rows_apart(None).open().unwrap();
    t.put("b", 0, &vec![7; 200_000]).unwrap();
    for c in 0..2 {
        t.put("c", c, &Vec::new()).unwrap();
        fixture.db.compact().unwrap();
        assert!((200_000..400_000).contains(&fixture.db.stats().total.space.sstable_bytes));
        assert_eq!(files_ending(fixture.path(), "sst").len(), 1);
    }
}

#[test]
fn rows_of_which_only_a_dropped_column_is_left_are_in_no_slice() {
    let fixture = Fixture::new();
    answer(&fixture.db, "CREATE TABLE t (p int, c int, kept int, gone int, PRIMARY KEY (p, c))");
    for c in 0..2000 {
        let column = if c % 500 < 100 { "gone" } else { "kept" };
        answer(&fixture.db, &format!("UPDATE t SET {column} = {c} WHERE p = 0 AND c = {c}"));
    }
    fixture.db.flush().unwrap();
    answer(&fixture.db, "ALTER TABLE t DROP gone");
    let t: Table = fixture.db.table("t").open().unwrap();
    assert_eq!((t.scan().count(), by_columns(t.scan(), &["c"]).len()), (1600, 1600));
    assert_eq!(answer(&fixture.db, "SELECT count(*) FROM t"), [[Some(1600_i64.into())]]);
}

/// One file of `rows` readings.
fn flushed(
    options: Options,
    compression: Compression,
    rows: i32,
) -> (Fixture, Readings, Vec<(i32, Reading)>) {
    let (fixture, random) = (Fixture::with(options), &mut Rng::with_seed(1));
    let t: Readings = fixture.builder("t").compression(compression).open().unwrap();
    let rows = Vec::from_iter((0..rows).map(|c| (c, reading(random, c))));
    rows.iter().for_each(|(c, row)| t.put("a", *c, row).unwrap());
    fixture.db.flush().unwrap();
    (fixture, t, rows)
}

#[test]
fn stats_name_each_column_with_its_bytes_and_its_encoding() {
    let (fixture, ..) = flushed(Options::new(), Compression::Cold, 20_000);
    let table = fixture.db.stats().tables.remove(0);
    let of = |name| {
        table
            .columns
            .iter()
            .find(|column| column.name == name)
            .map(|own| (own.encoding, own.bytes / 2_000))
            .unwrap()
    };
    // In tenths of a byte for each row.
    assert!(matches!(of("gauge"), ("decimal", 17..=20)), "{:?}", table.columns);
    assert!(matches!(of("label"), ("dictionary", ..=5)), "{:?}", table.columns);
    assert!(matches!(of("note"), ("symbols", ..=50)), "{:?}", table.columns);
    assert!(matches!(of("c"), ("integer", ..=2)), "{:?}", table.columns);
    let in_columns: u64 = table.columns.iter().map(|column| column.bytes).sum();
    assert!((in_columns..in_columns * 5 / 4).contains(&table.usage.space.sstable_bytes));
}

#[test]
fn rot_after_a_first_read_is_never_served() {
    for (compression, is_mapped) in
        [(Compression::Cold, true), (Compression::Cold, false), (Compression::Never, true)]
    {
        let (fixture, t, rows) = flushed(Options::new().mapped_reads(is_mapped), compression, 400);
        let reads: [&dyn Fn() -> Result<String>; 4] = [
            &|| Ok(format!("{:?}", t.get_many((0..400).step_by(7).map(|c| ("a", c)))?)),
            &|| t.partition("a").collect::<Result<Vec<_>>>().map(|read| (read == rows).to_string()),
            &|| Ok(format!("{:?}", t.scan().columns(["c", "note"])?.next_batch()?)),
            &|| {
                Ok(format!(
                    "{:?}",
                    fixture.db.execute("SELECT sum(gauge) FROM t")?.next().transpose()?
                ))
            },
        ];
        let right = reads.map(|read| read().unwrap());
        let path = &files_ending(fixture.path(), "sst")[0];
        let (bytes, file, mut refused) =
            (fs::read(path).unwrap(), File::options().write(true).open(path).unwrap(), 0);
        for at in (0..bytes.len()).step_by(bytes.len() / 300) {
            file.write_all_at(&[bytes[at] ^ 4], at as u64).unwrap();
            for (read, right) in reads.iter().zip(&right) {
                match read() {
                    Ok(found) => assert_eq!(&found, right, "offset {at}"),
                    Err(error) => refused += usize::from(error.kind() == ErrorKind::Corruption),
                }
            }
            file.write_all_at(&[bytes[at]], at as u64).unwrap();
        }
        // Without mappings, the cache has copies that were checked.
        assert_eq!(refused > 200, is_mapped, "{refused}");
    }
}

#[test]
fn damage_anywhere_costs_a_repair_one_block_at_most() {
    let (fixture, _, rows) = flushed(Options::new(), Compression::Cold, 3_000);
    fixture.db.close().unwrap();
    let (len, mut losses) =
        (fs::metadata(&files_ending(fixture.path(), "sst")[0]).unwrap().len() as usize, Vec::new());
    for at in (20..len).step_by(len / 24) {
        let copy = fixture.remains();
        let path = &files_ending(copy.path(), "sst")[0];
        let mut bytes = fs::read(path).unwrap();
        bytes[at] ^= 1;
        fs::write(path, bytes).unwrap();
        let report = admin::repair(copy.path(), |_| {}).unwrap();
        assert_eq!(report.damage.len(), 1, "{report}");
        let t: Readings = Db::open(copy.path()).unwrap().table("t").open().unwrap();
        let left = all(t.partition("a"));
        assert!(left.iter().all(|row| *row == rows[row.0 as usize]));
        assert_eq!(left.len() as u64 + report.lost_rows, 3_000);
        losses.push(report.lost_rows);
    }
    assert!(losses.contains(&0) && (50..500).contains(losses.iter().max().unwrap()), "{losses:?}");
}
