"""Queries: set operations, VALUES, WITH, and the parts that they share with SELECT."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce, singledispatch

from sqlglot import exp

from piste.local.core.objects import like
from piste.local.core.results import Relation
from piste.local.core.session import Session
from piste.local.errors import compilation, invalid_identifier, unsupported
from piste.local.sql import expressions, layers
from piste.local.sql.scopes import Context, Named, Scope
from piste.local.sql.values import NULL_VALUE, Value, common_type, require_comparable, unify
from piste.local.syntax.dialect import identifier, parse, snippet, understood
from piste.local.syntax.parsing import display
from piste.local.syntax.types import NULL, TEXT, Column, SqlType, number

ENDING = ("with_", "order", "limit", "offset")


def compile_query(session: Session, query: str | exp.Expr, stage: Relation | None = None) -> Relation:
    return compile_relation(Scope(Context(session, stage=stage)), parse(query) if isinstance(query, str) else query)


def compile_relation(outer: Scope, node: exp.Expr) -> Relation:
    scope = outer.inner()
    prefix = compile_with(scope, node.args.get("with_"))
    relation = compile_body(node, scope)
    return replace(relation, sql=f"{prefix} SELECT * FROM ({relation.sql})") if prefix else relation


@singledispatch
def compile_body(node: exp.Expr, scope: Scope) -> Relation:
    """A query without its WITH. `selects` adds SELECT, whose sources may themselves be queries."""
    if isinstance(node, exp.Values):
        return _values(scope, node)
    if isinstance(node, exp.SetOperation):
        return _finish(scope, node, _set_operation(scope, node))
    if isinstance(node, exp.Subquery | exp.Paren):
        understood(node, "this", "alias", *ENDING)
        return _finish(scope, node, compile_relation(scope, node.this))
    raise unsupported(f"the query '{snippet(node)}'")


def project(outputs: Sequence[Named], tail: str, hidden: int = 0, distinct: bool = False) -> Relation:
    columns = [Column(name, value.type, value.nullable) for name, value in outputs]
    return Relation(f"SELECT {select_list(outputs, distinct)} {tail}", columns, hidden)


def select_list(outputs: Sequence[Named], distinct: bool) -> str:
    items = ", ".join(f"{v.to(TEXT) if v.type == NULL else v.sql} AS o{n}" for n, (_, v) in enumerate(outputs))
    if not distinct:
        return items
    keys = [equality_key(value) for _, value in outputs]
    if keys == [value.sql for _, value in outputs]:
        return f"DISTINCT {items}"
    ons = [
        str(n) if key == value.sql else key for n, (key, (_, value)) in enumerate(zip(keys, outputs, strict=True), 1)
    ]
    return f"DISTINCT ON ({', '.join(ons)}) {items}"


def equality_key(value: Value) -> str:
    """SQL that is the same for values that are equal."""
    require_comparable(value.type)
    return value.sortable if _has_spellings(value.type) else value.sql


def _has_spellings(type_: SqlType) -> bool:
    """Whether equal values can differ, as one instant in two offsets does, or a DOUBLE and a NUMBER in a VARIANT."""
    return type_.kind == "TIMESTAMP_TZ" or type_.is_json


def renamed(relation: Relation, names: Sequence[str]) -> Relation:
    visible = len(relation.columns) - relation.hidden
    if names and len(names) != visible:
        raise compilation(f"Invalid column definition list: {len(names)} names for {visible} columns.", 2026, "42601")
    columns = [replace(column, name=name) for column, name in zip(relation.columns, names, strict=False)]
    return replace(relation, columns=[*columns, *relation.columns[len(names) :]])


def converted(scope: Scope, relation: Relation, types: Sequence[SqlType]) -> str:
    if [column.type for column in relation.columns] == list(types):
        return relation.sql
    if len(relation.columns) != len(types):
        raise compilation("invalid number of result columns for set operator input branches", 1789, "42601")
    inner = scope.inner()
    source = inner.add(relation, ())
    values = [value.to(type_) for (_, value), type_ in zip(inner.sources[0].columns, types, strict=True)]
    return f"SELECT {', '.join(values)} FROM {source}"


def compile_with(scope: Scope, clause: exp.Expr | None) -> str:
    if not clause:
        return ""
    understood(clause, "expressions", "recursive")
    definitions = []
    for cte in clause.expressions:
        understood(cte, "this", "alias")
        name, names = identifier(cte.args["alias"].this), list(map(identifier, cte.args["alias"].columns))
        label, body = f"w{next(scope.context.numbers)}", cte.this
        branches = _branches(body)
        if len(branches) > 1 and (steps := [branch for branch in branches[1:] if _reads(branch, name)]):
            anchors = [branch for branch in branches if not any(branch is step for step in steps)]
            understood(body, "this", "expression", "distinct")
            anchor = renamed(compile_relation(scope, _union_all(anchors)), names)
            types = [_widest(column.type) for column in anchor.columns]
            columns = [Column(column.name, type_) for column, type_ in zip(anchor.columns, types, strict=True)]
            scope.ctes[name] = Relation(f"SELECT * FROM {label}", columns)
            recursive = compile_relation(scope, _union_all(steps))
            step = converted(scope, recursive, types)
            for first, later in zip(columns, recursive.columns, strict=True):
                if first.type.kind == "NUMBER" and not first.type.scale and _has_fraction(later.type):
                    problem = f"a recursive CTE whose column {first.name} is {later.type} after a whole-number anchor"
                    raise unsupported(f"{problem} (cast the anchor)")
            if body.args.get("distinct"):
                raise compilation("A recursive CTE needs UNION ALL.")
            definitions.append(f"{label} AS (({converted(scope, anchor, types)}) UNION ALL ({step}))")
        else:
            relation = renamed(compile_relation(scope, body), names)
            scope.ctes[name] = replace(relation, sql=f"SELECT * FROM {label}")
            definitions.append(f"{label} AS ({relation.sql})")
        scope.context.definitions.append(definitions[-1])
    return f"WITH RECURSIVE {', '.join(definitions)}"


def _branches(node: exp.Expr) -> list[exp.Expr]:
    """The queries that a UNION joins, and those of the UNION ALL before it."""
    if not isinstance(node, exp.Union) or node.args.get("by_name"):
        return [node]
    earlier = [node.this] if node.this.args.get("distinct") else _branches(node.this)
    return [*earlier, node.expression]


def _reads(node: exp.Expr, name: str) -> bool:
    tables = (table.this for table in node.find_all(exp.Table) if not table.db)
    return any(isinstance(table, exp.Identifier) and identifier(table) == name for table in tables)


def _union_all(branches: Sequence[exp.Expr]) -> exp.Expr:
    return reduce(lambda a, b: exp.Union(this=a.copy(), expression=b.copy(), distinct=False), branches)


def _has_fraction(type_: SqlType) -> bool:
    return type_.kind == "FLOAT" or (type_.kind == "NUMBER" and type_.scale > 0)


def _widest(type_: SqlType) -> SqlType:
    return number(38, type_.scale) if type_.kind == "NUMBER" else TEXT if type_.kind in ("VARCHAR", "NULL") else type_


def _values(scope: Scope, node: exp.Values) -> Relation:
    rows = [[expressions.compile_value(scope, item) for item in row.expressions] for row in node.expressions]
    if len({len(row) for row in rows}) > 1:
        raise compilation("Invalid VALUES clause: its rows differ in length.", 2014, "22000")
    columns = [unify(column) for column in zip(*rows, strict=True)]
    text = ", ".join(f"({', '.join(row)})" for row in zip(*(values for values, _ in columns), strict=True))
    nullable = [
        not all(map(is_never_null, nodes)) for nodes in zip(*(r.expressions for r in node.expressions), strict=True)
    ]
    described = [Column(f"COLUMN{n + 1}", type_, nullable[n]) for n, (_, type_) in enumerate(columns)]
    return Relation(f"VALUES {text}", described)


def is_never_null(node: exp.Expr) -> bool:
    """Whether it is a constant, or a cast of one."""
    while type(node) in (exp.Cast, exp.Paren, exp.Neg, exp.Alias):
        node = node.this
    return isinstance(node, exp.Literal | exp.Boolean)


def refuse_for_streams(scope: Scope, node: exp.Expr, found: object) -> None:
    if found and scope.context.as_of:
        raise compilation(f"Change tracking is not supported on the query '{snippet(node)}'.", 91912, "42601")


def _set_operation(scope: Scope, node: exp.SetOperation) -> Relation:
    understood(node, "this", "expression", "distinct", "by_name", *ENDING)
    distinct = node.args.get("distinct")
    refuse_for_streams(scope, node, distinct)
    if not distinct and not isinstance(node, exp.Union):
        raise unsupported(f"{node.key.upper()} ALL")
    branches, first = [node.expression], node.this
    while type(first) is type(node) and all(first.args.get(k) == node.args.get(k) for k in ("distinct", "by_name")):
        branches, first = [first.expression, *branches], first.this
    if isinstance(node, exp.Intersect) and isinstance(first, exp.Union | exp.Except):
        return _set_operation(scope, _intersect_first(first, branches))
    relations = [compile_relation(scope, branch) for branch in (first, *branches)]
    if node.args.get("by_name"):
        relations = _aligned_by_name(scope, relations)
    types = [common_type([c.type for c in group]) for group in zip(*(r.columns for r in relations), strict=False)]
    texts = [f"({converted(scope, relation, types)})" for relation in relations]
    columns = [Column(column.name, type_) for column, type_ in zip(relations[0].columns, types, strict=True)]
    if distinct and any(map(_has_spellings, types)):
        return _by_equality(scope, node.key, [Relation(text, columns) for text in texts])
    return Relation(f" {node.key} {'' if distinct else 'ALL'} ".join(texts), columns, relations[0].hidden)


def _intersect_first(earlier: exp.SetOperation, branches: Sequence[exp.Expr]) -> exp.SetOperation:
    """INTERSECT binds tighter than UNION and EXCEPT, which sqlglot does not know."""
    regrouped = earlier.copy()
    for branch in branches:
        regrouped.set("expression", exp.Intersect(this=regrouped.expression, expression=branch.copy(), distinct=True))
    return regrouped


def _by_equality(scope: Scope, operator: str, relations: Sequence[Relation]) -> Relation:
    """A set operation on values that can be equal without being the same."""
    first, *others = relations
    if operator == "union":
        first, others = replace(first, sql=" UNION ALL ".join(relation.sql for relation in relations)), []
    inner = scope.inner()
    text, outputs = inner.add(first, ()), list(inner.star)
    for other in others:
        text += f" {'SEMI' if operator == 'intersect' else 'ANTI'} JOIN {inner.add(other, ())} ON "
        pairs = zip(outputs, inner.sources[-1].columns, strict=True)
        text += " AND ".join(f"{equality_key(a)} IS NOT DISTINCT FROM {equality_key(b)}" for (_, a), (_, b) in pairs)
    return project(outputs, f"FROM {text}", distinct=True)


def _aligned_by_name(scope: Scope, relations: Sequence[Relation]) -> list[Relation]:
    if any(relation.hidden for relation in relations):
        raise unsupported("UNION BY NAME under a stream")
    names = dict.fromkeys(column.name for relation in relations for column in relation.columns)
    aligned = []
    for relation in relations:
        inner = scope.inner()
        source, present = inner.add(relation, ()), {column.name for column in relation.columns}
        outputs = [(name, inner.column((name,)) if name in present else NULL_VALUE) for name in names]
        columns = [Column(name, value.type) for name, value in outputs]
        aligned.append(Relation(f"SELECT {', '.join(value.sql for _, value in outputs)} FROM {source}", columns))
    return aligned


def _finish(scope: Scope, node: exp.Expr, relation: Relation) -> Relation:
    if not any(node.args.get(key) for key in ("order", "limit", "offset")):
        return relation
    source = scope.add(relation, ())
    return project(scope.star, f"FROM {source} {order_and_limit(scope, node, scope.star)}")


def expand_star(scope: Scope, node: exp.Expr) -> list[Named]:
    star, columns = node, scope.star
    if isinstance(node, exp.Column):
        star, qualifier = node.this, tuple(map(identifier, node.parts[:-1]))
        found = scope.sources_named(qualifier)
        if not found:
            raise compilation(f"Object '{display(qualifier)}' does not exist or not authorized.", 2003, "42S02")
        columns = found[0].columns[: found[0].visible]
    understood(star, "except_", "replace", "rename", "ilike")
    for key, kind in (("except_", exp.Column), ("replace", exp.Alias), ("rename", exp.Alias)):
        for item in star.args.get(key) or ():
            if not isinstance(item, kind) or (key == "rename" and not isinstance(item.this, exp.Column)):
                raise compilation(f"syntax error: unexpected '{snippet(item)}' after *.")
    excluded = {identifier(column.this) for column in star.args.get("except_") or ()}
    replaced = {identifier(item.args["alias"]): item.this for item in star.args.get("replace") or ()}
    names = {identifier(item.this.this): identifier(item.args["alias"]) for item in star.args.get("rename") or ()}
    if excluded and star.args.get("ilike"):
        raise compilation("SELECT * takes ILIKE or EXCLUDE, not both.")
    if len(replaced) < len(star.args.get("replace") or ()) or len(names) < len(star.args.get("rename") or ()):
        raise compilation(f"A column is named twice in '{snippet(star)}'.")
    pattern = like(star.text("ilike") or "%")
    kept = [(name, value) for name, value in columns if name not in excluded and pattern.fullmatch(name)]
    for name in excluded - dict(columns).keys() | {*replaced, *names} - dict(kept).keys():
        raise invalid_identifier(name)
    for name in (*replaced, *names):
        if sum(name == other for other, _ in kept) > 1:
            raise compilation(f"ambiguous column name '{name}'", 2028, "42601")
    return [
        (names.get(name, name), expressions.compile_value(scope, replaced[name]) if name in replaced else value)
        for name, value in kept
    ]


def is_star(node: exp.Expr) -> bool:
    return isinstance(node, exp.Star) or (isinstance(node, exp.Column) and isinstance(node.this, exp.Star))


def output_at(node: exp.Expr, outputs: Sequence[Named]) -> Value:
    if not 1 <= int(node.name) <= len(outputs):
        raise compilation(f"[{node.name}] is not a valid position in the select list", 2024, "42601")
    return outputs[int(node.name) - 1][1]


def order_by(scope: Scope, order: exp.Expr | None, outputs: Sequence[Named] = (), in_window: bool = False) -> str:
    items = []
    selected = [output.sql for _, output in outputs]
    for item in order.expressions if order else ():
        direction = "DESC" if item.args.get("desc") else "ASC"
        direction += " NULLS FIRST" if item.args.get("nulls_first") else " NULLS LAST"
        for value in _order_keys(scope, item.this, outputs):
            if value.type == NULL or value.constant is not None:
                key = f"({value.to(TEXT)} || '')"  # DuckDB refuses to order by a literal
            elif value.sortable in selected:
                key = str(selected.index(value.sortable) + 1)  # so that RANDOM() is not drawn again
            else:
                key = layers.ahead(scope, value.sortable) if in_window else value.sortable
            items.append(f"{key} {direction}")
    return f"ORDER BY {', '.join(items)}" if items else ""


def _order_keys(scope: Scope, node: exp.Expr, outputs: Sequence[Named]) -> list[Value]:
    if isinstance(node, exp.Tuple):  # as dbt writes it for a clustered table
        return [value for each in node.expressions for value in _order_keys(scope, each, outputs)]
    if outputs and node.is_int:
        return [output_at(node, outputs)]
    name = expressions.name_of(scope, node) if isinstance(node, exp.Column) else ()
    if outputs and name == ("ALL",) and not node.this.args.get("quoted"):
        if any(call in value.sql for _, value in outputs for call in scope.aggregated):
            raise compilation("ORDER BY ALL cannot be used when the select list has an aggregate function.")
        return [value for _, value in outputs]
    return [value for output, value in outputs if (output,) == name][:1] or [expressions.compile_value(scope, node)]


def order_and_limit(scope: Scope, node: exp.Expr, outputs: Sequence[Named]) -> str:
    is_one_row = isinstance(node, exp.Select) and bool(scope.aggregated) and not node.args.get("group")
    text = order_by(scope, node.args.get("order"), outputs)
    if is_one_row:  # which Snowflake lets any column order, and DuckDB does not
        text = ""
    for key in ("limit", "offset"):
        if clause := node.args.get(key):
            if options := clause.args.get("limit_options"):
                understood(options, "rows")
            understood(clause, "expression", "count", "direction", "limit_options")
            count = expressions.constant(scope, clause.expression or clause.args["count"], key.upper())
            if count in (None, ""):
                continue
            if not str(count).isdecimal():
                raise compilation(f"Invalid row count '{count}' in {key.upper()} clause", 2010, "2201W")
            text += f" {key} {count}"
    return text
