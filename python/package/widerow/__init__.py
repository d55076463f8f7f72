"""An embeddable wide-column store: Cassandra's data model and CQL, in a directory.

``open`` gives a ``Database``. What its ``execute`` returns is read as tuples, or as a stream of Arrow batches by DuckDB,
Polars, pandas or PyArrow. ``widerow.spark`` reads and writes from Spark, and ``widerow.sim`` crashes an application
on a simulated disk.

The API is what this module and those two export. The modules beneath them are private.
"""

from widerow._native import Rows
from widerow.database import Database, Loaded, open
from widerow.errors import (
    AlreadyExistsError,
    ClosedError,
    CorruptionError,
    CqlSyntaxError,
    Error,
    FormatError,
    InUseError,
    InvalidError,
    MismatchError,
    NotFoundError,
    ReadOnlyError,
    StorageError,
    StorageFullError,
)
from widerow.shards import Shards
from widerow.values import Duration

__all__ = [
    "AlreadyExistsError",
    "ClosedError",
    "CorruptionError",
    "CqlSyntaxError",
    "Database",
    "Duration",
    "Error",
    "FormatError",
    "InUseError",
    "InvalidError",
    "Loaded",
    "MismatchError",
    "NotFoundError",
    "ReadOnlyError",
    "Rows",
    "Shards",
    "StorageError",
    "StorageFullError",
    "open",
]
