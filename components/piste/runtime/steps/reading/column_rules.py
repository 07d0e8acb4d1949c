"""Applies a load's defaults, NOT NULL, `rules=` and `where=` to its typed rows."""

from collections.abc import Mapping
from typing import Any

from ....contract.descriptions import Load
from ....contract.scratch import BAD, FILE, RECORD, VALUE
from ....sql.binding import inlined
from ....sql.quoting import identifier, identifiers, literal
from ....sql.redirecting import words
from .left_out import UNWANTED


def required(load: Load) -> list[str]:
    """The columns without which a row is bad. Snowflake refuses the others' NULLs when they are written."""
    if _deletes_by_computed(load):
        return []  # whether a row only deletes is not known yet
    columns = ((field.column, load.properties.of(field.column)) for field in load.fields)
    return [name for name, column in columns if column.not_null and not column.default]


def or_default(load: Load, column: str, kind: str, value: str) -> str:
    default = load.properties.of(column).default
    return f"NVL({value}, ({default})::{kind})" if default else value


def with_rules(load: Load, rows: str, values: Mapping[str, Any]) -> str:
    """The rows, with the load's rules applied.

    `rows` and the result have the shape of scratch.ROWS. A row that only deletes needs no values.
    """
    if any(load.properties.of(field.column).default for field in load.fields):
        names = ((field, identifier(field.column)) for field in load.fields)
        filled = ", ".join(f"{or_default(load, field.column, field.type, name)} AS {name}" for field, name in names)
        rows = f"SELECT {FILE}, {RECORD}, {BAD}, {VALUE}, {filled} FROM (\n{rows}\n)"
    numbers = {field.column: number for number, field in enumerate(load.fields, 1)}
    deletes = "" if _deletes_by_computed(load) else _deletes(load)
    only_deletes = f"NVL(({inlined(deletes, values)}\n), FALSE)" if deletes else "FALSE"
    stored = f" AND NOT {only_deletes}" if deletes else ""
    faults = [f"WHEN {identifier(column)} IS NULL{stored} THEN {numbers[column]}" for column in required(load)]
    shown = []
    for column, rule in load.rules.items():
        faults.append(f"WHEN NOT ({rule}\n){stored} THEN {-numbers[column]}")
        shown.append(f"{-numbers[column]}, {identifier(column)}::VARCHAR")
    if load.where:
        faults.append(f"WHEN NOT NVL(({load.where}\n), {only_deletes}) THEN 0")
        shown.append(f"0, {literal(UNWANTED)}")
    if not faults:
        return rows
    bad = f"CASE WHEN {BAD} IS NOT NULL THEN {BAD} {' '.join(faults)} END"
    value = f"NVL({VALUE}, DECODE({bad}, {', '.join(shown)})) AS {VALUE}" if shown else VALUE
    return f"SELECT {FILE}, {RECORD}, {bad} AS {BAD}, {value}, {identifiers(numbers)} FROM (\n{rows}\n)"


def _deletes(load: Load) -> str:
    return str(load.strategy.options.get("delete_when", ""))


def _deletes_by_computed(load: Load) -> bool:
    later = load.computed | load.rewrite
    return any(parts and parts[-1] in later for _, _, parts in words(_deletes(load)))
