"""The last task: records the steps that could not record themselves, and then the run's outcome."""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC
from typing import Any

from ...contract.audit import (
    ACTIONS,
    CLOSED,
    CURRENT,
    FAILED,
    FILES_REFUSED,
    HELD,
    SKIPPED,
    STOPPED,
    SUCCEEDED,
    TASK_OUTCOMES,
    runs,
)
from ...contract.corrections import REBUILD
from ...contract.descriptions import Echo, Finalizer
from ...contract.guards import no_work, why_left_out
from ...contract.layout import AUDIT, POSITIONS
from ...contract.positions import DDL, Positions, failure_reason
from ...contract.schedules import Schedule
from ...contract.task_bodies import UnreadableDescription, description_in
from ...sql.errors import message_of
from ..task_run import Report, Run
from . import endings, notifying, progress
from .chain import hand_over, rejoin
from .outcome import conclude

Row = dict[str, Any]


def close_run(run: Run, finalizer: Finalizer) -> Report:
    rejoin(run)
    read = [row.as_dict() for row in run.account.run(runs.closing(run.layout, run.id, run.task_history()))]
    history = [row for row in read if row["KIND"] == "history" and row["TASK"] != run.task]
    recorded = [row for row in read if row["KIND"] not in ("history", "ended", "position")]
    found = Positions(
        (row["STEP"], row["TASK"], row["DETAILS"], row["ERROR"]) for row in read if row["KIND"] == "position"
    )
    own_rows = [row for row in recorded if row["GRAPH_RUN_GROUP_ID"] == run.group_id]
    # An earlier attempt has handed over, and no step has run since; or the gate has ended the run.
    if own_rows and (
        (own_rows[-1]["TASK"], own_rows[-1]["OUTCOME"]) == (run.task, SUCCEEDED) or CLOSED in _details(own_rows[-1])
    ):
        return Report()
    latest = {row["TASK"]: row for row in recorded if row["KIND"] != "finalizer" and row["TASK"] != run.task}
    gates = [row for row in latest.values() if row["KIND"] == "gate"]
    summary = Report(rows={action: sum(row[f"ROWS_{action.upper()}"] or 0 for row in recorded) for action in ACTIONS})
    started = all(row["OUTCOME"] != SKIPPED for row in gates)
    summary.skipped = not started
    unrecorded = filter(None, (_unrecorded(run, row) for row in history if started))
    silent = [row for row in unrecorded if latest.get(row["TASK"], {}).get("OUTCOME") != row["OUTCOME"]]
    cancelled = any(row["OUTCOME"] == "CANCELLED" for row in history)
    latest |= {row["TASK"]: row for row in silent}
    failures = [row for row in latest.values() if row["OUTCOME"] == FAILED]
    summary.error = "\n".join(f"{row['STEP']}: {row['ERROR']}" for row in failures) or None
    ordinary = [row for row in silent if not run.state.corrects(row["STEP"])]
    ends = _ends_of_tasks(found, recorded, [row for row in read if row["KIND"] in ("history", "ended")])
    rows = {AUDIT: silent, POSITIONS: ends + _marks(found, ordinary) + _turns_of_views(found, silent)}

    own = Report()
    has_opened = any(row["GRAPH_RUN_GROUP_ID"] == run.group_id and row["OUTCOME"] == SUCCEEDED for row in gates)
    # After a failure, the later graphs still run the steps that do not depend on it.
    if (
        finalizer.handover
        and has_opened
        and not cancelled
        and not (failures and endings.is_retried(run, finalizer.retries))
    ):
        run.insert(rows)
        rows = {AUDIT: [], POSITIONS: []}
        try:
            hand_over(run, finalizer.handover, failed=bool(failures))
        except Exception as error:
            own.error = message_of(error)
        else:
            run.record(Report(details={"next": finalizer.handover.root}))
            return own
    faults = list(run.state.faults)
    is_held = any(_details(row).get(STOPPED) == HELD for row in latest.values())
    if started and not run.state.correction:
        succeeded = {row["STEP"] for row in latest.values() if row["OUTCOME"] == SUCCEEDED or CURRENT in _details(row)}
        failed = bool(summary.error or own.error or faults or is_held)
        faults += endings.run_endings(run, finalizer, succeeded, failed)
    own.error = "\n".join(filter(None, [*faults, own.error])) or None
    summary.error = "\n".join(filter(None, [own.error, summary.error])) or None
    if own.error:
        rows[AUDIT].append(run.audit_row(own))
    if started and not (summary.error or is_held):
        steps = {row["STEP"]: _details(row) for row in latest.values() if row["KIND"] != "gate"}
        rows[POSITIONS] += _note_success(run, steps, found)
    conclude(run, summary, rows, min([run.started_at, *(row["STARTED_AT"] for row in recorded)]), is_held=is_held)
    if finalizer.notify:
        stopped = {row["TASK"] for row in history if row["OUTCOME"] == "CANCELLED"}
        ended = [*(row for task, row in latest.items() if task not in stopped), run.audit_row(own)]
        # The finalizer fails for the archives that the gate has rejected.
        rejecting = {row["STEP"] for row in recorded if FILES_REFUSED in _details(row)}
        rejecting |= {finalizer.step} if run.state.faults else set()
        notifying.after_run(run, finalizer, found, notifying.Ended(ended, rejecting, failed=bool(summary.error)))
    progress.forget_superseded(run, found)
    if finalizer.fails_with_run and any(
        row.get("GRAPH_RUN_GROUP_ID", run.group_id) != run.group_id for row in failures
    ):
        own.error = own.error or "a step of an earlier graph has failed"
    return own


def _note_success(run: Run, steps: dict[str, Row], found: Positions) -> list[Row]:
    state = run.state
    if state.correction:
        run.move(correction="")
    if state.steps or state.correction:
        return []
    progress.recover(run, Schedule(**state.schedule) if state.schedule else None)
    run.move(has_succeeded=True)
    if state.chosen:
        return []
    run.move(ran_at=run.started_at, is_green=True)
    if run.position.correction.startswith(REBUILD):  # it was given up, and has left no step held
        run.move(correction="")
    return progress.settle(run, steps, found) if state.graph_version and not state.overridden else []


def _ends_of_tasks(found: Positions, recorded: Sequence[Row], tasks: Sequence[Row]) -> list[Row]:
    """Adds to `found` when each step's task ended, after which a change to its table is an edit.

    The rows keep their serials, so that they hide no position which an overlapping run records meanwhile.
    """
    ends, rows = {row["TASK"]: row["ENDED_AT"] for row in tasks}, []
    for step, began_at, ended_at in ((row["STEP"], row["STARTED_AT"], ends.get(row["TASK"])) for row in recorded):
        position = found[step]
        if ended_at and position.task_began_at == began_at and not position.task_ended_at:  # and not in another run
            found[step] = replace(position, task_ended_at=ended_at.astimezone(UTC))
            rows.append(replace(found[step], serial=position.serial - 1).row(step))
    return rows


def _marks(found: Positions, silent: Sequence[Row]) -> list[Row]:
    """The positions of the steps that failed with no chance to record it."""
    failed = {row["STEP"]: failure_reason(row["ERROR"]) for row in silent if row["OUTCOME"] == FAILED}
    return [replace(found[step], settled=False, behind=why).row(step) for step, why in failed.items() if step != "gate"]


def _turns_of_views(found: Positions, silent: Sequence[Row]) -> list[Row]:
    """A view that its guard left out has had its turn, though the rows that it shows may be new."""
    left_out = (
        row for row in silent if row["OUTCOME"] == SKIPPED and "DETAILS" in row and STOPPED not in row["DETAILS"]
    )
    return [
        replace(found[row["STEP"]], ran_at=row["STARTED_AT"].astimezone(UTC)).row(row["STEP"])
        for row in left_out
        if found[row["STEP"]].target.startswith(DDL)
    ]


def _details(row: Row) -> Row:
    details = row.get("DETAILS") or {}
    return dict(json.loads(details) if isinstance(details, str) else details)


def _unrecorded(run: Run, ended: Row) -> Row | None:
    """The audit row of a task that timed out, was cancelled or failed, or of a step that was skipped or left out."""
    name, state = ended["TASK"], ended["OUTCOME"]
    try:
        description = description_in(ended["DETAILS"] or "")
    except UnreadableDescription:  # the task has failed with that error, which must still reach the audit
        description = None
    step = description.step if description and not isinstance(description, Echo) else None
    row = {"KIND": "task", "STEP": step or name, "TASK": name, "OUTCOME": TASK_OUTCOMES.get(state)}
    row |= {"STARTED_AT": ended["STARTED_AT"], "ENDED_AT": ended["ENDED_AT"] or ended["STARTED_AT"]}
    if row["OUTCOME"] == FAILED:
        return row | {"ERROR": ended["ERROR"] or state.lower()}
    if row["OUTCOME"] == SUCCEEDED and description and description.declared:
        if not no_work(description):
            return row  # so that a later graph knows of it
        details = why_left_out(description, run.state) | {"value": "0"}
        return row | {"KIND": description.kind, "OUTCOME": SKIPPED, "DETAILS": details}
    return row if row["OUTCOME"] == SKIPPED and step else None
