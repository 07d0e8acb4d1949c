"""The columns of a declared pipeline: their lineage, and the check that fails a preview."""

import re
from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter

from piste.compile.columns.lineage import Lineage
from piste.compile.columns.queries import Resolver
from piste.compile.columns.relations import Further
from piste.compile.columns.steps import Query, StepFacts, follow_columns
from piste.compile.pipelines.edges import Linked
from piste.compile.pipelines.uses import statements_of
from piste.declare.names import stored_column
from piste.declare.pipelines.expectations import NoRows, References
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.query_steps import Checks, SqlView
from piste.declare.pipelines.steps import Python, Sql, Step
from piste.declare.pipelines.table_steps import Load, TableStep, Transform
from piste.declare.pipelines.writes import Scd2
from piste.declare.sources import Select, SqlSource, file_of
from piste.sql.quoting import qualified
from piste.wording import first_of

RUNS_OTHER_CODE = re.compile(r"\b(call|execute|identifier)\b", re.IGNORECASE)
_DDL = re.compile(r"\b(alter|create|undrop)\b", re.IGNORECASE)
_DDL_IN_PYTHON = re.compile(
    r"\b(alter|call|execute)\b|create\s|save_?as_?table|write_pandas|or_?replace", re.IGNORECASE
)


def lineage_of(pipeline: Pipeline, linked: Mapping[str, Linked], resolver: type[Resolver] = Resolver) -> Lineage:
    return follow_columns(_all_facts(pipeline, linked), streams_of(pipeline), resolver)


def check_columns(lineage: Lineage) -> None:
    """Raises ValueError for columns that a fresh deploy would not have."""
    if wrong := [f"step {step!r}, {text}" for step, text in lineage.problems]:
        way_out = "If Snowflake takes this SQL as it is, give the pipeline check_columns=False"
        raise ValueError("\n".join([*first_of(wrong), way_out]))


def _all_facts(pipeline: Pipeline, linked: Mapping[str, Linked]) -> Iterator[StepFacts]:
    steps, altered = {step.name: step for step in pipeline.steps}, _Altered(pipeline)
    order = TopologicalSorter({name: sorted(entry.parents) for name, entry in linked.items()}).static_order()
    return (_facts(steps[name], pipeline, linked[name], altered) for name in order)


def streams_of(pipeline: Pipeline) -> dict[str, str]:
    """The table or view that each stream is on."""
    return {pipeline.locate(stream.name).sql: pipeline.locate(stream.of).sql for stream in pipeline.all_streams}


class _Altered:
    """The tables whose columns the pipeline's own code may change: those that DDL names, or all if code is hidden."""

    def __init__(self, pipeline: Pipeline) -> None:
        statements = [statement for step in pipeline.steps for statement in statements_of(step)]
        statements += [statement for ending in pipeline.endings for each in ending.statements for statement in each]
        sources = {step.module: step for step in pipeline.steps if isinstance(step, Python)}
        in_python = any(_DDL_IN_PYTHON.search(step.source()) for step in sources.values())
        self._all = in_python or any(map(RUNS_OTHER_CODE.search, statements))
        self._words = set(_words("\n".join(filter(_DDL.search, statements))))

    def includes(self, name: str) -> bool:
        return self._all or (bool(self._words) and self._words.issuperset(_words(name)))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.upper())


def _facts(step: Step, pipeline: Pipeline, linked: Linked, altered: _Altered) -> StepFacts:
    def query(argument: str, source: SqlSource, select: Select) -> Query:
        return Query(file_of(str(source)) or argument, select.outline, linked.tables)

    def expression(argument: str, sql: str) -> Query:
        select = Select.parse(f"SELECT {sql}\n")
        return Query(argument, select.outline, {each.parts: located(each.parts) for each in select.references})

    def located(parts: tuple[str, ...]) -> str:
        """A task looks for a bare name in the pipeline's own schema, and then in PUBLIC."""
        made = (pipeline.locate(each.name) for each in pipeline.steps if isinstance(each, TableStep | SqlView))
        own = pipeline.locate(qualified(pipeline.layout.schema, parts[-1]))
        return (own if len(parts) == 1 and own in made else pipeline.locate(qualified(*parts))).sql

    facts = StepFacts(step.name, is_opaque=not isinstance(step, TableStep | Checks | Sql))
    if statements := statements_of(step):
        facts.code_reads, facts.code_writes = [*linked.touched.reads], [*linked.touched.fills | linked.touched.clears]
        facts.is_opaque = any(map(RUNS_OTHER_CODE.search, statements))
    if isinstance(step, TableStep | Checks):
        no_rows = (each for each in step.expect if isinstance(each, NoRows))
        facts.checks = [query(f"the check {each.name!r}", each.sql, each.select) for each in no_rows]
    if isinstance(step, TableStep | SqlView):
        place = pipeline.locate(step.name)
        facts.table, facts.further = place.sql, Further.UNKNOWN if altered.includes(place.name) else _further(step)
    if isinstance(step, Transform | SqlView):
        facts.queries = [query("sql=", step.sql, step.select)]
    if isinstance(step, Transform) and step.first_sql is not None:
        facts.queries = [query("first_sql=", step.first_sql, step.selects[-1]), *facts.queries]
    if isinstance(step, Load):
        facts.computed = {stored_column(name): expression("computed=", sql) for name, sql in step.computed.items()}
        facts.unstored = [*map(stored_column, step.unstored)]
    if isinstance(step, TableStep):
        write = step.write
        facts.keys = [*map(stored_column, (*write.columns, *write.tracked))]
        facts.delete_when = expression("delete_when=", write.deletes) if write.deletes else None
        facts.compares_all = write.keeps_versions and not write.tracked
        if isinstance(write, Scd2):
            moment = stored_column(write.timestamp) if write.timestamp else ""
            facts.added = dict(zip(map(stored_column, write.added_columns), (moment, moment, ""), strict=True))
        if step.types:
            facts.declared = [name for name in map(stored_column, step.table_columns) if name not in facts.added]
            facts.defaulted = [name for name, column in step.properties.columns.items() if column.default]
    if isinstance(step, TableStep | SqlView):
        facts.checked = [*_checked(step, facts.table, pipeline)]
    return facts


def _further(step: TableStep | SqlView) -> Further:
    if isinstance(step, SqlView):
        return Further.NONE
    if step.adopt:
        return Further.UNKNOWN
    return Further.KEPT if step.types else Further.NONE


def _checked(step: TableStep | SqlView, table: str, pipeline: Pipeline) -> Iterator[tuple[str, str]]:
    for each in step.expect:
        yield from ((table, stored_column(column)) for column in each.columns_used)
        if isinstance(each, References):
            yield from ((pipeline.locate(each.table).sql, stored_column(column)) for column in each.to or each.columns)
