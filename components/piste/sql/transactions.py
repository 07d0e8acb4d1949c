"""Which of users' statements can share a transaction."""

from collections.abc import Sequence
from itertools import pairwise

from .scanning import is_block, tokens
from .table_access import access_of

_QUERIES = ("SELECT", "WITH")
_DML = ("INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE")
_MAY_COMMIT = frozenset(
    ("ALTER", "CALL", "COMMENT", "COMMIT", "CREATE", "DROP", "EXECUTE", "GRANT", "REVOKE", "ROLLBACK", "UNDROP", "USE")
)
_STARTS_A_STATEMENT = (";", "BEGIN", "THEN", "ELSE", "DO", "LOOP", "REPEAT", "(")


def joins_transaction(statement: str) -> bool:
    """Whether it surely commits nothing. A procedure may hold DDL, which fails inside its caller's transaction."""
    if is_block(statement):
        return not _verbs(statement) & _MAY_COMMIT
    words = [word for word in _words(statement) if word != "("]
    return is_query(statement) or words[0] in _DML or words[:2] == ["COPY", "INTO"]


def is_query(statement: str) -> bool:
    words = [word for word in _words(statement) if word != "("]
    if words[0] == "CALL":
        return "".join(words[1:2]).startswith("SYSTEM$")
    return words[0] in _QUERIES and words[2:4] != ["AS", "PROCEDURE"]


def runs_code(statement: str) -> bool:
    """Whether it may run DML that its first word does not show."""
    return is_block(statement) or _words(statement)[0] in ("CALL", "EXECUTE", "WITH")


def may_return_data(statement: str) -> bool:
    """Whether its result may hold values of a table's rows.

    >>> [may_return_data(sql) for sql in ("-- why\\ndelete from t", "commit", "delete from t ->> select v from u")]
    [False, False, True]
    """
    return is_query(statement) or runs_code(statement) or "->>" in "".join(_words(statement))


def may_commit_a_part(statements: Sequence[str]) -> bool:
    """Whether a failure may leave some rows written. They are one statement, or a transaction of the user's own."""
    if begins_transaction(statements[0]):
        return not all(joins_transaction(sql) or ending(sql) for sql in statements[1:])
    if joins_transaction(first := statements[0]) or not runs_code(first):
        return False
    return not is_block(first) or bool(_verbs(first) & {*_DML, "COPY", "CALL", "EXECUTE"})


def begins_transaction(statement: str) -> bool:
    return _words(statement)[0] in ("BEGIN", "START") and not is_block(statement)


def ending(statement: str) -> str:
    """COMMIT or ROLLBACK, if it is one."""
    return word if (word := _words(statement)[0]) in ("COMMIT", "ROLLBACK") else ""


def session_setup(statements: Sequence[str]) -> set[int]:
    """The places of the statements whose effect ends with the session: settings, and temporary tables."""
    temporary, places = access_of(*statements).temporary, set()
    for place, statement in enumerate(statements):
        words, writes = _words(statement), access_of(statement).writes
        is_setting = words[0] in ("USE", "SET", "UNSET") or words[:2] == ["ALTER", "SESSION"]
        is_temporary = words[0] == "CREATE" and bool({"TEMP", "TEMPORARY"} & set(words[1:4]))
        if is_setting or is_temporary or (writes and writes <= temporary):
            places.add(place)
    return places


def _verbs(block: str) -> set[str]:
    """The words with which its statements begin, apart from calls of Snowflake's own functions."""
    words = _words(block)
    return {
        word
        for (before, word), then in zip(pairwise(words), words[2:], strict=False)
        if before in _STARTS_A_STATEMENT and not then.startswith("SYSTEM$")
    }


def _words(statement: str) -> list[str]:
    return [*(token[0].upper() for token in tokens(statement)), ""]
