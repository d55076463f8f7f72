"""No key is rounded on its way in, since different keys would become one row."""

from datetime import UTC, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

import widerow

WHOLE = datetime(2026, 1, 1, 0, 0, 0, 1000, UTC)
FINER = WHOLE.replace(microsecond=1001)


@pytest.fixture
def db(db):
    db.execute("CREATE TABLE t (p int, at timestamp, seen timestamp, log map<timestamp, int>, PRIMARY KEY (p, at))")
    db.execute("CREATE TABLE other (p int PRIMARY KEY, at timestamp)")
    return db


@pytest.mark.parametrize(
    ("cql", "values"),
    [
        ("INSERT INTO t (p, at) VALUES (0, ?)", lambda at: [at]),
        ('insert /* into other */ into main . "t"(p, at) values (0, :When)', lambda at: {"when": at}),
        ("INSERT INTO t (p, seen, at) VALUES (0, :at, :seen)", lambda at: {"at": FINER, "seen": at}),
        ("UPDATE t SET seen = '2026-01-01 00:00' WHERE p = 0 AND at = :now", lambda at: {"now": at}),
        ("UPDATE t SET seen = 0 WHERE p = 0 AND at IN ?", lambda at: [[at]]),
        ("UPDATE t SET log[?] = 1 WHERE p = 0 AND at = 0", lambda at: [at]),
        ("INSERT INTO t (p, at, log) VALUES (0, 0, ?)", lambda at: [{at: 1}]),
        (
            "BEGIN BATCH INSERT INTO other (p) VALUES (0) INSERT INTO t (p, at) VALUES (0, ?) APPLY BATCH",
            lambda at: [at],
        ),
    ],
)
def test_a_write_refuses_a_key_finer_than_a_millisecond(db, cql, values):
    with pytest.raises(widerow.InvalidError, match="too precise"):
        db.execute(cql, values(FINER))
    assert db.execute("SELECT count(*) FROM t").one() == (0,)
    db.execute(cql, values(WHOLE))
    assert db.execute("SELECT count(*) FROM t").one() == (1,)


def test_other_columns_and_bounds_take_a_finer_time(db):
    db.execute("INSERT INTO t (p, at, seen) VALUES (0, 0, ?)", [FINER])
    db.execute("INSERT INTO other (p, at) VALUES (0, :at)", {"at": FINER})
    assert db.execute("SELECT seen FROM t WHERE p = 0 AND at < ?", [FINER]).one() == (WHOLE,)
    assert db.execute("SELECT at FROM other").one() == (WHOLE,)
    db.execute("DELETE FROM t WHERE p = 0 AND at < ?", [FINER])
    assert list(db.execute("SELECT * FROM t")) == []


def test_a_statement_follows_its_table_to_another_key(db):
    insert = "INSERT INTO other (p, at) VALUES (0, ?)"
    db.execute(insert, [FINER])
    db.execute("DROP TABLE other")
    db.execute("CREATE TABLE other (p int, at timestamp PRIMARY KEY)")
    with pytest.raises(widerow.InvalidError, match="the key at is too precise"):
        db.execute(insert, [FINER])


@pytest.mark.parametrize(
    ("of", "held", "rounded"),
    [
        ("timestamp", WHOLE, FINER),
        ("timestamp", WHOLE.isoformat(), FINER.isoformat()),
        ("timestamp", pd.Timestamp(WHOLE), pd.Timestamp(WHOLE) + pd.Timedelta(1, "ns")),
        ("frozen<tuple<timestamp>>", [WHOLE], [FINER]),
        ("float", 0.1, 0.123456789),
        ("float", 2.0**-30, 2.0**24 + 1),
        ("double", Decimal("0.10"), Decimal("0.10000000000000000001")),
        ("double", "1e3", "9007199254740993"),
    ],
)
def test_execute_and_load_refuse_the_same_keys(db, of, held, rounded):
    db.execute(f"CREATE TABLE keys (k {of} PRIMARY KEY)")
    for write in (
        lambda key: db.execute("INSERT INTO keys (k) VALUES (?)", [key]),
        lambda key: db.load("keys", pd.DataFrame({"k": [key]}) if of == "timestamp" else pa.table({"k": [key]})),
    ):
        write(held)
        with pytest.raises(widerow.InvalidError, match="the key k is too precise"):
            write(rounded)
    assert db.execute("SELECT count(*) FROM keys").one() == (1,)
