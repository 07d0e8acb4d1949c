"""Runs the handler of a Python function on a batch of rows, inside a worker of `procedures/worker.py`.

Like that file it imports nothing of Piste. Results go back as text that DuckDB casts to the declared type.
"""

import array
import datetime
import decimal
import inspect
import itertools
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any
from zoneinfo import ZoneInfo

Row = Sequence[Any]
_JSON_KINDS = ("VARIANT", "OBJECT", "ARRAY", "VECTOR", "STRUCTURED ARRAY", "STRUCTURED OBJECT", "MAP")
_BATCH_ROWS = 4096


class sqlNullWrapper:
    """A VARIANT argument that is SQL NULL, where None stands for JSON null."""

    is_sql_null = True

    def __bool__(self) -> bool:
        return False


def run(handler: Any, call: dict[str, Any]) -> Any:
    """`call["work"]` names what to do. For the length of the call, local time is the session's."""
    before = os.environ.get("TZ")
    os.environ["TZ"] = call["timezone"]
    time.tzset()
    try:
        return getattr(_Function(handler, call), call["work"])(call["input"])
    finally:
        del os.environ["TZ"]
        os.environ.update({"TZ": before} if before else {})
        time.tzset()


class _Function:
    def __init__(self, handler: Any, call: dict[str, Any]) -> None:
        self.handler, self.strict, self.zone = handler, call["strict"], ZoneInfo(call["timezone"])
        self.parameters: list[dict[str, Any]] = call["parameters"]
        self.returns: list[str] = call["returns"]
        self.partitioned: bool = call["partitioned"]

    def check(self, work: str) -> None:
        """Holds a new function's handler to its declaration."""
        handler, count = self.handler, len(self.parameters)
        if work == "scalar":
            return _check_arguments(handler, 1 if _is_vectorized(handler) else count, bound=False)
        if not inspect.isclass(self.handler):
            raise TypeError("The handler of a table function or an aggregate must be a class.")
        if work == "aggregate":
            for name in ("aggregate_state", "accumulate", "merge", "finish"):
                getattr(handler, name)
            return _check_arguments(handler.accumulate, count, bound=True)
        if not _is_vectorized(getattr(handler, "end_partition", None)):
            return _check_arguments(handler.process, 1 if _is_vectorized(handler.process) else count, bound=True)
        if hasattr(handler, "process"):
            raise TypeError("A handler with a vectorized end_partition method cannot have a process method.")
        return None

    def scalar(self, rows: list[Row]) -> list[str | None]:
        wanted = [row for row in rows if not self._skips(row)]
        if _is_vectorized(self.handler):
            results: list[Any] = []
            for batch in _batches(wanted, self.handler):
                values = _column(self.handler(self._frame(batch, by_name=False)), self.returns[0])
                results += _one_each(values, batch)
        else:
            results = [self.handler(*self._arguments(row)) for row in wanted]
        texts = (_text(result, self.returns[0]) for result in results)
        return [None if self._skips(row) else next(texts) for row in rows]

    def aggregate(self, groups: list[list[Row]]) -> list[str | None]:
        """Each group is accumulated in two halves, so that `merge` runs, as it does across Snowflake's nodes."""
        results = []
        for group in groups:
            rows = [row for row in group if not self._skips(row)]
            half = (len(rows) + 1) // 2
            state = self._accumulated(rows[:half])
            if rows[half:]:
                state.merge(self._accumulated(rows[half:]).aggregate_state)
            results.append(_text(state.finish(), self.returns[0]))
        return results

    def _accumulated(self, rows: list[Row]) -> Any:
        state = self.handler()
        for row in rows:
            state.accumulate(*self._arguments(row))
        return state

    def table(self, partitions: list[list[Row]]) -> list[list[list[str | None]]]:
        """Each row of output begins with the position of its row of input, which is 0 for the partition's end."""
        return [[self._output(*each) for each in self._partition(rows)] for rows in partitions]

    def _output(self, position: int, row: Any) -> list[str | None]:
        if not isinstance(row, tuple | list) or len(row) != len(self.returns):
            raise TypeError(f"Each row must be a tuple of {len(self.returns)} value(s), got {row!r:.200}")
        return [str(position), *map(_text, row, self.returns)]

    def _partition(self, rows: list[Row]) -> Iterator[tuple[int, Any]]:
        state = self.handler()
        end = getattr(state, "end_partition", None)
        numbered = [(position, row) for position, row in enumerate(rows, 1) if not self._skips(row)]
        if end and _is_vectorized(end):
            if not self.partitioned:
                raise ValueError("A vectorized end_partition method must be called with OVER (PARTITION BY ...).")
            produced = self._frame_rows(end(self._frame([row for _, row in numbered], by_name=True)))
        elif _is_vectorized(state.process):
            for batch in _batches(numbered, state.process):
                output = self._frame_rows(state.process(self._frame([row for _, row in batch], by_name=True)))
                yield from zip((position for position, _ in batch), _one_each(list(output), batch), strict=True)
            produced = self._frame_rows(end() if end else None)
        else:
            for position, row in numbered:
                yield from ((position, each) for each in _until_none(state.process(*self._arguments(row))))
            produced = _until_none(end() if end else None)
        yield from ((0, each) for each in produced)

    def _frame_rows(self, returned: Any) -> Iterator[Row]:
        """The rows of a DataFrame, of a tuple of columns, or of several of those."""
        import pandas as pd

        for part in [returned] if isinstance(returned, pd.DataFrame | tuple) else _until_none(returned):
            columns = [column for _, column in part.items()] if isinstance(part, pd.DataFrame) else part
            if len(columns) != len(self.returns):
                raise ValueError(f"Expected {len(self.returns)} column(s) in the output, but received {len(columns)}.")
            yield from zip(*map(_column, columns, self.returns), strict=True)

    def _skips(self, row: Row) -> bool:
        return self.strict and any(value is None for value in row)

    def _arguments(self, row: Row) -> list[Any]:
        return list(map(self._argument, row, self.parameters))

    def _argument(self, value: Any, parameter: dict[str, Any]) -> Any:
        """Semi-structured values come in a tuple of one, which tells JSON null from SQL NULL."""
        kind = parameter["kind"]
        if value is None:
            return sqlNullWrapper() if kind == "VARIANT" else None
        if kind == "VECTOR":
            return memoryview(array.array("f" if "FLOAT" in parameter["type"] else "i", value[0]))
        if kind == "TIMESTAMP_LTZ":
            return value.astimezone(self.zone).replace(tzinfo=None)
        return value[0] if kind in _JSON_KINDS else value

    def _frame(self, rows: Sequence[Row], by_name: bool) -> Any:
        import pandas as pd

        columns = {}
        for index, parameter in enumerate(self.parameters):
            values = [self._argument(row[index], parameter) for row in rows]
            columns[parameter["name"] if by_name else index] = _series(values, parameter)
        return pd.DataFrame(columns, index=range(len(rows)))


def _series(values: list[Any], parameter: dict[str, Any]) -> Any:
    import pandas as pd

    kind, dtype = parameter["kind"], "object"
    if kind == "NUMBER" and not parameter["scale"]:
        if all(-(2**63) <= value < 2**63 for value in values if value is not None):
            dtype = "Int16" if parameter["precision"] <= 4 else "Int32" if parameter["precision"] <= 9 else "Int64"
        else:
            values = [None if value is None else decimal.Decimal(value) for value in values]
    elif kind == "TIME":
        values, dtype = [None if value is None else pd.Timedelta(str(value)) for value in values], "timedelta64[ns]"
    elif kind == "TIMESTAMP_TZ":
        values = [pd.NA if value is None else pd.Timestamp(value) for value in values]
    elif kind == "DATE" or kind.startswith("TIMESTAMP"):
        dtype = "datetime64[s]" if kind == "DATE" else "datetime64[ns]"
    return pd.Series(values, dtype={"FLOAT": "float64", "VARCHAR": "string", "BOOLEAN": "boolean"}.get(kind, dtype))


def _column(values: Any, kind: str) -> list[Any]:
    """A vectorized handler's column as plain values, in which NaN, NaT and NA are NULL."""
    import pandas as pd

    if isinstance(values, pd.DataFrame | str) or not isinstance(values, Iterable):
        raise TypeError(f"Expected a Series or an array, got {type(values).__name__}")
    if getattr(getattr(values, "dtype", None), "kind", "") in ("M", "m"):
        values = pd.Series(values)
    plain = [None if pd.api.types.is_scalar(value) and pd.isna(value) else value for value in values]
    if kind == "TIME":
        return [
            _whole(pd.Timestamp(0) + each).time() if isinstance(each, datetime.timedelta) else each for each in plain
        ]
    return plain


def _text(value: Any, kind: str) -> str | None:
    if getattr(value, "is_sql_null", False) is True or (value is None and kind != "VARIANT"):
        return None
    if kind == "VARCHAR":
        return f"{value!s}"
    if "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].generic | sys.modules["numpy"].ndarray):
        value = value.tolist()
    if kind in _JSON_KINDS:
        wanted = (
            object if kind == "VARIANT" else dict if kind.endswith(("OBJECT", "MAP")) else list | tuple | memoryview
        )
        if isinstance(value, wanted):
            return json.dumps(value, default=_in_json)
    elif kind == "FLOAT" and isinstance(value, int | float | decimal.Decimal):
        return repr(float(value))
    elif kind == "NUMBER" and isinstance(value, int | float | decimal.Decimal):
        return format(decimal.Decimal(repr(float(value)) if isinstance(value, float) else value), "f")
    elif kind == "BOOLEAN" and isinstance(value, int):
        return str(bool(value))
    elif kind == "BINARY" and isinstance(value, bytes | bytearray):
        return "".join(f"\\x{byte:02x}" for byte in value)
    elif kind == "DATE" and isinstance(value, datetime.date):
        return datetime.date.isoformat(value)
    elif kind == "TIME" and isinstance(value, datetime.time):
        return value.replace(tzinfo=None).isoformat()
    elif kind.startswith("TIMESTAMP") and isinstance(value, datetime.datetime):
        return _timestamp(value, kind)
    raise TypeError(f"Cannot convert a value of type {type(value).__name__} to {kind}")


def _whole(moment: Any) -> Any:
    if getattr(moment, "nanosecond", 0):  # of pandas
        raise ValueError(f"{moment} has digits past the microsecond, which is not implemented by the local account")
    return moment


def _timestamp(value: datetime.datetime, kind: str) -> str:
    offset, text = value.utcoffset(), datetime.datetime.isoformat(_whole(value))
    if (offset is not None) != (kind == "TIMESTAMP_TZ"):
        raise TypeError(f"{kind} requires {'an aware' if offset is None else 'a naive'} datetime, got {text}")
    return text if offset is None else f"{{'instant': '{text}', 'minutes': {offset // datetime.timedelta(minutes=1)}}}"


def _in_json(value: Any) -> Any:
    if getattr(value, "is_sql_null", False):
        return None
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, bytes | bytearray):
        return value.hex().upper()
    if isinstance(value, decimal.Decimal | datetime.date | datetime.time):
        return str(value)
    raise TypeError(f"Object of type {type(value).__name__} is not serializable")


def _is_vectorized(method: Any) -> bool:
    return getattr(method, "_sf_vectorized_input", None) is not None


def _batches(rows: list[Any], method: Any) -> Iterator[list[Any]]:
    size = min(getattr(method, "_sf_max_batch_size", None) or _BATCH_ROWS, _BATCH_ROWS)
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _one_each(results: list[Any], batch: list[Any]) -> list[Any]:
    if len(results) != len(batch):
        raise ValueError(f"Expected {len(batch)} rows in the output given as many in the input, got {len(results)}.")
    return results


def _until_none(rows: Iterable[Any] | None) -> Iterator[Any]:
    return itertools.takewhile(lambda row: row is not None, () if rows is None else rows)


def _check_arguments(function: Callable[..., object], count: int, bound: bool) -> None:
    try:
        signature = inspect.signature(function)
    except ValueError:  # some built-in functions have none
        return
    try:
        signature.bind(*[None] * (count + bound))
    except TypeError:
        defined = len(signature.parameters) - bound
        problem = f"Python function is defined with {defined} arguments, but UDF definition contains {count} arguments"
        raise TypeError(problem) from None
