"""Starts a failed run again at its failed tasks."""

import shlex
from collections.abc import Callable, Sequence

from piste.client import times
from piste.client.errors import ClientError
from piste.client.pipelines.following import GraphRun
from piste.client.pipelines.graph import Graph
from piste.client.pipelines.history import RunRecord, read_history
from piste.client.pipelines.results import window_in
from piste.client.pipelines.runs import Run
from piste.client.pipelines.starting import is_busy, wait_for_deploy, wait_until_idle
from piste.client.polling import polls
from piste.client.statements import Row, rows_of
from piste.contract.audit import FAILED, restores, windows as recorded
from piste.contract.run_state import RunState
from piste.sql.quoting import literal

RUNS_SEARCHED = 20
MAX_STEPS_NAMED = 20
LOST_SECONDS = 30.0


def retry(graphs: Sequence[Graph], run: str | None, on_wait: Callable[[], object]) -> Run:
    first = graphs[0]
    wait_until_idle(graphs, on_wait)
    wait_for_deploy(first.connection, first.handle)
    failed = _failed_run(graphs, run)
    root, group = failed.last_group or (first.root, failed.id)
    instead = f"Start it afresh with `{_command_for(first, failed)}`"
    if not (graph := next((graph for graph in graphs if graph.root == root), None)):
        raise ClientError(f"run {failed.id} cannot be retried, because the pipeline has changed since. {instead}")
    before = max((row["ATTEMPT_NUMBER"] for row in _attempts(graph, group, 0) if row["BEGUN"]), default=0)
    try:
        rows_of(graph.connection, f"EXECUTE TASK {graph.root_sql} RETRY GRAPH RUN GROUP {literal(group)}")
    except ClientError as error:
        if "retry" not in str(error).lower():
            raise
        why = "the pipeline has changed since" if "modified" in str(error) else f"Snowflake says: {error}"
        raise ClientError(f"run {failed.id} cannot be retried, because {why.rstrip('.')}. {instead}") from None
    began = _await_attempt(graph, group, before)
    kept = (step for step in (*failed.own_tasks, *failed.steps) if step.outcome != FAILED)
    return Run(graphs, failed.id, GraphRun(graph, began, began["ATTEMPT_NUMBER"]), kept)


def _failed_run(graphs: Sequence[Graph], run: str | None) -> RunRecord:
    first, name = graphs[0], graphs[0].handle.name
    records = read_history(graphs, RUNS_SEARCHED, run, skipped=run is not None)
    if not records:
        raise ClientError(f"pipeline {name!r} has no recent run to retry; start one with `piste run {name}`")
    if (record := records[0]).outcome != FAILED:
        older = next((other for other in records if other.outcome == FAILED and not _is_mended(first, other)), None)
        hint = f"; for an earlier one that did, use `piste retry {name} --run {older.id}`" if older else ""
        which = f"run {record.id}" if run else "the last run"
        raise ClientError(f"there is nothing to retry: {which} of {name!r} did not fail{hint}")
    if run and not first.model.plain and rows_of(first.connection, restores.was_undone(first.handle.layout, record.id)):
        raise ClientError(
            f"there is nothing to retry: a restore has taken run {record.id} back; use `piste run {name}`"
        )
    if run and record.window and _is_mended(first, record):
        raise ClientError(
            f"there is nothing to retry: another run has succeeded for {times.shown_window(record.window, first.zone)}"
            f"; to run that window again, use `{_command_for(first, record).removesuffix(' --force')} --force`"
        )
    return record


def _is_mended(graph: Graph, failed: RunRecord) -> bool:
    if not failed.window:
        return False
    done = rows_of(graph.connection, recorded.succeeded(graph.handle.layout, *failed.window))
    return failed.window in map(window_in, done)


def _command_for(graph: Graph, failed: RunRecord) -> str:
    """One that asks for the same window, steps and parameters."""
    words, window = ["piste", "run", graph.handle.name], failed.window
    state = RunState.in_details(next((task.details for task in failed.own_tasks if task.name == "gate"), {}))
    if state.correction:
        return state.correction.command
    if window and graph.schedule and graph.schedule.window_at(window.start) == window:
        words += ["--window", times.typed(window.start, graph.zone)]
    elif window and state.chosen:
        words += ["--from", times.typed(window.start, graph.zone), "--to", times.typed(window.end, graph.zone)]
    if len(steps := state.steps or []) <= MAX_STEPS_NAMED:
        words += [f"--step={step}" for step in steps]
    if state.token and graph.gate:
        asked = (item for item in state.parameters.items() if item not in graph.gate.parameters.items())
        words += [f"--param={name}={value}" for name, value in asked if name in graph.gate.parameters]
    return shlex.join([*words, "--force"] if state.force else words)


def _await_attempt(graph: Graph, group: str, before: int) -> Row:
    """Snowflake sets no time by which a task starts, so one that is scheduled is waited for."""
    hopeful_at = 0.0
    for waited in polls(eager=True):
        attempts = _attempts(graph, group, before)
        if begun := [row for row in attempts if row["BEGUN"]]:
            return begun[0]
        if attempts or is_busy([graph]):
            hopeful_at = waited
        elif waited - hopeful_at > LOST_SECONDS:
            break
    name = graph.handle.name
    raise ClientError(
        f"Snowflake accepted the retry of {name!r}, but has not scheduled it in {LOST_SECONDS:.0f} seconds; another "
        f"request may have replaced it. Look at `piste history {name}`, then retry again"
    )


def _attempts(graph: Graph, group: str, after: int) -> list[Row]:
    return graph.history(
        "GRAPH_RUN_GROUP_ID, ATTEMPT_NUMBER, MIN(SCHEDULED_TIME) AS SCHEDULED_TIME, "
        "COUNT_IF(STATE <> 'SCHEDULED') AS BEGUN",
        f"GRAPH_RUN_GROUP_ID = {literal(group)} AND ATTEMPT_NUMBER > {after} "
        "GROUP BY GRAPH_RUN_GROUP_ID, ATTEMPT_NUMBER ORDER BY ATTEMPT_NUMBER",
    )
