"""The steps that have queries and write no rows."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, field
from functools import cached_property

from piste.declare.columns import Column
from piste.declare.model import Duration, Several, declaration
from piste.declare.names import ColumnName, TableName
from piste.declare.pipelines.expectations import NoRows
from piste.declare.pipelines.steps import Step
from piste.declare.pipelines.table_steps import hook_statements
from piste.declare.properties import ViewOptions
from piste.declare.sources import Select, SqlSource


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
        return [expectation.select for expectation in self.expect]


@declaration
class SqlView(Checks, ViewOptions):
    """Makes the view that it is named after in each run, so the view may read tables that the run makes.

    `adopt` lets it replace a view that Piste did not make, and `allow_data_loss` a table of the stack that has rows.
    """

    name: TableName
    sql: SqlSource
    _: KW_ONLY
    columns: Mapping[ColumnName, Column] = field(default_factory=dict)
    secure: bool = False
    pre_sql: Several[SqlSource] = ()
    post_sql: Several[SqlSource] = ()
    allow_data_loss: bool = False
    adopt: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.hooks
        self._check_view(self.select.column_names)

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
