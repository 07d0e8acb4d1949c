"""Keeps a deleted key from coming back with a row that is older than its delete."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from ...contract import deletes
from ...contract.audit import FORMAT
from ...contract.descriptions import Load, TableWrite
from ...contract.layout import DELETES
from ...contract.positions import is_filled
from ...contract.scratch import DELETED
from ...sql.binding import constant
from ...sql.errors import StepFailed
from ...sql.quoting import identifier, literal
from ..task_run import Run
from .deletes import condition_of
from .target_columns import has_rows
from .target_table import find_table

if TYPE_CHECKING:
    from snowflake.snowpark import Row


@contextmanager
def remembering_deletes(run: Run, step: TableWrite, source: str, columns: Sequence[str]) -> Iterator[str]:
    """Gives the rows to write, and then records the deletes among them. The caller has a transaction open.

    A key that gets a later row is forgotten, since that row keeps older ones out.
    """
    write = step.declared.write if step.declared else None
    if not (write and deletes.are_remembered(write) and (created_at := _created_at(run, step.table))):
        yield source
        return
    *key, moment = names = [*write.key, str(write.options["timestamp"])]
    heading = _follow_table(run, step.table, created_at, names, [*map(identifier, columns)])
    described = {identifier(row["name"]): row for row in run.account.run(f"DESCRIBE TABLE {step.table}")}
    types = {name: row["type"].partition(" COLLATE")[0] for name, row in described.items()}
    record, own = run.layout.name(DELETES), deletes.of_table(step.table, created_at)
    # Snowflake may cast before it filters, and other tables' keys have other types.
    stored = [f"IFF({own}, KEY_VALUES[{place}], NULL)::{types[name]}" for place, name in enumerate(key)]
    deleted_at = f"IFF({own}, DELETED_AT, NULL)::{types[moment]}"
    typed = [f"{name}::{types[name]}" for name in key]
    parts = [f"_PISTE_KEY_{place}" for place in range(len(key))]
    kinds = [types[name] for name in key]
    had_digests = bool(heading and heading["DIGESTS"])
    masked = {*map(identifier, step.protection.masked.get(step.table, ()))}
    is_masked = any(name in masked or described[name]["policy name"] for name in key)
    digested = None
    if had_digests or is_masked or step.table in step.protection.filtered:
        digested = ", ".join(map(_kind_of_digest, kinds))
        if collated := [name for name in key if " COLLATE" in described[name]["type"]]:
            raise StepFailed(
                f"the key {collated[0]} of {step.table} has a collation, and a policy protects it, so its deletes "
                "cannot be remembered; use a key without one, such as its LOWER(), or leave out timestamp="
            )
        if heading and had_digests and heading["DIGESTS"] != digested:
            raise StepFailed(
                f"the deletes of {step.table} are remembered as digests of {heading['DIGESTS']}, which no key of "
                f"{digested} would match. Give the key its former type, or let late rows bring deleted keys back "
                f"with: {deletes.forget(run.layout, step.table, created_at)}"
            )
        if heading and not had_digests:
            digests = f"ARRAY_CONSTRUCT({', '.join(map(_digest, stored, kinds))})"
            run.account.run(f"UPDATE {record} SET KEY_VALUES = {digests} WHERE {own} AND KEY_VALUES IS NOT NULL")
        stored = [f"KEY_VALUES[{place}]::VARCHAR" for place in range(len(key))]
        typed, kinds = [*map(_digest, typed, kinds)], ["VARCHAR"] * len(key)

    known = f"SELECT {_aliased(stored, parts)}, {deleted_at} AS _PISTE_AT FROM {record} WHERE {own}"
    yield (
        f"(SELECT s.* FROM {source} s LEFT JOIN ({known} AND KEY_VALUES IS NOT NULL) d ON {_same(typed, parts)} "
        f"WHERE d._PISTE_AT IS NULL OR s.{moment} >= d._PISTE_AT)"
    )

    is_delete = condition_of(write) if isinstance(step, Load) else DELETED
    at = f"{moment}::{types[moment]}"
    rows = (
        f"SELECT {_aliased(typed, parts)}, MAX({at}) AS _PISTE_AT, "
        f"NVL(MAX(IFF({is_delete}, {at}, NULL)) < MAX({at}), TRUE) AS _PISTE_LIVE FROM {source} "
        f"WHERE {moment} IS NOT NULL GROUP BY {', '.join(typed)} "
        f"UNION ALL SELECT {', '.join('NULL' for _ in names)}, FALSE"  # for the heading
    )
    is_heading = "s._PISTE_AT IS NULL"
    exact_key = ", ".join(map(_exact, parts, kinds))
    values = {
        "DELETED_AT": f"TO_VARIANT({_exact('s._PISTE_AT', types[moment])})",
        "COLUMN_NAMES": f"IFF({is_heading}, {literal(json.dumps(names))}, NULL)",
        "LEFT_EMPTY": f"IFF({is_heading}, NOT s._PISTE_FILLED, NULL)",
        "DIGESTS": f"IFF({is_heading}, {literal(digested) if digested else 'NULL'}, NULL)",
        "RECORDED_AT": constant(run.started_at),
    }
    identity = {
        "TARGET": literal(step.table),
        "TARGET_CREATED_AT": constant(created_at),
        "KEY_VALUES": f"IFF({is_heading}, NULL, ARRAY_CONSTRUCT({exact_key}))",
        "FORMAT": str(FORMAT),
    }
    run.execute(
        f"MERGE INTO {record} t USING (SELECT *, {is_filled(step.table)} AS _PISTE_FILLED FROM ({rows})) s\n"
        f"ON {own} AND (KEY_VALUES IS NULL) = ({is_heading}) AND {_same(stored, parts)}\n"
        f"WHEN MATCHED AND s._PISTE_LIVE AND s._PISTE_AT > {deleted_at} THEN DELETE\n"
        f"WHEN MATCHED AND ({is_heading} OR s._PISTE_AT > {deleted_at}) "
        f"THEN UPDATE SET {', '.join(f'{name} = {value}' for name, value in values.items())}\n"
        f"WHEN NOT MATCHED AND NOT s._PISTE_LIVE THEN INSERT ({', '.join(identity | values)}) "
        f"VALUES ({', '.join((identity | values).values())})"
    )


def _follow_table(run: Run, table: str, created_at: datetime, names: list[str], columns: list[str]) -> "Row | None":
    """Takes the deletes over from a former name, and forgets them if the table was truncated or has another key.

    Gives the heading of those that are kept.
    """
    headings = run.account.run(deletes.headings(run.layout, created_at))
    own = [row for row in headings if row[0] == table or _created_at(run, row[0]) != created_at]
    kept = None
    if own:
        called, before, left_empty, *_ = own[0]
        if _are_the_same(json.loads(before), names, columns) and (left_empty or has_rows(run, table)):
            kept, *own = own
        else:
            called = table
        for row in own:
            run.account.run(deletes.forget(run.layout, row[0], created_at))
        if called != table:
            run.account.run(deletes.rename(run.layout, called, table, created_at))
    return kept


def _are_the_same(before: list[str], now: list[str], columns: list[str]) -> bool:
    """A column that the step no longer has was renamed."""
    return len(before) == len(now) and all(a == b or a not in columns for a, b in zip(before, now, strict=True))


def _created_at(run: Run, table: str) -> datetime | None:
    found = find_table(run, table)
    return found["created_on"].astimezone(UTC) if found and found["created_on"] else None


def _exact(value: str, kind: str) -> str:
    """A timestamp as text with every digit, which JSON's spelling of it lacks."""
    if not kind.startswith("TIMESTAMP"):
        return value
    zone = "" if kind.startswith("TIMESTAMP_NTZ") else " TZH:TZM"
    return f"TO_VARCHAR({value}, 'YYYY-MM-DD HH24:MI:SS.FF9{zone}')"


def _kind_of_digest(column_type: str) -> str:
    """Types of one kind give a value the same digest."""
    kind = column_type.partition("(")[0]
    return {"DATE": "TIMESTAMP_NTZ", "TIMESTAMP_LTZ": "TIMESTAMP_TZ"}.get(kind, kind)


def _digest(value: str, kind: str) -> str:
    """Of a text that no session parameter changes, nor a wider type."""
    if kind.startswith(("TIMESTAMP_TZ", "TIMESTAMP_LTZ")):
        text = _exact(f"CONVERT_TIMEZONE('UTC', {value})", kind)
    elif kind.startswith(("TIMESTAMP", "DATE")):
        text = _exact(f"{value}::TIMESTAMP_NTZ", "TIMESTAMP_NTZ")
    elif kind.startswith("TIME"):
        text = f"TO_VARCHAR({value}, 'HH24:MI:SS.FF9')"
    elif kind.startswith("BINARY"):
        text = f"HEX_ENCODE({value})"
    elif kind.startswith("NUMBER") and not kind.endswith(",0)"):
        text = f"RTRIM(RTRIM({value}::VARCHAR, '0'), '.')"
    elif kind.startswith(("NUMBER", "VARCHAR")):
        text = f"{value}::VARCHAR"
    else:
        text = f"TO_JSON(TO_VARIANT({value}))"
    return f"SHA2({text})"


def _aliased(values: list[str], names: list[str]) -> str:
    return ", ".join(f"{value} AS {name}" for value, name in zip(values, names, strict=True))


def _same(values: list[str], others: list[str]) -> str:
    return " AND ".join(f"{value} IS NOT DISTINCT FROM {other}" for value, other in zip(values, others, strict=True))
