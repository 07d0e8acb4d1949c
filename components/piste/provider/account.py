"""The provider's session for each role, opened on first use, and what it has already listed."""

import copy
import functools
import io
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from piste.connection import ConnectionFailed, connect
from piste.connection.identity import account_name
from piste.provider.errors import StatementFailed
from piste.sql.quoting import identifier, literal, qualified
from piste.warehouses import choose_warehouse

if TYPE_CHECKING:
    from snowflake.connector import DictCursor, SnowflakeConnection

QUERY_TAG = "piste deploy"
SHOW_LIMIT = 10_000  # SHOW fails on more rows

_BATCH_BYTES = 900_000  # Snowflake cannot retry a request of over 1 MB
_BATCH_STATEMENTS = 500
_SEPARATOR = "\n;\n"
# These only list or change metadata. Any other statement is taken to need a warehouse.
_NEEDS_NO_WAREHOUSE = re.compile(
    r"(SHOW|DESCRIBE|LIST|PUT|REMOVE|GRANT|REVOKE|DROP)\s|(ALTER|CREATE( OR \w+)?) (TASK|SCHEMA|STAGE|STREAM)\s"
    r"|CREATE (TRANSIENT )?TABLE \S+ \(|SELECT SYSTEM\$TASK_"
)
_RESTRICTED_SESSION = 3107  # Snowflake's error code
_STATEMENT_TIMEOUT_SECONDS = 6 * 3600

# The connector's Arrow reader can deadlock a process in which two threads use it for the first time at once.
_FETCHING = threading.Lock()

Row = dict[str, Any]
Path = tuple[str, ...]


class Account:
    """Safe to share between the threads that serve Pulumi's parallel requests."""

    def __init__(self, settings: Callable[[], Mapping[str, str]]) -> None:
        self._settings = functools.cache(settings)
        self.login = self  # as the login's own role, also in what `acting_as` gives
        self._role: str | None = None
        self._roles: dict[str, Account] = {}
        self._connection: SnowflakeConnection | ConnectionFailed | None = None
        self._locks: dict[Hashable, threading.RLock] = {}
        self._listings: dict[tuple[str, Path], dict[str, list[Row]] | None] = {}
        self._name: list[str] = []
        self._changed: set[Path] = set()
        self._preferred: dict[str, None] = {}  # the warehouses that the program names, in order
        self._warehouse: str | None = None
        self._chosen_among: list[str] | None = None
        self._login_warehouse: str | None = None
        self._thread = threading.local()
        self.missing_schemas: set[Path] = set()

    def acting_as(self, role: str | None) -> "Account":
        """The account as that role sees it, with no other role's privileges. `None` is the login's own role."""
        if role is None:
            return self
        other = copy.copy(self)  # which shares the locks, and what is known to have changed
        other._role, other._roles, other._connection = role, {}, None
        other._listings, other.missing_schemas = {}, set()
        other._warehouse = other._chosen_among = other._login_warehouse = None
        return self._roles.setdefault(role, other)

    @property
    def name(self) -> str:
        """The organization's name and the account's, asked for once for all roles."""
        with self.lock("name"):
            if not self._name:
                connection = self._connected()
                with _FETCHING:
                    self._name.append(account_name(connection))
            return self._name[0]

    @property
    def role(self) -> str:
        """The session's role, as SQL."""
        return self._role or identifier(self._connected().role or "PUBLIC")

    @property
    def warehouse(self) -> str | None:
        """The session's, as SQL: the login's, or else one that the program names, or else the role's smallest."""
        return self._choose_warehouse()

    def prefer_warehouses(self, names: Iterable[str | None]) -> None:
        """Offers warehouses, as SQL, to every role's session whose login has none."""
        self._preferred.update(dict.fromkeys(filter(None, names)))

    @property
    def changes_by_this_thread(self) -> int:
        """A count that rises with each request that changes the account, or that fails and may have."""
        return getattr(self._thread, "changes", 0)

    def count_as_undone(self, count_before: int) -> None:
        self._thread.changes = count_before

    def has_changed_nothing(self, count_before: int, error: Exception) -> bool:
        """Whether what ended in this error is sure to have left the account as it was."""
        is_known = not isinstance(error, StatementFailed) or error.query_id is not None
        return is_known and self.changes_by_this_thread == count_before

    def lock(self, *key: Hashable) -> threading.RLock:
        return self._locks.setdefault(key, threading.RLock())

    def close(self) -> None:
        for other in self._roles.values():
            other.close()
        if self._connection and not isinstance(self._connection, ConnectionFailed):
            self._connection.close(retry=False)

    def query(self, sql: str) -> list[Row]:
        with self._executed(sql) as cursor, _FETCHING:
            return cursor.fetchall()

    def has_rows(self, sql: str) -> bool:
        with self._executed(sql) as cursor, _FETCHING:
            return cursor.fetchone() is not None

    def column_names(self, sql: str) -> list[str]:
        with self._executed(sql) as cursor:
            return [column.name for column in cursor.description]

    def upload(self, sql: str, content: bytes) -> None:
        with self._executed(sql, file_stream=io.BytesIO(content)):
            pass

    def run(self, statements: Sequence[str]) -> None:
        """Runs statements in order, many to a request, up to the first that fails."""
        for batch in _batches(statements):
            self._thread.changes = self.changes_by_this_thread + len(batch) - 1
            with self._executed(_SEPARATOR.join(batch), num_statements=len(batch)):
                self._thread.changes += 1

    def query_each(self, statements: Sequence[str]) -> Iterator[list[Row]]:
        for batch in _batches(statements):
            with self._executed(_SEPARATOR.join(batch), num_statements=len(batch)) as cursor:
                for position in range(len(batch)):
                    if position:
                        cursor.nextset()
                    with _FETCHING:
                        rows = cursor.fetchall()
                    yield rows

    def show(self, what: str, container: Path, suffix: str = "") -> list[Row]:
        """Lists a database, schema or table; one that does not exist holds nothing."""
        scope = ("DATABASE", "SCHEMA", "TABLE")[len(container) - 1]
        try:
            return self.query(f"SHOW {what} IN {scope} {qualified(*container)}{suffix}")
        except StatementFailed as error:
            if not error.missing:
                raise
            if scope == "SCHEMA":
                self.missing_schemas.add(container)
            return []

    def find(self, what: str, path: Path) -> list[Row]:
        """SHOW's rows for one object. One listing serves every object of a schema until that object changes."""
        key = "table_name" if what == "COLUMNS" else "name"
        listing = None if path in self._changed else self._listing(what, path[:-1], key)
        if listing is not None:
            return listing.get(path[-1], [])
        if what == "COLUMNS":
            return self.show(what, path)
        pattern = re.sub(r"\W", "_", path[-1], flags=re.ASCII)
        return [row for row in self.show(f"{what} LIKE {literal(pattern)}", path[:-1]) if row[key] == path[-1]]

    def everywhere(self, what: str, schema: Path) -> list[Row]:
        """SHOW's rows, as first listed, for the schema's whole database, or for the schema if that is too large."""
        listing = self._listing(what, schema[:1], "name")
        listing = self._listing(what, schema, "name") if listing is None else listing
        return [row for rows in (listing or {}).values() for row in rows]

    def changed(self, path: Path) -> None:
        self._changed.add(path)

    def forget_listings(self) -> None:
        """After a change to more objects than are worth naming."""
        for each in (self.login, *self.login._roles.values()):
            each._listings.clear()
            each.missing_schemas.clear()

    def _listing(self, what: str, container: Path, key: str) -> dict[str, list[Row]] | None:
        """The rows of a SHOW, or None if the container holds too much to list at once."""
        with self.lock(what, container):
            if (what, container) not in self._listings:
                try:
                    rows = self.show(what, container)
                except StatementFailed as error:
                    if error.query_id is None:
                        raise
                    rows = None  # any other fault comes up again when the one object is asked for
                by_name = defaultdict(list)
                for row in rows or ():
                    by_name[row[key]].append(row)
                self._listings[what, container] = by_name if rows is not None and len(rows) < SHOW_LIMIT else None
            return self._listings.get((what, container))

    @contextmanager
    def _executed(self, sql: str, **options: Any) -> Iterator["DictCursor"]:
        connection = self._connected()
        from snowflake.connector import DictCursor, Error

        if not all(map(_NEEDS_NO_WAREHOUSE.match, sql.split(_SEPARATOR))):
            self._choose_warehouse()
        try:
            with connection.cursor(DictCursor) as cursor:
                cursor.execute(sql, timeout=_STATEMENT_TIMEOUT_SECONDS, **options)
                yield cursor
        except Error as error:
            raise StatementFailed(sql, error.errno, str(error.msg), error.sfqid, self.role) from None

    def _choose_warehouse(self) -> str | None:
        """A stopgap is given up once the program names a warehouse."""
        connection = self._connected()
        from snowflake.connector import Error

        if self._login_warehouse and self._role is None:  # a role may have had it only through a secondary role
            return self._login_warehouse
        with self.lock("warehouse", self._role):
            named = [*filter(None, [self._login_warehouse]), *self._preferred.copy()]
            if self._warehouse not in named and named != self._chosen_among:
                try:
                    with _FETCHING:
                        self._warehouse, self._chosen_among = choose_warehouse(connection, named), named
                except Error as error:
                    raise ConnectionFailed(f"cannot choose a warehouse: {' '.join(str(error.msg).split())}") from None
            return self._warehouse

    def _connected(self) -> "SnowflakeConnection":
        with self.lock("connection"):
            if self._connection is None:
                try:
                    self._connection = self._login()
                    if name := self._connection.warehouse:
                        self._login_warehouse = identifier(name)
                except ConnectionFailed as error:
                    self._connection = error
            if isinstance(self._connection, ConnectionFailed):
                raise ConnectionFailed(str(self._connection))
            return self._connection

    def _login(self) -> "SnowflakeConnection":
        arguments = {"session_parameters": {"QUERY_TAG": QUERY_TAG}}
        if self._role is None:
            return connect(self._settings(), **arguments)
        try:
            connection = connect(self._settings(), role=self._role, **arguments)
        except ConnectionFailed as error:
            if "specified in the connect string" not in str(error):
                raise
            raise ConnectionFailed(
                f"the user who deploys cannot act as the role {self._role}. If that role exists, have an "
                f"administrator run: GRANT ROLE {self._role} TO USER <that user>. The error was: {error}"
            ) from None
        _confine(connection, self._role)
        return connection


def _confine(connection: "SnowflakeConnection", role: str) -> None:
    """Turns off secondary roles, which tasks lack. A session that a token restricts to the role has none."""
    from snowflake.connector import Error

    try:
        with connection.cursor() as cursor:
            cursor.execute("USE SECONDARY ROLES NONE")
    except Error as error:
        if error.errno != _RESTRICTED_SESSION or identifier(connection.role or "PUBLIC") != role:
            raise ConnectionFailed(f"cannot act as the role {role}: {' '.join(str(error.msg).split())}") from None


def _batches(statements: Sequence[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for sql in statements:
        length = len(sql.encode())
        if batch and (size + length > _BATCH_BYTES or len(batch) == _BATCH_STATEMENTS):
            yield batch
            batch, size = [], 0
        batch.append(sql)
        size += length
    if batch:
        yield batch
