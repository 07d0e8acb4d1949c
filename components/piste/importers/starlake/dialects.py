"""Another engine's SQL as Snowflake's."""

import re
from collections.abc import Callable
from typing import NamedTuple

import sqlglot
from sqlglot import ErrorLevel, exp
from sqlglot.errors import ParseError, SqlglotError, UnsupportedError

from piste.declare.parsing import MAX_SQL_BYTES
from piste.importers.names import stored
from piste.importers.starlake.settings import Settings
from piste.sql.scanning import scan

DIALECTS = ("snowflake", "bigquery", "databricks", "duckdb", "postgres", "redshift", "spark")
_ENGINES = {"bq": "bigquery", "fs": "spark", "postgresql": "postgres"}


class Connection(NamedTuple):
    """What the connection on which the tasks run says of their SQL."""

    engine: str
    ignores_case: bool  # of names in quotes


def connection_of(application: Settings, fill: Callable[[str], str]) -> Connection:
    """A variable in it that has no value is no fault."""

    def text(settings: Settings, key: str) -> str:
        return fill(value).lower() if isinstance(value := settings.entry(key).value, str) else ""

    name = text(application, "transformConnectionRef") or text(application, "connectionRef")
    connection = application.child("connections").child(name)
    options = connection.child("options")
    engine = url[1] if (url := re.match(r"jdbc:(\w+)", text(options, "url"))) else text(connection, "type")
    engine = _ENGINES.get(engine, engine)
    ignores_case = re.search(r"quoted_identifiers_ignore_case\s*=\s*true", text(options, "preActions"))
    return Connection(engine if engine in DIALECTS else "snowflake", bool(ignores_case))


def with_stored_names(sql: str) -> str:
    """Names in quotes as the tables and columns are named. A key of JSON, after a colon, keeps its case."""
    pieces, position, is_key, before = [], 0, False, ""
    for token in scan(sql):
        is_key = token[0] == ":" or (is_key and (token[0] in ".[]" or before in ":.["))
        if token[0].startswith('"') and not is_key:
            pieces += [sql[position : token.start()], f'"{stored(token[0][1:-1])}"']
            position = token.end()
        before = token[0]
    return "".join(pieces) + sql[position:]


def translated(sql: str, dialect: str) -> str:
    """Raises ValueError for SQL that is known to have no equal in Snowflake."""
    if dialect == "snowflake" or len(sql) > MAX_SQL_BYTES:  # the step refuses what is too long
        return sql
    try:
        statements = (each for each in sqlglot.parse(sql, dialect) if each and not isinstance(each, exp.Semicolon))
        return ";\n".join(map(_for_snowflake, statements))
    except ParseError as error:
        found = error.errors[0] if error.errors else {}
        reason = f"it does not parse at line {found.get('line') or 1}, near {found.get('highlight') or ''!r}"
    except (SqlglotError, RecursionError) as error:
        reason = str(error).partition("\n")[0][:200]
    raise ValueError(f"cannot be translated from {dialect}: {reason}; rewrite that part, or pass another dialect=")


def _for_snowflake(statement: exp.Expr) -> str:
    """Also refuses what sqlglot would change, or pass on unread, without a word."""
    for node in statement.walk():
        if isinstance(node, exp.Anonymous | exp.AnonymousAggFunc | exp.Command):
            raise UnsupportedError(f"{node.name} is not known")
        if isinstance(node, exp.Div) and node.args.get("typed") and not any(map(_is_fraction, node.iter_expressions())):
            raise UnsupportedError(f"{node.sql()} drops the remainder of whole numbers, and Snowflake keeps it")
        if isinstance(node, exp.TryCast) and not node.sql("snowflake").startswith("TRY_"):
            raise UnsupportedError(
                f"a cast of {node.this.sql()} that gives NULL for a bad value needs text in Snowflake"
            )
        if isinstance(node, exp.Identifier) and node.quoted:
            node.set("this", stored(node.name))  # as the tables and columns are named
    return statement.sql("snowflake", pretty=True, unsupported_level=ErrorLevel.RAISE)


def _is_fraction(node: exp.Expr) -> bool:
    if isinstance(node, exp.Cast):
        return node.to.is_type(*exp.DataType.REAL_TYPES)
    return node.is_number and not node.is_int
