"""The tables, functions, views and pipelines that the program has declared, which are ordered by their names."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import pulumi

from piste.contract.descriptions import digest
from piste.declare.datasets.derived import Derived
from piste.declare.errors import DeclarationError
from piste.declare.names import ObjectName
from piste.declare.pipelines.defined import Defined, Place, place_of
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.query_steps import SqlView
from piste.declare.pipelines.table_steps import TableStep
from piste.sql.quoting import parse_name, qualified

T = TypeVar("T")


class DeclaredTable(NamedTuple):
    name: str
    columns: Mapping[str, object]
    resource: pulumi.Resource
    properties: object  # as its input, which may be an output


@dataclass
class ByDatabase(Generic[T]):
    _entries: list[tuple[object, T]] = field(default_factory=list)

    def add(self, database: object, entries: Iterable[T]) -> None:
        self._entries += [(database, entry) for entry in entries]

    def within(self, database: object) -> list[T]:
        """A database that is an output may be any."""
        return [entry for its, entry in self._entries if _may_be_same(its, database)]


@dataclass
class Program:
    tables: ByDatabase[DeclaredTable] = field(default_factory=ByDatabase)
    defined: ByDatabase[Defined] = field(default_factory=ByDatabase)
    resources: ByDatabase[pulumi.Resource] = field(default_factory=ByDatabase)  # of those
    pipelines: ByDatabase[Pipeline] = field(default_factory=ByDatabase)

    def visible_in(self, database: object) -> dict[Place, Defined]:
        """Of two under one name that may both be in the database, a step may get either."""
        visible: dict[Place, Defined] = {}
        for each in self.defined.within(database):
            if (other := visible.setdefault(each.place, each)) != each:
                visible[each.place] = Defined(
                    each.place, digest(other.digest + each.digest), False, other.reads | each.reads
                )
        return visible


def program() -> Program:
    root = pulumi.runtime.get_root_resource()
    # Its resources refer to the root, so a table with the root as a weak key would keep every program for ever.
    return vars(root).setdefault("_piste_program", Program()) if root else Program()


def _may_be_same(one: object, other: object) -> bool:
    return not (isinstance(one, str) and isinstance(other, str)) or parse_name(one) == parse_name(other)


def place_in(subject: str, member: Derived) -> Place:
    if len(parts := parse_name(member.name)) != 2:
        raise DeclarationError(f"{subject}: write the name {member.name!r} as 'schema.name'")
    return place_of(parts)


def made_by(pipeline: Pipeline) -> dict[Place, TableStep | SqlView]:
    return {ObjectName.parse(step.name)[1:]: step for step in pipeline.steps if isinstance(step, TableStep | SqlView)}


def refuse_reading(pipeline: Pipeline, defined: Iterable[Defined], *, are_its_own: bool = False) -> None:
    """Refuses what reads the pipeline's tables from outside it, or reads a table that the deploy does not make."""
    for each in (each for each in defined if each.reads):
        made = made_by(pipeline)
        for step in (made[place] for place in sorted(each.reads) if place in made):
            problem = f"{qualified(*each.place)} reads {step.name!r} of the pipeline {pipeline.name!r}"
            if not are_its_own:
                raise DeclarationError(f"{problem}; put it in that pipeline's steps=, where it gets its turn in a run")
            if not (isinstance(step, TableStep) and step.types):
                raise DeclarationError(
                    f"{problem}, which only a run makes, and Snowflake checks a function when it is created; "
                    "read a Load, or a Transform with columns="
                )
