"""What lies behind a pipeline's own views and streams."""

from collections.abc import Iterable, Mapping

from piste.compile.pipelines.edges import Linked
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.query_steps import SqlView
from piste.declare.pipelines.table_steps import TableStep
from piste.graphs import reached


class Sources:
    """Follows views and streams to their tables.

    Names are as in SQL. With `through_tables`, what a table is made from lies behind it too.
    """

    def __init__(self, pipeline: Pipeline, linked: Mapping[str, Linked], *, through_tables: bool = False) -> None:
        kinds = (SqlView, TableStep) if through_tables else SqlView
        steps = (step for step in pipeline.steps if isinstance(step, kinds))
        self._next = {pipeline.locate(step.name).sql: linked[step.name].reads for step in steps}
        for stream in pipeline.all_streams:
            self._next[pipeline.locate(stream.name).sql] = frozenset([pipeline.locate(stream.of).sql])

    def behind(self, names: Iterable[str]) -> set[str]:
        """With the names themselves."""
        return reached(names, self._next)
