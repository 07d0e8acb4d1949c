"""What a pipeline's policies mean for each of its steps."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial

from piste.compile.columns.declared import lineage_of, streams_of
from piste.compile.pipelines.edges import Linked
from piste.compile.pipelines.sources import Sources
from piste.compile.policies.flows import WholeValues
from piste.compile.policies.inheritance import Inheritance, Made
from piste.compile.policies.origins import origins_of
from piste.compile.policies.run_values import refuse_protected_values
from piste.contract.descriptions import Protection
from piste.contract.policy_probes import LISTING
from piste.contract.policy_sources import is_public
from piste.declare.datasets.replication import Rollup
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.query_steps import DynamicTable, SqlView
from piste.declare.pipelines.steps import Step
from piste.declare.pipelines.table_steps import Load, TableStep, Transform
from piste.sql.policies import are_mentioned, kinds_of, masked_columns, with_mask, with_row_access
from piste.sql.quoting import parse_name, qualified
from piste.sql.reach import functions_in, meant, search_path
from piste.sql.table_access import Name, access_of
from piste.sql.tables import TableProperties
from piste.wording import first_of, some

MAX_NAMED = 5

Maker = TableStep | SqlView


class Policies:
    """Policies are inherited only if a step says something of one. Raises ValueError, unless there are stand-ins."""

    def __init__(self, pipeline: Pipeline, linked: Mapping[str, Linked], has_stand_ins: bool) -> None:
        self._pipeline, self._linked, self._streams = pipeline, linked, streams_of(pipeline)
        self._makers = {pipeline.locate(step.name).sql: step for step in pipeline.steps if isinstance(step, Maker)}
        self._sources = Sources(pipeline, linked)
        self._functions_of = cache(self._functions)
        self._inheritance = None
        if any(are_mentioned(step.properties) for step in self._makers.values()):
            made = {step.name: self._made(step) for step in self._makers.values()}
            self._inheritance = Inheritance(made, partial(lineage_of, pipeline, linked))
            lines = [f"step {step!r}: {text}" for (step, _), text in self._inheritance.problems.items()]
            if lines and not has_stand_ins:
                raise ValueError("\n".join(first_of(lines)))
        self.lineage = self._inheritance.lineage if self._inheritance else lineage_of(pipeline, linked, WholeValues)
        self._carried = self._inheritance.carried if self._inheritance else {}
        self.properties = {step.name: self._put_on(table, step) for table, step in self._makers.items()}
        self.probed: dict[str, str] = {}  # the kind of each policy that some step must see through
        self._protections = {step.name: self._watching(step, self._protection(step)) for step in pipeline.steps}
        self.of_all = protection_of(self._carried, probes="")  # for Piste's own tasks, which may use any table
        if self.of_all.hides_values and not has_stand_ins:
            refuse_protected_values(pipeline, self.of_all)

    def of(self, step: Step) -> Protection:
        return self._protections[step.name]

    def warnings(self) -> Iterator[str]:
        """Where a value may go without its policy."""
        if not (self._inheritance and self.probed):
            return
        steps = self.lineage.steps.values()
        protected = {table for table, properties in self._carried.items() if kinds_of(properties)}
        if code := [
            step.step for step in steps if step.is_opaque or (step.code_writes and step.code_reads & protected)
        ]:
            yield (
                f"policies are not followed through the code of {some(sorted(code), MAX_NAMED)}; "
                "give the tables that it writes their own masks and row access policies"
            )

    def _made(self, step: Maker) -> Made:
        tables = {parts: self._streams.get(name, name) for parts, name in self._linked[step.name].tables.items()}
        if isinstance(step, SqlView):
            return Made(step.properties, {}, [step.select], tables, is_view=True)
        types = {name: str(kind) for name, kind in step.types.items()}
        return Made(step.properties, types, step.selects if isinstance(step, Transform) else [], tables)

    def _put_on(self, table: str, step: Maker) -> TableProperties:
        carried = self._carried.get(table, step.properties)
        if not isinstance(step, SqlView):
            return carried
        for name, column in carried.columns.items():
            carried = with_mask(carried, name, step.properties.of(name)) if column.mask_from else carried
        return with_row_access(carried, step.properties)

    def _protection(self, step: Step) -> Protection:
        linked = self._linked[step.name]
        if isinstance(step, Rollup):
            return step.protection
        own = [self._pipeline.locate(step.name).sql] if isinstance(step, Maker) else []
        if not self._inheritance:
            return Protection()
        lineage = self.lineage.steps[step.name]
        named = {*linked.reads, *linked.touched.reads, *linked.touched.fills, *linked.touched.clears}
        used = self._opened(self._makers if lineage.is_opaque else named)
        # A view that nothing reads may hide what it likes.
        put_on = {table: self.properties[self._makers[table].name] for table in used if table in self._makers}
        put_on |= {table: self.properties[step.name] for table in own if not isinstance(step, SqlView)}
        kinds = {policy: kind for properties in put_on.values() for policy, kind in kinds_of(properties).items()}
        self.probed |= kinds
        carried = {table: self._carried[table] for table in (*own, *put_on)}
        protection = protection_of(carried, self._pipeline.layout.name(LISTING))
        tables = (table for table in protection.filtered if not isinstance(self._makers[table], SqlView))
        counted = [] if lineage.is_opaque else list(tables)
        probes = protection.probes if kinds else ""
        probed = _count(put_on.values())
        return replace(protection, probes=probes, policies=sorted(kinds), probed=probed, counted=counted)

    def _watching(self, step: Step, protection: Protection) -> Protection:
        """With what a step that keeps a copy needs, to find the policies that the program does not declare."""
        if not (isinstance(step, Transform | DynamicTable) or (isinstance(step, Load) and _queries(step))):
            return protection
        linked, written = self._linked[step.name], self.lineage.steps[step.name]
        named: Iterable[str] = linked.queried if isinstance(step, Transform) else linked.reads
        if isinstance(step, Load):
            named = [self._pipeline.locate(name).sql for name in self._in_session(access_of(*_queries(step)).reads)]
        read = self._opened(named)
        watched = sorted(
            name for name in read - {written.table, *linked.touched.fills} if not is_public(parse_name(name))
        )
        opened = [name for name in watched if isinstance(self._makers.get(name), SqlView)]
        own = [self._makers[name] for name in watched if name in self._makers]
        foreseen = _count(self.properties[each.name] for each in own)
        foreseen += sum(isinstance(each, SqlView) and not isinstance(each, DynamicTable) for each in own)
        origins = origins_of(written, self.lineage, opened) if watched else {}
        functions = sorted(set().union(*map(self._functions_of, [self._pipeline.locate(step.name).sql, *opened])))
        return replace(
            protection, watched=watched, functions=functions, foreseen=foreseen, opened=opened, origins=origins
        )

    def _functions(self, table: str) -> set[str]:
        """Those that the query of one of the pipeline's tables or views may call. Its database is left out."""
        step = self._makers[table]
        if isinstance(step, SqlView):
            return _as_sql(meant(functions_in(step.select.text), ("", parse_name(table)[-2])))
        return self._in_session(functions_in("\n".join(_queries(step))))

    def _in_session(self, names: Iterable[Name]) -> set[str]:
        """What they may mean in a task."""
        return _as_sql(meant(names, *search_path(("", self._pipeline.layout.schema))))

    def _opened(self, names: Iterable[str]) -> set[str]:
        """With what the pipeline's views read, and with a stream's table in place of the stream."""
        return {name for name in self._sources.behind(names) if name not in self._streams}


def protection_of(tables: Mapping[str, TableProperties], probes: str) -> Protection:
    """For a step that must see through all that `probes` knows."""
    masked = {table: sorted(names) for table in sorted(tables) if (names := masked_columns(tables[table]))}
    filtered = sorted(table for table in tables if tables[table].row_access)
    return Protection(masked=masked, filtered=filtered, probes=probes if masked or filtered else "", counted=filtered)


def _queries(step: TableStep) -> list[str]:
    """Those that give its table values."""
    if isinstance(step, Load):
        return [f"SELECT {sql}" for sql in (*step.computed.values(), *step.rewrite.values())]
    return [select.text for select in step.selects] if isinstance(step, Transform) else []


def _as_sql(names: Iterable[Name]) -> set[str]:
    return {qualified(*filter(None, name)) for name in names}


def _count(tables: Iterable[TableProperties]) -> int:
    return sum(len(masked_columns(each)) + len(each.row_access) for each in tables)
