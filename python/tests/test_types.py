"""Every type of CQL, through Python's objects and through Arrow."""

import math
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from ipaddress import ip_address
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import widerow
from widerow import Duration

TIME_UUID = UUID("01234567-89ab-1def-8123-456789abcdef")

# The type, the literal of the first value, and values with the extremes among them.
CASES = [
    ("boolean", "true", [True, False]),
    ("tinyint", "-128", [-128, 127]),
    ("smallint", "-32768", [-(2**15), 2**15 - 1]),
    ("int", "-2147483648", [-(2**31), 2**31 - 1]),
    ("bigint", "-9223372036854775808", [-(2**63), 2**63 - 1]),
    ("varint", "-1", [-1, 2**64, -(10**5000)]),
    ("float", "1.5", [1.5, -math.inf, 2.0**-149]),
    ("double", "0.1", [0.1, math.inf, 5e-324, -0.0]),
    ("decimal", "-1.50", [Decimal("-1.50"), Decimal("1E+400"), Decimal("0." + "123456789" * 20), Decimal(0)]),
    ("text", "'it''s 🌧'", ["it's 🌧", "", "\0", "0x00", "null"]),
    ("ascii", "'a'", ["a", ""]),
    ("blob", "0x00ff", [b"\0\xff", b""]),
    (
        "timestamp",
        "'1969-12-31 23:59:59.999Z'",
        [datetime(1969, 12, 31, 23, 59, 59, 999000, UTC), datetime(1, 1, 1, tzinfo=UTC), -(2**62), 2**62],
    ),
    ("date", "'2026-03-01'", [date(2026, 3, 1), date.min, date.max, -(2**31), 2**31 - 1]),
    ("time", "'23:59:59.999999'", [time.max, time.min, 86_399_999_999_999]),
    ("duration", "1mo2d3ns", [Duration(1, 2, 3), Duration(-(2**31), 0, -(2**63)), Duration()]),
    ("uuid", "ffffffff-ffff-4fff-bfff-000000000001", [UUID("ffffffff-ffff-4fff-bfff-000000000001"), UUID(int=0)]),
    ("timeuuid", str(TIME_UUID), [TIME_UUID]),
    ("inet", "'10.0.0.1'", [ip_address("10.0.0.1"), ip_address("2001:db8::1")]),
    ("list<text>", "['b', 'a', 'b']", [["b", "a", "b"], [""]]),
    ("set<uuid>", f"{{{TIME_UUID}}}", [{TIME_UUID}]),
    ("map<text, decimal>", "{'a': 1.0}", [{"a": Decimal("1.0")}]),
    ("map<int, frozen<list<date>>>", "{1: []}", [{1: []}, {2: [date.max], 3: [date.min]}]),
    ("frozen<list<int>>", "[]", [[], [1]]),
    ("frozen<set<int>>", "{}", [set(), {1, 2}]),
    ("frozen<map<text, int>>", "{}", [{}]),
    ("tuple<int, text, duration>", "(1, null, 1d)", [(1, None, Duration(days=1)), (None, "a", None)]),
    ("address", "{street: 'a'}", [{"street": "a", "Rooms": None}, {"street": None, "Rooms": {1}}]),
    ("frozen<address>", "{street: null}", [{"street": None, "Rooms": None}]),
    ("vector<float, 3>", "[1, 0.5, -2]", [[1.0, 0.5, -2.0]]),
    ("vector<text, 2>", "['a', '']", [["a", ""]]),
    ("set<frozen<list<int>>>", "{[1, 2]}", [{(1, 2)}, {(), (3,)}]),
    ("set<frozen<address>>", "{{street: 'a', \"Rooms\": {2}}}", [{("a", frozenset({2}))}]),
    ("map<frozen<map<int, int>>, time>", "{{1: 2}: '01:00:00'}", [{((1, 2),): time(1)}]),
]
every_type = pytest.mark.parametrize(("of", "literal", "values"), CASES, ids=[case[0] for case in CASES])


def fill(db, of, values):
    db.execute('CREATE TYPE address (street text, "Rooms" frozen<set<int>>)')
    for table in ("t", "copy"):
        db.execute(f"CREATE TABLE {table} (p int, k int, v {of}, PRIMARY KEY (p, k))")
    for key, value in enumerate([*values, None]):
        db.execute("INSERT INTO t (p, k, v) VALUES (0, ?, ?)", (key, value))


def as_json(db, table):
    """Exact, where Python's == is not: it tells -0.0 from 0.0, and 1.0 from 1.00."""
    return list(db.execute(f"SELECT JSON * FROM {table}"))


@every_type
def test_it_makes_the_round_trip_through_python(db, of, literal, values):
    fill(db, of, values)
    found = [value for (value,) in db.execute("SELECT v FROM t")]
    assert found == [*values, None]
    assert [type(value) for value in found[:-1]] == [type(value) for value in values]

    db.execute(f"INSERT INTO copy (p, k, v) VALUES (0, 0, {literal})")
    for key, value in list(enumerate(found))[1:]:
        db.execute("INSERT INTO copy (p, k, v) VALUES (0, :k, :v)", {"k": key, "v": value})
    assert as_json(db, "copy") == as_json(db, "t")


def through_parquet(rows, tmp_path):
    pq.write_table(pa.table(rows), tmp_path / "rows.parquet")
    return pq.read_table(tmp_path / "rows.parquet")


def through_pyarrow(rows, _):
    table = pa.table(rows)
    table.validate(full=True)
    # Slices have offsets at every level.
    return pa.concat_tables([table.slice(0, 1), table.slice(1)])


@every_type
@pytest.mark.parametrize(
    "way", [lambda rows, _: rows, through_pyarrow, through_parquet, lambda rows, _: pl.DataFrame(rows)],
    ids=["directly", "pyarrow", "parquet", "polars"],
)  # fmt: skip
def test_it_makes_the_round_trip_through_arrow(db, tmp_path, of, literal, values, way):
    fill(db, of, values)
    # Only as text does Arrow hold the extremes of these two. test_numbers.py has them as numbers.
    columns = "p, k, CAST(v AS text) AS v" if of in ("varint", "decimal") else "*"
    assert db.load("copy", way(db.execute(f"SELECT {columns} FROM t"), tmp_path)).rows == len(values) + 1
    assert as_json(db, "copy") == as_json(db, "t")


@every_type
def test_duckdb_and_pandas_read_it(db, of, literal, values):
    fill(db, of, values[:1])
    rows = db.execute("SELECT * FROM t")
    db.load("copy", duckdb.from_arrow(rows).filter("k = 1"))
    assert as_json(db, "copy") == as_json(db, "t")[1:]
    assert list(pd.DataFrame.from_arrow(db.execute("SELECT v FROM t")).v.isna()) == [False, True]


def test_counters_and_nan_make_both_round_trips(db):
    for table in ("t", "copy"):
        db.execute(f"CREATE TABLE {table} (k double PRIMARY KEY, v counter)")
    db.execute("UPDATE t SET v = v + ? WHERE k = ?", (2**62, math.nan))
    db.load("copy", db.execute("SELECT * FROM t"))
    db.execute("UPDATE copy SET v = v + 1 WHERE k = NaN")
    [(key, count)] = db.execute("SELECT * FROM copy")
    assert math.isnan(key) and count == 2**62 + 1


def test_arrow_gets_its_own_types(db):
    types = {
        "timestamp": pa.timestamp("ms", "UTC"),
        "date": pa.date32(),
        "time": pa.time64("ns"),
        "uuid": pa.uuid(),
        "decimal": pa.decimal128(38, 0),
        "varint": pa.decimal128(38, 0),
        "set<int>": pa.list_(pa.int32()),
        "vector<float, 2>": pa.list_(pa.float32(), 2),
        "map<text, blob>": pa.map_(pa.string(), pa.binary()),
        "tuple<tinyint, boolean>": pa.struct({"_1": pa.int8(), "_2": pa.bool_()}),
    }
    db.execute(f"CREATE TABLE t (k int PRIMARY KEY, {', '.join(f'c{n} {of}' for n, of in enumerate(types))})")
    assert pa.schema(db.execute("SELECT * FROM t")).types[1:] == list(types.values())


@pytest.mark.parametrize(
    ("of", "given", "stored"),
    [
        ("timestamp", datetime(2026, 1, 1, 0, 0, 0, 1999), datetime(2026, 1, 1, 0, 0, 0, 1000, UTC)),
        ("timestamp", datetime(2026, 1, 1, 2, tzinfo=timezone(timedelta(hours=2))), datetime(2026, 1, 1, tzinfo=UTC)),
        ("timestamp", pd.Timestamp("2026-01-01 01:00", tz="Europe/Oslo"), datetime(2026, 1, 1, tzinfo=UTC)),
        ("timestamp", "2026-01-01", datetime(2026, 1, 1, tzinfo=UTC)),
        ("timestamp", date(2026, 1, 1), datetime(2026, 1, 1, tzinfo=UTC)),
        ("duration", -timedelta(days=2, microseconds=1), Duration(0, -2, -1000)),
        ("duration", pd.Timedelta(1500, "ns"), Duration(0, 0, 1500)),
        ("timestamp", pd.NaT, None),
        ("int", pd.NA, None),
        ("uuid", str(TIME_UUID), TIME_UUID),
        ("double", 2**40, 2.0**40),
        ("decimal", 0.1, Decimal("0.1")),
        ("decimal", 7, Decimal(7)),
        ("int", 7.0, 7),
        ("bigint", np.int64(7), 7),
        ("blob", memoryview(b"ab"), b"ab"),
        ("set<int>", [2, 1, 2], {1, 2}),
        ("vector<float, 2>", np.array([1, 2], dtype="f4"), [1.0, 2.0]),
    ],
)
def test_a_near_kind_of_value_will_do(db, of, given, stored):
    fill(db, of, [given])
    assert db.execute("SELECT v FROM t").one() == (stored,)


def holding_itself():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    ("of", "given", "why"),
    [
        ("int", 2**31, "cannot hold the integer 2147483648"),
        ("int", 1.5, "of type double"),
        ("int", True, "of type boolean"),
        ("float", 2**24 + 1, "cannot hold the integer"),
        ("double", 2**53 + 1, "cannot hold the integer"),
        ("bigint", 2.0**53, "may have lost"),
        ("float", 1e300, "of type double"),
        ("text", 7, "cannot hold the integer 7"),
        ("text", object(), "no type for a object"),
        ("blob", "cafe", "blob"),
        ("ascii", "é", "ascii"),
        ("timeuuid", UUID(int=0), "version 0"),
        ("timestamp", np.datetime64("2026-01-01", "ns"), "no type for a datetime64"),
        ("date", datetime(2026, 1, 1, 12), "of type timestamp"),
        ("time", time(1, tzinfo=UTC), "no zone"),
        ("decimal", Decimal("NaN"), "decimal"),
        ("duration", Duration(1, -1), "duration"),
        ("list<int>", [1, None], "cannot hold null"),
        ("list<int>", holding_itself(), "nested"),
        ("vector<float, 2>", [1.0], "vector"),
        ("tuple<int>", (1, 2), "tuple"),
        ("map<int, int>", [1, 2], "pairs"),
        ("address", {"streat": "a"}, "no field streat"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_by_name(db, of, given, why):
    with pytest.raises((widerow.MismatchError, widerow.InvalidError), match=rf"\bv\b.*{why}"):
        fill(db, of, [given])
    assert list(db.execute("SELECT * FROM t")) == []
