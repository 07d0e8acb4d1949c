"""From a staged file's bytes to its rows: decompress, decode, and hand over to the format's reader."""

import bz2
import gzip
import io
import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from piste.local.core.variants import stored
from piste.local.files import json_reader
from piste.local.files.csv_reader import Expected, read_csv
from piste.local.files.format_options import ENCODINGS, FileFormat
from piste.local.files.json_reader import read_json
from piste.local.files.parquet_reader import read_parquet
from piste.local.files.records import ROW_NUMBER, BadRow, Place, Problem, Scan, UnreadableFile, text_rows
from piste.local.files.xml_reader import read_xml
from piste.local.syntax.types import Column

MAX_FILE_BYTES = 2**30


def _through_arrow(codec: str, data: bytes) -> bytes:
    return bytes(pa.CompressedInputStream(pa.BufferReader(data), codec).read(MAX_FILE_BYTES + 1))


def _inflate(window_bits: int, data: bytes) -> bytes:
    inflater = zlib.decompressobj(window_bits)
    plain = inflater.decompress(data, MAX_FILE_BYTES + 1)
    if not inflater.eof and len(plain) <= MAX_FILE_BYTES:
        raise EOFError("the compressed data is incomplete")
    return plain


_DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "NONE": bytes,
    "GZIP": lambda data: gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_FILE_BYTES + 1),
    "BZ2": lambda data: bz2.BZ2File(io.BytesIO(data)).read(MAX_FILE_BYTES + 1),
    "BROTLI": partial(_through_arrow, "brotli"),
    "ZSTD": partial(_through_arrow, "zstd"),
    "DEFLATE": partial(_inflate, zlib.MAX_WBITS),
    "RAW_DEFLATE": partial(_inflate, -zlib.MAX_WBITS),
}
_SIGNATURES = re.compile(
    rb"(?P<GZIP>\x1f\x8b)|(?P<BZ2>BZh[1-9](?:1AY&SY|\x17rE8P))|(?P<ZSTD>\x28\xb5\x2f\xfd)|(?P<DEFLATE>\x78[\x01\x9c\xda])"
)


def scan(data: bytes, options: FileFormat, expected: Expected) -> Scan:
    try:
        if options.type == "PARQUET":
            return read_parquet(data, options)
        text = _decode(_decompress(data, options.compression), options)
        if options.type == "XML":
            return read_xml(text, options)
        return read_json(text, options) if options.type == "JSON" else read_csv(text, options, expected)
    except UnreadableFile as error:
        return Scan(text_rows([], []), [BadRow(1, error.problem, Place(line=1, character=1))])


def _decompress(data: bytes, compression: str) -> bytes:
    if compression == "AUTO":
        signature = _SIGNATURES.match(data)
        compression = str(signature.lastgroup) if signature else "NONE"
    try:
        data = _DECOMPRESSORS[compression](data)
    except (OSError, EOFError, zlib.error) as error:
        raise UnreadableFile(Problem(100076, f"Invalid data encountered during decompression: {error}")) from error
    if len(data) > MAX_FILE_BYTES:
        raise UnreadableFile(Problem(2, "The local account reads files of up to 1 GiB, uncompressed. Split the file."))
    return data


def _decode(data: bytes, options: FileFormat) -> str:
    try:
        text = data.decode(ENCODINGS[options.encoding], options.on_invalid_bytes("surrogateescape"))
    except UnicodeDecodeError as error:
        raise UnreadableFile(Problem(100144, f"Invalid {options.encoding} detected: {error.reason}")) from error
    return text.removeprefix("\ufeff") if options.skip_byte_order_mark else text


def match_by_column_name(scan: Scan, columns: Sequence[Column], options: FileFormat, *, ignore_case: bool) -> Scan:
    fold: Callable[[str], str] = str.upper if ignore_case else str
    if not len(scan.rows):
        return scan
    if options.type == "CSV":
        positions = {fold(name): position for position, name in enumerate(scan.header, 1)}
        sources = [positions.get(fold(column.name)) for column in columns]
        absent = pa.nulls(len(scan.rows), pa.string())
        rows = text_rows(scan.rows[ROW_NUMBER], [scan.rows[f"${at}"] if at else absent for at in sources])
        return replace(scan, rows=rows, locate=lambda row, field: scan.locate(row, field and sources[field - 1]))
    values: list[list[str | None]] = [[] for _ in columns]
    parse, as_field = (stored.read, _parquet_field) if options.type == "PARQUET" else (json_reader.parse, _text)
    for text in scan.rows["$1"].to_pylist():
        document = parse(text)
        fields = {fold(key): value for key, value in document.items()} if isinstance(document, dict) else {}
        for column, found in zip(columns, values, strict=True):
            found.append(as_field(fields.get(fold(column.name)), column, options))
    return replace(scan, rows=text_rows(scan.rows[ROW_NUMBER], [pa.array(found, pa.string()) for found in values]))


def _text(value: Any, column: Column, options: FileFormat) -> str | None:
    if isinstance(value, str) and options.trim_space:
        value = type(value)(value.strip())
    if value is None or value in options.null_if:
        return None
    return str(value) if isinstance(value, str) and not column.type.is_json else json_reader.write(value)


def _parquet_field(value: Any, column: Column, options: FileFormat) -> str | None:
    """Stored for a column that takes a VARIANT, and as text for any other."""
    if isinstance(value, stored.Token):
        text = value.exact_text
    elif isinstance(value, str):
        value = text = value.strip() if options.trim_space else value
    else:
        text = stored.write(value, _plain_json)
    if value is None or (isinstance(value, str) and text in options.null_if):
        return None
    return stored.write(value) if column.type.is_json or column.type.members else text


def _plain_json(token: stored.Token) -> str:
    return token.numeral if token.kind in ("INTEGER", "DECIMAL", "DOUBLE") else f'"{token.exact_text}"'
