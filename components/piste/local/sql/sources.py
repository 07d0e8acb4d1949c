"""What can follow FROM: tables, views, streams, stages, table functions and joins."""

import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from typing import Any

from sqlglot import exp

from piste.local.core import registry, storage
from piste.local.core.catalog import Entry
from piste.local.core.objects import RELATIONS, only
from piste.local.core.results import Relation, Result
from piste.local.errors import SqlError, compilation, invalid_identifier, unsupported
from piste.local.sql import asof, expressions, flatten, information_schema, layers, pivots, queries, time_travel
from piste.local.sql.policies import protect
from piste.local.sql.scopes import (
    GENERATED_ROW,
    Context,
    Named,
    Scope,
    called_name,
    changes_readers,
    readers,
    user_table_functions,
    user_table_joins,
)
from piste.local.sql.values import Value, comparable, unify
from piste.local.syntax.dialect import identifier, parse, snippet, understood
from piste.local.syntax.parsing import Name, Word, display, parse_name
from piste.local.syntax.types import INTEGER, Column, number

REFERENCE = "REFERENCE"  # the kind of what SYSTEM$REFERENCE makes
parse_definition = lru_cache(1000)(parse)


def compile_from(scope: Scope, first: exp.Expr, joins: Sequence[exp.Expr] = ()) -> str:
    start, first_source = (
        len(scope.star),
        len(scope.sources),
    )  # what comes before a join in parentheses is no part of it
    text = add_source(scope, first)
    for join in [*(first.args.get("joins") or ()), *joins]:
        understood(join, "this", "on", "using", "side", "kind", "method", "match_condition", "directed")
        side, kind, method = (join.text(key).upper() for key in ("side", "kind", "method"))
        if kind not in ("", "INNER", "OUTER", "CROSS") or method not in ("", "NATURAL", "ASOF"):
            raise unsupported(f"{method or kind} JOIN")
        has_condition = join.args.get("on") or join.args.get("using")
        if has_condition and (kind == "CROSS" or method == "NATURAL"):
            raise compilation(f"A {method or kind} JOIN takes no ON or USING.")
        if _takes_rows_apart(join):
            text = _with_parts(scope, text, first_source, join.this)
            continue
        if not (side or method or has_condition) and isinstance(join.this, exp.Lateral | exp.TableFromRows):
            joins_of_users = (add(scope, join.this, text, first_source) for add in user_table_joins)
            if with_function := next(filter(None, joins_of_users), None):
                text = with_function
                continue
        if method == "ASOF" or join.args.get("match_condition"):
            asof.check(join)
            side = "ASOF LEFT"
        if side and scope.context.as_of:
            raise compilation("Change tracking is not supported on queries with outer joins.", 91912, "42601")
        width, count = len(scope.star), len(scope.sources)
        source = add_source(scope, join.this)
        left, right = scope.star[start:width], scope.star[width:]
        shared = [identifier(n.this if isinstance(n, exp.Column) else n) for n in join.args.get("using") or ()]
        if method == "NATURAL":
            shared = [name for name, _ in left if name in dict(right)]
        test = _join_using(scope, left, right, shared, side) if shared else "true"
        if on := join.args.get("on"):
            test = expressions.condition(scope, on)
        if match := join.args.get("match_condition"):
            test = asof.condition(scope, match, scope.sources[count:], test)
        text += f" {side} JOIN {source} ON {test}" if side or test != "true" else f" CROSS JOIN {source}"
        if side:
            scope.allow_nulls()
    return text


def _takes_rows_apart(join: exp.Expr) -> bool:
    """Whether it is a plain join to FLATTEN or its like. One that reads the rows before it can be no other kind."""
    node = join.this
    if not isinstance(node, exp.Lateral | exp.TableFromRows) or node.args.get("pivots") or node.args.get("sample"):
        return False
    call = node.this.this if isinstance(node.this, exp.Window) else node.this
    if not flatten.is_call(call):
        return False
    side, on = join.text("side").upper(), join.args.get("on")
    has_condition = join.args.get("method") or join.args.get("using") or (on and on != exp.true())
    if not has_condition and (not side or (side == "LEFT" and flatten.is_outer(call))):
        return True
    if call.find(exp.Column):
        problem = "lateral table function called with OUTER JOIN syntax or a join predicate (ON clause)"
        raise SqlError(2, "0A000", f"Unsupported feature '{problem}'. Use a comma, with WHERE or OUTER => TRUE.")
    return False


def _with_parts(scope: Scope, joined: str, first_source: int, node: exp.Expr) -> str:
    """The rows so far, each repeated for the parts that FLATTEN or its like finds in it."""
    understood(node, "this", "alias")
    call, alias = node.this, node.args.get("alias")
    seq = "row_number() OVER ()" if flatten.may_read_seq(node) else "NULL"
    rows, name = layers.gathered(scope, joined, first_source, f"{seq} AS seq")
    if isinstance(call, exp.Window):
        _check_partitions(scope, call)
        call = call.this
    parts = flatten.parts_of(scope, call)
    path = (identifier(alias.this),) if alias and alias.this else ()
    if path:
        _take_alias(scope, path[0])
    scope.add(Relation("", parts.columns), path, list(map(identifier, alias.columns)) if alias else (), name)
    labels = (value.sql.partition(".")[2] for _, value in scope.sources[-1].columns)
    items = ", ".join(f"{sql} AS {label}" for sql, label in zip(parts.values("seq"), labels, strict=True))
    return f"(SELECT *, {items} FROM {parts.rows(f'{rows} {name}')}) {name}"


def _join_using(scope: Scope, left: list[Named], right: list[Named], names: list[str], side: str) -> str:
    tests, merged = [], []
    for name in names:
        if name not in dict(left) or name not in dict(right):
            raise invalid_identifier(name)
        pair = [dict(left)[name], dict(right)[name]]
        tests.append(" = ".join(comparable(pair)))
        both, type_ = unify(pair)
        merged.append((name, Value(f"coalesce({', '.join(both)})", type_) if side == "FULL" else pair[side == "RIGHT"]))
    scope.star[-len(left + right) :] = merged + [column for column in left + right if column[0] not in names]
    return " AND ".join(tests)


def add_source(scope: Scope, node: exp.Expr) -> str:
    alias, reshapes, sample = (node.args.get(key) for key in ("alias", "pivots", "sample"))
    if reshapes or sample:
        node = node.copy()  # a view's tree is cached
        node.set("pivots", None)
        node.set("sample", None)
    path: Name = ()
    if isinstance(node, exp.Lateral | exp.TableFromRows):
        understood(node, "this", "alias", "joins")
        is_query = isinstance(node.this, exp.Subquery)
        relation = _subquery(scope, node.this) if is_query else _table_function(scope, node.this)
        alias = alias or node.this.args.get("alias")
    elif isinstance(node, exp.Table):
        relation, path = _table(scope, node)
    elif _encloses_source(node) and not (alias or reshapes or sample):
        understood(node, "this", "joins")
        text = compile_from(scope, node.this)
        return f"({text})" if node.this.args.get("joins") else text
    else:
        relation = _subquery(Scope(scope.context, scope.outer, scope.ctes), node)
    if reshapes and alias:
        relation = queries.renamed(relation, list(map(identifier, alias.columns)))
    for reshape in reshapes or ():
        relation, alias = pivots.reshape(scope, relation, reshape), reshape.args.get("alias")
    if sample and sample.args.get("seed") and not isinstance(node, exp.Table):
        raise compilation("Sampling with a seed is not supported on subqueries.")
    if sample:
        relation = _sample(scope, relation, sample)
    if alias and alias.this:
        path = (identifier(alias.this),)
        _take_alias(scope, path[0])
    elif isinstance(node, exp.Subquery) and not reshapes:
        _take_alias(scope, "values")  # what Snowflake calls a subquery that has no alias
    return scope.add(relation, path, [identifier(column) for column in alias.columns] if alias else ())


def _encloses_source(node: exp.Expr) -> bool:
    """Whether these are parentheses around a table, a table function or a join, rather than around a query."""
    if not isinstance(node, exp.Subquery):
        return False
    inner = node.this
    if isinstance(inner, exp.Subquery | exp.Values):
        return any(inner.args.get(key) for key in ("joins", "alias", "pivots", "sample")) or _encloses_source(inner)
    return isinstance(inner, exp.Table | exp.TableFromRows | exp.Lateral)


def _subquery(scope: Scope, node: exp.Expr) -> Relation:
    if _encloses_source(node):
        understood(node, "this", "alias", "joins")
        return queries.compile_relation(
            scope, exp.Select(expressions=[exp.Star()], from_=exp.From(this=node.this.copy()))
        )
    if isinstance(node, exp.Subquery) and node.args.get("joins"):
        understood(node, "this", "alias", "joins")
        node = node.this
    return queries.compile_relation(scope, node)


def _take_alias(scope: Scope, alias: str) -> None:
    if alias in scope.source_aliases:
        raise compilation(f"duplicate alias '{alias}'", 2027, "42601")
    scope.source_aliases.add(alias)


def _sample_number(scope: Scope, node: exp.Expr | None) -> float:
    found = expressions.constant(scope, node, "SAMPLE") if node else None
    if not isinstance(found, int | float | Decimal):
        raise compilation("SAMPLE and its SEED each take a number.")
    return float(found)


def _sample(scope: Scope, relation: Relation, node: exp.Expr) -> Relation:
    understood(node, "method", "size", "percent", "seed")
    if scope.context.as_of:
        raise unsupported("SAMPLE under a stream")
    size, seed = node.args.get("size"), node.args.get("seed")
    amount = _sample_number(scope, size or node.args.get("percent"))
    if not 0 <= amount <= (most := 1_000_000 if size else 100):
        raise compilation(f"SAMPLE takes a {'size' if size else 'probability'} from 0 to {most}, not {amount:g}.")
    if size and (seed or node.text("method").upper() in ("SYSTEM", "BLOCK")):
        raise compilation("A SAMPLE of a fixed size takes no SEED, SYSTEM or BLOCK.")
    if size:
        kept = f"ORDER BY random() LIMIT {int(amount)}"
    elif seed:
        draw = f"hash(hash(row_number() OVER (), {int(_sample_number(scope, seed))}))"
        kept = f"QUALIFY {draw} % 100000000 < {amount} * 1000000"
    else:
        kept = f"WHERE random() * 100 < {amount}"
    return replace(relation, sql=f"SELECT * FROM ({relation.sql}) {kept}")


def _table(scope: Scope, node: exp.Table) -> tuple[Relation, Name]:
    if isinstance(node.this, exp.Var | exp.Literal) and node.name.startswith("@"):
        return _stage(scope, node), ()
    understood(node, "this", "db", "catalog", "alias", "joins", "when", "changes")
    if isinstance(node.this, exp.Anonymous):
        understood(node, "this", "db", "catalog", "alias", "joins")
        if node.this.name.upper() != "DIRECTORY":
            raise unsupported(f"the table function '{snippet(node.this)}' outside TABLE()")
        return _table_function(scope, node.this), ()
    name = expressions.name_of(scope, node)
    if len(name) == 1 and name[0] in scope.ctes:
        if node.args.get("when") or node.args.get("changes"):
            raise compilation(f"Time travel is not supported on the CTE {display(name)}.")
        return scope.ctes[name[0]], name
    if clause := node.args.get("changes"):
        path = scope.context.qualify(name)
        return changes_readers[0](scope, path, clause), path
    return named_relation(time_travel.context_at(scope, node.args.get("when")), name)


def named_relation(context: Context, name: Name) -> tuple[Relation, Name]:
    session = context.session
    if context.base:
        return context.base, context.qualify(name)
    if name == ("DUAL",):
        return Relation("SELECT NULL::DECIMAL(38,0)", [Column("COLUMN1", INTEGER)]), name
    for reference in session.temporary.within(REFERENCE) if name[-1].startswith("ENT_REF_") else ():
        if (reference.name,) == name and context.at is None:
            return view_relation(context, reference), name
    path = context.qualify(name)
    if path[0] == "SNOWFLAKE" and not session.lookup("DATABASE", path[:1]):
        return session.relation(information_schema.shared_view(session, path)), path
    if path[1] == "INFORMATION_SCHEMA":
        if context.at is not None:
            raise compilation("Time travel is not supported on the views of INFORMATION_SCHEMA.")
        return session.relation(information_schema.view(session, path[0], path[2])), path
    catalogs = (session.temporary, session.engine.catalog)
    entry = next(filter(None, (catalog.get(kind, path) for catalog in catalogs for kind in RELATIONS)), None)
    if not (entry and session.rights.sees(entry)):
        session.require_parent(path)
        raise session.rights.missing("TABLE", path, written=name)
    session.require("SELECT", entry)
    return entry_relation(context, entry), path


def entry_relation(context: Context, entry: Entry) -> Relation:
    return protect(context, entry, unprotected_relation(context, entry))


def unprotected_relation(context: Context, entry: Entry) -> Relation:
    """Without the object's own policies, which the caller applies."""
    if context.at is not None:
        time_travel.require_history(context.session, entry, context.at)
    if entry.kind in readers:
        if context.as_of and entry.kind != "STREAM":
            raise unsupported(f"a stream over a {entry.kind.lower()}")
        return readers[entry.kind](context, entry)
    if entry.kind != "VIEW":
        context.tables.append(entry)
        table = storage.Table(entry)
        if context.at is not None:
            return table.at(context.at)
        return table.as_of(context.as_of) if context.as_of else table.read(context.session.transaction)
    return view_relation(context, entry)


def view_relation(context: Context, entry: Entry) -> Relation:
    relation = queries.compile_relation(Scope(context.inside(entry)), parse_definition(entry.properties["query"]))
    declared, produced = entry.properties["columns"], len(relation.columns) - relation.hidden
    if declared and len(declared) != produced:
        problem = f"declared {len(declared)} column(s), but view query produces {produced} column(s)."
        raise compilation(f"View definition for '{entry.full_name}' {problem}", 2057, "42601")
    return queries.renamed(relation, [column["name"] for column in declared])


def _stage(scope: Scope, node: exp.Table) -> Relation:
    if scope.context.stage:
        return scope.context.stage
    understood(node, "this", "alias", "format", "pattern")
    options: dict[str, Any] = {}
    for key, option in (("format", "FILE_FORMAT"), ("pattern", "PATTERN")):
        if given := node.args.get(key):
            options[option] = given.name if given.is_string else _word(expressions.name_of(scope, given))
    positions = [int(p.name) for p in node.root().find_all(exp.Parameter) if p.name.isdigit()]
    return registry.stage_sources[0](scope.session, node.name, options, max(positions, default=0))


def _word(name: Name) -> Word:
    word = Word(display(name))
    word.parts = name
    return word


def _table_function(scope: Scope, node: exp.Expr) -> Relation:
    if node.is_string:
        return named_relation(scope.context, parse_name(node.name))[0]
    if isinstance(node, exp.Window):
        _check_partitions(scope, node)
        node = node.this
    if flatten.is_call(node):
        return flatten.alone(scope, node)
    call = node.expression if isinstance(node, exp.Dot) else node
    if not isinstance(call, exp.Anonymous):
        raise unsupported(f"the table function '{snippet(node)}'")
    name, qualifier = call.name.upper(), called_name(node)[:-1]
    if qualifier and qualifier[-1] != "INFORMATION_SCHEMA":
        return _user_table_function(scope, called_name(node), call.expressions)
    nodes = {
        item.this.name.upper() if isinstance(item, exp.Kwarg) else str(position): item.expression
        if isinstance(item, exp.Kwarg)
        else item
        for position, item in enumerate(call.expressions, 1)
    }
    if name != "GENERATOR" and name not in registry.table_functions:
        return _user_table_function(scope, called_name(node), call.expressions)
    arguments = {key: _argument(scope, item, name) for key, item in nodes.items()}
    if name == "GENERATOR":
        only(arguments, ["ROWCOUNT"], name)
        count = arguments.get("ROWCOUNT", 0)
        if not re.fullmatch(r"\d{1,18}(\.\d*)?", str(count)):
            raise compilation(f"ROWCOUNT must be a constant number that is not negative, got {count}.", 1008, "22023")
        numbered = f"SELECT range::DECIMAL(18,0) FROM range({int(Decimal(count))})"
        return Relation(numbered, [Column(GENERATED_ROW, number(18))], hidden=1)
    produced = registry.table_functions[name](scope.session, arguments)
    return scope.session.relation(produced) if isinstance(produced, Result) else produced


def _check_partitions(scope: Scope, node: exp.Window) -> None:
    """They change nothing for a function that takes each row alone."""
    understood(node, "this", "partition_by", "order", "over")
    for key in node.args.get("partition_by") or ():
        expressions.compile_value(scope, key)
    queries.order_by(scope, node.args.get("order"))


def _user_table_function(scope: Scope, name: Name, arguments: list[exp.Expr]) -> Relation:
    for compile_call in user_table_functions:
        if relation := compile_call(scope, name, arguments):
            return relation
    if name[-2:-1] == ("INFORMATION_SCHEMA",):
        raise unsupported(f"the table function {name[-1]}")
    problem = f"Unknown table function {display(name)}: there is none, or the local account does not implement it."
    raise compilation(problem, 2143, "42601")


def _argument(scope: Scope, node: exp.Expr, function: str) -> Any:
    if isinstance(node, exp.Column):
        return _word(expressions.name_of(scope, node))
    if isinstance(node, exp.Tuple):
        return [_argument(scope, item, function) for item in node.expressions]
    return expressions.constant(scope, node, function)
