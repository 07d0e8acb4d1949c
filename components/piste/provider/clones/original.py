"""Reads the database that is to be cloned, and picks the instant at which it is."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from piste.contract.positions import has_data, version_of
from piste.contract.streams import Listed
from piste.provider.account import SHOW_LIMIT, Account, Path, Row
from piste.provider.errors import DeployError
from piste.specs.marks import split_comment
from piste.sql.batches import batches
from piste.sql.flags import is_true
from piste.sql.quoting import parse_name, qualified

_TRIES = 5  # to find an instant around which no table changes
_NOT_CLONED = ("is_external", "is_iceberg", "is_event", "is_hybrid", "is_dynamic")  # in SHOW TABLES

Objects = dict[Path, Row]  # SHOW's rows, by schema and name


@dataclass(frozen=True)
class Original:
    database: str
    at: datetime
    tables: Objects
    views: Objects  # those that steps make and streams follow
    streams: Objects  # on those tables and views
    sequences: Objects
    versions: dict[Path, str]  # of the tables that are known to have had that one at the instant
    unread: set[Path]  # the streams that may have had changes then

    def name(self, path: Path) -> str:
        return qualified(self.database, *path)


def listed(account: Account, what: str, database: str) -> Objects:
    rows = account.show(what, (database,))
    if len(rows) >= SHOW_LIMIT:
        raise DeployError(f"{qualified(database)} has {SHOW_LIMIT:,} {what.lower()} or more, and a clone takes fewer")
    return {(row["schema_name"], row["name"]): row for row in rows if row["schema_name"] != "INFORMATION_SCHEMA"}


def read_original(account: Account, database: str) -> Original:
    """Reads the original as it is at one instant.

    Snowflake tells no past version of a table, so the instant lies between two readings that agree.
    """
    tables = {path: row for path, row in listed(account, "TABLES", database).items() if _can_be_cloned(row)}
    views = {path: row for path, row in listed(account, "VIEWS", database).items() if _is_of_a_step(row)}
    streams = listed(account, "STREAMS", database)
    streams = {path: row for path, row in streams.items() if _is_within(row, database, tables, views)}
    stale = {path for path, row in streams.items() if Listed("", row).is_stale}
    for _ in range(_TRIES):
        before = versions_of(account, database, tables)
        waiting = _answers(account, {path: has_data(qualified(database, *path)) for path in streams.keys() - stale})
        [now] = account.query("SELECT CURRENT_TIMESTAMP() AS NOW")
        if (after := versions_of(account, database, tables)) == before:
            break
    versions = {path: version for path, version in before.items() if after[path] == version}
    unread = {
        path
        for path, row in streams.items()
        if waiting.get(path, "").lower() != "false" or not all(base[1:] in versions for base in _bases(row))
    }
    followed = {source_of(row)[1:] for row in streams.values()}
    return Original(
        database=database,
        at=now["NOW"].astimezone(UTC),
        tables=tables,
        views={path: row for path, row in views.items() if path in followed},
        streams=streams,
        sequences=listed(account, "SEQUENCES", database),
        versions=versions,
        unread=unread,
    )


def versions_of(account: Account, database: str, tables: Iterable[Path]) -> dict[Path, str]:
    return _answers(account, {path: version_of(qualified(database, *path)) for path in tables})


def source_of(stream: Row) -> Path:
    return parse_name(stream["table_name"] or "")


def _answers(account: Account, questions: dict[Path, str]) -> dict[Path, str]:
    found: dict[Path, str] = {}
    for batch in batches(list(questions)):
        [row] = account.query(f"SELECT {', '.join(f'{questions[path]} AS A{n}' for n, path in enumerate(batch))}")
        found |= {path: str(row[f"A{n}"]) for n, path in enumerate(batch)}
    return found


def _can_be_cloned(table: Row) -> bool:
    return table["kind"] != "TEMPORARY" and all(table.get(flag) != "Y" for flag in _NOT_CLONED)


def _is_of_a_step(view: Row) -> bool:
    """Only its owner sees the text of a secure one."""
    mark = split_comment(view["comment"])[1]
    return bool(mark and not mark.id and view["text"]) and not is_true(view["is_secure"])


def _bases(stream: Row) -> list[Path]:
    return [parse_name(table) for table in Listed("", stream).base_tables]


def _is_within(stream: Row, database: str, tables: Objects, views: Objects) -> bool:
    try:
        source, bases = source_of(stream), _bases(stream)
    except ValueError:  # a sentence stands there once the source is dropped
        return False
    is_known = source[0] == database and (source[1:] in tables or source[1:] in views)
    return is_known and all(base[0] == database and base[1:] in tables for base in bases)
