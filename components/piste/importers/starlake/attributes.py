"""A table's attributes as the columns of a load."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal

from piste.declare.columns import Column
from piste.declare.pipelines.expectations import Expectation, NoRows, NotNull, Pattern
from piste.importers.names import sql_name
from piste.importers.starlake.project import Project
from piste.importers.starlake.settings import Settings
from piste.importers.starlake.types import Type, Types
from piste.sql.column_types import parse_type
from piste.sql.quoting import literal

_DESCRIPTIVE = "comment sample foreignKey tags"
_FILE_NAME = "sl_input_file_name"


@dataclass
class Columns:
    types: dict[str, Type] = field(default_factory=dict)
    declared: dict[str, str | Column] = field(default_factory=dict)
    read: dict[str, Settings] = field(default_factory=dict)
    ignored: list[Settings] = field(default_factory=list)
    fields: dict[str, str] = field(default_factory=dict)
    computed: dict[str, str] = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    file_column: str | None = None
    checks: list[Expectation] = field(default_factory=list)


def columns_of(attributes: list[Settings], table: str, types: Types, project: Project) -> Columns:
    found = Columns()
    for attribute in attributes:
        if not (name := attribute.required("name")):
            continue
        if attribute.flag("ignore"):
            found.ignored.append(attribute)
            continue
        column = sql_name(attribute.text("rename") or name)
        if column in found.types:
            attribute.wrong("name", f"makes a second column called {column}; rename one")
        kind, is_array, script = types.of(attribute), attribute.flag("array"), attribute.text("script")
        if script.strip().lower() == _FILE_NAME and not found.file_column:
            found.file_column = column
        else:
            found.types[column] = Type("array") if is_array else kind
            if script:
                found.computed[column] = script
            else:
                found.read[column] = attribute
                found.fields |= {column: name} if column != sql_name(name) else {}
            found.declared[column] = _declared(attribute, found.types[column].column, bool(script), project)
        if attribute.flag("required"):
            found.required.append(column)
        if kind.pattern and not is_array:
            found.checks.append(Pattern(column, kind.pattern))
        found.checks += _nested(attribute, name, f"t.{column}", f"{table} t", types)
        if script:
            attribute.refuse(default="a script's value has no default; use COALESCE in the script")
        close_attribute(attribute, "position trim")
    if computed := [column for column in found.required if column not in found.read]:
        found.checks.insert(0, NotNull(computed))
    return found


def _declared(attribute: Settings, kind: str, is_computed: bool, project: Project) -> str | Column:
    """NOT NULL makes a row without a value a bad row, which is set aside."""
    column = Column(
        kind,
        comment=project.comment(attribute),
        not_null=attribute.flag("required") and not is_computed,
        default=_default(attribute, kind) if attribute.follows("default") and not is_computed else None,
    )
    return kind if column == Column(kind) else column


def _default(attribute: Settings, kind: str) -> bool | Decimal | str | None:
    text = attribute.text("default")
    match parse_type(kind).base:
        case "VARCHAR":
            return text
        case "BOOLEAN":
            return attribute.flag("default")
        case "NUMBER" | "FLOAT" if re.fullmatch(r"[-+]?\d{1,38}(\.\d{1,38})?", text):
            return Decimal(text)
    attribute.unsupported("default", f"is {text!r:.60}; Piste has defaults for text, plain numbers and booleans")
    return None


def close_attribute(attribute: Settings, harmless: str = "") -> None:
    if attribute.text("privacy", "NONE").upper() not in ("NONE", ""):
        attribute.unsupported(
            "privacy", "Piste would store the value as it is; hide it in a transform, or ignore: true"
        )
    if attribute.text("metricType", "NONE").upper() != "NONE":
        attribute.unsupported("metricType", "Piste computes no metrics; write a transform")
    attribute.refuse(accessPolicy="Piste makes no policy; make one, and give the column mask= with adjust=")
    attribute.close(f"{_DESCRIPTIVE} {harmless}")


def _nested(parent: Settings, path: str, value: str, source: str, types: Types) -> Iterator[NoRows]:
    """Checks of what is inside a struct or an array, which is stored as it is."""
    if parent.flag("array"):
        alias = f"f{path.count('.')}"
        source, value = f"{source}, LATERAL FLATTEN(input => {value}) {alias}", f"{alias}.value"
    if ("." in path or parent.flag("array")) and (pattern := types.of(parent).pattern):
        broken = f"NOT REGEXP_LIKE({value}::string, {literal(pattern)})"
        yield NoRows(f"Pattern({path})", f"SELECT {value} AS found FROM {source} WHERE {broken}")
    for attribute in parent.children("attributes"):
        name = attribute.required("name")
        inner = f"GET({value}, {literal(name)})"
        if attribute.flag("required"):
            broken = f"{value}::string IS NOT NULL AND {inner}::string IS NULL"
            yield NoRows(f"NotNull({path}.{name})", f"SELECT {value} AS found FROM {source} WHERE {broken}")
        yield from _nested(attribute, f"{path}.{name}", inner, source, types)
        whole = "Piste stores a nested value as it is; change it in a transform"
        attribute.refuse(rename=whole, script=whole, default=whole)
        if attribute.flag("ignore"):
            attribute.unsupported("ignore", whole)
        if attribute.text("trim", "NONE").upper() != "NONE":
            attribute.unsupported("trim", whole)
        close_attribute(attribute)
