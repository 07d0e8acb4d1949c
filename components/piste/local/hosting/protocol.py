"""Logins, queries and their status, as JSON requests and replies."""

import re
import secrets
import threading
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from piste.local.core import parameters
from piste.local.core.catalog import Entry
from piste.local.core.engine import Engine
from piste.local.core.history import Query, SessionState
from piste.local.core.privileges import PUBLIC
from piste.local.core.results import Result
from piste.local.core.session import Session, open_session
from piste.local.core.variants.printing import Printer
from piste.local.errors import SqlError, cancelled, unsupported
from piste.local.hosting import bindings
from piste.local.hosting.authentication import authenticate
from piste.local.hosting.encoding import Chunks, encode
from piste.local.statements.access_tokens import Token
from piste.local.statements.dml import describe
from piste.local.statements.users import SECONDARY
from piste.local.syntax.parsing import parse_name, split_statements, tokenize
from piste.local.syntax.types import TEXT

Json = dict[str, Any]
LONG_POLL_SECONDS = 20
REMEMBERED_REQUESTS = 1000
_FOR_CLIENTS = {
    "CLIENT_PREFETCH_THREADS": 1,
    "CLIENT_TELEMETRY_ENABLED": False,
    "CLIENT_STAGE_ARRAY_BINDING_THRESHOLD": 0,  # binds always come in the request
    "CLIENT_SESSION_KEEP_ALIVE_HEARTBEAT_FREQUENCY": 3600,
    "PYTHON_SNOWPARK_REDUCE_DESCRIBE_QUERY_ENABLED": True,  # as in the account on which Snowpark's examples ran
}
_JSON_ONLY_DRIVERS = ("JavaScript",)
# Snowflake answers these in JSON, so `fetch_pandas_all` fails after them.
_NEVER_IN_ARROW = ("SHOW", "DESCRIBE", "LIST", "CREATE", "ALTER", "DROP", "GRANT", "REVOKE", "USE")
_USER_DEFAULTS = {
    "DEFAULT_ROLE": ("roleName",),
    "DEFAULT_WAREHOUSE": ("warehouse",),
    "DEFAULT_NAMESPACE": ("databaseName", "schemaName"),
}


@dataclass
class Login:
    session: Session
    ticket: str | None  # set when the session is only lent to this login
    reads_arrow: bool = True
    requests: OrderedDict[str, str] = field(default_factory=OrderedDict)
    lock: threading.Lock = field(default_factory=threading.Lock)


def success(data: Json | None = None, code: str | None = None) -> Json:
    return {"success": True, "code": code, "message": None, "data": data or {}}


def failure(error: SqlError, query_id: str | None = None) -> Json:
    data = {"sqlState": error.sqlstate, "queryId": query_id}
    return {"success": False, "code": f"{error.code:06d}", "message": error.message, "data": data}


def _parameters(session: SessionState) -> list[Json]:
    return [{"name": name, "value": value} for name, value in {**session.parameters, **_FOR_CLIENTS}.items()]


class Protocol:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._logins: dict[str, Login] = engine.logins
        self.chunks = Chunks(engine)

    def handle(self, path: str, arguments: dict[str, str], token: str, body: Json) -> Json:
        if path == "/session/v1/login-request":
            return self._log_in(arguments, body["data"])
        login = self._logins.get(token)
        if path == "/session" and login:
            self._logins.pop(token, None)
            if not login.ticket:
                login.session.close()
            return success()
        if not login or (login.ticket and login.ticket not in self._engine.tickets):
            raise SqlError(390111, "08001", "Session no longer exists. New login required to access the service.")
        if path == "/queries/v1/query-request":
            return self._query(login, arguments.get("requestId", secrets.token_hex()), body)
        if path == "/queries/v1/abort-request":
            return self._abort(login.requests.get(body["requestId"], ""))
        if path in ("/session/heartbeat", "/telemetry/send"):
            return success()
        if match := re.fullmatch(r"/monitoring/queries/([\w-]+)", path):
            return self._status(match[1])
        if match := re.fullmatch(r"/queries/([\w-]+)/(result|abort-request)", path):
            return self._result(login, match[1]) if match[2] == "result" else self._abort(match[1])
        raise unsupported(f"the request {path}")

    def _log_in(self, arguments: dict[str, str], data: Json) -> Json:
        password = str(data.get("PASSWORD", ""))
        session = self._engine.tickets.get(password)
        login = Login(session, password) if session else None
        if not login:
            user, access_token = authenticate(self._engine, data)
            login = Login(self._open(user, access_token, arguments, data.get("SESSION_PARAMETERS") or {}), None)
            login.session.client = f"{data.get('CLIENT_APP_ID')} {data.get('CLIENT_APP_VERSION')}"
        login.reads_arrow = data.get("CLIENT_APP_ID") not in _JSON_ONLY_DRIVERS
        token, session = secrets.token_urlsafe(24), login.session
        self._logins[token] = login
        self._engine.lent_logins.get(password, set()).add(token)
        context = {f"{name}Name": getattr(session, name) for name in ("database", "schema", "warehouse", "role")}
        tokens = {"token": token, "masterToken": token, "masterValidityInSeconds": 14_400}
        return success({**tokens, "sessionId": session.id, "parameters": _parameters(session), "sessionInfo": context})

    def _open(self, user: Entry, token: Token | None, arguments: dict[str, str], values: Json) -> Session:
        names = {k: parse_name(v)[-1] for k, v in arguments.items() if k.endswith("Name") or k == "warehouse"}
        for option, keys in _USER_DEFAULTS.items():
            if keys[0] not in names and (default := user.properties.get(option)):
                names = dict(zip(keys, parse_name(default), strict=False)) | names
        role = self._role(user, names.get("roleName", PUBLIC), is_asked_for="roleName" in arguments)
        if only_role := token and token["role"]:
            if "roleName" in arguments and role != only_role:
                problem = "is not granted to this user, or is not permitted for the credentials being used."
                raise SqlError(390186, "08004", f"Role '{role}' specified in the connect string {problem}")
            role = only_role
        given = parameters.of_login(values)
        session = open_session(self._engine)
        session.parameters.update(given)
        session.user, session.role = user.name, role
        session.used_access_token, session.is_restricted = bool(token), bool(only_role)
        session.secondary_roles = () if only_role or user.properties.get(SECONDARY) == [] else None
        # As in Snowflake, a database, schema or warehouse that is absent or that the role may not use is left unset.
        database, schema = names.get("databaseName", ""), names.get("schemaName", "PUBLIC")
        paths = {"warehouse": (names.get("warehouse", ""),), "database": (database,), "schema": (database, schema)}
        for kind, path in paths.items():
            entry = self._engine.catalog.get(kind.upper(), path)
            if entry and session.rights.reaches(entry) and session.rights.has("USAGE", entry):
                setattr(session, kind, path[-1])
        return session

    def _role(self, user: Entry, role: str, is_asked_for: bool) -> str:
        """The role that a login starts with. A default role that the user does not have gives PUBLIC."""
        if role in self._engine.hierarchy.roles_of(user.name, "USER"):
            return role
        if not is_asked_for:
            return PUBLIC
        problem = f"Role '{role}' specified in the connect string"
        if self._engine.catalog.get("ROLE", (role,)):
            raise SqlError(390186, "08004", f"{problem} is not granted to this user.")
        raise SqlError(390189, "08004", f"{problem} does not exist or not authorized.")

    def _query(self, login: Login, request_id: str, body: Json) -> Json:
        with login.lock:
            retried = login.requests.get(request_id)
            if not retried:
                query = login.session.start(body["sqlText"])
                login.requests[request_id] = query.id
                if len(login.requests) > REMEMBERED_REQUESTS:
                    login.requests.popitem(last=False)
        if retried:
            return self._result(login, retried)
        if body.get("asyncExec"):
            threading.Thread(target=_run, args=(login.session, query, body), daemon=True).start()
            return _in_progress(query, "333334")
        _run(login.session, query, body)
        return _reply(login, query, self.chunks)

    def _result(self, login: Login, query_id: str) -> Json:
        query = self._engine.history.get(query_id)
        if not query:
            raise SqlError(709, "02000", f"Statement {query_id} not found")
        is_done = query.done.wait(LONG_POLL_SECONDS)
        return _reply(login, query, self.chunks) if is_done else _in_progress(query, "333333")

    def _status(self, query_id: str) -> Json:
        query = self._engine.history.get(query_id)
        if not query:
            return success({"queries": []})
        status = {"id": query.id, "status": query.status if query.done.is_set() else "RUNNING", "sqlText": query.text}
        if not query.error:
            return success({"queries": [status]})
        status |= {"errorCode": f"{query.error.code:06d}", "errorMessage": query.error.message}
        return success({"queries": [status], "sqlState": query.error.sqlstate}, status["errorCode"])

    def _abort(self, query_id: str) -> Json:
        if query := self._engine.history.get(query_id):
            self._engine.history.stop(query, cancelled())
        return success()


def _run(session: Session, query: Query, body: Json) -> None:
    with suppress(SqlError):  # the query keeps it
        session.run(query, lambda: _work(session, query, body))


def _work(session: Session, query: Query, body: Json) -> Result:
    given = body.get("parameters") or {}
    query.tag = given.get("QUERY_TAG")
    sql = bindings.apply(query, body.get("bindings") or {})
    statements = (split_statements(sql) if ";" in sql else None) or [sql]
    wanted = int(given.get("MULTI_STATEMENT_COUNT", session.parameters["MULTI_STATEMENT_COUNT"]))
    if wanted not in (0, len(statements)):
        problem = f"Actual statement count {len(statements)} did not match the desired statement count {wanted}."
        raise SqlError(8, "0A000", problem)
    if body.get("describeOnly"):
        return describe(session, statements[0])
    if len(statements) == 1:
        return session.dispatch(statements[0])
    query.type = "MULTI_STATEMENT"
    if any(tokenize(statement, limit=1)[0].key in ("PUT", "GET") for statement in statements):
        raise SqlError(2, "0A000", "PUT and GET are not supported in a request of several statements. Send each alone.")
    for statement in statements:
        try:
            query.children.append(session.execute(statement).query_id)
        except SqlError as error:
            # Snowflake runs a batch as a procedure, and its error hides the statement's own code.
            problem = "JavaScript execution error: Uncaught Execution of multiple statements failed on statement"
            shown = statement if len(statement) <= 30 else statement[:30] + "..."
            raise SqlError(100132, "P0000", f'{problem} "{shown}".\n{error.message}') from error
    return Result.of({"multiple statement execution": TEXT}, [("Multiple statements executed successfully.",)])


def _in_progress(query: Query, code: str) -> Json:
    return success({"queryId": query.id, "getResultUrl": f"/queries/{query.id}/result"}, code)


def _reply(login: Login, query: Query, chunks: Chunks) -> Json:
    if query.error:
        return failure(query.error, query.id)
    assert query.result
    session = query.session
    data = {f"final{name}Name": getattr(session, name.lower()) for name in ("Database", "Schema", "Warehouse", "Role")}
    asked_for = str(login.session.parameters.get("PYTHON_CONNECTOR_QUERY_RESULT_FORMAT")).upper()
    as_arrow = login.reads_arrow and asked_for != "JSON" and not query.type.startswith(_NEVER_IN_ARROW)
    offer = partial(chunks.offer, Printer(session.parameters), not as_arrow)
    data |= {"queryId": query.id, "parameters": _parameters(session), **encode(query.result, query.type, offer)}
    if query.children:
        data["resultIds"] = ",".join(query.children)
    return success(data)
