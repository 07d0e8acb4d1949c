"""Records how a run ended, and what follows from that."""

from datetime import datetime
from typing import Any

from ...contract import signals
from ...contract.audit import ACTIONS, CLOSED, CURRENT
from ...contract.layout import AUDIT
from ...contract.run_state import RunState
from ...contract.schedules import Schedule
from ..task_run import Report, Rows, Run
from . import progress
from .catch_up import catch_up


def conclude_at_gate(run: Run, gate: Report) -> None:
    """Ends a run that starts no step, so that its finalizer has nothing to do."""
    gate.details[CLOSED] = True
    summary = Report(rows=dict.fromkeys(ACTIONS, 0), skipped=CURRENT not in gate.details)
    conclude(run, summary, {AUDIT: [run.audit_row(gate)]}, run.started_at)


def conclude(run: Run, summary: Report, rows: Rows, started_at: datetime, *, is_held: bool = False) -> None:
    """Records the run's outcome with these rows, and starts the next run if a window is owed.

    If a step `is_held` the window stays owed, so that the pipelines which wait for it do not go on without that step.
    """
    state = run.state
    if state.cause:
        progress.recover(run, Schedule(**state.schedule) if state.schedule else None)
    if state.counts and is_held:
        progress.put_off_window(run)
    elif state.counts:
        progress.close_window(run, failed=bool(summary.error), idle=summary.skipped)
    summary.details = _standing(state, summary, is_held)
    run.record(summary, rows, KIND="run", STEP=None, STARTED_AT=started_at)
    if state.signals:
        served = state.answers and not summary.error
        run.account.run(signals.settle_sql(run.layout, state.token or "", served=served))
    # After a failure Snowflake may be about to retry, and more runs would only hasten the suspension.
    if state.catch_up and state.schedule and not (summary.error or is_held):
        catch_up(run, state.catch_up["root"], Schedule(**state.schedule), state.upstream)


def _standing(state: RunState, summary: Report, is_held: bool) -> dict[str, Any]:
    """What the run means for its window."""
    counts = state.counts and not (summary.error or is_held)
    asked = {"cause": state.cause, "chosen": state.chosen, "steps": state.steps, "values": state.values}
    asked["correction"] = state.correction.kind if state.correction else None
    details = {name: value for name, value in (asked | {"idle": counts and summary.skipped}).items() if value}
    return details | {"complete": counts and not summary.skipped}
