"""Makes the cloned positions and records of files speak of the clone's tables, which have new ages and versions."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from piste.contract import audit, edits, positions
from piste.contract.clones import read_record
from piste.contract.descriptions import Transform
from piste.contract.layout import ARCHIVE, DELETES, FILES, POSITIONS, Layout
from piste.contract.positions import PIPELINE, WATCHED, Position, Positions
from piste.contract.schedules import EPOCH
from piste.contract.streams import Listed, consumed_by, consumed_by_code, last_success, with_repair
from piste.provider.account import Account, Path
from piste.provider.clones.copies import layouts_of
from piste.provider.clones.original import Original, listed, versions_of
from piste.provider.deploys.users import described
from piste.specs.task_graph import TaskGraphSpec
from piste.sql.binding import constant
from piste.sql.quoting import literal, parse_name, qualified

_OUTDATED = "outdated"  # a version that no table has


class CarryOver:
    def __init__(self, account: Account, original: Original, database: str) -> None:
        self._account, self._original, self._database = account, original, database
        self._tables, self._streams = (listed(account, what, database) for what in ("TABLES", "STREAMS"))
        self._versions = versions_of(account, database, original.tables)
        self._made_at: dict[datetime, list[Path]] = {}
        for path, row in original.tables.items():
            self._made_at.setdefault(row["created_on"], []).append(path)

    def run(self) -> None:
        """The pipelines of an earlier release have no positions, and their first run works those out as it would."""
        for layout in layouts_of(self._original.tables, self._database):
            for table in filter(self._has, map(layout.name, (FILES, DELETES))):
                self._account.run(self._moving_records(table))
            self._point_to_archive(layout)
            if self._has(layout.name(POSITIONS)):
                found = _positions(self._account, layout)
                found.pop(WATCHED, None)
                carried = {step: self._position(layout, step, each) for step, each in found.items()}
                _store(self._account, layout, carried)

    def _position(self, layout: Layout, step: str, old: Position) -> Position:
        if step == PIPELINE:  # the archive stays behind
            return replace(old, settled=False, archive_trimmed_to=self._original.at)
        path = self._path(step)
        return replace(
            old,
            version_found=self._versions[path] if edits.is_own(old, self._original.versions.get(path)) else "",
            table_created_at=old.table_created_at and self._created_at(step, old.table_created_at),
            versions={self._here(name): self._version(name, version) for name, version in old.versions.items()},
            target=self._here(old.target),
            target_version=old.target_version and self._version(old.target, str(old.target_version)),
            streams={self._here(name): self._stream(name, made_at) for name, made_at in old.streams.items()},
            filled=[*map(self._here, old.filled)],
            cloned_at=self._cloned_at(layout, step, old),
        )

    def _cloned_at(self, layout: Layout, step: str, reader: Position) -> datetime | None:
        """Lest a queue that its consumer has emptied pass for a new table, and get every row again."""
        for path in filter(self._original.tables.__contains__, map(self._path, reader.filled)):
            made_at = self._original.tables[path]["created_on"]
            [last] = self._account.query(last_success(layout, step))
            if made_at == reader.cloned_at or made_at <= (last["ENDED_AT"] or reader.ran_at or EPOCH):
                return self._created_at(qualified(*path), made_at)
        return None

    def _version(self, name: str, version: str) -> str:
        """The clone's own, if the step had seen the table as it was at the instant."""
        if (path := self._path(name)) not in self._original.tables:
            return version
        return self._versions[path] if self._original.versions.get(path) == version else _OUTDATED

    def _stream(self, name: str, made_at: str) -> str:
        """A reader that keeps the older time finds that it has missed changes."""
        path, original = self._path(name), self._original
        if path not in original.streams or path in original.unread:
            return made_at
        has_missed = datetime.fromisoformat(made_at) < datetime.fromisoformat(
            Listed(name, original.streams[path]).since
        )
        return made_at if has_missed else Listed(name, self._streams[path]).made_at

    def _created_at(self, name: str, old: datetime) -> datetime:
        """A table may have been renamed since, and two may have been made in the same instant."""
        paths = self._made_at.get(old, [])
        path = next((path for path in paths if path == self._path(name)), next(iter(paths), None))
        return self._tables[path]["created_on"].astimezone(UTC) if path else old

    def _moving_records(self, table: str) -> list[str]:
        rows = self._account.query(f"SELECT DISTINCT TARGET, TARGET_CREATED_AT FROM {table}")
        return [
            f"UPDATE {table} SET TARGET = {literal(self._here(name))}, TARGET_CREATED_AT = {constant(new)} "
            f"WHERE TARGET = {literal(name)} AND TARGET_CREATED_AT = {constant(old)}"
            for name, old in (row.values() for row in rows)
            if name and old and (new := self._created_at(name, old)) != old
        ]

    def _point_to_archive(self, layout: Layout) -> None:
        """The files stay with the original, where a run only reads them, if it may."""
        files, there = layout.name(FILES), replace(layout, database=self._original.database).name(ARCHIVE)
        columns = self._account.show("COLUMNS", parse_name(files)) if self._has(files) else []
        if any(column["column_name"] == "ARCHIVE" for column in columns):
            self._account.run([f"UPDATE {files} SET ARCHIVE = {literal(there)} WHERE ARCHIVE IS NULL"])

    def _has(self, table: str) -> bool:
        return parse_name(table)[1:] in self._original.tables

    def _path(self, name: str) -> Path:
        """Empty for what is not in the original's database."""
        with suppress(ValueError):
            parts = parse_name(name)
            if parts[:-2] in ((), (self._original.database,)):
                return parts[-2:] if len(parts) > 1 else ("PUBLIC", *parts)
        return ()

    def _here(self, name: str) -> str:
        path = self._path(name)
        return qualified(self._database, *path) if path and len(parse_name(name)) == 3 else name


def hold_readers(account: Account, graph: TaskGraphSpec) -> None:
    """Has the steps of a new graph say so if their streams had unread changes, which no clone can have."""
    record = read_record(account.query, graph.path[0])
    unread = {graph.reference(stream): stream for stream in record.unread} if record else {}
    steps = described(task.sql for task in graph.tasks.values()) if unread else ()
    reasons: dict[str, dict[str, Any]] = {}
    layout = None
    for step in steps:
        reads = {read.name: read for read in consumed_by(step)}
        for name in (*reads, *(step.declared.reads if step.declared else ())):
            if stream := unread.get(graph.reference(name)):
                layout = Layout(step.schema, step.prefix, graph.path[0])
                reason = f"the stream {stream} had unread changes when it was cloned, and a clone cannot have those"
                again = f"{reason}; destroy the clone, and make it again once the original has read them"
                read = reads.get(name)
                kind = "lost" if isinstance(step, Transform) and read not in consumed_by_code(step) else "missed"
                reasons.setdefault(step.step, {})[kind] = with_repair(reason, step, read) if read else again
    if layout:
        found = _positions(account, layout)
        _store(account, layout, {step: replace(found[step], **lost) for step, lost in reasons.items()})


def _positions(account: Account, layout: Layout) -> Positions:
    return Positions(row.values() for row in account.query(positions.select(layout)))


def _store(account: Account, layout: Layout, moved: dict[str, Position]) -> None:
    account.run([*audit.inserts(layout, {POSITIONS: [position.row(step) for step, position in moved.items()]})])
