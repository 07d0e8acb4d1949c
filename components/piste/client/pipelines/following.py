"""Follows one run of one graph to its end."""

import json
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta

from piste.client.pipelines.graph import Graph
from piste.client.pipelines.results import StepResult, step_result, task_result
from piste.client.polling import polls
from piste.client.statements import Row, account_time, rows_of
from piste.contract.audit import SKIPPED, TASK_OUTCOMES, runs
from piste.contract.guards import no_work, why_left_out
from piste.contract.run_state import RunState
from piste.sql.quoting import literal

_COLUMNS = "NAME, STATE, ATTEMPT_NUMBER, ERROR_MESSAGE, QUERY_START_TIME, COMPLETED_TIME, RETURN_VALUE"
_OVERLAP = timedelta(seconds=10)  # history rows need not appear in the order of their times
_EARLY = timedelta(seconds=1)
_IDLE_SECONDS = 5.0
_LONGEST_GAP = timedelta(minutes=2)  # between one task's end and the scheduling of the next

OnExecuting = Callable[[Graph, list[str]], object]


class GraphRun:
    """A run of one graph, as the task history shows it.

    `began` is a history row. A retry is followed from its own attempt.
    """

    def __init__(self, graph: Graph, began: Row, first_attempt: int = 1) -> None:
        self.graph = graph
        self.id: str = began["GRAPH_RUN_GROUP_ID"]
        self.scheduled_at: datetime = began["SCHEDULED_TIME"]
        self.latest: datetime = self.scheduled_at
        self.attempt = self._first_attempt = first_attempt
        self.ended: dict[str, StepResult] = {}
        self._group = f"GRAPH_RUN_GROUP_ID = {literal(self.id)}"
        self._endings: dict[str, Row] = {}
        self._over = False

    @property
    def finalizer(self) -> StepResult | None:
        return self.ended.get(self.graph.finalizer or "")

    def steps(self, on_executing: OnExecuting | None = None) -> Iterator[StepResult]:
        """Yields each declared step as it ends, again if it is retried.

        A poll is one statement, and one more when it brings news.
        """
        alive_at = 0.0
        for waited in polls():
            if self._over:
                return
            rows = self._history(since=self.latest - _OVERLAP)
            if on_executing and (executing := [row["NAME"] for row in rows if row["STATE"] == "EXECUTING"]):
                on_executing(self.graph, executing)
            news = self._take(rows)
            if news or any(row["STATE"] not in TASK_OUTCOMES for row in rows):
                alive_at = waited
            elif waited - alive_at > (0 if on_executing or self._ends_unannounced() else _IDLE_SECONDS):
                # A finalizer that is suspended or dropped never ends, nor perhaps one whose root was cancelled.
                alive_at = waited
                self._over = self._is_over()
            if self._over or (news and self._attempt_has_ended()):
                news += self._take(self._history(since=None))
                self._over = self._over or (self._attempt_has_ended() and not self._will_be_retried())
            yield from (step for step in news if step.task in self.graph.steps)
            if self._over:
                return

    def _is_over(self) -> bool:
        """A run need not be listed as current between two tasks, nor as complete if it is old or its root is gone."""
        if any(row["GRAPH_RUN_GROUP_ID"] == self.id for row in self.graph.current_runs()):
            return False
        if self.graph.has_completed(self.id, self.attempt):
            return True
        return account_time(self.graph.connection) - self.latest > _LONGEST_GAP

    def _attempt_has_ended(self) -> bool:
        root, finalizer = (self._endings.get(task or "", {}) for task in (self.graph.root, self.graph.finalizer))
        # A root whose WHEN was false has no finalizer after it.
        return root.get("STATE") == "SKIPPED" or finalizer.get("ATTEMPT_NUMBER") == self.attempt

    def _ends_unannounced(self) -> bool:
        """Whether neither a finalizer nor another attempt is to come, so that a lull may be the end."""
        return self.graph.model.plain and not self.graph.finalizer and not self._will_be_retried()

    def _will_be_retried(self) -> bool:
        """Whether Snowflake starts another attempt. The finalizer may run after each, and the next may show late."""
        failed = any(row["STATE"] == "FAILED" for row in self._endings.values())
        return failed and self.attempt - self._first_attempt < self.graph.automatic_retries()

    def _history(self, since: datetime | None) -> list[Row]:
        """The tasks that are under way, and those that ended since then."""
        recent = f" AND (COMPLETED_TIME IS NULL OR COMPLETED_TIME >= {literal(since)})" if since else ""
        return self.graph.history(
            _COLUMNS,
            f"{self._group} AND ATTEMPT_NUMBER >= {self._first_attempt}{recent} "
            "ORDER BY ATTEMPT_NUMBER, COMPLETED_TIME",
            f"SCHEDULED_TIME_RANGE_START => TO_TIMESTAMP_LTZ({literal(self.scheduled_at - _EARLY)})",
        )

    def _take(self, rows: Sequence[Row]) -> list[StepResult]:
        """Records the tasks that ended and were not yet known."""
        self.attempt = max([self.attempt, *(row["ATTEMPT_NUMBER"] for row in rows)])
        new = {
            row["NAME"]: row
            for row in rows
            if row["STATE"] in TASK_OUTCOMES
            and row["ATTEMPT_NUMBER"] > self._endings.get(row["NAME"], {}).get("ATTEMPT_NUMBER", 0)
        }
        plain = self.graph.model.plain
        audit = self._audit(list(new)) if new and not plain else {}
        names = {self.graph.root: "gate", self.graph.finalizer or "": "finalizer", **self.graph.steps}
        for task, row in new.items():
            audited = audit.get(task) or self._left_out(task, row)
            self._endings[task] = row
            self.ended.pop(task, None)
            self.ended[task] = task_result(row) if plain else step_result(names.get(task, task), row, audited)
            if (task, row["STATE"]) == (self.graph.root, "SKIPPED"):
                self.ended[task].details["reason"] = _why_root_skipped(self.graph)
            self.latest = max(self.latest, row["COMPLETED_TIME"] or self.latest)
        return [self.ended[task] for task in new]

    def _left_out(self, task: str, ended: Row) -> Row:
        """The audit row that the finalizer will give a step whose guard found no work."""
        description = self.graph.model.tasks[task].description if task in self.graph.model.tasks else None
        if ended["STATE"] != "SUCCEEDED" or not (description and description.declared and no_work(description)):
            return {}
        gate = self.ended.get(self.graph.root)
        details = why_left_out(description, RunState.in_details(gate.details if gate else {}))
        return {
            "OUTCOME": SKIPPED,
            "ENDED_AT": ended["COMPLETED_TIME"],
            "DETAILS": json.dumps(details | {"value": "0"}),
        }

    def _audit(self, tasks: Sequence[str]) -> dict[str, Row]:
        rows = rows_of(self.graph.connection, runs.tasks_of_group(self.graph.handle.layout, self.id, tasks))
        return {row["TASK"]: row for row in rows}


def _why_root_skipped(graph: Graph) -> str:
    if graph.gate and graph.gate.condition:
        return "its trigger's streams have no changes; use --force to run it anyway"
    return f"the root's condition was false: {' '.join((graph.tasks[graph.root]['condition'] or '').split())}"
