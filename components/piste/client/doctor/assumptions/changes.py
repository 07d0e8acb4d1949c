"""How Piste learns that something has changed: change tokens, digests of DDL, and streams."""

from io import BytesIO

from piste.client.doctor.assumptions.assumption import Assumption, expect
from piste.client.doctor.assumptions.scratch import Scratch
from piste.client.statements import clear_errors
from piste.contract.edits import time_of
from piste.contract.positions import DDL, has_data, version_of
from piste.contract.restoring.past import at
from piste.contract.restoring.streams import moment_of
from piste.contract.streams import offset_of
from piste.sql.quoting import identifier, literal, stage_path
from piste.sql.stages import refresh_sql


def _expect_changes(scratch: Scratch, watched: str, statements: dict[str, bool]) -> None:
    """After each statement, the version has changed or has not."""
    before = scratch.value(f"SELECT {version_of(watched)}")
    for statement, changes in statements.items():
        scratch.sql(statement)
        after = scratch.value(f"SELECT {version_of(watched)}")
        expect(f"whether it had changed after {statement}", after != before, changes)
        before = after


def _change_token(scratch: Scratch) -> None:
    table, other = scratch.name("TOKEN"), scratch.name("TOKEN_OTHER")
    scratch.sql(f"CREATE TABLE {table} AS SELECT 1 AS N")
    scratch.sql(f"CREATE TABLE {other} AS SELECT 2 AS N")
    statements = {
        f"INSERT INTO {other} SELECT N FROM {table}": False,
        f"ALTER TABLE {table} SWAP WITH {other}": True,
        f"CREATE OR REPLACE TABLE {table} AS SELECT 3 AS N": True,
        f"TRUNCATE TABLE {table}": True,
    }
    _expect_changes(scratch, table, statements)


def _token_of_commit(scratch: Scratch) -> None:
    table = scratch.name("TOKEN_TIMED")
    scratch.sql(f"CREATE TABLE {table} (N INT)")
    began = scratch.value("SELECT CURRENT_TIMESTAMP()")
    scratch.sql("BEGIN TRANSACTION")
    try:
        _expect_changes(scratch, table, {f"INSERT INTO {table} SELECT 1": False, "COMMIT": True})
    finally:
        scratch.sql("ROLLBACK")
    at, now = time_of(scratch.value(f"SELECT {version_of(table)}")), scratch.value("SELECT CURRENT_TIMESTAMP()")
    expect("whether it lay between the times before and after the commit", began <= at <= now, True)


def _dynamic_table_token(scratch: Scratch) -> None:
    base, table = scratch.name("TOKEN_BASE"), scratch.name("TOKEN_DYNAMIC")
    scratch.sql(f"CREATE TABLE {base} AS SELECT 1 AS N")
    scratch.sql(
        f"CREATE DYNAMIC TABLE {table} TARGET_LAG = DOWNSTREAM WAREHOUSE = {identifier(scratch.warehouse)} "
        f"AS SELECT N FROM {base}"
    )
    scratch.sql(f"INSERT INTO {base} SELECT 2")
    _expect_changes(scratch, table, {f"ALTER DYNAMIC TABLE {table} REFRESH": True})


def _initial_rows(scratch: Scratch) -> None:
    base, table, stream = (scratch.name(f"INITIAL_{each}") for each in ("BASE", "DYNAMIC", "STREAM"))
    scratch.sql(f"CREATE TABLE {base} AS SELECT 1 AS N")
    scratch.sql(
        f"CREATE DYNAMIC TABLE {table} TARGET_LAG = DOWNSTREAM WAREHOUSE = {identifier(scratch.warehouse)} "
        f"REFRESH_MODE = INCREMENTAL AS SELECT N FROM {base}"
    )
    scratch.sql(f"CREATE STREAM {stream} ON DYNAMIC TABLE {table} SHOW_INITIAL_ROWS = TRUE")
    expect("the new stream's rows", scratch.sql(f"SELECT N FROM {stream}"), [{"N": 1}])


def _ddl_digest(scratch: Scratch) -> None:
    table = scratch.name("DIGESTED")
    scratch.sql(f"CREATE TABLE {table} (N INT)")
    statements = {f"INSERT INTO {table} SELECT 1": False, f"ALTER TABLE {table} ADD COLUMN M INT": True}
    _expect_changes(scratch, DDL + table, statements)


def _view_column_comments(scratch: Scratch) -> None:
    view = scratch.name("COMMENTED")
    scratch.sql(f"CREATE VIEW {view} AS SELECT 1 AS N")
    for change, comment in (("COMMENT 'one'", "one"), ("UNSET COMMENT", "")):
        scratch.sql(f"ALTER VIEW {view} ALTER COLUMN N {change}")
        expect("the column's comment", scratch.sql(f"SHOW COLUMNS IN TABLE {view}")[0]["comment"] or "", comment)


def _offset_across_views(scratch: Scratch) -> None:
    table, view, stream = (scratch.name(f"FOLLOWED_{each}") for each in ("TABLE", "VIEW", "STREAM"))
    stand_in, bookmark = scratch.name("FOLLOWED_STAND_IN"), scratch.name("FOLLOWED_BOOKMARK")
    for statement in (
        f"CREATE TABLE {table} AS SELECT 1 AS N",
        f"CREATE VIEW {view} AS SELECT N FROM {table}",
        f"CREATE STREAM {stream} ON VIEW {view}",
        f"INSERT INTO {table} SELECT 2",
        f"CREATE VIEW {stand_in} AS SELECT N * 10 AS N FROM {table}",
        f"CREATE STREAM {bookmark} ON VIEW {stand_in} AT (STREAM => {literal(stream)})",
        f"CREATE OR REPLACE VIEW {view} AS SELECT N * 10 AS N FROM {table}",
        f"CREATE OR REPLACE STREAM {stream} COPY GRANTS ON VIEW {view} AT (STREAM => {literal(bookmark)})",
        f"DROP STREAM {bookmark}",
        f"DROP VIEW {stand_in}",
    ):
        scratch.sql(statement)
    expect("the stream's rows", scratch.sql(f"SELECT N FROM {stream}"), [{"N": 20}])


def _offset_as_time(scratch: Scratch) -> None:
    table, sink, stream = (scratch.name(f"REWOUND_{each}") for each in ("TABLE", "SINK", "STREAM"))
    for statement in (
        f"CREATE TABLE {table} (N INT)",
        f"CREATE STREAM {stream} ON TABLE {table}",
        f"INSERT INTO {table} SELECT 1",
        f"CREATE TABLE {sink} AS SELECT N FROM {stream}",
        f"INSERT INTO {table} SELECT 2",
    ):
        scratch.sql(statement)
    offset = moment_of(int(scratch.value(f"SELECT {offset_of(stream)}")))
    scratch.sql(f"INSERT INTO {sink} SELECT N FROM {stream}")
    scratch.sql(f"CREATE OR REPLACE STREAM {stream} ON TABLE {table} {at(offset)}")
    expect("the stream's rows", scratch.sql(f"SELECT N FROM {stream}"), [{"N": 2}])


def _instant(scratch: Scratch, table: str) -> str:
    """An AT clause for a moment at which the table did not yet hold 2."""
    moment = scratch.value("SELECT CURRENT_TIMESTAMP()")
    scratch.sql(f"INSERT INTO {table} SELECT 2")
    return at(moment)


def _clone_at_instant(scratch: Scratch) -> None:
    table, clone, stream = (scratch.name(f"CLONED_{each}") for each in ("TABLE", "COPY", "STREAM"))
    scratch.sql(f"CREATE TABLE {table} AS SELECT 1 AS N")
    scratch.sql(f"CREATE TABLE {clone} CLONE {table} {_instant(scratch, table)}")
    scratch.sql(f"CREATE STREAM {stream} ON TABLE {clone}")
    expect("the clone's rows", scratch.sql(f"SELECT N FROM {clone}"), [{"N": 1}])
    expect("the rows of a new stream on it", scratch.sql(f"SELECT N FROM {stream}"), [])
    _expect_changes(scratch, clone, {f"INSERT INTO {table} SELECT 3": False, f"INSERT INTO {clone} SELECT 3": True})


def _view_at_instant(scratch: Scratch) -> None:
    table, view = scratch.name("PAST_TABLE"), scratch.name("PAST_VIEW")
    for statement in (f"CREATE TABLE {table} AS SELECT 1 AS N", f"CREATE VIEW {view} AS SELECT N FROM {table}"):
        scratch.sql(statement)
    expect("the view's rows", scratch.sql(f"SELECT N FROM {view} {_instant(scratch, table)}"), [{"N": 1}])


def _stage_stream(scratch: Scratch) -> None:
    stage, stream, sink = (scratch.name(f"WATCHED_{each}") for each in ("STAGE", "STREAM", "SINK"))
    scratch.sql(f"CREATE STAGE {stage} DIRECTORY = (ENABLE = TRUE)")
    scratch.sql(f"CREATE STREAM {stream} ON STAGE {stage}")
    scratch.sql(f"CREATE TABLE {sink} (N INT)")
    for what, content in (("a new file", b"1"), ("a file that was overwritten", b"22")):
        put = f"PUT 'file://a.csv' {stage_path(stage)} AUTO_COMPRESS = FALSE OVERWRITE = TRUE"
        with clear_errors(scratch.connection.role, put), scratch.connection.cursor() as cursor:
            cursor.execute(put, file_stream=BytesIO(content))
        scratch.sql(refresh_sql(stage))
        expect(f"whether the stream has data after {what}", scratch.value(f"SELECT {has_data(stream)}"), True)
        scratch.sql(f"INSERT INTO {sink} SELECT 0 FROM {stream} WHERE 0 = 1")
        scratch.sql(refresh_sql(stage))
        expect("whether it has data once it is drained", scratch.value(f"SELECT {has_data(stream)}"), False)


ASSUMPTIONS = (
    Assumption(
        "change-token",
        "SYSTEM$LAST_CHANGE_COMMIT_TIME changes when a table is swapped, replaced or truncated, but not when read.",
        "leaving out steps that are up to date",
        _change_token,
    ),
    Assumption(
        "token-of-commit",
        "SYSTEM$LAST_CHANGE_COMMIT_TIME changes only as a transaction commits, and is that time in nanoseconds.",
        "correcting tables that nothing else has changed without --allow-data-loss",
        _token_of_commit,
    ),
    Assumption(
        "dynamic-table-token",
        "SYSTEM$LAST_CHANGE_COMMIT_TIME changes when a refresh gives a dynamic table new rows.",
        "transforms that read a dynamic table",
        _dynamic_table_token,
    ),
    Assumption(
        "dynamic-table-initial-rows",
        "A stream on a dynamic table takes SHOW_INITIAL_ROWS.",
        "Changes of a dynamic table",
        _initial_rows,
    ),
    Assumption(
        "ddl-digest",
        "GET_DDL gives the same text until a table's definition changes.",
        "leaving out views that are up to date, and fitting a transform's table only when needed",
        _ddl_digest,
    ),
    Assumption(
        "view-column-comments",
        "ALTER VIEW sets and unsets the comment of a column.",
        "changing the comment of a view's column",
        _view_column_comments,
    ),
    Assumption(
        "offset-across-views",
        "A stream on a view can be made at the offset of a stream on another view of the same tables.",
        "editing a SqlView that Changes follows",
        _offset_across_views,
    ),
    Assumption(
        "offset-as-time",
        "A stream that is made at the time which SYSTEM$STREAM_GET_TABLE_TIMESTAMP gave has the same changes again.",
        "restoring a reader whose stream had changes",
        _offset_as_time,
    ),
    Assumption(
        "clone-at-instant",
        "A clone AT a time that CURRENT_TIMESTAMP gave has just the earlier commits, and a change token of its own.",
        "clone_of=",
        _clone_at_instant,
    ),
    Assumption(
        "view-at-instant",
        "A view that is read AT a time shows its tables as they were then.",
        "comparing views with piste compare",
        _view_at_instant,
    ),
    Assumption(
        "stage-stream",
        "A stream on a stage has data after a refresh exactly if a file has come or been overwritten.",
        "the trigger OnFiles",
        _stage_stream,
    ),
)
