"""The diagram of the steps that a change touches."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from piste.client.model import Step
from piste.graphs import children_of
from piste.reports.drawing.diagrams import mermaid, past_limits
from piste.reports.review.changes import StepChange
from piste.reports.review.downstream import Downstream, Key
from piste.reports.review.markup import fenced
from piste.reports.review.sections import size
from piste.reports.review.versions import Pair

MAX_NODES = 48  # more cannot be read at the width of a comment
MAX_EDGES = 150
_COLOURS = {"changed": "yellow", "added": "green", "removed": "red", "affected": "blue"}


class Picture:
    """A review's diagram.

    It draws the changed steps, then those below them, nearest first, and then those just above them.
    """

    def __init__(self, pipelines: Sequence[Pair], changes: Sequence[StepChange], below: Downstream) -> None:
        self._steps: dict[Key, Step] = {(change.pipeline, change.step.name): change.step for change in changes}
        self._classes = {(each.pipeline, each.step.name): each.verb.replace("renamed", "changed") for each in changes}
        self._steps |= below.affected
        self._classes |= dict.fromkeys(below.affected, "affected")
        self._parents = {
            key: [(key[0], parent) for parent in step.parents] + below.reads.get(key, [])
            for key, step in self._steps.items()
        }
        for old, _ in pipelines:
            for name, children in children_of({name: step.parents for name, step in old.steps.items()}).items():
                for child in children if self._classes.get((old.name, name)) == "removed" else ():
                    self._parents.get((old.name, child), []).append((old.name, name))
        declared = {(new.name, name): step for _, new in pipelines for name, step in new.steps.items()}
        for key, parents in self._parents.items():
            if self._classes[key] != "affected":
                self._steps |= {parent: declared[parent] for parent in parents if parent in declared}
            # A table that no step writes, such as a dataset's.
            self._steps |= {
                parent: Step(parent[1]) for parent in parents if not parent[0] and parent not in self._steps
            }
        if len(changes) > MAX_NODES:
            self._steps = {key: self._steps[key] for key in self._families()} | self._steps

    def _families(self) -> Iterator[Key]:
        """Each step and then its children. The changed steps alone might be a column with no edge."""
        children = defaultdict(list)
        for key, parents in self._parents.items():
            for parent in parents:
                children[parent].append(key)
        for key in self._parents:
            yield from (key, *children[key])

    def render(self, room: int) -> str:
        if not self._steps:
            return ""
        count = min(MAX_NODES, len(self._steps))
        while count:
            diagram = self._diagram(count)
            text = f"### Graph\n\n{fenced([diagram.rstrip()], 'mermaid')}\n\n{self._legend(count)}"
            if size(text) <= room and diagram.count(" --> ") <= MAX_EDGES and not past_limits(diagram):
                return text
            count = count * 3 // 4
        return "_The picture of the graph is left out for lack of room._"

    def _diagram(self, count: int) -> str:
        keys = list(self._steps)[:count]
        several = len({pipeline for pipeline, _ in keys} - {""}) > 1 or len({name for _, name in keys}) < len(keys)
        names = {key: f"{key[0]}: {key[1]}" if several and key[0] else key[1] for key in keys}
        drawn = []
        for key, name in names.items():
            parents = dict.fromkeys(names[parent] for parent in self._parents.get(key, ()) if parent in names)
            drawn.append(replace(self._steps[key], name=name, parents=tuple(parents)))
        return mermaid(drawn, {name: self._classes[key] for key, name in names.items() if key in self._classes})

    def _legend(self, count: int) -> str:
        classes = [self._classes.get(key) for key in self._steps]
        used, missing = set(classes[:count]), Counter(filter(None, classes[count:]))
        meanings = (f"{colour} is {name}" for name, colour in _COLOURS.items() if name in used)
        legend = ", ".join(meanings).replace("affected", "downstream").capitalize() + "."
        counts = ", ".join(f"{number:,} {name.replace('affected', 'downstream')}" for name, number in missing.items())
        return f"{legend} Not drawn: {counts}." if missing else legend
