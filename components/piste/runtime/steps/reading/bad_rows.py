"""Says in words what is wrong with the rows that a load could not convert."""

from collections.abc import Sequence

from ....contract.audit import WITHHELD
from ....contract.scratch import BAD, FILE, RECORD, ROWS, VALUE
from ....sql.quoting import literal, literals
from .column_rules import required
from .documents import NOT_JSON
from .left_out import WHY_SKIPPED
from .reader import Reader

MAX_RULE_SHOWN = 200

_DATED = "(TYPE = 'DATE' OR TYPE LIKE 'TIMESTAMP%')"
_NUMERIC = "(TYPE = 'FLOAT' OR TYPE LIKE 'NUMBER%')"
_NUMERAL = "[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([Ee][+-]?[0-9]+)?"
_WITH_COMMA = "[+-]?[0-9 \u00a0\u202f.]*,[0-9 .,]*"
_PRECISION = "NVL(REGEXP_SUBSTR(TYPE, '[0-9]'), '9')"
_MONTH = "(0?[1-9]|1[0-2])"


def _looks_like(pattern: str) -> str:
    return f"REGEXP_LIKE(TRIM({VALUE}), {literal(pattern)})"


# The first that applies. {} stands for the column's type.
_REASONS = (
    (f"NVL(TRIM({VALUE}), '') = ''", "is empty, but the row needs a key"),
    (
        f"{_NUMERIC} AND {_looks_like(_WITH_COMMA)}",
        "has a comma that may mark decimals or thousands; give the format decimal=',' or decimal='.'",
    ),
    (f"{_NUMERIC} AND {_looks_like(_NUMERAL)}", "does not fit {} as it is; declare a wider type"),
    (
        f"{_DATED} AND {_looks_like(f'{_MONTH}[./ -]{_MONTH}[./ -][0-9]{{4}}([ T].*)?')}",
        "may have its day or its month first; give the format date_order='DMY' or date_order='MDY'",
    ),
    (
        f"{_DATED} AND {_looks_like('[0-9]{1,2}[./ -][0-9A-Za-z]+[./ -][0-9]{2}([ T].*)?')}",
        "has a two-digit year, whose century is not known; write four digits",
    ),
    (f"TYPE = 'DATE' AND {_looks_like('.*[0-9]:[0-9].*')}", "has a time, which DATE would cut; declare a timestamp"),
    (
        f"TYPE LIKE 'TIMESTAMP_NTZ%' AND {_looks_like('.*:[0-9.]+ ?[+-][0-9:]+')}",
        "has a time zone, which {} would cut; declare timestamp_tz",
    ),
    (
        f"TYPE LIKE 'TIME%' AND REGEXP_LIKE({VALUE}, '.*:[0-9]{{2}}[.][0-9]{{' || {_PRECISION} || '}}0*[1-9].*')",
        "has a finer fraction of a second than {} keeps; declare more digits, up to 9",
    ),
    (
        f"TYPE LIKE 'TIMESTAMP%' AND TYPE NOT LIKE '%NTZ%' AND {_looks_like('.*[ T][0-9]+:[0-5][0-9][0-9:.]*( AM)?')} "
        f"AND TRY_TO_TIMESTAMP_NTZ({VALUE}, 'AUTO') IS NOT NULL",
        "is a time that the pipeline's zone skips or has twice; add its offset, declare timestamp, or set timezone=",
    ),
    (f"TYPE LIKE 'BINARY%' AND {_looks_like('([0-9A-Fa-f]{2})+')}", "is too long for {}; declare a longer type"),
    ("TYPE LIKE 'VARCHAR%'", "is too long for {}; declare a longer type"),
    ("TRUE", "is not a {}; correct it, or list it in the format's nulls="),
)


def bad_rows(reader: Reader, paths: Sequence[str]) -> str:
    """A query with FILE, PLACE, COLUMN_NAME and REASON for each bad row of these files."""
    numbered = list(enumerate(reader.load.fields, 1))
    column = f"DECODE(ABS({BAD}), {', '.join(f'{number}, {literal(field.column)}' for number, field in numbered)})"
    column_type = f"DECODE({BAD}, {', '.join(f'{number}, {literal(field.type)}' for number, field in numbered)})"
    reasons = list(_REASONS)
    if needed := required(reader.load):
        reasons.insert(
            0, (f"{VALUE} IS NULL AND COLUMN_NAME IN ({literals(needed)})", "is empty, but the column is NOT NULL")
        )
    broken = (
        f"WHEN {BAD} = {-number} THEN {literal(f'breaks the rule {rule[:MAX_RULE_SHOWN]}')}"
        for number, field in numbered
        if (rule := reader.load.rules.get(field.column))
    )
    unfit = (f"WHEN {test} THEN REPLACE({literal(words)}, '{{}}', TYPE)" for test, words in reasons)
    reason = " ".join([*broken, *unfit])
    shape, value = VALUE, f"'''' || LEFT(NVL({VALUE}, ''), 100) || ''''"
    if reader.account.secrecy.applies:
        shape = f"IFF(STARTSWITH({VALUE}, {literal(NOT_JSON)}), {literal(NOT_JSON + WITHHELD)}, {VALUE})"
        value = literal(WITHHELD)
    return (
        f"SELECT b.{FILE}, NVL(p.PLACE, b.{RECORD}) AS PLACE, COLUMN_NAME, "
        f"IFF({BAD} = 0, {shape}, {value} || ' ' || CASE {reason} END) AS REASON "
        f"FROM (SELECT {FILE}, {RECORD}, {BAD}, {VALUE}, {column} AS COLUMN_NAME, {column_type} AS TYPE "
        f"FROM {ROWS} WHERE {BAD} IS NOT NULL AND {WHY_SKIPPED} IS NULL) b "
        f"LEFT JOIN ({reader.places(paths)}) p ON p.{FILE} = b.{FILE} AND p.{RECORD} = b.{RECORD}"
    )
