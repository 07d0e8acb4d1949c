"""Writes specs as the declarations that a person would."""

import json
import re
from collections import Counter
from graphlib import TopologicalSorter
from typing import Any

from piste.importers.adoption.source import Call, Name, comment, source
from piste.importers.adoption.survey import Survey
from piste.importers.adoption.table_arguments import column_options, table_options
from piste.specs.base import Part, Spec
from piste.specs.procedure import ProcedureSpec
from piste.specs.storage import FileFormatSpec, StageSpec, StreamSpec, TableSpec
from piste.specs.task_graph import TaskGraphSpec
from piste.sql.column_types import parse_type
from piste.sql.quoting import UPPER_NAME, identifier, parse_name

_HEAD = '''"""Written by `piste adopt`. The first `pulumi up` imports these objects, and changes none.

After that, each `opts=` can go.
"""
'''
_SHORT_TYPES = {
    str(parse_type(name)): name
    for name in ("int", "string", "binary", "time", "timestamp_ntz", "timestamp_ltz", "timestamp_tz")
}

Fields = dict[str, Any]
Variables = dict[tuple[str, str], Name]  # by kind and address


def program_for(schema: tuple[str, ...], found: Survey) -> str:
    referred = {reference for spec in found.specs if (reference := _reference(spec))}
    overloads = Counter((spec.kind, spec.address) for spec in found.specs)
    variables: Variables = {}
    blocks = []
    for spec in found.specs:
        key, call = (spec.kind, spec.address), _declaration(spec, variables)
        if overloads[key] > 1:
            call.keywords["resource_name"] = _name(spec.name) + spec.identity.removeprefix(spec.address).lower()
        call.keywords["opts"] = Call("ResourceOptions", keywords={"import_": spec.identity})
        target = ""
        if key in referred:
            variables[key] = _variable(spec, variables)
            target = f"{variables[key].name} = "
        blocks.append(target + source(call, taken=len(target)))
    kinds = {spec.kind for spec in found.specs}
    tables = [spec for spec in found.specs if isinstance(spec, TableSpec)]
    if any(column_options(table, column) for table in tables for column in table.imported.columns):
        kinds.add("Column")
    names = sorted(kinds | {"Task"} if TaskGraphSpec.kind in kinds else kinds)
    head = [_HEAD.rstrip()]
    if any(table.imported.retention is not None for table in tables):
        head.append("from datetime import timedelta")
    if names:
        head += ["from pulumi import ResourceOptions", f"from piste import {', '.join(names)}"]
    notes = "\n".join(comment(f"Note: {note}.") for note in found.notes)
    return "\n\n".join(filter(None, [*head, notes, f"DATABASE = {source(identifier(schema[0]))}", *blocks])) + "\n"


def _declaration(spec: Spec, variables: Variables) -> Call:
    fields: Fields = _given(spec) | {"database": Name("DATABASE")}
    name = _name(str(fields.pop("name")))
    if isinstance(spec, TaskGraphSpec):
        name, fields = _name(identifier(spec.path[-1])), _graph(spec, fields)
    elif isinstance(spec, TableSpec):
        columns = {_name(column): _column(spec, column) for column in spec.in_order}
        own = {"comment": spec.comment} if spec.comment else {}
        fields = {"database": fields["database"], "columns": columns, **table_options(spec), **own}
    elif isinstance(spec, ProcedureSpec):
        fields["returns"] = _type(spec.returns)
        if spec.arguments:
            fields["arguments"] = {_name(argument.name): _type(argument.type) for argument in spec.arguments}
        if spec.body:
            fields["body"] = fields.pop("body")  # last, as it is long
    elif (reference := _reference(spec)) in variables:
        fields["on" if isinstance(spec, StreamSpec) else "file_format"] = variables[reference]
    return Call(spec.kind, (name,), fields)


def _column(spec: TableSpec, name: str) -> str | Call:
    kind, options = _type(spec.columns[name]), column_options(spec, *parse_name(name))
    return Call("Column", (kind,), options) if options else kind


def _graph(spec: TaskGraphSpec, fields: Fields) -> Fields:
    order = TopologicalSorter({name: spec.tasks[name].after for name in sorted(spec.tasks)}).static_order()
    tasks = {}
    for name in sorted(order, key=lambda name: spec.tasks[name].finalizer):
        own = _given(spec.tasks[name])
        if "after" in own:
            own["after"] = [_name(parent) for parent in own["after"]]
        tasks[_name(name)] = Call("Task", (own.pop("sql"),), own)
    if spec.config:
        fields["config"] = json.loads(spec.config)
    del fields["tasks"]
    return {"database": fields["database"], "schema": _name(identifier(spec.path[1])), **fields, "tasks": tasks}


def _given(part: Part) -> Fields:
    """The fields that are not at their defaults, in the order in which the spec has them. Comments come last."""
    given = part.model_dump(exclude_defaults=True)
    return {name: given[name] for name in sorted(given, key=lambda name: name == "comment")}


def _reference(spec: Spec) -> tuple[str, str] | None:
    """The kind and address of the object that it is made after."""
    if isinstance(spec, StreamSpec):
        return StageSpec.kind if spec.on_stage else TableSpec.kind, spec.source
    if isinstance(spec, StageSpec) and isinstance(spec.file_format, str):
        return FileFormatSpec.kind, spec.file_format
    return None


def _variable(spec: Spec, variables: Variables) -> Name:
    """The kind at its end keeps it from being a keyword or an import."""
    stem = re.sub(r"[^a-z0-9]+", "_", spec.path[-1].lower()).lstrip("0123456789_").rstrip("_")
    name = f"{stem or 'a'}_{spec.kind.lower().removeprefix('file')}"
    while Name(name) in variables.values():
        name += "_"
    return Name(name)


def _name(text: str) -> str:
    """A name in lower case, but for the parts that need quotes."""
    parts = map(identifier, parse_name(text))
    return ".".join(part.lower() if UPPER_NAME.fullmatch(part) else part for part in parts)


def _type(text: str) -> str:
    return text if '"' in text else _SHORT_TYPES.get(text, text.lower())
