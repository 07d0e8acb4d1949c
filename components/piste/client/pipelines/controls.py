"""Cancelling runs, and pausing and resuming a pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from piste.client.pipelines.following import GraphRun
from piste.client.pipelines.graph import Graph, current_runs, read_graphs
from piste.client.pipelines.handle import Handle
from piste.client.pipelines.history import read_history, run_id
from piste.client.pipelines.results import RunResult
from piste.client.pipelines.runs import Run
from piste.client.pipelines.starting import is_in_flight, wait_for_deploy
from piste.client.statements import Row, rows_of
from piste.contract import audit
from piste.contract.audit import FAILED, MAX_ERROR_LENGTH
from piste.contract.layout import AUDIT
from piste.sql.quoting import literal, qualified
from piste.sql.scanning import watches_stream

if TYPE_CHECKING:
    from snowflake.connector import SnowflakeConnection

STARTED, PAUSED, SUSPENDED, MANUAL, DEPLOYING = "started", "paused", "suspended", "manual", "deploying"


@dataclass(frozen=True)
class Switch:
    """The pipeline's state after a pause or a resume."""

    state: str
    changed: bool
    in_flight: bool


def state_of(graph: Graph) -> str:
    root = graph.tasks[graph.root]
    if graph.being_deployed:
        return DEPLOYING
    if not (root["schedule"] or watches_stream(root["condition"])):
        return MANUAL
    if root["state"] == "started":
        return STARTED
    return PAUSED if root["last_suspended_reason"] in (None, "USER_SUSPENDED") else SUSPENDED


def switch(connection: "SnowflakeConnection", handle: Handle, on: bool) -> Switch:
    """Both wait for a deploy, which has suspended the root itself and will leave it as it found it."""
    wait_for_deploy(connection, handle)
    while (graphs := read_graphs(connection, handle))[0].being_deployed:
        wait_for_deploy(connection, handle)
    state = state_of(graphs[0])
    if changed := state != MANUAL and (state == STARTED) != on:
        rows_of(connection, f"ALTER TASK {graphs[0].root_sql} {'RESUME' if on else 'SUSPEND'}")
        state = STARTED if on else PAUSED
    return Switch(state, changed, any(map(is_in_flight, current_runs(graphs))))


def cancel(graphs: Sequence[Graph]) -> list[RunResult]:
    """Ends the runs in flight.

    Snowflake cancels one task at a time, so each is cancelled as it is seen, until the run has ended.
    """
    flights = {
        run_id(row): row
        for row in current_runs(graphs)
        if row["STATE"] == "EXECUTING" or row["ROOT_TASK_ID"] != graphs[0].root_id
    }
    runs = [_joined(graphs, id, row) for id, row in flights.items()]
    return [_cancelled(run) for run in runs]


def _joined(graphs: Sequence[Graph], id: str, current: Row) -> Run:
    graph = next(graph for graph in graphs if graph.root_id == current["ROOT_TASK_ID"])
    records = [record for record in read_history(graphs, 10) if record.id == id]
    earlier = [step for record in records for step in (*record.own_tasks, *record.steps) if step.outcome != FAILED]
    return Run(graphs, id, GraphRun(graph, current, current["ATTEMPT_NUMBER"]), earlier)


def _cancelled(run: Run) -> RunResult:
    for _ in run.steps(_cancel_tasks):
        pass
    result = run.result()
    if result.outcome == FAILED and not result.finalizer and not run.graphs[0].model.plain:
        _record_ending(run, result)
    return result


def _cancel_tasks(graph: Graph, tasks: list[str]) -> None:
    """The finalizer is spared, to record the outcome."""
    names = [qualified(*graph.handle.layout.path, task) for task in tasks if task != graph.finalizer]
    if calls := [f"SYSTEM$USER_TASK_CANCEL_ONGOING_EXECUTIONS({literal(name)})" for name in names]:
        rows_of(graph.connection, f"SELECT {', '.join(calls)}")


def _record_ending(run: Run, result: RunResult) -> None:
    """No finalizer need follow a root that was cancelled."""
    part, window = run.last_part, result.window
    row = {
        "RUN_ID": run.id,
        "KIND": "run",
        "OUTCOME": FAILED,
        "STARTED_AT": result.gate.started_at or part.scheduled_at,
        "WINDOW_START": window.start if window else None,
        "WINDOW_END": window.end if window else None,
        "ERROR": "\n".join(f"{step.name}: {step.error}" for step in result.failures)[:MAX_ERROR_LENGTH],
        "GRAPH_RUN_GROUP_ID": part.id,
        "ENDED_AT": audit.NOW,
    }
    (statement,) = audit.inserts(part.graph.handle.layout, {AUDIT: [row]})
    rows_of(part.graph.connection, statement)
