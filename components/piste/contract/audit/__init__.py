"""The record of runs, steps and files: its tables here, and every query of them in the modules beside."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ...sql.batches import batches
from ...sql.quoting import identifier, identifiers, literal
from ..layout import AUDIT, FILES, KEPT_FILES, POSITIONS, REJECTS, Layout

FORMAT = 1
MAX_ERROR_LENGTH = 10_000

SUCCEEDED = "succeeded"
FAILED = "failed"
SKIPPED = "skipped"

# By the states in which a task can end.
TASK_OUTCOMES = {"SUCCEEDED": SUCCEEDED, "SKIPPED": SKIPPED} | dict.fromkeys(
    ("FAILED", "FAILED_AND_AUTO_SUSPENDED", "CANCELLED"), FAILED
)

# What became of a file.
LOADED = "loaded"
DUPLICATE = "duplicate"
REFUSED = "rejected"
SUPERSEDED = "superseded"  # by a later delivery, before it was written
REAPPLIED = "reapplied"  # written again from the archive, after a file that belongs before it
UNLOADED = "unloaded"  # taken back; the earlier records of that path no longer count
UNPACKED = "unpacked"  # an archive

ACTIONS = ("read", "inserted", "updated", "deleted", "rejected")

AUDIT_COLUMNS = {
    "RUN_ID": "VARCHAR",
    "KIND": "VARCHAR",
    "STEP": "VARCHAR",
    "OUTCOME": "VARCHAR",
    "STARTED_AT": "TIMESTAMP_LTZ",
    "ENDED_AT": "TIMESTAMP_LTZ",
    "WINDOW_START": "TIMESTAMP_LTZ",
    "WINDOW_END": "TIMESTAMP_LTZ",
    "ROWS_READ": "NUMBER",
    "ROWS_INSERTED": "NUMBER",
    "ROWS_UPDATED": "NUMBER",
    "ROWS_DELETED": "NUMBER",
    "ROWS_REJECTED": "NUMBER",
    "FILES": "ARRAY",
    "ERROR": "VARCHAR",
    "DETAILS": "OBJECT",
    "TASK": "VARCHAR",
    "GRAPH_RUN_GROUP_ID": "VARCHAR",
    "FORMAT": "NUMBER",
}
FILES_COLUMNS = {
    "RUN_ID": "VARCHAR",
    "TARGET": "VARCHAR",
    "FILE": "VARCHAR",
    "OUTCOME": "VARCHAR",
    "ROWS_READ": "NUMBER",
    "ROWS_REJECTED": "NUMBER",
    "REASON": "VARCHAR",
    "PATH": "VARCHAR",
    "CONTENT_KEY": "VARCHAR",
    "TARGET_CREATED_AT": "TIMESTAMP_LTZ",
    "RECORDED_AT": "TIMESTAMP_LTZ",
    "FORMAT": "NUMBER",
    # These are NULL in an earlier release's rows. There, PATH tells the first two.
    "DELIVERY": "VARCHAR",
    "ARRIVED_AT": "TIMESTAMP_LTZ",  # of the delivery
    "WRITTEN_AT": "TIMESTAMP_LTZ",  # where its versions begin, under Scd2 without a timestamp
    "TARGET_WAS_EMPTY": "BOOLEAN",  # the table had none of the earlier files' rows any more
    "ARCHIVE": "VARCHAR",  # the stage that has the file, if another pipeline loaded it
}
REJECTS_COLUMNS = {
    "RUN_ID": "VARCHAR",
    "TARGET": "VARCHAR",
    "FILE": "VARCHAR",
    "LINE": "NUMBER",
    "COLUMN_NAME": "VARCHAR",
    "REASON": "VARCHAR",
    "PATH": "VARCHAR",
    "FORMAT": "NUMBER",
}
KEPT_FILES_COLUMNS = {
    "RUN_ID": "VARCHAR",
    "STAGE": "VARCHAR",
    "PATH": "VARCHAR",
    "SIZE": "NUMBER",
    "MD5": "VARCHAR",
    "LAST_MODIFIED": "VARCHAR",
    "FORMAT": "NUMBER",
}

POSITIONS_COLUMNS = {
    "STEP": "VARCHAR",
    "SERIAL": "NUMBER",
    "ENTRY": "VARCHAR",
    "STATE": "OBJECT",
    "VERSION": "VARCHAR",
    "RUN_ID": "VARCHAR",
    "FORMAT": "NUMBER",
}
COLUMNS = {
    AUDIT: AUDIT_COLUMNS,
    POSITIONS: POSITIONS_COLUMNS,
    FILES: FILES_COLUMNS,
    REJECTS: REJECTS_COLUMNS,
    KEPT_FILES: KEPT_FILES_COLUMNS,
}

# In a step's DETAILS, why it was skipped.
STOPPED = "stopped"  # by its own CONDITION, by the condition of a step ABOVE, or by a FAILURE in an earlier graph
CONDITION, ABOVE, FAILURE = "condition", "above", "failure"
HELD = "held"  # also in STOPPED: it awaits a correction, or a step above it does
CURRENT = "current"  # it had nothing to do, which is as good as a success
UP_TO_DATE = "up to date"
FILES_REFUSED = "files_rejected"  # in a load's, how many
CLOSED = "closed"  # in a gate's: it started no step, and has recorded the run's outcome itself

WITHHELD = "[withheld]"  # in place of a value
KEPT_IN_RESULT = f"{WITHHELD} in the result of query "  # and its id, in place of one that a condition reads
WHY_WITHHELD = "as this data is protected"

_EXAMPLE = ", as in "

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Computed:
    """A value that the account works out. It fills that column wherever the statement's rows have none."""

    sql: str


NOW = Computed("CURRENT_TIMESTAMP()")


def inserts(layout: Layout, rows: Mapping[str, Sequence[Row]]) -> Iterator[str]:
    """The statements that add rows to the tables above. Up to a thousand go in one, whatever their tables."""
    for batch in batches([(table, {"FORMAT": FORMAT, **row}) for table in rows for row in rows[table]]):
        used = {(table, column) for table, row in batch for column, value in row.items() if value is not None}
        columns = {table: [name for name in COLUMNS[table] if (table, name) in used] for table in dict(batch)}
        types = {name: COLUMNS[table][name] for table in columns for name in columns[table]}
        computed = {name: value.sql for _, row in batch for name, value in row.items() if isinstance(value, Computed)}
        selected = ", ".join(
            f"{_selected(f'COLUMN{number}', types[name], computed.get(name))} AS {identifier(name)}"
            for number, name in enumerate(types, 2)
        )
        values = ", ".join(
            f"({literal(table)}, {', '.join(_constant(row.get(name)) for name in types)})" for table, row in batch
        )
        targets = {table: f"INTO {layout.name(table)} ({identifiers(columns[table])})" for table in columns}
        if len(targets) == 1:
            yield f"INSERT {''.join(targets.values())} SELECT {selected} FROM VALUES {values}"
        else:
            clauses = (
                f"WHEN DESTINATION = {literal(table)} THEN {target} VALUES ({identifiers(columns[table])})"
                for table, target in targets.items()
            )
            yield f"INSERT ALL {' '.join(clauses)} SELECT COLUMN1 AS DESTINATION, {selected} FROM VALUES {values}"


def with_member(details: Mapping[str, Any], name: str, sql: str) -> Computed:
    """DETAILS with one more member, which the account works out."""
    return Computed(f"OBJECT_INSERT(PARSE_JSON({_constant(dict(details))})::OBJECT, {literal(name)}, {sql})")


def drain(layout: Layout, stream: str) -> str:
    """Consumes a stream. DML that reads one does so even if it writes no row."""
    return f"INSERT INTO {layout.name(AUDIT)} (FORMAT) SELECT 0 FROM {stream} WHERE 0 = 1"


def finding(result: Mapping[str, Any]) -> str:
    """A broken expectation in words."""
    count = "once" if result["offending"] == 1 else f"{result['offending']:,} times"
    if "query_id" in result:
        return f"{result['name']} failed {count}; the rows are withheld, {WHY_WITHHELD} (query {result['query_id']})"
    example = ", ".join(f"{column}={value!r}" for column, value in result["sample"][0].items())
    return f"{result['name']} failed {count}{_EXAMPLE}{example[:500]}"


def without_samples(error: str) -> str:
    """The error, with each finding cut short of its example row."""
    return re.sub(f"{_EXAMPLE}[^\n]*=.*", "", error)


def _selected(column: str, kind: str, computed: str | None) -> str:
    """VALUES holds only constants."""
    if kind in ("ARRAY", "OBJECT"):
        return f"NVL(PARSE_JSON({column}), {computed}::VARIANT)" if computed else f"PARSE_JSON({column})"
    return f"NVL({column}::{kind}, {computed})" if computed else column


def _constant(value: Any) -> str:
    if isinstance(value, list | dict):
        return literal(json.dumps(value, default=_text))
    return literal(None if isinstance(value, Computed) else value)


def _text(value: object) -> str:
    return value.isoformat() if isinstance(value, datetime) else str(value)
