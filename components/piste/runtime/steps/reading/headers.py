"""Finds a delimited file's header among its first lines, and the declared columns in it."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ....contract.csv_lines import SEPARATORS, loosely
from ....contract.descriptions import Field, FileFormat
from ...secrecy import Secrecy
from .reader import MIXED_LINE_ENDS

_NUMBER_OR_TIME = re.compile(
    r"(?=.*\d)([\W\d]|[tze]|utc|[ap]m|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\b)+", re.IGNORECASE
)
_WITH_DIGITS = ("NUMBER", "FLOAT", "DATE", "TIME")


@dataclass(frozen=True)
class Header:
    """How to read a file. Files with equal headers are copied together."""

    record: int  # the rows come after this one
    separator: str
    width: int
    positions: tuple[int | None, ...]  # of each declared column, from 1; None for an optional one that is absent
    spaced: bool = False  # whether a space follows each separator
    ignored: tuple[str, ...] = field(default=(), compare=False)


class NoHeader(Exception):
    """Says why no line will do. What it quotes of the file is kept apart, since that may be a row."""

    def __init__(self, before: str, quoted: str = "", after: str = "") -> None:
        super().__init__(before + quoted + after)
        self._parts = before, quoted, after

    def told(self, secrecy: Secrecy) -> str:
        before, quoted, after = self._parts
        return before + (quoted and secrecy.quote(quoted)) + after


def find_header(lines: Sequence[tuple[int, str]], fields: Sequence[Field], file_format: FileFormat) -> Header:
    """The first of the numbered lines that names every required column, under any usual separator."""
    if not file_format.header:
        return Header(file_format.skip, file_format.separator, len(fields), tuple(range(1, len(fields) + 1)))
    lines = [line for line in lines if line[0] > file_format.skip]
    closest: tuple[int, list[str], list[str]] = (-1, [], [])
    for index, (record, _) in enumerate(lines):
        for separator in dict.fromkeys((file_format.separator, *SEPARATORS)):
            names = _split([text for _, text in lines[index:]], separator, file_format)
            found = _find_all(fields, names)
            missing = [f.name_in_file for f, at in zip(fields, found, strict=True) if not at and not f.optional]
            if any(found) and not missing:
                spaced = 0 < lines[index][1].count(f"{separator} ") == lines[index][1].count(separator)
                header = _header(record, separator, names, found, spaced)
                for _, text in lines[:index]:
                    if _looks_like_data(_split([text], separator, file_format), header, fields):
                        raise NoHeader(
                            "lines above the header look like data, such as ",
                            repr(text[:80]),
                            f"; put the header first, or give Csv header=False, or skip={record - 1} to leave them out",
                        )
                return header
            if (score := sum(map(bool, found))) > closest[0]:
                closest = score, names, missing or [fields[0].name_in_file]
    raise _explain(lines, *closest)


def _looks_like_data(values: list[str], header: Header, fields: Sequence[Field]) -> bool:
    """Whether a line could be a row. A title has words where numbers or dates belong, or fills one field of several."""
    filled = [number for number, value in enumerate(values, 1) if value]
    typed = [
        values[position - 1]
        for wanted, position in zip(fields, header.positions, strict=True)
        if position and position in filled and wanted.type.startswith(_WITH_DIGITS)
    ]
    if len(values) != header.width:
        return False
    if typed:
        return all(_NUMBER_OR_TIME.fullmatch(value[:60]) for value in typed)
    return len(filled) >= min(2, header.width)


def _header(record: int, separator: str, names: list[str], found: list[list[int]], spaced: bool) -> Header:
    if repeated := next((positions for positions in found if len(positions) > 1), None):
        raise NoHeader(f"the header has {names[repeated[0] - 1]!r} twice, as fields {repeated[0]} and {repeated[1]}")
    positions = tuple(at[0] if at else None for at in found)
    ignored = tuple(name or f"field {n} (no name)" for n, name in enumerate(names, 1) if n not in positions)
    return Header(record, separator, len(names), positions, spaced, ignored)


def _split(lines: list[str], separator: str, file_format: FileFormat) -> list[str]:
    """The first record's fields. A quoted name may go on over the next lines."""
    reader = csv.reader(
        (f"{line}\n" for line in lines),
        delimiter=separator,
        quotechar=file_format.quote or None,
        quoting=csv.QUOTE_MINIMAL if file_format.quote else csv.QUOTE_NONE,
        skipinitialspace=separator != " ",
    )
    try:
        return [name.strip() for name in next(reader)]
    except csv.Error:
        return []


def _find_all(fields: Sequence[Field], names: list[str]) -> list[list[int]]:
    """Each field's positions, under the strictest comparison that finds it."""
    found: list[list[int]] = [[] for _ in fields]
    for spelling in (str, str.casefold, loosely):
        taken = {position for positions in found for position in positions}
        index: dict[str, list[int]] = {}
        for position, name in enumerate(names, 1):
            if position not in taken:
                index.setdefault(spelling(name), []).append(position)
        for number, wanted in enumerate(fields):
            # A column without quotes has no case of its own to prefer.
            if not found[number] and (spelling is not str or wanted.source or not wanted.column.isupper()):
                found[number] = index.get(spelling(wanted.name_in_file), [])
    taken = {position for positions in found for position in positions}
    for number, wanted in enumerate(fields):
        if wanted.former and not found[number]:
            free = (position for position in range(1, len(names) + 1) if position not in taken)
            found[number] = [position for position in free if loosely(names[position - 1]) == loosely(wanted.former)]
    return found


def _explain(lines: Sequence[tuple[int, str]], score: int, names: list[str], missing: list[str]) -> NoHeader:
    first = lines[0][1] if lines else ""
    if not lines:
        return NoHeader("the file is empty: it has no header")
    if "\0" in first:
        return NoHeader("it is not UTF-8 text; save it as UTF-8, or give Csv its encoding=, as in 'utf-16le'")
    if "\r" in first.rstrip():
        return NoHeader(MIXED_LINE_ENDS)
    if not score:
        return NoHeader(
            f"no header names the columns {', '.join(missing[:10])}: the file begins ",
            repr(first[:80]),
            "; add a header, or pass Csv(header=False) or the separator=",
        )
    return NoHeader(
        f"the header lacks {', '.join(missing[:10])}: it has ",
        ", ".join(names[:50]),
        "; give the file's name for it in fields=, or list it in optional=",
    )
