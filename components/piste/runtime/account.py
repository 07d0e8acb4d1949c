"""The runtime's view of its Snowflake session."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from ..contract.query_tags import QUERY_TAG

if TYPE_CHECKING:
    from snowflake.snowpark import Row, Session


class Account:
    def __init__(self, session: "Session") -> None:
        self.session = session
        self.query_tag: Callable[[], str] | None = None

    @property
    def tagging(self) -> dict[str, Any]:
        """The arguments that tag one statement. They are new each time, since Snowpark adds to them."""
        return {"statement_params": {QUERY_TAG: self.query_tag()}} if self.query_tag else {}

    def run(self, sql: str, *values: Any) -> list["Row"]:
        rows: list[Row] = self.session.sql(sql, params=list(values) or None).collect(**self.tagging)
        return rows

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.run("BEGIN TRANSACTION")
        try:
            yield
            self.run("COMMIT")
        except BaseException:
            # If this fails too, Snowflake rolls back when the procedure ends; the first error is the one to tell.
            with suppress(Exception):
                self.run("ROLLBACK")
            raise
