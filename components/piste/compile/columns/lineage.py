"""Where each column of a pipeline comes from, and where it goes.

`declared.lineage_of` gives it for a declared pipeline, and `client/lineage.py` for a deployed or previewed one. Tables
are named as in SQL, without the pipeline's database, and columns by their stored names. A stream stands for its table.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from piste.compile.columns.relations import ANY, NOTHING, SAME, Source, Sources, called

Role = Literal["value", "influence", "check"]


class TableColumn(NamedTuple):
    """`column` is `*` for any of the table's columns, and `table` is empty for what Piste cannot name."""

    table: str
    column: str


class Link(NamedTuple):
    """One step's use of a column.

    Under the role `value` the source's value flows into the target. Under `influence` it only decides: the target's
    value, as PARTITION BY does, or else the rows of its table, and then the target's column is `*`. Under `check` an
    expectation reads it. A link that is not `sure` may exist, but the SQL leaves that open.
    """

    source: TableColumn
    target: TableColumn
    step: str
    role: Role
    sure: bool = True


@dataclass(frozen=True)
class StepLineage:
    """One step's table, by the columns that the step reads."""

    step: str
    table: str = ""
    columns: Mapping[str, Sources] = field(default_factory=dict)
    is_complete: bool = True  # whether the table has no other columns
    rest: Sources = NOTHING  # the sources of those others
    rows: Sources = NOTHING  # what decides its rows: WHERE, JOIN, GROUP BY, QUALIFY, the write's key
    checked: Sources = NOTHING
    code_reads: frozenset[str] = frozenset()  # by hooks or statements, whose columns are not followed
    code_writes: frozenset[str] = frozenset()
    is_opaque: bool = False  # it has code that may read and write any table

    def sources_of(self, column: str) -> Sources:
        return self.columns[column] if column in self.columns else called(self.rest, column)

    def links(self) -> Iterator[Link]:
        """A link between two columns called `SAME` stands for one link for each column that is not known."""
        for column, sources in (*self.columns.items(), (ANY, self.rest), (ANY, self.rows)):
            for source in sorted(sources):
                yield self._link(source, SAME if source.column == SAME else column)
        for source in sorted(self.checked):
            yield self._link(source, ANY)._replace(role="check")
        for written in sorted(self.code_writes) or [""]:
            for read in sorted(self.code_reads or ([""] if written else [])):
                yield Link(TableColumn(read, ANY), TableColumn(written, ANY), self.step, "value", sure=False)

    def _link(self, source: Source, column: str) -> Link:
        role: Role = "value" if source.direct else "influence"
        return Link(TableColumn(*source[:2]), TableColumn(self.table, column), self.step, role, source.sure)


class Problem(NamedTuple):
    step: str
    text: str


@dataclass(frozen=True)
class Lineage:
    steps: Mapping[str, StepLineage]  # by name, parents first
    problems: list[Problem]  # with columns that a fresh deploy would not have

    @cached_property
    def tables(self) -> dict[str, StepLineage]:
        return {step.table: step for step in self.steps.values() if step.table}

    @property
    def opaque_steps(self) -> list[str]:
        """Those that may read or write any column, which no link shows."""
        return [name for name, step in self.steps.items() if step.is_opaque]

    @cached_property
    def links(self) -> list[Link]:
        return [link for step in self.steps.values() for link in step.links()]

    def upstream(self, start: TableColumn) -> list[Link]:
        """The links by which values reach the column, nearest first, and what influences each column on the way."""
        into = self._index(lambda link: link.target)

        def links_of(at: TableColumn) -> Iterator[Link]:
            is_known = at.table in self.tables and at.column in self.tables[at.table].columns
            for link in _matching(into, at):
                if link.target.column == SAME:
                    yield from () if is_known else [_named(link, at.column)]
                elif not (is_known and link.role == "value" and self.is_of_rest(link)):
                    yield link

        return _walk(start, links_of, lambda link: link.source)

    def downstream(self, start: TableColumn) -> list[Link]:
        """The links along which the column's value flows, nearest first, and what each column on the way influences."""
        out_of = self._index(lambda link: link.source)

        def links_of(at: TableColumn) -> Iterator[Link]:
            return (_named(link, at.column) if link.source.column == SAME else link for link in _matching(out_of, at))

        return _walk(start, links_of, lambda link: link.target)

    def is_of_rest(self, link: Link) -> bool:
        """Whether a value flows only into the columns of its target that are not known."""
        return link.target.column == ANY and link.target.table not in self.steps[link.step].code_writes

    def _index(self, end: Callable[[Link], TableColumn]) -> dict[str, dict[str, list[Link]]]:
        index: dict[str, dict[str, list[Link]]] = defaultdict(lambda: defaultdict(list))
        for link in self.links:
            index[end(link).table][end(link).column].append(link)
        return index


def _matching(index: Mapping[str, Mapping[str, list[Link]]], at: TableColumn) -> Iterator[Link]:
    by_column = index.get(at.table, {})
    for column in by_column if at.column == ANY else (at.column, ANY, SAME):
        yield from by_column.get(column, ())


def _named(link: Link, column: str) -> Link:
    return link._replace(source=link.source._replace(column=column), target=link.target._replace(column=column))


def _walk(
    start: TableColumn, links_of: Callable[[TableColumn], Iterable[Link]], far_end: Callable[[Link], TableColumn]
) -> list[Link]:
    found: dict[Link, None] = {}
    seen, waiting = {start}, deque([start])
    while waiting:
        for link in links_of(waiting.popleft()):
            found[link] = None
            if link.role == "value" and (end := far_end(link)).table and end not in seen:
                seen.add(end)
                waiting.append(end)
    return list(found)
