"""Warns of the steps whose logic a deploy changes, since it leaves their rows as they are."""

from collections.abc import Mapping

from piste.contract.corrections import changed_logic, new_logic
from piste.contract.layout import Layout
from piste.provider.graph.losses import changed_writers
from piste.specs.task_graph import TaskGraphSpec


def warnings_of_logic(old: TaskGraphSpec, new: TaskGraphSpec, renames: Mapping[str, str]) -> list[str]:
    before = {renames.get(table, table): step for table, step in changed_writers(old, new)}
    return [
        f"{step.step}: {new_logic(Layout(step.schema, step.prefix).pipeline, step.step)}"
        for table, step in (changed_writers(new, old) if before else ())
        if table in before and changed_logic(before[table], step)
    ]
