"""Warns when a table that runs have written gets a policy or `rewrite=`, since their records may quote its values."""

from collections.abc import Mapping

from piste.contract.audit.retention import clear_values
from piste.contract.descriptions import Description
from piste.contract.layout import REJECTS, Layout
from piste.provider.graph.losses import changed_writers
from piste.specs.task_graph import TaskGraphSpec


def warnings_of_values(old: TaskGraphSpec, new: TaskGraphSpec, renames: Mapping[str, str]) -> list[str]:
    before = {renames.get(table, table): step for table, step in changed_writers(old, new)}
    steps = [
        step
        for table, step in (changed_writers(new, old) if before else ())
        if table in before and step.withholds_values and not before[table].withholds_values
    ]
    return [_warning(steps)] if steps else []


def _warning(steps: list[Description]) -> str:
    clearing = clear_values(Layout(steps[0].schema, steps[0].prefix))
    others = f" and {len(steps) - 1:,} more" if len(steps) > 1 else ""
    guard = "a policy" if steps[0].protection.hides_values else "rewrite="
    return (
        f"{guard} now protects {steps[0].step}{others}, but the records of earlier runs may quote its values. To "
        f"clear them, run as their owner after the deploy: {', '.join(f'`{sql}`' for sql in clearing)}, and the last "
        f"for {REJECTS} too, where it has those tables. Snowflake's task history keeps earlier errors"
    )
