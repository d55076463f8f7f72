"""Writes a DataFrame as shards.

Each attempt of a task delivers its shard under a name of its own. The driver keeps those that Spark has accepted, and only
then publishes the manifest. So a retry duplicates nothing, and a failure publishes nothing.
"""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.functions import col
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import IntegerType, StructField, StructType

from widerow import _native
from widerow.database import Loaded
from widerow.errors import (
    AlreadyExistsError,
    CorruptionError,
    Error,
    FormatError,
    InUseError,
    InvalidError,
    NotFoundError,
)
from widerow.shards import JOB_PREFIX, MANIFEST, Shards, publish, shard_in
from widerow.values import StrPath, as_list

MAX_SHARDS = 100_000
SHARD = "widerow shard"


@dataclass(frozen=True)
class Job:
    directory: Path
    table: str
    shards: int
    schema: pa.Schema

    @property
    def template(self) -> Path:
        """A database with the empty table, of which each shard starts as a copy."""
        return self.directory / "template"

    def label(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Adds each row's shard."""
        partitioner = _native.Database(self.template, read_only=True).partitioner(self.table, self.shards)
        for batch in batches:
            numbers = pa.py_buffer(partitioner.shards_of(batch))
            yield batch.append_column(SHARD, pa.Array.from_buffers(pa.int32(), len(batch), [None, numbers]))

    def build(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Builds the task's shard on the executor's own disk, since the job's may be a network's, and delivers it."""
        task = TaskContext.get()
        assert task is not None
        number = task.partitionId()
        attempt = f"attempt-{number}-{uuid.uuid4().hex}"
        rows = pa.RecordBatchReader.from_batches(self.schema, (self._own_rows(batch, number) for batch in batches))
        with tempfile.TemporaryDirectory(dir=os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0] or None) as scratch:
            # A backup sets the mode of its destination, and that of the scratch directory must stay.
            copy = Path(scratch, "shard")
            _native.Database(self.template, read_only=True).backup(copy)
            with closing(_native.Database(copy, read_only=False)) as shard:
                count, overwrites = shard.load(self.table, rows, [], [])
                shard.backup(self.directory / attempt)
        yield pa.record_batch({"number": [number], "attempt": [attempt], "rows": [count], "overwrites": [overwrites]})

    def _own_rows(self, batch: pa.RecordBatch, number: int) -> pa.RecordBatch:
        if set(batch[SHARD].unique().to_pylist()) - {number}:
            raise Error(f"Spark gave the task of shard {number} rows of another")
        return batch.drop_columns(SHARD).cast(self.schema)


def write(
    frame: DataFrame,
    path: StrPath,
    table: str,
    *,
    shards: int,
    partition_key: str | Sequence[str] = (),
    clustering_key: str | Sequence[str] = (),
    create: str | Sequence[str] = (),
    overwrite: bool = False,
) -> Loaded:
    """Writes a DataFrame as so many databases, each with an equal range of tokens, and publishes all or none.

    ``widerow.Shards(path)`` then names them. Of rows with the same key, any one is kept. Only this user may read
    them, and the executors must run as the same.

    Args:
        partition_key: With ``clustering_key``, the key of a table that has the frame's names and types.
        create: In place of those, the statements that make the table.
        overwrite: Whether to replace the shards that are there. They are removed once the new ones are published.
            It is refused while one of them is open for writing.
    """
    home = Path(path).resolve()
    if not 1 <= shards <= MAX_SHARDS:
        raise InvalidError(f"the number of shards is from 1 to {MAX_SHARDS}, not {shards}")
    _check_free(home, overwrite=overwrite)
    schema = to_arrow_schema(frame.schema, timezone="UTC")
    job = Job(home / f"{JOB_PREFIX}{uuid.uuid4().hex}", table, shards, schema)
    # Nothing says who may read the frame, so only this user may read its copy.
    for directory in (home, job.directory):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with closing(_native.Database(job.template, read_only=False, create_if_missing=True)) as template:
            for statement in as_list(create):
                template.execute(statement, None)
            template.load(table, schema.empty_table(), as_list(partition_key), as_list(clustering_key))
        loaded = _run(job, frame)
        _check_free(home, overwrite=overwrite)
        replaced = _published(home)
        publish(job.directory, table, shards, overwrite=overwrite)
    except BaseException:
        # An interruption or a failed sync can come after the manifest is in place.
        if shard_in(job.directory, 0) not in _published(home):
            shutil.rmtree(job.directory, ignore_errors=True)
        raise
    _remove(replaced)
    return loaded


def _check_free(home: Path, *, overwrite: bool) -> None:
    for shard in _published(home):
        if not overwrite:
            raise AlreadyExistsError(f"{home} holds shards already: overwrite=True replaces them")
        with _locked(shard):
            pass
    names = (entry.name for entry in home.iterdir()) if home.exists() else ()
    if any(name != MANIFEST and not name.startswith((JOB_PREFIX, ".")) for name in names):
        raise AlreadyExistsError(f"{home} holds other files than shards")


def _published(home: Path) -> list[Path]:
    return Shards(home).paths if (home / MANIFEST).exists() else []


@contextmanager
def _locked(shard: Path) -> Iterator[None]:
    """Raises ``InUseError`` if it is open for writing. One that is damaged or missing can have no writer either."""
    database = None
    with suppress(CorruptionError, FormatError, NotFoundError):
        database = _native.Database(shard, read_only=False)
    try:
        yield
    finally:
        if database is not None:
            with suppress(Error):
                database.close()


def _remove(shards: list[Path]) -> None:
    """One that a writer has opened since the last check stays, with what that writes."""
    for shard in shards:
        with suppress(InUseError), _locked(shard):
            shutil.rmtree(shard, ignore_errors=True)
    for job in {shard.parent for shard in shards}:
        (job / MANIFEST).unlink(missing_ok=True)
        with suppress(OSError):
            job.rmdir()


def _run(job: Job, frame: DataFrame) -> Loaded:
    """Leaves the job's directory with its shards, and nothing else."""
    labelled = frame.mapInArrow(job.label, StructType([*frame.schema.fields, StructField(SHARD, IntegerType())]))
    by_shard = labelled.repartitionById(job.shards, col(SHARD))
    built = by_shard.mapInArrow(job.build, "number long, attempt string, rows long, overwrites long").collect()
    if sorted(shard.number for shard in built) != list(range(job.shards)):
        raise Error(f"Spark ran {len(built)} tasks for {job.shards} shards")
    for shard in built:
        (job.directory / shard.attempt).rename(shard_in(job.directory, shard.number))
    for leftover in [job.template, *job.directory.glob("attempt-*")]:
        shutil.rmtree(leftover, ignore_errors=True)
    return Loaded(sum(shard.rows for shard in built), sum(shard.overwrites for shard in built))
