"""A `{task: [parents]}` mapping, with a function that gives each task's body. See docs/importers.md."""

import dataclasses
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from piste.declare.names import step_key
from piste.declare.pipelines.pipeline import MAX_STEPS
from piste.declare.pipelines.steps import Sql, Step
from piste.declare.secrets import refusing_secrets
from piste.importers.assembly import Adjust, Declarations, ImportedPipeline, assemble
from piste.importers.files import read_json
from piste.importers.problems import File, Problems

Graph = Mapping[str, Collection[str]] | File
Body = Callable[[str], str | Path | Step]


@refusing_secrets
def read(graph: Graph, body: Body) -> Declarations:
    """Reads steps from a mapping, or a JSON file of it. `body` gives a task's SQL, a `Path` to it, or a whole step."""
    file = str(graph) if isinstance(graph, str | os.PathLike) else ""
    problems = Problems(f"The graph {file}".strip())
    parents: dict[str, list[str]] = {}
    with problems.at(file):
        if not callable(body):
            raise ValueError(f"body= is {body!r:.60}; pass a function from a task's name to its SQL")
        parents = _parents(read_json(Path(file)) if file else graph, file, problems)
    problems.check_graph(parents, file)
    steps = {}
    for task in parents:
        with problems.at(file, task):
            steps[task] = _step(task, body(task))
    problems.check()
    return Declarations([_after(step, [steps[name].name for name in parents[task]]) for task, step in steps.items()])


@refusing_secrets
def pipeline(
    graph: Graph, body: Body, *, name: str, steps: Sequence[Step] = (), adjust: Adjust | None = None, **options: Any
) -> ImportedPipeline:
    """Declares a pipeline from a graph of tasks. `options` are those of `Pipeline`, such as `database`."""
    return assemble(read(graph, body), name=name, steps=steps, adjust=adjust, **options)


def _parents(graph: object, file: str, problems: Problems) -> dict[str, list[str]]:
    """Each task's parents, spelled as their own entries are."""
    if not isinstance(graph, Mapping):
        raise ValueError(f'is a {type(graph).__name__}; write {{"task": ["parent", ...], ...}}')
    if not 0 < len(graph) <= MAX_STEPS:
        raise ValueError(f"has {len(graph):,} tasks; a pipeline takes 1 to {MAX_STEPS:,}")
    spellings: dict[str, str] = {}
    for task in graph:
        if not isinstance(task, str):
            problems.add(file, repr(task), "is not text; name each task with a string")
        elif (first := spellings.setdefault(step_key(task), task)) != task:
            problems.add(file, task, f"repeats {first!r}, since names ignore case; rename one")
    parents: dict[str, list[str]] = {task: [] for task in spellings.values()}
    for task in parents:
        names = graph[task]
        if isinstance(names, list | tuple | set | frozenset) and all(isinstance(name, str) for name in names):
            parents[task] = sorted({spellings.get(step_key(name)) or name for name in names})
        else:
            problems.add(file, task, f'has {names!r:.60} for its parents; write a list of names, as in ["a"] or []')
    return parents


def _step(task: str, body: object) -> Step:
    if isinstance(body, str | Path):
        return Sql(task, body)
    if not isinstance(body, Step):
        raise ValueError(f"body= gave {body!r:.60}; return SQL, a Path or a step")
    return body


def _after(step: Step, parents: list[str]) -> Step:
    return dataclasses.replace(step, after=[*step.after, *parents]) if parents else step
