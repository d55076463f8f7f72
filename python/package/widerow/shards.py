"""A table that is spread over several databases, each with an equal range of tokens.

::

    path/shards.json     names the job that is published, its table and its number of shards
    path/job-…/00000     the first shard: an ordinary database
"""

import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any

from widerow import _native
from widerow.errors import FormatError, NotFoundError
from widerow.values import StrPath

MANIFEST = "shards.json"
JOB_PREFIX = "job-"
FORMAT = 1


class Shards:
    """The shards that ``widerow.spark.write`` had published in a directory when this was made. It needs no Spark."""

    table: str
    paths: list[Path]
    """In the order of their tokens."""

    def __init__(self, path: StrPath) -> None:
        file = Path(path, MANIFEST)
        try:
            manifest = json.loads(file.read_bytes())
            if manifest["format"] != FORMAT:
                raise FormatError(f"{file} is of a later release of widerow")
            job, count = manifest["job"], manifest["shards"]
            if not job.startswith(JOB_PREFIX) or os.sep in job or count < 1:
                raise ValueError("it names no job")
            self.table = manifest["table"]
            self.paths = [shard_in(file.parent / job, number) for number in range(count)]
        except FileNotFoundError:
            raise NotFoundError(f"no shards have been published in {path}") from None
        except (ValueError, LookupError, TypeError, AttributeError) as cause:
            raise FormatError(f"{file} is not a manifest of shards: {cause!r}") from None

    def path_for(self, *partition_key: Any) -> Path:
        """The shard that holds a partition, or would. It takes one value for each column of the partition key."""
        path = self.paths[self._partitioner.shard_of(partition_key)]
        if not path.exists():
            raise NotFoundError(f"{path} is gone: if the shards were overwritten, make a new Shards")
        return path

    @cached_property
    def _partitioner(self) -> _native.Partitioner:
        return _native.Database(self.paths[0], read_only=True).partitioner(self.table, len(self.paths))


def shard_in(job: Path, number: int) -> Path:
    return job / f"{number:05}"


def publish(job: Path, table: str, shards: int, *, overwrite: bool) -> None:
    """Makes a job's finished shards those of its parent directory, at once and durably."""
    draft, manifest = job / MANIFEST, job.parent / MANIFEST
    draft.touch(mode=0o600)
    draft.write_text(json.dumps({"format": FORMAT, "job": job.name, "table": table, "shards": shards}) + "\n")
    for path in (draft, job, job.parent, job.parent.parent):
        _sync(path)
    # Unlike a rename, a link fails if another job has published meanwhile.
    (os.replace if overwrite else os.link)(draft, manifest)
    _sync(job.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
