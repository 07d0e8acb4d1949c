"""Steps as a tree in which each stands once, further down than all of its parents."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from piste.client.model import Step, Steps
from piste.graphs import children_of

# A deeper branch starts again at the left, so that no line grows with the graph.
MAX_DEPTH = 12


class Branch(NamedTuple):
    """`after` and `before` are the step's edges that the lines do not show."""

    lines: str
    step: Step
    after: list[str]
    before: list[str]


def tree(steps: Steps) -> Iterator[Branch]:
    children = children_of({name: step.parents for name, step in steps.items()})
    under = _places(steps, children)
    lefts: dict[str, str] = {}  # the lines to the left of each step's children
    last = {parent: name for name, parent in under.items()}
    for name, parent in under.items():
        left, ends = lefts[parent] if parent is not None else "", last[parent] == name
        lines, lefts[name] = (
            ("", "") if parent is None else (left + ("└─ " if ends else "├─ "), left + ("   " if ends else "│  "))
        )
        after = [other for other in steps[name].parents if other != parent]
        yield Branch(lines, steps[name], after, [child for child in children[name] if under[child] != name])


def _places(steps: Steps, children: dict[str, list[str]]) -> dict[str, str | None]:
    """The parent that each step hangs from, in the order of the lines. A join hangs from the last to be shown."""
    waiting = {name: len(step.parents) for name, step in steps.items()}
    pending = deque[tuple[str, str | None, int]]((name, None, 0) for name, count in waiting.items() if not count)
    under = {}
    while pending:
        name, under[name], depth = pending.popleft()
        for child in children[name]:
            waiting[child] -= 1
        ready = [child for child in children[name] if not waiting[child]]
        if depth < MAX_DEPTH:
            pending.extendleft((child, name, depth + 1) for child in reversed(ready))
        else:
            pending.extend((child, None, 0) for child in ready)
    return under
