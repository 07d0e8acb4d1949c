"""The runtime's view of its Snowflake session."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from ..contract.query_tags import QUERY_TAG
from .secrecy import Secrecy

if TYPE_CHECKING:
    from snowflake.snowpark import Row, Session


class Account:
    def __init__(self, session: "Session") -> None:
        self.session = session
        self.query_tag: Callable[[], str] | None = None
        self.secrecy = Secrecy()
        self.in_transaction = False

    @property
    def tagging(self) -> dict[str, Any]:
        """The arguments that tag one statement. They are new each time, since Snowpark adds to them."""
        return {"statement_params": {QUERY_TAG: self.query_tag()}} if self.query_tag else {}

    def run(self, sql: str, *values: Any) -> list["Row"]:
        with self.secrecy.withholding_errors(sql):
            return self.run_openly(sql, *values)

    def run_openly(self, sql: str, *values: Any) -> list["Row"]:
        """For a statement that reads no row, so that its error can quote none."""
        rows: list[Row] = self.session.sql(sql, params=list(values) or None).collect(**self.tagging)
        return rows

    @contextmanager
    def query_ids(self) -> Iterator[list[str]]:
        """Has those of the block's statements once it has ended. It sends none of its own."""
        ids: list[str] = []
        with self.session.query_history() as history:
            yield ids
        ids += (query.query_id for query in history.queries)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.run("BEGIN TRANSACTION")
        self.in_transaction = True
        try:
            yield
            self.run("COMMIT")
        except BaseException:
            # If this fails too, Snowflake rolls back when the procedure ends; the first error is the one to tell.
            with suppress(Exception):
                self.run("ROLLBACK")
            raise
        finally:
            self.in_transaction = False
