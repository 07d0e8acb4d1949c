"""What a task finds out before it starts: its run, its position, and how the steps above it ended."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from ..contract import guards
from ..contract.audit import FAILED, FORMAT, SUCCEEDED, context as queries, runs
from ..contract.descriptions import Description, Gate
from ..contract.layout import AUDIT, Layout
from ..contract.positions import Positions
from ..contract.run_state import RunState
from ..contract.schedules import EPOCH, Window
from ..sql.errors import StepFailed
from .account import Account
from .task_run import Run


@dataclass(frozen=True)
class Ended:
    """How a step last ended in this run."""

    outcome: str
    details: dict[str, Any]


@dataclass
class Context:
    run: Run
    positions: Positions
    ended: dict[str, Ended] = field(default_factory=dict)  # by step
    earlier: str | None = None  # what an earlier attempt at this task returned, if it committed
    versions: dict[str, str] | None = None  # of the step's inputs, if all could be read
    has_changes: bool = False  # whether one of its streams has
    target_version: str | None = None  # None if the table or view is missing
    target_has_rows: bool = False  # known only to a step that reads streams or has first_sql=
    sees_real_values: bool = False  # whether its policies are known to hide nothing from it
    unread: list[str] = field(default_factory=list)  # streams whose existing rows its table is to start from
    config: str | None = None  # the graph's, if a gate could read it along with the rest
    graph_version: int | None = None


def join_run(account: Account, description: Description, given: str = "") -> Context:
    """Reads a task's context. `given` is the context as the task's guard has read it."""
    found = json.loads(given or _read(account, description))
    facts, now = found["facts"], EPOCH + timedelta(microseconds=found["now"])
    # With the database in its names, the audit is still found after a user's USE DATABASE.
    layout = Layout(description.schema, description.prefix, found["database"])
    if found.get("format", FORMAT) > FORMAT:
        raise StepFailed(f"a later release wrote {layout.name(AUDIT)}; upgrade Piste and run `pulumi up`")
    task, group = found["task"].rpartition(".")[2].strip('"'), found["group"]
    run = Run(account, description, layout, group, group, task, now, Window(now, now), root_id=facts.get("root", ""))
    run.scheduled_at = EPOCH + timedelta(seconds=facts.get("scheduled") or 0)
    context = Context(
        run,
        Positions(found["positions"]),
        versions=facts.get("versions", {}) if "changes" in facts else None,
        has_changes=facts.get("changes", False),
        target_version=facts.get("target"),
        target_has_rows=facts.get("filled", False),
        sees_real_values=facts.get("clear", False),
        config=facts.get("config"),
        graph_version=facts.get("version"),
    )
    if {"created", "rows"} <= (table := facts.get("table", {})).keys():
        run.table = EPOCH + timedelta(microseconds=table["created"]), table["rows"]
    run.form = facts.get("form") or ""
    run.sources_as_declared = bool(run.form or facts.get("sources"))
    run.position = context.positions[run.position_key]
    for row in found["audit"]:
        _take_in(context, row)
    return context


def _read(account: Account, description: Description) -> str:
    """Asks for less until that works: a table may be missing, as the step's own is until its first run."""
    layout, facts = Layout(description.schema, description.prefix), guards.facts_asked(description)
    choices = [facts, guards.facts_asked(description, of_target=False)]
    # No role can read the DDL of another's secure view, or of a shared table.
    of_ddl = ("sources", "versions", "changes") if description.readiness.unsteady else ("sources",)
    choices += [{name: sql for name, sql in asked.items() if name not in of_ddl} for asked in choices]
    if isinstance(description, Gate):
        config = {"config": "NVL(SYSTEM$GET_TASK_GRAPH_CONFIG(), '{}')"}
        facts = facts | ({"version": f"({runs.graph_version()})"} if description.may_rest else {})
        choices = [facts | config, facts]
    *tries, last = dict.fromkeys(
        queries.query(layout, *queries.holes(guards.steps_asked(description), asked))
        for asked in ([*choices, {}] if description.declared else choices)
    )
    for query in tries:
        with suppress(Exception):
            return str(account.run(query)[0][0])
    return str(account.run(last)[0][0])


def _take_in(context: Context, row: dict[str, Any]) -> None:
    run, details, attempt = context.run, row.get("DETAILS", {}), (row.get("TASK"), row["OUTCOME"])
    if row["KIND"] == "gate":
        run.id, run.state = row["RUN_ID"], RunState.in_details(details)
        run.window = Window(*(EPOCH + timedelta(microseconds=moment) for moment in row["WINDOW"]))
    elif row["KIND"] not in ("finalizer", runs.ENDING):
        context.ended[row["STEP"]] = Ended(row["OUTCOME"], details)
    run.failed_before |= attempt == (run.task, FAILED)
    if attempt == (run.task, SUCCEEDED) and not details.get("more"):
        context.earlier = details.get("value", "")
