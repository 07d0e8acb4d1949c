"""The one place where names and values become SQL text.

A *stored* name is what Snowflake keeps and SHOW returns: `ORDERS` for `orders`, `Mixed` for `"Mixed"`.
"""

import functools
import math
import re
from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal

MAX_NAME_LENGTH = 255

BARE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")
UPPER_NAME = re.compile(r"[A-Z_][A-Z0-9_$]*")  # a bare name, as Snowflake stores it
QUOTED_NAME = re.compile(r'"(?:[^"]|"")+"')

_PART = re.compile(rf"\s*(?:({QUOTED_NAME.pattern})|({BARE_NAME.pattern}))\s*")
_RESERVED_WORDS = """
    ACCOUNT ALL ALTER AND ANY AS ASOF BETWEEN BY CASE CAST CHECK COLUMN CONNECT CONNECTION CONSTRAINT CREATE CROSS
    CURRENT CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER DATABASE DEFAULT DELETE DISTINCT DROP ELSE END
    EXCEPT EXISTS FALSE FOLLOWING FOR FROM FULL GRANT GROUP GSCLUSTER HAVING ILIKE IN INCREMENT INNER INSERT INTERSECT
    INTERVAL INTO IS ISSUE JOIN LATERAL LEFT LIKE LIMIT LOCALTIME LOCALTIMESTAMP MATCH_CONDITION MINUS NATURAL NOT NULL
    OF OFFSET ON OR ORDER ORGANIZATION QUALIFY REGEXP REVOKE RIGHT RLIKE ROW ROWS SAMPLE SCHEMA SELECT SET SOME START
    TABLE TABLESAMPLE THEN TO TRIGGER TRUE TRY_CAST UNION UNIQUE UPDATE USING VALUES VIEW WHEN WHENEVER WHERE WINDOW
    WITH
"""
_RESERVED = frozenset(_RESERVED_WORDS.split())

Value = str | int | float | bool | Decimal | date | datetime | None


@functools.lru_cache(maxsize=4096)  # a pipeline names each table and task many times
def parse_name(text: str) -> tuple[str, ...]:
    """The stored parts of a dotted name as a user writes it.

    >>> parse_name('raw."Mixed"')
    ('RAW', 'Mixed')
    """
    parts: list[str] = []
    position = 0
    while match := _PART.match(text, position):
        quoted, bare = match.groups()
        parts.append(bare.upper() if bare else quoted[1:-1].replace('""', '"'))
        if len(parts[-1]) > MAX_NAME_LENGTH:
            raise ValueError(f"{text[:40]!r}... is longer than the {MAX_NAME_LENGTH} characters that a name may have")
        if match.end() == len(text):
            return tuple(parts)
        if text[match.end()] != ".":
            break
        position = match.end() + 1
    raise ValueError(
        f"{text!r} is not a Snowflake name; use letters, digits and _, or put the odd part in double quotes"
    )


def in_full(name: str | tuple[str, ...], *place: str) -> tuple[str, ...]:
    """The stored parts of a name, with those that it lacks taken from `place`: a database, and perhaps a schema.

    >>> in_full("raw.orders", "SHOP"), in_full("orders", "SHOP", "MART"), in_full("hr.raw.staff", "SHOP")
    (('SHOP', 'RAW', 'ORDERS'), ('SHOP', 'MART', 'ORDERS'), ('HR', 'RAW', 'STAFF'))
    """
    parts = parse_name(name) if isinstance(name, str) else name
    return (*place[: max(3 - len(parts), 0)], *parts)


def single_name(text: str) -> str:
    """The stored form of a name that must have one part."""
    parts = parse_name(text)
    if len(parts) > 1:
        raise ValueError(f"{text!r} has a dot; give the last part alone, or put the name in double quotes")
    return parts[0]


@functools.lru_cache(maxsize=4096)
def identifier(stored: str) -> str:
    """One stored name as SQL, in quotes only where it needs them."""
    if UPPER_NAME.fullmatch(stored) and stored not in _RESERVED:
        return stored
    return '"' + stored.replace('"', '""') + '"'


def qualified(*stored: str) -> str:
    """A dotted name as SQL."""
    return ".".join(map(identifier, stored))


def identifiers(stored: Iterable[str]) -> str:
    """A column list as SQL."""
    return ", ".join(map(identifier, stored))


def verbatim(sql: str) -> str:
    """SQL for a template, in which its braces are no placeholders."""
    return sql.replace("{", "{{").replace("}", "}}")


def literal(value: Value) -> str:
    """A value as a SQL constant."""
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float) and not math.isfinite(value):
        return f"'{value}'::FLOAT"
    if isinstance(value, int | float | Decimal):
        return str(value)
    if isinstance(value, datetime):
        return timestamp_from(f"'{timestamp_text(value)}'", like=value)
    if isinstance(value, date):
        return f"TO_DATE('{value.isoformat()}', 'YYYY-MM-DD')"
    return "'" + value.replace("\\", "\\\\").replace("'", "''").replace("\0", "\\x00") + "'"


def timestamp_text(moment: datetime) -> str:
    return moment.isoformat(" ", "microseconds")


def timestamp_from(text: str, like: datetime) -> str:
    """SQL that reads what `timestamp_text` wrote. A cast would go by the session's input format."""
    kind, offset = ("TZ", "TZH:TZM") if like.tzinfo else ("NTZ", "")
    return f"TO_TIMESTAMP_{kind}({text}, 'YYYY-MM-DD HH24:MI:SS.FF{offset}')"


def literals(values: Iterable[Value]) -> str:
    """A list of constants as SQL."""
    return ", ".join(map(literal, values))


def block_literal(text: str) -> str:
    """Long text as a SQL constant that stays readable: between `$$` unless it holds them."""
    return literal(text) if "$$" in text + "$" or "\0" in text else f"$${text}$$"


def read_literal(sql: str) -> str:
    """The text of the constant, made by `literal` or `block_literal`, that the SQL begins with."""
    if sql.startswith("$$"):
        return sql[2:].partition("$$")[0]
    quoted = re.match(r"'((?:[^'\\]|''|\\.)*+)'", sql, re.DOTALL)
    escapes = {"''": "'", "\\\\": "\\", "\\x00": "\0"}
    return re.sub(r"''|\\\\|\\x00", lambda escape: escapes[escape[0]], quoted[1]) if quoted else ""


def stage_path(stage: str, path: str = "") -> str:
    """A place in a stage, whose name is already SQL, for LIST, PUT, COPY and REMOVE."""
    return literal(f"@{stage}/{path}")
