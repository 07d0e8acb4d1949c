"""What all the resources of one pipeline share: their place, their role and their names."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pulumi
from pulumi import Input, ResourceOptions

from piste.declare.names import ObjectName
from piste.declare.pipelines import pipeline as declared
from piste.declare.pipelines.changes import Changes
from piste.declare.pipelines.table_steps import TableStep
from piste.resources.clones import unless_clone
from piste.resources.pipelines.compilation import Compilation
from piste.resources.storage import Table
from piste.sql.quoting import identifier, qualified


@dataclass
class Children:
    parent: pulumi.Resource
    compilation: Compilation
    database: Input[str]
    warehouse: Input[str] | None
    role: Input[str] | None
    rejects: Sequence[Table]  # further tables that hold rejected values
    home: list[pulumi.Resource] = field(default_factory=list)  # its clone, and its schema if it makes one

    @property
    def declared(self) -> declared.Pipeline:
        return self.compilation.pipeline

    def child(self, label: str, after: Sequence[pulumi.Resource] = ()) -> dict[str, Any]:
        """A child's name and options. The name is in users' state: changing it replaces the child."""
        options = ResourceOptions(parent=self.parent, depends_on=[*self.home, *after])
        return {"resource_name": f"{self.declared.name}-{label}", "role": self.role, "opts": options}

    def unless_clone(self, usual: Any, in_clone: Any) -> Any:
        return unless_clone(self.compilation.is_clone, usual, in_clone)

    def place(self, name: ObjectName) -> dict[str, Any]:
        database = self.database if name.database is None else identifier(name.database)
        return {"name": qualified(name.schema, name.name), "database": database}

    def keeping(self, declared: TableStep | Changes) -> dict[str, Any]:
        former = declared.renamed_from and self.declared.locate(declared.renamed_from).sql
        options = {"allow_data_loss": declared.allow_data_loss, "renamed_from": former, "adopt": declared.adopt}
        return {name: value for name, value in options.items() if value}

    def own(self, own_object: str, after: Sequence[pulumi.Resource] = ()) -> dict[str, Any]:
        name = self.declared.layout.name(own_object)
        return {"name": name, "database": self.database, **self.child(own_object.lower(), after)}

    def own_data(self, own_object: str, after: Sequence[pulumi.Resource] = ()) -> dict[str, Any]:
        """An own table, stage or stream whose contents must outlast a rename of the pipeline."""
        former = self.declared.renamed_from
        renamed_from = former and self.declared.layout_as(former).name(own_object)
        return self.own(own_object, after) | {"renamed_from": renamed_from}
