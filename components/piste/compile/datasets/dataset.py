"""A dataset's views, functions and procedures, with their names completed, each after what its SQL needs."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter

from sqlglot import exp

from piste.compile.datasets import name_references
from piste.compile.lineage import prefixed
from piste.contract.datasets.layout import HISTORY_COLUMNS, HISTORY_SUFFIX, EntityLayout
from piste.contract.hashing import short_hash
from piste.declare.datasets.dataset import Dataset, Place
from piste.declare.datasets.derived import Derived, Function, MaterializedView, StoredProcedure, TableFunction, View
from piste.declare.datasets.entities import Entity
from piste.declare.errors import DeclarationError
from piste.declare.outputs import with_stand_ins
from piste.declare.parsing import first_word
from piste.graphs import find_cycle
from piste.sql.policies import kinds_of
from piste.sql.quoting import identifier, parse_name, qualified
from piste.wording import nearest

Columns = Mapping[str, str]
_AGGREGATES = (
    exp.ApproxDistinct, exp.Hll, exp.Avg, exp.Count, exp.CountIf, exp.Max, exp.Min, exp.Sum,
    exp.BitwiseAndAgg, exp.BitwiseOrAgg, exp.BitwiseXorAgg,
    exp.Stddev, exp.StddevPop, exp.StddevSamp, exp.Variance, exp.VariancePop,
)  # fmt: skip
_REFUSED: dict[str, tuple[type[exp.Expr], ...]] = {
    "a join": (exp.Join,),
    "a set operator": (exp.SetOperation,),
    "a window function": (exp.Window, exp.Qualify),
    "HAVING": (exp.Having,),
    "ORDER BY": (exp.Order,),
    "LIMIT": (exp.Limit, exp.Fetch),
    "ROLLUP, CUBE or GROUPING SETS": (exp.Rollup, exp.Cube, exp.GroupingSets),
    "PIVOT, SAMPLE or time travel": (exp.Pivot, exp.TableSample, exp.HistoricalData),
    "a function whose result varies": (
        exp.CurrentDate, exp.CurrentTime, exp.CurrentTimestamp, exp.Localtime, exp.Localtimestamp,
        exp.CurrentUser, exp.CurrentRole, exp.Rand, exp.Uuid,
    ),
}  # fmt: skip


@dataclass(frozen=True)
class Compiled:
    """A view, function or procedure that is ready to deploy. `sort` and `reads` are a view's: see ViewSpec."""

    declared: Derived
    sql: str | None
    needs: tuple[Place, ...]
    after: tuple[Place, ...]
    sort: str = ""
    reads: dict[str, str] = field(default_factory=dict)


def tables_of(dataset: Dataset) -> dict[Place, Columns]:
    """The entities' tables and their history, with the type of each stored column."""
    tables: dict[Place, Columns] = {}
    for place, entity in dataset.entities.items():
        tables[place] = columns = {column.name: column.type for column in entity.columns}
        if entity.history:
            tables[entity.history_schema, entity.table] = columns | HISTORY_COLUMNS
    return tables


def compile_dataset(dataset: Dataset, database: str | None = None, subject: str = "") -> dict[Place, Compiled]:
    """The members in the order of creation. `database` is the stored name, if known. Raises DeclarationError."""
    tables = tables_of(dataset)
    found: dict[Place, Compiled] = {}
    for place, member in dataset.members.items():
        if isinstance(member, Derived):
            try:
                found[place] = _Reader(dataset, tables, place, database).compile(member)
            except ValueError as error:
                raise _refusal(dataset, place, str(error)) from None
    parents = {place: [other for other in each.needs + each.after if other in found] for place, each in found.items()}
    if cycle := find_cycle({qualified(*place): [qualified(*p) for p in needs] for place, needs in parents.items()}):
        subject = subject or f"Dataset {dataset.name!r}"
        raise DeclarationError(
            f"{subject}: these need each other in a circle, so none can be created first: "
            f"{' needs '.join(reversed(cycle))}"
        )
    ordered: dict[Place, Compiled] = {}
    for place in TopologicalSorter(parents).static_order():
        each = found[place]
        if isinstance(each.declared, View):
            sort = _sort(dataset, place, each, ordered)
            each = replace(each, sort=sort, reads=dict(_reads(each, each.declared, sort, tables, ordered)))
        ordered[place] = each
    return ordered


def refreshed_tables(compiled: Mapping[Place, Compiled]) -> list[EntityLayout]:
    return [EntityLayout(*place, query=each.sql) for place, each in compiled.items() if each.sort == "table"]


@dataclass
class _Reader:
    dataset: Dataset
    tables: Mapping[Place, Columns]
    place: Place
    database: str | None

    def compile(self, member: Derived) -> Compiled:
        after = tuple(self.dataset.find(name, self.place[0]) for name in member.after)
        if isinstance(member, StoredProcedure):
            return Compiled(member, None, self._named_in(*member.bodies.values()), after)
        if isinstance(member, View | TableFunction) and member.sql is not None:
            sql = member.select.text
        elif isinstance(member, Function) and member.sql is not None:
            sql = str(member.sql)
        else:
            return Compiled(member, None, (), after)
        # sqlglot does not read Snowflake Scripting, in which a function cannot query anyway.
        read = [] if first_word(sql) in ("BEGIN", "DECLARE") else name_references.tables(sql)
        called = [call for call in name_references.calls(sql) if self._is_function(self._locate(call.parts))]
        exempt = {self._locate(parse_name(name)) for name in member.undeclared}
        needs = {place for each in (*read, *called) if (place := self._needed(each.parts, exempt))}
        sql = prefixed(sql, [*read, *called], lambda parts: identifier(self.place[0]) if len(parts) == 1 else None)
        return Compiled(member, sql, tuple(sorted(needs)), after)

    def _locate(self, parts: tuple[str, ...]) -> Place | None:
        """A name's place in the dataset, or None for something in another database."""
        schema, name = (self.place[0], *parts)[-2:]
        if len(parts) > 2 and (parts[0] != self.database if self.database else (schema, name) == self.place):
            return None
        return schema, name

    def _is_function(self, place: Place | None) -> bool:
        return place is not None and isinstance(self.dataset.members.get(place), Function | TableFunction)

    def _needed(self, parts: tuple[str, ...], exempt: set[Place | None]) -> Place | None:
        place = self._locate(parts)
        if place is None or place in self.tables or place in self.dataset.members:
            return place
        known = [*self.tables, *self.dataset.members]
        if len(parts) > 2 or place in exempt or all(schema != place[0] for schema, _ in known):
            return None
        name = qualified(*place).lower()
        hint = nearest(name, (qualified(*other).lower() for other in known if other != self.place))
        raise ValueError(
            f"its SQL reads {qualified(*place)}, which the dataset does not declare{hint or '.'} "
            f"If something else makes it, pass undeclared=[{name!r}]"
        )

    def _named_in(self, body: str) -> tuple[Place, ...]:
        """A procedure finds its names when it is called, so procedures may call each other in any order."""
        words = set(re.findall(r"[\w$]+", body.upper()))
        members = self.dataset.members
        named = (place for place in {*self.tables, *members} if place[1].upper() in words)
        return tuple(sorted(place for place in named if not isinstance(members.get(place), StoredProcedure)))


def _sort(dataset: Dataset, place: Place, compiled: Compiled, earlier: Mapping[Place, Compiled]) -> str:
    view = compiled.declared
    if not isinstance(view, MaterializedView):
        return "view"
    if view.lag:
        return "dynamic table"
    if view.native is False:
        return "table"
    derived = [need for need in compiled.needs if need in earlier and earlier[need].sort != "table"]
    reason = obstacle(view.select.tree)
    entities = (dataset.members.get((schema.removesuffix(HISTORY_SUFFIX), name)) for schema, name in compiled.needs)
    if not reason and any(isinstance(it, Entity) and kinds_of(with_stand_ins(it).properties) for it in entities):
        reason = "a table with a mask or a row access policy"
    if not reason and derived:
        reason = f"{qualified(*derived[0])}, which is not a table"
    if not reason and not name_references.tables(view.select.text):
        reason = "no table"
    if reason and view.native:
        raise _refusal(dataset, place, f"Snowflake's materialized views cannot have {reason}; take out native=True")
    return "table" if reason else "materialized view"


def _reads(
    compiled: Compiled, view: View, sort: str, tables: Mapping[Place, Columns], earlier: Mapping[Place, Compiled]
) -> Iterator[tuple[str, str]]:
    """What shapes a view. Its columns are fixed at creation, and any change invalidates a materialized one."""
    tree = view.select.tree
    star = any(not isinstance(node.parent, exp.Count) for node in tree.find_all(exp.Star))
    used = {name.name.upper() for name in tree.find_all(exp.Identifier)}
    for need in compiled.needs:
        if need in earlier:
            source = earlier[need]
            bodies = [
                getattr(source.declared, name, None) for name in ("arguments", "returns", "columns", "javascript")
            ]
            bodies += filter(None, [getattr(source.declared, "python", None)])
            shape = repr((source.sql, source.sort, sorted(source.reads.items()), bodies))
            yield qualified(*need), short_hash(shape, 12)
            continue
        columns = tables[need]
        if star:
            yield qualified(*need), ", ".join(sorted(map(identifier, columns)))
        for name, kind in columns.items():
            if star or sort == "materialized view" or name.upper() in used:
                yield qualified(*need, name), kind


def _refusal(dataset: Dataset, place: Place, problem: str) -> DeclarationError:
    return DeclarationError(f"{type(dataset.members[place]).__name__} {qualified(*place)}: {problem}")


def obstacle(query: exp.Query) -> str | None:
    """What the query has that Snowflake's own materialized view cannot, going by its text alone."""
    for name, nodes in _REFUSED.items():
        if query.find(*nodes):
            return name
    if any(select is not query for select in query.find_all(exp.Select)):
        return "a subquery"
    aggregates = list(query.find_all(exp.AggFunc))
    for aggregate in aggregates:
        if not isinstance(aggregate, _AGGREGATES):
            return f"the aggregate {aggregate.sql('snowflake').partition('(')[0]}"
        if not isinstance(aggregate.parent, exp.Alias | exp.Select):
            return "an aggregate inside an expression"
    if aggregates and query.find(exp.Distinct):
        return "DISTINCT with an aggregate"
    selected = {
        _text(form) for select in query.selects for form in (select.unalias(), exp.column(select.alias_or_name))
    }
    keys = [key for group in query.find_all(exp.Group) for key in group.expressions]
    if any(not key.is_int and _text(key) not in selected for key in keys):
        return "a GROUP BY key that it does not select"
    return None


def _text(expression: exp.Expr) -> str:
    return (expression.name if isinstance(expression, exp.Column) else expression.sql()).upper()
