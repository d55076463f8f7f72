"""Loading Arrow streams, and reading results as them."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest

import widerow
from widerow import Duration

READERS = {
    "pyarrow": lambda path: pyarrow.csv.read_csv(path),
    "duckdb": lambda path: duckdb.read_csv(path, na_values="NA", sample_size=-1),
    "polars": lambda path: pl.read_csv(path, null_values="NA", try_parse_dates=True, infer_schema_length=None),
    "pandas": lambda path: pd.read_csv(path, parse_dates=["time_hour"]),
}


@pytest.mark.parametrize("reader", READERS)
def test_duckdb_sums_the_weather_as_it_does_in_the_file(db, weather_csv, reader):
    loaded = db.load("weather", READERS[reader](weather_csv), partition_key="origin", clustering_key="time_hour")
    assert loaded == widerow.Loaded(rows=26_115, overwrites=0)
    with duckdb.connect() as engine:
        engine.register("ours", db.execute("SELECT month, precip FROM weather"))
        engine.register("file", engine.read_csv(weather_csv, na_values="NA", sample_size=-1))
        query = "SELECT month, sum(precip) FROM {} GROUP BY month ORDER BY month"
        ours, file = (engine.sql(query.format(source)).fetchall() for source in ("ours", "file"))
    # The last digits of a sum of floats depend on the order of the rows.
    assert len(file) == 12 and dict(ours) == pytest.approx(dict(file), rel=1e-12)
    assert db.execute("SELECT count(wind_gust) FROM weather").one() == (26_115 - 20_778,)


def test_the_weather_comes_back_cell_for_cell(db, weather_csv):
    file = pyarrow.csv.read_csv(weather_csv)
    db.load("weather", file, partition_key="origin", clustering_key="time_hour")
    ours = pa.table(db.execute("SELECT * FROM weather")).select(file.column_names).cast(file.schema)
    order = [("origin", "ascending"), ("time_hour", "ascending")]
    assert ours.sort_by(order).equals(file.sort_by(order))


INSTANT = datetime(2026, 1, 1, tzinfo=UTC)
RUNS = pc.run_end_encode(pa.array(["b", "a", "a", None])).slice(2)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.array([255, None], pa.uint8()), 255),
        (pa.array([2**32 - 1, None], pa.uint32()), 2**32 - 1),
        (pa.array([2**64 - 1, None], pa.uint64()), 2**64 - 1),
        (pa.ExtensionArray.from_storage(pa.bool8(), pa.array([2, None], pa.int8())), True),
        (pa.array([np.float16(1.5), None], pa.float16()), 1.5),
        (pa.array(["é" * 20, None], pa.string_view()), "é" * 20),
        (pa.array(["é", None], pa.large_string()), "é"),
        (pa.array([b"ab", None], pa.binary(2)), b"ab"),
        (pa.array([b"ab", None], pa.binary_view()), b"ab"),
        (pa.array([Decimal("-1.50"), None], pa.decimal32(5, 2)), Decimal("-1.50")),
        (pa.array([Decimal(-(10**70)), None], pa.decimal256(76, 0)), Decimal(-(10**70))),
        (pa.array([INSTANT, None], pa.timestamp("s", "Asia/Tokyo")), INSTANT),
        (pa.array([-1, None], pa.timestamp("ns")), datetime(1969, 12, 31, 23, 59, 59, 999000, UTC)),
        (pa.array([date(1900, 1, 1), None], pa.date64()), date(1900, 1, 1)),
        (pa.array([time(1, 2, 3), None], pa.time32("s")), time(1, 2, 3)),
        (pa.array([86_401, None], pa.duration("s")), Duration(0, 1, 10**9)),
        (pa.array([(1, 2, 3), None], pa.month_day_nano_interval()), Duration(1, 2, 3)),
        (pa.array(["a", None]).dictionary_encode(), "a"),
        (pa.array([None, None], pa.string()).dictionary_encode(), None),
        (RUNS, "a"),
        (pa.nulls(2), None),
        (pa.array([[], None], pa.large_list(pa.int8())), []),
        (pa.array([[1], None], pa.list_view(pa.int8())), [1]),
        (pa.array([[0, 0], [1, 2], None], pa.list_(pa.int8(), 2)).slice(1), [1, 2]),
        (pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int8())), {"a": 1}),
        (pa.array([[{"A b": {"c": 1}, 'd"': None}], None]), [{"A b": {"c": 1}, 'd"': None}]),
    ],
    ids=lambda case: str(case.type) if isinstance(case, pa.Array) else "",
)
def test_a_table_is_made_for_any_of_arrows_types(db, array, expected):
    db.load("t", pa.table({"p": [0, 0], "k": [1, 2], "v": array}), partition_key="p", clustering_key=["k"])
    assert list(db.execute("SELECT v FROM t")) == [(expected,), (None,)]


def test_a_byte_that_arrow_calls_a_boolean_is_one(db):
    flags = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 1, -1], pa.int8()))
    db.load("t", pa.table({"p": [0] * 3, "k": range(3), "v": flags}), partition_key="p", clustering_key="k")
    assert pa.table(db.execute("SELECT v FROM t")).equals(pa.table({"v": [False, True, True]}))


def test_a_stream_of_structs_loads_without_its_null_rows(db):
    db.load("t", pa.chunked_array([pa.array([None, {"k": 1}, {"k": 2}]).slice(1)]), partition_key="k")
    assert sorted(db.execute("SELECT * FROM t")) == [(1,), (2,)]


def test_user_types_get_the_names_that_the_first_release_gave_them(db):
    db.load("t", pa.table({"k": [1], "v": [{"x": 1, "in": {"é": "a"}}]}), partition_key="k")
    names = sorted(name for (name,) in db.execute("SELECT type_name FROM system_schema.types"))
    assert names == ["struct_051cdc1e119a44c8", "struct_46bd179a1ba41b10"]


def test_data_frames_load_with_their_categories_gaps_and_empty_columns(db):
    db.execute("CREATE TABLE t (k int PRIMARY KEY, kind text, n int, day date, nothing text)")
    columns = {"K": [1, 2], "kind": ["a", None], "n": [1.0, None], "day": [datetime(2026, 1, 1), None]}
    columns["nothing"] = [None, None]
    pandas = pd.DataFrame(columns).astype({"kind": "category"})
    polars = pl.DataFrame(columns, schema_overrides={"kind": pl.Categorical, "nothing": pl.String})
    for frame in (pandas, polars):
        db.execute("TRUNCATE t")
        db.load("t", frame)
        assert sorted(db.execute("SELECT k, kind, n, day FROM t")) == [(1, "a", 1, date(2026, 1, 1)), (2, *[None] * 3)]


def test_a_named_index_of_pandas_is_loaded_and_row_numbers_are_not(db):
    db.execute("CREATE TABLE t (k int PRIMARY KEY, id int)")
    frame = pd.DataFrame({"k": [5, 7, 6], "id": [10, 11, 12]})
    kept = frame.set_index("id", drop=False)
    for shape in (frame.set_index("id"), frame.set_index(["k", "id"]), frame.iloc[[2, 0, 1]], kept):
        db.execute("TRUNCATE t")
        db.load("t", shape)
        assert sorted(db.execute("SELECT * FROM t")) == [(5, 10), (6, 12), (7, 11)]


def test_integers_that_pandas_has_rounded_are_refused_and_durations_come_back(db):
    db.execute("CREATE TABLE t (k int PRIMARY KEY, n bigint, span duration)")
    db.execute("INSERT INTO t (k, n, span) VALUES (1, 1700000000123456789, 1mo2d3ns)")
    db.execute("INSERT INTO t (k) VALUES (2)")
    before = list(db.execute("SELECT * FROM t"))
    with pytest.raises(widerow.MismatchError, match="n: .*Int64"):
        db.load("t", pd.DataFrame.from_arrow(db.execute("SELECT k, n FROM t")))
    db.load("t", pd.DataFrame.from_arrow(db.execute("SELECT k, span FROM t")))
    assert list(db.execute("SELECT * FROM t")) == before


def test_threads_can_load_into_one_missing_table_while_others_fail_to(db):
    def load(key):
        with suppress(widerow.InvalidError):
            return db.load(name, pa.table({"k": pa.array([key], pa.int64())}), partition_key="k").rows

    with ThreadPoolExecutor(4) as pool:
        for name in (f"t{round}" for round in range(20)):
            assert list(pool.map(load, [None, 1, None, 2])) == [None, 1, None, 1]
            assert sorted(db.execute(f"SELECT * FROM {name}")) == [(1,), (2,)]


def test_names_stay_as_they_are_and_are_never_read_as_cql(db):
    db.execute("CREATE KEYSPACE shop WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}")
    table = pa.table({"Wind (km/h)": [1], "from": [2], 'a" int); --': [{"x": 3}]})
    db.load('Shop."Gusts"', table, partition_key="Wind (km/h)")
    assert pa.table(db.execute('SELECT * FROM shop."Gusts"')).select(table.column_names).equals(table)
    with pytest.raises(widerow.CqlSyntaxError):
        db.load("t (k int PRIMARY KEY); --", table, partition_key="from")


def test_a_load_inserts_and_counts_repeated_keys(db):
    db.execute("CREATE TABLE t (k int PRIMARY KEY, a int, b int)")
    db.execute("CREATE INDEX ON t (a)")
    db.execute("INSERT INTO t (k, a, b) VALUES (1, 1, 1)")
    assert db.load("t", pa.table({"k": [1, 2, 2], "a": [None, 5, 6]})) == widerow.Loaded(rows=2, overwrites=1)
    assert sorted(db.execute("SELECT * FROM t")) == [(1, None, 1), (2, 6, None)]
    assert list(db.execute("SELECT k FROM t WHERE a = 6")) == [(2,)]


def failing_midway():
    def batches():
        yield pa.record_batch({"k": [1]})
        raise RuntimeError("the source broke")

    return pa.RecordBatchReader.from_batches(pa.schema({"k": pa.int64()}), batches())


NOT_UTF8 = pa.array([b"\xff"]).view(pa.string())
UNION = pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])])


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (lambda: pa.table({"k": [1, None]}), "row 1: .*key k cannot be null"),
        (lambda: pa.table({"k": ["a", ""]}), "row 1: .*key k cannot be empty"),
        (lambda: pa.table({"k": pa.array([1000, 1001], pa.timestamp("us"))}), "the key k is too precise"),
        (lambda: pa.table({"k": pa.array([1], pa.timestamp("ns")).dictionary_encode()}), "the key k is too precise"),
        (lambda: pa.chunked_array([[{"k": 1}], [{"k": 2}, None]]), "row 2: the row itself is null"),
        (lambda: pl.Series([{"k": 1}, None]), "row 1: the row itself is null"),
        (lambda: pa.chunked_array([[1]]), "one column's values"),
        (lambda: pd.DataFrame({"k": [pd.Period("2020-01")]}), "k: a pandas Period"),
        (lambda: pa.table({"k": [1], "v": [[1, None]]}), "row 0: v: .* cannot hold null"),
        (lambda: pa.table({"k": [1], "v": NOT_UTF8}), "row 0: .*v is of type text"),
        (lambda: pa.table({"k": [1], "v": UNION}), "v: CQL has no type"),
        (lambda: pa.table({"id": [1]}), 'no column "k"'),
        (lambda: pa.table([[1], [1]], ["k", "k"]), "k"),
        (lambda: [{"k": 1}], "a list is no Arrow stream"),
        (failing_midway, "the source broke"),
    ],
)
def test_a_load_that_fails_says_why_and_leaves_no_table(db, data, why):
    with pytest.raises(widerow.Error, match=why):
        db.load("t", data(), partition_key="k")
    with pytest.raises(widerow.NotFoundError, match="partition_key"):
        db.load("t", pa.table({"k": [1]}))


def test_a_load_that_does_not_suit_its_table_changes_nothing(db):
    db.execute("CREATE TABLE t (k int PRIMARY KEY, v tinyint)")
    for data, key, why in [
        ({"k": [1, 2], "v": [1, 128]}, (), "row 1: .*v is of type tinyint"),
        ({"k": [1], "v": ["one"]}, (), "row 0: v"),
        ({"k": [1], "w": [1]}, (), "no column w"),
        ({"v": [1]}, (), "key k is not given"),
        ({"k": [1], "v": [1]}, "v", r'partition key \["k"\]'),
    ]:
        with pytest.raises(widerow.Error, match=why):
            db.load("t", pa.table(data), partition_key=key)
    assert list(db.execute("SELECT * FROM t")) == []


def test_a_second_reading_is_an_error_and_never_an_empty_result(db):
    db.load("t", pa.table({"k": [1, 2]}), partition_key="k")
    for first, second in [(pa.table, pa.table), (pa.table, list), (widerow.Rows.one, pa.table), (list, pl.DataFrame)]:
        rows = db.execute("SELECT * FROM t")
        first(rows)
        with pytest.raises(Exception, match="read already"):
            second(rows)


def test_an_error_in_the_middle_of_a_stream_reaches_its_reader(db):
    db.load("t", pa.table({"p": [0] * 100_000, "k": range(100_000)}), partition_key="p", clustering_key="k")
    reader = pa.RecordBatchReader.from_stream(db.execute("SELECT k / (k - 99999) FROM t"))
    assert 0 < len(reader.read_next_batch()) < 100_000
    with pytest.raises(pa.ArrowException, match="zero"):
        reader.read_all()


def test_batches_are_bounded_in_bytes_too(db):
    db.load("t", pa.table({"k": range(40), "v": [b"x" * 2**20] * 40}), partition_key="k")
    sizes = [batch.nbytes for batch in pa.RecordBatchReader.from_stream(db.execute("SELECT v FROM t"))]
    assert sum(sizes) >= 40 << 20 and max(sizes) < 10 << 20


def test_it_needs_no_other_package(tmp_path):
    script = f"""
import sys, widerow
db = widerow.open({str(tmp_path)!r})
db.load("copy", db.execute("SELECT keyspace_name FROM system_schema.keyspaces"), partition_key="keyspace_name")
assert ("main",) in list(db.execute("SELECT * FROM copy"))
assert not {{"pyarrow", "numpy", "pyspark"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd="/", check=True)
