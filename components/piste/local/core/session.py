"""A session: its context, its transaction, and the running of its statements."""

from __future__ import annotations

import secrets
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import duckdb

from piste.local.core import parameters
from piste.local.core.catalog import Catalog, Entry
from piste.local.core.data_file import run_query
from piste.local.core.duckdb_sql import as_sql_error, string
from piste.local.core.engine import ROLE, Engine
from piste.local.core.history import Query
from piste.local.core.privileges import PUBLIC, SECURABLES, Rights
from piste.local.core.results import Relation, Result
from piste.local.core.transactions import Mode, Transaction
from piste.local.errors import SqlError, cancelled, compilation, refused_in_procedure
from piste.local.syntax.binding import Binds, bind
from piste.local.syntax.parsing import MODIFIERS, Name, Parser, display, tokenize
from piste.local.syntax.refusals import missing_form, refusal
from piste.local.syntax.tokens import TRANSACTION_WORDS, split_chain

MAX_NESTING = 64
CHAIN = "->>"
SERVERLESS = "COMPUTE_SERVICE_WH"  # the warehouse of a task that names none
_NEED_WAREHOUSE = ("SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "COPY", "CREATE_TABLE_AS_SELECT")


class Guarded(NamedTuple):
    """What a policy is being evaluated for."""

    entry: Entry
    column: str | None
    invoker: str


@dataclass(eq=False)
class Session:
    engine: Engine
    id: int
    role: str
    database: str | None
    schema: str | None
    warehouse: str | None
    user: str = "PISTE"
    secondary_roles: tuple[str, ...] | None = ()  # None stands for ALL
    used_access_token: bool = False
    is_restricted: bool = False  # to `role`, by the token that it logged in with
    runs_as_owner: bool = False  # `role` owns the task or procedure that runs, so the user need not have it
    owner: str | None = None  # of the view or function being compiled, whose rights count in place of the session's
    guarded: Guarded | None = None  # while the body of a policy is compiled
    parameters: dict[str, Any] = field(default_factory=dict)
    variables: dict[str, Any] = field(default_factory=dict)
    task_run: Any = None
    owner_rights: bool = False
    refused: Mapping[str, str] = field(default_factory=dict)  # first words of statements, and their types
    query_ids: list[str] = field(default_factory=list)
    caller: Session | None = None
    call: Query | None = None  # the statement that opened this scope
    own_transaction: Transaction | None = None
    last_transaction: int | None = None  # the id of the last that it ended
    client: str | None = None  # the name and version of the driver that logged in
    temporary: Catalog = field(init=False)

    def __post_init__(self) -> None:
        self.parameters = self.parameters or parameters.DEFAULTS | self.engine.parameters
        self.temporary = self.caller.temporary if self.caller else Catalog(None, self.engine.dropped)

    # Names

    def qualify(self, name: Name, kind: str = "TABLE") -> Name:
        lacking = (SECURABLES[kind].depth if kind in SECURABLES else 3) - len(name)
        if lacking < 0:
            raise compilation(f"Invalid {kind.lower()} name '{display(name)}'.")
        context = []
        for level, value, code in [("database", self.database, 90105), ("schema", self.schema, 90106)][:lacking]:
            if value is None:
                problem = f"Cannot perform operation. This session does not have a current {level}."
                raise SqlError(code, "22000", f"{problem} Call 'USE {level.upper()}', or use a qualified name.")
            context.append(value)
        return (*context, *name)

    def require_parent(self, path: Name) -> None:
        for depth, kind in enumerate(["DATABASE", "SCHEMA"][: len(path) - 1], 1):
            if not self.lookup(kind, path[:depth]):
                raise self.rights.missing(kind, path[:depth])

    def lookup(self, kind: str, name: Name) -> Entry | None:
        """The object, or None if it is absent or hidden from the session's roles."""
        path = self.qualify(name, kind)
        entry = self.temporary.get(kind, path) or self.engine.catalog.get(kind, path)
        return entry if entry and self.rights.sees(entry) else None

    def find(self, kind: str, name: Name, privilege: str | None = None) -> Entry:
        if entry := self.lookup(kind, name):
            if privilege:
                self.require(privilege, entry)
            return entry
        path = self.qualify(name, kind)
        self.require_parent(path)
        raise self.rights.missing(kind, path)

    def catalog_of(self, entry: Entry) -> Catalog:
        return self.temporary if entry.temporary else self.engine.catalog

    # Access

    @property
    def available_roles(self) -> frozenset[str]:
        hierarchy = self.engine.hierarchy
        if self.runs_as_owner or self.is_restricted:
            return hierarchy.roles_of(self.role)
        return hierarchy.roles_of(self.user, "USER")

    @property
    def active_roles(self) -> frozenset[str]:
        """The roles whose privileges count now. One that is revoked from the user stops counting at once."""
        available = self.available_roles
        if self.secondary_roles is None:
            return available
        chosen = available.intersection([PUBLIC, self.role, *self.secondary_roles])
        return frozenset().union(*map(self.engine.hierarchy.roles_of, chosen))

    @property
    def rights(self) -> Rights:
        if self.owner or self.runs_as_owner:
            return self.engine.hierarchy.rights_of(self.owner or self.role)
        others = "" if self.secondary_roles == () else " or one of your secondary roles"
        return Rights(self.engine.catalog, self.active_roles, f"Your primary role {display([self.role])}{others}")

    def require(self, privilege: str, entry: Entry) -> None:
        """Checks a privilege. Only the primary role counts for CREATE, and touching rows needs a warehouse too."""
        creating = privilege.startswith("CREATE ") and self.secondary_roles != ()
        (self._scope(secondary_roles=()) if creating else self).rights.require(privilege, entry)
        if privilege in ("SELECT", "INSERT", "UPDATE", "DELETE"):
            self.require_warehouse()

    def require_warehouse(self) -> None:
        """Checks for a usable warehouse, if the statement is one that reads or changes rows."""
        query = self.engine.thread.query
        if query and query.type in _NEED_WAREHOUSE:
            self.start_warehouse()

    def start_warehouse(self, refusal: SqlError | None = None) -> None:
        """Resumes the warehouse, or fails. A procedure or view uses its caller's, whatever its owner may use."""
        if self.caller and (self.owner or self.owner_rights):
            return self.caller.start_warehouse(refusal)
        if self.runs_as_owner and self.warehouse == SERVERLESS:
            return None
        warehouse = self.engine.catalog.get("WAREHOUSE", (self.warehouse or "",))
        if not warehouse or not self.rights.has("USAGE", warehouse):
            problem = "No active warehouse selected in the current session."
            fix = "Select an active warehouse with the 'use warehouse' command."
            raise refusal or SqlError(
                606, "57P03", f"{problem} {fix} {self.rights.holder} must have USAGE granted on it."
            )
        if warehouse.properties.get("INITIALLY_SUSPENDED"):
            if warehouse.properties.get("AUTO_RESUME") is False:
                raise SqlError(606, "57P03", f"Warehouse '{warehouse.name}' is suspended, and does not auto-resume.")
            warehouse.properties["INITIALLY_SUSPENDED"] = False
            self.engine.catalog.save(warehouse)
        return None

    def owned_by(self, entry: Entry, guarded: Guarded | None = None) -> Session:
        """The session as the body of a view, function or policy sees it: the same, but with its owner's rights."""
        return self._scope(owner=entry.owner, guarded=guarded)

    @property
    def invoker(self) -> str:
        """The role that executes: in a policy, the one that reads what it protects."""
        return self.guarded.invoker if self.guarded else self.owner or self.role

    def _scope(self, **changes: Any) -> Session:
        return replace(self, caller=self, own_transaction=None, **changes)

    # Statements

    def execute(self, sql: str, binds: Binds | None = None) -> Result:
        """Run one statement."""
        return self.run(self.start(sql), lambda: self.dispatch(sql if binds is None else bind(sql, binds)))

    def evaluate(self, expression: str, binds: Binds | None = None) -> Any:
        """The value of an expression. It leaves no trace in the query history."""
        sql = f"SELECT {expression if binds is None else bind(expression, binds)}"
        query = Query(self, sql, self.engine.clock.now(), self.engine.thread.query or self.call)
        with self._current(query):
            return self.dispatch(sql).scalar()

    def start(self, sql: str) -> Query:
        query = Query(self, sql, self.engine.clock.now(), self.engine.thread.query or self.call)
        self.engine.history.start(query)
        return query

    def run(self, query: Query, work: Callable[[], Result]) -> Result:
        timer = self._start_timeout(query)
        try:
            with self._current(query):
                if sum(1 for _ in query.lineage()) > MAX_NESTING:
                    raise compilation(f"Statements are nested more than {MAX_NESTING} deep.")
                query.result = replace(work(), query_id=query.id)
            return query.result
        except SqlError as error:
            query.error, error.query_id = error, query.id
            if self.parameters["TRANSACTION_ABORT_ON_ERROR"] and self.own_transaction:
                self.rollback()
            raise
        finally:
            if timer:
                timer.cancel()
            self.query_ids.append(query.id)
            if transaction := self.transaction:
                transaction.queries.append(query.id)
            self.engine.history.finish(query, self.engine.clock.now())

    def _start_timeout(self, query: Query) -> threading.Timer | None:
        seconds = self.parameters["STATEMENT_TIMEOUT_IN_SECONDS"]
        if seconds in (0, parameters.DEFAULTS["STATEMENT_TIMEOUT_IN_SECONDS"]):
            return None
        problem = f"Statement reached its statement or warehouse timeout of {seconds} second(s) and was canceled."
        timer = threading.Timer(seconds, self.engine.history.stop, (query, SqlError(630, "57014", problem)))
        timer.start()
        return timer

    @contextmanager
    def _current(self, query: Query) -> Iterator[None]:
        thread = self.engine.thread
        outer, thread.query = thread.query, query
        try:
            with query.cleanup:
                self.check_cancelled()
                self.engine.data.recover()
                query.cursor = self.engine.cursor
                yield
        except Exception as error:
            self.engine.data.notice(error)
            failure = query.stop_reason or as_sql_error(error)
            if failure is error:
                raise
            raise failure from error
        finally:
            thread.query, query.cursor = outer, None

    def dispatch(self, sql: str) -> Result:
        """Do the work of the current statement."""
        statement = find_statement(sql)
        self.query.type = statement.query_type
        if self.refused and (type_ := self.refused.get(tokenize(sql, limit=1)[0].value)):
            raise refused_in_procedure(type_)
        if statement.commits:
            self.commit()
        p = Parser(sql, self.variables)
        while sql.rstrip().endswith(";") and p.tokens[-1].key == ";":
            p.text = p.text[: p.tokens.pop().start]
        outer = parameters.in_force.set(self.parameters)
        try:
            return statement.run(self, p)
        except SqlError as error:
            if lacking := missing_form(sql, error):
                raise lacking from error
            raise
        finally:
            parameters.in_force.reset(outer)

    @property
    def query(self) -> Query:
        """The statement that this thread is running."""
        assert self.engine.thread.query
        return self.engine.thread.query

    def cancel(self) -> None:
        for query in self.engine.history.running():
            if query.session is self:
                self.engine.history.stop(query, cancelled())

    def cancelled(self) -> bool:
        query = self.engine.thread.query or self.call
        return bool(query and query.stop_reason)

    def check_cancelled(self) -> None:
        if self.cancelled():
            raise cancelled()

    # DuckDB

    @property
    def cursor(self) -> duckdb.DuckDBPyConnection:
        cursor, thread = self.engine.cursor, self.engine.thread
        if thread.timezone != self.parameters["TIMEZONE"]:
            cursor.execute(f"SET TimeZone = {string(self.parameters['TIMEZONE'])}")
            thread.timezone = self.parameters["TIMEZONE"]
        return cursor

    def fetch(self, relation: Relation) -> Result:
        columns = relation.columns[: len(relation.columns) - relation.hidden]
        return Result(columns, run_query(self.cursor, relation.sql).select(range(len(columns))))

    def relation(self, result: Result) -> Relation:
        """A result as something to select from, until the statement ends."""
        name, cursor = f"result_{uuid.uuid4().hex}", self.cursor
        cursor.register(name, result.table.rename_columns([f"c{n}" for n in range(len(result.columns))]))
        self.query.cleanup.callback(cursor.unregister, name)
        columns = ", ".join(f"c{n}::{column.type.duckdb}" for n, column in enumerate(result.columns))
        return Relation(f"SELECT {columns} FROM {name}", result.columns)

    def scratch_table(self) -> str:
        name = f"scratch.s_{uuid.uuid4().hex}"

        def drop() -> None:
            with self.engine.uninterrupted() as cursor:
                cursor.execute(f"DROP TABLE IF EXISTS {name}")

        self.query.cleanup.callback(drop)
        return name

    # Transactions and scopes

    @property
    def transaction(self) -> Transaction | None:
        """The open transaction: this scope's, or else its caller's."""
        return self.own_transaction or (self.caller.transaction if self.caller else None)

    def begin(self) -> None:
        self.own_transaction = self.own_transaction or self.engine.ledger.begin()  # a second BEGIN is ignored

    def lock(self, transaction: Transaction, entry: Entry, mode: Mode) -> None:
        self.engine.ledger.lock(transaction, entry, mode, int(self.parameters["LOCK_TIMEOUT"]), self.check_cancelled)

    def _end(self, finish: Callable[[Transaction], None]) -> None:
        transaction, self.own_transaction = self.own_transaction, None
        if transaction:
            self.last_transaction = transaction.id
            finish(transaction)
        elif self.transaction:  # the caller's
            problem = "Modifying a transaction that has started at a different scope is not allowed."
            raise SqlError(90232, "25000", problem)

    def commit(self) -> None:
        if self.own_transaction and (query := self.engine.thread.query):
            self.own_transaction.queries.append(query.id)
        self._end(self.engine.ledger.commit)

    def rollback(self) -> None:
        self._end(self.engine.ledger.end)

    def after_commit(self, callback: Callable[[], object]) -> None:
        if transaction := self.transaction:
            transaction.callbacks.append(callback)
        else:
            callback()

    @contextmanager
    def call_scope(self, owned: Entry | None = None) -> Iterator[Session]:
        """The session as a called procedure sees it. `owned` is one that has owner's rights."""
        scope = self._scope(call=self.engine.thread.query, query_ids=[])
        if owned:
            scope.database, scope.schema, scope.role = owned.database, owned.schema, owned.owner
            scope.owner_rights, scope.runs_as_owner, scope.secondary_roles = True, True, ()
        if scope.owner_rights:
            scope.variables, scope.parameters = {}, dict(self.parameters)
        try:
            yield scope
        finally:
            scope.cancel()  # what the procedure left running
            if left_open := scope.own_transaction:
                scope.rollback()
            if not scope.owner_rights:
                self.role, self.secondary_roles = scope.role, scope.secondary_roles
                self.database, self.schema, self.warehouse = scope.database, scope.schema, scope.warehouse
        if left_open:
            problem = "Scoped transaction started in stored procedure is incomplete and it was rolled back."
            raise SqlError(90237, "25000", f"Stored procedure execution error: {problem}")

    @contextmanager
    def lend(self) -> Iterator[dict[str, Any]]:
        """Connection parameters that act as this session until the block ends."""
        engine, ticket = self.engine, secrets.token_urlsafe(24)
        engine.tickets[ticket], engine.lent_logins[ticket] = self, set()
        try:
            yield {**engine.address, "password": ticket}
        finally:
            del engine.tickets[ticket]
            for token in list(engine.lent_logins.pop(ticket)):
                engine.logins.pop(token, None)

    def close(self) -> None:
        self.cancel()
        if self.own_transaction:
            self.rollback()
        for entry in self.temporary.within(None):
            self.temporary.drop(entry)


def open_session(engine: Engine, owned: Entry | None = None, warehouse: str | None = None) -> Session:
    """A session for a login, which sets its own role afterwards, or for the owner of what runs in the background."""
    number = engine.next_session_id()
    if owned:
        return Session(engine, number, owned.owner, owned.database, owned.schema, warehouse, runs_as_owner=True)
    return Session(engine, number, ROLE, None, None, warehouse)


@dataclass(frozen=True)
class Statement:
    run: Callable[[Session, Parser], Result]
    query_type: str
    commits: bool


statements: dict[str, Statement] = {}  # by their first words; `registry.statement` adds them


def find_statement(text: str) -> Statement:
    if CHAIN in text and len(split_chain(text)) > 1:
        return statements[CHAIN]
    words = [token.key or "?" for token in tokenize(text, limit=9)]
    if not words:
        raise compilation("Empty SQL statement.", 900)
    if words[:3] in (["CREATE", "OR", "REPLACE"], ["CREATE", "OR", "ALTER"]):
        del words[1:3]
    while words[0] in ("CREATE", "SHOW") and words[1:] and words[1] in MODIFIERS:
        del words[1]
    if words[0] == "DESC":
        words[0] = "DESCRIBE"
    if words[0] == "BEGIN" and words[1:] and words[1] not in TRANSACTION_WORDS:
        words = ["BEGIN BLOCK"]
    if words[0] == "WITH" and words[2:4] == ["AS", "PROCEDURE"]:
        words = ["WITH AS PROCEDURE"]
    for length in range(len(words), 0, -1):
        if found := statements.get(" ".join(words[:length])):
            return found
    raise refusal(text)
