"""An open database."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from widerow import _native
from widerow.errors import FormatError
from widerow.shards import MANIFEST
from widerow.values import ArrowStream, StrPath, Values, as_list


@dataclass(frozen=True)
class Loaded:
    """What a load has written."""

    rows: int
    """How many different keys it had."""
    overwrites: int
    """How many of its rows repeated a key, and so took the place of an earlier one."""


class Database:
    """From ``widerow.open``. Any thread may use it, and other threads run while it works."""

    def __init__(self, native: _native.Database) -> None:
        self._native = native

    def execute(self, cql: str, values: Values | None = None) -> _native.Rows:
        """Runs one statement. A write is committed when this returns, and a query's rows are read as they are asked for.

        ``values`` are for its markers: a tuple or a list for ``?``, or a dict for ``:name``. They are never read as CQL.
        One that its type would round, as a timestamp does ``datetime.now()``, is refused for a key that is written.
        """
        return self._native.execute(cql, values)

    def load(
        self,
        table: str,
        data: ArrowStream,
        *,
        partition_key: str | Sequence[str] = (),
        clustering_key: str | Sequence[str] = (),
    ) -> Loaded:
        """Inserts all rows of ``data`` as one durable commit, of any size.

        After a ``StorageError`` the load is whole or absent. After any other error it is absent.

        With a ``partition_key``, a missing table is created, with the names and types of the data's columns.
        """
        counts = self._native.load(table, _index_as_columns(data), as_list(partition_key), as_list(clustering_key))
        return Loaded(*counts)

    def sync(self) -> None:
        """Makes every commit so far survive a power cut."""
        self._native.sync()

    def compact(self) -> None:
        """Merges each table's files into one run, without its dead data."""
        self._native.compact()

    def backup(self, destination: StrPath) -> None:
        """Makes a copy in a new or empty directory, while writes go on. On one file system it is mostly hard links."""
        self._native.backup(destination)

    def close(self) -> None:
        """Syncs, and lets another process open the directory."""
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open(
    path: StrPath,
    *,
    read_only: bool = False,
    create_if_missing: bool = True,
    durability: Literal["process", "sync"] = "process",
    memory_budget: int | None = None,
) -> Database:
    """Opens the database in a directory. It is created if that is missing or empty, and recovered if it was not closed.

    Args:
        read_only: A fixed view, which changes no file and works beside a process that writes.
        create_if_missing: With ``False``, a missing database is an error.
        durability: Whether a commit survives the death of the process, or also a power cut.
        memory_budget: In bytes. The default is 256 MiB.
    """
    if Path(path, MANIFEST).exists():
        raise FormatError(f"{path} holds shards: widerow.Shards names the database of each")
    native = _native.Database(
        path,
        read_only=read_only,
        create_if_missing=create_if_missing,
        durability=durability,
        memory_budget=memory_budget,
    )
    return Database(native)


def _index_as_columns(data: Any) -> Any:
    """pandas would leave out a named index of evenly spaced integers, and add a column for the row numbers of a selection."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(data, pandas.DataFrame):
        return data
    if named := [name for name in data.index.names if name is not None and name not in data.columns]:
        data = data.reset_index(named)
    return data.reset_index(drop=True) if data.index.dtype.kind in "iu" or None not in data.index.names else data
