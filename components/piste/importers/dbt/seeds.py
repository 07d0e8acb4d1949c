"""A seed's rows, with the types that dbt infers.

A small seed is a query of constants, so that a preview shows an edit line by line. A larger one travels in the zip of a
procedure, which keeps its rows out of Pulumi's state. It is read twice, a batch at a time: for types, then for values.
"""

import csv
import gzip
import io
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from hashlib import sha256
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

from piste.declare.names import stored_column
from piste.declare.pipelines.python_rows import MODULE, standing_for
from piste.importers.dbt.python_models import shipped
from piste.sql.column_types import parse_type
from piste.sql.quoting import identifier, literal

MAX_INLINE_BYTES = 8 * 2**10
MAX_PACKED_BYTES = 95 * 2**20  # leaves room in a procedure's zip

_BATCH_ROWS = 5_000

Reader = tuple[str, Callable[[str], str]]  # a type, and what gives a cell as Snowflake reads it or raises an error


def seed_rows(file: Path, label: str, config: dict[str, Any]) -> tuple[dict[str, str], str, dict[str, Any]]:
    """The table's columns with their types, its query, and the arguments of a `PythonTransform` if it needs one."""
    delimiter = config.get("delimiter") or ","
    readers = _readers(_records(file, delimiter), config)
    types = {name: kind for name, (kind, _) in readers.items()}
    records = islice(_records(file, delimiter), 1, None)
    rows = (row for columns in _batches(records) for row in zip(*map(_values, readers.values(), columns), strict=True))
    if file.stat().st_size <= MAX_INLINE_BYTES:
        return types, _constants(types, [*rows]), {}
    packed, digest = _packed(rows)
    columns = ", ".join(f"{name} {kind}" for name, kind in types.items())
    code = {
        f"{MODULE}.py": shipped("seed_handler"),
        "dbt_seed/__init__.py": f"COLUMNS = {columns!r}\n",
        "dbt_seed/rows.csv.gz": packed,
    }
    return types, standing_for(label, digest), {"code": code, "constant": True}


def _constants(types: dict[str, str], rows: Sequence[Sequence[str | None]]) -> str:
    if not rows:
        return f"SELECT {', '.join(f'NULL::{kind} AS {name}' for name, kind in types.items())} WHERE FALSE"
    selected = ", ".join(f"column{n}::{kind} AS {name}" for n, (name, kind) in enumerate(types.items(), 1))
    lines = ",\n".join(f"({', '.join(map(literal, row))})" for row in rows)
    return f"SELECT {selected} FROM VALUES\n{lines}"


def _packed(rows: Iterator[Sequence[str | None]]) -> tuple[bytes, str]:
    """The rows as compressed CSV, and their digest. No value of a seed is the word null."""
    buffer, digest = io.BytesIO(), sha256()
    with gzip.GzipFile(fileobj=buffer, mode="wb", compresslevel=4, mtime=0) as packed:
        while batch := list(islice(rows, _BATCH_ROWS)):
            lines = (
                ",".join(['"' + cell.replace('"', '""') + '"' if cell else "null" for cell in row]) for row in batch
            )
            content = ("\n".join(lines) + "\n").encode()
            digest.update(content)
            packed.write(content)
            if buffer.tell() > MAX_PACKED_BYTES:
                raise ValueError(
                    f"is over {MAX_PACKED_BYTES // 2**20} MiB even when it is compressed; "
                    "name the seed in skip=, and add a Load for it in steps="
                )
    return buffer.getvalue(), digest.hexdigest()[:16]


def _records(file: Path, delimiter: str) -> Iterator[list[str]]:
    """The header, and then each row with as many fields. As in dbt, a blank line is a row of NULLs."""
    if len(delimiter) != 1:
        raise ValueError(f"has the delimiter {delimiter!r}; use one character")
    header: list[str] = []
    try:
        with file.open(encoding="utf-8-sig") as text:
            reader = csv.reader(text, delimiter=delimiter, strict=True)
            for record in dropwhile(lambda record: not "".join(record).strip(), reader):
                header = header or record
                if len(record) > len(header):
                    raise ValueError(
                        f"line {reader.line_num} has more fields than the header {delimiter.join(header)!r:.80}, "
                        f"split at {delimiter!r}; set delimiter, remove what is above the header, or quote the value"
                    )
                yield record + [""] * (len(header) - len(record))
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8 text; save it as UTF-8") from None
    except csv.Error as error:
        raise ValueError(f"is cut off, or is not CSV, at line {reader.line_num}: {error}") from None
    if not header:
        raise ValueError("is empty; give it a header")


def _batches(records: Iterator[list[str]]) -> Iterator[list[Sequence[str]]]:
    """Some rows at a time, as their columns."""
    while batch := list(islice(records, _BATCH_ROWS)):
        yield list(zip(*batch, strict=True))


def _readers(records: Iterator[list[str]], config: dict[str, Any]) -> dict[str, Reader]:
    """For each column, that of its declared type, or else of the first type that every value has."""
    declared = config.get("column_types") or {}
    possible: dict[str, list[Reader]] = {}
    for title in next(records):
        name = identifier(title if config.get("quote_columns") and title else _column(title))
        if name in possible:
            raise ValueError(f"has the column {title!r} twice; rename one")
        possible[name] = [(_declared(title, declared[title]), str)] if title in declared else _READERS
    for columns in _batches(records):
        for name, cells in zip(possible, columns, strict=True):
            possible[name] = [reader for reader in possible[name] if _reads_all(reader, cells)]
    return {name: readers[0] for name, readers in possible.items()}


def _reads_all(reader: Reader, cells: Sequence[str]) -> bool:
    try:
        return reader[1] is str or bool(_values(reader, cells))
    except (ValueError, ArithmeticError):
        return False


def _values(reader: Reader, cells: Sequence[str]) -> list[str | None]:
    """Text keeps the spaces around it."""
    read = reader[1]
    distinct = ((cell, cell.strip()) for cell in set(cells))
    values = {cell: read(cell if read is str else bare) for cell, bare in distinct if bare.lower() not in ("", "null")}
    return [*map(values.get, cells)]


def _column(title: str) -> str:
    try:
        return stored_column(title)
    except ValueError:
        raise ValueError(
            f"its header has {title!r:.80}, which is not a plain name; "
            "set delimiter or quote_columns, remove what is above the header, or rename the column"
        ) from None


def _declared(title: str, kind: object) -> str:
    try:
        return str(parse_type(str(kind)))
    except ValueError as error:
        raise ValueError(f"column_types.{title}: {error}") from None


def _number(text: str) -> Decimal:
    """A seed's number as dbt reads it, without thousands separators, percent signs or currency symbols."""
    text = text.strip("%")
    number = Decimal(text.removeprefix("-").strip("$€£¥¢¤؋ƒ៛₡₱﷼₪₩₭₮₦฿₤₫").replace(",", ""))
    return number.copy_negate() if text.startswith("-") else number


def _integer(text: str) -> str:
    number = _number(text)
    if not number.is_finite() or number.adjusted() >= 38 or number != int(number):
        raise ValueError(text)
    return str(int(number))


def _iso_timestamp(text: str) -> str:
    if "T" not in text:
        raise ValueError(text)
    return datetime.fromisoformat(text).replace(tzinfo=None).isoformat(" ")


def _boolean(text: str) -> str:
    if text.lower() not in ("true", "false"):
        raise ValueError(text)
    return text.lower()


_READERS: list[Reader] = [
    ("INTEGER", _integer),
    ("FLOAT", lambda text: str(float(_number(text)))),
    ("DATE", lambda text: datetime.strptime(text, "%Y-%m-%d").date().isoformat()),
    ("TIMESTAMP_NTZ", lambda text: datetime.strptime(text, "%Y-%m-%d %H:%M:%S").isoformat(" ")),
    ("TIMESTAMP_NTZ", _iso_timestamp),
    ("BOOLEAN", _boolean),
    ("VARCHAR", str),
]
