"""A pipeline as its program declares it now, read from `pulumi preview`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from piste.client.errors import ClientError
from piste.client.model import PipelineModel, TaskGraph, previewed_graphs
from piste.client.stack.previews import HIDDEN, Preview, plain_graphs_among
from piste.client.stack.stacks import PIPELINE
from piste.contract.descriptions import Gate
from piste.specs.storage import TableSpec
from piste.specs.task_graph import TaskGraphSpec
from piste.sql.quoting import parse_name, qualified
from piste.wording import nearest

Resource = Mapping[str, Any]


@dataclass(frozen=True)
class Program:
    """A previewed pipeline, with what a dry run needs of it.

    `database` is None while it is a secret or an unknown output. `columns` are those declared, by table.
    """

    model: PipelineModel
    gate: Gate
    database: str | None
    columns: dict[str, dict[str, str]]

    @classmethod
    def preview(cls, pipeline: str, stack: str | None = None, project: Path | str = ".") -> "Program":
        if isinstance(found := _previewed(pipeline, stack, project), Program):
            return found
        raise ClientError(
            f"--dry-run is for a Pipeline, and {pipeline!r} is a plain TaskGraph, whose SQL is sent as it is written; "
            f"`piste graph {pipeline} --program --format json` has it"
        )

    @classmethod
    def of(cls, name: str, children: list[Resource]) -> Self:
        """`children` are the pipeline's resources, each with its `type` and `inputs`."""
        graphs = [child["inputs"] for child in children if child["type"] == TaskGraphSpec.token()]
        if any(graph["tasks"] in HIDDEN for graph in graphs):
            raise ClientError(
                f"Pulumi hides the tasks of pipeline {name!r}, because one of them holds a secret, such as a step's "
                "own warehouse=; give that as plain text"
            )
        model = PipelineModel(name, previewed_graphs(graphs))
        if not model.gate:
            raise ClientError(f"the program compiles pipeline {name!r} with another version of Piste; use one for both")
        home = graphs[0]["database"]
        tables = (child["inputs"] for child in children if child["type"] == TableSpec.token())
        return cls(model, model.gate, database_of(model), dict(_columns(tables, home)))


def database_of(model: PipelineModel) -> str | None:
    """The stored name of a previewed pipeline's database, unless that is a secret or an unknown output."""
    home = model.graphs[0].inputs["database"]
    return None if home in HIDDEN else parse_name(home)[0]


def previewed_model(name: str, stack: str | None) -> PipelineModel:
    """A pipeline or a plain graph, as the program declares it now."""
    found = _previewed(name, stack, ".")
    return found.model if isinstance(found, Program) else found


def _previewed(name: str, stack: str | None, project: Path | str) -> Program | PipelineModel:
    preview = Preview.run(stack, project)
    preview.require_success()
    declared = [resource for resource in preview.resources if resource.new]
    states = {resource.urn: resource.new for resource in declared if resource.new}
    pipelines = {resource.name: resource.urn for resource in declared if resource.type == PIPELINE}
    graphs = {label: states[urn].inputs for urn, label in plain_graphs_among(declared).items()}
    if name in graphs:
        if graphs[name]["tasks"] in HIDDEN:
            raise ClientError(f"Pulumi hides the tasks of {name!r}, as one holds a secret or they are not known yet")
        return PipelineModel(name, [TaskGraph.previewed(graphs[name], plain=True)])
    if name not in pipelines:
        known = sorted({*pipelines, *graphs})
        hint = nearest(name, known) or f"; it has {', '.join(known) or 'none'}"
        raise ClientError(f"the program has no pipeline {name!r}{hint}")
    children = (state for state in states.values() if state.parent == pipelines[name])
    return Program.of(name, [{"type": child.type, "inputs": child.inputs} for child in children])


def _columns(tables: Iterable[Resource], home: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each table's columns, by its name with its database and, if that is the pipeline's, also without."""
    for table in tables:
        types = table["columns"]
        columns = {parse_name(column)[0]: types[column] for column in table.get("column_order", types)}
        path = parse_name(table["name"])
        if table["database"] == home:
            yield qualified(*path), columns
        if table["database"] not in HIDDEN:
            yield qualified(*parse_name(table["database"]), *path), columns
