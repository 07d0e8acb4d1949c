"""Where a dataset's children go."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pulumi import Input, Output, Resource, ResourceOptions

from piste.contract.datasets.layout import OWN_SCHEMA, SHARED_SCHEMA, DatasetLayout
from piste.declare.datasets.dataset import Dataset
from piste.resources.clones import unless_clone
from piste.resources.storage import FileFormat, Schema, Stage, Table
from piste.sql.quoting import qualified


@dataclass
class Site:
    """What each of a dataset's children is given.

    Names in `layout` are without the database, which a preview may not know.
    """

    parent: Resource
    declared: Dataset
    layout: DatasetLayout
    database: Input[str]
    warehouse: Input[str] | None = None
    deployer: Input[str] | None = None
    runner: Input[str] | None = None
    reader: Input[str] | None = None
    cloned: Output[list[str] | None] | None = None  # if it may be in a clone: the original's database, and its own
    file_format: FileFormat | None = None
    stages: dict[str, Stage] = field(default_factory=dict)  # by stored name
    tables: list[Resource] = field(
        default_factory=list
    )  # of the entities, their history, those to refresh, and the probes
    schemas: dict[str, Schema] = field(default_factory=dict)
    _own_tables: dict[str, Table] = field(default_factory=dict)

    def child(self, label: str, after: Sequence[Resource] = ()) -> dict[str, Any]:
        """A child's name and options. The name is in users' state: changing it replaces the child."""
        options = ResourceOptions(parent=self.parent, depends_on=list(after))
        return {"resource_name": f"{self.declared.name}-{label}", "role": self.deployer, "opts": options}

    def unless_clone(self, usual: Any, in_clone: Any) -> Any:
        return unless_clone(self.cloned, usual, in_clone)

    def schema(self, stored: str, comment: str | None = None) -> list[Schema]:
        """What to wait for. PUBLIC is no resource: it is there already, or the provider makes it on first use."""
        if stored == SHARED_SCHEMA:
            return []
        if stored not in self.schemas:
            name, child = qualified(stored), self.child(f"schema-{qualified(stored)}")
            self.schemas[stored] = Schema(
                name, database=self.database, comment=comment, adopt=self.declared.adopt, **child
            )
        return [self.schemas[stored]]

    def within(self, schema: str, name: str, sort: str, after: Sequence[Resource] = ()) -> dict[str, Any]:
        """The arguments that place a resource in one of the dataset's schemas."""
        dotted = qualified(schema, name)
        child = self.child(f"{sort}-{dotted}", [*self.schema(schema), *after])
        return {"name": dotted, "database": self.database, **child}

    def own(self, name: str, after: Sequence[Resource] = ()) -> dict[str, Any]:
        return self.within(OWN_SCHEMA, name, "own", after)

    def own_table(self, name: str, columns: Mapping[str, str], **options: Any) -> Table:
        """One of Piste's own tables, made when first asked for, so that several components can share it."""
        if name not in self._own_tables:
            self._own_tables[name] = Table(**self.own(name), columns=columns, **options)
        return self._own_tables[name]
