"""What every task depends on: the query that it starts from, and the statement that records its work."""

import json
from datetime import UTC, datetime, timedelta

from piste.client.doctor.assumptions.assumption import Assumption, expect
from piste.client.doctor.assumptions.scratch import Scratch
from piste.client.errors import ClientError
from piste.contract import audit, guards
from piste.contract.audit import context, retention, runs
from piste.contract.layout import AUDIT, FILES, GUARD, POSITIONS, PROCEDURE, Layout
from piste.contract.positions import Position, creation_and_rows, has_data, is_filled, version_of
from piste.contract.schedules import EPOCH
from piste.sql.quoting import block_literal, identifier, qualified
from piste.sql.tables import column_definitions

_STEP = "step"
_LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


def _with_tables(scratch: Scratch, prefix: str) -> Layout:
    layout = Layout(scratch.schema, prefix, scratch.database)
    for table in (AUDIT, POSITIONS, FILES):
        scratch.sql(f"CREATE TABLE {layout.name(table)} ({column_definitions(audit.COLUMNS[table])})")
    return layout


def _record(scratch: Scratch, layout: Layout, position: Position, *rows: audit.Row) -> None:
    for statement in audit.inserts(layout, {AUDIT: rows, POSITIONS: [position.row(_STEP)]}):
        scratch.sql(statement)


def _guard(scratch: Scratch) -> None:
    layout = _with_tables(scratch, "GUARD_")
    calls, stream = layout.name("CALLS"), layout.name("STREAM")
    _record(scratch, layout, Position(settled=True, streams={"a": "1", "b": "2"}))
    scratch.sql(f"CREATE TABLE {calls} (ARGUMENT VARCHAR)")
    scratch.sql(f"CREATE STREAM {stream} ON TABLE {layout.name(FILES)}")
    runtime = f"BEGIN INSERT INTO {calls} SELECT :description; RETURN ''; END"
    for name, arguments, body in (
        (PROCEDURE, ["description"], runtime),
        (GUARD, context.GUARD_ARGUMENTS, context.guard_procedure(layout)),
    ):
        scratch.sql(
            f"CREATE PROCEDURE {layout.name(name)}({', '.join(f'{each} VARCHAR' for each in arguments)}) "
            f"RETURNS VARCHAR LANGUAGE SQL EXECUTE AS CALLER AS {block_literal(body)}"
        )
    table = layout.name(POSITIONS)
    facts = {
        "changes": has_data(stream),
        "filled": is_filled(table),
        "target": version_of(table),
        "form": f"NVL({guards.form_of([table])}, 'tagged')",  # as it is if its database has a tag
        "table": creation_and_rows(table),
        "scheduled": runs.first_scheduled(),
    }
    holes = context.holes([_STEP], facts)
    tasks = {"GUARD_BUSY": "UP_TO_DATE", "GUARD_IDLE": "OWN:streams = OBJECT_CONSTRUCT('b', '2', 'a', '1')"}
    for task, no_work in tasks.items():
        call = f"CALL {layout.name(GUARD)}({', '.join(map(block_literal, (task, *holes, no_work)))})"
        scratch.sql(f"CREATE TASK {scratch.name(task)} WAREHOUSE = {identifier(scratch.warehouse)} AS {call}")
        scratch.sql(f"EXECUTE TASK {scratch.name(task)}")
    ended = {task: scratch.wait_for_task(task) for task in tasks}
    expect("the tasks' errors", [row["ERROR_MESSAGE"] for row in ended.values() if row["STATE"] != "SUCCEEDED"], [])
    given = dict(row["ARGUMENT"].partition(context.SEPARATOR)[::2] for row in scratch.sql(f"SELECT * FROM {calls}"))
    expect("the tasks that went on to their work", sorted(given), ["GUARD_BUSY"])
    expect("whether the query worked", bool(given["GUARD_BUSY"]), True)
    found = json.loads(given["GUARD_BUSY"])
    expect("the run's group", found.get("group"), ended["GUARD_BUSY"]["GRAPH_RUN_GROUP_ID"])
    expect("the facts that had a value", sorted(found["facts"]), sorted(facts))
    expect("two facts", (found["facts"]["changes"], found["facts"]["filled"]), (False, True))
    since = runs.scheduled_since(EPOCH + timedelta(seconds=found["facts"]["scheduled"]))
    history = f"{identifier(scratch.database)}.INFORMATION_SCHEMA.TASK_HISTORY(TASK_NAME => 'GUARD_BUSY', {since})"
    groups = [row["GRAPH_RUN_GROUP_ID"] for row in scratch.sql(f"SELECT * FROM TABLE({history})")]
    expect("whether the history since the run was due has it", found["group"] in groups, True)


def _one_insert(scratch: Scratch) -> None:
    layout = _with_tables(scratch, "RECORD_")
    own, version = layout.name(AUDIT), version_of(layout.name(FILES))
    row = {"KIND": "gate", "STARTED_AT": _LONG_AGO, "ENDED_AT": audit.NOW, "FILES": ["a"], "DETAILS": {"value": "1"}}
    scratch.sql(f"INSERT INTO {layout.name(FILES)} (FORMAT) SELECT 0")
    scratch.sql("BEGIN TRANSACTION")
    try:
        _record(scratch, layout, Position(), row)
    finally:
        scratch.sql("ROLLBACK")
    _record(scratch, layout, Position(target_version=audit.Computed(version)), row, row | {"ENDED_AT": _LONG_AGO})
    scratch.sql(retention.trim(layout, datetime(2021, 1, 1, tzinfo=UTC), has_files=True))
    kept = scratch.sql(f"SELECT FILES[0]::VARCHAR AS FILE, DETAILS:value::VARCHAR AS VALUE FROM {own}")
    expect("the audit", kept, [{"FILE": "a", "VALUE": "1"}])
    positions = scratch.sql(f"SELECT STEP, VERSION FROM {layout.name(POSITIONS)}")
    expect("the positions", positions, [{"STEP": _STEP, "VERSION": scratch.value(f"SELECT {version}")}])


def _row_count(scratch: Scratch) -> None:
    table = scratch.name("COUNTED")
    for change, rows in (
        (f"CREATE TABLE {table} (N INT)", 0),
        (f"INSERT INTO {table} SELECT 1", 1),
        (f"TRUNCATE TABLE {table}", 0),
    ):
        scratch.sql(change)
        (shown,) = scratch.sql(f"SHOW TABLES LIKE 'COUNTED' IN SCHEMA {qualified(scratch.database, scratch.schema)}")
        created = (shown["created_on"] - EPOCH) // timedelta(microseconds=1)
        told = json.loads(scratch.value(f"SELECT {creation_and_rows(table)}"))
        expect(f"INFORMATION_SCHEMA.TABLES after {change.split()[0]}", told, {"created": created, "rows": rows})
        expect(f"the rows in SHOW TABLES after {change.split()[0]}", shown["rows"], rows)


def _hidden_rows(scratch: Scratch) -> None:
    table, policy = scratch.name("FILTERED"), scratch.name("NO_ROWS")
    try:
        scratch.sql(f"CREATE ROW ACCESS POLICY {policy} AS (N INT) RETURNS BOOLEAN -> FALSE")
    except ClientError as error:
        if "unsupported feature" in str(error).lower():  # the edition has no policies, so nothing depends on this
            return
        raise
    scratch.sql(f"CREATE TABLE {table} (N INT) WITH ROW ACCESS POLICY {policy} ON (N)")
    scratch.sql(f"INSERT INTO {table} SELECT 1")
    told = json.loads(scratch.value(f"SELECT {creation_and_rows(table)}"))
    scratch.sql(f"DROP TABLE {table}")
    expect("ROW_COUNT of a table whose only row is hidden", told.get("rows"), 1)


ASSUMPTIONS = (
    Assumption(
        "task-guard",
        "A SQL procedure that a task calls can read the run's facts and a step's position in one query.",
        "every run of a pipeline",
        _guard,
    ),
    Assumption(
        "audit-insert",
        "One INSERT ALL stores objects, times and a table's change token, and one DELETE applies a retention.",
        "every run of a pipeline",
        _one_insert,
    ),
    Assumption(
        "table-row-count",
        "INFORMATION_SCHEMA.TABLES and SHOW TABLES give the same time of creation, and a row count that is never late.",
        "telling a duplicate file from one that a truncated table needs again",
        _row_count,
    ),
    Assumption(
        "hidden-row-count",
        "ROW_COUNT in INFORMATION_SCHEMA.TABLES includes the rows that a row access policy hides.",
        "stopping a step from which a policy hides rows",
        _hidden_rows,
    ),
)
