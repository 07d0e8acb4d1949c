"""A description as the body of a task."""

import functools
import json
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import tomli_w

from piste.contract import guards
from piste.contract.audit import context
from piste.contract.descriptions import AS_JSON, FORMAT, Description
from piste.contract.layout import GUARD, PROCEDURE, Layout
from piste.sql.quoting import block_literal


def task_body(description: Description) -> str:
    """A call of the runtime, through its guard if SQL alone can tell that there is no work."""
    values = {"format": FORMAT, "kind": description.kind, **_plain(description)}
    values |= {name: json.dumps(values[name]) for name in AS_JSON if name in values}
    # These come first, a line each, where a digest passes over them.
    values = {name: values[name] for name in ("query_tag", *AS_JSON) if name in values} | values
    # TOML's multi-line strings drop carriage returns.
    text = block_literal("\n" + tomli_w.dumps(values, multiline_strings="\\r" not in repr(values), indent=2))
    layout = Layout(description.schema, description.prefix)
    if not (no_work := guards.no_work(description)):
        return f"CALL {layout.name(PROCEDURE)}({text})"
    holes = context.holes(guards.steps_asked(description), guards.facts_asked(description))
    return f"CALL {layout.name(GUARD)}({text}, {', '.join(map(block_literal, (*holes, no_work)))})"


def _plain(value: Any) -> Any:
    """Leaves out defaults, so that a field added in a later release changes no task that does not use it."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, str | int) or not is_dataclass(value):
        return value
    kind: type = type(value)
    return {name: _plain(item) for name, default in _defaults(kind) if (item := getattr(value, name)) != default}


@functools.cache
def _defaults(kind: Any) -> list[tuple[str, Any]]:
    return [
        (field.name, field.default if field.default_factory is MISSING else field.default_factory())
        for field in fields(kind)
    ]
