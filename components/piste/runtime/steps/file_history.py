"""What FILES says of the files that a load's table has had."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime

from ...contract import file_paths
from ...contract.audit import UNLOADED, files as recorded
from ...contract.audit.files import Record, in_order
from ...contract.claims import delivery_of
from ...contract.descriptions import Load
from ...sql.batches import batches
from ..task_run import Run
from .reading.reader import File
from .target_table import find_table, gone


def creation_and_rows(run: Run, table: str) -> tuple[datetime, int]:
    if (found := find_table(run, table)) is None:
        raise gone(table)
    return found["created_on"], found["rows"]


class History:
    """The records that bear on some claimed files.

    A table is known by when it was made, so it keeps its files through a rename, and loses them when it is dropped.
    """

    def __init__(self, run: Run, load: Load, paths: Sequence[str]) -> None:
        self._run, self._load = run, load
        self.table_created_at, rows = run.table or creation_and_rows(run, load.table)
        self.table_is_empty = rows == 0
        self._queries = recorded.OfTable(run.layout, load.table, self.table_created_at)
        found = self._read(map(self._around, batches(paths)))
        claimed = set(paths)
        self.outcomes = {record.path: record.outcome for record in found if record.path in claimed}
        self.records = self._own(found)
        self._written = Counter(file_paths.name_of(record.path) for record in found if record.was_written)

    def read_all(self) -> None:
        self.records = self._queries.dated(self._run.account, self._own(self._read([self._queries.everything()])))

    def read_namesakes(self, files: Iterable[File]) -> None:
        """Of a name that has come often only the last records were read, and a file may repeat an earlier one."""
        common = (file for file in files if self._written[file_paths.name_of(file.path)] >= recorded.MAX_OF_A_NAME)
        if self._load.appends and (keys := sorted({file.content_key for file in common if file.content_key})):
            found = self._own(self._read(map(self._queries.with_contents, batches(keys))))
            self.records = in_order({*self.records, *found})

    def _around(self, paths: Sequence[str]) -> str:
        return self._queries.around(
            paths,
            names={*map(file_paths.name_of, paths)} if self._load.appends else (),
            deliveries={delivery_of(path, self._load.deliveries) for path in paths},
            since=min(file_paths.origin(path).arrived_at for path in paths),
        )

    def _read(self, queries: Iterable[str]) -> list[Record]:
        return recorded.read(self._run.account, queries)

    def _own(self, records: Iterable[Record]) -> list[Record]:
        """Two tables may have been made in the same instant."""
        load = self._load
        return [
            record
            for record in records
            if record.same_table
            and record.outcome != UNLOADED
            and (record.target == load.table or file_paths.matches(record.path, load.files))
        ]
