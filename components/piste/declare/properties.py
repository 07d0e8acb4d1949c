"""What tables and views take besides their columns: the same arguments wherever they are declared."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, field
from datetime import timedelta
from functools import cached_property
from typing import Any, Literal

from piste.declare.columns import Column, FullName, Tags
from piste.declare.model import Duration, Several, declaration
from piste.declare.names import ColumnName, stored_column
from piste.declare.privileges import checked_grants
from piste.sql.tables import TableProperties

MAX_RETENTION_DAYS = 90


@declaration
class ViewOptions:
    """What a view and a table both take. `row_access` maps a policy to the columns that it is given.

    With `row_access=False` it inherits none.
    """

    _: KW_ONLY
    comment: str | None = None
    tags: Tags = field(default_factory=dict)
    grants: Mapping[str, Several[str]] = field(default_factory=dict)
    row_access: Mapping[FullName, Several[ColumnName]] | Literal[False] = field(default_factory=dict)

    @cached_property
    def properties(self) -> TableProperties:
        """These arguments, and those of its columns, as the provider and the runtime take them. Raises ValueError."""
        return TableProperties(**self._properties())

    def _properties(self) -> dict[str, Any]:
        columns = {}
        for name, column in self._described_columns().items():
            try:
                if properties := column.properties:
                    columns[stored_column(name)] = properties
            except ValueError as error:
                raise ValueError(f"column {name!r}: {error}") from None
        row_access = self.row_access or {}
        if len(row_access) > 1 or not all(row_access.values()):
            raise ValueError('row_access= takes one policy and its columns, as in {"db.schema.policy": ["region"]}')
        return {
            "comment": self.comment or "",
            "tags": dict(self.tags),
            "grants": checked_grants(self.grants, self._keyword),
            "row_access": {policy: list(map(stored_column, names)) for policy, names in row_access.items()},
            "rows_safe": self.row_access is False,
            "columns": columns,
        }

    @property
    def _keyword(self) -> str:
        """Its type, as GRANT spells it."""
        return "VIEW"

    def _described_columns(self) -> dict[str, Column]:
        columns = getattr(self, "columns", {})
        pairs = columns.items() if isinstance(columns, Mapping) else ()
        return {name: column for name, column in pairs if isinstance(column, Column)}


@declaration
class TableOptions(ViewOptions):
    """What only a table takes. `cluster_by` holds columns or SQL expressions, and `retention` is for Time Travel."""

    _: KW_ONLY
    cluster_by: Several[str] = ()
    transient: bool = False
    retention: Duration | None = None

    @property
    def _keyword(self) -> str:
        return "TABLE"

    def _properties(self) -> dict[str, Any]:
        days = None if self.retention is None else self.retention.days
        if days is not None and (self.retention != timedelta(days) or not 0 <= days <= MAX_RETENTION_DAYS):
            raise ValueError(f"retention is {self.retention}; use whole days, from 0 to {MAX_RETENTION_DAYS}")
        if self.transient and days and days > 1:
            raise ValueError(f"retention is {days} days, and a transient table has at most 1; leave out one of them")
        own = {"cluster_by": list(self.cluster_by), "transient": self.transient, "retention": days}
        return super()._properties() | own


@declaration
class Table(TableOptions):
    """The arguments of a `Table` resource that describe it."""

    name: str
    _: KW_ONLY
    columns: Mapping[str, str | Column] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _ = self.properties
