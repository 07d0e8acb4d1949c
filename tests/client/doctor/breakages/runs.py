"""Accounts on which the SQL that runs and deploys send means something else."""

import re
import uuid

from piste.local.core.registry import system_functions
from piste.local.core.session import Session
from piste.local.errors import SqlError
from piste.local.sql import information_schema
from tests.client.doctor.breakages import breaks


def reads_as(monkeypatch, pattern, replacement):
    dispatch = Session.dispatch
    monkeypatch.setattr(Session, "dispatch", lambda session, sql: dispatch(session, re.sub(pattern, replacement, sql)))


def answers(monkeypatch, name, answer):
    """`answer` takes the function's own result, and its arguments."""
    function, returns = system_functions[name]
    changed = (lambda session, arguments: answer(function(session, arguments), *arguments)), returns
    monkeypatch.setitem(system_functions, name, changed)


def refusal(message):
    def refuse(*_):
        raise SqlError(3001, "42501", message)

    return refuse


@breaks("task-guard")
def a_procedure_is_not_told_of_its_task(monkeypatch):
    answers(monkeypatch, "SYSTEM$TASK_RUNTIME_INFO", refusal("Function must be called from within a task."))


@breaks("task-guard")
def objects_are_never_equal(monkeypatch):
    reads_as(monkeypatch, r"OWN:streams = ", "FALSE AND OWN:streams <> ")


@breaks("audit-insert")
def an_insert_has_no_change_token(monkeypatch):
    reads_as(monkeypatch, r"^(INSERT ALL .*)SYSTEM\$LAST_CHANGE_COMMIT_TIME\('[^']*'\)", r"\1NULL")


@breaks("table-row-count")
def the_row_count_is_late(monkeypatch):
    measure = information_schema._measure
    monkeypatch.setattr(information_schema, "_measure", lambda session, entry: (0, measure(session, entry)[1]))


@breaks("hidden-row-count")
def a_policy_hides_the_row_count(monkeypatch):
    measure = information_schema._measure

    def filtered(session, entry):
        rows, altered = measure(session, entry)
        return None if entry.row_policy else rows, altered

    monkeypatch.setattr(information_schema, "_measure", filtered)


@breaks("change-token")
def only_the_name_decides_the_token(monkeypatch):
    answers(monkeypatch, "SYSTEM$LAST_CHANGE_COMMIT_TIME", lambda token, name: len(name))


@breaks("token-of-commit")
def the_token_is_no_time(monkeypatch):
    answers(monkeypatch, "SYSTEM$LAST_CHANGE_COMMIT_TIME", lambda token, name: token // 1000)


@breaks("dynamic-table-token")
def a_refresh_leaves_the_token(monkeypatch):
    answers(monkeypatch, "SYSTEM$LAST_CHANGE_COMMIT_TIME", lambda token, name: 0 if "DYNAMIC" in name else token)


@breaks("view-column-comments")
def a_views_columns_keep_their_comments(monkeypatch):
    monkeypatch.setattr("piste.local.statements.views.comment_columns", lambda *_: None)


@breaks("ddl-digest")
def the_ddl_differs_each_time(monkeypatch):
    answers(monkeypatch, "GET_DDL", lambda ddl, *_: f"{ddl} -- {uuid.uuid4()}")


@breaks("offset-across-views")
def the_offset_is_ignored(monkeypatch):
    reads_as(monkeypatch, r" AT \(STREAM => '[^']*'\)", "")


@breaks("offset-as-time")
def the_time_is_before_the_version(monkeypatch):
    reads_as(monkeypatch, r" AT \(TIMESTAMP", " BEFORE (TIMESTAMP")


@breaks("clone-at-instant")
@breaks("view-at-instant")
def the_time_is_ignored(monkeypatch):
    reads_as(monkeypatch, r" AT \(TIMESTAMP.*", "")


@breaks("stage-stream")
def an_overwritten_file_is_no_change(monkeypatch):
    reads_as(monkeypatch, "OVERWRITE = TRUE", "OVERWRITE = FALSE")


@breaks("checked-write")
def the_division_is_optimized_away(monkeypatch):
    reads_as(monkeypatch, r"1 / IFF", "IFF")


@breaks("plain-values")
def an_offset_is_dropped(monkeypatch):
    reads_as(monkeypatch, "TRY_TO_TIMESTAMP_TZ", "TRY_TO_TIMESTAMP_NTZ")


@breaks("no-default-collation")
def text_is_compared_without_regard_to_case(monkeypatch):
    reads_as(monkeypatch, "TEXT = 'a'", "LOWER(TEXT) = 'a'")


@breaks("schema-listings")
def a_listing_needs_a_privilege(monkeypatch):
    reads_as(monkeypatch, "^SHOW MAINTENANCE POLICIES", refusal("Insufficient privileges to operate on account."))


@breaks("structured-type")
def a_null_has_no_members(monkeypatch):
    reads_as(monkeypatch, r"TYPEOF\((q\.\w+)\)", r"TYPEOF(\1::VARIANT)")


@breaks("dynamic-table-initial-rows")
def a_stream_on_a_dynamic_table_starts_empty(monkeypatch):
    reads_as(monkeypatch, r"(ON DYNAMIC TABLE \S+) SHOW_INITIAL_ROWS = TRUE", r"\1")


@breaks("blank-lines-count")
def a_blank_line_takes_no_number(monkeypatch):
    reads_as(monkeypatch, "SKIP_BLANK_LINES = FALSE", "SKIP_BLANK_LINES = TRUE")
