"""Finds the graphs that use an object, from their tasks."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from piste.contract.descriptions import Description
from piste.contract.layout import Layout
from piste.contract.streams import consumed_by
from piste.contract.task_bodies import LaterFormat, UnreadableDescription, description_in
from piste.contract.upstream import UPSTREAM_KEY, Source
from piste.provider.account import Account, Path
from piste.provider.graph.definitions import Definition
from piste.provider.graph.listing import tasks_in_database
from piste.provider.graph.plan import is_note
from piste.specs.marks import Mark, split_comment
from piste.sql.quoting import in_full, qualified


@dataclass(frozen=True)
class Graph:
    schema: Path
    label: str  # the last part of its resource's name
    tasks: dict[str, Definition]

    @property
    def path(self) -> Path:
        return (*self.schema, self.label)

    @property
    def roots(self) -> dict[str, Definition]:
        return {name: task for name, task in self.tasks.items() if not task.above}

    @property
    def pipeline(self) -> Path:
        """The same for the chained graphs of one pipeline."""
        return (*self.schema, re.sub(r"\$\d+$", "", self.label))

    @cached_property
    def layout(self) -> Layout | None:
        """Where its pipeline keeps its own objects, if it has one."""
        found = next(described(root.sql for root in self.roots.values()), None)
        return Layout(found.schema, found.prefix, self.schema[0]) if found else None

    @property
    def awaited(self) -> list[str]:
        """The audits of its upstream pipelines."""
        for root in self.roots.values() if self.layout else ():
            with suppress(KeyError, TypeError, ValueError):
                sources = json.loads(str(root.settings["CONFIG"]))[UPSTREAM_KEY]["pipelines"]
                return [Source(**source).audit for source in sources]
        return []

    def names(self, path: Path) -> bool:
        """Whether it is its pipeline's own, or a task's text has its name. SQL may be anything, so a doubt counts."""
        if self.layout and path[:2] == self.layout.path and path[2].startswith(self.layout.prefix):
            return True
        if qualified(*path) in self.awaited:
            return True
        words = (path[2],) if path[:2] == self.schema else path[1:3]
        patterns = [re.compile(rf"(?<![\w$]){_spelled(word)}(?![\w$])", re.IGNORECASE) for word in words]
        texts = (f"{task.sql} {task.when}" for task in self.tasks.values())
        return any(all(pattern.search(text) for pattern in patterns) for text in texts)


def described(bodies: Iterable[str]) -> Iterator[Description]:
    """The descriptions in those that are a pipeline's, and that nobody has spoiled by hand."""
    for body in bodies:
        with suppress(UnreadableDescription, LaterFormat):
            if description := description_in(body):
                yield description


def graphs_of(account: Account, stack: str, databases: Iterable[str]) -> list[Graph]:
    """A task that has lost its mark belongs to the graph of those next to it."""
    graphs = []
    for database in sorted(databases):
        for schema, tasks in tasks_in_database(account, database).items():
            labels = {name: task.mark.graph for name, task in tasks.items() if task.mark and task.mark.stack == stack}
            edges = [(name, parent) for name, task in tasks.items() for parent in task.above if parent in tasks]
            edges += [(parent, name) for name, parent in edges]
            while more := {a: labels[b] for a, b in edges if b in labels and a not in labels and not tasks[a].mark}:
                labels |= more
            members: dict[str, dict[str, Definition]] = defaultdict(dict)
            for name, label in labels.items():
                if not is_note(name):
                    members[label][name] = tasks[name]
            graphs += [Graph((database, schema), label, found) for label, found in members.items()]
    return graphs


def using(graphs: Iterable[Graph], paths: Iterable[Path]) -> list[Graph]:
    graphs, paths = list(graphs), list(paths)
    pipelines = {graph.pipeline for graph in graphs if any(map(graph.names, paths))}
    return [graph for graph in graphs if graph.pipeline in pipelines]


def writer_of(account: Account, table: Path) -> Mark | None:
    """The stack whose pipeline has this table. Its tasks still say so when the table's comment has been overwritten."""
    for tasks in tasks_in_database(account, table[0]).values():
        for task in tasks.values():
            owned = (name for step in described([task.sql]) if step.declared for name in step.declared.owns)
            if task.mark and table in (in_full(name, table[0]) for name in owned):
                return Mark(task.mark.stack)
    return None


def renamed_in_tasks(account: Account, path: Path) -> Iterator[tuple[Path, Mark]]:
    """What pipelines call a table or stream that had this name, each with its task's mark."""
    for row in account.everywhere("TASKS", path[:2]):
        mark = split_comment(row["comment"])[1]
        for step in described([row["definition"]]):
            names = {read.name: read.renamed_from for read in consumed_by(step)}
            if step.declared:
                names |= dict.fromkeys(step.declared.owns, step.declared.renamed_from)
            for name, former in names.items():
                if mark and former and in_full(former, path[0]) == path:
                    yield in_full(name, path[0]), mark


def _spelled(word: str) -> str:
    """Quotes and backslashes in a name are escaped in a task's body, once or more."""
    return re.sub(r"[^\w$]+", r"\\W+", word).replace("$", r"\$")
