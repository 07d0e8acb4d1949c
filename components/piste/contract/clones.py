"""What a database that was filled from another says of that, in the comment of an empty schema."""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from ..sql.quoting import literal, qualified

SCHEMA = "PISTE$CLONE"  # no pipeline's schema has a `$`
FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class CloneRecord:
    """The fields' names are stored."""

    stack: str
    original: str  # a database, as SQL
    of_platform: bool = False  # so all that is deployed to the database is part of the clone
    at: str = ""  # the instant of the clone, once it is whole
    unread: list[str] = field(default_factory=list)  # the streams that had changes then, as schema.name
    format: int = FORMAT

    @property
    def comment(self) -> str:
        return literal(json.dumps(asdict(self)))


def read_record(query: Callable[[str], Iterable[Any]], database: str) -> CloneRecord | None:
    return record_in(query(f"SHOW SCHEMAS LIKE {literal(SCHEMA)} IN DATABASE {qualified(database)}"))


def record_in(schemas: Iterable[Any]) -> CloneRecord | None:
    """From SHOW's row for `SCHEMA`, if there is one."""
    for row in schemas:
        try:
            return CloneRecord(**json.loads(row["comment"]))
        except (TypeError, ValueError):  # someone has written over it, or a later release has
            return CloneRecord(stack="unknown", original="another database")
    return None
