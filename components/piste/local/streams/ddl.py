"""CREATE, SHOW and DESCRIBE STREAM, and the functions that tell whether there are changes."""

from functools import partial
from typing import Any

from piste.local.core import objects, retention
from piste.local.core.catalog import Entry
from piste.local.core.objects import Create, like, only, set_options, texts
from piste.local.core.registry import statement, system_function
from piste.local.core.results import Result
from piste.local.core.session import Session
from piste.local.core.storage import AsOf
from piste.local.core.versions import moment_of
from piste.local.errors import compilation, unsupported
from piste.local.sql import sources, time_travel
from piste.local.sql.scopes import Context, Scope
from piste.local.streams import changes, changes_clause
from piste.local.streams.changes import create_mirror
from piste.local.syntax.parsing import Parser, parse_name
from piste.local.syntax.types import BOOLEAN, INTEGER, LTZ

_COLUMNS = {
    "created_on": LTZ,
    **texts("name database_name schema_name owner comment table_name source_type base_tables type stale mode"),
    "stale_after": LTZ,
    **texts("invalid_reason owner_role_type"),
}


@statement("CREATE STREAM", commits=True)
def create_stream(session: Session, p: Parser) -> Result:
    create = Create.parse(p, session, "STREAM")
    create.copy_grants = False  # the manual has the clause, and says that it is not supported
    if p.accept("CLONE"):
        return _clone(session, p, create)
    p.accept("COPY GRANTS")
    p.expect("ON")
    kind = p.accept("TABLE", "VIEW", "STAGE", "DYNAMIC TABLE")
    if not kind:
        raise unsupported(f"a stream on {p.peek().value}")
    source = session.find(kind, p.name(), None if kind == "STAGE" else "SELECT")
    position, options = time_travel.read_clause(p), p.options()
    p.end()
    only(options, ("APPEND_ONLY", "SHOW_INITIAL_ROWS", "COMMENT"), "a stream")
    if skipped := create.skip():
        return skipped
    context = Context(session)
    if kind == "STAGE":
        only(options, ["COMMENT"], "a stream on a stage")  # it cannot be APPEND_ONLY
    elif kind == "DYNAMIC TABLE":
        if position or options.get("APPEND_ONLY") is True or source.properties.get("REFRESH_MODE") == "FULL":
            raise compilation("A dynamic table takes only a standard stream, from now, and only if it is incremental.")
        context.tables.append(source)
    else:
        changes.snapshot(context, source, AsOf(0))  # finds the tables, and refuses what cannot be tracked
    properties: dict[str, Any] = {
        "source": source.id,
        "source_name": source.full_name,
        "source_type": kind.title(),
        "tables": sorted({table.id for table in context.tables}),
        "append_only": options.get("APPEND_ONLY") is True,
    }
    if create.or_alter and (existing := create.existing):  # only the comment may change
        if any(existing.properties[key] != properties[key] for key in ("source", "append_only")):
            raise compilation("CREATE OR ALTER STREAM can change only the comment.")
        return create.save(existing.properties, options.get("COMMENT"))
    if position and kind == "STAGE":
        raise unsupported("a stream on a stage with AT or BEFORE")
    untracked = [each for each in (source, *context.tables) if not each.properties.get("CHANGE_TRACKING")]
    if kind == "DYNAMIC TABLE":  # it tracks its changes from the start
        untracked = []
    for each in untracked if context.tables else ():  # only an owner may turn change tracking on
        session.require("OWNERSHIP", each)
    entry, engine = create.draft(properties, options.get("COMMENT")), session.engine
    if kind == "STAGE":
        properties["tables"] = [create_mirror(session, source, entry).id]
    with engine.catalog.lock, engine.ledger.commit_lock:
        version, moved = engine.ledger.version, None
        if position:
            version = changes_clause.start_of(Scope(Context(session)), position, [source, *context.tables])
            moved = None if position.text("kind") == "STREAM" else moment_of(version)
        changes.set_offset(engine, entry, -version if options.get("SHOW_INITIAL_ROWS") is True else version, moved)
        for each in untracked if context.tables else ():
            set_options(session, each, {"CHANGE_TRACKING": True})
        return create.publish(entry)


def _clone(session: Session, p: Parser, create: Create) -> Result:
    """The clone has the definition, the comment and the offset of the original."""
    engine = session.engine
    with engine.catalog.lock, engine.ledger.commit_lock:
        original = create.original = session.find("STREAM", p.name(), "OWNERSHIP")
        p.accept("COPY GRANTS")
        p.end()
        if create.or_alter:
            raise compilation("CREATE OR ALTER STREAM cannot be combined with CLONE.")
        if skipped := create.skip():
            return skipped
        entry = create.draft(dict(original.properties), original.comment)
        changes.set_offset(engine, entry, engine.ledger.offsets[original.id][0])
        return create.publish(entry)


def _shown(session: Session, stream: Entry) -> dict[str, Any]:
    source, stale_after = changes.source_of(session, stream), changes.stale_after(session, stream)
    tables = filter(None, map(session.engine.catalog.by_id, stream.properties["tables"]))
    return {
        "table_name": source.full_name if source and session.rights.sees(source) else "No privilege or table dropped",
        "source_type": stream.properties["source_type"],
        "base_tables": ", ".join(table.full_name for table in tables if table.kind != changes.MIRROR),
        "type": "DELTA",
        "stale": str(not source or changes.is_stale(session, stream)).lower(),
        "mode": "APPEND_ONLY" if stream.properties["append_only"] else "DEFAULT",
        "stale_after": stale_after,
        "invalid_reason": "N/A" if source else f"Base table '{stream.properties['source_name']}' was dropped.",
    }


@statement("SHOW STREAMS")
def show_streams(session: Session, p: Parser) -> Result:
    return objects.show(session, p, "STREAM", _COLUMNS, partial(_shown, session))


@statement("DESCRIBE STREAM")
def describe_stream(session: Session, p: Parser) -> Result:
    p.expect("DESCRIBE STREAM", "DESC STREAM")
    stream = session.find("STREAM", p.name())
    p.end()
    return objects.describe_entries([stream], _COLUMNS, partial(_shown, session))


@statement(*(f"SHOW PARAMETERS {like}IN TABLE" for like in ("", "LIKE ? ")))
def show_table_parameters(session: Session, p: Parser) -> Result:
    """Those that decide when a stream goes stale."""
    p.expect("SHOW PARAMETERS")
    pattern = like(p.string() if p.accept("LIKE") else "%")
    p.expect("IN TABLE")
    table = session.find("TABLE", p.name())
    p.end()
    rows = []
    for name, default in retention.DEFAULTS.items():
        if pattern.fullmatch(name):
            value, level = session.engine.retention.setting(table, name)
            rows.append((name, str(value), str(default), level, "", "NUMBER"))
    return Result.of(texts("key value default level description type"), rows)


@system_function("SYSTEM$STREAM_HAS_DATA", returns=BOOLEAN)
def stream_has_data(session: Session, arguments: list[Any]) -> bool:
    if len(arguments) != 1:
        raise compilation("SYSTEM$STREAM_HAS_DATA takes the name of one stream.", 938, "22023")
    stream = session.find("STREAM", parse_name(arguments[0]))
    session.rights.require("SELECT", stream)  # it needs no warehouse
    return changes.has_data(session, stream)


@system_function("SYSTEM$STREAM_GET_TABLE_TIMESTAMP", returns=INTEGER)
def stream_table_timestamp(session: Session, arguments: list[Any]) -> int:
    if len(arguments) != 1:
        raise compilation("SYSTEM$STREAM_GET_TABLE_TIMESTAMP takes the name of one stream.", 938, "22023")
    stream = session.find("STREAM", parse_name(arguments[0]), "SELECT")
    if stream.properties["source_type"] == "View":
        raise compilation("SYSTEM$STREAM_GET_TABLE_TIMESTAMP is not supported for a stream on a view.")
    if stream.properties["source_type"] != "Table":
        raise unsupported("SYSTEM$STREAM_GET_TABLE_TIMESTAMP for a stream that is not on a table")
    return changes.version_passed(session, stream) * 1000  # a version counts microseconds


@system_function("SYSTEM$LAST_CHANGE_COMMIT_TIME", returns=INTEGER)
def last_change_commit_time(session: Session, arguments: list[Any]) -> int:
    """It rises with any DML on the table, or on one under the view, whether or not that changed a row."""
    if len(arguments) != 1:
        raise compilation("SYSTEM$LAST_CHANGE_COMMIT_TIME takes the name of one table or view.", 938, "22023")
    name, context = parse_name(arguments[0]), Context(session, describing=True)
    kind = next(
        (kind for kind in ("VIEW", "MATERIALIZED VIEW", "DYNAMIC TABLE") if session.lookup(kind, name)), "TABLE"
    )
    sources.entry_relation(context, session.find(kind, name, "SELECT"))
    return max(map(session.engine.ledger.last_change, context.tables), default=0)
