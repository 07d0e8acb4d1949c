"""How a load's files are written."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, field
from itertools import accumulate
from typing import Literal

from piste.contract.csv_lines import MAX_LINES_ABOVE_HEADER
from piste.declare.model import Several, declaration
from piste.declare.names import ColumnName, require_columns, stored_column
from piste.sql.quoting import identifier
from piste.wording import nearest

MAX_LINE_LENGTH = 16_777_216

_XML_NAME = r"[^\W\d][\w.:-]*"
_ENCODINGS = (
    "BIG5", "EUCJP", "EUCKR", "GB18030", "IBM420", "IBM424", "IBM949", "ISO2022CN", "ISO2022JP", "ISO2022KR",
    *(f"ISO8859{part}" for part in (1, 2, 5, 6, 7, 8, 9, 15)),
    "KOI8R", "SHIFTJIS", "UTF8", "UTF16", "UTF16BE", "UTF16LE", "UTF32", "UTF32BE", "UTF32LE",
    *(f"WINDOWS{page}" for page in (874, 949, *range(1250, 1257))),
)  # fmt: skip
_ENCODING_SYNONYMS = {"LATIN1": "ISO88591", "UTF8SIG": "UTF8"}


def snowflake_encoding(name: str) -> str:
    """Snowflake's spelling of an encoding. Raises ValueError for one that it lacks."""
    spelled = re.sub(r"^CP", "WINDOWS", re.sub(r"[\W_]", "", name.upper()))
    spelled = _ENCODING_SYNONYMS.get(spelled, spelled)
    if spelled not in _ENCODINGS:
        raise ValueError(f"Snowflake cannot read encoding={name!r}{nearest(spelled, _ENCODINGS)}")
    return spelled


@declaration
class Format:
    """What every format takes: the options that settle a value which could be read in two ways."""

    _: KW_ONLY
    date_order: Literal["DMY", "MDY"] | None = None
    decimal: Literal[".", ","] | None = None
    nulls: Several[str] = ()
    empty_is_null: bool = False


@declaration
class Csv(Format):
    """Delimited text. With a header, columns are found by name, and so is the separator."""

    _: KW_ONLY
    header: bool = True
    separator: str = ","
    quote: Literal['"', "'"] | None = '"'
    escape: str | None = None
    trim: bool = False
    encoding: str = "utf-8"
    totals: Literal["skip", "keep"] | None = None
    skip: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.skip <= MAX_LINES_ABOVE_HEADER:
            raise ValueError(f"skip={self.skip} must be from 0 to {MAX_LINES_ABOVE_HEADER}")
        for option, value in (("separator", self.separator), ("escape", self.escape)):
            if value is not None and (len(value) != 1 or value in f"\r\n{self.quote or ''}"):
                raise ValueError(f"{option}={value!r} must be one character, and not the quote or a line end")
        snowflake_encoding(self.encoding)


@declaration
class Tsv(Csv):
    """Tab-separated text."""

    _: KW_ONLY
    separator: str = "\t"


@declaration
class Json(Format):
    """JSON objects: in one array, one to a line (NDJSON), or one after another."""


@declaration
class Parquet(Format):
    """Parquet files, whose columns are found by name."""


@declaration
class Xml(Format):
    """XML in UTF-8. Each element called `row` is a row, at whatever depth, and columns are found in it by name."""

    row: str

    def __post_init__(self) -> None:
        if not re.fullmatch(_XML_NAME, self.row):
            raise ValueError(f'{self.row!r} is not the name of an element; give that of each row, as in Xml("order")')

    def check_path(self, path: str) -> None:
        if not re.fullmatch(rf"({_XML_NAME}/)*(@?{_XML_NAME}|\$)", path):
            raise ValueError(f'fields= has {path!r}; in XML write "price", "details/price" or "price/@currency"')


@declaration
class FixedWidth(Format):
    """Text in which each column has its place in the line.

    Give either `widths`, in the order of the columns, or each column's first and last character, from 1, in
    `positions`. A line ends with its last column, unless `length` says more. `skip` counts lines at the top.
    """

    widths: Several[int] = ()
    _: KW_ONLY
    positions: Mapping[ColumnName, tuple[int, int]] = field(default_factory=dict)
    length: int | None = None
    skip: int = 0
    trim: bool = True
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        if bool(self.widths) == bool(self.positions):
            raise ValueError('needs either widths=[5, 20] or positions={"id": (1, 5), "name": (6, 25)}')
        if self.widths and min(self.widths) < 1:
            raise ValueError(f"widths= has {min(self.widths)}; each must be 1 or more")
        for column, (first, last) in self.positions.items():
            if not 1 <= first <= last:
                raise ValueError(f"{column!r} is at {(first, last)}; give its first and last character, from 1")
        if not self._end <= self.line_length <= MAX_LINE_LENGTH:
            raise ValueError(
                f"a line has {self.line_length:,} characters and its columns end at {self._end:,}; "
                f"length= must reach their end, and be at most {MAX_LINE_LENGTH:,}"
            )
        if self.skip < 0:
            raise ValueError(f"skip={self.skip} must be 0 or more")
        snowflake_encoding(self.encoding)

    @property
    def line_length(self) -> int:
        return self._end if self.length is None else self.length

    @property
    def _end(self) -> int:
        return sum(self.widths) or max(last for _, last in self.positions.values())

    def spans(self, columns: Sequence[str]) -> list[tuple[int, int]]:
        """The first and last character of each of these stored names."""
        if self.widths:
            if len(self.widths) != len(columns):
                raise ValueError(f"widths= has {len(self.widths)} for {len(columns)} columns; give one for each")
            return [(end - width + 1, end) for width, end in zip(self.widths, accumulate(self.widths), strict=True)]
        require_columns(self.positions, list(map(identifier, columns)), "positions=")
        spans = {stored_column(column): span for column, span in self.positions.items()}
        if missing := [column for column in columns if column not in spans]:
            raise ValueError(f"positions= lacks {identifier(missing[0])}; give its first and last character")
        return [spans[column] for column in columns]
