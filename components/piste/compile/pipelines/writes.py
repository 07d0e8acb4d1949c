"""Each write strategy as its statements, and as its description."""

from dataclasses import dataclass, field, replace
from typing import Any, assert_never

from piste.compile.pipelines.templates import columns, same
from piste.contract import descriptions
from piste.contract.descriptions import Check
from piste.contract.scratch import DELETED, DELIVERY, ORDER, RECORD
from piste.declare.names import stored_column
from piste.declare.pipelines.writes import (
    Append,
    DeleteInsert,
    OneRowPerKey,
    Overwrite,
    OverwritePartition,
    Scd2,
    StatedWrite,
    Upsert,
    Write,
)
from piste.sql.quoting import identifier, verbatim

Strategy = Append | Overwrite | OverwritePartition | DeleteInsert | Upsert | Scd2 | StatedWrite


@dataclass(frozen=True)
class CompiledWrite:
    statements: list[str]
    guards: list[Check] = field(default_factory=list)
    settle: list[str] = field(default_factory=list)
    invariants: list[Check] = field(default_factory=list)

    @property
    def source_reads(self) -> int:
        return sum(sql.count("{source}") for sql in [*self.statements, *(guard.sql for guard in self.guards)])


def compile_write(write: Write, table: str, from_files: bool) -> CompiledWrite:
    """The statements of a write.

    Rows from files have an order, so the last one for a key wins. A query's have none, so they must agree.
    """
    table = verbatim(table)
    insert = "({columns}) SELECT {columns} FROM {source}"
    match write := _known(write):
        case Append():
            return CompiledWrite([f"INSERT INTO {table} {insert}"])
        case Overwrite():
            count = f'SELECT COUNT(*) AS "number of rows deleted" FROM {table}'
            return CompiledWrite([count, f"INSERT OVERWRITE INTO {table} {insert}"])
        case OverwritePartition() | DeleteInsert():
            by = columns(write.columns)
            kept = f" QUALIFY {DELIVERY} = MAX({DELIVERY}) OVER (PARTITION BY {', '.join(by)})"
            replaced = f"SELECT DISTINCT {', '.join(by)} FROM {{source}}"
            delete = f"DELETE FROM {table} t USING ({replaced}) s WHERE {same(by)}"
            return CompiledWrite([delete, f"INSERT INTO {table} {insert}{kept if from_files else ''}"])
        case Upsert():
            return CompiledWrite([_merge(write, table, from_files)], [] if from_files else [_no_conflicts(write)])
        case Scd2():
            statements = (_dated_versions if write.timestamp else _snapshot_versions)(write, table, from_files)
            guards = [*_timed(write), *([] if from_files else [_no_conflicts(write)])]
            return CompiledWrite(statements, guards, [_first_versions(write, table)], [_one_current(write, table)])
        case StatedWrite():
            guards = [_agree_in([*map(verbatim, write.identity)])] if write.identity else []
            return CompiledWrite(list(write.statements), guards, list(write.settle))
        case _:
            assert_never(write)


def describe_write(write: Write) -> descriptions.Write:
    match write := _known(write):
        case Append():
            return _described("Append")
        case Overwrite():
            return _described("Overwrite", last_file=write.last_file)
        case OverwritePartition():
            return _described("OverwritePartition", *write.by, last_file=write.last_file)
        case DeleteInsert():
            return _described("DeleteInsert", *write.key)
        case Upsert():
            return _described("Upsert", *write.key, timestamp=_column(write.timestamp), delete_when=write.delete_when)
        case Scd2():
            added = zip(("valid_from", "valid_to", "is_current"), map(_column, write.added_columns), strict=True)
            return _described(
                "Scd2",
                *write.key,
                timestamp=_column(write.timestamp),
                close_missing=write.close_missing,
                delete_when=write.delete_when,
                track=[*map(_column, write.track)],
                **{option: column for option, column in added if column != option.upper()},
            )
        case StatedWrite():
            return replace(write.like, stated=True)
        case _:
            assert_never(write)


def _known(write: Write) -> Strategy:
    if not isinstance(write, Strategy):
        raise ValueError(f"write={write!r} is not a write strategy; use one such as Append() or Upsert(key)")
    return write


def _described(strategy: descriptions.Strategy, *key: str, **options: Any) -> descriptions.Write:
    given = {name: value for name, value in options.items() if value}
    return descriptions.Write(strategy=strategy, key=[*map(_column, key)], options=given)


def _column(declared: str | None) -> str:
    return identifier(stored_column(declared)) if declared else ""


def compile_rewind(write: Write, table: str) -> tuple[list[str], str]:
    """The statements that take a load's versions back for a late delivery, and the query that guards them."""
    if not isinstance(write, Scd2):
        return [], ""
    table, key = verbatim(table), columns(write.key)
    valid_from, valid_to, is_current = columns(write.added_columns)
    reopen = f"UPDATE {table} t SET {valid_to} = NULL, {is_current} = TRUE"
    if not write.timestamp:
        foreign = " OR ".join(f"{end} >= {{since}} AND {end} NOT IN ({{times}})" for end in (valid_from, valid_to))
        statements = [f"DELETE FROM {table} WHERE {valid_from} >= {{since}}", f"{reopen} WHERE {valid_to} >= {{since}}"]
        return statements, f"SELECT 1 FROM {table} WHERE {foreign} LIMIT 1"
    # Of each key, the versions go that follow the last one which no file has, or which another tool has closed.
    (moment,), listed, own = columns([write.timestamp]), ", ".join(key), ", ".join(f"t.{name}" for name in key)
    versions = (
        f"SELECT {listed}, {valid_from}, NOT {is_current} AND {valid_to} IS DISTINCT FROM LEAD({valid_from}) "
        f"OVER (PARTITION BY {listed} ORDER BY {valid_from}) AS _PISTE_CLOSED FROM {table}"
    )
    made = (
        f"SELECT {own}, t.{valid_from} FROM ({versions}) t "
        f"LEFT JOIN (SELECT DISTINCT {listed}, {moment} FROM {{source}}) s "
        f"ON {same(key)} AND t.{valid_from} = s.{moment}\n"
        f"QUALIFY SUM(IFF(s.{moment} IS NULL OR t._PISTE_CLOSED, 1, 0)) "
        f"OVER (PARTITION BY {own} ORDER BY t.{valid_from} DESC ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) = 0"
    )
    first_made = f"SELECT {listed}, MIN({valid_from}) AS {valid_from} FROM ({made}) GROUP BY {listed}"
    return [
        f"{reopen} FROM ({first_made}) s WHERE {same(key)} AND t.{valid_to} = s.{valid_from}",
        f"DELETE FROM {table} t USING ({made}) s WHERE {same(key)} AND t.{valid_from} = s.{valid_from}",
    ], ""


def _one_per(group: list[str], from_files: bool, first: str = "") -> str:
    """The source with one row for each group: the last to arrive, unless `first` orders them."""
    order = ([first] if first else []) + ([f"{ORDER} DESC", f"{RECORD} DESC"] if from_files else group[:1])
    rank = f"ROW_NUMBER() OVER (PARTITION BY {', '.join(group)} ORDER BY {', '.join(order)})"
    return f"(SELECT {{columns}} FROM {{source}} QUALIFY {rank} = 1)"


def _last_words(write: OneRowPerKey, from_files: bool, first: str = "") -> str:
    """One row for each key, and whether it deletes. A query's rows have no order, so there one that stays wins."""
    order = ([first] if first else []) + ([f"{ORDER} DESC", f"{RECORD} DESC"] if from_files else [DELETED])
    rank = f"ROW_NUMBER() OVER (PARTITION BY {', '.join(columns(write.key))} ORDER BY {', '.join(order)})"
    # The runtime marks a query's rows, since it alone knows whether they have a stream's metadata.
    mark = f"COALESCE(({verbatim(write.delete_when or '')}\n), FALSE) AS {DELETED}" if from_files else DELETED
    return f"(SELECT {{columns}}, {mark} FROM {{source}} QUALIFY {rank} = 1)"


def _merge(write: Upsert, table: str, from_files: bool) -> str:
    key, newest, not_older = columns(write.key), "", ""
    if write.timestamp:
        (moment,) = columns([write.timestamp])
        newest, not_older = f"{moment} DESC NULLS LAST", f" AND (t.{moment} IS NULL OR s.{moment} >= t.{moment})"
    rows, delete, stays = _one_per(key, from_files, newest), "", ""
    if write.delete_when:
        rows, stays = _last_words(write, from_files, newest), f" AND NOT s.{DELETED}"
        delete = f"WHEN MATCHED AND s.{DELETED}{not_older} THEN DELETE\n"
    return (
        f"MERGE INTO {table} t USING {rows} s\nON {same(key)}\n{delete}"
        f"WHEN MATCHED AND ({{changed}}){not_older} THEN UPDATE SET {{assignments}}\n"
        f"WHEN NOT MATCHED{stays} THEN INSERT ({{columns}}) VALUES ({{source_columns}})"
    )


def _snapshot_versions(write: Scd2, table: str, from_files: bool) -> list[str]:
    """Versions that begin when the step does."""
    key = columns(write.key)
    valid_from, valid_to, is_current = columns(write.added_columns)
    rows, ends, stays = _one_per(key, from_files), "{changed}", ""
    if write.delete_when:
        rows = _last_words(write, from_files)
        ends, stays = f"s.{DELETED} OR {ends}", f" AND NOT s.{DELETED}"
    close = f"UPDATE {table} t SET {valid_to} = {{now}}, {is_current} = FALSE"
    listed = ", ".join(key)
    missing = f"(SELECT {listed} FROM {table} WHERE {is_current} MINUS SELECT {listed} FROM {rows})"
    close_missing = f"{close}\nFROM {missing} s\nWHERE {same(key)} AND t.{is_current}"
    return [
        f"{close}\nFROM {rows} s\nWHERE {same(key)} AND t.{is_current} AND ({ends})",
        *([close_missing] if write.close_missing else []),
        f"INSERT INTO {table} ({{columns}}, {valid_from}, {is_current})\nSELECT {{source_columns}}, {{now}}, TRUE "
        f"FROM {rows} s\nLEFT JOIN {table} t ON {same(key)} AND t.{is_current}\nWHERE t.{is_current} IS NULL{stays}",
    ]


def _dated_versions(write: Scd2, table: str, from_files: bool) -> list[str]:
    """Versions that begin at their own timestamp, of which one run may bring several for a key.

    A version's timestamp moves on when the row comes again unchanged, so that an older change is known as late.
    A key that another tool has closed is opened again only by a row from after that.
    """
    key = columns(write.key)
    listed = ", ".join(key)
    moment, valid_from, valid_to, is_current = columns([write.timestamp or "", *write.added_columns])
    ends = f"MAX({valid_from}) AS _PISTE_FROM, MAX({valid_to}) AS _PISTE_TO"
    last = f"SELECT {listed}, {ends} FROM {table} WHERE NOT {is_current} GROUP BY {listed}"
    same_closed = " AND ".join(f"c.{name} IS NOT DISTINCT FROM s.{name}" for name in key)
    fresh = (
        f"SELECT {{source_columns}}, ROW_NUMBER() OVER (PARTITION BY {', '.join(f's.{name}' for name in key)} "
        f"ORDER BY s.{moment}) AS _PISTE_NTH\nFROM {_one_per([*key, moment], from_files)} s\n"
        f"LEFT JOIN {table} t ON {same(key)} AND t.{is_current}\n"
        f"LEFT JOIN ({last}) c ON {same_closed}\n"
        f"WHERE t.{is_current} IS NULL AND NVL(s.{moment} >= c._PISTE_TO AND s.{moment} > c._PISTE_FROM, TRUE)\n"
        f"OR s.{moment} > t.{valid_from} AND (t.{moment} IS NULL OR s.{moment} > t.{moment})"
    )
    successors = (
        f"SELECT {listed}, {valid_from}, LEAD({valid_from}) OVER (PARTITION BY {listed} ORDER BY {valid_from}) "
        f"AS _PISTE_NEXT FROM {table} WHERE {is_current}"
    )
    version = f"{', '.join(f't.{name}' for name in key)}, t.{valid_from}, t._PISTE_NEXT"
    spans = (
        f"SELECT {version}, MAX(s.{moment}) AS _PISTE_SEEN FROM ({successors}) t\n"
        f"LEFT JOIN {{source}} s ON {same(key)} AND s.{moment} >= t.{valid_from} "
        f"AND (t._PISTE_NEXT IS NULL OR s.{moment} < t._PISTE_NEXT) GROUP BY {version}"
    )
    return [
        f"INSERT INTO {table} ({{columns}}, {valid_from}, {is_current})\nWITH _PISTE_FRESH AS ({fresh})\n"
        f"SELECT {{source_columns}}, s.{moment}, TRUE FROM _PISTE_FRESH s LEFT JOIN (\n"
        f"SELECT {{columns}}, 0 AS _PISTE_NTH FROM {table} WHERE {is_current} UNION ALL SELECT * FROM _PISTE_FRESH) t\n"
        f"ON {same(key)} AND t._PISTE_NTH = s._PISTE_NTH - 1 WHERE t._PISTE_NTH IS NULL OR {{changed}}",
        f"UPDATE {table} t SET {valid_to} = s._PISTE_NEXT, {is_current} = (s._PISTE_NEXT IS NULL), "
        f"{moment} = IFF(s._PISTE_SEEN > t.{moment}, s._PISTE_SEEN, t.{moment})\nFROM ({spans}) s\n"
        f"WHERE {same(key)} AND t.{is_current} AND t.{valid_from} = s.{valid_from} "
        f"AND (s._PISTE_NEXT IS NOT NULL OR s._PISTE_SEEN > t.{moment})",
    ]


def _first_versions(write: Scd2, table: str) -> str:
    """Makes versions of the rows that the table had before it kept any. The times that a row has stay as they are."""
    valid_from, valid_to, is_current = columns(write.added_columns)
    if not write.timestamp:
        return (
            f"UPDATE {table} SET {valid_from} = NVL({valid_from}, {{now}}), {is_current} = {_is_open(valid_to)} "
            f"WHERE {is_current} IS NULL"
        )
    *key, moment = columns(write.columns)
    listed, ends = ", ".join(key), f"NVL(t.{valid_to}, s._PISTE_NEXT)"
    starts = (
        f"SELECT DISTINCT {listed}, NVL({valid_from}, {moment}) AS _PISTE_FROM FROM {table} "
        f"WHERE {is_current} IS NULL AND NVL({valid_from}, {moment}) IS NOT NULL"
    )
    successors = (
        f"SELECT {listed}, _PISTE_FROM, LEAD(_PISTE_FROM) OVER (PARTITION BY {listed} ORDER BY _PISTE_FROM) "
        f"AS _PISTE_NEXT FROM ({starts})"
    )
    return (
        f"UPDATE {table} t SET {valid_from} = s._PISTE_FROM, {valid_to} = {ends}, {is_current} = {_is_open(ends)}\n"
        f"FROM ({successors}) s\n"
        f"WHERE {same(key)} AND NVL(t.{valid_from}, t.{moment}) = s._PISTE_FROM AND t.{is_current} IS NULL"
    )


def _is_open(valid_to: str) -> str:
    """Other tools end a current version in the year 9999."""
    return f"NVL(YEAR({valid_to}) >= 9999, TRUE)"


def _one_current(write: Scd2, table: str) -> Check:
    listed, (is_current,) = ", ".join(columns(write.key)), columns([write.is_current])
    dated = f", with a {write.timestamp}," if write.timestamp else ""
    return Check(
        name=f"the rule that the table has one current row{dated} for a key",
        sql=f"SELECT {listed} FROM {table} WHERE NVL({is_current}, TRUE) "
        f"GROUP BY {listed} HAVING COUNT(*) > 1 OR COUNT({is_current}) = 0",
    )


def _timed(write: Scd2) -> list[Check]:
    if not write.timestamp:
        return []
    *key, moment = columns(write.columns)
    sql = f"SELECT {', '.join(key)} FROM {{source}} WHERE {moment} IS NULL"
    return [Check(name=f"the rule that each version has a {write.timestamp}", sql=sql, before_write=True)]


def _no_conflicts(write: OneRowPerKey) -> Check:
    return _agree_in(columns(write.columns), f" WHERE NOT {DELETED}" if write.delete_when else "")


def _agree_in(identity: list[str], where: str = "") -> Check:
    listed, rows = ", ".join(identity), f"SELECT DISTINCT {{comparable}} FROM {{source}}{where}"
    return Check(
        name=f"the rule that the query's rows for one ({listed.format()}) agree",
        sql=f"SELECT {listed} FROM ({rows}) GROUP BY {listed} HAVING COUNT(*) > 1",
        before_write=True,
    )
