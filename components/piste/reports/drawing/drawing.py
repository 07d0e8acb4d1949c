"""What there is to draw: a pipeline's steps, what they did in one run, and how their tables stand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Self
from zoneinfo import ZoneInfo

from piste.client.errors import ClientError
from piste.client.model import HANDOVER, Steps, Task
from piste.client.pipelines.freshness import Freshness, read_freshness
from piste.client.pipelines.graph import Graph, model_of, read_graphs
from piste.client.pipelines.history import RUNNING, RunRecord, read_history
from piste.client.pipelines.pipeline import DeployedPipeline
from piste.client.pipelines.results import NOT_RUN, StepResult, task_result
from piste.client.pipelines.task_history import last_attempts
from piste.client.statements import Row, account_time
from piste.contract.audit import CONDITION, FAILED, SKIPPED, STOPPED, SUCCEEDED, UP_TO_DATE
from piste.contract.guards import no_work
from piste.contract.schedules import EPOCH
from piste.reports.drawing.changes import Change, changes_since

MAX_CAUSES = 3

_FORGOTTEN = "The task history no longer has this run, so the SQL that it ran may not be that shown."


@dataclass(frozen=True)
class Drawing:
    pipeline: str
    steps: Steps
    run: RunRecord | None = None
    zone: ZoneInfo = field(default_factory=lambda: ZoneInfo("UTC"))
    database: str = ""
    now: datetime | None = None  # by the account's clock
    unrecorded: Mapping[str, StepResult] = field(default_factory=dict)  # of a run in flight: what its record lacks yet
    changes: Mapping[str, Change] = field(default_factory=dict)  # since the run
    freshness: Mapping[str, Freshness] = field(default_factory=dict)  # now, whichever run is shown
    unknown: Sequence[str] = ()  # what could not be found out, and why

    @classmethod
    def read(cls, deployed: DeployedPipeline, run: str | None = None) -> Self:
        """With the run whose id begins with `run`, or else the last one that was not skipped."""
        graphs = read_graphs(deployed.connection, deployed.handle)
        drawing = cls(deployed.handle.name, model_of(graphs).steps, None, graphs[0].zone, deployed.handle.database)
        records = read_history(graphs, 1, run, skipped=run is not None)
        try:
            drawing = replace(drawing, freshness=read_freshness(graphs))
        except ClientError as error:  # it takes more privileges, such as READ on the stages
            drawing = replace(drawing, unknown=[f"Which tables are behind is not known: {error}"])
        now = account_time(deployed.connection)
        return drawing._with_run(graphs, records[0], now) if records else replace(drawing, now=now)

    def _with_run(self, graphs: Sequence[Graph], run: RunRecord, now: datetime) -> Self:
        attempts = last_attempts(graphs, run.groups, run.started_at, run.ended_at, now)
        if run.outcome == RUNNING:
            # Read again, so that a task which the history has seen to end lacks a record only if it wrote none.
            [run], now = read_history(graphs, 1, run.id), account_time(graphs[0].connection)
        recorded, unrecorded = {result.task: result for result in run.steps}, {}
        for task, row in attempts.items() if run.outcome == RUNNING else ():
            if result := _unrecorded(row, recorded.get(task), now, graphs[0].model.plain):
                unrecorded[result.name] = result
        retried = [result for result in run.steps if result.outcome == FAILED and result.name in unrecorded]
        run = replace(run, failed_attempts=[*run.failed_attempts, *retried])
        unknown = [*self.unknown, _FORGOTTEN] if run.steps and not attempts else self.unknown
        whole = replace(run, steps=[*run.steps, *unrecorded.values()])
        changes = changes_since(whole, graphs, attempts, self.freshness)
        return replace(self, run=run, now=now, unrecorded=unrecorded, changes=changes, unknown=unknown)

    @property
    def is_running(self) -> bool:
        return self.run is not None and self.run.outcome == RUNNING

    @cached_property
    def results(self) -> dict[str, StepResult]:
        """One for each step if there is a run. A renamed step has that of its former name."""
        if not self.run:
            return {}
        found = {}
        for name, step in self.steps.items():
            if result := self._recorded.get(self._name_in_run(name)):
                found[name] = result
            elif self.run.reason == UP_TO_DATE and name not in self.changes:  # so its gate started no step
                found[name] = StepResult(name, step.task, SKIPPED, details={"reason": UP_TO_DATE})
            else:
                found[name] = StepResult(name, step.task, NOT_RUN)
        return {name: result for name, result in found.items() if self.steps[name].kind != HANDOVER}

    @property
    def outcomes(self) -> dict[str, str]:
        return {name: result.outcome for name, result in self.results.items()}

    @property
    def removed(self) -> list[StepResult]:
        """Of the steps that the run had, and the pipeline has no more."""
        kept = set(map(self._name_in_run, self.steps))
        return [result for name, result in self._recorded.items() if name not in kept]

    @cached_property
    def stopped_by(self) -> dict[str, list[str]]:
        """For a step that did not run, the first few above it that failed, or else that a condition stopped."""
        causes: dict[str, list[str]] = {}
        outcomes = self.outcomes
        for name, step in self.steps.items():
            if outcomes.get(name, NOT_RUN) != NOT_RUN or self._is_new(name):
                continue
            # A later graph runs what does not depend on a failure, so the declared parents are asked first.
            declared = [parent for parent in step.parents if parent in outcomes]
            for parents in (declared, () if self.is_running else step.parents):
                above = dict.fromkeys(cause for parent in parents for cause in causes.get(parent, [parent]))
                failed = [cause for cause in above if outcomes.get(cause) == FAILED]
                if found := failed or [cause for cause in above if self._stops_children(cause)]:
                    causes[name] = found[:MAX_CAUSES]
                    break
        return {name: found for name, found in causes.items() if name in outcomes}

    @cached_property
    def critical_path(self) -> list[str]:
        """The step that ended last, the parent that it waited for longest, and so on; first to last.

        In a run in flight, it ends in what the run still waits for.
        """
        ends = {
            name: (_end_of(result), result.seconds or 0)
            for name, result in self.results.items()
            if result.started_at and result.outcome != NOT_RUN
        }
        latest: dict[str, tuple[datetime, float, int, str]] = {}  # a step with no time passes on that of one above it
        awaited: dict[str, str | None] = {}
        for position, (name, step) in enumerate(self.steps.items()):
            above = max((latest[parent] for parent in step.parents if parent in latest), default=None)
            if name in ends:
                end, seconds = ends[name]
                is_open = self.results[name].outcome == RUNNING  # these all end now, and the longest counts
                latest[name] = (end, seconds if is_open else 0, position, name)
                awaited[name] = above[-1] if above else None
            elif above:
                latest[name] = above
        ahead = [latest[name] for name in latest if self.is_waiting(name) or self.outcome_of(name) == RUNNING]
        path, last = [], max(ahead or latest.values())[-1] if latest else None
        while last is not None:
            path.append(last)
            last = awaited[last]
        return path[::-1]

    def outcome_of(self, name: str) -> str | None:
        return self.results[name].outcome if name in self.results else None

    def is_waiting(self, name: str) -> bool:
        """Whether the run in flight may still come to the step."""
        is_open = self.is_running and self.outcome_of(name) == NOT_RUN
        return is_open and name not in self.stopped_by and not self._is_new(name)

    @cached_property
    def _recorded(self) -> dict[str, StepResult]:
        return {**{result.name: result for result in (self.run.steps if self.run else ())}, **self.unrecorded}

    def _is_new(self, name: str) -> bool:
        return name in self.changes and self.changes[name].what == "added"

    def _name_in_run(self, name: str) -> str:
        return (name in self.changes and self.changes[name].former_name) or name

    def _stops_children(self, name: str) -> bool:
        if self.outcome_of(name) != SKIPPED:
            return False
        return not self.steps[name].description or self.results[name].details.get(STOPPED) == CONDITION


def _end_of(result: StepResult) -> datetime:
    return (result.started_at or EPOCH) + timedelta(seconds=result.seconds or 0)


def _unrecorded(attempt: Row, recorded: StepResult | None, now: datetime, is_plain: bool) -> StepResult | None:
    """A step that is running, or that has ended with no word in the audit, which only the finalizer makes up for."""
    task, began = Task(attempt["NAME"], attempt["QUERY_TEXT"] or ""), attempt["QUERY_START_TIME"]
    if not (name := task.name if is_plain else task.step):
        return None
    if recorded and not recorded.details.get("more"):
        is_retried = recorded.outcome == FAILED and began and began > _end_of(recorded)
        if not is_retried:
            return None
    if attempt["STATE"] == "EXECUTING":
        began = min(began or now, now).astimezone(UTC)
        return StepResult(name, task.name, RUNNING, (now - began).total_seconds(), started_at=began)
    result = replace(task_result(attempt), name=name, details={})
    if result.outcome == SUCCEEDED and task.description and no_work(task.description):
        return replace(result, outcome=SKIPPED, details={"reason": "it had no work"})
    return result
