"""What TASK_HISTORY, which keeps seven days, tells of runs. For a plain graph, which has no audit, that is all."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta

from piste.client.errors import ClientError
from piste.client.pipelines.graph import MAX_HISTORY_ROWS, Graph
from piste.client.statements import Row
from piste.contract.audit.runs import scheduled_since
from piste.sql.quoting import literal, literals

MAX_PAGES = 10

_KEPT = timedelta(days=7) - timedelta(minutes=10)
_QUEUED = timedelta(hours=1)  # how long before a run's first record its tasks may have been scheduled

_COLUMNS = (
    "GRAPH_RUN_GROUP_ID, NAME, STATE, ATTEMPT_NUMBER, SCHEDULED_FROM, SCHEDULED_TIME, QUERY_START_TIME, "
    "COMPLETED_TIME, ERROR_MESSAGE, RETURN_VALUE"
)
_STARTED = "STATE <> 'SCHEDULED' AND (STATE <> 'CANCELLED' OR QUERY_START_TIME IS NOT NULL)"


def task_runs(graph: Graph, limit: int, run: str | None, skipped: bool) -> dict[str, list[Row]]:
    """The rows of the latest runs, or of those whose id begins with `run`. Earlier attempts come first."""
    conditions = [_STARTED] if skipped else [_STARTED, "STATE <> 'SKIPPED'"]
    if run is not None:
        conditions.append(f"STARTSWITH(GRAPH_RUN_GROUP_ID, {literal(run)})")
    roots = graph.history(
        "GRAPH_RUN_GROUP_ID, MIN(SCHEDULED_TIME) AS BEGAN",
        f"{' AND '.join(conditions)} GROUP BY GRAPH_RUN_GROUP_ID ORDER BY BEGAN DESC LIMIT {2 if run else limit}",
        f"TASK_NAME => {literal(graph.root)}",
    )
    by_run = defaultdict(list)
    for row in sorted(_rows_of(graph, roots) if roots else (), key=lambda row: row["ATTEMPT_NUMBER"]):
        by_run[row["GRAPH_RUN_GROUP_ID"]].append(row)
    return by_run


def last_attempts(
    graphs: Sequence[Graph], groups: Collection[str], began: datetime, ended: datetime | None, now: datetime
) -> dict[str, Row]:
    """By task, its last attempt in one run, with the QUERY_TEXT that it ran. Empty for a run that is too old."""
    if not groups or (ended and now - ended > _KEPT):
        return {}
    times = [scheduled_since(began - _QUEUED), *([_scheduled_until(ended)] if ended else [])]
    where = f"{_STARTED} AND GRAPH_RUN_GROUP_ID IN ({literals(sorted(groups))}) ORDER BY ATTEMPT_NUMBER"
    return {row["NAME"]: row for graph in graphs for row in graph.history(f"{_COLUMNS}, QUERY_TEXT", where, *times)}


def _scheduled_until(moment: datetime) -> str:
    return f"SCHEDULED_TIME_RANGE_END => DATEADD('MILLISECOND', 1, TO_TIMESTAMP_LTZ({literal(moment)}))"


def _rows_of(graph: Graph, roots: Sequence[Row]) -> Iterator[Row]:
    """Pages back to the first of the runs. Each page also gives its oldest row, at which the next one ends."""
    ids = {root["GRAPH_RUN_GROUP_ID"] for root in roots}
    since, until = scheduled_since(roots[-1]["BEGAN"]), list[str]()
    for _ in range(MAX_PAGES):
        rows = graph.history(
            f"{_COLUMNS}, COUNT(*) OVER () AS LISTED",
            f"TRUE QUALIFY GRAPH_RUN_GROUP_ID IN ({literals(sorted(ids))}) "
            "OR ROW_NUMBER() OVER (ORDER BY SCHEDULED_TIME) = 1 ORDER BY SCHEDULED_TIME",
            since,
            *until,
            limit=MAX_HISTORY_ROWS,
        )
        yield from (row for row in rows if row["GRAPH_RUN_GROUP_ID"] in ids)
        if not rows or rows[0]["LISTED"] < MAX_HISTORY_ROWS:
            return
        until = [_scheduled_until(rows[0]["SCHEDULED_TIME"])]
    raise ClientError(
        f"the tasks of {graph.handle.name!r} have run over {MAX_PAGES * MAX_HISTORY_ROWS:,} times since then; "
        "ask for fewer or later runs, or query SNOWFLAKE.ACCOUNT_USAGE.TASK_HISTORY"
    )
