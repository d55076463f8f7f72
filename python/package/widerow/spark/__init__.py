"""Reads databases into Spark, and writes a DataFrame as shards. It needs the extra ``spark``.

The driver and every executor must have this package, and see the databases under the same paths.
"""

from widerow.spark.snapshots import release_snapshots
from widerow.spark.source import read, register
from widerow.spark.writing import write

__all__ = ["read", "register", "release_snapshots", "write"]
