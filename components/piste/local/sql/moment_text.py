"""Dates and times to and from text. DuckDB reads the plainest spellings, and `formats.dates` all the others."""

import re
from itertools import groupby

from piste.local.core.duckdb_sql import let, string
from piste.local.core.formats.dates import ELEMENTS, STRFTIME, elements, read_moment
from piste.local.core.parameters import output_format, setting
from piste.local.sql.moments import at_offset, offset, wall, zoned
from piste.local.syntax.types import SqlType

_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,6}0{0,3})?"
_DAY = r"\d{4}-\d\d-\d\d"
_OFFSET = r"[-+][01]\d:[0-5]\d"
_STRFTIME = STRFTIME | {"FF3": "%g", "FF6": "%f", "FF9": "%f000", "FF": "%f000"}
_FULL_WIDTH = {"YYYY": r"\d{4}", **dict.fromkeys(["MM", "DD", "HH24", "MI", "SS"], r"\d\d")}
_FULL_WIDTH |= {f'"{mark}': f"[{mark}]" for mark in "-/.: T"}


def _plain_spelling(x: str, is_time: bool, format_: str) -> tuple[str, str, str] | None:
    """A pattern of the texts that DuckDB reads as Snowflake does, and SQL for their clock and their offset."""
    if format_.upper() != "AUTO":
        parts = elements(format_)
        fields = [part for part in parts if part in _STRFTIME]
        if is_time or not set(parts) <= set(_FULL_WIDTH) or "YYYY" not in fields or len(set(fields)) < len(fields):
            return None
        clock = f"try_strptime({x}, {string(''.join(_STRFTIME.get(part, part[1:]) for part in parts))})"
        return "".join(_FULL_WIDTH[part] for part in parts), clock, "NULL::INT"
    if is_time:
        return _CLOCK, f"DATE '1970-01-01' + TRY_CAST({x} AS TIME)", "NULL::INT"
    clock = f"TRY_CAST(regexp_replace({x}, '(Z|{_OFFSET})$', '') AS TIMESTAMP)"
    minutes = f"TRY_CAST({x}[-6:-4] AS INT) * 60 + TRY_CAST({x}[-6] || {x}[-2:] AS INT)"
    minutes = f"CASE WHEN ends_with({x}, 'Z') THEN 0 WHEN regexp_matches({x}, '{_OFFSET}$') THEN {minutes} END"
    return f"{_DAY}(?:[T ]{_CLOCK}(?:Z|{_OFFSET})?)?", clock, minutes


def _reading(x: str, target: SqlType, format_sql: str) -> str:
    century = setting("TWO_DIGIT_CENTURY_START")
    return f"read_moment({x}, {format_sql}, {target.kind == 'TIME'}, {century}, {target.scale})"


def _placed(clock: str, minutes: str, target: SqlType) -> str:
    """A clock's reading as a value. Without an offset, it is in the session's zone."""
    if target.kind in ("DATE", "TIME", "TIMESTAMP_NTZ"):
        return f"({clock})::{target.duckdb}"
    local = f"{clock}::TIMESTAMPTZ"
    instant = f"coalesce({at_offset(clock, minutes)}, {local})"
    if target.kind == "TIMESTAMP_LTZ":
        return instant
    return zoned(instant, f"coalesce({minutes}, date_part('timezone', {local}) // 60)")


def _from_reading(reading: str, target: SqlType) -> str:
    if target.kind in ("DATE", "TIME", "TIMESTAMP_NTZ"):
        return _placed(f"make_timestamp(({reading}).clock)", "NULL", target)
    return let(reading, lambda r: _placed(f"make_timestamp(({r}).clock)", f"({r}).minutes", target))


def read_constant(x: str, target: SqlType, format_: str | None) -> str | None:
    """The value of a string literal that fits. It is read here, which spares DuckDB compiling a reader."""
    if not re.fullmatch(r"'[^']{1,100}'", x):
        return None
    century = setting("TWO_DIGIT_CENTURY_START")
    reading = read_moment(x[1:-1], format_ or "AUTO", target.kind == "TIME", century, target.scale)
    clock, minutes = reading["clock"], reading["minutes"]
    if clock is None:
        return None
    if minutes is None or target.kind not in ("TIMESTAMP_LTZ", "TIMESTAMP_TZ"):
        return f"({_placed(f'make_timestamp({clock}::BIGINT)', 'NULL::INT', target)})"
    instant = f"make_timestamptz({clock - minutes * 60 * 10**6}::BIGINT)"
    return instant if target.kind == "TIMESTAMP_LTZ" else f"struct_pack(instant := {instant}, minutes := {minutes})"


def read(x: str, target: SqlType, format_: str | None = None) -> str:
    """Text as a date, time or timestamp; NULL if it is none. Without a format, Snowflake's AUTO formats apply."""
    reading = _reading(x, target, string(format_ or "AUTO"))
    if plain := _plain_spelling(x, target.kind == "TIME", format_ or "AUTO"):
        pattern, clock, minutes = plain
        is_plain = f"regexp_full_match({x}, '{pattern}')"
        if target.kind in ("DATE", "TIME", "TIMESTAMP_NTZ"):
            return f"CASE WHEN {is_plain} THEN {clock} ELSE make_timestamp({reading}.clock) END::{target.duckdb}"
        quick = f"struct_pack(clock := epoch_us({clock}), minutes := {minutes})"
        reading = f"CASE WHEN {is_plain} THEN {quick} ELSE {reading} END"
    return _from_reading(reading, target)


def read_by_row(x: str, target: SqlType, format_sql: str) -> str:
    """As `read`, with a format that can differ from row to row."""
    return _from_reading(_reading(x, target, format_sql), target)


def _zone_text(minutes: str, element: str) -> str:
    hours = f"CASE WHEN {minutes} < 0 THEN '-' ELSE '+' END || printf('%02d', abs({minutes}) // 60)"
    if element == "TZH":
        return f"({hours})"
    text = f"{hours} || '{':' if ':' in element else ''}' || printf('%02d', abs({minutes}) % 60)"
    return f"CASE WHEN {minutes} = 0 THEN 'Z' ELSE {text} END"


def _element_text(x: str, type_: SqlType, element: str) -> str:
    if element in _STRFTIME:
        return f"strftime({wall(x, type_)}, '{_STRFTIME[element]}')"
    if element.startswith("FF"):
        return f"left(strftime({wall(x, type_)}, '%f000'), {element[2:]})"
    return f"strftime({wall(x, type_)}, '%p')[1]" if element == "P" else _zone_text(offset(x, type_), element)


def write(sql: str, type_: SqlType, format_: str | None = None) -> str:
    parts = elements(output_format(type_.kind) if format_ is None else format_)

    def text(x: str) -> str:
        pieces = []
        for is_simple, run in groupby(parts, lambda part: part in _STRFTIME or part.startswith('"')):
            if not is_simple:
                pieces += [_element_text(x, type_, part) for part in run]
            elif pattern := "".join(_STRFTIME.get(part, part[1:].replace("%", "%%")) for part in run):
                pieces.append(f"strftime({wall(x, type_)}, {string(pattern)})")
        return f"({' || '.join(pieces)})" if pieces else f"CASE WHEN {x} IS NOT NULL THEN '' END"

    return let(sql, text)


def write_by_row(sql: str, type_: SqlType, format_sql: str) -> str:
    """As `write`, with a format that can differ from row to row."""

    def text(pair: str) -> str:
        x = f"({pair}).moment"
        cases = " ".join(f"WHEN '{element}' THEN {_element_text(x, type_, element)}" for element in ELEMENTS)
        pieces = f"list_transform(format_elements(({pair}).format), lambda part: CASE part {cases} ELSE part[2:] END)"
        return f"CASE WHEN {x} IS NOT NULL THEN array_to_string({pieces}, '') END"

    return let(f"struct_pack(moment := {sql}, format := {format_sql})", text)
