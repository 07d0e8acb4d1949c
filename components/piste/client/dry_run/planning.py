"""Decides a dry run's window, parameters and steps as the gate would, and rehearses each step."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import assert_never
from zoneinfo import ZoneInfo

from piste.client.dry_run.program import Program
from piste.client.dry_run.recording_session import EXAMPLE_FILE, Rehearsal, RehearsedRun
from piste.client.dry_run.script import DryRun, StepScript
from piste.client.errors import ClientError
from piste.client.model import Step
from piste.client.pipelines.requests import (
    Parameters,
    WindowChoice,
    chosen_window,
    new_request,
    steps_among,
    typed_parameters,
)
from piste.contract.descriptions import Gate, Handler, Load, Rollup, Statements, StepDescription, Transform
from piste.contract.layout import Layout
from piste.contract.requests import Request
from piste.contract.run_state import RunState
from piste.contract.schedules import EPOCH, Window
from piste.declare.names import stored_column
from piste.declare.sources import Select
from piste.runtime.steps.load import run_load
from piste.runtime.steps.statements import run_handler, run_statements
from piste.runtime.steps.transform import run_transform
from piste.runtime.task_run import Run
from piste.sql.errors import StepFailed

RUN_ID = "<run id>"
DATABASE = "<database>"
OTHER_COLUMNS = "<other columns>"


def plan(program: Program, request: Request, now: datetime | None = None) -> DryRun:
    """The statements of a run that starts at `now`. With no account to ask, that is this machine's time."""
    now, gate = now or datetime.now(UTC).replace(microsecond=0), program.gate
    chosen = _chosen_steps(program, request.steps or (), upstream=False, downstream=False)
    try:
        (window, notes), parameters = _window(gate, request, now), request.parameters_over(gate.parameters)
    except ValueError as error:
        raise ClientError(str(error)) from None
    layout = Layout(gate.schema, gate.prefix, program.database or DATABASE)
    notes.append(f"Steps run in the schema {'.'.join(layout.path)}. {RUN_ID} stands for the run's id.")
    if program.database is None:
        notes.append(f"{DATABASE} stands for the pipeline's database, which is a secret or is not known yet.")
    notes.append("Left out: the gate and the finalizer, and each step's records of its outcome and its files.")
    values = {name: f"<{name}>" for name in gate.run_values}
    notes += [f"{values[name]} stands for the value of {sql}." for name, sql in gate.run_values.items()]
    state = RunState(
        zone=gate.zone, parameters=parameters, values=values, chosen=bool(request.window), force=request.force
    )
    scripts = []
    for step in program.model.steps.values():
        if isinstance(step.description, StepDescription) and (chosen is None or step.name in chosen):
            rehearsal = Rehearsal(step.description)
            run = RehearsedRun(rehearsal.account, step.description, layout, RUN_ID, RUN_ID, step.task, now, window)
            run.state, run.sources_as_declared = state, True
            _rehearse(program, step, step.description, run, rehearsal)
            scripts.append(StepScript(step.name, step.kind, step.task, rehearsal.entries))
    return DryRun(program.model.name, *window, parameters, notes, scripts)


def request_for(
    program: Program,
    *,
    parameters: Parameters | None = None,
    window: WindowChoice | None = None,
    steps: str | Sequence[str] = (),
    upstream: bool = False,
    downstream: bool = False,
    force: bool = False,
) -> Request:
    """Reads the options of `DeployedPipeline.start` against the program. The window need not have closed."""
    name, gate = program.model.name, program.gate
    zone, now = ZoneInfo(gate.zone), datetime.now(UTC)
    return new_request(
        None if window is None else chosen_window(name, gate.schedule, zone, window, now),
        typed_parameters(name, gate.parameters, parameters or {}),
        _chosen_steps(program, steps, upstream, downstream),
        force,
    )


def _chosen_steps(program: Program, names: str | Sequence[str], upstream: bool, downstream: bool) -> list[str] | None:
    tasks = {name: step.task for name, step in program.model.steps.items() if step.task}
    graphs = [graph.children for graph in program.model.graphs]
    return steps_among(program.model.name, tasks, graphs, names, upstream, downstream)


def _window(gate: Gate, request: Request, now: datetime) -> tuple[Window, list[str]]:
    if request.window:
        return Window(*(moment.astimezone(UTC) for moment in request.window)), []
    if gate.schedule:
        return Window(gate.schedule.last_tick(now), now), ["The window is from the last tick to this machine's time."]
    return Window(EPOCH, now), ["The window is a first run's. A later one starts where the last success ended."]


def _rehearse(program: Program, declared: Step, step: StepDescription, run: Run, rehearsal: Rehearsal) -> None:
    if declared.condition:
        rehearsal.note(f"Runs only if {declared.condition}")
    if step.idle_with:
        rehearsal.note("Does nothing if no file waits for it or for the loads above it.")
    if step.readiness.repeatable:
        rehearsal.note("Does nothing if it is up to date.")
    if step.readiness.windowed:
        rehearsal.note("Its window leaves out what it has written, and takes in earlier time that it has not.")
    try:
        match step:
            case Statements():
                for statement in step.sql:
                    rehearsal.expect(statement, run.values)
                view = step.view and replace(step.view, columns={})  # types are known only at run time
                run_statements(run, replace(step, followed=None, view=view))
            case Handler():
                rehearsal.note("What the Python function sends is known only when it runs.")
                run_handler(run, step)
            case Transform():
                rehearsal.declared = program.columns.get(step.table, {})
                rehearsal.columns = _query_columns(step, rehearsal)
                if step.owner:
                    rehearsal.note(f"If {step.table} exists, its columns are altered to fit the query.")
                if step.batches:
                    rehearsal.note(f"The write is repeated for each {step.batches.size}, with that as its window.")
                run_transform(run, replace(step, batches=None, on_schema_change="add"))
            case Load():
                rehearsal.note(
                    f"Shown for one file, {EXAMPLE_FILE!r}, that is laid out as declared and has no bad row.\n"
                    f"A run takes the files that match {', '.join(step.files)}, and reads each by its own layout."
                )
                run.state, run.table = replace(run.state, claimed=[EXAMPLE_FILE]), (run.started_at, 1)
                run_load(run, replace(step, files=[EXAMPLE_FILE]))
            case Rollup():
                for feed in step.feeds:
                    rehearsal.note(f"For each window that has new files in @{step.stage}/{feed.folder}/:")
                    for statement in (feed.convert, feed.merge, feed.append, feed.renumber):
                        run.account.run(statement)
            case _:
                assert_never(step)
    except StepFailed as failure:
        raise ClientError(f"step {step.step!r} would fail: {failure}") from None


def _query_columns(step: Transform, rehearsal: Rehearsal) -> list[str]:
    """The names that the query's text tells, or else those declared, or else those that the write is known to use."""
    if written := Select.parse(step.sql).column_names:
        return list(map(stored_column, written))
    if rehearsal.declared:
        rehearsal.note("The columns are shown in their declared order. A run lists them in the query's.")
        return [column for column in rehearsal.declared if column not in step.added]
    rehearsal.note(f'The query\'s columns are known only at run time. "{OTHER_COLUMNS}" stands for them.')
    return [*step.needs, OTHER_COLUMNS]
