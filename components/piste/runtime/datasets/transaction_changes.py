"""Works out in SQL what a transaction's rows do to one entity, so that no row is read out of Snowflake."""

from collections.abc import Sequence
from datetime import datetime

from ...contract.datasets.layout import CHANGED_AT, OPERATION, SOURCE, VERSION, Column, DatasetLayout, EntityLayout
from ...contract.datasets.transactions import Change, as_json
from ...sql.column_types import GEOSPATIAL, SEMI_STRUCTURED, comparable
from ...sql.quoting import identifier, literal

CONFLICT = "CONFLICT"  # an insert of a key that exists

# With a format given, the caller's session parameters play no part.
_ZONED = "TO_TIMESTAMP_TZ({}, 'YYYY-MM-DD HH24:MI:SS.FFTZH:TZM')"
_READERS = {
    "DATE": "TO_DATE({}, 'YYYY-MM-DD')",
    "TIME": "TO_TIME({}, 'HH24:MI:SS.FF')",
    "TIMESTAMP_NTZ": "TO_TIMESTAMP_NTZ({}, 'YYYY-MM-DD HH24:MI:SS.FF')",
    "TIMESTAMP_TZ": _ZONED,
    "TIMESTAMP_LTZ": _ZONED,
    "BINARY": "TO_BINARY({}, 'HEX')",
    **dict.fromkeys(SEMI_STRUCTURED, "PARSE_JSON({})"),
}


def bound_rows(entity: EntityLayout, changes: Sequence[Change]) -> str:
    """The value for the `?` in `effects`."""
    return as_json([[operation, *(row.get(column.name) for column in entity.columns)] for operation, row in changes])


def effects(layout: DatasetLayout, entity: EntityLayout, changed_at: datetime, source: str) -> str:
    """A query in parentheses of the changes that have an effect, in the form that `dataset_writes` takes.

    Each key's row in the table goes before the rows that were sent, and each row is compared with the one before it.
    Inside, columns go by their position, so that no name of the user's can clash.
    """
    columns = {f"C{position}": column for position, column in enumerate(entity.columns, 1)}
    key = [alias for alias, column in columns.items() if column.name in entity.key]
    typed = ", ".join(f"{_read(f'F.VALUE[{alias[1:]}]', column)} AS {alias}" for alias, column in columns.items())
    stored = {alias: f"T.{identifier(column.name)}" for alias, column in columns.items()}
    window = f"OVER (PARTITION BY {', '.join(key)} ORDER BY PLACE)"
    compared = (form for alias, column in columns.items() if alias not in key for form in _comparable(alias, column))
    differs = " OR ".join(f"({form} IS DISTINCT FROM LAG({form}) {window})" for form in compared) or "FALSE"
    named = ", ".join(f"{alias} AS {identifier(column.name)}" for alias, column in columns.items())
    return f"""(
WITH SENT AS (
  SELECT F.INDEX AS PLACE, F.VALUE[0]::VARCHAR AS WANTED, {typed} FROM TABLE(FLATTEN(INPUT => PARSE_JSON(?))) AS F
), TIMELINE AS (
  SELECT * FROM SENT
  UNION ALL
  SELECT -1, 'STORED', {", ".join(stored.values())} FROM {layout.table(entity)} AS T
  JOIN (SELECT DISTINCT {", ".join(key)} FROM SENT) AS K ON {" AND ".join(f"{stored[k]} = K.{k}" for k in key)}
), JUDGED AS (
  SELECT PLACE, {", ".join(columns)}, CASE
    WHEN COALESCE(LAG(WANTED) {window}, 'DELETE') = 'DELETE' THEN IFF(WANTED = 'DELETE', NULL, 'INSERT')
    WHEN WANTED = 'DELETE' THEN 'DELETE'
    WHEN WANTED = 'INSERT' THEN '{CONFLICT}'
    WHEN {differs} THEN 'UPDATE'
  END AS EFFECT FROM TIMELINE
)
SELECT {named}, EFFECT AS {OPERATION}, PLACE AS {VERSION},
  {instant(changed_at)} AS {CHANGED_AT}, {literal(source)} AS {SOURCE}
FROM JUDGED WHERE PLACE >= 0 AND EFFECT IS NOT NULL
)"""


def instant(moment: datetime) -> str:
    return _ZONED.format(literal(moment.isoformat(" ", "microseconds"))) + "::TIMESTAMP_LTZ"


def _read(item: str, column: Column) -> str:
    base, text = column.type.partition("(")[0], f"{item}::VARCHAR"
    if base in GEOSPATIAL:
        return f"TO_{base}({text})"
    return f"{_READERS.get(base, '{}').format(text)}::{column.type}"


def _comparable(alias: str, column: Column) -> list[str]:
    if column.type.startswith("TIMESTAMP_TZ"):  # equal instants may differ in offset
        return [alias, f"{alias}::TIMESTAMP_NTZ"]
    return [comparable(alias, column.type)]
