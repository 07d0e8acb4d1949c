"""What a restore does to each step's table. Time travel reads the rows of then with the columns of now."""

from dataclasses import dataclass
from datetime import UTC, datetime

from ...sql.quoting import identifier, identifiers, parse_name
from ...sql.tables import listed_table
from ..corrections import accumulates
from ..descriptions import Load, TableWrite, Transform
from ..positions import Position
from .past import OutOfReach, Past


@dataclass(frozen=True)
class TableThen:
    step: TableWrite
    name: str  # in full
    rows_now: int
    rows_then: int = 0
    is_new: bool = False  # it was made since, so it goes back to no rows
    added: tuple[str, ...] = ()  # columns, which were not there then
    lacking: str = ""  # why time travel does not give all that its rows had

    def rows(self, past: Past) -> str:
        return _no_rows(self.name) if self.is_new else past.rows_then(self.name)


def own_rows(past: Past, table: str) -> dict[str, str]:
    """For one of the pipeline's own tables, if it has that, a query for the rows that it had."""
    if (listed := listed_table(past.query, parse_name(table))) is None:
        return {}
    if listed["created_on"] > past.moment:
        return {table: _no_rows(table)}
    past.count(table)
    return {table: past.rows_then(table)}


def table_then(past: Past, step: TableWrite, then: Position) -> TableThen | None:
    """None if the step has yet to make its table."""
    name = past.in_full(step.table)
    if (listed := listed_table(past.query, parse_name(name))) is None:
        if then.ran_at:
            raise OutOfReach(f"the table {name} is gone, or this role may not select from it")
        return None
    created_at: datetime = listed["created_on"].astimezone(UTC)
    if created_at > past.moment:
        if then.ran_at:
            raise OutOfReach(f"the table {name} was dropped and made again since {past.label}")
        return TableThen(step, name, listed["rows"], is_new=True)
    columns = [row["name"] for row in past.query(f"DESCRIBE TABLE {name}")]
    counts = [f"COUNT(IFF({identifier(each)} IS NULL, NULL, 1)) AS C{place}" for place, each in enumerate(columns)]
    before = past.count(name, *counts)
    if not (before["N"] and accumulates(step)):
        return TableThen(step, name, listed["rows"], before["N"])
    now = past.row(f"SELECT {', '.join(counts)} FROM {name}")
    blank = [column for place, column in enumerate(columns) if not before[f"C{place}"]]
    written = past.positions_now[step.step].columns or columns  # which lacks one that was dropped and added again
    touched = [column for place, column in enumerate(columns) if now[f"C{place}"] or column not in written]
    added = tuple(column for column in blank if then.columns and column not in then.columns and _is_own(step, column))
    lacking = _lacking(step, then.columns, columns, blank, touched)
    return TableThen(step, name, listed["rows"], before["N"], added=() if lacking else added, lacking=lacking)


def _lacking(step: TableWrite, had: list[str], columns: list[str], blank: list[str], touched: list[str]) -> str:
    """A column that was written anew, as for a wider type, reads as if it had always been empty."""
    gone = [column for column in had if column not in columns]
    renamed = [column for column in columns if column not in had and column not in blank and _is_own(step, column)]
    if len(gone) > len(renamed):
        return f"time travel lacks the values of {identifiers(gone)}, which it no longer has"
    emptied = (column for column in blank if column in touched and _is_own(step, column))
    if suspects := [column for column in emptied if column in had or not had]:
        return f"time travel has no values of {identifiers(suspects)}, as after a drop or a change of type"
    return ""


def _is_own(step: TableWrite, column: str) -> bool:
    """Whether the column comes from the step's rows, unlike the end of a version under Scd2."""
    if isinstance(step, Load):
        return column in step.written_columns or not step.keeps_versions
    if step.strategy.stated and identifier(column) == step.strategy.options.get("valid_to"):
        return False
    return not (isinstance(step, Transform) and column in step.added)


def _no_rows(table: str) -> str:
    return f"SELECT * FROM {table} WHERE FALSE"
