"""What the gate decides for a whole run. It reaches the steps and the finalizer in the gate's audit row."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime
from enum import StrEnum
from typing import Any, Self

from ..wording import first_of
from .corrections import Correction

MAX_REASONS = 5


class Cause(StrEnum):
    """Why a run began."""

    SCHEDULE = "schedule"
    STREAM = "stream"
    CATCH_UP = "catch-up"
    REQUEST = "request"


@dataclass(kw_only=True)
class RunState:
    """The fields' names are stored, and the audit's queries use some."""

    cause: str | None = None  # None if no gate has opened the run
    zone: str = "UTC"
    parameters: dict[str, Any] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)  # what `run_values=` came to
    token: str | None = None  # the request's
    steps: list[str] | None = None  # if only some were asked for
    correction: Correction | None = None
    force: bool = False
    chosen: bool = False  # the caller chose the window
    counts: bool = False  # the run stands for its window, which is then not owed
    overridden: bool = False  # a parameter is not at its default
    usual: bool = False  # none of those was asked for, and no earlier graph has failed
    after_green: bool = False  # the last run that started its steps succeeded with all of them
    no_files: list[str] = field(default_factory=list)  # the loads for which none waits
    claimed: list[str] = field(default_factory=list)  # what the gate left in INGESTING, if that is only a few files
    origin: str | None = None  # where the pipeline's first window began; times are ISO 8601
    green_at: str | None = None  # when a run last succeeded with all of its steps
    held: list[list[str]] = field(default_factory=list)  # time that is owed to, or being written by, other runs
    schedule: dict[str, Any] | None = None
    graph_version: str | None = None  # set if the gate may leave out a run in which all is up to date
    catch_up: dict[str, Any] | None = None  # the `root`, for the finalizer to start an owed window
    upstream: dict[str, Any] | None = None  # as in the root's config
    signals: bool = False  # the trigger has streams
    streams: dict[str, str] = field(default_factory=dict)  # since when each has had every change, unless it is stale
    answers: bool = False  # the run's success closes their signal
    needs_files: bool = False  # only a change in a watched stage calls for the run
    idle: dict[str, str] = field(default_factory=dict)  # groups of loads, each with the reason
    faults: list[str] = field(default_factory=list)  # archives that the gate rejected, and files that it lost
    held_files: dict[str, str] = field(default_factory=dict)  # the loads with a file that the gate cannot move, and why

    @classmethod
    def in_details(cls, details: Mapping[str, Any]) -> Self:
        stored = details.get("settings", {})
        if "correction" in stored:
            stored = stored | {"correction": Correction.stored(stored["correction"])}
        return cls(**{entry.name: stored[entry.name] for entry in fields(cls) if entry.name in stored})

    def as_details(self) -> dict[str, Any]:
        return {"settings": {name: value for name, value in asdict(self).items() if value}}

    def since_green(self, moment: datetime | None) -> bool:
        """Whether that came after the last run in which every step had its turn."""
        return moment is not None and (self.green_at is None or moment > datetime.fromisoformat(self.green_at))

    def corrects(self, step: str) -> bool:
        return self.correction is not None and step in self.correction.steps

    def selects(self, step: str) -> bool:
        """False only in a run that was asked for other steps."""
        if self.correction:
            return step in self.correction.steps or step in self.correction.refreshed
        return self.steps is None or step in self.steps


def idle_reason(reasons: Iterable[str]) -> str:
    """Why several groups of loads are idle, as one line."""
    return "; ".join(first_of(list(dict.fromkeys(reasons)), MAX_REASONS))
