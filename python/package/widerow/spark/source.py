"""The data source: one query, over snapshots of any number of databases, in splits."""

import functools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NoReturn, cast

import pyarrow as pa
from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql.datasource import DataSource, DataSourceReader, InputPartition
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import ArrayType, DataType, LongType, MapType, StructField, StructType, TimeType

from widerow.errors import InvalidError, MismatchError
from widerow.spark import snapshots
from widerow.spark.snapshots import Snapshot
from widerow.values import StrPath, Values

FORMAT = "widerow"
SPLIT_BYTES = 64 << 20


@dataclass
class Part(InputPartition):
    snapshot: Snapshot
    split: bytes


@dataclass
class Reader(DataSourceReader):
    """It has no ``pushFilters``. Spark 4.3 keeps the filters that one query pushed for every later query of the same
    DataFrame, which then silently lacks rows. So filters come in the query's ``WHERE``."""

    query: str
    values: Values
    parts: list[Part]
    schema: pa.Schema

    def partitions(self) -> Sequence[InputPartition]:
        return self.parts or [InputPartition(None)]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        if isinstance(partition, Part):
            scales = {field.name: max(found) for field in self.schema if (found := _scales_in(field.type))}
            rows = partition.snapshot.open().execute_for_spark(self.query, self.values, partition.split, scales)
            for batch in pa.RecordBatchReader.from_stream(rows):
                yield batch.select(self.schema.names).cast(self.schema)


class Source(DataSource):
    ledger: ClassVar[Path]

    def __init__(self, options: dict[str, str]) -> None:
        """Spark keeps this object as it is now, so a DataFrame has one snapshot for all of its actions."""
        super().__init__(options)
        # A writer has no query, and is refused with a message of its own.
        if "query" in options:
            _ = self._plan

    @classmethod
    def name(cls) -> str:
        return FORMAT

    def schema(self) -> StructType:
        return cast(StructType, _without_times_of_day(from_arrow_schema(self._plan.schema)))

    def reader(self, schema: StructType) -> DataSourceReader:
        plan = self._plan
        if missing := [name for name in schema.names if name not in plan.schema.names]:
            raise MismatchError(f"the query gives {plan.schema.names}, and not {missing}")
        return Reader(plan.query, plan.values, plan.parts, to_arrow_schema(schema, timezone="UTC"))

    def writer(self, schema: StructType, overwrite: bool) -> NoReturn:
        raise InvalidError("use widerow.spark.write, which first brings each shard's rows to one task")

    @functools.cached_property
    def _plan(self) -> Reader:
        options = self.options
        paths = json.loads(options.get("paths", "[]")) + ([options["path"]] if "path" in options else [])
        if not paths or "query" not in options:
            raise InvalidError("it needs a path, and the option query, such as SELECT * FROM events")
        query, values = options["query"], json.loads(options.get("values", "[]"))
        split_bytes = int(options.get("splitBytes", SPLIT_BYTES))
        directory = Path(options["snapshots"]).resolve() if "snapshots" in options else None

        parts, schemas = [], []
        for path in paths:
            for snapshot in snapshots.take(Path(path).resolve(), directory, self.ledger):
                database = snapshot.open()
                parts += [Part(snapshot, split) for split in database.split(query, values, split_bytes)]
                schemas.append(pa.schema(database.execute_for_spark(query, values, None, {})))
                if schemas[-1] != schemas[0]:
                    raise MismatchError(f"the query gives other columns or types in {path} than in {paths[0]}")
        if len(set(schemas[0].names)) < len(schemas[0]):
            raise MismatchError(f"the query gives a name twice, in {schemas[0].names}: change one with AS")
        return Reader(query, values, parts, schemas[0])


def _scales_in(of: pa.DataType) -> list[int]:
    if pa.types.is_decimal(of):
        return [of.scale]
    return [scale for place in range(of.num_fields) for scale in _scales_in(of.field(place).type)]


def _without_times_of_day(of: DataType) -> DataType:
    """Spark's own are off by default, so they come as nanoseconds."""
    inner = _without_times_of_day
    match of:
        case TimeType():
            return LongType()
        case ArrayType():
            return ArrayType(inner(of.elementType))
        case MapType():
            return MapType(inner(of.keyType), inner(of.valueType))
        case StructType():
            return StructType([StructField(field.name, inner(field.dataType)) for field in of.fields])
    return of


@functools.cache
def _plan_at_load() -> None:
    """For a reader with a ``schema``, Spark calls no data source until the first action, which would be too late for
    the snapshot. So ``load`` is wrapped to plan at once. It leaves the DataFrames of other sources alone."""
    load = DataFrameReader.load

    @functools.wraps(load)
    def load_and_plan(*arguments: Any, **options: Any) -> DataFrame:
        frame = load(*arguments, **options)
        relation = frame._jdf.queryExecution().analyzed()
        if relation.nodeName() == "DataSourceV2Relation" and relation.table().name() == FORMAT:
            frame.rdd.getNumPartitions()
        return frame

    DataFrameReader.load = load_and_plan  # type: ignore[method-assign]


def register(spark: SparkSession) -> None:
    """Lets a session use ``spark.read.format("widerow")``, and ``USING widerow`` in SQL.

    The options are those of ``read``: ``query``, ``values`` in JSON, ``splitBytes`` and ``snapshots``.
    """

    class OfDriver(Source):
        ledger = snapshots.ledger_of_driver()

    if not getattr(spark, "_has_widerow", False):
        spark.dataSource.register(OfDriver)
        _plan_at_load()
        vars(spark)["_has_widerow"] = True


def read(
    spark: SparkSession,
    paths: StrPath | Sequence[StrPath],
    query: str,
    values: Values = (),
    *,
    split_bytes: int = SPLIT_BYTES,
    snapshots: StrPath | None = None,
) -> DataFrame:
    """The rows of a query in each database, as of now. An application may go on writing to them.

    Only the columns that it selects are decoded, and only the keys in its ``WHERE`` are read.

    Args:
        paths: Databases, or directories of shards.
        query: A ``SELECT`` without a ``LIMIT``, an order across partitions or an aggregate of all rows.
        values: For its markers.
        split_bytes: About how much of a table one task reads, before compression. No partition is divided.
        snapshots: Where to keep the backups that the tasks read. By default beside each path, as hard links.
    """
    register(spark)
    reader = spark.read.format(FORMAT).options(query=query, values=json.dumps(_as_json(values)), splitBytes=split_bytes)
    if snapshots is not None:
        reader = reader.option("snapshots", os.path.abspath(snapshots))
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return reader.load([os.path.abspath(path) for path in several])


def _as_json(value: Any) -> Any:
    """Spark's options are text. A column reads a time, a UUID and the like from the way in which Python prints it."""
    match value:
        case None | str() | int() | float():
            return value
        case bytes() | bytearray():
            return f"0x{value.hex()}"
        case list() | tuple() | set() | frozenset():
            return [_as_json(item) for item in value]
        case Mapping():
            return {_as_json(key): _as_json(item) for key, item in value.items()}
    return _as_json(value.tolist()) if hasattr(value, "tolist") and value.dtype.kind in "biufUO" else str(value)
