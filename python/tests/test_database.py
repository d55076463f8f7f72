"""Statements, errors, threads, forks and signals."""

import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest

import widerow

CREATE = "CREATE TABLE t (k int PRIMARY KEY, v text)"


def test_the_package_is_the_installed_wheel():
    assert not Path(widerow.__file__).is_relative_to(Path(__file__).parents[2])
    assert widerow._native.__file__.endswith(".abi3.so")


def test_values_are_bound_by_position_or_by_name_and_never_read_as_cql(db):
    db.execute(CREATE)
    hostile = "'); DROP TABLE t; --"
    db.execute("INSERT INTO t (k, v) VALUES (?, ?)", [1, hostile])
    rows = db.execute("SELECT v AS said, k FROM t WHERE k IN :myKeys", {"myKeys": [1, 2], "unused": 0})
    assert (rows.columns, rows.one(), rows.one()) == (("said", "k"), (hostile, 1), None)
    assert db.execute("INSERT INTO t (k) VALUES (1) IF NOT EXISTS").one()[0] is False


@pytest.mark.parametrize(
    ("cql", "values", "classes", "why"),
    [
        ("SELEKT 1", None, (widerow.CqlSyntaxError, ValueError), "line 1, column 1"),
        ("SELECT * FROM tt", None, (widerow.NotFoundError, LookupError), "no table tt"),
        ("SELECT w FROM t", None, (widerow.MismatchError, TypeError), "no column w"),
        (CREATE, None, (widerow.AlreadyExistsError,), "exists"),
        ("SELECT * FROM t WHERE v = 'a'", None, (widerow.InvalidError, ValueError), "ALLOW FILTERING"),
        ("SELECT * FROM t WHERE k = ?", None, (widerow.InvalidError,), "markers is 1"),
        ("SELECT * FROM t WHERE k = ?", (1, 2), (widerow.InvalidError,), "values 2"),
        ("SELECT * FROM t WHERE k = :id", {"k": 1}, (widerow.InvalidError,), "marker id"),
        ("SELECT * FROM t WHERE k = ?", "1", (widerow.MismatchError,), "not in a str"),
        ("SELECT * FROM t WHERE k = ?", 1, (widerow.MismatchError,), "not in a int"),
    ],
)
def test_an_error_is_of_widerows_class_and_of_pythons(db, cql, values, classes, why):
    db.execute(CREATE)
    with pytest.raises(widerow.Error, match=why) as caught:
        db.execute(cql, values)
    assert all(isinstance(caught.value, one) for one in classes)


def test_opening_and_closing(tmp_path):
    path = tmp_path / "db"
    for missing in ({"create_if_missing": False}, {"read_only": True}):
        with pytest.raises(widerow.NotFoundError):
            widerow.open(path, **missing)
    with widerow.open(str(path), durability="sync", memory_budget=1 << 20) as db:
        db.execute(CREATE)
        with pytest.raises(widerow.InUseError):
            widerow.open(path)
        with pytest.raises(widerow.ReadOnlyError):
            widerow.open(path, read_only=True).execute("DELETE FROM t WHERE k = 1")
        db.execute("INSERT INTO t (k) VALUES (1)")
        db.sync(), db.compact(), db.backup(tmp_path / "copy")
    with pytest.raises(widerow.ClosedError):
        db.execute("SELECT * FROM t")
    db.close()
    assert [list(widerow.open(one).execute("SELECT k FROM t")) for one in (path, tmp_path / "copy")] == [[(1,)]] * 2
    with pytest.raises(widerow.FormatError):
        widerow.open(tmp_path)
    with pytest.raises(widerow.InvalidError, match="durability"):
        widerow.open(path, durability="full")


def test_use_lasts_and_a_prepared_statement_follows_the_schema(db):
    db.execute("CREATE KEYSPACE shop WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}")
    insert = "INSERT INTO t (k, v) VALUES (1, ?)"
    db.execute(CREATE)
    db.execute(insert, ["2026-01-01"])
    db.execute("USE shop")
    for of in ("text", "date"):
        db.execute("DROP TABLE IF EXISTS t")
        db.execute(f"CREATE TABLE t (k int PRIMARY KEY, v {of})")
        db.execute(insert, ["2026-02-02"])
    assert db.execute("SELECT v FROM shop.t").one()[0].month == 2
    assert db.execute("SELECT v FROM main.t").one() == ("2026-01-01",)


def test_rows_are_as_of_the_query_and_outlive_their_database_object(tmp_path):
    db = widerow.open(tmp_path)
    db.load("t", pa.table({"k": range(10_000)}), partition_key="k")
    rows = db.execute("SELECT k FROM t")
    db.execute("TRUNCATE t")
    del db
    assert sorted(rows) == [(k,) for k in range(10_000)]


def test_threads_share_a_database_and_a_result(db):
    db.execute("CREATE TABLE t (k int PRIMARY KEY, n counter)")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: db.execute("UPDATE t SET n = n + 1 WHERE k = ?", [n % 1000]), range(8000)))
        rows = db.execute("SELECT k, n FROM t")
        found = [row for part in pool.map(list, [rows] * 8) for row in part]
    assert sorted(found) == [(k, 8) for k in range(1000)]


@pytest.mark.parametrize(
    "work",
    [
        lambda db, table: db.load("t", table),
        lambda db, _: db.execute("SELECT max(CAST(v AS text)) FROM t").one(),
        lambda db, _: db.execute("CREATE INDEX ON t (v)"),
        lambda db, _: db.compact(),
    ],
    ids=["load", "query", "statement", "compact"],
)
def test_another_thread_runs_while_it_works(db, work):
    table = pa.table({"k": range(200_000), "v": range(200_000)})
    db.load("t", table, partition_key="k")
    db.execute("DELETE FROM t WHERE k = 1")
    go, seen, is_working = threading.Event(), [], True
    other = threading.Thread(target=lambda: (go.wait(), seen.append(is_working)))
    other.start()
    interval = sys.getswitchinterval()
    # This thread now keeps the GIL until it lets go of it.
    sys.setswitchinterval(1000)
    try:
        go.set()
        work(db, table)
        is_working = False
    finally:
        sys.setswitchinterval(interval)
    other.join()
    assert seen == [True]


def run(script, *arguments):
    return subprocess.run([sys.executable, "-c", script, *arguments], cwd="/", timeout=120, check=False).returncode


def test_commits_survive_a_kill_and_a_forked_child_can_neither_write_nor_close(tmp_path):
    script = f"""
import os, signal, sys, widerow
db = widerow.open(sys.argv[1])
db.execute({CREATE!r})
db.execute("INSERT INTO t (k) VALUES (1)")
rows = db.execute("SELECT * FROM t")
if os.fork() == 0:
    with db:
        for call in (lambda: db.execute("INSERT INTO t (k) VALUES (9)"), rows.one):
            try:
                call()
                os._exit(1)
            except widerow.InUseError:
                pass
    del db, rows
    sys.exit(0)
assert os.wait()[1] == 0
try:
    widerow.open(sys.argv[1])
except widerow.InUseError:
    db.execute("INSERT INTO t (k) VALUES (2)")
    os.kill(os.getpid(), signal.SIGKILL)
"""
    assert run(script, tmp_path) == -signal.SIGKILL
    assert sorted(widerow.open(tmp_path).execute("SELECT k FROM t")) == [(1,), (2,)]


def test_a_signal_stops_a_load_and_nothing_is_loaded(db):
    table = pa.table({"k": range(200), "v": [b"x" * 2**20] * 200})

    def stop(*_):
        raise KeyboardInterrupt

    class Interrupted:
        def __arrow_c_stream__(self, requested_schema=None):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)
            return table.__arrow_c_stream__()

    previous = signal.signal(signal.SIGVTALRM, stop)
    try:
        with pytest.raises(KeyboardInterrupt):
            db.load("t", Interrupted(), partition_key="k")
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    with pytest.raises(widerow.NotFoundError):
        db.execute("SELECT * FROM t")


def test_the_examples_of_the_manual_run(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert examples
    assert run(f"import os; os.chdir({os.fspath(tmp_path)!r})\n" + "\n".join(examples)) == 0
