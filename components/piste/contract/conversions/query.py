"""The query that turns text fields into typed columns, and finds the rows where that loses something.

The full conversion of a number or a date is long. A table with many of them spells it once for each type: the values
that are not written in the plainest way are flattened into rows, converted there, and joined back.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...sql.column_types import MAX_PRECISION, SEMI_STRUCTURED, ColumnType
from ...sql.quoting import identifier, literals
from .. import scratch
from ..descriptions import FileFormat
from ..scratch import BAD, FILE, RECORD, SHAPE, VALUE
from .values import from_text, from_variant, nested, plainly

MAX_SPELLED_OUT = 24  # columns with a long conversion of their own, which is quicker than flattening

_LONG = ("NUMBER", "FLOAT", "DATE", "TIMESTAMP_NTZ", "TIMESTAMP_LTZ", "TIMESTAMP_TZ")
# A timestamp goes through the object as text in these formats, so that no output format cuts its fraction.
_MOMENTS = {
    "TIMESTAMP_NTZ": "'YYYY-MM-DD HH24:MI:SS.FF9'",
    "TIMESTAMP_LTZ": "'YYYY-MM-DD HH24:MI:SS.FF9TZH:TZM'",
    "TIMESTAMP_TZ": "'YYYY-MM-DD HH24:MI:SS.FF9TZH:TZM'",
}
_TRIMMED = "PISTE_TRIMMED"


def convert_query(
    fields: str, types: Mapping[str, ColumnType], file_format: FileFormat, key: Sequence[str] = ()
) -> str:
    """The query from fields to typed rows.

    `fields` has the shape of scratch.FIELDS, and the result of scratch.ROWS. A row with no key is bad.
    """
    numbers = {column: number for number, column in enumerate(types, 1)}
    kinds = dict(enumerate(types.values(), 1))
    shared = {number: kind for number, kind in kinds.items() if kind.base in _LONG}
    if len(shared) <= MAX_SPELLED_OUT:
        shared = {}
    trimmed, plain = _trimmed(kinds, file_format)
    source = _with_shared(shared, file_format) if shared else _TRIMMED
    source, values = _converted(source, {n: kind for n, kind in kinds.items() if n not in shared}, file_format)
    values |= {number: _shared_value(number, kind) for number, kind in shared.items()}
    typed = [f"IFF(T{n} IS NULL, Q{n}, {values[n]}) AS V{n}" if n in plain else f"{values[n]} AS V{n}" for n in kinds]
    faults = [f"WHEN V{n} IS NULL AND T{n} IS NOT NULL THEN {n}" for n in kinds]
    if key:
        faults.append(f"WHEN {' AND '.join(f'V{numbers[column]} IS NULL' for column in key)} THEN {numbers[key[0]]}")
    source = _layered(source, typed, [f"CASE WHEN {SHAPE} IS NOT NULL THEN 0 {' '.join(faults)} END AS {BAD}"])
    shown = ", ".join(f"{number}, {scratch.field(number)}::VARCHAR" for number in kinds)
    columns = ", ".join(f"V{number} AS {identifier(column)}" for column, number in numbers.items())
    return (
        f"WITH {scratch.FIELDS} AS ({fields}),\n{_TRIMMED} AS (SELECT * FROM {trimmed})\n"
        f"SELECT {FILE}, {RECORD}, {BAD}, DECODE({BAD}, 0, {SHAPE}, {shown}) AS {VALUE},\n{columns}\nFROM {source}"
    )


def _layered(source: str, *layers: Sequence[str]) -> str:
    for layer in filter(None, layers):
        source = "(SELECT *,\n" + ",\n".join(layer) + f"\nFROM {source})"
    return source


def _trimmed(kinds: Mapping[int, ColumnType], file_format: FileFormat) -> tuple[str, set[int]]:
    """Adds Qn, a plainly written value, and Tn, the text that is left to convert. Also says which fields have a Qn."""
    quick, texts = {}, []
    for number, kind in kinds.items():
        text = raw = scratch.field(number)
        variant = scratch.variant(number) if file_format.has_variants else None
        if not (variant and kind.base in SEMI_STRUCTURED):
            plain = plainly(raw, variant, kind, file_format)
            if kind.base != "VARCHAR":
                text = f"NULLIF(TRIM({raw}), '')"
            elif file_format.empty_is_null:
                text = f"NULLIF({raw}, '')"
            if file_format.nulls:
                is_null = f"TRIM({raw}) IN ({literals(file_format.nulls)})"
                text, plain = f"IFF({is_null}, NULL, {text})", plain and f"IFF({is_null}, NULL, {plain})"
            if plain:
                quick[number] = f"{plain} AS Q{number}"
                text = f"IFF(Q{number} IS NULL, {text}, NULL)"
        texts.append(f"{text} AS T{number}")
    return _layered(scratch.FIELDS, list(quick.values()), texts), set(quick)


def _converted(source: str, kinds: Mapping[int, ColumnType], file_format: FileFormat) -> tuple[str, dict[int, str]]:
    """The source with the helper columns that the conversions need, and the value of each Tn."""
    helpers: list[str] = []
    late_helpers: list[str] = []
    values = {}
    for number, kind in kinds.items():
        text = f"T{number}"
        conversion = from_text(text, kind, file_format)
        if file_format.has_variants and kind.base in SEMI_STRUCTURED:
            conversion = nested(text, kind)
        elif file_format.has_variants:
            conversion = from_variant(text, scratch.variant(number), kind, conversion)
        for layer, named in ((helpers, conversion.helpers), (late_helpers, conversion.late_helpers)):
            layer.extend(f"IFF({text} IS NULL, NULL, {sql}) AS {name}" for name, sql in named.items())
        values[number] = conversion.value
    return _layered(source, helpers, late_helpers), values


def _with_shared(shared: Mapping[int, ColumnType], file_format: FileFormat) -> str:
    """The trimmed fields with CONVERTED, an object of the values of these fields' texts, by the field's number."""
    members: dict[ColumnType, list[int]] = {}
    for number, kind in shared.items():
        members.setdefault(replace(kind, size=MAX_PRECISION) if kind.base == "NUMBER" else kind, []).append(number)
    texts = ", ".join(f"'{n}', T{n}" for n in shared)
    variants = "NULL::OBJECT"
    if file_format.has_variants:
        variants = (
            "OBJECT_CONSTRUCT("
            + ", ".join(f"'{n}', IFF(T{n} IS NULL, NULL, {scratch.variant(n)})" for n in shared)
            + ")"
        )
    cells = (
        f"(SELECT {FILE}, {RECORD}, f.KEY AS FIELD, f.VALUE::VARCHAR AS TEXT, GET(VARIANTS, f.KEY) AS TYPED "
        f"FROM (SELECT {FILE}, {RECORD}, OBJECT_CONSTRUCT({texts}) AS TEXTS, {variants} AS VARIANTS FROM {_TRIMMED}), "
        "LATERAL FLATTEN(INPUT => TEXTS) f)"
    )
    by_type = [
        f"IFF(FIELD IN ({literals(map(str, numbers))}), TEXT, NULL) AS T{n}, TYPED AS {scratch.variant(n)}"
        for n, numbers in enumerate(members.values(), 1)
    ]
    cells, values = _converted(_layered(cells, by_type), dict(enumerate(members, 1)), file_format)
    cells = _layered(cells, [f"{sql} AS V{n}" for n, sql in values.items()])
    value = " ".join(f"WHEN T{n} IS NOT NULL THEN {_packed(f'V{n}', kind)}" for n, kind in enumerate(members, 1))
    return (
        f"(SELECT t.*, c.CONVERTED FROM {_TRIMMED} t LEFT JOIN (\n"
        f"SELECT {FILE}, {RECORD}, OBJECT_AGG(FIELD, CASE {value} END) AS CONVERTED FROM {cells} GROUP BY 1, 2\n"
        f") c ON c.{FILE} = t.{FILE} AND c.{RECORD} = t.{RECORD})"
    )


def _packed(value: str, kind: ColumnType) -> str:
    if kind.base == "TIMESTAMP_LTZ":  # a zone's old offsets have seconds
        value = f"CONVERT_TIMEZONE('UTC', {value})"
    return f"TO_VARIANT(TO_CHAR({value}, {_MOMENTS[kind.base]}))" if kind.base in _MOMENTS else f"TO_VARIANT({value})"


def _shared_value(number: int, kind: ColumnType) -> str:
    value = f"GET(CONVERTED, '{number}')"
    if kind.base == "NUMBER":  # converted with the most digits, so it may not fit yet
        return f"TRY_TO_NUMBER({value}::VARCHAR, {kind.size}, {kind.scale})"
    if kind.base in _MOMENTS:
        return f"TO_{kind.base}({value}::VARCHAR, {_MOMENTS[kind.base]})"
    return f"{value}::{kind.base}"
