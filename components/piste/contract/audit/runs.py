"""The audit's queries about runs and their tasks."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from uuid import uuid4

from ...sql.quoting import literal, literals
from ..layout import AUDIT, POSITIONS, Layout
from . import ACTIONS, AUDIT_COLUMNS, FAILED, NOW, SKIPPED, SUCCEEDED, inserts
from .restores import still_counts

ENDING = "ending"  # the kind of a row for one of the user's endings
COMPARISON = "compare"  # the kind of a row that belongs to no run

_FIELDS = ", ".join(AUDIT_COLUMNS)
# Snowflake retries a run for 14 days, and a run takes up to 7. This spares a query the older part of the audit.
RECENT_DAYS = 30
RECENT = f"ENDED_AT > DATEADD(DAY, -{RECENT_DAYS}, CURRENT_TIMESTAMP())"
_IDLE_GATE = f"KIND = 'gate' AND OUTCOME = {literal(SKIPPED)}"
_WHOLE_SUCCESS = (
    f"KIND = 'run' AND OUTCOME = {literal(SUCCEEDED)} AND DETAILS:steps IS NULL AND DETAILS:correction IS NULL"
)
_SECONDS = "DATEDIFF('MILLISECOND', STARTED_AT, ENDED_AT) / 1000"


def task_info(key: str) -> str:
    return f"SYSTEM$TASK_RUNTIME_INFO({literal(key)})"


def first_scheduled() -> str:
    """When the running graph's first attempt was due, in seconds since the epoch."""
    moment = task_info("CURRENT_TASK_GRAPH_ORIGINAL_SCHEDULED_TIMESTAMP")
    return f"DATE_PART(EPOCH_SECOND, TRY_TO_TIMESTAMP_LTZ({moment}::VARCHAR, 'AUTO'))"


def scheduled_since(moment: datetime) -> str:
    """The argument that keeps TASK_HISTORY to the runs from then on. It refuses a time more than 7 days ago."""
    start = f"TO_TIMESTAMP_LTZ({literal(moment - timedelta(seconds=1))})"
    return (
        f"SCHEDULED_TIME_RANGE_START => GREATEST({start}, DATEADD('MINUTE', -{7 * 24 * 60 - 5}, CURRENT_TIMESTAMP()))"
    )


def current_graphs(root: str) -> str:
    return f"TABLE(INFORMATION_SCHEMA.CURRENT_TASK_GRAPHS(ROOT_TASK_NAME => {literal(root)}))"


def graph_version() -> str:
    """A number that rises whenever a task of the running graph has been changed."""
    return (
        "SELECT MAX(GRAPH_VERSION) FROM TABLE(INFORMATION_SCHEMA.CURRENT_TASK_GRAPHS(RESULT_LIMIT => 10000)) "
        f"WHERE GRAPH_RUN_GROUP_ID = {task_info('CURRENT_TASK_GRAPH_RUN_GROUP_ID')}"
    )


def open_windows(layout: Layout, root: str, but_group: str) -> str:
    """The windows of the graph's other runs that are in flight, and whether each is a correction."""
    executing = f"SELECT GRAPH_RUN_GROUP_ID FROM {current_graphs(root)} WHERE STATE = 'EXECUTING'"
    return (
        "SELECT WINDOW_START, WINDOW_END, DETAILS:settings:correction IS NOT NULL "
        f"FROM {layout.name(AUDIT)} WHERE {RECENT} AND KIND = 'gate' "
        f"AND OUTCOME = {literal(SUCCEEDED)} AND GRAPH_RUN_GROUP_ID IN ({executing}) "
        f"AND GRAPH_RUN_GROUP_ID <> {literal(but_group)}"
    )


def open_gate(layout: Layout, group: str) -> str:
    return _rows(
        layout,
        f"{RECENT} AND GRAPH_RUN_GROUP_ID = {literal(group)} AND KIND = 'gate' AND OUTCOME = {literal(SUCCEEDED)}",
    )


def closing(layout: Layout, run: str, history: str) -> str:
    """What a finalizer reads, as audit rows: the run's, every position, and its tasks' last attempts in `history`.

    A task that succeeded and wrote a row has the kind `ended`. For any other, DETAILS is its body.
    """
    audit = (
        f"{layout.name(AUDIT)} WHERE {RECENT} AND RUN_ID = {literal(run)} AND KIND NOT IN ('run', {literal(ENDING)})"
    )
    more = ["GRAPH_RUN_GROUP_ID", *(f"ROWS_{action.upper()}" for action in ACTIONS)]
    rest = ", ".join("NULL" for _ in more)
    is_told = "STATE = 'SUCCEEDED' AND TASK IS NOT NULL"
    return (
        f"SELECT KIND, STEP, TASK, OUTCOME, ERROR, TO_JSON(DETAILS) AS DETAILS, STARTED_AT, ENDED_AT, "
        f"{', '.join(more)} FROM {audit} UNION ALL "
        f"SELECT 'position', STEP, ENTRY, NULL, VERSION, TO_JSON(STATE), NULL, NULL, {rest} "
        f"FROM {layout.name(POSITIONS)} UNION ALL "
        f"SELECT IFF({is_told}, 'ended', 'history'), NULL, NAME, STATE, ERROR_MESSAGE, "
        f"IFF({is_told}, NULL, QUERY_TEXT), SCHEDULED_TIME, COMPLETED_TIME, {rest} FROM ("
        f"SELECT * FROM {history} QUALIFY ROW_NUMBER() OVER (PARTITION BY NAME ORDER BY ATTEMPT_NUMBER DESC) = 1) h "
        f"LEFT JOIN (SELECT DISTINCT TASK FROM {audit}) a ON TASK = NAME "
        "ORDER BY ENDED_AT, STARTED_AT"
    )


def tasks_of_group(layout: Layout, group: str, tasks: Iterable[str]) -> str:
    return _rows(
        layout, f"{RECENT} AND GRAPH_RUN_GROUP_ID = {literal(group)} AND KIND <> 'run' AND TASK IN ({literals(tasks)})"
    )


def endings_done(layout: Layout, run: str) -> str:
    """Each ending that has run, with the outcome that it followed."""
    return (
        f"SELECT STEP, DETAILS:after::VARCHAR FROM {layout.name(AUDIT)} "
        f"WHERE {RECENT} AND RUN_ID = {literal(run)} AND KIND = {literal(ENDING)} AND OUTCOME = {literal(SUCCEEDED)}"
    )


def returned_value(layout: Layout, run: str, step: str) -> str:
    """An idle step has a row here. One that failed has none, nor one that its WHEN skipped, whose kind is `task`."""
    return (
        f"SELECT DETAILS:value::VARCHAR FROM {layout.name(AUDIT)} WHERE {RECENT} AND RUN_ID = {literal(run)} "
        f"AND STEP = {literal(step)} AND OUTCOME <> {literal(FAILED)} AND KIND NOT IN ('gate', 'finalizer', 'task')"
    )


def returned_in_this_run(layout: Layout, step: str) -> str:
    """What a step has returned, for a task that does not know its run's id."""
    audit, group = layout.name(AUDIT), task_info("CURRENT_TASK_GRAPH_RUN_GROUP_ID")
    return (
        f"SELECT MAX_BY(DETAILS:value::VARCHAR, ENDED_AT) FROM {audit} WHERE {RECENT} AND STEP = {literal(step)} "
        f"AND KIND <> 'gate' AND RUN_ID IN (SELECT RUN_ID FROM {audit} WHERE {RECENT} AND GRAPH_RUN_GROUP_ID = {group})"
    )


def last_error(layout: Layout, run: str, step: str) -> str:
    return (
        f"SELECT ERROR FROM {layout.name(AUDIT)} WHERE RUN_ID = {literal(run)} AND STEP = {literal(step)} "
        f"AND OUTCOME = {literal(FAILED)} ORDER BY ENDED_AT DESC LIMIT 1"
    )


def last_gates_and_runs(layout: Layout, limit: int) -> str:
    return (
        f"SELECT {_FIELDS} FROM {layout.name(AUDIT)} WHERE KIND IN ('gate', 'run') ORDER BY ENDED_AT DESC LIMIT {limit}"
    )


def any_whole_success(layout: Layout) -> str:
    """A row if a run has succeeded with all of its steps, whatever its window."""
    return f"SELECT 1 FROM {layout.name(AUDIT)} WHERE {_WHOLE_SUCCESS} AND {still_counts(layout)} LIMIT 1"


def last_success_in_seconds(layout: Layout) -> str:
    """The MOMENT since the epoch at which a run last succeeded with all of its steps, or found no file to take."""
    return (
        f"SELECT DATE_PART(EPOCH_SECOND, MAX(ENDED_AT)) AS MOMENT FROM {layout.name(AUDIT)} "
        f"WHERE {_WHOLE_SUCCESS} OR KIND = 'run' AND DETAILS:idle::BOOLEAN"
    )


def latest(layout: Layout, limit: int, id_prefix: str | None, *, skipped: bool, days: int | None) -> str:
    """All rows of the latest runs within `days`, and whether the audit HAS_OLDER ones.

    Without `skipped`, such runs are passed over.
    """
    chosen = f" AND STARTSWITH(RUN_ID, {literal(id_prefix)})" if id_prefix else ""
    chosen += "" if skipped else f" AND OUTCOME <> {literal(SKIPPED)}"
    chosen += f" AND ENDED_AT > {_ago(days)}" if days else ""
    ids = (
        f"SELECT RUN_ID FROM {layout.name(AUDIT)} WHERE KIND IN ('gate', 'run'){chosen} "
        f"GROUP BY RUN_ID ORDER BY MAX(ENDED_AT) DESC LIMIT {limit}"
    )
    if not days:
        return _rows(layout, f"RUN_ID IN ({ids})", ", FALSE AS HAS_OLDER")
    older = f", (SELECT MIN(ENDED_AT) FROM {layout.name(AUDIT)}) <= {_ago(days)} AS HAS_OLDER"
    return _rows(layout, f"ENDED_AT > {_ago(days + RECENT_DAYS)} AND RUN_ID IN ({ids})", older)


def run_times(layout: Layout, days: int) -> str:
    """One row about the runs of the last days, with the audit's AGE. A run is idle if its gate started no step.

    SECONDS is the median of the others that needed no retry.
    """
    is_run, recent = "KIND = 'run'", _within(days)
    each_run = (
        f"SELECT MIN(IFF({is_run}, STARTED_AT, NULL)) AS STARTED_AT, MAX(IFF({is_run}, ENDED_AT, NULL)) AS ENDED_AT, "
        f"BOOLAND_AGG(KIND <> 'run' OR OUTCOME = {literal(SUCCEEDED)}) AS AT_ONCE, BOOLOR_AGG({_IDLE_GATE}) AS IDLE, "
        f"SUM(ARRAY_SIZE(FILES)) AS FILE_COUNT FROM {layout.name(AUDIT)} WHERE KIND IN ('run', 'gate', 'load') "
        f"AND {_within(days + RECENT_DAYS)} GROUP BY RUN_ID"
    )
    return (
        f"SELECT COUNT(IFF({recent}, 1, NULL)) AS RUNS, COUNT(IFF({recent} AND IDLE, 1, NULL)) AS IDLE_RUNS, "
        f"COUNT(IFF({recent} AND FILE_COUNT > 0, 1, NULL)) AS RUNS_WITH_FILES, "
        f"SUM(IFF({recent}, FILE_COUNT, NULL)) AS FILES, "
        f"MEDIAN(IFF({recent} AND AT_ONCE AND NOT IDLE, {_SECONDS}, NULL)) AS SECONDS, "
        f"MEDIAN(IFF({recent} AND IDLE, {_SECONDS}, NULL)) AS IDLE_SECONDS, "
        f"DATEDIFF('SECOND', (SELECT MIN(STARTED_AT) FROM {layout.name(AUDIT)}), CURRENT_TIMESTAMP()) AS AGE "
        f"FROM ({each_run})"
    )


def task_times(layout: Layout, days: int) -> str:
    """Each task's mean SECONDS in the runs that started steps, also those in which it was left out."""
    return (
        f"SELECT TASK, AVG({_SECONDS}) AS SECONDS FROM {layout.name(AUDIT)} "
        f"WHERE KIND NOT IN ('run', {literal(COMPARISON)}) AND NOT ({_IDLE_GATE}) AND {_within(days)} GROUP BY TASK"
    )


def record_comparison(layout: Layout, started_at: datetime, details: Mapping[str, object]) -> str:
    row = {"RUN_ID": str(uuid4()), "KIND": COMPARISON, "OUTCOME": SUCCEEDED, "DETAILS": details}
    return next(inserts(layout, {AUDIT: [{**row, "STARTED_AT": started_at, "ENDED_AT": NOW}]}))


def _within(days: int) -> str:
    return f"STARTED_AT >= {_ago(days)}"


def _ago(days: int) -> str:
    return f"DATEADD('DAY', -{days}, CURRENT_TIMESTAMP())"


def _rows(layout: Layout, where: str, more: str = "") -> str:
    return f"SELECT {_FIELDS}{more} FROM {layout.name(AUDIT)} WHERE {where} ORDER BY ENDED_AT, STARTED_AT"


def made_or_wrote(layout: Layout, step: str, table_created_at: datetime) -> str:
    """Returns a row if the step was running when its table was made, or has succeeded since."""
    made = f"TO_TIMESTAMP_LTZ({round(table_created_at.timestamp() * 1000)}, 3)"
    return (
        f"SELECT 1 FROM {layout.name(AUDIT)} WHERE STEP = {literal(step)} AND ENDED_AT >= {made} "
        f"AND (OUTCOME = {literal(SUCCEEDED)} OR STARTED_AT <= {made}) LIMIT 1"
    )
