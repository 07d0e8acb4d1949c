"""Checks that the `:names` in a step's SQL are values that a run has."""

from collections.abc import Collection, Iterable, Iterator

from piste.compile.pipelines.uses import statements_of
from piste.declare.pipelines.expectations import NoRows
from piste.declare.pipelines.query_steps import Checks, SqlView
from piste.declare.pipelines.steps import Sql, Step
from piste.declare.pipelines.table_steps import Load, TableStep, Transform
from piste.sql.binding import BUILT_IN, names_used, takes_binds
from piste.wording import nearest


def check_values(step: Step, parameters: Collection[str]) -> None:
    hooks = statements_of(step) if isinstance(step, SqlView) else []  # no reader of the view depends on those
    check_names(f"step {step.name!r}", [*_texts(step), *hooks], parameters)


def check_names(subject: str, statements: Iterable[str], parameters: Collection[str]) -> None:
    known = [*BUILT_IN, *parameters]
    for sql in statements:
        for name in names_used(sql) if takes_binds(sql) else ():
            if name not in known:
                hint = nearest(name, known) or f"; declare it in parameters=, or use one of {', '.join(known)}"
                raise ValueError(f"{subject} uses :{name}, which is no value of a run{hint}")


def values_used(step: Step, *, checks: bool = True) -> set[str]:
    """The names that follow a colon in the step's SQL. In a Scripting block, its variables are among them."""
    texts = step.statements if isinstance(step, Sql) else _texts(step, checks=checks)
    return {name for text in texts if ":" in text for name in names_used(text)}


def _texts(step: Step, *, checks: bool = True) -> Iterator[str]:
    if isinstance(step, Sql) and step.check:
        yield from step.statements
    if isinstance(step, Transform | Checks):
        yield from (select.text for select in step.selects)
    if isinstance(step, Load):
        yield from (f"SELECT {expression}" for expression in step.expressions)
    if isinstance(step, TableStep):
        yield from statements_of(step)
    if isinstance(step, TableStep) and checks:
        yield from (expectation.select.text for expectation in step.expect if isinstance(expectation, NoRows))
