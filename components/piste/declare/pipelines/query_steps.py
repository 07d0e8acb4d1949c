"""The steps that have queries and write no rows."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, field, replace
from functools import cached_property

from piste.declare.columns import Column, types_of
from piste.declare.model import Duration, Several, declaration
from piste.declare.names import ColumnName, TableName, require_columns, stored_column
from piste.declare.pipelines.expectations import Expectation, NoRows
from piste.declare.pipelines.steps import Step
from piste.declare.pipelines.table_steps import hook_statements
from piste.declare.properties import ViewOptions
from piste.declare.sources import Select, SqlSource
from piste.sql.column_types import parse_type


@declaration
class Checks(Step):
    """Fails if one of its queries finds a row. It runs after the steps that write what they read."""

    _: KW_ONLY
    expect: Several[NoRows] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.selects:
            raise ValueError('needs expect=, as in expect=[NoRows("negative", "select * from t where total < 0")]')

    @property
    def selects(self) -> list[Select]:
        return [expectation.select for expectation in self.expect if isinstance(expectation, NoRows)]


@declaration
class SqlView(Checks, ViewOptions):
    """Makes the view that it is named after in each run, so the view may read tables that the run makes.

    `adopt` lets it replace a view that Piste did not make, and `allow_data_loss` a table of the stack that has rows.
    If its `columns` have types, the query must return just those.
    """

    name: TableName
    sql: SqlSource
    _: KW_ONLY
    expect: Several[Expectation] = ()  # type: ignore[assignment]
    columns: Mapping[ColumnName, Column] = field(default_factory=dict)
    secure: bool = False
    pre_sql: Several[SqlSource] = ()
    post_sql: Several[SqlSource] = ()
    allow_data_loss: bool = False
    adopt: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.hooks, self.types
        self._check_view(names := self.select.column_names)
        for expectation in self.expect if names else ():
            require_columns(expectation.columns_used, names or [], type(expectation).__name__)
        if names and self.types:
            require_columns(names, self.columns, "the query")

    @cached_property
    def types(self) -> dict[str, str]:
        """By stored name."""
        is_typed = any(column.type for column in self.columns.values())
        declared = types_of(self.columns) if is_typed else {}
        return {stored_column(name): str(parse_type(kind)) for name, kind in declared.items()}

    def _described_columns(self) -> dict[str, Column]:
        return {name: replace(column, type=None) if column.type else column for name, column in self.columns.items()}

    @cached_property
    def select(self) -> Select:
        return Select.parse(str(self.sql))

    @cached_property
    def hooks(self) -> tuple[list[str], list[str]]:
        return hook_statements("pre_sql", self.pre_sql), hook_statements("post_sql", self.post_sql)

    @property
    def selects(self) -> list[Select]:
        return [self.select, *super().selects]


@declaration
class DynamicTable(SqlView):
    """What a `MaterializedView` with a `lag` is in a pipeline. A run makes it, and refreshes it before its readers."""

    _: KW_ONLY
    lag: Duration

    @property
    def _keyword(self) -> str:
        return "DYNAMIC TABLE"
