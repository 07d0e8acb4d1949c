"""Works out the columns of a pipeline's tables, from the loads down."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from piste.compile.columns.lineage import Lineage, Problem, StepLineage
from piste.compile.columns.queries import Resolver, as_stream
from piste.compile.columns.relations import (
    ANY,
    NOTHING,
    STREAM_COLUMNS,
    UNKNOWN,
    Further,
    Relation,
    Source,
    Sources,
    influence,
    merged,
)
from piste.compile.columns.scopes import Entry, Scope, no_column
from piste.sql.quoting import identifier

NO_OUTLINE = "null"  # of SQL that could not be read


class Query(NamedTuple):
    """`label` says where it is declared, and `tables` has the full name of each table that it names."""

    label: str
    outline: str  # as JSON, or NO_OUTLINE
    tables: Mapping[tuple[str, ...], str]


@dataclass
class StepFacts:
    """What decides a step's columns, whether it is declared or deployed. Columns go by their stored names."""

    name: str
    table: str = ""
    declared: Sequence[str] = ()  # with none, the queries decide
    defaulted: Sequence[str] = ()  # those that a query may leave out
    queries: Sequence[Query] = ()  # `first_sql` comes first
    computed: Mapping[str, Query] = field(default_factory=dict)
    unstored: Sequence[str] = ()  # what `computed` may read besides the table's columns
    added: Mapping[str, str] = field(default_factory=dict)  # by the write, each with the column that it copies, if any
    keys: Sequence[str] = ()  # they decide which rows the write keeps
    compares_all: bool = False  # a difference in any column makes a row
    delete_when: Query | None = None
    checked: Sequence[tuple[str, str]] = ()  # the tables and columns in its expectations
    checks: Sequence[Query] = ()
    further: Further = Further.NONE
    code_reads: Sequence[str] = ()  # tables in its hooks or statements, whose columns are not followed
    code_writes: Sequence[str] = ()
    is_opaque: bool = False  # it may read and write any table


def follow_columns(
    steps: Iterable[StepFacts], streams: Mapping[str, str], resolver: type[Resolver] = Resolver
) -> Lineage:
    """`steps` has parents first, and `streams` has the table of each stream."""
    return _Follower(streams, resolver).follow(steps)


class _Follower:
    def __init__(self, streams: Mapping[str, str], resolver: type[Resolver]) -> None:
        self.problems: list[Problem] = []
        self._streams, self._resolver = streams, resolver
        self._tables: dict[str, Relation] = {}

    def follow(self, steps: Iterable[StepFacts]) -> Lineage:
        """Checks come last, since one may read the table of any step."""
        found = [(step, self._written(step)) for step in steps]
        checked = {step.name: self._with_checks(step, written) for step, written in found}
        return Lineage(checked, list(dict.fromkeys(self.problems)))

    def _written(self, step: StepFacts) -> StepLineage:
        if not step.table:
            return StepLineage(step.name)
        if step.declared:
            self._tables[step.table] = Relation.of_table(step.table, [*step.declared, *step.added], step.further)
        results = self._results(step)
        rows = [self._deciding(step, result) for result in results]
        columns = self._columns(step, results)
        further = self._further(step, results)
        self._tables[step.table] = Relation.of_table(step.table, columns, further)
        rest = merged(result.unnamed[1] for result in results) if step.queries and not step.declared else NOTHING
        return StepLineage(step.name, step.table, columns, further is not Further.UNKNOWN, rest, merged(rows))

    def _with_checks(self, step: StepFacts, written: StepLineage) -> StepLineage:
        if not (step.checked or step.checks or step.code_reads or step.code_writes or step.is_opaque):
            return written
        checked = [self._need(step, "expect=", table, self._relation(table), name) for table, name in step.checked]
        for query in step.checks:
            result = self._resolve(step, query)
            checked += [result.everything, result.rows]
        reads, writes = (
            frozenset(self._streams.get(name, name) for name in step.code_reads),
            frozenset(step.code_writes),
        )
        return replace(
            written, checked=influence(merged(checked)), code_reads=reads, code_writes=writes, is_opaque=step.is_opaque
        )

    def _results(self, step: StepFacts) -> list[Relation]:
        if not step.queries:
            return [Relation.of_table(step.table, step.declared, step.further)]
        *first, last = step.queries
        results = [self._resolve(step, query) for query in first]
        if first and not step.declared and step.table in last.tables.values():
            # It reads what the first query has made, and in later runs also what it has added itself.
            count, both = len(self.problems), results
            for _ in range(2):
                del self.problems[count:]
                names, further = self._columns(step, both), self._further(step, both)
                self._tables[step.table] = Relation.of_table(step.table, names, further)
                both = [*results, self._resolve(step, last)]
            return both
        return [*results, self._resolve(step, last)]

    def _further(self, step: StepFacts, results: list[Relation]) -> Further:
        return step.further if step.declared else max(step.further, *(result.unnamed[0] for result in results))

    def _columns(self, step: StepFacts, results: list[Relation]) -> dict[str, Sources]:
        if not step.queries:
            columns = dict.fromkeys(step.declared, NOTHING)
            read = Relation.of_table(step.table, [*step.declared, *step.unstored], step.further)
            for name, query in step.computed.items():
                sources = self._resolve(replace(step, name=""), query, read).everything
                columns[name] = frozenset(
                    each for each in sources if each.table != step.table or each.column in columns
                )
        elif len(results) == 1 and not step.declared:
            columns = dict(results[0].named)
        else:
            names = step.declared or [name for result in results for name in result.named]
            columns = {name: merged(result.sources_of(name) for result in results) for name in names}
        if step.delete_when:
            columns = {name: sources for name, sources in columns.items() if name not in STREAM_COLUMNS}
        for name, copied in step.added.items():
            columns[name] = frozenset([Source(step.table, copied)]) if copied else NOTHING
        return columns

    def _deciding(self, step: StepFacts, result: Relation) -> Sources:
        """What decides the rows that are written. Also checks that the result has what the write needs."""
        deciding = [self._need(step, "write=", "the query's result", result, key) for key in step.keys]
        if step.delete_when:
            deciding.append(self._resolve(step, step.delete_when, result).everything)
            deciding += [result.named[name] for name in STREAM_COLUMNS if name in result.named]
        if step.compares_all:
            deciding.append(result.everything)
        if step.declared and step.queries:
            for name in (name for name in step.declared if name not in step.defaulted):
                self._need(step, "columns=", "the query's result", result, name)
            allowed = {*step.declared, *(STREAM_COLUMNS if step.delete_when else ())}
            for name in result.named if Further.UNKNOWN not in (step.further, result.further) else ():
                if name not in allowed:
                    text = f"columns=: the query also returns {identifier(name)}; declare it or leave it out"
                    self.problems.append(Problem(step.name, text))
        return result.rows | influence(merged(deciding)) if deciding else result.rows

    def _need(self, step: StepFacts, argument: str, holder: str, relation: Relation, name: str) -> Sources:
        is_missing = name not in relation.named and relation.unnamed[0] is not Further.UNKNOWN
        if is_missing and (text := no_column(name, holder, [*relation.named])):
            self.problems.append(Problem(step.name, f"{argument}: {text}"))
        return relation.sources_of(name)

    def _resolve(self, step: StepFacts, query: Query, over: Relation | None = None) -> Relation:
        """`over` has the columns that an expression may name."""

        def table(parts: tuple[str, ...]) -> tuple[str, Relation]:
            name = query.tables.get(parts)
            return (name, self._relation(name)) if name else ("", Relation.unknown())

        if (outline := json.loads(query.outline)) is not None:
            resolver, outer = self._resolver(table), Scope(entries=[Entry("", "the rows", over)]) if over else None
            try:
                result = resolver.query(outline, outer, {})
            except RecursionError:
                pass
            else:
                for line, text in sorted(resolver.mistakes) if step.name else ():
                    self.problems.append(Problem(step.name, f"line {line} of {query.label}: {text}"))
                return result
        tables = (self._streams.get(name, name) for name in query.tables.values())
        return Relation.unknown(UNKNOWN.union(Source(name, ANY) for name in tables))

    def _relation(self, table: str) -> Relation:
        if table in self._streams and self._streams[table] not in self._streams:
            return as_stream(self._relation(self._streams[table]))
        return self._tables.get(table) or Relation.of_table(table, (), Further.UNKNOWN)
