"""DuckDB SQL that makes and takes apart stored VARIANT values. `core/variants/stored.py` describes them.

An `x` is a JSON expression that is cheap to repeat.
"""

import json
from collections.abc import Callable, Sequence

from piste.local.core.duckdb_sql import let, string
from piste.local.core.parameters import DEFAULTS, in_force
from piste.local.core.variants import format_1, ordering, xml_printing
from piste.local.core.variants.stored import BIAS, CODES, EPOCH_BIAS, HEX_DIGITS, SPECIAL, UNDEFINED
from piste.local.sql import moments
from piste.local.syntax.types import LTZ, SqlType

STRING = r'"(?:[^"\\]|\\.)*"'
NOT_NUMBERS = [kind for kind in CODES if kind != "DECIMAL"]
HOLE = f"'{UNDEFINED}'::JSON"


def defined(sql: str) -> str:
    """An array's element as a value: `undefined` is SQL NULL."""
    return f"nullif({sql}::VARCHAR, '{UNDEFINED}')::JSON"


def slots(array: str) -> str:
    """An array's elements as a list, in which `undefined` is `HOLE`."""
    return f"(json_extract({array}, '$[*]')::JSON[])"


def items(array: str) -> str:
    """An array's elements as a list, in which `undefined` is SQL NULL."""
    return f"list_transform({slots(array)}, lambda slot: {defined('slot')})"


def array_of(values: str) -> str:
    """The inverse of `items`."""
    return f"to_json(list_transform({values}, lambda slot: coalesce(slot, {HOLE})))"


def applied(arguments: Sequence[str], body: Callable[..., str]) -> str:
    """Like `let` for several expressions. They stay outside any lambda of the body's, where no subquery may be."""
    packed = ", ".join(f"a{n} := {sql}" for n, sql in enumerate(arguments))
    fields = (f"(given).a{n}" for n in range(len(arguments)))
    return f"list_transform([struct_pack({packed})], lambda given: {body(*fields)})[1]"


def normalized(text: str) -> str:
    """From standard JSON that has no repeated key, and no number that needs a tag."""

    def whole(x: str) -> str:
        stripped = rf"regexp_replace({x}, '({STRING})|-(0)\.0\b|\.0\b', '\1\2', 'g')"
        return rf"CASE WHEN regexp_matches({x}, '\.0([,\]}}]|$)') THEN {stripped} ELSE {x} END"

    return f"list_transform([json_normalize({text})::VARCHAR], lambda normal: {whole('normal')})[1]::JSON"


def from_fraction(digits: str, type_: SqlType) -> str:
    """From the text of a NUMBER that has a scale."""

    def tagged(x: str) -> str:
        return f"CASE WHEN json_normalize({x})::VARCHAR = {x} THEN {x} ELSE {x} || '{CODES['DECIMAL']}' END"

    trimmed = rf"regexp_replace({digits}, '\.?0*$', '')"
    return f"({trimmed if type_.precision <= 15 and type_.scale <= 6 else let(trimmed, tagged)})::JSON"


def from_double(x: str) -> str:
    written = f"printf('%.16e', abs({x}))"
    tag = f"if({x} < 0, '-1', '1') || {written}[:19] || ({written}[20:]::INT + {BIAS})"
    word = f"WHEN isnan({x}) THEN 'NaN' WHEN {x} > 0 THEN 'Infinity' WHEN {x} < 0 THEN '-Infinity'"
    return f"(CASE WHEN isfinite({x}) THEN {tag} {word} END)::JSON"


def from_binary(sql: str) -> str:
    digits = f"hex({sql})"
    for digit, pair in HEX_DIGITS.items():
        digits = f"replace({digits}, '{digit}', '{pair}')"
    return f"('1' || {digits} || '{CODES['BINARY']}')::JSON"


def from_moment(x: str, type_: SqlType) -> str:
    instant, offset = x if type_.kind == "TIMESTAMP_LTZ" else moments.wall(x, type_), ""
    if type_.kind == "TIMESTAMP_TZ":
        instant, offset = f"({x}).instant", f" || '.' || (({x}).minutes + {BIAS})"
    return f"((epoch_us({instant}) + {EPOCH_BIAS}){offset} || '{CODES[type_.kind]}')::JSON"


def holds(x: str, *kinds: str) -> str:
    """Whether it is a tag of one of these types."""
    return f"right({x}, 5) IN ({', '.join(string(CODES[kind]) for kind in kinds)})"


def untagged(x: str, kind: str) -> str:
    """The BINARY, date or time that a tag of that type holds."""
    if kind == "BINARY":
        digits = f"({x}::VARCHAR)[2:-6]"
        for digit, pair in reversed(HEX_DIGITS.items()):
            digits = f"replace({digits}, '{pair}', '{digit}')"
        return f"unhex({digits})"
    clock = f"make_timestamp(left({x}, 19)::BIGINT - {EPOCH_BIAS})"
    if kind == "TIMESTAMP_TZ":
        minutes = f"({x}::VARCHAR)[21:24]::INT - {BIAS}"
        return f"struct_pack(instant := timezone('UTC', {clock}), minutes := {minutes})"
    return f"timezone('UTC', {clock})" if kind == LTZ.kind else f"{clock}::{SqlType.parse(kind).duckdb}"


def type_name(x: str) -> str:
    tags = " ".join(f"WHEN '{code}' THEN '{kind}'" for kind, code in CODES.items())
    plain = rf"WHEN regexp_full_match({x}, '-?\d+(\.0)?') THEN 'INTEGER'"
    plain += rf" WHEN regexp_full_match({x}, '[-.\d]+') THEN 'DECIMAL'"
    number = f"CASE {plain} ELSE CASE right({x}, 5) {tags} ELSE 'DOUBLE' END END"
    names = "WHEN 'NULL' THEN 'NULL_VALUE' WHEN 'BIGINT' THEN 'INTEGER' WHEN 'UBIGINT' THEN 'INTEGER'"
    return f"CASE json_type({x}) {names} WHEN 'DOUBLE' THEN {number} ELSE json_type({x}) END"


def _printed(function: str, x: str) -> str:
    changed = {
        name: value
        for name, value in in_force.get(DEFAULTS).items()
        if name.endswith(("TIMEZONE", "_OUTPUT_FORMAT")) and value != DEFAULTS.get(name)
    }
    return f"{function}({x}::VARCHAR, {string(json.dumps(changed))})"


def as_text(x: str) -> str:
    is_special = f"regexp_matches({x}, '{SPECIAL}') OR starts_with({x}, '{xml_printing.START}')"
    return f"CASE WHEN {is_special} THEN {_printed('stored_as_text', x)} ELSE ({x} ->> '$') END"


def as_json(x: str) -> str:
    return f"CASE WHEN regexp_matches({x}, '{SPECIAL}') THEN {_printed('stored_as_json', x)} ELSE {x}::VARCHAR END"


def as_boolean(x: str, safe: bool) -> str:
    """Every step's guard has a dozen of these, and DuckDB plans each branch. So Python has the rare values."""
    rare = _printed("stored_try_boolean" if safe else "stored_as_boolean", x)
    usual = "WHEN 'true' THEN true WHEN 'false' THEN false WHEN 'null' THEN NULL"
    return f"CASE coalesce({x}::VARCHAR, 'null') {usual} ELSE {rare} = 'true' END"


def as_object(x: str) -> str:
    """Of a value that is not stored as an OBJECT, which is rare and mostly an error."""
    return f"{_printed('stored_as_object', x)}::JSON"


def as_xml(x: str) -> str:
    return _printed("stored_as_xml", x)


def as_format_1(x: str) -> str:
    plain = f"json_normalize(stored_as_format_1({x}::VARCHAR, ''))::JSON"
    return f"CASE WHEN regexp_matches({x}, '{format_1.DIFFERS}') THEN {plain} ELSE {x} END"


def sort_key(x: str) -> str:
    size = f"(500 + length(split_part({x}, '.', 1))) || rtrim(replace({x}, '.', ''), '0')"
    return (
        f"""CASE WHEN starts_with({x}, '"') THEN '{ordering.STRING}' || ({x} ->> '$')"""
        rf" WHEN regexp_full_match({x}, '[1-9][\d.]*') THEN '{ordering.POSITIVE}' || {size}"
        # DuckDB and Python spell the escapes of control characters differently.
        rf" WHEN starts_with({x}, '{{') AND NOT regexp_matches({x}, '{SPECIAL}|\\u00')"
        f" THEN '{ordering.OBJECT}' || {x}::VARCHAR"
        f" WHEN {x} IS NOT NULL THEN stored_sort_key({x}::VARCHAR, '') END"
    )
