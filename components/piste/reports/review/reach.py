"""Which columns of a pipeline a change reaches. When in doubt, all of a step is reached."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest

from sqlglot import exp

from piste.client.lineage import facts_of, queries_of, streams_of
from piste.client.model import HANDOVER, Step
from piste.client.stack.previews import HIDDEN
from piste.compile.columns.lineage import StepLineage
from piste.compile.columns.relations import ANY, SAME, Sources
from piste.compile.columns.steps import StepFacts, follow_columns
from piste.contract.descriptions import Description, Load, Readiness, Statements, Transform
from piste.declare.parsing import parse
from piste.declare.query_outline import outline_of
from piste.reports.review.changes import StepChange
from piste.reports.review.versions import Version
from piste.sql.quoting import single_name

Columns = frozenset[str] | None  # None for all of them, and the rows too

# An edited item is made to read a table of this name, so that lineage tells where the edit goes.
_EDIT = "an edit"


def reach_in(
    versions: tuple[Version, Version], changes: Sequence[StepChange], below: Collection[str], whole: Collection[str]
) -> dict[str, Columns]:
    """The steps that are changed or reached, with their columns that are.

    `below` has the steps that wait for the changes, and `whole` those that something else reaches.
    """
    edits = {change.step.name: _edit(change, versions) for change in changes}
    if not any(edits.values()):
        return dict.fromkeys([*edits, *below])
    sides = []
    for side, version in enumerate(versions):
        steps = [step for name, step in version.steps.items() if name in edits or name in below]
        edited = {name: edit[side] for name, edit in edits.items() if edit}
        facts = (edited.get(step.name) or facts_of(step, _database(version)) for step in steps if step.kind != HANDOVER)
        sides.append(follow_columns(facts, streams_of(steps)).steps)
    made = {table for step in versions[1].steps.values() for table in step.tables}
    reached: dict[str, Columns] = {name: None for name, edit in edits.items() if not edit}
    tables: dict[str, frozenset[str]] = {_EDIT: frozenset([ANY])}
    for name, step in versions[1].steps.items():
        if name in reached or not (name in below or name in edits):
            continue
        lineages = [side[name] for side in sides if name in side]
        if name in whole or any(reached.get(parent, ()) is None for parent in step.parents):
            reached[name] = None
        elif step.kind == HANDOVER:
            continue
        elif _is_beyond_lineage(step, lineages, made) and name in below:
            reached[name] = None
        else:
            _follow(name, _redeclared(versions, name) if name in edits else frozenset(), lineages, tables, reached)
    return reached


def _database(version: Version) -> str:
    return "" if version.database in HIDDEN else single_name(version.database)


def _follow(
    name: str,
    columns: frozenset[str],
    lineages: list[StepLineage],
    tables: dict[str, frozenset[str]],
    reached: dict[str, Columns],
) -> None:
    def is_reached(sources: Sources) -> bool:
        # What is no known table, such as a table function, may read any.
        for table, column, _, _ in sources:
            changed = tables.get(table, frozenset())
            if not table or column in changed or (changed and column == ANY):
                return True
        return False

    table, before = lineages[0].table, None
    while columns != before:  # a column may come from another of its own table
        tables[table] = before = columns
        for each in lineages:
            columns |= {column for column, sources in each.columns.items() if is_reached(sources)}
            columns = columns.union(*(tables.get(source.table, ()) for source in each.rest if source.column == SAME))
    if any(is_reached(each.rows) or is_reached(each.rest) for each in lineages):
        reached[name] = None
    elif columns or any(is_reached(each.checked) for each in lineages):
        reached[name] = columns


def _is_beyond_lineage(step: Step, lineages: list[StepLineage], made: set[str]) -> bool:
    """A change of any column is a row of a stream, and a view that the pipeline does not make may show any table."""
    if step.kind == "sql" or step.condition or not step.declared:
        return True
    has_code = any(each.is_opaque or each.code_reads or each.code_writes for each in lineages)
    return has_code or not made.issuperset(step.declared.reads)


def _redeclared(versions: tuple[Version, Version], name: str) -> frozenset[str]:
    old, new = (_declared(version.steps[name].description) for version in versions)
    return frozenset(column for column in {*old, *new} if old.get(column) != new.get(column))


def _declared(description: Description | None) -> Mapping[str, object]:
    if isinstance(description, Load):
        read = {field.column: (field, description.rewrite.get(field.column)) for field in description.fields}
        return {**read, **description.computed}
    return description.columns if isinstance(description, Transform) else {}


def _edit(change: StepChange, versions: tuple[Version, Version]) -> list[StepFacts] | None:
    """The step before and after, with its edited items marked. None if more than its columns has changed."""
    old, new = change.old, change.new
    if not (old and new and change.verb == "changed") or (rest := _apart_from_columns(old)) is None:
        return None
    before, after = queries_of(old), queries_of(new)
    if rest != _apart_from_columns(new) or len(before) != len(after) or old.description == new.description:
        return None
    try:
        trees = [[parse(sql)[0] for sql in queries] for queries in (before, after)]
        if not all(map(_mark_edits, *trees)):
            return None
    except (ValueError, RecursionError):
        return None
    sides = [facts_of(step, _database(version)) for step, version in zip((old, new), versions, strict=True)]
    for facts, marked in zip(sides, trees, strict=True):
        facts.queries = [
            query._replace(outline=json.dumps(outline_of(tree)), tables={**query.tables, (_EDIT,): _EDIT})
            for query, tree in zip(facts.queries, marked, strict=True)
        ]
    # Its hooks may copy what has changed to any table.
    return None if any(facts.is_opaque or facts.code_writes for facts in sides) else sides


def _apart_from_columns(step: Step) -> object:
    """None for a step whose columns may decide its rows in ways that lineage does not show."""
    description, declared = step.description, step.declared
    if not (description and declared):
        return None
    rest = replace(description, readiness=Readiness(), declared=replace(declared, sql=[], logic=[]))
    if isinstance(rest, Transform):
        return replace(rest, sql="", first_sql="", columns={})
    if isinstance(rest, Load) and rest.file_format.header and not (rest.file_format.positions or rest.tolerates):
        return replace(rest, fields=[], computed={})
    if isinstance(rest, Statements) and step.kind == "view" and declared.sql == queries_of(step):
        return replace(rest, sql=[sql.removesuffix(declared.sql[0]) for sql in rest.sql], followed=None)
    return None


def _mark_edits(old: exp.Expr, new: exp.Expr) -> bool:
    """Marks the items that differ. False if the queries differ in anything else."""
    lists = [list(_selects(tree)) for tree in (old, new)]
    items = [[select.expressions for select in selects] for selects in lists]
    by_place = any(_counts_places(node) for tree in (old, new) for node in tree.walk())
    for select in (*lists[0], *lists[1]):
        select.set("expressions", [])
    if _text(old) != _text(new):
        return False
    for pair, (before, after) in zip(zip(*lists, strict=True), zip(*items, strict=True), strict=True):
        texts = [[*map(_text, each)] for each in (before, after)]
        if by_place:
            edited = {text for both in zip_longest(*texts) if both[0] != both[1] for text in both}
        else:
            edited = set(texts[0]) ^ set(texts[1])
        for select, own, own_texts in zip(pair, (before, after), texts, strict=True):
            # Without a plain column, an edit may turn all rows into one.
            keeps_rows = select.args.get("group") or any(_is_plain(item.unalias()) for item in own)
            changed = [item for item, text in zip(own, own_texts, strict=True) if text in edited]
            if (edited and not keeps_rows) or not all(map(_name, changed)):
                return False
            marked = [_marked(item) if text in edited else item for item, text in zip(own, own_texts, strict=True)]
            select.set("expressions", marked)
    return True


def _selects(tree: exp.Expr) -> Iterator[exp.Select]:
    """Those inside an item are a part of that item."""

    def is_item(node: exp.Expr) -> bool:
        return isinstance(node.parent, exp.Select) and node.arg_key == "expressions"

    return (node for node in tree.walk(prune=is_item) if isinstance(node, exp.Select) and not is_item(node))


def _counts_places(node: exp.Expr) -> bool:
    if isinstance(node, exp.Literal):
        return isinstance(node.find_ancestor(exp.Group, exp.Order, exp.Query), exp.Group | exp.Order)
    if isinstance(node, exp.TableAlias):
        return bool(node.columns) and isinstance(node.parent, exp.CTE | exp.Subquery | exp.Table | exp.Pivot)
    if isinstance(node, exp.Star):  # as in HASH(*)
        return isinstance(node.find_ancestor(exp.Func, exp.Select), exp.Func) and not isinstance(node.parent, exp.Count)
    return isinstance(node, exp.SetOperation | exp.Parameter | exp.Tuple)


def _is_plain(item: exp.Expr) -> bool:
    return isinstance(item, exp.Column | exp.Star)


def _name(item: exp.Expr) -> exp.Identifier | None:
    name = item.this if isinstance(item, exp.Column) else item.args.get("alias")
    return name.copy() if isinstance(name, exp.Identifier) else None


def _marked(item: exp.Expr) -> exp.Expr:
    mark = exp.select(exp.Star()).from_(exp.Table(this=exp.to_identifier(_EDIT, quoted=True)))
    return exp.Alias(this=exp.Tuple(expressions=[item, mark]), alias=_name(item))


def _text(node: exp.Expr) -> str:
    """The tree without comments and layout. sqlglot's SQL could be the same for trees that differ."""
    return repr([(each.key, each.arg_key, _values(each)) for each in node.walk()])


def _values(node: exp.Expr) -> list[object]:
    def plain(value: object) -> object:
        if isinstance(value, list):
            return [*map(plain, value)]
        return None if isinstance(value, exp.Expr) else value

    return [(key, plain(value)) for key, value in node.args.items() if value is not None]
