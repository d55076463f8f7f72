"""cqlsh, as a person types it. These pass against widerow and against Cassandra."""

import csv
import re
import subprocess
import sys
from pathlib import Path

import pytest

COLUMNS = "(sensor text, at timestamp, celsius double, note text, tags set<text>, PRIMARY KEY (sensor, at))"
# cqlsh exits without closing its driver, which reloads the schema at a random time after a change.
# If that falls into the exit, it prints this, whatever the server.
LATE_RELOAD = re.compile(
    r"Exception in thread Task Scheduler:\n.*?cannot schedule new futures after interpreter shutdown$",
    re.DOTALL | re.MULTILINE,
)


@pytest.fixture
def cqlsh(session, port, tmp_path):
    def run(script):
        program = Path(sys.executable).with_name("cqlsh")
        command = [program, "127.0.0.1", str(port), "--request-timeout=60", "-k", "feed", "-e", script]
        done = subprocess.run(
            command, capture_output=True, text=True, cwd=tmp_path, env={"HOME": tmp_path}, timeout=120, check=False
        )
        assert (done.returncode, LATE_RELOAD.sub("", done.stderr).strip()) == (0, ""), done.stdout
        return done.stdout

    return run


def test_what_describe_prints_creates_the_same_table(cqlsh):
    described = cqlsh(f"CREATE TABLE described {COLUMNS} WITH comment = 'it''s'; DESCRIBE TABLE described")
    assert "tags set<text>" in described and "comment = 'it''s'" in described
    statement = described[described.index("CREATE") :]
    assert cqlsh(f"DROP TABLE described; {statement} DESCRIBE TABLE described") == described
    listed = cqlsh("DESCRIBE KEYSPACES; DESCRIBE TABLES; DESCRIBE CLUSTER; SELECT rack FROM system.local")
    assert {"system_schema", "described", "Murmur3Partitioner", "rack1"} <= set(listed.split())


def test_copy_brings_in_a_file_and_gives_it_back(cqlsh, tmp_path):
    rows = [
        [f"sensor {n % 50}", f"2026-03-01 10:{n // 50:02}:00.000+0000", f"{n}.5", f"é, {n}", "{'a', 'b'}"]
        for n in range(2500)
    ]
    with (tmp_path / "in.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    printed = cqlsh(f"CREATE TABLE readings {COLUMNS}; COPY readings FROM 'in.csv'; COPY readings TO 'out.csv'")
    assert "2500 rows imported" in printed and "2500 rows exported" in printed
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        assert sorted(csv.reader(file)) == sorted(rows)


def test_tracing_shows_what_a_query_did(cqlsh):
    printed = cqlsh("CREATE TABLE traced (k int PRIMARY KEY); TRACING ON; SELECT * FROM traced WHERE k = 1")
    assert "Tracing session" in printed and "Request complete" in printed and "Read " in printed
