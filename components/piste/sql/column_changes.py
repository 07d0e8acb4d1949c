"""Changes a column's type, for a deploy and for a transform's run alike.

Where ALTER COLUMN cannot do it, the column steps aside, which stops other writers, and a new one is filled from it.
The names of the two tell a later attempt how far this one came.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from .quoting import identifier, literal, qualified
from .tables import ColumnProperties

FLOAT_DIGITS = 15  # a FLOAT keeps every number with this many

_OLD = "_PISTE_OLD_"
_NEW = "_PISTE_NEW_"

UPSETS_STREAM = (
    "the change to column {column} means writing all rows of {table} again, so the stream {stream} would repeat "
    "rows or lack the values of that column, unless its reader catches up and the stream is removed first"
)


def own_name(column: str) -> str:
    """The stored name of the column that this one stands in for, or its own."""
    return column.removeprefix(_OLD).removeprefix(_NEW)


def holder(name: str, found: Mapping[str, str]) -> str | None:
    """The column that has all of this one's values."""
    return next((column for column in (name, _OLD + name, _NEW + name) if column in found), None)


def own_types(found: Mapping[str, str]) -> dict[str, str]:
    """The table's columns as if no change were under way."""
    return {name: found[holder(name, found) or name] for name in map(own_name, found)}


def restore(table: str, name: str, found: Mapping[str, str]) -> list[str]:
    """Ends a change that was cut short, with the column's values under its own name."""
    source = holder(name, found) or name
    statements = [drop(table, _NEW + name)] if _NEW + name in found and source != _NEW + name else []
    return statements if source == name else [*statements, rename(table, source, name)]


def rewrite(
    table: str, name: str, kind: str, fill: Callable[[str, str], list[str]], properties: ColumnProperties
) -> list[str]:
    """The statements that give a column another type or default. `fill(old, new)` gives those that copy the values."""
    new = _NEW + name
    return [
        rename(table, name, _OLD + name),
        *add(table, {new: kind}, lambda _: replace(properties, not_null=False)),
        *fill(_OLD + name, new),
        *([f"ALTER TABLE {table} ALTER COLUMN {identifier(new)} SET NOT NULL"] if properties.not_null else []),
        drop(table, _OLD + name),
        rename(table, new, name),
    ]


def add(table: str, types: Mapping[str, str], properties_of: Callable[[str], ColumnProperties]) -> list[str]:
    """The statements that add columns.

    The comments follow, since Snowflake does not promise that ADD COLUMN takes one.
    """
    columns = {name: properties_of(name) for name in types}
    defined = {name: replace(column, comment="").definition(name, types[name]) for name, column in columns.items()}
    # A conditional mask may be given another of the new columns.
    conditional = [defined.pop(name) for name, column in columns.items() if column.mask_using]
    lists = filter(None, [", ".join(defined.values()), *conditional])
    return [f"ALTER TABLE {table} ADD COLUMN {listed}" for listed in lists] + [
        f"ALTER TABLE {table} ALTER COLUMN {identifier(name)} COMMENT {literal(column.comment)}"
        for name, column in columns.items()
        if column.comment
    ]


def drop(table: str, column: str) -> str:
    return f"ALTER TABLE {table} DROP COLUMN {identifier(column)}"


def stream_on(path: tuple[str, ...], streams: Iterable[Any]) -> str | None:
    """The name of a stream that reads this table, among the rows of SHOW STREAMS."""
    for row in streams:
        if ".".join(path).replace('"', "") in (row["base_tables"] or "").replace('"', "").replace(", ", ",").split(","):
            return qualified(row["schema_name"], row["name"])
    return None


def allow_nulls(table: str, column: str) -> str:
    return f"ALTER TABLE {table} ALTER COLUMN {identifier(column)} DROP NOT NULL"


def rename(table: str, column: str, name: str) -> str:
    return f"ALTER TABLE {table} RENAME COLUMN {identifier(column)} TO {identifier(name)}"
