"""A correction: a run of a pipeline's own graph that changes rows which its tables already have."""

import shlex
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal, Self

from ..sql.quoting import parse_name
from ..sql.redirecting import words
from .descriptions import Description, TableWrite, Transform

Kind = Literal["rebuild", "accept", "unload", "restore"]

REBUILD = "piste rebuild"

DONE: dict[Kind, str] = {"rebuild": "rebuilt", "accept": "accepted", "unload": "unloaded", "restore": "restored"}


@dataclass(frozen=True, kw_only=True)
class FileChoice:
    """The files that an unload was asked for."""

    names: list[str]  # or patterns
    deliveries: list[str] = field(default_factory=list)  # ids; if there are any, only the files in these
    until: str = ""  # when it was planned, since a file of that name may come before it runs
    undo: bool = False


@dataclass(frozen=True, kw_only=True)
class Correction:
    """What a run is asked to correct.

    It travels in a request and in the gate's audit row, so the fields' names are stored.
    It never holds SQL, since a role that may only start runs writes it.
    """

    kind: Kind
    command: str  # that asks for it, and so finishes it
    steps: list[str] = field(default_factory=list)  # whose tables it corrects
    refreshed: list[str] = field(default_factory=list)  # that run as in any run
    holds: dict[str, list[str]] = field(default_factory=dict)  # by step, those that keep rows made from its table
    whole_sources: list[str] = field(default_factory=list)  # the steps whose sources keep all that they ever had
    before: str = ""  # the id of the first run that a restore takes back
    allow_data_loss: bool = False
    files: FileChoice | None = None

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> Self:
        if values.get("files"):
            values = {**values, "files": FileChoice(**values["files"])}
        return cls(**{entry.name: values[entry.name] for entry in fields(cls) if entry.name in values})

    def as_stored(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value}


def accumulates(step: Description | None) -> bool:
    """Whether its table keeps rows from earlier runs, which running it again would not put right."""
    if not isinstance(step, Transform):
        return isinstance(step, TableWrite)
    reads_part = step.streams or step.readiness.streams or step.first_sql or step.readiness.windowed
    return bool(reads_part) or step.strategy.strategy != "Overwrite" or reads_itself(step)


def reads_itself(step: Transform) -> bool:
    own = parse_name(step.table)[-2:]
    return not step.readiness.repeatable and any(parts[-2:] == own for *_, parts in words(step.sql))


def changed_logic(old: Description | None, new: Description | None) -> bool:
    """Whether the step goes on to make rows in another way, beside those that it keeps."""
    before, after = (step.declared.logic if step and step.declared else [] for step in (old, new))
    return bool(before and after) and set(before).isdisjoint(after)


def old_logic(pipeline: str, step: str) -> str:
    command = rebuild_command(pipeline, step)
    return (
        f"its logic has changed, and older rows keep the old logic; use `{command}` to build them again, "
        f"or `{command} --accept` to keep them"
    )


def new_logic(pipeline: str, step: str) -> str:
    """For a preview, which cannot see the rows. There may be none, or a restore may have taken them back."""
    command = rebuild_command(pipeline, step)
    return (
        "its logic changes, and a deploy leaves its rows as they are. If `piste status` then warns of old logic, "
        f"use `{command}` to build them again, or `{command} --accept` to keep them"
    )


def rebuild_command(pipeline: str, *steps: str, options: str = "") -> str:
    return " ".join(filter(None, [REBUILD, _as_typed(pipeline), *map(shlex.quote, steps), options]))


def unload_command(pipeline: str, *arguments: str) -> str:
    return shlex.join(["piste", "unload", _as_typed(pipeline), *arguments])


def _as_typed(pipeline: str) -> str:
    """A task knows only the stored name."""
    return pipeline.lower() if pipeline.isupper() else pipeline
