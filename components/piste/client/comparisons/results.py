"""What a comparison found. `old` is the other stack, and `new` the one that was compared with it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

Outcome = Literal["changed", "added", "removed", "not compared", "hidden", "same"]


@dataclass(frozen=True)
class ColumnChange:
    """An added column has no `old_type`, and a removed one no `new_type`."""

    name: str
    old_type: str | None
    new_type: str | None
    renamed_from: str | None = None


@dataclass(frozen=True)
class RowCounts:
    """How many rows of a table differ.

    `old` and `new` count all rows, and `by_column` the changed rows in which each column differs.
    `ambiguous_keys` have several differing rows on one side. Those rows count as added and removed.
    """

    old: int = 0
    new: int = 0
    added: int = 0
    removed: int = 0
    changed: int = 0
    ambiguous_keys: int = 0
    by_column: dict[str, int] = field(default_factory=dict)

    @property
    def differs(self) -> bool:
        return bool(self.added or self.removed or self.changed)


@dataclass(frozen=True)
class SampleRow:
    """Values are text. A changed row has only the columns that differ."""

    change: Literal["added", "removed", "changed"]
    key: dict[str, str | None]
    old: dict[str, str | None]
    new: dict[str, str | None]


@dataclass(frozen=True, kw_only=True)
class TableComparison:
    """The outcome is `hidden` if no difference shows, and a policy may hide one."""

    name: str
    outcome: Outcome
    renamed_from: str | None = None
    columns: list[ColumnChange] = field(default_factory=list)
    key: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    rows: RowCounts | None = None
    policies: list[str] = field(default_factory=list)  # what may hide values or rows from the role
    notes: list[str] = field(default_factory=list)
    unfinished: bool = False  # its step has work to do on one side, which a note tells of
    error: str | None = None  # why its rows were not compared
    sample: list[SampleRow] = field(default_factory=list)

    @property
    def differs(self) -> bool:
        return self.outcome in ("changed", "added", "removed")


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """How two stacks' tables differ. `role` read both sides, each as of its own instant."""

    pipeline: str
    role: str
    old_at: datetime
    new_at: datetime
    notes: list[str]
    tables: list[TableComparison]

    @property
    def differs(self) -> bool:
        return any(table.differs for table in self.tables)

    @property
    def complete(self) -> bool:
        """Whether every table was compared, with no policy in the way, and shows what its step declares."""
        return not any(table.error or table.policies or table.unfinished for table in self.tables)
