"""Copies what a step has consumed from one pipeline's tables to another's. Copying again adds nothing."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property

from piste.contract import audit, deletes, file_paths, positions, spans
from piste.contract.audit import files, windows
from piste.contract.descriptions import Declared, Description, Load
from piste.contract.layout import AUDIT, DELETES, FILES, KEPT_FILES, POSITIONS, Layout
from piste.contract.positions import Position, Positions
from piste.contract.schedules import EPOCH, Window
from piste.declare.names import step_key
from piste.provider.account import Account, Path, Row
from piste.sql.quoting import in_full, parse_name


@dataclass(frozen=True, eq=False)
class Arrival:
    """A step that is new to its pipeline, with its table if it has one."""

    step: Description
    declared: Declared
    table: Path | None = None
    created_at: datetime | None = None

    def is_called(self, name: str) -> bool:
        if self.table:
            with suppress(ValueError):
                return in_full(name, self.table[0]) == self.table
        return step_key(name) == step_key(self.step.step)


class Records:
    """One pipeline's. Those of an earlier release lack some tables and columns."""

    def __init__(self, account: Account, layout: Layout) -> None:
        self._account, self.layout = account, layout
        self._found: dict[Arrival, Position] = {}

    @property
    def exist(self) -> bool:
        """A user's table may be named like an audit too."""
        return "GRAPH_RUN_GROUP_ID" in self._columns(AUDIT)

    def newer_in(self, former: "Records", arrivals: Sequence[Arrival]) -> dict[Arrival, Position]:
        """The positions of the steps that last ran there. A step that comes back has an older one here."""
        found = ((arrival, former._position_of(arrival)) for arrival in arrivals)
        return {
            arrival: position
            for arrival, position in found
            if _last_ran(position) > _last_ran(self._positions[arrival.step.step])
        }

    def take_positions(self, former: "Records", arrivals: Sequence[Arrival]) -> None:
        rows = []
        for arrival, position in self.newer_in(former, arrivals).items():
            name = arrival.step.step
            taken = replace(position, serial=self._positions[name].serial, settled=False)
            rows.append(taken.row(name))
            self._positions[name] = replace(taken, serial=taken.serial + 1)
        self._insert(POSITIONS, rows)

    def take_files(self, former: "Records", arrival: Arrival) -> bool:
        """Returns whether any record was new here."""
        load = arrival.step
        if not (isinstance(load, Load) and arrival.created_at and (columns := former._columns(FILES))):
            return False
        if not self._account.has_rows(files.any_of_table(former.layout, arrival.created_at)):
            return False
        shared = [name for name in audit.FILES_COLUMNS if name in columns]
        [counts] = self._account.query(files.copy_of_table(former.layout, self.layout, shared, arrival.created_at))
        patterns = [pattern for pattern in (*load.files, load.deliveries.marker) if pattern]
        kept = (row for row in former._kept_files - self._kept_files if file_paths.matches(row[1], patterns))
        if self._columns(KEPT_FILES):
            self._insert(KEPT_FILES, [dict(zip(files.KEPT, row, strict=True)) for row in kept])
        return any(counts.values())

    def take_deletes(self, former: "Records", arrival: Arrival) -> None:
        created_at = arrival.created_at
        if not (created_at and deletes.are_remembered(arrival.declared.write) and former._columns(DELETES)):
            return
        own = self._deletes_recorded_at(created_at)
        for name, recorded_at in former._deletes_recorded_at(created_at).items():
            if recorded_at > own.get(name, EPOCH):
                self._account.query(deletes.forget(self.layout, name, created_at))
                self._account.query(
                    deletes.copy(former.layout.name(DELETES), self.layout.name(DELETES), name, created_at)
                )

    def _deletes_recorded_at(self, created_at: datetime) -> dict[str, datetime]:
        rows = self._account.query(deletes.headings(self.layout, created_at))
        return {row["TARGET"]: row["RECORDED_AT"] for row in rows}

    def _position_of(self, arrival: Arrival) -> Position:
        if arrival not in self._found:
            named = [position for name, position in self._positions.items() if arrival.is_called(name)]
            same = (
                each
                for each in self._positions.values()
                if arrival.table and each.table_created_at == arrival.created_at
            )
            self._found[arrival] = max(named or same, key=_last_ran, default=None) or self._from_audit(arrival)
        return self._found[arrival]

    def _from_audit(self, arrival: Arrival) -> Position:
        """For a step that last ran before steps had positions."""
        step = arrival.step
        rows = (
            self._account.query(windows.written_by(self.layout, step.step, step.kind))
            if step.readiness.windowed
            else []
        )
        if not (written := spans.merged(Window(*(at.astimezone(UTC) for at in row.values())) for row in rows)):
            return Position()
        return Position(origin=written[-1].end, windows=written, last_window=written[-1])

    @cached_property
    def _positions(self) -> Positions:
        rows = self._account.query(positions.select(self.layout)) if self._columns(POSITIONS) else []
        return Positions(row.values() for row in rows)

    @cached_property
    def _kept_files(self) -> set[tuple[str, ...]]:
        rows = self._account.query(files.all_kept(self.layout)) if self._columns(KEPT_FILES) else []
        return {tuple(row.values()) for row in rows}

    def _columns(self, table: str) -> list[str]:
        return [row["column_name"] for row in self._account.find("COLUMNS", parse_name(self.layout.name(table)))]

    def _insert(self, table: str, rows: Sequence[Row]) -> None:
        for statement in audit.inserts(self.layout, {table: rows}):
            self._account.query(statement)


def _last_ran(position: Position) -> datetime:
    return position.ran_at or (position.last_window.end if position.last_window else EPOCH)
