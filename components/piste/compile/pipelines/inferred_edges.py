"""Edges from what `Sql` steps, hooks and computed columns read and write. They give way to every other edge."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter

from piste.compile.pipelines.uses import statements_of
from piste.declare.names import ObjectName
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.query_steps import SqlView
from piste.declare.pipelines.steps import Step
from piste.declare.pipelines.table_steps import Load, TableStep
from piste.graphs import reached
from piste.sql.quoting import qualified
from piste.sql.table_access import Name, access_of


@dataclass(frozen=True)
class Touched:
    """The tables in a step's SQL apart from its queries, as SQL."""

    reads: frozenset[str]
    fills: frozenset[str]
    clears: frozenset[str]


def touched_by(step: Step, pipeline: Pipeline) -> Touched:
    statements = statements_of(step)
    if isinstance(step, Load):
        statements += [f"SELECT {expression}" for expression in step.expressions]
    access = access_of(*statements)

    def located(names: set[Name]) -> frozenset[str]:
        # These statements run as they are written, in the pipeline's own schema.
        full = (name if len(name) > 1 else (pipeline.layout.schema, *name) for name in names - access.temporary)
        return frozenset(pipeline.locate(qualified(*name)).sql for name in full if len(name) <= 3)

    return Touched(located(access.reads), located(access.fills), located(access.clears))


def infer(
    pipeline: Pipeline,
    parents: Mapping[str, frozenset[str]],
    queried: Mapping[str, frozenset[str]],
    touched: Mapping[str, Touched],
) -> dict[str, set[str]]:
    """The further parents of each step. `parents` has no cycle, and `queried` holds what its queries read."""
    inferred: dict[str, set[str]] = defaultdict(set)
    if not any(each.reads or each.fills or each.clears for each in touched.values()):
        return inferred
    place = {step.name: number for number, step in enumerate(pipeline.steps)}
    order = _Order(parents, place)
    # Of two edges that contradict each other, the one that follows the order of steps= stays.
    for parent, child in sorted(
        set(_candidates(pipeline, queried, touched, place)),
        key=lambda edge: (place[edge[0]] > place[edge[1]], place[edge[1]], -place[edge[0]]),
    ):
        if order.add(parent, child):
            inferred[child].add(parent)
    return inferred


def _candidates(
    pipeline: Pipeline, queried: Mapping[str, frozenset[str]], touched: Mapping[str, Touched], place: Mapping[str, int]
) -> Iterator[tuple[str, str]]:
    def located(names: Iterable[str]) -> set[ObjectName]:
        # While the pipeline's database is not known, any database may be it.
        found = map(pipeline.locate, names)
        return {name if pipeline.database else name._replace(database=None) for name in found}

    makers: dict[ObjectName, str] = {}
    sources = {name: located([stream.of]) for stream in pipeline.all_streams for name in located([stream.name])}
    writers: dict[ObjectName, list[tuple[str, bool]]] = defaultdict(list)
    for step in pipeline.steps:
        for table in located([step.name]) if isinstance(step, TableStep | SqlView) else ():
            makers[table] = step.name
            if isinstance(step, SqlView):
                sources[table] = located(queried[step.name])
        fills = located(touched[step.name].fills)
        for table in fills | located(touched[step.name].clears):
            writers[table].append((step.name, table in fills))
    for name, own in touched.items():
        reads = reached(located(queried[name] | own.reads), sources)  # with what views and streams show
        yield from ((makers[table], name) for table in (reads | located(own.fills)) & makers.keys())
        for table in (table for table in reads if makers.get(table) != name):
            # A step that is listed later and only takes rows away cleans up after the reader.
            yield from ((step, name) for step, fills in writers.get(table, ()) if fills or place[step] < place[name])


class _Order:
    """Which steps come before which. Each step has a bit, so that thousands of steps stay cheap."""

    def __init__(self, parents: Mapping[str, frozenset[str]], place: Mapping[str, int]) -> None:
        self._bit = {name: 1 << number for name, number in place.items()}
        self._above = dict(self._bit)  # with the step itself
        self._children: dict[str, list[str]] = defaultdict(list)
        for name in TopologicalSorter(parents).static_order():
            for parent in parents[name]:
                self._above[name] |= self._above[parent]
                self._children[parent].append(name)

    def add(self, parent: str, child: str) -> bool:
        """Adds the edge, unless the two steps already have an order."""
        above = self._above[parent]
        if above & self._bit[child] or self._above[child] & self._bit[parent]:
            return False
        self._children[parent].append(child)
        waiting = [child]
        while waiting:
            if above & ~self._above[name := waiting.pop()]:
                self._above[name] |= above
                waiting += self._children[name]
        return True
