"""The properties of a table or a view as a resource's input."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from piste.declare.outputs import is_stand_in, is_waiting, resolved, with_stand_ins
from piste.declare.properties import ViewOptions
from piste.specs.names import UNKNOWN
from piste.sql.tables import TableProperties


def properties_input(declared: ViewOptions) -> Any:
    """An output if they hold any. It is known in a preview too, except for those names and values themselves."""
    return as_far_as_known(declared, lambda known: plain_properties(known.properties))


def as_far_as_known(declared: ViewOptions, pick: Callable[[ViewOptions], Any]) -> Any:
    """Something of a declaration, which has the stand-ins while an output is unknown."""
    meanwhile = pick(with_stand_ins(declared))
    if not is_waiting(declared):
        return meanwhile
    return resolved(declared).apply(
        lambda known: pick(known) if isinstance(known, ViewOptions) else meanwhile, run_with_unknowns=True
    )


def plain_properties(properties: TableProperties) -> Any:
    """For a declaration without outputs, or with stand-ins for them."""
    return _unknown_for_stand_ins(asdict(properties))


def _unknown_for_stand_ins(value: Any) -> Any:
    if isinstance(value, dict):
        return {_unknown_for_stand_ins(key): _unknown_for_stand_ins(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_unknown_for_stand_ins(item) for item in value]
    return UNKNOWN if is_stand_in(value) else value
