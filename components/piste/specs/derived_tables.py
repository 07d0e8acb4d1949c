"""The tables that a pipeline's transforms make when they run."""

import json
from typing import ClassVar, Self

from pydantic import Field

from piste.contract.layout import Layout
from piste.declare.names import step_key
from piste.specs.base import Part, Spec, about
from piste.specs.columns import carried_renames, due_renames
from piste.specs.names import UNKNOWN, distinct, legal_name
from piste.specs.policies import with_policies_kept
from piste.specs.properties import FOUND, Lifespan, under_new_names
from piste.sql.quoting import parse_name
from piste.sql.tables import TableProperties


class DerivedTable(Part):
    """One table that a transform makes."""

    renamed_from: str | None = None
    allow_data_loss: bool = False
    adopt: bool = False
    on_schema_change: str | None = Field(None, description="The step's, unless it adds columns.")
    columns: tuple[str, ...] = Field((), description="Their names, if the query tells them.")
    renamed_columns: dict[str, str] = Field(default_factory=dict, description="The name that each of them had.")
    kept_columns: tuple[str, ...] = Field((), description="Set by Piste: those that the query no longer returns.")
    properties: TableProperties = Field(default_factory=TableProperties)
    found: Lifespan | None = Field(None, description=FOUND)

    def succeeding(self, old: Self) -> Self:
        # Under `*` the columns are not known, so it is a run that finds a rename undone.
        renames = carried_renames(old.renamed_columns, self.columns) | self.renamed_columns
        properties = with_policies_kept(self.properties, under_new_names(old.properties, renames), self.columns)
        table = self.replace(renamed_columns=renames, properties=properties)
        return table.replace(kept_columns=() if self.drops_columns else tuple(table.lacking(old)))

    @property
    def drops_columns(self) -> bool:
        return self.allow_data_loss or self.on_schema_change == "sync"

    def lacking(self, old: Self) -> list[str]:
        """The columns of `old` that the query is known not to return."""
        held = (*old.columns, *old.kept_columns)
        renamed = due_renames(self.renamed_columns, held)
        return [column for column in held if self.columns and renamed.get(column, column) not in self.columns]


class DerivedView(Part):
    """One view that a step makes."""

    allow_data_loss: bool = Field(False, description="Whether a table of the stack with rows may make way for it.")
    dynamic: bool = Field(False, description="Whether it is a dynamic table.")
    adopt: bool = False
    properties: TableProperties = Field(default_factory=TableProperties)

    @property
    def keyword(self) -> str:
        return "DYNAMIC TABLE" if self.dynamic else "VIEW"


class DerivedTablesSpec(Spec):
    """Tables and views that are made at run time, and that a deploy only adopts, renames and removes."""

    kind: ClassVar[str] = "DerivedTables"
    name_form: ClassVar[str] = "name"

    tables: dict[str, DerivedTable] = Field(default_factory=dict)
    views: dict[str, DerivedView] | None = Field(None, description="Absent in state from before views were listed.")
    in_program: tuple[str, ...] = Field((), exclude=True, description="Every table that the program names; not saved.")
    steps_in_program: str = Field("", exclude=True, description="A line for each step of each pipeline; not saved.")

    def checked(self) -> Self:
        tables = {}
        for name, text in distinct(self.tables, _table_name).items():
            table = self.tables[text]
            with about(f"table {text!r}: renamed_from"):
                tables[name] = table.replace(renamed_from=table.renamed_from and _table_name(table.renamed_from))
        taken = {self.reference(name): name for name in tables}
        for name, table in tables.items():
            former = table.renamed_from
            if former and former != UNKNOWN and (other := taken.setdefault(self.reference(former), name)) != name:
                raise ValueError(f"{name} is renamed from {former}, which {other} claims too; take out renamed_from=")
        views = self.views and {name: self.views[text] for name, text in distinct(self.views, _table_name).items()}
        return self.replace(tables=tables, views=views)

    def succeeding(self, old: Self) -> Self:
        earlier = {name: self.earlier(name, old) or DerivedTable() for name in self.tables}
        return self.replace(tables={name: table.succeeding(earlier[name]) for name, table in self.tables.items()})

    def earlier(self, name: str, old: Self) -> DerivedTable | None:
        """One of the tables as `old` has it, under this name or its former one."""
        return old.tables.get(name) or old.tables.get(self.tables[name].renamed_from or name)

    @property
    def views_by_address(self) -> dict[str, DerivedView]:
        return {self.reference(name): view for name, view in (self.views or {}).items()}

    @property
    def spared(self) -> set[tuple[str, ...]]:
        """The schema and name of each table that must outlast a move to another resource."""
        return {parse_name(legal_name(name))[-2:] for name in self.in_program}

    @property
    def by_address(self) -> dict[str, DerivedTable]:
        return {self.reference(name): table for name, table in self.tables.items()}

    @property
    def renames(self) -> dict[str, str]:
        pairs = ((table.renamed_from, address) for address, table in self.by_address.items())
        return {self.reference(old): new for old, new in pairs if old and self.reference(old) != new}


def step_in(layout: Layout, step: str) -> str:
    """One line that stands for this step in this pipeline."""
    return json.dumps([layout.schema, layout.prefix, step_key(step)])


def _table_name(text: str) -> str:
    name = legal_name(text)
    if name != UNKNOWN and len(parse_name(name)) not in (2, 3):
        raise ValueError(f"write {text!r} as 'schema.table' or 'database.schema.table'")
    return name
