"""Another engine's SQL as Snowflake's."""

import sqlglot
from sqlglot import ErrorLevel, exp
from sqlglot.errors import ParseError, SqlglotError, UnsupportedError

from piste.declare.parsing import MAX_SQL_BYTES
from piste.importers.names import stored

DIALECTS = ("snowflake", "bigquery", "databricks", "duckdb", "postgres", "redshift", "spark")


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
    raise ValueError(f"cannot be translated from {dialect}: {reason}; rewrite that part")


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
