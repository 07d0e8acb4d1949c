"""Chooses the warehouse of a session whose login has none, for deploys and for clients."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

from piste.sql.flags import is_true
from piste.sql.quoting import identifier, parse_name, qualified

if TYPE_CHECKING:
    from snowflake.connector import SnowflakeConnection

# As SHOW WAREHOUSES spells them.
_SIZES = ("X-Small", "Small", "Medium", "Large", "X-Large", "2X-Large", "3X-Large", "4X-Large", "5X-Large", "6X-Large")


def choose_warehouse(connection: "SnowflakeConnection", preferred: Iterable[str | None] = ()) -> str | None:
    """Uses the first of `preferred` that the role may use, or else the smallest that it may. Names are SQL.

    Choosing one does not resume it, and so costs nothing. None means that the role may use none.
    """
    from snowflake.connector import ProgrammingError

    named = dict.fromkeys(qualified(*parse_name(name)) for name in preferred if name)
    for name in chain(named, _smallest_first(connection)):
        try:
            with connection.cursor() as cursor:
                cursor.execute(f"USE WAREHOUSE {name}")
        except ProgrammingError:  # a role can see warehouses that it may not use
            continue
        return name
    return None


def _smallest_first(connection: "SnowflakeConnection") -> Iterator[str]:
    """Leaves out those that would not start, and Snowflake's own, which are for notebooks."""
    from snowflake.connector import DictCursor

    with connection.cursor(DictCursor) as cursor:
        cursor.execute("SHOW WAREHOUSES")
        rows = cursor.fetchall()
    for row in sorted(rows, key=_cost):
        can_start = row["state"] != "SUSPENDED" or is_true(row["auto_resume"])
        if can_start and not row["name"].startswith("SYSTEM$"):
            yield identifier(row["name"])


def _cost(row: dict[str, Any]) -> tuple[bool, int, str]:
    size = _SIZES.index(row["size"]) if row["size"] in _SIZES else len(_SIZES)
    return row["type"] != "STANDARD", size, row["name"]
