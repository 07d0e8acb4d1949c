"""What the readers of all formats share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ....contract import scratch
from ....contract.descriptions import Load
from ....sql.batches import batches
from ....sql.quoting import literal, literals, stage_path
from ....sql.stages import path_in_stage
from ...account import Account
from ...secrecy import Secrecy, withheld
from .left_out import some_of

if TYPE_CHECKING:
    from snowflake.snowpark import Row

LINES = "PISTE_LINES"
ALL_LINES = "PISTE_ALL_LINES"
MAX_FILES_NAMED = 200  # in a query; more go through a table
VERBATIM = "TYPE = CSV ESCAPE_UNENCLOSED_FIELD = NONE NULL_IF = ()"
MIXED_LINE_ENDS = "only some of its lines end in a carriage return alone; save it with LF or CRLF line ends"


@dataclass
class File:
    """A claimed file, and what is known of it so far."""

    path: str
    content_key: str | None = None
    rows: int = 0
    bad_rows: int = 0
    fault: str | None = None  # why it is rejected
    skipped: dict[str, int] = field(default_factory=dict)  # lines that are not rows, by the reason
    undeclared: Sequence[str] = ()  # columns
    duplicate: bool = False
    by_trial: bool = False  # the fault was found by trying the write

    @property
    def note(self) -> str | None:
        """What was passed over, for the audit and the run's warnings."""
        notes = [
            f"skipped {count:,} {'line' if count == 1 else 'lines'} {why}"
            for why, count in sorted(self.skipped.items())
        ]
        if self.undeclared:
            notes.append(f"columns that are not declared were left out: {some_of(self.undeclared)}")
        return "; ".join(notes) or None

    @property
    def wanted(self) -> bool:
        return not self.fault and not self.duplicate


class Reader(ABC):
    place = "line"  # what `places` counts

    def __init__(self, account: Account, stage: str, load: Load, files: Sequence[File]) -> None:
        self.account = account
        self.stage = stage
        self.load = load
        self.files = {file.path: file for file in files}
        self.is_plain = False  # whether `fields` has found only good rows, counted them, and left out SHAPE
        self.cr_ended: set[str] = set()  # the files whose lines end in a carriage return alone

    @abstractmethod
    def scan(self) -> None:
        """Gives each file its content key, or a fault."""

    @abstractmethod
    def fields(self) -> str | None:
        """A query in the shape of scratch.FIELDS over the files that are still wanted, if any has records."""

    @abstractmethod
    def places(self, paths: Sequence[str]) -> str:
        """A query with FILE, RECORD and PLACE: where a person finds each record of these files."""

    def wanted(self) -> list[str]:
        return [path for path, file in self.files.items() if file.wanted]

    def create(self, table: str, columns: Sequence[str]) -> None:
        definitions = ", ".join([f"{scratch.FILE} VARCHAR", f"{scratch.RECORD} NUMBER(18,0)", *columns])
        self.account.run(f"CREATE OR REPLACE TEMPORARY TABLE {table} ({definitions})")

    def copy_numbered_by_line(self, table: str, paths: Sequence[str]) -> None:
        """Copies the lines that can be read. The others, which may include blank ones, still take a number."""
        self.copy(table, ["$1"], paths, self._as_lines(keep_blank=True), "CONTINUE")

    def copy_lines(self, paths: Sequence[str], keep_blank: bool = False) -> None:
        self.create(LINES, ["TEXT VARCHAR"])
        self._add_lines(paths, keep_blank)

    def _add_lines(self, paths: Sequence[str], keep_blank: bool) -> None:
        """With `keep_blank`, each record has the number of its line."""
        self.copy(LINES, ["$1"], paths, self._as_lines(keep_blank))
        if keep_blank and (refused := [path for path in paths if self.files[path].fault]):
            # A blank line is an error unless it is skipped, so see whether these files have any other.
            for path in refused:
                self.files[path].fault = None
            self.create(ALL_LINES, ["TEXT VARCHAR"])
            self.copy(ALL_LINES, ["$1"], refused, self._as_lines(keep_blank=False))
            self.copy_numbered_by_line(LINES, [path for path in refused if not self.files[path].fault])

    def _as_lines(self, keep_blank: bool) -> str:
        return (
            f"{VERBATIM} FIELD_DELIMITER = NONE ENCODING = {literal(self.load.file_format.encoding)} "
            f"SKIP_BLANK_LINES = {literal(not keep_blank)}"
        )

    def summarize_lines(self, query: str, keep_blank: bool = False) -> list["Row"]:
        """Copies the files to LINES, and runs a query that gives each one's path, content key and number of lines."""
        self.copy_lines(self.wanted(), keep_blank)
        rows = self.account.run(query)
        if any(row[2] == 1 for row in rows):
            self.split_at_carriage_returns(keep_blank)
        return self.account.run(query) if self.cr_ended else rows

    def split_at_carriage_returns(self, keep_blank: bool = False) -> None:
        """A file whose lines end in a carriage return alone has come as one line, and is copied again."""
        file, quote = scratch.FILE, literal(self.load.file_format.quote or "")
        first = "SPLIT_PART(TEXT, '\\r', 1)"
        one_line = (
            f"SELECT {file} FROM {LINES} WHERE {file} IN (SELECT {file} FROM {LINES} GROUP BY 1 HAVING COUNT(*) = 1) "
            f"AND CONTAINS(TEXT, '\\r') AND MOD(LENGTH({first}) - LENGTH(REPLACE({first}, {quote}, '')), 2) = 0"
        )
        self.cr_ended = {path for (path,) in self.account.run(one_line)}
        if self.cr_ended:
            self.account.run(f"DELETE FROM {LINES} WHERE {file} IN ({one_line})")
            self._add_lines(sorted(self.cr_ended), keep_blank)
            for (path,) in self.account.run(f"SELECT DISTINCT {file} FROM {LINES} WHERE CONTAINS(TEXT, '\\n')"):
                self.files[path].fault = MIXED_LINE_ENDS

    def copy(
        self, table: str, values: Sequence[str], paths: Sequence[str], file_format: str, on_error: str = "SKIP_FILE"
    ) -> None:
        """Copies records as they are. A file that cannot be parsed gets a fault."""
        selected = ", ".join(["METADATA$FILENAME", "METADATA$FILE_ROW_NUMBER", *values])
        by_cr = self.cr_ended if file_format.startswith(VERBATIM) else set()
        copies = [(batch, file_format) for batch in batches([path for path in paths if path not in by_cr])]
        for batch in batches([path for path in paths if path in by_cr]):
            copies.append((batch, f"{file_format} RECORD_DELIMITER = '\\r'"))
        for batch, options in copies:
            results = self.account.run(
                f"COPY INTO {table} FROM (SELECT {selected} FROM {stage_path(self.stage)}) FILES = ({literals(batch)}) "
                f"FILE_FORMAT = ({options}) ON_ERROR = {on_error} FORCE = TRUE"
            )
            for result in (row.as_dict() for row in results):
                if on_error == "SKIP_FILE" and result.get("first_error"):
                    file = self.files.get(result["file"]) or self.files[path_in_stage(result["file"])]
                    file.fault = _parse_fault(result["first_error"], result["first_error_line"], self.account.secrecy)


def numbered(table: str) -> str:
    """The table's rows with PLACE, which counts from 1 in each file, however Snowflake numbers them."""
    return f"SELECT *, ROW_NUMBER() OVER (PARTITION BY {scratch.FILE} ORDER BY {scratch.RECORD}) AS PLACE FROM {table}"


def _parse_fault(error: str, line: int | None, secrecy: Secrecy) -> str:
    """Snowflake's words for why it cannot parse a file quote from the file."""
    error = " ".join(error.split())
    fault = withheld("it cannot be parsed", why) if (why := secrecy.why()) else error
    if "UTF8" in error.replace("-", "").upper():
        fault = f"it is not UTF-8 text; save it as UTF-8, or give Csv or FixedWidth its encoding= ({fault})"
    elif "instead of field delimiter" in error:
        fault = "there is text" if why else fault
        fault += " after a quote; double the quotes within a value, or give Csv escape=, trim=True or quote=None"
    return f"line {line}: {fault}" if line else fault
