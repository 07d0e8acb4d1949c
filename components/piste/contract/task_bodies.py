"""Reads the description in a task's body, whichever release wrote it."""

import json
import re
import tomllib
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, Literal, get_args, get_origin

from ..sql.quoting import read_literal
from . import format_1
from .descriptions import AS_JSON, FORMAT, Description, Echo, Finalizer, Gate, Notify, StepDescription, Watcher
from .layout import PROCEDURE

_BLOCK_WRAPPER = "EXECUTE IMMEDIATE "  # how the provider deploys a Scripting block
_CLASSES: list[type[Description]] = [Gate, Finalizer, Echo, Watcher, *get_args(StepDescription)]
_KINDS = {cls.kind: cls for cls in _CLASSES}


class LaterFormat(ValueError):
    """A later release wrote the description."""


class UnreadableDescription(ValueError):
    """The text is no description of any format."""


def read(text: str) -> Description:
    """Reads any format up to today's, and gives it as today's."""
    try:
        values = tomllib.loads(text)
        if (version := values.pop("format")) <= FORMAT:
            values = format_1.migrated(values) if version == 1 else values
            values |= {name: json.loads(values.get(name, "{}")) for name in AS_JSON}
            description: Description = _build(_KINDS[values.pop("kind")], values)
            if isinstance(description, StepDescription) and not description.declared:
                raise KeyError("declared")
            return description
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise _unreadable(error) from None
    raise LaterFormat(f"this step has format {version}, and the runtime reads up to {FORMAT}; run `pulumi up`")


def description_in(task_body: str) -> Description | None:
    """What a task runs, or None if it does not call the runtime."""
    return None if (text := text_in(task_body)) is None else read(text)


def notify_in(task_body: str) -> Notify | None:
    """What a pipeline's first root says of its notifications."""
    gate = description_in(task_body) if "[notify]" in task_body else None
    return gate.notify if isinstance(gate, Gate) else None


def text_in(task_body: str) -> str | None:
    """That description as it is stored."""
    # A user's own procedure may end in the same name, but is given no description.
    if not re.search(rf'{PROCEDURE}"?\(.*(format|kind) = ', task_body, re.DOTALL):
        return None
    try:
        if task_body.startswith(_BLOCK_WRAPPER):
            task_body = read_literal(task_body.removeprefix(_BLOCK_WRAPPER))
        return read_literal(re.split(rf'{PROCEDURE}"?\(', task_body, maxsplit=1)[-1])
    except ValueError as error:
        raise _unreadable(error) from None


def _unreadable(error: Exception) -> UnreadableDescription:
    problem = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)[:200]
    return UnreadableDescription(f"its description cannot be read ({problem}); run `pulumi up --refresh` to restore it")


def _build(kind: Any, value: Any) -> Any:
    if get_origin(kind) is UnionType:  # TOML has no null, so the value is of the first type
        return _build(get_args(kind)[0], value)
    if get_origin(kind) is Literal and value not in get_args(kind):
        raise KeyError(value)
    if get_origin(kind) is list:
        return [_build(get_args(kind)[0], item) for item in value]
    if get_origin(kind) is dict and is_dataclass(get_args(kind)[1]):
        return {key: _build(get_args(kind)[1], item) for key, item in value.items()}
    if isinstance(kind, type) and is_dataclass(kind):
        types = {entry.name: entry.type for entry in fields(kind)}
        return kind(**{name: _build(types[name], item) for name, item in value.items()})
    return value
