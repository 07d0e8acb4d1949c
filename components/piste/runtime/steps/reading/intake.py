"""Reads a load's files into typed rows, and decides which of them are faulty."""

from collections.abc import Callable, Sequence

from ....contract import file_paths, scratch
from ....contract.conversions.query import convert_query
from ....contract.descriptions import Load
from ....contract.layout import INGESTING
from ....contract.scratch import BAD, BAD_ROWS, FILE, RECORD, ROWS
from ....sql.column_types import parse_type
from ....sql.quoting import identifier
from ...task_run import Report, Run
from . import plain_lines
from .bad_rows import bad_rows
from .column_rules import with_rules
from .delimited import DelimitedReader
from .documents import JsonReader, ParquetReader
from .fixed_width import FixedWidthReader
from .left_out import MAX_NAMES, WHY_SKIPPED
from .reader import File, Reader
from .xml import XmlReader

_READERS: dict[str, type[Reader]] = {
    "csv": DelimitedReader,
    "json": JsonReader,
    "parquet": ParquetReader,
    "xml": XmlReader,
    "fixed": FixedWidthReader,
}


def take_in(run: Run, load: Load, files: Sequence[File], mark_duplicates: Callable[[], None]) -> str:
    """Gives the table of their rows, or for plain files a query in brackets."""
    reader = _READERS[load.file_format.type](run.account, run.layout.name(INGESTING), load, files)
    reader.scan()
    mark_duplicates()
    if not reader.wanted() or not (fields := reader.fields()):
        if load.deliveries.allow_empty:
            columns = "".join(f", {identifier(field.column)} {field.type}" for field in load.fields)
            own = f"{FILE} VARCHAR, {RECORD} NUMBER, {BAD} NUMBER"
            run.account.run(f"CREATE OR REPLACE TEMPORARY TABLE {ROWS} ({own}{columns})")
        return ROWS
    if reader.is_plain:
        return f"({plain_lines.typed(load, fields)})"
    run.account.run(
        f"CREATE OR REPLACE TEMPORARY TABLE {ROWS} AS {with_rules(load, _converted(load, fields), run.values)}"
    )
    counts = f"SELECT {FILE}, {WHY_SKIPPED}, COUNT(*), COUNT({BAD}) FROM {ROWS} GROUP BY 1, 2"
    for path, why_skipped, rows, bad in run.account.run(counts):
        if why_skipped:
            reader.files[path].skipped[why_skipped] = rows
        else:
            reader.files[path].rows, reader.files[path].bad_rows = rows, bad
    if faulty := [file.path for file in files if file.wanted and file.bad_rows]:
        run.account.run(f"CREATE OR REPLACE TEMPORARY TABLE {BAD_ROWS} AS {bad_rows(reader, faulty)}")
        _judge(run, reader)
    return ROWS


def report_left_out(report: Report, files: Sequence[File]) -> None:
    """Adds what the loaded files had besides their rows. The audit of files has it for each one."""
    noted = [file for file in files if file.wanted and file.note]
    report.warnings += [f"{file_paths.name_of(file.path)}: {file.note}" for file in noted[:MAX_NAMES]]
    if len(noted) > MAX_NAMES:
        report.warnings.append(f"{len(noted) - MAX_NAMES:,} more files had lines or columns left out; see FILES.REASON")
    if skipped := sum(sum(file.skipped.values()) for file in noted):
        report.details["skipped_lines"] = skipped


def _converted(load: Load, fields: str) -> str:
    if load.convert:
        return f"WITH {scratch.FIELDS} AS ({fields})\n{load.convert}"
    types = {field.column: parse_type(field.type) for field in load.fields}
    return convert_query(fields, types, load.file_format, load.needs_one_of)


def _judge(run: Run, reader: Reader) -> None:
    """Rejects each file that has more bad rows than the load tolerates, with the first of them as the reason."""
    load = reader.load
    first_of_each = f"QUALIFY ROW_NUMBER() OVER (PARTITION BY {FILE} ORDER BY PLACE) = 1"
    for path, place, column, reason in run.account.run(f"SELECT * FROM {BAD_ROWS} {first_of_each}"):
        file = reader.files[path]
        if file.wanted and file.bad_rows > max(load.tolerate_rows, load.tolerate_percent * file.rows / 100):
            tally = f" ({file.bad_rows:,} bad rows in all)" if file.bad_rows > 1 else ""
            if load.tolerates:
                limit = load.tolerate_rows or f"{load.tolerate_percent:g}%"
                tally = f" ({file.bad_rows:,} of {file.rows:,} rows are bad, and tolerate= is {limit})"
            file.fault = f"{reader.place} {place}{f', column {column}:' if column else ''} {reason}{tally}"
