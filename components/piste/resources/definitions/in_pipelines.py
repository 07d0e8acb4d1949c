"""The functions and views among a pipeline's steps. A deploy makes the functions, and each view becomes a step."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pulumi import Input, Output, Resource

from piste.declare.datasets.derived import Derived, MaterializedView, View
from piste.declare.errors import DeclarationError
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.query_steps import DynamicTable, SqlView
from piste.resources.definitions.program import place_in, program, refuse_reading

_SHARED = ("after", "adopt", "comment", "tags", "grants", "row_access", "columns")


class Contents:
    """Sorts out a pipeline's `steps=`. What is no list is left for the pipeline's own checks."""

    def __init__(self, name: str, given: Any, database: Input[str], warehouse: Input[str] | None) -> None:
        subject, functions = f"Pipeline {name!r}", []
        self.steps, self._database, self._warehouse = given, database, warehouse
        if isinstance(given, Iterable) and not isinstance(given, str | Mapping | Output):
            steps = [_as_step(subject, each, warehouse) if isinstance(each, View) else each for each in given]
            functions = [each for each in steps if isinstance(each, Derived)]
            self.steps = tuple(each for each in steps if not isinstance(each, Derived))
        self._members = None
        if functions:
            from piste.resources.definitions.members import Members  # which takes the time to import sqlglot

            self._members = Members(subject, functions, database)
        self.defined = tuple((self._members.visible if self._members else program().visible_in(database)).values())

    def join_program(self, pipeline: Pipeline) -> None:
        """Refuses functions and views that read its tables when they should not."""
        own = self._members.defined if self._members else []
        refuse_reading(pipeline, own, are_its_own=True)
        refuse_reading(pipeline, (each for each in self.defined if each not in own))
        program().pipelines.add(self._database, [pipeline])

    def deploy(self, child: Callable[[str], dict[str, Any]]) -> list[Resource]:
        """Gives the resources of its functions, and of the functions and views that were declared before it."""
        if self._members:
            self._members.deploy(self._warehouse, child)
        return program().resources.within(self._database)


def _as_step(subject: str, view: View, warehouse: Input[str] | None) -> SqlView:
    place_in(subject, view)
    common = {key: getattr(view, key) for key in _SHARED}
    if not isinstance(view, MaterializedView):
        return SqlView(view.name, view.sql, **common)
    subject += f": MaterializedView {view.name!r}"
    if view.lag is None:
        raise DeclarationError(f"{subject} needs lag=, which makes it a dynamic table; or use a Transform")
    if warehouse is None:
        raise DeclarationError(f"{subject} is a dynamic table, which needs a warehouse; give the pipeline warehouse=")
    if given := [key for key in ("row_access", "columns") if getattr(view, key)]:
        raise DeclarationError(f"{subject} takes no {given[0]}= in a pipeline; leave it out, or use a Transform")
    return DynamicTable(view.name, view.sql, lag=view.lag, **common)
