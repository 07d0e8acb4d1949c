"""Compiles and deploys functions and views as a dataset's are, among the program's other objects."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pulumi
from pulumi import Input, Output, ResourceOptions

from piste.compile.datasets import name_references
from piste.compile.datasets.dataset import Compiled, compile_dataset
from piste.compile.pipelines.uses import sql_of
from piste.contract.descriptions import digest
from piste.declare.datasets.dataset import Dataset, Package
from piste.declare.datasets.derived import Derived, Function, TableFunction, View
from piste.declare.errors import DeclarationError
from piste.declare.parsing import first_word
from piste.declare.pipelines.defined import Defined, Place, place_of, places_in
from piste.declare.pipelines.pipeline import Pipeline
from piste.resources.base import SnowflakeObject
from piste.resources.datasets import objects
from piste.resources.definitions.program import DeclaredTable, made_by, place_in, program, refuse_reading
from piste.resources.procedure import uploading
from piste.resources.table_grants import grant_on, has_grants
from piste.specs.names import legal_name
from piste.sql.quoting import identifier, parse_name, qualified
from piste.sql.redirecting import words


class Members:
    """The functions and views of one holder.

    `subject` names their holder in errors. `defined` has them, and `visible` also those declared earlier.
    """

    def __init__(self, subject: str, members: Sequence[Derived], database: Input[str]) -> None:
        self._subject, self._database = subject, database
        self._stored = parse_name(database)[0] if isinstance(database, str) else None
        self.visible = program().visible_in(database)
        self._dataset = Dataset("definitions", list(self._packages(members)))
        self._compiled = self._compile(self._dataset)
        for place, compiled in self._compiled.items():
            self.visible[place] = self._defined(place, compiled)
        self.defined = [self.visible[place] for place in self._compiled]
        for pipeline in program().pipelines.within(database):
            self._refuse_late(pipeline)
            refuse_reading(pipeline, self.defined)

    def deploy(self, warehouse: Input[str] | None, child: Callable[[str], dict[str, Any]]) -> None:
        """`child` gives a child's name, role and options."""
        earlier = program().resources.within(self._database)
        made: dict[Place, SnowflakeObject] = {}
        for planned in objects.derived(self._dataset, self._compiled, warehouse):
            name, compiled = qualified(*planned.place), self._compiled.get(planned.place)
            arguments, tables = child(f"{planned.spec.kind.lower()}-{name}"), self._tables_under(planned.place)
            after = [*earlier, *(made[need] for need in planned.after), *(arguments["opts"].depends_on or ())]
            waits = tables.apply(partial(_with_tables, after))
            arguments["opts"] = ResourceOptions(parent=arguments["opts"].parent, depends_on=waits)
            if compiled and compiled.sort in ("dynamic table", "materialized view"):
                tables = tables.apply(partial(_unprotected, f"{self._subject}: the {compiled.sort} {name}"))
            if compiled and isinstance(compiled.declared, View):
                planned.fields["reads"] = tables.apply(partial(self._shape, compiled))
            made[planned.place] = objects.resource(planned, {"name": name, "database": self._database, **arguments})
            if compiled and has_grants(compiled.declared):
                grant_on(made[planned.place], {**planned.fields, **arguments, "database": self._database})
        program().defined.add(self._database, self.defined)
        program().resources.add(self._database, made.values())

    def _packages(self, members: Sequence[Derived]) -> Iterator[Package]:
        schemas: dict[str, list[Derived]] = defaultdict(list)
        for member in members:
            if not isinstance(member, View | Function | TableFunction):
                kinds = "a View, MaterializedView, Function or TableFunction"
                raise DeclarationError(f"{self._subject}: {member!r:.80} is not {kinds}; leave it out")
            schema, name = place_in(self._subject, member)
            try:
                read = [qualified(*parts) for parts in _tables_read(member)]
            except ValueError as error:
                raise DeclarationError(f"{type(member).__name__} {member.name!r}: {error}") from None
            schemas[schema].append(replace(member, name=identifier(name), undeclared=read))
        return (Package(identifier(schema), found) for schema, found in schemas.items())

    def _compile(self, dataset: Dataset) -> dict[Place, Compiled]:
        compiled = compile_dataset(dataset, self._stored, self._subject)
        for place in (place for place, each in compiled.items() if each.sort == "table"):
            raise DeclarationError(
                f"{self._subject}: {qualified(*place)} cannot be Snowflake's own materialized view, and only a Dataset "
                "refreshes any other; pass lag= for a dynamic table"
            )
        return compiled

    def _defined(self, place: Place, compiled: Compiled) -> Defined:
        member, sql = compiled.declared, compiled.sql or ""
        used = [self.visible[each] for each in sorted(set(places_in([sql])) - {place}) if each in self.visible]
        read = _tables_read(member)
        here = (parts for parts in read if len(parts) < 3 or self._stored in (None, parts[0]))
        tables = {place_of((place[0], *parts)) for parts in here}
        reads = frozenset(tables).union(*(each.reads for each in used))
        fields = objects.definition(compiled)[1]
        code = {name: fields.get(name) for name in ("arguments", "returns", "handler", "packages", "runtime_version")}
        source = [sql[start:end] for start, end, _ in words(sql)] or fields.get("body")
        files = uploading(f"Function {qualified(*place)}", fields.get("code"), None)[0]
        own = digest(repr((code, source, files, [each.digest for each in used])))
        immutable = bool(fields.get("immutable")) and not read and all(each.immutable for each in used)
        return Defined(place, own, immutable, reads)

    def _tables_under(self, place: Place) -> Output[list[DeclaredTable]]:
        """An output is worked out after the program's own code, so a table may be declared later."""
        named, tables = self.visible[place].reads if place in self._compiled else (), program().tables
        return Output.from_input(None).apply(
            lambda _: [
                table
                for table in tables.within(self._database)
                if place_of(parse_name(legal_name(table.name))) in named
            ]
        )

    def _shape(self, compiled: Compiled, tables: list[DeclaredTable]) -> dict[str, str]:
        """A view's columns are fixed when it is made, so it is made again when these change."""
        view, sql = compiled.declared, compiled.sql or ""
        takes_all = isinstance(view, View) and (view.select.has_star or compiled.sort == "materialized view")
        named = {part for *_, parts in words(sql) for part in parts}
        shape = {qualified(*place): self.visible[place].digest for place in places_in([sql]) if place in self.visible}
        for table in tables:
            columns = [each for each in table.columns.items() if takes_all or parse_name(each[0])[0] in named]
            shape[legal_name(table.name)] = digest(repr(columns))
        return shape | compiled.reads

    def _refuse_late(self, pipeline: Pipeline) -> None:
        late = {each.place for each in self.defined} - {each.place for each in pipeline.defined}
        for step in pipeline.steps:
            if used := late.intersection(places_in(sql_of(step))) - made_by(pipeline).keys():
                raise DeclarationError(
                    f"{self._subject}: step {step.name!r} of the pipeline {pipeline.name!r} uses "
                    f"{qualified(*min(used))}; declare that before the pipeline, or in its steps="
                )


def _unprotected(subject: str, tables: list[DeclaredTable]) -> Output[list[DeclaredTable]]:
    """The tables, if none has a policy, which would not follow its rows into a copy."""

    def checked(properties: list[Any]) -> list[DeclaredTable]:
        for table, its in zip(tables, properties, strict=True):
            if its and (its["row_access"] or any(column["mask"] for column in its["columns"].values())):
                raise DeclarationError(
                    f"{subject} has rows from {table.name!r}, whose policies would not protect the copy; use a View"
                )
        return tables

    return Output.from_input([table.properties for table in tables]).apply(checked)


def _with_tables(after: list[pulumi.Resource], tables: list[DeclaredTable]) -> list[pulumi.Resource]:
    return [*after, *(table.resource for table in tables)]


def _tables_read(member: Derived) -> list[tuple[str, ...]]:
    if isinstance(member, View):
        return [each.parts for each in member.select.references]
    sql = str(getattr(member, "sql", None) or "")
    if not sql or first_word(sql) in ("BEGIN", "DECLARE"):
        return []
    return [each.parts for each in name_references.tables(sql)]
