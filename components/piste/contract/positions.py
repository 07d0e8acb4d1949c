"""What each step has consumed, and so what it still owes.

The table POSITIONS gets a row in the same statement as a step's audit row. The row with the highest SERIAL is the
step's position, and the others are deleted in time. Runs that overlap each add their own window, so windows are
taken from all of a step's rows.
"""

import json
import uuid
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import datetime
from textwrap import shorten
from typing import Any, Self, TypedDict

from ..sql.quoting import literal, literals, parse_name, qualified
from . import spans
from .audit import Computed
from .layout import POSITIONS, Layout
from .schedules import INSTANT, Schedule, Window

# No step has a blank name.
PIPELINE = ""  # the position of the pipeline as a whole
WATCHED = " "  # the `versions` at which all of its steps were last up to date
NOTICES = "  "  # what `notify=` has told; it is one row, which is updated

MIXED = ["mixed"]  # the logic of a table that has rows of several

DDL = "DDL "  # before a name, so that its version is that of its definition and not of its rows

_TIMES = (
    "origin",
    "table_created_at",
    "ran_at",
    "changed_at",
    "inputs_changed_at",
    "corrected_at",
    "task_began_at",
    "task_ended_at",
    "edited_at",
    "rebuilt_at",
    "cloned_at",
    "restored_to",
    "trimmed_at",
    "archive_trimmed_to",
)


class Doubt(TypedDict):
    """An attempt that may have committed a part of a procedure or a block."""

    run: str
    owed: bool  # whether the schedule comes back to its window
    error: str


class Rewind(TypedDict):
    """A stream that a restore has yet to make again."""

    step: str  # its reader
    stream: str
    at: str  # the offset's time, or nothing for now
    rows: int  # that it must then have; -1 if that cannot be told


@dataclass(frozen=True, kw_only=True)
class Position:
    """The fields' names are stored."""

    serial: int = 0
    origin: datetime | None = None  # windows from then on are owed
    windows: list[Window] = field(default_factory=list)  # consumed
    last_window: Window | None = None  # the latest that was written, even if it had not closed
    table_created_at: datetime | None = None  # by which a table is known through a rename
    definition: str = ""  # a digest
    versions: dict[str, str] = field(default_factory=dict)  # of the tables that it read, taken before the read
    target: str = ""  # its own table, if a change to that makes it run
    target_version: str | Computed | None = None
    strategy: str = ""  # by which it last wrote its table
    shape: str = ""  # a digest of the columns that its table was last fitted to
    exact: bool = False  # whether the table then had the query's own types
    form: str = ""  # a digest of all that decided its columns, when the table was last found to fit them
    columns: list[str] = field(default_factory=list)  # of its table that it has written, and so may drop
    renamed: dict[str, str] = field(default_factory=dict)  # the names that some of those had
    rows: int = 0  # that it last left in its table, if it replaces them all
    version_found: str = ""  # of its table, by the last task that may have written that; see edits.py
    task_began_at: datetime | None = None
    task_ended_at: datetime | None = None
    edited_at: datetime | None = None  # when it last found that something else had changed its table
    rebuilt_at: datetime | None = None  # when all of its rows were last made again
    settled: bool = False  # whether it has nothing to do until one of those changes, or a file comes
    ran_at: datetime | None = None  # its last success; for the pipeline, the last with all steps
    changed_at: datetime | None = None  # its last success that may have changed a row
    inputs_changed_at: datetime | None = None  # when it first saw its inputs as they are
    streams: dict[str, str] = field(default_factory=dict)  # that it reads, and when each was made
    lost: str = ""  # why its table lacks changes of a stream, and what to do about that
    missed: str = ""  # likewise for the user's own code or hooks, which no rebuild makes up for
    filled: list[str] = field(default_factory=list)  # tables of stream readers, which may have work once they are empty
    warned: bool = False  # whether a check did when it last succeeded
    behind: str = ""  # why, until it next succeeds
    logic: list[str] = field(default_factory=list)  # by which its rows were made, as in `Declared`; or MIXED
    held: str = ""  # why no ordinary run may write its table, until that is corrected or accepted
    may_accept: bool = False  # while it is held: whether its table is whole, so that its rows may be kept
    corrected_at: datetime | None = None  # when a correction last changed its rows
    cloned_at: datetime | None = None  # when its table was made, if as a clone of the one that it had filled
    rebuilt: dict[str, Any] = field(default_factory=dict)  # how many `windows` a rebuild has made aside so far
    correction: str = ""  # the pipeline's: the command of one that has begun and not succeeded
    restored_to: datetime | None = None  # the pipeline's, by the last restore
    rewinds: list[Rewind] = field(default_factory=list)  # which that restore still owes
    requeued_to: str = ""  # the latest claim among the files that a restore has given back to a load
    failures: dict[str, list[str]] = field(default_factory=dict)  # the pipeline's failed runs, by their window's start
    unfinished: dict[str, list[str]] = field(default_factory=dict)  # digests of committed statements, by window
    in_doubt: dict[str, Doubt] = field(default_factory=dict)  # by window
    is_green: bool = False  # whether the last run that started its steps succeeded with all of them
    has_started: bool = False  # whether the pipeline has ever started its steps
    has_succeeded: bool = False  # with all of them, whatever the window
    trimmed_at: datetime | None = None  # when the pipeline's retention was last applied
    archive_trimmed_to: datetime | None = None  # it may have removed any file that was archived before then
    notices: dict[str, Any] = field(default_factory=dict)  # see notifications.py

    @classmethod
    def stored(cls, state: str | dict[str, Any], target_version: str | None) -> Self:
        values = json.loads(state) if isinstance(state, str) else state
        values |= {name: datetime.fromisoformat(values[name]) for name in _TIMES if name in values}
        values["windows"] = [_window(window) for window in values.get("windows", ())]
        values["last_window"] = _window(values["last_window"]) if "last_window" in values else None
        values["target_version"] = target_version or None
        return cls(**{entry.name: values[entry.name] for entry in fields(cls) if entry.name in values})

    def row(self, step: str) -> dict[str, Any]:
        """The row that makes this the step's position, after the one that it was made from."""
        state = {name: value for name, value in asdict(self).items() if value} | {"serial": self.serial + 1}
        state.pop("target_version", None)
        entry = {"STEP": step, "SERIAL": self.serial + 1, "ENTRY": uuid.uuid4().hex}
        return entry | {"STATE": state, "VERSION": self.target_version}

    def is_up_to_date(self, definition: str, versions: object, target_version: object, has_changes: bool) -> bool:
        """Whether all is as the step left it. The arguments are as of now, and `has_changes` is of its streams."""
        is_same = (self.definition, self.versions, self.target_version) == (definition, versions, target_version)
        return is_same and self.settled and not has_changes

    def has_other_logic(self, logic: list[str]) -> bool:
        """Whether its table has rows that were not made by this logic."""
        return bool(self.changed_at and self.logic and logic) and set(self.logic).isdisjoint(logic)

    def with_window(self, window: Window) -> Self:
        return replace(self, windows=spans.merged([*self.windows, window]))


class Positions(dict[str, Position]):
    """By step. One that has none gets an empty position."""

    def __init__(self, rows: Iterable[Iterable[Any]] = ()) -> None:
        """`rows` are those of `select`."""
        found: dict[str, list[tuple[str, Position]]] = defaultdict(list)
        for step, entry, state, version in rows:
            found[step].append((entry, Position.stored(state, version)))
        self.superseded: list[str] = []  # entries that tell nothing any more
        for step, entries in found.items():
            newest, latest = max(entries, key=lambda entry: (entry[1].serial, bool(entry[1].task_ended_at)))
            # A task does not learn what the statement that records it has found, so its later rows lack that.
            edited_at = max(filter(None, (each.edited_at for _, each in entries)), default=None)
            self[step] = latest = replace(latest, edited_at=edited_at)
            for entry, other in entries:
                if other.table_created_at == latest.table_created_at and spans.without(other.windows, latest.windows):
                    self[step] = replace(latest, windows=spans.merged([*self[step].windows, *other.windows]))
                elif entry != newest:
                    self.superseded.append(entry)

    def __missing__(self, step: str) -> Position:
        return Position()


def owed_time(pipeline: Position, schedule: Schedule, now: datetime) -> list[Window]:
    """The time in the schedule's closed windows for which no run has succeeded."""
    last = schedule.last_closed(now)
    first = min(schedule.next_tick(pipeline.origin - INSTANT), last.start) if pipeline.origin else last.start
    return spans.without([Window(first, last.end)], pipeline.windows)


def failure_reason(error: str) -> str:
    return f"it failed ({shorten(error, 200, placeholder=' …').rstrip('.')})"


def not_repeated(pipeline: str, step: str) -> str:
    """What to tell of a step that is in doubt."""
    return (
        "it may have committed a part of its work, so it is not repeated for that run or window by itself. "
        f"Check what it wrote, then use `piste retry {pipeline}` or `piste run {pipeline} --step {step}`. "
        "If repeating it does no harm, give it idempotent=True"
    )


def select(layout: Layout, steps: Iterable[str] | None = None) -> str:
    chosen = "" if steps is None else f" WHERE STEP IN ({literals(steps)})"
    return f"SELECT STEP, ENTRY, STATE, VERSION FROM {layout.name(POSITIONS)}{chosen}"


def of_table(layout: Layout, created_at: datetime) -> str:
    """The positions of whichever steps have written the table that was made then."""
    return f"{select(layout)} WHERE STATE:table_created_at::VARCHAR = {literal(created_at.isoformat())}"


def forget(layout: Layout, entries: Iterable[str]) -> str:
    return f"DELETE FROM {layout.name(POSITIONS)} WHERE ENTRY IN ({literals(entries)})"


def forget_steps(layout: Layout, steps: Iterable[str]) -> str:
    return f"DELETE FROM {layout.name(POSITIONS)} WHERE STEP IN ({literals(steps)})"


def version_of(table: str) -> str:
    """SQL for a token that differs once the table has changed. It fails if there is no such table."""
    if table.startswith(DDL):
        return f"SHA2({ddl_of(table.removeprefix(DDL))})"
    return f"SYSTEM$LAST_CHANGE_COMMIT_TIME({literal(table)})::VARCHAR"


def ddl_of(table_or_view: str) -> str:
    return f"GET_DDL('TABLE', {literal(table_or_view)})"


def is_filled(table: str) -> str:
    return f"(SELECT COUNT(*) FROM {table}) > 0"


def creation_and_rows(table: str) -> str:
    """SQL for an object with when the table was `created` and its `rows`, which is empty if there is none."""
    *database, schema, name = parse_name(table)
    return (
        "(SELECT OBJECT_CONSTRUCT('created', MAX(DATE_PART(EPOCH_MICROSECOND, CREATED)), 'rows', MAX(ROW_COUNT)) "
        f"FROM {qualified(*database, 'INFORMATION_SCHEMA', 'TABLES')} "
        f"WHERE TABLE_SCHEMA = {literal(schema)} AND TABLE_NAME = {literal(name)})"
    )


def has_data(stream: str) -> str:
    return f"SYSTEM$STREAM_HAS_DATA({literal(stream)})"


def _window(stored: Iterable[str]) -> Window:
    return Window(*map(datetime.fromisoformat, stored))
