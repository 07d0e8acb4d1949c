"""CREATE, ALTER, DROP and SHOW for dynamic tables."""

import json
import re
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from piste.local.core import attachments, objects, storage
from piste.local.core.catalog import Entry
from piste.local.core.objects import Create, only, read_set, set_options, texts
from piste.local.core.registry import statement
from piste.local.core.results import Result
from piste.local.core.session import Session
from piste.local.core.storage import Table, TableColumn
from piste.local.errors import SqlError, compilation, unsupported
from piste.local.materialized.refresh import KIND, compile_definition, record, refresh
from piste.local.sql import writes
from piste.local.sql.information_schema import row_count
from piste.local.sql.scopes import Context
from piste.local.statements.containers import RETENTION_OPTIONS
from piste.local.statements.tables import columns_of_query, read_column, require_distinct
from piste.local.statements.views import alter_comments
from piste.local.syntax.parsing import Parser, Word, parse_name
from piste.local.syntax.types import BOOLEAN, INTEGER, LTZ

_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_CHOICES = {"REFRESH_MODE": ("AUTO", "FULL", "INCREMENTAL"), "INITIALIZE": ("ON_CREATE", "ON_SCHEDULE")}
_SETTABLE = ("TARGET_LAG", "WAREHOUSE", "COMMENT", *RETENTION_OPTIONS)
_STATE = ("refreshed", "attempted", "failures", "suspended", "suspended_on")


def _invalid(name: str, value: object, advice: str) -> SqlError:
    return compilation(f"invalid value '{value}' for property '{name}': {advice}", 1008, "22023")


def _lag_seconds(value: object) -> int | None:
    """A target lag in seconds, or None for DOWNSTREAM."""
    if str(value).upper() == "DOWNSTREAM":
        return None
    match = re.fullmatch(rf"\s*(\d{{1,6}})\s*({'|'.join(_UNITS)})s?\s*", str(value).lower())
    if not match or int(match[1]) * _UNITS[match[2]] < _UNITS["minute"]:
        raise _invalid("TARGET_LAG", value, "give DOWNSTREAM, or at least a minute in seconds, minutes, hours or days")
    return int(match[1]) * _UNITS[match[2]]


def _lag_text(seconds: int | None) -> str:
    if seconds is None:
        return "DOWNSTREAM"
    count, unit = next((seconds // length, unit) for unit, length in _UNITS.items() if seconds % length == 0)
    return f"{count} {unit}{'' if count == 1 else 's'}"


def _settings(session: Session, options: dict[str, Any]) -> dict[str, Any]:
    """Options as they are kept."""
    settings = dict(options)
    if "TARGET_LAG" in options:
        settings["lag"] = _lag_seconds(settings.pop("TARGET_LAG"))
    if "WAREHOUSE" in options:
        given = settings.pop("WAREHOUSE")
        path = given.parts if isinstance(given, Word) else parse_name(str(given))
        settings["warehouse"] = session.find("WAREHOUSE", path, "USAGE").name
    for name in _CHOICES.keys() & options.keys():
        settings[name] = str(options[name]).upper()
        if settings[name] not in _CHOICES[name]:
            raise _invalid(name, options[name], f"give one of {', '.join(_CHOICES[name])}")
    return settings


@statement("CREATE DYNAMIC TABLE", commits=True)
def create_table(session: Session, p: Parser) -> Result:
    create = Create.parse(p, session, KIND, ["TRANSIENT"])
    declared = p.parenthesised(lambda: read_column(session, p)) if p.at("(") else []
    options = p.options()
    if str(options.get("SCHEDULER")).upper() == "ENABLE":  # the default
        del options["SCHEDULER"]
    only(options, (*_SETTABLE, *_CHOICES), "a dynamic table")
    p.accept("COPY GRANTS")
    if p.at("CLONE") or p.at("CLUSTER BY"):
        raise unsupported(f"a dynamic table with {p.peek().value}")
    p.expect("AS")
    for name in {"TARGET_LAG", "WAREHOUSE"} - options.keys():
        raise compilation(f"Missing option(s): [{name}]", 2029, "42601")
    comment = options.pop("COMMENT", None)
    properties = {"query": p.rest(), "text": p.text, "transient": create.is_transient}
    entry = create.draft(properties | _settings(session, options), comment)
    if skipped := create.skip():
        return skipped
    columns = _define(session, entry, declared, create.existing)
    if create.or_alter and create.existing:
        create.attached.put_on(session, entry)
        _carry_over(session, create.existing, entry, columns)
        return Result.status()
    try:
        Table(entry).create(session)
        if entry.properties.get("INITIALIZE") != "ON_SCHEDULE":
            refresh(session.engine, entry)
        return create.publish(entry)
    finally:
        if session.engine.catalog.by_id(entry.id) is None:
            storage.drop_rows(session.engine, entry)


def _define(session: Session, entry: Entry, declared: list[TableColumn], existing: Entry | None) -> list[TableColumn]:
    context = Context(session, describing=True)
    relation = compile_definition(context, entry)
    session.cursor.sql(relation.sql)  # DuckDB binds it, and does not run it
    for source in context.tables:
        if source is existing:
            raise compilation(f"Dynamic table '{entry.full_name}' refers to itself.")
        if source.temporary or source.kind not in ("TABLE", KIND):
            what = "temporary table" if source.temporary else source.kind.lower()
            raise compilation(f"A dynamic table cannot read the {what} {source.full_name}.")
    if context.ends:
        raise compilation("A dynamic table cannot read a stream.")
    if any(column.default or column.sequence for column in declared):
        raise compilation("The columns of a dynamic table cannot have defaults.")
    columns = [replace(column, key=f"c{n}") for n, column in enumerate(columns_of_query(declared, relation))]
    require_distinct([column.name for column in columns])
    entry.properties["columns"] = [column.stored() for column in columns]
    for source in context.tables if entry.properties.get("REFRESH_MODE") != "FULL" else ():
        if source.kind == "TABLE" and not source.properties.get("CHANGE_TRACKING"):
            session.require("OWNERSHIP", source)
            set_options(session, source, {"CHANGE_TRACKING": True})
    return columns


def _carry_over(session: Session, existing: Entry, draft: Entry, columns: list[TableColumn]) -> None:
    """Keeps the rows through CREATE OR ALTER, which does not refresh. New columns are NULL until the next refresh."""
    table = Table(existing)
    with writes.writing(session, table, "alter"):
        attachments.carry_over(session, existing, draft)
        old = {column.name: column for column in table.columns}
        kept = [name for name in old if name in {column.name for column in columns}]
        if kept != [column.name for column in columns[: len(kept)]]:
            raise compilation(f"CREATE OR ALTER cannot move columns of {existing.full_name}, and adds only at the end.")
        if existing.properties["transient"] != draft.properties["transient"]:
            raise compilation(f"CREATE OR ALTER cannot change whether {existing.full_name} is transient.")
        if any(column.name in old and column.type.kind != old[column.name].type.kind for column in columns):
            raise compilation(f"CREATE OR ALTER cannot change the type of a column of {existing.full_name}.")
        values = ", ".join(
            f"TRY_CAST({old[c.name].key if c.name in old else 'NULL'} AS {c.type.duckdb}) AS {c.key}" for c in columns
        )
        with session.engine.ledger.commit_lock, session.engine.uninterrupted() as cursor:
            rows = f"SELECT _id, _row, _born, _died, {values} FROM {table.target}"
            cursor.execute(f"CREATE OR REPLACE TABLE {table.target} AS {rows}")
        state = {name: value for name, value in existing.properties.items() if name in _STATE}
        existing.properties, existing.comment = draft.properties, draft.comment
        record(session.engine, existing, **state)


@statement("ALTER DYNAMIC TABLE", commits=True)
def alter_table(session: Session, p: Parser) -> Result:
    entry = objects.find_to_alter(session, p, KIND, dict.fromkeys(["REFRESH", "SUSPEND", "RESUME"], "OPERATE"))
    if not entry:
        return Result.status()
    if p.accept("RENAME TO"):
        objects.rename(session, entry, p.final_name())
    elif p.accept("ALTER", "MODIFY"):
        alter_comments(session, entry, p)
    elif p.accept("REFRESH"):
        p.end()
        return _refreshed(session, entry)
    elif action := p.accept("SUSPEND", "RESUME"):
        p.end()
        when = {"suspended_on": session.engine.clock.now().isoformat()} if action == "SUSPEND" else {"failures": 0}
        record(session.engine, entry, suspended=action == "SUSPEND", **when)
    else:
        settings = _settings(session, read_set(p, _SETTABLE if p.at("SET") else _SETTABLE[2:], "a dynamic table"))
        entry.comment = settings.pop("COMMENT", entry.comment)
        record(session.engine, entry, **settings)
    return Result.status()


def _refreshed(session: Session, entry: Entry) -> Result:
    counts = refresh(session.engine, entry)
    statistics = json.dumps({"insertedRows": counts["inserted"], "copiedRows": 0, "deletedRows": counts["deleted"]})
    columns = texts("dt_name statistics") | {"data_timestamp": LTZ}
    return Result.of(columns, [(entry.full_name, statistics, _moment(entry, "refreshed"))])


statement("DROP DYNAMIC TABLE", commits=True, query_type="DROP")(partial(objects.drop, kind=KIND))


def _moment(entry: Entry, name: str) -> datetime | None:
    return datetime.fromisoformat(entry.properties[name]) if name in entry.properties else None


def _shown(session: Session, entry: Entry) -> dict[str, Any]:
    properties = entry.properties
    return {
        "cluster_by": "",
        "rows": row_count(session, entry),
        "target_lag": _lag_text(properties["lag"]),
        "refresh_mode": "INCREMENTAL" if properties.get("REFRESH_MODE") == "INCREMENTAL" else "FULL",
        "warehouse": properties["warehouse"],
        "text": properties["text"],
        "scheduling_state": "SUSPENDED" if properties.get("suspended") else "RUNNING",
        "last_suspended_on": _moment(entry, "suspended_on"),
        "data_timestamp": _moment(entry, "refreshed"),
        **dict.fromkeys(["is_clone", "is_replica", "is_iceberg"], False),
    }


@statement("SHOW DYNAMIC TABLES")
def show_tables(session: Session, p: Parser) -> Result:
    columns = {"created_on": LTZ, **texts("name database_name schema_name cluster_by"), "rows": INTEGER}
    columns |= texts("owner target_lag refresh_mode refresh_mode_reason warehouse comment text scheduling_state")
    columns |= {"last_suspended_on": LTZ, **dict.fromkeys(["is_clone", "is_replica", "is_iceberg"], BOOLEAN)}
    columns |= {"data_timestamp": LTZ, **texts("owner_role_type immutable_where")}
    return objects.show(session, p, KIND, columns, partial(_shown, session))
