"""With two executor processes on loopback."""

import os
import re
import stat
import subprocess
import sys
import tempfile
import time
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pyarrow as pa
import pyspark
import pytest
from pyspark.sql import SparkSession
from pyspark.sql import functions as f

import widerow
import widerow.spark
from widerow.spark import writing

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support")


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("spark")
    os.environ.update(
        PYSPARK_PYTHON=sys.executable,
        SPARK_HOME=str(Path(pyspark.__file__).parent),
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_LOCAL_HOSTNAME="localhost",
        SPARK_SCALA_VERSION="2.13",
        SPARK_TESTING="1",
    )
    settings = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.local.dir": str(scratch),
        "spark.sql.warehouse.dir": str(scratch / "warehouse"),
        "spark.sql.shuffle.partitions": "2",
        "spark.task.maxFailures": "2",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
    }
    with SparkSession.builder.config(map=settings).getOrCreate() as session:
        yield session


def fail_after_building(monkeypatch, shard, attempts, log):
    """The worst moment: the shard has been delivered, and Spark has not been told."""

    class Failing(writing.Job):
        def build(self, batches):
            task, built = pyspark.TaskContext.get(), list(super().build(batches))
            fails = task.partitionId() == shard and task.attemptNumber() < attempts
            with open(log, "a") as file:
                # A worker's parent is the daemon of its executor.
                print(os.getppid(), fails, file=file)
            if fails:
                raise RuntimeError("the executor lost its disk")
            yield from built

    monkeypatch.setattr(writing, "Job", Failing)


def events(spark, rows):
    return spark.range(rows, numPartitions=2).selectExpr(
        "id % 50000 AS user", "id AS at", "cast(id * 7919 % 1000003 AS int) AS amount", "concat('k', id % 9) AS kind"
    )


def sums(frame):
    return frame.selectExpr("count(*)", "sum(user)", "sum(at)", "sum(amount)", "sum(hash(user, at, kind))").first()


@pytest.mark.parametrize("failures", [0, 1])
def test_ten_million_rows_are_written_as_shards_and_read_back(spark, tmp_path, monkeypatch, failures):
    frame, path = events(spark, 10_000_000), tmp_path / "events"
    fail_after_building(monkeypatch, 2, failures, tmp_path / "log")
    loaded = widerow.spark.write(frame, path, "events", shards=5, partition_key="user", clustering_key="at")
    assert loaded == widerow.Loaded(rows=10_000_000, overwrites=0)
    executors, failed = zip(*(line.split() for line in (tmp_path / "log").read_text().splitlines()), strict=True)
    assert (len(set(executors)), failed.count("True"), failed.count("False")) == (2, failures, 5)

    assert sums(widerow.spark.read(spark, path, "SELECT * FROM events")) == sums(frame)
    shards = widerow.Shards(path)
    assert sorted(one for one in path.glob("*/*") if one.is_dir()) == shards.paths
    dbs = {one: widerow.open(one, read_only=True) for one in shards.paths}
    for user in range(0, 50_000, 1009):
        counts = {
            one: db.execute("SELECT count(*) FROM events WHERE user = ?", [user]).one() for one, db in dbs.items()
        }
        assert counts == {one: (200 if one == shards.path_for(user) else 0,) for one in dbs}
    widerow.spark.release_snapshots()


def test_a_failed_job_publishes_nothing_and_leaves_what_was_published(spark, tmp_path, monkeypatch):
    path = tmp_path / "events"

    def write(rows, **options):
        return widerow.spark.write(events(spark, rows), path, "events", shards=2, partition_key="at", **options)

    def fail(**options):
        with monkeypatch.context() as patch, pytest.raises(Exception, match="lost its disk"):
            fail_after_building(patch, 1, 9, tmp_path / "log")
            write(100, **options)

    def count():
        return sum(
            widerow.open(one).execute("SELECT count(*) FROM events").one()[0] for one in widerow.Shards(path).paths
        )

    fail()
    with pytest.raises(widerow.NotFoundError):
        widerow.Shards(path)
    write(10)
    with pytest.raises(widerow.AlreadyExistsError, match="overwrite"):
        write(20)
    fail(overwrite=True)
    assert count() == 10
    first = widerow.Shards(path)
    with widerow.open(first.path_for(1)), pytest.raises(widerow.InUseError):
        write(1, overwrite=True)
    write(1, overwrite=True)
    assert count() == 1 and len(list(path.glob("job-*"))) == 1
    with pytest.raises(widerow.NotFoundError, match="overwritten"):
        first.path_for(1)
    with pytest.raises(widerow.FormatError, match="widerow.Shards"):
        widerow.open(path)


def test_write_refuses_before_any_task_runs(spark, tmp_path):
    frame = events(spark, 1)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(widerow.AlreadyExistsError, match="other files"):
        widerow.spark.write(frame, tmp_path, "t", shards=1, partition_key="at", overwrite=True)
    with pytest.raises(widerow.MismatchError, match="no column"):
        widerow.spark.write(frame, tmp_path / "t", "t", shards=1, partition_key="id")
    with pytest.raises(widerow.InvalidError, match="number of shards"):
        widerow.spark.write(frame, tmp_path / "t", "t", shards=0, partition_key="at")
    assert list((tmp_path / "t").iterdir()) == []


def test_databases_are_read_in_splits_as_of_one_snapshot_each(spark, tmp_path):
    paths = [tmp_path / "east", tmp_path / "west"]
    dbs = [widerow.open(path) for path in paths]
    for start, db in zip((0, 5000), dbs, strict=True):
        db.load("t", pa.table({"k": range(start, start + 5000)}), partition_key="k")
    dbs[0].execute("INSERT INTO t (k) VALUES (-1) USING TTL 15")
    frame = widerow.spark.read(spark, paths, "SELECT k FROM t", split_bytes=100_000)
    dbs[1].execute("TRUNCATE t")
    while dbs[0].execute("SELECT k FROM t WHERE k = -1").one():
        time.sleep(0.1)
    dbs[0].compact()

    # A filter of one query must not stay for the next.
    assert frame.filter("k = 7").count() == 1
    assert sorted(row.k for row in frame.collect()) == list(range(-1, 10_000))
    assert frame.rdd.getNumPartitions() >= 4
    assert len(list(tmp_path.glob("*.snapshot-*"))) == 2
    widerow.spark.release_snapshots()
    assert sorted(tmp_path.iterdir()) == paths


def test_keys_in_the_query_pick_their_shard_and_types_come_back(spark, tmp_path):
    user, noon = UUID(int=7), datetime(2026, 1, 1, 12, tzinfo=UTC)
    create = [
        "CREATE TYPE place (city text, since date)",
        """CREATE TABLE t (user uuid, day date, at timestamp, price decimal, tags set<text>, home frozen<place>,
           taste vector<float, 2>, alarm time, PRIMARY KEY ((user, day), at)) WITH CLUSTERING ORDER BY (at DESC)""",
    ]
    frame = spark.range(30).selectExpr(
        "concat('00000000-0000-0000-0000-00000000000', id % 10) AS user",
        "date'2026-01-01' AS day",
        "timestamp'2026-01-01 12:00:00Z' + make_dt_interval(0, cast(id AS int)) AS at",
        "cast(id / 4 AS decimal(9, 2)) AS price",
        "array('b', 'a') AS tags",
        "named_struct('city', 'Oslo', 'since', date'2020-02-02') AS home",
        "array(1F, 2F) AS taste",
        "id AS alarm",
    )
    widerow.spark.write(frame, tmp_path / "t", "t", shards=3, create=create)
    query, values = "SELECT * FROM t WHERE user = ? AND day = ? AND at > ?", (user, noon.date(), noon.replace(hour=20))
    found = widerow.spark.read(spark, tmp_path / "t", query, values)
    assert found.rdd.getNumPartitions() == 1
    assert [tuple(row) for row in found.withColumn("at", f.unix_seconds("at")).drop("day").collect()] == [
        (str(user), noon.timestamp() + n * 3600, n, ("Oslo", date(2020, 2, 2)), Decimal(n) / 4, ["a", "b"], [1, 2])
        for n in (27, 17)
    ]
    with widerow.open(widerow.Shards(tmp_path / "t").path_for(user, noon.date())) as db:
        assert [row[5] for row in db.execute(query, values)] == [Decimal("6.75"), Decimal("4.25")]

    reader = spark.read.format("widerow").option("query", "SELECT price FROM t").schema("price decimal(9, 2)")
    assert reader.load(str(tmp_path / "t")).agg(f.sum("price")).first() == frame.agg(f.sum("price")).first()
    with pytest.raises(Exception, match="cannot be split"):
        widerow.spark.read(spark, tmp_path / "t", "SELECT count(*) FROM t")


def test_numbers_come_as_numbers_or_the_error_names_the_cast(spark, tmp_path):
    with widerow.open(tmp_path / "db") as db:
        numbers = {"k": range(3), "n": pa.array([9, 10, 2**64 - 1], pa.uint64())}
        db.load("t", pa.table({**numbers, "price": [Decimal("9.5"), Decimal(10), Decimal(100)]}), partition_key="k")
        db.load("wide", pa.table({"k": [1], "v": [Decimal("1" * 30)]}), partition_key="k")
    frame = widerow.spark.read(spark, tmp_path / "db", "SELECT * FROM t")
    assert frame.selectExpr("max(price)", "sum(price)", "max(n)").first() == (100, Decimal("119.5"), 2**64 - 1)
    with pytest.raises(Exception, match=r"CAST\(v AS double\)"):
        widerow.spark.read(spark, tmp_path / "db", "SELECT v FROM wide").collect()
    reader = spark.read.format("widerow").option("query", "SELECT v FROM wide").schema("v decimal(30, 0)")
    assert reader.load(str(tmp_path / "db")).first() == (int("1" * 30),)


def test_a_reader_with_a_schema_has_its_snapshot_from_load(spark, tmp_path):
    widerow.spark.register(spark)
    with widerow.open(tmp_path / "db") as db:
        db.load("t", pa.table({"k": [1]}), partition_key="k")
        reader = spark.read.format("widerow").option("query", "SELECT k FROM t").schema("k int")
        frame = reader.load(str(tmp_path / "db"))
        db.execute("INSERT INTO t (k) VALUES (2)")
        assert (frame.filter("k > 0").count(), frame.collect()) == (1, [(1,)])
    assert len(list(tmp_path.glob("*.snapshot-*"))) == 1
    (tmp_path / "other.csv").write_text("7")
    assert spark.read.format("csv").load(str(tmp_path / "other.csv")).collect() == [("7",)]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def public():
    """A directory that anyone can reach, under a mask that keeps nothing private."""
    previous = os.umask(0)
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        os.chmod(directory, 0o755)
        yield Path(directory)
    os.umask(previous)


@pytest.mark.parametrize(
    ("above", "own", "expected"),
    [(0o755, 0o700, 0o700), (0o700, 0o755, 0o700), (0o755, 0o750, 0o710), (0o755, 0o755, 0o711)],
)
def test_a_snapshot_lets_in_only_those_who_can_reach_its_database(spark, public, above, own, expected):
    path = public / "above" / "db"
    with widerow.open(path) as db:
        db.load("t", pa.table({"k": [1]}), partition_key="k")
    path.chmod(own)
    path.parent.chmod(above)
    assert widerow.spark.read(spark, path, "SELECT k FROM t", snapshots=public / "snapshots").count() == 1
    assert [mode(home) for home in (public / "snapshots").iterdir()] == [expected]
    assert [mode(copy) for copy in (public / "snapshots").glob("*/0")] == [own & 0o755]


def test_shards_are_private(spark, public):
    (public / "old").mkdir()
    for home, expected in [(public / "new", 0o700), (public / "old", 0o777)]:
        widerow.spark.write(events(spark, 5), home, "t", shards=1, partition_key="at")
        job = widerow.Shards(home).paths[0].parent
        assert [mode(one) for one in (home, job, home / "shards.json")] == [expected, 0o700, 0o600]


def test_a_forked_child_leaves_the_drivers_snapshots_when_it_exits(tmp_path):
    script = """
import os, pathlib, sys, widerow
from widerow.spark import snapshots
widerow.open("db").close()
[snapshot] = snapshots.take(pathlib.Path("db").resolve(), None, snapshots.ledger_of_driver())
if os.fork() == 0:
    sys.exit()
os.wait()
snapshot.open()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert list(tmp_path.iterdir()) == [tmp_path / "db"]


def test_the_example_of_the_manual_runs(spark, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "outgrowing.md").read_text()
    [example] = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(example, {"spark": spark})  # noqa: S102
