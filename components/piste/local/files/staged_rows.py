"""The rows of staged files as a relation: $1, $2, ... and the METADATA$ columns. Also SELECT ... FROM @stage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from piste.local.core.objects import only
from piste.local.core.registry import stage_source
from piste.local.core.results import Relation, Result
from piste.local.core.session import Session
from piste.local.errors import SqlError, compilation
from piste.local.files import file_formats
from piste.local.files.csv_reader import Expected
from piste.local.files.format_options import FileFormat
from piste.local.files.locations import Location, locate, not_found
from piste.local.files.records import ROW_NUMBER, BadRow, Scan
from piste.local.files.scanning import scan
from piste.local.files.storage import StagedFile
from piste.local.sql.queries import compile_query
from piste.local.syntax.types import LTZ, NTZ, TEXT, Column, number

FILE_INDEX = "LOCAL$FILE_INDEX"
MAX_FIELDS = 4096
_FILE_METADATA = {
    "METADATA$FILENAME": TEXT,
    "METADATA$FILE_CONTENT_KEY": TEXT,
    "METADATA$FILE_LAST_MODIFIED": NTZ,
    "METADATA$START_SCAN_TIME": LTZ,
}
METADATA = (*_FILE_METADATA, ROW_NUMBER)


@dataclass
class ScannedFile:
    file: StagedFile
    name: str
    scan: Scan


def scan_files(
    session: Session, location: Location, files: Sequence[StagedFile], options: FileFormat, expected: Expected
) -> list[ScannedFile]:
    options = replace(options, as_format_1=session.engine.began_as_format_1)
    scanned = []
    for file in files:
        session.check_cancelled()
        try:
            data = location.storage.local_path(file).read_bytes()
        except FileNotFoundError as error:  # removed since it was listed
            raise not_found(location.name_of(file.key)) from error
        scanned.append(ScannedFile(file, location.name_of(file.key), scan(data, options, expected)))
    return scanned


def combine(files: Sequence[ScannedFile], width: int) -> pa.Table:
    """The good rows of all the files: `width` fields, the row's number and the file's place in `files`."""
    fields = [f"${position}" for position in range(1, width + 1)]
    schema = pa.schema([*((name, pa.string()) for name in fields), (ROW_NUMBER, pa.int64()), (FILE_INDEX, pa.int64())])
    tables = [schema.empty_table()]
    for index, file in enumerate(files):
        rows, present = file.scan.rows, set(file.scan.rows.column_names)
        columns = [rows[name] if name in present else pa.nulls(len(rows), pa.string()) for name in fields]
        tables.append(pa.table([*columns, rows[ROW_NUMBER], pa.repeat(index, len(rows))], schema=schema))
    table = pa.concat_tables(tables)
    # DuckDB reads many tiny batches slowly.
    return table.combine_chunks() if len(files) > 1 else table


def document_fields(options: FileFormat, matched: Sequence[Column] = ()) -> dict[str, str]:
    """The fields that are VARIANT, and the function that reads each. `matched` are the columns matched by name."""
    if options.type == "CSV" or (options.type == "JSON" and matched):
        return {}
    places = [n for n, column in enumerate(matched, 1) if column.type.is_json or column.type.members]
    read = "LOCAL$LOADED_JSON" if options.type == "JSON" else "LOCAL$STORED_JSON"
    return {f"${n}": read for n in (places if matched else [1])}


def relation(session: Session, files: Sequence[ScannedFile], rows: pa.Table, *, documents: dict[str, str]) -> Relation:
    """`rows`, from `combine`, as FROM @stage shows them. `documents` is from `document_fields`."""
    now = session.engine.clock.now()
    per_file = [(each.file.key, each.file.md5, each.file.modified_at.replace(tzinfo=None), now) for each in files]
    metadata = Result.of(_FILE_METADATA, per_file).table
    columns = [Column(name, TEXT if name[0] == "$" else number(19)) for name in rows.column_names]
    table = rows
    for name, type_ in _FILE_METADATA.items():
        columns.append(Column(name, type_))
        table = table.append_column(name, metadata[name].take(rows[FILE_INDEX]))
    hidden = [column.name for column in columns if column.name[0] != "$"]
    text = Relation(session.relation(Result(columns, table)).sql, columns, len(hidden))
    if not documents:
        return text
    fields = [f'{documents.get(name, "")}({name}) AS "{name}"' for name in rows.column_names if name[0] == "$"]
    select = f"SELECT {', '.join(fields + hidden)} FROM @files"
    parsed = compile_query(session, select, stage=text)
    return Relation(parsed.sql, parsed.columns, len(hidden))


def expected_by_query(options: FileFormat, width: int) -> Expected:
    if options.type != "CSV" and width > 1:
        raise one_column_only(options)
    if options.parse_header:
        raise compilation("PARSE_HEADER is only allowed for CSV INFER_SCHEMA and MATCH_BY_COLUMN_NAME.")
    if width > MAX_FIELDS:
        raise compilation(f"Column ${width} is out of range: a staged file has at most {MAX_FIELDS} columns.")
    return Expected([f"${position}" for position in range(1, max(width, 1) + 1)], any_width=True)


def one_column_only(options: FileFormat) -> SqlError:
    return compilation(
        f"{options.type} file format can produce one and only one column of type variant, object, or array. "
        "Load data into separate columns using the MATCH_BY_COLUMN_NAME copy option or copy with transformation.",
        2019,
        "0A000",
    )


def load_error(file: str, bad: BadRow, column: str | None) -> SqlError:
    place = f", line {bad.place.line}, character {bad.place.character}" if bad.place.line else ""
    row = f"Row {bad.row}, column {column}" if column else f"Row {bad.row}"
    return SqlError(bad.problem.code, bad.problem.sqlstate, f"{bad.problem.message}\n  File '{file}'{place}\n  {row}")


def check_query_options(options: dict[str, Any]) -> None:
    only(options, ("FILE_FORMAT", "PATTERN"), "a query on a stage")
    if not isinstance(options.get("FILE_FORMAT", ""), str):
        raise compilation("FILE_FORMAT => takes the name of a file format, not its options.")


@stage_source
def _query_stage(session: Session, text: str, options: dict[str, Any], width: int) -> Relation:
    check_query_options(options)
    location = locate(session, text)
    session.require_warehouse()
    named = options.get("FILE_FORMAT")
    clause = file_formats.read_clause(session, named) if named else location.file_format
    file_format = FileFormat.of(file_formats.resolve(session, clause))
    expected = expected_by_query(file_format, width)
    files = scan_files(session, location, location.select(options)[0], file_format, expected)
    for file in files:
        for bad in file.scan.bad_rows:
            raise load_error(file.name, bad, f"${bad.column}" if bad.column else None)
    return relation(session, files, combine(files, len(expected.labels)), documents=document_fields(file_format))
