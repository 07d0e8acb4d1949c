"""The audit's queries about files and their bad rows."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime

from ...sql.binding import constant
from ...sql.quoting import identifiers, literal, literals
from ...sql.stages import Runner
from ..layout import ARCHIVE, AUDIT, FILES, KEPT_FILES, REJECTS, Layout
from ..schedules import EPOCH
from . import DUPLICATE, FORMAT, LOADED, REAPPLIED, REFUSED, SUPERSEDED, UNLOADED

MAX_OF_A_NAME = 20  # records, where a sender uses one name again and again
MAX_LISTED = 1_000  # values in one IN
KEPT = ("STAGE", "PATH", "SIZE", "MD5", "LAST_MODIFIED")


@dataclass(frozen=True)
class Record:
    """A row of FILES, as the queries of `OfTable` give it."""

    path: str
    outcome: str
    content_key: str | None
    target: str | None
    run_id: str
    recorded_at: datetime
    written_at: datetime | None
    good_rows: int | None
    archive: str | None
    target_was_empty: bool | None
    same_table: bool
    since_emptied: bool

    @property
    def was_written(self) -> bool:
        return self.outcome in (LOADED, REAPPLIED)


def read(account: Runner, queries: Iterable[str]) -> list[Record]:
    """Runs queries of `OfTable`."""
    names = [entry.name.upper() for entry in fields(Record)]
    return in_order({Record(*(row[name] for name in names)) for query in queries for row in account.run(query)})


def in_order(records: Iterable[Record]) -> list[Record]:
    return sorted(records, key=lambda record: (record.recorded_at, len(record.path)))


@dataclass(frozen=True)
class OfTable:
    """Queries for the files that one table has had."""

    layout: Layout
    table: str
    created_at: datetime

    def around(self, paths: Iterable[str], names: Collection[str], deliveries: Iterable[str], since: datetime) -> str:
        """The files at these paths, those of these deliveries and of all later ones, and the last with these names."""
        begun = self._aggregate("MIN(ARRIVED_AT)", f"DELIVERY IN ({literals(deliveries)})", since)
        later = f"NVL(ARRIVED_AT, RECORDED_AT) >= LEAST({constant(since)}, {begun})"
        near = f"PATH IN ({literals(paths)}) OR ({self._is_own} AND {later})"
        if not names:
            return f"{self._select} WHERE {near}"
        return f"{self._select} WHERE {near} UNION ALL SELECT * FROM ({self._last_written('FILE', names)})"

    def with_contents(self, keys: Iterable[str]) -> str:
        """The last files that were written with these contents, under each name."""
        return self._last_written("CONTENT_KEY", keys)

    def _last_written(self, column: str, values: Iterable[str]) -> str:
        return (
            f"{self._select} WHERE {self._is_own} AND {column} IN ({literals(values)}) "
            f"AND OUTCOME IN ({literals([LOADED, REAPPLIED])}) "
            f"QUALIFY ROW_NUMBER() OVER (PARTITION BY FILE, {column} "
            f"ORDER BY RECORDED_AT DESC) <= {MAX_OF_A_NAME}"
        )

    def everything(self) -> str:
        return f"{self._select} WHERE {self._is_own}"

    def ever(self) -> str:
        """With the records that no longer count, since their files were unloaded."""
        return f"{self._select_from(self.layout.name(FILES))} WHERE {self._is_own}"

    def runs(self) -> str:
        """The window and the values of each run that gave the table files."""
        return (
            f"SELECT RUN_ID, WINDOW_START, WINDOW_END, DETAILS:values AS RUN_VALUES FROM {self.layout.name(AUDIT)} "
            f"WHERE KIND IN ('gate', 'run') AND RUN_ID IN (SELECT RUN_ID FROM {self.layout.name(FILES)} "
            f"WHERE {self._is_own}) ORDER BY KIND"
        )

    def dated(self, account: Runner, records: list[Record]) -> list[Record]:
        """An earlier release kept no time of writing, and began its versions when the step did."""
        if all(record.written_at for record in records):
            return records
        files = f"SELECT RUN_ID, FILE FROM {self.layout.name(FILES)} WHERE {self._is_own} AND WRITTEN_AT IS NULL"
        # The step may have had another name, so its rows are known by a file.
        query = (
            f"SELECT a.RUN_ID, MIN(STARTED_AT) AS STARTED_AT FROM {self.layout.name(AUDIT)} a JOIN ({files}) f "
            "ON f.RUN_ID = a.RUN_ID AND f.FILE = a.FILES[0]::VARCHAR WHERE a.KIND = 'load' GROUP BY 1"
        )
        starts = {row["RUN_ID"]: row["STARTED_AT"] for row in account.run(query)}
        return [replace(each, written_at=each.written_at or starts.get(each.run_id)) for each in records]

    @property
    def _is_own(self) -> str:
        return f"TARGET_CREATED_AT = {constant(self.created_at)}"

    @property
    def _select(self) -> str:
        return self._select_from(_standing(self.layout))

    def _select_from(self, records: str) -> str:
        # A clone has records from before it was made.
        emptied = self._aggregate("MAX(RECORDED_AT)", f"TARGET_WAS_EMPTY AND TARGET = {literal(self.table)}", EPOCH)
        return (
            "SELECT PATH, OUTCOME, CONTENT_KEY, TARGET, RUN_ID, RECORDED_AT, WRITTEN_AT, "
            "ROWS_READ - ROWS_REJECTED AS GOOD_ROWS, ARCHIVE, TARGET_WAS_EMPTY, "
            f"{self._is_own} AS SAME_TABLE, RECORDED_AT >= {emptied} AS SINCE_EMPTIED FROM {records}"
        )

    def _aggregate(self, value: str, condition: str, default: datetime) -> str:
        files = _standing(self.layout)
        return f"(SELECT NVL({value}, {constant(default)}) FROM {files} WHERE {self._is_own} AND {condition})"


def _standing(layout: Layout) -> str:
    """FILES, without what it said of a file before that was unloaded."""
    files = layout.name(FILES)
    unloads = f"SELECT PATH, MAX(RECORDED_AT) AS LAST_AT FROM {files} WHERE OUTCOME = {literal(UNLOADED)} GROUP BY 1"
    return (
        f"(SELECT f.* FROM {files} f LEFT JOIN ({unloads}) u ON u.PATH = f.PATH "
        "WHERE u.PATH IS NULL OR f.RECORDED_AT >= u.LAST_AT)"
    )


def outcomes(layout: Layout, paths: Iterable[str]) -> str:
    """The last of a path counts."""
    return f"SELECT PATH, OUTCOME FROM {layout.name(FILES)} WHERE PATH IN ({literals(paths)}) ORDER BY RECORDED_AT"


def taken_since(layout: Layout, moment: datetime, names: Collection[str]) -> str:
    """The last files to arrive of each table, and of each of these names."""

    def is_last(column: str) -> str:
        order = "NVL(ARRIVED_AT, RECORDED_AT) DESC, PATH DESC"
        return f"ROW_NUMBER() OVER (PARTITION BY {column} ORDER BY {order}) <= {MAX_OF_A_NAME}"

    named = f" AND FILE IN ({literals(names)})" if len(names) <= MAX_LISTED else ""
    return (
        f"SELECT PATH FROM {_standing(layout)} WHERE RECORDED_AT >= {constant(moment)} "
        f"AND OUTCOME NOT IN ({literals([REFUSED, UNLOADED])}) "
        f"AND (OUTCOME <> {literal(LOADED)} OR CONTENT_KEY IS NOT NULL) "
        f"QUALIFY {is_last('TARGET')} OR {is_last('FILE')}{named}"
    )


def archived_before(layout: Layout, moment: datetime) -> str:
    """The files that went to the archive by then."""
    return (
        f"SELECT PATH FROM {_standing(layout)} WHERE RECORDED_AT < {constant(moment)} "
        f"AND OUTCOME IN ({literals([LOADED, SUPERSEDED, REAPPLIED])})"
    )


def not_in_tables(layout: Layout) -> str:
    """The files that the archive may keep although their rows belong in no table."""
    kinds = f"OUTCOME IN ({literals([UNLOADED, DUPLICATE])})"
    last = "ROW_NUMBER() OVER (PARTITION BY PATH ORDER BY RECORDED_AT DESC) = 1"
    files = layout.name(FILES)
    return (
        f"SELECT PATH, OUTCOME FROM {files} WHERE PATH IN (SELECT PATH FROM {files} WHERE {kinds}) "
        f"QUALIFY {last} AND {kinds}"
    )


def rejected_in_run(layout: Layout, run: str, table: str, limit: int) -> str:
    return f"{rejected(layout)} AND RUN_ID = {literal(run)} AND TARGET = {literal(table)} ORDER BY PATH LIMIT {limit}"


def rejected_at(layout: Layout, paths: Iterable[str]) -> str:
    return f"{rejected(layout)} AND PATH IN ({literals(paths)}) ORDER BY RECORDED_AT"


def rejected(layout: Layout) -> str:
    return f"SELECT PATH, FILE, REASON FROM {layout.name(FILES)} WHERE OUTCOME = {literal(REFUSED)}"


def kept(layout: Layout, stage: str, times: Collection[str]) -> str:
    """`times` are those of the stage's files, which rules out the records of files that were replaced or removed."""
    query = f"SELECT PATH, SIZE, MD5, LAST_MODIFIED FROM {layout.name(KEPT_FILES)} WHERE STAGE = {literal(stage)}"
    return f"{query} AND LAST_MODIFIED IN ({literals(times)})" if len(times) <= MAX_LISTED else query


def all_kept(layout: Layout) -> str:
    return f"SELECT {identifiers(KEPT)} FROM {layout.name(KEPT_FILES)}"


def any_of_table(layout: Layout, created_at: datetime) -> str:
    return f"SELECT 1 FROM {layout.name(FILES)} WHERE TARGET_CREATED_AT = {constant(created_at)} LIMIT 1"


def copy_of_table(source: Layout, target: Layout, columns: Sequence[str], created_at: datetime) -> str:
    """Adds the records that the target lacks. A rejected file stays behind, and so does its record.

    The others stay too, so their records say in which archive they are.
    """
    names = identifiers([name for name in columns if name != "ARCHIVE"])
    there = literal(source.name(ARCHIVE))
    archive = f"NULLIF(NVL(ARCHIVE, {there}), {literal(target.name(ARCHIVE))})" if "ARCHIVE" in columns else there
    own = f"TARGET_CREATED_AT = {constant(created_at)}"
    return (
        f"INSERT INTO {target.name(FILES)} ({names}, ARCHIVE) "
        f"SELECT {names}, {archive} FROM {source.name(FILES)} WHERE {own} AND OUTCOME <> {literal(REFUSED)} "
        f"MINUS SELECT {names}, ARCHIVE FROM {target.name(FILES)} WHERE {own}"
    )


def bad_rows(layout: Layout) -> str:
    return f"SELECT FILE, LINE, COLUMN_NAME, REASON FROM {layout.name(REJECTS)}"


def add_bad_rows(layout: Layout, run: str, table: str, rows: str) -> str:
    """`rows` is a query for each one's file name, line, column, reason and path."""
    return (
        f"INSERT INTO {layout.name(REJECTS)} (RUN_ID, TARGET, FORMAT, FILE, LINE, COLUMN_NAME, REASON, PATH) "
        f"SELECT {literals([run, table, FORMAT])}, * FROM ({rows})"
    )


def forget_bad_rows(layout: Layout, paths: Iterable[str]) -> str:
    return f"DELETE FROM {layout.name(REJECTS)} WHERE PATH IN ({literals(paths)})"
