"""What a package derives from its tables: views, functions and procedures."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, field
from functools import cached_property
from pathlib import Path

from piste.declare.columns import Column
from piste.declare.datasets.entities import Member
from piste.declare.model import Duration, Named, Several, check_duration, declaration
from piste.declare.names import ColumnName, TableName
from piste.declare.properties import ViewOptions
from piste.declare.sources import Select, SqlSource
from piste.sql.quoting import parse_name

MIN_LAG_SECONDS = 60


@declaration
class Derived(Member):
    """`after` names what it needs beyond what its SQL shows, and `undeclared` what others put in a package."""

    _: KW_ONLY
    after: Several[Named] = ()
    undeclared: Several[TableName] = ()

    def __post_init__(self) -> None:
        parse_name(self.name)  # outside a package it has a schema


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
class UserFunction(Derived):
    """What functions share. `code` is the Path of a Python module or package, which is uploaded.

    `immutable=True` promises that the same arguments always give the same result.
    """

    _: KW_ONLY
    arguments: Mapping[str, str] = field(default_factory=dict)
    sql: SqlSource | None = None
    javascript: SqlSource | None = None
    python: SqlSource | None = None
    code: Path | None = None
    handler: str | None = None
    packages: Several[str] = ()
    runtime_version: str = "3.11"
    immutable: bool = False

    def __post_init__(self) -> None:
        from piste.declare.parsing import split

        super().__post_init__()
        if sum(each is not None for each in (self.sql, self.javascript, self.python, self.code)) != 1:
            raise ValueError("pass either sql= or javascript=, or for Python either python= or code=")
        text = str(self.javascript or self.python or self.code or "").strip()
        if not (text if self.sql is None else split(str(self.sql))):
            raise ValueError("its body is empty")
        if self.language != "python" and (self.handler or self.packages):
            raise ValueError("handler= and packages= are for Python; leave them out")

    @property
    def language(self) -> str:
        return "sql" if self.sql is not None else "javascript" if self.javascript is not None else "python"


@declaration
class Function(UserFunction):
    """A function that returns one value: a `sql` expression, a `javascript` body, or `python` source or `code`.

    In Python, `handler` names the function, which is `main` by default.
    """

    _: KW_ONLY
    returns: str


@declaration
class TableFunction(UserFunction):
    """A function that returns rows, which `columns` names and types in order: a `sql` query's, or a handler's.

    In Python, `handler` names a class with a method `process`, which is `Main` by default.
    """

    _: KW_ONLY
    columns: Mapping[str, str]

    def __post_init__(self) -> None:
        super().__post_init__()
        selected = self.select.tree.selects if self.sql is not None else []
        if selected and len(selected) != len(self.columns) and not any(entry.is_star for entry in selected):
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
