"""Which of the program's functions and views a pipeline's SQL uses."""

from collections.abc import Iterable, Iterator

from piste.declare.pipelines.defined import Defined, place_of, places_in
from piste.declare.pipelines.expectations import NoRows
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.query_steps import Checks, SqlView
from piste.declare.pipelines.steps import Sql, Step
from piste.declare.pipelines.table_steps import Load, TableStep, Transform
from piste.declare.sources import Select
from piste.sql.quoting import qualified


def sql_of(step: Step) -> Iterator[str]:
    """All that the user wrote for it."""
    if isinstance(step.when, str):
        yield step.when
    if isinstance(step, Sql):
        yield from step.statements
    if isinstance(step, Transform | Checks):
        yield from (select.text for select in step.selects)
    if isinstance(step, TableStep | SqlView):
        yield from (statement for hooks in step.hooks for statement in hooks)
    if isinstance(step, TableStep):
        yield from (each.select.text for each in step.expect if isinstance(each, NoRows))
        yield step.write.deletes or ""
    if isinstance(step, Load):
        yield from step.expressions


def used_in(pipeline: Pipeline, texts: Iterable[str]) -> list[Defined]:
    named = set(places_in(texts)) if pipeline.defined else set()
    return [each for each in pipeline.defined if each.place in named]


def is_deterministic(pipeline: Pipeline, select: Select) -> bool:
    """Also if it calls functions that are declared immutable."""
    immutable = {each.place for each in used_in(pipeline, [select.text]) if each.immutable}
    if select.deterministic or not immutable:
        return select.deterministic
    from piste.declare import determinism

    def is_immutable(name: tuple[str, ...]) -> bool:
        return 1 < len(name) <= 3 and not pipeline.locate(qualified(*name)).database and place_of(name) in immutable

    nodes = select.tree.walk()
    return determinism.is_deterministic(node for node in nodes if not is_immutable(determinism.called(node)))
