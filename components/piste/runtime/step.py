"""Gives a declared step its turn in a run."""

from dataclasses import replace
from typing import assert_never

from ..contract.audit import CURRENT
from ..contract.descriptions import Handler, Load, Rollup, Statements, StepDescription, Transform
from ..contract.policy_probes import require_real_values
from .context import Context
from .corrections.holds import follow_rename
from .corrections.step import correct_step
from .datasets.rollup.step import run_rollup
from .steps import windows
from .steps.load import finish_load, run_load
from .steps.readiness import (
    is_view_as_made,
    position_on_success,
    reason_to_hold,
    reason_to_leave_out,
    reason_to_stop,
    watch_for_edits,
)
from .steps.statements import cut_at_unfinished, run_handler, run_statements
from .steps.streams import follow_streams, note_missed_changes
from .steps.transform import run_transform
from .steps.writing import run_after_commit
from .task_run import Report, Run


def run_step(context: Context, step: StepDescription, definition: str) -> Report:
    """Runs a step, or leaves it out. `definition` is the digest of its description."""
    run, declared = context.run, step.declared
    assert declared
    if run.state.selects(step.step) and not context.sees_real_values:
        require_real_values(run.account.run, step.protection)
    if declared.renamed_from and declared.logic and not run.position.serial:
        follow_rename(run, declared.renamed_from)
    if (correction := run.state.correction) and step.step not in correction.refreshed:
        if report := reason_to_stop(context, step, declared):
            run.record(report)
            return report
        return correct_step(context, step, correction, definition)
    if report := reason_to_hold(context, step, declared):
        run.record(report)
        return report
    if context.earlier is not None:
        return _finish(run, step, context.earlier)
    if step.readiness.windowed:
        windows.find_origin(run, step)
    if isinstance(step, Transform) and step.streams and run.state.selects(step.step):
        follow_streams(context, step)
    if run.state.selects(step.step):
        note_missed_changes(run, step)
    if report := reason_to_stop(context, step, declared) or reason_to_leave_out(context, step, definition):
        run.record(report)
        return report
    watch_for_edits(context, step)
    run.on_success = position_on_success(context, step, declared, definition)
    if isinstance(step, Statements) and is_view_as_made(context, step, definition):
        step = replace(step, sql=[])
    if not step.readiness.windowed:
        return do_work(context, step)
    if not (unwritten := cut_at_unfinished(run, windows.to_write(run, step))):
        return _finish(run, step, "0") if run.position.behind else _already_written(run)
    report = Report()
    for window in unwritten:
        run.has_more = window != unwritten[-1]
        windows.begin(run, step, window)
        report = do_work(context, step)
        windows.finish(run)
    return report


def do_work(context: Context, step: StepDescription) -> Report:
    """Runs the handler of the step's kind.

    Each kind records its own audit row, so that the row can share the transaction of its write.
    """
    run = context.run
    match step:
        case Statements():
            return run_statements(run, step, context.target_version)
        case Handler():
            return run_handler(run, step)
        case Transform():
            return run_transform(run, step, had_rows=context.target_has_rows)
        case Load():
            return run_load(run, step)
        case Rollup():
            return run_rollup(run, step)
        case _:
            assert_never(step)


def _finish(run: Run, step: StepDescription, value: str) -> Report:
    """Does what comes after the commit of an attempt that then died, and records that the step has succeeded."""
    if isinstance(step, Load):
        finish_load(run, step)
    elif isinstance(step, Transform):
        run_after_commit(run, step)
    run.on_success = {"settled": False, "target": ""}
    run.record(report := Report(value=value))
    return report


def _already_written(run: Run) -> Report:
    run.record(
        report := Report(skipped=True, value="0", details={"reason": "it has written this window", CURRENT: True})
    )
    return report
