"""Stores three kinds of rows in widerow and in Parquet, and has DuckDB group each.

python/run --bench [ROWS]
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from against_sqlite import readings

import widerow

ROUNDS = 7


def trades(rows: int) -> pd.DataFrame:
    """A few symbols are traded far more than the others, at irregular times."""
    random = np.random.default_rng(2)
    symbol = random.zipf(1.3, rows) % 3000
    return pd.DataFrame(
        {
            "symbol": pd.array([f"S{number:04}" for number in symbol], dtype="str"),
            "at": 1_800_000_000_000_000 + random.integers(1, 20_000, rows).cumsum(),
            "price": (20 + symbol % 400 + random.normal(0, 0.002, rows).cumsum()).round(2),
            "size": random.geometric(0.2, rows) * 100,
            "venue": pd.array(random.choice(["XNYS", "XNAS", "BATS", "IEXG", "ARCX"], rows), dtype="str"),
            "is_buy": random.random(rows) < 0.5,
        }
    )


def requests(rows: int) -> pd.DataFrame:
    """A web server's log, in short sessions, with random ids and a column that is mostly null."""
    random = np.random.default_rng(3)
    paths = zip(random.choice(["items", "users", "search", "cart/lines"], rows), random.zipf(1.2, rows) % 10**6)
    return pd.DataFrame(
        {
            "session": pd.array([f"{n * 2654435761 % 2**48:012x}" for n in random.integers(0, rows // 8, rows)], "str"),
            "at": 1_800_000_000_000 + random.integers(1, 40, rows).cumsum(),
            "path": pd.array([f"/api/v2/{kind}/{number}" for kind, number in paths], dtype="str"),
            "trace": pd.array([f"{number:016x}" for number in random.integers(0, 2**63, rows)], dtype="str"),
            "status": random.choice([200, 200, 200, 200, 304, 404, 500], rows),
            "millis": random.lognormal(3, 1, rows),
            "error": pd.array(np.where(random.random(rows) < 0.03, "upstream timed out", None), dtype="str"),
        }
    )


def time_group_by(db: widerow.Database, table: str, parquet: Path, group: str, value: str) -> list[float]:
    """The median seconds over widerow's Arrow stream, and over the Parquet file."""
    query = f"SELECT {group}, avg({value}) FROM {{}} GROUP BY ALL ORDER BY ALL"
    seconds = [], []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        stream = db.execute(f"SELECT {group}, {value} FROM {table}")  # noqa: F841, since DuckDB finds it by its name
        ours = duckdb.sql(query.format("stream")).fetchall()
        middle = time.perf_counter()
        theirs = duckdb.sql(query.format(f"'{parquet}'")).fetchall()
        seconds[1].append(time.perf_counter() - middle)
        seconds[0].append(middle - start)
        if not all(a[0] == b[0] and np.isclose(a[1], b[1]) for a, b in zip(ours, theirs, strict=True)):
            sys.exit(f"the groups of {table} differ")
    return [statistics.median(times) for times in seconds]


def race(table: str, frame: pd.DataFrame, groups: list[str], value: str) -> None:
    partition, clustering = frame.columns[:2]
    with tempfile.TemporaryDirectory() as directory, widerow.open(Path(directory, "db")) as db:
        parquet = Path(directory, "rows.parquet")
        db.load(table, frame, partition_key=partition, clustering_key=clustering)
        frame.sort_values([partition, clustering]).to_parquet(
            parquet, compression="zstd", index=False, row_group_size=122_880
        )
        ours = sum(file.stat().st_size for file in Path(directory, "db").glob("*.sst")) / len(frame)
        theirs = parquet.stat().st_size / len(frame)
        print(f"{table}: {ours:.1f} bytes a row, Parquet {theirs:.1f}: {ours / theirs:.2f}x")
        for group in groups:
            ours, theirs = time_group_by(db, table, parquet, group, value)
            print(f"  avg({value}) by {group}: {ours * 1e3:.0f} ms, Parquet {theirs * 1e3:.0f}: {ours / theirs:.2f}x")


def main() -> None:
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 2_000_000
    race("readings", readings(rows), ["sensor", "site"], "celsius")
    race("trades", trades(rows), ["symbol", "venue"], "price")
    race("requests", requests(rows), ["session", "status"], "millis")


if __name__ == "__main__":
    main()
