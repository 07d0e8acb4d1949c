"""A legal, stable and distinct task name for each step."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from piste.contract.hashing import short_hash
from piste.declare.names import step_key

# Leaves room in Snowflake's 255 characters for a pipeline's prefix and a hash.
_MAX_LENGTH = 180


def task_names(steps: Iterable[str], prefix: str, taken: Collection[str]) -> dict[str, str]:
    """Stored names by step name: `raw.orders` is RAW__ORDERS.

    A name that would lose something on the way gets a hash of the whole. So a task's name depends on its own step
    alone, unless two steps such as `a.b` and `a__b` meet.
    """
    plain = {step: prefix + _plain(step_key(step)) for step in steps}
    uses = Counter([*plain.values(), *taken])
    return {step: name if uses[name] == 1 else f"{name}_{_hash(step_key(step))}" for step, name in plain.items()}


def _plain(key: str) -> str:
    unquoted = re.sub(r'"([A-Z_][A-Z0-9_]*)"', r"\1", key)
    name = re.sub(r"[^A-Z0-9_]+", "_", unquoted.upper().replace(".", "__").replace('"', ""))
    if name == unquoted.replace(".", "__") and len(name) <= _MAX_LENGTH and not name[0].isdigit():
        return name
    return f"{'_' if name[:1].isdigit() else ''}{name[:_MAX_LENGTH]}_{_hash(key)}"


def _hash(key: str) -> str:
    return short_hash(key, 10).upper()
