"""The functions that say where tags and policies are set."""

import json
from collections.abc import Iterator
from typing import Any

from piste.local.access.tags import allowed_values
from piste.local.core import protection
from piste.local.core.catalog import Entry
from piste.local.core.objects import only, texts
from piste.local.core.privileges import SECURABLES, access_error
from piste.local.core.protection import MASKING, ROW_ACCESS, WITH_COLUMNS, Applied
from piste.local.core.registry import system_function, table_function
from piste.local.core.results import Result
from piste.local.core.session import Session
from piste.local.core.storage import Table, TableColumn
from piste.local.errors import SqlError, compilation, unsupported
from piste.local.statements.inspection import table_or_view
from piste.local.syntax.parsing import Parser, display, parse_name

_TAG_COLUMNS = texts(
    """TAG_DATABASE TAG_SCHEMA TAG_NAME TAG_VALUE APPLY_METHOD LEVEL OBJECT_DATABASE OBJECT_SCHEMA OBJECT_NAME DOMAIN
    COLUMN_NAME"""
)
_POLICY_COLUMNS = texts(
    """POLICY_DB POLICY_SCHEMA POLICY_NAME POLICY_KIND REF_DATABASE_NAME REF_SCHEMA_NAME REF_ENTITY_NAME
    REF_ENTITY_DOMAIN REF_COLUMN_NAME REF_ARG_COLUMN_NAMES TAG_DATABASE TAG_SCHEMA TAG_NAME POLICY_STATUS"""
)


def _strings(arguments: list[Any], count: int, function: str) -> list[str]:
    if len(arguments) != count or not all(isinstance(each, str) for each in arguments):
        raise compilation(f"{function} takes {count} string(s).", 938, "22023")
    return arguments


def _referenced(session: Session, name: str, domain: str) -> tuple[Entry, TableColumn | None]:
    domain = domain.upper()
    if domain == "COLUMN":
        p = Parser(name)
        parts = [*p.name(), *([p.identifier()] if p.accept(".") else [])]
        p.end()
        if len(parts) < 2:
            raise compilation(f"Name the column as <table>.<column>, not as '{name}'.")
        entry = table_or_view(session, tuple(parts[:-1]))
        return entry, Table(entry).column(parts[-1])
    if domain == "TABLE":
        return table_or_view(session, parse_name(name)), None
    if domain in WITH_COLUMNS:
        raise compilation(f"Invalid value {domain} for argument OBJECT_TYPE. Use TABLE for all table-like objects.")
    if domain not in SECURABLES or domain == "ACCOUNT" or SECURABLES[domain].has_signature:
        raise unsupported(f"tags on the domain {domain}")
    return session.find(domain, parse_name(name)), None


def _tag(session: Session, name: str) -> Entry:
    """Reading a tag's values takes no privilege on the tag, only on its schema."""
    path = session.qualify(parse_name(name), "TAG")
    session.require_parent(path)
    return session.engine.catalog.get("TAG", path) or session.find("TAG", path)


def _value(session: Session, tag: Entry, entry: Entry, column: TableColumn | None) -> str | None:
    taggings = protection.tags_of(session.engine.catalog, entry, column)
    return next((each.value for each in taggings if each.tag is tag), None)


@system_function("SYSTEM$GET_TAG")
def get_tag(session: Session, arguments: list[Any]) -> str | None:
    tag, name, domain = _strings(arguments, 3, "SYSTEM$GET_TAG")
    return _value(session, _tag(session, tag), *_referenced(session, name, domain))


@system_function("SYSTEM$GET_TAG_ALLOWED_VALUES")
def get_allowed_values(session: Session, arguments: list[Any]) -> str | None:
    return allowed_values(_tag(session, *_strings(arguments, 1, "SYSTEM$GET_TAG_ALLOWED_VALUES")))


def _tag_in_policy(session: Session, arguments: list[Any], on: str) -> str | None:
    function = f"SYSTEM$GET_TAG_ON_CURRENT_{on}"
    [name] = _strings(arguments, 1, function)
    guarded = session.guarded
    if not guarded or (on == "COLUMN" and not guarded.column):
        raise compilation(f"{function} can only be called in the body of a policy on a {on.lower()}.")
    parts = parse_name(name)
    tag = _tag(session, display((*guarded.entry.path[: 3 - len(parts)], *parts)))
    column = Table(guarded.entry).column(guarded.column) if on == "COLUMN" and guarded.column else None
    return _value(session, tag, guarded.entry, column)


system_function("SYSTEM$GET_TAG_ON_CURRENT_COLUMN")(lambda session, given: _tag_in_policy(session, given, "COLUMN"))
system_function("SYSTEM$GET_TAG_ON_CURRENT_TABLE")(lambda session, given: _tag_in_policy(session, given, "TABLE"))


def _domain(kind: str) -> str:
    return "TABLE" if kind in WITH_COLUMNS else kind


def _tag_rows(session: Session, entry: Entry, column: TableColumn | None) -> Iterator[tuple[str | None, ...]]:
    domain = "COLUMN" if column else _domain(entry.kind)
    place = entry.database or None, entry.schema or None, entry.name
    for tag, value, level in protection.tags_of(session.engine.catalog, entry, column):
        method = "MANUAL" if _domain(level) == domain else "INHERITED"
        yield (*tag.path, value, method, _domain(level), *place, domain, column.name if column else None)


@table_function("TAG_REFERENCES")
def tag_references(session: Session, arguments: dict[str, Any]) -> Result:
    name, domain = _strings(list(arguments.values()), 2, "TAG_REFERENCES")
    return Result.of(_TAG_COLUMNS, _tag_rows(session, *_referenced(session, name, domain)))


@table_function("TAG_REFERENCES_ALL_COLUMNS")
def tag_references_all_columns(session: Session, arguments: dict[str, Any]) -> Result:
    name, domain = _strings(list(arguments.values()), 2, "TAG_REFERENCES_ALL_COLUMNS")
    if domain.upper() != "TABLE":
        raise compilation(f"Invalid value {domain} for argument OBJECT_TYPE. Use TABLE for all table-like objects.")
    entry = table_or_view(session, parse_name(name))
    rows = [row for column in protection.columns_of(entry) for row in _tag_rows(session, entry, column)]
    return Result.of(_TAG_COLUMNS, rows)


def _status(applied: Applied, columns: list[TableColumn], rivals: int) -> str:
    kinds = {column.name: column.type.kind for column in columns}
    declared = (type_.partition("(")[0] for _, type_ in applied.policy.properties["signature"])
    if rivals > 1:
        return "MULTIPLE_MASKING_POLICY_ASSIGNED_TO_THE_COLUMN"
    if not set(applied.columns) <= set(kinds):
        return "COLUMN_IS_MISSING_FOR_SECONDARY_ARG"
    if [kinds[name] for name in applied.columns] != list(declared):
        return "COLUMN_DATATYPE_MISMATCH_FOR_SECONDARY_ARG"
    return "ACTIVE"


def _uses(session: Session, entry: Entry) -> Iterator[tuple[Applied, str]]:
    """Each policy on a table, view or tag, with its status."""
    catalog, columns = session.engine.catalog, protection.columns_of(entry)
    for policy in filter(None, map(catalog.by_id, entry.properties["policies"] if entry.kind == "TAG" else ())):
        yield Applied(policy, []), "ACTIVE"
    for column in columns:
        masks = protection.masks_of(catalog, entry, column)
        yield from ((each, _status(each, columns, len(masks))) for each in masks)
    if rows := protection.row_policy_of(catalog, entry, columns):
        yield rows, "ACTIVE"


def _policy_row(entry: Entry, applied: Applied, status: str) -> tuple[str | None, ...]:
    policy, others = applied.policy, list(applied.columns)
    masked = others.pop(0) if others and policy.kind == MASKING else None
    listed = f"[ {', '.join(map(json.dumps, others))} ]" if others and policy.kind != MASKING else None
    kinds = [each.kind.replace(" ", "_") for each in (policy, entry)]
    tag = applied.tag.path if applied.tag else (None, None, None)
    return (*policy.path, kinds[0], *entry.path, kinds[1], masked, listed, *tag, status)


def _may_see(session: Session, policy: Entry, entry: Entry) -> bool:
    rights = session.rights
    return rights.has_global(f"APPLY {policy.kind}") or (rights.has("APPLY", policy) and rights.owns(entry))


@table_function("POLICY_REFERENCES")
def policy_references(session: Session, arguments: dict[str, Any]) -> Result:
    only(arguments, ("POLICY_NAME", "REF_ENTITY_NAME", "REF_ENTITY_DOMAIN"), "POLICY_REFERENCES")
    if list(arguments) == ["POLICY_NAME"]:
        name = parse_name(str(arguments["POLICY_NAME"]))
        policy = session.lookup(ROW_ACCESS, name) or session.find(MASKING, name)
        entries = [each for kind in (*WITH_COLUMNS, "TAG") for each in session.engine.catalog.within(kind)]
        uses = [(entry, *use) for entry in entries for use in _uses(session, entry) if use[0].policy is policy]
    elif set(arguments) == {"REF_ENTITY_NAME", "REF_ENTITY_DOMAIN"}:
        entry = _entity(session, str(arguments["REF_ENTITY_NAME"]), str(arguments["REF_ENTITY_DOMAIN"]).upper())
        uses = [(entry, *use) for use in _uses(session, entry)]
        if uses and not any(session.rights.sees(applied.policy) for _, applied, _ in uses):
            raise _not_authorized(entry)
    else:
        raise compilation("POLICY_REFERENCES takes POLICY_NAME, or else REF_ENTITY_NAME and REF_ENTITY_DOMAIN.")
    return Result.of(_POLICY_COLUMNS, [_policy_row(*use) for use in uses if _may_see(session, use[1].policy, use[0])])


def _not_authorized(entry: Entry) -> SqlError:
    return access_error(f"Insufficient privileges to view the policies on {entry.full_name}. It takes APPLY on one.")


def _entity(session: Session, name: str, domain: str) -> Entry:
    if domain not in ("TABLE", "VIEW", "TAG"):
        raise unsupported(f"references to the domain {domain}")
    return session.find("TAG", parse_name(name)) if domain == "TAG" else table_or_view(session, parse_name(name))
