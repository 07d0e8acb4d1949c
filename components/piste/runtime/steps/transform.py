"""Writes a query's result to a table."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ...contract import scratch
from ...contract.deletes import are_remembered
from ...contract.descriptions import Check, Transform, Write, digest
from ...sql.binding import WINDOW_END, WINDOW_START, as_described, inlined
from ...sql.errors import StepFailed
from ...sql.quoting import identifiers, qualified
from ...sql.tables import column_definitions
from ..task_run import Report, Run
from . import streams
from .checked_write import fold_checks, may_have_offended, record_if_passed
from .deletes import with_deletes_marked
from .policies import check_sources
from .result_types import result_columns
from .schema_changes import require_declared, require_same_declaration
from .statements import call_python
from .target_columns import has_rows, stores_exactly
from .target_table import as_declared, find_table, prepare_target, with_defaults
from .writing import result_of, run_after_commit, run_hooks, settle, write

if TYPE_CHECKING:
    from snowflake.snowpark import Row


@dataclass(frozen=True)
class _Rows:
    """What is to be written, once the table fits it."""

    source: str
    columns: list[str]
    staging: dict[str, str] = field(default_factory=dict)  # the columns of a table that could hold them
    is_exact: bool = False  # whether the table stores and compares them as the query does
    is_untouched: bool = False  # whether the table is as this step left it
    others: dict[str, str] = field(default_factory=dict)  # the table's columns that the write keeps up itself


def run_transform(run: Run, step: Transform, had_rows: bool = False) -> Report:
    """Runs a transform. `had_rows` is true if its table is known to have had some when the task began."""
    if _is_outdated(run, step) and not (step.readiness.feeds or run.state.force):
        report = Report(value="0", warnings=[f"{run.window} was not written, since a later window has replaced it"])
        run.record(report)
        return report
    # DDL commits, so all of it comes before the transaction.
    run_hooks(run, "pre_sql", step.before_transaction)
    found = None
    if step.first_sql and (step.before_transaction or step.readiness.windowed or not had_rows):
        # A first run that fails leaves an empty table, so that the table exists says too little.
        found = find_table(run, step.table)
        if not (found and has_rows(run, step.table)):
            step = replace(step, sql=step.first_sql)
    step = with_python_rows(run, step, is_first=step.sql == step.first_sql)
    rows = _as_last_time(run, step) or _fit_table(run, step, found)
    # After a failure, the same check is likely to fail again.
    may_fold = rows.is_exact and not run.position.behind
    if may_fold and (folded := fold_checks(run, step, rows.source, rows.columns)):
        try:
            return _write_rows(run, folded.step, replace(rows, source=folded.source), step.checks, folded.at_record)
        except Exception as error:
            if not may_have_offended(error):
                raise
    if step.staged:
        rows = rows if rows.staging else _fit_table(run, step, found)
        run.account.run(f"CREATE OR REPLACE TEMPORARY TABLE {scratch.SOURCE} ({column_definitions(rows.staging)})")
    return _write_rows(run, step, rows, step.checks)


def with_python_rows(run: Run, step: Transform, *, is_first: bool) -> Transform:
    """If a procedure makes the step's rows, calls it, and gives the step with a query of those rows."""
    if not step.procedure:
        return step
    table = qualified(*run.layout.path, scratch.RESULT)
    call_python(run, step.procedure, {"table": table, "first": is_first})
    return replace(step, sql=f"SELECT * FROM {table}", first_sql="")


def _as_last_time(run: Run, step: Transform) -> _Rows | None:
    """The rows, if nothing that decides their columns or the table's has changed since they were found to fit."""
    position = run.position
    if not run.form or run.on_success.get("form", position.form) != _form(run, step):
        return None
    columns = list(step.columns or position.columns)
    check_sources(run, step.table, columns)  # the form does not cover what its functions read
    is_untouched = bool(run.on_success.get("shape", position.shape))
    run.on_success["shape"] = position.shape
    return _Rows(f"(\n{step.sql}\n)", columns, {}, True, is_untouched)


def _fit_table(run: Run, step: Transform, found: "Row | None") -> _Rows:
    position, strategy = run.position, step.strategy
    columns = returned = result_columns(run.account, as_described(step.sql, run.values))
    takes_all = step.batches or _is_outdated(run, step)
    source = f"(\n{step.sql}\n)" if takes_all else _not_replaced_since(run, step.sql, strategy)
    source, columns, marks, wanted = shaped(step, source, columns)
    require_same_declaration(run, step)
    check_sources(run, step.table, wanted)
    # A table that only this step has touched still fits the same columns.
    shape, is_altered = digest(repr(wanted)), position.form not in ("", _form(run, step))
    is_fitted = run.on_success.get("shape", position.shape) == shape and not is_altered
    types = wanted if is_fitted else prepare_target(run, step, wanted, found)
    uncast = source
    if columns.keys() - types.keys():  # on_schema_change leaves them out
        columns = {column: kind for column, kind in columns.items() if column in types}
        source = f"(SELECT {identifiers(columns | marks)} FROM {source})"
    source = source if is_fitted else as_declared(step, source, columns | marks, types)
    is_exact = position.exact if is_fitted else source == uncast and stores_exactly(wanted, types)
    is_kept = step.readiness.repeatable and source == uncast and (not step.staged or types == wanted)
    is_known = is_exact and set(step.columns or run.on_success.get("columns", position.columns)) == set(returned)
    run.on_success |= {
        "shape": shape if is_kept else "",
        "exact": is_exact,
        "form": _form(run, step) if is_known else "",
    }
    staging = {column: types[column] for column in columns} | marks
    others = {column: kind for column, kind in types.items() if column in step.upkeep}
    return _Rows(source, list(columns), staging, is_exact and bool(run.form), is_fitted, others)


def shaped(
    step: Transform, source: str, columns: dict[str, str]
) -> tuple[str, dict[str, str], dict[str, str], dict[str, str]]:
    """A query's rows as the write takes them, the columns to store, those that mark rows, and the table's columns."""
    strategy = step.strategy
    marks = {}
    source, columns = with_defaults(step, source, columns)
    if "delete_when" in strategy.options:
        (source, columns), marks = with_deletes_marked(source, columns, strategy), {scratch.DELETED: "BOOLEAN"}
    if step.columns and step.on_schema_change in ("fail", "declared"):
        require_declared(columns, step.columns)
    if missing := [column for column in step.needs if column not in columns]:
        raise StepFailed(f"the query returns no column {missing[0]}, which write= or expect= uses; it has {[*columns]}")
    if taken := [column for column in step.added if column in columns]:
        raise StepFailed(f"the query returns {taken[0]}, which write= adds too; rename one of the two")
    wanted = columns | {column: columns.get(like, like) for column, like in step.added.items()}
    return source, columns, marks, wanted


def _write_rows(run: Run, step: Transform, rows: _Rows, checks: list[Check], at_record: Sequence[Check] = ()) -> Report:
    """`checks` are all that the step has, with those that are part of the source and those `at_record`."""
    strategy = step.strategy
    # A table has its new version only once the write has committed. Until that is recorded, the step runs again.
    records_version = step.readiness.repeatable
    replaced = run.position.rows if rows.is_untouched and strategy.strategy == "Overwrite" else None
    is_single = records_version and _commits_by_itself(step, strategy)
    with nullcontext() if is_single else streams.transaction(run, step):
        settle(run, step)
        run_hooks(run, "pre_sql", step.pre_sql)
        read = run.execute(f"INSERT INTO {scratch.SOURCE} SELECT * FROM {rows.source}")[0][0] if step.staged else None
        passed = [result_of(run, check, None) for check in checks if check not in step.checks]
        source = scratch.SOURCE if step.staged else rows.source
        report = write(run, step, source, rows.columns, rows.staging | rows.others, replaced, passed)
        run.on_success["rows"] = report.rows["inserted"]
        if step.staged or not step.conflict:  # a MERGE does not count the rows that it leaves as they are
            report.rows["read"] = report.rows["inserted"] if read is None else read
        report.warnings += run.warnings
        if _is_outdated(run, step):
            report.behind = f"it holds {run.window} in place of a later window, until its next one"
        report.warnings += streams.missed_changes(run)
        if not records_version:
            record_if_passed(run, report, at_record)
    run.warnings = []
    if records_version:
        run.record(report)
    run_after_commit(run, step)
    return report


def _is_outdated(run: Run, step: Transform) -> bool:
    strategy = step.strategy
    return bool(run.later) and (strategy.strategy == "Overwrite" or "close_missing" in strategy.options)


def _form(run: Run, step: Transform) -> str:
    return run.form and digest(f"{run.form} {as_described(step.sql, run.values)}")


def _commits_by_itself(step: Transform, strategy: Write) -> bool:
    """Whether one statement changes all that lasts. Staging consumes a stream, which a foreign name may be."""
    if (
        step.batches
        or step.streams
        or step.settle
        or are_remembered(strategy)
        or not all(check.before_write for check in step.checks)
    ):
        return False
    if step.staged and (step.readiness.streams or step.readiness.foreign):
        return False
    return strategy.strategy == "Overwrite" or len(step.write) == 1


def _not_replaced_since(run: Run, query: str, strategy: Write) -> str:
    """The query's rows, without the keys and partitions that later windows have written."""
    rows = f"(\n{query}\n)"
    if not (run.later and strategy.key) or "timestamp" in strategy.options:
        return rows
    key = ", ".join(strategy.key)
    later = " UNION ".join(
        f"SELECT DISTINCT {key}, TRUE AS _PISTE_LATER FROM (\n{each}\n)"
        for each in (inlined(query, {WINDOW_START: start, WINDOW_END: end}) for start, end in run.later)
    )
    same = " AND ".join(f"s.{column} IS NOT DISTINCT FROM t.{column}" for column in strategy.key)
    return f"(SELECT s.* FROM {rows} s LEFT JOIN ({later}) t ON {same} WHERE t._PISTE_LATER IS NULL)"
