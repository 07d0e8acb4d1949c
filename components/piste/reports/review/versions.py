"""A stack's pipelines on one side of a preview: as they are deployed, or as the program declares them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

from piste.client.model import Inputs, PipelineModel, TaskGraph, previewed_graphs
from piste.client.stack.previews import HIDDEN, SECRET, Preview, Resource, State, plain_graphs_among
from piste.client.stack.stacks import PIPELINE
from piste.sql.quoting import parse_name, qualified
from piste.urns import Urn

GRAPH, TABLE, DERIVED, STAGE, STREAM, VIEW, PROCEDURE = (
    f"piste:index:{kind}" for kind in ("TaskGraph", "Table", "DerivedTables", "Stage", "Stream", "View", "Procedure")
)
TABLE_GRANTS = "piste:index:TableGrants"
SCHEMA_READER = "piste:index:SchemaReader"
FUNCTION = "piste:index:Function"

Side = Literal["old", "new"]
Address = tuple[str, str]  # the database, which may be hidden, and SCHEMA.NAME


@dataclass(frozen=True)
class Version(PipelineModel):
    """A pipeline with its resources. One with no `children` is not there on this side."""

    children: Sequence[State] = ()
    hidden: bool = False  # one secret hides all of a graph's tasks

    @classmethod
    def of(cls, name: str, children: Sequence[State]) -> Self:
        graphs = [child.inputs for child in children if child.type == GRAPH]
        hidden = any(not isinstance(graph.get("tasks"), dict) for graph in graphs)
        if hidden:
            return cls(name, [], children, hidden)
        if any(Urn(child.parent).token != PIPELINE for child in children):
            return cls(name, [TaskGraph.previewed(graph, plain=True) for graph in graphs if graph["tasks"]], children)
        return cls(name, previewed_graphs(graphs), children)

    @property
    def database(self) -> str:
        return str(self.graphs[0].inputs["database"]) if self.graphs else SECRET

    @cached_property
    def objects(self) -> dict[Address, Inputs]:
        """The inputs of its tables and procedures."""
        return {
            place: inputs
            for child in self.children
            if child.type in (TABLE, DERIVED, PROCEDURE)
            for place, inputs in objects_of(child)
        }


Pair = tuple[Version, Version]


def pipelines_in(resources: Sequence[Resource]) -> list[Pair]:
    """Each pipeline and plain graph before and after, by name."""
    owners = owners_in(resources)
    children: dict[str, dict[Side, list[State]]] = defaultdict(lambda: {"old": [], "new": []})
    for resource in resources:
        if pipeline := owners.get(resource.urn):
            children[pipeline]["old"] += filter(None, [resource.old])
            children[pipeline]["new"] += filter(None, [resource.new])
    return [
        (Version.of(name, sides["old"]), Version.of(name, sides["new"])) for name, sides in sorted(children.items())
    ]


def owners_in(resources: Sequence[Resource]) -> dict[str, str]:
    """The pipeline of each resource that has one, by URN. A plain graph is its own, unless it is being imported."""
    graphs = plain_graphs_among(resources)
    named = ((each, pipeline_of(each) or (each.action != "import" and graphs.get(each.urn))) for each in resources)
    return {resource.urn: name for resource, name in named if name}


def pipeline_of(resource: Resource) -> str | None:
    state = resource.new or resource.old
    return Urn(state.parent).name if state and Urn(state.parent).token == PIPELINE else None


def with_secrets_hidden(preview: Preview) -> list[Resource]:
    """Hides on both sides what either hides: a value that becomes a secret is plain text in the old state."""
    resources = []
    for resource in preview.resources:
        if (old := resource.old) and (new := resource.new):
            before, after = _hidden_like(old.inputs, new.inputs), _hidden_like(new.inputs, old.inputs)
            old, new = old.model_copy(update={"inputs": before}), new.model_copy(update={"inputs": after})
            resource = replace(resource, old=old, new=new)
        resources.append(resource)
    return resources


def objects_of(state: State) -> Iterator[tuple[Address, Inputs]]:
    """The objects that one of Piste's resources stands for, each with its own inputs."""
    database, tables = str(state.inputs.get("database")), state.inputs.get("tables", {})
    if state.type != DERIVED:
        yield address(str(state.inputs.get("name")), database), state.inputs
    elif isinstance(tables, dict):
        yield from ((address(name, database), table) for name, table in tables.items())


def address(name: str, database: str) -> Address:
    if name in HIDDEN:
        return database, name
    parts = parse_name(name)
    return (qualified(parts[0]) if len(parts) > 2 else database), qualified(*parts[-2:])


def in_any_graph(task: str) -> str:
    """A task's name without the number of the graph that it happens to be in."""
    return re.sub(r"\$\d+$", "", task)


def _hidden_like(value: Any, other: Any) -> Any:
    if other == SECRET:
        return SECRET
    if isinstance(value, dict) and isinstance(other, dict):
        return {key: _hidden_like(item, other.get(key)) for key, item in value.items()}
    return SECRET if isinstance(other, list) and SECRET in other else value
