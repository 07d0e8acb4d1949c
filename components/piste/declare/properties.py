"""What tables and views take besides their columns: the same arguments wherever they are declared."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, field
from datetime import timedelta
from functools import cached_property
from typing import Any, Literal

from piste.declare.columns import Column, FullName, Tags
from piste.declare.expressions import check_expression
from piste.declare.model import Duration, Several, declaration
from piste.declare.names import ColumnName, require_columns, stored_column
from piste.declare.privileges import checked_grants
from piste.sql.scanning import trimmed
from piste.sql.tables import TableProperties

MAX_RETENTION_DAYS = 90
MAX_TAGS = 100  # that one statement can set on a table and its columns
MAX_TAG_VALUE = 256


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
        _check_tags([self.tags, *(column.tags for column in columns.values())])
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

    def _check_view(self, returned: Sequence[str] | None) -> None:
        """`returned` has the query's columns, if it tells them."""
        for name, column in self._described_columns().items():
            if column.type or column.renamed_from or column.not_null or column.default is not None:
                raise ValueError(f"column {name!r}: a view's column has no type, renamed_from=, not_null= or default=")
        if returned:
            require_columns(self._described_columns(), returned, "columns=")
        _ = self.properties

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
        self._check_key(None)
        own = {"cluster_by": [*map(trimmed, self.cluster_by)], "transient": self.transient, "retention": days}
        return super()._properties() | own

    def _check_key(self, columns: Sequence[str] | None) -> None:
        for part in self.cluster_by:
            check_expression("cluster_by=", part, columns)


@declaration
class Table(TableOptions):
    """The arguments of a `Table` resource that describe it."""

    name: str
    _: KW_ONLY
    columns: Mapping[str, str | Column] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _ = self.properties
        self._check_key(list(self.columns))


def _check_tags(tags: Sequence[Mapping[str, str]]) -> None:
    pairs = [pair for each in tags for pair in each.items()]
    if len(pairs) > MAX_TAGS:
        raise ValueError(f"sets {len(pairs):,} tags, counting those of its columns; the limit is {MAX_TAGS}")
    for tag, value in pairs:
        if len(value) > MAX_TAG_VALUE:
            raise ValueError(f"the value of the tag {tag} has {len(value):,} characters; the limit is {MAX_TAG_VALUE}")
