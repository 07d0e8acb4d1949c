"""TASK_HISTORY, CURRENT_TASK_GRAPHS, COMPLETE_TASK_GRAPHS and NOTIFICATION_HISTORY."""

import json
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from piste.local.core.objects import only, visible
from piste.local.core.privileges import ADMINISTRATOR
from piste.local.core.registry import table_function
from piste.local.core.results import Result
from piste.local.core.session import Session
from piste.local.errors import compilation
from piste.local.syntax.binding import literal
from piste.local.syntax.parsing import parse_name
from piste.local.syntax.types import INTEGER, LTZ, OBJECT, TEXT, SqlType
from piste.local.tasks.privileges import Watched
from piste.local.tasks.runs import FAILURES, KEPT_SECONDS, Run
from piste.local.tasks.scheduler import scheduler_of

DAY = 86_400
MAX_ROWS = 10_000
START, END = "SCHEDULED_TIME_RANGE_START", "SCHEDULED_TIME_RANGE_END"
_NUMBERS = ("_VERSION", "RUN_ID", "_NUMBER", "JOB_ID", "FIRST_ERROR_CODE")


def _columns(names: str) -> dict[str, SqlType]:
    return {
        name: LTZ if name.endswith("_TIME") else INTEGER if name.endswith(_NUMBERS) else TEXT for name in names.split()
    } | {"BACKFILL_INFO": OBJECT}


TASK_COLUMNS = _columns(
    "QUERY_ID NAME DATABASE_NAME SCHEMA_NAME QUERY_TEXT CONDITION_TEXT STATE ERROR_CODE ERROR_MESSAGE SCHEDULED_TIME "
    "QUERY_START_TIME NEXT_SCHEDULED_TIME COMPLETED_TIME ROOT_TASK_ID GRAPH_VERSION RUN_ID RETURN_VALUE SCHEDULED_FROM "
    "ATTEMPT_NUMBER CONFIG QUERY_HASH QUERY_HASH_VERSION QUERY_PARAMETERIZED_HASH QUERY_PARAMETERIZED_HASH_VERSION "
    "GRAPH_RUN_GROUP_ID BACKFILL_INFO SPCS_JOB_ID GRAPH_ID"
)
COMPLETE_COLUMNS = _columns(
    "ROOT_TASK_NAME DATABASE_NAME SCHEMA_NAME STATE SCHEDULED_FROM FIRST_ERROR_TASK_NAME FIRST_ERROR_CODE "
    "FIRST_ERROR_MESSAGE SCHEDULED_TIME QUERY_START_TIME NEXT_SCHEDULED_TIME COMPLETED_TIME ROOT_TASK_ID GRAPH_VERSION "
    "RUN_ID ATTEMPT_NUMBER CONFIG GRAPH_RUN_GROUP_ID BACKFILL_INFO GRAPH_ID GRAPH_NAME"
)
CURRENT_COLUMNS = {name: type_ for name, type_ in COMPLETE_COLUMNS.items() if name != "COMPLETED_TIME"}
NOTIFICATION_COLUMNS = {
    **dict.fromkeys(["CREATED", "PROCESSED"], LTZ),
    **dict.fromkeys(["MESSAGE_SOURCE", "INTEGRATION_NAME", "STATUS", "ERROR_MESSAGE", "ID"], TEXT),
    "ATTEMPT": INTEGER,
    "MESSAGE_SOURCE_INFO": OBJECT,
}
TASK_ARGUMENTS = (START, END, "RESULT_LIMIT", "TASK_NAME", "DATABASE_NAME", "SCHEMA_NAME", "ERROR_ONLY", "ROOT_TASK_ID")


@table_function("TASK_HISTORY")
def task_history(session: Session, arguments: dict[str, Any]) -> Result:
    only(arguments, TASK_ARGUMENTS, "TASK_HISTORY")
    given = {name: value for name, value in arguments.items() if value is not None}
    if "SCHEMA_NAME" in given and "DATABASE_NAME" not in given:
        raise compilation("TASK_HISTORY needs DATABASE_NAME when it is given SCHEMA_NAME.")
    now, limit = session.engine.clock.now().timestamp(), _limit(given, 100)
    start = _seconds(session, given[START]) if START in given else now - 7 * DAY
    end = _seconds(session, given[END]) if END in given else now + 8 * DAY
    if min(start, end) < now - 7 * DAY - 60:  # a minute's grace, as the argument was computed a moment ago
        raise compilation("Cannot retrieve data from more than 7 days ago.", 2019, "0A000")
    equal = {name.lower(): parse_name(given[name])[-1] for name in ("DATABASE_NAME", "SCHEMA_NAME") if name in given}
    equal |= {"root_task_id": str(given["ROOT_TASK_ID"])} if "ROOT_TASK_ID" in given else {}
    conditions = {f"{column} = ?": (value,) for column, value in equal.items()} | _filters(given, "TASK_NAME")
    scheduler, watched = scheduler_of(session.engine), _watched(session)
    conditions |= watched.condition()
    with session.engine.catalog.lock:  # so that a run which starts just now is seen once
        runs = scheduler.logs.tasks.find(conditions | {"scheduled_time BETWEEN ? AND ?": (start, end)}, limit)
        upcoming = [] if given.get("ERROR_ONLY") else scheduler.upcoming()
    for root, run in upcoming:
        wanted = watched.includes(run) and all(getattr(run, column) == value for column, value in equal.items())
        if wanted and start <= run.scheduled_time <= end and _is_named(run, given.get("TASK_NAME")):
            runs.append(replace(run, query_text=root.definition, condition_text=root.condition))
    return _result(TASK_COLUMNS, sorted(runs, key=lambda run: -run.scheduled_time)[:limit])


@table_function("COMPLETE_TASK_GRAPHS")
def complete_task_graphs(session: Session, arguments: dict[str, Any]) -> Result:
    only(arguments, ("RESULT_LIMIT", "ROOT_TASK_NAME", "ERROR_ONLY"), "COMPLETE_TASK_GRAPHS")
    since = session.engine.clock.now().timestamp() - 3600
    conditions = _filters(arguments, "ROOT_TASK_NAME") | {"completed_time >= ? AND state != 'SKIPPED'": (since,)}
    conditions |= _watched(session).condition()
    with session.engine.catalog.lock:  # so that a run seen as complete no longer blocks the next
        runs = scheduler_of(session.engine).logs.graphs.find(conditions, _limit(arguments, 1000), by="completed_time")
    return _result(COMPLETE_COLUMNS, runs)


@table_function("CURRENT_TASK_GRAPHS")
def current_task_graphs(session: Session, arguments: dict[str, Any]) -> Result:
    only(arguments, ("RESULT_LIMIT", "ROOT_TASK_NAME"), "CURRENT_TASK_GRAPHS")
    scheduler, horizon = scheduler_of(session.engine), session.engine.clock.now().timestamp() + 8 * DAY
    with session.engine.catalog.lock:
        runs = [replace(request.run, state="EXECUTING") for request in scheduler.in_progress()]
        runs += [replace(run) for _, run in scheduler.upcoming() if run.scheduled_time <= horizon]
    runs = [run for run in filter(_watched(session).includes, runs) if _is_named(run, arguments.get("ROOT_TASK_NAME"))]
    return _result(CURRENT_COLUMNS, sorted(runs, key=lambda run: -run.scheduled_time)[: _limit(arguments, 1000)])


@table_function("NOTIFICATION_HISTORY")
def notification_history(session: Session, arguments: dict[str, Any]) -> Result:
    only(arguments, ("START_TIME", "END_TIME", "INTEGRATION_NAME", "RESULT_LIMIT"), "NOTIFICATION_HISTORY")
    given = {name: value for name, value in arguments.items() if value not in (None, "")}
    end = _seconds(session, given.get("END_TIME", session.engine.clock.now()))
    start = _seconds(session, given["START_TIME"]) if "START_TIME" in given else end - DAY
    if end - start > KEPT_SECONDS + 60:
        raise compilation("The time range of NOTIFICATION_HISTORY is at most 14 days.", 1008, "22023")
    name = parse_name(given["INTEGRATION_NAME"])[-1] if "INTEGRATION_NAME" in given else None
    usable = [entry.name for entry in visible(session, "INTEGRATION", ())]
    found = session.engine.store.execute(
        "SELECT created, integration, id, source, IIF(message IS NULL, 'TASK', 'STORED_PROCEDURE'),"
        " json_extract(message, '$.error') FROM notifications LEFT JOIN messages USING (id)"
        " WHERE created BETWEEN ?1 AND ?2 AND (?3 IS NULL OR integration = ?3)"
        " AND (?5 OR integration IN (SELECT value FROM json_each(?6))) ORDER BY created DESC LIMIT ?4",
        (start, end, name, _limit(given, 100), ADMINISTRATOR in session.rights.roles, json.dumps(usable)),
    )
    rows = (
        (
            *[datetime.fromtimestamp(at, UTC)] * 2,
            sender,
            integration,
            "FAILURE" if error else "SUCCESS",
            error,
            id_,
            1,
            source,
        )
        for at, integration, id_, source, sender, error in found
    )
    return Result.of(NOTIFICATION_COLUMNS, rows)


def _watched(session: Session) -> Watched:
    session.require_warehouse()
    session.engine.store.require_written()  # or a run that has ended would seem to go on
    return Watched(session)


def _limit(arguments: dict[str, Any], default: int) -> int:
    limit = arguments.get("RESULT_LIMIT", default)
    if not isinstance(limit, int) or not 1 <= limit <= MAX_ROWS:
        raise compilation(f"RESULT_LIMIT must be from 1 to {MAX_ROWS}, got {limit}.", 1008, "22023")
    return limit


def _filters(arguments: dict[str, Any], name_argument: str) -> dict[str, tuple[Any, ...]]:
    conditions: dict[str, tuple[Any, ...]] = {"state IN (?, ?, ?)": FAILURES} if arguments.get("ERROR_ONLY") else {}
    if arguments.get(name_argument) is not None:
        if not isinstance(arguments[name_argument], str):
            raise compilation(f"{name_argument} must be a string, got {arguments[name_argument]}.", 1008, "22023")
        conditions["name = ? COLLATE NOCASE"] = (arguments[name_argument],)
    return conditions


def _is_named(run: Run, name: object) -> bool:
    return name is None or run.name.upper() == str(name).upper()


def _seconds(session: Session, value: Any) -> float:
    if not (isinstance(value, datetime) and value.tzinfo):
        value = session.evaluate(f"{literal(value)}::TIMESTAMP_LTZ")
    return float(value.timestamp())


def _result(columns: dict[str, SqlType], runs: Iterable[Run]) -> Result:
    return Result.of(columns, (list(map(_row(run).get, columns)) for run in runs))


def _row(run: Run) -> dict[str, Any]:
    row = {
        name.upper(): datetime.fromtimestamp(value, UTC) if value and name.endswith("_time") else value
        for name, value in vars(run).items()
    }
    code = (
        None
        if run.error_code is None
        else f"{run.error_code:07d}"
        if run.state == "SKIPPED"
        else f"{run.error_code:06d}"
    )
    return row | {
        "ERROR_CODE": code,  # padded text
        "RUN_ID": int(run.original_scheduled_time * 1000),
        "ROOT_TASK_NAME": run.name,
        "FIRST_ERROR_CODE": run.error_code,
        "FIRST_ERROR_MESSAGE": run.error_message,
    }
