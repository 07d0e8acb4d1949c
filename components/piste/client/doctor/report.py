"""What the doctor found, and the form of it that may be shown to strangers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from piste.client.doctor.privileges import Need
from piste.client.doctor.redaction import Redaction

FORMAT = 1

Outcome = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class Check:
    """One finding of the doctor. `name` and `feature` are Piste's own words. `detail` may name anything.

    With `quotable`, the detail is an error about the doctor's own objects, whose plain words the report may keep.
    """

    name: str
    outcome: Outcome
    detail: str = ""
    feature: str = ""
    quotable: bool = False


@dataclass
class Report:
    on_check: Callable[[Check], object] = lambda check: None
    checks: list[Check] = field(default_factory=list)
    missing: list[Need] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    redaction: Redaction = field(default_factory=Redaction)
    finished: bool = False

    def add(self, check: Check) -> bool:
        """Gives whether it passed."""
        self.checks.append(check)
        self.on_check(check)
        return check.outcome == "passed"

    @property
    def outcome(self) -> Literal["passed", "failed", "incomplete"]:
        outcomes = {check.outcome for check in self.checks}
        if "failed" in outcomes:
            return "failed"
        return "passed" if self.finished and "skipped" not in outcomes else "incomplete"

    def document(self) -> dict[str, Any]:
        """Versions and outcomes, with no secret, name or path."""
        missing = sorted({(need.privilege, need.kind) for need in self.missing})
        return {
            "format": FORMAT,
            "outcome": self.outcome,
            "versions": self.versions,
            "checks": [self._entry(check) for check in self.checks],
            "missing_privileges": [{"privilege": privilege, "on": kind} for privilege, kind in missing],
        }

    def _entry(self, check: Check) -> dict[str, str]:
        entry = {"name": check.name, "outcome": check.outcome}
        if check.feature:
            entry["feature"] = check.feature
        if check.outcome == "failed" and check.quotable:
            entry["error"] = self.redaction.of(check.detail)
        return entry
