"""What each step needs in order to have work, and whether the gate can tell that none has."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

from piste.compile.pipelines.checks import only_merges
from piste.compile.pipelines.edges import Linked
from piste.compile.pipelines.parts import in_part
from piste.compile.pipelines.uses import is_deterministic, sql_of, used_in
from piste.compile.pipelines.values import values_used
from piste.contract.descriptions import Readiness, digest
from piste.declare.columns import types_of
from piste.declare.pipelines.conditions import (
    RETURN_VALUE,
    STREAM_HAS_DATA,
    arguments_of,
    needs_changes,
    with_values_replaced,
)
from piste.declare.pipelines.expectations import Freshness, NoRows
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.query_steps import Checks, DynamicTable, SqlView
from piste.declare.pipelines.steps import Python, Sql, Step
from piste.declare.pipelines.table_steps import Load, TableStep, Transform
from piste.declare.pipelines.writes import Append, Overwrite, StatedWrite
from piste.declare.sources import Select
from piste.sql.binding import WINDOW_START
from piste.sql.quoting import literal

MAX_FORMS = 30  # a step with more tables and views asks for its columns in each run


@dataclass
class _Inputs:
    """What a step's queries read, with the pipeline's views opened."""

    tables: set[str] = field(default_factory=set)
    unsteady: set[str] = field(default_factory=set)
    views: set[str] = field(default_factory=set)
    streams: set[str] = field(default_factory=set)
    definitions: set[str] = field(default_factory=set)
    deterministic: bool = True


class Readinesses:
    def __init__(
        self,
        pipeline: Pipeline,
        linked: Mapping[str, Linked],
        tasks: Mapping[str, str],
        idle_with: Mapping[str, list[str]],
    ) -> None:
        self._pipeline, self._linked, self._tasks, self._idle_with = pipeline, linked, tasks, idle_with
        self._steps = {step.name: step for step in pipeline.steps}
        self._made = {
            pipeline.locate(step.name).sql: step for step in pipeline.steps if isinstance(step, TableStep | SqlView)
        }
        self._streams = {pipeline.locate(stream.name).sql for stream in pipeline.all_streams}
        self._returning = {name for entry in linked.values() for name in entry.values_read}
        self._parents = {name for entry in linked.values() for name in entry.parents}
        self._inputs: dict[str, _Inputs] = {}
        self._stoppable: set[str] = set()
        self._waiting: set[str] = set()
        self.watched: set[str] = set()
        for name in TopologicalSorter({name: entry.parents for name, entry in linked.items()}).static_order():
            self._inputs[name] = self._read_by(self._steps[name])
            self.watched |= self._inputs[name].streams
            self._note_condition(name, linked[name])

    @property
    def may_rest(self) -> bool:
        """Whether no step has work until a file comes, or a table or a watched stream changes."""
        if all(self._idle_with.values()):
            return True
        return not self._pipeline.endings and all(map(self._rests, self._pipeline.steps))

    def of(self, step: Step, graph: int, in_graph: Container[str]) -> Readiness:
        """`in_graph` holds the steps of its graph."""
        linked, inputs, repeatable = self._linked[step.name], self._inputs[step.name], self._is_repeatable(step)
        tracked = repeatable or (bool(self._idle_with[step.name]) and isinstance(step, Transform | Checks))
        own = self._own_table(step)
        tables = sorted(inputs.tables - {own}) if tracked else []
        condition, returned = self._condition(linked, graph, in_graph)
        windowed = self.is_windowed(step)
        return Readiness(
            condition=condition,
            returned=returned,
            stops_with=sorted((linked.after | linked.values_read) & self._stoppable),
            returns=step.name in self._returning,
            elsewhere=sorted(name for name in linked.parents if name not in in_graph),
            waits=step.name in self._waiting and not repeatable,
            windowed=windowed,
            feeds=windowed and step.name in self._parents,
            repeatable=repeatable,
            tables=tables,
            foreign=[table for table in tables if table not in self._made] if repeatable else [],
            unsteady=sorted(inputs.unsteady - {own}) if repeatable else [],
            streams=sorted(inputs.streams) if tracked else [],
            forms=self._forms(step, inputs),
            depends=self._depends(step, inputs) if repeatable else "",
        )

    def is_windowed(self, step: Step) -> bool:
        """A load takes its files whatever the window."""
        if isinstance(step, Python):
            return step.takes_values and WINDOW_START in step.source()
        if isinstance(step, Transform) and isinstance(step.write, StatedWrite) and step.write.batches:
            return True
        return isinstance(step, Sql | Transform) and WINDOW_START in values_used(step, checks=False)

    def _note_condition(self, name: str, linked: Linked) -> None:
        if linked.condition or (linked.after | linked.values_read) & self._stoppable:
            self._stoppable.add(name)
        if linked.after & self._waiting:
            self._waiting.add(name)
        if linked.condition and needs_changes(linked.condition):
            self._waiting.add(name)
            self.watched |= set(filter(None, arguments_of(STREAM_HAS_DATA, linked.condition)))

    def _read_by(self, step: Step) -> _Inputs:
        selects = _selects(step)
        inputs = _Inputs(deterministic=all(is_deterministic(self._pipeline, select) for select in selects))
        inputs.definitions = {each.digest for each in used_in(self._pipeline, sql_of(step))}
        takes_all = any(select.has_star for select in selects)
        for table in self._linked[step.name].reads:
            maker = self._made.get(table)
            if table in self._streams:
                inputs.streams.add(table)
            elif isinstance(maker, SqlView) and maker is not step and not isinstance(maker, DynamicTable):
                inner = self._inputs[maker.name]
                inputs.tables |= inner.tables
                inputs.unsteady |= inner.unsteady
                inputs.views |= {table, *inner.views}
                inputs.streams |= inner.streams
                inputs.definitions |= {*inner.definitions, digest(maker.select.text)}
                inputs.deterministic &= inner.deterministic and not values_used(maker)
            elif maker is not step or isinstance(step, Transform):
                inputs.tables.add(table)
                if takes_all and isinstance(maker, TableStep) and maker.types:  # a new column changes no version
                    inputs.definitions.add(digest(repr(types_of(maker.table_columns))))
                elif maker is None or (takes_all and _keeps_rows(maker)):
                    inputs.unsteady.add(table)
        return inputs

    def _is_repeatable(self, step: Step) -> bool:
        """Whether leaving the step out is the same as running it again on the same inputs."""
        if not isinstance(step, Transform | Checks) or step.name in self._returning:
            return False
        inputs = self._inputs[step.name]
        if not inputs.deterministic or not values_used(step) <= self._pipeline.parameters.keys():
            return False
        if isinstance(step, Transform | SqlView) and any(step.hooks):
            return False
        if isinstance(step, SqlView) and any(isinstance(each, Freshness) for each in step.expect):
            return False
        if not isinstance(step, Transform):
            return True
        if isinstance(step.write, StatedWrite) and not step.write.repeatable:
            return False
        reads_itself = self._own_table(step) in self._linked[step.name].queried
        emptied = isinstance(step.write, Overwrite) and inputs.streams
        return not (isinstance(step.write, Append) or reads_itself or emptied)

    def _forms(self, step: Step, inputs: _Inputs) -> list[str]:
        """Its own table or view and those that it reads, if the pipeline makes them all and nothing else counts."""
        if isinstance(step, Transform):
            is_plain = (only_merges(step) or isinstance(step.write, Append | Overwrite)) and not any(step.hooks)
            is_plain = is_plain and not any("collate" in select.text.lower() for select in step.selects)
        else:
            is_plain = isinstance(step, SqlView) and self._is_repeatable(step)
        if not (is_plain and inputs.deterministic and values_used(step) <= self._pipeline.parameters.keys()):
            return []
        names = {self._pipeline.locate(step.name).sql, *inputs.tables, *inputs.views, *inputs.streams}
        if any(isinstance(self._made.get(name), DynamicTable) for name in names):
            return []
        return sorted(names) if len(names) <= MAX_FORMS and names <= self._made.keys() else []

    def _rests(self, step: Step) -> bool:
        if step.name in self._waiting or self._idle_with[step.name]:
            return True
        if step.when is not None or step.name in self._returning:
            return False
        if isinstance(step, TableStep) and any(isinstance(each, Freshness) for each in step.expect):
            return False
        return isinstance(step, Load) or self._is_repeatable(step)

    def _own_table(self, step: Step) -> str | None:
        return self._pipeline.locate(step.name).sql if isinstance(step, TableStep | SqlView) else None

    def _depends(self, step: Step, inputs: _Inputs) -> str:
        pipeline = self._pipeline
        parts = [*sorted(inputs.definitions), *(repr(pipeline.parameters[name]) for name in sorted(values_used(step)))]
        parts += [] if pipeline.zone == "UTC" else [pipeline.zone]
        return digest(" ".join(parts)) if parts else ""

    def _condition(self, linked: Linked, graph: int, in_graph: Container[str]) -> tuple[str, list[str]]:
        """The audit has what a step returned, in any graph, unless the step's own SQL sets its task's value."""
        returned = sorted(linked.values_read)
        by_task = {self._tasks[name]: name for name in returned}

        def value(task: str) -> str:
            step = self._steps[by_task[task]]
            if isinstance(step, Sql) and "SYSTEM$SET_RETURN_VALUE" in str(step.sql).upper() and step.name in in_graph:
                return f"{RETURN_VALUE}({literal(in_part(task, graph))})"
            return f":returned_{returned.index(step.name) + 1}"

        return with_values_replaced(linked.condition or "", value), returned


def _keeps_rows(step: Step) -> bool:
    """Whether a run may give its table a column and write no row."""
    return isinstance(step, Transform) and not isinstance(step.write, Overwrite)


def _selects(step: Step) -> list[Select]:
    selects = list(step.selects) if isinstance(step, Transform | Checks) else []
    return (
        selects + [each.select for each in step.expect if isinstance(each, NoRows)]
        if isinstance(step, Transform)
        else selects
    )
