"""The DuckDB file that holds the tables' rows.

DuckDB refuses all use of a file once a checkpoint of it has failed, as on a full disk. So the file is attached to a
database in memory, and can be attached again without losing temporary tables or open transactions.
"""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from piste.local.core.duckdb_sql import string

_SETTINGS: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


def run_query(cursor: duckdb.DuckDBPyConnection, sql: str) -> pa.Table:
    """A query's rows. Of DuckDB's public ways, `sql` parses and binds it twice, and `execute` copies the rows."""
    return cursor._submit(sql, format="arrow").arrow_table()


class DataFile:
    """Its tables are `stored.name`, and those in memory `scratch.name`."""

    def __init__(self, path: Path) -> None:
        self._attach = f"ATTACH {string(str(path))} AS stored"
        self._lock = threading.Lock()
        self._is_invalid = False
        self._duckdb = duckdb.connect(config=_SETTINGS)
        self._duckdb.execute(f"SET GLOBAL temp_directory = {string(f'{path}.tmp')}")
        self._duckdb.execute("ATTACH ':memory:' AS scratch; SET GLOBAL python_enable_replacements = false")
        self._duckdb.execute(self._attach)

    def connect(self) -> duckdb.DuckDBPyConnection:
        with self._lock:
            return self._duckdb.cursor()

    def commit(self, cursor: duckdb.DuckDBPyConnection) -> None:
        """Raises only if the transaction did not commit."""
        try:
            cursor.commit()
        except duckdb.Error as error:
            self.notice(error)
            if "COMMIT succeeded and is durable" not in str(error):
                raise

    def notice(self, error: Exception) -> None:
        if isinstance(error, duckdb.Error) and "has been invalidated" in str(error):
            self._is_invalid = True

    def recover(self) -> None:
        """Attaches the file again, if an error has shown that it must be."""
        if self._is_invalid:
            with self._lock:
                if self._is_invalid:
                    self._duckdb.execute(f"DETACH DATABASE IF EXISTS stored; {self._attach}")
                    self._is_invalid = False

    def close(self) -> None:
        with suppress(duckdb.Error):  # what a failed checkpoint leaves out is in the log beside the file
            self._duckdb.execute("DETACH stored")
        self._duckdb.close()
