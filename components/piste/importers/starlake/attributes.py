"""A table's attributes as the columns of a load."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal

from sqlglot import exp

from piste.declare.columns import Column
from piste.declare.names import stored_column
from piste.declare.parsing import parse
from piste.importers.names import sql_name
from piste.importers.starlake.nested import Nested, matches
from piste.importers.starlake.privacy import hidden, is_sql, privacy_of, refuse_privacy
from piste.importers.starlake.project import Project
from piste.importers.starlake.settings import Settings
from piste.importers.starlake.types import Type
from piste.sql.column_types import parse_type
from piste.sql.redirecting import words

_DESCRIPTIVE = "comment sample foreignKey tags"
_FILE_NAME = "sl_input_file_name"


@dataclass
class Columns:
    types: dict[str, Type] = field(default_factory=dict)
    declared: dict[str, str | Column] = field(default_factory=dict)  # those of the table
    read: dict[str, Settings] = field(default_factory=dict)
    ignored: list[Settings] = field(default_factory=list)
    fields: dict[str, str] = field(default_factory=dict)
    computed: dict[str, str] = field(default_factory=dict)
    rules: dict[str, str] = field(default_factory=dict)
    rewrite: dict[str, str] = field(default_factory=dict)
    file_column: str | None = None


def columns_of(table: Settings, nested: Nested, project: Project) -> Columns:
    found, attributes = Columns(), table.children("attributes")
    texts = [each.entry("script").value for each in attributes] + [table.entry("filter").value]
    named = {part for text in texts if isinstance(text, str) for _, _, parts in words(text) for part in parts or ()}
    scripts: dict[str, Settings] = {}
    for attribute in attributes:
        if not (name := attribute.required("name")):
            continue
        column = sql_name(attribute.text("rename") or name)
        if column in found.types:
            attribute.wrong("name", f"makes a second column called {column}; rename one")
        kind, script = nested.types.of(attribute), attribute.text("script")
        kind = Type("array") if attribute.flag("array") else kind
        if ignored := attribute.flag("ignore"):
            found.ignored += [] if script else [attribute]
            is_checked = attribute.flag("required") or kind.pattern or parse_type(kind.column).base != "VARCHAR"
            if stored_column(column) not in named and (script or not is_checked):
                continue
            attribute.refuse(default="an ignored attribute has none in Piste; use COALESCE where it is read")
        mask = None if ignored else project.access.mask(attribute)
        if script.strip().lower() == _FILE_NAME and not (found.file_column or ignored) and mask is None:
            found.file_column = column
        else:
            found.types[column] = kind
            if script:
                scripts[column] = attribute
            else:
                _read(found, column, attribute, nested)
        if column in found.types and not ignored:
            # NOT NULL makes a row without a value a bad row. It would also hold for what is stored in its place.
            declared = Column(
                stored := found.types[column].column,
                comment=project.comment(attribute),
                not_null=attribute.flag("required") and not script and not privacy_of(attribute),
                default=_default(attribute, stored) if attribute.follows("default") and not script else None,
                mask=mask,
            )
            found.declared[column] = stored if declared == Column(stored) else declared
        if script:
            attribute.refuse(default="a script's value has no default; use COALESCE in the script")
            refuse_privacy(attribute, "hide the value in the script")
        close_members(attribute, project, is_read=not script)
        close_attribute(attribute, "position trim required array accessPolicy")
    # As in Starlake, a script sees those before it, and comes before privacy that is SQL.
    earlier = {column: sql for column, sql in found.rewrite.items() if not is_sql(privacy_of(found.read[column]))}
    for column, attribute in scripts.items():
        found.computed[column] = attribute.text("script")
        with attribute.at("script"):
            found.computed[column] = earlier[column] = spelled_out(attribute.text("script"), earlier, found)
    return found


def spelled_out(sql: str, values: Mapping[str, str], columns: Columns) -> str:
    """The expression with the SQL in `values` for those columns, since a load's SQL sees only what the file has."""
    if len(trees := parse(sql) if values else []) != 1:
        return sql
    whole = exp.Paren(this=trees[0].copy())
    named = [(node, name) for node in whole.find_all(exp.Column) if (name := sql_name(node.name)) in values]
    for node, name in named:
        node.replace(exp.var(f"(({values[name]}\n)::{columns.types[name].column})"))
    return str(whole.this.sql("snowflake")) if named else sql


def _read(found: Columns, column: str, attribute: Settings, nested: Nested) -> None:
    name, kind = attribute.text("name"), found.types[column]
    found.read[column] = attribute
    source = nested.names.path(name) if nested.names else name
    if nested.names or column != sql_name(name):
        found.fields[column] = source
    rules = [matches(column, kind.pattern)] if kind.pattern else []
    if attribute.flag("required") and (privacy_of(attribute) or attribute.flag("ignore")):
        rules.append(f"{column} IS NOT NULL")
    if attribute.flag("array") or attribute.has("attributes"):
        rules += [f"NOT ({fault})" for fault in nested.faults(attribute, column)]
        if nested.is_rebuilt(attribute):
            found.rewrite[column] = nested.stored(attribute, column)
    elif sql := hidden(attribute, column, kind.column, nested.algorithms):
        found.rewrite[column] = sql
        if parse_type(kind.column).base == "VARCHAR":
            found.types[column] = kind._replace(column="string")  # a hash may be longer
    if rules:
        found.rules[column] = " AND ".join(rules)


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
    if attribute.text("metricType", "NONE").upper() != "NONE":
        attribute.unsupported("metricType", "Piste computes no metrics; write a transform")
    attribute.close(f"{_DESCRIPTIVE} {harmless}")


def close_members(parent: Settings, project: Project, is_read: bool = False) -> None:
    whole = "Piste stores a nested value as it is; change it in a transform"
    for member in parent.children("attributes"):
        member.refuse(rename=whole, script=whole, default=whole)
        if member.flag("ignore"):
            member.unsupported("ignore", whole)
        if member.text("trim", "NONE").upper() != "NONE":
            member.unsupported("trim", whole)
        if not is_read:
            refuse_privacy(member, "hide it in the SQL that makes it")
        if project.access.mask(member) is not None:
            member.unsupported("accessPolicy", "a mask is for a whole column; move it to the outermost attribute")
        close_members(member, project, is_read)
        close_attribute(member, "name type array required privacy")
