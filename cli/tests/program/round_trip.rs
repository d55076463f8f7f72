//! Any table's export, as CSV or as JSON, imports to the same rows.

use std::net::IpAddr;

use fastrand::Rng;
use widerow::{
    BigInt, Date, Db, Decimal, ErrorKind, Period, Time, Timestamp, Type, Uuid, Value, quote_name,
};

use crate::sandbox::Sandbox;

const SEEDS: u64 = 80;

#[rustfmt::skip]
const SCALARS: [&str; 21] = [
    "ascii", "bigint", "blob", "boolean", "date", "decimal", "double", "float", "inet", "int",
    "smallint", "text", "text", "text", "time", "timestamp", "timeuuid", "tinyint", "uuid", "varint",
    "duration",
];

/// Texts and names are made of these: what means something to CSV, JSON, CQL, cqlsh or `import`.
#[rustfmt::skip]
const PIECES: [&str; 48] = [
    "", " ", ",", ";", "\t", "|", "\"", "\"\"", "'", "\n", "\r", "\r\n", "\\", "\\\\", "\\\\n", "\\\"",
    "=", "-", "+", "@", "[", "{", "]", "}", "\0", "\u{feff}", "\u{a0}", "é", "日本", "a", "A", "b", "k",
    "null", "NaN", "true", "Total", "sum", "sep=", "007", "1.10", "1,5", "1.200", "01/02/2024",
    "31.01.2024", "0x", "#", "--",
];

fn text(random: &mut Rng) -> String {
    (0..random.usize(1..4)).map(|_| PIECES[random.usize(..PIECES.len())]).collect()
}

fn names(random: &mut Rng, count: usize) -> Vec<String> {
    let mut names = Vec::new();
    while names.len() < count {
        let name = if random.bool() { random.lowercase().into() } else { text(random) };
        if !name.is_empty() && !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// The statements that make a table `t`, of which the engine may refuse some.
struct Definition {
    random: Rng,
    statements: Vec<String>,
}

impl Definition {
    fn any_type(&mut self, depth: u32) -> String {
        let choice = self.random.u32(..if depth < 2 { 16 } else { 10 });
        let mut part = || match self.any_type(depth + 1) {
            scalar if SCALARS.contains(&&*scalar) || scalar.starts_with("vector") => scalar,
            compound => format!("frozen<{compound}>"),
        };
        match choice {
            10 => format!("list<{}>", part()),
            11 => format!("set<{}>", part()),
            12 => format!("map<{}, {}>", part(), part()),
            13 => format!("tuple<{}>", Vec::from_iter((0..=depth).map(|_| part())).join(", ")),
            14 => format!("vector<{}, 2>", part()),
            15 => {
                let types = [part(), part()];
                let fields = names(&mut self.random, 2).into_iter().zip(types);
                let fields = fields.map(|(name, of)| format!("{} {of}", quote_name(&name)));
                let name = format!("u{}", self.statements.len());
                let fields = Vec::from_iter(fields).join(", ");
                self.statements.push(format!("CREATE TYPE {name} ({fields})"));
                name
            }
            _ => SCALARS[self.random.usize(..SCALARS.len())].to_owned(),
        }
    }

    fn table(mut self) -> Vec<String> {
        let partition = self.random.usize(1..3);
        let key = partition + self.random.usize(..3);
        let count = key + self.random.usize(..6).saturating_sub(1);
        let names = Vec::from_iter(names(&mut self.random, count).iter().map(|n| quote_name(n)));
        let has_counters = self.random.u8(..8) == 0;
        let mut columns = String::new();
        for (at, name) in names.iter().enumerate() {
            let of = match self.any_type(0) {
                _ if at >= key && has_counters => "counter".to_owned(),
                of if at < key && !SCALARS.contains(&&*of) => format!("frozen<{of}>"),
                of => of,
            };
            let is_static = at >= key && key > partition && self.random.u8(..3) == 0;
            columns += &format!("{name} {of}{}, ", if is_static { " STATIC" } else { "" });
        }
        let clustering = String::from_iter(names[partition..key].iter().map(|n| format!(", {n}")));
        let partition = names[..partition].join(", ");
        let table = format!("CREATE TABLE t ({columns}PRIMARY KEY (({partition}){clustering}))");
        self.statements.push(table);
        self.statements
    }
}

/// Near zero, near either end, or anywhere.
fn integer(random: &mut Rng, bits: u32) -> i64 {
    let any = [0, 1201, i64::MIN, i64::MAX, random.i64(..), random.i64(..) >> random.u32(..64)];
    any[random.usize(..any.len())] >> (64 - bits)
}

fn float(random: &mut Rng) -> f64 {
    let odd = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 5e-324, 1e-45, 1.201, 1e23];
    let any = f64::from_bits(random.u64(..));
    let choices = [odd[random.usize(..odd.len())], random.f64() * 1e9, any];
    Some(choices[random.usize(..3)]).filter(|number| !number.is_nan()).unwrap_or(f64::NAN)
}

fn value(random: &mut Rng, of: &Type) -> Value {
    let several = |random: &mut Rng, of, len| Vec::from_iter((0..len).map(|_| value(random, of)));
    let or_null = |random: &mut Rng, of| (random.u8(..4) > 0).then(|| value(random, of));
    let len = random.usize(..3);
    match of {
        Type::Boolean => random.bool().into(),
        Type::TinyInt => integer(random, 8).into(),
        Type::SmallInt => integer(random, 16).into(),
        Type::Int => integer(random, 32).into(),
        Type::BigInt | Type::Counter => integer(random, 64).into(),
        Type::Varint => BigInt::from(integer(random, 64)).pow(random.u32(1..4)).into(),
        Type::Decimal => {
            let scale = [0, 1, 3, -2, 40][random.usize(..5)];
            Decimal { unscaled: integer(random, 64).into(), scale }.into()
        }
        Type::Float => Value::Float(float(random) as f32),
        Type::Double => Value::Double(float(random)),
        Type::Text => text(random).into(),
        Type::Ascii => text(random).replace(|c: char| !c.is_ascii(), "").into(),
        Type::Blob => Value::Blob(Vec::from_iter((0..len).map(|_| random.u8(..)))),
        Type::Timestamp => Timestamp(integer(random, 64)).into(),
        Type::Date => Date(integer(random, 32) as i32).into(),
        Type::Time => Value::Time(Time(random.i64(0..86_400_000_000_000))),
        Type::Uuid => Uuid::from_u128(random.u128(..)).into(),
        Type::TimeUuid => Uuid::from_u128(random.u128(..) & !(0xf << 76) | 1 << 76).into(),
        Type::Inet if random.bool() => Value::Inet(IpAddr::from([10, 100, 200, random.u8(..)])),
        Type::Inet => Value::Inet(IpAddr::from(random.u128(..).to_be_bytes())),
        Type::Duration => {
            let sign = random.i32(-1..2);
            let nanoseconds = i64::from(sign) * random.i64(0..);
            Value::Duration(Period { months: sign * random.i32(0..), days: sign, nanoseconds })
        }
        Type::List(of) => Value::List(several(random, of, len)),
        Type::Set(of) => Value::Set(several(random, of, len)),
        Type::Vector(of, len) => Value::Vector(several(random, of, *len)),
        Type::Map(key, of) => Value::Map(
            several(random, key, len).into_iter().zip(several(random, of, len)).collect(),
        ),
        Type::Tuple(parts) => Value::Tuple(parts.iter().map(|of| or_null(random, of)).collect()),
        Type::User(user) => {
            let fields = user.fields.iter();
            Value::User(
                fields.map(|f| (f.name().into(), or_null(random, f.value_type()))).collect(),
            )
        }
        other => panic!("no value is made for {other}"),
    }
}

/// Some rows share a partition, some have only static columns, and some spell the columns' names.
fn fill(db: &Db, random: &mut Rng) {
    let table: widerow::Table = db.table("t").open().unwrap();
    let schema = table.schema();
    let partition = schema.partition_key().len();
    let key = partition + schema.clustering_key().len();
    let columns = [schema.partition_key(), schema.clustering_key(), schema.columns()].concat();
    let mut load = table.load().unwrap();
    let mut inserts = load.inserts(&Vec::from_iter(columns.iter().map(|c| c.name()))).unwrap();
    let mut row = vec![None; columns.len()];
    for _ in 0..random.usize(..12) {
        let is_static_only = random.u8(..5) == 0 && columns.iter().any(|c| c.is_static());
        let spells_names = random.u8(..6) == 0;
        let kept = if row[0].is_some() && random.bool() { partition } else { 0 };
        for (at, column) in columns.iter().enumerate().skip(kept) {
            row[at] = match column.value_type() {
                _ if is_static_only && at >= partition && !column.is_static() => None,
                Type::Text if spells_names => Some(column.name().into()),
                of => (at < key || random.u8(..4) > 0).then(|| value(random, of)),
            };
        }
        let added = inserts.add(&Vec::from_iter(row.iter().map(|v| v.as_ref().map(Value::as_ref))));
        // A partition key cannot be empty.
        assert!(
            added.is_ok() || added.as_ref().is_err_and(|e| e.kind() == ErrorKind::InvalidInput)
        );
    }
    load.commit().unwrap();
}

/// As `Debug` shows them, so that NaN equals itself and 1.0 is not 1.00.
fn rows(sandbox: &Sandbox) -> Vec<String> {
    let db = widerow::Options::new().read_only(true).open(sandbox.path("db")).unwrap();
    let rows = db.execute("SELECT * FROM t").unwrap();
    rows.map(|row| format!("{:?}", row.unwrap().into_values())).collect()
}

/// `None` if CQL has no such table, as with a duration in its key.
fn create(statements: &[String]) -> Option<(Sandbox, Db)> {
    let sandbox = Sandbox::new();
    let db = Db::open(sandbox.path("db")).unwrap();
    statements.iter().all(|statement| db.execute(statement).is_ok()).then_some((sandbox, db))
}

/// Returns how many rows there are.
fn assert_round_trips(original: &Sandbox, statements: &[String]) -> usize {
    let expected = rows(original);
    for format in ["csv", "json"] {
        let file = original.run(&["export", "db", "t", "--format", format]).succeeds().stdout;
        // The harness shows this only if the test fails.
        println!("{statements:?}\n{file:.2000}");
        let (copy, db) = create(statements).unwrap();
        db.close().unwrap();
        copy.import(&file, &[]).succeeds();
        assert_eq!(rows(&copy), expected);
    }
    expected.len()
}

#[test]
fn any_tables_export_imports_to_the_same_rows() {
    let mut rows = 0;
    for seed in 0..SEEDS {
        let mut random = Rng::with_seed(seed);
        let statements = Definition { random: random.fork(), statements: Vec::new() }.table();
        let Some((original, db)) = create(&statements) else { continue };
        fill(&db, &mut random);
        db.close().unwrap();
        println!("seed {seed}");
        rows += assert_round_trips(&original, &statements);
    }
    assert!(rows as u64 > 2 * SEEDS, "only {rows} rows were tried");
}

#[test]
fn rows_that_resemble_no_rows_a_header_totals_or_escapes_and_the_longest_keys_round_trip() {
    let table = ["CREATE TABLE t (k text, c text, PRIMARY KEY (k, c))".to_owned()];
    let longest = "x".repeat(65_535);
    let cases: [&[[&str; 2]]; 6] = [
        &[],
        &[["k", "c"]],
        &[["Total", "1"], ["Total", "2"]],
        &[[r"\\n", r"a,\\\\"]],
        &[["a\nb,c", r"\"]],
        &[[&longest, &longest]],
    ];
    for rows in cases {
        let (original, db) = create(&table).unwrap();
        let insert = db.prepare("INSERT INTO t (k, c) VALUES (?, ?)").unwrap();
        rows.iter().for_each(|row| drop(insert.execute(*row).unwrap()));
        db.close().unwrap();
        assert_eq!(assert_round_trips(&original, &table), rows.len());
    }
}

#[test]
fn names_that_resemble_another_format_or_separator_round_trip() {
    for names in [["[{", "b"], ["{}", "b"], ["sep=", "b"], ["\u{feff}a", "a"], ["a", ";x;y"]] {
        let [key, other] = names.map(quote_name);
        let table = [format!("CREATE TABLE t ({key} int PRIMARY KEY, {other} int)")];
        let (original, db) = create(&table).unwrap();
        db.execute(&format!("INSERT INTO t ({key}, {other}) VALUES (1, 2)")).unwrap();
        db.close().unwrap();
        assert_eq!(assert_round_trips(&original, &table), 1);
    }
}
