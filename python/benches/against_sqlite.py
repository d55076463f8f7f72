"""Loads a data frame of ten columns, and reads two of them back into one, with widerow and with Python's sqlite3.

python/run --bench [ROWS]
"""

import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

import widerow

ROUNDS = 5
SENSORS = 1000
QUERY = "SELECT celsius, errors FROM readings"


def readings(rows: int) -> pd.DataFrame:
    """Telemetry as it arrives: in the order of time, from all sensors in turn."""
    random, row = np.random.default_rng(1), np.arange(rows)
    return pd.DataFrame(
        {
            "sensor": row % SENSORS,
            "at": 1_800_000_000_000 + row // SENSORS * 1000,
            "site": pd.array(random.choice([f"site-{number}" for number in range(50)], rows), dtype="str"),
            "volts": random.normal(230, 3, rows),
            "celsius": random.normal(20, 5, rows).round(2),
            "humidity": random.uniform(0, 100, rows).round(1),
            "status": pd.array(random.choice(["ok", "degraded", "recalibrating"], rows), dtype="str"),
            "errors": random.integers(0, 100, rows),
            "uptime": random.integers(0, 10**9, rows),
            "pressure": random.normal(1013, 10, rows),
        }
    )


def load_widerow(path: Path, frame: pd.DataFrame) -> None:
    with widerow.open(path) as db:
        db.load("readings", frame, partition_key="sensor", clustering_key="at")


def read_widerow(path: Path) -> pd.DataFrame:
    with widerow.open(path) as db:
        return pd.DataFrame.from_arrow(db.execute(QUERY))


def connect(path: Path) -> sqlite3.Connection:
    """With as much memory as widerow's default, and mapped as its files are."""
    db = sqlite3.connect(path)
    db.executescript("PRAGMA cache_size = -262144; PRAGMA mmap_size = 4294967296")
    return db


def load_sqlite(path: Path, frame: pd.DataFrame) -> None:
    """One durable transaction into a table that is clustered by the same key. It is quicker than ``to_sql``."""
    types = {"i": "INTEGER", "f": "REAL", "O": "TEXT"}
    columns = ", ".join(f"{name} {types[dtype.kind]}" for name, dtype in frame.dtypes.items())
    with closing(connect(path)) as db, db:
        db.execute(f"CREATE TABLE readings ({columns}, PRIMARY KEY (sensor, at)) WITHOUT ROWID")
        rows = zip(*(frame[name].tolist() for name in frame), strict=True)
        db.executemany(f"INSERT INTO readings VALUES ({', '.join('?' * frame.shape[1])})", rows)


def read_sqlite(path: Path) -> pd.DataFrame:
    with closing(connect(path)) as db:
        return pd.read_sql_query(QUERY, db)


def race(title: str, frame: pd.DataFrame) -> None:
    stores = {"widerow": (load_widerow, read_widerow), "sqlite3": (load_sqlite, read_sqlite)}
    seconds = {(job, store): [] for job in ("load", "read") for store in stores}
    for _ in range(ROUNDS):
        for store, (load, read) in stores.items():
            with tempfile.TemporaryDirectory() as directory:
                path, start = Path(directory, store), time.perf_counter()
                load(path, frame)
                loaded = time.perf_counter()
                found = read(path)
                seconds["read", store].append(time.perf_counter() - loaded)
                seconds["load", store].append(loaded - start)
            if len(found) != len(frame) or not np.allclose(found.sum(), frame[list(found)].sum(), rtol=1e-9):
                sys.exit(f"{store} gave other rows than it was given")
    print(title)
    for job in ("load", "read"):
        times = [seconds[job, store] for store in stores]
        cells = [
            f"{store} {statistics.median(t):.3f} ({min(t):.3f} to {max(t):.3f})" for store, t in zip(stores, times)
        ]
        print(f"{job}: {', '.join(cells)}: {statistics.median(times[1]) / statistics.median(times[0]):.1f}x")


def main() -> None:
    frame = readings(int(sys.argv[1]) if len(sys.argv) > 1 else 2_000_000)
    print(f"{len(frame):,} rows, SQLite {sqlite3.sqlite_version}: median seconds, and the range of {ROUNDS} rounds")
    race("in the order of time", frame)
    race("sorted by key", frame.sort_values(["sensor", "at"], ignore_index=True))


if __name__ == "__main__":
    main()
