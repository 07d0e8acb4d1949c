"""The pipeline's own position: the windows that it owes, and whether all of its steps are up to date."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from ...contract import positions, spans
from ...contract.audit import SKIPPED, STOPPED, SUCCEEDED, runs, windows as recorded
from ...contract.descriptions import Gate
from ...contract.positions import WATCHED, Position, Positions, has_data, is_filled, version_of
from ...contract.run_state import Cause
from ...contract.schedules import EPOCH, Schedule, Window
from ...sql.batches import batches
from ..task_run import Run

WINDOWS_WEIGHED = 100  # of the oldest that are owed, and as many of the latest
TRIES_IN_ORDER = 2  # after which a window that keeps failing no longer holds back the later ones
MAX_SUPERSEDED = 200  # rows of POSITIONS


def recover(run: Run, schedule: Schedule | None) -> None:
    """Works the position out from the audit, for a pipeline that has none yet."""
    if run.position.serial:
        return
    rows = run.account.run(runs.last_gates_and_runs(run.layout, 10 * WINDOWS_WEIGHED))
    run.position_changed = True
    if not rows:
        return
    details = [json.loads(row["DETAILS"] or "{}") for row in rows]
    done, scheduled, green = [], [], []
    for row, told in zip(rows, details, strict=True):
        window, state = Window(row["WINDOW_START"], row["WINDOW_END"]), told.get("settings", {})
        if state.get("cause") == Cause.SCHEDULE and not state.get("early"):
            scheduled.append(window.start.astimezone(UTC))
        if row["KIND"] == "run" and (told.get("complete") or told.get("idle")):
            done.append(window)
        if (row["KIND"], row["OUTCOME"]) == ("run", SUCCEEDED) and "steps" not in told:
            green.append(row["ENDED_AT"].astimezone(UTC))
    origin = min(scheduled, default=None)
    if origin and schedule:  # older windows were left to a backfill
        origin = max(origin, list(islice(schedule.before(run.started_at), WINDOWS_WEIGHED))[-1].start)
    ((end,),) = run.account.run(recorded.last_end(run.layout))
    run.move(
        origin=origin,
        windows=spans.merged(done),
        last_window=end and Window(EPOCH, end.astimezone(UTC)),
        ran_at=max(green, default=None),
        has_started=any(row["OUTCOME"] != SKIPPED for row in rows),
        has_succeeded=bool(run.account.run(runs.any_whole_success(run.layout))),
    )


def owed(position: Position, schedule: Schedule, now: datetime, in_flight: Iterable[Window] = ()) -> list[Window]:
    """The closed windows that have not succeeded, in the order in which to run them. Of many, those at both ends."""
    gaps = spans.without(positions.owed_time(position, schedule, now), in_flight)
    oldest = (window for gap in gaps for window in schedule.windows(schedule.last_tick(gap.start), gap.end))
    latest = (window for gap in reversed(gaps) for window in schedule.before(gap.end, since=gap.start))
    windows = sorted({*islice(oldest, WINDOWS_WEIGHED), *islice(latest, WINDOWS_WEIGHED)})
    return sorted(windows, key=lambda each: len(position.failures.get(each.start.isoformat(), ())) >= TRIES_IN_ORDER)


def in_flight(run: Run, root: str) -> list[Window]:
    return spans.merged(Window(*row[:2]) for row in run.account.run(runs.open_windows(run.layout, root, run.group_id)))


def is_up_to_date(run: Run, gate: Gate, watched: Position) -> bool:
    """Whether nothing that any step reads or writes has changed since they all were. When in doubt, it has."""
    if not (run.position.settled and run.state.graph_version == watched.definition):
        return False
    expected: dict[str, object] = {version_of(table): version for table, version in watched.versions.items()}
    expected |= dict.fromkeys(map(has_data, gate.watched), False)
    expected |= dict.fromkeys(map(is_filled, watched.filled), True)
    with suppress(Exception):  # as for a table that was dropped
        return all(
            list(run.account.run(f"SELECT {', '.join(batch)}")[0]) == [expected[sql] for sql in batch]
            for batch in batches(list(expected))
        )
    return False


def close_window(run: Run, *, failed: bool, idle: bool) -> None:
    """Moves the position by the outcome of a run that stands for its window."""
    position, start = run.position, run.window.start.isoformat()
    if failed and run.state.schedule:
        _note_tries(run, list(dict.fromkeys([*position.failures.get(start, ()), run.id]))[:TRIES_IN_ORDER])
    elif not failed:
        failures = {window: tries for window, tries in position.failures.items() if window != start}
        run.move(windows=position.with_window(run.window).windows, failures=failures)
        if not (idle or run.state.chosen) and run.window.end > (position.last_window or Window(EPOCH, EPOCH)).end:
            run.move(last_window=run.window)


def put_off_window(run: Run) -> None:
    """Leaves it owed, behind the later ones, since trying it again would change nothing."""
    if run.state.schedule:
        _note_tries(run, [run.id] * TRIES_IN_ORDER)


def _note_tries(run: Run, tries: list[str]) -> None:
    failures = run.position.failures | {run.window.start.isoformat(): tries}
    run.move(failures=dict(sorted(failures.items())[: 10 * WINDOWS_WEIGHED]))


def settle(run: Run, steps: Mapping[str, Mapping[str, Any]], found: Positions) -> list[dict[str, Any]]:
    """After a run that succeeded with all steps, notes what the next gate must watch. `steps` gives their details."""
    versions: dict[str, str] = {}
    for position in (found[step] for step, details in steps.items() if step in found and STOPPED not in details):
        own = position.versions | ({position.target: str(position.target_version)} if position.target else {})
        agrees = all(versions.setdefault(table, version) == version for table, version in own.items())
        if position.behind or not (position.settled and agrees):
            return []
    if any(found[step].lost or found[step].missed for step in steps):
        return []
    run.move(settled=True)
    filled = [table for step in steps if found[step].changed_at for table in found[step].filled]
    watched = replace(found[WATCHED], definition=run.state.graph_version or "", versions=versions, filled=filled)
    return [watched.row(WATCHED)]


def forget_superseded(run: Run, found: Positions) -> None:
    if len(found.superseded) > MAX_SUPERSEDED:
        for batch in batches(found.superseded):
            run.account.run(positions.forget(run.layout, batch))
