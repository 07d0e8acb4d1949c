"""Walks over what depends on what: steps, tasks, tables."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

MAX_CYCLE_SHOWN = 30

Node = TypeVar("Node")


def reached(start: Iterable[Node], edges: Mapping[Node, Iterable[Node]]) -> set[Node]:
    """All that the edges lead to from `start`, with `start` itself.

    >>> sorted(reached(["a"], {"a": ["b"], "b": ["a", "c"], "d": ["a"]}))
    ['a', 'b', 'c']
    """
    found = set(start)
    waiting = list(found)
    while waiting:
        fresh = set(edges.get(waiting.pop(), ())) - found
        found |= fresh
        waiting += fresh
    return found


def children_of(parents: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    children: dict[str, list[str]] = {name: [] for name in parents}
    for name, above in parents.items():
        for parent in above:
            if parent in children:
                children[parent].append(name)
    return children


def find_cycle(parents: Mapping[str, Iterable[str]]) -> list[str] | None:
    """A path from parent to child that ends where it began, if there is one.

    >>> find_cycle({"a": ["b"], "b": ["a"]})
    ['a', 'b', 'a']
    """
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        return list(error.args[1])
    return None


def shown_cycle(cycle: list[str]) -> str:
    """A cycle for a message. A long one loses its middle."""
    return " → ".join(cycle if len(cycle) <= MAX_CYCLE_SHOWN else [*cycle[: MAX_CYCLE_SHOWN - 2], "...", cycle[-1]])
