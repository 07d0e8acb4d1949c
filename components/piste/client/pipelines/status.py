"""How a pipeline is, in a fixed number of statements."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from textwrap import shorten
from zoneinfo import ZoneInfo

from piste.client import times
from piste.client.errors import ClientError
from piste.client.pipelines.behind import Behind, held_by_streams, overdue, read_positions, steps_behind, with_old_logic
from piste.client.pipelines.controls import DEPLOYING, MANUAL, PAUSED, STARTED, SUSPENDED, state_of
from piste.client.pipelines.graph import Graph, current_runs
from piste.client.pipelines.history import RUNNING, RunRecord, check_limit, read_history
from piste.client.pipelines.notifications import undelivered
from piste.client.pipelines.pending_files import HeldFiles, pending_files
from piste.client.pipelines.results import window_in
from piste.client.statements import Row, account_time, rows_of
from piste.contract import spans
from piste.contract.audit import FAILED, SUCCEEDED, windows as recorded
from piste.contract.audit.runs import scheduled_since
from piste.contract.clones import read_record
from piste.contract.corrections import old_logic
from piste.contract.positions import PIPELINE
from piste.contract.schedules import Window
from piste.contract.streams import Listed, list_streams, stale_streams
from piste.sql.quoting import in_full, qualified

MAX_FAILED_WINDOWS = 100
MAX_BEHIND_NAMED = 20
MAX_ERROR_SHOWN = 200
RUNS_SEARCHED = 20

_WATCHED = re.compile(r"SYSTEM\$STREAM_HAS_DATA\s*\(\s*'([^']+)'", re.IGNORECASE)


@dataclass(frozen=True)
class AgeingStream:
    stream: str
    stale: bool
    message: str


@dataclass(frozen=True)
class Cloned:
    """The database of which the pipeline's is a clone, and as of when."""

    of: str
    at: datetime | None


@dataclass(frozen=True)
class Status:
    """How a pipeline is now.

    `state` is started, paused, suspended (by Snowflake), manual or deploying, and `reason` says why.
    """

    name: str
    state: str
    reason: str | None
    trigger: str
    zone: ZoneInfo
    now: datetime
    next_run: datetime | None
    runs: list[RunRecord]  # the latest first, beginning with any in flight
    executing: list[str]  # steps
    last_worked: RunRecord | None  # the latest run that failed, or succeeded with all of its steps
    failed_windows: list[Window]  # that have not succeeded since
    owed_windows: list[Window]  # those of them that a table lacks, or that the schedule will run again
    suspended_steps: list[str]
    waiting: HeldFiles
    unmatched: HeldFiles
    rejected: HeldFiles
    streams: list[AgeingStream]  # those that are stale, or close to it
    behind: list[Behind]
    plain: bool = False
    clone: Cloned | None = None
    old_logic: Sequence[str] = ()  # the steps whose older rows were made by other logic
    unfinished: str | None = None  # the command of a correction that began and has not succeeded
    undelivered: Sequence[str] = ()  # notifications
    loads_with_files: frozenset[str] = frozenset()  # those that the waiting files are for

    @property
    def in_flight(self) -> list[RunRecord]:
        return [run for run in self.runs if run.outcome == RUNNING]

    @property
    def problems(self) -> list[str]:
        """What keeps data or notifications from flowing, each with what to do."""
        found = [self.reason] if self.reason and self.state in (SUSPENDED, DEPLOYING) else []
        if (last := self.last_worked) and last.outcome == FAILED:
            error = shorten(last.error or "", MAX_ERROR_SHOWN, placeholder=" …").rstrip(".")
            command = f"piste retry {self.name}" + ("" if last is self.runs[0] else f" --run {last.id[:8]}")
            found.append(f"the last run failed ({error}); when the cause is mended, use `{command}`")
        found += self._failed(self.owed_windows)
        found += [stream.message for stream in self.streams if stream.stale]
        found += [f"{each.step} is behind: {each.reason}" for each in self.behind[:MAX_BEHIND_NAMED]]
        if more := self.behind[MAX_BEHIND_NAMED:]:
            found.append(f"{_some(len(more), 'more step is', 'more steps are')} behind; `--format json` has them all")
        return [*found, *self.undelivered]

    @property
    def warnings(self) -> list[str]:
        return list(self._warnings())

    def _failed(self, windows: Sequence[Window]) -> Iterator[str]:
        if windows:
            first, last = (times.typed(moment, self.zone) for moment in (windows[0].start, windows[-1].end))
            yield (
                f"{_some(len(windows), 'window has', 'windows have')} failed and not succeeded since; "
                f"use `piste backfill {self.name} --from {first} --to {last}`"
            )

    def _warnings(self) -> Iterator[str]:
        if self.state == PAUSED:
            yield f"it is paused; start it with `piste resume {self.name}`"
        yield from (f"{step}: {old_logic(self.name, step)}" for step in self.old_logic[:MAX_BEHIND_NAMED])
        if self.unfinished:
            yield f"a correction has not finished; to finish it, use `{self.unfinished}`"
        yield from self._failed([window for window in self.failed_windows if window not in self.owed_windows])
        if steps := self.suspended_steps:
            which = "those that the program does not declare as suspended" if self.plain else "them"
            yield (
                f"{_some(len(steps), 'task is', 'tasks are')} suspended, such as {steps[0]}; "
                f"`pulumi up --refresh` resumes {which}"
            )
        if self.rejected.count:
            yield f"{_some(self.rejected.count, 'file was', 'files were')} rejected; see `piste replay --help`"
        if self.unmatched.count:
            yield f"{_some(self.unmatched.count, 'file waits', 'files wait')} that no load will take"
        yield from (stream.message for stream in self.streams if not stream.stale)


def read_status(graphs: Sequence[Graph], runs: int) -> Status:
    check_limit(runs)
    first = graphs[0]
    now, current, state = account_time(first.connection), current_runs(graphs), state_of(first)
    records = read_history(graphs, runs, current=current)
    worked = next(filter(_is_telling, records), None)
    if not worked and len(records) == runs:
        worked = next(filter(_is_telling, read_history(graphs, RUNS_SEARCHED, current=current, skipped=False)), None)
    files = pending_files(first)
    found, flights = read_positions(first), [record for record in records if record.outcome == RUNNING]
    streams = _listed_streams(first)
    held = files.behind | held_by_streams(graphs, found, streams)
    owed = overdue(first, found, now, [record.window for record in flights if record.window])
    failed, windowed = _failed_windows(first), bool(first.gate and first.gate.windowed)
    return Status(
        name=first.handle.name,
        state=state,
        reason=_reason(first, state),
        trigger=_trigger(first),
        zone=first.zone,
        now=now,
        next_run=_next_run(first, current, now) if state == STARTED else None,
        runs=records,
        executing=executing_steps(graphs, current),
        last_worked=worked,
        failed_windows=failed,
        owed_windows=[window for window in failed if windowed or spans.without([window], owed) != [window]],
        suspended_steps=[
            graph.steps.get(name, name)
            for graph in graphs
            for name, task in graph.tasks.items()
            if name != graph.root and task["state"] != "started" and state != DEPLOYING
        ],
        waiting=files.waiting,
        unmatched=files.unmatched,
        rejected=files.rejected,
        streams=[AgeingStream(**each) for each in stale_streams(streams, now)],
        behind=steps_behind(graphs, found, owed, held, running=bool(flights)),
        plain=first.model.plain,
        old_logic=with_old_logic(graphs, found),
        unfinished=None if flights else found[PIPELINE].correction or None,
        clone=_cloned(first),
        undelivered=undelivered(first, found),
        loads_with_files=files.awaited,
    )


def _cloned(graph: Graph) -> Cloned | None:
    if not graph.handle.clone:
        return None
    record = read_record(partial(rows_of, graph.connection), graph.handle.database)
    at = datetime.fromisoformat(record.at) if record and record.at else None
    return Cloned(record.original if record else "another database", at)


def _is_telling(record: RunRecord) -> bool:
    """A run that was skipped, or that left steps out, must not hide a failure before it."""
    if record.correction:  # positions tell what it has left unfinished
        return False
    return record.outcome == FAILED or (record.outcome == SUCCEEDED and not record.partial)


def _reason(graph: Graph, state: str) -> str | None:
    root, name = graph.tasks[graph.root], graph.handle.name
    since = f" at {times.shown(root['last_suspended_on'], graph.zone)}" if root["last_suspended_on"] else ""
    if state == SUSPENDED:
        cause = root["last_suspended_reason"]
        why = "after repeated failures" if cause == "SUSPENDED_DUE_TO_ERRORS" else f"with the reason {cause}"
        return f"Snowflake suspended it{since} {why}; when the cause is mended, use `piste resume {name}`"
    if state == DEPLOYING:
        return "a deploy is under way, or was interrupted and needs `pulumi up` again"
    return f"an operator paused it{since}" if state == PAUSED else None


def _trigger(graph: Graph) -> str:
    if graph.gate and graph.gate.watched_stages:
        return f"on files in {', '.join(graph.gate.watched_stages)}"
    root = graph.tasks[graph.root]
    schedule = root["schedule"] and (
        root["schedule"].replace("USING CRON", "cron") if "CRON" in root["schedule"] else f"every {root['schedule']}"
    )
    declared = (graph.gate and graph.gate.condition) or root["condition"]
    condition = declared and f"when {' '.join(declared.split())}"
    return ", ".join(filter(None, (schedule, condition))) or MANUAL


def _next_run(graph: Graph, current: Sequence[Row], now: datetime) -> datetime | None:
    """Snowflake's own word comes first, since an interval counts from the last RESUME."""
    planned: Iterator[datetime] = (row["SCHEDULED_TIME"] for row in current if row["STATE"] == "SCHEDULED")
    if first := next(planned, None):
        return first.astimezone(UTC)
    return graph.schedule.next_tick(now) if graph.schedule and graph.schedule.cron else None


def executing_steps(graphs: Sequence[Graph], current: Sequence[Row]) -> list[str]:
    busy = {row["ROOT_TASK_ID"] for row in current if row["STATE"] == "EXECUTING"}
    if not (graph := next((graph for graph in reversed(graphs) if graph.root_id in busy), None)):
        return []
    names = {graph.root: "gate", graph.finalizer or "": "finalizer", **graph.steps}
    rows = graph.history(
        "NAME", "STATE = 'EXECUTING' ORDER BY NAME", scheduled_since(min(row["SCHEDULED_TIME"] for row in current))
    )
    return [names.get(row["NAME"]) or row["NAME"] for row in rows]


def _failed_windows(graph: Graph) -> list[Window]:
    if not (schedule := graph.schedule):
        return []
    rows = rows_of(graph.connection, recorded.failed(graph.handle.layout, MAX_FAILED_WINDOWS))
    found = filter(None, map(window_in, reversed(rows)))
    return [window for window in found if schedule.window_at(window.start) == window]


def _listed_streams(graph: Graph) -> dict[str, Listed]:
    query = partial(rows_of, graph.connection)
    if not graph.model.plain:
        return list_streams(query, graph.handle.database, graph.gate.streams if graph.gate else ())
    conditions = " ".join(task.condition or "" for task in graph.model.all_tasks)
    try:
        names = {_in_full(graph, name) for name in _WATCHED.findall(conditions)}
        return list_streams(query, graph.handle.database, names)
    except (ValueError, ClientError) as error:  # the task that names such a stream fails, which the runs show
        if isinstance(error, ClientError) and not error.is_missing_object:
            raise
        return {}


def _in_full(graph: Graph, name: str) -> str:
    return qualified(*in_full(name, *graph.handle.layout.path))


def _some(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"
