"""A pipeline as it was when one of its runs began."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from ...sql.binding import constant
from ...sql.errors import StepFailed, code_of
from ...sql.quoting import qualified
from .. import positions
from ..audit import restores
from ..layout import POSITIONS, Layout
from ..positions import Positions
from ..schedules import moment_label
from ..streams import Query

NO_HISTORY = (707, 91930)  # Snowflake's codes: past the retention, and before changes were tracked


class OutOfReach(StepFailed):
    """The pipeline cannot go back that far. A later moment may do."""


def at(moment: datetime) -> str:
    return f"AT (TIMESTAMP => {constant(moment)})"


@dataclass
class Past:
    query: Query
    layout: Layout
    moment: datetime

    @property
    def label(self) -> str:
        return moment_label(self.moment)

    def in_full(self, name: str) -> str:
        return qualified(*self.layout.locate(name))

    def row(self, sql: str) -> Any:
        return next(iter(self.query(sql)), None)

    def rows_then(self, table: str) -> str:
        return f"SELECT * FROM {table} {at(self.moment)}"

    def count(self, table: str, *more: str) -> Any:
        """A row with how many it had, as N, and any further aggregates."""
        try:
            return self.row(f"SELECT {', '.join(['COUNT(*) AS N', *more])} FROM {table} {at(self.moment)}")
        except Exception as error:
            if code_of(error) not in NO_HISTORY:
                raise
            raise OutOfReach(f"time travel on {table} does not reach back to {self.label}") from None

    @cached_property
    def positions_then(self) -> Positions:
        self.count(self.layout.name(POSITIONS))
        return self._positions(f"{positions.select(self.layout)} {at(self.moment)}")

    @cached_property
    def positions_now(self) -> Positions:
        return self._positions(positions.select(self.layout))

    def details(self, sql: str) -> dict[str, Any]:
        found = self.row(sql)
        return dict(json.loads(found["DETAILS"] or "{}")) if found else {}

    def undone_then(self) -> list[list[int]]:
        """The spans of time whose runs had been taken back by then."""
        return list(self.details(restores.last_before(self.layout, self.moment)).get(restores.UNDONE, ()))

    def _positions(self, sql: str) -> Positions:
        return Positions((row["STEP"], row["ENTRY"], row["STATE"], row["VERSION"]) for row in self.query(sql))


def starts_of(rows: Iterable[Any]) -> dict[str, datetime]:
    """When each run began, from the rows of `restores.starts`."""
    return {row["RUN_ID"]: row["BEGAN"].astimezone(UTC) for row in rows}
