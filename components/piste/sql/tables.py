"""A table's columns and properties, and its DDL. The provider and the runtime both make their tables from this."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from .errors import code_of
from .privileges import MISSING_CODES
from .quoting import identifier, literal, qualified


@dataclass(frozen=True, kw_only=True)
class TableProperties:
    """What a table has besides its columns. Declarations and specs hold each under the same name."""

    comment: str = ""

    @classmethod
    def listed(cls, row: Any) -> Self:
        """The properties of a table, from its row in SHOW TABLES."""
        return cls(comment=row["comment"] or "")

    def clauses(self) -> list[str]:
        """Each property as CREATE TABLE and ALTER TABLE SET spell it."""
        return [f"COMMENT = {literal(self.comment)}"]


@dataclass(frozen=True)
class TableDefinition:
    name: str  # as SQL
    columns: Mapping[str, str]  # each type by the column's stored name, in order
    properties: TableProperties

    def create(self) -> str:
        return f"CREATE TABLE {self.name} ({column_definitions(self.columns)}) {' '.join(self.properties.clauses())}"

    def alter_properties(self, live: TableProperties) -> list[str]:
        """The statements that give these properties to a table that has `live`."""
        return [
            f"ALTER TABLE {self.name} SET {each}" for each in self.properties.clauses() if each not in live.clauses()
        ]


def properties_of(declared: object) -> dict[str, Any]:
    """The table properties that a step, an entity or a spec has, by name."""
    return {each.name: getattr(declared, each.name) for each in fields(TableProperties) if hasattr(declared, each.name)}


def column_definitions(types: Mapping[str, str]) -> str:
    return ", ".join(f"{identifier(column)} {kind}" for column, kind in types.items())


def full_types_sql(query: str, names: Iterable[str]) -> str:
    """One row with the types of these columns of a query, members included, which reads none of its rows."""
    asked = ", ".join(f"SYSTEM$TYPEOF(q.{identifier(name)})" for name in names)
    return f"SELECT {asked} FROM (SELECT 1) o LEFT JOIN (SELECT * FROM (\n{query}\n) LIMIT 0) q ON TRUE"


def listed_table(query: Callable[[str], Iterable[Any]], path: Sequence[str]) -> Any:
    """The row in SHOW TABLES of the table with this full path, or None."""
    *schema, name = path
    pattern = re.sub(r"\W", "_", name, flags=re.ASCII)
    try:
        rows = query(f"SHOW TABLES LIKE {literal(pattern)} IN SCHEMA {qualified(*schema)}")
    except Exception as error:
        if code_of(error) not in MISSING_CODES:
            raise
        return None
    return next((row for row in rows if row["name"] == name), None)
