"""Comparing objects that others made with their declarations, and changing nothing."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from piste.provider.errors import DeployError
from piste.provider.kinds.base import Kind, Live, ObjectKind
from piste.provider.kinds.procedure import ProcedureKind
from piste.provider.kinds.routines import FunctionKind
from piste.provider.kinds.schema import SchemaKind
from piste.provider.kinds.stage import FileFormatKind, StageKind
from piste.provider.kinds.table import TableKind
from piste.provider.kinds.view import ViewKind
from piste.provider.operation import Operation
from piste.specs.expected import ExpectedObjectsSpec
from piste.specs.views import ViewSpec

DIFFERENT = "different"

_KINDS: dict[str, ObjectKind[Any]] = {
    kind.spec.kind: kind
    for kind in (SchemaKind(), FileFormatKind(), StageKind(), TableKind(), ViewKind(), FunctionKind(), ProcedureKind())
}
_UNCOMPARED = {"comment", "columns", "column_order", "properties", "found", "imported"}
_SHOWN_CHARACTERS = 100


class ExpectedObjectsKind(Kind[ExpectedObjectsSpec]):
    spec = ExpectedObjectsSpec

    def claims(self, spec: ExpectedObjectsSpec) -> Iterable[str]:
        return ()

    def replacing(self, old: ExpectedObjectsSpec, new: ExpectedObjectsSpec) -> list[str]:
        return []

    def needs_repair(self, new: ExpectedObjectsSpec, status: str) -> bool:
        return status == DIFFERENT

    def note_schema(self, spec: ExpectedObjectsSpec) -> None:
        """It changes nothing."""

    def deploy(self, op: Operation, new: ExpectedObjectsSpec, old: ExpectedObjectsSpec | None) -> str:
        if report := _report(op, new):
            raise DeployError(report)
        return ""

    def refresh(self, op: Operation, old: ExpectedObjectsSpec) -> Live[ExpectedObjectsSpec]:
        if report := _report(op, old):
            op.warn(report)
        return Live(old, op.saved, DIFFERENT if report else "")

    def adopt(self, op: Operation, identity: str) -> None:
        raise DeployError("there is nothing to import; declare the dataset with create_entities=False")

    def delete(self, op: Operation, old: ExpectedObjectsSpec) -> None:
        """Drops nothing, since it made nothing."""


def _report(op: Operation, expected: ExpectedObjectsSpec) -> str | None:
    findings = [] if op.account.show("SCHEMAS", expected.path[:1]) else [f"database {expected.database} is missing"]
    for label, inputs in sorted(expected.objects.items()):
        kind = _KINDS[label.partition(" ")[0]]
        spec = kind.spec.declared({"database": expected.database, **json.loads(inputs)})
        subject = f"{kind.keyword_of(spec).lower()} {spec.identity}"
        findings += [f"{subject} {finding}" for finding in _findings(op, kind, spec)]
    if not findings:
        return None
    return "\n".join(
        [
            f"create_entities=False, so nothing was created, and {expected.database} is not as declared:",
            *(f"  {finding}" for finding in findings),
            "Make these as declared, or change the declaration. What the role may not see counts as missing",
        ]
    )


def _findings(op: Operation, kind: ObjectKind[Any], spec: Any) -> Iterator[str]:
    live = kind.read(op, spec)
    if live is None:
        if not (isinstance(spec, ViewSpec) and op.account.find("TABLES", spec.path)):
            yield "is missing"
        elif spec.sort != "table":  # one that Piste did not make does not say what fills it
            yield "is a table"
        return
    if live.status:
        yield f"is {live.status}"
    found = kind.respelled(live.spec, spec)
    columns, wanted = getattr(found, "columns", {}), getattr(spec, "columns", {})
    for name, column_type in wanted.items():
        if name not in columns:
            yield f"lacks the column {name} {column_type}"
        elif columns[name] != column_type:
            yield f"has the column {name} as {columns[name]}, declared as {column_type}"
    if others := [name for name in columns if name not in wanted]:
        op.warn(f"table {spec.identity} has columns that are not declared: {', '.join(others)}")
    was, now = (each.model_dump(mode="json", exclude=_UNCOMPARED) for each in (found, spec))
    for name in (name for name in now if was[name] != now[name]):
        yield f"has {name} {_shown(was[name])}, declared as {_shown(now[name])}"


def _shown(value: object) -> str:
    text = " ".join(value.split()) if isinstance(value, str) else json.dumps(value)
    return repr(text[:_SHOWN_CHARACTERS] + "..." if len(text) > _SHOWN_CHARACTERS else text)
