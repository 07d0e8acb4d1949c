"""Tells whether anything but its step has changed a table, so that a rebuild may not give all of its rows back.

A step records its position before it commits, so it cannot know the version that it leaves. It records when its task
began, and the finalizer adds when that ended. Any version from another time is an edit, and so is one that comes
between the task's start and its commit. Snowflake says only that a version is typically near the time of its change:
one that is not passes for an edit.
"""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from ..sql.quoting import literal
from .audit import Computed, with_member
from .descriptions import Description, TableWrite
from .positions import Position, is_filled, version_of
from .schedules import EPOCH

# What a task is taken to last while no finalizer has said. The write of a longer one passes for an edit.
UNTOLD_LENGTH = timedelta(minutes=1)


def are_watched(step: Description) -> bool:
    """An Overwrite keeps nothing that an edit could spoil."""
    return isinstance(step, TableWrite) and bool(step.declared) and step.strategy.strategy != "Overwrite"


def time_of(version: str) -> datetime:
    return EPOCH + timedelta(milliseconds=int(version) // 10**6)


def is_own(position: Position, version: str | None) -> bool:
    """Whether the table is at this version as its step found it or left it."""
    if not version:
        return False
    began = position.task_began_at
    if version == position.version_found or not began:
        return version == position.version_found
    # The times of versions are whole milliseconds.
    return began - timedelta(milliseconds=1) <= time_of(version) <= (position.task_ended_at or began + UNTOLD_LENGTH)


def is_new_edit(position: Position, version: str | None, has_rows: Callable[[], bool]) -> bool:
    """Of the rows that a table had before its step first watched it, nothing is known."""
    if is_own(position, version):
        return False
    return bool(position.task_began_at or (version and has_rows()))


def last_edit(query: Callable[[str], Sequence[Any]], position: Position, table: str) -> datetime | None:
    """When the latest edit of a step's table was noticed, which may be now."""
    (row,) = query(f"SELECT {version_of(table)} AS VERSION, {is_filled(table)} AS FILLED, CURRENT_TIMESTAMP() AS NOW")
    is_new = is_new_edit(position, row["VERSION"], lambda: row["FILLED"])
    return row["NOW"].astimezone(UTC) if is_new else position.edited_at


def affects(edited_at: datetime | None, position: Position) -> bool:
    """Whether the step has rows from before that edit, of its own table or of one that it reads."""
    return edited_at is not None and edited_at > (position.rebuilt_at or EPOCH)


def checked_before_commit(state: dict[str, Any], table: str) -> Computed:
    """A position's STATE, for the transaction that writes the table, whose commit would hide an edit until then."""
    version = version_of(table)
    if not (found := state.get("version_found")):  # the task has made or altered the table
        return with_member(state, "version_found", version)
    before, now = (literal(at and at.isoformat()) for at in (state.get("edited_at"), state["task_began_at"]))
    rest = {name: value for name, value in state.items() if name != "edited_at"}
    return with_member(rest, "edited_at", f"IFF({version} = {literal(found)}, {before}, {now})")
