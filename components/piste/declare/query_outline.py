"""What a query says of columns, as plain data that the cache keeps and that `compile/columns/` resolves.

It holds stored names and lines, and none of the query's values. A key is left out where it would be empty.

- A query has `with`, a list of [name, column names, query], and `filters` and `order`, which are uses. A set operation
  has `branches`, each [operator, query]. A SELECT has `from` and `items`. `whole_rows` means that all of its columns
  decide which rows it has, and `loose` that it has a clause which brings names of its own.
- An entry of `from` is a `table`, a `query`, a count of `values`, the uses that go into a `flatten`, or those that go
  into something `unknown`. It may have an `alias`, `names` for its columns, `pivots`, and what joins it.
- An item is [name, uses], whose name is None if Snowflake makes one up, or a star.
- A use is [flow, qualifier, name, line] for a column, where line 0 means that the word need not be a column at all,
  or [flow, what], with a `query`, a `star`, a `position` in the items, or `any` column. See `Flow`.
"""

from typing import Any

from sqlglot import exp
from sqlglot.dialects.snowflake import Snowflake

from piste.declare.flows import Flow
from piste.declare.references import stored_name, table_parts

Outline = dict[str, Any]
Uses = list[list[Any]]

_DATE_PARTS = {*Snowflake.DATE_PART_MAPPING, *Snowflake.DATE_PART_MAPPING.values()}
_NO_COLUMNS = ("ALL", "DEFAULT", "NEXTVAL", "SYSDATE", "SYSTIMESTAMP")
_NO_COLUMN_PREFIXES = ("CURRENT_", "LOCALTIME", "METADATA$ROW")
_OWN_NAMES = ("match", "connect", "pivots", "laterals")
_READ_APART = ("with_", "from_", "joins", "expressions", "order", "this", "expression", "alias")
_LEAVES = (exp.Literal, exp.Identifier, exp.DataType, exp.Var, exp.JSONPath, exp.Placeholder)
_PICKING: dict[type[exp.Expr], tuple[str, ...]] = {
    **dict.fromkeys((exp.Lower, exp.Upper, exp.Trim, exp.Nullif, exp.Min, exp.Max, exp.AnyValue), ("this",)),
    **dict.fromkeys((exp.Window, exp.IgnoreNulls, exp.FirstValue, exp.LastValue, exp.Lag, exp.Lead), ("this",)),
    **dict.fromkeys((exp.ArgMax, exp.ArgMin), ("this",)),
    exp.Coalesce: ("this", "expressions"),
    exp.If: ("true", "false"),
    exp.Case: ("ifs", "default"),
}


def outline_of(query: exp.Expr, first_line: int = 1) -> Outline | None:
    """None for a query that is nested too deeply, or whose tree has a form that is not foreseen here."""
    try:
        return _Outliner(first_line - 1).query(query)
    except (RecursionError, AttributeError, LookupError, TypeError):
        return None


class _Outliner:
    def __init__(self, lines_before: int) -> None:
        self.lines_before = lines_before

    def query(self, node: exp.Expr) -> Outline:
        while isinstance(node, exp.Subquery | exp.Paren) and not _has_clauses(node):
            node = node.this
        if isinstance(node, exp.Select):
            found = self._select(node)
        elif isinstance(node, exp.SetOperation):
            found = {"branches": self._branches(node)}
        elif isinstance(node, exp.Subquery):
            found = {"from": [{"query": self.query(node.this)}], "items": [{"star": ""}], "loose": True}
        else:
            return {"from": self._sources(node), "items": [{"star": ""}]}
        clauses = [value for key, value in node.args.items() if value and key not in _READ_APART]
        found["filters"] = self._uses(clauses, Flow.DECIDES)
        found["order"] = self._uses([node.args.get("order")], Flow.DECIDES)
        if clause := node.args.get("with_"):
            found["with"] = [
                [stored_name(cte.args["alias"].this), _column_names(cte), self.query(cte.this)]
                for cte in clause.expressions
            ]
        return _filled(found)

    def _branches(self, node: exp.Expr) -> list[list[Any]]:
        """A chain of operators is a list, since it can be longer than Python's stack is deep."""
        branches: list[list[Any]] = []
        while isinstance(node, exp.SetOperation) and not (branches and _has_clauses(node)):
            operator = node.key + ("" if node.args.get("distinct") else " all")
            branches.append([operator + (" by name" if node.args.get("by_name") else ""), self.query(node.expression)])
            node = node.this
        return [["", self.query(node)], *reversed(branches)]

    def _select(self, node: exp.Select) -> Outline:
        args = node.args
        sources = self._sources(args["from_"].this) if args.get("from_") else []
        sources += self._joined(node)
        joins_pivot = len(sources) > 1 and any("pivots" in source for source in sources)
        has_odd_join = any(join.args.get("pivots") for join in args.get("joins") or ())
        group = args.get("group")
        return {
            "from": sources,
            "items": [self._item(item) for item in node.expressions],
            "whole_rows": bool(args.get("distinct")),
            "group_by_all": bool(group and group.args.get("all")),
            "loose": joins_pivot or has_odd_join or any(args.get(key) for key in _OWN_NAMES),
        }

    def _joined(self, node: exp.Expr) -> list[Outline]:
        sources = []
        for join in node.args.get("joins") or ():
            first, *others = self._sources(join.this)
            on = self._uses([join.args.get("on"), join.args.get("match_condition")], Flow.DECIDES)
            using = [self._named(name) for name in join.args.get("using") or ()]
            how = {"on": on, "using": using, "natural": join.method == "NATURAL"}
            if others:  # a join in brackets
                sources.append({"query": {"from": [first, *others], "items": [{"star": ""}]}, "bracketed": True})
            else:
                sources.append(first)
            sources[-1] |= _filled(how)
        return sources

    def _sources(self, node: exp.Expr) -> list[Outline]:
        inner = node.this
        is_bracket = isinstance(node, exp.Subquery) and isinstance(inner, exp.Table | exp.Subquery)
        if is_bracket and not node.args.get("alias") and not _has_clauses(node):
            return self._sources(inner)
        found: Outline
        if isinstance(node, exp.Table | exp.TableFromRows) and (parts := table_parts(node)):
            is_plain = isinstance(inner, exp.Identifier)
            found = {"table": list(parts)} if is_plain or len(parts) > 1 else {"unknown": []}
            found |= _filled({"changes": bool(node.args.get("changes"))})
        elif isinstance(inner, exp.Explode):
            found = {"flatten": self._uses([inner])}
        elif isinstance(node, exp.Values):
            found = {"values": max(len(row.expressions) or 1 for row in node.expressions)}
            found["uses"] = self._uses(node.expressions)
        elif isinstance(node, exp.Subquery) or (isinstance(node, exp.Lateral) and isinstance(inner, exp.Subquery)):
            found = {"query": self.query(inner)}
        else:
            found = {"unknown": self._uses([inner], sure=False)}
        named = inner if isinstance(node, exp.Lateral) and not node.args.get("alias") else node
        pivots = node.args.get("pivots") or ()
        details = {"alias": _alias(named), "names": _column_names(named), "pivots": [*map(self._pivot, pivots)]}
        return [found | _filled(details), *self._joined(node)]

    def _pivot(self, node: exp.Expr) -> Outline:
        subjects = [field.this for field in node.args.get("fields") or ()]
        listed = [each for field in node.args.get("fields") or () for each in field.expressions]
        found: Outline = {"alias": _alias(node), "names": _column_names(node)}
        if node.args.get("unpivot"):
            made = [
                stored_name(name) for part in (*subjects, *node.expressions) for name in part.find_all(exp.Identifier)
            ]
            return found | {"uses": self._uses(listed, Flow.COMPUTED), "makes": made}
        return found | {"uses": self._uses(node.expressions) + self._uses(subjects, Flow.DECIDES)}

    def _item(self, node: exp.Expr) -> Any:
        if star := self._star(node):
            return star
        named = node
        while isinstance(named, exp.Paren):
            named = named.this
        name = named.args.get("alias") if isinstance(named, exp.Alias | exp.Subquery) else None
        if isinstance(named, exp.Column):
            name = named.this
        return [stored_name(name) if isinstance(name, exp.Identifier) else None, self._uses([node])]

    def _star(self, node: exp.Expr) -> Outline | None:
        star = node.this if isinstance(node, exp.Column | exp.Dot) else node
        if not isinstance(star, exp.Star):
            return None
        args, table = star.args, node.args.get("table")
        changes = {
            "exclude": [self._named(name) for name in args.get("except_") or ()],
            "rename": [[*self._named(each.this), self._named(each)[0]] for each in args.get("rename") or ()],
            "replace": [[*self._named(each), self._uses([each])] for each in args.get("replace") or ()],
            "ilike": args["ilike"].name if args.get("ilike") else "",
        }
        return {"star": stored_name(table) if table else ""} | _filled(changes)

    def _named(self, node: exp.Expr) -> list[Any]:
        """The name and the line of an identifier, a column or an alias."""
        name = node.args["alias"] if isinstance(node, exp.Alias) else node
        name = name.this if isinstance(name, exp.Column) else name
        return [stored_name(name), self._line(name)]

    def _line(self, name: exp.Expr) -> int:
        """0 for a name that sqlglot made up."""
        line = name.meta.get("line")
        return self.lines_before + line if line else 0

    def _uses(self, roots: list[Any], flow: Flow = Flow.COPIED, sure: bool = True) -> Uses:
        uses: Uses = []
        waiting = [(root, flow, sure) for root in reversed(roots)]
        while waiting:
            node, flow, sure = waiting.pop()
            if isinstance(node, list):
                waiting += [(each, flow, sure) for each in reversed(node)]
            elif not isinstance(node, exp.Expr):
                continue
            elif isinstance(node, exp.Column) and isinstance(node.this, exp.Identifier):
                name, table = stored_name(node.this), node.args.get("table")
                line = self._line(node.this) if sure and _must_be_column(node, name) else 0
                uses.append([flow, stored_name(table) if table else "", name, line])
            elif isinstance(node, _LEAVES):
                if node.is_int and _is_position(node):
                    uses.append([flow, {"position": int(node.name)}])
            elif isinstance(node, exp.Query):
                uses.append([flow and max(flow, Flow.PICKED), {"query": self.query(node)}])
            elif star := self._star(node):
                if isinstance(node, exp.Column) or not isinstance(node.parent, exp.Count):
                    uses.append([flow, star])
            elif isinstance(node, exp.DynamicIdentifier) or (isinstance(node, exp.Parameter) and node.name.isdigit()):
                uses.append([flow, {"any": True}])
            else:
                sure = sure and not _takes_other_names(node)
                for key, child in reversed(node.args.items()):
                    if child:
                        own = _flow_through(node, key)
                        waiting.append((child, flow and own and max(flow, own), sure))
        return uses


def _flow_through(node: exp.Expr, argument: str) -> Flow:
    if isinstance(node, exp.Exists) or (isinstance(node, exp.Window) and argument != "this"):
        return Flow.DECIDES
    if isinstance(node, exp.Alias | exp.Paren):
        return Flow.COPIED
    if isinstance(node, exp.Count | exp.CountIf | exp.ApproxDistinct):
        return Flow.COUNTED
    return Flow.PICKED if argument in _PICKING.get(type(node), ()) else Flow.COMPUTED


def _must_be_column(node: exp.Column, name: str) -> bool:
    """sqlglot takes some other words for columns, such as a date part, a lambda's argument or a sequence."""
    if name in _NO_COLUMNS or name.startswith(_NO_COLUMN_PREFIXES) or node.args.get("db"):
        return False
    return not (name in _DATE_PARTS and not node.table and isinstance(node.parent, exp.Func))


def _takes_other_names(node: exp.Expr) -> bool:
    if isinstance(node, exp.Anonymous):
        return node.name.upper().startswith(("SYSTEM$", "TABLE", "IDENTIFIER"))
    return isinstance(node, exp.Lambda | exp.ModelAttribute | exp.Dot | exp.Collate | exp.MatchRecognize)


def _is_position(number: exp.Expr) -> bool:
    """Whether it stands for an item, as in GROUP BY 1."""
    parent = number.parent
    while isinstance(parent, exp.Ordered | exp.Tuple | exp.Paren | exp.Rollup | exp.Cube | exp.GroupingSets):
        parent = parent.parent
    return isinstance(parent, exp.Group | exp.Order) and isinstance(parent.parent, exp.Query)


def _has_clauses(node: exp.Expr) -> bool:
    return any(node.args.get(key) for key in ("with_", "order", "limit", "where", "joins", "pivots"))


def _alias(node: exp.Expr) -> str:
    alias = node.args.get("alias")
    return stored_name(alias.this) if alias and isinstance(alias.this, exp.Identifier) else ""


def _column_names(node: exp.Expr) -> list[str]:
    alias = node.args.get("alias")
    names = alias.args.get("columns") or () if alias else ()
    return [stored_name(name.this if isinstance(name, exp.ColumnDef) else name) for name in names]


def _filled(found: Outline) -> Outline:
    return {key: value for key, value in found.items() if value}
