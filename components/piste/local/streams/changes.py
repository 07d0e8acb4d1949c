"""Streams. One is an offset; its rows are the difference between its source then and now."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from piste.local.core import registry
from piste.local.core.catalog import Entry
from piste.local.core.engine import Engine
from piste.local.core.results import Relation, Result
from piste.local.core.session import Session
from piste.local.core.storage import ROW_ID, AsOf, Table, TableColumn, drop_rows
from piste.local.core.versions import version_at
from piste.local.errors import SqlError, unsupported
from piste.local.sql import sources, writes
from piste.local.sql.policies import protect
from piste.local.sql.scopes import Context, readers
from piste.local.syntax.types import BOOLEAN, Column, SqlType

_METADATA = [
    Column("METADATA$ACTION", SqlType("VARCHAR", length=6)),
    Column("METADATA$ISUPDATE", BOOLEAN),
    Column(ROW_ID, SqlType("VARCHAR", length=40)),
]
MIRROR = "DIRECTORY"


def _by_id(session: Session, id_: str) -> Entry | None:
    return session.temporary.by_id(id_) or session.engine.catalog.by_id(id_)


def _tables(session: Session, stream: Entry) -> list[Entry]:
    return list(filter(None, (_by_id(session, id_) for id_ in stream.properties["tables"])))


def source_of(session: Session, stream: Entry) -> Entry | None:
    """What a stream tracks, or None once that, or a table under it, was dropped or replaced."""
    intact = all(_by_id(session, id_) for id_ in stream.properties["tables"])
    return _by_id(session, stream.properties["source"]) if intact else None


def stale_after(session: Session, stream: Entry) -> datetime:
    periods = map(session.engine.retention.period_for_streams, _tables(session, stream))
    return session.engine.ledger.offsets[stream.id][1] + min(periods, default=timedelta())


def is_stale(session: Session, stream: Entry) -> bool:
    """Once its rows are gone, a longer retention does not bring it back."""
    engine = session.engine
    start = max(map(engine.versions.start_of, stream.properties["tables"]), default=0)
    return engine.clock.now() > stale_after(session, stream) or abs(engine.ledger.offsets[stream.id][0]) < start


def require_fresh(session: Session, stream: Entry) -> None:
    if is_stale(session, stream):
        raise SqlError(91111, "55000", f"Stream '{stream.full_name}' is stale. Re-create it to read from it.")


def _readable_source(session: Session, stream: Entry) -> Entry:
    source = source_of(session, stream)
    if not source:
        raise SqlError(91901, "55000", f"Base table of stream '{stream.full_name}' dropped, cannot read from stream.")
    require_fresh(session, stream)
    if source.kind == "STAGE":
        stage, [source] = source, _tables(session, stream)
        is_late = refresh_mirror(session, stage, source) or stage.properties.get("auto_refresh")
        if is_late and session.transaction:  # changes that are noticed only now may be older than the transaction
            session.transaction.seen.setdefault(stream.id, session.engine.ledger.version)
    else:
        session.rights.require("SELECT", source)  # SELECT on the stream is not enough
    return source


def snapshot(context: Context, source: Entry, when: AsOf) -> Relation:
    """The source's rows at a version, each ending with an id that an update keeps."""
    if source.kind == "DYNAMIC TABLE":
        return Table(source).as_of(when)
    return sources.unprotected_relation(replace(context, as_of=when, numbers=itertools.count()), source)


def tables_under(context: Context, source: Entry) -> list[Entry]:
    """The tables whose changes make those of a table or view. Refuses a view that cannot be tracked."""
    found = replace(context, tables=[], definitions=[])
    snapshot(found, source, AsOf(0))
    return [source] if source.kind == "DYNAMIC TABLE" else list(dict.fromkeys(found.tables))


def read(context: Context, stream: Entry) -> Relation:
    session, ledger = context.session, context.session.engine.ledger
    if context.as_of:
        raise unsupported("a stream over a view of a stream")
    source = _readable_source(session, stream)
    if context.consumer:
        session.lock(context.consumer, stream, "update")  # DML locks the stream until it commits
    transaction = session.transaction
    start = ledger.offsets[stream.id][0]
    end = transaction.version if transaction else ledger.version
    if transaction and source.kind == MIRROR:
        end = transaction.seen.setdefault(stream.id, end)
    end = context.ends.setdefault(stream.id, max(start, end))
    appended = stream.properties["append_only"]
    if start < 0:  # the first read gives the rows present at creation, and nothing later
        start, end, appended = -1, -start, False
    if context.consumer:
        context.consumed[stream.id] = end  # the commit consumes every row, even those that a WHERE left out
    return between(context, source, start, end, appended)


def between(context: Context, source: Entry, start: int, end: int, appended: bool) -> Relation:
    """The changes after one version and up to another: their net effect, or only the rows that were appended."""
    appended_after = start if appended else None
    changed_after = None if source.kind == "VIEW" else start
    then, now = (snapshot(context, source, AsOf(version, appended_after, changed_after)) for version in (start, end))
    names = ", ".join(f"c{position}" for position in range(len(now.columns) - 1))
    added = f"SELECT *, 'INSERT' FROM (({now.sql}) EXCEPT ALL ({then.sql}))"
    removed = f"SELECT *, 'DELETE' FROM (({then.sql}) EXCEPT ALL ({now.sql}))"
    changes = f"({added if appended else f'{removed} UNION ALL {added}'}) changes({names}, id, action)"
    sql = f"SELECT {names}, action, count(*) OVER (PARTITION BY id) > 1, sha1(id) FROM {changes}"
    return protect(context, source, Relation(sql, [*now.columns[:-1], *_METADATA]))  # last, lest a mask hide a change


readers["STREAM"] = read


def has_data(session: Session, stream: Entry) -> bool:
    """Whether any table under it has changed, even if the changes cancel out."""
    _readable_source(session, stream)
    ledger = session.engine.ledger
    offset = ledger.offsets[stream.id][0]
    changed = f"_born > {offset}" + ("" if stream.properties["append_only"] else f" OR _died > {offset}")
    if stream.properties["append_only"]:
        changed += " AND _id = _row"
    if offset < 0:  # the initial rows are yet to be read
        changed = f"coalesce(_died > {-offset}, true)"
    for table in _tables(session, stream):
        if session.cursor.execute(f"SELECT 1 FROM {Table(table).target} WHERE {changed} LIMIT 1").fetchall():
            return True
    now = session.engine.clock.now()
    if now - ledger.offsets[stream.id][1] > timedelta(minutes=1):  # an empty stream that is checked does not go stale
        with ledger.commit_lock:
            if stream.id in ledger.offsets:
                set_offset(session.engine, stream, ledger.offsets[stream.id][0])
    return False


def version_passed(session: Session, stream: Entry) -> int:
    """The table's latest version at or before the offset. Turning change tracking on makes one."""
    table, offset = _readable_source(session, stream), abs(session.engine.ledger.offsets[stream.id][0])
    latest = ", ".join(f"max({column}) FILTER ({column} <= {offset})" for column in ("_born", "_died"))
    [changed] = session.cursor.execute(f"SELECT {latest} FROM {Table(table).target}").fetchall()
    start = max(version_at(table.created_on), table.properties.get("tracked_from", 0))
    return int(max(start, session.engine.versions.start_of(table.id), *filter(None, changed)))


def set_offset(engine: Engine, stream: Entry, version: int, moved: datetime | None = None) -> None:
    """Moves a stream to a version. A negative one means that it has yet to show the rows present at that version."""
    now = moved or engine.clock.now()
    with engine.ledger.commit_lock, engine.uninterrupted() as cursor:
        cursor.execute(
            f"BEGIN; DELETE FROM stored.offsets WHERE stream = '{stream.id}';"
            f" INSERT INTO stored.offsets VALUES ('{stream.id}', {version}, {now.timestamp()}); COMMIT"
        )
        engine.ledger.offsets[stream.id] = version, now
        _watch(engine, stream)


def _watch(engine: Engine, stream: Entry) -> None:
    for table in stream.properties["tables"]:
        engine.ledger.watchers[table].add(stream.id)


@registry.on_drop("STREAM")
def forget(engine: Engine, stream: Entry) -> None:
    with engine.ledger.commit_lock, engine.uninterrupted() as cursor:
        for table in stream.properties["tables"]:
            engine.ledger.watchers[table].discard(stream.id)
        engine.ledger.offsets.pop(stream.id, None)
        cursor.execute(f"DELETE FROM stored.offsets WHERE stream = '{stream.id}'")
    for table in filter(None, map(engine.catalog.by_id, stream.properties["tables"])):
        if table.kind == MIRROR and not engine.ledger.watchers[table.id]:  # clones share one
            engine.catalog.drop(table)


def watch_sources(engine: Engine) -> Iterator[None]:
    for entry in engine.catalog.with_dropped():
        if entry.kind == "STREAM":
            _watch(engine, entry)
    yield


def _directory(session: Session, stage: Entry) -> Result:
    listing = registry.table_functions["DIRECTORY"](session, {"1": f"@{stage.full_name}"})
    return listing if isinstance(listing, Result) else session.fetch(listing)


def create_mirror(session: Session, stage: Entry, stream: Entry) -> Entry:
    """The hidden table that a stream on a stage tracks. It is brought level with the directory before each use."""
    found = _directory(session, stage).columns
    columns = [TableColumn(column.name, column.type, key=f"c{n}").stored() for n, column in enumerate(found)]
    # In no schema, since the stage may move to another and its first be dropped.
    mirror = Entry(MIRROR, "", "", stream.id, stream.owner, stream.created_on)
    mirror.properties["columns"] = columns
    Table(mirror).create(session)
    session.engine.catalog.save(mirror)
    refresh_mirror(session, stage, mirror)
    return mirror


def refresh_mirror(session: Session, stage: Entry, mirror: Entry) -> bool:
    """Says whether it had to change."""
    table = Table(mirror)
    apart = Session(session.engine, session.id, session.role, None, None, None)  # outside any open transaction
    with writes.writing(apart, table, "update") as context:
        listed, keys = session.relation(_directory(session, stage)).sql, [column.key for column in table.columns]
        same = " AND ".join(f"kept.{key} IS NOT DISTINCT FROM listed.{key}" for key in keys)
        kept, listed = f"({table.read(None, identified=True).sql}) kept", f"({listed}) listed({', '.join(keys)})"
        added = f"SELECT NULL, NULL, true, * FROM {listed} ANTI JOIN {kept} ON {same}"
        removed = f"SELECT _id, _row, false, {', '.join(keys)} FROM {kept} ANTI JOIN {listed} ON {same}"
        if differs := bool(session.cursor.execute(f"{added} UNION ALL {removed} LIMIT 1").fetchall()):
            writes.stage(context, table, f"{added} UNION ALL {removed}")
    return differs


@registry.on_refresh
def _level_mirrors(session: Session, stage: Entry) -> None:
    """So that a transaction which is already open does not see what the refresh found."""
    for entry in (*session.engine.catalog.within(None), *session.temporary.within(None)):
        if entry.kind == "STREAM" and entry.properties["source"] == stage.id:
            for mirror in _tables(session, entry):
                refresh_mirror(session, stage, mirror)


registry.on_drop(MIRROR)(drop_rows)
