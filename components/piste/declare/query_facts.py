"""What compiling needs to know of a query, found by parsing it."""

import json
from typing import Any

from sqlglot import exp

from piste.declare.determinism import is_deterministic
from piste.declare.parsing import parse, split
from piste.declare.query_outline import outline_of
from piste.declare.references import references
from piste.sql.quoting import BARE_NAME


def facts_of(source: str) -> list[Any]:
    """A query as the cache keeps it."""
    statements = split(source)
    if len(statements) != 1:
        raise ValueError(f"sql= has {len(statements)} statements; pass one SELECT")
    (text,) = statements
    start = source.index(text)
    first_line = source.count("\n", 0, start) + 1
    (tree,) = parse(text, first_line=first_line)
    if not isinstance(tree, exp.Query):
        raise ValueError(f"sql= is not a SELECT: {text[:60]!r}; use a Sql step for other statements")
    tables, nodes = [(each.parts, each.start) for each in references(tree)], list(tree.walk())
    has_star = any(isinstance(node, exp.Star) for node in nodes)
    outline = json.dumps(outline_of(tree, first_line), separators=(",", ":"))
    return [start, start + len(text), tables, _column_names(tree), is_deterministic(nodes), has_star, outline]


def _column_names(tree: exp.Query) -> list[str] | None:
    names = [select.args.get("alias") or select.this for select in tree.selects]
    if not (names and all(isinstance(name, exp.Identifier) for name in names)):
        return None
    return [name.name if not name.quoted and BARE_NAME.fullmatch(name.name) else name.sql() for name in names]
