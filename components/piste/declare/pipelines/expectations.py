"""What must hold of a step's table. A broken expectation rolls the step back or, with `warn=True`, is only reported."""

import re
from contextlib import suppress
from dataclasses import KW_ONLY
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cached_property

from pydantic import NonNegativeInt

from piste.declare.model import Named, Several, declaration
from piste.declare.names import ColumnName, ObjectName
from piste.declare.sources import Select, SqlSource

Constant = bool | int | float | Decimal | str | datetime | date


@declaration
class Expectation:
    """What every expectation takes."""

    _: KW_ONLY
    warn: bool = False

    @property
    def columns_used(self) -> tuple[str, ...]:
        return ()

    @property
    def label(self) -> str:
        """Its name in errors and in the audit."""
        return f"{type(self).__name__}({', '.join(self.columns_used)})"


@declaration
class _OfColumns(Expectation):
    columns: Several[ColumnName]

    def __post_init__(self) -> None:
        if not self.columns:
            raise ValueError('needs a column, as in "id" or ["id", "line"]')

    @property
    def columns_used(self) -> tuple[str, ...]:
        return tuple(self.columns)


@declaration
class _OfColumn(Expectation):
    column: ColumnName

    @property
    def columns_used(self) -> tuple[str, ...]:
        return (self.column,)


@declaration
class Unique(_OfColumns):
    """No two rows agree in these columns. Rows with a NULL in one of them are not compared."""


@declaration
class NotNull(_OfColumns):
    """None of these columns holds a NULL."""


@declaration
class AcceptedValues(_OfColumn):
    """The column holds only these values, or NULL."""

    values: Several[Constant]

    def __post_init__(self) -> None:
        if not self.values:
            raise ValueError('needs at least one value, as in ["open", "closed"]')


@declaration
class Range(_OfColumn):
    """The column is NULL, or between `min` and `max`, which are both allowed."""

    min: Constant | None = None
    max: Constant | None = None

    def __post_init__(self) -> None:
        _check_bounds(self.min, self.max)


@declaration
class Pattern(_OfColumn):
    """The column is NULL, or the whole of it matches a regular expression, as REGEXP_LIKE reads it."""

    regex: str

    def __post_init__(self) -> None:
        try:
            re.compile(re.sub(r"\[:\w+:\]", "a", self.regex))
        except re.error as error:
            raise ValueError(f"{self.regex!r} is not a regular expression: {error}") from None
        if re.search(r"(?<!\\)\(\?", self.regex):
            raise ValueError(f"{self.regex!r} has a (?...) group, which Snowflake lacks; use plain groups")


@declaration
class RowCount(Expectation):
    """The table has between `min` and `max` rows."""

    min: NonNegativeInt | None = None
    max: NonNegativeInt | None = None

    def __post_init__(self) -> None:
        _check_bounds(self.min, self.max)

    @property
    def label(self) -> str:
        return f"RowCount({self.min or 0} to {'any' if self.max is None else self.max})"


@declaration
class References(_OfColumns):
    """Each value without a NULL is in another table: in its columns `to`, or else those of the same names.

    `table` is a step or a name. The step runs after the one that writes that table.
    """

    table: Named
    to: Several[ColumnName] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        ObjectName.parse(self.table)
        if self.to and len(self.to) != len(self.columns):
            raise ValueError(f"has {len(self.columns)} columns but {len(self.to)} in to=; give one for each")


@declaration
class Freshness(_OfColumn):
    """The column's latest time is at most `within` before the end of the run's window."""

    within: timedelta

    def __post_init__(self) -> None:
        if self.within <= timedelta(0):
            raise ValueError(f"within= is {self.within}; pass a positive time, as in timedelta(hours=24)")


@declaration
class NoRows(Expectation):
    """Any SELECT that finds what must not be there. It sees the table as the step has just written it."""

    name: str
    sql: SqlSource

    def __post_init__(self) -> None:
        _ = self.select

    @cached_property
    def select(self) -> Select:
        return Select.parse(str(self.sql))

    @property
    def label(self) -> str:
        return self.name


@declaration
class ImportedTest(NoRows):
    """Another tool's test, whose query finds just what `same_as` would. A write can then check it as it goes."""

    same_as: Unique | NotNull | AcceptedValues


def _check_bounds(low: Constant | None, high: Constant | None) -> None:
    if low is None and high is None:
        raise ValueError("needs min=, max= or both")
    with suppress(TypeError):  # Snowflake may still compare them, as it does a date and a time
        if not isinstance(low, str) and low > high:  # type: ignore[operator]
            raise ValueError(f"min={low} is above max={high}, so no row could pass; swap them")
