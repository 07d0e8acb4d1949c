"""Where each reader's stream must stand, so that it matches the reader's restored table.

Snowflake keeps no history of a stream's offset, so each gate that starts steps records how the streams stand.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from ...sql.binding import constant
from ...sql.errors import code_of
from ...sql.privileges import MISSING_CODES
from ...sql.quoting import literal
from ..audit import restores
from ..descriptions import StreamRead
from ..positions import Position, Rewind, has_data
from ..schedules import EPOCH
from ..streams import Listed, offset_of
from .past import NO_HISTORY, Past, at


class CannotRewind(Exception):
    """Says why."""


def moment_of(nanoseconds: int) -> datetime:
    """Rounded up, so that it does not fall short of the version that was made then."""
    return EPOCH + timedelta(microseconds=-(nanoseconds // -1000))


def standing(listed: Mapping[str, Listed]) -> str:
    """SQL for an object that tells of each stream when it was `made`, whether changes `wait`, and after what."""
    members = []
    for name, stream in listed.items():
        if not stream.is_stale:
            offset = f", 'offset', {offset_of(stream.name)}::VARCHAR" if stream.is_on_table else ""
            facts = f"'made', {literal(stream.since)}, 'wait', {has_data(stream.name)}{offset}"
            members.append(f"{literal(name)}, OBJECT_CONSTRUCT({facts})")
    return f"OBJECT_CONSTRUCT({', '.join(members)})"


def standing_now(past: Past, listed: Mapping[str, Listed]) -> dict[str, Any]:
    return dict(json.loads(past.row(f"SELECT {standing(listed)} AS STANDING")["STANDING"])) if listed else {}


@dataclass
class StreamsThen:
    past: Past
    listed: Mapping[str, Listed]
    restored: Collection[str]  # the tables, in full

    def __post_init__(self) -> None:
        sql = restores.first_to_work_since(self.past.layout, self.past.moment)
        details = self.past.details(sql)
        self._recorded = details.get(restores.OFFSETS, {}) if details else standing_now(self.past, self.listed)

    def restored_under(self, read: StreamRead) -> list[str]:
        return [table for table in self.listed[read.name].base_tables if table in self.restored]

    def rewind(self, step: str, read: StreamRead, then: Position, now: Position) -> Rewind | None:
        """None if the stream is right as it is."""
        past, stream = self.past, self.listed[read.name]
        own, known = self.restored_under(read), then.streams.get(read.name) or then.streams.get(read.renamed_from)
        if not own and (then.ran_at, then.changed_at, known) == (
            now.ran_at,
            now.changed_at,
            now.streams.get(read.name),
        ):
            return None
        stood = self._recorded.get(read.name) or self._recorded.get(read.renamed_from)
        if not (stood and known) or datetime.fromisoformat(known) < datetime.fromisoformat(stood["made"]):
            raise CannotRewind("where it stood then is not known")
        mode, is_all_own = stream.row["mode"], bool(own) and own == stream.base_tables
        if is_all_own and not stood["wait"]:
            return Rewind(step=step, stream=read.name, at="", rows=0)
        if not (stream.is_on_table or stream.is_on_view):
            raise CannotRewind("Snowflake cannot set a stream of its kind back")
        if stood["wait"] and "offset" not in stood:
            raise CannotRewind("changes waited in it then, and Snowflake does not tell since when")
        offset = moment_of(int(stood["offset"])) if stood["wait"] else past.moment
        waiting = self._changes(past.in_full(read.source), mode, offset, past.moment)
        if is_all_own and not waiting:
            return Rewind(step=step, stream=read.name, at="", rows=0)
        for table in own:
            # A row that came since and goes again leaves no trace in a standard stream. Any other change does.
            has_lost_rows = self._changes(table, "DEFAULT", past.moment, where="METADATA$ACTION = 'DELETE'")
            is_checked = is_all_own and mode != "APPEND_ONLY"  # by the stream's rows, afterwards
            if has_lost_rows or (not is_checked and self._changes(table, "APPEND_ONLY", past.moment)):
                raise CannotRewind(f"it would mix the changes that its reader owes with the restore of {table}")
        return Rewind(step=step, stream=read.name, at=offset.isoformat(), rows=waiting if is_all_own else -1)

    def _changes(
        self, source: str, mode: str, start: datetime, end: datetime | None = None, where: str = "TRUE"
    ) -> int:
        information = "APPEND_ONLY" if mode == "APPEND_ONLY" else "DEFAULT"
        until = f" END (TIMESTAMP => {constant(max(start, end))})" if end else ""
        changes = f"{source} CHANGES (INFORMATION => {information}) {at(start)}{until}"
        try:
            return int(self.past.row(f"SELECT COUNT(*) AS N FROM {changes} WHERE {where}")["N"])
        except Exception as error:
            if code_of(error) in NO_HISTORY:
                raise CannotRewind(f"time travel on {source} does not reach back to its offset") from None
            if code_of(error) in MISSING_CODES:  # an operator need not be able to read another team's table
                return 0
            raise
