"""Reads a CSV file into text columns, and checks each record's width."""

import io
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from piste.local.files.csv_exact import Record, Splitter, shown
from piste.local.files.format_options import FileFormat
from piste.local.files.records import UNDECODED, BadRow, Lines, Place, Problem, Scan, UnreadableFile, text_rows

# A file is read in pieces, so that one odd record costs only its piece the fast reader.
PIECE_CHARACTERS = 2**18


@dataclass(frozen=True)
class Expected:
    """The columns that records are read for. A query takes records of any width; a table does not."""

    labels: Sequence[str]
    any_width: bool = False


def read_csv(text: str, options: FileFormat, expected: Expected, *, fast: bool = True) -> Scan:
    return _Reader(text, options, expected).read(fast=fast)


class _Reader:
    def __init__(self, text: str, options: FileFormat, expected: Expected) -> None:
        self._text, self._options, self._labels = text, options, expected.labels
        self._splitter, self._lines = Splitter(text, options), Lines(text)
        self._start = _after_lines(text, options.skip_header)
        self._header = self._read_header() if options.parse_header else []
        first = next((record for record in self._splitter.records(self._start) if not record.blank), None)
        self._width = len(first.fields) if first and not first.problem else len(self._labels)
        # Even where their width need not be the table's, the records of one file must be alike.
        alike = len(self._header) or self._width
        required = len(self._labels) if options.error_on_column_count_mismatch else alike
        self._required = None if expected.any_width else required
        self._pieces: list[tuple[int, int, int]] = []  # the first row of each, and where it starts and ends
        self._record_starts: dict[int, list[int]] = {}

    def read(self, *, fast: bool) -> Scan:
        tables = [text_rows([], [])]
        bad_rows: list[BadRow] = []
        start, row = self._start, 1
        while start < len(self._text):
            end, first_row = self._piece_end(start), row
            piece = self._text[start:end]
            if fast and (columns := read_columns(piece, self._options, self._required or self._width)):
                row += len(columns[0])
                tables.append(text_rows(pa.arange(first_row, row), columns))
            else:
                good: dict[int, list[str | None]] = {}
                for record in self._splitter.records(start, end):
                    if self._fits(record):
                        good[row] = record.fields
                    else:
                        bad_rows.append(self._bad_row(row, record))
                    row, end = row + 1, max(end, record.end)
                columns = [pa.array(column, pa.string()) for column in zip_longest(*good.values())]
                tables.append(text_rows(list(good), columns))
            self._pieces.append((first_row, start, end))
            start = end
        return Scan(pa.concat_tables(tables, promote_options="default"), bad_rows, self._header, self._locate)

    def _read_header(self) -> list[str]:
        if not (names := next(self._splitter.records(self._start), None)):
            return []
        if names.problem:
            raise UnreadableFile(names.problem)
        if self._options.error_on_column_count_mismatch and len(names.fields) != len(self._labels):
            raise UnreadableFile(_count_mismatch(len(names.fields), len(self._labels)))
        self._start = names.end
        return [name or "" for name in names.fields]

    def _piece_end(self, start: int) -> int:
        """Just after a line, if possible outside quotes. It is a guess: the fast reader takes only whole records."""
        text, quote = self._text, self._options.quote
        if self._options.record_delimiter != "\n":
            return len(text)
        end = text.find("\n", start + PIECE_CHARACTERS) + 1 or len(text)
        quotes = text.count(quote, start, end) if quote else 0
        while quote and quotes % 2 and end < min(len(text), start + 2 * PIECE_CHARACTERS):
            line_end = text.find("\n", end) + 1 or len(text)
            end, quotes = line_end, quotes + text.count(quote, end, line_end)
        return end

    def _fits(self, record: Record) -> bool:
        takes_blanks = self._options.as_format_1 and not self._options.field_delimiter and len(self._labels) == 1
        if record.problem or (record.blank and not takes_blanks):
            return False
        return self._required in (None, len(record.fields))

    def _bad_row(self, row: int, record: Record) -> BadRow:
        found, required, options = len(record.fields), self._required, self._options
        at = record.start + len(self._text[record.start : record.end].removesuffix(options.record_delimiter or ""))
        if record.problem:
            problem, column, at = record.problem, found + 1, record.problem_at
        elif required and found == self._width and not record.blank:
            problem, column = _count_mismatch(found, required), min(found, required)
        elif required and found > required:
            found_instead = f"Field delimiter '{shown(options.field_delimiter)}' found"
            message = f"{found_instead} while expecting record delimiter '{shown(options.record_delimiter)}'"
            problem, column, at = (
                Problem(100016, message),
                required,
                self._splitter.split(record.start)[1][required] - 1,
            )
        else:
            label = self._labels[found] if found < len(self._labels) else f"${found + 1}"
            problem = Problem(100068, f"End of record reached while expected to parse column '{label}'")
            column = found + 1
        return BadRow(row, problem, self._lines.place(at, record.start, record.end), column)

    def _locate(self, row: int, field: int | None) -> Place:
        first_row, start, end = self._pieces[bisect_right(self._pieces, row, key=lambda piece: piece[0]) - 1]
        if start not in self._record_starts:
            self._record_starts[start] = [record.start for record in self._splitter.records(start, end)]
        record, offsets = self._splitter.split(self._record_starts[start][row - first_row])
        at = offsets[field - 1] if field and field <= len(offsets) else record.start
        return self._lines.place(at, record.start, record.end)


def _after_lines(text: str, count: int) -> int:
    """Where the header ends. SKIP_HEADER counts lines, whatever the delimiters and quotes are."""
    start = 0
    for _ in range(count):
        start = text.find("\n", start) + 1
        if not start:
            return len(text)
    return start


def _count_mismatch(found: int, wanted: int) -> Problem:
    return Problem(
        100080,
        f"Number of columns in file ({found}) does not match that of the corresponding table ({wanted}), "
        "use file format option error_on_column_count_mismatch=false to ignore this error",
    )


def read_columns(text: str, options: FileFormat, width: int) -> list[pa.Array] | None:
    """The columns of `text` if every record is well formed and `width` fields wide, else None.

    It is pyarrow that reads them, so only text on which pyarrow and Snowflake are sure to agree.
    """
    delimiter = options.field_delimiter or ""
    escapes = [escape for escape in (options.escape, options.escape_unenclosed) if escape]
    whole_lines = width == 1 and not (delimiter or options.quote or options.trim_space)
    if (
        options.record_delimiter != "\n"
        or not (whole_lines or (len(delimiter) == 1 and delimiter.isascii() and delimiter not in "\r\0"))
        or text.startswith("\ufeff")
        or any(escape in text for escape in escapes)
        or (not text.isascii() and UNDECODED.search(text))
    ):
        return None
    data = text.encode()
    if not whole_lines and not _well_formed(data, options, delimiter):
        return None
    if not options.skip_blank_lines and (data.startswith((b"\n", b"\r\n")) or b"\n\n" in data or b"\n\r\n" in data):
        return None
    if whole_lines:
        lines = pc.split_pattern(pa.array([text.replace("\r\n", "\n")], pa.string()), "\n").values
        return _with_nulls([lines.filter(pc.not_equal(lines, ""))], options)
    if not data.endswith(b"\n"):
        data += b"\n"  # without it, pyarrow may take an empty last field for a quoted one
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            io.BytesIO(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char=options.quote or False, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=options.empty_field_as_null,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid:  # records of different widths
        return None
    return _with_nulls(table.columns, options)


def _with_nulls(columns: list[pa.Array], options: FileFormat) -> list[pa.Array]:
    if not options.null_if:
        return columns
    nulls = pa.array(options.null_if, pa.string())
    return [pc.if_else(pc.is_in(column, nulls), None, column) for column in columns]


def _well_formed(data: bytes, options: FileFormat, delimiter: str) -> bool:
    """No stray quote, no lone carriage return, and nothing for TRIM_SPACE to trim."""
    separator = rf"\x{ord(delimiter):02x}"
    inner = rf"[^{separator}\r\n{options.quote or ''}]"
    edge = rf"{inner[:-1]} \t]"
    field = f"(?:{edge}(?:{inner}*{edge})?)?" if options.trim_space else f"{inner}*"
    if quote := options.quote:
        breaks = "" if options.multi_line else r"\n"
        field = f"(?:{field}|{quote}(?:[^{quote}{breaks}]|{quote}{quote})*{quote})"
    grammar = rf"\A{field}(?:(?:{separator}|\r?\n){field})*\z"
    return bool(pc.match_substring_regex(pa.scalar(data, pa.large_binary()), grammar).as_py())
