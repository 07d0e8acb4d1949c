"""Past and present runs, from the audit, or for a plain graph from its tasks' history."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from piste.client.errors import ClientError
from piste.client.pipelines.graph import Graph, current_runs
from piste.client.pipelines.results import StepResult, recorded_step, task_result, window_in
from piste.client.pipelines.starting import is_in_flight
from piste.client.pipelines.task_history import task_runs
from piste.client.statements import Row, rows_of
from piste.contract.audit import FAILED, SKIPPED, SUCCEEDED, TASK_OUTCOMES, runs
from piste.contract.requests import RUN_KEY
from piste.contract.run_state import RunState
from piste.contract.schedules import Window
from piste.sql.quoting import literal

RUNNING = "running"
MAX_RUNS = 1_000

_CAUSES = {"SCHEDULE": "schedule", "TRIGGER": "stream", "EXECUTE TASK": "request", "EXECUTE_TASK": "request"}
_DAYS_SEARCHED = (30, None)
_SHOWN_ID = 8  # characters
_NEVER_ENDED = "it stopped before its finalizer recorded an outcome"


@dataclass(frozen=True)
class RunRecord:
    """One run in a pipeline's history.

    `outcome` is succeeded, failed, skipped or running. `steps` holds each declared step's last attempt.
    """

    id: str
    outcome: str
    started_at: datetime
    ended_at: datetime | None = None
    window: Window | None = None
    cause: str | None = None  # schedule, stream, catch-up or request
    correction: str | None = None  # rebuild, accept, unload or restore
    complete: bool = False  # whether it counts as its window's success
    partial: bool = False  # whether it was asked for some of the steps
    reason: str | None = None
    error: str | None = None
    steps: list[StepResult] = field(default_factory=list)
    own_tasks: list[StepResult] = field(default_factory=list)
    last_group: tuple[str, str] | None = None  # the root and run group of its first graph to fail, or else its last
    groups: frozenset[str] = frozenset()  # the run groups of all of its graphs
    failed_attempts: list[StepResult] = field(default_factory=list)  # after which a task ran again, oldest first

    @property
    def seconds(self) -> float | None:
        return (self.ended_at - self.started_at).total_seconds() if self.ended_at else None


def read_history(
    graphs: Sequence[Graph],
    limit: int,
    run: str | None = None,
    *,
    current: Sequence[Row] | None = None,
    skipped: bool = True,
) -> list[RunRecord]:
    """Latest first. `current` is what `current_runs` gave. Without `skipped`, such runs are passed over."""
    check_limit(limit)
    first, run = graphs[0], run and run.lower()
    in_flight = {run_id(row) for row in (current_runs(graphs) if current is None else current) if is_in_flight(row)}
    if first.model.plain:
        found = task_runs(first, limit, run, skipped)
        records = [_plain_record(first, id, rows, id in in_flight) for id, rows in found.items()]
    else:
        records = _audited_records(graphs, limit, run, skipped, in_flight)
    if run is not None and (len(records) != 1 or not run):
        problem = "several runs whose ids begin with" if records else "no run"
        name = first.handle.name
        raise ClientError(f"pipeline {name!r} has {problem} {run[:40]!r}; `piste history {name}` lists its runs")
    return sorted(records, key=lambda record: (record.outcome == RUNNING, _last_seen(record)), reverse=True)[:limit]


def _audited_records(
    graphs: Sequence[Graph], limit: int, run: str | None, skipped: bool, in_flight: set[str]
) -> list[RunRecord]:
    first = graphs[0]
    roots = _last_attempts(first, MAX_RUNS if run else limit)
    rows = _audit_rows(first, limit, run, skipped)
    # A run that began between these statements has no ending yet, and must not be taken for one that died.
    if any(id not in in_flight and all(row["KIND"] != "run" for row in found) for id, found in rows.items()):
        in_flight |= {run_id(row) for row in current_runs(graphs) if is_in_flight(row)}
        again = _audit_rows(first, limit, run, skipped)
        rows = {id: again.get(id, found) for id, found in rows.items()}
    records = [_record(graphs, id, found, id in in_flight, roots.get(id)) for id, found in rows.items()]
    # A gate that could not reach the runtime, or has only just begun, has written nothing.
    records += [
        _unrecorded(first, root, id in in_flight)
        for id, root in roots.items()
        if id not in rows and id.startswith(run or "") and (id in in_flight or _has_failed(root))
    ]
    return records


def check_limit(limit: int) -> None:
    if not 1 <= limit <= MAX_RUNS:
        raise ClientError(f"the history gives from 1 to {MAX_RUNS:,} runs, not {limit:,}; query the audit for more")


def run_id(current: Row) -> str:
    """A later graph's run carries the id of the first graph's."""
    return str(json.loads(current["CONFIG"] or "{}").get(RUN_KEY, current["GRAPH_RUN_GROUP_ID"]))


def _audit_rows(graph: Graph, limit: int, run: str | None, skipped: bool) -> dict[str, list[Row]]:
    """Reads further back only while runs are lacking. A short prefix may also be that of any older run."""
    for days in (None,) if run is not None and len(run) < _SHOWN_ID else _DAYS_SEARCHED:
        query = runs.latest(graph.handle.layout, 2 if run else limit, run, skipped=skipped, days=days)
        rows = rows_of(graph.connection, query)
        if rows and (len({row["RUN_ID"] for row in rows}) >= (1 if run else limit) or not rows[0]["HAS_OLDER"]):
            break
    by_run = defaultdict(list)
    for row in rows:
        by_run[row["RUN_ID"]].append(row)
    return by_run


def _last_attempts(graph: Graph, limit: int) -> dict[str, Row]:
    rows = graph.history(
        "GRAPH_RUN_GROUP_ID, STATE, ERROR_MESSAGE, SCHEDULED_TIME, COMPLETED_TIME",
        "STATE <> 'SCHEDULED' AND QUERY_START_TIME IS NOT NULL OR STARTSWITH(STATE, 'FAILED') ORDER BY ATTEMPT_NUMBER",
        f"TASK_NAME => {literal(graph.root)}",
        limit=limit + 1,  # the next tick has a row too
    )
    return {row["GRAPH_RUN_GROUP_ID"]: row for row in rows}


def _record(graphs: Sequence[Graph], id: str, rows: list[Row], in_flight: bool, root: Row | None) -> RunRecord:
    latest = {row["TASK"]: row for row in rows if row["KIND"] != "run"}
    tasks = sorted(map(recorded_step, latest.values()), key=lambda step: step.started_at or datetime.min)
    gates = [row for row in rows if row["KIND"] == "gate"]
    own = {task for graph in graphs for task in graph.tasks.keys() - graph.steps.keys()}
    own |= {task for task, row in latest.items() if row["KIND"] in ("gate", "finalizer")}
    ending = next((row for row in reversed(rows) if row["KIND"] == "run"), None)
    if ending and in_flight and (ending["OUTCOME"] == FAILED or ending["ENDED_AT"] < rows[-1]["ENDED_AT"]):
        ending = None  # it is being retried, or may be
    details = json.loads((ending and ending["DETAILS"]) or "{}")
    gate = recorded_step(latest[gates[0]["TASK"]]) if gates else None
    state = RunState.in_details(gate.details if gate else {})
    error = ending["ERROR"] if ending else None
    if not (ending or in_flight):
        errors = [f"{step.name}: {step.error}" for step in tasks if step.error]
        error = "\n".join(errors) or (root and root["ERROR_MESSAGE"]) or _NEVER_ENDED
    failed_in = {row["GRAPH_RUN_GROUP_ID"] for row in latest.values() if row["OUTCOME"] == FAILED}
    resumed = [row for row in gates if row["GRAPH_RUN_GROUP_ID"] in failed_in] or gates[-1:]
    return RunRecord(
        id=id,
        outcome=ending["OUTCOME"] if ending else RUNNING if in_flight else FAILED,
        started_at=min(row["STARTED_AT"] for row in rows).astimezone(UTC),
        ended_at=None if in_flight and not ending else rows[-1]["ENDED_AT"].astimezone(UTC),
        window=gate.window if gate else window_in(ending) if ending else None,
        cause=state.cause or details.get("cause"),
        correction=state.correction.kind if state.correction else None,
        complete=details.get("complete", bool(ending and ending["OUTCOME"] == SUCCEEDED)),
        partial=state.steps is not None or "steps" in details,
        reason=gate.reason if gate else None,
        error=error,
        steps=[step for step in tasks if step.task not in own],
        own_tasks=[step for step in tasks if step.task in own],
        last_group=(resumed[0]["TASK"], resumed[0]["GRAPH_RUN_GROUP_ID"]) if gates else (graphs[0].root, id),
        groups=frozenset(row["GRAPH_RUN_GROUP_ID"] for row in rows),
        failed_attempts=[
            recorded_step(row)
            for row in rows
            if row["KIND"] != "run" and row["OUTCOME"] == FAILED and row is not latest[row["TASK"]]
        ],
    )


def _plain_record(graph: Graph, id: str, rows: list[Row], in_flight: bool) -> RunRecord:
    latest = {row["NAME"]: row for row in rows}
    ended = [row for row in latest.values() if row["STATE"] in TASK_OUTCOMES]
    ended.sort(key=lambda row: row["COMPLETED_TIME"] or row["SCHEDULED_TIME"])
    steps = [task_result(row) for row in ended]
    errors = [f"{step.name}: {step.error}" for step in steps if step.error]
    skipped = any(step.task == graph.root and step.outcome == SKIPPED for step in steps)
    running = in_flight or len(ended) < len(latest)
    outcome = RUNNING if running else FAILED if errors else SKIPPED if skipped else SUCCEEDED
    return RunRecord(
        id=id,
        outcome=outcome,
        started_at=min(row["SCHEDULED_TIME"] for row in rows).astimezone(UTC),
        ended_at=None if running else (ended[-1]["COMPLETED_TIME"] or ended[-1]["SCHEDULED_TIME"]).astimezone(UTC),
        cause=_CAUSES.get(rows[0]["SCHEDULED_FROM"]),
        complete=outcome == SUCCEEDED,
        reason="the root's condition was false" if skipped else None,
        error=None if running else "\n".join(errors) or None,
        steps=steps,
        last_group=(graph.root, id),
        groups=frozenset([id]),
        failed_attempts=[task_result(row) for row in rows if _has_failed(row) and row is not latest[row["NAME"]]],
    )


def _unrecorded(graph: Graph, root: Row, in_flight: bool) -> RunRecord:
    id, began = root["GRAPH_RUN_GROUP_ID"], root["SCHEDULED_TIME"].astimezone(UTC)
    if in_flight:
        return RunRecord(id, RUNNING, began, last_group=(graph.root, id))
    ended, error = (root["COMPLETED_TIME"] or began).astimezone(UTC), root["ERROR_MESSAGE"] or root["STATE"].lower()
    return RunRecord(id, FAILED, began, ended, error=f"gate: {error}", last_group=(graph.root, id))


def _has_failed(attempt: Row) -> bool:
    return TASK_OUTCOMES.get(attempt["STATE"]) == FAILED


def _last_seen(record: RunRecord) -> datetime:
    return record.ended_at or record.started_at
