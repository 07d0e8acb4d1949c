"""Warns when a table that runs have written gets a policy or `rewrite=`, since their records may quote its values."""

from collections.abc import Mapping

from piste.contract.audit.retention import clear_run_values, clear_values
from piste.contract.descriptions import Description, Gate
from piste.contract.layout import REJECTS, Layout
from piste.contract.task_bodies import description_in
from piste.provider.graph.losses import changed_writers
from piste.specs.task_graph import TaskGraphSpec


def warnings_of_values(old: TaskGraphSpec, new: TaskGraphSpec, renames: Mapping[str, str]) -> list[str]:
    before = {renames.get(table, table): step for table, step in changed_writers(old, new)}
    steps = [
        step
        for table, step in (changed_writers(new, old) if before else ())
        if table in before and step.withholds_values and not before[table].withholds_values
    ]
    return [_warning(steps, description_in(new.tasks[new.roots[0]].sql))] if steps else []


def _warning(steps: list[Description], gate: Description | None) -> str:
    layout = Layout(steps[0].schema, steps[0].prefix)
    clearing = clear_values(layout)
    if isinstance(gate, Gate) and not gate.first_step:  # a later graph's gate does not know the run values
        clearing = (clear_run_values(layout, gate.run_values), *clearing)
    others = f" and {len(steps) - 1:,} more" if len(steps) > 1 else ""
    guard = "a policy" if steps[0].protection.hides_values else "rewrite="
    return (
        f"{guard} now protects {steps[0].step}{others}, but the records of earlier runs may quote its values. To "
        f"clear them, run as their owner after the deploy: {', '.join(f'`{sql}`' for sql in clearing)}, and the last "
        f"for {REJECTS} too, where it has those tables. Snowflake's task history keeps earlier errors"
    )
