"""Makes a step's checks part of a statement that it sends anyway: its write, or else the insert of its audit row.

That statement fails if a row offends, and a write reads each row once. The caller then goes the ordinary way, which
finds out which check it was and samples the rows. A warning may stand for many runs, so after one the step goes the
ordinary way at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ...contract.audit import SUCCEEDED, Computed
from ...contract.descriptions import Check, Statements, Transform
from ...contract.scratch import PRESENT
from ...sql.binding import as_described
from ...sql.errors import DIVISION_BY_ZERO
from ...sql.quoting import identifiers, literal
from ..task_run import Report, Run, has_warned
from .writing import CHECKS_PER_STATEMENT, CheckFailed, count_of, evaluate, result_of


@dataclass(frozen=True)
class CheckedWrite:
    step: Transform  # with only the checks that are left to run
    source: str
    at_record: list[Check] = field(default_factory=list)  # those that the audit row is to wait for


def fold_checks(run: Run, step: Transform, source: str, columns: list[str]) -> CheckedWrite | None:
    """None if that saves nothing. The caller knows that the table stores and compares the values as the query does."""
    if step.staged and not step.conflict:
        return None
    tests, left = [step.conflict] if step.conflict else [], [check for check in step.checks if not check.before_write]
    # A write that has a transaction anyway checks the merged table in it.
    fit_in_write = left and not run.position.warned and all(check.row for check in left)
    if fit_in_write and (step.readiness.repeatable or not step.conflict):
        try:
            if has_warned(evaluate(run, left if step.conflict else [], {})):  # the rows that a merge keeps count too
                return None
        except CheckFailed:
            return None
        tests, left = tests + [check.row for check in left], []
    # Any other step records itself after its commit, which is too late to take the rows back.
    at_record = left if not step.readiness.repeatable and _fit_in_record(run, left) else []
    left = [] if at_record else left
    if not (tests or at_record):
        return None
    rows = f"(SELECT DISTINCT {identifiers(columns)} FROM {source})" if step.conflict else source
    return CheckedWrite(replace(step, staged=False, checks=left), _failing_on(tests, rows, columns), at_record)


def _failing_on(tests: list[str], rows: str, columns: list[str]) -> str:
    """The same rows, from a query that fails if a test is true of one. Only a WHERE may hold an IN subquery."""
    of_many = [test for test in tests if test.startswith("COUNT(*) OVER")]
    if of_one := [test for test in tests if test not in of_many]:
        rows = f"(SELECT * FROM {rows} WHERE {_guard(of_one)})"
    if any(PRESENT in test for test in of_many):  # so that a query with no rows still has one to fail on
        rows = f"(SELECT 1 AS _PISTE_ONE) o LEFT JOIN (SELECT *, TRUE AS {PRESENT} FROM {rows}) q ON TRUE"
    return f"(SELECT {identifiers(columns)} FROM {rows} QUALIFY {_guard(of_many)})" if of_many else rows


def _guard(tests: list[str]) -> str:
    return f"1 / IFF({' OR '.join(f'({test})' for test in dict.fromkeys(tests)).format()}, 0, 1) = 1"


def check_and_record(run: Run, step: Statements, report: Report) -> None:
    """Runs a step's checks, and records the step.

    Raises CheckFailed, and records nothing, if a check of a view or of other steps' tables fails.
    """
    readiness = step.readiness
    # An INSERT consumes a stream that it reads, which a foreign name may be.
    reads_own_tables = readiness.repeatable and not (readiness.streams or readiness.foreign)
    if reads_own_tables and not run.position.behind and _fit_in_record(run, step.checks):
        report.details = {"expectations": [result_of(run, check, None) for check in step.checks]}
        try:
            record_if_passed(run, report, step.checks)
            return
        except Exception as error:
            if not may_have_offended(error):
                raise
    report.details = {"expectations": evaluate(run, step.checks, {})} if step.checks else {}
    run.record(report)


def record_if_passed(run: Run, report: Report, checks: Sequence[Check]) -> None:
    """Records a success, in a statement that fails if one of the checks finds a row."""
    found = as_described(" + ".join(count_of(check.sql.format()) for check in checks), run.values)
    outcome = Computed(f"IFF(1 / IFF({found} > 0, 0, 1) = 1, {literal(SUCCEEDED)}, NULL)") if checks else SUCCEEDED
    run.record(report, OUTCOME=outcome)


def _fit_in_record(run: Run, checks: Sequence[Check]) -> bool:
    return 0 < len(checks) <= CHECKS_PER_STATEMENT and not run.position.warned


def may_have_offended(error: Exception) -> bool:
    return getattr(error, "sql_error_code", None) == DIVISION_BY_ZERO
