"""Reads CSV and its relatives.

The files are copied as whole lines, which gives their content keys and headers in a few statements however many files
there are. Most are then split into fields in SQL. The others are copied again, and Snowflake's parser splits them.
Where all lines are plain (see plain_lines.py), none has its shape looked at again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple

from ....contract import csv_lines, scratch
from ....contract.csv_lines import MAX_LINES_ABOVE_HEADER
from ....contract.scratch import FILE, RECORD, SHAPE
from ....sql.batches import NAMES_PER_STATEMENT, batches
from ....sql.quoting import literal, literals
from . import left_out, plain_lines
from .headers import Header, NoHeader, find_header
from .reader import ALL_LINES, LINES, MAX_FILES_NAMED, VERBATIM, Reader

LAYOUTS = "PISTE_LAYOUTS"
RAW = "PISTE_RAW"
GATHERED = "PISTE_GATHERED"

MAX_HEADER_LENGTH = 65_536
MAX_LAYOUTS_AT_ONCE = 8
MAX_FIELDS_AT_ONCE = 1_000

# Past these the parser is quicker: SQL reads a line from its start for each field, and quotes with a pattern.
MAX_FIELDS_SPLIT = 32
MAX_SHARE_QUOTED = 0.25

FIELDS_COMPARED = MAX_FIELDS_SPLIT + 1  # to tell a repeated header or a total

_A_TOTAL = "looks like a total; give Csv totals='skip' to leave such rows out, or totals='keep' to load them"


class _Way(Enum):
    SPLIT = auto()
    COPY = auto()
    COPY_TWICE = auto()


class _Lines(NamedTuple):
    """How many of a file's lines are of each kind."""

    all: int = 0
    spaced: int = 0  # with a space after a separator
    quoted: int = 0
    broken: int = 0  # quoted, and not one whole record
    empty_quotes: int = 0
    not_plain: int | None = None  # if they are laid out as declared


class _Tests(NamedTuple):
    """The SQL that tells a record's shape."""

    empty: str
    short: str
    long: str


class DelimitedReader(Reader):
    _lines: dict[str, _Lines]
    _first_lines: dict[str, str | None] | None = None
    _split_files: dict[int, str]  # by layout, the condition for its lines
    _any_split = ""  # the condition for all of those, if they are in LAYOUTS
    _width = 0

    def scan(self) -> None:
        counts = "0, 0, 0"
        if quote := self.load.file_format.quote:
            record = literal(csv_lines.whole_record(self.load.file_format.separator, quote))
            quoted = f"CONTAINS(TEXT, {literal(quote)})"
            tests = ("TRUE", f"NOT REGEXP_LIKE(TEXT, {record})", f"CONTAINS(TEXT, {literal(quote * 2)})")
            counts = ", ".join(f"SUM(IFF({quoted}, IFF({test}, 1, 0), 0))" for test in tests)
        separators = dict.fromkeys((self.load.file_format.separator, ",", ";", "|"))
        spaced = " OR ".join(f"CONTAINS(TEXT, {literal(f'{separator} ')})" for separator in separators)
        usual, source, not_plain, first = plain_lines.as_declared(self.load), LINES, "NULL", "NULL"
        if plain_lines.can_be_plain(self.load, usual):
            source, not_plain = plain_lines.lines_with_headings(self.load), plain_lines.count_others(self.load, usual)
        if are_few := len(self.files) <= NAMES_PER_STATEMENT:
            first = f"MAX(IFF({RECORD} = 1, LEFT(NVL(TEXT, ''), {MAX_HEADER_LENGTH}), NULL))"
        rows = self.summarize_lines(
            f"SELECT {FILE}, HASH_AGG({RECORD}, TEXT), COUNT(*), SUM(IFF({spaced}, 1, 0)), {counts}, {not_plain}, "
            f"{first} FROM {source} GROUP BY 1"
        )
        for row in rows:
            self.files[row[0]].content_key = str(row[1])
        self._lines = {row[0]: _Lines(*tuple(row)[2:-1]) for row in rows}
        self._first_lines = {row[0]: row[-1] for row in rows} if are_few else None

    def fields(self) -> str | None:
        groups: dict[tuple[Header, _Way], list[str]] = {}
        for path, header in self._headers().items():
            lines = self._lines.get(path, _Lines())
            # Spaces after the separators belong to no value if the header has them, and so do most rows.
            layout = replace(header, spaced=header.spaced and 2 * lines.spaced > lines.all)
            groups.setdefault((layout, self._way(layout, lines)), []).append(path)
            self.files[path].undeclared = [*map(self.account.secrecy.name, header.ignored[: left_out.MAX_NAMES + 1])]
        layouts = [(number, header, way, paths) for number, ((header, way), paths) in enumerate(groups.items(), 1)]
        self.is_plain = len(layouts) <= MAX_LAYOUTS_AT_ONCE and all(
            self._are_plain(header, paths) for _, header, _, paths in layouts
        )
        for _, header, _, paths in layouts if self.is_plain else ():
            for path in paths:
                self.files[path].rows = self._lines.get(path, _Lines()).all - header.record
        self._split_files = self._conditions({n: paths for n, _, way, paths in layouts if way is _Way.SPLIT})
        if widths := [header.width for header, way in groups if way is not _Way.SPLIT]:
            self._width = max(widths) + 1
            self.create(RAW, ["LAYOUT NUMBER(9,0)", *(f"F{n} VARCHAR" for n in range(1, self._width + 1))])
        return self._gathered(
            [
                self._split(number, header) if way is _Way.SPLIT else self._copied(number, header, way, paths)
                for number, header, way, paths in layouts
            ]
        )

    def _are_plain(self, header: Header, paths: Sequence[str]) -> bool:
        load, found = self.load, [self._lines.get(path, _Lines()) for path in paths]
        is_usual_separator = header.separator == load.file_format.separator
        if any(lines.broken or (lines.quoted and not is_usual_separator) for lines in found):
            return False
        if not plain_lines.can_be_plain(load, header):
            return False
        if header == plain_lines.as_declared(load):
            return all(lines.not_plain == 0 for lines in found)
        others = f"SELECT {FILE} FROM {plain_lines.lines_with_headings(load)} GROUP BY 1"
        rows = self.account.run(f"{others} HAVING {plain_lines.count_others(load, header)} > 0")
        return {row[0] for row in rows}.isdisjoint(paths)

    def _conditions(self, layouts: Mapping[int, Sequence[str]]) -> dict[int, str]:
        """For each layout, the SQL that is true of its files' lines."""
        rows = [(path, number) for number, paths in layouts.items() for path in paths]
        if len(layouts) == 1 and len(rows) == len(self.files):
            return dict.fromkeys(layouts, "TRUE")
        if len(rows) <= MAX_FILES_NAMED:
            return {number: f"r.{FILE} IN ({literals(paths)})" for number, paths in layouts.items()}
        self.account.run(f"CREATE OR REPLACE TEMPORARY TABLE {LAYOUTS} ({FILE} VARCHAR, LAYOUT NUMBER(9,0))")
        for batch in batches(rows):
            self.account.run(f"INSERT INTO {LAYOUTS} VALUES {', '.join(f'({literals(row)})' for row in batch)}")
        self._any_split = f"r.{FILE} IN (SELECT {FILE} FROM {LAYOUTS})"
        return {number: f"r.{FILE} IN (SELECT {FILE} FROM {LAYOUTS} WHERE LAYOUT = {number})" for number in layouts}

    def _gathered(self, queries: Sequence[str]) -> str:
        """One query for all layouts. Many go through a table, so that no statement grows with their number."""
        count = len(self.load.fields)
        at_once = max(1, min(MAX_LAYOUTS_AT_ONCE, MAX_FIELDS_AT_ONCE // max(count, self._width)))
        unions = ["\nUNION ALL\n".join(queries[n : n + at_once]) for n in range(0, len(queries), at_once)]
        if len(unions) <= 1:
            return "".join(unions)
        self.create(GATHERED, [f"{name} VARCHAR" for name in (SHAPE, *map(scratch.field, range(1, count + 1)))])
        for union in unions:
            self.account.run(f"INSERT INTO {GATHERED} {union}")
        return f"SELECT * FROM {GATHERED}"

    def places(self, paths: Sequence[str]) -> str:
        # Snowflake numbers records, so blank lines and line breaks inside quotes have to be counted back in.
        self.create(ALL_LINES, ["TEXT VARCHAR"])
        self.copy_numbered_by_line(ALL_LINES, paths)
        records = []
        if split := self._any_split or " OR ".join(self._split_files.values()):
            records.append(f"SELECT {FILE}, {RECORD}, 0 AS BREAKS FROM {LINES} r WHERE {split}")
        if self._width:

            def count(line_ends: str) -> str:
                fields = ", ".join(f"NVL(F{n}, ''), ','" for n in range(1, self._width + 1))
                return f"REGEXP_COUNT(CONCAT({fields}), '{line_ends}')"

            breaks, returns = count("(\\r?\\n)+"), count("\\r+")
            if by_cr := sorted(self.cr_ended.intersection(paths)):
                breaks = f"IFF({FILE} IN ({literals(by_cr)}), {returns}, {breaks})"
            records.append(f"SELECT {FILE}, {RECORD}, {breaks} AS BREAKS FROM {RAW} WHERE LAYOUT > 0")
        through_file = f"OVER (PARTITION BY {FILE} ORDER BY {RECORD})"
        return (
            f"SELECT r.{FILE}, r.{RECORD}, l.{RECORD} AS PLACE FROM ("
            f"SELECT {FILE}, {RECORD}, SUM(1 + BREAKS) {through_file} - BREAKS AS NTH "
            f"FROM ({' UNION ALL '.join(records)}) WHERE {FILE} IN (SELECT {FILE} FROM {ALL_LINES})) r JOIN ("
            f"SELECT {FILE}, {RECORD}, ROW_NUMBER() {through_file} AS NTH FROM {ALL_LINES} WHERE TEXT <> '') l "
            f"ON l.{FILE} = r.{FILE} AND l.NTH = r.NTH"
        )

    def _headers(self) -> dict[str, Header]:
        """Looks at each file's first line, and further only where that is no header."""
        headers: dict[str, Header] = {}
        pending = self.wanted()
        for depth in (1, MAX_LINES_ABOVE_HEADER + 1):
            for batch in batches(pending):
                heads = self._heads(batch, depth)
                for path in batch:
                    try:
                        headers[path] = find_header(heads.get(path, []), self.load.fields, self.load.file_format)
                    except NoHeader as reason:
                        self.files[path].fault = reason.told(self.account.secrecy) if depth > 1 else None
            pending = [path for path in pending if path not in headers]
        return headers

    def _heads(self, paths: Sequence[str], depth: int) -> dict[str, list[tuple[int, str]]]:
        if depth == 1 and self._first_lines is not None:
            return {path: [(1, line)] for path in paths if (line := self._first_lines.get(path)) is not None}
        length = MAX_HEADER_LENGTH if depth == 1 else 2_000 + 60 * len(self.load.fields)
        rows = self.account.run(
            f"SELECT {FILE}, {RECORD}, LEFT(TEXT, {length}) FROM {LINES} "
            f"WHERE {RECORD} <= {depth} AND {FILE} IN ({literals(paths)}) ORDER BY 1, 2"
        )
        return {path: [(row[1], row[2] or "") for row in head] for path, head in groupby(rows, lambda row: row[0])}

    def _way(self, header: Header, lines: _Lines) -> _Way:
        declared = self.load.file_format
        simple_quotes = not lines.broken and header.separator == declared.separator
        few_quotes = lines.quoted <= lines.all * MAX_SHARE_QUOTED * simple_quotes
        if few_quotes and header.width <= MAX_FIELDS_SPLIT and not (declared.trim or declared.escape or header.spaced):
            return _Way.SPLIT
        return _Way.COPY_TWICE if lines.empty_quotes else _Way.COPY

    def _split(self, number: int, header: Header) -> str:
        """The fields of files in which each line is one record."""
        quote, separator = self.load.file_format.quote, literal(header.separator)
        lines = f"{LINES} r WHERE {self._split_files[number]}"
        positions = range(1, header.width + 1)

        def select(source: str, text: str, between: str, value: str) -> str:
            parts = ", ".join(f"SPLIT_PART({text}, {between}, {n}) AS F{n}" for n in positions)
            count = f"LENGTH({text}) - LENGTH(REPLACE({text}, {between}, '')) + 1"
            rows = f"(SELECT {FILE}, {RECORD}, TEXT, {count} AS WIDTH, {parts} FROM {source}) r"
            empty = f"REGEXP_LIKE(TEXT, {literal(csv_lines.blank(header.separator, quote))})"
            tests = _Tests(empty, f"WIDTH < {header.width}", f"WIDTH > {header.width}")
            return self._select(header, rows, value, "TEXT", lines, tests)

        if not quote:
            return select(lines, "TEXT", separator, "NULLIF(F{0}, '')")
        marked, mark = plain_lines.marked(header, quote), literal(quote)
        quoted = f"(SELECT {FILE}, {RECORD}, TEXT, {marked} AS MARKED FROM {lines} AND CONTAINS(TEXT, {mark}))"
        inside = f"REPLACE(SUBSTR(F{{0}}, 2, LENGTH(F{{0}}) - 2), {literal(quote * 2)}, {mark})"
        return "\nUNION ALL\n".join(
            [
                select(f"{lines} AND NOT CONTAINS(TEXT, {mark})", "TEXT", separator, "NULLIF(F{0}, '')"),
                select(
                    f"(SELECT *, LEFT(MARKED, LENGTH(MARKED) - 1) AS BROKEN FROM {quoted})",
                    "BROKEN",
                    "'\\n'",
                    f"IFF(STARTSWITH(F{{0}}, {mark}), {inside}, NULLIF(F{{0}}, ''))",
                ),
            ]
        )

    def _copied(self, number: int, header: Header, way: _Way, paths: Sequence[str]) -> str:
        """Copies the files of one layout, and returns the query for their fields.

        In copy `r` an empty field is '', so NULL means that the record is too short. That hides the difference
        between an empty field (NULL) and "" (empty text), so files that may hold "" get a second copy, `v`.
        """
        self._copy_fields(number, header, paths, empty_as_null=False)
        rows, value = f"(SELECT * FROM {RAW} WHERE LAYOUT = {number}) r", "NULLIF(r.F{0}, '')"
        if way is _Way.COPY_TWICE:
            self._copy_fields(-number, header, paths, empty_as_null=True)
            rows += f" JOIN {RAW} v ON v.LAYOUT = {-number} AND v.{FILE} = r.{FILE} AND v.{RECORD} = r.{RECORD}"
            value = "v.F{0}"
        positions = range(1, header.width + 2)
        rest = (f"NVL({literal(header.separator)} || r.F{n}, '')" for n in positions[1:FIELDS_COMPARED])
        all_text = ", ".join(f"NVL(r.F{n}, '')" for n in positions)
        tests = _Tests(
            f"TRIM(CONCAT({all_text})) = ''", f"r.F{header.width} IS NULL", f"r.F{header.width + 1} IS NOT NULL"
        )
        line = f"CONCAT(r.F1, {', '.join(rest)})"
        return self._select(header, rows, value, line, f"{RAW} r WHERE r.LAYOUT = {number}", tests)

    def _select(self, header: Header, rows: str, value: str, line: str, records: str, tests: _Tests) -> str:
        """`rows` is a FROM clause, and `value` a field, with {0} for its position.

        `line` is a record as text, also in `records`, a FROM and a WHERE clause that include the headers.
        """
        declared = self.load.file_format
        values = ", ".join(
            f"{value.format(position) if position else 'NULL::VARCHAR'} AS {scratch.field(index)}"
            for index, position in enumerate(header.positions, 1)
        )
        if self.is_plain:
            return f"SELECT r.{FILE}, r.{RECORD}, {values} FROM {rows} WHERE r.{RECORD} > {header.record}"
        is_total = f"REGEXP_LIKE({line}, {literal(csv_lines.total(header.separator))}, 'i')"
        expected = f"the {header.width} " + ("of the header" if declared.header else "declared columns")
        shapes = {tests.empty: left_out.EMPTY, f"r.{RECORD} <= {header.record}": left_out.AT_THE_TOP}
        if declared.header and header.width > 1:
            # As where files were joined end to end, each with its BOM. Each file is compared with its own header.
            bare = f"REPLACE(REPLACE({line}, '\ufeff', ''), {literal(declared.quote)}, '')"
            headings = f"SELECT r.{FILE} AS HEADED, {bare} AS HEADING FROM {records} AND r.{RECORD} = {header.record}"
            rows += f" LEFT JOIN ({headings}) h ON h.HEADED = r.{FILE}"
            shapes[f"{bare} = h.HEADING"] = left_out.HEADER_AGAIN
        if declared.totals != "keep":
            shapes[is_total] = left_out.TOTAL if declared.totals == "skip" else _A_TOTAL
        shapes[tests.short] = f"has fewer fields than {expected}"
        shapes[tests.long] = f"has more fields than {expected}; a value that holds {header.separator!r} needs quotes"
        shape = " ".join(f"WHEN {test} THEN {literal(words)}" for test, words in shapes.items())
        if declared.header:
            rows += f" WHERE r.{RECORD} <> {header.record}"
        return f"SELECT r.{FILE}, r.{RECORD}, CASE {shape} END AS {SHAPE}, {values} FROM {rows}"

    def _copy_fields(self, layout: int, header: Header, paths: Sequence[str], empty_as_null: bool) -> None:
        declared = self.load.file_format
        options = (
            f"{VERBATIM} FIELD_DELIMITER = {literal(header.separator)} ENCODING = {literal(declared.encoding)} "
            f"FIELD_OPTIONALLY_ENCLOSED_BY = {literal(declared.quote) if declared.quote else 'NONE'} "
            f"ESCAPE = {literal(declared.escape) if declared.escape else 'NONE'} "
            f"TRIM_SPACE = {literal(declared.trim or header.spaced)} "
            f"SKIP_BLANK_LINES = TRUE EMPTY_FIELD_AS_NULL = {literal(empty_as_null)}"
        )
        self.copy(RAW, [str(layout), *(f"${position}" for position in range(1, self._width + 1))], paths, options)
