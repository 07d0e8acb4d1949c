"""The tables that a role can see, with their columns."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from piste.client.errors import ClientError
from piste.client.statements import Row, rows_of
from piste.connection import OpenConnection
from piste.sql.column_types import ColumnType
from piste.sql.quoting import identifier, literals, qualified
from piste.sql.table_access import Name

_WITH_MEMBERS = ("ARRAY", "OBJECT", "MAP", "VECTOR")  # only DESCRIBE has all of such a type


@dataclass(frozen=True)
class LiveTable:
    created_at: datetime
    retention_days: int | None  # a view has none of its own
    columns: dict[str, str] = field(default_factory=dict)  # each one's type, in order

    def has_history(self, at: datetime, now: datetime) -> bool:
        """Whether time travel is worth trying."""
        is_kept = self.retention_days is None or now - at < timedelta(days=self.retention_days)
        return is_kept and self.created_at < at


def visible(connection: OpenConnection, names: Collection[Name]) -> dict[Name, LiveTable]:
    """Without their columns."""
    return {
        name: LiveTable(row["CREATED"], row["RETENTION_TIME"])
        for name, row in _listed(connection, "TABLES", "CREATED, RETENTION_TIME", names)
    }


def read_tables(connection: OpenConnection, names: Collection[Name]) -> dict[Name, LiveTable]:
    tables = visible(connection, names)
    sizes = "CHARACTER_MAXIMUM_LENGTH, NUMERIC_PRECISION, NUMERIC_SCALE, DATETIME_PRECISION"
    rows = _listed(connection, "COLUMNS", f"COLUMN_NAME, ORDINAL_POSITION, DATA_TYPE, {sizes}", tables)
    for name, row in sorted(rows, key=lambda entry: entry[1]["ORDINAL_POSITION"]):
        tables[name].columns[row["COLUMN_NAME"]] = _type(row)
    for name, table in tables.items():
        if nested := {column for column, kind in table.columns.items() if kind.startswith(_WITH_MEMBERS)}:
            described = rows_of(connection, f"DESCRIBE TABLE {qualified(*name)}")
            table.columns.update({row["name"]: row["type"] for row in described if row["name"] in nested})
    return tables


def _listed(connection: OpenConnection, view: str, fields: str, names: Collection[Name]) -> Iterator[tuple[Name, Row]]:
    for database in sorted({name[0] for name in names}):
        schemas = literals(sorted({name[1] for name in names if name[0] == database}))
        source = f"{identifier(database)}.INFORMATION_SCHEMA.{view} WHERE TABLE_SCHEMA IN ({schemas})"
        try:
            rows = rows_of(connection, f"SELECT TABLE_SCHEMA, TABLE_NAME, {fields} FROM {source}")
        except ClientError as error:
            if not error.is_missing_object:
                raise
            continue
        yield from (
            (name, row) for row in rows if (name := (database, row["TABLE_SCHEMA"], row["TABLE_NAME"])) in names
        )


def _type(row: Row) -> str:
    base = "VARCHAR" if row["DATA_TYPE"] == "TEXT" else row["DATA_TYPE"]
    if base == "NUMBER":
        return str(ColumnType(base, row["NUMERIC_PRECISION"], row["NUMERIC_SCALE"]))
    return str(ColumnType(base, row["DATETIME_PRECISION" if base.startswith("TIME") else "CHARACTER_MAXIMUM_LENGTH"]))
