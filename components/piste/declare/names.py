"""The names of tables, columns and steps, compared as Snowflake compares them."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from piste.sql.quoting import parse_name, qualified
from piste.wording import nearest

DEFAULT_SCHEMA = "PUBLIC"


class ObjectName(NamedTuple):
    """Stored names. Without a database, the object is in the pipeline's."""

    database: str | None
    schema: str
    name: str

    @classmethod
    @functools.lru_cache(maxsize=4096)  # a pipeline names each table many times
    def parse(cls, text: str) -> "ObjectName":
        match parse_name(text):
            case (name,):
                return cls(None, DEFAULT_SCHEMA, name)
            case (schema, name):
                return cls(None, schema, name)
            case (database, schema, name):
                return cls(database, schema, name)
        raise ValueError(f"{text!r} has too many parts; write schema.table or database.schema.table")

    @property
    def sql(self) -> str:
        return _as_sql(self)


@functools.lru_cache(maxsize=4096)
def _as_sql(name: ObjectName) -> str:
    return qualified(*filter(None, name))


def stored_column(text: str) -> str:
    parts = parse_name(text)
    if len(parts) != 1:
        raise ValueError(f"{text!r} is not a column name; put it in double quotes to keep the dot")
    return parts[0]


def step_key(name: str) -> str:
    """Equal for two spellings of one step's name. A step that makes no table may have any text for a name."""
    try:
        return qualified(*parse_name(name))
    except ValueError:
        return name.upper()


def require_columns(wanted: Iterable[str], columns: Iterable[str], user: str) -> None:
    """Raises ValueError if something uses a column that is not declared."""
    declared = {stored_column(column): column for column in columns}
    for column in wanted:
        if stored_column(column) not in declared:
            hint = nearest(column, declared.values()) or f": {', '.join(declared.values())}"
            raise ValueError(f"{user} uses {column!r}, which is not one of the columns{hint}")


def _checked_object(text: str) -> str:
    ObjectName.parse(text)
    return text


def _checked_column(text: str) -> str:
    stored_column(text)
    return text


TableName = Annotated[str, AfterValidator(_checked_object)]
ColumnName = Annotated[str, AfterValidator(_checked_column)]


@dataclass(frozen=True)
class Reference:
    """A table's stored name as far as the query gives it, and where it starts in the text if it is a plain name."""

    parts: tuple[str, ...]
    start: int | None
