"""A Parquet file's rows, each as a stored OBJECT whose values have the types that Snowflake gives them."""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, time
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from piste.local.core.variants import format_1, stored
from piste.local.errors import too_fine
from piste.local.files.format_options import FileFormat
from piste.local.files.records import Problem, Scan, UnreadableFile, text_rows

Convert = Callable[[Any], Any]  # from Arrow's Python value to one that `stored.write` takes


@contextmanager
def _parsing_parquet() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise UnreadableFile(Problem(100152, f"Error parsing the parquet file: {error}")) from error


def open_parquet(data: bytes, options: FileFormat) -> pyarrow.parquet.ParquetFile:
    with _parsing_parquet():
        # In nanoseconds, an INT96 timestamp before 1677 or after 2262 wraps around.
        file = pyarrow.parquet.ParquetFile(io.BytesIO(data), coerce_int96_timestamp_unit="us")
    if not (options.use_logical_type or options.use_vectorized_scanner):
        _refuse_logical_times(file)
    return file


def read_parquet(data: bytes, options: FileFormat) -> Scan:
    file = open_parquet(data, options)
    with _parsing_parquet():
        _refuse_nanoseconds(data, file)
        convert = _converter(pa.struct(file.schema_arrow), (column.physical_type for column in file.schema), options)
        documents = [
            pa.array([stored.write(convert(row)) for row in batch.to_pylist(maps_as_pydicts="strict")], pa.string())
            for batch in file.iter_batches()
        ]
    column = pa.chunked_array(documents, pa.string())
    return Scan(text_rows(pa.arange(1, len(column) + 1), [column]))


def _refuse_logical_times(file: pyarrow.parquet.ParquetFile) -> None:
    """Refuses time columns read without logical types, which Snowflake may show as bare integers."""
    for column in file.schema:
        kind = json.loads(column.logical_type.to_json())
        is_plain = kind.get("isAdjustedToUTC") and kind.get("timeUnit") != "nanoseconds"
        if kind["Type"] in ("Time", "Timestamp") and not is_plain:
            raise UnreadableFile(
                Problem(2, f"The local account needs USE_LOGICAL_TYPE = TRUE for column {column.path}.")
            )


def _refuse_nanoseconds(data: bytes, file: pyarrow.parquet.ParquetFile) -> None:
    """Fails the statement, since nothing is wrong with the file."""
    for index, column in enumerate(file.schema):
        is_int96 = column.physical_type == "INT96"
        if not is_int96 and json.loads(column.logical_type.to_json()).get("timeUnit") != "nanoseconds":
            continue
        exact = _counts(pyarrow.parquet.ParquetFile(io.BytesIO(data)), index)
        microseconds = _counts(file, index) if is_int96 else pc.divide(exact, 1000)
        if pc.any(pc.not_equal(exact, pc.multiply(microseconds, 1000))).as_py():  # both wrap around alike
            raise too_fine(f"a time in the Parquet column '{column.path}'")


def _counts(file: pyarrow.parquet.ParquetFile, leaf: int) -> pa.ChunkedArray:
    """The integers of a column of times, however deep in lists and structs it is."""
    values = file.reader.read_all([leaf]).column(0)
    while pa.types.is_nested(values.type):
        values = values.flatten()[0] if pa.types.is_struct(values.type) else pc.list_flatten(values)
    return values.cast(pa.int64())


def _converter(type_: pa.DataType, physical_types: Iterator[str], options: FileFormat) -> Convert:
    """`physical_types` has those of the file's leaf columns, which are met in their order."""
    if pa.types.is_nested(type_):
        convert = _nested(type_, lambda inner: _converter(inner, physical_types, options), options)
    else:
        convert = _leaf(type_.value_type if pa.types.is_dictionary(type_) else type_, next(physical_types), options)
    return lambda value: None if value is None else convert(value)


def _nested(type_: pa.DataType, converter: Callable[[pa.DataType], Convert], options: FileFormat) -> Convert:
    def shown(value: Any) -> bool:
        return value is not None or options.use_vectorized_scanner

    if pa.types.is_struct(type_):
        fields = {field.name: converter(field.type) for field in type_}
        return lambda row: {name: fields[name](value) for name, value in row.items() if shown(value)}
    if not pa.types.is_map(type_):
        element = converter(type_.value_type)
        return lambda items: [element(item) for item in items if shown(item)]
    if options.use_vectorized_scanner:
        _, item = converter(type_.key_type), converter(type_.item_type)
        return lambda pairs: {str(key): item(value) for key, value in pairs.items()}
    entry = converter(pa.struct({"key": type_.key_type, "value": type_.item_type}))
    return lambda pairs: {"key_value": [entry({"key": key, "value": value}) for key, value in pairs.items()]}


def _leaf(type_: pa.DataType, physical_type: str, options: FileFormat) -> Convert:
    if pa.types.is_timestamp(type_):
        is_instant = options.use_vectorized_scanner or (options.use_logical_type and physical_type != "INT96")
        has_zone = type_.tz or (physical_type == "INT96" and not options.as_format_1)
        kind = "TIMESTAMP_LTZ" if is_instant and has_zone else "TIMESTAMP_NTZ"
        return lambda value: stored.moment(value if value.tzinfo else value.replace(tzinfo=UTC), kind)
    if pa.types.is_date(type_):
        return lambda value: stored.moment(datetime.combine(value, time(), UTC), "DATE")
    if pa.types.is_time(type_):
        return lambda value: stored.moment(datetime.combine(date(1970, 1, 1), value, UTC), "TIME")
    if pa.types.is_floating(type_):
        return stored.double
    if pa.types.is_decimal(type_):
        number = format_1.number if options.as_format_1 else stored.number
        return lambda value: number(f"{value:f}")
    as_text = options.binary_as_text and not options.use_vectorized_scanner

    def other(value: Any) -> Any:
        if isinstance(value, bytes):
            return value.decode(errors=options.on_invalid_bytes("strict")) if as_text else stored.binary(value)
        return value if isinstance(value, str | int) else str(value)

    return other
