"""Streams as the account lists them: whether they have lost changes, and how they are kept from that."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import unquote

from ..sql.flags import is_true
from ..sql.quoting import literal, parse_name, qualified
from .audit import SUCCEEDED
from .corrections import rebuild_command
from .descriptions import Description, StreamRead, StreamReader, Transform
from .layout import AUDIT, Layout
from .positions import Position
from .schedules import moment_label

NOTICE = timedelta(days=3)
MAX_UNREAD_DAYS = 90  # the most that Snowflake allows

_EXTENSION = "MAX_DATA_EXTENSION_TIME_IN_DAYS"
_VIEW_NOTE = re.compile(r"\[view (\w+) since (\S+)\] ?")
_CLONE_NOTE = re.compile(r"\[piste:[^]]* since=([^] ]+)")  # in the mark of a stream that a deploy has renamed

Query = Callable[[str], Iterable[Any]]  # its rows are read by column name


@dataclass(frozen=True)
class Listed:
    """A row of SHOW STREAMS."""

    name: str
    row: Any

    @property
    def is_stale(self) -> bool:
        return is_true(self.row["stale"])

    @property
    def is_on_view(self) -> bool:
        return str(self.row["source_type"]).lower() == "view"

    @property
    def base_tables(self) -> list[str]:
        return base_tables(self.row)

    @property
    def is_on_table(self) -> bool:
        return str(self.row["source_type"]).lower() == "table"

    @property
    def made_at(self) -> str:
        """By which its reader knows it. Unlike `since`, it does not change with the comment."""
        return str(self.row["created_on"].astimezone(UTC).isoformat())

    @property
    def since(self) -> str:
        """From when it has had every change. A stream that was made again at its offset says so in its comment."""
        comment = self.row["comment"] or ""
        if note := _VIEW_NOTE.match(comment):
            return note[2]
        return unquote(note[1]) if (note := _CLONE_NOTE.search(comment)) else self.made_at

    @property
    def view_digest(self) -> str:
        note = _VIEW_NOTE.match(self.row["comment"] or "")
        return note[1] if note else ""

    def comment_with(self, view_digest: str, since: str) -> str:
        return f"[view {view_digest} since {since}] {_VIEW_NOTE.sub('', self.row['comment'] or '')}"


def list_streams(query: Query, database: str | None, streams: Iterable[str]) -> dict[str, Listed]:
    """Those of the streams that exist, by the names that were given. It takes one statement for each schema."""
    names = {(database, *parse_name(stream))[-3:]: stream for stream in streams}
    found = {}
    for schema in sorted({path[:2] for path in names}):
        for row in query(f"SHOW STREAMS IN SCHEMA {qualified(*filter(None, schema))}"):
            if name := names.get((*schema, row["name"])):
                found[name] = Listed(qualified(*filter(None, schema), row["name"]), row)
    return found


def stale_streams(listed: Mapping[str, Listed], now: datetime) -> list[dict[str, Any]]:
    """`stream`, `stale` and `message` for each stream that is at risk."""
    found = []
    for stream in listed.values():
        if stream.is_stale:
            message = f"the stream {stream.name} is stale and has lost changes"
        elif (stale_after := stream.row["stale_after"]) and stale_after < now + NOTICE:
            message = f"the stream {stream.name} goes stale at {moment_label(stale_after)} unless it is consumed"
        else:
            continue
        found.append({"stream": stream.name, "stale": stream.is_stale, "message": message})
    return found


def is_broken(read: StreamRead, stream: Listed) -> bool:
    return stream.is_stale or (read.of_view_step and not stream.is_on_view)


def first_gap(
    step: Description,
    listed: Mapping[str, Listed],
    position: Position,
    succeeded_at: Callable[[], datetime | None],
) -> str:
    """Why the step lacks changes of one of these streams, and what to do. `succeeded_at` asks the audit."""
    for read in consumed_by(step):
        if read.name in listed and (reason := _gap(read, listed[read.name], position, succeeded_at)):
            return with_repair(reason, step, read)
    return ""


def consumed_by(step: Description) -> list[StreamRead]:
    return [*(step.streams if isinstance(step, StreamReader) else ()), *step.hook_streams]


def consumed_by_code(step: Description) -> list[StreamRead]:
    """Those that the user's own code or hooks consume, and no transform's query."""
    return step.hook_streams if isinstance(step, Transform) else consumed_by(step)


def _gap(read: StreamRead, stream: Listed, position: Position, succeeded_at: Callable[[], datetime | None]) -> str:
    if stream.is_stale:
        return f"the stream {stream.name} went stale"
    if read.name in position.streams:
        is_new = datetime.fromisoformat(position.streams[read.name]) < datetime.fromisoformat(stream.since)
    elif position.streams or position.ran_at or read.renamed_from:
        is_new = False
    else:  # it may have run before steps had positions
        is_new = (at := succeeded_at()) is not None and at < datetime.fromisoformat(stream.since)
    return f"the stream {stream.name} was made again, without its unread changes" if is_new else ""


def with_repair(reason: str, step: Description, read: StreamRead) -> str:
    if read not in consumed_by_code(step):
        command = rebuild_command(Layout(step.schema, step.prefix).pipeline, step.step)
        return f"{reason}; use `{command}`, which builds its table from the rows that exist"
    return (
        f"{reason}; make up for what the step missed, and then use `piste run --step {shlex.quote(step.step)} --force`"
    )


def last_success(layout: Layout, step: str) -> str:
    return (
        f"SELECT MAX(ENDED_AT) AS ENDED_AT FROM {layout.name(AUDIT)} "
        f"WHERE STEP = {literal(step)} AND KIND IN ('transform', 'sql', 'python') AND OUTCOME = {literal(SUCCEEDED)}"
    )


def offset_of(stream: str) -> str:
    """SQL for the time, in nanoseconds, of the last change that it has passed. It fails for a stream on a view."""
    return f"SYSTEM$STREAM_GET_TABLE_TIMESTAMP({literal(stream)})"


def base_tables(stream: Any) -> list[str]:
    """The tables under a listed stream, in full."""
    if str(stream["source_type"]).lower() not in ("table", "view", "dynamic table"):
        return []
    listed = re.findall(r'(?:"[^"]*"|[^,"])+', stream["base_tables"] or "")
    with suppress(ValueError):  # a sentence stands there once the source is dropped
        return [qualified(*parse_name(name.strip())) for name in listed]
    return []


def extend_retention(query: Query, stream: Any) -> None:
    """Has the tables under a listed stream keep unread changes for longest, unless someone has chosen a limit."""
    if str(stream["source_type"]).lower() not in ("table", "view"):
        return
    for table in base_tables(stream):
        if not any(row["level"] for row in query(f"SHOW PARAMETERS LIKE '{_EXTENSION}' IN TABLE {table}")):
            query(f"ALTER TABLE {table} SET {_EXTENSION} = {MAX_UNREAD_DAYS}")
