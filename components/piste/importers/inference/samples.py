"""Reads the start of a file: its format, its columns and some of their values."""

import csv
import gzip
import io
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from piste.contract import csv_lines
from piste.contract.csv_lines import MAX_LINES_ABOVE_HEADER, SEPARATORS
from piste.importers.inference.types import is_typed, parquet_type
from piste.wording import counted

MAX_ROWS = 10_000
MAX_CHARACTERS = 2_000_000

_BETWEEN_RECORDS = re.compile(r"[\s,\[\]]*")


@dataclass
class Column:
    name: str
    values: list[Any] = field(default_factory=list)  # without the empty ones
    type: str | None = None  # where the file states it
    optional: bool = False


@dataclass
class Sample:
    format: str
    columns: list[Column]
    basis: str  # what was read, in words
    options: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def by_position(self) -> bool:
        return self.options.get("header") is False


def read_sample(path: Path, encoding: str) -> Sample:
    """Raises ValueError for a file that is not a table."""
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        return _parquet(path)
    try:
        with (gzip.open if start.startswith(b"\x1f\x8b") else open)(path, "rt", encoding=encoding, newline="") as lines:
            text = lines.read(MAX_CHARACTERS).removeprefix("\ufeff")
            whole = not lines.read(1)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"its gzip data is damaged or cut off ({error})") from None
    except UnicodeError:
        text, whole = "\0", True
    name = path.name.lower().removesuffix(".gz")
    is_binary = "\0" in text.partition("\n")[0]
    if is_binary and name.endswith(".parquet"):
        raise ValueError("Snowflake reads Parquet only as it was written; if the file is gzipped, unzip it")
    if is_binary:
        raise ValueError(f"it is not {encoding} text; name its encoding, as in --encoding windows-1252 or utf-16")
    if not text.strip():
        raise ValueError("it is empty")
    is_json = text.lstrip().startswith(("{", "[")) and not name.endswith((".csv", ".tsv"))
    return (_json if is_json or name.endswith((".json", ".jsonl", ".ndjson")) else _delimited)(text, whole)


def _basis(rows: int, whole: bool) -> str:
    if whole and rows <= MAX_ROWS:
        return f"its {counted(rows, 'row')}"
    return f"its first {min(rows, MAX_ROWS):,} rows; later ones may need wider types"


def _parquet(path: Path) -> Sample:
    try:
        schema = pyarrow.parquet.ParquetFile(path).schema_arrow
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"it is damaged or cut off ({error})") from None
    return Sample("Parquet", [Column(column.name, type=parquet_type(column.type)) for column in schema], "its schema")


def _json(text: str, whole: bool) -> Sample:
    records = list(islice(_records(text, whole), MAX_ROWS + 1))
    columns: dict[str, Column] = {}
    for number, record in enumerate(records[:MAX_ROWS], 1):
        if not isinstance(record, dict):
            raise ValueError(f"record {number} is not a JSON object")
        for key, value in record.items():
            columns.setdefault(key, Column(key)).values.append(value)
    for column in columns.values():
        column.optional = len(column.values) < len(records[:MAX_ROWS])
        column.values = [value for value in column.values if value is not None]
    return Sample("Json", list(columns.values()), _basis(len(records), whole))


def _records(text: str, whole: bool) -> Iterator[Any]:
    decode, at, count = json.JSONDecoder(parse_float=_fraction).raw_decode, 0, 0
    while (gap := _BETWEEN_RECORDS.match(text, at)) and gap.end() < len(text):
        try:
            record, at = decode(text, gap.end())
        except json.JSONDecodeError as error:
            if whole:
                raise ValueError(f"it is not valid JSON: {error}") from None
            if not count:
                raise ValueError(f"no JSON record ends in its first {MAX_CHARACTERS:,} characters") from None
            return
        except RecursionError:
            raise ValueError("its JSON is nested too deeply") from None
        count += 1
        yield record
    if whole and text.lstrip().startswith("[") and not text.rstrip().endswith("]"):
        raise ValueError("its JSON array has no end; the file may be cut off")


def _fraction(text: str) -> Decimal | float:
    """A JSON fraction as Snowflake reads it: a float if it has an exponent."""
    return float(text) if "e" in text.lower() else Decimal(text)


def _delimited(text: str, whole: bool) -> Sample:
    separator = max(SEPARATORS, key=lambda separator: _regularity(_rows(text, separator, 200)))
    rows = _rows(text, separator, MAX_ROWS + MAX_LINES_ABOVE_HEADER + 2)[: None if whole else -1]
    if not rows:
        raise ValueError(f"it has no whole row in its first {MAX_CHARACTERS:,} characters")
    sample = Sample("Tsv" if separator == "\t" else "Csv", [], "")
    if separator not in ",\t":
        sample.options["separator"] = separator
    at = _header_row(rows)
    heading, rows = rows[at], rows[at + 1 :]
    names = [name.strip() for name in heading]
    if _holds_values(names):
        if at:
            raise ValueError(f"no line names its columns: the table begins {separator.join(names)[:80]!r}")
        names, rows = [f"column_{number}" for number in range(1, len(names) + 1)], [names, *rows]
        sample.options["header"] = False
        sample.notes.append("The first line holds values, so the columns are read by their place. Rename them.")
    header = separator.join(names)
    count = len(rows)
    rows = [row for row in rows if len(names) == 1 or separator.join(row).lstrip("\ufeff").replace('"', "") != header]
    # Without the header, a load would take a repeat of it, and the space after each separator, for values.
    is_plain = len(rows) == count and not all(name.startswith(" ") for name in heading[1:])
    total = re.compile(csv_lines.total(separator), re.IGNORECASE)
    if len(data := [row for row in rows if not total.fullmatch(separator.join(row))]) < len(rows):
        sample.options["totals"] = "skip"
        sample.notes.append('Rows that look like totals are left out; totals="keep" loads them.')
    sample.basis, data = _basis(len(data), whole), data[:MAX_ROWS]
    if odd := [row for row in data if len(row) != len(names)]:
        sample.notes.append(
            f"{len(odd):,} of the rows lack the header's {len(names)} fields, as {separator.join(odd[0])[:40]!r} does. "
            "The file is rejected until you correct them or set tolerate=."
        )
    data = [row for row in data if len(row) == len(names)]
    sample.columns = [Column(name, [row[n] for row in data if row[n].strip(" ")]) for n, name in enumerate(names)]
    uses = Counter(names)
    if is_plain and any(uses[each.name] > 1 if each.name else each.values for each in sample.columns):
        _read_by_position(sample, _rows(text, separator, MAX_LINES_ABOVE_HEADER, keep_empty=True), heading)
    return sample


def _read_by_position(sample: Sample, top: list[list[str]], heading: list[str]) -> None:
    if heading in top:
        sample.options |= {"header": False, "skip": top.index(heading) + 1}
        sample.notes.append(
            "The header has blank or repeated names, so it is skipped and the columns are read by their place. "
            "Every file must have them in this order."
        )


def _rows(text: str, separator: str, count: int, keep_empty: bool = False) -> list[list[str]]:
    """With `keep_empty`, rows of empty fields stay, as they count for `skip=`."""
    rows: list[list[str]] = []
    limit = csv.field_size_limit(MAX_CHARACTERS)
    with suppress(csv.Error):
        records = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        rows.extend(islice((row for row in records if any(keep_empty or cell.strip(" ") for cell in row)), count))
    csv.field_size_limit(limit)
    return rows


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The number of fields that holds the most cells, and how many rows have it."""
    return max(Counter(map(len, rows)).items(), key=lambda item: (item[0] * item[1], item[0]), default=(0, 0))


def _regularity(rows: list[list[str]]) -> tuple[int, int]:
    """Under the right separator, the most rows have the same several fields."""
    width, count = _usual_width(rows)
    return (count, width) if width > 1 and (count > 1 or len(rows) <= 2) else (0, 0)


def _header_row(rows: list[list[str]]) -> int:
    """Finds the header: the first row that fills most of the table. A title has few cells, or a label and a value."""
    width, head = _usual_width(rows)[0], rows[: MAX_LINES_ABOVE_HEADER + 1]
    filled = [sum(bool(cell.strip()) for cell in row) if len(row) == width else 0 for row in head]
    at = next((n for n, count in enumerate(filled) if 2 * count > max(filled)), 0)
    if filled[at] < max(filled) or _holds_values(head[at]):
        fullest = (n for n in range(at, min(at + 5, len(head))) if filled[n] == max(filled))
        return next((n for n in fullest if not _holds_values(head[n]) and _holds_values(_next(rows, n))), at)
    return at


def _next(rows: list[list[str]], number: int) -> list[str]:
    return rows[number + 1] if number + 1 < len(rows) else []


def _holds_values(row: list[str]) -> bool:
    """Whether a row holds data rather than names. A year may name a column."""
    return any(is_typed(cell) and not re.fullmatch(r"(19|20)\d\d", cell.strip()) for cell in row)
