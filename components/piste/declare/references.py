"""The tables that a query reads."""

from collections.abc import Iterator

from sqlglot import exp

from piste.declare.names import Reference
from piste.sql.quoting import parse_name


def references(query: exp.Expr) -> Iterator[Reference]:
    """Each mention of a table, CTEs excluded."""
    for table in query.find_all(exp.Table, exp.TableFromRows):
        if parts := table_parts(table):
            if not isinstance(table.this, exp.Identifier):
                yield Reference(parts, None)
            elif isinstance(table, exp.Table) and (len(parts) > 1 or not _is_cte(table, parts[0])):
                yield Reference(parts, table.parts[0].meta.get("start"))


def table_parts(table: exp.Expr) -> tuple[str, ...]:
    """The stored name of a table or CTE in FROM. Empty for anything else, such as a stage's path or a variable."""
    if table.this.is_string or isinstance(table.this, exp.DynamicIdentifier):
        try:
            return parse_name(table.this.name)  # TABLE('raw.orders') and IDENTIFIER('raw.orders')
        except ValueError:
            return ()
    if not (isinstance(table, exp.Table) and isinstance(table.this, exp.Identifier)):
        return ()
    parts = tuple(stored_name(part) for part in table.parts)
    # LOCAL..ORDERS leaves out the schema PUBLIC.
    return (parts[0], "PUBLIC", parts[1]) if table.catalog and not table.db else parts


def stored_name(part: exp.Expr) -> str:
    return part.name if part.args.get("quoted") else part.name.upper()


def _is_cte(table: exp.Expr, name: str) -> bool:
    """Whether a WITH around the table defines the name. Inside a WITH, only the CTEs up to this one count."""
    node = table
    while (parent := node.parent) is not None:
        if isinstance(parent, exp.With):
            # Snowflake lets a CTE refer to itself without RECURSIVE, which takes a UNION ALL.
            recursive = isinstance(node.this, exp.Union) and _in_later_branch(table, node.this)
            visible = parent.expressions[: (node.index or 0) + recursive]
        else:
            clause = parent.args.get("with_")
            visible = clause.expressions if clause and clause is not node else []
        if any(stored_name(cte.args["alias"].this) == name for cte in visible):
            return True
        node = parent
    return False


def _in_later_branch(table: exp.Expr, union: exp.Expr) -> bool:
    anchor = union
    while isinstance(anchor, exp.Union):
        anchor = anchor.this
    return not any(node is table for node in anchor.walk())
