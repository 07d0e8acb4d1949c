"""A pipeline as graphs of tasks, each of them gate, steps, finalizer. Most pipelines are one graph."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from piste.compile.columns.declared import check_columns
from piste.compile.pipelines.arrivals import Arrivals
from piste.compile.pipelines.bodies import task_body
from piste.compile.pipelines.describe import describe_endings, describe_step
from piste.compile.pipelines.dynamic_tables import refuse_unprotected_copies
from piste.compile.pipelines.edges import Cycle, link
from piste.compile.pipelines.logic import Logics
from piste.compile.pipelines.notifications import checking_overdue, describe_notify
from piste.compile.pipelines.parts import Part, cut, in_part
from piste.compile.pipelines.readiness import Readinesses
from piste.compile.pipelines.references import with_late_references
from piste.compile.pipelines.sessions import TaskSession
from piste.compile.pipelines.streams import StreamReaders
from piste.compile.pipelines.task_names import task_names
from piste.compile.pipelines.triggers import (
    FINALIZER_TIMEOUT,
    Signal,
    Streams,
    any_has_data,
    keeping_fresh,
    refreshing,
    root_parameters,
    timed,
)
from piste.compile.pipelines.values import check_values
from piste.compile.policies.pipeline import Policies
from piste.contract import descriptions
from piste.contract.layout import GUARD, LANDING, PROCEDURE
from piste.declare.errors import DeclarationError
from piste.declare.pipelines.conditions import RETURN_VALUE
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.python_rows import PythonTransform
from piste.declare.pipelines.steps import Python, Step
from piste.declare.pipelines.triggers import OnFiles
from piste.sql.quoting import literal, qualified
from piste.sql.tables import TableProperties

RELAY_BODY = "SELECT 1"


@dataclass(frozen=True)
class CompiledTask:
    body: str
    after: tuple[str, ...] = ()
    when: str | None = None
    warehouse: Any = None
    finalizer: bool = False
    parameters: dict[str, bool | int | str] = field(default_factory=dict)


@dataclass(frozen=True)
class CompiledPipeline:
    """Tasks and procedures go by their stored names."""

    graphs: list[dict[str, CompiledTask]]
    procedures: dict[str, Python | PythonTransform]
    policies: Policies
    query_tag: str  # without the step and the run
    watcher: CompiledTask | None = None
    stream_keeper: CompiledTask | None = None
    signals: dict[str, Signal] = field(default_factory=dict)
    kept_fresh: list[str] = field(default_factory=list)  # streams
    watched_stages: dict[str, str] = field(default_factory=dict)  # by the names of their streams
    file_checker: CompiledTask | None = None
    overdue_checker: CompiledTask | None = None


def watcher_name(pipeline: Pipeline) -> str:
    return f"{pipeline.stored_name}_WATCHER"


def stream_keeper_name(pipeline: Pipeline) -> str:
    return f"{pipeline.stored_name}_STREAM_KEEPER"


def file_checker_name(pipeline: Pipeline) -> str:
    return f"{pipeline.stored_name}_FILE_CHECKER"


def overdue_checker_name(pipeline: Pipeline) -> str:
    return f"{pipeline.stored_name}_OVERDUE_CHECKER"


def upstream_stream(number: int) -> str:
    """The pipeline's own stream on the audit of an upstream."""
    return f"UPSTREAM_{number}"


def compile_pipeline(pipeline: Pipeline, owner: str, has_stand_ins: bool = False) -> CompiledPipeline:
    """Turns a pipeline's declaration into its tasks.

    `owner` is the comment that marks the tables which transforms make. Stand-ins leave the columns unchecked.
    """
    try:
        try:
            return _Compiler(pipeline, owner, has_stand_ins).compile()
        except Cycle as cycle:
            return _Compiler(with_late_references(pipeline, cycle.task_names), owner, has_stand_ins).compile()
    except ValueError as error:
        raise DeclarationError(f"Pipeline {pipeline.name!r}: {error}") from None


class _Compiler:
    def __init__(self, pipeline: Pipeline, owner: str, has_stand_ins: bool) -> None:
        layout = pipeline.layout
        self.pipeline = pipeline
        self.owner = owner
        self.has_stand_ins = has_stand_ins
        self.place: dict[str, Any] = {"schema": layout.schema, "prefix": layout.prefix}
        self.gate, self.finalizer = f"{pipeline.stored_name}_GATE", f"{pipeline.stored_name}_FINALIZER"
        self.session = TaskSession.of(pipeline, owner)
        self.steps = {step.name: step for step in pipeline.steps}
        own = [
            self.gate,
            self.finalizer,
            layout.prefix + PROCEDURE,
            layout.prefix + GUARD,
            stream_keeper_name(pipeline),
        ]
        if pipeline.upstream:
            own.append(watcher_name(pipeline))
        self.file_checks = pipeline.trigger.schedule if isinstance(pipeline.trigger, OnFiles) else None
        if self.file_checks:
            own.append(file_checker_name(pipeline))
        if pipeline.overdue:
            own.append(overdue_checker_name(pipeline))
        self.notify = describe_notify(pipeline)
        self.names = task_names(self.steps, layout.prefix, own)
        self.linked = link(pipeline, self.names)
        self.arrivals = Arrivals(pipeline, self.linked)
        self.readers = StreamReaders(pipeline, self.linked)
        self.streams = Streams(pipeline, self.readers, self.arrivals.stages)
        self.endings = describe_endings(pipeline)
        self.logics = Logics(pipeline, self.linked)
        self.readiness = Readinesses(pipeline, self.linked, self.names, self.arrivals.idle_with)
        self.policies = Policies(pipeline, self.linked, has_stand_ins)

    def compile(self) -> CompiledPipeline:
        parts = cut(self.linked, self.names, self.gate, self.pipeline.layout.prefix)
        if self.pipeline.overlap and len(parts) > 1:
            raise ValueError(f"it needs {len(parts)} graphs, whose runs cannot overlap; leave out overlap=True")
        graphs: list[dict[str, CompiledTask]] = []
        for part, following in reversed(list(zip(parts, [*parts[1:], None], strict=True))):
            graphs.insert(0, self._graph(part, following, graphs))
        refuse_unprotected_copies(self.pipeline, self.linked)
        if self.pipeline.check_columns and not self.has_stand_ins:
            check_columns(self.policies.lineage)
        return CompiledPipeline(
            graphs,
            {self.names[name]: step for name, step in self.steps.items() if isinstance(step, Python | PythonTransform)},
            self.policies,
            self.session.tag,
            self._watcher(),
            self._stream_keeper(),
            self.streams.signals,
            self.streams.kept_fresh,
            self.streams.stages,
            self._file_checker(),
            self._overdue_checker(),
        )

    def _overdue_checker(self) -> CompiledTask | None:
        if not self.pipeline.overdue:
            return None
        body = checking_overdue(self.pipeline, self.notify, self.gate, self.streams.when) if self.notify else RELAY_BODY
        return CompiledTask(body, parameters=self._never_suspended("overdue checker"))

    def _file_checker(self) -> CompiledTask | None:
        if not self.file_checks:
            return None
        parameters = self._never_suspended("file checker")
        if alarm := self.pipeline.error_integration:
            parameters["ERROR_INTEGRATION"] = alarm
        return CompiledTask(refreshing([*self.streams.stages.values()]), parameters=parameters)

    def _stream_keeper(self) -> CompiledTask | None:
        if not (streams := self.streams.kept_fresh):
            return None
        return CompiledTask(RELAY_BODY, when=keeping_fresh(streams), parameters=self._never_suspended("stream keeper"))

    def _never_suspended(self, label: str) -> dict[str, bool | int | str]:
        """The parameters of a task beside the graph, which no command of Piste's would start again."""
        return self.session.parameters(label) | {"SUSPEND_TASK_AFTER_NUM_FAILURES": 0}

    def _watcher(self) -> CompiledTask | None:
        pipeline, schedule = self.pipeline, self.pipeline.trigger.ticks
        if not (pipeline.upstream and schedule):
            return None
        streams = [pipeline.layout.name(upstream_stream(number + 1)) for number in range(len(pipeline.upstream))]
        watcher = descriptions.Watcher(step="watcher", root=self.gate, schedule=schedule, streams=streams, **self.place)
        alarm = pipeline.error_integration
        return self._own_task(watcher, {"ERROR_INTEGRATION": alarm} if alarm else {}, when=any_has_data(streams))

    def _own_task(
        self, description: descriptions.Description, parameters: Mapping[str, bool | int | str], **options: Any
    ) -> CompiledTask:
        body = task_body(self.session.added_to(description))
        return CompiledTask(body, parameters={**self.session.parameters(description.step), **parameters}, **options)

    def _graph(
        self, part: Part, following: Part | None, later: list[dict[str, CompiledTask]]
    ) -> dict[str, CompiledTask]:
        root = self._own_task(
            self._gate(part, later),
            when=self.streams.when if part.number == 1 and not self.pipeline.is_clone else None,
            parameters=root_parameters(self.pipeline, last=following is None),
        )
        tasks, in_graph = {part.gate: root}, set(part.steps.values())
        for task, parents in part.parents.items():
            if task == part.gate:
                continue
            body, warehouse, parameters = RELAY_BODY, None, self.session.parameters("relay")
            if task in part.steps:
                step = self.steps[part.steps[task]]
                session = TaskSession.of(self.pipeline, self.owner, step)
                body, warehouse = task_body(self._describe(step, session, part, in_graph)), step.warehouse
                parameters = session.parameters(step.name) | timed(step.timeout)
            gate_is_open = f"{RETURN_VALUE}({literal(part.gate)}) <> ''" if part.gate in parents else None
            tasks[task] = CompiledTask(body, tuple(sorted(parents)), gate_is_open, warehouse, parameters=parameters)
        handover = descriptions.Handover(root=following.gate, first_step=_first_step(following)) if following else None
        finalizer = descriptions.Finalizer(
            step="finalizer",
            handover=handover,
            endings=self.endings,  # a failure ends the run in whichever graph it is
            protection=self.policies.of_all if self.endings else descriptions.Protection(),
            retries=self.pipeline.retries if self.endings or following or self.notify else 0,
            notify=self.notify,
            fails_with_run=bool(self.pipeline.success_integration) and part.number > 1 and not following,
            **self.place,
        )
        # The root's timeout is the whole graph's, and would leave no time to record that it has passed.
        own_time = timed(self.pipeline.timeout and FINALIZER_TIMEOUT)
        last = self._own_task(finalizer, own_time, finalizer=True)
        return tasks | {in_part(self.finalizer, part.number): last}

    def _gate(self, part: Part, later: list[dict[str, CompiledTask]]) -> descriptions.Gate:
        if part.number > 1:
            return descriptions.Gate(step="gate", first_step=_first_step(part), **self.place)
        may_rest, retention = self.readiness.may_rest, self.pipeline.retention
        bodies = "".join(task.body for graph in later for task in graph.values()) if may_rest else ""
        gate = descriptions.Gate(
            step="gate",
            claims=self.arrivals.claims,
            groups=list(self.arrivals.groups.values()),
            every_step_idles=all(self.arrivals.idle_with.values()),
            may_rest=may_rest,
            watched=sorted(self.readiness.watched) if may_rest else [],
            later_graphs=bodies and descriptions.digest(bodies),
            windowed=any(map(self.readiness.is_windowed, self.pipeline.steps)),
            overlap=self.pipeline.overlap,
            chained=bool(later),
            zone=self.pipeline.zone,
            schedule=self.pipeline.trigger.ticks,
            condition=self.streams.condition,
            signals=self.streams.drained,
            watched_stages=[*self.streams.stages.values()],
            file_checks=self.file_checks.ticks if self.file_checks else None,
            streams=self.streams.all,
            parameters=dict(self.pipeline.parameters),
            run_values=dict(self.pipeline.run_values),
            protection=self.policies.of_all,
            once=self.pipeline.once,
            archive_days=retention.archive.days if retention.archive else 0,
            audit_days=retention.audit.days if retention.audit else 0,
            notify=self.notify,
            **self.place,
        )
        return self._on_request(gate) if self.pipeline.is_clone else gate

    def _on_request(self, gate: descriptions.Gate) -> descriptions.Gate:
        """A clone waits for no signal, and takes only the files that are put in its own stages."""
        own = ("", self.pipeline.layout.name(LANDING))
        return replace(
            gate,
            claims=[replace(claim, stage="", keep_files=False) for claim in gate.claims],
            groups=[group if group.landing in own else replace(group, landing="") for group in gate.groups],
            condition="",
            signals=[],
            watched_stages=[],
            file_checks=None,
        )

    def _describe(self, step: Step, session: TaskSession, part: Part, in_graph: set[str]) -> descriptions.Description:
        check_values(step, self.pipeline.value_names)
        described = describe_step(
            step,
            self.pipeline,
            self.linked[step.name],
            graph=part.number,
            procedure=qualified(self.pipeline.layout.schema, self.names[step.name]),
            owner=self.owner,
            readers=self.readers,
            properties=self.policies.properties.get(step.name, TableProperties()),
            protection=self.policies.of(step),
            step=step.name,
            idle_with=self.arrivals.idle_with[step.name],
            readiness=self.readiness.of(step, part.number, in_graph),
            **self.place,
        )
        return self.logics.added_to(session.added_to(described))


def _first_step(part: Part) -> str:
    return next(iter(part.steps.values()))
