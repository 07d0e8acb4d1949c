"""Server-side binds: single values become literals, and rows of them a table."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any
from weakref import WeakKeyDictionary

import pyarrow as pa
import pyarrow.compute as pc

from piste.local.core.history import Query
from piste.local.core.registry import table_function
from piste.local.core.results import Result
from piste.local.core.session import Session
from piste.local.errors import compilation, too_fine, unsupported
from piste.local.syntax import types
from piste.local.syntax.binding import SqlText, bind
from piste.local.syntax.tokens import tokenize
from piste.local.syntax.types import Column, SqlType, number

Binding = Mapping[str, Any]

MANY_BINDS = 200
_MARK = r"\s*+(?:\?|:\d+)\s*+"
_ROW = re.compile(rf"\s*+\({_MARK}(?:,{_MARK})*+\)")
_FOLLOWING_ROW = re.compile(r"\s*,\s*\(")
Texts = Sequence[str | None]

_TYPES = {
    "BINARY": types.BINARY,
    "DATE": types.DATE,
    "TIME": types.TIME,
    "TIMESTAMP_NTZ": types.NTZ,
    "TIMESTAMP_LTZ": types.LTZ,
    "TIMESTAMP_TZ": types.TZ,
}
_CAST = {
    "REAL": (pa.float64(), types.FLOAT),
    "BOOLEAN": (pa.bool_(), types.BOOLEAN),
    "FIXED": (pa.int64(), types.INTEGER),
}
_waiting: WeakKeyDictionary[Query, Result] = WeakKeyDictionary()
_EPOCH = datetime(1970, 1, 1)


def apply(query: Query, bindings: Mapping[str, Binding]) -> str:
    """The query's text with its values in place."""
    sql, ordered = query.text, [bindings[key] for key in sorted(bindings, key=int)]
    if any(isinstance(binding["value"], list) for binding in ordered):
        return _with_arrays(query, ordered)
    if len(ordered) >= MANY_BINDS:
        sql, ordered = _with_rows(query, ordered) or (sql, ordered)
    return bind(sql, list(map(_value, ordered))) if ordered else sql


def _value(binding: Binding) -> Any:
    value = decode(binding["type"], binding["value"])
    return SqlText(f"TO_TIMESTAMP_LTZ('{value}', 'AUTO')") if value and binding["type"] == "TIMESTAMP_LTZ" else value


def _with_arrays(query: Query, arrays: Sequence[Binding]) -> str:
    sql, tokens = query.text, tokenize(query.text)
    keyword = next((token for token in tokens if token.key == "VALUES"), None)
    row = keyword and _ROW.match(sql, keyword.end)
    if tokens[0].key != "INSERT" or not keyword or not row or _FOLLOWING_ROW.match(sql, row.end()):
        raise unsupported("array binding outside INSERT ... VALUES with one row of bind variables")
    if len({len(array["value"]) if isinstance(array["value"], list) else -1 for array in arrays}) > 1:
        raise compilation("Batch size of bound arrays differs.")
    positions = bind(row[0], range(len(arrays))).strip().strip("()").split(",")
    columns = [(array["type"], array["value"]) for array in (arrays[int(position)] for position in positions)]
    return f"{sql[: keyword.start]} {as_subquery(query, columns)} {sql[row.end() :]}"


def _with_rows(query: Query, binds: Sequence[Binding]) -> tuple[str, list[Binding]] | None:
    """Takes out a long VALUES clause whose rows are all `(?, ?, ...)`, with one type in each column."""
    sql, before = query.text, 0
    for token in tokenize(sql, limit=10_000):
        before += token.key == "?"
        row = _ROW.match(sql, token.end) if token.key == "VALUES" else None
        if not row or ":" in row[0]:
            continue
        clause = re.compile(rf"(?:\s*+,\s*+{re.escape(row[0].strip())})*+").match(sql, row.end())
        assert clause
        width, count = row[0].count("?"), sql.count("?", token.end, clause.end())
        if count < MANY_BINDS or before + count > len(binds) or _FOLLOWING_ROW.match(sql, clause.end()):
            continue
        columns = []
        for column in (binds[before + n : before + count : width] for n in range(width)):
            kinds = {binding["type"] for binding in column} - {"ANY"}
            if len(kinds) > 1:
                return None
            columns.append((min(kinds, default="ANY"), [binding["value"] for binding in column]))
        rest = [*binds[:before], *binds[before + count :]]
        return f"{sql[: token.start]} {as_subquery(query, columns)} {sql[clause.end() :]}", rest
    return None


def _moment(nanoseconds: str) -> datetime:
    if int(nanoseconds) % 1000:
        raise too_fine("binding a time")
    return _EPOCH + timedelta(microseconds=int(nanoseconds) // 1000)


def decode(kind: str, text: str | None) -> Any:
    if text is None or kind in ("TEXT", "ANY"):
        return text
    if kind in ("FIXED", "REAL", "DECFLOAT"):
        if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?|-?inf|nan", text, re.IGNORECASE):
            return text  # converting it will say what is wrong
        return float(text) if kind == "REAL" else Decimal(text)
    if kind == "BOOLEAN":
        return text.lower() == "true"
    if kind == "BINARY":
        return bytes.fromhex(text)
    if kind == "DATE":
        return _moment(text[:-3] + "000" if int(text) >= 31_536_000_000_000_000 else text + "000000").date()
    if kind == "TIME":
        return _moment(text).time()
    if kind == "TIMESTAMP_NTZ":
        return _moment(text)
    if kind == "TIMESTAMP_LTZ":
        return _moment(text).replace(tzinfo=UTC)
    if kind == "TIMESTAMP_TZ":
        instant, offset = text.split()
        return _moment(instant).replace(tzinfo=UTC).astimezone(timezone(timedelta(minutes=int(offset) - 1440)))
    raise unsupported(f"binding a value of type {kind}")


def as_subquery(query: Query, columns: Sequence[tuple[str, Texts]]) -> str:
    """SQL that stands for a VALUES clause of these columns, each a type and its values, while the query runs."""
    arrays, kinds = zip(*(_column(kind, texts) for kind, texts in columns), strict=True)
    names = [f"COLUMN{position}" for position in range(1, len(columns) + 1)]
    _waiting[query] = Result(list(map(Column, names, kinds)), pa.table(list(arrays), names=names))
    query.cleanup.callback(_waiting.pop, query)
    return "(SELECT * FROM TABLE(SYSTEM$BOUND_ROWS()))"


@table_function("SYSTEM$BOUND_ROWS")
def bound_rows(session: Session, _: dict[str, Any]) -> Result:
    if session.query not in _waiting:
        raise unsupported("SYSTEM$BOUND_ROWS")
    return _waiting[session.query]


def _column(kind: str, texts: Texts) -> tuple[Any, SqlType]:
    if kind in _TYPES:
        return Result.of({"": _TYPES[kind]}, zip(decode(kind, text) for text in texts)).table.column(0), _TYPES[kind]
    if kind not in (*_CAST, "DECFLOAT", "TEXT", "ANY"):
        raise unsupported(f"binding a value of type {kind}")
    array = pa.array(texts, pa.string())
    if array.null_count == len(array):
        return array, types.NULL
    if kind in _CAST:
        with suppress(pa.ArrowInvalid):
            return array.cast(_CAST[kind][0]), _CAST[kind][1]
    if kind in ("FIXED", "DECFLOAT"):
        with suppress(pa.ArrowInvalid, ArithmeticError, ValueError):
            scale = max(0, *(-int(Decimal(text).as_tuple().exponent) for text in pc.unique(array.drop_null()).tolist()))
            return array.cast(pa.decimal128(38, min(scale, 37))), number(38, min(scale, 37))
    return array, types.TEXT  # converting a value that is not of the array's type will say what is wrong
