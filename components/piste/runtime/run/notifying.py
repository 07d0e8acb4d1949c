"""Tells a pipeline's channels when it fails and when it recovers. Nothing here changes a run's outcome.

A message is stored, with the change that it tells of, before it is sent. So runs that overlap tell a thing once, and a
later run sends what an earlier one could not.
"""

import sys
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ...contract import positions
from ...contract.audit import CURRENT, FAILED, SUCCEEDED, without_samples
from ...contract.descriptions import Finalizer, Notify
from ...contract.notifications import Notices, Unsent, one_line, sending
from ...contract.positions import NOTICES, Position, Positions, owed_time
from ...contract.requests import request_in
from ...contract.run_state import Cause
from ...contract.schedules import Schedule
from ...sql.errors import message_of
from ...wording import counted
from ..task_run import Report, Run
from .chain import graph_config
from .endings import is_retried

MAX_NAMED = 3  # steps in a message
MAX_CAUSES = 600  # characters for them all; PagerDuty takes a summary of 1,024
MAX_UNSENT = 6  # for one channel
SENDING_SECONDS = 600  # after which a run that took a message is presumed to have died
MAX_CONFLICTS = 10

Row = Mapping[str, Any]
Message = tuple[str, list[str]]  # the subject and the lines
News = Callable[[Notices], Message | None]  # brings the notices up to date, and words the change if there is one


@dataclass(frozen=True)
class Ended:
    """How a run has ended."""

    rows: Sequence[Row]  # each task's last in the audit, but for the tasks that somebody cancelled
    rejecting: set[str]  # the steps that have rejected a file
    failed: bool


def after_run(run: Run, finalizer: Finalizer, found: Positions, ended: Ended) -> None:
    notify, steps = finalizer.notify, {row["STEP"] for row in ended.rows}
    assert notify

    def news(notices: Notices) -> Message | None:
        if loads := {row["STEP"] for row in ended.rows if _has_loaded(row)}:
            notices.awaiting_files = [step for step in notices.awaiting_files if step not in (*loads, finalizer.step)]
        if failures:
            return _failure(run, notify, notices, failures, ended.rejecting)
        if ended.failed or run.state.steps or run.state.correction:
            return None
        notices.awaiting_files = [step for step in notices.awaiting_files if step in steps]
        return _recovery(run, notify, notices, behind={step for step in steps if found[step].behind})

    with _never_failing():
        failures = [row for row in ended.rows if row["OUTCOME"] == FAILED]
        if not (run.state.steps or run.state.correction):  # a held step fails no run, but it needs someone too
            held = (row for row in ended.rows if row["OUTCOME"] != FAILED and found[row["STEP"]].held)
            failures += ({**row, "ERROR": found[row["STEP"]].held} for row in held)
        if failures and (is_retried(run, finalizer.retries) or _is_correction(run)):
            failures = []
        _tell(run, notify, found[NOTICES], news)


def after_idle_run(run: Run, notify: Notify, found: Positions, gate: Report) -> None:
    """Having nothing to do proves only that the gate works, unless it has found every step up to date."""

    def news(notices: Notices) -> Message | None:
        is_proof = CURRENT in gate.details or (run.state.counts and notices.failing == [run.description.step])
        return _recovery(run, notify, notices) if is_proof else None

    with _never_failing():
        _tell(run, notify, found[NOTICES], news)


@contextmanager
def _never_failing() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        print(f"notify= was passed over: {message_of(error)}", file=sys.stderr)


def _is_correction(run: Run) -> bool:
    """Whoever asks for one waits for its outcome. A gate that failed has recorded no state."""
    if run.state.cause:
        return run.state.correction is not None
    request = request_in(graph_config(run))
    return bool(request and request.correction)


def _has_loaded(row: Row) -> bool:
    return (row["KIND"], row["OUTCOME"]) == ("load", SUCCEEDED) and bool(row.get("ROWS_READ"))


def _failure(run: Run, notify: Notify, notices: Notices, failures: Sequence[Row], rejected: set[str]) -> Message | None:
    """Only a step that was not failing yet is news, unless there is a channel that has heard of none."""
    labels = [channel.label for channel in notify.channels]
    if not set(labels) <= set(notices.channels):
        notices.failing, notices.awaiting_files, notices.channels = [], [], labels
    new = [row for row in failures if row["STEP"] not in notices.failing]
    rejecting = [row["STEP"] for row in failures if row["STEP"] in rejected]
    verb = "also fails" if notices.failing else "failed"
    notices.failing += [row["STEP"] for row in new]
    notices.awaiting_files = [*dict.fromkeys([*notices.awaiting_files, *rejecting])]
    if not new:
        return None
    named, room = new[:MAX_NAMED], MAX_CAUSES // min(len(new), MAX_NAMED)
    lines = [_cut(f"{row['STEP']}: {without_samples(row['ERROR'])}", room) for row in named]
    if len(new) > len(named):
        lines.append(f"And {counted(len(new) - len(named), 'more step')}")
    if rejecting:
        lines.append(f"Send a mended file, or mend the load and use: {notify.command('replay')}")
    if held := [row["STEP"] for row in named if row["OUTCOME"] != FAILED]:
        lines.append(f"To release what is held, use: {notify.command('rebuild', *held, '--downstream')}")
    failed = sum(row["OUTCOME"] == FAILED for row in failures)
    if len(rejecting) < failed:
        lines.append(f"When the cause is mended, use: {notify.command('retry')} --run {run.id[:8]}")
    if failed and run.state.cause not in (Cause.REQUEST, None):
        lines.append(f"If Snowflake suspends it for failing again and again, also use: {notify.command('resume')}")
    return notify.subject(f"{verb} at {_cut(new[0]['STEP'], 80)}"), lines


def _recovery(run: Run, notify: Notify, notices: Notices, behind: Collection[str] = ()) -> Message | None:
    """While some steps still fail, the others are mended in silence, so that their next failure is news."""
    if not notices.failing or _owes_a_failed_window(run):
        return None
    steps = _cut(", ".join(notices.failing), 200)
    notices.failing = [step for step in notices.failing if step in (*behind, *notices.awaiting_files)]
    if notices.failing:
        return None
    return notify.subject("has recovered"), [f"Run {run.id[:8]} succeeded. What had failed: {steps}"]


def _owes_a_failed_window(run: Run) -> bool:
    """A later window can succeed while an earlier one keeps failing."""
    if not run.state.schedule:
        return False
    owed = owed_time(run.position, Schedule(**run.state.schedule), run.started_at)
    starts = [*map(datetime.fromisoformat, run.position.failures)]
    return any(window.start <= start < window.end for window in owed for start in starts)


def _tell(run: Run, notify: Notify, position: Position, news: News) -> None:
    channels, now = {channel.label: channel for channel in notify.channels}, run.started_at.timestamp()
    taken: list[Unsent] = []
    errors: dict[str, str] = {}  # by channel
    sent: set[str] = set()

    def take(notices: Notices) -> None:
        if message := news(notices):
            subject, lines = message
            notices.unsent += [Unsent(id=uuid.uuid4().hex, channel=it, subject=subject, lines=lines) for it in channels]
        queues = ([each for each in notices.unsent if each.channel == label] for label in channels)
        notices.unsent = [each for queue in queues for each in queue[-MAX_UNSENT:]]
        taken[:] = [each for each in notices.unsent if each.error or each.taken_at < now - SENDING_SECONDS]
        for each in taken:
            each.error, each.taken_at = "", now

    def settle(notices: Notices) -> None:
        notices.unsent = [each for each in notices.unsent if each.id not in sent]
        for each in notices.unsent:
            each.error = errors.get(each.channel, each.error)

    _change(run, position, take)
    for each in taken:
        if each.channel not in errors:  # or a recovery could overtake its failure
            try:
                run.account.run_openly(sending(channels[each.channel], each.subject, each.lines))
                sent.add(each.id)
            except Exception as error:
                errors[each.channel] = _cut(message_of(error), MAX_CAUSES)
    if taken:
        _change(run, _read(run), settle)


def _change(run: Run, position: Position, change: Callable[[Notices], None]) -> None:
    """Starts again from what another run has stored meanwhile. Sends no statement if nothing changes."""
    for _ in range(MAX_CONFLICTS):
        notices = Notices.of(position)
        change(notices)
        if notices == Notices.of(position) or any(run.account.run(notices.replacing(run.layout, position))[0]):
            return
        position = _read(run)
    raise TimeoutError("other runs kept changing what has been told")


def _read(run: Run) -> Position:
    return Positions(run.account.run(positions.select(run.layout, [NOTICES])))[NOTICES]


def _cut(text: str, length: int) -> str:
    text = one_line(text)
    return text if len(text) <= length else f"{text[: length - 1]}…"
