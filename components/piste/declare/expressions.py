"""Checks an argument that is one SQL expression over a table's columns."""

from collections.abc import Iterable

from piste.declare.names import require_columns


def check_expression(subject: str, expression: str, columns: Iterable[str] | None, *, queries: bool = True) -> None:
    from sqlglot import exp

    from piste.declare.parsing import parse

    trees = parse(expression)
    if len(trees) != 1 or not isinstance(trees[0], exp.Condition | exp.Subquery) or expression.rstrip().endswith(";"):
        raise ValueError(f"{subject} is not one SQL expression: {expression!r}")
    if not queries and trees[0].find(exp.Select):
        raise ValueError(f"{subject} has a query, and may read only its own row; use a Transform")
    used = (node for node in trees[0].find_all(exp.Column) if not node.find_ancestor(exp.Select, exp.Lambda))
    if columns:
        require_columns((node.this.sql() for node in used), list(columns), subject)
