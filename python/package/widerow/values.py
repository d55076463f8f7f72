"""The types of what goes in and comes out, where Python has none."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

StrPath: TypeAlias = str | os.PathLike[str]
Values: TypeAlias = tuple[Any, ...] | list[Any] | Mapping[str, Any]


class Duration(NamedTuple):
    """CQL's ``duration``. Months and days vary in length, so the three are kept apart. They must not differ in sign."""

    months: int = 0
    days: int = 0
    nanoseconds: int = 0


class ArrowStream(Protocol):
    """A data frame of pandas or Polars, a table or a reader of PyArrow, a relation of DuckDB, ``Rows``, and the like."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


def as_list(one_or_several: str | Sequence[str]) -> list[str]:
    return [one_or_several] if isinstance(one_or_several, str) else list(one_or_several)
