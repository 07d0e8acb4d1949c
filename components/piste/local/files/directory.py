"""A stage's directory table: its files as of the last ALTER STAGE ... REFRESH, or with AUTO_REFRESH as they are."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from piste.local.core.catalog import Entry
from piste.local.core.engine import Engine
from piste.local.core.objects import only
from piste.local.core.registry import on_drop, refresh_hooks, table_function
from piste.local.core.results import Result
from piste.local.core.session import Session
from piste.local.errors import SqlError, compilation
from piste.local.files.locations import locate, storage_of
from piste.local.syntax.types import INTEGER, TEXT, TZ

COLUMNS = {"RELATIVE_PATH": TEXT, "SIZE": INTEGER, "LAST_MODIFIED": TZ, "MD5": TEXT, "ETAG": TEXT, "FILE_URL": TEXT}
_DESCRIPTIONS = {
    "REGISTERED_NEW": "File registered successfully.",
    "REGISTERED_UPDATE": "File registered successfully.",
    "UNREGISTERED": "File unregistered successfully.",
}


def keep_directories(engine: Engine) -> Iterator[None]:
    engine.store.execute(
        "CREATE TABLE IF NOT EXISTS directories (stage_id, key, size, modified, md5, PRIMARY KEY (stage_id, key))"
    )
    yield


@on_drop("STAGE")
def _drop_directory(engine: Engine, stage: Entry) -> None:
    engine.store.execute("DELETE FROM directories WHERE stage_id = ?", (stage.id,))


def clone(engine: Engine, original: Entry, copy: Entry) -> None:
    """Gives a cloned stage its directory. An internal one gets the files that are as the directory has them."""
    registered = _registered(engine, original)
    if copy.properties["url"]:
        engine.store.execute_all(("INSERT INTO directories VALUES (?,?,?,?,?)", (copy.id, *row)) for row in registered)
        return
    source, target, known = storage_of(engine, original), storage_of(engine, copy), set(registered)
    for file in source.under(""):
        if (file.key, file.size, file.modified, file.md5) in known:
            target.add(file.key, source.local_path(file))
    _register(engine, copy, "")


def _registered(engine: Engine, stage: Entry) -> list[Any]:
    if not stage.properties["directory"]:
        raise compilation(f"DIRECTORY not enabled for the stage {stage.full_name}. Set DIRECTORY = (ENABLE = TRUE).")
    sql = "SELECT key, size, modified, md5 FROM directories WHERE stage_id = ? ORDER BY key"
    return engine.store.execute(sql, (stage.id,))


def _register(engine: Engine, stage: Entry, subpath: str) -> dict[str, str]:
    """Gives the status of each file that has changed."""
    with engine.catalog.lock:
        before = {row[0]: row for row in _registered(engine, stage) if row[0].startswith(subpath)}
        now = {f.key: (f.key, f.size, f.modified, f.md5) for f in storage_of(engine, stage).under(subpath)}
        changes = {key: "UNREGISTERED" for key in before if key not in now}
        for key in changes:
            engine.store.execute("DELETE FROM directories WHERE stage_id = ? AND key = ?", (stage.id, key))
        for key, row in now.items():
            if before.get(key) != row:
                changes[key] = "REGISTERED_UPDATE" if key in before else "REGISTERED_NEW"
                engine.store.execute("INSERT OR REPLACE INTO directories VALUES (?,?,?,?,?)", (stage.id, *row))
    return changes


def follow_files(engine: Engine, stage: Entry) -> None:
    """A refresh that no statement asked for. A store that cannot be reached sends no events, and fails nothing."""
    with suppress(SqlError):
        _register(engine, stage, "")


def refresh(session: Session, stage: Entry, subpath: str) -> Result:
    engine = session.engine
    with engine.catalog.lock:
        changes = _register(engine, stage, subpath)
        stage.properties["refreshed_on"] = f"{engine.clock.now():%Y-%m-%d %H:%M:%S.000 %z}"
        session.catalog_of(stage).save(stage)
    for hook in refresh_hooks:
        hook(session, stage)
    rows = [(key, status, _DESCRIPTIONS[status]) for key, status in sorted(changes.items())]
    return Result.of(dict.fromkeys(("file", "status", "description"), TEXT), rows)


def directory_table(engine: Engine, stage: Entry) -> Result:
    if stage.properties.get("auto_refresh"):
        follow_files(engine, stage)
    url = "https://localhost/api/files/" + "/".join(quote(part, safe="") for part in stage.path)
    rows = [
        (key, size, datetime.fromtimestamp(int(modified), UTC), md5, md5, f"{url}/{quote(key, safe='')}")
        for key, size, modified, md5 in _registered(engine, stage)
    ]
    return Result.of(COLUMNS, rows)


@table_function("DIRECTORY")
def _directory(session: Session, arguments: dict[str, Any]) -> Result:
    only(arguments, ["1"], "DIRECTORY")
    location = locate(session, str(arguments.get("1")))
    if not location.stage or location.path:
        raise compilation("DIRECTORY takes a named stage, without a path.")
    return directory_table(session.engine, location.stage)
