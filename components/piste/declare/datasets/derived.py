"""What a package derives from its tables: views, functions and procedures."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, field
from functools import cached_property

from piste.declare.columns import Column
from piste.declare.datasets.entities import Member
from piste.declare.model import Duration, Named, Several, check_duration, declaration
from piste.declare.names import ColumnName, TableName
from piste.declare.parsing import split
from piste.declare.properties import ViewOptions
from piste.declare.sources import Select, SqlSource

MIN_LAG_SECONDS = 60


@declaration
class Derived(Member):
    """`after` names what it needs beyond what its SQL shows, and `undeclared` what others put in a package."""

    _: KW_ONLY
    after: Several[Named] = ()
    undeclared: Several[TableName] = ()


@declaration
class View(Derived, ViewOptions):
    """A view. A name without a schema in its SQL is in the view's own package."""

    sql: SqlSource
    _: KW_ONLY
    columns: Mapping[ColumnName, Column] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_view(self.select.column_names)

    @cached_property
    def select(self) -> Select:
        return Select.parse(str(self.sql))


@declaration
class MaterializedView(View):
    """A query's result, kept as a table.

    It is Snowflake's own kind where that can hold the query, and otherwise a table that a transaction's refresh
    fills; `native=` insists on either. With `lag`, it is a dynamic table that Snowflake keeps that fresh.
    """

    _: KW_ONLY
    native: bool | None = None
    lag: Duration | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_duration("lag", self.lag, seconds=MIN_LAG_SECONDS, days=365)
        if self.lag and self.native:
            raise ValueError("lag= asks for a dynamic table, and native=True for a materialized view; pass one of them")

    @property
    def _keyword(self) -> str:
        return "DYNAMIC TABLE" if self.lag else "VIEW"


@declaration
class Function(Derived):
    """A function that returns one value, written as a `sql` expression or as the body of a `javascript` function."""

    _: KW_ONLY
    arguments: Mapping[str, str] = field(default_factory=dict)
    returns: str
    sql: SqlSource | None = None
    javascript: SqlSource | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.sql is None) == (self.javascript is None):
            raise ValueError("pass either sql= or javascript=")
        if not (split(str(self.sql)) if self.javascript is None else str(self.javascript).strip()):
            raise ValueError("its body is empty")


@declaration
class TableFunction(Derived):
    """A function that returns the rows of a query. `columns` names and types them, in the query's order."""

    _: KW_ONLY
    arguments: Mapping[str, str] = field(default_factory=dict)
    columns: Mapping[str, str]
    sql: SqlSource

    def __post_init__(self) -> None:
        super().__post_init__()
        selected = self.select.tree.selects
        if len(selected) != len(self.columns) and not any(entry.is_star for entry in selected):
            raise ValueError(f"sql= selects {len(selected)} columns and columns= has {len(self.columns)}; match them")

    @cached_property
    def select(self) -> Select:
        return Select.parse(str(self.sql))


@declaration
class StoredProcedure(Derived):
    """A procedure, written as a `sql` block, a `javascript` body, or `python` source that defines `handler`."""

    _: KW_ONLY
    arguments: Mapping[str, str] = field(default_factory=dict)
    returns: str = "string"
    sql: SqlSource | None = None
    javascript: SqlSource | None = None
    python: SqlSource | None = None
    handler: str = "main"
    packages: Several[str] = ()
    execute_as: str = "caller"

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.bodies) != 1:
            raise ValueError("pass one of sql=, javascript= and python=")

    @property
    def bodies(self) -> dict[str, str]:
        given = {"sql": self.sql, "javascript": self.javascript, "python": self.python}
        return {language: str(body) for language, body in given.items() if body is not None}
