"""The views of INFORMATION_SCHEMA."""

from datetime import datetime

import duckdb

from piste.local.core.catalog import Entry
from piste.local.core.objects import texts, visible
from piste.local.core.registry import information_view, information_views
from piste.local.core.results import Result
from piste.local.core.session import Session
from piste.local.core.storage import Table, TableColumn, is_reclustered, stored_columns
from piste.local.core.versions import moment_of
from piste.local.errors import unsupported
from piste.local.syntax.parsing import Name, display
from piste.local.syntax.types import INTEGER, LTZ, TEXT

_PLACE = dict.fromkeys(["TABLE_CATALOG", "TABLE_SCHEMA", "TABLE_NAME"], TEXT)


def _yes_or_no(truth: object) -> str:
    return "YES" if truth else "NO"


def row_count(session: Session, entry: Entry) -> int | None:
    return _measure(session, entry)[0]


def _measure(session: Session, entry: Entry) -> tuple[int | None, datetime]:
    """How many rows it has, and when it was made or its rows last changed."""
    if entry.kind not in ("TABLE", "DYNAMIC TABLE"):
        return None, entry.created_on
    select = f"SELECT count(*) - count(_died), max(greatest(_born, _died)) FROM {Table(entry).target}"
    try:
        [(rows, version)] = session.cursor.execute(select).fetchall()
    except duckdb.CatalogException:  # another session has dropped or replaced it since it was listed
        return None, entry.created_on
    return rows, max(entry.created_on, moment_of(version or 0))


def _relations(session: Session, database: str) -> list[Entry]:
    return visible(session, "OBJECT", (database,))


@information_view("SCHEMATA")
def _schemata(session: Session, database: str) -> Result:
    columns = texts("CATALOG_NAME SCHEMA_NAME SCHEMA_OWNER COMMENT") | {"CREATED": LTZ}
    entries = visible(session, "SCHEMA", (database,))
    own = (database, "INFORMATION_SCHEMA", None, "Views describing the contents of schemas in this database", None)
    return Result.of(columns, [*((*e.path, e.owner, e.comment, e.created_on) for e in entries), own])


@information_view("TABLES")
def _tables(session: Session, database: str) -> Result:
    columns = _PLACE | texts("TABLE_OWNER TABLE_TYPE IS_TRANSIENT IS_TEMPORARY IS_DYNAMIC COMMENT")
    rows = []
    for e in _relations(session, database):
        kind = e.kind if e.kind.endswith("VIEW") else "TEMPORARY TABLE" if e.temporary else "BASE TABLE"
        flags = (
            _yes_or_no(e.properties.get("transient")),
            _yes_or_no(e.temporary),
            _yes_or_no(e.kind == "DYNAMIC TABLE"),
        )
        count, altered = _measure(session, e)
        measures = count, None, e.created_on, altered
        rows.append((*e.path, e.owner, kind, *flags, e.comment, *measures, *_storage(session, e)))
    columns |= {"ROW_COUNT": INTEGER, "BYTES": INTEGER, "CREATED": LTZ, "LAST_ALTERED": LTZ, "RETENTION_TIME": INTEGER}
    return Result.of(columns | texts("CLUSTERING_KEY AUTO_CLUSTERING_ON"), rows)


def _storage(session: Session, entry: Entry) -> tuple[int | None, str | None, str]:
    days = None if entry.kind == "VIEW" else session.engine.retention.days(entry)
    return days, entry.properties.get("cluster_by"), _yes_or_no(is_reclustered(entry))


@information_view("VIEWS")
def _views(session: Session, database: str) -> Result:
    views = [entry for entry in _relations(session, database) if entry.kind == "VIEW"]
    rows = [
        (*e.path, e.owner, e.properties["text"], _yes_or_no(e.properties["secure"]), e.comment, e.created_on)
        for e in views
    ]
    return Result.of(_PLACE | texts("TABLE_OWNER VIEW_DEFINITION IS_SECURE COMMENT") | {"CREATED": LTZ}, rows)


@information_view("COLUMNS")
def _columns(session: Session, database: str) -> Result:
    sizes = "CHARACTER_MAXIMUM_LENGTH", "NUMERIC_PRECISION", "NUMERIC_SCALE", "DATETIME_PRECISION"
    columns = (
        _PLACE | {"COLUMN_NAME": TEXT, "ORDINAL_POSITION": INTEGER} | texts("COLUMN_DEFAULT IS_NULLABLE DATA_TYPE")
    )
    rows = []
    for entry in _relations(session, database):
        for position, column in enumerate(stored_columns(entry), 1):
            type_ = column.type
            described = (
                column.name,
                position,
                column.default,
                _yes_or_no(column.nullable),
                type_.kind.replace("VARCHAR", "TEXT").removeprefix("STRUCTURED "),
            )
            digits = (type_.precision, type_.scale) if type_.kind == "NUMBER" else (None, None)
            measures = type_.length or None, *digits, type_.scale if type_.kind.startswith("TIME") else None
            rows.append((*entry.path, *described, *measures, *_identity(column), column.comment, None))
    identity = "IS_IDENTITY IDENTITY_GENERATION IDENTITY_START IDENTITY_INCREMENT IDENTITY_CYCLE IDENTITY_ORDERED"
    return Result.of(columns | dict.fromkeys(sizes, INTEGER) | texts(f"{identity} COMMENT DATA_TYPE_ALIAS"), rows)


def _identity(column: TableColumn) -> tuple[str | None, ...]:
    if not (sequence := column.sequence):
        return "NO", None, None, None, None, None
    start, increment = str(sequence["start"]), str(sequence["increment"])
    return "YES", "BY DEFAULT", start, increment, "NO", _yes_or_no(sequence.get("ordered"))


def shared_view(session: Session, path: Name) -> Result:
    """A view in SNOWFLAKE, the database that every account is given."""
    if path[1:] != ("INFORMATION_SCHEMA", "PACKAGES"):
        raise unsupported(display(path))
    session.require_warehouse()
    return information_views[path[2]](session, path[0])


def view(session: Session, database: str, name: str) -> Result:
    session.find("DATABASE", (database,), "USAGE")
    session.require_warehouse()
    if name not in information_views:
        raise unsupported(f"INFORMATION_SCHEMA.{name}")
    return information_views[name](session, database)
