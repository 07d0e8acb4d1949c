"""How each table stands: behind as in `piste status`, waiting for a run, or up to date."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Literal

from piste.client.model import Step, Task
from piste.client.pipelines.behind import read_positions
from piste.client.pipelines.graph import Graph, model_of
from piste.client.pipelines.status import Status, read_status
from piste.contract.corrections import old_logic
from piste.contract.descriptions import digest
from piste.contract.positions import Position, Positions
from piste.contract.schedules import EPOCH
from piste.contract.task_bodies import text_in


@dataclass(frozen=True)
class Freshness:
    """A table that is `pending` has nothing wrong with it, but a run has yet to give it something."""

    state: Literal["behind", "old logic", "pending", "up to date"]
    reason: str = ""
    ran_at: datetime | None = None  # its step's last success
    is_redefined: bool = False  # since then, so that the next run builds it again


def read_freshness(graphs: Sequence[Graph]) -> dict[str, Freshness]:
    """By step, for those that make a table or are behind. Graphs that keep no positions have none."""
    if graphs[0].model.plain or not graphs[0].model.has_positions:
        return {}
    model, status, found = model_of(graphs), read_status(graphs, 1), read_positions(graphs[0])
    behind, outdated = {each.step: each.reason for each in status.behind}, set(status.old_logic)
    states: dict[str, Freshness] = {}
    owed: set[str] = set()
    for name, step in model.steps.items():
        if not step.declared:
            continue
        ran_at, is_redefined = found[name].ran_at, _is_redefined(model.tasks[step.task], found[name])
        freshness = partial(Freshness, ran_at=ran_at, is_redefined=is_redefined)
        if reason := "a deploy has changed it since it last ran" if is_redefined else _owed(step, status, found, owed):
            owed.add(name)
        if name in behind:
            states[name] = freshness("behind", behind[name])
        elif name in outdated:
            states[name] = freshness("old logic", old_logic(model.name, name))
        elif step.tables and (reason or not ran_at):
            states[name] = freshness("pending", reason or "no run has written it yet")
        elif step.tables:
            states[name] = freshness("up to date")
    return states


def _is_redefined(task: Task, position: Position) -> bool:
    is_repeatable = task.description is not None and task.description.readiness.repeatable
    return is_repeatable and position.ran_at is not None and position.definition != digest(text_in(task.body) or "")


def _owed(step: Step, status: Status, found: Positions, above: Collection[str]) -> str | None:
    """Why the next run, or the one in flight, has work for the step."""
    assert step.declared
    position = found[step.name]
    if step.name in status.loads_with_files:
        return "files wait for it"
    if step.name in status.executing:
        return "it is running"
    for parent in step.declared.after:
        is_newer = (found[parent].changed_at or EPOCH) > (position.ran_at or EPOCH)
        if parent in above or (is_newer and status.in_flight):
            return f"it has yet to run after {parent}"
    return None
