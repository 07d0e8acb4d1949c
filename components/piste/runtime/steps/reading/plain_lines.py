"""Tells the delimited files in which every line is a row and every value is plainly spelled.

One pattern for the whole line proves that. The write then splits and casts such lines itself, so they are stored once.
It decides nothing else: a file with any other line is read value by value, which also finds what to say of it.
"""

from ....contract import csv_lines, scratch
from ....contract.conversions import plain
from ....contract.descriptions import Load
from ....contract.scratch import BAD, FILE, RECORD
from ....sql.column_types import parse_type
from ....sql.quoting import identifier, literal, literals
from .column_rules import or_default, required
from .headers import Header
from .reader import LINES


def as_declared(load: Load) -> Header:
    """The usual layout, for which the lines are tried before any header has been seen."""
    declared, count = load.file_format, len(load.fields)
    return Header(int(declared.header), declared.separator, count, tuple(range(1, count + 1)))


def can_be_plain(load: Load, header: Header) -> bool:
    declared, kinds = load.file_format, [parse_type(field.type) for field in load.fields]
    return (
        not (load.convert or declared.trim or declared.escape or declared.skip or header.spaced)
        and not (load.rules or load.where)
        and header.record == int(declared.header)
        and header.separator in csv_lines.SEPARATORS  # no plain value holds one of these
        and max(header.width, len(kinds)) <= plain.MAX_FIELDS
        and all(kind.base == "VARCHAR" or plain.spelling(kind, declared) for kind in kinds)
    )


def lines_with_headings(load: Load) -> str:
    """The FROM clause for `count_others`."""
    headings = f"SELECT {FILE} AS HEADED, {_bare(load)} AS HEADING FROM {LINES} WHERE {RECORD} = 1"
    return f"{LINES} LEFT JOIN ({headings}) h ON HEADED = {FILE}"


def count_others(load: Load, header: Header) -> str:
    """The aggregate that counts the lines below the header which are not plain rows."""
    declared = load.file_format
    tests = [f"REGEXP_LIKE(TEXT, {literal(_row(load, header))})", _is_data(load, header)]
    needed = _needed(load)
    for field, position in zip(load.fields, header.positions, strict=True):
        kind, is_needed = parse_type(field.type), field.column in needed
        if not position:
            tests += ["FALSE"] if is_needed else []
            continue
        text = _field(load, header, position)
        if kind.base == "VARCHAR":
            tests.append(f"IFF(LENGTH(TEXT) <= {kind.size}, TRUE, LENGTH({text}) <= {kind.size})")
        if is_needed and declared.nulls:
            has_quotes = declared.quote and any(declared.quote in word for word in declared.nulls)
            tests.append("FALSE" if has_quotes else f"TRIM({text}) NOT IN ({literals(declared.nulls)})")
    return f"SUM(IFF({RECORD} <= {header.record} OR {' AND '.join(tests)}, 0, 1))"


def typed(load: Load, fields: str) -> str:
    """A query like scratch.ROWS, from one with the fields of plain rows."""
    values = []
    for number, field in enumerate(load.fields, 1):
        text = f"NULLIF({scratch.field(number)}, '')" if load.file_format.empty_is_null else scratch.field(number)
        value = plain.value(text, parse_type(field.type), load.file_format)
        values.append(f"{or_default(load, field.column, field.type, value)} AS {identifier(field.column)}")
    return f"SELECT {FILE}, {RECORD}, NULL::NUMBER AS {BAD}, {', '.join(values)} FROM ({fields})"


def _needed(load: Load) -> set[str]:
    """The columns in which a plain row has a value."""
    return {*load.needs_one_of[:1], *required(load)}


def _bare(load: Load) -> str:
    return f"REPLACE(REPLACE(TEXT, '\ufeff', ''), {literal(load.file_format.quote or '')}, '')"


def _is_data(load: Load, header: Header) -> str:
    """Whether the line is not blank, a total or the header again. Its first character often tells."""
    declared, no_row = load.file_format, csv_lines.blank(header.separator, "")
    if declared.totals != "keep":
        no_row = f"({no_row})|({csv_lines.total(header.separator)})"
    evident, test = "LEFT(TEXT, 1) BETWEEN '0' AND '9'", f"NOT REGEXP_LIKE({_bare(load)}, {literal(no_row)}, 'i')"
    if declared.header:
        evident, test = f"{evident} AND LEFT(TEXT, 1) <> LEFT(HEADING, 1)", f"{test} AND {_bare(load)} <> HEADING"
    return f"IFF({evident}, TRUE, {test})"


def _row(load: Load, header: Header) -> str:
    declared, separator = load.file_format, header.separator
    quote, by_position = declared.quote or "", dict(zip(header.positions, load.fields, strict=True))
    words = (word for word in declared.nulls if word and word == word.strip())
    nulls = [csv_lines.escaped(word) for word in words if not {separator, quote} & set(word)]
    parts, needed = [], _needed(load)
    for position in range(1, header.width + 1):
        field = by_position.get(position)
        is_needed = field is not None and field.column in needed
        if field and (spelling := plain.spelling(parse_type(field.type), declared)):
            bare = inside = f"({'|'.join([spelling, *nulls])}){'' if is_needed else '?'}"
        else:
            times = "+" if is_needed else "*"
            bare, inside = f"[^{quote}{separator}\r]{times}", f"([^{quote}\r]|{quote}{quote}){times}"
        parts.append(f"({bare}|{quote}{inside}{quote})" if quote else bare)
    return csv_lines.escaped(separator).join(parts)


def _field(load: Load, header: Header, position: int) -> str:
    """Its text, in which any quotes are still doubled."""
    quote, split = load.file_format.quote, f"SPLIT_PART(TEXT, {literal(header.separator)}, {position})"
    if not quote:
        return split
    enclosed, ends = f"SPLIT_PART({marked(header, quote)}, '\\n', {position})", literal(f"^{quote}|{quote}$")
    inside = f"REGEXP_REPLACE({enclosed}, {ends}, '')"
    return f"IFF(CONTAINS(TEXT, {literal(quote)}), {inside}, {split})"


def marked(header: Header, quote: str) -> str:
    """TEXT with a line break after each field. No line holds one, so it can stand for the separators outside quotes."""
    field = literal(csv_lines.whole_field(header.separator, quote) + csv_lines.escaped(header.separator))
    return f"REGEXP_REPLACE(TEXT || {literal(header.separator)}, {field}, '\\\\1\\n')"
