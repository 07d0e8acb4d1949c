"""Gives DuckDB the functions that read and write by a format."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import duckdb
import pyarrow as pa
from duckdb.func import ARROW

from piste.local.core.duckdb_sql import with_coded_errors
from piste.local.core.engine import Engine
from piste.local.core.formats import dates, numbers

_TEXT = "VARCHAR", pa.string()
_READING = "STRUCT(clock BIGINT, minutes INTEGER)", pa.struct({"clock": pa.int64(), "minutes": pa.int32()})
# Each with the types of its parameters, and of its result in DuckDB and in Arrow
_FUNCTIONS: dict[str, tuple[Callable[..., Any], str, tuple[str, Any]]] = {
    "format_elements": (dates.elements, "VARCHAR", ("VARCHAR[]", pa.list_(pa.string()))),
    "read_moment": (dates.read_moment, "VARCHAR VARCHAR BOOLEAN INTEGER INTEGER", _READING),
    "read_number": (numbers.read_number, "VARCHAR VARCHAR", _TEXT),
    "write_number": (numbers.write_number, "VARCHAR VARCHAR VARCHAR", _TEXT),
}


def _batched(function: Callable[..., Any], returns: Any) -> Callable[..., Any]:
    @with_coded_errors
    @wraps(function)  # DuckDB counts the parameters
    def run(*columns: Any) -> Any:
        return pa.array(list(map(function, *(column.to_pylist() for column in columns))), returns)

    return run


def serve_formats(engine: Engine) -> Iterator[None]:
    cursor = engine.uninterrupted()  # DuckDB keeps the functions for as long as this lives
    for name, (function, parameters, (returns, in_arrow)) in _FUNCTIONS.items():
        types: list[Any] = parameters.split()
        cursor.create_function(name, _batched(function, in_arrow), types, duckdb.sqltype(returns), type=ARROW)
    yield
