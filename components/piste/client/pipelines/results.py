"""What a run did, from the tasks' history and the audit."""

import json
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from piste.client.errors import ClientError
from piste.client.statements import Row
from piste.contract.audit import (
    ABOVE,
    ACTIONS,
    CURRENT,
    FAILED,
    FAILURE,
    FORMAT,
    SKIPPED,
    STOPPED,
    SUCCEEDED,
    TASK_OUTCOMES,
    finding,
)
from piste.contract.schedules import Window

NOT_RUN = "not run"


@dataclass(frozen=True)
class StepResult:
    """What a step did in a run.

    `outcome` is succeeded, failed, skipped (see `reason`) or not run (a step above it stopped it).
    """

    name: str
    task: str
    outcome: str
    seconds: float | None = None
    rows: dict[str, int] = field(default_factory=dict)  # read, inserted, updated, deleted, rejected
    files: list[str] = field(default_factory=list)
    error: str | None = None
    details: dict[str, Any] = field(default_factory=dict)
    started_at: datetime | None = None
    window: Window | None = None

    @property
    def reason(self) -> str | None:
        """Why it was skipped."""
        return self.details.get("reason", "its condition was false") if self.outcome == SKIPPED else None

    @property
    def returned(self) -> str | None:
        """What it returned, unless that only counts its rows."""
        return self.details.get("value") if self.outcome == SUCCEEDED and not self.rows else None

    @property
    def warnings(self) -> list[str]:
        """What it passed over, the expectations with `warn=True` that did not hold, and why it is still behind."""
        broken = (finding(result) for result in self.details.get("expectations", ()) if result["outcome"] == "warned")
        behind = [f"it is behind: {self.details['behind']}"] if "behind" in self.details else []
        return [*self.details.get("warnings", ()), *broken, *behind]


@dataclass(frozen=True)
class RunResult:
    """What a run did.

    `steps` holds the declared steps in the order in which they ended, and then those that did not run.
    In a plain graph every task is a step, and `gate` is the root.
    """

    id: str
    gate: StepResult
    steps: list[StepResult]
    finalizer: StepResult | None
    seconds: float
    own_tasks: list[StepResult]  # gates, finalizers and relays
    attempts: int = 1

    @property
    def outcomes(self) -> dict[str, str]:
        """Each declared step's outcome, by name."""
        return {step.name: step.outcome for step in self.steps}

    def step(self, name: str) -> StepResult:
        if found := next((step for step in self.steps if step.name == name), None):
            return found
        raise ClientError(f"the run has no step {name!r}; it has {', '.join(list(self.outcomes)[:10])}")

    @property
    def failures(self) -> list[StepResult]:
        return [step for step in (*self.steps, *self.own_tasks) if step.outcome == FAILED]

    @property
    def outcome(self) -> str:
        return FAILED if self.failures else SUCCEEDED if CURRENT in self.gate.details else self.gate.outcome

    @property
    def window(self) -> Window | None:
        return self.gate.window

    @property
    def reason(self) -> str | None:
        """Why the run started no step."""
        return None if self.failures else self.gate.reason

    @property
    def warnings(self) -> list[str]:
        """The gate's, such as a stream that is close to stale, and then the steps'."""
        of_steps = (f"{step.name}: {warning}" for step in self.steps for warning in step.warnings)
        return [*self.gate.warnings, *of_steps]

    @property
    def unmatched_files(self) -> list[dict[str, str]]:
        """The `file` and `reason` of the first files that stay in the incoming area because no one load takes them."""
        return list(self.gate.details.get("unmatched", ()))

    @property
    def unmatched_count(self) -> int:
        return int(self.gate.details.get("unmatched_count", 0))


def step_result(name: str, ended: Row, audited: Row) -> StepResult:
    """A step's result, from the task history and the audit.

    Snowflake's word on the outcome stands; the audit, where the step wrote to it, has the clearer error.
    """
    outcome, began = TASK_OUTCOMES[ended["STATE"]], ended["QUERY_START_TIME"]
    if began and audited and audited["ENDED_AT"] < began:
        audited = {}  # the row of an earlier attempt
    if (outcome, audited.get("OUTCOME")) == (SUCCEEDED, SKIPPED):
        outcome = _outcome(audited)  # the task ran, and found that there was to be no work
    error = audited.get("ERROR") or ended["ERROR_MESSAGE"] or ended["STATE"].lower()
    return StepResult(
        name=name,
        task=ended["NAME"],
        outcome=outcome,
        seconds=(ended["COMPLETED_TIME"] - began).total_seconds() if began and ended["COMPLETED_TIME"] else None,
        error=error if outcome == FAILED else None,
        started_at=began and began.astimezone(UTC),
        **_work(audited),
    )


def task_result(ended: Row) -> StepResult:
    """A task of a plain graph, from its row in the tasks' history alone."""
    result, value = step_result(ended["NAME"], ended, {}), ended["RETURN_VALUE"]
    return result if value is None else replace(result, details={"value": value})


def recorded_step(audited: Row) -> StepResult:
    """From the audit alone, which outlasts the tasks' history."""
    return StepResult(
        name=audited["STEP"],
        task=audited["TASK"],
        outcome=_outcome(audited),
        seconds=(audited["ENDED_AT"] - audited["STARTED_AT"]).total_seconds(),
        error=audited["ERROR"],
        started_at=audited["STARTED_AT"].astimezone(UTC),
        **_work(audited),
    )


def window_in(row: Row) -> Window | None:
    start, end = row.get("WINDOW_START"), row.get("WINDOW_END")
    return Window(start.astimezone(UTC), end.astimezone(UTC)) if start and end else None


def _outcome(audited: Row) -> str:
    return (
        NOT_RUN if json.loads(audited["DETAILS"] or "{}").get(STOPPED) in (ABOVE, FAILURE) else str(audited["OUTCOME"])
    )


def _work(audited: Row) -> dict[str, Any]:
    if (audited.get("FORMAT") or FORMAT) > FORMAT:
        raise ClientError("a later release wrote the pipeline's audit; upgrade Piste")
    return {
        "rows": {a: int(count) for a in ACTIONS if (count := audited.get(f"ROWS_{a.upper()}")) is not None},
        "files": json.loads(audited.get("FILES") or "[]"),
        "details": json.loads(audited.get("DETAILS") or "{}"),
        "window": window_in(audited),
    }
