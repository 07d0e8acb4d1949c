"""Keeps a correction apart from the other runs of a pipeline whose runs may overlap."""

import time

from ...contract.audit import runs
from ...contract.schedules import Window
from ..task_run import Run


def others_in_flight(run: Run) -> tuple[list[Window], bool]:
    """The windows of the other runs that have begun, and whether one of them is a correction."""
    rows = run.account.run(runs.open_windows(run.layout, run.task, run.group_id))
    return [Window(*row[:2]) for row in rows], any(row[2] for row in rows)


def wait_for_others(run: Run) -> None:
    """A root never overlaps itself, so no run begins while the gate waits."""
    while others_in_flight(run)[0]:
        time.sleep(1)
