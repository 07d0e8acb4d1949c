"""Starts a run and finds it again.

EXECUTE TASK gives no run id and does not queue: a later request replaces one that is pending. So a request
carries a token in its config, and is made again if another run took its place.
"""

import json
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from piste.client.errors import ClientError
from piste.client.pipelines.graph import Graph, current_runs
from piste.client.pipelines.handle import Handle
from piste.client.polling import polls
from piste.client.statements import Row, rows_of
from piste.contract import deploy_notes, requests
from piste.contract.requests import RUN_KEY, Request
from piste.contract.signals import admit_sql
from piste.sql.quoting import literal

if TYPE_CHECKING:
    from snowflake.connector import SnowflakeConnection

REPLACED_SECONDS = 5.0  # how long a graph stays idle without our run before the request counts as replaced
LOST_SECONDS = 300.0
DEPLOY_SECONDS = 10.0

_ASKING = {requests.KEY, requests.CATCH_UP_KEY, RUN_KEY}
_FEW_RUNS, _MANY_RUNS = 10, 1_000  # of the root's history: at each poll, and before asking again


def start_run(graphs: Sequence[Graph], request: Request, on_wait: Callable[[], object]) -> Row:
    """Gives the root's history row once it has started. `on_wait` is called when another run is in the way."""
    graph, token = graphs[0], request.token
    depth = _FEW_RUNS
    while True:
        wait_until_idle(graphs, on_wait)
        wait_for_deploy(graph.connection, graph.handle)
        earlier, depth = _root_runs(graph, depth), _MANY_RUNS
        # A request that seemed replaced may only have been slow to show.
        if found := _ours(earlier, token):
            return found
        # Snowflake evaluates WHEN even so. No stream tells whether files wait, so under OnFiles every request passes.
        if graph.gate and graph.gate.condition and (request.force or request.correction or graph.gate.watched_stages):
            rows_of(graph.connection, admit_sql(graph.handle.layout, token))
        rows_of(graph.connection, f"EXECUTE TASK {graph.root_sql} USING CONFIG = {literal(request.config())}")
        if found := _await_start(graph, token, {row["GRAPH_RUN_GROUP_ID"] for row in earlier if _has_started(row)}):
            return found


def await_handover(graph: Graph, run_id: str, since: datetime) -> Row:
    """Gives the root's history row of a later graph, which the finalizer before it has asked for."""
    for waited in polls(eager=True):
        if found := _ours([row for row in _root_runs(graph) if row["SCHEDULED_TIME"] >= since], run_id):
            return found
        if waited > LOST_SECONDS:
            break
    raise ClientError(f"run {run_id} was handed over to {graph.root_sql}, which never began; look at its history")


def wait_until_idle(graphs: Sequence[Graph], on_wait: Callable[[], object]) -> None:
    for poll, _ in enumerate(polls(eager=True)):
        if not is_busy(graphs):
            return
        if poll == 0:
            on_wait()


def wait_for_deploy(connection: "SnowflakeConnection", handle: Handle) -> None:
    """Waits while a deploy holds the pipeline.

    EXECUTE TASK works on a suspended root, so it would run a graph that is half edited.
    """
    for waited in polls():
        notes = rows_of(connection, deploy_notes.listing(handle.layout.path))
        if not any(deploy_notes.forbids_new_runs(row["comment"]) for row in notes):
            return
        if waited > DEPLOY_SECONDS:
            raise ClientError(
                f"a deploy of {handle.name!r} is under way or was interrupted, so its graph may be half edited; "
                "wait for it, or run `pulumi up` again"
            )


def _await_start(graph: Graph, token: str, earlier: set[str]) -> Row | None:
    """None means that the request was replaced."""
    hopeful_at = 0.0
    for waited in polls(eager=True):
        runs = _root_runs(graph)
        if found := _ours(runs, token):
            return found
        if any(row["STATE"] == "SCHEDULED" and token in (row["CONFIG"] or "") for row in runs) or is_busy([graph]):
            hopeful_at = waited
        elif any(_has_started(row) and row["GRAPH_RUN_GROUP_ID"] not in earlier for row in runs):
            if waited - hopeful_at > REPLACED_SECONDS:
                return None
        elif waited - hopeful_at > LOST_SECONDS:
            break
    raise ClientError(
        f"Snowflake accepted the request to run {graph.handle.name!r}, but no run began in {LOST_SECONDS:.0f} seconds; "
        f"look at the history of task {graph.root_sql}"
    )


def is_busy(graphs: Sequence[Graph]) -> bool:
    return any(map(is_in_flight, current_runs(graphs)))


def is_in_flight(current: Row) -> bool:
    """It is executing, or is a pending request, catch-up or handover, which a request would replace or overtake."""
    return current["STATE"] == "EXECUTING" or not _ASKING.isdisjoint(json.loads(current["CONFIG"] or "{}"))


def _root_runs(graph: Graph, limit: int = _FEW_RUNS) -> list[Row]:
    return graph.history(
        "GRAPH_RUN_GROUP_ID, STATE, CONFIG, SCHEDULED_TIME, QUERY_START_TIME",
        "TRUE ORDER BY SCHEDULED_TIME DESC, ATTEMPT_NUMBER DESC",
        f"TASK_NAME => {literal(graph.root)}",
        limit=limit,
    )


def _ours(runs: list[Row], token: str) -> Row | None:
    """The first attempt, if a root that failed has been retried."""
    return next((row for row in reversed(runs) if token in (row["CONFIG"] or "") and _has_started(row)), None)


def _has_started(row: Row) -> bool:
    return row["STATE"] != "SCHEDULED" and (row["STATE"] != "CANCELLED" or row["QUERY_START_TIME"] is not None)
