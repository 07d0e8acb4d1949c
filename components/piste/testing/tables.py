"""Reads rows from the account, and matches the rows that a test gives to a table's columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from snowflake.connector import SnowflakeConnection
from snowflake.connector.constants import FIELD_ID_TO_NAME

from piste.client.datasets.values import returned
from piste.client.errors import ClientError
from piste.client.statements import clear_errors
from piste.declare.names import ObjectName
from piste.sql.column_types import SEMI_STRUCTURED, ColumnType
from piste.sql.python_types import PROTOCOL_NAMES
from piste.sql.quoting import identifier, parse_name
from piste.testing.values import json_text
from piste.wording import nearest

GivenRow = Mapping[str, Any] | Sequence[Any]

_BASES = {name: base for base, name in PROTOCOL_NAMES.items()}


@dataclass(frozen=True)
class Table:
    """A statement's result. `names` are stored names."""

    names: list[str]
    types: list[ColumnType]
    rows: list[tuple[Any, ...]]

    def dicts(self) -> list[dict[str, Any]]:
        keys = list(map(key_of, self.names))
        if len(set(keys)) < len(keys):
            raise ClientError(f"the result has two columns of one name, among {', '.join(keys)}; give one an alias")
        return [dict(zip(keys, row, strict=True)) for row in self.rows]


def execute(connection: SnowflakeConnection, sql: str, parameters: Any = None) -> Table:
    """Of several statements, the last one's result."""
    with clear_errors(), connection.cursor() as cursor:
        cursor.execute(sql, parameters, num_statements=0 if ";" in sql else None)
        while True:
            rows, columns = cursor.fetchall(), cursor.description
            if not cursor.nextset():
                break
    bases = [_BASES.get(name := FIELD_ID_TO_NAME[column.type_code], name) for column in columns]
    return Table(
        [column.name for column in columns],
        list(map(ColumnType, bases)),
        [tuple(map(returned, row, bases)) for row in rows],
    )


def read(connection: SnowflakeConnection, source: str) -> Table:
    """Reads the rows of `source`, a table's name or a query."""
    try:
        sql = f"SELECT * FROM {ObjectName.parse(source).sql}"
    except ValueError:
        sql = source
    return execute(connection, sql)


def in_order(table: Table) -> Table:
    def place(row: tuple[Any, ...]) -> list[tuple[bool, Any]]:
        cells = zip(row, table.types, strict=True)
        return [(cell is None, json_text(cell) if kind.base in SEMI_STRUCTURED else cell) for cell, kind in cells]

    return replace(table, rows=sorted(table.rows, key=place))


def key_of(stored: str) -> str:
    """A column as a dict's key: in lower case, unless it was named in quotes."""
    return stored.lower() if stored == stored.upper() else stored


def position_of(key: str, names: Sequence[str], subject: str) -> int:
    """A key names a column as `rows()` does, or as SQL does."""
    for spelling in (key, stored_name(key)):
        if spelling in names:
            return names.index(spelling)
    keys = list(map(key_of, names))
    raise ClientError(f"{subject} has no column {key!r}{nearest(key, keys) or '; it has ' + ', '.join(keys[:30])}")


def stored_name(key: str) -> str:
    try:
        (stored,) = parse_name(key)
    except ValueError:
        return key.upper() if key == key.lower() else key
    return stored


def as_dicts(rows: Iterable[GivenRow], columns: Sequence[str] | None, subject: str) -> list[Mapping[str, Any]]:
    """The rows by column name. A tuple has a value for each of `columns`."""
    if isinstance(rows, Mapping | str):
        raise ClientError(f"the rows of {subject} should be a list of dicts or tuples, got a {type(rows).__name__}")
    found: list[Mapping[str, Any]] = []
    for number, row in enumerate(rows, 1):
        if isinstance(row, Mapping):
            found.append({str(key): value for key, value in row.items()})
        elif not isinstance(row, list | tuple):
            raise ClientError(f"row {number} of {subject} should be a dict or a tuple, got {row!r:.60}")
        elif columns is None:
            raise ClientError(f"{subject} does not exist, so its columns need names; give dicts, or pass columns=")
        elif len(row) != len(columns):
            raise ClientError(
                f"row {number} of {subject} has {len(row)} values for {len(columns)} columns "
                f"({', '.join(columns[:30])}); give dicts, or choose with columns="
            )
        else:
            found.append(dict(zip(columns, row, strict=True)))
    return found


def misfit(subject: str, number: int, column: str, value: Any, error: Exception) -> ClientError:
    return ClientError(f"row {number} of {subject}: {value!r:.60} in column {identifier(column)} {error}")
