"""The tables of a pipeline's steps."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from pulumi import Resource

from piste.compile.pipelines.pipeline import CompiledPipeline
from piste.contract.policy_probes import LISTING
from piste.declare.names import ObjectName, stored_column
from piste.declare.pipelines.query_steps import DynamicTable, SqlView
from piste.declare.pipelines.table_steps import Load, TableStep, Transform
from piste.resources.pipelines.children import Children
from piste.resources.policies import FIELDS, PolicyProbes, of_kind
from piste.resources.properties import plain_properties
from piste.resources.storage import DerivedTables, PartTable, Table
from piste.resources.table_grants import TableGrants, granted
from piste.specs.derived_tables import step_in
from piste.sql.quoting import identifier
from piste.sql.tables import TableProperties

_NO_PROPERTIES = plain_properties(TableProperties())


def declared_tables(children: Children) -> dict[ObjectName, Table]:
    tables: dict[ObjectName, Table] = {}
    for step in children.declared.steps:
        if isinstance(step, TableStep) and step.types:
            name = children.declared.locate(step.name)
            tables[name] = PartTable(
                **children.place(name),
                columns=step.table_columns,
                **children.compilation.of_step(step, _spelling, **dict.fromkeys(_spelling(step))),
                **_described(children, step, "comment", "properties"),
                **children.keeping(step),
                **children.child(f"table-{name.sql}"),
            )
    return tables


def derived_tables(children: Children, declared: Sequence[Table]) -> DerivedTables:
    """The tables that runs make. They come last, so that a step which gains `columns=` takes its table along."""
    steps = (step for step in children.declared.steps if isinstance(step, TableStep) and not step.types)
    return DerivedTables(
        identifier(children.declared.stored_name),
        database=children.database,
        tables={
            children.declared.locate(step.name).sql: children.keeping(step)
            | children.compilation.of_step(step, _known_columns, columns=[])
            | _any_properties(children, step)
            for step in steps
        },
        views={
            children.declared.locate(step.name).sql: {"allow_data_loss": step.allow_data_loss, "adopt": step.adopt}
            | ({"dynamic": True} if isinstance(step, DynamicTable) else {})
            | _any_properties(children, step)
            for step in children.declared.steps
            if isinstance(step, SqlView)
        },
        steps=[step_in(children.declared.layout, step.name) for step in children.declared.steps],
        **children.child("derived-tables", declared),
    )


def table_grants(children: Children, derived: DerivedTables) -> list[TableGrants]:
    """The resource for the steps' `grants=`, if one is needed.

    It comes after the tables have their policies, and before a run can grant anything that it has not recorded.
    """
    tables = {
        children.declared.locate(step.name).sql: granted(
            "DYNAMIC TABLE" if isinstance(step, DynamicTable) else "VIEW" if isinstance(step, SqlView) else "TABLE",
            **_described(children, step, "properties"),
            made_by_runs=isinstance(step, SqlView) or not step.types,
        )
        for step in children.declared.steps
        if isinstance(step, TableStep | SqlView) and step.properties.grants
    }
    label, child = f"pipeline {children.declared.stored_name}", children.child("table-grants", [derived])
    return [TableGrants(label, tables, database=children.database, **child)] if tables else []


def policy_probes(children: Children, after: Sequence[Resource]) -> list[Resource]:
    if not children.compilation.compiled.policies.probed:
        return []

    def listed(kind: str) -> Any:
        return children.compilation.as_far_as_known(lambda _, compiled: of_kind(kind, compiled.policies.probed))

    return [PolicyProbes(**children.own(LISTING, after), **{name: listed(kind) for name, kind in FIELDS.items()})]


def _described(children: Children, step: TableStep | SqlView, *names: str) -> dict[str, Any]:
    """A step may inherit a policy that another step waits for."""

    def pick(name: str, _: object, compiled: CompiledPipeline) -> Any:
        properties = plain_properties(compiled.policies.properties[step.name])
        return properties if name == "properties" else properties["comment"] or None

    return {name: children.compilation.as_far_as_known(partial(pick, name)) for name in names}


def _any_properties(children: Children, step: TableStep | SqlView) -> dict[str, Any]:
    """Pulumi spends time on every value, so many tables are much quicker without their defaults."""
    described = _described(children, step, "properties")
    return {} if described["properties"] == _NO_PROPERTIES else described


def _spelling(step: TableStep) -> dict[str, Any]:
    return {"date_order": step.format.date_order, "decimal": step.format.decimal} if isinstance(step, Load) else {}


def _known_columns(step: TableStep) -> dict[str, Any]:
    known: dict[str, Any] = {}
    if isinstance(step, Transform) and step.on_schema_change != "add":
        known["on_schema_change"] = step.on_schema_change
    if step.former_names:
        known["renamed_columns"] = {identifier(name): identifier(was) for name, was in step.former_names.items()}
    if isinstance(step, Transform) and (names := step.select.column_names):
        every = (*step.stored_names(names), *step.write.added_columns)
        known["columns"] = sorted(identifier(stored_column(name)) for name in every)
    return known
