"""Finds how a table's rows differ from those that a test expects."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, time
from decimal import Decimal
from functools import cache
from os.path import commonprefix
from typing import Any
from unittest.mock import ANY

import pytest

from piste.client.errors import ClientError
from piste.sql.column_types import ColumnType
from piste.testing.tables import GivenRow, Table, as_dicts, key_of, misfit, position_of
from piste.testing.values import as_stored, comparable

Row = tuple[Any, ...]

MAX_LOOSE_ROWS = 300

_APPROX = tuple(type(pytest.approx(example)) for example in (0, Decimal(0), [0], {0: 0}))
MAX_ROWS = 10  # of each sort
MAX_COLUMNS = 12
MAX_CHARACTERS = 60


@dataclass
class Difference:
    """How actual rows differ from expected ones.

    `key` holds the positions of the columns that name a row. A change is an expected row and the actual one.
    """

    names: list[str]
    types: list[ColumnType]
    key: list[int]
    matched: int = 0
    changed: list[tuple[Row, Row]] = field(default_factory=list)
    missing: list[Row] = field(default_factory=list)
    unexpected: list[Row] = field(default_factory=list)
    misplaced: tuple[int, Row, Row] | None = None  # the first, if only the order is wrong

    def __bool__(self) -> bool:
        return bool(self.changed or self.missing or self.unexpected or self.misplaced)

    def differing(self, expected: Row, actual: Row) -> list[int]:
        return [at for at, kind in enumerate(self.types) if not _fits(expected[at], actual[at], kind)]

    def identity(self, row: Row, positions: Iterable[int]) -> Hashable:
        return tuple(row[at] is ANY or _comparable(row[at], self.types[at]) for at in positions)


def compare(
    subject: str,
    table: Table,
    expected: Iterable[GivenRow],
    columns: Sequence[str] | None = None,
    key: Sequence[str] = (),
    ordered: bool = False,
) -> Difference:
    """Compares `columns`, or else those that the expected dicts name, or else all."""
    given = as_dicts(expected, list(map(key_of, table.names)) if columns is None else columns, subject)
    keys = list(columns if columns is not None else given[0] if given else map(key_of, table.names))
    if not keys:
        raise ClientError(f"no column of {subject} would be compared; name at least one")
    places = [position_of(each, table.names, subject) for each in keys]
    names, types = [table.names[at] for at in places], [table.types[at] for at in places]
    if len(set(names)) < len(names):
        raise ClientError(f"a column of {subject} comes twice in {', '.join(keys)}; give one an alias")
    wanted, name_of = [], cache(lambda each: table.names[position_of(each, table.names, subject)])
    for number, row in enumerate(given, 1):
        by_name = {name_of(each): value for each, value in row.items()}
        if odd := (set(names) - by_name.keys() if columns is not None else set(names) ^ by_name.keys()):
            raise ClientError(
                f"row {number} of {subject} does not name the same columns as the others: {key_of(min(odd))}; "
                "give each row the same, with None for NULL or mock.ANY for anything"
            )
        wanted.append(tuple(_expected(subject, number, *it, by_name[it[0]]) for it in zip(names, types, strict=True)))
    actual = [tuple(row[at] for at in places) for row in table.rows]
    found = Difference(names, types, [position_of(each, names, f"the part of {subject} compared") for each in key])
    _match(found, wanted, actual)
    _pair_changes(found)
    if ordered and not found:
        pairs = enumerate(zip(wanted, actual, strict=True), 1)
        found.misplaced = next(((number, *pair) for number, pair in pairs if found.differing(*pair)), None)
    return found


def _is_matcher(value: Any) -> bool:
    return value is ANY or type(value) in _APPROX


def _holds_matcher(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_matcher, value.values() if isinstance(value, dict) else value))
    return _is_matcher(value)


def _expected(subject: str, number: int, name: str, kind: ColumnType, value: Any) -> Any:
    try:
        return value if _is_matcher(value) else as_stored(value, kind)
    except ValueError as error:
        raise misfit(subject, number, name, value, error) from None


def _comparable(value: Any, kind: ColumnType) -> Hashable:
    return id(value) if _holds_matcher(value) else comparable(value, kind)


def _fits(expected: Any, actual: Any, kind: ColumnType) -> bool:
    if not _holds_matcher(expected):
        return comparable(expected, kind) == comparable(actual, kind)
    about = getattr(expected, "expected", None)  # approx cannot take a float from a Decimal
    if isinstance(actual, Decimal | float) and isinstance(about, Decimal | float | int):
        actual = Decimal(actual) if isinstance(about, Decimal) else float(actual)
    return bool(expected == actual)


def _match(found: Difference, wanted: list[Row], actual: list[Row]) -> None:
    """Rows are grouped by the columns that hold no matcher, so only a group's rows are tried against each other."""
    everywhere = range(len(found.names))
    ignored = {at for at in everywhere if all(row[at] is ANY for row in wanted)}
    loose = {at for at in everywhere if any(_holds_matcher(row[at]) for row in wanted)} - ignored
    exact = [at for at in everywhere if at not in loose | ignored]
    groups: dict[Hashable, tuple[list[Row], list[Row]]] = defaultdict(lambda: ([], []))
    for side, rows in enumerate((wanted, actual)):
        for row in rows:
            groups[found.identity(row, exact)][side].append(row)
    for ours, theirs in groups.values():
        same = range(min(len(ours), len(theirs)))
        partners = _partners(found, ours, theirs) if loose else dict(zip(same, same, strict=True))
        taken = set(partners.values())
        found.matched += len(partners)
        found.missing += [row for at, row in enumerate(ours) if at not in taken]
        found.unexpected += [row for at, row in enumerate(theirs) if at not in partners]


def _partners(found: Difference, wanted: list[Row], actual: list[Row]) -> dict[int, int]:
    """The expected row of each actual one, for as many as can be. A matcher gives up a row that another needs."""
    if len(wanted) > MAX_LOOSE_ROWS:
        raise ClientError(
            f"over {MAX_LOOSE_ROWS} expected rows differ only in columns that hold approx or ANY; "
            "compare a column that tells them apart too"
        )
    fitting = [[at for at, row in enumerate(actual) if not found.differing(each, row)] for each in wanted]
    partners: dict[int, int] = {}

    def place(expected: int, tried: set[int]) -> bool:
        for at in sorted(fitting[expected], key=partners.__contains__):
            if at not in tried:
                tried.add(at)
                if at not in partners or place(partners[at], tried):
                    partners[at] = expected
                    return True
        return False

    for expected in range(len(wanted)):
        place(expected, set())
    return partners


def _pair_changes(found: Difference) -> None:
    """A missing row and an unexpected one are a change if they alone have their key, the first column by default."""
    found.key = found.key or [0]
    sides = [[found.identity(row, found.key) for row in rows] for rows in (found.missing, found.unexpected)]
    ours, theirs = map(Counter, sides)
    paired = {identity for identity in ours if ours[identity] == theirs[identity] == 1}
    missing, unexpected = (
        list(zip(identities, rows, strict=True))
        for identities, rows in zip(sides, (found.missing, found.unexpected), strict=True)
    )
    actual = dict(unexpected)
    found.changed = [(row, actual[identity]) for identity, row in missing if identity in paired]
    found.missing = [row for identity, row in missing if identity not in paired]
    found.unexpected = [row for identity, row in unexpected if identity not in paired]


def describe(subject: str, found: Difference) -> str:
    """The message of a failed test. Its size is bounded, whatever the table's."""
    subject = _clipped(" ".join(subject.split()), limit=2 * MAX_CHARACTERS)
    if found.misplaced:
        number, expected, actual = found.misplaced
        return (
            f"{subject} has the expected rows in another order, from row {number}\n"
            f"  expected    {_row(found, expected)}\n  got         {_row(found, actual)}"
        )
    lines = {
        "changed": [_change(found, *pair) for pair in found.changed[:MAX_ROWS]],
        "missing": [_row(found, row) for row in found.missing[:MAX_ROWS]],
        "unexpected": [_row(found, row) for row in found.unexpected[:MAX_ROWS]],
    }
    counts = {sort: len(getattr(found, sort)) for sort in lines}
    told = [f"{count:,} {sort}" for sort, count in counts.items() if count]
    report = [f"the rows of {subject} differ: {', '.join(told)}, {found.matched:,} as expected"]
    for sort, shown in lines.items():
        more = [f"... and {counts[sort] - MAX_ROWS:,} more"] if counts[sort] > MAX_ROWS else []
        report += [f"  {sort:<10}  {line}" for line in (*shown, *more)]
    return "\n".join(report)


def _row(found: Difference, row: Row, positions: Iterable[int] | None = None) -> str:
    chosen = range(len(row)) if positions is None else positions
    return _listed([f"{key_of(found.names[at])}={_clipped(_shown(row[at]))}" for at in chosen], ", ")


def _change(found: Difference, expected: Row, actual: Row) -> str:
    cells = []
    for at in found.differing(expected, actual):
        got, wanted = _shown(actual[at]), _shown(expected[at])
        start = len(commonprefix([got, wanted])) - MAX_CHARACTERS // 3  # noqa: RUF071 (text, not paths)
        cells.append(f"{key_of(found.names[at])} is {_clipped(got, start)}, expected {_clipped(wanted, start)}")
    return f"{_row(found, actual, found.key)}: {_listed(cells, '; ')}"


def _listed(cells: list[str], separator: str) -> str:
    more = [f"and {len(cells) - MAX_COLUMNS} more columns"] if len(cells) > MAX_COLUMNS else []
    return separator.join([*cells[:MAX_COLUMNS], *more])


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key!r}: {_shown(value[key])}' for key in sorted(value, key=str))}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, Decimal):
        return format(value, "f")
    return str(value) if isinstance(value, date | time) else repr(value)


def _clipped(text: str, start: int = 0, limit: int = MAX_CHARACTERS) -> str:
    """The text cut to `limit`, keeping the part that begins at `start`."""
    if len(text) <= limit:
        return text
    start = max(start, 0)
    return f"{'...' if start > 0 else ''}{text[start : start + limit]}{'...' if start + limit < len(text) else ''}"
