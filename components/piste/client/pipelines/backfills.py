"""Runs a schedule's past windows, one after another.

A backfill keeps no state of its own. The audit says which windows have succeeded, and the gate checks that again, so
it can be repeated after an interruption, beside the schedule or beside another backfill.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from piste.client import times
from piste.client.errors import ClientError
from piste.client.pipelines.graph import Graph
from piste.client.pipelines.requests import Parameters, new_request, no_schedule, parameters_for
from piste.client.pipelines.results import NOT_RUN, RunResult, window_in
from piste.client.pipelines.runs import Run
from piste.client.pipelines.starting import wait_until_idle
from piste.client.statements import account_time, rows_of
from piste.client.times import Moment
from piste.contract.audit import FAILED, SKIPPED, SUCCEEDED, windows as recorded
from piste.contract.schedules import Window

MAX_WINDOWS = 10_000
DONE_BEFORE = "done before"


@dataclass(frozen=True)
class WindowResult:
    """What a backfill did with one window.

    `outcome` is succeeded, done before, skipped (by the gate, for `reason`), failed or not run.
    """

    window: Window
    outcome: str
    run: str | None = None
    seconds: float | None = None
    reason: str | None = None


@dataclass(frozen=True)
class BackfillResult:
    """What a backfill did. `failure` is the run that stopped it."""

    windows: list[WindowResult]
    failure: RunResult | None

    @property
    def remaining(self) -> list[Window]:
        return [each.window for each in self.windows if each.outcome not in (SUCCEEDED, DONE_BEFORE)]

    @property
    def outcome(self) -> str:
        return FAILED if self.failure else "incomplete" if self.remaining else SUCCEEDED


class Backfill:
    def __init__(
        self, graphs: Sequence[Graph], start: Moment, end: Moment, parameters: Parameters | None, force: bool
    ) -> None:
        self.graphs = graphs
        self.windows = _windows(graphs[0], start, end)
        self.warnings: list[str] = []  # the latest run's
        self.last_started: Window | None = None
        self.force = force
        self._parameters = parameters_for(graphs[0], parameters)
        self._results: list[WindowResult] = []
        self._failure: RunResult | None = None

    def outcomes(self, on_wait: Callable[[], object] = lambda: None) -> Iterator[WindowResult]:
        """Runs the windows, and yields each as it ends. `on_wait` is called if a run is in flight at the start."""
        if self._failure or not (waiting := self.windows[len(self._results) :]):
            return
        wait_until_idle(self.graphs, on_wait)  # it may be the last run of a backfill that was killed
        done = self._succeeded(waiting)
        for window in waiting:
            self._results.append(WindowResult(window, DONE_BEFORE) if window in done else self._run(window))
            yield self._results[-1]
            if self._failure:
                return

    def result(self) -> BackfillResult:
        """Runs to the end."""
        for _ in self.outcomes():
            pass
        return self.so_far()

    def so_far(self) -> BackfillResult:
        rest = (WindowResult(window, NOT_RUN) for window in self.windows[len(self._results) :])
        return BackfillResult([*self._results, *rest], self._failure)

    def _run(self, window: Window) -> WindowResult:
        request = new_request(window, self._parameters, None, self.force)
        run = Run.start(self.graphs, request, lambda: None)
        self.last_started = window
        result = run.result()
        self.warnings = result.warnings
        if result.outcome == FAILED:
            self._failure = result
        if result.outcome == SKIPPED and window in self._succeeded([window]):  # another run got there first
            return WindowResult(window, DONE_BEFORE)
        return WindowResult(window, result.outcome, result.id, result.seconds, result.reason)

    def _succeeded(self, windows: Sequence[Window]) -> set[Window | None]:
        if self.force:
            return set()
        query = recorded.succeeded(self.graphs[0].handle.layout, windows[0].start, windows[-1].end)
        return set(map(window_in, rows_of(self.graphs[0].connection, query)))


def _windows(graph: Graph, start: Moment, end: Moment) -> list[Window]:
    name, zone = graph.handle.name, graph.zone
    if not (schedule := graph.schedule):
        raise no_schedule(name)
    now = account_time(graph.connection)
    span = times.span(start, end, zone, now)
    if span.end > (closed := schedule.last_tick(now)):
        raise ClientError(
            f"the window {times.shown_window(schedule.window_at(now), zone)} of {name!r} has not closed: it is "
            f"{times.shown(now, zone)} in {zone}. The latest that a backfill can go is --to {times.typed(closed, zone)}"
        )
    windows = list(islice(schedule.windows(*span), MAX_WINDOWS + 1))
    if len(windows) > MAX_WINDOWS:
        raise ClientError(
            f"one backfill takes up to {MAX_WINDOWS:,} windows, and {times.shown_window(span, zone)} has more; "
            f"do a part first, with --to {times.typed(windows[-1].start, zone)}"
        )
    if not windows:
        around = times.shown_window(schedule.window_at(span.start), zone)
        raise ClientError(f"no window of {name!r} begins from {times.shown_window(span, zone)}, which is in {around}")
    return windows
