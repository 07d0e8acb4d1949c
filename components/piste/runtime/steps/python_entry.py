"""Calls the function of a Python step. This file is packed beside the user's code, so it imports nothing of Piste."""

import base64
import importlib
import json
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote, quote_plus

OUTCOME_KEY = "piste_outcome"
SENT_KEY = "piste_sent"
ERROR_KEY = "piste_error"
KIND_KEY = "piste_error_kind"
CLEAN_KEY = "piste_nothing_committed"
MASK = "[secret]"
MAX_SENT_LENGTH = 1_000_000  # past this, what the function has read counts as unknown

_READS = re.compile(r"(?!.*\bCALL\b)[\s(]*(SELECT|WITH|SHOW|DESC|DESCRIBE|LIST|LS)\b", re.DOTALL)
_DML = re.compile(r"(INSERT|UPDATE|DELETE|MERGE|TRUNCATE)\b")
_BEGINS = re.compile(r"(BEGIN|START)(\s+(TRANSACTION|WORK))?")
_BOUND_NAME = re.compile(r"\b(IDENTIFIER|TABLE)\s*\(\s*\?\s*\)", re.IGNORECASE)
_RESULT = re.compile(r"RESULT_SCAN\('([\w-]+)'\)", re.IGNORECASE)
_TEMPORARY = re.compile(r"CREATE\s+(OR\s+REPLACE\s+)?(SCOPED\s+)?TEMP(ORARY)?\b|USE\b|ALTER\s+SESSION\b")


def call(secrets: list[str], function: Callable[..., Any], session: Any, *arguments: Any) -> dict[str, Any]:
    """Gives the outcome, and the statements by which the runtime tells whether that may hold protected values.

    Masks the values of the step's secrets, since what it returns goes to the audit and to task history.
    """
    values = _values(secrets)
    with session.query_history() as history, _watching(session) as sent:
        outcome = _outcome(sent, function, session, *arguments)
    values |= _values(secrets)  # a token may have been renewed meanwhile
    answer = {OUTCOME_KEY: _masked(outcome, sorted(values, key=len, reverse=True)) if values else outcome}
    statements = _to_follow(sent, {query.query_id: query.sql_text for query in history.queries})
    text = "".join(statements)
    if len(text) <= MAX_SENT_LENGTH and not any(value in text for value in values):
        answer[SENT_KEY] = statements
    return answer


def _outcome(sent: list[str], function: Callable[..., Any], session: Any, *arguments: Any) -> Any:
    """Returns an exception as data, with the user's line that raised it. Snowflake would give only a traceback."""
    try:
        return function(session, *arguments)
    except (Exception, SystemExit) as error:
        with suppress(Exception):  # a procedure may not return with a transaction open
            session.sql("ROLLBACK").collect()
        frames = traceback.extract_tb(error.__traceback__)[1:]
        own = [frame for frame in frames if ".zip/" in frame.filename and frame.filename != __file__] or frames
        place = f" ({own[-1].filename.rpartition('.zip/')[2]}, line {own[-1].lineno})" if own else ""
        message = "".join(traceback.format_exception_only(error)).strip() + place
        is_clean = _commits_nothing([sql.upper() for sql in sent])
        return {ERROR_KEY: message, KIND_KEY: type(error).__name__ + place, CLEAN_KEY: is_clean}


@contextmanager
def _watching(session: Any) -> Iterator[list[str]]:
    """Gathers the statements that are sent. Snowpark's own history lacks those of `write_pandas` and of cursors."""
    sent: list[str] = []
    cursor: Any = None

    def watched(self: Any, command: Any, *arguments: Any, **options: Any) -> Any:
        bound = arguments[0] if arguments else options.get("params")
        sent.append(_with_names(str(command).strip().rstrip(";"), bound))
        return execute(self, command, *arguments, **options)

    with suppress(Exception):
        # The class that defines it, since DictCursor is not the usual cursor's subclass in every connector.
        found: Any = next(kind for kind in type(session.connection.cursor()).__mro__ if "execute" in vars(kind))
        execute, found.execute, cursor = found.execute, watched, found
    try:
        yield sent
    finally:
        if cursor:
            cursor.execute = execute


def _with_names(sql: str, bound: Any) -> str:
    """With the names that were bound to it written out, and no other value."""
    if not isinstance(bound, list | tuple) or sql.count("?") != len(bound):
        return sql

    def written(call: re.Match[str]) -> str:
        name = bound[sql.count("?", 0, call.start())]
        return f"{call[1]}('{name}')" if isinstance(name, str) and not {"'", "\\"} & set(name) else call[0]

    return _BOUND_NAME.sub(written, sql)


def _to_follow(sent: list[str], history: dict[str, str]) -> list[str]:
    """Snowpark's history, by query id, has no bound names. Reading one of its results again reaches nothing new."""
    statements = {*sent, *(sql for sql in history.values() if not (sent and _BOUND_NAME.search(sql)))}
    return sorted(
        {_RESULT.sub(lambda scan: "RESULT_SCAN()" if scan[1] in history else scan[0], sql) for sql in statements}
    )


def _commits_nothing(sent: list[str]) -> bool:
    """Whether they only read, or wrote in a transaction that was rolled back. When in doubt, they have committed."""
    is_open = False
    for sql in sent:
        if _BEGINS.fullmatch(sql) or sql == "ROLLBACK":
            is_open = sql != "ROLLBACK"
        elif ";" in sql or not (_READS.match(sql) or (_DML if is_open else _TEMPORARY).match(sql)):
            return False
    return sent[-1:] == ["ROLLBACK"]  # or the statements were not seen


def _values(secrets: list[str]) -> set[str]:
    """Each value as it is, and as an error about a request would spell it."""
    values = {value for name in secrets for value in _parts(name) if value.strip()}
    return {
        spelling
        for value in values
        for spelling in (
            *(value, value.strip(), repr(value)[1:-1], json.dumps(value)[1:-1]),
            *(quote(value), quote(value, ""), quote_plus(value), base64.b64encode(value.encode()).decode()),
        )
    }


def _parts(name: str) -> Iterator[str]:
    """What a secret holds. Each getter fails for the other types of secret."""
    api = importlib.import_module("_snowflake")
    with suppress(Exception):
        yield api.get_generic_secret_string(name)
    with suppress(Exception):
        login = api.get_username_password(name)
        yield from (login.password, f"{login.username}:{login.password}")
    with suppress(Exception):
        yield api.get_oauth_access_token(name)
    with suppress(Exception):
        cloud = api.get_cloud_provider_token(name)
        yield from (cloud.secret_access_key, cloud.token)


def _masked(value: Any, secrets: list[str]) -> Any:
    if isinstance(value, dict):
        return {
            key if key in (ERROR_KEY, KIND_KEY) else _masked(key, secrets): _masked(value[key], secrets)
            for key in value
        }
    if isinstance(value, list | tuple):
        return [_masked(item, secrets) for item in value]
    text = str(value)
    for secret in secrets:
        text = text.replace(secret, MASK)
    return value if text == str(value) else text
