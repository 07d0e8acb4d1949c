"""The SQL that turns change records into an entity's rows and history.

History decides everything: a record that it holds is a repeat, and one that is older than its key's newest is late.
"""

from typing import Any

from piste.contract import descriptions, scratch
from piste.contract.conversions.query import convert_query
from piste.contract.datasets.layout import CHANGED_AT, OPERATION, SOURCE, VERSION, Column, DatasetLayout, EntityLayout
from piste.contract.datasets.rollup import COPY_ENDED, KEY, MARK, RECORD_FORMAT, RECORDS, rows_table
from piste.contract.datasets.writes import add_to_history, apply_to_table, of, same_key
from piste.contract.scratch import BAD, FILE, RECORD, SHAPE
from piste.declare.datasets.replication import Rollup
from piste.sql.column_types import SEMI_STRUCTURED, ColumnType, parse_type
from piste.sql.quoting import identifier, identifiers, literal

_ABOUT = {
    OPERATION: "UPPER(V:operation::VARCHAR)",
    CHANGED_AT: "GET(V, 'at')::VARCHAR",
    SOURCE: f"'{MARK}' || V:sequence::VARCHAR || IFF(V:expired::VARCHAR = 'true', ':ttl', '')",
    KEY: "TO_JSON(V:key)",
}


def describe_rollup(step: Rollup, /, **common: Any) -> descriptions.Rollup:
    replication = step.replication
    feeds = [
        _feed(replication.dataset, entity, table, rows_table(number))
        for number, (table, entity) in enumerate(replication.entities.items())
    ]
    return descriptions.Rollup(
        pipeline=replication.name,
        stage=step.stage,
        window_seconds=int(replication.window.total_seconds()),
        lease_seconds=int(replication.lease.total_seconds()),
        feeds=feeds,
        **common,
    )


def _feed(dataset: DatasetLayout, entity: EntityLayout, folder: str, rows: str) -> descriptions.Feed:
    history, columns = dataset.history(entity), identifiers(column.name for column in entity.columns)
    about = f"{OPERATION}, TRY_TO_TIMESTAMP_LTZ({CHANGED_AT}, 'AUTO') AS {CHANGED_AT}, {SOURCE}, {FILE}, {RECORD}"
    good = f"(SELECT {columns}, {about} FROM {rows} WHERE {BAD} IS NULL)"
    return descriptions.Feed(
        folder=folder,
        table=dataset.table(entity),
        fields=[
            descriptions.Field(column=column.name, type=column.type, source=column.field) for column in entity.columns
        ],
        convert=_convert(entity),
        merge=apply_to_table(dataset, entity, _unless_in_history(entity, history, good, ">=")),
        append=add_to_history(dataset, entity, _unless_in_history(entity, history, good, "=")),
        renumber=_renumber(entity, history, good),
        history=history,
        key=list(entity.key),
    )


def _convert(entity: EntityLayout) -> str:
    """Reads RECORDS, and has the shape of scratch.ROWS. Values are converted as a load's are, so none is rounded."""
    types = {column.name: parse_type(column.type) for column in entity.columns}
    values = [_value(column, types[column.name]) for column in entity.columns] + list(_ABOUT.values())
    types |= dict.fromkeys(_ABOUT, parse_type("string"))
    texts = "".join(f",\n  {value} AS {scratch.field(number)}" for number, value in enumerate(values, 1))
    variants = ", ".join(f"TO_VARIANT({scratch.field(n)}) AS {scratch.variant(n)}" for n in range(1, len(values) + 1))
    fields = f"SELECT {FILE}, {RECORD}, {_shape(entity)} AS {SHAPE}{texts}\nFROM {RECORDS}"
    fields += f" WHERE NVL(V:operation::VARCHAR, '') <> '{COPY_ENDED}'"
    return convert_query(f"SELECT *, {variants} FROM ({fields})", types, descriptions.FileFormat(type="json"))


def _attribute(part: str, column: Column) -> str:
    return f"STRIP_NULL_VALUE(GET_IGNORE_CASE(V:{part}, {literal(column.field)}))"


def _value(column: Column, column_type: ColumnType) -> str:
    """A VARIANT for a nested column, and text for any other."""
    value = _attribute("item", column)
    if column_type.base in SEMI_STRUCTURED:
        return value
    if column_type.base == "BINARY":
        return f"NVL(HEX_ENCODE(TRY_TO_BINARY({value}::VARCHAR, 'BASE64')), {value}::VARCHAR)"
    name = literal(column.field)  # an attribute of exactly this name comes before a number in another letter case
    digits = f"IFF(GET(V:item, {name}) IS NULL, GET_IGNORE_CASE(V:numbers, {name}), GET(V:numbers, {name}))"
    return f"NVL({digits}, {value})::VARCHAR"


def _shape(entity: EntityLayout) -> str:
    """What is wrong with a record, besides a value of the wrong type."""
    key = [column for column in entity.columns if column.name in entity.key]
    other_key = [f"ARRAY_SIZE(OBJECT_KEYS(V:key)) <> {len(key)}", *(f"{_attribute('key', c)} IS NULL" for c in key)]
    parts = " AND ".join(["IS_OBJECT(V:key)", "IS_OBJECT(V:item)", "IS_VARCHAR(V:sequence)"])
    dated = f"TRY_TO_TIMESTAMP_TZ({_ABOUT[CHANGED_AT]}, 'AUTO') IS NOT NULL"
    faults = {
        f"TRY_TO_NUMBER(V:format::VARCHAR) > {RECORD_FORMAT}": "a later release wrote it; upgrade Piste here too",
        f"NOT NVL({parts} AND {dated} AND {_ABOUT[OPERATION]} IN ('INSERT', 'UPDATE', 'DELETE'), FALSE)": (
            "it is not a change record"
        ),
        " OR ".join(other_key): f"the entity's key is {identifiers(entity.key)}, which must be the table's",
    }
    for column in entity.columns:
        if column.required:
            absent = f"{_attribute('item', column)} IS NULL"
            if parse_type(column.type).base != "VARCHAR" and column.type not in SEMI_STRUCTURED:
                absent = f"NVL(TRIM({_attribute('item', column)}::VARCHAR), '') = ''"
            applies = "" if column in key else f" AND {_ABOUT[OPERATION]} <> 'DELETE'"
            faults[absent + applies] = f"column {identifier(column.name)} is required, and the item has no value"
    return "CASE" + "".join(f"\n  WHEN {test} THEN {literal(words)}" for test, words in faults.items()) + " END"


def _unless_in_history(entity: EntityLayout, history: str, rows: str, comparison: str) -> str:
    """Each record once, unless its key has a version whose source compares so with the record's."""
    known = f"{same_key(entity, 'H', 'R')} AND STARTSWITH(H.{SOURCE}, '{MARK}') AND H.{SOURCE} {comparison} R.{SOURCE}"
    return (
        f"(SELECT R.*, R.{SOURCE} AS {VERSION} FROM {rows} AS R\n"
        f"WHERE NOT EXISTS (SELECT 1 FROM {history} AS H WHERE {known})\n"
        f"QUALIFY ROW_NUMBER() OVER (PARTITION BY {of('R', [*entity.key, SOURCE])} ORDER BY R.{FILE}, R.{RECORD}) = 1)"
    )


def _renumber(entity: EntityLayout, history: str, rows: str) -> str:
    """After a late record, deals a key's version numbers out again in DynamoDB's order. A transaction's keep theirs."""
    key, changed = of("H", entity.key), f"SELECT DISTINCT {identifiers(entity.key)} FROM {rows} AS R"

    def ranked(order: str) -> str:
        return (
            f"SELECT {key}, H.{SOURCE}, H.{VERSION}, "
            f"ROW_NUMBER() OVER (PARTITION BY {key} ORDER BY H.{order}) AS {RECORD}\n"
            f"FROM {history} AS H JOIN ({changed}) AS K ON {same_key(entity, 'H', 'K')} "
            f"WHERE STARTSWITH(H.{SOURCE}, '{MARK}')"
        )

    return (
        f"UPDATE {history} AS T SET {VERSION} = M.{VERSION} FROM (\n"
        f"SELECT {of('A', entity.key)}, A.{SOURCE}, B.{VERSION} FROM ({ranked(SOURCE)}) AS A\n"
        f"JOIN ({ranked(VERSION)}) AS B ON {same_key(entity, 'A', 'B')} AND A.{RECORD} = B.{RECORD}\n"
        f"WHERE A.{VERSION} <> B.{VERSION}\n"
        f") AS M WHERE {same_key(entity, 'T', 'M')} AND T.{SOURCE} = M.{SOURCE}"
    )
