"""Decimals and integers of any size reach Arrow's readers as numbers."""

from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest


def fill(db, of, values):
    db.execute(f"CREATE TABLE t (p int, k int, v {of}, PRIMARY KEY (p, k))")
    for key, value in enumerate(values):
        db.execute("INSERT INTO t (p, k, v) VALUES (0, ?, ?)", (key, value))


def in_pandas(rows):
    column = pd.DataFrame.from_arrow(rows).v.dropna()
    return column.max(), column.sum()


MAX_AND_SUM = {
    "duckdb": lambda rows: duckdb.from_arrow(rows).aggregate("max(v), sum(v)").fetchall()[0],
    "polars": lambda rows: pl.DataFrame(rows).select(max=pl.max("v"), sum=pl.sum("v")).row(0),
    "pandas": in_pandas,
}


@pytest.mark.parametrize("reader", MAX_AND_SUM)
@pytest.mark.parametrize(
    "numbers",
    [
        pa.array([9, 10, 100, 2**64 - 1, None], pa.uint64()),
        pa.array([Decimal("9.25"), Decimal(10), Decimal(100), None]),
    ],
    ids=["uint64", "decimal"],
)
def test_readers_compare_and_add_them_as_numbers(db, reader, numbers):
    db.load("t", pa.table({"k": range(len(numbers)), "v": numbers}), partition_key="k")
    given = numbers.drop_null().to_pylist()
    assert MAX_AND_SUM[reader](db.execute("SELECT v FROM t")) == (max(given), sum(given))


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        (["1.50", "-2.25"], 2),
        (["1E+3", "0.5", "0E+99"], 1),
        (["9" * 38, "-" + "9" * 38], 0),
        (["0." + "1" * 38], 38),
        (["10." + "0" * 60], 36),
    ],
)
def test_a_column_has_the_finest_scale_of_its_values(db, values, scale):
    values = [Decimal(value) for value in values]
    fill(db, "decimal", values)
    column = pa.table(db.execute("SELECT v FROM t WHERE p = ?", [0]))["v"]
    assert (column.type, column.to_pylist()) == (pa.decimal128(38, scale), values)


def test_the_last_row_of_a_long_result_counts_for_the_scale_as_it_was_at_the_query(db):
    rows = 100_000
    table = pa.table({"p": [0] * rows, "k": range(rows), "v": [Decimal(1)] * rows})
    db.load("t", table, partition_key="p", clustering_key="k")
    db.execute("UPDATE t SET v = 0.125 WHERE p = 0 AND k = ?", [rows - 1])
    result = db.execute("SELECT v FROM t")
    db.execute("TRUNCATE t")
    assert pa.table(result)["v"].to_pylist() == [1] * (rows - 1) + [Decimal("0.125")]


def test_asking_for_the_schema_takes_no_rows(db):
    fill(db, "decimal", [Decimal("1.5")])
    rows = db.execute("SELECT v FROM t")
    assert (pa.schema(rows).types, list(rows)) == ([pa.decimal128(38, 1)], [(Decimal("1.5"),)])


def test_the_row_of_a_refused_write_has_its_scale(db):
    fill(db, "decimal", [Decimal("1.5")])
    refused = db.execute("UPDATE t SET v = 2 WHERE p = 0 AND k = 0 IF v = 7")
    assert [str(value) for value in pa.table(refused)["v"].to_pylist()] == ["1.5"]


@pytest.mark.parametrize(
    ("of", "values"),
    [
        ("decimal", [Decimal("1.50"), Decimal("-20.00")]),
        ("varint", [10**38 - 1, -1]),
        ("map<decimal, frozen<tuple<varint, decimal>>>", [{Decimal("1.5"): (2**64, Decimal("0.5"))}]),
    ],
)
def test_they_load_back_digit_for_digit(db, of, values):
    fill(db, of, values)
    before = list(db.execute("SELECT JSON * FROM t"))
    table = pa.table(db.execute("SELECT * FROM t"))
    db.execute("TRUNCATE t")
    db.load("t", table)
    assert list(db.execute("SELECT JSON * FROM t")) == before


@pytest.mark.parametrize(
    ("of", "value", "remedy"),
    [
        ("varint", 10**38, "CAST(v AS text)"),
        ("varint", -(10**100), "CAST(v AS double)"),
        ("decimal", Decimal("1E+2000000000"), "CAST(v AS text)"),
        ("decimal", Decimal("1E-2000000000"), "CAST(v AS text)"),
        ("decimal", Decimal("0." + "1" * 39), "CAST(v AS double)"),
        ("list<decimal>", [Decimal("1E+38")], "to_json(v)"),
    ],
)
def test_one_that_arrow_cannot_hold_is_an_error_that_names_the_cast(db, of, value, remedy):
    fill(db, of, [value])
    for read in (pa.table, pl.DataFrame, pd.DataFrame.from_arrow, lambda rows: duckdb.from_arrow(rows).fetchall()):
        with pytest.raises(Exception, match="v: Arrow's decimal.* cannot hold") as caught:
            read(db.execute("SELECT v FROM t"))
        assert remedy in str(caught.value)
    assert pa.table(db.execute(f"SELECT {remedy} FROM t")).num_rows == 1
