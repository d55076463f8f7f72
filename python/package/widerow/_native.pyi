from typing import Any, Self, final

from widerow.values import ArrowStream, StrPath, Values

__all__ = ["Database", "Machine", "Partitioner", "Rows", "crash_test"]

@final
class Rows:
    """A statement's result, as of the moment when it ran. It can be read once: by iterating, or as an Arrow stream.

    A row is a tuple. From ``SELECT *`` of a dynamic table, it is a dict of the cells that it has.
    """

    @property
    def columns(self) -> tuple[str, ...] | None:
        """Their names. ``None`` where each row has its own."""

    def one(self) -> Any:
        """The next row, or ``None``."""

    def __iter__(self) -> Self: ...
    def __next__(self) -> Any: ...
    def __arrow_c_schema__(self) -> object: ...
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...

@final
class Database:
    """What ``widerow.Database`` and ``widerow.spark`` are built on."""

    def __new__(
        cls,
        path: StrPath,
        *,
        read_only: bool,
        create_if_missing: bool = False,
        durability: str = "process",
        memory_budget: int | None = None,
        stopped_at: int | None = None,
    ) -> Self:
        """With ``stopped_at``, in milliseconds since 1970, time stands still."""

    def execute(self, cql: str, values: Values | None) -> Rows: ...
    def load(self, table: str, data: ArrowStream, partition: list[str], clustering: list[str]) -> tuple[int, int]: ...
    def sync(self) -> None: ...
    def compact(self) -> None: ...
    def backup(self, destination: StrPath) -> None: ...
    def close(self) -> None: ...
    def partitioner(self, table: str, shards: int) -> Partitioner: ...
    def split(self, cql: str, values: Values, split_bytes: int) -> list[bytes]:
        """Ranges of partitions that together give the query's rows."""

    def execute_for_spark(self, cql: str, values: Values, split: bytes | None, scales: dict[str, int]) -> Rows:
        """In Arrow, its UUIDs are text, and the decimals of a column have its scale in ``scales``, or else 18."""

@final
class Partitioner:
    """Says which of a number of equal ranges of tokens holds a partition."""

    def shard_of(self, key: tuple[Any, ...]) -> int: ...
    def shards_of(self, data: ArrowStream) -> bytes:
        """An int32 for each row."""

@final
class Machine:
    """What ``widerow.sim.Machine`` is built on."""

    def __new__(cls, seed: int) -> Self: ...
    def open(self, durability: str) -> Database: ...
    def run_background(self, db: Database) -> None: ...
    def crash(self, kind: str, after: int | None) -> None: ...
    def crashes(self) -> int: ...
    def fail(self, fault: str, after: int, until_healed: bool) -> None: ...
    def heal(self) -> None: ...
    def rot(self, kind: str) -> str | None: ...
    def move_clock(self, millis: int) -> None: ...

def crash_test(application: Any) -> tuple[str | None, list[int]]:
    """The report of a failure, or else the runs, steps and recoveries."""
