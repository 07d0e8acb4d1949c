"""The one model of a pipeline: its graphs of tasks, and the declared steps behind them.

It is built from the rows of SHOW TASKS, or from the inputs of the TaskGraph resources in a preview. A plain graph,
which is a `TaskGraph` outside any `Pipeline`, is a pipeline of one graph whose every task is a step.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any, Final, Literal, Self

from piste.client.errors import ClientError
from piste.contract import format_1, task_bodies
from piste.contract.descriptions import Declared, Description, Echo, Finalizer, Gate, StepKind
from piste.contract.task_bodies import description_in
from piste.graphs import children_of, reached
from piste.sql.quoting import parse_name

HANDOVER: Final = "handover"

Inputs = Mapping[str, Any]


@dataclass(frozen=True)
class Task:
    """Tasks go by their stored names. Only one from a preview has `inputs`."""

    name: str
    body: str
    parents: Sequence[str] = ()
    condition: str | None = None
    inputs: Inputs = field(default_factory=dict)

    @classmethod
    def shown(cls, row: Mapping[str, Any]) -> Self:
        return cls(row["name"], row["definition"], _stored(json.loads(row["predecessors"] or "[]")), row["condition"])

    @classmethod
    def previewed(cls, name: str, inputs: Inputs) -> Self:
        return cls(parse_name(name)[-1], inputs["sql"], _stored(inputs.get("after", ())), inputs.get("when"), inputs)

    @cached_property
    def description(self) -> Description | None:
        try:
            return description_in(self.body)
        except task_bodies.LaterFormat:
            raise ClientError(f"task {self.name} was deployed by a later release; upgrade Piste") from None
        except task_bodies.UnreadableDescription as error:
            raise ClientError(f"task {self.name}: {error}") from None

    @property
    def users_sql(self) -> str:
        """What the user wrote, without what Piste generates around it."""
        return _script(self.description.users_sql) if self.description else self.body

    @property
    def step(self) -> str | None:
        """The name of the step that it runs. A task that was added by hand is a step of its own name."""
        if self.description:
            return self.description.step if self.description.declared else None
        return None if "$" in self.name else self.name  # only a relay has a `$` and no description


@dataclass(frozen=True)
class TaskGraph:
    """One graph of a pipeline. `tasks` has the root first, then parents before children, and no finalizer."""

    tasks: dict[str, Task]
    finalizer: Task | None
    inputs: Inputs = field(default_factory=dict)
    plain: bool = False

    @classmethod
    def shown(cls, row: Mapping[str, Any], tasks: Mapping[str, Task], plain: bool = False) -> Self:
        """The graph of the root that has this row, among all `tasks` of its schema."""
        children = children_of({name: task.parents for name, task in tasks.items()})
        members = {name: tasks[name] for name in reached([row["name"]], children)}
        finalizer = json.loads(row["task_relations"] or "{}").get("FinalizerTask")
        return cls(_parents_first(members), tasks[parse_name(finalizer)[-1]] if finalizer else None, plain=plain)

    @classmethod
    def previewed(cls, inputs: Inputs, plain: bool = False) -> Self:
        tasks = [Task.previewed(name, task) for name, task in inputs["tasks"].items()]
        finalizer = next((task for task in tasks if task.inputs.get("finalizer")), None)
        ordered = _parents_first({task.name: task for task in tasks if task is not finalizer})
        if plain:
            return cls(ordered, finalizer, inputs, plain)
        # A refresh can find tasks that have lost their parents, beside the root.
        gates = {task.name: task for task in tasks if not task.parents and isinstance(task.description, Gate)}
        return cls(gates | ordered, finalizer, inputs)

    @property
    def root(self) -> Task:
        return next(iter(self.tasks.values()))

    @property
    def all_tasks(self) -> list[Task]:
        return [*self.tasks.values(), self.finalizer] if self.finalizer else list(self.tasks.values())

    @cached_property
    def children(self) -> dict[str, list[str]]:
        return children_of({name: task.parents for name, task in self.tasks.items()})

    @property
    def gate(self) -> Gate | None:
        return self.root.description if not self.plain and isinstance(self.root.description, Gate) else None

    @property
    def has_positions(self) -> bool:
        """False for a graph that was deployed in format 1."""
        described = (task.description.declared for task in self.tasks.values() if task.description)
        return any(not declared.migrated for declared in described if declared)

    @property
    def closing(self) -> Finalizer | None:
        """What its finalizer does."""
        description = self.finalizer.description if self.finalizer and not self.plain else None
        return description if isinstance(description, Finalizer) else None


@dataclass(frozen=True)
class Step:
    """A step as its author sees it. Two kinds are not declared: a task that was added by hand, and a handover.

    A very large pipeline is several graphs, each of which waits for the whole of the one before. A handover stands
    there, below the last steps of the one and above the first steps of the other.
    """

    name: str
    kind: StepKind | Literal["task", "handover", "function"] = "sql"
    parents: tuple[str, ...] = ()  # all that it waits for, declared or not
    sql: str = ""  # the user's own, without what Piste generates around it
    tables: tuple[str, ...] = ()  # that it writes, as SQL
    condition: str | None = None
    task: str = ""
    description: Description | None = field(default=None, repr=False)

    @property
    def declared(self) -> Declared | None:
        return self.description.declared if self.description else None


Steps = dict[str, Step]  # by name, parents first


@dataclass(frozen=True)
class PipelineModel:
    """A pipeline as its steps declare it. `graphs` are in the order in which they run."""

    name: str
    graphs: Sequence[TaskGraph] = ()

    @cached_property
    def tasks(self) -> dict[str, Task]:
        return {task.name: task for graph in self.graphs for task in graph.all_tasks}

    @property
    def gate(self) -> Gate | None:
        return self.graphs[0].gate if self.graphs else None

    @property
    def plain(self) -> bool:
        return any(graph.plain for graph in self.graphs)

    @cached_property
    def steps(self) -> Steps:
        if self.plain:
            return _plain_steps(self.graphs[0])
        taken = {task.description.step for task in self.tasks.values() if task.description}
        steps: Steps = {}
        last: tuple[str, ...] = ()
        for number, graph in enumerate(self.graphs, 1):
            if last:
                handover = _unused(f"graph {number}", taken)
                steps[handover], last = Step(handover, HANDOVER, last), (handover,)
            own: Steps = {}
            stands_for = {graph.root.name: set(last)}  # the steps that a child of each task waits for
            for task in list(graph.tasks.values())[1:]:
                above = set[str]().union(*(stands_for.get(parent, ()) for parent in task.parents))
                if isinstance(task.description, Echo):
                    above |= {task.description.step} & steps.keys()
                elif task.step:
                    step = _step(task, number, above, steps, taken)
                    own[step.name], above = step, {step.name}
                stands_for[task.name] = above
            steps |= _parents_first(own)
            waited_for = {parent for step in own.values() for parent in step.parents}
            last = tuple(sorted(own.keys() - waited_for)) or last
        return steps

    def has_step(self, name: str) -> bool:
        return name in self.steps and self.steps[name].kind != HANDOVER


def previewed_graphs(resources: Iterable[Inputs]) -> list[TaskGraph]:
    """A pipeline's graphs in order, from the inputs of its TaskGraph resources. The watcher's is left out."""
    ordered = sorted(resources, key=lambda graph: (len(graph["name"]), graph["name"]))  # SHOP, SHOP$2 ... SHOP$10
    return [graph for graph in map(TaskGraph.previewed, ordered) if graph.tasks and graph.gate]


def _plain_steps(graph: TaskGraph) -> Steps:
    """Each task as a step. The finalizer comes after those that have no children."""
    last = [name for name, children in graph.children.items() if not children]
    steps = {}
    for task in graph.all_tasks:
        parents = last if task is graph.finalizer else graph.tasks.keys() & task.parents
        steps[task.name] = Step(
            task.name, "task", tuple(sorted(parents)), task.body, (), task.condition or None, task.name
        )
    return steps


def _step(task: Task, graph: int, above: set[str], earlier: Steps, taken: set[str]) -> Step:
    description = task.description
    if not (description and (declared := description.declared)):
        name = _unused(task.name, taken)
        return Step(name, "task", tuple(sorted(above)), task.body, (), task.condition or None, task.name)
    if declared.migrated:
        when = format_1.declared_condition(task.condition or "")
        declared = replace(declared, graph=graph, after=sorted(above), when=when)
        description = replace(description, declared=declared)
    return Step(
        name=description.step,
        kind=declared.kind,
        parents=tuple(sorted(above.union(name for name in declared.after if name in earlier))),
        sql=task.users_sql,
        tables=tuple(declared.owns),
        condition=declared.when or None,
        task=task.name,
        description=description,
    )


def _stored(tasks: Iterable[str]) -> list[str]:
    return [parse_name(task)[-1] for task in tasks]


def _parents_first(nodes: Mapping[str, Any]) -> dict[str, Any]:
    """Tasks or steps, level by level, and by name within a level."""
    order = TopologicalSorter({name: [p for p in node.parents if p in nodes] for name, node in nodes.items()})
    order.prepare()
    ordered: dict[str, Any] = {}
    while level := sorted(order.get_ready()):
        ordered |= {name: nodes[name] for name in level}
        order.done(*level)
    return ordered


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "'"
    return name


def _script(statements: Sequence[str]) -> str:
    """Statements as one text. A semicolon gets a line of its own where a comment could swallow it."""
    texts = [statement.strip() for statement in statements]
    ended = [text + ("\n;" if re.search(r"(--|//)[^\n]*$", text) else ";") for text in texts[:-1]]
    return "\n\n".join([*ended, *texts[-1:]])
