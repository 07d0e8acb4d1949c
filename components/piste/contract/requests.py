"""What travels in the config of EXECUTE TASK: a caller's request, a catch-up, or a handover between graphs."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime
from typing import Any

from .corrections import Correction
from .schedules import Window

KEY = "piste_request"
CATCH_UP_KEY = "piste_catch_up"  # its value is the graph run that asked, which may not quite have ended
RUN_KEY = "piste_run"  # in a later graph, the id of the run that it continues
FIRST_STEP_KEY = "piste_first_step"
FAILED_KEY = "piste_failed"  # whether a step of an earlier graph has
FORMAT = 2  # only a correction needs it, and an earlier runtime must refuse that


@dataclass(frozen=True, kw_only=True)
class Request:
    """A run that a schedule or a stream started has none. Times are ISO 8601 with an offset."""

    token: str  # by which the caller finds its run
    window_start: str | None = None
    window_end: str | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    steps: list[str] | None = None  # by declared name; the other steps succeed without work
    force: bool = False  # runs even if the window has succeeded, an upstream is missing or no file waits
    correction: Correction | None = None

    @property
    def window(self) -> Window | None:
        if self.window_start is None and self.window_end is None:
            return None
        start, end = (datetime.fromisoformat(str(text)) for text in (self.window_start, self.window_end))
        if not (start.tzinfo and end.tzinfo and start < end):
            raise ValueError(f"the window {start} to {end} needs offsets, and a start before its end")
        return Window(start, end)

    def parameters_over(self, declared: Mapping[str, Any]) -> dict[str, Any]:
        """Raises ValueError for a name that is not declared, or a value of another type than the default."""
        values = dict(declared)
        for name, value in self.parameters.items():
            if name not in declared:
                raise ValueError(f"the pipeline has no parameter {name!r}; it has {', '.join(declared) or 'none'}")
            kind = type(declared[name])
            if type(value) is not kind and (kind, type(value)) != (float, int):
                raise ValueError(f"the parameter {name} takes a value such as {declared[name]!r}, not {value!r}")
            values[name] = kind(value)
        return values

    def config(self) -> str:
        given = {"format": 1} | {name: value for name, value in asdict(self).items() if value}
        if self.correction:
            given |= {"format": FORMAT, "correction": self.correction.as_stored()}
        return json.dumps({KEY: given})


def request_in(config: str | None) -> Request | None:
    given = json.loads(config or "{}").get(KEY)
    if not isinstance(given, dict):
        return None
    if given.get("format", FORMAT) > FORMAT:
        raise ValueError("a later release asked for this run; run `pulumi up` with that release first")
    if "correction" in given:
        given["correction"] = Correction.stored(given["correction"])
    return Request(**{entry.name: given[entry.name] for entry in fields(Request) if entry.name in given})
