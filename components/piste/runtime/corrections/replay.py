"""The windows that a rebuild writes again."""

from datetime import UTC
from itertools import pairwise

from ...contract import spans
from ...contract.audit import windows as recorded
from ...contract.corrections import reads_itself
from ...contract.descriptions import Transform
from ...contract.schedules import EPOCH, Schedule, Window
from ...sql.binding import WINDOW_START, names_used
from ..steps.windows import find_origin
from ..task_run import Run


def windows_of(run: Run, step: Transform) -> list[Window]:
    """All that the step has consumed, in order. A step that takes no windows has one turn."""
    if not step.readiness.windowed:
        return [run.window]
    if not run.position.windows:  # it may have written some under another name, or before it had a position
        find_origin(run, step)
    position = run.position
    written = spans.merged([*position.windows, *filter(None, [position.last_window])])
    if not written:
        return []
    if step.streams or step.batches:  # it took each change once whatever the window, or cuts that up itself
        return [Window(EPOCH, written[-1].end)]
    last = position.last_window or written[-1]
    if step.first_sql and WINDOW_START not in names_used(step.first_sql):
        # It takes in the windows that were owed too, which must then not be written again.
        run.on_success["windows"] = [Window(EPOCH, each.end) for each in position.windows[-1:]]
        return [last]
    if step.strategy.strategy == "Overwrite" and not reads_itself(step):
        return [last]
    rows = run.account.run(recorded.written_by(run.layout, step.step, step.kind))
    ends = sorted({row[1].astimezone(UTC) for row in rows if row[0] < row[1]})
    windows: list[Window] = []
    for start, end in written:
        cuts = [cut for cut in ends if start < cut < end]
        if run.state.schedule and (start > EPOCH or cuts):
            ticks = Schedule(**run.state.schedule).windows(start if start > EPOCH else cuts[0], end)
            cuts = [window.start for window in ticks if window.start > start]
        windows += (Window(*span) for span in pairwise([start, *cuts, end]))
    return windows
