"""Users' names inside the templates that runtime/writing.py fills in."""

from collections.abc import Iterable

from piste.declare.names import stored_column
from piste.sql.quoting import identifier, verbatim


def columns(declared: Iterable[str]) -> list[str]:
    return [verbatim(identifier(stored_column(column))) for column in declared]


def same(names: Iterable[str]) -> str:
    """True where the rows `t` and `s` agree, as two NULLs do."""
    return " AND ".join(f"t.{name} IS NOT DISTINCT FROM s.{name}" for name in names)
