"""The state of one account: its files, objects, sessions and services."""

import itertools
import json
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import duckdb

from piste.local.core.catalog import Catalog, Entry
from piste.local.core.data_file import DataFile
from piste.local.core.history import History, Query
from piste.local.core.privileges import ADMINISTRATOR, Hierarchy
from piste.local.core.profiles import PROFILES, STANDARD
from piste.local.core.retention import Retention
from piste.local.core.store import Store
from piste.local.core.transactions import Ledger
from piste.local.core.versions import Versions
from piste.local.errors import cancelled

ROLE = ADMINISTRATOR
DATABASE = "LOCAL"
WAREHOUSE = "LOCAL_WH"
Hooks = dict[str, list[Callable[["Engine", Entry], None]]]  # by the kind of object
drop_hooks: Hooks = defaultdict(list)  # for one that is gone for good
set_aside_hooks: Hooks = defaultdict(list)  # for one that is dropped, and can be restored


class Clock:
    """The account's one source of time: a stored distance from the machine's. `tasks.travel` moves it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        store.execute("CREATE TABLE IF NOT EXISTS clock (id INTEGER PRIMARY KEY, microseconds_ahead INTEGER)")
        rows = store.execute("SELECT microseconds_ahead FROM clock")
        self.ahead = timedelta(microseconds=rows[0][0] if rows else 0)

    def now(self) -> datetime:
        return datetime.now(UTC) + self.ahead

    def jump(self, moment: datetime) -> None:
        """Sets the time at once, as after a laptop's sleep: nothing waits for what is running."""
        ahead = moment - datetime.now(UTC)
        self._store.execute("INSERT OR REPLACE INTO clock VALUES (1, ?)", (ahead // timedelta(microseconds=1),))
        self.ahead = ahead


class _ThreadState(threading.local):
    cursor: duckdb.DuckDBPyConnection | None = None
    timezone: str | None = None
    query: Query | None = None


class Engine:
    def __init__(self, folder: Path, triggers: bool = True, profile: str = STANDARD) -> None:
        self.folder = folder
        self.profile = PROFILES[profile]
        self.triggers = triggers  # whether schedules and streams start runs while the clock is not being moved
        self.services: dict[str, Any] = {}
        self.address: dict[str, Any] = {}  # how to log in, once the server listens
        self.tickets: dict[str, Any] = {}  # the session that each stands for
        self.lent_logins: dict[str, set[str]] = {}  # the tokens issued for each ticket
        self.logins: dict[str, Any] = {}  # by token
        self.thread = _ThreadState()
        self.store = Store(folder / "catalog.sqlite")
        self.store.execute("CREATE TABLE IF NOT EXISTS counters (name TEXT PRIMARY KEY, value INTEGER)")
        self.store.execute("CREATE TABLE IF NOT EXISTS account_parameters (name TEXT PRIMARY KEY, value TEXT)")
        stored = self.store.execute("SELECT name, value FROM account_parameters")
        self.parameters: dict[str, Any] = {name: json.loads(value) for name, value in stored}  # set on the account
        self.clock = Clock(self.store)
        self.history = History(self.store, lambda: self.clock.now())
        self.catalog = Catalog(self.store, self.dropped)
        self.versions = Versions(self.store, lambda: self.clock.now())
        self.retention = Retention(self.catalog, lambda: self.parameters)
        self.hierarchy = Hierarchy(self.catalog)
        self.data = DataFile(folder / "data.duckdb")
        self._sessions = itertools.count(self.next_number("session"))
        self._running = ExitStack()
        self.ledger = Ledger(self.data, self.versions, self.retention, self.clock.now)
        if self.next_number("start") == 1:
            now = self.clock.now()
            self.catalog.save(Entry("WAREHOUSE", "", "", WAREHOUSE, ROLE, now))
            self.catalog.save(Entry("DATABASE", "", "", DATABASE, ROLE, now))
            self.catalog.save(Entry("SCHEMA", DATABASE, "", "PUBLIC", ROLE, now))
            for name, value in self.profile.parameters.items():
                self.set_parameter(name, value)
            self.next_number("made as format 2")
        # Hashes that its tables hold must still match, so such a folder keeps that format's way of hashing.
        self.began_as_format_1 = not self.store.execute("SELECT 1 FROM counters WHERE name = 'made as format 2'")

    def set_parameter(self, name: str, value: Any) -> None:
        self.store.execute("INSERT OR REPLACE INTO account_parameters VALUES (?, ?)", (name, json.dumps(value)))
        self.parameters = self.parameters | {name: value}

    def is_empty(self) -> bool:
        """Whether it holds no file, and no object whose past is more than the time of its creation."""
        kinds = {entry.kind for entry in self.catalog.within(None)}
        timeless = {"ACCOUNT", "ROLE", "USER", "INTEGRATION", "WAREHOUSE", "DATABASE", "SCHEMA", "DIRECTORY"}
        return kinds <= timeless and all(map(self.catalog.is_restorable, self.services["files"].stage_ids()))

    def begin_at(self, moment: datetime) -> None:
        """Dates an empty account from that moment, and forgets its queries and what was dropped."""
        for dropped in list(self.catalog.dropped):
            self.catalog.purge(dropped)
        self.clock.jump(moment)
        with self.ledger.commit_lock:
            self.versions.restart()
            self.ledger.version = self.versions.last
        self.store.execute("DELETE FROM queries")
        for entry in self.catalog.within(None):
            entry.created_on = moment
            self.catalog.save(entry)

    def next_number(self, name: str) -> int:
        """Counts from 1, and never repeats, even across restarts."""
        upsert = "INSERT INTO counters VALUES (?, 1) ON CONFLICT DO UPDATE SET value = value + 1 RETURNING value"
        return int(self.store.execute(upsert, (name,))[0][0])

    def next_session_id(self) -> int:
        """A session opens on a full disk too, so that its statements can say what is wrong."""
        number = next(self._sessions)
        self.store.record("UPDATE counters SET value = max(value, ?) WHERE name = 'session'", (number,))
        return number

    @property
    def cursor(self) -> duckdb.DuckDBPyConnection:
        """This thread's DuckDB connection."""
        if self.thread.cursor is None:
            self.thread.cursor = self.uninterrupted()
        return self.thread.cursor

    def uninterrupted(self) -> duckdb.DuckDBPyConnection:
        """A new connection, which cancelling a statement does not reach, for commits and clean-up."""
        return self.data.connect()

    def dropped(self, entry: Entry) -> None:
        for hook in drop_hooks[entry.kind]:
            hook(self, entry)
        self.versions.forget(entry.id)

    def start_services(self, services: Iterable[Callable[["Engine"], Iterator[None]]]) -> None:
        """Runs each generator to its `yield`. The rest runs when the account stops, in the opposite order."""
        for service in services:
            self._running.enter_context(contextmanager(service)(self))

    def _cancel_all(self) -> list[Query]:
        queries = self.history.running()
        for query in queries:
            self.history.stop(query, cancelled())
        return queries

    def close(self) -> None:
        self._running.close()
        for query in self._cancel_all():
            query.done.wait(10)
        self.data.close()
        self.store.close()
