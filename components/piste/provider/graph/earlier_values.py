"""Warns when a table that runs have written gets a policy, since their records may quote its values."""

from collections.abc import Mapping

from piste.contract.audit import WITHHELD
from piste.contract.descriptions import Description
from piste.contract.layout import AUDIT, FILES, POSITIONS, REJECTS, Layout
from piste.provider.graph.losses import changed_writers
from piste.specs.task_graph import TaskGraphSpec
from piste.sql.quoting import literal


def warnings_of_values(old: TaskGraphSpec, new: TaskGraphSpec, renames: Mapping[str, str]) -> list[str]:
    before = {renames.get(table, table): step for table, step in changed_writers(old, new)}
    steps = [
        step
        for table, step in (changed_writers(new, old) if before else ())
        if table in before and step.protection.hides_values and not before[table].protection.hides_values
    ]
    return [_warning(steps)] if steps else []


def _warning(steps: list[Description]) -> str:
    layout, withheld = Layout(steps[0].schema, steps[0].prefix), literal(WITHHELD)
    others = f" and {len(steps) - 1:,} more" if len(steps) > 1 else ""
    clearing = (
        f"UPDATE {layout.name(AUDIT)} SET ERROR = NVL2(ERROR, {withheld}, NULL), "
        "DETAILS = OBJECT_DELETE(DETAILS, 'expectations', 'value', 'warnings') WHERE KIND <> 'gate'",
        f"UPDATE {layout.name(POSITIONS)} SET STATE = OBJECT_INSERT(STATE, 'behind', {withheld}, TRUE) "
        "WHERE STATE:behind IS NOT NULL",
        f"UPDATE {layout.name(FILES)} SET REASON = NVL2(REASON, {withheld}, NULL)",
    )
    return (
        f"a policy now protects {steps[0].step}{others}, but the records of earlier runs may quote its values. To "
        f"clear them, run as their owner after the deploy: {', '.join(f'`{sql}`' for sql in clearing)}, and the last "
        f"for {REJECTS} too, where it has those tables. Snowflake's task history keeps earlier errors"
    )
