"""The rows that a load's write reads: those of the accepted files, each with its file's name and place in the order."""

from collections.abc import Collection, Mapping
from datetime import datetime

from ...contract.descriptions import Load
from ...contract.file_paths import name_of
from ...contract.scratch import BAD, DELIVERY, FILE, FORMAT_1_COLUMNS, LOADED_AT, NAME, ORDER, ROUND, ROWS
from ...sql.batches import batches
from ...sql.binding import constant
from ...sql.quoting import Value, identifier, literals
from ..task_run import Run
from .deliveries import Writing
from .reading.reader import MAX_FILES_NAMED

ACCEPTED = "PISTE_ACCEPTED"
MAX_ROUNDS_UNSTORED = 2  # each round would convert the rows again

_COLUMNS = {FILE: "VARCHAR", NAME: "VARCHAR", **dict.fromkeys((ORDER, DELIVERY, ROUND), "NUMBER(9,0)")}


class Source:
    """The rows for a load's write.

    `rows` is scratch.ROWS, or a query like it in brackets. `files` is how many were read.
    `loaded_at` has each file's time by its path, if that is not the run's.
    """

    def __init__(
        self, run: Run, load: Load, rows: str, files: int, loaded_at: Mapping[str, datetime] | None = None
    ) -> None:
        self._run, self._load, self._rows = run, load, rows
        self._has_table = files > MAX_FILES_NAMED
        self._loaded_at = loaded_at
        self._columns = _COLUMNS | ({LOADED_AT: "TIMESTAMP_LTZ"} if loaded_at else {})
        self._places: list[tuple[Value, ...]] = []

    def prepare(self, writing: Writing) -> None:
        """DDL commits, so this comes before the transaction."""
        if self._has_table:
            columns = ", ".join(f"{name} {kind}" for name, kind in self._columns.items())
            self._run.account.run(f"CREATE OR REPLACE TEMPORARY TABLE {ACCEPTED} ({columns})")
        if self._rows != ROWS and len(writing.rounds) > MAX_ROUNDS_UNSTORED:
            self._run.account.run(f"CREATE OR REPLACE TEMPORARY TABLE {ROWS} AS SELECT * FROM {self._rows}")
            self._rows = ROWS

    def accept(self, writing: Writing) -> None:
        """Chooses the files, until the end of the transaction."""
        deliveries = ((number, files) for number, each in enumerate(writing.rounds) for files in each.deliveries)
        found = [(file.path, delivery, number) for delivery, (number, files) in enumerate(deliveries) for file in files]
        self._places = [(path, name_of(path), order, lot, number) for order, (path, lot, number) in enumerate(found)]
        if self._loaded_at:
            self._places = [(*place, self._loaded_at[str(place[0])]) for place in self._places]
        for batch in batches(self._places if self._has_table else []):
            self._run.account.run(f"INSERT INTO {ACCEPTED} VALUES {', '.join(f'({literals(row)})' for row in batch)}")

    def clear(self) -> None:
        """So that other files can be chosen in the same transaction."""
        if self._has_table:
            self._run.account.run(f"DELETE FROM {ACCEPTED}")

    def accepted(self, in_round: int | None = None) -> str:
        """A table with a row for each file."""
        if self._has_table:
            return ACCEPTED if in_round is None else f"(SELECT * FROM {ACCEPTED} WHERE {ROUND} = {in_round})"
        places = [place for place in self._places if in_round in (None, place[4])]
        nothing = ("", "", 0, 0, 0, None)[: len(self._columns)]  # no file has that path
        rows = ", ".join(f"({literals(row)})" for row in places or [nothing])
        columns = ", ".join(f"COLUMN{n}::{kind} AS {name}" for n, (name, kind) in enumerate(self._columns.items(), 1))
        return f"(SELECT {columns} FROM VALUES {rows})"

    def query(self, in_round: int | None = None, paths: Collection[str] = ()) -> str:
        """In brackets. It has the good rows of all accepted files, or of those in one round or at these paths."""
        load = self._load
        loaded_at = LOADED_AT if self._loaded_at else f"{constant(self._run.started_at)} AS {LOADED_AT}"
        own = f"{NAME}, {ORDER}, {DELIVERY}, {loaded_at}"
        if load.declared and load.declared.migrated:
            own += f", {FORMAT_1_COLUMNS}"
        chosen = f" AND r.{FILE} IN ({literals(paths)})" if paths else ""
        source = (
            f"(SELECT r.*, {own} FROM {self._rows} r JOIN {self.accepted(in_round)} a ON a.{FILE} = r.{FILE} "
            f"WHERE r.{BAD} IS NULL{chosen})"
        )
        computed = ", ".join(f"{sql} AS {identifier(column)}" for column, sql in load.computed.items())
        source = f"(SELECT *, {computed} FROM {source})" if computed else source
        rewritten = ", ".join(f"{sql} AS {identifier(column)}" for column, sql in load.rewrite.items())
        return f"(SELECT * REPLACE ({rewritten}) FROM {source})" if rewritten else source
