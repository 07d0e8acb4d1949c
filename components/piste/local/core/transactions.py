"""Transactions, with Snowflake's rules rather than DuckDB's.

DuckDB has snapshot isolation, no savepoints and no waiting. So no DuckDB transaction outlives a statement: a
transaction's changes gather in scratch tables, which only its own statements read, and COMMIT applies them at once.
"""

from __future__ import annotations

import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

import duckdb

from piste.local.core.catalog import Entry
from piste.local.core.data_file import DataFile
from piste.local.core.full_disk import is_disk_failure
from piste.local.core.old_rows import OldRows
from piste.local.core.retention import Retention
from piste.local.core.versions import Versions
from piste.local.errors import SqlError

Mode = Literal["insert", "update", "alter"]
# UPDATE, DELETE and MERGE wait for each other. INSERT and COPY wait only for ALTER.
_CONFLICTS = {"insert": {"alter"}, "update": {"update", "alter"}, "alter": {"insert", "update", "alter"}}
MAX_WAITERS = 20  # for one lock


@dataclass
class Changes:
    """A scratch table of rows: `_old` is the row version that each removes, and `_id` the one that it adds."""

    table: Entry
    target: str
    scratch: str
    columns: list[str]
    removes: bool


@dataclass(eq=False)
class Transaction:
    version: int  # of the account when it began, which is as far as its streams see
    changes: dict[str, Changes] = field(default_factory=dict)
    consumed: dict[str, int] = field(default_factory=dict)  # the offset that each stream moves to
    seen: dict[str, int] = field(default_factory=dict)  # the version that it reads of each stream on a stage
    callbacks: list[Callable[[], object]] = field(default_factory=list)
    held: set[str] = field(default_factory=set)
    waits_for: set[Transaction] = field(default_factory=set)
    statement_lock: threading.RLock = field(default_factory=threading.RLock)  # threads may share it
    queries: list[str] = field(default_factory=list)  # the ids of its statements
    committed: int | None = None  # the version that it made
    ended: bool = False
    id: int = field(default_factory=time.time_ns)


class Ledger:
    """Locks, commits and stream offsets. Each commit has a version, higher than all before."""

    def __init__(
        self,
        data: DataFile,
        versions: Versions,
        retention: Retention,
        now: Callable[[], datetime],
    ) -> None:
        self._data, self._connect = data, data.connect
        self._versions, self._retention, self._now = versions, retention, now
        self.old_rows = OldRows(data.connect, versions)
        self._released = threading.Condition()
        self._holders: dict[str, set[tuple[Transaction, Mode]]] = defaultdict(set)
        self._waiters: dict[str, set[Transaction]] = defaultdict(set)
        self.commit_lock = threading.RLock()
        self.version = versions.last
        self.watchers: dict[str, set[str]] = defaultdict(set)  # the streams on each table
        with data.connect() as cursor:
            cursor.execute("CREATE TABLE IF NOT EXISTS stored.offsets (stream VARCHAR, version BIGINT, moved DOUBLE)")
            rows = cursor.execute("FROM stored.offsets").fetchall()
            cursor.execute("CREATE TABLE IF NOT EXISTS stored.last_changes (id VARCHAR, token BIGINT)")
            self._tokens: dict[str, int] = dict(cursor.execute("FROM stored.last_changes").fetchall())
        self._last_token = max(self._tokens.values(), default=0)
        self.offsets = {stream: (version, datetime.fromtimestamp(moved, UTC)) for stream, version, moved in rows}

    def begin(self) -> Transaction:
        return Transaction(self.version)

    def last_change(self, table: Entry) -> int:
        """A token that rises with each commit to the table. Commits keep one only once it has been asked for."""
        with self.commit_lock:
            if table.id not in self._tokens:
                token = self._new_token()
                with self._connect() as cursor:
                    cursor.execute(f"INSERT INTO stored.last_changes VALUES ('{table.id}', {token})")
                self._tokens[table.id] = token
            return self._tokens[table.id]

    def _new_token(self) -> int:
        self._last_token = max(self._last_token + 1, int(self._now().timestamp() * 1e3) * 10**6)
        return self._last_token

    def lock(
        self, transaction: Transaction, entry: Entry, mode: Mode, timeout: int, check_cancelled: Callable[[], None]
    ) -> None:
        deadline = time.monotonic() + timeout
        with self._released:
            waiters = self._waiters[entry.id]
            try:
                while blockers := self._blockers(transaction, entry.id, mode):
                    if len(waiters - {transaction}) >= MAX_WAITERS:
                        reason = f"the number of waiters for this lock exceeds the {MAX_WAITERS} statements limit"
                        raise SqlError(625, "57014", f"Your statement was aborted because {reason}.")
                    waiters.add(transaction)
                    transaction.waits_for = blockers
                    check_cancelled()
                    if _waits_for_itself(transaction):
                        raise SqlError(625, "57014", f"Statement was aborted: deadlock on {entry.full_name}.")
                    if time.monotonic() >= deadline:
                        problem = f"Another transaction has locked {entry.kind.lower()} '{entry.full_name}'"
                        raise SqlError(625, "57014", f"{problem}, and this lock has not yet been released.")
                    self._released.wait(0.05)
            finally:
                waiters.discard(transaction)
                transaction.waits_for = set()
            self._holders[entry.id].add((transaction, mode))
            transaction.held.add(entry.id)

    def _blockers(self, transaction: Transaction, id_: str, mode: Mode) -> set[Transaction]:
        return {holder for holder, held in self._holders[id_] if holder is not transaction and held in _CONFLICTS[mode]}

    def commit(self, transaction: Transaction) -> None:
        try:
            with transaction.statement_lock:
                if not transaction.ended and (transaction.changes or transaction.consumed):
                    self._apply(transaction)
            for callback in transaction.callbacks:
                callback()
            self.trim([changes.table for changes in transaction.changes.values() if changes.removes])
        finally:
            self.end(transaction)

    def trim(self, tables: Iterable[Entry]) -> None:
        """Deletes the tables' old rows that are past their bounds. If the disk is full, a later commit does."""
        for table in tables:
            # Looked up first, since the catalogue's lock comes before the commit lock.
            expired = self._now() - self._retention.period(table)
            stale = self._now() - self._retention.period_for_streams(table)
            with self.commit_lock, self._despite_full_disk():
                streams = (self.offsets[stream] for stream in self.watchers.get(table.id, ()))
                offsets = (abs(offset) for offset, moved in streams if moved >= stale)
                self.old_rows.trim(table, expired, offsets)

    def end(self, transaction: Transaction) -> None:
        """Discard whatever was not applied, and release the locks."""
        with transaction.statement_lock, self._connect() as cursor:
            transaction.ended = True
            transaction.callbacks.clear()
            while transaction.changes:
                cursor.execute(f"DROP TABLE {transaction.changes.popitem()[1].scratch}")
        with self._released:
            for id_ in transaction.held:
                self._holders[id_] = {held for held in self._holders[id_] if held[0] is not transaction}
            self._released.notify_all()

    def _apply(self, transaction: Transaction) -> None:
        with self.commit_lock, self._connect() as cursor:
            version, now = self._versions.next(transaction.queries), self._now()
            changed = [changes for changes in transaction.changes.values() if "dropped" not in changes.table.properties]
            moved = {stream: (to, now) for stream, to in transaction.consumed.items() if stream in self.offsets}
            cursor.begin()
            removed = {each.table: _write(cursor, each, version) for each in changed if not each.table.temporary}
            for stream, (offset, _) in moved.items():
                update = (
                    f"UPDATE stored.offsets SET version = {offset}, moved = {now.timestamp()} WHERE stream = '{stream}'"
                )
                cursor.execute(update)
            tokens = {changes.table.id: self._new_token() for changes in changed if changes.table.id in self._tokens}
            for id_, token in tokens.items():
                cursor.execute(f"UPDATE stored.last_changes SET token = {token} WHERE id = '{id_}'")
            self._data.commit(cursor)
            self._tokens |= tokens
            for changes in changed:  # one DuckDB transaction cannot write to both its file and its memory
                if changes.table.temporary:
                    cursor.begin()
                    removed[changes.table] = _write(cursor, changes, version)
                    cursor.commit()
            self.offsets.update(moved)
            self.version = transaction.committed = version
            for changes in changed:
                self.old_rows.add(changes.table, changes.target, removed[changes.table], version)

    @contextmanager
    def _despite_full_disk(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, sqlite3.Error) as error:
            self._data.notice(error)
            if not is_disk_failure(error):
                raise


def _write(cursor: duckdb.DuckDBPyConnection, changes: Changes, version: int) -> int:
    """Applies the changes, and counts the rows that became old."""
    columns, target = ", ".join(["_id", "_row", *changes.columns]), changes.target
    added = f"SELECT {version}, {columns} FROM {changes.scratch} WHERE _id IS NOT NULL"
    cursor.execute(f"INSERT INTO {target} (_born, {columns}) {added}")
    if not changes.removes:
        return 0
    removed = f"_died IS NULL AND _id IN (SELECT _old FROM {changes.scratch})"
    return int(cursor.execute(f"UPDATE {target} SET _died = {version} WHERE {removed}").fetchall()[0][0])


def _waits_for_itself(transaction: Transaction) -> bool:
    reached: set[Transaction] = set()
    frontier = transaction.waits_for
    while frontier:
        reached |= frontier
        frontier = {other for waiter in frontier for other in waiter.waits_for} - reached
    return transaction in reached
