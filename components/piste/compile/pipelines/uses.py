"""The SQL of a step, and which of the program's functions and views it uses."""

from collections.abc import Iterable, Iterator

from piste.declare.pipelines.defined import Defined, place_of, places_in
from piste.declare.pipelines.expectations import NoRows
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.query_steps import Checks, SqlView
from piste.declare.pipelines.steps import Sql, Step
from piste.declare.pipelines.table_steps import Load, TableStep, Transform
from piste.declare.sources import Select
from piste.sql.quoting import qualified


def statements_of(step: Step) -> list[str]:
    """Those that run as they are written: the hooks of a table or view, or all of a `Sql` step."""
    if isinstance(step, TableStep | SqlView):
        return [*step.hooks[0], *step.hooks[1]]
    return list(step.statements) if isinstance(step, Sql) else []


def sql_of(step: Step) -> Iterator[str]:
    """All that the user wrote for it."""
    if isinstance(step.when, str):
        yield step.when
    if isinstance(step, Transform | Checks):
        yield from (select.text for select in step.selects)
    yield from statements_of(step)
    if isinstance(step, TableStep):
        yield from (each.select.text for each in step.expect if isinstance(each, NoRows))
        yield step.write.deletes or ""
    if isinstance(step, Load):
        yield from step.expressions


def used_in(pipeline: Pipeline, texts: Iterable[str]) -> list[Defined]:
    named = set(places_in(texts)) if pipeline.defined else set()
    return [each for each in pipeline.defined if each.place in named]


def is_deterministic(pipeline: Pipeline, select: Select) -> bool:
    """Whether a query gives the same rows for the same inputs, trusting functions that are declared immutable."""
    immutable = {each.place for each in used_in(pipeline, [select.text]) if each.immutable}
    if select.deterministic or not immutable:
        return select.deterministic
    from piste.declare import determinism

    def is_immutable(name: tuple[str, ...]) -> bool:
        return 1 < len(name) <= 3 and not pipeline.locate(qualified(*name)).database and place_of(name) in immutable

    nodes = select.tree.walk()
    return determinism.is_deterministic(node for node in nodes if not is_immutable(determinism.called(node)))
