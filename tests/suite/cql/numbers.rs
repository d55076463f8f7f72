//! A number comes out right, or the statement fails: none wraps around or stops at an end of its type.

use widerow::BigInt;

use super::*;

/// Each with its width in bits.
const INTEGERS: [(&str, u32); 4] = [("tinyint", 8), ("smallint", 16), ("int", 32), ("bigint", 64)];

fn edges(bits: u32) -> [i128; 7] {
    let half = 1 << (bits - 1);
    [-half, 1 - half, -1, 0, 2, half / 2, half - 1]
}

fn fitting(number: i128, bits: u32) -> Option<String> {
    (-(1 << (bits - 1))..1 << (bits - 1)).contains(&number).then(|| number.to_string())
}

/// The value of a selector, or `None` if a function fails.
#[track_caller]
fn value(session: &Session, selector: &str) -> Option<String> {
    let query = format!("SELECT {selector} AS v FROM t");
    match session.db.execute(&query).and_then(|mut rows| rows.next().unwrap()) {
        Ok(row) => Some(row.get("v").unwrap().to_string()),
        Err(error) => {
            assert_eq!(error.kind(), FunctionFailed, "{query}: {error}");
            None
        }
    }
}

fn one_row() -> Session {
    Session::after("CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t (k) VALUES (0)")
}

#[test]
fn arithmetic_on_integers_is_exact_or_fails() {
    let session = one_row();
    let all = INTEGERS.iter().flat_map(|&(of, bits)| edges(bits).map(|number| (of, bits, number)));
    for (of, bits, a) in all.clone() {
        let operand = format!("({of}) {a}");
        assert_eq!(value(&session, &format!("-{operand}")), fitting(-a, bits));
        assert_eq!(value(&session, &format!("abs({operand})")), fitting(a.abs(), bits));
        for (to, to_bits) in INTEGERS {
            let cast = format!("CAST({operand} AS {to})");
            assert_eq!(value(&session, &cast), fitting(a, to_bits), "{cast}");
        }
        for (other, other_bits, b) in all.clone() {
            let exact = [Some(a + b), Some(a - b), Some(a * b), a.checked_div(b), a.checked_rem(b)];
            for (symbol, exact) in "+-*/%".chars().zip(exact) {
                let selector = format!("{operand} {symbol} ({other}) {b}");
                let expected = exact.and_then(|exact| fitting(exact, bits.max(other_bits)));
                assert_eq!(value(&session, &selector), expected, "{selector}");
            }
        }
    }
}

#[test]
fn a_sum_past_its_type_fails_and_the_mean_is_still_right() {
    for (of, bits) in INTEGERS {
        let [least, .., most] = edges(bits);
        let session = Session::after(&format!(
            "CREATE TABLE t (k int, c int, n {of}, l list<{of}>, PRIMARY KEY (k, c));
             INSERT INTO t (k, c, n, l) VALUES (0, 0, {most}, [{least}, -1]);
             INSERT INTO t (k, c, n) VALUES (0, 1, {most});"
        ));
        assert_eq!(value(&session, "sum(n)"), None);
        assert_eq!(value(&session, "collection_sum(l)"), None);
        assert_eq!(value(&session, "sum(CAST(n AS varint))"), Some((2 * most).to_string()));
        assert_eq!(value(&session, "avg(n)"), Some(most.to_string()));
        assert_eq!(value(&session, "collection_avg(l)"), Some((least / 2).to_string()));

        // Only the total must fit, and not each sum on the way to it.
        session.run(&format!("INSERT INTO t (k, c, n) VALUES (0, 2, {least})"));
        assert_eq!(value(&session, "sum(n)"), Some((most - 1).to_string()));

        let update = "UPDATE t SET n = n + 1 WHERE k = 0 AND c = 0 IF EXISTS";
        session.refuses(FunctionFailed, &[(update, &format!("does not fit the type {of}"))]);
        assert_eq!(value(&session, "n"), Some(most.to_string()));
    }
}

#[test]
fn a_sum_of_counters_past_64_bits_fails() {
    let session = Session::after(
        "CREATE TABLE t (k int PRIMARY KEY, n counter);
         UPDATE t SET n += 9223372036854775807 WHERE k IN (0, 1);",
    );
    assert_eq!(value(&session, "sum(n)"), None);
}

#[test]
fn the_mean_of_decimals_is_rounded_once() {
    let session = Session::after("CREATE TABLE t (k int, c int, d decimal, PRIMARY KEY (k, c))");
    for c in 0..100 {
        let price = if c < 10 { "1.00" } else { "1.05" };
        session.run(&format!("INSERT INTO t (k, c, d) VALUES (0, {c}, {price})"));
    }
    assert_eq!(session.rows("SELECT sum(d), avg(d) FROM t"), "104.50,1.04");
}

#[test]
fn conversions_and_functions_give_the_number_or_fail() {
    let session = one_row();
    let two_to_the_100 = BigInt::from(2).pow(100).to_string();
    for (selector, expected) in [
        ("CAST((double) -128.9 AS tinyint)", Some("-128")),
        ("CAST((double) -0.5 AS int)", Some("0")),
        ("CAST((double) 128 AS tinyint)", None),
        ("CAST((float) 1e10 AS int)", None),
        ("CAST((double) 1e19 AS bigint)", None),
        ("CAST((double) NaN AS int)", None),
        ("CAST((double) Infinity AS varint)", None),
        (&format!("CAST((double) {two_to_the_100} AS varint)"), Some(&two_to_the_100)),
        (&format!("CAST((varint) {two_to_the_100}00000000000 AS bigint)"), None),
        ("CAST((decimal) 4294967296.5 AS int)", None),
        ("CAST((decimal) 4294967296.5 AS bigint)", Some("4294967296")),
        ("CAST((double) 1e39 AS float)", None),
        ("CAST((decimal) 1e309 AS double)", None),
        ("CAST((double) -Infinity AS float)", Some("-Infinity")),
        ("(decimal) 0.5 + (bigint) 9007199254740993", Some("9007199254740993.5")),
        ("round((double) 1e300)", Some("1.0E300")),
        ("round((float) -1e10)", Some("-1.0E10")),
        ("round((double) NaN)", Some("NaN")),
        ("round((double) -Infinity)", Some("-Infinity")),
        ("exp((tinyint) 4)", Some("54")),
        ("exp((tinyint) 5)", None),
        ("log((int) 0)", None),
        ("log10((bigint) -1)", None),
        ("to_date(min_timeuuid('1582-10-15'))", Some("1582-10-15")),
        ("to_date(max_timeuuid('5236-03-31'))", Some("5236-03-31")),
        ("min_timeuuid('1582-10-14')", None),
        ("max_timeuuid('9999-12-31')", None),
        ("similarity_cosine((vector<float, 2>) [1e15, 0], [1e15, 0])", Some("1.0")),
        ("similarity_cosine((vector<float, 2>) [1e-30, 0], [-1e-30, 0])", Some("0.0")),
    ] {
        assert_eq!(value(&session, selector).as_deref(), expected, "{selector}");
    }
}

#[test]
fn in_a_dynamic_table_numbers_of_any_type_compare_by_value_and_text_is_no_number() {
    let session = Session::after("");
    let table: Table<i32, ()> = session.db.table("t").partition_key("k").open().unwrap();
    let put = |k, value: Value| table.put(k, (), &Row::new().with("v", value)).unwrap();
    put(0, Value::Double(-2.5));
    put(1, Value::Int(-1));
    put(2, Value::Float(0.1));
    put(3, Value::BigInt(3));
    put(4, Value::Double(3.0));
    put(5, Value::parse(&Type::Decimal, "10.5").unwrap());
    let keys = |test: &str| session.rows(&format!("SELECT k FROM t WHERE {test} ALLOW FILTERING"));
    assert_eq!(session.rows("SELECT min(v), max(v) FROM t"), "-2.5,10.5");
    assert_eq!(keys("v > -2 AND v < 2.5"), "1 2");
    assert_eq!(keys("v = 3"), "3 4");
    assert_eq!(keys("v IN (0.1, 10.5)"), "2 5");
    assert_eq!(keys("v > -Infinity AND v < NaN"), "0 1 2 3 4 5");

    put(6, Value::from("12"));
    assert_eq!(keys("v = 0x3132"), "");
    assert_eq!(value(&session, "sum(v)"), None);
}
