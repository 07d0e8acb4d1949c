"""Each object of a dataset as a resource's inputs, so that it can be either deployed or only looked for."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pulumi import Input, Output, ResourceOptions

from piste.compile.datasets.dataset import Compiled, tables_of
from piste.contract.datasets.layout import HISTORY_SUFFIX, SHARED_SCHEMA
from piste.declare.datasets.dataset import Dataset, Place
from piste.declare.datasets.derived import Function, StoredProcedure, TableFunction, View
from piste.declare.datasets.entities import Entity
from piste.declare.errors import DeclarationError
from piste.resources.base import SnowflakeObject
from piste.resources.procedure import Procedure, uploading
from piste.resources.properties import properties_input
from piste.resources.storage import PartTable, Stage
from piste.specs.base import Spec
from piste.specs.procedure import SESSION_WAREHOUSE, FunctionSpec, ProcedureSpec
from piste.specs.storage import FileFormatSpec, StageSpec, TableSpec
from piste.specs.views import ViewSpec
from piste.sql.quoting import identifier, parse_name, qualified

PYTHON_VERSION = "3.11"


@dataclass(frozen=True)
class Planned:
    spec: type[Spec]
    place: Place
    fields: dict[str, Any]
    after: tuple[Place, ...] = ()


class ViewResource(SnowflakeObject):
    def __init__(self, name: str, *, resource_name: str, opts: ResourceOptions, **fields: Any) -> None:
        super().__init__(ViewSpec, name, fields, resource_name, opts)
        self.keyword = fields["sort"].upper()


class FunctionResource(SnowflakeObject):
    def __init__(self, name: str, *, resource_name: str, opts: ResourceOptions, **fields: Any) -> None:
        digests, attachments = uploading(f"Function {name!r}", fields.get("code"), fields.pop(SESSION_WAREHOUSE, None))
        super().__init__(FunctionSpec, name, fields | {"code": digests}, resource_name, opts, attachments)


_RESOURCES: dict[str, Any] = {
    "Table": PartTable,
    "View": ViewResource,
    "Function": FunctionResource,
    "Stage": Stage,
    "Procedure": Procedure,
}


def resource(planned: Planned, place: dict[str, Any]) -> SnowflakeObject:
    kind, fields = _RESOURCES[planned.spec.kind], planned.fields
    if kind is Procedure:
        fields = fields | {"arguments": {argument["name"]: argument["type"] for argument in fields["arguments"]}}
    made: SnowflakeObject = kind(**place, **fields)
    return made


def storage(dataset: Dataset, environment: str, integration: Input[str] | None) -> Iterator[Planned]:
    """The file format, and then the stages."""
    file_format = SHARED_SCHEMA, environment
    yield Planned(FileFormatSpec, file_format, {"type": "json", "adopt": dataset.adopt})
    for name, url in dataset.stage_urls.items():
        fields = {"url": url, "storage_integration": integration, "file_format": qualified(*file_format)}
        yield Planned(StageSpec, (SHARED_SCHEMA, name), fields | {"adopt": dataset.adopt})


def tables(dataset: Dataset) -> Iterator[Planned]:
    for (schema, table), columns in tables_of(dataset).items():
        package = schema.removesuffix(HISTORY_SUFFIX)
        entity = dataset.members[package, table]
        assert isinstance(entity, Entity)
        former = entity.renamed_from and (package, *parse_name(entity.renamed_from))[-2:]
        fields = {
            "columns": {identifier(name): kind for name, kind in columns.items()},
            "comment": entity.comment,
            "properties": properties_input(entity) if schema == package else _for_history(entity),
            "allow_data_loss": entity.allow_data_loss,
            "keep_columns": not entity.allow_data_loss,
            "renamed_from": former and qualified(former[0] + schema.removeprefix(package), former[1]),
            "adopt": entity.adopt or dataset.adopt,
        }
        yield Planned(TableSpec, (schema, table), fields)


def _for_history(entity: Entity) -> Any:
    """The record of a deletion has no values, so nothing there is NOT NULL."""

    def nullable(properties: dict[str, Any]) -> dict[str, Any]:
        columns = {name: column | {"not_null": False} for name, column in properties["columns"].items()}
        return properties | {"columns": columns}

    given = properties_input(entity)
    return given.apply(nullable, run_with_unknowns=True) if isinstance(given, Output) else nullable(given)


def derived(dataset: Dataset, compiled: Mapping[Place, Compiled], warehouse: Input[str] | None) -> Iterator[Planned]:
    for place, each in compiled.items():
        spec, fields = definition(each)
        if each.sort == "dynamic table":
            if warehouse is None:
                raise DeclarationError(
                    f"MaterializedView {qualified(*place)}: lag= makes a dynamic table, which needs a warehouse; "
                    "pass warehouse= or platform="
                )
            fields["warehouse"] = warehouse
        common = {"comment": each.declared.comment, "adopt": each.declared.adopt or dataset.adopt}
        after = each.needs + each.after
        if spec is FunctionSpec and fields["language"] == "python":
            fields[SESSION_WAREHOUSE] = warehouse
        if fields.get("code"):
            stage = place[0], f"{place[1]}$CODE"
            fields["stage"], after = qualified(*stage), (*after, stage)
            yield Planned(StageSpec, stage, {})
        yield Planned(spec, place, fields | common, after)


def definition(compiled: Compiled) -> tuple[type[Spec], dict[str, Any]]:
    member = compiled.declared
    if isinstance(member, View):
        lag = getattr(member, "lag", None)
        seconds = lag and int(lag.total_seconds())
        return ViewSpec, {
            "sort": compiled.sort,
            "query": compiled.sql,
            "reads": compiled.reads,
            "lag_seconds": seconds,
            "properties": properties_input(member),
        }
    assert isinstance(member, Function | TableFunction | StoredProcedure)
    fields: dict[str, Any] = {"arguments": [{"name": name, "type": kind} for name, kind in member.arguments.items()]}
    if not isinstance(member, StoredProcedure):
        return FunctionSpec, fields | _function(member, compiled.sql)
    fields["returns"] = member.returns
    [(language, body)] = member.bodies.items()
    fields |= {"language": language, "body": body, "packages": member.packages, "execute_as": member.execute_as.lower()}
    python = {"handler": member.handler, "runtime_version": PYTHON_VERSION} if language == "python" else {}
    return ProcedureSpec, fields | python


def _function(member: Function | TableFunction, sql: str | None) -> dict[str, Any]:
    fields: dict[str, Any] = {"language": member.language, "body": sql or member.javascript or member.python}
    if isinstance(member, TableFunction):
        fields["returns"] = f"table({', '.join(f'{name} {kind}' for name, kind in member.columns.items())})"
    else:
        fields["returns"] = member.returns
    if member.immutable:
        fields["immutable"] = True
    if member.language == "python":
        handler = member.handler or ("Main" if isinstance(member, TableFunction) else "main")
        fields["handler"] = f"{member.code.resolve().stem}.{handler}" if member.code else handler
        fields |= {"code": member.code, "packages": member.packages, "runtime_version": member.runtime_version}
    return fields
