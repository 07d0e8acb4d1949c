"""Where a pipeline keeps its own objects."""

from dataclasses import dataclass
from typing import Any

from ..sql.quoting import in_full, parse_name, qualified

OWN_SCHEMA = "PISTE_"  # and the pipeline's name, unless it is given a schema

PROCEDURE = "RUN_STEP"
GUARD = f"MAYBE_{PROCEDURE}"
CODE = "CODE"

AUDIT = "AUDIT"
POSITIONS = "POSITIONS"
FILES = "FILES"
REJECTS = "REJECTS"
KEPT_FILES = "KEPT_FILES"
DELETES = "DELETES"
SIGNALS = "SIGNALS"
OPEN_SIGNALS = "OPEN_SIGNALS"  # a stream on SIGNALS
NO_CHANGES = "NO_CHANGES"  # an empty table, which a stream is on until a run has made its view
REBUILD_TABLE = "REBUILD_"  # and two digests: the windows that a long rebuild has made so far

# Their errors and reasons quote values that no table accepted, or has any longer.
NOT_FOR_READERS = (AUDIT, POSITIONS, FILES, REJECTS, DELETES)

LANDING = "LANDING"
INCOMING = "INCOMING"
INGESTING = "INGESTING"
ARCHIVE = "ARCHIVE"
REJECTED = "REJECTED"


@dataclass(frozen=True)
class Layout:
    """Stored names. The prefix keeps pipelines apart in a schema that they share."""

    schema: str
    prefix: str = ""
    database: str | None = None

    @property
    def path(self) -> tuple[str, ...]:
        return (self.database, self.schema) if self.database else (self.schema,)

    @property
    def pipeline(self) -> str:
        """The stored name of the pipeline, with which the names of its graphs begin."""
        return self.prefix.removesuffix("_") or self.schema.removeprefix(OWN_SCHEMA)

    def name(self, own_object: str) -> str:
        """One of the objects above, as SQL."""
        return qualified(*self.path, self.prefix + own_object)

    def locate(self, name: str) -> tuple[str, ...]:
        """The stored database, schema and name of what a step calls `schema.name`."""
        return in_full(name, self.database or "")


def plain_handle(name: str, root: str, warehouse: str | None) -> dict[str, Any]:
    """What the client needs to operate a TaskGraph outside any pipeline. `root` is its root task's full name."""
    database, schema, task = parse_name(root)
    place = {"database": database, "schema": schema, "root": task, "warehouse": warehouse}
    return {"format": 1, "name": name, **place, "plain": True}
