"""The time that a step writes in a run: what it has not consumed, with no gap and no repeat."""

from dataclasses import replace
from datetime import UTC, datetime

from ...contract import positions, spans
from ...contract.audit import windows as recorded
from ...contract.descriptions import StepDescription, Transform
from ...contract.positions import Position, Positions, version_of
from ...contract.schedules import EPOCH, INSTANT, Schedule, Window
from ..task_run import Run
from .target_columns import has_rows
from .target_table import find_table


def find_origin(run: Run, step: StepDescription) -> None:
    """Gives a step the time from which it owes windows, if it has none yet or its table is a new one."""
    state, is_new_table = run.state, False
    if isinstance(step, Transform):
        is_new_table = _follow_table(run, step)
    if run.position.origin:
        return
    if is_new_table and (state.green_at or run.position.ran_at):
        run.move(origin=EPOCH)  # the pipeline's other tables have rows from before its windows too
        return
    if not run.position.windows and (written := _written_before(run, step)):
        run.move(origin=written[-1].end, windows=written, last_window=written[-1])
    elif not state.chosen:
        first = datetime.fromisoformat(state.origin) if state.origin and not state.green_at else run.window.start
        run.move(origin=min(first, run.window.start))


def to_write(run: Run, step: StepDescription) -> list[Window]:
    """The run's window less what the step has written of it, after any earlier time that it sat out."""
    state, position, own = run.state, run.position, run.window
    if state.chosen and (state.force or _replaces(step)):
        return [own]
    held = [Window(*map(datetime.fromisoformat, window)) for window in state.held]
    missed = [] if state.chosen or not position.origin else [Window(position.origin, own.start)]
    unwritten = spans.without([*missed, own], [*position.windows, *held])
    if _replaces(step) and state.schedule and spans.without([own], position.windows):
        return spans.merged([*unwritten, own])  # a part of the window would replace what the rest has written
    return unwritten


def begin(run: Run, step: StepDescription, window: Window) -> None:
    """Makes this the window that the step's SQL sees, and that its success consumes."""
    position, consumed = run.position, window
    if _replaces(step) and run.state.schedule:
        schedule = Schedule(**run.state.schedule)
        start = EPOCH if window.start == EPOCH else schedule.next_tick(window.start - INSTANT)
        consumed = Window(window.start if window.start == position.origin else start, schedule.last_tick(window.end))
    written = [*position.windows, *filter(None, [position.last_window])]
    run.window, run.later = window, spans.without(written, [Window(EPOCH, window.end)])
    last = max(filter(None, [position.last_window, window]), key=lambda each: each.end)
    run.on_success |= {"windows": position.with_window(consumed).windows, "last_window": last}
    # Rows that came after the window's end are still to be written, whether or not more files come.
    changed_at = run.on_success.get("inputs_changed_at")
    if changed_at and last.end < changed_at and not step.readiness.waits:
        run.on_success["settled"] = False


def finish(run: Run) -> None:
    """Goes on from a window that has been committed."""
    run.position = replace(run.position, windows=run.on_success["windows"], last_window=run.on_success["last_window"])
    if run.has_more and run.version_found is not None and isinstance(run.description, Transform):
        run.version_found = run.account.run(f"SELECT {version_of(run.description.table)}")[0][0]


def _replaces(step: StepDescription) -> bool:
    """Whether writing a window again repeats no row."""
    write = step.declared.write if step.declared else None
    return isinstance(step, Transform) and write is not None and write.strategy != "Append"


def _follow_table(run: Run, step: Transform) -> bool:
    """The position belongs to the table, whatever that was called. Returns whether it is a new, empty one."""
    found, own = find_table(run, step.table), run.position
    created_at = found["created_on"].astimezone(UTC) if found else None
    if created_at and created_at == own.table_created_at:
        return False
    former = Positions(run.account.run(positions.of_table(run.layout, created_at))) if created_at else Positions()
    if former:
        latest = max(former.values(), key=lambda position: position.ran_at or EPOCH)
        run.position, run.position_changed = replace(latest, serial=own.serial), True
        return False
    is_new = not (found and has_rows(run, step.table))
    if is_new and own.windows:
        run.position = Position(serial=own.serial, ran_at=own.ran_at, behind=own.behind, edited_at=run.started_at)
    run.move(table_created_at=created_at)
    return is_new and not _has_written_nothing_so_far(run, step, own, found is not None)


def _has_written_nothing_so_far(run: Run, step: Transform, own: Position, exists: bool) -> bool:
    """Whether an empty table is one that the step kept before it had a position."""
    return exists and not own.serial and bool(_written_before(run, step))


def _written_before(run: Run, step: StepDescription) -> list[Window]:
    """What the audit has of a step that ran before it had a position."""
    return spans.merged(Window(*row) for row in run.account.run(recorded.written_by(run.layout, step.step, step.kind)))
